//! The outermost process of a local cluster. It forks the worker, and cleans up after it.
//!
//! Each covers for the other. If the worker is killed, its orphans fall to the keeper, which ends them. If the keeper is
//! killed, the worker is signalled, and ends its pods. In an isolated cluster a third process stands between the
//! two as process 1, whose end is the end of all the others.

#![allow(unsafe_code)]

use std::fs::{DirBuilder, File};
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::DirBuilderExt;

use nix::libc;
use nix::sys::prctl;
use nix::sys::signal::{self, SigHandler, SigSet, Signal};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{self, ForkResult, Pid};

use super::{Error, Orders, Report, isolation, remove};
use crate::process::descendants;

pub fn run() -> ! {
    // SAFETY: ignoring a signal installs no handler. `main` would have done this for us.
    let _ = unsafe { signal::signal(Signal::SIGPIPE, SigHandler::SigIgn) };
    let _ = prctl::set_name(c"local-cluster");
    allow_many_files();
    std::panic::set_hook(Box::new(|panic| Report::Lost(format!("the local node {panic}")).send()));
    exit(keep())
}

/// The usual limit of 1024 would not last for a hundred pods and their connections.
fn allow_many_files() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls get a pointer to a live `rlimit`.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            limit.rlim_cur = limit.rlim_cur.max(limit.rlim_max.min(65536));
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        }
    }
}

fn keep() -> Result<(), Error> {
    let mut line = String::new();
    let orders = io::stdin().read_line(&mut line).and_then(|_| Ok(serde_json::from_str::<Orders>(&line)?));
    let orders = orders.map_err(|cause| Error::Io("read the orders", cause))?;
    let folder = orders.folder.clone();

    let signals = SigSet::from_iter([Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]);
    let _ = signals.thread_block();
    let created = DirBuilder::new().mode(0o700).create(&folder);
    created.map_err(|cause| Error::Io("create a temporary folder", cause))?;
    let outcome = fork_worker(orders, &signals).map(|worker| await_end(worker, &signals));
    descendants::kill_all(|_, _| {});
    let _ = remove(&folder);
    outcome
}

fn fork_worker(orders: Orders, signals: &SigSet) -> Result<Pid, Error> {
    let failed = |cause: nix::Error| Error::Io("start the node's process", cause.into());
    let log = File::create(orders.folder.join("node.log")).map_err(|cause| Error::Io("create a log", cause))?;
    unistd::dup2_stderr(log).and_then(|()| prctl::set_child_subreaper(true)).map_err(failed)?;
    let door = orders.software.plan.isolated.then(|| TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).transpose();
    let door = door.map_err(|cause| Error::Io("listen on loopback", cause))?;
    if door.is_some() {
        isolation::leave_the_host().map_err(Error::Isolation)?;
    }

    let mut parent = unistd::getpid();
    if let Some(child) = fork().map_err(failed)? {
        return Ok(child);
    }
    if door.is_some() {
        parent = unistd::getpid();
        if let Some(worker) = fork().unwrap_or_else(|cause| exit(Err(failed(cause)))) {
            // A pod's `kill 1` must not end the cluster, so only the keeper's death does.
            let _ = prctl::set_pdeathsig(Signal::SIGKILL);
            await_end(worker, &Signal::SIGCHLD.into());
            exit(Ok(()));
        }
    }
    let folder = orders.folder.clone();
    let outcome = signals.thread_unblock().map_err(failed).and_then(|()| super::work(orders, door));
    if unistd::getppid() != parent {
        let _ = remove(&folder);
    }
    exit(outcome)
}

/// Returns the child to the parent, and nothing to the child, which is signalled when the parent dies.
fn fork() -> nix::Result<Option<Pid>> {
    // SAFETY: this process has one thread, so the child inherits no held lock.
    match unsafe { unistd::fork() }? {
        ForkResult::Parent { child } => Ok(Some(child)),
        ForkResult::Child => {
            let _ = prctl::set_pdeathsig(Signal::SIGTERM);
            Ok(None)
        }
    }
}

/// Reaps orphans until the worker ends or we are told to.
fn await_end(worker: Pid, signals: &SigSet) {
    while signals.wait() == Ok(Signal::SIGCHLD) {
        while let Ok(status @ (WaitStatus::Exited(..) | WaitStatus::Signaled(..))) =
            waitpid(None, Some(WaitPidFlag::WNOHANG))
        {
            if status.pid() == Some(worker) {
                return;
            }
        }
    }
}

fn exit(outcome: Result<(), Error>) -> ! {
    if let Err(error) = &outcome {
        Report::Lost(error.to_string()).send();
    }
    // SAFETY: `_exit` has no preconditions. It skips the exit handlers of a program whose `main` never ran.
    unsafe { libc::_exit(outcome.is_err().into()) }
}
