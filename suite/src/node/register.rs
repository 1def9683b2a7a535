//! Tells the API server of the node and its storage class.

use k8s_openapi::api::core::v1;
use k8s_openapi::api::storage::v1::StorageClass;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Api, PostParams};
use serde_json::json;

use super::{Node, object, persist, storage};

/// So much that every pod fits, whatever it requests.
pub const CAPACITY: [(&str, &str); 4] =
    [("cpu", "10000"), ("memory", "100Ti"), ("ephemeral-storage", "1000Ti"), ("pods", "10000")];

/// The node never sends a heartbeat: the controller that would miss it does not run.
pub async fn node(node: &Node, name: &str, kubelet_port: u16) -> kube::Result<()> {
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let capacity: serde_json::Map<_, _> = CAPACITY.iter().map(|&(name, amount)| (name.into(), amount.into())).collect();
    let now = Timestamp::now().to_string();
    let version = persist(|| node.client.apiserver_version()).await?.git_version;
    let machine: v1::Node = object(json!({
        "metadata": {"name": name, "labels": {
            "kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": architecture,
        }},
        "status": {
            "capacity": capacity,
            "allocatable": capacity,
            "addresses": [{"type": "InternalIP", "address": node.network.node()}, {"type": "Hostname", "address": name}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet_port}},
            "nodeInfo": {"architecture": architecture, "operatingSystem": "linux", "kubeletVersion": version},
            "conditions": [{
                "type": "Ready", "status": "True", "reason": "KubeletReady",
                "lastHeartbeatTime": now, "lastTransitionTime": now,
            }],
        },
    }));
    let (nodes, post) = (Api::all(node.client.clone()), PostParams::default());
    persist(|| nodes.create(&post, &machine)).await.map(drop)
}

/// kind's default class has this name too, so one sample resource suits both.
pub async fn storage_class(node: &Node) -> kube::Result<()> {
    let class: StorageClass = object(json!({
        "metadata": {"name": "standard", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": storage::PROVISIONER,
        "reclaimPolicy": "Delete",
        "allowVolumeExpansion": true,
        "volumeBindingMode": "Immediate",
    }));
    let (classes, post) = (Api::all(node.client.clone()), PostParams::default());
    persist(|| classes.create(&post, &class)).await.map(drop)
}
