//! `leave-first`: a member has left the application before its pod or its volume goes for good.

use std::sync::Arc;

use super::{Assessment, Check, Finding, Scope, is_id_of, membership};
use crate::case::{Action, Script};
use crate::history::{Entry, Event, ListedMember, Member, Object, ProbeName, State};

#[derive(Default)]
pub struct LeaveFirst {
    /// Those that are not judged yet.
    removals: Vec<Removal>,
    judged: bool,
    /// The `members` probe might list whatever pod is asked.
    unproved: bool,
}

/// A member's pod or claim that has gone.
struct Removal {
    pod: Arc<Object>,
    object: Arc<Object>,
    entry: usize,
    /// Otherwise the pod may yet return, and only the list of members will tell.
    for_good: bool,
    /// Whether the first reading after it had the member, and that entry.
    listed: Option<(bool, usize)>,
}

/// The member that this event takes something from, what it takes, and whether that is known to be for good.
fn removal<'a>(state: &'a State, event: &'a Event) -> Option<(&'a Member, Arc<Object>, bool)> {
    let removed = state.observed.members.removed.iter().map(|(member, _)| member);
    let mut members = state.observed.members.current().chain(removed).filter(|it| state.pending.resizes(it.group));
    match event {
        Event::Gone(pod) if pod.pod().is_some() => {
            let member = members.find(|member| member.pod == pod.uid)?;
            let replicas = member.workload.as_ref().and_then(|uid| state.live(uid)?.replicas());
            let room = replicas.map(|replicas| replicas.max(state.wanted.sizes[member.group]));
            let for_good = member.ordinal.zip(room).is_some_and(|(ordinal, room)| ordinal >= room);
            (for_good || !has_other_cause(state, member)).then(|| (member, pod.clone(), for_good))
        }
        _ => {
            let claim = state.leaving(event).filter(|claim| !state.wanted.targets.contains_key(&claim.uid))?;
            Some((members.find(|member| member.claims.contains(&claim.uid))?, claim.now.clone(), true))
        }
    }
}

/// Whether something other than the scale-down may have taken this member's pod.
fn has_other_cause(state: &State, member: &Member) -> bool {
    let deletes = |action: &Action| action.effects().takes_members_down && !matches!(action, Action::OnPods { .. });
    let deleted = [&member.pod].into_iter().chain(&member.workload).filter_map(|uid| state.acted_on(uid)).any(deletes);
    let pending = &state.pending;
    pending.rollouts > 0 || pending.opaque || pending.was_down || pending.expanding || deleted
}

fn lists(state: &State, found: &[ListedMember], pod: &Object) -> bool {
    // A successor may have its name, or its address.
    let shared = |id: &str| state.objects().any(|it| it.pod().is_some() && it.uid != pod.uid && is_id_of(id, it));
    found.iter().any(|member| is_id_of(&member.id, pod) && !shared(&member.id))
}

impl Check for LeaveFirst {
    fn scope(&self, script: &Script) -> Result<Scope, &'static str> {
        script.promises.leaves_first.then_some(()).ok_or("the profile does not promise `leavesFirst`")?;
        script.asks_members.then_some(()).ok_or("the profile has no `members` probe")?;
        script.shrinks().then_some(Scope::Sampled).ok_or("the case removes no member")
    }

    fn observe(&mut self, state: &State, entry: &Entry) -> Option<Finding> {
        match &entry.event {
            Event::Members { since, answer: Ok(found) } => {
                for removal in self.removals.iter_mut().filter(|it| it.entry < *since && it.listed.is_none()) {
                    removal.listed = Some((lists(state, found, &removal.pod), state.entry()));
                }
            }
            Event::WatchesSynced { .. } => {
                let is_removed = |uid: &String| state.observed.members.removed.iter().any(|(it, _)| it.pod == *uid);
                self.removals.iter_mut().for_each(|removal| removal.for_good |= is_removed(&removal.pod.uid));
            }
            Event::Settled => self.removals.retain(|removal| removal.for_good),
            Event::Trust { probe: ProbeName::Members, trusted } => self.unproved = !trusted,
            event => {
                let (member, object, for_good) = removal(state, event)?;
                let pod = state.known(&member.pod)?.now.clone();
                self.removals.push(Removal { pod, object, entry: state.entry(), for_good, listed: None });
            }
        }
        let known: Vec<_> = self.removals.extract_if(.., |it| it.for_good && it.listed.is_some()).collect();
        self.judged |= !known.is_empty();
        known.into_iter().find_map(|Removal { pod, object, entry, listed, .. }| {
            let (_, reading) = listed.filter(|(listed, _)| *listed)?;
            let message =
                format!("{object} was deleted for good while the application still had {} as a member", pod.name);
            Some(Finding::new(message, [entry, reading]))
        })
    }

    fn assess(&self, _: &State) -> Assessment {
        let unseen = (!self.judged).then_some("no reading of the members followed a removal");
        let needs_members = self.removals.iter().any(|removal| removal.listed.is_none());
        let not_checked = unseen.or(self.unproved.then_some(membership::UNPROVED));
        Assessment { needs_members, not_checked, ..Assessment::default() }
    }
}

