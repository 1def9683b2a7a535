//! Why a case cannot go on. The operator is never blamed for any of these.

use crate::problem::Problem;
use crate::{cluster, input, operator, probe};

/// Each message holds its cause, so none has a `source`.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The operator exited before the resource had settled, and its set-up is the likely cause.
    #[error("{0}")]
    EarlyExit(Box<Error>),
    /// The present step could not be taken.
    #[error("{0}")]
    InStep(Box<Error>),
    #[error(transparent)]
    Problem(#[from] Problem),
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
    #[error(transparent)]
    Node(#[from] cluster::local::Error),
    #[error(transparent)]
    Operator(#[from] operator::Error),
    #[error(transparent)]
    Probe(#[from] probe::Error),
    #[error(transparent)]
    Input(#[from] input::Error),
}
