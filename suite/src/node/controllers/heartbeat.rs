//! Keeps each Node alive for Kubernetes' node lifecycle controller, unless a fault has silenced it.

use std::time::Duration;

use futures::future::try_join_all;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Api, ListParams, Patch, PatchParams};
use kube::{Client, ResourceExt};
use serde_json::json;

use crate::node::{Faults, register};

const PERIOD: Duration = Duration::from_secs(2);

/// It has a thread and a client of its own, as starting pods can hold up the node's for longer than a Node may be silent.
pub fn start(config: kube::Config, faults: Faults) -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    std::thread::spawn(move || runtime.block_on(run(config, faults)));
    Ok(())
}

async fn run(config: kube::Config, faults: Faults) {
    let client = Client::try_from(config).expect("the node has a client with these settings");
    let mut changes = faults.changes();
    loop {
        if let Err(error) = beat(&client, &faults).await {
            tracing::warn!("sending heartbeats: {error}");
        }
        let _ = tokio::time::timeout(PERIOD, changes.changed()).await;
    }
}

async fn beat(client: &Client, faults: &Faults) -> kube::Result<()> {
    let nodes = Api::<v1::Node>::all(client.clone());
    let leases = Api::<Lease>::namespaced(client.clone(), "kube-node-lease");
    let renew = async |machine: v1::Node| {
        let name = machine.name_any();
        let lease = json!({
            "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name},
            "spec": {"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": format!("{:.6}", Timestamp::now())},
        });
        leases.patch(&name, &PatchParams::apply("kubelet").force(), &Patch::Apply(lease)).await?;
        if machine.status.and_then(|it| it.conditions).iter().flatten().any(|it| it.status == "Unknown") {
            let status = json!({"status": {"conditions": register::conditions()}});
            nodes.patch_status(&name, &PatchParams::default(), &Patch::Merge(status)).await?;
        }
        Ok(())
    };
    let heard = nodes.list(&ListParams::default()).await?.into_iter().filter(|it| !faults.silences(&it.name_any()));
    try_join_all(heard.map(renew)).await.map(drop)
}
