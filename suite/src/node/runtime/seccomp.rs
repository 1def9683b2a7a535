//! What Landlock leaves open: modes, owners, times and attributes of files, and before Linux 6.12 signals too.
//!
//! A filter cannot see whose file or process a call means. So it stops these calls, and a thread of the shim decides.
//! That stops a script which takes the machine for its container. A program that races the decision can get past it.

#![allow(unsafe_code)]

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::libc::{self, c_long, seccomp_notif, seccomp_notif_resp, sock_filter};
use nix::unistd::{Pid, getpgid};

use crate::process::descendants;

/// The kernel's `AUDIT_ARCH` for our own kind of system call.
const ARCHITECTURE: u32 = if cfg!(target_arch = "aarch64") { 0xc000_00b7 } else { 0xc000_003e };
/// Calls from this number on are x32's.
const FOREIGN: u32 = 0x4000_0000;
/// Calls that programs can do without: `pidfd_send_signal`, `setxattrat`, `removexattrat` and `file_setattr`.
const WITHHELD: [u32; 4] = [424, 463, 466, 469];
const FCHMODAT2: c_long = 452;

/// How a call names what it acts on.
#[derive(Clone, Copy)]
enum Target {
    /// The first argument is a process, a thread or a group.
    Process,
    /// The first argument is a path.
    Path {
        follows: bool,
    },
    Descriptor,
    /// A descriptor and a path. This argument, if any, has the flags.
    At(Option<usize>),
}

const CALLS: &[(c_long, Target)] = &[
    (libc::SYS_kill, Target::Process),
    (libc::SYS_tkill, Target::Process),
    (libc::SYS_tgkill, Target::Process),
    (libc::SYS_rt_sigqueueinfo, Target::Process),
    (libc::SYS_rt_tgsigqueueinfo, Target::Process),
    (libc::SYS_fchmod, Target::Descriptor),
    (libc::SYS_fchown, Target::Descriptor),
    (libc::SYS_fsetxattr, Target::Descriptor),
    (libc::SYS_fremovexattr, Target::Descriptor),
    (libc::SYS_fchmodat, Target::At(None)),
    (FCHMODAT2, Target::At(Some(3))),
    (libc::SYS_fchownat, Target::At(Some(4))),
    (libc::SYS_utimensat, Target::At(Some(3))),
    (libc::SYS_truncate, Target::Path { follows: true }),
    (libc::SYS_setxattr, Target::Path { follows: true }),
    (libc::SYS_removexattr, Target::Path { follows: true }),
    (libc::SYS_lsetxattr, Target::Path { follows: false }),
    (libc::SYS_lremovexattr, Target::Path { follows: false }),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, Target::Path { follows: true }),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, Target::Path { follows: true }),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lchown, Target::Path { follows: false }),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utime, Target::Path { follows: true }),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utimes, Target::Path { follows: true }),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_futimesat, Target::At(None)),
];

/// Starts the deciding thread, which stays free. Then calls `restrict`, and puts the calling thread under the filter.
pub fn supervise(writable: &[PathBuf], restrict: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let (writable, (sender, listener)) = (writable.to_vec(), std::sync::mpsc::channel());
    std::thread::Builder::new().spawn(move || listener.recv().map(|listener| serve(listener, &writable)))?;
    restrict()?;
    let mut filter = filter();
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: the program and its instructions outlive the call.
    let listener = unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) };
    let listener = Errno::result(listener).map_err(|errno| io::Error::other(format!("seccomp is refused: {errno}")))?;
    sender.send(listener as libc::c_int).map_err(io::Error::other)
}

