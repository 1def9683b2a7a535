//! `assertion`: a case's own statements hold, or become true.

use serde_json::{Value, json};

use super::{Assessment, Check, Finding, Scope};
use crate::case::{Action, Assertion, Script};
use crate::history::{Entry, Event, State, Tracked};
use crate::input::{Expression, Vars};
use crate::problem::Problem;

#[derive(Default)]
pub struct Assertions {
    /// The `always` statements so far, each with the position and the entry of its step.
    always: Vec<(Expression, usize, usize)>,
    /// The entry since which a statement about several kinds of object has looked false.
    suspect: Option<usize>,
    error: Option<Problem>,
}

/// Whether an object appears under this variable.
fn is_among(state: &State, variable: &str, object: &Tracked) -> bool {
    match variable {
        "children" => !state.is_resource(object) && !object.is_event() && state.is_child(object),
        _ if state.is_resource(object) => variable == "resource",
        "workloads" => object.replicas().is_some(),
        "pods" => object.kind == "Pod",
        "claims" => object.kind == "PersistentVolumeClaim",
        "services" => object.kind == "Service",
        "configMaps" => object.kind == "ConfigMap",
        "events" => object.is_event(),
        _ => false,
    }
}

/// Whether the statement of the step at `index` is true of what exists now.
pub fn holds(state: &State, statement: &Expression, index: usize) -> Result<bool, Problem> {
    statement.holds(&variables(state, statement, index)).map_err(|error| Problem::new(error.message()))
}

fn message(state: &State, statement: &Expression, index: usize, what: &str) -> String {
    format!("`{}` {what}{}", statement.source(), statement.missing_field(&variables(state, statement, index)))
}

fn value<'a>(state: &State, variable: &str, objects: impl Iterator<Item = &'a Tracked>) -> Value {
    let mut objects = objects.filter(|it| is_among(state, variable, it)).map(|it| it.value());
    if variable == "resource" { objects.next().unwrap_or(json!({})) } else { objects.collect() }
}

fn variables(state: &State, statement: &Expression, index: usize) -> Vars {
    let sizes: indexmap::IndexMap<_, _> =
        state.script.groups.iter().map(|group| &group.name).zip(&state.wanted.sizes).collect();
    let mut vars = Vars::default()
        .with("sizes", sizes)
        .with("name", &state.script.resource.name)
        .with("namespace", &state.script.namespace);
    for name in Assertion::OBJECTS.into_iter().filter(|name| statement.reads(name)) {
        vars = vars.with(name, value(state, name, state.objects()));
    }
    if statement.reads("before") {
        let earlier = state.observed.before.range(..index).next_back().map_or(&[][..], |(_, objects)| objects);
        let named = Assertion::OBJECTS.into_iter().filter(|name| statement.source().contains(name));
        vars = vars.with("before", named.map(|name| (name, value(state, name, earlier.iter()))).collect::<Value>());
    }
    vars
}

impl Check for Assertions {
    fn scope(&self, script: &Script) -> Result<Scope, &'static str> {
        Ok(Scope::EveryChange
            .only_with(script, |it| matches!(it, Action::Assert(_) | Action::Await { .. } | Action::Expect(_))))
    }

    fn observe(&mut self, state: &State, entry: &Entry) -> Option<Finding> {
        let (changed, synced) = match (&entry.event, state.action()?) {
            (Event::Step { .. }, Action::Assert(Assertion::Always(statement))) => {
                self.always.push((statement.clone(), state.step?, state.entry()));
                (None, None)
            }
            (Event::Changed(object) | Event::Gone(object), _) => (Some(state.known(&object.uid)?), None),
            (Event::Expected { wrong }, _) => return Some(Finding::new(wrong.as_ref()?, [state.step_entry])),
            (Event::WatchesSynced { since }, _) => (None, Some(*since)),
            _ => return None,
        };
        let suspect = self.suspect.take_if(|_| synced.is_some());
        for (statement, index, step) in &self.always {
            let read: Vec<_> = Assertion::OBJECTS.into_iter().filter(|name| statement.reads(name)).collect();
            if changed.is_some_and(|object| !read.iter().any(|name| is_among(state, name, object))) {
                continue;
            }
            match holds(state, statement, *index) {
                Ok(true) => {}
                Err(error) => self.error = Some(error),
                Ok(false) => {
                    // Watches of different kinds arrive in no common order, so a mix of them must be false twice:
                    // before a sync and after it.
                    let is_one_kind = read.len() <= 1 && !read.contains(&"children");
                    if is_one_kind || suspect.zip(synced).is_some_and(|(suspect, since)| suspect < since) {
                        let evidence = suspect.into_iter().chain([*step]);
                        return Some(Finding::new(message(state, statement, *index, "became false"), evidence));
                    }
                    self.suspect.get_or_insert(state.entry());
                }
            }
        }
        None
    }

    fn assess(&self, state: &State) -> Assessment {
        let index = state.step.unwrap_or_default();
        let unmet = match state.action() {
            Some(Action::Assert(Assertion::Eventually(statement))) if holds(state, statement, index) == Ok(false) => {
                vec![Finding::new(message(state, statement, index, "never became true"), [state.step_entry])]
            }
            _ => vec![],
        };
        let (is_awaited, doubt) = (matches!(state.action(), Some(Action::Assert(_))), self.error.clone());
        Assessment { unmet, is_awaited, doubt, needs_sync: self.suspect.is_some(), ..Assessment::default() }
    }
}

#[cfg(test)]
mod tests {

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
            assert_eq!(holds(&state, &statement, 0), Ok(true), "{variable}");
        }
    }

    #[test]
    fn before_is_the_state_before_the_last_step_that_acted() {
        let verdict = |statement: &str| {
            let mut story = Story::settled(1, "");
            story.scale(2).set("db", 2).pod("db-1").warn("Grown", "").settle();
            story.step(Action::Assert(Assertion::Always(Expression::parse(statement).unwrap())), &[]);
            story.scale(3).set("db", 3).pod("db-2").settle().finish().judgement().verdict
        };
        assert_eq!(verdict("before.pods.size() == 1 && before.events == [] && events.size() == 1"), Verdict::Pass);
        assert_eq!(verdict("before.children.size() == 3"), Verdict::Pass);
        assert_eq!(verdict("before.pods.size() == 2"), Verdict::Fail);
    }

    #[test]
    fn a_mix_of_kinds_must_be_false_before_a_drain_began_and_after_it() {
        let mut story = asserting(Assertion::Always, "claims.size() >= pods.size()");
        assert!(!story.scale(1).judge().needs().sync);
        let suspect = story.destroy("data-db-1").len() - 2;
        assert!(story.judge().needs().sync);
        story.clone().add(Event::WatchesSynced { since: suspect }).assert_unbroken();
        story.add(Event::WatchesSynced { since: suspect + 1 });
        story.assert_breaks("assertion", "became false").assert_cites(&["assert", "data-db-1", "WatchesSynced"]);
    }

    #[test]
    fn only_an_eventually_that_is_false_is_waited_for() {
        let judge = |statement| asserting(Assertion::Eventually, statement).scale(2).clone().judge();
        assert_eq!(judge("pods.sighs() > 0").unevaluable(), None);
        let judge = |statement| asserting(Assertion::Eventually, statement).judge();
        assert!(judge("pods.size() == 2").needs().unmet.is_empty());
        assert_eq!(judge("pods.size() == 9").needs().unmet, ["`pods.size() == 9` never became true"]);
        assert_eq!(judge("pods.size() == 9").unevaluable(), None);
        assert!(judge("pods.sighs() > 0").unevaluable().unwrap().message.contains("sighs"));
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
