//! Creates the Node object.

use k8s_openapi::api::core::v1;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Api, PostParams};
use serde_json::json;

use super::api::{object, retry};
use super::state::Node;

pub const NAME: &str = "shakedown";
/// So much that every pod fits, whatever it requests.
pub const CAPACITY: [(&str, &str); 4] =
    [("cpu", "10000"), ("memory", "100Ti"), ("ephemeral-storage", "1000Ti"), ("pods", "10000")];

/// The node never sends a heartbeat: the controller that would miss it does not run.
pub async fn node(node: &Node, name: &str, kubelet_port: u16) -> kube::Result<()> {
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let capacity: serde_json::Map<_, _> = CAPACITY.iter().map(|&(name, amount)| (name.into(), amount.into())).collect();
    let now = Timestamp::now().to_string();
    let version = retry(|| node.client.apiserver_version()).await?.git_version;
    let machine: v1::Node = object(json!({
        "metadata": {"name": name, "labels": {
            "kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": architecture,
        }},
        "status": {
            "capacity": capacity,
            "allocatable": capacity,
            "addresses": [{"type": "InternalIP", "address": node.network.node}, {"type": "Hostname", "address": name}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet_port}},
            "nodeInfo": {"architecture": architecture, "operatingSystem": "linux", "kubeletVersion": version},
            "conditions": [{
                "type": "Ready", "status": "True", "reason": "KubeletReady",
                "lastHeartbeatTime": now, "lastTransitionTime": now,
            }],
        },
    }));
    let (nodes, post) = (Api::all(node.client.clone()), PostParams::default());
    retry(|| nodes.create(&post, &machine)).await.map(drop)
}
