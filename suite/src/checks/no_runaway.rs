//! `no-runaway`: a superseded workload never grows, and a group never has more pods than its size and the surge.

use super::{Check, Finding, Symptom};
use crate::case::Action;
use crate::history::{Entry, Event, State, Tracked};
use crate::profile::Rollout;

pub struct NoRunaway;

impl Check for NoRunaway {
    fn observe(&mut self, state: &State, entry: &Entry) -> Option<Finding> {
        let Event::Changed(object) = &entry.event else { return None };
        let object = state.live(&object.uid)?;
        if object.pod().is_some() { too_many(state, object) } else { grown(state, object) }
    }
}

fn too_many(state: &State, pod: &Tracked) -> Option<Finding> {
    let group = pod.group?;
    // Surge counts from the largest size since the resource settled: a shrinking group needs time to get there.
    let size = state.pending.max_sizes[group];
    let rollouts = state.pending.rollouts.max(state.pending.opaque.into());
    // A field may choose another way to roll out.
    let recreates = state.script.promises.rollout == Rollout::Recreate || state.fields.pending.is_some();
    let generations = if recreates { 1 + rollouts } else { 1 };
    let allowed = size.saturating_mul(generations).saturating_add(state.script.promises.surge);
    // The garbage collector may get to the pods of a workload that a step deleted only after their successors have come.
    let acted_on = |pod: &Tracked| state.acted_on(&state.workload_of(pod)?.uid);
    let doomed = |pod: &Tracked| matches!(acted_on(pod), Some(Action::DeleteWorkload { .. }));
    let count = state.pods(group).iter().filter(|pod| !pod.terminating && !doomed(pod)).count();
    let name = &state.script.groups[group].name;
    let message =
        format!("group {name} grew to {count} pods, but its size of {size} and the promised surge allow {allowed}");
    let evidence = || state.workloads(group).into_iter().map(|workload| workload.entry).chain([pod.entry]);
    (count > allowed as usize).then(|| Finding::new(message, evidence()).with(Symptom::TooManyPods { group, allowed }))
}

fn grown(state: &State, workload: &Tracked) -> Option<Finding> {
    let (before, after) = (state.observed.previous.as_ref()?.replicas()?, workload.replicas()?);
    if after <= before || !state.superseded(workload) {
        return None;
    }
    // Until a successor exists, the operator may not have seen the new template, and may be finishing a scale-up.
    let workloads = state.workloads(workload.group?);
    let successor = workloads.iter().find(|other| other.kind == workload.kind && !state.superseded(other))?;
    let (old, new) = (&workload.now, &successor.name);
    let message = format!("the old {old} grew from {before} to {after} replicas while {new} was replacing it");
    let edit = state.wanted.template.iter().map(|template| template.entry);
    Some(Finding::new(message, edit.chain([successor.born, workload.entry])).with(Symptom::Grown(workload.uid.clone())))
}

#[cfg(test)]
mod tests {
    use super::super::story::Story;

    const RECREATE: &str = "promises: {rollout: recreate}";

    #[test]
    fn accepts_a_new_set_beside_an_old_one_that_drains_and_stays_at_zero() {
        let mut story = Story::settled(2, RECREATE);
        story
            .roll()
            .set("new", 2)
            .pod("new-0")
            .pod("new-1")
            .set("db", 1)
            .remove("db-1")
            .set("db", 0)
            .remove("db-0")
            .settle()
            .assert_passes();
    }

    #[test]
    fn rejects_an_old_set_that_grows_beside_its_successor() {
        Story::settled(2, RECREATE)
            .roll()
            .set("new", 2)
            .set("db", 1)
            .set("db", 2)
            .assert_breaks("no-runaway", "old StatefulSet db grew from 1 to 2");
    }

    #[test]
    fn accepts_a_scale_up_that_lands_just_after_the_template_change() {
        Story::settled(1, RECREATE).scale(2).roll().set("db", 2).set("new", 2).assert_unbroken();
    }

    #[test]
    fn the_pods_of_a_workload_that_a_step_deleted_do_not_count() {
        let mut story = Story::settled(1, "");
        story.delete_workload("db").set("new", 1).pod("new-0").assert_unbroken();
        story.pod("new-1").assert_breaks("no-runaway", "grew to 2 pods");
    }

    #[test]
    fn surge_counts_from_the_larger_size() {
        let mut story = Story::settled(3, RECREATE);
        story.scale(1).roll().set("new", 3).pod("new-0").pod("new-1").pod("new-2").assert_unbroken();
        story.pod("new-3").assert_breaks("no-runaway", "grew to 7 pods");
    }

    #[test]
    fn extra_pods_need_a_promise_unless_the_old_ones_are_terminating() {
        Story::settled(2, "").roll().pod("db-2").assert_breaks("no-runaway", "allow 2");
        Story::settled(2, "promises: {surge: 1}").roll().pod("db-2").assert_unbroken();
        Story::settled(2, "").roll().terminate("db-0").pod("db-2").assert_unbroken();
    }

    #[test]
    fn an_old_set_may_stay_as_it_is_and_a_new_one_may_grow() {
        Story::settled(2, RECREATE).roll().set("new", 1).set("db", 2).set("new", 2).assert_unbroken();
    }
}