fn filter() -> Vec<sock_filter> {
    let instruction = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset: usize| instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32, 0, 0);
    let give = |action| instruction(libc::BPF_RET | libc::BPF_K, action, 0, 0);
    let give_if = |test, value, action| [instruction(libc::BPF_JMP | test | libc::BPF_K, value, 0, 1), give(action)];
    let unknown = libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32;

    let mut filter = vec![
        load(std::mem::offset_of!(libc::seccomp_data, arch)),
        instruction(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, ARCHITECTURE, 1, 0),
        give(unknown),
        load(std::mem::offset_of!(libc::seccomp_data, nr)),
    ];
    filter.extend(give_if(libc::BPF_JGE, FOREIGN, unknown));
    filter.extend(WITHHELD.into_iter().flat_map(|call| give_if(libc::BPF_JEQ, call, unknown)));
    filter.extend(CALLS.iter().flat_map(|it| give_if(libc::BPF_JEQ, it.0 as u32, libc::SECCOMP_RET_USER_NOTIF)));
    filter.push(give(libc::SECCOMP_RET_ALLOW));
    filter
}

fn serve(listener: libc::c_int, writable: &[PathBuf]) {
    loop {
        // SAFETY: the structure holds only numbers, and the kernel wants them zero.
        let mut call: seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: the request is for a structure of this type.
        match Errno::result(unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) }) {
            Ok(_) => {}
            // The caller was interrupted or killed.
            Err(Errno::EINTR | Errno::ENOENT) => continue,
            Err(_) => return,
        }
        let (error, flags) = match decide(&call, writable) {
            Ok(()) => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Err(errno) => (-(errno as i32), 0),
        };
        let mut answer = seccomp_notif_resp { id: call.id, val: 0, error, flags };
        // SAFETY: the request is for a structure of this type.
        unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut answer) };
    }
}

/// A refusal reads as it would in namespaces.
fn decide(call: &seccomp_notif, writable: &[PathBuf]) -> Result<(), Errno> {
    let (caller, arguments) = (PathBuf::from(format!("/proc/{}", call.pid)), call.data.args);
    let (_, target) = CALLS.iter().find(|it| it.0 == c_long::from(call.data.nr)).ok_or(Errno::ENOSYS)?;
    let first = arguments[0] as i32;
    let (descriptor, address, follows) = match *target {
        Target::Process => return if is_ours(first) { Ok(()) } else { Err(Errno::ESRCH) },
        Target::Path { follows } => (libc::AT_FDCWD, arguments[0], follows),
        Target::Descriptor => (first, 0, true),
        Target::At(flags) => {
            (first, arguments[1], flags.is_none_or(|at| arguments[at] as i32 & libc::AT_SYMLINK_NOFOLLOW == 0))
        }
    };
    let base = caller.join(if descriptor == libc::AT_FDCWD { "cwd".to_owned() } else { format!("fd/{descriptor}") });
    let path = if address == 0 { PathBuf::new() } else { read_path(&caller, address).ok_or(Errno::EFAULT)? };
    let whole = match ["/proc/self", "/proc/thread-self"].iter().find_map(|own| path.strip_prefix(own).ok()) {
        Some(rest) => caller.join(rest),
        None if path.as_os_str().is_empty() => base,
        None => base.join(&path),
    };
    let real = match whole.parent().zip(whole.file_name()) {
        Some((folder, name)) if !follows && !path.as_os_str().is_empty() && whole.is_symlink() => {
            folder.canonicalize().map(|folder| folder.join(name))
        }
        _ => whole.canonicalize(),
    };
    match real {
        Ok(real) if writable.iter().any(|folder| real.starts_with(folder)) => Ok(()),
        Ok(_) => Err(Errno::EROFS),
        // It is a pipe or a deleted file, or the call will fail by itself.
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error.raw_os_error().map_or(Errno::EACCES, Errno::from_raw)),
    }
}

/// The shim leads a session, so no group holds both its descendants and others.
fn is_ours(target: i32) -> bool {
    match target {
        0 => true,
        -1 => false,
        1.. => descendants::includes(Pid::from_raw(target)),
        _ => descendants::list().iter().any(|it| getpgid(Some(it.0)).is_ok_and(|group| -group.as_raw() == target)),
    }
}

fn read_path(caller: &Path, address: u64) -> Option<PathBuf> {
    let mut bytes = [0; libc::PATH_MAX as usize];
    let count = File::open(caller.join("mem")).ok()?.read_at(&mut bytes, address).ok()?;
    let end = bytes[..count].iter().position(|&byte| byte == 0)?;
    Some(OsStr::from_bytes(&bytes[..end]).into())
}
