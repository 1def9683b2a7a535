//! `data`: every acknowledged write can be read, within the promised durability.

use std::collections::HashSet;

use super::{Check, Finding, View, converges, list};
use crate::case::{Action, Script};
use crate::history::{Entry, Event, State};
use crate::profile::Remains;

#[derive(Default)]
pub struct Data {
    /// Each key that must be there, with the entry and the time of its acknowledgement.
    acknowledged: Vec<(String, usize, u64)>,
}

/// Whether a member goes down with this event, or is about to.
fn goes_down(state: &State, event: &Event, action: &Action) -> bool {
    match event {
        Event::Step { .. } => action.strikes_members(),
        Event::Changed(pod) | Event::Gone(pod) if state.known(&pod.uid).is_some_and(|pod| pod.group.is_some()) => {
            let served = state.previous.as_ref().is_some_and(|before| before.serves());
            pod.pod().is_some() && (matches!(event, Event::Gone(_)) || (served && !pod.serves()))
        }
        _ => false,
    }
}

impl Check for Data {
    fn name(&self) -> &'static str {
        "data"
    }

    fn view(&self, script: &Script) -> Result<View, &'static str> {
        let writes = |action: &Action| match action {
            Action::Write { keys } => Some(!keys.is_empty()),
            action => matches!(action, Action::KeepWriting).then_some(true),
        };
        let mut writes = script.actions().filter_map(writes).peekable();
        writes.peek().ok_or("the case writes nothing")?;
        writes.any(|stores| stores).then_some(View::Sampled).ok_or("the profile has no `write` probe")
    }

    fn observe(&mut self, state: &State, entry: &Entry) -> Option<Finding> {
        let promises = &state.script.promises;
        match (&entry.event, &state.current_step()?.action) {
            (Event::Wrote { key, .. }, _) => self.acknowledged.push((key.clone(), state.len - 1, entry.at)),
            (Event::Step { .. }, Action::DeleteVolume(_)) if !promises.survives_volume_loss => {
                self.acknowledged.clear()
            }
            (Event::Step { .. }, Action::Recreate { keep_volumes, .. })
                if !keep_volumes || promises.volumes_on_delete != Some(Remains::Retain) =>
            {
                self.acknowledged.clear();
            }
            (event, action) if goes_down(state, event, action) => {
                let tail = promises.loses_last_writes?.millis();
                self.acknowledged.retain(|(.., at)| at.saturating_add(tail) < entry.at);
            }
            _ => {}
        }
        None
    }

    fn lacks(&self, state: &State) -> Vec<Finding> {
        let Some((reading, Ok(read))) = &state.keys else { return vec![] };
        let read: HashSet<&String> = read.iter().collect();
        let lost: Vec<_> = self
            .acknowledged
            .iter()
            .filter(|(key, entry, _)| *entry < state.keys_since && !read.contains(key))
            .collect();
        if lost.is_empty() || !converges::pods_are_right(state) {
            return vec![];
        }
        let keys = list(lost.iter().map(|(key, ..)| key));
        vec![Finding::new(
            format!("{} of {} acknowledged writes are lost: {keys}", lost.len(), self.acknowledged.len()),
            [lost[0].1, *reading],
        )]
    }

    fn doubt(&self, state: &State) -> Option<String> {
        let (_, answer) = state.keys.as_ref()?;
        answer.as_ref().err().map(|error| format!("the `read` probe failed: {error}"))
    }
}

#[cfg(test)]
mod tests {
    use super::super::Verdict;
    use super::super::story::Story;
    use crate::case::{Action, Seat};
    use crate::history::Event;

    #[test]
    fn every_acknowledged_key_must_be_read() {
        Story::settled(1, "").write(&["a", "b"]).read(&["b", "a"]).settle().assert_passes();
        Story::settled(1, "")
            .write(&["a", "b"])
            .read(&["a"])
            .stall()
            .assert_breaks("data", "1 of 2 acknowledged writes are lost: b");
    }

    #[test]
    fn a_promised_tail_may_be_lost_and_no_more() {
        let mut story = Story::settled(1, "promises: {losesLastWrites: 1s}");
        story
            .write(&["old"])
            .wait(5_000)
            .write(&["last"])
            .delete_workload("db")
            .remove("db-0")
            .set("db", 1)
            .pod("db-0");
        story.clone().read(&["old"]).settle().assert_passes();
        story.read(&["last"]).stall().assert_breaks("data", "lost: old");
    }

    #[test]
    fn a_failed_read_loses_nothing() {
        let mut story = Story::settled(1, "");
        let since = story.write(&["a"]).settling().len();
        let judgement = story.add(Event::Read { since, answer: Err("timed out".into()) }).stall().judgement();
        assert_eq!(judgement.verdict, Verdict::Inconclusive);
        assert!(judgement.reason.unwrap().contains("the `read` probe failed: timed out"));
    }

    const TAIL: &str = "promises: {losesLastWrites: 1s}";

    /// Whether a key that was written just before `deed` must still be there.
    fn is_owed(script: &str, deed: impl Fn(&mut Story) -> &mut Story) -> bool {
        let mut story = Story::settled(1, script);
        story.job_pod("job").write(&["a"]);
        deed(&mut story).read(&[]).judge().lacking().iter().any(|lack| lack.contains("writes are lost"))
    }

    #[test]
    fn the_tail_is_let_off_only_when_a_member_goes_down() {
        assert!(!is_owed(TAIL, |story| story.doom("db-0")));
        assert!(!is_owed(TAIL, |story| story.unready("db-0").pod("db-0")));
        assert!(!is_owed(TAIL, |story| story.remove("db-0").pod("db-0")));
        assert!(is_owed("", |story| story.remove("db-0").pod("db-0")));
        assert!(is_owed(TAIL, |story| story.pod("db-0").remove("job")));
        assert!(is_owed(TAIL, |story| story.run().remove("db").set("db", 1).pod("db-0")));
    }

    #[test]
    fn the_tail_is_as_long_as_promised() {
        // Each entry takes 10 ms.
        assert!(!is_owed(TAIL, |story| story.wait(990).unready("db-0").pod("db-0")));
        assert!(is_owed(TAIL, |story| story.wait(991).unready("db-0").pod("db-0")));
    }

    #[test]
    fn keys_go_with_their_volumes_unless_the_profile_promises_more() {
        let lose =
            |script| is_owed(script, |story| story.step(Action::DeleteVolume(Seat { group: 0, last: true }), &[]));
        assert_eq!([lose(""), lose("promises: {survivesVolumeLoss: true}")], [false, true]);
        for (policy, keep_volumes, owed) in [("retain", true, true), ("retain", false, false), ("delete", true, false)]
        {
            let script = format!("promises: {{volumesOnDelete: {policy}}}");
            assert_eq!(
                is_owed(&script, |story| story.step(Action::Recreate { objects: vec![], keep_volumes }, &[])),
                owed
            );
        }
    }

    #[test]
    fn a_reading_answers_only_for_keys_from_before_it_began_and_once_the_pods_are_right() {
        let mut story = Story::settled(1, "");
        let since = story.step(Action::KeepWriting, &[]).settling().len();
        story.add(Event::Wrote { key: "a".into(), unready: None }).add(Event::Read { since, answer: Ok(vec![]) });
        story.clone().settle().assert_passes();
        story.clone().read(&[]).stall().assert_breaks("data", "lost: a").assert_cites(&["Wrote", "Read", "Stalled"]);
        story.scale(2).read(&[]).stall().assert_breaks("converges", "1 of 2 pods");
        Story::settled(1, "").write(&[]).assert_not_checked("data", "no `write` probe");
    }
}
