//! The local cluster: a real control plane as child processes, and our node.
//!
//! [`Local`] is only a handle. The cluster lives in a process of its own, the `host`, which runs the `control_plane`
//! and is the `node`.

mod affliction;
#[cfg(target_os = "linux")]
mod child;
#[cfg(target_os = "linux")]
mod control_plane;
mod errand;
#[cfg(target_os = "linux")]
mod handle;
#[cfg(target_os = "linux")]
mod host;
#[cfg(target_os = "linux")]
mod isolation;
#[cfg(target_os = "linux")]
mod kept;
#[cfg(target_os = "linux")]
mod network;
#[cfg(target_os = "linux")]
mod node;
mod plan;
#[cfg(target_os = "linux")]
mod runtime;
#[cfg(target_os = "linux")]
mod software;
#[cfg(all(test, target_os = "linux"))]
mod tests;
#[cfg(not(target_os = "linux"))]
mod unsupported;

use crate::case::PodFault;
pub use affliction::{Members, PodFaultRule, Pods};
pub use errand::{ExecRequest, Outcome};
#[cfg(target_os = "linux")]
pub use handle::Local;
pub use plan::NodePlan;
#[cfg(not(target_os = "linux"))]
pub use unsupported::Local;

/// The start of a local cluster's name.
pub const NAME: &str = "shakedown-cluster-";

/// Why a local cluster did not start or stop.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[cfg(not(target_os = "linux"))]
    #[error("the local cluster needs Linux; use `--cluster kind`")]
    Unsupported,
    #[error(transparent)]
    Programs(#[from] crate::programs::Error),
    #[error("`local.images` has no program for the image `{image}`: {cause}")]
    Command { image: String, cause: crate::process::Error },
    #[error("cannot run the local cluster's process: {0}")]
    Host(#[from] std::io::Error),
    #[error("the local cluster did not start: {0}")]
    Start(String),
    #[error(
        "no cluster is kept in {path}: {cause}\n  cure: drop --context, add --keep, and use the name that this prints"
    )]
    NotKept { path: std::path::PathBuf, cause: std::io::Error },
    #[error(
        "the kept cluster has other CRDs or another `local` section than the profile, or another version of Shakedown \
         started it\n  cure: remove it with `kill {0}`, and keep a new one"
    )]
    Unlike(u32),
    #[error("cannot remove the local cluster's folder {path}: {cause}")]
    Remove { path: std::path::PathBuf, cause: std::io::Error },
}
