//! Why a cluster could not be started or used.

use std::error::Error as _;
use std::fmt;

use crate::problem::Problem;
use crate::process;

/// Each message holds its cause, so none has a `source`.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Something that the user can put right.
    #[error(transparent)]
    Unusable(#[from] Problem),
    #[error("could not {action}: {}", explain(cause))]
    Api { action: String, cause: Box<kube::Error> },
    #[error("gave up after {seconds} s waiting for {what}: {last}")]
    Timeout { what: String, seconds: u64, last: String },
    #[error("clean-up did not finish:\n  {}", .0.join("\n  "))]
    Held(Vec<String>),
    #[error("could not use a temporary folder: {0}")]
    Scratch(std::io::Error),
    #[error(transparent)]
    Process(#[from] process::Error),
    #[error(transparent)]
    Local(#[from] super::local::error::Error),
}

impl Error {
    pub fn unusable(problem: impl fmt::Display, cure: impl fmt::Display) -> Self {
        Problem::new(problem).cure(cure).into()
    }

    pub(super) fn rejected(object: impl fmt::Display, reason: &str, cure: &str) -> Self {
        Self::unusable(format!("the API server rejected {object}: {reason}"), cure)
    }

    /// For `map_err`: a request made in order to do `action` failed.
    pub fn api(action: impl fmt::Display) -> impl FnOnce(kube::Error) -> Self {
        let action = action.to_string();
        move |cause| Self::Api { action, cause: Box::new(cause) }
    }
}

/// The API server's own words, or else the innermost cause, such as "Connection refused".
pub fn explain(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        other => std::iter::successors(other.source(), |&cause| cause.source()).last().unwrap_or(other).to_string(),
    }
}

/// The HTTP status with which the API server answered, if it did.
pub fn code(error: &kube::Error) -> Option<u16> {
    if let kube::Error::Api(status) = error { Some(status.code) } else { None }
}
