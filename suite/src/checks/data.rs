//! `data`: every acknowledged write can be read, within the promised durability.

use std::collections::HashSet;

use super::{Check, Finding, View, converges, list};
use crate::case::{Action, Script};
use crate::history::{Entry, Event, State};
use crate::profile::Volumes;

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
            (Event::Wrote { key }, _) => self.acknowledged.push((key.clone(), state.len - 1, entry.at)),
            (Event::Step { .. }, Action::DeleteVolume(_)) if !promises.survives_volume_loss => {
                self.acknowledged.clear()
            }
            (Event::Step { .. }, Action::Recreate { keep_volumes, .. })
                if !keep_volumes || promises.volumes_on_delete != Some(Volumes::Retain) =>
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
        let since = story.write(&["a"]).len();
        assert_eq!(
            story.add(Event::Read { since, answer: Err("timed out".into()) }).stall().judgement().verdict,
            Verdict::Inconclusive
        );
    }
}
