//! The `ValkeyCluster` resource. Doc comments here become the descriptions in its schema.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, CustomResourceExt, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Independent Valkey leaders that each hold a share of the keys, and followers that copy them.
#[derive(CustomResource, KubeSchema, Clone, Debug, Deserialize, Serialize)]
#[kube(
    group = "reference.shakedown.test",
    version = "v1",
    kind = "ValkeyCluster",
    namespaced,
    status = "Status",
    doc = "A group of Valkey servers.",
    // A StatefulSet cannot make pods if its name is over 52 characters, and we add up to 16.
    validation = Rule::new("self.metadata.name.matches('^[^.]{1,36}$')")
        .message("the name must have at most 36 characters and no dot"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[0].status"),
    printcolumn(name = "Leaders", type_ = "integer", json_path = ".status.readyLeaders"),
    printcolumn(name = "Followers", type_ = "integer", json_path = ".status.readyFollowers"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.conditions[0].message")
)]
pub struct Spec {
    /// An image with valkey-server on its PATH. A change starts a rollout.
    #[schemars(length(min = 1))]
    pub image: String,
    /// One StatefulSet for each entry, named NAME-rep0, NAME-rep1 and so on.
    #[schemars(length(max = 100))]
    pub leaders: Vec<Leaders>,
    /// The size of NAME-follower, whose pods are spread evenly over all leaders.
    #[serde(default)]
    pub followers: u16,
    /// More environment for every pod. A change starts a rollout.
    #[serde(default)]
    pub env: Vec<Variable>,
    /// The most connections that each member takes. A change starts a rollout.
    #[serde(default, rename = "maxClients", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 100))]
    pub max_clients: Option<u16>,
    /// Rolling replaces pods one at a time. Recreate starts a new StatefulSet, then drains and deletes the old one.
    #[serde(default)]
    pub rollout: Rollout,
    /// Stops every member, and keeps its volume.
    #[serde(default)]
    pub stopped: bool,
    /// Each member's volume, and what becomes of it.
    #[serde(default)]
    #[x_kube(validation = Rule::new(
        "has(self.storageClassName) ? has(oldSelf.storageClassName) && self.storageClassName == oldSelf.storageClassName : !has(oldSelf.storageClassName)"
    ).message("storageClassName cannot be changed"))]
    pub volumes: Volumes,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct Leaders {
    /// How many leaders this group has.
    pub replicas: u16,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct Variable {
    #[schemars(length(min = 1))]
    pub name: String,
    #[serde(default)]
    pub value: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Rollout {
    #[default]
    Rolling,
    Recreate,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Volumes {
    /// The storage that each member asks for. Existing claims grow with it, and never shrink.
    #[schemars(regex(pattern = r"^[0-9]+(\.[0-9]+)?([KMGTPE]i|[kMGTPE])?$"))]
    pub size: String,
    /// The cluster's default class if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_class_name: Option<String>,
    /// What becomes of the claim of a member that is removed, by a scale-down or by Recreate.
    pub on_scale_down: Policy,
    /// What becomes of the claims when this resource is deleted.
    pub on_delete: Policy,
}

impl Default for Volumes {
    fn default() -> Self {
        Self { size: "1Gi".into(), storage_class_name: None, on_scale_down: Policy::Delete, on_delete: Policy::Retain }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Policy {
    Delete,
    Retain,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The generation that the rest of the status speaks of.
    pub observed_generation: i64,
    /// Leader pods that exist.
    pub leaders: u32,
    /// Leader pods that are ready and answer.
    pub ready_leaders: u32,
    /// Follower pods that exist.
    pub followers: u32,
    /// Follower pods that are ready and answer.
    pub ready_followers: u32,
    /// Ready is True once the observed generation is fully reached.
    pub conditions: Vec<Condition>,
}

/// The CustomResourceDefinition, as YAML.
pub fn crd() -> Result<String, serde_yaml::Error> {
    Ok(format!(
        "# The output of `shakedown-reference-operator crd`.\n{}",
        serde_yaml::to_string(&ValkeyCluster::crd())?
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_committed_crd_is_current() {
        assert!(
            crd().unwrap() == include_str!("../../manifests/reference/crd.yaml"),
            "run `cargo run --bin shakedown-reference-operator crd > manifests/reference/crd.yaml`"
        );
    }

    #[test]
    fn the_sample_is_a_valkey_cluster() {
        let sample: ValkeyCluster =
            serde_yaml::from_str(include_str!("../../manifests/reference/sample.yaml")).unwrap();
        assert_eq!(sample.spec.leaders.len(), 3);
        assert_eq!(sample.spec.volumes.on_scale_down, Policy::Delete);
    }
}
