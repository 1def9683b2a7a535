//! `volumes`: a removed member's volumes follow the policy, and unless they are retained are never mounted again.

use std::collections::HashMap;

use super::{Assessment, Check, Finding, Scope, Symptom, converges, list};
use crate::case::{Action, Script};
use crate::history::{Entry, Event, Member, State, Tracked};
use crate::problem::Problem;
use crate::profile::{self, Change};

/// In milliseconds, how soon after the removed pods a scale-up must come to get ahead of a late clean-up.
const PROMPT: u64 = 3000;

#[derive(Default)]
pub struct Volumes {
    /// For each pod, the entry and the revision at which it had first run.
    started: HashMap<String, (usize, u64)>,
    /// The removed pods went, and it was unclear whose claims they left.
    unclear: bool,
    /// When a member's pod last went, since the last scale-down.
    pod_gone_at: Option<u64>,
    /// By how many milliseconds a scale-up followed the removed pods, if it was to come at once and did not.
    late_by: Option<u64>,
}

/// A claim, its removed member, a later pod that names it, and the entry and the revision at which that first ran.
type Mount<'a> = (&'a Tracked, &'a Member, &'a Tracked, (usize, u64));

/// Each claim of a removed member, with that member and the entry of its removal.
fn retired(state: &State) -> impl Iterator<Item = (&Tracked, &Member, usize)> {
    let removed = state.observed.members.removed.iter();
    removed.flat_map(move |(member, entry)| {
        member.claims.iter().filter_map(move |uid| Some((state.known(uid)?, member, *entry)))
    })
}

fn promises(state: &State, policy: profile::Volumes) -> bool {
    state.script.promises.volumes_on_scale_down == Some(policy)
}

fn leftovers(state: &State) -> Option<Finding> {
    let deletes = promises(state, profile::Volumes::Delete);
    let left: Vec<_> = retired(state).filter(|(claim, ..)| deletes && state.live(&claim.uid).is_some()).collect();
    let names = list(left.iter().map(|(claim, ..)| &claim.name));
    let pods = left.iter().filter_map(|(_, member, _)| state.known(&member.pod));
    let evidence = pods.chain(left.iter().map(|(claim, ..)| *claim)).map(|it| it.entry);
    let message = format!("the claims of removed members were never deleted: {names}");
    let symptom = Symptom::Remains(left.first()?.0.uid.clone());
    converges::pods_are_right(state).then(|| Finding::new(message, evidence).with(symptom))
}

impl Volumes {
    /// Times our own scale-up in a scale-down, a wait for its pods and a scale-up, as the step at `index` begins.
    fn time_return(&mut self, script: &Script, index: usize, now: u64) {
        let action = |back: usize| Some(&script.steps.get(index.checked_sub(back)?)?.action);
        let is = |back, change| matches!(action(back), Some(Action::Edit(edit)) if edit.change == change);
        let waited = matches!(action(2), Some(Action::WaitForRemovedPods));
        if is(3, Change::ScaleDown) && waited && is(1, Change::ScaleUp) {
            let took = self.pod_gone_at.map(|at| now.saturating_sub(at));
            self.late_by = self.late_by.or(took.filter(|took| *took > PROMPT));
        }
        self.pod_gone_at = self.pod_gone_at.filter(|_| !is(0, Change::ScaleDown));
    }

    /// Pods that have run since a member was removed and name one of its claims.
    fn candidates<'a>(&'a self, state: &'a State) -> impl Iterator<Item = Mount<'a>> {
        let fresh = !promises(state, profile::Volumes::Retain);
        retired(state).filter(move |_| fresh).flat_map(move |(claim, member, removed)| {
            self.started.iter().filter(move |(_, (entry, _))| *entry > removed).filter_map(move |(uid, started)| {
                let pod = state.known(uid).filter(|pod| pod.group.is_some())?;
                pod.pod()?.claims.contains(&claim.name).then_some((claim, member, pod, *started))
            })
        })
    }

    fn doubt(&self, state: &State) -> Option<Problem> {
        if self.unclear {
            return Some(Problem::new("when the removed pods had gone, it was unclear which members had left"));
        }
        let seconds = self.late_by.filter(|_| !promises(state, profile::Volumes::Retain))? / 1000;
        Some(Problem::new(format!(
            "this machine or the API server was so slow that the scale-up came {seconds} s after the removed pods had \
             gone, which may have hidden a late clean-up"
        )))
    }
}

