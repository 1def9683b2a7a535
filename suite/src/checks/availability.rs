//! `availability`: under one fault or upgrade, the application refuses writes for no longer than is promised.

use super::{Assessment, Check, Finding, Scope};
use crate::case::{Action, Script};
use crate::history::{Entry, Event, State};

#[derive(Default)]
pub struct Availability {
    /// Since the resource settled, a step has done what the promise is about.
    applies: bool,
    /// The time and the entry of the first write that nobody took, unless a later one was taken.
    outage: Option<(u64, usize)>,
    judged: bool,
}

impl Check for Availability {
    fn scope(&self, script: &Script) -> Result<Scope, &'static str> {
        let has = |test: fn(&Action) -> bool| script.actions().any(test);
        let applies = has(|it| it.effects().tests_availability) && has(|it| matches!(it, Action::KeepWriting));
        Ok(if applies && script.promises.max_downtime.is_some() { Scope::Sampled } else { Scope::Unused })
    }

    fn observe(&mut self, state: &State, entry: &Entry) -> Option<Finding> {
        match entry.event {
            Event::Step { .. } => self.applies |= state.action()?.effects().tests_availability,
            // A drain settles between its nodes.
            Event::Evicting { .. } => self.applies = true,
            Event::Settled => (self.applies, self.outage) = (false, None),
            Event::Wrote { .. } => (self.judged, self.outage) = (self.judged || self.applies, None),
            Event::Unwritten { .. } if self.applies => {
                let ((since, first), most) =
                    (*self.outage.get_or_insert((entry.at, state.entry())), state.script.promises.max_downtime?);
                self.judged = true;
                let message =
                    format!("no member took a write for more than {most}, which is the promised `maxDowntime`");
                return (entry.at.saturating_sub(since) > most.millis()).then(|| Finding::new(message, [first]));
            }
            _ => {}
        }
        None
    }

    fn assess(&self, _: &State) -> Assessment {
        Assessment { not_checked: (!self.judged).then_some("no write was tried meanwhile"), ..Assessment::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::story::Story;

    #[test]
    fn only_an_unbroken_outage_counts() {
        let refused = || Event::Unwritten { why: "no".into() };
        let mut story = Story::settled(2, "promises: {maxDowntime: 5s}");
        story.step(Action::KeepWriting, &[]).step(Action::Drain, &[]).add(refused()).wait(4000);
        story
            .add(Event::Wrote { key: "a".into(), unready: None })
            .add(refused())
            .wait(4000)
            .add(refused())
            .assert_unbroken();
        story.wait(2000).add(refused()).assert_breaks("availability", "for more than 5s");
    }
}
