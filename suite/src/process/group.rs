//! Where there are no subreapers, a process group is all that keeps a child and its descendants together.

use std::io;

use std::process::Child;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::watchdog::{Lifeline, delay_cleanup, dismiss, open, shell};

/// A process group that is killed on drop, or when we die.
///
/// The watchdog leads the group and is reaped last, so the group's id cannot be reused while we may still signal it.
#[derive(Debug)]
pub(super) struct Group {
    id: i32,
    watchdog: Option<Child>,
}

impl Group {
    fn new() -> io::Result<Self> {
        static WE_ENDED: Lifeline = Lifeline::new();
        let mut shell = shell(&open(&WE_ENDED)?.0, "kill -s KILL 0")?;
        let watchdog = shell.stdout(delay_cleanup()?.try_clone()?).env_clear().spawn()?;
        Ok(Self { id: watchdog.id().cast_signed(), watchdog: Some(watchdog) })
    }

    pub(super) fn kill(&self) {
        let _ = killpg(Pid::from_raw(self.id), Signal::SIGKILL);
    }

    pub(super) fn adopt(command: &mut tokio::process::Command) -> io::Result<Self> {
        Self::new().inspect(|group| _ = command.process_group(group.id))
    }

    pub(super) fn signal(&self, spawned: Pid, signal: Signal) {
        let _ = nix::sys::signal::kill(spawned, signal);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
        self.watchdog.take().into_iter().for_each(dismiss);
    }
}
