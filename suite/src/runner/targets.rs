//! Choosing the objects that a step acts on.

use std::sync::Arc;

use crate::case::{Action, Edit, GroupPod, Targets};
use crate::history::{Object, State, Tracked};
use crate::problem::Problem;
use crate::profile::{Change, Drift};

const WORKLOAD: &str = "StatefulSet, Deployment or ReplicaSet";

/// The error says why the step has nothing to act on. The case is then skipped.
pub fn choose(targets: Targets, state: &State) -> Result<Vec<Arc<Object>>, Problem> {
    let members = || state.member_pods().filter(|pod| !pod.terminating);
    let lack =
        |group: usize, what| Problem::new(format!("group {} has no {what} to act on", state.script.groups[group].name));
    let pod_of = |pod: GroupPod| find_pod(state, pod).ok_or_else(|| lack(pod.group, "pod"));
    bare_group_ahead(state).map_or(Ok(()), |group| Err(lack(group, WORKLOAD)))?;
    let chosen: Vec<&Tracked> = match targets {
        Targets::None => vec![],
        Targets::WorkloadOrPods(group) if state.workloads(group).is_empty() => {
            let pods: Vec<_> = members().filter(|pod| pod.group == Some(group)).collect();
            (!pods.is_empty()).then_some(pods).ok_or_else(|| lack(group, "pod"))?
        }
        Targets::Workload(group) | Targets::WorkloadOrPods(group) | Targets::OwnedWorkload(group) => {
            let workload = state.workloads(group).into_iter().find(|it| it.replicas() != Some(0) && !it.terminating);
            let workload = workload.ok_or_else(|| lack(group, WORKLOAD))?;
            if workload.owner.is_none() && matches!(targets, Targets::OwnedWorkload(_)) {
                return Err(Problem::new(format!("{} has no owner to lose", workload.now)));
            }
            vec![workload]
        }
        Targets::FirstPod(group) => {
            let pod = members()
                .filter(|pod| pod.group == Some(group))
                .min_by_key(|pod| !state.wanted.kept_down.contains(&pod.name) && !state.is_cut_off(pod));
            vec![pod.ok_or_else(|| lack(group, "pod"))?]
        }
        Targets::MostPods => members().take(members().count() / 2 + 1).collect(),
        Targets::AllPods => members().collect(),
        Targets::Pod(pod) => vec![pod_of(pod)?],
        Targets::NodeOf(wanted) => spare_node(state, wanted, pod_of(wanted)?)?,
        Targets::Secrets if !state.objects().any(|it| it.is_secret() && state.is_child(it)) => {
            return Err(Problem::new("the operator has made no Secret"));
        }
        Targets::Secrets => state.children().filter(|it| it.is_secret() && !it.terminating).collect(),
        Targets::Drifting(Drift::Selector) => state.services().collect(),
        Targets::Drifting(drift) => {
            // Under that policy, our own edit would delete a volume.
            let deletes =
                |it: &Tracked| it.value()["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete";
            let fits = |it: &&Tracked| {
                it.replicas() > Some(0) && !it.terminating && !(drift == Drift::Replicas && deletes(it))
            };
            state.groups().flat_map(|group| state.workloads(group)).filter(fits).take(1).collect()
        }
        Targets::PodWithClaims(wanted) => {
            let (pod, claims) = (pod_of(wanted)?, state.claims());
            let own: Vec<_> = pod.claims_among(&claims).collect();
            (!own.is_empty()).then(|| [own, vec![pod]].concat()).ok_or_else(|| lack(wanted.group, "claim"))?
        }
        Targets::Children => {
            let can_go = |it: &&Tracked| !it.terminating && !state.owns_members(it) && !state.is_members_account(it);
            let children: Vec<_> = state.children().filter(can_go).collect();
            let none = || Problem::new("the resource owns nothing but pods, claims and their workloads");
            (!children.is_empty()).then_some(children).ok_or_else(none)?
        }
        Targets::Resource => vec![state.resource().ok_or_else(|| Problem::new("the resource is gone"))?],
        Targets::OldClaims => {
            let is_own = |claim: &Tracked| claim.born > state.created_entry && !state.belongs_to_neighbour(claim);
            state.objects().filter(|claim| claim.is_claim() && is_own(claim)).collect()
        }
    };
    Ok(chosen.into_iter().map(|object| object.now.clone()).collect())
}

/// A group of bare pods whose workload the case is about to need, with only resizes and writes left before that.
fn bare_group_ahead(state: &State) -> Option<usize> {
    let prepares = |action: &&Action| {
        matches!(
            action,
            Action::Settle { .. }
                | Action::Write { .. }
                | Action::Edit(Edit { change: Change::ScaleUp | Change::ScaleDown, .. })
        )
    };
    let next = state.script.actions().skip(state.step? + 1).find(|action| !prepares(action))?;
    let (Targets::Workload(group) | Targets::OwnedWorkload(group)) = next.effects().targets else {
        return None;
    };
    let settled = matches!(state.action(), Some(Action::Settle { .. }));
    (settled && !state.pods(group).is_empty() && state.workloads(group).is_empty()).then_some(group)
}

/// The members on the node of `first`, or of another pod like it, if the rest can do without them.
fn spare_node<'a>(state: &'a State, wanted: GroupPod, first: &'a Tracked) -> Result<Vec<&'a Tracked>, Problem> {
    let (roles, groups) = (&state.readings.shard_roles, &state.script.groups);
    let node = |pod: &Tracked| pod.pod().and_then(|pod| pod.node.clone());
    let leads = |pod: &Tracked| roles.iter().any(|role| role.writes && role.pod == pod.name);
    let is_alike = |pod: &&Tracked| {
        let is_peer = pod.group.is_some_and(|group| groups[group].role == groups[wanted.group].role);
        !wanted.last && is_peer && leads(pod) == leads(first) && !pod.terminating
    };
    let with_neighbours = |pod: &'a Tracked| -> Vec<&'a Tracked> {
        [pod].into_iter().chain(state.member_pods().filter(|it| it.uid != pod.uid && node(it) == node(pod))).collect()
    };
    let can_be_spared = |pods: &Vec<&Tracked>| {
        let stays = |name: &String| pods.iter().all(|pod| pod.name != *name);
        let has_copy = |shard: &String| roles.iter().any(|role| role.shard == *shard && stays(&role.pod));
        pods.len() == 1
            || (pods.len() * 2 < state.member_pods().count() && roles.iter().all(|role| has_copy(&role.shard)))
    };
    let spare =
        [first].into_iter().chain(state.member_pods().filter(is_alike)).map(with_neighbours).find(can_be_spared);
    spare.ok_or_else(|| {
        Problem::new(format!("the node of {} holds more members than the application can lose", first.now))
    })
}

fn find_pod(state: &State, wanted: GroupPod) -> Option<&Tracked> {
    let mut pods = state.pods(wanted.group);
    pods.retain(|pod| !pod.terminating);

    let leader =
        pods.iter().find(|pod| state.readings.shard_roles.iter().any(|share| share.writes && share.pod == pod.name));
    if wanted.last { pods.last() } else { leader.or(pods.first()) }.copied()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::story::Story;

    #[test]
    fn bare_pods_are_noticed_before_the_steps_that_lead_up_to_a_workload_s_deletion() {
        let chosen = |story: &mut Story| {
            let mut state = story.state();
            state.script = story.scale(2).settling().step(Action::Disown { group: 0 }, &[]).history.script.clone();
            choose(state.script.steps[2].action.effects().targets, &state).map(|chosen| chosen.len())
        };
        assert_eq!(chosen(&mut Story::settled(1, "")), Ok(0));
        assert!(
            chosen(Story::created(1, "").bare_pod("db-0").settle())
                .unwrap_err()
                .to_string()
                .contains("has no StatefulSet")
        );
    }
}
