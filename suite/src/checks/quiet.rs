//! `quiet`: a settled cluster sees no loop of writes that is faster than the operator's resync.

use std::collections::HashMap;

use super::{Assessment, Check, Finding, Scope, Symptom};
use crate::case::{Action, Script};
use crate::history::{Entry, Event, Object, State, Written};
use crate::input::Duration;

/// A healthy operator may change an object a few times in each pass.
const CHANGES_PER_RESYNC: usize = 5;
/// A loop is slow on a busy machine. It still never rests for this many milliseconds, nor for most of a resync.
const REST: u64 = 1000;

#[derive(Default)]
pub struct Quiet {
    /// When the present hold began, if the resource had settled by then.
    began: Option<u64>,
    /// For each object's kind and name: the time and the entry of each change since then.
    changes: HashMap<String, Vec<(u64, usize)>>,
    /// The same for each of the operator's writes, whether or not it changed anything.
    writes: HashMap<String, Vec<(u64, usize)>>,
}

/// The longest pause of a loop, in milliseconds.
fn rest(resync: u64) -> u64 {
    REST.min(resync * 3 / 4)
}

/// The changes since the last rest.
fn last_run(changes: &[(u64, usize)], resync: u64) -> &[(u64, usize)] {
    changes.chunk_by(|(one, _), (next, _)| next - one < rest(resync)).next_back().unwrap_or_default()
}

/// Whether the last of the changes ends two resyncs without a rest, which hold more than one pass would make.
fn is_loop(changes: &[(u64, usize)], began: u64, resync: u64) -> bool {
    let run = last_run(changes, resync);
    let (Some((first, _)), Some((last, _))) = (run.first(), run.last()) else { return false };
    let start = if first - began < rest(resync) { began } else { *first };
    run.len() > CHANGES_PER_RESYNC && last + rest(resync) >= start + 2 * resync
}

fn idles(before: &Action, action: &Action) -> bool {
    matches!((before, action), (Action::Settle { .. }, Action::Hold { resyncs: 2.., .. }))
}

fn is_heartbeat(state: &State, kind: &str, name: &str) -> bool {
    state.script.promises.heartbeats.as_ref().is_some_and(|it| it.is_match(&format!("{kind}/{name}")))
}

/// Whether the object is meant to change all the time.
fn may_keep_changing(state: &State, object: &Object) -> bool {
    is_heartbeat(state, &object.kind, &object.name) || object.is_lock() || object.is_event()
}

impl Quiet {
    /// Many operators write each object in every pass, and often more than once. So only one that never rests loops.
    fn write(&mut self, state: &State, write: &Written, at: u64, resync: Duration) -> Option<Finding> {
        let (Written { kind, name, .. }, began) = (write, self.began?);
        let elects = state.objects().any(|it| it.kind == *kind && it.name == *name && it.is_lock());
        if elects || is_heartbeat(state, kind, name) {
            return None;
        }
        let writes = self.writes.entry(format!("{kind} {name}")).or_default();
        writes.push((at.max(writes.last().map_or(began, |(at, _)| *at)), state.entry()));
        let run = last_run(writes, resync.millis());
        let message = format!(
            "the resource was idle, but the operator wrote {kind} {name} {} times without a rest, for two resyncs of {resync}",
            run.len()
        );
        let found = is_loop(writes, began, resync.millis())
            .then(|| Finding::new(message, run.iter().take(3).map(|it| it.1)))?;
        let object = state.objects().find(|it| it.kind == *kind && it.name == *name);
        Some(found.with(object.and_then(|it| self.symptom(it))))
    }

    /// None for a loop of writes that change nothing, which kubectl cannot see.
    fn symptom(&self, object: &Object) -> Option<Symptom> {
        let most = 2 * CHANGES_PER_RESYNC;
        (self.changes.get(&object.to_string())?.len() > CHANGES_PER_RESYNC)
            .then(|| Symptom::Loop { uid: object.uid.clone(), most })
    }
}

