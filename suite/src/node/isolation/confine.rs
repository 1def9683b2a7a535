//! Keeps the commands of a stranger's profile away from this machine, beyond what an isolated cluster does anyway.

#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use nix::libc;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};

use crate::node::runtime::make_read_only;

/// The sockets of this machine's services, such as Docker's. A read-only mount does not stop a connection to them.
pub fn machine_sockets() -> Vec<PathBuf> {
    fn below(folder: &Path, depth: u8) -> Vec<PathBuf> {
        let entries = folder.read_dir().into_iter().flatten().flatten().filter(|_| depth > 0);
        let is_folder = |entry: &std::fs::DirEntry| entry.file_type().is_ok_and(|it| it.is_dir());
        entries.flat_map(|it| if is_folder(&it) { below(&it.path(), depth - 1) } else { vec![it.path()] }).collect()
    }
    // That list has only the sockets of our own network namespace.
    let listed = std::fs::read_to_string("/proc/net/unix").unwrap_or_default();
    let listed = listed.lines().filter_map(|line| Some(PathBuf::from(&line[line.find(" /")? + 1..])));
    let paths = listed.chain(below(Path::new("/run"), 4)).filter_map(|path| path.canonicalize().ok());
    let sockets = paths.filter(|path| path.metadata().is_ok_and(|it| it.file_type().is_socket()));
    Vec::from_iter(BTreeSet::from_iter(sockets))
}

/// Has a command that has joined the cluster see no other process, and write only in `writable`.
pub fn confine_command(command: &mut tokio::process::Command, writable: Option<PathBuf>) {
    // SAFETY: the closure only makes system calls, unless one of them fails.
    unsafe { command.pre_exec(move || confine(writable.as_deref())) };
}

fn confine(writable: Option<&Path>) -> io::Result<()> {
    unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWPID)?;
    // SAFETY: the process has one thread, and makes only system calls from here on.
    if let ForkResult::Parent { child } = unsafe { fork() }? {
        // The child is in our process group, and so gets each signal itself. Whoever started us waits for our files to close.
        let _ = SigSet::all().thread_block();
        // SAFETY: the call takes only numbers, and nothing here uses a file again.
        unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, 0) };
        let code = match waitpid(child, None) {
            Ok(WaitStatus::Exited(_, code)) => code,
            Ok(WaitStatus::Signaled(_, signal, _)) => 128 + signal as i32,
            _ => 1,
        };
        // SAFETY: `_exit` has no preconditions.
        unsafe { libc::_exit(code) }
    }
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    // The machine's own would lead to the files of the cluster's other processes, as they see them.
    mount(Some("proc"), "/proc", Some("proc"), MsFlags::MS_NOSUID | MsFlags::MS_NOEXEC, None::<&str>)?;
    make_read_only(writable.into_iter(), true)
}
