//! `converges`: the last spec is reached and held.

use super::{Assessment, Check, Finding, Scope, Symptom, list};
use crate::case::{Action, Edit, Script};
use crate::history::{Detail, Entry, Event, Pod, State, Tracked};
use crate::input::Vars;
use crate::profile::{Change, NodePlan};

pub(super) const HELD: &str = "the case injected a fault that stops it from starting";

#[derive(Default)]
pub struct Converges {
    /// The group and the capacities of each member's claims, before each time that they were to grow.
    old_volumes: Vec<(Option<usize>, Vec<String>)>,
    /// The entry of the first edit of the resource's labels and annotations.
    first_metadata_edit: Option<usize>,
}

impl Converges {
    fn unmet(&self, state: &State) -> Vec<Finding> {
        if state.wanted.deleted.is_some() {
            return vec![];
        }
        if state.resource().is_none_or(|resource| resource.terminating) {
            let resource = &state.script.resource;
            return vec![Finding::new(format!("{} {} is gone", resource.kind, resource.name), [])];
        }
        let groups = state.groups();
        match state.action().filter(|_| !state.wanted.refused) {
            Some(Action::WaitForRemovedPods) => groups
                .filter(|&group| state.pods(group).len() > wanted(state, group))
                .filter_map(|group| pod_mismatch(state, group))
                .collect(),
            Some(Action::Drift(drift)) => super::drift::unrepaired(state, *drift),
            Some(Action::WaitForNewPods) => Vec::from_iter(no_new_pod(state)),
            Some(Action::WaitForVolumes) => groups.filter_map(|group| self.small_volumes(state, group)).collect(),
            _ => {
                let mismatch = |group| pod_mismatch(state, group).or_else(|| self.small_volumes(state, group));
                let stale = super::metadata::stale(state, self.first_metadata_edit);
                groups.filter_map(mismatch).chain(missing_children(state)).chain(stale).collect()
            }
        }
    }

    /// The pods whose claims still have a size that the group had before the expansion.
    fn small_volumes(&self, state: &State, group: usize) -> Option<Finding> {
        let is_old = |sizes: Vec<String>| !sizes.is_empty() && self.old_volumes.contains(&(Some(group), sizes));
        let mut pods = state.pods(group);
        pods.retain(|pod| !self.old_volumes.is_empty() && is_old(capacities(state, pod)));
        let message = format!("the PVCs were never expanded for {}", list(pods.iter().map(|pod| &pod.name)));
        let (claims, path) = (state.claims(), ".status.capacity.storage".to_owned());
        let (claim, value) = pods.first()?.claims_among(&claims).zip(capacities(state, pods[0])).next()?;
        Some(Finding::new(message, state.last_edit()).with(Symptom::Stays { uid: claim.uid.clone(), path, value }))
    }
}

impl Check for Converges {
    fn scope(&self, _: &Script) -> Result<Scope, &'static str> {
        Ok(Scope::Settled)
    }

    fn observe(&mut self, state: &State, entry: &Entry) -> Option<Finding> {
        match (&entry.event, state.action()?) {
            (Event::Step { .. }, Action::Edit(Edit { change: Change::Storage, .. })) => {
                self.old_volumes.extend(state.member_pods().map(|pod| (pod.group, capacities(state, pod))));
            }
            (Event::Step { .. }, Action::Edit(Edit { change: Change::Metadata, .. })) => {
                self.first_metadata_edit.get_or_insert(state.entry());
            }
            (Event::Step { .. }, Action::DeleteResource { .. }) | (Event::Refused { .. }, _) => {
                self.old_volumes = vec![]
            }
            _ => {}
        }
        None
    }

    fn assess(&self, state: &State) -> Assessment {
        let waits = |it: &Action| {
            matches!(
                it,
                Action::WaitForRemovedPods | Action::WaitForNewPods | Action::WaitForVolumes | Action::Drift(_)
            )
        };
        Assessment { unmet: self.unmet(state), is_awaited: state.action().is_some_and(waits), ..Assessment::default() }
    }
}

fn wanted(state: &State, group: usize) -> usize {
    if state.runs() { state.wanted.sizes[group] as usize } else { 0 }
}

