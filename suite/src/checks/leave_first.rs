//! `leave-first`: a member has left the application before its pod or its volume goes for good.

use std::sync::Arc;

use super::{Check, Finding, View, means};
use crate::case::Script;
use crate::history::{Entry, Event, Member, Object, State};

#[derive(Default)]
pub struct LeaveFirst {
    /// What has gone since the last reading: the member's pod, the thing itself, and that entry.
    gone: Vec<(Arc<Object>, Arc<Object>, usize)>,
}

/// The member that this event takes away for good, and what it takes.
fn removal<'a>(state: &'a State, event: &'a Event) -> Option<(&'a Member, Arc<Object>)> {
    let removed = state.roster.removed.iter().map(|(member, _)| member);
    let mut members =
        state.roster.members().chain(removed).filter(|it| state.epoch.low[it.group] < state.epoch.high[it.group]);
    match event {
        Event::Gone(pod) if pod.pod().is_some() => {
            let member = members.find(|member| member.pod == pod.uid)?;
            let room = state.live(member.workload.as_ref()?)?.replicas()?.max(state.sizes[member.group]);
            (member.ordinal? >= room).then(|| (member, pod.clone()))
        }
        _ => {
            let claim = state.leaving(event).filter(|claim| !state.targets.contains_key(&claim.uid))?;
            Some((members.find(|member| member.claims.contains(&claim.uid))?, claim.now.clone()))
        }
    }
}

impl Check for LeaveFirst {
    fn name(&self) -> &'static str {
        "leave-first"
    }

    fn view(&self, script: &Script) -> Result<View, &'static str> {
        script.promises.leaves_first.then_some(()).ok_or("the profile does not promise `leavesFirst`")?;
        script.asks_members.then_some(()).ok_or("the profile has no `members` probe")?;
        script.shrinks().then_some(View::Sampled).ok_or("the case removes no member")
    }

    fn observe(&mut self, state: &State, entry: &Entry) -> Option<Finding> {
        let Event::Members { since, answer: Ok(found) } = &entry.event else {
            let (member, object) = removal(state, &entry.event)?;
            self.gone.push((state.known(&member.pod)?.now.clone(), object, state.len - 1));
            return None;
        };
        let asked: Vec<_> = self.gone.extract_if(.., |(.., entry)| *entry < *since).collect();
        asked.into_iter().find_map(|(pod, object, entry)| {
            // A successor may have its name, or its address.
            let shared = |id: &str| state.objects().any(|it| it.pod().is_some() && it.uid != pod.uid && means(id, it));
            let listed = found.iter().any(|member| means(&member.id, &pod) && !shared(&member.id));
            let message =
                format!("{object} was deleted for good while the application still had {} as a member", pod.name);
            listed.then(|| Finding::new(message, [entry]))
        })
    }

    fn wants_members(&self) -> bool {
        !self.gone.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use crate::case::{Action, Seat};
    use crate::checks::story::Story;
    use crate::history::{Event, Found};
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
        assert!(!story.judge().wants_members());
        let since = story.set("db", 1).remove("db-1").len() - 1;
        story
            .add(Event::Members { since, answer: Ok(vec![Found { id: "db-1".into(), role: None }]) })
            .assert_unbroken();
        assert!(story.judge().wants_members());
        story.members(&["db-1"], Leader).assert_cites(&["db-1", "Members"]);
    }

    #[test]
    fn a_claim_may_go_if_a_step_deletes_it_and_a_group_that_does_not_shrink_is_left_aside() {
        let both = ["db-0", "db-1"];
        let lose = Action::DeleteVolume(Seat { group: 0, last: true });
        shrinking().step(lose, &["data-db-1"]).remove("data-db-1").members(&both, Leader).assert_unbroken();
        let mut story = shrinking();
        story.scale(2).settle().roll().set("db", 1).remove("data-db-1").members(&both, Leader).assert_unbroken();
    }
}
