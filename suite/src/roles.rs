//! Runs this process in a [`Role`], if its parent asked for one.
//!
//! The command does that at the start of `main`. A test program that uses [`Suite`](super::Suite) has the `main` of the
//! test harness, so there a constructor does it. The command never sets the variable that the constructor reads.

#![allow(unsafe_code)]

use nix::sys::signal::{SigHandler, Signal, signal};

use crate::process::{self, Role};

pub fn run(role: Role) -> ! {
    // SAFETY: ignoring a signal installs no handler. Rust does the same before `main`, but after constructors.
    let _ = unsafe { signal(Signal::SIGPIPE, SigHandler::SigIgn) };
    let code = match role {
        Role::Reaper => process::reaper_main(),
        Role::ClusterHost => crate::cluster::local::host_main(),
        Role::ContainerShim => crate::node::runtime::shim_main(),
    };
    // SAFETY: `_exit` has no preconditions. It skips the exit handlers of a program whose `main` may never have run.
    unsafe { nix::libc::_exit(code) }
}

// SAFETY: the C library is ready when constructors run, and no role needs anything else that `main` would set up.
#[ctor::ctor(unsafe)]
fn run_role_of_test_program() {
    if let Some(role) = Role::from_environment() {
        run(role);
    }
}
