//! Why a case cannot go on. The operator is never blamed for any of these.

use std::sync::Arc;

use crate::input::{self, Duration};
use crate::problem::{Cure, Problem};
use crate::{cluster, operator, probe};

/// Each message holds its cause, so none has a `source`.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the cluster did not start: {0}")]
    ClusterStart(cluster::Error),
    #[error("this machine was starved of processor time")]
    Starved,
    #[error("the deadline of {deadline} passed in waiting for {what}")]
    Deadline { deadline: Duration, what: String },
    #[error("the fault never fired: {0}")]
    FaultNeverFired(String),
    #[error(
        "the operator does not go through the API proxy{}",
        Cure(
            "have it take the API server's address from KUBECONFIG, or in a pod from KUBERNETES_SERVICE_HOST and _PORT"
        )
    )]
    BypassesProxy,
    /// The operator exited before the resource had settled, and its set-up is the likely cause.
    #[error("{0}")]
    EarlyExit(Box<Error>),
    /// The present step could not be taken.
    #[error("{0}")]
    InStep(Box<Error>),
    /// One start of a cluster has failed for every case that waited for it.
    #[error("{0}")]
    Shared(Arc<Error>),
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