#[cfg(test)]
mod tests {
    use crate::case::{Action, GroupPod};
    use crate::checks::story::Story;
    use crate::history::{Event, ListedMember};
    use crate::profile::Role::Leader;

    fn shrinking() -> Story {
        let mut story = Story::settled(2, "{asksMembers: true, promises: {leavesFirst: true}}");
        story.scale(1).settling();
        story
    }

    #[test]
    fn a_member_that_is_still_listed_must_keep_its_pod_and_its_claim() {
        let both = ["db-0", "db-1"];
        shrinking().set("db", 1).terminate("db-1").members(&both, Leader).assert_unbroken();
        shrinking()
            .set("db", 1)
            .remove("db-1")
            .members(&both, Leader)
            .assert_breaks("leave-first", "pod db-1 was deleted for good");
        shrinking().destroy("data-db-1").members(&both, Leader).assert_breaks("leave-first", "claim data-db-1");
        shrinking().set("db", 1).remove("db-1").destroy("data-db-1").members(&both[..1], Leader).assert_unbroken();
    }

    #[test]
    fn a_pod_that_will_return_and_a_successor_are_no_ghosts() {
        let both = ["db-0", "db-1"];
        shrinking().remove("db-1").members(&both, Leader).assert_unbroken();
        shrinking()
            .set("db", 1)
            .remove("db-1")
            .scale(2)
            .set("db", 2)
            .pod("db-1")
            .members(&both, Leader)
            .assert_unbroken();
    }

    #[test]
    fn only_a_reading_that_began_after_the_loss_counts() {
        let mut story = shrinking();
        assert!(!story.judge().needs().members);
        let since = story.set("db", 1).remove("db-1").len() - 1;
        story
            .add(Event::Members { since, answer: Ok(vec![ListedMember { id: "db-1".into(), role: None }]) })
            .assert_unbroken();
        assert!(story.judge().needs().members);
        story.members(&["db-1"], Leader).assert_cites(&["db-1", "Members"]);
    }

    #[test]
    fn a_claim_may_go_if_a_step_deletes_it_and_a_group_that_does_not_shrink_is_left_aside() {
        let both = ["db-0", "db-1"];
        let lose = Action::DeleteVolume(GroupPod { group: 0, last: true });
        shrinking().step(lose, &["data-db-1"]).remove("data-db-1").members(&both, Leader).assert_unbroken();
        let mut story = shrinking();
        story.scale(2).settle().roll().set("db", 1).remove("data-db-1").members(&both, Leader).assert_unbroken();
    }

    /// Two members, `a-0` and `b-0`, of which one is to go.
    fn shrinking_with(member: fn(&mut Story, &str)) -> Story {
        let mut story = Story::created(2, "{asksMembers: true, promises: {leavesFirst: true}}");
        ["a", "b"].into_iter().for_each(|name| member(&mut story, name));
        story.settle().scale(1).settling();
        story
    }

    #[test]
    fn a_bare_pod_or_one_with_its_own_set_is_judged_once_it_is_known_not_to_return() {
        let designs: [fn(&mut Story, &str); 2] = [
            |story, name| _ = story.bare_pod(&format!("{name}-0")),
            |story, name| _ = story.set(name, 1).pod(&format!("{name}-0")),
        ];
        for (own_set, design) in [false, true].into_iter().zip(designs) {
            let mut story = shrinking_with(design);
            if own_set {
                story.remove("b");
            }
            assert!(story.remove("b-0").judge().needs().members);
            let mut hasty = story.clone();
            hasty.members(&["a-0", "b-0"], Leader).members(&["a-0"], Leader).assert_unbroken();
            hasty.drain().assert_breaks("leave-first", "pod b-0 was deleted for good");
            let checks = story.members(&["a-0"], Leader).settle().finish().judgement().checks;
            let standing = checks.iter().find(|it| it.check == "leave-first").unwrap();
            assert_eq!(standing.status, crate::checks::Status::Sampled);
        }
    }

    #[test]
    fn a_bare_pod_that_returns_or_that_a_step_deleted_is_no_removal() {
        let (story, both) = (shrinking_with(|story, name| _ = story.bare_pod(&format!("{name}-0"))), ["a-0", "b-0"]);
        let mut restarted = story.clone();
        restarted.remove("a-0").members(&both, Leader).bare_pod("a-0").drain();
        restarted.remove("b-0").members(&["a-0"], Leader).drain().assert_unbroken();
        let mut doomed = story.clone();
        doomed.doom("b-0").remove("b-0").members(&both, Leader).members(&["a-0"], Leader).settle();
        doomed.finish().assert_not_checked("leave-first", "no reading of the members followed a removal");
    }
}
