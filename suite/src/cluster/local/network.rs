//! The addresses of one cluster: a /16, in which `.0.1` is the node and the rest is for pods.

use std::collections::HashSet;
use std::io;
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::sync::{Arc, Mutex};

/// The range of cluster IPs, and its first address, which is the Service `kubernetes`.
pub const SERVICES: &str = "10.96.0.0/16";
pub const KUBERNETES_SERVICE: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 1);

#[derive(Clone)]
pub struct Network {
    node: Ipv4Addr,
    api_server: SocketAddrV4,
    pool: Arc<Mutex<Pool>>,
    _reservation: Arc<UnixListener>,
}

impl Network {
    /// Reserves a range of loopback addresses that no other cluster on this machine has.
    pub fn loopback() -> io::Result<Self> {
        let mut ranges: Vec<u8> = (16..=254).collect();
        fastrand::shuffle(&mut ranges);
        // An abstract socket's name is exclusive among all users, and is freed however its holder ends.
        let reserve =
            |range| UnixListener::bind_addr(&SocketAddr::from_abstract_name(format!("shakedown/127.{range}"))?);
        let reserved = ranges.into_iter().find_map(|range| Some((range, reserve(range).ok()?)));
        let (range, reservation) = reserved.ok_or_else(|| io::Error::other("every range is taken"))?;
        let node = Ipv4Addr::new(127, range, 0, 1);
        // Nobody else binds this address, so the port stays free until the API server takes it.
        let api_server = SocketAddrV4::new(node, TcpListener::bind((node, 0))?.local_addr()?.port());
        Ok(Self { node, api_server, pool: Arc::default(), _reservation: Arc::new(reservation) })
    }

    pub fn isolated(&self) -> bool {
        false
    }

    pub fn node(&self) -> Ipv4Addr {
        self.node
    }

    pub fn api_server(&self) -> SocketAddrV4 {
        self.api_server
    }

    /// Where pods find the API server.
    pub fn api_server_for_pods(&self) -> SocketAddrV4 {
        self.api_server
    }

    /// Gives a pod its address.
    pub fn attach(&self) -> io::Result<Attachment> {
        let host = self.pool.lock().expect("no holder panics").take();
        let host = host.ok_or_else(|| io::Error::other("every pod address is taken"))?;
        let address = Ipv4Addr::from_bits(self.node.to_bits() & 0xffff_0000 | u32::from(host));
        Ok(Attachment { address, pool: self.pool.clone() })
    }
}

/// A pod's place in the network.
pub struct Attachment {
    pub address: Ipv4Addr,
    pool: Arc<Mutex<Pool>>,
}

impl Attachment {
    /// Connects to a port of the pod as `kubectl port-forward` does.
    pub async fn connect(&self, port: u16) -> io::Result<tokio::net::TcpStream> {
        tokio::net::TcpStream::connect((self.address, port)).await
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.pool.lock().expect("no holder panics").taken.remove(&(self.address.to_bits() as u16));
    }
}

/// The last two bytes of pod addresses, handed out in a circle: a peer that remembers a dead pod must not reach a new one.
#[derive(Default)]
struct Pool {
    last: u16,
    taken: HashSet<u16>,
}

impl Pool {
    fn take(&mut self) -> Option<u16> {
        let usable = |host: &u16| matches!(host.to_be_bytes(), [1..=255, 1..=254]) && !self.taken.contains(host);
        self.last = (1..=u16::MAX).map(|step| self.last.wrapping_add(step)).find(usable)?;
        self.taken.insert(self.last);
        Some(self.last)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_not_reused_soon_or_shared_between_clusters() {
        let (one, other) = (Network::loopback().unwrap(), Network::loopback().unwrap());
        let freed = one.attach().unwrap().address;
        assert_ne!(one.attach().unwrap().address, freed);
        assert_ne!(other.attach().unwrap().address, freed);
    }

    #[test]
    fn the_circle_passes_over_addresses_in_use() {
        let mut pool = Pool::default();
        assert_eq!(pool.take(), Some(0x0101));
        pool.last = 0xfffe;
        assert_eq!(pool.take(), Some(0x0102));
    }
}
