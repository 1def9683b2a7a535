//! The container runtime: keeps a container's processes together, and away from the machine's files and processes.
//!
//! Each container has a `shim`, a process that confines itself and then starts all others: the main one, probes, hooks
//! and execs. So they can signal each other, and they all end with the shim. This file is the node's side of it.

mod filter;
mod landlock;
mod namespaces;
mod oci;
mod protocol;
mod seccomp;
mod shim;
#[cfg(test)]
mod tests;
mod users;

use std::fs::File;
use std::io::{self, IoSlice};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Stdio;

use nix::sys::signal::Signal;
use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use super::isolation::{self, Namespace};
use crate::problem::Cure;
use crate::process::Role;
use crate::profile::NodePlan;
pub use namespaces::{CAPABILITIES, make_read_only};
pub use protocol::{Bundle, Config, Confinement, Request};
pub use shim::main as shim_main;

/// The exit code of a process that was killed.
pub const KILLED: i32 = 137;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "this machine cannot keep pods away from your files and processes\n  {}{}",
        .0.join("\n  "),
        Cure(
            "allow user namespaces (Linux 5.12 or later) or enable Landlock (5.19 or later); or use `--cluster kind`; or \
             set `local.unconfined: true` (for the bundled profile, `--set unconfined=true`) if you trust all that the \
             pods run"
        )
    )]
    Unavailable(Vec<String>),
    #[error("{0}")]
    Shim(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Confinement {
    /// The first that works here, by trying it on `folder`.
    pub async fn choose(plan: &NodePlan, folder: &Path) -> Result<Self, Error> {
        if plan.unconfined || plan.images.is_empty() {
            return Ok(Self::None);
        }
        let mut refusals = Vec::new();
        let candidates = if plan.isolated { &[Self::Namespaces][..] } else { &[Self::Namespaces, Self::Landlock] };
        for &confinement in candidates {
            let writable = Vec::from_iter((!plan.isolated).then(|| folder.to_owned()));
            let config = Config { confinement, isolated: plan.isolated, writable, bundle: None };
            match Shim::start(&config, Vec::new())?.end().await {
                Ok(()) => return Ok(confinement),
                Err(error) => refusals.push(format!("{confinement:?}: {error}")),
            }
        }
        Err(Error::Unavailable(refusals))
    }
}

/// One of a process's three streams.
pub enum Stream {
    Null,
    Piped,
    File(File),
}

/// A running container. Dropping it kills all of its processes.
pub struct Shim {
    process: Child,
    spawner: Spawner,
    /// It has a helper for changes of user, whose complaints do not show in the exit status.
    has_helper: bool,
}

impl Shim {
    /// The shim first joins `namespaces`.
    pub fn start(config: &Config, namespaces: Vec<Namespace>) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = Command::new("/proc/self/exe");
        command.arg0("container-shim").arg(Role::ContainerShim.flag());
        // Pods can read the shim's variables, so it gets only what loading it may need.
        command.env_clear().envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
        command.env(protocol::CONFIG_VARIABLE, serde_json::to_string(config)?).envs(Role::ContainerShim.variable());
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::piped());
        if !namespaces.is_empty() {
            isolation::enter(&mut command, namespaces, Some("/".into()), None);
        }
        Ok(Self { process: command.spawn()?, spawner: Spawner(ours), has_helper: config.bundle.is_some() })
    }

    pub fn spawner(&self) -> io::Result<Spawner> {
        self.spawner.0.try_clone().map(Spawner)
    }

    /// Kills all of the container's processes, and returns once they are gone. Fails if it could not be set up.
    pub async fn end(mut self) -> Result<(), Error> {
        let _ = self.spawner.0.shutdown(Shutdown::Both);
        let mut complaint = String::new();
        if let Some(mut errors) = self.process.stderr.take() {
            errors.read_to_string(&mut complaint).await?;
        }
        let is_sound = (self.process.wait().await?.success() && !self.has_helper) || complaint.is_empty();
        if is_sound { Ok(()) } else { Err(Error::Shim(complaint.trim().to_owned())) }
    }
}

impl Drop for Shim {
    fn drop(&mut self) {
        let _ = self.spawner.0.shutdown(Shutdown::Both);
    }
}

/// Starts processes in a container, for as long as that lasts.
pub struct Spawner(UnixStream);

impl Spawner {
    /// The streams are the input, the output and the errors. The first process is the container's main one.
    pub async fn spawn(&self, request: &Request, [input, output, errors]: [Stream; 3]) -> io::Result<Process> {
        let (ours, theirs) = UnixStream::pair()?;
        let (input, output, errors) = (input.open(true)?, output.open(false)?, errors.open(false)?);
        let sent = [theirs.into(), input.0, output.0, errors.0];
        let numbers = sent.each_ref().map(AsRawFd::as_raw_fd);
        let (rights, flags) = ([ControlMessage::ScmRights(&numbers)], MsgFlags::MSG_DONTWAIT);
        sendmsg::<()>(self.0.as_raw_fd(), &[IoSlice::new(&[0])], &rights, flags, None)?;
        drop(sent);

        ours.set_nonblocking(true)?;
        let mut channel = tokio::net::UnixStream::from_std(ours)?;
        channel.write_all((serde_json::to_string(request)? + "\n").as_bytes()).await?;
        match channel.read_u8().await.map_err(|_| io::Error::other("the container has ended"))? {
            0 => Ok(Process {
                stdin: input.1.map(pipe::Sender::from_owned_fd).transpose()?,
                stdout: output.1.map(pipe::Receiver::from_owned_fd).transpose()?,
                stderr: errors.1.map(pipe::Receiver::from_owned_fd).transpose()?,
                channel,
            }),
            errno => Err(io::Error::from_raw_os_error(errno.into())),
        }
    }
}

impl Stream {
    pub fn piped_if(is_wanted: bool) -> Self {
        if is_wanted { Self::Piped } else { Self::Null }
    }

    /// The process's end, and ours if it is a pipe.
    fn open(self, is_input: bool) -> io::Result<(OwnedFd, Option<OwnedFd>)> {
        Ok(match self {
            Self::Null => (File::options().read(true).write(true).open("/dev/null")?.into(), None),
            Self::File(file) => (file.into(), None),
            Self::Piped if is_input => io::pipe().map(|(reader, writer)| (reader.into(), Some(writer.into())))?,
            Self::Piped => io::pipe().map(|(reader, writer)| (writer.into(), Some(reader.into())))?,
        })
    }
}

/// A process in a container. If it is dropped while it runs, its group is killed.
pub struct Process {
    pub stdin: Option<pipe::Sender>,
    pub stdout: Option<pipe::Receiver>,
    pub stderr: Option<pipe::Receiver>,
    /// Takes signals, and gives the exit code.
    channel: tokio::net::UnixStream,
}

impl Process {
    pub fn signal(&self, signal: Signal) {
        let _ = nix::unistd::write(&self.channel, &[signal as u8]);
    }

    /// The exit code as a container runtime gives it, once. Cancel-safe.
    pub async fn wait(&self) -> i32 {
        let mut code = [0];
        while self.channel.readable().await.is_ok() {
            match self.channel.try_read(&mut code) {
                Ok(1) => return code[0].into(),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                _ => break,
            }
        }
        KILLED
    }
}
