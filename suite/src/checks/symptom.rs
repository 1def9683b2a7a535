//! What a violation looks like from outside, for a reproducer to test.

use crate::profile::Role;

/// Objects are given by UID.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Symptom {
    /// The resource does not settle, for no reason that a check can name.
    Unsettled,
    /// The group has too many or too few pods, or some are outdated or else `unready`.
    WrongPods {
        group: usize,
        unready: bool,
    },
    NotReportedReady,
    /// The resource reported ready before it had the pods that this step asked for.
    ReadyTooEarly {
        step: usize,
    },
    /// No object takes the name of this deleted one.
    Missing(String),
    Remains(String),
    /// The field at this JSONPath keeps this value.
    Stays {
        uid: String,
        path: String,
        value: String,
    },
    Deleted(String),
    /// A Secret got other data.
    Rewritten(String),
    StaleClaim {
        claim: String,
        old_pod: String,
        pod: String,
    },
    Grown(String),
    ScaledBelow {
        uid: String,
        fewest: u32,
    },
    TooManyPods {
        group: usize,
        allowed: u32,
    },
    TooManyDown {
        allowed: u32,
    },
    /// The object changes more than `most` times in two resyncs.
    Loop {
        uid: String,
        most: usize,
    },
    NotEvicted,
    OperatorExited,
    /// The application has too many or too few members, of this role if one is given.
    Members {
        role: Option<Role>,
    },
    LostKey(String),
}

/// A key of a mapping, as one part of a JSONPath.
pub fn path_key(key: &str) -> String {
    key.replace('.', "\\.")
}
