//! What all parts of the node share.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::{broadcast, watch};

use super::controllers::services::Directory;
use super::faults::Faults;
use super::images::ImageService;
use super::network::Network;
use super::partitions::Partitions;
use super::runtime::{self, Confinement};
use super::software::PodPrograms;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the node cannot listen: {0}")]
    Listen(#[from] io::Error),
    #[error("the node cannot serve Services and DNS: {0}")]
    Services(io::Error),
    #[error("the node cannot change its network: {0}")]
    Partition(io::Error),
    #[error("the node cannot register: {0}")]
    Register(Box<kube::Error>),
    #[error("the node cannot give the pod {pod} a network: {cause}")]
    PodNetwork { pod: String, cause: io::Error },
    #[error("the node cannot run a container of the pod {pod}: {cause}")]
    Container { pod: String, cause: runtime::Error },
}

pub struct Node {
    pub client: kube::Client,
    pub software: PodPrograms,
    pub confinement: Confinement,
    pub folder: PathBuf,
    pub network: Network,
    /// There are several Nodes from the start, and Kubernetes watches their heartbeats.
    pub has_workers: bool,
    pub faults: Faults,
    pub partitions: Partitions,
    pub images: ImageService,
    /// Empty unless the cluster is isolated.
    pub services: watch::Sender<Arc<Directory>>,
    /// The namespace and name of each ConfigMap or Secret that changes.
    pub config_changes: broadcast::Sender<(String, String)>,
    /// Ends the cluster, so that the operator is not blamed for a pod that the node failed to run.
    pub abort: fn(Error),
}

impl Node {
    /// Where a PersistentVolume's data is. The folder is made when a pod first mounts it.
    pub fn volume_folder(&self, volume: &str) -> PathBuf {
        self.folder.join("volumes").join(volume)
    }
}
