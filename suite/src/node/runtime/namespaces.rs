//! Confinement by namespaces: the container sees only its own processes, and all but its own files are read-only.

#![allow(unsafe_code)]

use std::io;
use std::path::Path;

use nix::errno::Errno;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{self, ForkResult, getegid, geteuid};
use nix::{NixPath, libc};

use super::protocol::{Config, DEVICES};
use crate::node::isolation;

const NONE: Option<&str> = None;

/// The capabilities that container runtimes leave to root, less the one to make devices.
pub const CAPABILITIES: [(libc::c_ulong, &str); 13] = [
    (0, "CHOWN"),
    (1, "DAC_OVERRIDE"),
    (3, "FOWNER"),
    (4, "FSETID"),
    (5, "KILL"),
    (6, "SETGID"),
    (7, "SETUID"),
    (8, "SETPCAP"),
    (10, "NET_BIND_SERVICE"),
    (13, "NET_RAW"),
    (18, "SYS_CHROOT"),
    (29, "AUDIT_WRITE"),
    (31, "SETFCAP"),
];

/// Returns in process 1 of a new PID namespace.
pub fn enter(config: &Config) -> io::Result<()> {
    let wanted = CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWPID;
    // Root needs no user namespace, and an isolated cluster has one.
    if unshare(wanted).is_err() {
        isolation::become_user(geteuid().as_raw(), getegid().as_raw())?;
        unshare(wanted)?;
    }
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)?;
    // SAFETY: this process has one thread, so the child inherits no held lock.
    if let ForkResult::Parent { child } = unsafe { unistd::fork() }? {
        let is_sound = matches!(waitpid(child, None), Ok(WaitStatus::Exited(_, 0)));
        // SAFETY: `_exit` has no preconditions.
        unsafe { libc::_exit((!is_sound).into()) }
    }
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    // Refused where parts of /proc are masked, as in Docker. Landlock then serves a plain cluster better. An isolated one
    // keeps the machine's /proc, whose numbers are not its own.
    let mounted = mount(Some("proc"), "/proc", Some("proc"), MsFlags::MS_NOSUID | MsFlags::MS_NOEXEC, NONE);
    if config.isolated && config.bundle.is_none() {
        return Ok(());
    }
    let hint = if config.isolated { "; in Docker, add `--security-opt systempaths=unconfined`" } else { "" };
    mounted.map_err(|errno| io::Error::other(format!("cannot mount /proc: {errno}{hint}")))
}

/// Only `writable` is spared. Each of them `needs_mount` unless it is a mount already.
pub fn make_read_only<'a>(writable: impl Iterator<Item = &'a Path>, needs_mount: bool) -> io::Result<()> {
    change(Path::new("/"), libc::AT_RECURSIVE, libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NODEV, 0)?;
    let devices = DEVICES.iter().map(|device| (Path::new(device), true, libc::MOUNT_ATTR_NODEV));
    let writable = writable.map(|path| (path, needs_mount, libc::MOUNT_ATTR_RDONLY));
    for (path, needs_mount, lifted) in devices.chain(writable).filter(|(path, ..)| path.exists()) {
        if needs_mount {
            mount(Some(path), path, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)?;
        }
        change(path, 0, 0, lifted)?;
    }
    limit_capabilities()
}

/// Root could otherwise mount everything again.
pub fn limit_capabilities() -> io::Result<()> {
    for capability in (0..64).filter(|capability| CAPABILITIES.iter().all(|(kept, _)| kept != capability)) {
        // SAFETY: the call takes only numbers.
        match Errno::result(unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability, 0, 0, 0) }) {
            Ok(_) | Err(Errno::EINVAL) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(())
}

/// Sets and clears attributes of the mount at `path`.
fn change(path: &Path, flags: libc::c_int, set: u64, clear: u64) -> io::Result<()> {
    // The kernel's `mount_attr`, whose last two fields we leave alone.
    let attributes = [set, clear, 0, 0];
    // SAFETY: the pointers are to a live string, and to an array of the size that is passed.
    let call = |path: &std::ffi::CStr| unsafe {
        let (size, attributes) = (size_of_val(&attributes), attributes.as_ptr());
        Errno::result(libc::syscall(libc::SYS_mount_setattr, libc::AT_FDCWD, path.as_ptr(), flags, attributes, size))
    };
    let changed = path.with_nix_path(call)?;
    changed.map(drop).map_err(|errno| io::Error::other(format!("cannot change the mount {}: {errno}", path.display())))
}
