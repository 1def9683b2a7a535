//! Small shells that clean up after us when we cannot.
//!
//! Each one blocks on a pipe that we never write to. The kernel closes our end however we die. They are shells,
//! not copies of this program, because this program may be somebody else's test binary.

use std::ffi::OsStr;
use std::io::{self, PipeReader, PipeWriter};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

use parking_lot::Mutex;

/// A pipe that is opened on first use, and that we never close.
pub(super) type Lifeline = OnceLock<(PipeReader, PipeWriter)>;

/// Ends when we have died and our children have been killed, so that no child refills what a [`CleanupGuard`] removes.
static ALL_ENDED: Lifeline = OnceLock::new();

pub(super) fn open(lifeline: &'static Lifeline) -> io::Result<&'static (PipeReader, PipeWriter)> {
    if let Some(pipe) = lifeline.get() {
        return Ok(pipe);
    }
    let fresh = io::pipe()?;
    Ok(lifeline.get_or_init(|| fresh))
}

/// No [`CleanupGuard`] runs while a process holds this.
pub(super) fn delay_cleanup() -> io::Result<&'static PipeWriter> {
    Ok(&open(&ALL_ENDED)?.1)
}

/// A shell that runs `script` when `lifeline` ends. It leads its own process group, so Ctrl-C does not reach it.
pub(super) fn shell(lifeline: &PipeReader, script: &str) -> io::Result<Command> {
    let mut command = Command::new("/bin/sh");
    command.arg("-c").arg(format!("trap '' HUP INT TERM; read -r _; {script}")).arg("shakedown-watchdog");
    command.stdin(lifeline.try_clone()?).stdout(Stdio::null()).stderr(Stdio::null()).current_dir("/").process_group(0);
    Ok(command)
}

pub(super) fn dismiss(mut watchdog: Child) {
    let _ = watchdog.kill();
    let _ = watchdog.wait();
}

/// A shell script that runs once: on drop, or after we and our children have died.
#[derive(Debug)]
pub struct CleanupGuard {
    pending: Mutex<Option<(Child, Command)>>,
}

impl CleanupGuard {
    /// `arguments` reach the script as `$1`, `$2` and so on, and are never parsed as shell text.
    pub fn new(script: &'static str, arguments: &[&OsStr]) -> io::Result<Self> {
        let lifeline = &open(&ALL_ENDED)?.0;
        let watchdog = shell(lifeline, script)?.args(arguments).spawn()?;
        let mut now = shell(lifeline, script)?;
        now.args(arguments).stdin(Stdio::null());
        Ok(Self { pending: Mutex::new(Some((watchdog, now))) })
    }

    /// The script will not run.
    pub fn cancel(&self) {
        if let Some((watchdog, _)) = self.pending.lock().take() {
            dismiss(watchdog);
        }
    }
}

impl Drop for CleanupGuard {
    fn drop(&mut self) {
        // If the script cannot start now, the watchdog stays and runs it when we exit.
        if let Some((watchdog, mut now)) = self.pending.get_mut().take()
            && now.status().is_ok()
        {
            dismiss(watchdog);
        }
    }
}
