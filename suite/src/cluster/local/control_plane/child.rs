//! How the host starts programs.

use std::ffi::OsStr;
use std::process::Stdio;

use nix::sys::prctl;
use nix::sys::signal::Signal;
use tokio::process::Command;

/// A command that inherits none of our environment, and is killed when it is dropped or the host dies.
///
/// # Caveats
///
/// Spawn it on the host's main thread: the kernel kills it when the spawning thread ends.
#[allow(unsafe_code)]
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().stdin(Stdio::null()).kill_on_drop(true);
    // SAFETY: the closure makes one system call and allocates nothing.
    unsafe { command.pre_exec(|| Ok(prctl::set_pdeathsig(Signal::SIGKILL)?)) };
    command
}
