//! More Nodes for pods that must not share one, as an autoscaler would add. Our one kubelet serves them all.

use std::collections::HashSet;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::runtime::watcher::Event;
use serde_json::json;

use crate::node::api::events;
use crate::node::register::{self, NAME};
use crate::node::state::Node;

/// Ends the growth for a rule that no number of Nodes satisfies.
const MAX_NODES: usize = 64;

pub async fn add_nodes(node: &Node, kubelet_port: u16) {
    let (mut count, mut waiting) = (1, HashSet::new());
    let mut unbound = events::<Pod>(&node.client, "spec.nodeName=");
    while let Some(event) = unbound.next().await {
        match event {
            Event::Init => waiting.clear(),
            Event::InitDone => {}
            // A pod that is bound leaves this watch as if it were deleted.
            Event::Delete(pod) => drop(waiting.remove(&pod.uid())),
            Event::Apply(pod) | Event::InitApply(pod) => {
                let Some(tried) = unschedulable_message(&pod).and_then(nodes_tried) else {
                    continue;
                };
                waiting.insert(pod.uid());
                while count < (tried + waiting.len()).min(MAX_NODES) {
                    count += 1;
                    if let Err(error) =
                        register::create(node, &format!("{NAME}-{count}"), kubelet_port, &json!({})).await
                    {
                        tracing::warn!("adding a Node for {}: {error}", pod.name_any());
                    }
                }
            }
        }
    }
}

/// Why the scheduler has not placed the pod, in its own words.
pub fn unschedulable_message(pod: &Pod) -> Option<&str> {
    let conditions = pod.status.as_ref()?.conditions.as_ref()?;
    conditions.iter().find(|it| it.type_ == "PodScheduled" && it.status == "False")?.message.as_deref()
}

/// How many Nodes the scheduler tried, if anti-affinity or their size is what ruled them out.
fn nodes_tried(unschedulable_message: &str) -> Option<usize> {
    let (tried, reasons) = unschedulable_message.strip_prefix("0/")?.split_once(' ')?;
    tried.parse().ok().filter(|_| reasons.contains(" anti-affinity rules") || reasons.contains(" Insufficient "))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    #[rstest]
    #[case("0/1 nodes are available: 1 node(s) didn't match pod anti-affinity rules.", Some(1))]
    #[case("0/12 nodes are available: 12 node(s) didn't satisfy existing pods anti-affinity rules.", Some(12))]
    #[case("0/1 nodes are available: 1 node(s) didn't match pod affinity/anti-affinity rules.", None)]
    #[case("0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector.", None)]
    #[case("0/1 nodes are available: pod has unbound immediate PersistentVolumeClaims.", None)]
    fn only_anti_affinity_asks_for_a_node(#[case] unschedulable_message: &str, #[case] tried: Option<usize>) {
        assert_eq!(super::nodes_tried(unschedulable_message), tried);
    }
}
