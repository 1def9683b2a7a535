//! Creates the Node objects.

use k8s_openapi::api::core::v1;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Api, PostParams};
use serde_json::{Value, json};

use super::api::{object, retry};
use super::requests::CONTROL_PLANE;
use super::state::Node;

/// The first Node. Where there are workers, it stands for the control plane's and takes only the operator.
pub const NAME: &str = "shakedown";
/// So much that every pod fits, whatever it requests.
pub const CAPACITY: [(&str, &str); 4] =
    [("cpu", "10000"), ("memory", "100Ti"), ("ephemeral-storage", "1000Ti"), ("pods", "10000")];
/// More than most cases have members.
const WORKERS: usize = 8;

/// All that the cluster starts with.
pub async fn nodes(node: &Node, kubelet_port: u16) -> kube::Result<()> {
    let mut first = json!({});
    if node.has_workers {
        let taint = json!({"key": CONTROL_PLANE, "effect": "NoSchedule"});
        first = json!({"metadata": {"labels": {CONTROL_PLANE: ""}}, "spec": {"taints": [taint]}});
        // Of this size, a worker scores lower with each pod, and so the scheduler prefers an empty one.
        let size = json!({"cpu": "8", "memory": "16Gi"});
        let worker = json!({"status": {"capacity": size, "allocatable": size}});
        for number in 1..=WORKERS {
            create(node, &format!("{NAME}-worker-{number}"), kubelet_port, &worker).await?;
        }
    }
    create(node, NAME, kubelet_port, &first).await
}

/// Those of a healthy Node.
pub fn conditions() -> Value {
    let now = Timestamp::now().to_string();
    let conditions = [
        ("MemoryPressure", "False", "KubeletHasSufficientMemory"),
        ("DiskPressure", "False", "KubeletHasNoDiskPressure"),
        ("PIDPressure", "False", "KubeletHasSufficientPID"),
        ("Ready", "True", "KubeletReady"),
    ];
    let condition = |(kind, status, reason)| json!({"type": kind, "status": status, "reason": reason, "lastHeartbeatTime": now, "lastTransitionTime": now});
    conditions.into_iter().map(condition).collect()
}

/// One Node, with the merge patch `particulars`.
pub async fn create(node: &Node, name: &str, kubelet_port: u16, particulars: &Value) -> kube::Result<()> {
    let architecture = crate::programs::architecture();
    let capacity: serde_json::Map<_, _> = CAPACITY.iter().map(|&(name, amount)| (name.into(), amount.into())).collect();
    let version = retry(|| node.client.apiserver_version()).await?.git_version;
    let mut machine = json!({
        "metadata": {"name": name, "labels": {
            "kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": architecture,
        }},
        "status": {
            "capacity": capacity,
            "allocatable": capacity,
            "addresses": [{"type": "InternalIP", "address": node.network.node}, {"type": "Hostname", "address": name}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet_port}},
            "nodeInfo": {"architecture": architecture, "operatingSystem": "linux", "kubeletVersion": version},
            "conditions": conditions(),
        },
    });
    json_patch::merge(&mut machine, particulars);
    let (machine, nodes, post): (v1::Node, _, _) =
        (object(machine), Api::all(node.client.clone()), PostParams::default());
    retry(|| nodes.create(&post, &machine)).await.map(drop)
}
