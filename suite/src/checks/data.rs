//! `data`: every acknowledged write can be read, within the promised durability.

use std::collections::HashSet;

use super::outages::Outages;
use super::{Assessment, Check, Finding, Scope, Symptom, converges, list, probe_failed};
use crate::case::{Action, Script};
use crate::history::{Entry, Event, ProbeName, State};
use crate::problem::Problem;
use crate::profile::VolumesOnDelete;

#[derive(Default)]
pub struct Data {
    /// Those that must be there.
    acknowledged: Vec<Write>,
    /// The entry at which the latest reading began.
    read_since: usize,
    /// The keys that the `read` probe has shown.
    shown: HashSet<String>,
    /// The `write` probe has never been seen to fail, so it might succeed whatever the application answers.
    write_is_unproved: bool,
    /// The resource has settled with a key that had to be there.
    judged: bool,
    /// When the last partition began.
    cut_at: u64,
    outages: Outages,
}

struct Write {
    key: String,
    /// The entry and the time of its acknowledgement.
    entry: usize,
    at: u64,
    /// The pod that took it, if that was not in service.
    unready: Option<String>,
    /// It is one of the last that this pod took, so a promise lets it off unless the pod takes later ones.
    in_tail: bool,
}

impl Data {
    /// Those that the latest reading answers for.
    fn owed<'a>(&'a self, state: &'a State) -> impl Iterator<Item = &'a Write> {
        let is_read = matches!(state.readings.keys, Some((_, Ok(_))));
        self.acknowledged.iter().filter(move |write| is_read && write.entry < self.read_since && !write.in_tail)
    }

    fn lost<'a>(&'a self, state: &'a State) -> Vec<&'a Write> {
        let Some((_, Ok(read))) = &state.readings.keys else { return vec![] };
        let read: HashSet<&String> = read.iter().collect();
        self.owed(state).filter(|write| !read.contains(&write.key)).collect()
    }

    fn acknowledge(&mut self, state: &State, key: &str, unready: &Option<String>, at: u64) {
        let is_cut_off = unready.as_ref().is_some_and(|pod| state.wanted.cut_off.contains(pod));
        let grace = state.script.promises.loses_cut_off_writes.filter(|_| is_cut_off);
        if grace.is_some_and(|grace| at <= self.cut_at.saturating_add(grace.millis())) {
            return;
        }
        // Kubernetes does not show when an unready pod stops taking writes, so its tail ends with the last that it took.
        let tail = state.script.promises.loses_last_writes.filter(|_| unready.is_some()).map(|tail| tail.millis());
        if let Some(tail) = tail {
            let earlier = self.acknowledged.iter_mut().filter(|write| write.unready == *unready);
            earlier.for_each(|write| write.in_tail &= write.at.saturating_add(tail) >= at);
        }
        let (key, unready) = (key.to_owned(), unready.clone());
        // A `write` step ends only once it has read its keys back.
        if matches!(state.action(), Some(Action::Write { keys }) if keys.contains(&key)) {
            self.shown.insert(key.clone());
        }
        self.acknowledged.push(Write { key, entry: state.entry(), at, unready, in_tail: tail.is_some() });
    }

    fn loss(&self, state: &State) -> Option<Finding> {
        let lost = self.lost(state);
        let first = lost.first().filter(|_| converges::pods_are_right(state))?;
        let keys = list(lost.iter().map(|write| &write.key));
        let mut message = format!("{} of {} acknowledged writes are lost: {keys}", lost.len(), self.acknowledged.len());
        if let Some((key, pod)) = lost.iter().find_map(|write| Some((&write.key, write.unready.as_ref()?))) {
            message += &format!("; pod {pod} took {key} while it was out of service");
        }
        Some(
            Finding::new(message, [first.entry, state.readings.keys.as_ref()?.0])
                .with(Symptom::LostKey(first.key.clone())),
        )
    }

    fn doubt(&self, state: &State) -> Option<Problem> {
        if let (_, Err(error)) = state.readings.keys.as_ref()? {
            return Some(probe_failed("read", error));
        }
        let lost = self.lost(state);
        if lost.is_empty() || lost.iter().any(|write| self.shown.contains(&write.key)) {
            return None;
        }
        let keys = list(lost.iter().map(|write| &write.key));
        let unproved =
            |why| Problem::new(format!("the keys {keys} cannot be read, but may never have been stored: {why}"));
        if self.shown.is_empty() {
            let cure = "put a `write` step before `keepWriting`, which proves both probes";
            return Some(unproved("the `read` probe has never shown a key").cure(cure));
        }
        let cure = "give `probes.write` an `expect` that no error matches";
        self.write_is_unproved.then(|| unproved("the `write` probe has never been seen to fail").cure(cure))
    }
}

