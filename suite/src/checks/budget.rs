//! `budget`: the operator keeps no more members down than it promises. A pod is down once it terminates, or once its
//! image is edited.

use std::collections::HashSet;

use super::{Assessment, Check, Finding, Scope, Symptom, list};
use crate::case::Script;
use crate::history::{Entry, Event, State, Tracked};

#[derive(Default)]
pub struct Budget {
    /// The pods that have been ready. One that turns unready afterwards was not taken down by the operator.
    came_up: HashSet<String>,
    /// Whether pods went while the budget applied, and while it did not.
    judged: bool,
    exempted: bool,
}

impl Check for Budget {
    fn scope(&self, script: &Script) -> Result<Scope, &'static str> {
        script.promises.max_unavailable.ok_or("the profile does not promise `maxUnavailable`")?;
        Ok(Scope::EveryChange)
    }

    fn observe(&mut self, state: &State, entry: &Entry) -> Option<Finding> {
        if let Event::Changed(pod) = &entry.event
            && pod.serves()
            && state.live(&pod.uid).is_some_and(|pod| pod.updating.is_none())
        {
            self.came_up.insert(pod.uid.clone());
        }
        let restarting = state.restarting(&entry.event).filter(|pod| self.came_up.remove(&pod.uid));
        let pod = restarting.or(state.leaving(&entry.event).filter(|pod| self.came_up.contains(&pod.uid)))?;
        let (pending, allowed) = (&state.pending, state.script.promises.max_unavailable?);
        if pending.was_down || pending.opaque || !pending.disturbed.is_empty() {
            self.exempted = true;
            return None;
        }
        self.judged = true;
        let up = |pod: &&Tracked| !pod.terminating && self.came_up.contains(&pod.uid);
        let count_up = |group: usize| state.pods(group).into_iter().filter(up).count() as u32;
        let down = |group: usize| pending.min_sizes[group].saturating_sub(count_up(group));
        let total = state.groups().map(down).fold(0, u32::saturating_add);
        if down(pod.group?) == 0 || total <= allowed {
            return None;
        }
        let members = state.observed.members.current().filter_map(|member| state.known(&member.pod));
        let is_up = |name: &String| state.objects().any(|it| it.name == *name && up(&it));
        let others: Vec<_> = members.filter(|it| it.uid != pod.uid && !is_up(&it.name)).collect();
        let message = format!(
            "{} was taken down at the same time as {}: that is {total} members down at once, and {allowed} is promised",
            pod.now,
            list(others.iter().map(|other| &other.name)),
        );
        Some(
            Finding::new(message, others.iter().take(3).map(|other| other.entry))
                .with(Symptom::TooManyDown { allowed }),
        )
    }

    fn assess(&self, _: &State) -> Assessment {
        let why = "pods were removed only after steps that may take any number down";
        Assessment { not_checked: (self.exempted && !self.judged).then_some(why), ..Assessment::default() }
    }
}

#[cfg(test)]
mod tests {
    use crate::checks::story::Story;
    use crate::history::Event;

    const ONE: &str = "promises: {maxUnavailable: 1}";

    #[test]
    fn a_terminating_pod_is_down() {
        let mut story = Story::settled(3, ONE);
        story.roll().terminate("db-2").assert_unbroken();
        story.terminate("db-1").assert_breaks("budget", "pod db-1 was taken down at the same time as db-2");
    }

    #[test]
    fn one_at_a_time_is_within_it_even_if_another_falters() {
        let mut story = Story::settled(3, ONE);
        story.roll().terminate("db-2").remove("db-2").pod("db-2").unready("db-0").terminate("db-1").assert_unbroken();
    }

    #[test]
    fn members_that_are_not_wanted_or_that_a_step_took_do_not_count() {
        Story::settled(3, ONE).scale(1).terminate("db-2").terminate("db-1").assert_unbroken();
        Story::settled(3, ONE).delete_workload("db").terminate("db-2").terminate("db-1").assert_unbroken();
    }

    #[test]
    fn it_names_those_that_are_down_and_no_others() {
        let mut story = Story::settled(4, "promises: {maxUnavailable: 2}");
        story.roll().terminate("db-3").terminate("db-2").assert_unbroken();
        story.terminate("db-1").assert_breaks("budget", "as db-2, db-3: that is 3 members down at once, and 2 is");
        story.assert_cites(&["db-3", "db-2", "db-1"]);
    }

    #[test]
    fn a_pod_that_has_never_been_ready_is_down_and_may_go() {
        let mut story = Story::settled(3, ONE);
        let last = story.roll().remove("db-2").pod("db-2").unready("db-2").len() - 1;
        story.history.entries[last - 1].event = Event::Nudged;
        story.clone().terminate("db-1").assert_breaks("budget", "as db-2");
    }

    #[test]
    fn it_does_not_bind_after_a_command_or_a_stop() {
        Story::settled(3, ONE).run().terminate("db-2").terminate("db-1").assert_unbroken();
        Story::settled(3, ONE).lapse().terminate("db-2").terminate("db-1").assert_unbroken();
    }

    #[test]
    fn a_pod_that_is_updated_in_place_is_down_until_it_has_restarted() {
        let mut story = Story::settled(2, "promises: {maxUnavailable: 1}");
        story.roll().image("db-1", "new").clone().restart("db-1").image("db-0", "new").assert_unbroken();
        story.image("db-0", "new").assert_breaks("budget", "2 members down at once");
    }

    #[test]
    fn it_is_not_checked_if_pods_went_only_while_it_rested() {
        let mut story = Story::settled(2, "promises: {maxUnavailable: 1}");
        story.run().remove("db-0").remove("db-1").pod("db-0").pod("db-1").settle().finish();
        story.assert_not_checked("budget", "any number");
    }
}
