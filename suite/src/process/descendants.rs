//! The processes below this one. A subreaper keeps them all there, whatever group or session they move to.

use std::collections::HashMap;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpid};

/// Reaps one child. There is none to give while all of them run, unless we `block`. Having no child is an error.
#[allow(unsafe_code)]
pub fn reap(block: bool) -> nix::Result<Option<(Pid, ExitStatus)>> {
    let mut status = 0;
    // SAFETY: the pointer is to a live integer. nix would refuse the status of a real-time signal.
    let pid = Errno::result(unsafe { libc::waitpid(-1, &mut status, if block { 0 } else { libc::WNOHANG }) })?;
    Ok((pid > 0).then(|| (Pid::from_raw(pid), ExitStatus::from_raw(status))))
}

/// Kills and reaps all of them, but for those that we may not signal. `ended` hears of each that was our child by then.
pub fn kill_all(mut ended: impl FnMut(Pid, ExitStatus)) {
    let mut block = false;
    while let Ok(reaped) = reap(std::mem::take(&mut block)) {
        if let Some((pid, status)) = reaped {
            ended(pid, status);
            continue;
        }
        for (pid, parent) in list() {
            block |= kill(pid, Signal::SIGKILL).is_ok() && parent == getpid();
        }
        if !block {
            return;
        }
    }
}

/// Each with its parent, parents first.
pub fn list() -> Vec<(Pid, Pid)> {
    // The numbers of another PID namespace's /proc would mean other processes.
    if fs::read_link("/proc/self").ok() != Some(getpid().to_string().into()) {
        return Vec::new();
    }
    let mut children = HashMap::<Pid, Vec<Pid>>::new();
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    for pid in entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw) {
        if let Some(parent) = parent(pid) {
            children.entry(parent).or_default().push(pid);
        }
    }
    let (mut found, mut parents) = (Vec::new(), vec![getpid()]);
    while let Some(parent) = parents.pop() {
        for child in children.remove(&parent).unwrap_or_default() {
            found.push((child, parent));
            parents.push(child);
        }
    }
    found
}

/// Whether this process or thread is one of them.
pub fn includes(pid: Pid) -> bool {
    // A chain breaks if one of its processes ends while we read it. By then the orphans have their new parent.
    let is_below = || std::iter::successors(parent(pid), |&pid| parent(pid)).any(|ancestor| ancestor == getpid());
    is_below() || is_below()
}

fn parent(pid: Pid) -> Option<Pid> {
    parent_in(&fs::read(format!("/proc/{pid}/stat")).ok()?)
}

/// The fields after the name, which may hold anything, are the state and the parent.
fn parent_in(stat: &[u8]) -> Option<Pid> {
    String::from_utf8_lossy(stat).rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok().map(Pid::from_raw)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{damage, runs};

    proptest::proptest! {
        #![proptest_config(runs(256))]

        #[test]
        fn fuzz_no_name_hides_a_parent(damage in damage()) {
            let stat = [b"12 (".to_vec(), damage.bytes("a) R 1 (b"), b") S 7 12 12 0".to_vec()].concat();
            assert_eq!(parent_in(&stat), Some(Pid::from_raw(7)));
        }
    }
}