fn no_new_pod(state: &State) -> Option<Finding> {
    let edit = state.last_edit().unwrap_or(0);
    // If a fault at the node is armed for the pod, the pod must show it, in the words that an operator looks for.
    let awaited = state.earlier_actions().any(|action| action.effects().needs_node);
    let arrived = |pod: &Pod| !awaited || (!pod.is_retried && (pod.is_held() || pod.started));
    let in_place = |pod: &Tracked| {
        let edited = state.wanted.template.as_ref().is_some_and(|it| it.entry == edit && it.is_in_place_on(pod));
        edited && (!awaited || state.is_kept_down(pod) || pod.updating.is_none())
    };
    let is_new = |pod: &Tracked| pod.pod().is_some_and(arrived) && (pod.born > edit || in_place(pod));
    let there = state.objects().any(|pod| pod.group.is_some() && is_new(pod));
    (!there).then(|| Finding::new("no new pod was created after the edit", [edit]))
}

/// The capacities of a pod's claims.
fn capacities(state: &State, pod: &Tracked) -> Vec<String> {
    let capacity = |claim: &Tracked| match &claim.detail {
        Detail::Claim { capacity, .. } => Some(capacity.clone()),
        _ => None,
    };
    pod.claims_among(&state.claims()).filter_map(capacity).collect()
}

pub(super) fn missing_children(state: &State) -> Option<Finding> {
    let deleted = state.wanted.targets.keys().filter(|uid| matches!(state.acted_on(uid), Some(Action::DeleteChildren)));
    let is_back = |old: &Tracked| {
        let prefix = |it: &Tracked| it.value()["metadata"]["generateName"].as_str().map(str::to_owned);
        let mut others = state.objects().filter(|it| it.kind == old.kind && it.uid != old.uid);
        others.any(|it| it.name == old.name || prefix(old).is_some_and(|wanted| prefix(it) == Some(wanted)))
    };
    let missing: Vec<_> = deleted.filter_map(|uid| state.known(uid)).filter(|old| !is_back(old)).collect();
    let message = format!("these were deleted, and never came back: {}", list(missing.iter().map(|it| &it.now)));
    let symptom = Symptom::Missing(missing.first()?.uid.clone());
    Some(Finding::new(message, missing.iter().map(|it| it.entry)).with(symptom))
}

/// Whether every group has just the pods that are wanted, so that it makes sense to ask the application.
pub fn pods_are_right(state: &State) -> bool {
    state.runs()
        && state.resource().is_some_and(|it| !it.terminating)
        && state.groups().all(|group| pod_mismatch(state, group).is_none())
}

/// That the resource does not call itself ready.
pub(super) fn unready(state: &State) -> Option<Finding> {
    let (ready, resource) = (state.script.ready.as_ref()?, state.resource()?);
    (state.ready != Ok(true) && !state.wanted.refused && state.runs()).then(|| {
        let missing = ready.missing_field(&Vars::default().with("resource", resource.value()));
        let (resource_name, source) = (&resource.now, ready.source());
        let message =
            format!("the pods match the spec, but {resource_name} does not report it: `{source}` is false{missing}");
        Finding::new(message, [resource.entry]).with(Symptom::NotReportedReady)
    })
}

/// Those of a group's pods that do not come from the latest template.
pub fn outdated(state: &State, group: usize) -> Vec<&Tracked> {
    let mut pods = state.pods(group);
    let revoked = |pod: &Tracked| state.wanted.reverted_revision.as_ref().is_some_and(|mark| pod.json().contains(mark));
    let Some(template) = state.wanted.template.as_ref().filter(|_| state.script.groups[group].rolls) else {
        return pods.into_iter().filter(|pod| revoked(pod)).collect();
    };
    // The mark may never reach a pod, for instance if it goes into a config file. Then being new has to do.
    let marked = |object: &Tracked| object.json().contains(&template.revision);
    let shows = pods.iter().chain(&state.workloads(group)).any(|object| marked(object));
    let old = |pod: &Tracked| pod.born < template.entry && !(template.is_in_place_on(pod) && pod.updating.is_none());
    pods.retain(|pod| {
        revoked(pod) || old(pod) || template.is_on_old_image(pod) || state.superseded(pod) || (shows && !marked(pod))
    });
    pods
}