impl Check for Volumes {
    fn scope(&self, script: &Script) -> Result<Scope, &'static str> {
        script.promises.volumes_on_scale_down.ok_or("the profile does not promise `volumesOnScaleDown`")?;
        script.shrinks().then_some(Scope::EveryChange).ok_or("the case removes no member")
    }

    fn observe(&mut self, state: &State, entry: &Entry) -> Option<Finding> {
        let since = match &entry.event {
            Event::Changed(pod) if pod.pod()?.started => {
                self.started.entry(pod.uid.clone()).or_insert((state.entry(), pod.revision));
                return None;
            }
            Event::Gone(pod) if pod.pod().is_some() && state.known(&pod.uid)?.group.is_some() => {
                self.pod_gone_at = Some(entry.at);
                return None;
            }
            Event::Step { index, .. } => {
                self.time_return(&state.script, *index, entry.at);
                let waited = matches!(state.earlier_actions().last()?, Action::WaitForRemovedPods);
                let absent = |member: &Member| state.live(&member.pod).is_none() && !member.claims.is_empty();
                let mut resized = state.observed.members.current().filter(|it| state.pending.resizes(it.group));
                self.unclear |= waited && state.observed.members.removed.is_empty() && resized.any(absent);
                return None;
            }
            Event::WatchesSynced { since } => *since,
            _ => return None,
        };
        if promises(state, profile::Volumes::Retain) {
            let (claim, member, removed) =
                retired(state).find(|(claim, ..)| claim.terminating || state.gone(&claim.uid).is_some())?;
            let (name, pvc) = (&member.name, &claim.now);
            let message = format!("{pvc} of the removed member {name} was deleted, though volumes are to be retained");
            let symptom = Symptom::Deleted(claim.uid.clone());
            return (!state.pending.opaque).then(|| Finding::new(message, [removed, claim.entry]).with(symptom));
        }
        // The pod got the old claim only if that claim outlived the pod's start, whatever order the watches had.
        let outlived = |claim: &Tracked, (entry, revision): (usize, u64)| match state.gone(&claim.uid) {
            None => entry < since,
            Some(gone) => state.cluster.one_etcd && revision < gone.revision,
        };
        let reuses = self.candidates(state).filter(|(claim, .., started)| outlived(claim, *started));
        let (claim, member, pod, (started, _)) = reuses.min_by_key(|(.., started)| started.0)?;
        let evidence = state.known(&member.pod).map(|old| old.entry).into_iter().chain([claim.born, pod.born, started]);
        let symptom =
            Symptom::StaleClaim { claim: claim.uid.clone(), old_pod: member.pod.clone(), pod: pod.uid.clone() };
        let (pod, pvc) = (&pod.now, &claim.now);
        let message =
            format!("the re-created {pod} mounted the stale {pvc}, a PVC that must not be reused after a scale-down");
        Some(Finding::new(message, evidence).with(symptom))
    }

    fn assess(&self, state: &State) -> Assessment {
        let needs_sync = self.candidates(state).any(|(claim, ..)| state.live(&claim.uid).is_some());
        Assessment { needs_sync, doubt: self.doubt(state), ..Assessment::of(leftovers(state)) }
    }
}

#[cfg(test)]
mod tests {
    use crate::history::Event;
    use serde_json::json;

    use super::super::story::Story;
    use crate::case::Action;

    fn shrunk(policy: &str) -> Story {
        let mut story = Story::settled(3, &format!("promises: {{volumesOnScaleDown: {policy}}}"));
        story.scale(2).set("db", 2).remove("db-2");
        story
    }

    #[test]
    fn accepts_a_fresh_claim_however_late_the_old_one_goes() {
        shrunk("delete").scale(3).destroy("data-db-2").set("db", 3).pod("db-2").settle().assert_passes();
    }

    #[test]
    fn rejects_a_stale_claim_that_is_mounted_again() {
        for policy in ["delete", "replace"] {
            shrunk(policy)
                .scale(3)
                .set("db", 3)
                .pod("db-2")
                .drain()
                .assert_breaks("volumes", "pod db-2 mounted the stale claim data-db-2");
        }
    }

    #[test]
    fn rejects_a_reuse_that_is_over_before_anyone_looks() {
        let mut story = shrunk("delete");
        story.scale(3).set("db", 3).pod("db-2").remove("db-2").destroy("data-db-2").pod("db-2").settle();
        story.assert_breaks("volumes", "mounted the stale");
    }

