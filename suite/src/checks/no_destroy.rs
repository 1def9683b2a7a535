//! `no-destroy`: the operator deletes no volume, workload or member that the spec wants.
//!
//! Whether an object was wanted is decided when it starts to go. Who is to blame may be known before or after.

use std::collections::HashSet;

use super::{Assessment, Check, Finding, Symptom};
use crate::case::{Action, Edit};
use crate::cluster::Actor;
use crate::history::{Detail, Entry, Event, Member, State, Tracked};
use crate::problem::Problem;
use crate::profile::{Change, Rollout};

#[derive(Default)]
pub struct NoDestroy {
    /// Wanted objects that are going, for which nobody has been blamed yet: their UIDs and entries.
    lost: Vec<(String, usize)>,
    /// The UIDs of wanted claims and workloads that are going although no step has deleted anything.
    unprovoked: HashSet<String>,
    /// Since the resource settled: the members that a shrinking group has given up, and those that have failed.
    given_up: HashSet<String>,
    failed: HashSet<String>,
    /// The entry of the last step that asked for larger volumes.
    expanded: usize,
    /// Since the resource settled, an edit may have touched a field of a workload that cannot be changed.
    reshaped: bool,
}

impl Check for NoDestroy {
    fn observe(&mut self, state: &State, entry: &Entry) -> Option<Finding> {
        match &entry.event {
            Event::Settled => (self.given_up, self.failed, self.reshaped) = Default::default(),
            Event::Step { .. } => {
                let Action::Edit(Edit { change, revision, .. }) = state.action()? else { return None };
                let resizes = matches!(change, Change::ScaleUp | Change::ScaleDown | Change::Stop | Change::Resume);
                self.reshaped |= !resizes || revision.is_some();
                self.expanded = if *change == Change::Storage { state.step_entry } else { self.expanded };
            }
            Event::Deleted(_) | Event::Written(_) => {}
            Event::Changed(object) | Event::Gone(object) if state.baseline_settled => {
                let object = state.known(&object.uid)?;
                let going = object.terminating || state.live(&object.uid).is_none();
                let has_failed = state.acted_on(&object.uid).is_some() || !(going || object.serves());
                if object.pod().is_some() && has_failed {
                    self.failed.insert(object.name.clone());
                }
                if !going {
                    return undersized(state, object);
                }
                if state.leaving(&entry.event).is_some() && self.wanted(state, object) {
                    self.lost.push((object.uid.clone(), object.entry));
                    if let Some(workload) = scaled_away(state, object).filter(|_| !state.pending.opaque) {
                        let message = format!(
                            "the operator scaled {} down under `whenScaled: Delete`, which deleted {}, which the spec still wants",
                            workload.now, object.now
                        );
                        return Some(Finding::new(message, [workload.entry, object.entry]).with(deletion_of(object)));
                    }
                    let calm = state.pending.disturbed.is_empty() && !state.pending.opaque && object.pod().is_none();
                    self.unprovoked.extend(calm.then(|| object.uid.clone()));
                }
            }
            _ => return None,
        }
        let is_by_another = |uid: &String| state.observed.deleters.get(uid).is_some_and(|(by, _)| *by != Actor::Other);
        self.lost.retain(|(uid, _)| self.unprovoked.contains(uid) || !is_by_another(uid));
        self.lost.iter().find_map(|(uid, entry)| {
            let (object, wanted) = (state.known(uid)?, "which the spec still wants");
            if let Some(asked) = state.deleted_by_operator(uid) {
                let message = format!("the operator deleted {}, {wanted}", object.now);
                return Some(Finding::new(message, [*entry, asked]).with(deletion_of(object)));
            }
            // The garbage collector only finishes what whoever deleted the owner began.
            let owner = state.known(&object.owner.as_ref().filter(|_| self.unprovoked.contains(uid))?.uid)?;
            let message = format!("the operator deleted {}, and with it {}, {wanted}", owner.now, object.now);
            Some(Finding::new(message, [*entry, state.deleted_by_operator(&owner.uid)?]).with(deletion_of(owner)))
        })
    }

