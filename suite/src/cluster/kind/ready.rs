//! kind returns before pods can run.

use std::time::Duration;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::storage::v1::StorageClass;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use crate::cluster::error::{self, Error};
use crate::cluster::wait::{Attempt, until};

const TIMEOUT: Duration = Duration::from_secs(300);
/// Cluster DNS and the volume provisioner, where the node's image has them.
const ADD_ONS: [(&str, &str); 2] = [("kube-system", "coredns"), ("local-path-storage", "local-path-provisioner")];

/// Waits for a node that takes pods, for cluster DNS and for storage.
pub async fn await_pods_can_run(client: &Client) -> Result<(), Error> {
    until("the kind cluster to be ready", TIMEOUT, || async {
        let obstacle = obstacle(client).await.unwrap_or_else(|cause| Some(error::explain(&cause)));
        Ok(obstacle.map_or(Attempt::Done(()), Attempt::Waiting))
    })
    .await
}

async fn obstacle(client: &Client) -> kube::Result<Option<String>> {
    let nodes = Api::<Node>::all(client.clone()).list(&ListParams::default()).await?;
    if !nodes.iter().any(takes_pods) {
        return Ok(Some("no node is ready and free of taints".to_owned()));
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
