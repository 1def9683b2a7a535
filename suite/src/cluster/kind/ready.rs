//! kind returns before pods can run.

use std::time::Duration;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::storage::v1::StorageClass;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use crate::cluster::error::{self, Error};
use crate::cluster::wait::{Attempt, until};
use crate::node::CONTROL_PLANE;

const TIMEOUT: Duration = Duration::from_secs(300);
/// Cluster DNS and the volume provisioner, where the node's image has them.
const ADD_ONS: [(&str, &str); 2] = [("kube-system", "coredns"), ("local-path-storage", "local-path-provisioner")];

/// Waits until the nodes take pods, and for cluster DNS and for storage.
pub async fn await_pods_can_run(client: &Client, every_worker: bool) -> Result<(), Error> {
    until("the kind cluster to be ready", TIMEOUT, || async {
        let obstacle = obstacle(client, every_worker).await.unwrap_or_else(|cause| Some(error::explain(&cause)));
        Ok(obstacle.map_or(Attempt::Done(()), Attempt::Waiting))
    })
    .await
}

/// Keeps the add-ons off the workers, whose faults are meant for the members.
pub async fn pin_add_ons(client: &Client) -> Result<(), Error> {
    let patch = Patch::Merge(json!({"spec": {"template": {"spec": {"nodeSelector": {CONTROL_PLANE: ""}}}}}));
    for (namespace, name) in ADD_ONS {
        match Api::<Deployment>::namespaced(client.clone(), namespace)
            .patch(name, &PatchParams::default(), &patch)
            .await
        {
            Err(cause) if error::code(&cause) != Some(404) => return Err(Error::api(format!("patch {name}"))(cause)),
            _ => {}
        }
    }
    Ok(())
}

async fn obstacle(client: &Client, every_worker: bool) -> kube::Result<Option<String>> {
    let nodes = Api::<Node>::all(client.clone()).list(&ListParams::default()).await?;
    let is_late = |node: &Node| every_worker && !node.labels().contains_key(CONTROL_PLANE) && !takes_pods(node);
    if !nodes.iter().any(takes_pods) || nodes.iter().any(is_late) {
        return Ok(Some("a node is not ready, or has a taint".to_owned()));
    }
    for (namespace, name) in ADD_ONS {
        let add_on = Api::<Deployment>::namespaced(client.clone(), namespace).get_opt(name).await?;
        if add_on.is_some_and(|add_on| add_on.status.and_then(|status| status.available_replicas).unwrap_or(0) == 0) {
            return Ok(Some(format!("the Deployment {namespace}/{name} has no ready pod")));
        }
    }
    let classes = Api::<StorageClass>::all(client.clone()).list(&ListParams::default()).await?;
    let is_default = |class: &StorageClass| class.annotations().keys().any(|key| key.ends_with("/is-default-class"));
    Ok((!classes.iter().any(is_default)).then(|| "there is no default StorageClass".to_owned()))
}

fn takes_pods(node: &Node) -> bool {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
        && taints.all(|taint| taint.effect == "PreferNoSchedule")
}