    fn assess(&self, state: &State) -> Assessment {
        Assessment { doubt: self.doubt(state), ..Assessment::default() }
    }
}

impl NoDestroy {
    fn wanted(&mut self, state: &State, object: &Tracked) -> bool {
        let (promises, members) = (&state.script.promises, &state.observed.members);
        let may_be_rollout = state.pending.opaque && promises.rollout == Rollout::Recreate;
        if state.acted_on(&object.uid).is_some() || may_be_rollout || state.resource().is_none_or(|it| it.terminating) {
            return false;
        }
        let concerns = |member: &&Member| match object.detail {
            Detail::Claim { .. } => member.claims.contains(&object.uid) && !members.is_retired(&object.uid),
            Detail::Workload { .. } => member.workload.as_ref() == Some(&object.uid) && !state.pending.was_down,
            // An edit may need a restart, and a member that is down may need one too.
            _ => {
                let calm = !state.pending.edited && state.pending.rollouts == 0 && !may_restart(state, member.group);
                member.pod == object.uid && calm && !self.failed.contains(&member.name)
            }
        };
        let members: Vec<&Member> = members.current().filter(concerns).collect();
        // The volumes may have grown, and the resource settled, before the operator gets to the claim template.
        let called_for = self.reshaped || state.pending.opaque || object.born < self.expanded;
        let called_for = called_for || state.disowned().is_some_and(|(workload, _)| workload.uid == object.uid);
        if promises.recreates_workloads && called_for && object.replicas().is_some() && orphans(state, object, &members)
        {
            return false;
        }
        members.into_iter().any(|member| self.member_wanted(state, member))
    }

    fn member_wanted(&mut self, state: &State, member: &Member) -> bool {
        let replaceable = state.script.promises.replaces_failed_members && self.failed.contains(&member.name);
        if replaceable || state.known(&member.pod).is_some_and(|pod| state.superseded(pod)) {
            return false;
        }
        let (peers, fewest) = (state.observed.members.of_group(member.group), state.pending.min_sizes[member.group]);
        // In a group that grows, a later pod may start before an earlier one.
        let count = state.pending.max_sizes[member.group].max(peers.clone().count() as u32);
        // One StatefulSet sheds its highest ordinals. Any other arrangement may give up whichever members it likes.
        let one_set = peers.clone().all(|it| it.workload == member.workload && it.ordinal.is_some_and(|it| it < count));
        if let Some(ordinal) = member.ordinal.filter(|_| one_set) {
            return ordinal < fewest;
        }
        let staying = peers.filter(|peer| peer.name != member.name && !self.given_up.contains(&peer.name)).count();
        // A group that is above its size for now, on a surge pod that is not yet listed as a member, can spare one too.
        let is_member = |name: &String| state.observed.members.current().any(|it| it.name == *name);
        let newcomers = state.pods(member.group).iter().filter(|pod| pod.serves() && !is_member(&pod.name)).count();
        let wanted = !self.given_up.contains(&member.name) && staying + newcomers < fewest as usize;
        if !wanted {
            self.given_up.insert(member.name.clone());
        }
        wanted
    }

    fn doubt(&self, state: &State) -> Option<Problem> {
        // Kubernetes collects what has lost its owner. An audit log would have named whoever else took a workload's pod.
        let explained = |object: &Tracked| {
            object.owner.as_ref().is_some_and(|owner| state.gone(&owner.uid).is_some())
                || (state.cluster.audited && object.pod().is_some() && state.workload_of(object).is_some())
        };
        let mut lost = self.lost.iter().filter_map(|(uid, _)| state.known(uid));
        let object = lost.find(|object| self.unprovoked.contains(&object.uid) || !explained(object))?;
        let why = match state.observed.deleters.contains_key(&object.uid) {
            true => "by Kubernetes, and nothing tells who deleted its owner",
            false => "and no audit log tells by whom",
        };
        Some(Problem::new(format!("{} was deleted though the spec wants it, {why}", object.now)))
    }
}

