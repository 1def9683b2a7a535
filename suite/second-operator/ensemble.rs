//! The `Ensemble` resource. Its schema is `manifests/second-operator/crd.yaml`.

use std::collections::BTreeMap;

use kube::CustomResource;
use serde::{Deserialize, Serialize};

/// Members that are peers, each with a volume.
#[derive(CustomResource, Clone, Debug, Deserialize, Serialize)]
#[kube(group = "second.shakedown.test", version = "v1", kind = "Ensemble", namespaced)]
#[kube(status = "Status", schema = "disabled")]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub members: usize,
    pub image: String,
    pub storage: String,
    pub storage_class_name: Option<String>,
    pub service_annotations: Option<BTreeMap<String, String>>,
    #[serde(default)]
    pub stopped: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: i64,
    /// The highest serial that a bare pod has been given.
    pub last_serial: usize,
    /// Just `Ready`.
    pub conditions: Vec<Condition>,
}

impl Status {
    pub fn ready(&self) -> Option<&Condition> {
        self.conditions.first().filter(|condition| condition.status == "True")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub last_transition_time: String,
}
