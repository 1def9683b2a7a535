//! Answers a run's requests to the host.

use std::io::{BufRead, BufReader, IoSlice};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};

use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use tokio::sync::mpsc::UnboundedSender;

use crate::cluster::local::protocol::Answer;
use crate::node::images::ImageService;
use crate::node::network::Network;
use crate::node::{ExecRequest, Faults, HostRequest};

#[derive(Clone)]
pub struct HostServer {
    pub network: Network,
    pub faults: Faults,
    pub images: ImageService,
    pub execs: UnboundedSender<(ExecRequest, UnixStream)>,
}

impl HostServer {
    /// Answers requests until the run disconnects, and then returns false, or until one says to keep the cluster.
    pub fn serve(&self, run_socket: &UnixStream) -> bool {
        for request in BufReader::new(run_socket).lines().map_while(|line| serde_json::from_str(&line.ok()?).ok()) {
            let keep = matches!(request, HostRequest::Keep);
            let (count, socket) = self.answer(request);
            let sockets = Vec::from_iter(socket.as_ref().map(AsRawFd::as_raw_fd));
            let rights = Vec::from_iter(socket.is_some().then_some(ControlMessage::ScmRights(&sockets)));
            let _ = sendmsg::<()>(run_socket.as_raw_fd(), &[IoSlice::new(&[count])], &rights, MsgFlags::empty(), None);
            if keep {
                return true;
            }
        }
        false
    }

    /// Answers the later runs that connect to a kept cluster.
    pub fn serve_later_runs(&self, later_runs: &UnixListener) {
        for run in later_runs.incoming().map_while(Result::ok) {
            let server = self.clone();
            std::thread::spawn(move || server.serve(&run));
        }
    }

    fn answer(&self, request: HostRequest) -> Answer {
        match request {
            HostRequest::Keep => {}
            HostRequest::Listen => return (0, TcpListener::bind((self.network.node, 0)).ok().map(OwnedFd::from)),
            HostRequest::Exec(request) => {
                let Ok((ours, theirs)) = UnixStream::pair() else { return (0, None) };
                let _ = self.execs.send((request, ours));
                return (0, Some(theirs.into()));
            }
            HostRequest::AskForImages => return (0, self.images.connect().ok().map(OwnedFd::from)),
            HostRequest::InjectPodFault(rule) => self.faults.add(rule),
            HostRequest::DeclareMembers(members) => self.faults.declare_members(members),
            HostRequest::CountUnfired(namespace) => {
                return (self.faults.unfired(&namespace).try_into().unwrap_or(u8::MAX), None);
            }
            HostRequest::Cut(cut) => self.faults.cut(cut),
            HostRequest::SocketOf(pod) => {
                let socket = self.network.socket_of(pod.into(), Ipv4Addr::UNSPECIFIED);
                return (0, socket.and_then(|socket| socket.as_fd().try_clone_to_owned()).ok());
            }
            HostRequest::NewNetwork => {
                let network = futures::executor::block_on(self.network.attach("operator")).ok();
                return (0, network.and_then(|network| network.sandbox.as_ref()?.network.descriptor().ok()));
            }
            HostRequest::ClearFaults(namespace) => self.faults.clear(&namespace),
        }
        (0, None)
    }
}
