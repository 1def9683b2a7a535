//! Mistakes in a profile that show long before a deadline, and must not be charged to the operator.

use super::pods_are_right;
use crate::case::{Action, PlannedStep};
use crate::history::{State, Tracked};
use crate::problem::Problem;

/// What is wrong, if the resource looks finished and yet the profile does not recognise it.
pub fn profile_mistake(state: &State) -> Option<Problem> {
    selector(state).or_else(|| probe(state).filter(|_| !state.baseline_settled))
}

/// The pods that were made for the resource and are in no group. Those of Jobs never count.
pub fn ungrouped_pods(state: &State) -> impl Iterator<Item = &Tracked> {
    // Pods may hang on kinds that we do not watch. But the namespace is the case's, and `setup` was ready before.
    let since = state.resource().map_or(usize::MAX, |resource| resource.born);
    state.objects().filter(move |object| {
        let runs = object.pod().is_some_and(|pod| !pod.finished) && !object.terminating;
        runs && object.born > since && object.group.is_none() && !object.owned_by("Job")
    })
}

pub fn label_list(pod: &Tracked) -> String {
    pod.labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(", ")
}

fn selector(state: &State) -> Option<Problem> {
    // A group that starts with no members has its selector tried only when it first grows.
    let untried = |group: usize| {
        let earlier = &state.script.steps[..state.step.unwrap_or(0)];
        let had_members = |step: &PlannedStep| matches!(step.action, Action::Settle { .. }) && step.sizes[group] > 0;
        !earlier.iter().any(had_members) && state.workloads(group).is_empty()
    };
    let empty = state.groups().find(|&it| state.wanted.sizes[it] > 0 && state.pods(it).is_empty() && untried(it))?;
    // Without word from the resource, a group may be empty only because an earlier one is still coming up.
    let finished = match state.script.ready {
        Some(_) => state.ready == Ok(true),
        None => state.baseline_settled || state.groups().all(|group| state.pods(group).is_empty()),
    };
    let since = state.last_edit().unwrap_or(0);
    let stray = ungrouped_pods(state).find(|pod| finished && pod.serves() && pod.born > since)?;
    let group = &state.script.groups[empty];
    let cure =
        format!("correct `pods` in that group; {} is in no group, and has the labels {}", stray.now, label_list(stray));
    Some(Problem::new(format!("the selector `{}` of group {} matches no pod", group.pods, group.name)).cure(cure))
}

fn probe(state: &State) -> Option<Problem> {
    let why = state.readings.members_error().filter(|_| pods_are_right(state) && state.ready == Ok(true))?;
    let problem = Problem::new(format!("the `members` probe gives no answer: {why}"));
    Some(problem.cure("correct `probes.members`, or repair the application"))
}
