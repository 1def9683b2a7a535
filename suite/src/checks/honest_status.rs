//! `honest-status`: the resource does not claim to be ready for a generation that it has not reached, nor stay ready
//! while no pod is up.

use serde_json::Value;

use super::{Assessment, Check, Finding, Scope, Symptom, outdated};
use crate::case::{Action, Edit, Patch, Script, Target, TemplateEdit};
use crate::history::{Entry, Event, Object, State};
use crate::profile::Change;

#[derive(Default)]
pub struct HonestStatus {
    pending: Pending,
    /// A fault may keep the operator from seeing the pods, or from saying what it sees.
    hindered: bool,
    /// There has been an edit or an outage to judge.
    judged: bool,
}

#[derive(Default)]
struct Pending {
    /// The latest edit, while it asks for pods that have not all been ready, and its entry.
    edit: Option<(Edit, usize)>,
    /// The revision at which they first were.
    reached: Option<u64>,
    /// The first report of being ready since that edit: its entry and its revision.
    reported_ready: Option<(usize, u64)>,
}

/// Whether every wanted member is ready, on the latest template. Members that have yet to leave are not counted against it.
fn is_reached(state: &State) -> bool {
    state.groups().all(|group| {
        let (old, mut pods) = (outdated(state, group), state.pods(group));
        pods.retain(|pod| pod.serves() && old.iter().all(|old| old.uid != pod.uid));
        pods.len() >= state.wanted.sizes[group] as usize
    })
}

/// Whether this version of the resource has the edit, and says that it has seen it.
fn has_observed(edit: &Edit, resource: &Object) -> bool {
    let value = resource.value();
    // The API server may have added defaults to the patch, so a template is known by its mark.
    let set =
        |operation: &Value| value.pointer(operation["path"].as_str().unwrap_or_default()) == operation.get("value");
    let edited = match edit.revision.as_ref().filter(|_| edit.change != Change::Image) {
        Some(mark) => value["spec"].to_string().contains(mark),
        None => edit.patches.iter().flat_map(|patch| patch.body.as_array()).flatten().all(set),
    };
    let conditions = value["status"]["conditions"].as_array().into_iter().flatten();
    let mut observed = conditions.chain([&value["status"]]).filter_map(|it| it["observedGeneration"].as_u64());
    edited && observed.any(|seen| Some(seen) == value["metadata"]["generation"].as_u64())
}

/// Whether the edit asks for pods, in a new generation of the resource itself.
fn is_judged(edit: &Edit, script: &Script) -> bool {
    let asks = (edit.change == Change::ScaleUp || edit.revision.is_some()) && edit.template != TemplateEdit::Reverted;
    let of_spec =
        |patch: &Patch| patch.target == script.resource && (patch.body.is_array() || patch.body.get("spec").is_some());
    // An operator that refuses a change may rightly call the old pods ready.
    asks && edit.patches.iter().all(of_spec) && script.refusals.iter().all(|refusal| refusal.of != edit.change)
}

fn reads_generation(script: &Script) -> bool {
    script.ready.as_ref().is_some_and(|ready| ready.source().contains("observedGeneration"))
}

impl HonestStatus {
    /// Whether the case waits in a `hold` with no member up, and the operator is free to notice that.
    fn sees_outage(&self, state: &State) -> bool {
        matches!(state.action(), Some(Action::Hold { .. }))
            && state.runs()
            && !(self.hindered || state.observed.operator_stopped)
            && state.wanted.sizes.iter().any(|size| *size > 0)
            && !state.objects().any(|pod| pod.group.is_some() && pod.serves())
    }

    fn ready_in_outage(&self, state: &State) -> Option<Finding> {
        let ready = state.script.ready.as_ref().filter(|_| state.ready == Ok(true) && self.sees_outage(state))?;
        let resource = state.resource()?;
        let message = format!("no pod is up, but {} stays ready: `{}` is true", resource.now, ready.source().trim());
        let pods = state.objects().filter(|it| it.group.is_some() && it.pod().is_some()).take(3);
        Some(Finding::new(message, pods.map(|pod| pod.entry).chain([resource.entry])))
    }
}

impl Pending {
    fn is_early(&self, state: &State) -> bool {
        let Some((_, reported)) = self.reported_ready else { return false };
        self.reached.is_none_or(|reached| state.cluster.one_etcd && reported < reached)
    }

