//! `no-restart`: pods are replaced only for a change that needs it.

use std::collections::HashMap;

use serde_json::Value;

use super::{Assessment, Check, Finding, Scope, Symptom};
use crate::case::{Action, Edit, Script};
use crate::history::{Entry, Event, State};
use crate::problem::Problem;
use crate::profile::Change;

#[derive(Default)]
pub struct NoRestart {
    /// By name: each workload's pod template, and the entry at which that changed for no reason.
    templates: HashMap<String, (Value, Option<usize>)>,
    /// The UIDs of the pods that went for no reason, and those entries.
    gone: Vec<(String, usize)>,
    /// The operator restarts pods for a label or for its upgrade, and may be doing so at any time from then on.
    exempted: bool,
    /// For a time, nothing called for a restart.
    judged: bool,
}

fn relabels(action: &Action) -> bool {
    matches!(action, Action::Edit(Edit { change: Change::Metadata, .. }))
}

impl Check for NoRestart {
    fn scope(&self, script: &Script) -> Result<Scope, &'static str> {
        match script.actions().find(|action| action.effects().spares_pods) {
            Some(first) if relabels(first) && script.promises.restarts_on_metadata => {
                Err("the profile promises `restartsOnMetadata`")
            }
            Some(first) if first.is_upgrade() && script.promises.restarts_on_upgrade => {
                Err("the profile promises `restartsOnUpgrade`")
            }
            Some(_) => Ok(Scope::EveryChange),
            None => Err("each of the case's steps may need a restart"),
        }
    }

    fn observe(&mut self, state: &State, entry: &Entry) -> Option<Finding> {
        self.exempted |= state.script.promises.restarts_on_metadata && state.action().is_some_and(relabels);
        self.exempted |= state.script.promises.restarts_on_upgrade && state.action().is_some_and(Action::is_upgrade);
        let needless = state.baseline_settled && state.pending.spares_pods && !state.may_restart() && !self.exempted;
        self.judged |= needless;
        if let Some(pod) = state.restarting(&entry.event).filter(|pod| needless && pod.group.is_some()) {
            let message = format!("{} was restarted, though no change needed that: its image was edited", pod.now);
            return Some(Finding::new(message, [pod.entry]));
        }
        if let Event::Changed(workload) = &entry.event
            && workload.replicas().is_some()
        {
            let template = workload.value().pointer("/spec/template").cloned().unwrap_or_default();
            let known = self.templates.entry(workload.name.clone()).or_insert((template.clone(), None));
            if known.0 != template {
                *known = (template, needless.then_some(state.entry()));
            }
        }
        let pod = state.leaving(&entry.event).filter(|pod| needless && pod.pod().is_some() && pod.group.is_some());
        self.gone.extend(pod.map(|pod| (pod.uid.clone(), pod.entry)));
        // Kubernetes deletes pods too, so the audit log or a changed pod template must show that the operator caused it.
        self.gone.iter().find_map(|(uid, entry)| {
            let pod = state.known(uid)?;
            let deleted = state.deleted_by_operator(uid).map(|asked| (asked, "deleted it".to_owned()));
            let (cause, did) = deleted.or_else(|| {
                let workload = state.workload_of(pod)?;
                Some((self.templates.get(&workload.name)?.1?, format!("changed the pod template of {}", workload.now)))
            })?;
            let message = format!("{} was replaced, though no change needed that: the operator {did}", pod.now);
            Some(Finding::new(message, [*entry, cause]).with(Symptom::Deleted(uid.clone())))
        })
    }

    fn assess(&self, state: &State) -> Assessment {
        let unexplained = self.gone.iter().find(|(uid, _)| !state.observed.deleters.contains_key(uid));
        let what = "was replaced, though no change needed that, and no audit log tells by whom";
        let doubt = unexplained.and_then(|(uid, _)| Some(Problem::new(format!("{} {what}", state.known(uid)?.now))));
        let not_checked = (!self.judged).then_some("every step may have called for a restart");
        Assessment { doubt, not_checked, ..Assessment::default() }
    }
}

