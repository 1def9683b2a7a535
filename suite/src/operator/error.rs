//! Why the operator did not start or stop.

use std::{fmt, io};

use crate::problem::Problem;
use crate::{cluster, input, process};

/// Each message holds its cause, so none has a `source`.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{problem}{}", quote(log))]
    Start { problem: Problem, log: String },
    #[error("could not prepare the operator's files: {0}")]
    Files(io::Error),
    #[error("could not issue a certificate: {0}")]
    Certificate(rcgen::Error),
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
    #[error(transparent)]
    Input(#[from] input::Error),
    #[error(transparent)]
    Process(#[from] process::Error),
}

impl Error {
    pub(super) fn start(problem: impl fmt::Display, cure: impl fmt::Display, log: impl Into<String>) -> Self {
        Self::Start { problem: Problem::new(problem).cure(cure), log: log.into() }
    }
}

/// A mistake in the profile, at the text `culprit`.
pub fn profile_error(problem: impl fmt::Display, culprit: &str, cure: impl fmt::Display) -> input::Error {
    input::Error::new(problem).about(culprit).cure(cure)
}

fn quote(log: &str) -> String {
    let lines: String = log.lines().flat_map(|line| ["\n    ", line]).collect();
    if lines.is_empty() { lines } else { format!("\n  its log ends:{lines}") }
}
