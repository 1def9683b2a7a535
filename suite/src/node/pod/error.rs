//! Why a container cannot be started yet.

use std::io;

/// The text goes into the container's status.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} not found")]
    Missing(String),
    #[error("couldn't find key {key} in {name}")]
    MissingKey { key: String, name: String },
    #[error("the local node does not support {0}")]
    Unsupported(String),
    #[error("neither the container nor its entry in `local.images` has a command")]
    NoCommand,
    #[error(transparent)]
    Api(Box<kube::Error>),
    #[error("cannot prepare the container's files: {0}")]
    Files(#[from] io::Error),
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        Self::Api(error.into())
    }
}

impl Error {
    /// The word that a kubelet has for it.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Missing(_) | Self::MissingKey { .. } | Self::Unsupported(_) => "CreateContainerConfigError",
            Self::NoCommand | Self::Files(_) => "CreateContainerError",
            Self::Api(_) => "ContainerCreating",
        }
    }
}
