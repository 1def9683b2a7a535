//! Why a local cluster did not start or stop.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Problem(#[from] crate::problem::Problem),
    #[error(transparent)]
    Programs(#[from] crate::programs::Error),
    #[error("cannot run the local cluster's process: {0}")]
    Host(#[from] std::io::Error),
    #[error("the local cluster did not start: {0}")]
    Start(String),
    #[error("cannot remove the local cluster's folder {path}: {cause}")]
    Remove { path: std::path::PathBuf, cause: std::io::Error },
}
