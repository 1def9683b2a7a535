//! What the harness asks of a running cluster. The host's input is a socket, so answers go back the same way.

use std::io::{self, IoSlice, IoSliceMut, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use serde::{Deserialize, Serialize};

use crate::cluster::local::{Affliction, Errand};
use crate::cluster::local::node::Faults;

#[derive(Deserialize, Serialize)]
pub enum Wish {
    /// Outlive the input.
    Keep,
    /// Hand over a socket that listens on the node's address, where pods can reach it.
    Listen,
    /// Hand over a socket, on which the outcome will come.
    Run(Errand),
    Afflict(Affliction),
    /// Count the faults of this namespace that have had no effect.
    Idle(String),
    Cure(String),
}

/// A count, and perhaps a socket.
pub type Answer = (u8, Option<OwnedFd>);

/// Grants wishes until the input ends, and then returns false, or until one says to keep the cluster.
pub fn grant(node: Ipv4Addr, faults: &Faults, run: impl Fn(Errand, UnixStream)) -> bool {
    for wish in io::stdin().lines().map_while(Result::ok).filter_map(|line| serde_json::from_str(&line).ok()) {
        let (mut count, mut socket, keep) = (0, None::<OwnedFd>, matches!(wish, Wish::Keep));
        match wish {
            Wish::Keep => {}
            Wish::Listen => socket = TcpListener::bind((node, 0)).ok().map(OwnedFd::from),
            Wish::Run(errand) => {
                if let Ok((ours, theirs)) = UnixStream::pair() {
                    run(errand, ours);
                    socket = Some(theirs.into());
                }
            }
            Wish::Afflict(affliction) => faults.add(affliction),
            Wish::Idle(namespace) => count = faults.idle(&namespace).try_into().unwrap_or(u8::MAX),
            Wish::Cure(namespace) => faults.cure(&namespace),
        }
        let sockets = Vec::from_iter(socket.as_ref().map(AsRawFd::as_raw_fd));
        let rights = Vec::from_iter(socket.is_some().then_some(ControlMessage::ScmRights(&sockets)));
        let _ = sendmsg::<()>(io::stdin().as_raw_fd(), &[IoSlice::new(&[count])], &rights, MsgFlags::empty(), None);
        if keep {
            return true;
        }
    }
    false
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
            (_, Some(ControlMessageOwned::ScmRights(sent))) => Ok((count[0], sent.first().map(|fd| unsafe { OwnedFd::from_raw_fd(*fd) }))),
            _ => Ok((count[0], None)),
        }
    }
}
