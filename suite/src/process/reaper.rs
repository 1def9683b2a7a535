//! A process between us and a child, which ends all that the child has started, daemons included.
//!
//! It is this executable again, in another role. Its input is a socket, on which we send the signals for
//! the child. When the child ends, or the socket does because we have died, it kills whatever is left below it. It then
//! exits as the child did.

#![allow(unsafe_code)]

use std::ffi::CString;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, ptr};

use nix::libc;
use nix::sys::prctl;
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill};
use nix::unistd::{self, ForkResult, Pid};
use tokio::process::Command;

use super::role::Role;
use super::{descendants, watchdog};

/// Only a process that hangs in the kernel takes this long to be killed.
const TIMEOUT: Duration = Duration::from_secs(5);

/// Our end of the socket. Dropping it returns once the processes are gone.
#[derive(Debug)]
pub(super) struct Reaper(UnixStream);

impl Reaper {
    /// Makes `command` fork once it is set up. The parent becomes the reaper, and the child runs the program.
    pub(super) fn adopt(command: &mut Command) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let (mut announcer, lifeline) = (ours.try_clone()?, watchdog::delay_cleanup()?);
        let variables = env::vars_os().chain(Role::Reaper.variable().map(|(name, value)| (name.into(), value.into())));
        let variables = variables.map(|(name, value)| CString::new([name.into_vec(), value.into_vec()].join(&b'=')));
        let variables = variables.collect::<Result<Vec<_>, _>>()?;
        let flag = CString::new(Role::Reaper.flag())?;
        let mut pointers = Vec::<usize>::with_capacity(variables.len() + 1);
        let split = move || {
            prctl::set_child_subreaper(true)?;
            let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
            // SAFETY: a process that has just been forked has one thread.
            let ForkResult::Parent { child } = (unsafe { unistd::fork() })? else {
                unistd::setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
                prctl::set_pdeathsig(Signal::SIGKILL)?;
                return Ok(mask.thread_set_mask()?);
            };
            announcer.write_all(&child.as_raw().to_ne_bytes())?;
            unistd::dup2_stdin(&theirs)?;
            unistd::dup2_stdout(lifeline)?;
            unistd::dup2_stderr(lifeline)?;
            unistd::chdir(c"/")?;
            pointers.extend(variables.iter().map(|variable| variable.as_ptr() as usize).chain([0]));

            let arguments = [c"reaper".as_ptr(), flag.as_ptr(), ptr::null()];
            // SAFETY: both arrays hold pointers to live strings, and end with a null one.
            unsafe { libc::execve(c"/proc/self/exe".as_ptr(), arguments.as_ptr(), pointers.as_ptr().cast()) };
            Err(io::Error::last_os_error())
        };
        // SAFETY: the closure only makes system calls. Its one vector has had its room since before the fork.
        unsafe { command.process_group(0).pre_exec(split) };
        Ok(Self(ours))
    }

    /// Signals the child. `_spawned` is the reaper.
    pub(super) fn signal(&self, _spawned: Pid, signal: Signal) {
        let _ = (&self.0).write_all(&[signal as u8]);
    }

    pub(super) fn kill(&self) {
        let _ = self.0.shutdown(Shutdown::Write);
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        self.kill();
        let _ = self.0.set_read_timeout(Some(TIMEOUT)).and_then(|()| self.0.read_to_end(&mut Vec::new()));
    }
}

/// Returns the child's exit code, or dies of the signal that killed the child.
pub fn main() -> i32 {
    reap().unwrap_or(1)
}

fn reap() -> io::Result<i32> {
    static IS_REAPED: AtomicBool = AtomicBool::new(false);

    let _ = prctl::set_name(c"reaper");
    let mut pid = [0; 4];
    io::stdin().read_exact(&mut pid)?;
    let child = Pid::from_raw(i32::from_ne_bytes(pid));
    std::thread::Builder::new().spawn(move || {
        let asked = io::stdin().lock().bytes().map_while(Result::ok).filter_map(|it| i32::from(it).try_into().ok());
        for signal in asked.chain([Signal::SIGKILL]).take_while(|_| !IS_REAPED.load(Ordering::SeqCst)) {
            let _ = kill(child, signal);
        }
    })?;
    let status = loop {
        if let Some((_, status)) = descendants::reap(true)?.filter(|(pid, _)| *pid == child) {
            break status;
        }
    };
    IS_REAPED.store(true, Ordering::SeqCst);
    descendants::kill_all(|_, _| {});

    if let Some(signal) = status.signal() {
        prctl::set_dumpable(false)?;
        // SAFETY: the default action installs no handler.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
        SigSet::from_iter(Signal::try_from(signal)).thread_unblock()?;
    }
    Ok(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default()))
}
