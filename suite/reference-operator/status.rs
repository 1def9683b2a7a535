//! What the resource says about itself.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::plan::Plan;
use crate::resource::{Status, ValkeyCluster};
use crate::world::World;

/// The status after a pass. It equals the old one unless something changed, so that a settled cluster sees no writes.
pub fn status(cluster: &ValkeyCluster, world: &World, plan: &Plan, failure: Option<String>) -> Status {
    let (ready, reason, message) = match failure {
        Some(failure) => ("False", "Failed", failure),
        None if world.spec.stopped && world.pods.is_empty() => ("False", "Stopped", "all members are stopped".into()),
        None if plan.ready => ("True", "Reached", "all members are ready".into()),
        None => ("False", "Progressing", plan.waiting.first().map_or("applying changes", String::as_str).into()),
    };
    let mut before = cluster.status.iter().flat_map(|status| &status.conditions);
    let unchanged = before.find(|condition| condition.type_ == "Ready" && condition.status == ready);
    let pods = |leads: bool| world.pods.iter().filter(move |pod| pod.group.leads() == leads);
    Status {
        observed_generation: cluster.metadata.generation.unwrap_or_default(),
        leaders: pods(true).count() as u32,
        ready_leaders: pods(true).filter_map(|pod| pod.serving()).count() as u32,
        followers: pods(false).count() as u32,
        ready_followers: pods(false).filter_map(|pod| pod.serving()).count() as u32,
        conditions: vec![Condition {
            type_: "Ready".into(),
            status: ready.into(),
            reason: reason.into(),
            message,
            observed_generation: cluster.metadata.generation,
            last_transition_time: unchanged.map_or(Time(world.now), |before| before.last_transition_time.clone()),
        }],
    }
}