    fn observe(&mut self, state: &State, entry: &Entry) -> Option<Finding> {
        match (&entry.event, state.action()?) {
            (Event::Step { .. }, Action::Edit(edit)) => {
                let script = &state.script;
                let judged = reads_generation(script) && is_judged(edit, script) && state.runs() && !is_reached(state);
                *self = Self { edit: judged.then(|| (edit.clone(), state.entry())), ..Self::default() };
            }
            (Event::Settled, _) | (Event::Step { .. }, Action::DeleteResource { .. }) => *self = Self::default(),
            (Event::Changed(object), _) if state.is_resource(object) => {
                let is_reported = state.ready == Ok(true) && has_observed(&self.edit.as_ref()?.0, object);
                self.reported_ready = self.reported_ready.or(is_reported.then_some((state.entry(), object.revision)));
            }
            (Event::Changed(pod), _) if self.edit.is_some() && self.reached.is_none() && pod.serves() => {
                self.reached = is_reached(state).then_some(pod.revision);
            }
            (Event::WatchesSynced { since }, _) if self.is_early(state) => {
                let (report, _) = self.reported_ready.filter(|(entry, _)| entry < since)?;
                let Target { kind, name, .. } = &state.script.resource;
                let message = format!("{kind} {name} reported the new generation ready before its pods were");
                let step =
                    state.script.steps[..=state.step?].iter().rposition(|it| matches!(it.action, Action::Edit(_)))?;
                return Some(
                    Finding::new(message, [self.edit.as_ref()?.1, report]).with(Symptom::ReadyTooEarly { step }),
                );
            }
            _ => {}
        }
        None
    }
}

