//! An image that is ready to run.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct ContainerImage {
    /// The digest of its configuration.
    pub id: String,
    /// The digest by which its registry serves it, if it has just been pulled.
    pub digest: Option<String>,
    /// Folders for an overlay mount, the topmost first.
    pub layers: Vec<PathBuf>,
    pub defaults: Defaults,
}

/// What an image says about its containers, in the words of the OCI image specification.
#[serde_with::serde_as]
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Defaults {
    #[serde_as(deserialize_as = "serde_with::DefaultOnNull")]
    pub entrypoint: Vec<String>,
    #[serde_as(deserialize_as = "serde_with::DefaultOnNull")]
    pub cmd: Vec<String>,
    #[serde_as(deserialize_as = "serde_with::DefaultOnNull")]
    pub env: Vec<String>,
    #[serde_as(deserialize_as = "serde_with::DefaultOnNull")]
    pub volumes: BTreeMap<String, serde_json::Value>,
    pub user: String,
    pub working_dir: String,
    pub stop_signal: String,
}

impl ContainerImage {
    /// The text of one of its files. No link is followed, since it could lead to a file of this machine.
    pub fn text_of(&self, file: &str) -> Option<String> {
        let layer = self.layers.iter().find(|layer| layer.join(file).symlink_metadata().is_ok())?;
        let path = layer.canonicalize().ok()?.join(file);
        (path.canonicalize().ok()? == path && path.is_file()).then(|| std::fs::read_to_string(path).ok())?
    }
}