/// The first thing that keeps a group from being as wanted.
fn pod_mismatch(state: &State, group: usize) -> Option<Finding> {
    let (name, wanted, pods) = (&state.script.groups[group].name, wanted(state, group), state.pods(group));
    if pods.len() != wanted {
        let (cause, evidence) = cause(state, group);
        let versus = if pods.len() < wanted { format!("of {wanted} pods") } else { format!("pods, not {wanted}") };
        let message = format!("group {name} has {} {versus}{cause}", pods.len());
        return Some(Finding::new(message, evidence).with(Symptom::WrongPods { group, unready: false }));
    }
    let claims = state.claims();
    let is_lost = |claim: &String| claims.get(claim.as_str()).is_none_or(|claim| claim.terminating);
    let those = |wrong: &dyn Fn(&Tracked) -> bool| pods.iter().copied().filter(|pod| wrong(pod)).collect::<Vec<_>>();
    let orphaned = state.earlier_actions().any(|it| matches!(it, Action::Orphan { group: of } if *of == group));
    let has_lost_workload =
        |pod: &Tracked| state.workload_of(pod).is_some_and(|it| it.terminating || state.live(&it.uid).is_none());
    let has_lost_claim = |pod: &Tracked| pod.pod().is_some_and(|pod| pod.claims.iter().any(is_lost));
    let has_old_image = |pod: &Tracked| state.wanted.template.as_ref().is_some_and(|it| it.is_on_old_image(pod));
    let faults = [
        ("still terminating", those(&|pod| pod.terminating)),
        ("left over from a deleted workload", those(&has_lost_workload)),
        ("with no workload", those(&|pod| orphaned && pod.owner.is_none())),
        ("still on the old image", those(&|pod| has_old_image(pod) && state.script.groups[group].rolls)),
        ("still on the old template", outdated(state, group)),
        ("on a claim that is being deleted or is missing", those(&has_lost_claim)),
        ("that have yet to restart on their new image", those(&|pod| pod.updating.is_some())),
        ("not ready", those(&|pod| !pod.serves())),
    ];
    if let Some((fault, wrong)) = faults.into_iter().find(|(_, wrong)| !wrong.is_empty()) {
        let waiting = wrong[0].pod().and_then(|pod| pod.waiting.as_deref());
        let why = super::waiting::missing_mount(state, wrong[0]).or(waiting);
        let why = why.map(|why| format!(" ({})", why.replace(NodePlan::HELD, HELD))).unwrap_or_default();
        let message = format!("group {name} has pods {fault}: {}{why}", list(wrong.iter().map(|pod| &pod.name)));
        return Some(
            Finding::new(message, wrong.iter().take(3).map(|pod| pod.entry)).with(symptom(state, group, wrong[0])),
        );
    }
    state.workloads(group).into_iter().find_map(|workload| {
        let own = state.pods_of(workload).filter(|pod| pod.pod().is_some_and(|pod| !pod.finished));
        let replicas = workload.replicas()? as usize;
        let message = format!("{} asks for {replicas} pods, which is not what it has", workload.now);
        (replicas != own.count()).then(|| Finding::new(message, [workload.entry]))
    })
}

/// How kubectl would show that this pod is wrong.
fn symptom(state: &State, group: usize, pod: &Tracked) -> Option<Symptom> {
    let is_orphaned = |uid: &&String| matches!(state.acted_on(uid), Some(Action::Orphan { group: of }) if *of == group);
    let orphaned = state.wanted.targets.keys().find(is_orphaned).filter(|_| pod.owner.is_none());
    let is_old =
        state.script.groups[group].rolls && state.wanted.template.as_ref().is_some_and(|it| pod.born < it.entry);
    let wrong = (is_old || !pod.serves()).then_some(Symptom::WrongPods { group, unready: !pod.serves() });
    let is_missing =
        |uid: &&String| state.known(uid).is_some_and(|old| state.workloads(group).iter().all(|it| it.name != old.name));
    orphaned.filter(is_missing).map(|uid| Symptom::Missing(uid.clone())).or(wrong)
}

