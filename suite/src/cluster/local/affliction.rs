//! Faults that the local node inflicts on pods.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::input::Selector;

/// What a node does to a pod, until `heal`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Ailment {
    /// It runs, and is not ready.
    Unready,
    /// Its containers are killed, and exit whenever they are started; so do those of a new pod of its name.
    Crash,
    /// Once deleted or given a new image, it runs on for two seconds.
    StopSlowly,
    /// It is killed and its node falls silent: the object turns unready after three seconds, and stays even if deleted.
    Vanish,
}

/// One fault, for some pods of one namespace.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Affliction {
    pub namespace: String,
    pub pods: Pods,
    pub ailment: Ailment,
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
