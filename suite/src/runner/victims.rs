//! Choosing the objects that a step acts on.

use std::sync::Arc;

use crate::case::{Action, Patients, Seat};
use crate::history::{Object, State, Tracked};

const WORKLOAD: &str = "StatefulSet, Deployment or ReplicaSet";

/// The objects that a step will act on, or why there are none.
pub fn victims(action: &Action, state: &State) -> Result<Vec<Arc<Object>>, String> {
    let members = || (0..state.sizes.len()).flat_map(|group| state.pods(group)).filter(|pod| !pod.terminating);
    let lack = |group: usize, what: &str| format!("group {} has no {what} to act on", state.script.groups[group].name);
    let resource = || state.resource().ok_or("the resource is gone");
    bare_group_ahead(state).map_or(Ok(()), |group| Err(lack(group, WORKLOAD)))?;
    let chosen: Vec<&Tracked> = match *action {
        Action::DeleteWorkload { group } | Action::Disown { group } | Action::Orphan { group } => {
            let workload = state.workloads(group).into_iter().find(|it| it.replicas() != Some(0) && !it.terminating);
            let workload = workload.ok_or_else(|| lack(group, WORKLOAD))?;
            if workload.owner.is_none() && matches!(action, Action::Disown { .. }) {
                return Err(format!("{} has no owner to lose", workload.now));
            }
            vec![workload]
        }
        Action::DeletePod { group } => {
            let pod =
                members().filter(|pod| pod.group == Some(group)).min_by_key(|pod| !state.ailing.contains(&pod.name));
            vec![pod.ok_or_else(|| lack(group, "pod"))?]
        }
        Action::DeletePods { all } => {
            members().take(if all { usize::MAX } else { members().count() / 2 + 1 }).collect()
        }
        Action::OnPods { patients: Patients::All, .. } => members().collect(),
        Action::OnPods { patients: Patients::One(seat), .. } => {
            vec![seated(state, seat).ok_or_else(|| lack(seat.group, "pod"))?]
        }
        Action::DeleteVolume(seat) => {
            let (pod, claims) = (seated(state, seat).ok_or_else(|| lack(seat.group, "pod"))?, state.claims());
            let names = pod.pod().into_iter().flat_map(|pod| &pod.claims);
            let own: Vec<_> = names.filter_map(|name| claims.get(name.as_str()).copied()).collect();
            (!own.is_empty()).then(|| [own, vec![pod]].concat()).ok_or_else(|| lack(seat.group, "claim"))?
        }
        Action::DeleteChildren => {
            let children: Vec<_> = state.children().filter(|it| !it.terminating && !state.bears_members(it)).collect();
            let none = "the resource owns nothing but pods, claims and their workloads";
            (!children.is_empty()).then_some(children).ok_or(none)?
        }
        Action::DeleteResource { .. } => vec![resource()?],
        Action::Recreate { keep_volumes: false, .. } => {
            let is_own = |claim: &Tracked| claim.born > state.created && !state.is_neighbours(claim);
            state.objects().filter(|claim| claim.is_claim() && is_own(claim)).collect()
        }
        _ => vec![],
    };
    Ok(chosen.into_iter().map(|object| object.now.clone()).collect())
}

/// A group of bare pods whose workload the case is about to need, with only resizes and writes left before that.
fn bare_group_ahead(state: &State) -> Option<usize> {
    let prepares = |action: &&Action| ["settle", "write", "scale"].contains(&action.word());
    let next = state.script.actions().skip(state.step? + 1).find(|action| !prepares(action))?;
    let (Action::DeleteWorkload { group } | Action::Disown { group } | Action::Orphan { group }) = *next else {
        return None;
    };
    let settled = matches!(state.action(), Some(Action::Settle { .. }));
    (settled && !state.pods(group).is_empty() && state.workloads(group).is_empty()).then_some(group)
}

fn seated(state: &State, seat: Seat) -> Option<&Tracked> {
    let mut pods = state.pods(seat.group);
    pods.retain(|pod| !pod.terminating);

    let leader = pods.iter().find(|pod| state.shares.iter().any(|share| share.writes && share.pod == pod.name));
    if seat.last { pods.last() } else { leader.or(pods.first()) }.copied()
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
            victims(&state.script.steps[2].action, &state).map(|chosen| chosen.len())
        };
        assert_eq!(chosen(&mut Story::settled(1, "")), Ok(0));
        assert!(chosen(Story::created(1, "").bare_pod("db-0").settle()).unwrap_err().contains("has no StatefulSet"));
    }
}
