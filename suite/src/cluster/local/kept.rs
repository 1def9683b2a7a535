//! A cluster that outlives its run, and how a later run finds it. Its name is that of its folder.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::protocol::Ready;
use crate::cluster::audit;
use crate::node::PodPrograms;

const NOTE: &str = "kept.json";

/// What the run that keeps a cluster leaves in its folder.
#[derive(Deserialize, Serialize)]
pub struct KeptCluster {
    pub pid: u32,
    pub cluster: Ready,
    /// Made only for a cluster that is to be kept.
    #[serde(rename = "recipe")]
    pub fingerprint: Option<Value>,
}

/// What is fixed once a cluster has started, and so must be the same for every run in it.
pub fn fingerprint(crds: &[Value], software: &PodPrograms) -> Value {
    json!([env!("CARGO_PKG_VERSION"), env!("LOCAL_CLUSTER_DIGEST"), audit::POLICY, crds, software.plan])
}

/// Opens the socket on which the cluster takes requests. The folder's own path may be too long for an address.
pub fn socket<T>(folder: &Path, open: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(folder)?;
    open(format!("/proc/self/fd/{}/requests", folder.as_raw_fd()).into())
}

impl KeptCluster {
    pub fn write(&self, folder: &Path) -> io::Result<()> {
        fs::write(folder.join(NOTE), serde_json::to_vec(self)?)
    }

    /// Anybody can make a folder of that name, and a kubeconfig can run commands.
    pub fn read(folder: &Path) -> io::Result<Self> {
        if fs::symlink_metadata(folder)?.uid() != nix::unistd::geteuid().as_raw() {
            return Err(io::Error::other("it belongs to another user"));
        }
        Ok(serde_json::from_slice(&fs::read(folder.join(NOTE))?)?)
    }

    pub fn advice(&self, folder: &Path) -> String {
        let (kubeconfig, name) = (self.cluster.kubeconfig.display(), folder.file_name().unwrap_or_default().display());
        format!("kubeconfig: {kubeconfig}\nuse again with: --context {name}\nremove with: kill {}", self.pid)
    }
}