impl Check for Quiet {
    fn scope(&self, script: &Script) -> Result<Scope, &'static str> {
        let idle = script.steps.windows(2).any(|pair| idles(&pair[0].action, &pair[1].action));
        idle.then_some(Scope::EveryChange).ok_or("the case never holds a settled resource for two resyncs")
    }

    fn observe(&mut self, state: &State, entry: &Entry) -> Option<Finding> {
        match (&entry.event, state.action()?) {
            (Event::Step { .. }, action) => {
                let idle = idles(state.earlier_actions().last()?, action) && !state.is_neighbour_broken();
                *self = Self { began: idle.then_some(entry.at), ..Self::default() };
                None
            }
            (Event::Changed(object), Action::Hold { resync, .. }) if !may_keep_changing(state, object) => {
                let (began, changes) = (self.began?, self.changes.entry(object.to_string()).or_default());
                changes.push((entry.at.max(changes.last().map_or(began, |(at, _)| *at)), state.entry()));
                let period = |at: u64| at.saturating_sub(began) / resync.millis().max(1);
                let within = |wanted| changes.iter().filter(move |(at, _)| period(*at) == wanted).map(|(_, it)| *it);
                let (before, now) = (within(period(entry.at).checked_sub(1)?), within(period(entry.at)));
                let count = before.clone().count();
                let loops = count.min(now.count()) > CHANGES_PER_RESYNC || is_loop(changes, began, resync.millis());
                let message = format!(
                    "the resource was idle, but {object} changed {count} times in one resync of {resync}, and kept changing"
                );
                let found = loops.then(|| Finding::new(message, before.take(3)))?;
                Some(found.with(self.symptom(object)))
            }
            // A pass that our own nudge starts is no part of a loop, if the one before had ended.
            (Event::Nudged, Action::Hold { resync, .. }) => {
                let pause = rest(resync.millis()).min(resync.millis() / 4);
                self.writes.retain(|_, writes| writes.last().is_some_and(|(at, _)| entry.at < at + pause));
                None
            }
            (Event::Written(write), Action::Hold { resync, .. }) => self.write(state, write, entry.at, *resync),
            _ => None,
        }
    }

    fn assess(&self, state: &State) -> Assessment {
        // The start counts too: on a busy machine, a loop's first write may come only after the two resyncs.
        let changes = self.changes.values().chain(self.writes.values());
        let last_change_at = changes.filter_map(|changes| Some(changes.last()?.0)).chain(self.began).max();
        let why = "nothing changed in a loop, but only an audit log or the API proxy shows writes that change nothing";
        let not_checked = (!state.observed.sees_writes).then_some(why);
        Assessment { last_change_at, not_checked, ..Assessment::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    use crate::case::Action;
    use crate::checks::story::Story;

    fn idle(changes: [u32; 2], script: &str) -> Story {
        let mut story = Story::settled(1, script);
        story.step(Action::Hold { resyncs: 2, resync: Duration::from_millis(1000) }, &[]);
        for count in changes {
            (0..count).for_each(|beat| _ = story.edit("demo", json!({"status": {"beat": beat}})));
            story.wait(1000 - 10 * u64::from(count));
        }
        story
    }

    #[test]
    fn only_a_loop_that_lasts_is_noise() {
        idle([5, 5], "").assert_unbroken();
        idle([20, 1], "").assert_unbroken();
        idle([6, 6], "promises: {heartbeats: ^Database/}").assert_unbroken();
        idle([6, 6], "")
            .assert_breaks("quiet", "Database demo changed 6 times in one resync of 1s")
            .assert_cites(&["demo"; 4]);
    }

    #[test]
    fn a_loop_that_a_busy_machine_slows_down_is_still_one() {
        let held = |pauses: &[u64]| {
            let mut story = Story::settled(1, "");
            story.step(Action::Hold { resyncs: 2, resync: crate::input::Duration::from_millis(1000) }, &[]);
            for pause in pauses {
                story.wait(*pause - 20).drain().drain().edit("demo", serde_json::json!({"status": {"pass": pause}}));
            }
            story
        };
        held(&[300; 6]).assert_breaks("quiet", "changed 3 times in one resync").assert_cites(&["demo"; 4]);
        held(&[100, 100, 100, 1000, 100, 100]).assert_passes();
        held(&[1000; 8]).assert_passes();
        held(&[900, 800, 600, 600, 600, 600, 600]).assert_breaks("quiet", "and kept changing");
    }

    #[test]
    fn a_run_of_changes_is_restless_from_six_that_span_two_resyncs_without_a_rest() {
        let restless = |times: &[u64]| is_loop(&Vec::from_iter(times.iter().map(|at| (10_000 + at, 0))), 10_000, 1000);
        // A rest is 750 ms. The hold's start counts as a change if none came first, and so does the rest that may follow.
        assert!(restless(&[749, 800, 900, 1000, 1100, 1250]));
        assert!(!restless(&[749, 800, 900, 1000, 1100, 1249]));
        assert!(!restless(&[750, 800, 900, 1000, 1100, 1250]));
        assert!(!restless(&[749, 900, 1000, 1100, 1250]));
        assert!(restless(&[0, 1, 2, 751, 1000, 1250]));
        assert!(!restless(&[0, 1, 2, 752, 1000, 1250]));
        assert_eq!([rest(400), rest(60_000)], [300, REST]);
    }

    #[test]
    fn only_a_hold_of_two_resyncs_after_a_settle_is_judged() {
        let hold = |resyncs| Action::Hold { resyncs, resync: Duration::from_millis(1000) };
        Story::settled(1, "").step(hold(1), &[]).assert_not_checked("quiet", "never holds");
        let mut story = idle([0, 0], "");
        story.roll().step(hold(2), &[]);
        (0..40).for_each(|beat| _ = story.wait(90).edit("demo", json!({"status": {"beat": beat}})));
        story.assert_unbroken();
    }

    #[test]
    fn events_and_locks_may_change_all_the_time() {
        let mut story = idle([0, 0], "");
        let began = story.judge().needs().last_change_at.expect("the start of the hold counts");
        for beat in 0..40 {
            let lock = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {Object::LEADER_RECORD: beat}});
            story.wait(80).warn("Waiting", "still").edit("lock", lock);
        }
        story.assert_unbroken();
        assert_eq!(story.judge().needs().last_change_at, Some(began));
        let at = story.edit("demo", json!({})).history.entries.last().unwrap().at;
        assert_eq!(story.judge().needs().last_change_at, Some(at));
    }

    /// On a busy machine, two resyncs may hold too few of them to tell a loop.
    #[test]
    fn a_single_write_keeps_the_hold_going() {
        let mut story = idle([0, 0], "");
        let at = story.written("Role", "demo", false).history.entries.last().unwrap().at;
        assert_eq!(story.judge().needs().last_change_at, Some(at));
    }

    #[test]
    fn writes_that_change_nothing_are_a_loop_if_they_never_rest() {
        let held = |script, burst: u64, pause| {
            let mut story = Story::settled(1, script);
            story.step(Action::Hold { resyncs: 2, resync: Duration::from_millis(1000) }, &[]);
            for _ in 0..3000 / pause {
                (0..burst).fold(story.wait(pause), |story, _| story.written("Role", "demo", false));
            }
            story
        };
        held("", 1, 100).assert_breaks("quiet", "wrote Role demo");
        held("", 8, 1000).assert_passes();
        held("promises: {heartbeats: ^Role/}", 1, 100).assert_passes();
        held("", 0, 1000).finish().assert_not_checked("quiet", "writes that change nothing");
    }

    #[test]
    fn passes_that_our_nudges_start_are_no_loop() {
        let held = |writes| {
            let mut story = Story::settled(1, "");
            story.step(Action::Hold { resyncs: 2, resync: Duration::from_millis(1000) }, &[]);
            for _ in 0..3 {
                (0..writes).fold(story.add(Event::Nudged), |story, _| story.wait(130).written("Role", "demo", false));
                story.wait(990 - 140 * writes);
            }
            story
        };
        held(3).assert_passes();
        held(7).assert_breaks("quiet", "wrote Role demo");
    }
}
