//! The scheduler can miss the binding of a claim that comes while it is trying the pod, and would then leave that pod for
//! five minutes. Volumes as quick as ours make that likely. Any change of a volume makes it try again.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use futures::StreamExt;
use k8s_openapi::api::core::v1::{PersistentVolume, Pod};
use kube::ResourceExt;
use kube::api::{Api, ListParams, Patch, PatchParams};
use kube::runtime::watcher::Event;
use serde_json::json;

use super::autoscaler::unschedulable_message;
use crate::node::api::events;
use crate::node::state::Node;

/// Longer than the scheduler's own first back-off.
const OVERDUE: Duration = Duration::from_secs(2);

pub async fn run(node: &Node) {
    let (mut unscheduled, mut ticks) = (events::<Pod>(&node.client, "spec.nodeName="), tokio::time::interval(OVERDUE));
    let mut waiting = HashMap::new();
    loop {
        tokio::select! {
            Some(event) = unscheduled.next() => match event {
                Event::Init => waiting.clear(),
                Event::InitDone => {}
                Event::Apply(pod) | Event::InitApply(pod) if waits_for_a_claim(&pod) => {
                    waiting.entry(pod.uid()).or_insert_with(Instant::now);
                }
                Event::Apply(pod) | Event::InitApply(pod) | Event::Delete(pod) => drop(waiting.remove(&pod.uid())),
            },
            _ = ticks.tick() => {
                if waiting.values().any(|since| since.elapsed() >= OVERDUE)
                    && let Err(error) = touch_a_volume(node).await
                {
                    tracing::warn!("making the scheduler retry: {error}");
                }
            }
        }
    }
}

fn waits_for_a_claim(pod: &Pod) -> bool {
    unschedulable_message(pod).is_some_and(|why| why.contains("unbound immediate PersistentVolumeClaims"))
}

async fn touch_a_volume(node: &Node) -> kube::Result<()> {
    let volumes = Api::<PersistentVolume>::all(node.client.clone());
    for volume in volumes.list(&ListParams::default().limit(1)).await? {
        let patch = json!({"metadata": {"annotations": {"shakedown/touched": volume.resource_version()}}});
        volumes.patch(&volume.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await?;
    }
    Ok(())
}