/// What the group's workloads tell about a wrong number of pods.
fn cause(state: &State, group: usize) -> (String, Vec<usize>) {
    let workloads = state.workloads(group);
    let deleted = state.wanted.targets.iter().rev().find_map(|(uid, step)| {
        Some((state.gone(uid).filter(|it| it.group == Some(group) && it.replicas().is_some())?, step))
    });
    match (&workloads[..], deleted) {
        ([], Some((workload, (step, entry)))) => {
            (format!(": {}, deleted in step {}, never came back", workload.now, step + 1), vec![*entry, workload.entry])
        }
        ([], None) => (String::new(), vec![]),
        _ => {
            let disowned = state.disowned().filter(|(workload, _)| workload.group == Some(group));
            let sizes = workloads.iter().map(|workload| {
                let is_disowned = disowned.is_some_and(|(it, _)| it.uid == workload.uid);
                let note = if is_disowned { ", which lost its owner reference," } else { "" };
                format!("{}{note} stays at {}", workload.now, workload.replicas().unwrap_or_default())
            });
            let steps = state.last_edit().into_iter().chain(disowned.map(|(_, entry)| entry));
            (format!(": {}", list(sizes)), workloads.iter().map(|workload| workload.entry).chain(steps).collect())
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::case::{Action, Edit, TemplateEdit};
    use crate::profile::Change;
    use crate::profile::NodePlan;
    use serde_json::json;

    use super::super::story::Story;

    #[test]
    fn accepts_a_workload_that_comes_back() {
        let mut story = Story::settled(2, "");
        story
            .delete_workload("db")
            .remove("db-0")
            .remove("db-1")
            .set("db", 2)
            .pod("db-0")
            .pod("db-1")
            .settle()
            .assert_passes();
    }

    #[test]
    fn accepts_an_operator_that_skips_an_intermediate_spec() {
        Story::settled(2, "").scale(5).scale(1).scale(3).set("db", 3).pod("db-2").settle().assert_passes();
    }

    #[test]
    fn rejects_a_workload_that_stays_away() {
        let mut story = Story::settled(2, "");
        story.delete_workload("db").remove("db-0").remove("db-1").stall();
        story.assert_breaks("converges", "0 of 2 pods: StatefulSet db, deleted in step 3, never came back");
    }

    #[test]
    fn nothing_passes_on_a_state_from_before_the_step() {
        Story::settled(2, "")
            .delete_workload("db")
            .settle()
            .assert_breaks("converges", "left over from a deleted workload");
        Story::settled(2, "").scale(3).settle().assert_breaks("converges", "2 of 3 pods: StatefulSet db stays at 2");
        Story::settled(2, "").roll().settle().assert_breaks("converges", "still on the old template: db-0, db-1");
    }

    #[test]
    fn a_pod_that_restarts_on_the_old_template_is_not_rolled_out() {
        let mut story = Story::settled(2, "");
        story
            .roll()
            .remove("db-1")
            .pod("db-1")
            .edit("db-1", json!({"spec": {"env": Story::REVISION}}))
            .remove("db-0")
            .pod("db-0");
        story.clone().stall().assert_breaks("converges", "old template: db-0");
        story.edit("db-0", json!({"spec": {"env": Story::REVISION}})).settle().assert_passes();
    }

    #[test]
    fn a_workload_that_was_empty_needs_no_successor() {
        let mut story = Story::settled(0, "promises: {rollout: recreate}");
        let marked = json!({"spec": {"env": Story::REVISION}});
        let grown = |story: &mut Story| story.scale(1).set("db", 1).pod("db-0").edit("db-0", marked.clone()).clone();
        grown(story.clone().roll().settle()).stall().assert_breaks("converges", "old template: db-0");
        grown(story.roll().edit("db", marked.clone()).settle()).settle().assert_passes();
    }

    #[test]
    fn a_workload_that_the_edit_just_missed_may_be_replaced() {
        let (mut story, marked) =
            (Story::settled(1, "promises: {rollout: recreate}"), json!({"spec": {"env": Story::REVISION}}));
        story.delete_workload("db").remove("db-0").roll().set("db", 1).pod("db-0").drain();
        story.set("new", 1).edit("new", marked.clone()).pod("new-0").edit("new-0", marked);
        story.set("db", 0).remove("db-0").destroy("db").destroy("data-db-0").settle().assert_passes();
    }

    #[test]
    fn rejects_an_unready_pod_a_doomed_claim_and_a_workload_about_to_move() {
        Story::settled(1, "").unready("db-0").stall().assert_breaks("converges", "not ready: db-0");
        Story::settled(1, "")
            .terminate("data-db-0")
            .stall()
            .assert_breaks("converges", "on a claim that is being deleted");
        Story::settled(1, "").set("db", 2).stall().assert_breaks("converges", "StatefulSet db asks for 2 pods");
    }

    #[test]
    fn the_resource_must_call_itself_ready() {
        let mut story = Story::settled(1, "ready: resource.status.up");
        story.clone().assert_passes();
        story
            .edit("demo", json!({"status": {"up": false}}))
            .stall()
            .assert_breaks("converges", "`resource.status.up` is false");
    }

    #[test]
    fn accepts_bare_pods_gaps_in_their_names_and_the_pods_of_jobs() {
        let mut story = Story::created(2, "");
        story
            .bare_pod("db-1")
            .bare_pod("db-4")
            .settle()
            .scale(3)
            .job_pod("db-join")
            .bare_pod("db-7")
            .settle()
            .assert_passes();
    }

    #[test]
    fn a_resource_that_goes_unasked_is_missed() {
        Story::settled(1, "").run().terminate("demo").stall().assert_breaks("converges", "Database demo is gone");
    }

    #[test]
    fn a_wait_for_removed_pods_is_about_their_number_alone() {
        let mut story = Story::settled(3, "");
        story.scale(2).step(Action::WaitForRemovedPods, &[]);
        assert_eq!(story.judge().needs().unmet, ["group db has 3 pods, not 2: StatefulSet db stays at 3"]);
        assert!(story.remove("db-2").unready("db-0").judge().needs().unmet.is_empty());
        assert!(story.remove("db-1").judge().needs().unmet.is_empty());
    }

    #[test]
    fn a_wait_for_new_pods_needs_a_member_that_was_born_after_the_edit() {
        let waits = |story: &mut Story| story.clone().step(Action::WaitForNewPods, &[]).judge().needs().unmet;
        let pending = |why| json!({"status": {"containerStatuses": [{"state": {"waiting": {"message": why}}}]}});
        let mut story = Story::settled(1, "");
        assert_eq!(waits(story.scale(2).job_pod("join")), ["no new pod was created after the edit"]);
        assert!(waits(story.pod("db-1").edit("db-1", pending("creating"))).is_empty());
        // Behind a fault at the node, the pod must have got there.
        assert_eq!(waits(story.strike("db-0")).len(), 1);
        let refused = json!({"reason": "StartError", "message": format!("runc: {}: unknown", NodePlan::HELD)});
        let mut status =
            json!({"state": {"waiting": null, "terminated": refused}, "lastState": {"terminated": refused}});
        assert_eq!(waits(story.edit("db-1", json!({"status": {"containerStatuses": [status]}}))).len(), 1);
        status["state"] = json!({"waiting": {"reason": "CrashLoopBackOff"}});
        assert!(waits(story.edit("db-1", json!({"status": {"containerStatuses": [status]}}))).is_empty());
        assert!(waits(story.edit("db-1", pending(NodePlan::HELD))).is_empty());
        assert!(waits(story.pod("db-1")).is_empty());
    }

    #[test]
    fn volumes_that_were_to_grow_must_have_another_size() {
        let size = |size| json!({"status": {"capacity": {"storage": size}}});
        let mut story = Story::settled(2, "");
        story.edit("data-db-0", size("1Gi")).edit("data-db-1", size("1Gi")).change(Change::Storage);
        story
            .edit("data-db-0", size("2Gi"))
            .clone()
            .stall()
            .assert_breaks("converges", "PVCs were never expanded for db-1");
        story.unready("db-0").step(Action::WaitForVolumes, &[]);
        assert_eq!(story.judge().needs().unmet, ["the PVCs were never expanded for db-1"]);
        story.edit("data-db-1", size("2Gi")).pod("db-0").settle().assert_passes();
    }

    #[test]
    fn a_deleted_service_must_come_back_by_its_kind_and_name() {
        let object = |kind| json!({"apiVersion": "v1", "kind": kind});
        let mut story = Story::settled(1, "");
        story.edit("door", object("Service")).step(Action::DeleteChildren, &["door"]);
        let missed = |story: &mut Story| _ = story.stall().assert_breaks("converges", "never came back: Service door");
        missed(&mut story.clone());
        missed(story.remove("door").clone().edit("door", object("ConfigMap")));
        missed(story.clone().edit("gate", object("Service")));
        story.edit("door", object("Service")).settle().assert_passes();
    }

    #[test]
    fn the_pods_of_an_orphaned_workload_need_a_new_one() {
        let mut story = Story::settled(1, "");
        story.step(Action::Orphan { group: 0 }, &["db"]).edit("db-0", json!({"metadata": {"ownerReferences": null}}));
        story.remove("db").clone().stall().assert_breaks("converges", "with no workload: db-0");
        story.set("db", 1).pod("db-0").settle().assert_passes();
    }

    #[test]
    fn no_pod_may_stay_on_a_template_that_was_taken_back() {
        let mut story = Story::settled(1, "");
        story.roll().remove("db-0").pod("db-0").edit("db-0", json!({"spec": {"env": Story::REVISION}}));
        story.step(Action::Edit(Edit { template: TemplateEdit::Reverted, ..Edit::new(Change::Template, vec![]) }), &[]);
        story.clone().stall().assert_breaks("converges", "old template: db-0");
        story.remove("db-0").pod("db-0").settle().assert_passes();
    }

    #[test]
    fn a_stopped_resource_need_not_call_itself_ready() {
        let mut story = Story::settled(1, "ready: resource.status.up");
        story.change(Change::Stop).edit("demo", json!({"status": {"up": false}}));
        story.clone().stall().assert_breaks("converges", "1 pods, not 0");
        story.set("db", 0).remove("db-0").settle().assert_passes();
    }

    #[test]
    fn a_wrong_number_of_pods_is_traced_to_its_step() {
        let mut story = Story::settled(1, "");
        story
            .clone()
            .disown("db")
            .scale(2)
            .stall()
            .assert_breaks("converges", "db, which lost its owner reference, stays");
        story.clone().disown("db").scale(2).stall().assert_cites(&["disown", "db", "scale", "Stalled"]);
        story.delete_workload("db").remove("db-0").stall().assert_cites(&["delete", "db", "Stalled"]);
        let mut bare = Story::created(1, "");
        let message =
            bare.bare_pod("a").settle().doom("a").remove("a").stall().judgement().violations.remove(0).message;
        assert_eq!(message, "group db has 0 of 1 pods");
    }

    #[test]
    fn a_pod_may_be_updated_in_place() {
        let mut story = Story::settled(1, "");
        story.roll().image("db-0", Story::REVISION).clone().stall().assert_breaks("converges", "old template: db-0");
        story.restart("db-0").settle().assert_passes();

        let annotated = |key: &str| {
            let target = crate::case::Target::of(&json!({}));
            let body = json!({"spec": {"podAnnotations": {"example.org/roll": Story::REVISION}}});
            let edit = Edit::new(Change::Template, vec![crate::case::Patch { target, body }]);
            let mut story = Story::settled(1, "");
            story.step(Action::Edit(Edit { revision: Some(Story::REVISION.into()), ..edit }), &[]);
            story.edit("db-0", json!({"metadata": {"annotations": {key: Story::REVISION}}})).clone()
        };
        annotated("example.org/roll").settle().assert_passes();
        annotated("wanted-spec").stall().assert_breaks("converges", "old template: db-0");
    }

    #[test]
    fn a_secret_must_come_back_and_a_new_password_excuses_what_follows() {
        let secret = |hash| json!({"apiVersion": "v1", "kind": "Secret", "data": {"password": hash}});
        let mut story = Story::settled(1, "");
        story.edit("key", secret("one")).step(Action::DeleteChildren, &["key"]).remove("key");
        story.clone().stall().assert_breaks("converges", "never came back: Secret key");
        story.clone().edit("key", secret("one")).unready("db-0").destroy("db-0").assert_breaks("no-restart", "db-0");
        story.edit("key", secret("two")).destroy("db-0").clone().pod("db-0").settle().assert_passes();
        story.stall().assert_inconclusive("Secret key came back with other values");
    }
}
