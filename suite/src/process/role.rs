//! The roles in which this executable starts itself again.

use std::env;
use std::sync::atomic::{AtomicBool, Ordering};

const VARIABLE: &str = "SHAKEDOWN_INTERNAL_ROLE";
/// Set in the command. It stays false in a test program, whose `main` is not ours.
static MAIN_IS_OURS: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, strum::EnumString, strum::IntoStaticStr)]
pub enum Role {
    #[strum(serialize = "--reap-descendants")]
    Reaper,
    #[strum(serialize = "--local-cluster-host")]
    ClusterHost,
    #[strum(serialize = "--container-shim")]
    ContainerShim,
}

impl Role {
    /// The child's one argument. A `main` that is not ours refuses it, and so never runs the tests again.
    pub fn flag(self) -> &'static str {
        self.into()
    }

    /// What the child needs in its environment if our `main` will not read the flag.
    pub fn variable(self) -> Option<(&'static str, &'static str)> {
        (!MAIN_IS_OURS.load(Ordering::Relaxed)).then(|| (VARIABLE, self.flag()))
    }

    /// The role of this process. Only our own `main` may call this.
    pub fn from_arguments() -> Option<Self> {
        MAIN_IS_OURS.store(true, Ordering::Relaxed);
        env::args_os().nth(1)?.to_str()?.parse().ok()
    }

    pub fn from_environment() -> Option<Self> {
        env::var(VARIABLE).ok()?.parse().ok()
    }
}