    #[test]
    fn a_claim_that_members_share_hides_nothing_and_is_not_theirs_to_lose() {
        let mut story = Story::settled(2, "promises: {volumesOnScaleDown: delete}");
        story.edit("shared", json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim"}));
        for pod in ["db-0", "db-1"] {
            let volumes =
                ["shared".into(), format!("data-{pod}")].map(|it| json!({"persistentVolumeClaim": {"claimName": it}}));
            story.edit(pod, json!({"spec": {"volumes": volumes}}));
        }
        story.scale(1).set("db", 1).remove("db-1");
        story.clone().destroy("data-db-1").settle().assert_passes();
        story.scale(2).set("db", 2).pod("db-1").drain().assert_breaks("volumes", "stale claim data-db-1");
    }

    #[test]
    fn it_does_not_hold_if_nobody_is_known_to_have_left() {
        let mut story = Story::created(2, "promises: {volumesOnScaleDown: delete}");
        story
            .bare_pod("a")
            .bare_pod("b")
            .settle()
            .scale(1)
            .unready("a")
            .destroy("b")
            .step(Action::WaitForRemovedPods, &[]);
        let judgement = story.scale(2).bare_pod("a").bare_pod("b").settle().finish().judgement();
        assert!(judgement.reason.unwrap().contains("unclear which members had left"));
    }

    #[test]
    fn a_scale_up_that_came_late_proves_nothing_but_a_reuse() {
        let returned = |policy: &str, pause: u64| {
            let mut story = Story::settled(3, &format!("promises: {{volumesOnScaleDown: {policy}}}"));
            story.scale(2).step(Action::WaitForRemovedPods, &[]).wait(60_000).set("db", 2).remove("db-2");
            let pod_gone_at = story.history.entries.last().unwrap().at;
            story.wait(1000).job_pod("job").remove("job").scale(3).settling();
            story.history.entries.last_mut().unwrap().at = pod_gone_at + pause;
            story
        };
        returned("delete", 3000).destroy("data-db-2").set("db", 3).pod("db-2").settle().assert_passes();
        let mut late = returned("delete", 3001);
        late.clone().set("db", 3).pod("db-2").drain().assert_breaks("volumes", "mounted the stale");
        late.destroy("data-db-2").set("db", 3).pod("db-2").settle().finish().assert_inconclusive("came 3 s after");
        returned("retain", 4000).set("db", 3).pod("db-2").settle().assert_passes();
    }

    #[test]
    fn a_scale_up_is_late_only_if_it_was_to_follow_the_pods_of_the_last_scale_down() {
        let mut story = shrunk("replace");
        story.settle().wait(60_000);
        story.clone().scale(3).destroy("data-db-2").set("db", 3).pod("db-2").settle().assert_passes();
        story.scale(1).step(Action::WaitForRemovedPods, &[]).scale(2).settle().assert_passes();
    }

    #[test]
    fn a_lagging_claim_watch_is_no_reuse() {
        for one_etcd in [true, false] {
            let mut story = shrunk("delete");
            story.history.cluster.one_etcd = one_etcd;
            story.scale(3).destroy("data-db-2").set("db", 3).pod("db-2").delay_claims(6).settle().assert_passes();
        }
    }

    #[test]
    fn leftovers_follow_the_policy() {
        shrunk("delete").stall().assert_breaks("volumes", "never deleted: data-db-2");
        shrunk("replace").settle().assert_passes();
        shrunk("retain").settle().scale(3).set("db", 3).pod("db-2").settle().assert_passes();
        shrunk("retain").destroy("data-db-2").drain().assert_breaks("volumes", "to be retained");
    }

    #[test]
    fn a_member_whose_pod_never_left_or_merely_restarted_keeps_its_claim() {
        let settled = || Story::settled(3, "promises: {volumesOnScaleDown: delete}");
        settled().scale(2).scale(3).settle().assert_passes();
        settled()
            .scale(2)
            .set("db", 2)
            .remove("db-0")
            .drain()
            .pod("db-0")
            .remove("db-2")
            .destroy("data-db-2")
            .settle()
            .assert_passes();
    }

    #[test]
    fn a_reuse_is_suspected_at_once_and_certain_after_a_later_drain() {
        let mut story = shrunk("delete");
        assert!(!story.scale(3).set("db", 3).judge().needs().sync);
        let started = story.pod("db-2").len() - 1;
        assert!(story.judge().needs().sync);
        story.add(Event::WatchesSynced { since: started }).assert_unbroken();
        story.drain().assert_cites(&["data-db-2", "db-2", "db-2", "WatchesSynced"]);
    }

    #[test]
    fn a_pod_that_has_not_started_has_mounted_nothing() {
        let mut story = shrunk("delete");
        let pending = json!({"status": {"containerStatuses": null}});
        let last = story.scale(3).set("db", 3).pod("db-2").edit("db-2", pending).len() - 1;
        story.history.entries[last - 1].event = Event::Nudged;
        story.drain().assert_unbroken();
    }

    #[test]
    fn a_wait_for_removed_pods_leaves_no_doubt_if_it_is_clear_who_left_or_nobody_has() {
        let mut story = shrunk("delete");
        story.step(Action::WaitForRemovedPods, &[]).destroy("data-db-2").settle().assert_passes();
        let mut story = Story::settled(2, "promises: {volumesOnScaleDown: delete}");
        story.scale(1).step(Action::WaitForRemovedPods, &[]).scale(2).settle();
        story.roll().remove("db-1").step(Action::WaitForRemovedPods, &[]).settling();
        story.pod("db-1").remove("db-0").pod("db-0").settle().assert_passes();
    }

    #[test]
    fn leftovers_count_once_the_pods_are_right() {
        shrunk("delete").unready("db-0").stall().assert_breaks("converges", "not ready: db-0");
        shrunk("retain").terminate("data-db-2").drain().assert_breaks("volumes", "to be retained");
    }
}