impl Check for Data {
    fn scope(&self, script: &Script) -> Result<Scope, &'static str> {
        let writes = |action: &Action| match action {
            Action::Write { keys } => Some(!keys.is_empty()),
            action => matches!(action, Action::KeepWriting).then_some(true),
        };
        let mut writes = script.actions().filter_map(writes).peekable();
        writes.peek().ok_or("the case writes nothing")?;
        writes.any(|stores| stores).then_some(Scope::Sampled).ok_or("the profile has no `write` probe")
    }

    fn observe(&mut self, state: &State, entry: &Entry) -> Option<Finding> {
        let promises = &state.script.promises;
        if let Event::Changed(pod) = &entry.event
            && pod.serves()
            && !state.is_kept_down(pod)
        {
            self.acknowledged.retain(|write| !write.in_tail || write.unready.as_ref() != Some(&pod.name));
        }
        if matches!((&entry.event, state.action()), (Event::Step { .. }, Some(Action::Partition(_)))) {
            self.cut_at = entry.at;
        }
        if let Some(tail) = promises.loses_last_writes
            && let Some((earliest, latest)) = self.outages.observe(state, entry)
        {
            self.acknowledged.retain(|write| write.at.saturating_add(tail.millis()) < earliest || write.at > latest);
        }
        match (&entry.event, state.action()?) {
            (Event::Wrote { key, unready }, _) => self.acknowledge(state, key, unready, entry.at),
            (Event::Read { since, answer }, _) => {
                self.read_since = *since;
                self.shown.extend(answer.iter().flatten().cloned());
            }
            (Event::Trust { probe: ProbeName::Write, trusted }, _) => self.write_is_unproved = !trusted,
            (Event::Settled, _) => self.judged |= self.owed(state).count() > 0,
            (Event::Step { .. }, Action::DeleteVolume(_)) if !promises.survives_volume_loss => {
                self.acknowledged.clear()
            }
            (Event::Step { .. }, Action::Recreate { keep_volumes, .. })
                if !keep_volumes || promises.volumes_on_delete != Some(VolumesOnDelete::Retain) =>
            {
                self.acknowledged.clear();
            }
            _ => {}
        }
        None
    }

    fn assess(&self, state: &State) -> Assessment {
        let not_checked = (!self.judged).then_some("no key was acknowledged that had to survive the case's steps");
        Assessment { doubt: self.doubt(state), not_checked, ..Assessment::of(self.loss(state)) }
    }
}

#[cfg(test)]
mod tests {
    use super::super::Verdict;
    use super::super::story::Story;
    use crate::case::{Action, GroupPod};
    use crate::cluster::Actor;
    use crate::history::{Event, ProbeName};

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
        deed(&mut story).read(&[]).judge().needs().unmet.iter().any(|it| it.contains("writes are lost"))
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
    fn the_tail_counts_from_a_deletion_that_a_slow_watch_shows_late() {
        let owed = |script, age, log_is_first| {
            is_owed(script, |story| {
                if log_is_first {
                    story.wait(1500).blame_since("db-0", Actor::Shakedown, age).unready("db-0")
                } else {
                    story.wait(1500).unready("db-0").blame_since("db-0", Actor::Shakedown, age)
                }
                .pod("db-0")
            })
        };
        for log_is_first in [false, true] {
            assert_eq!([400, 600].map(|age| owed(TAIL, age, log_is_first)), [true, false]);
            assert!(owed("", 1500, log_is_first));
        }
    }

    #[test]
    fn a_deletion_lets_off_no_write_from_after_the_member_was_seen_to_go() {
        let mut story = Story::settled(1, TAIL);
        story.unready("db-0").write(&["a"]).blame_since("db-0", Actor::Shakedown, 500).pod("db-0");
        story.read(&[]).stall().assert_breaks("data", "lost: a");
    }

    /// Whether a key must be there that was written after `step`, and 1.5 s before `sign`.
    fn is_owed_between(step: fn(&mut Story) -> &mut Story, sign: fn(&mut Story) -> &mut Story) -> bool {
        let mut story = writing(TAIL);
        step(&mut story).add(wrote("a", None)).wait(1500);
        sign(&mut story).step(Action::Heal, &[]).pod("db-0").read(&["s"]);
        story.judge().needs().unmet.iter().any(|it| it.contains("writes are lost: a"))
    }

    fn struck(story: &mut Story) -> &mut Story {
        story.add(Event::Fault { step: 0, what: String::new() })
    }

    #[test]
    fn the_tail_counts_from_a_step_that_takes_a_member_down_at_once() {
        assert!(!is_owed_between(|story| story.strike("db-0"), |story| struck(story.unready("db-0"))));
        assert!(!is_owed_between(
            |story| story.step(Action::DeletePod { group: 0 }, &["db-0"]),
            |it| it.unready("db-0")
        ));
        assert!(is_owed_between(|story| story.step(Action::Drain, &["db-0"]), |story| struck(story.unready("db-0"))));
    }

    #[test]
    fn what_is_written_after_a_node_is_lost_is_owed_though_its_pod_looks_ready() {
        assert!(is_owed_between(|story| struck(story.strike("db-0")), |story| story.unready("db-0")));
    }

    #[test]
    fn an_earlier_outage_does_not_hide_a_deletion() {
        assert!(!is_owed_between(
            |it| it.unready("db-0").pod("db-0").blame("db-0", Actor::Other),
            |it| it.unready("db-0")
        ));
    }

