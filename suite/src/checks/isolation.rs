//! `isolation`: the work on one resource neither touches nor stalls another.

use super::{Assessment, Check, Finding, Scope, converges};
use crate::case::{Action, Script};
use crate::cluster::Actor;
use crate::history::{Entry, Event, State};

pub struct Isolation;

impl Check for Isolation {
    fn scope(&self, script: &Script) -> Result<Scope, &'static str> {
        let shared = script.actions().any(|action| matches!(action, Action::CreateNeighbour { .. }));
        shared.then_some(Scope::EveryChange).ok_or("the case has one resource")
    }

    fn observe(&mut self, state: &State, entry: &Entry) -> Option<Finding> {
        if !state.pending.acts_on_neighbour || state.pending.edited || state.may_restart() {
            return None;
        }
        let (object, did) = match &entry.event {
            Event::Changed(workload) if workload.replicas().is_some() => {
                let changed = state.observed.previous.as_ref()?.value()["spec"] != workload.value()["spec"];
                (state.known(&workload.uid).filter(|it| changed && it.group.is_some())?, "changed")
            }
            Event::Deleted(deletion) if deletion.actor == Actor::Other => {
                let uid = deletion.uid.as_ref()?;
                let mut members = state.observed.members.current();
                let ours =
                    members.any(|it| it.pod == *uid || it.workload.as_ref() == Some(uid) || it.claims.contains(uid));
                (state.known(uid).filter(|_| ours)?, "deleted")
            }
            _ => return None,
        };
        let message = format!("only the neighbour was touched, but the operator {did} {}", object.now);
        Some(Finding::new(message, [object.entry]))
    }

    fn assess(&self, state: &State) -> Assessment {
        let stalled = state.is_neighbour_broken() && state.runs() && !converges::pods_are_right(state);
        let message = "the operator stopped reconciling the resource while its neighbour was broken";
        Assessment::of(stalled.then(|| Finding::new(message, state.last_edit())))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::case::Action;
    use crate::checks::story::Story;
    use crate::cluster::Actor;
    use crate::profile::Change;

    fn shared() -> Story {
        let mut story = Story::settled(1, "");
        story.step(Action::CreateNeighbour { objects: vec![], apart: true }, &[]);
        story
    }

    #[test]
    fn a_neighbour_is_no_reason_to_change_a_workload() {
        shared().set("db", 1).assert_unbroken();
        shared().scale(2).set("db", 2).assert_unbroken();
        shared().set("db", 2).assert_breaks("isolation", "the operator changed StatefulSet db");
    }

    #[test]
    fn a_stall_is_charged_here_only_beside_a_broken_neighbour() {
        shared().scale(2).stall().assert_breaks("converges", "1 of 2 pods");
        let judgement = shared().step(Action::BreakNeighbour, &[]).scale(2).stall().judgement();
        assert_eq!(judgement.violations.iter().map(|it| &it.check).collect::<Vec<_>>(), ["converges", "isolation"]);
    }

    #[test]
    fn a_member_s_pod_workload_and_claim_are_not_the_neighbour_s_to_delete() {
        for name in ["db-0", "db", "data-db-0"] {
            shared().blame(name, Actor::Other).assert_breaks("isolation", "the operator deleted");
            shared().blame(name, Actor::Kubernetes).assert_unbroken();
        }
        shared().job_pod("job").blame("job", Actor::Other).assert_unbroken();
    }

    #[test]
    fn other_objects_and_other_reasons_are_left_aside() {
        let mut story = shared();
        let foreign = json!({"apiVersion": "apps/v1", "kind": "Deployment"});
        story.edit("web", foreign).edit("web", json!({"spec": {"replicas": 3}}));
        story.edit("db-0", json!({"spec": {"nodeName": "one"}})).assert_unbroken();
        shared().change(Change::Metadata).set("db", 2).assert_unbroken();
        shared().doom("db-0").set("db", 2).assert_unbroken();
        shared().step(Action::BreakNeighbour, &[]).settle().assert_passes();
    }
}
