//! `operator-alive`: the operator does not exit unless we stop it.

use super::{Check, Finding, Scope, Symptom};
use crate::case::Script;
use crate::history::{Entry, Event, State};

pub struct OperatorAlive;

impl Check for OperatorAlive {
    fn scope(&self, _: &Script) -> Result<Scope, &'static str> {
        Ok(Scope::Settled)
    }

    fn observe(&mut self, _: &State, entry: &Entry) -> Option<Finding> {
        let Event::OperatorExited { how } = &entry.event else { return None };
        Some(Finding::new(format!("the operator stopped: {how}"), []).with(Symptom::OperatorExited))
    }
}

#[cfg(test)]
mod tests {
    use super::super::story::Story;
    use super::*;

    fn exit() -> Event {
        Event::OperatorExited { how: "exited with status 2".into() }
    }

    #[test]
    fn an_exit_is_a_failure_whether_or_not_the_untouched_resource_has_settled() {
        Story::settled(1, "").assert_passes();
        Story::settled(1, "").add(exit()).assert_breaks("operator-alive", "exited with status 2");
        Story::created(1, "").add(exit()).assert_breaks("operator-alive", "exited with status 2");
    }
}
