//! Faults that the local node inflicts on pods.

use serde::{Deserialize, Serialize};

use crate::case::Ailment;

/// One fault, for some pods of one namespace.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Affliction {
    pub namespace: String,
    pub pods: Pods,
    pub ailment: Ailment,
}

/// Which pods.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum Pods {
    /// Those of these names, now and later.
    Named(Vec<String>),
    /// Those with these UIDs.
    These(Vec<String>),
    /// Those of any other name that one of these selectors matches.
    Others { names: Vec<String>, selectors: Vec<crate::profile::Selector> },
    /// Those whose name holds this text.
    Called(String),
    /// Those that hold this text anywhere.
    Marked(String),
    /// All, and nobody looks at them any more.
    Abandoned,
}