impl Check for HonestStatus {
    fn scope(&self, script: &Script) -> Result<Scope, &'static str> {
        script.ready.as_ref().ok_or("the profile has no `ready`")?;
        let mut after_fault =
            script.actions().skip_while(|action| !action.effects().takes_members_down && !action.effects().needs_node);
        if after_fault.any(|action| matches!(action, Action::Hold { .. })) {
            return Ok(Scope::EveryChange);
        }
        reads_generation(script).then_some(()).ok_or("the profile's `ready` reads no `observedGeneration`")?;
        let edits = script.actions().any(|action| matches!(action, Action::Edit(edit) if is_judged(edit, script)));
        edits.then_some(Scope::EveryChange).ok_or("no edit of the resource's own spec asks for pods")
    }

    fn observe(&mut self, state: &State, entry: &Entry) -> Option<Finding> {
        if let Event::Step { .. } = entry.event {
            let effects = state.action()?.effects();
            self.hindered = effects.hinders_operator || (self.hindered && !effects.heals);
        }
        let finding = self.pending.observe(state, entry);
        self.judged |= self.pending.edit.is_some() || self.sees_outage(state);
        finding
    }

    fn assess(&self, state: &State) -> Assessment {
        let why = "some pod was always up, and `observedGeneration` could not be compared with any edit";
        let is_awaited = matches!(state.action(), Some(Action::Hold { .. }));
        let (needs_sync, not_checked) = (self.pending.is_early(state), (!self.judged).then_some(why));
        Assessment { is_awaited, needs_sync, not_checked, ..Assessment::of(self.ready_in_outage(state)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    use crate::checks::story::Story;

    fn growing() -> Story {
        let mut story = Story::settled(1, "ready: resource.status.up || resource.status.observedGeneration > 0");
        story
            .scale(2)
            .edit("demo", json!({"metadata": {"generation": 2}, "status": {"observedGeneration": 1}}))
            .set("db", 2);
        story
    }

    fn report_ready(story: &mut Story) -> &mut Story {
        story.edit("demo", json!({"status": {"observedGeneration": 2}}))
    }

    #[test]
    fn ready_for_the_new_generation_must_wait_for_the_pods() {
        growing().drain().assert_unbroken();
        report_ready(&mut growing()).drain().assert_breaks("honest-status", "reported the new generation ready");
        report_ready(&mut growing()).pod("db-1").drain().assert_breaks("honest-status", "before its pods were");
        report_ready(growing().pod("db-1")).drain().assert_unbroken();
    }

    #[test]
    fn a_late_watch_of_pods_accuses_nobody() {
        let mut story = growing();
        let last = report_ready(story.pod("db-1")).len() - 1;
        story.history.entries.swap(last - 1, last);
        story.drain().assert_unbroken();
    }

    const DATED: &str = "ready: resource.status.up || resource.status.observedGeneration > 0";

    fn patching(change: Change, name: &str, body: Value) -> Edit {
        let target = Target { api_version: "example.org/v1".into(), kind: "Database".into(), name: name.into() };
        Edit::new(change, vec![Patch { target, body }])
    }

    #[test]
    fn only_an_edit_of_its_own_spec_that_asks_for_pods_is_judged() {
        let script = |more: &str| Story::created(1, more).history.script;
        let grow = |name, body| patching(Change::ScaleUp, name, body);
        let roll = |template| Edit { revision: Some("two".into()), template, ..Edit::new(Change::Template, vec![]) };
        for edit in [grow("demo", json!([])), grow("demo", json!({"spec": {}})), roll(TemplateEdit::Ordinary)] {
            assert!(is_judged(&edit, &script("refusals: [{of: scale-down, event: TooSmall}]")), "{edit:?}");
        }
        let shrink = patching(Change::ScaleDown, "demo", json!([]));
        for edit in
            [grow("other", json!([])), grow("demo", json!({"metadata": {}})), roll(TemplateEdit::Reverted), shrink]
        {
            assert!(!is_judged(&edit, &script("")), "{edit:?}");
        }
        assert!(!is_judged(&grow("demo", json!([])), &script("refusals: [{of: scale-up, event: TooLarge}]")));
        Story::settled(2, DATED).scale(1).assert_not_checked("honest-status", "asks for pods");
    }

    #[test]
    fn a_version_without_the_edit_claims_nothing() {
        let version = |spec| {
            Object::new(
                json!({"metadata": {"generation": 2}, "spec": spec, "status": {"conditions": [{"observedGeneration": 2}]}}),
            )
        };
        let grow = patching(Change::ScaleUp, "demo", json!([{"op": "add", "path": "/spec/size", "value": 2}]));
        let roll = Edit { revision: Some("two".into()), ..grow.clone() };
        assert_eq!([1, 2].map(|size| has_observed(&grow, &version(json!({"size": size})))), [false, true]);
        assert_eq!(["one", "two"].map(|mark| has_observed(&roll, &version(json!({"env": mark})))), [false, true]);
    }

    #[test]
    fn a_claim_counts_once_a_later_drain_has_shown_no_pods() {
        let mut story = growing();
        assert!(!story.judge().needs().sync);
        let reported = report_ready(&mut story).len() - 1;
        assert!(story.judge().needs().sync);
        story.add(Event::WatchesSynced { since: reported }).assert_unbroken();
        story.drain().assert_cites(&["scale", "demo", "WatchesSynced"]);
    }

    #[test]
    fn ready_pods_of_the_old_template_or_unready_new_ones_do_not_bear_out_a_claim() {
        let mut story = Story::settled(1, DATED);
        story.roll().edit("demo", json!({"metadata": {"generation": 2}, "spec": {"env": Story::REVISION}}));
        report_ready(story.clone().pod("db-0")).drain().assert_breaks("honest-status", "before its pods were");
        report_ready(story.remove("db-0").pod("db-0")).drain().assert_unbroken();
    }

    #[test]
    fn pods_that_were_there_once_bear_out_a_claim() {
        report_ready(growing().pod("db-1").unready("db-0").pod("db-1")).drain().assert_unbroken();
        let mut story = Story::settled(2, DATED);
        report_ready(story.scale(1).scale(2).edit("demo", json!({"metadata": {"generation": 2}})))
            .drain()
            .assert_unbroken();
        let mut story = growing();
        story.history.cluster.one_etcd = false;
        report_ready(&mut story).pod("db-1").drain().assert_unbroken();
        report_ready(growing().step(Action::DeleteResource { foreground: false }, &[])).drain().assert_unbroken();
    }

    #[test]
    fn a_resource_must_not_stay_ready_with_no_pod_up() {
        let hold = || Action::Hold { resyncs: 1, resync: crate::input::Duration::from_millis(1000) };
        let down = |size| Story::settled(size, "ready: resource.status.up").strike("db-0").unready("db-0").clone();
        let stalled = Event::Stalled { millis: 5000, timing: None };
        down(1)
            .step(hold(), &[])
            .add(stalled)
            .assert_breaks("honest-status", "no pod is up, but Database demo stays ready");
        let status = |story: &mut Story| {
            assert!(story.judge().needs().unmet.is_empty());
            story
                .finish()
                .judgement()
                .checks
                .into_iter()
                .find(|it| it.check == "honest-status")
                .unwrap()
                .status
                .to_string()
        };
        assert_eq!(status(down(1).step(hold(), &[]).edit("demo", json!({"status": {"up": false}}))), "held");
        assert_eq!(status(down(2).step(hold(), &[])), "not checked");
        assert_eq!(status(down(1).add(Event::OperatorStopped).step(hold(), &[])), "not checked");
    }
}