    #[test]
    fn a_member_goes_down_once_however_often_it_is_deleted() {
        assert!(is_owed_between(
            |it| it.doom("db-0").terminate("db-0").blame("db-0", Actor::Other),
            |it| it.remove("db-0")
        ));
    }

    #[test]
    fn a_pod_that_never_served_lets_off_nothing_while_it_stops() {
        fn deleted_as_it_starts(story: &mut Story) -> &mut Story {
            let pod = serde_json::json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"labels": {"app": "db"}}});
            story.remove("db-0").edit("db-0", pod).doom("db-0").terminate("db-0")
        }
        assert!(is_owed_between(deleted_as_it_starts, |story| story.remove("db-0")));
    }

    #[test]
    fn keys_go_with_their_volumes_unless_the_profile_promises_more() {
        let lose =
            |script| is_owed(script, |story| story.step(Action::DeleteVolume(GroupPod { group: 0, last: true }), &[]));
        assert_eq!([lose(""), lose("promises: {survivesVolumeLoss: true}")], [false, true]);
        for (policy, keep_volumes, owed) in [("retain", true, true), ("retain", false, false), ("delete", true, false)]
        {
            let script = format!("promises: {{volumesOnDelete: {policy}}}");
            assert_eq!(
                is_owed(&script, |story| story.step(
                    Action::Recreate {
                        objects: vec![],
                        keep_volumes,
                        fields: Default::default(),
                        expect_effect: vec![]
                    },
                    &[]
                )),
                owed
            );
        }
    }

    #[test]
    fn a_reading_answers_only_for_keys_from_before_it_began_and_once_the_pods_are_right() {
        let mut story = Story::settled(1, "");
        let since = story.write(&["s"]).step(Action::KeepWriting, &[]).settling().len();
        story
            .add(Event::Wrote { key: "a".into(), unready: None })
            .add(Event::Read { since, answer: Ok(vec!["s".into()]) });
        story.clone().settle().assert_passes();
        story.clone().read(&["s"]).stall().assert_breaks("data", "lost: a").assert_cites(&["Wrote", "Read", "Stalled"]);
        story.scale(2).read(&[]).stall().assert_breaks("converges", "1 of 2 pods");
        Story::settled(1, "").write(&[]).assert_not_checked("data", "no `write` probe");
    }

    /// The key `s` is stored, and the background writer is at work.
    fn writing(script: &str) -> Story {
        Story::settled(1, script).write(&["s"]).wait(5_000).step(Action::KeepWriting, &[]).settling().clone()
    }

    fn wrote(key: &str, unready: Option<&str>) -> Event {
        Event::Wrote { key: key.into(), unready: unready.map(Into::into) }
    }

    #[test]
    fn with_no_key_left_to_judge_it_is_not_checked() {
        let mut story = Story::settled(1, "");
        story.write(&["a"]).step(Action::DeleteVolume(GroupPod { group: 0, last: true }), &[]);
        story.read(&[]).settle().finish().assert_not_checked("data", "no key was acknowledged");
        Story::settled(1, "").step(Action::KeepWriting, &[]).settle().finish().assert_not_checked("data", "no key");
        let checks = writing("").read(&["s"]).settle().finish().judgement().checks;
        assert_eq!(checks.iter().find(|it| it.check == "data").unwrap().status, super::super::Status::Sampled);
    }

    #[test]
    fn a_write_probe_that_never_failed_accuses_only_of_a_key_that_was_once_read() {
        let trust = |trusted| Event::Trust { probe: ProbeName::Write, trusted };
        let mut story = writing("");
        story.add(trust(false)).add(wrote("w", None));
        story.clone().read(&["s"]).stall().assert_inconclusive("`write` probe has never been seen to fail");
        story.clone().read(&["w"]).stall().assert_breaks("data", "lost: s");
        story.clone().read(&["s", "w"]).read(&["s"]).stall().assert_breaks("data", "lost: w");
        story.add(trust(true)).read(&["s"]).stall().assert_breaks("data", "lost: w");
    }

    #[test]
    fn a_read_probe_that_never_showed_a_key_accuses_nobody() {
        let mut story = Story::settled(1, "");
        story.step(Action::KeepWriting, &[]).add(wrote("w", None));
        story.read(&[]).stall().assert_inconclusive("the `read` probe has never shown a key");
    }

    #[test]
    fn an_unready_pod_owes_what_it_took_but_for_a_promised_tail() {
        let deposed = |script| {
            let mut story = writing(script);
            story.unready("db-0").add(wrote("early", Some("db-0"))).wait(2_000).add(wrote("last", Some("db-0")));
            story.wait(9_000).pod("db-0").clone()
        };
        let message = "lost: last; pod db-0 took last while it was out of service";
        deposed("").read(&["s", "early"]).stall().assert_breaks("data", message);
        deposed(TAIL).read(&["s"]).stall().assert_breaks("data", "lost: early;");
        let mut again = deposed(TAIL);
        again.unready("db-0").add(wrote("later", Some("db-0"))).pod("db-0");
        again.read(&["s", "early"]).settle().assert_passes();
    }
}
