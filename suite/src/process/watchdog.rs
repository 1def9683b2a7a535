//! Small shells that clean up after us when we cannot.
//!
//! Each one blocks on a pipe that we never write to. The kernel closes our end however we die. They are shells,
//! not copies of this program, because this program may be somebody else's test binary.

use std::ffi::OsStr;
use std::io::{self, PipeReader, PipeWriter};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, OnceLock, PoisonError};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

struct Lifelines {
    /// Ends when we do.
    us: (PipeReader, PipeWriter),
    /// Ends when our children have been killed too, so that no child refills what a [`CleanupGuard`] removes.
    groups: (PipeReader, PipeWriter),
}

fn lifelines() -> io::Result<&'static Lifelines> {
    static LIFELINES: OnceLock<Lifelines> = OnceLock::new();
    if let Some(lifelines) = LIFELINES.get() {
        return Ok(lifelines);
    }
    let fresh = Lifelines { us: io::pipe()?, groups: io::pipe()? };
    Ok(LIFELINES.get_or_init(|| fresh))
}

/// No [`CleanupGuard`] runs while a process holds this.
pub(super) fn delay_chores() -> io::Result<&'static PipeWriter> {
    Ok(&lifelines()?.groups.1)
}

/// A shell that runs `script` when `lifeline` ends. It leads its own process group, so Ctrl-C does not reach it.
fn shell(lifeline: &PipeReader, script: &str) -> io::Result<Command> {
    let mut command = Command::new("/bin/sh");
    command.arg("-c").arg(format!("trap '' HUP INT TERM; read -r _; {script}")).arg("shakedown-janitor");
    command.stdin(lifeline.try_clone()?).stdout(Stdio::null()).stderr(Stdio::null()).current_dir("/").process_group(0);
    Ok(command)
}

fn dismiss(mut janitor: Child) {
    let _ = janitor.kill();
    let _ = janitor.wait();
}

/// A process group that is killed on drop, or when we die.
///
/// The janitor leads the group and is reaped last, so the group's id cannot be reused while we may still signal it.
#[derive(Debug)]
pub(super) struct Group {
    id: i32,
    janitor: Option<Child>,
}

impl Group {
    pub(super) fn new() -> io::Result<Self> {
        let lifelines = lifelines()?;
        let janitor =
            shell(&lifelines.us.0, "kill -s KILL 0")?.stdout(lifelines.groups.1.try_clone()?).env_clear().spawn()?;
        Ok(Self { id: janitor.id().cast_signed(), janitor: Some(janitor) })
    }

    pub(super) fn id(&self) -> i32 {
        self.id
    }

    pub(super) fn kill(&self) {
        let _ = killpg(Pid::from_raw(self.id), Signal::SIGKILL);
    }
}

/// Where there are no subreapers, a group is all that keeps a child and its descendants together.
#[cfg(not(target_os = "linux"))]
impl Group {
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
        self.janitor.take().into_iter().for_each(dismiss);
    }
}

/// A shell script that runs once: on drop, or after we and our children have died.
#[derive(Debug)]
pub struct CleanupGuard {
    pending: Mutex<Option<(Child, Command)>>,
}

impl CleanupGuard {
    /// `arguments` reach the script as `$1`, `$2` and so on, and are never parsed as shell text.
    pub fn new(script: &'static str, arguments: &[&OsStr]) -> io::Result<Self> {
        let lifeline = &lifelines()?.groups.0;
        let janitor = shell(lifeline, script)?.args(arguments).spawn()?;
        let mut now = shell(lifeline, script)?;
        now.args(arguments).stdin(Stdio::null());
        Ok(Self { pending: Mutex::new(Some((janitor, now))) })
    }

    /// The script will not run.
    pub fn cancel(&self) {
        if let Some((janitor, _)) = self.take() {
            dismiss(janitor);
        }
    }

    fn take(&self) -> Option<(Child, Command)> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

impl Drop for CleanupGuard {
    fn drop(&mut self) {
        // If the script cannot start now, the janitor stays and runs it when we exit.
        if let Some((janitor, mut now)) = self.take()
            && now.status().is_ok()
        {
            dismiss(janitor);
        }
    }
}
