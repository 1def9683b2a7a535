//! A container's first process: this executable again, in another role.
//!
//! Each message on its input brings a socket and three streams. On that socket it reads a [`Request`] and then signals,
//! and writes a byte for the start's error number and one for the exit code. When its input ends, however that comes
//! about, it kills all that is below it.

#![allow(unsafe_code)]

use std::io::{self, BufRead, BufReader, IoSliceMut, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use nix::errno::Errno;
use nix::libc;
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill, killpg};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg};
use nix::unistd::{Pid, getpid, setsid};

use super::protocol::{Bundle, CONFIG_VARIABLE, Config, Confinement, Request};
use super::{landlock, namespaces, oci, seccomp, users};
use crate::process::descendants;

/// Scripts send these to process 1, and mean the container's main process.
const FORWARDED: [Signal; 6] =
    [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGQUIT, Signal::SIGUSR1, Signal::SIGUSR2];

/// Returns the exit code.
pub fn main() -> i32 {
    run().inspect_err(|error| _ = writeln!(io::stderr(), "{error}")).is_err().into()
}

fn run() -> io::Result<()> {
    let config: Config = serde_json::from_str(&std::env::var(CONFIG_VARIABLE).unwrap_or_default())?;
    let signals = SigSet::from_iter(FORWARDED.into_iter().chain([Signal::SIGCHLD]));
    signals.thread_block()?;

    prctl::set_name(c"container-shim")?;
    setsid()?;
    prctl::set_child_subreaper(true)?;
    match (&config.bundle, config.confinement) {
        (Some(bundle), _) => {
            namespaces::enter(&config).and_then(|()| oci::mount_image(bundle)).and_then(|()| users::supervise())?
        }
        (_, Confinement::Namespaces) => namespaces::enter(&config)
            .and_then(|()| namespaces::make_read_only(config.writable.iter().map(|it| &**it), !config.isolated))?,
        (_, Confinement::Landlock) => seccomp::supervise(&config.writable, || landlock::restrict(&config.writable))?,
        (_, Confinement::None) if config.isolated => namespaces::enter(&config)?,
        (_, Confinement::None) => {}
    }

    let mut container = Container { bundle: config.bundle, ..Container::default() };
    let served = container.serve(&SignalFd::with_flags(&signals, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?);
    // The end of a namespace's first process is the end of all others.
    if getpid() != Pid::from_raw(1) {
        descendants::kill_all(|pid, status| container.report(pid, status));
    }
    served
}

#[derive(Default)]
struct Container {
    main: Option<Pid>,
    /// Present until a container that runs from its image is started, and `started` from then on.
    bundle: Option<Bundle>,
    started: Option<oci::Started>,
    /// The processes that the node waits for, each with its socket.
    awaited: Vec<(Pid, UnixStream)>,
}

impl Container {
    fn serve(&mut self, signals: &SignalFd) -> io::Result<()> {
        loop {
            let sockets = self.awaited.iter().map(|(_, socket)| socket.as_raw_fd());
            let ready = readable([libc::STDIN_FILENO, signals.as_raw_fd()].into_iter().chain(sockets))?;
            let mut has_news = ready[2..].iter();
            self.awaited.retain(|(pid, socket)| has_news.next() == Some(&false) || relay(socket, *pid));
            while let Some(received) = signals.read_signal()? {
                let signal = FORWARDED.into_iter().find(|signal| *signal as u32 == received.ssi_signo);
                let main = self.main.filter(|main| self.awaited.iter().any(|(pid, _)| pid == main));
                let _ = main.zip(signal).map(|(main, signal)| kill(main, signal));
            }
            while let Ok(Some((pid, status))) = descendants::reap(false) {
                self.report(pid, status);
            }
            if ready[0] {
                let Some([socket, input, output, errors]) = receive() else { return Ok(()) };
                let mut socket = UnixStream::from(socket);
                let started = self.start(&socket, [input, output, errors]);
                let errno = started.as_ref().err().map_or(0, |error| error.raw_os_error().unwrap_or(libc::EINVAL));
                let _ = socket.write_all(&[errno as u8]);
                self.main = self.main.or(started.as_ref().ok().copied());
                self.awaited.extend(started.map(|pid| (pid, socket)));
            }
        }
    }

    fn start(&mut self, socket: &UnixStream, streams: [OwnedFd; 3]) -> io::Result<Pid> {
        let mut line = String::new();
        BufReader::new(socket).read_line(&mut line)?;
        if let Some(bundle) = &self.bundle {
            let (main, started) = oci::start(bundle, streams)?;
            (self.bundle, self.started) = (None, Some(started));
            return Ok(main);
        }
        let (Request { argv, variables, directory }, [input, output, errors]) = (serde_json::from_str(&line)?, streams);
        let mut command = Command::new(argv.first().ok_or(io::ErrorKind::InvalidInput)?);
        command.args(&argv[1..]).env_clear().envs(variables).process_group(0);
        command.stdin(input).stdout(output).stderr(errors);
        match &self.started {
            Some(container) => container.join(&mut command, &directory)?,
            None => _ = command.current_dir(directory),
        }
        // SAFETY: the closure makes one system call and allocates nothing.
        unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) };
        command.spawn().map(|child| Pid::from_raw(child.id().cast_signed()))
    }

    fn report(&mut self, ended: Pid, status: ExitStatus) {
        let code = status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default());
        for (_, mut socket) in self.awaited.extract_if(.., |(pid, _)| *pid == ended) {
            let _ = socket.write_all(&[code as u8]);
        }
    }
}

/// Passes on the signal that the node has sent. Returns false if the node has given the process up instead.
fn relay(mut socket: &UnixStream, pid: Pid) -> bool {
    let mut number = [0];
    let signal = socket.read_exact(&mut number).ok().and_then(|()| Signal::try_from(i32::from(number[0])).ok());
    let _ = signal.map_or_else(|| killpg(pid, Signal::SIGKILL), |signal| kill(pid, signal));
    signal.is_some()
}

/// Blocks until one of them can be read or has ended, and says which.
pub fn readable(descriptors: impl Iterator<Item = RawFd>) -> io::Result<Vec<bool>> {
    let mut polled: Vec<_> = descriptors.map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 }).collect();
    // SAFETY: the array has the length that is passed.
    match Errno::result(unsafe { libc::poll(polled.as_mut_ptr(), polled.len() as libc::nfds_t, -1) }) {
        Ok(_) | Err(Errno::EINTR) => Ok(polled.iter().map(|it| it.revents != 0).collect()),
        Err(errno) => Err(errno.into()),
    }
}

fn receive() -> Option<[OwnedFd; 4]> {
    let (mut byte, mut room) = ([0], nix::cmsg_space!([RawFd; 4]));
    let mut buffers = [IoSliceMut::new(&mut byte)];
    let message = recvmsg::<()>(libc::STDIN_FILENO, &mut buffers, Some(&mut room), MsgFlags::MSG_CMSG_CLOEXEC).ok()?;
    let ControlMessageOwned::ScmRights(sent) = message.cmsgs().ok()?.next()? else { return None };
    // SAFETY: the kernel has just made these descriptors for us, and nothing else knows of them.
    Some(<[RawFd; 4]>::try_from(sent).ok()?.map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }))
}