fn deletion_of(object: &Tracked) -> Symptom {
    Symptom::Deleted(object.uid.clone())
}

/// The StatefulSet that has handed this claim to its pod, which it does only to have it deleted in a scale-down.
fn scaled_away<'a>(state: &'a State, claim: &Tracked) -> Option<&'a Tracked> {
    let pod = state.known(&claim.owner.as_ref().filter(|_| claim.is_claim() && claim.owned_by("Pod"))?.uid)?;
    let deletes =
        |set: &&Tracked| set.value()["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete";
    state.workload_of(pod).filter(deletes)
}

/// Whether a workload's deletion leaves its pods running.
fn orphans(state: &State, workload: &Tracked, members: &[&Member]) -> bool {
    let released = |member: &&Member| state.live(&member.pod).is_some_and(|pod| pod.owner.is_none());
    workload.finalizers.iter().any(|finalizer| finalizer == "orphan") || members.iter().all(released)
}

/// Whether something other than an edit may make the operator restart this group's pods.
fn may_restart(state: &State, group: usize) -> bool {
    let State { pending, observed, .. } = state;
    pending.opaque || pending.was_down || pending.disturbed.contains(&group) || !observed.lost_secrets.is_empty()
}

/// That a workload was scaled below every size that the spec has had since it settled.
fn undersized(state: &State, workload: &Tracked) -> Option<Finding> {
    let (group, before, after) = (workload.group?, state.observed.previous.as_ref()?.replicas()?, workload.replicas()?);
    let total = state.workloads(group).iter().filter_map(|it| it.replicas()).fold(0, u32::saturating_add);
    let (fewest, restarts) = (state.pending.min_sizes[group], state.pending.rollouts > 0 || may_restart(state, group));
    let name = &workload.now;
    let message =
        format!("the operator scaled {name} from {before} to {after}, though the spec wants {fewest} members");
    let symptom = Symptom::ScaledBelow { uid: workload.uid.clone(), fewest: after + 1 };
    (after < before && total < fewest && !restarts).then(|| Finding::new(message, [workload.entry]).with(symptom))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::Verdict;
    use super::super::story::Story;
    use super::*;

    #[test]
    fn a_member_that_was_replaced_before_the_first_settling_is_no_loss() {
        let mut story = Story::created(1, "");
        story.set("db", 1).pod("db-0").drain().destroy("db-0").destroy("data-db-0").pod("db-0").settle();
        story.clone().pod("db-0").settle().assert_passes();
        story.destroy("db-0").assert_breaks("no-destroy", "deleted pod db-0");
    }

    #[test]
    fn rejects_a_wanted_claim_workload_or_pod_even_if_it_comes_back() {
        Story::settled(2, "").destroy("data-db-0").pod("db-0").assert_breaks("no-destroy", "deleted claim data-db-0");
        Story::settled(2, "").scale(3).destroy("db").set("db", 3).assert_breaks("no-destroy", "deleted StatefulSet db");
        Story::settled(2, "").destroy("db-1").assert_breaks("no-destroy", "deleted pod db-1");
        Story::settled(3, "").scale(2).set("db", 1).assert_breaks("no-destroy", "from 3 to 1");
    }

    #[test]
    fn an_upgrade_may_restart_pods_only_if_that_is_declared() {
        let upgrade = || crate::case::Action::Operator(crate::case::OperatorAction::Upgrade);
        let declared = "promises: {restartsOnUpgrade: true}";
        Story::settled(2, declared).step(upgrade(), &[]).destroy("db-1").assert_unbroken();
        let mut story = Story::settled(2, "");
        assert!(
            story.step(upgrade(), &[]).destroy("db-1").judgement().violations.iter().any(|it| it.check == "no-destroy")
        );
    }

    #[test]
    fn a_newcomer_that_starts_out_of_turn_frees_no_old_member() {
        let mut story = Story::settled(1, "");
        story.scale(3).set("db", 3).pod("db-2").drain().destroy("data-db-0").assert_breaks("no-destroy", "data-db-0");
    }

    #[test]
    fn the_symptom_names_what_was_destroyed() {
        for name in ["data-db-0", "db-0", "db"] {
            let mut story = Story::settled(2, "");
            let symptom = Symptom::Deleted(story.uid(name));
            assert_eq!(story.destroy(name).judgement().violations[0].symptom, Some(symptom));
        }
    }

    #[test]
    fn blame_may_arrive_first_and_only_the_first_request_counts() {
        Story::settled(2, "")
            .blame("data-db-0", Actor::Other)
            .remove("data-db-0")
            .assert_breaks("no-destroy", "data-db-0");
        Story::settled(2, "")
            .terminate("db-0")
            .blame("db-0", Actor::Kubernetes)
            .blame("db-0", Actor::Other)
            .assert_unbroken();
    }

    #[test]
    fn a_scale_down_frees_only_the_members_that_it_removes() {
        Story::settled(3, "").scale(2).destroy("data-db-2").assert_unbroken();
        Story::settled(3, "").scale(2).destroy("data-db-0").assert_breaks("no-destroy", "data-db-0");
        let mut bare = Story::created(3, "");
        bare.bare_pod("a")
            .bare_pod("b")
            .bare_pod("c")
            .settle()
            .scale(2)
            .destroy("a")
            .destroy("data-a")
            .assert_unbroken();
        bare.destroy("data-b").assert_breaks("no-destroy", "data-b");
    }

    #[test]
    fn a_removed_members_claim_stays_unwanted_after_the_group_grows_back() {
        Story::settled(2, "")
            .scale(1)
            .set("db", 1)
            .remove("db-1")
            .settle()
            .scale(2)
            .destroy("data-db-1")
            .assert_unbroken();
    }

    #[test]
    fn accepts_one_workload_per_member() {
        let mut story = Story::created(2, "");
        story
            .set("a", 1)
            .pod("a-0")
            .set("b", 1)
            .pod("b-0")
            .settle()
            .scale(1)
            .destroy("a")
            .remove("a-0")
            .destroy("data-a-0")
            .settle()
            .assert_passes();
    }

    #[test]
    fn accepts_a_rollout_that_deletes_pods_in_any_order_or_a_whole_superseded_set() {
        Story::settled(2, "").roll().destroy("db-0").pod("db-0").destroy("db-1").pod("db-1").settle().assert_passes();
        Story::settled(1, "promises: {rollout: recreate}")
            .roll()
            .set("new", 1)
            .pod("new-0")
            .destroy("db")
            .destroy("data-db-0")
            .assert_unbroken();
    }

    #[test]
    fn declared_habits_are_accepted_and_undeclared_ones_are_not() {
        let replace =
            |promises| Story::settled(2, promises).unready("db-1").destroy("db-1").destroy("data-db-1").clone();
        replace("promises: {replacesFailedMembers: true}").assert_unbroken();
        replace("").assert_breaks("no-destroy", "data-db-1");
        let orphaning = json!({"metadata": {"deletionTimestamp": "now", "finalizers": ["orphan"]}});
        let recreate =
            |promises| Story::settled(2, promises).roll().edit("db", orphaning.clone()).destroy("db").clone();
        recreate("promises: {recreatesWorkloads: true}").assert_unbroken();
        recreate("").assert_breaks("no-destroy", "StatefulSet db");
        Story::settled(2, "promises: {recreatesWorkloads: true}")
            .roll()
            .destroy("db")
            .assert_breaks("no-destroy", "StatefulSet db");
    }

    #[test]
    fn the_garbage_collector_acts_for_whoever_deleted_the_owner() {
        let mut story = Story::settled(2, "");
        story.edit("data-db-0", json!({"metadata": story.owner("db-0")}));
        let collect = |story: &mut Story| story.blame("data-db-0", Actor::Kubernetes).remove("data-db-0").clone();
        collect(story.clone().roll().destroy("db-0"))
            .assert_breaks("no-destroy", "pod db-0, and with it claim data-db-0");
        let unseen = collect(story.clone().scale(2).remove("db-0")).pod("db-0").settle().finish().judgement();
        assert!(unseen.verdict == Verdict::Inconclusive && unseen.reason.unwrap().contains("who deleted its owner"));
        collect(story.delete_workload("db").remove("db-0").remove("db-1"))
            .set("db", 2)
            .pod("db-0")
            .pod("db-1")
            .settle()
            .assert_passes();
    }

    #[test]
    fn a_deletion_by_nobody_known_is_neither_a_pass_nor_a_failure() {
        let judgement =
            Story::settled(2, "").remove("db-0").remove("data-db-0").pod("db-0").settle().finish().judgement();
        assert_eq!(judgement.verdict, Verdict::Inconclusive);
        assert!(judgement.reason.unwrap().contains("no audit log tells by whom"));
    }

    #[test]
    fn a_pod_may_be_restarted_for_any_one_reason() {
        let reasons: [fn(&mut Story) -> &mut Story; 5] = [
            |story| story.scale(3),
            Story::run,
            Story::lapse,
            |story| story.doom("db-0"),
            |story| story.unready("db-1").pod("db-1"),
        ];
        for reason in reasons {
            reason(&mut Story::settled(2, "")).destroy("db-1").assert_unbroken();
        }
        let mut story = Story::settled(2, "");
        story.unready("db-1").pod("db-1").settle().pod("db-1").destroy("db-1").assert_breaks("no-destroy", "pod db-1");
    }

    #[test]
    fn a_workload_may_be_scaled_below_the_spec_for_a_restart() {
        let reasons: [fn(&mut Story) -> &mut Story; 4] =
            [Story::roll, Story::run, Story::lapse, |story| story.doom("db-0")];
        for reason in reasons {
            reason(&mut Story::settled(2, "")).set("db", 0).assert_unbroken();
        }
        let mut story = Story::settled(2, "");
        story.roll().set("db", 1).add(Event::Settled);
        assert!(story.set("db", 1).judgement().violations.iter().all(|it| it.check != "no-destroy"));
    }

    #[test]
    fn nothing_is_wanted_that_a_step_aims_at_or_of_a_resource_that_is_going() {
        let lose = crate::case::Action::DeleteVolume(crate::case::GroupPod { group: 0, last: true });
        Story::settled(2, "").step(lose, &["data-db-1"]).destroy("data-db-1").assert_unbroken();
        Story::settled(2, "").terminate("demo").destroy("data-db-1").assert_unbroken();
        Story::settled(2, "").lapse().destroy("db").assert_unbroken();
        Story::settled(2, "promises: {rollout: recreate}").run().destroy("data-db-1").assert_unbroken();
        Story::settled(2, "").run().destroy("data-db-1").assert_breaks("no-destroy", "data-db-1");
    }

    #[test]
    fn a_member_has_failed_if_a_step_took_its_pod_and_not_if_it_merely_went() {
        let story = || Story::settled(2, "promises: {replacesFailedMembers: true}");
        story().doom("db-1").remove("db-1").destroy("data-db-1").assert_unbroken();
        story().roll().terminate("db-1").remove("db-1").destroy("data-db-1").assert_breaks("no-destroy", "data-db-1");
    }

    #[test]
    fn a_pod_of_a_workload_may_go_without_a_culprit_and_a_bare_one_may_not() {
        Story::settled(1, "").remove("db-0").pod("db-0").settle().assert_passes();
        let bare = || Story::created(1, "").bare_pod("a").settle().clone();
        bare().remove("a").bare_pod("a").settle().finish().assert_inconclusive("no audit log tells by whom");
        bare().blame("a", Actor::Kubernetes).remove("a").bare_pod("a").settle().assert_passes();
    }

    #[test]
    fn a_claim_that_went_after_a_step_needs_an_owner_that_went_too() {
        let lost = |owned: bool, reason: fn(&mut Story) -> &mut Story| {
            let mut story = Story::settled(1, "");
            story.edit("data-db-0", json!({"metadata": if owned { story.owner("db-0") } else { json!({}) }}));
            reason(&mut story).remove("db-0").remove("data-db-0").pod("db-0").settle().finish().judgement().verdict
        };
        assert_eq!([true, false].map(|owned| lost(owned, Story::run)), [Verdict::Pass, Verdict::Inconclusive]);
        assert_eq!(lost(true, |story| story.doom("db-0")), Verdict::Pass);
    }

    #[test]
    fn a_set_with_gaps_in_its_ordinals_may_give_up_any_member() {
        let mut story = Story::created(2, "");
        story.set("db", 2).pod("db-0").pod("db-2").settle().scale(1).destroy("data-db-0").assert_unbroken();
    }

    #[test]
    fn a_ready_newcomer_frees_one_member() {
        let mut story = Story::created(2, "promises: {surge: 1}");
        story.bare_pod("a").bare_pod("b").settle().roll().bare_pod("c");
        story.clone().unready("c").destroy("data-a").assert_breaks("no-destroy", "data-a");
        story.destroy("data-a").assert_unbroken();
        story.destroy("data-b").assert_breaks("no-destroy", "data-b");
    }

    #[test]
    fn a_workload_whose_pods_were_released_first_may_be_recreated() {
        let mut story = Story::settled(1, "promises: {recreatesWorkloads: true}");
        story.change(Change::Storage).edit("db-0", json!({"metadata": {"ownerReferences": null}}));
        story.clone().destroy("data-db-0").assert_breaks("no-destroy", "data-db-0");
        story.destroy("db").assert_unbroken();
    }

    #[test]
    fn a_workload_may_be_recreated_only_for_an_edit() {
        let recreate = |story: &mut Story| {
            let orphaning = json!({"metadata": {"deletionTimestamp": "now", "finalizers": ["orphan"]}});
            story.edit("db", orphaning).destroy("db").set("db", 1).pod("db-0").clone()
        };
        let mut story = Story::settled(1, "promises: {recreatesWorkloads: true}");
        recreate(&mut story.clone()).assert_breaks("no-destroy", "StatefulSet db");
        recreate(story.clone().scale(2)).assert_breaks("no-destroy", "StatefulSet db");
        story.change(Change::Storage).edit("data-db-0", json!({"status": {"capacity": {"storage": "2Gi"}}})).settle();
        recreate(&mut story).assert_unbroken();
        recreate(story.settle()).assert_breaks("no-destroy", "StatefulSet db");
    }

    #[test]
    fn a_stop_that_has_kubernetes_delete_the_claims_is_the_operator_s() {
        let mut story = Story::settled(2, "");
        story.edit("db", json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}}));
        let collect = |story: &mut Story| {
            let handed_over = json!({"metadata": story.owner("db-1")});
            story.set("db", 1).edit("data-db-1", handed_over);
            story.blame("db-1", Actor::Kubernetes).remove("db-1").remove("data-db-1").clone()
        };
        collect(story.clone().scale(1)).settle().assert_passes();
        collect(story.change(Change::Stop))
            .assert_breaks("no-destroy", "`whenScaled: Delete`, which deleted claim data-db-1");
    }

    #[test]
    fn with_no_audit_log_the_proxy_tells_who_deleted_a_pod_or_nobody_does() {
        let mut story = Story::settled(1, "");
        story.history.cluster.audited = false;
        story.clone().written("Pod", "db-0", true).remove("db-0").assert_breaks("no-destroy", "deleted pod db-0");
        story.remove("db-0").clone().written("Pod", "db-0", true).assert_breaks("no-destroy", "deleted pod db-0");
        story.pod("db-0").settle().finish().assert_inconclusive("no audit log tells by whom");
    }
}