#[cfg(test)]
mod tests {
    use crate::cluster::Actor;
    use serde_json::json;

    use crate::case::{Action, Edit, OperatorAction};
    use crate::checks::story::Story;
    use crate::profile::Change;

    fn retemplate(story: &mut Story) -> &mut Story {
        story.edit("db", json!({"spec": {"template": {"metadata": {"annotations": {"a": "b"}}}}}))
    }

    #[test]
    fn a_restart_of_the_operator_must_spare_the_pods_in_either_order_of_the_watches() {
        let mut story = Story::settled(2, "");
        story.step(Action::Operator(OperatorAction::Restart), &[]);
        retemplate(&mut story.clone())
            .terminate("db-1")
            .assert_breaks("no-restart", "changed the pod template of StatefulSet db");
        story.terminate("db-1").assert_unbroken();
        retemplate(&mut story).assert_breaks("no-restart", "pod db-1 was replaced");
    }

    #[test]
    fn a_label_may_restart_pods_only_if_that_is_promised() {
        let relabel = |script| {
            let mut story = Story::settled(2, script);
            retemplate(story.step(Action::Edit(Edit::new(Change::Metadata, vec![])), &[])).terminate("db-1");
            story
        };
        relabel("").assert_breaks("no-restart", "pod db-1");
        relabel("promises: {restartsOnMetadata: true}").assert_unbroken();
    }

    #[test]
    fn a_rollout_in_the_same_stretch_is_a_reason() {
        let mut story = Story::settled(2, "");
        retemplate(story.roll().step(Action::Operator(OperatorAction::Restart), &[]))
            .terminate("db-1")
            .assert_unbroken();
    }

    #[test]
    fn the_operator_s_hand_must_show() {
        let mut story = Story::settled(2, "");
        story.step(Action::Operator(OperatorAction::Restart), &[]).unready("db-1");
        story.clone().blame("db-1", Actor::Kubernetes).terminate("db-1").assert_unbroken();
        story.clone().job_pod("job").destroy("job").assert_unbroken();
        story.clone().destroy("db-1").assert_breaks("no-restart", "deleted it").assert_cites(&["db-1", "Deleted"]);
        retemplate(&mut story).drain().drain().set("db", 2).terminate("db-1").assert_cites(&["db", "db-1"]);
    }

    #[test]
    fn the_promise_about_labels_excuses_no_other_step() {
        let promised = || Story::settled(2, "promises: {restartsOnMetadata: true}");
        promised().change(Change::Metadata).assert_not_checked("no-restart", "restartsOnMetadata");
        let mut story = promised();
        story.step(Action::Operator(OperatorAction::Restart), &[]);
        retemplate(&mut story.clone()).terminate("db-1").assert_breaks("no-restart", "pod db-1");
        retemplate(story.change(Change::Metadata).settle().step(Action::DeleteChildren, &[]))
            .terminate("db-1")
            .assert_unbroken();
    }

    #[test]
    fn a_pod_that_went_with_nobody_to_blame_is_no_pass() {
        let mut story = Story::settled(1, "");
        story.step(Action::Operator(OperatorAction::Restart), &[]).remove("db-0").pod("db-0").settle().finish();
        story.assert_inconclusive("no-restart cannot be judged: pod db-0 was replaced");
    }

    #[test]
    fn a_restart_in_place_is_one_too() {
        let mut story = Story::settled(1, "");
        story
            .step(Action::Operator(OperatorAction::Restart), &[])
            .image("db-0", "other")
            .assert_breaks("no-restart", "its image");
    }

    #[test]
    fn it_is_not_checked_if_a_restart_was_always_allowed() {
        let mut story = Story::settled(1, "");
        story.run().step(Action::Operator(OperatorAction::Restart), &[]).settle().finish();
        story.assert_not_checked("no-restart", "called for a restart");
    }
}
