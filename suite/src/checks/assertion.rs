//! `assertion`: a case's own statements hold, or become true.

use serde_json::Value;

use super::{Check, Finding, View};
use crate::case::{Action, Assertion, Script};
use crate::history::{Entry, Event, Object, State};
use crate::input::{Expression, Vars};

#[derive(Default)]
pub struct Assertions {
    /// The `always` statements so far, each with the entry of its step.
    standing: Vec<(Expression, usize)>,
    /// The entry since which a statement about several kinds of object has looked false.
    suspect: Option<usize>,
    error: Option<String>,
}

/// The variable under which an object appears.
fn variable(state: &State, object: &Object) -> Option<&'static str> {
    match object.kind.as_str() {
        _ if state.is_resource(object) => Some("resource"),
        _ if object.replicas().is_some() => Some("workloads"),
        "Pod" => Some("pods"),
        "PersistentVolumeClaim" => Some("claims"),
        "Service" => Some("services"),
        "ConfigMap" => Some("configMaps"),
        _ => None,
    }
}

/// Whether a statement is true of what exists now.
pub fn holds(state: &State, statement: &Expression) -> Result<bool, String> {
    statement.holds(&variables(state, statement)).map_err(|error| error.message().to_owned())
}

fn symptom(state: &State, statement: &Expression, what: &str) -> String {
    format!("`{}` {what}{}", statement.source(), statement.missing_field(&variables(state, statement)))
}

fn variables(state: &State, statement: &Expression) -> Vars {
    let sizes: indexmap::IndexMap<_, _> =
        state.script.groups.iter().map(|group| &group.name).zip(&state.wanted.sizes).collect();
    let mut vars = Vars::default()
        .with("sizes", sizes)
        .with("name", &state.script.resource.name)
        .with("namespace", &state.script.namespace);
    for name in Assertion::OBJECTS.into_iter().filter(|name| statement.reads(name)) {
        let mut objects =
            state.objects().filter(|object| variable(state, object) == Some(name)).map(|object| object.value());
        vars = vars.with(
            name,
            if name == "resource" {
                objects.next().unwrap_or_else(|| serde_json::json!({}))
            } else {
                objects.collect::<Value>()
            },
        );
    }
    vars
}

