//! The outermost process of a local cluster. It forks the worker, and cleans up after it.
//!
//! Each covers for the other. If the worker is killed, its orphans fall to the supervisor, which ends them. If the supervisor is
//! killed, the worker is signalled, and ends its pods. In an isolated cluster a third process stands between the
//! two as process 1, whose end is the end of all the others.

#![allow(unsafe_code)]

use std::fs::{DirBuilder, File};
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::DirBuilderExt;

use nix::libc;
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{self, ForkResult, Pid};

use super::worker::{Error, work};
use crate::cluster::local::protocol::{HostConfig, HostEvent};
use crate::node::disk::remove;
use crate::node::isolation;
use crate::process::descendants;

pub fn main() -> ! {
    let _ = prctl::set_name(c"local-cluster");
    // The usual limit of 1024 would not last for a hundred pods and their connections.
    let _ = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(soft, hard)| setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(65536)), hard));
    std::panic::set_hook(Box::new(|panic| HostEvent::Lost(format!("the local node {panic}")).send()));
    exit(supervise())
}

fn supervise() -> Result<(), Error> {
    let mut line = String::new();
    let config = io::stdin().read_line(&mut line).and_then(|_| Ok(serde_json::from_str::<HostConfig>(&line)?));
    let config = config.map_err(|cause| Error::Io("read the configuration", cause))?;
    let folder = config.folder.clone();

    let signals = SigSet::from_iter([Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]);
    let _ = signals.thread_block();
    let created = DirBuilder::new().mode(0o700).create(&folder);
    created.map_err(|cause| Error::Io("create a temporary folder", cause))?;
    let outcome = fork_worker(config, &signals).map(|worker| await_end(worker, &signals));
    descendants::kill_all(|_, _| {});
    let _ = remove(&folder);
    outcome
}

fn fork_worker(config: HostConfig, signals: &SigSet) -> Result<Pid, Error> {
    let failed = |cause: nix::Error| Error::Io("start the node's process", cause.into());
    let log = File::create(config.folder.join("node.log")).map_err(|cause| Error::Io("create a log", cause))?;
    unistd::dup2_stderr(log).and_then(|()| prctl::set_child_subreaper(true)).map_err(failed)?;
    let outer_listener = config.software.plan.isolated.then(|| TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).transpose();
    let outer_listener = outer_listener.map_err(|cause| Error::Io("listen on loopback", cause))?;
    if outer_listener.is_some() {
        isolation::unshare_cluster().map_err(Error::Isolation)?;
    }

    let mut parent = unistd::getpid();
    if let Some(child) = fork().map_err(failed)? {
        return Ok(child);
    }
    if outer_listener.is_some() {
        parent = unistd::getpid();
        if let Some(worker) = fork().unwrap_or_else(|cause| exit(Err(failed(cause)))) {
            // A pod's `kill 1` must not end the cluster, so only the supervisor's death does.
            let _ = prctl::set_pdeathsig(Signal::SIGKILL);
            await_end(worker, &Signal::SIGCHLD.into());
            exit(Ok(()));
        }
    }
    let folder = config.folder.clone();
    let outcome = signals.thread_unblock().map_err(failed).and_then(|()| work(config, outer_listener));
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
        HostEvent::Lost(error.to_string()).send();
    }
    // SAFETY: `_exit` has no preconditions. It skips the exit handlers, which are not meant for a forked process.
    unsafe { libc::_exit(outcome.is_err().into()) }
}
