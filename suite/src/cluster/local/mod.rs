//! The local cluster: a real control plane as child processes, and our node.

mod plan;
mod unsupported;

pub use plan::NodePlan;
pub use unsupported::Local;

/// Why a local cluster did not start or stop.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the local cluster needs Linux; use `--cluster kind`")]
    Unsupported,
}
