//! What a run and the host process say to each other.
//!
//! The host reads a [`HostConfig`] and then [`HostRequest`]s from its standard input, a socket on which it also answers.
//! It writes [`HostEvent`]s to its standard output. Each message is a line of JSON.

use std::io::{self, IoSliceMut, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg};
use serde::{Deserialize, Serialize};

use crate::node::{HostRequest, PodPrograms};
use crate::programs;

#[derive(Deserialize, Serialize)]
pub struct HostConfig {
    /// For all of the cluster's files. The host creates it.
    pub folder: PathBuf,
    pub programs: programs::ControlPlane,
    pub crds: Vec<serde_json::Value>,
    pub software: PodPrograms,
    pub workers: bool,
    /// Files of this machine that an isolated cluster must not see.
    pub hidden: Vec<PathBuf>,
}

#[derive(Deserialize, Serialize)]
pub enum HostEvent {
    Ready(Ready),
    /// The cluster did not start, or has ended, for this reason.
    Lost(String),
}

#[derive(Deserialize, Serialize)]
pub struct Ready {
    pub kubeconfig: PathBuf,
    pub audit_log: PathBuf,
    /// Where to open the namespaces of an isolated cluster.
    pub namespaces: Vec<PathBuf>,
}

impl HostEvent {
    pub fn send(&self) {
        // Nobody listens to a kept cluster.
        let _ = serde_json::to_string(self).map(|line| writeln!(io::stdout(), "{line}"));
    }
}

/// A count, and perhaps a socket.
pub type Answer = (u8, Option<OwnedFd>);

impl HostRequest {
    /// Blocks until the host, which does nothing slow for any request, has answered.
    pub fn send(&self, mut host: &UnixStream) -> io::Result<Answer> {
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
