//! Mistakes in a profile that show while the untouched resource settles, long before its deadline.

use crate::checks::pods_are_right;
use crate::history::{State, Tracked};

/// What is wrong and its cure, if the resource looks finished and yet the profile does not recognise it.
pub fn misfit(state: &State) -> Option<String> {
    selector(state).or_else(|| probe(state))
}

fn selector(state: &State) -> Option<String> {
    let groups = 0..state.sizes.len();
    let empty = groups.clone().find(|&group| state.sizes[group] > 0 && state.pods(group).is_empty())?;
    // Without word from the resource, a group may be empty only because an earlier one is still coming up.
    let finished = if state.script.ready.is_some() {
        state.ready == Ok(true)
    } else {
        groups.clone().all(|group| state.pods(group).is_empty())
    };
    let resource = state.resource()?;
    let descends = |pod: &Tracked| {
        let owners = std::iter::successors(Some(pod), |object| state.known(&object.owner.as_ref()?.uid));
        owners.take(8).any(|owner| owner.uid == resource.uid)
    };
    let stray = state
        .objects()
        .find(|pod| finished && pod.serves() && pod.group.is_none() && !pod.owned_by("Job") && descends(pod))?;
    let labels: Vec<_> = stray.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let group = &state.script.groups[empty];
    Some(format!(
        "the selector `{}` of group {} matches no pod\n  cure: correct `pods` in that group; {} is in no group, and has the labels {}",
        group.pods,
        group.name,
        stray.now,
        labels.join(", ")
    ))
}

fn probe(state: &State) -> Option<String> {
    let why = state.members.as_ref()?.1.as_ref().err().filter(|_| pods_are_right(state) && state.ready == Ok(true))?;
    Some(format!(
        "the `members` probe gives no answer: {why}\n  cure: correct `probes.members`, or repair the application"
    ))
}
