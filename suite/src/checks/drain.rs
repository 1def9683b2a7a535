//! `drain`: every member can be evicted in the end, and the disruption budgets let no more go at once than is promised.

use std::sync::Arc;

use super::{Assessment, Check, Finding, Scope, Symptom, list};
use crate::case::{Action, Script};
use crate::history::{Entry, Event, Object, State};
use crate::profile::Change;

#[derive(Default)]
pub struct Drain {
    /// The evicted pods whose places are still empty, each with the entry of its eviction.
    down: Vec<(Arc<Object>, usize)>,
    judged: bool,
}

/// How many members may be evicted at once. `has_budget` tells whether a PodDisruptionBudget selects any.
pub fn most_evicted(script: &Script, has_budget: bool) -> Option<u32> {
    script.promises.max_evicted.or(script.promises.max_unavailable.filter(|_| has_budget))
}

/// That the drain is blocked in a way that the profile declares.
pub fn declared_block(state: &State) -> Option<Event> {
    let (_, why) = state.observed.eviction.as_ref().filter(|(uid, _)| state.live(uid).is_some())?;
    let why = why.as_ref().filter(|_| matches!(state.action(), Some(Action::Drain)))?;
    let mut denials = state.script.refusals.iter().filter(|it| it.of == Change::Drain).flat_map(|it| &it.denial);
    denials
        .any(|it| it.is_match(why))
        .then(|| Event::Skipped { why: format!("the drain is refused, as declared: {why}") })
}

fn is_replaced(state: &State, pod: &Object) -> bool {
    let Some(group) = state.known(&pod.uid).and_then(|it| it.group) else { return true };
    let serving: Vec<_> = state.pods(group).into_iter().filter(|it| it.serves()).collect();
    serving.len() >= state.wanted.sizes[group] as usize
        || serving.iter().any(|it| it.name == pod.name && it.uid != pod.uid)
}

impl Check for Drain {
    fn scope(&self, script: &Script) -> Result<Scope, &'static str> {
        Ok(Scope::EveryChange.only_with(script, |it| matches!(it, Action::Drain)))
    }

    fn observe(&mut self, state: &State, entry: &Entry) -> Option<Finding> {
        self.down.retain(|(pod, _)| !is_replaced(state, pod));
        // The watches were synced after the eviction, so whoever is still down was so when that was granted.
        let Event::Evicted { uid, has_budget } = &entry.event else { return None };
        let (pod, allowed) = (state.known(uid)?.now.clone(), most_evicted(&state.script, *has_budget)?);
        let (others, count) = (list(self.down.iter().map(|(pod, _)| &pod.name)), self.down.len() + 1);
        let guard = if *has_budget {
            "the disruption budgets let"
        } else {
            "no disruption budget selects the members, which let"
        };
        let message = format!(
            "{guard} {pod} be evicted while {others} had not come back: that is {count} at once, and {allowed} is promised"
        );
        let finding = (count > allowed as usize && count > 1).then(|| {
            Finding::new(message, self.down.iter().map(|it| it.1))
                .with(Symptom::TooManyDown { allowed: allowed.max(1) })
        });
        self.down.push((pod, state.entry()));
        self.judged = true;
        finding
    }

    fn assess(&self, state: &State) -> Assessment {
        let current = state.observed.eviction.as_ref().filter(|_| matches!(state.action(), Some(Action::Drain)));
        let unmet = current.and_then(|(uid, refusal)| {
            let (pod, why) = (state.live(uid)?, refusal.as_deref().unwrap_or("it does not go"));
            Some(
                Finding::new(
                    format!("the drain never ends, because {} cannot be evicted: {why}", pod.now),
                    [pod.entry],
                )
                .with(refusal.as_ref().map(|_| Symptom::NotEvicted)),
            )
        });
        let why = "the drain ended, but no disruption budget and no promise limits how many members go at once";
        Assessment { is_awaited: unmet.is_some(), not_checked: (!self.judged).then_some(why), ..Assessment::of(unmet) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::story::Story;

    fn draining(script: &str) -> Story {
        let mut story = Story::settled(3, script);
        story.step(Action::Drain, &["db-0", "db-1", "db-2"]);
        story
    }

    impl Story {
        fn evict(&mut self, pod: &str, has_budget: bool) -> &mut Self {
            let uid = self.uid(pod);
            self.terminate(pod).drain().add(Event::Evicted { uid, has_budget }).remove(pod)
        }

        fn refuse_eviction(&mut self, pod: &str) -> &mut Self {
            let uid = self.uid(pod);
            self.add(Event::Evicting { uid, refusal: Some("it would violate the budget".into()) })
        }
    }

    #[test]
    fn one_at_a_time_passes() {
        let mut story = draining("promises: {maxUnavailable: 1}");
        story.evict("db-0", true).pod("db-0").evict("db-1", true).pod("db-1").settle().assert_passes();
    }

    #[test]
    fn a_budget_that_lets_a_second_go_fails() {
        let mut story = draining("promises: {maxUnavailable: 1}");
        story.evict("db-0", true).pod("db-0").evict("db-1", true).evict("db-2", true);
        story.assert_breaks("drain", "let pod db-2 be evicted while db-1 had not come back");
    }

    #[test]
    fn no_budget_fails_only_if_one_is_promised() {
        let mut story = draining("promises: {maxUnavailable: 1}");
        story.evict("db-0", false).evict("db-1", false).pod("db-0").pod("db-1").settle().assert_passes();
        story.assert_not_checked("drain", "no disruption budget");
        draining("promises: {maxEvicted: 1}")
            .evict("db-0", false)
            .evict("db-1", false)
            .assert_breaks("drain", "no disruption");
    }

    #[test]
    fn a_blocked_drain_fails_unless_it_is_declared() {
        let mut story = draining("");
        assert!(declared_block(&story.refuse_eviction("db-0").state()).is_none());
        story
            .add(Event::Stalled { millis: 5000, timing: None })
            .assert_breaks("drain", "db-0 cannot be evicted: it would");
        assert!(
            declared_block(&draining("refusals: [{of: drain, denial: budget}]").refuse_eviction("db-0").state())
                .is_some()
        );
    }
}