impl Check for Assertions {
    fn name(&self) -> &'static str {
        "assertion"
    }

    fn view(&self, script: &Script) -> Result<View, &'static str> {
        script
            .steps
            .iter()
            .any(|step| matches!(step.action, Action::Assert(_)))
            .then_some(View::Always)
            .ok_or("the case asserts nothing")
    }

    fn observe(&mut self, state: &State, entry: &Entry) -> Option<Finding> {
        let (changed, drained) = match (&entry.event, &state.current_step()?.action) {
            (Event::Step { .. }, Action::Assert(Assertion::Always(statement))) => {
                self.standing.push((statement.clone(), state.entry()));
                (None, None)
            }
            (Event::Changed(object) | Event::Gone(object), _) => (Some(variable(state, object)?), None),
            (Event::WatchesSynced { since }, _) => (None, Some(*since)),
            _ => return None,
        };
        let suspect = self.suspect.take_if(|_| drained.is_some());
        for (statement, step) in
            self.standing.iter().filter(|(statement, _)| changed.is_none_or(|name| statement.reads(name)))
        {
            match holds(state, statement) {
                Ok(true) => {}
                Err(error) => self.error = Some(error),
                Ok(false) => {
                    // Watches of different kinds arrive in no common order, so a mix of them must be false twice:
                    // before a drain and after it.
                    let kinds = Assertion::OBJECTS.into_iter().filter(|name| statement.reads(name)).count();
                    if kinds <= 1 || suspect.zip(drained).is_some_and(|(suspect, since)| suspect < since) {
                        return Some(Finding::new(
                            symptom(state, statement, "became false"),
                            [*step].into_iter().chain(suspect),
                        ));
                    }
                    self.suspect.get_or_insert(state.entry());
                }
            }
        }
        None
    }

    fn suspects(&self, _: &State) -> bool {
        self.suspect.is_some()
    }

    fn lacks(&self, state: &State) -> Vec<Finding> {
        match state.current_step().map(|step| &step.action) {
            Some(Action::Assert(Assertion::Eventually(statement))) if holds(state, statement) == Ok(false) => {
                vec![Finding::new(symptom(state, statement, "never became true"), [state.step_entry])]
            }
            _ => vec![],
        }
    }

    fn doubt(&self, _: &State) -> Option<String> {
        self.error.clone()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::Verdict;
    use super::super::story::Story;
    use super::*;

    fn asserting(kind: fn(Expression) -> Assertion, statement: &str) -> Story {
        let mut story = Story::settled(2, "");
        story.step(Action::Assert(kind(Expression::parse(statement).unwrap())), &[]);
        story
    }

    #[test]
    fn always_is_judged_at_every_change() {
        let story = || asserting(Assertion::Always, "pods.size() >= sizes.db");
        story().settle().assert_passes();
        story().remove("db-0").pod("db-0").assert_breaks("assertion", "`pods.size() >= sizes.db` became false");
    }

    #[test]
    fn a_statement_about_two_kinds_is_not_broken_by_the_order_of_watches() {
        let story =
            || asserting(Assertion::Always, "claims.size() >= pods.size()").scale(3).set("db", 3).pod("db-2").clone();
        story().delay_claims(2).settle().assert_passes();
        story().remove("data-db-2").drain().assert_breaks("assertion", "became false");
    }

    #[test]
    fn eventually_fails_when_the_wait_is_given_up() {
        asserting(Assertion::Eventually, "pods.size() == 9")
            .add(Event::Stalled { millis: 1, timing: None })
            .assert_breaks("assertion", "never became true");
    }

    #[test]
    fn a_statement_that_cannot_be_evaluated_is_inconclusive() {
        assert_eq!(
            asserting(Assertion::Always, "pods.sighs() > 0").settle().finish().judgement().verdict,
            Verdict::Inconclusive
        );
    }

    #[test]
    fn each_variable_holds_the_objects_of_its_kind() {
        let mut story = Story::settled(1, "");
        story.edit("door", json!({"apiVersion": "v1", "kind": "Service"}));
        let state = story.edit("settings", json!({"apiVersion": "v1", "kind": "ConfigMap"})).state();
        let names = ["[resource]", "workloads", "pods", "claims", "services", "configMaps"];
        for (variable, name) in names.into_iter().zip(["demo", "db", "db-0", "data-db-0", "door", "settings"]) {
            let statement = Expression::parse(&format!("{variable}.map(it, it.metadata.name) == ['{name}']")).unwrap();
            assert_eq!(holds(&state, &statement), Ok(true), "{variable}");
        }
    }

    #[test]
    fn a_mix_of_kinds_must_be_false_before_a_drain_began_and_after_it() {
        let mut story = asserting(Assertion::Always, "claims.size() >= pods.size()");
        assert!(!story.scale(1).judge().suspects());
        let suspect = story.destroy("data-db-1").len() - 2;
        assert!(story.judge().suspects());
        story.clone().add(Event::WatchesSynced { since: suspect }).assert_unbroken();
        story.add(Event::WatchesSynced { since: suspect + 1 });
        story.assert_breaks("assertion", "became false").assert_cites(&["assert", "data-db-1", "WatchesSynced"]);
    }

    #[test]
    fn only_an_eventually_that_is_false_is_waited_for() {
        let judge = |statement| asserting(Assertion::Eventually, statement).scale(2).clone().judge();
        assert_eq!(judge("pods.sighs() > 0").unevaluable(), None);
        let judge = |statement| asserting(Assertion::Eventually, statement).judge();
        assert!(judge("pods.size() == 2").lacking().is_empty());
        assert_eq!(judge("pods.size() == 9").lacking(), ["`pods.size() == 9` never became true"]);
        assert_eq!(judge("pods.size() == 9").unevaluable(), None);
        assert!(judge("pods.sighs() > 0").unevaluable().unwrap().contains("sighs"));
    }

    #[test]
    fn a_field_that_is_not_there_is_named() {
        asserting(Assertion::Always, "resource.status.phase == 'Up'")
            .assert_breaks("assertion", "became false, as the field `phase` is missing");
        asserting(Assertion::Eventually, "pods.all(p, p.spec.nodeName != '')")
            .add(Event::Stalled { millis: 1, timing: None })
            .assert_breaks("assertion", "never became true, as the field `nodeName` is missing");
    }
}
