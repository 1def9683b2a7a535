//! What the harness asks of a running cluster. The host's input is a socket, so answers go back the same way.

use std::io::{self, BufRead, BufReader, IoSlice, IoSliceMut, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::{UnixListener, UnixStream};

use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::UnboundedSender;

use crate::cluster::local::node::Faults;
use crate::cluster::local::{ExecRequest, Members, PodFaultRule};

#[derive(Deserialize, Serialize)]
pub enum Wish {
    /// Outlive the input.
    Keep,
    /// Hand over a socket that listens on the node's address, where pods can reach it.
    Listen,
    /// Hand over a socket, on which the outcome will come.
    Run(ExecRequest),
    Afflict(PodFaultRule),
    Declare(Members),
    /// Count the faults of this namespace that have had no effect.
    Idle(String),
    Cure(String),
}

/// A count, and perhaps a socket.
pub type Answer = (u8, Option<OwnedFd>);

/// The host's side.
#[derive(Clone)]
pub struct Granter {
    pub node: Ipv4Addr,
    pub faults: Faults,
    pub errands: UnboundedSender<(ExecRequest, UnixStream)>,
}

impl Granter {
    /// Grants wishes until the harness leaves, and then returns false, or until one says to keep the cluster.
    pub fn attend(&self, harness: &UnixStream) -> bool {
        for wish in BufReader::new(harness).lines().map_while(|line| serde_json::from_str(&line.ok()?).ok()) {
            let keep = matches!(wish, Wish::Keep);
            let (count, socket) = self.grant(wish);
            let sockets = Vec::from_iter(socket.as_ref().map(AsRawFd::as_raw_fd));
            let rights = Vec::from_iter(socket.is_some().then_some(ControlMessage::ScmRights(&sockets)));
            let _ = sendmsg::<()>(harness.as_raw_fd(), &[IoSlice::new(&[count])], &rights, MsgFlags::empty(), None);
            if keep {
                return true;
            }
        }
        false
    }

    /// Attends to the later runs that come to a kept cluster.
    pub fn welcome(&self, guests: &UnixListener) {
        for guest in guests.incoming().map_while(Result::ok) {
            let granter = self.clone();
            std::thread::spawn(move || granter.attend(&guest));
        }
    }

    fn grant(&self, wish: Wish) -> Answer {
        match wish {
            Wish::Keep => {}
            Wish::Listen => return (0, TcpListener::bind((self.node, 0)).ok().map(OwnedFd::from)),
            Wish::Run(errand) => {
                let Ok((ours, theirs)) = UnixStream::pair() else { return (0, None) };
                let _ = self.errands.send((errand, ours));
                return (0, Some(theirs.into()));
            }
            Wish::Afflict(affliction) => self.faults.add(affliction),
            Wish::Declare(members) => self.faults.declare(members),
            Wish::Idle(namespace) => return (self.faults.idle(&namespace).try_into().unwrap_or(u8::MAX), None),
            Wish::Cure(namespace) => self.faults.cure(&namespace),
        }
        (0, None)
    }
}

impl Wish {
    /// Blocks until the host, which does nothing slow to grant it, has answered.
    pub fn make(&self, mut host: &UnixStream) -> io::Result<Answer> {
        host.write_all((serde_json::to_string(self)? + "\n").as_bytes())?;
        let (mut count, mut room) = ([0], nix::cmsg_space!(RawFd));
        let mut buffers = [IoSliceMut::new(&mut count)];
        let answer = loop {
            match recvmsg::<()>(host.as_raw_fd(), &mut buffers, Some(&mut room), MsgFlags::MSG_CMSG_CLOEXEC) {
                Err(nix::Error::EINTR) => {}
                answer => break answer.and_then(|answer| Ok((answer.bytes, answer.cmsgs()?.next())))?,
            }
        };
        match answer {
            (0, _) => Err(io::ErrorKind::UnexpectedEof.into()),
            // SAFETY: the kernel has just made this descriptor for us, and nothing else knows of it.
            #[allow(unsafe_code)]
            (_, Some(ControlMessageOwned::ScmRights(sent))) => {
                Ok((count[0], sent.first().map(|fd| unsafe { OwnedFd::from_raw_fd(*fd) })))
            }
            _ => Ok((count[0], None)),
        }
    }
}
