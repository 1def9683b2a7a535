//! Why the control plane did not start, or ended.

use std::io;
use std::time::Duration;

/// How long one step of the start may take on a starved machine.
pub const STEP_DEADLINE: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot make credentials: {0}")]
    Credentials(crate::pki::Error),
    #[error("cannot start {program}: {cause}")]
    Spawn { program: String, cause: io::Error },
    #[error("{program} {how}; its log ends:\n{log}")]
    Ended { program: &'static str, how: String, log: String },
    #[error("{program} was not ready after {STEP_DEADLINE:?}; its log ends:\n{log}")]
    Slow { program: &'static str, log: String },
    #[error("the API server refused the CRD {name}: {cause}")]
    Crd { name: String, cause: String },
}
