//! The roles in which this executable starts itself again.

use std::env;
use std::ffi::OsString;
use std::sync::atomic::{AtomicBool, Ordering};

const VARIABLE: &str = "SHAKEDOWN_INTERNAL_ROLE";
/// Set in the command. It stays false in a test program, whose `main` is not ours.
static MAIN_IS_OURS: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
pub enum Role {
    Reaper,
    ClusterHost,
    ContainerShim,
}

impl Role {
    /// The child's one argument. A `main` that is not ours refuses it, and so never runs the tests again.
    pub fn flag(self) -> &'static str {
        match self {
            Self::Reaper => "--reap-descendants",
            Self::ClusterHost => "--local-cluster-host",
            Self::ContainerShim => "--container-shim",
        }
    }

    /// What the child needs in its environment if our `main` will not read the flag.
    pub fn variable(self) -> Option<(&'static str, &'static str)> {
        (!MAIN_IS_OURS.load(Ordering::Relaxed)).then(|| (VARIABLE, self.flag()))
    }

    /// The role of this process. Only our own `main` may call this.
    pub fn from_arguments() -> Option<Self> {
        MAIN_IS_OURS.store(true, Ordering::Relaxed);
        Self::from_flag(env::args_os().nth(1)?)
    }

    pub fn from_environment() -> Option<Self> {
        Self::from_flag(env::var_os(VARIABLE)?)
    }

    fn from_flag(flag: OsString) -> Option<Self> {
        [Self::Reaper, Self::ClusterHost, Self::ContainerShim].into_iter().find(|role| flag == role.flag())
    }
}
