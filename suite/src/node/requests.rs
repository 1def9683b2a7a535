//! Faults that the local node inflicts on pods.

use serde::{Deserialize, Serialize};

use crate::case::PodFault;
use crate::input::Selector;

/// One fault, for some pods of one namespace.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct PodFaultRule {
    pub namespace: String,
    pub pods: Pods,
    pub fault: PodFault,
}

/// Pods of one namespace that are members of an application, and so are meant to keep running.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Members {
    pub namespace: String,
    pub pods: Pods,
}

/// Which pods.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum Pods {
    /// Those of these names, now and later.
    Named(Vec<String>),
    /// Those with these UIDs.
    These(Vec<String>),
    /// Those of any other name that one of these selectors matches.
    Others { names: Vec<String>, selectors: Vec<Selector> },
    /// Those whose name holds this text.
    Called(String),
    /// Those that hold this text in their metadata or their spec.
    Marked(String),
    /// All, and nobody looks at them any more.
    Abandoned,
}
