//! What we would otherwise ask of `ip`, as rtnetlink(7) requests.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Ipv4Addr;
use std::os::fd::RawFd;

use nix::libc::{
    AF_INET, IFA_LOCAL, IFF_UP, IFLA_ADDRESS, IFLA_IFNAME, IFLA_INFO_DATA, IFLA_INFO_KIND, IFLA_LINKINFO, IFLA_MASTER,
    IFLA_NET_NS_FD, NDA_DST, NDA_LLADDR, NLM_F_ACK, NLM_F_CREATE, NLM_F_REPLACE, NLM_F_REQUEST, NUD_PERMANENT,
    RT_TABLE_MAIN, RTA_DST, RTA_GATEWAY, RTM_DELNEIGH, RTM_DELROUTE, RTM_NEWADDR, RTM_NEWLINK, RTM_NEWNEIGH,
    RTM_NEWROUTE, RTN_UNICAST, RTPROT_STATIC,
};
use nix::sys::socket::{AddressFamily, SockFlag, SockProtocol, SockType, socket};

const VETH_INFO_PEER: u16 = 1;
const PREFIX: u8 = 16;
const HEADER: usize = 16;

/// Talks to the network namespace in which it was opened.
pub struct Netlink(File);

/// The number of an interface in the calling thread's network namespace.
pub fn index(name: &str) -> io::Result<u32> {
    Ok(nix::net::if_::if_nametoindex(name)?)
}

impl Netlink {
    pub fn open() -> io::Result<Self> {
        let socket = socket(AddressFamily::Netlink, SockType::Raw, SockFlag::SOCK_CLOEXEC, SockProtocol::NetlinkRoute);
        Ok(Self(socket?.into()))
    }

    pub fn add_bridge(&mut self, name: &str) -> io::Result<()> {
        // Without an address of its own a bridge borrows a port's, and changes it as pods come and go.
        let address = attribute(IFLA_ADDRESS, &[2, 0, 0, 0, 0, 1]);
        let kind = attribute(IFLA_LINKINFO, &attribute(IFLA_INFO_KIND, b"bridge"));
        self.ask("create a bridge", RTM_NEWLINK, &[link(0, 0), named(name), address, kind])
    }

    /// A veth pair from `bridge` to the interface `far_name` in another namespace.
    pub fn add_veth_pair(&mut self, name: &str, bridge: u32, peer_name: &str, peer_namespace: RawFd) -> io::Result<()> {
        let peer = [link(0, 0), named(peer_name), attribute(IFLA_NET_NS_FD, &peer_namespace.to_ne_bytes())].concat();
        let kind = [attribute(IFLA_INFO_KIND, b"veth"), attribute(IFLA_INFO_DATA, &attribute(VETH_INFO_PEER, &peer))];
        let (master, kind) = (attribute(IFLA_MASTER, &bridge.to_ne_bytes()), attribute(IFLA_LINKINFO, &kind.concat()));
        self.ask("create a veth pair", RTM_NEWLINK, &[link(0, IFF_UP as u32), named(name), master, kind])
    }

    pub fn bring_up(&mut self, interface: u32) -> io::Result<()> {
        self.ask("bring an interface up", RTM_NEWLINK, &[link(interface, IFF_UP as u32)])
    }

    pub fn add_address(&mut self, interface: u32, address: Ipv4Addr) -> io::Result<()> {
        let header = [[AF_INET as u8, PREFIX, 0, 0], interface.to_ne_bytes()].concat();
        self.ask("add an address", RTM_NEWADDR, &[header, attribute(IFA_LOCAL, &address.octets())])
    }

    /// Routes the range that `member` is in.
    pub fn add_route(&mut self, member: Ipv4Addr, gateway: Ipv4Addr) -> io::Result<()> {
        self.ask("add a route", RTM_NEWROUTE, &route(member & Ipv4Addr::new(255, 255, 0, 0), PREFIX, gateway))
    }

    /// Adds or removes the route to one address.
    pub fn set_host_route(&mut self, host: Ipv4Addr, gateway: Ipv4Addr, wanted: bool) -> io::Result<()> {
        self.ask("change a route", if wanted { RTM_NEWROUTE } else { RTM_DELROUTE }, &route(host, 32, gateway))
    }

    /// Sends the packets for `neighbour` to a hardware address that nobody has, or ends that.
    pub fn set_misaddressed(&mut self, interface: u32, neighbour: Ipv4Addr, wanted: bool) -> io::Result<()> {
        let header = [&[AF_INET as u8, 0, 0, 0][..], &interface.to_ne_bytes(), &NUD_PERMANENT.to_ne_bytes(), &[0, 0]];
        let body =
            [header.concat(), attribute(NDA_DST, &neighbour.octets()), attribute(NDA_LLADDR, &[2, 0, 0, 0, 0, 2])];
        self.ask("change a neighbour", if wanted { RTM_NEWNEIGH } else { RTM_DELNEIGH }, &body)
    }

    fn ask(&mut self, purpose: &str, kind: u16, body: &[Vec<u8>]) -> io::Result<()> {
        let how = match kind {
            RTM_DELNEIGH | RTM_DELROUTE => 0,
            RTM_NEWNEIGH => NLM_F_CREATE | NLM_F_REPLACE,
            _ => NLM_F_CREATE,
        };
        let (body, flags) = (body.concat(), (NLM_F_REQUEST | NLM_F_ACK | how) as u16);
        let length = (HEADER + body.len()) as u32;
        self.0.write_all(
            &[&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], &body].concat(),
        )?;
        read_answer(&self.0, purpose)
    }
}

/// The answer is a header and an error number. The rest of the datagram, our own request, is discarded.
fn read_answer(mut socket: impl Read, purpose: &str) -> io::Result<()> {
    let mut answer = [0; HEADER + 4];
    socket.read_exact(&mut answer)?;
    let [.., a, b, c, d] = answer;
    match i32::from_ne_bytes([a, b, c, d]).wrapping_neg() {
        0 => Ok(()),
        code => Err(io::Error::other(format!("cannot {purpose}: {}", io::Error::from_raw_os_error(code)))),
    }
}

/// An `ifinfomsg` that sets `flags` on an interface, or on a new one for 0.
fn link(interface: u32, flags: u32) -> Vec<u8> {
    [0, interface, flags, flags].map(u32::to_ne_bytes).concat()
}

fn route(range: Ipv4Addr, prefix: u8, gateway: Ipv4Addr) -> [Vec<u8>; 3] {
    let header = vec![AF_INET as u8, prefix, 0, 0, RT_TABLE_MAIN, RTPROT_STATIC, 0, RTN_UNICAST, 0, 0, 0, 0];
    [header, attribute(RTA_DST, &range.octets()), attribute(RTA_GATEWAY, &gateway.octets())]
}

fn named(name: &str) -> Vec<u8> {
    attribute(IFLA_IFNAME, &[name.as_bytes(), &[0]].concat())
}

fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let mut bytes = [&(value.len() as u16 + 4).to_ne_bytes()[..], &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{damage, runs};

    proptest::proptest! {
        #![proptest_config(runs(256))]

        #[test]
        fn fuzz_only_a_whole_answer_with_no_error_is_a_success(damage in damage(), refused: bool) {
            let code = if refused { -nix::libc::EPERM } else { 0 };
            let answer = damage.bytes([vec![1; HEADER], code.to_ne_bytes().to_vec(), named("eth0")].concat());
            let granted = answer.get(HEADER..).is_some_and(|rest| rest.starts_with(&[0; 4]));
            assert_eq!(read_answer(&answer[..], "test").is_ok(), granted);
        }
    }
}
