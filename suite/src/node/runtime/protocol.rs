//! What the node tells a shim.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The variable that holds the [`Config`].
pub const CONFIG_VARIABLE: &str = "SHAKEDOWN_INTERNAL_SHIM";
/// The only devices that a container can open.
pub const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Confinement {
    /// A PID namespace, and read-only mounts.
    Namespaces,
    /// Landlock for the contents of files and folders; seccomp for their attributes, and for signals.
    Landlock,
    None,
}

#[derive(Deserialize, Serialize)]
pub struct Config {
    pub confinement: Confinement,
    pub isolated: bool,
    /// The files and folders that the container may change. In an isolated cluster, each is a mount.
    pub writable: Vec<PathBuf>,
}

/// What the shim is to start.
#[derive(Deserialize, Serialize)]
pub struct Request {
    pub argv: Vec<String>,
    pub variables: BTreeMap<String, String>,
    pub directory: PathBuf,
}
