//! `one-leader`: no shard has two writers, and once settled each has one.

use std::collections::{BTreeMap, BTreeSet};

use super::{Assessment, Check, Finding, Scope, converges, list, probe_failed};
use crate::case::{Action, Script};
use crate::history::{Entry, Event, ProbeName, ShardRole, State};
use crate::problem::Problem;

/// The pods that take writes, by shard.
type Writers = BTreeMap<String, BTreeSet<String>>;

#[derive(Default)]
pub struct OneLeader {
    /// The last reading, and its entry.
    last: (Writers, usize),
    /// The shards that there were when the resource last settled.
    shards: Vec<String>,
    /// The probe might call every pod a leader.
    unproved: bool,
    /// Two leaders that it showed meanwhile.
    withheld: Option<Finding>,
    /// The resource has settled with a reading.
    judged: bool,
    /// The pods that a partition has taken out of service since the resource settled.
    cut_off: BTreeMap<String, Rivalry>,
}

/// A leader that is cut off may believe in itself for a while and do no harm, since it can commit nothing.
#[derive(Default)]
struct Rivalry {
    /// When a reading first showed it beside another leader.
    since: Option<u64>,
    /// The entry of a write that it has acknowledged since.
    wrote: Option<usize>,
}

/// With no background writer to tell, such a leader counts after this many milliseconds.
const TIME_TO_STEP_DOWN: u64 = 10_000;

const UNPROVED: &str = "the `leaders` probe was never seen to say that a pod does not lead";

/// Whether settling needs a reading now. Asking every pod is slow, so an undisturbed case needs only two: one that
/// proves the probe on the untouched resource, and one at its end.
pub fn awaits_leaders(state: &State) -> bool {
    let last = state.wanted.refused || state.step.is_some_and(|step| state.script.concludes(step));
    state.script.asks_leaders
        && state.runs()
        && (!state.baseline_settled || last || state.script.actions().any(|action| action.effects().takes_members_down))
}

fn writers(roles: &[ShardRole]) -> Writers {
    let mut writers = Writers::new();
    for role in roles {
        writers.entry(role.shard.clone()).or_default().extend(role.writes.then(|| role.pod.clone()));
    }
    writers
}

fn title(shard: &str) -> String {
    if shard.is_empty() { "the application".into() } else { format!("shard {shard}") }
}

impl OneLeader {
    fn unmet(&self, state: &State) -> Vec<Finding> {
        let Some((reading, Ok(roles))) = &state.readings.leaders else { return vec![] };
        let mut writers = writers(roles);
        match state.action() {
            Some(Action::WaitForFailover) => {
                self.shards.iter().for_each(|shard| _ = writers.entry(shard.clone()).or_default());
                // The fault may not have struck yet.
                writers.values_mut().for_each(|pods| pods.retain(|pod| !state.wanted.kept_down.contains(pod)));
            }
            _ if converges::pods_are_right(state) => writers.extend(roles.is_empty().then(Default::default)),
            _ => return vec![],
        }
        let wrong = writers.iter().filter(|(_, pods)| pods.len() != 1).map(|(shard, pods)| match pods.len() {
            0 => format!("{} has no leader", title(shard)),
            count => format!("{} has {count} leaders: {}", title(shard), list(pods)),
        });
        wrong.map(|message| Finding::new(message, [*reading])).collect()
    }

    fn doubt(&self, state: &State, unmet: &[Finding]) -> Option<Problem> {
        let roles = match state.readings.leaders.as_ref().map(|(_, answer)| answer) {
            Some(Err(error)) if state.baseline_settled => return Some(probe_failed("leaders", error)),
            Some(Err(error)) => return Some(probe_failed("leaders", error).cure("correct `probes.leaders`")),
            Some(Ok(roles)) => roles.as_slice(),
            None => &[],
        };
        let several = self.unproved && writers(roles).values().any(|pods| pods.len() > 1);
        let message = &unmet.first().filter(|_| several || !state.baseline_settled).or(self.withheld.as_ref())?.message;
        let problem = Problem::new(match state.baseline_settled {
            true => format!("{message}, but {UNPROVED}"),
            false => format!("on the untouched resource, the `leaders` probe says that {message}"),
        });
        Some(problem.cure("correct `probes.leaders`; if each shard has a leader, make `find` capture the shard"))
    }
}

impl Check for OneLeader {
    fn scope(&self, script: &Script) -> Result<Scope, &'static str> {
        script.asks_leaders.then_some(Scope::Sampled).ok_or("the profile has no `leaders` probe")
    }

    fn observe(&mut self, state: &State, entry: &Entry) -> Option<Finding> {
        match &entry.event {
            Event::Step { .. } => {
                for pod in state.wanted.cut_off.intersection(&state.wanted.kept_down) {
                    self.cut_off.entry(pod.clone()).or_default();
                }
                None
            }
            Event::Wrote { unready: Some(pod), .. } => {
                let rivalry = self.cut_off.get_mut(pod).filter(|it| it.since.is_some())?;
                rivalry.wrote.get_or_insert(state.entry());
                None
            }
            Event::Settled => {
                self.cut_off.clear();
                self.shards = self.last.0.keys().cloned().collect();
                self.judged |= matches!(state.readings.leaders, Some((_, Ok(_))));
                None
            }
            Event::Trust { probe: ProbeName::Leaders, trusted } => {
                self.unproved = !trusted;
                self.withheld.take_if(|_| *trusted)
            }
            // One reading may straddle a hand-over. Two that do not overlap cannot both.
            Event::Leaders { since, answer: Ok(roles) } => {
                let (before, earlier) = std::mem::replace(&mut self.last, (writers(roles), state.entry()));
                for (pod, rivalry) in &mut self.cut_off {
                    let has_rival = self.last.0.values().any(|pods| pods.len() > 1 && pods.contains(pod));
                    rivalry.since = rivalry.since.or(has_rival.then_some(entry.at));
                }
                let counts = |pod: &&String| {
                    let is_overdue = |since: u64| !state.is_writing() && entry.at >= since + TIME_TO_STEP_DOWN;
                    self.cut_off.get(*pod).is_none_or(|it| it.wrote.is_some() || it.since.is_some_and(is_overdue))
                };
                let found = self.last.0.iter().filter(|_| earlier < *since).find_map(|(shard, pods)| {
                    let twice: Vec<_> = pods.intersection(before.get(shard)?).filter(counts).collect();
                    let writes = twice.iter().filter_map(|pod| self.cut_off.get(*pod)?.wrote);
                    let message = format!("{} had {} leaders at once: {}", title(shard), twice.len(), list(&twice));
                    (twice.len() > 1).then(|| Finding::new(message, writes.chain([earlier])))
                });
                if self.unproved && state.baseline_settled && self.withheld.is_none() {
                    self.withheld.clone_from(&found);
                }
                found.filter(|_| !self.unproved)
            }
            _ => None,
        }
    }

    fn assess(&self, state: &State) -> Assessment {
        let unread = (!self.judged).then_some("the leaders were never read");
        let not_checked = unread.or(self.unproved.then_some(UNPROVED));
        let (unmet, is_awaited) = (self.unmet(state), matches!(state.action(), Some(Action::WaitForFailover)));
        Assessment { doubt: self.doubt(state, &unmet), unmet, is_awaited, not_checked, ..Assessment::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::awaits_leaders;
    use crate::case::Action;
    use crate::case::{GroupPod, Party, PlannedPartition};
    use crate::checks::story::Story;
    use crate::history::{Event, ProbeName, ShardRole};
    use crate::profile::Change;

    /// A reading in which these pods take writes, and `db-2` follows.
    fn read<'a>(story: &'a mut Story, leaders: &[&str]) -> &'a mut Story {
        let role = |pod: &str| ShardRole { shard: "a".into(), pod: pod.into(), writes: pod != "db-2" };
        let answer = Ok(leaders.iter().copied().chain(["db-2"]).map(role).collect());
        story.add(Event::Leaders { since: story.len(), answer })
    }

    fn settled() -> Story {
        let mut story = Story::settled(3, "asksLeaders: true");
        read(&mut story, &["db-0"]).settle();
        story
    }

    #[test]
    fn two_leaders_must_be_seen_twice() {
        let mut story = settled();
        read(read(&mut story, &["db-0", "db-1"]), &["db-1"]);
        read(&mut story, &["db-0", "db-1"]).assert_unbroken();
        read(&mut story, &["db-0", "db-1"]).assert_breaks("one-leader", "shard a had 2 leaders at once: db-0, db-1");
    }

    #[test]
    fn a_shard_needs_a_leader_once_settled_and_after_a_failover() {
        read(&mut settled(), &[]).stall().assert_breaks("one-leader", "shard a has no leader");
        let mut story = settled();
        story.remove("db-0").step(Action::WaitForFailover, &[]);
        read(&mut story.clone(), &["db-1"]).add(Event::Stalled { millis: 1, timing: None }).assert_unbroken();
        read(&mut story, &[])
            .add(Event::Stalled { millis: 1, timing: None })
            .assert_breaks("one-leader", "has no leader");
    }

    #[test]
    fn readings_that_overlap_count_as_one() {
        let mut story = settled();
        let last = read(&mut story, &["db-0", "db-1"]).len() - 1;
        story.add(story.history.entries[last].event.clone()).assert_unbroken();
        let Event::Leaders { answer, .. } = story.history.entries[last].event.clone() else { unreachable!() };
        story.add(Event::Leaders { since: last + 1, answer }).assert_unbroken();
        read(&mut story, &["db-0", "db-1"]).assert_cites(&["Leaders", "Leaders"]);
    }

    #[test]
    fn a_failover_needs_a_healthy_leader_for_each_shard_that_there_was() {
        let mut story = settled();
        story.strike("db-0").step(Action::WaitForFailover, &[]);
        assert_eq!(read(&mut story, &["db-0"]).judge().needs().unmet, ["shard a has no leader"]);
        let silence = Event::Leaders { since: story.len(), answer: Ok(vec![]) };
        assert_eq!(story.add(silence).judge().needs().unmet, ["shard a has no leader"]);
    }

    #[test]
    fn leaders_are_counted_once_the_pods_are_right_and_the_probe_answers() {
        read(&mut settled(), &["db-0", "db-1"]).stall().assert_breaks("one-leader", "has 2 leaders: db-0, db-1");
        read(settled().scale(4).settling(), &[]).stall().assert_breaks("converges", "3 of 4 pods");
        let mut story = settled();
        let failure = Event::Leaders { since: story.len(), answer: Err("refused".into()) };
        story.add(failure).stall().assert_inconclusive("the `leaders` probe failed: refused");
    }

    #[test]
    fn a_reading_is_awaited_at_both_ends_and_throughout_a_case_that_strikes_members() {
        assert!(awaits_leaders(&Story::created(1, "asksLeaders: true").settling().state()));
        // Whether one is awaited in a `settle` in the middle, and in the last.
        let awaited = |script, deed: fn(&mut Story) -> &mut Story| {
            let mut story = Story::settled(1, script);
            let middle = story.roll().settling().len();
            let last = awaits_leaders(&deed(&mut story).settling().state());
            story.history.entries.truncate(middle);
            [awaits_leaders(&story.state()), last]
        };
        assert_eq!(awaited("asksLeaders: true", Story::roll), [false, true]);
        assert_eq!(awaited("asksLeaders: true", |story| story.doom("db-0")), [true, true]);
        assert_eq!(awaited("asksLeaders: true", |story| story.change(Change::Stop)), [false, false]);
        assert_eq!(awaited("", Story::roll), [false, false]);
    }

    fn trust(trusted: bool) -> Event {
        Event::Trust { probe: ProbeName::Leaders, trusted }
    }

    #[test]
    fn a_probe_that_calls_every_pod_a_leader_accuses_nobody_until_it_has_said_no() {
        let mut story = settled();
        story.add(trust(false)).clone().finish().assert_not_checked("one-leader", "never seen to say");
        read(read(&mut story, &["db-0", "db-1"]), &["db-0", "db-1"]).assert_unbroken();
        story.clone().stall().assert_inconclusive("has 2 leaders: db-0, db-1, but the `leaders` probe was never seen");
        story.add(trust(true)).assert_breaks("one-leader", "had 2 leaders at once");
    }

    #[test]
    fn everybody_or_nobody_on_the_untouched_resource_is_the_probes_mistake() {
        for (leaders, symptom) in [(&["db-0", "db-1"][..], "has 2 leaders"), (&[], "has no leader")] {
            let mut story = Story::created(3, "asksLeaders: true");
            story.set("db", 3).pod("db-0").pod("db-1").pod("db-2").settling();
            read(&mut story, leaders).stall().assert_inconclusive(symptom);
            story.assert_inconclusive("cure: correct `probes.leaders`");
        }
        Story::settled(1, "asksLeaders: true").finish().assert_not_checked("one-leader", "never read");
    }

    #[test]
    fn where_only_leaders_are_matched_no_match_is_no_leader() {
        let mut story = settled();
        story.add(Event::Leaders { since: story.len(), answer: Ok(vec![]) });
        story.stall().assert_breaks("one-leader", "the application has no leader");
    }

    #[test]
    fn a_leader_that_is_cut_off_counts_once_it_takes_a_write_beside_its_successor() {
        let both = |story: &mut Story| {
            let role = |pod: &str| ShardRole { shard: String::new(), pod: pod.into(), writes: true };
            story.add(Event::Leaders { since: story.len(), answer: Ok(vec![role("db-0"), role("db-1")]) });
        };
        let wrote = || Event::Wrote { key: "a".into(), unready: Some("db-0".into()) };
        let (pod, (direction, wait)) = (GroupPod { group: 0, last: false }, Default::default());
        let mut story = Story::settled(2, "asksLeaders: true");
        story.step(Action::KeepWriting, &[]);
        story
            .step(Action::Partition(PlannedPartition { pod, from: Party::all(), direction, wait }), &["db-0"])
            .add(wrote());
        (0..3).for_each(|_| both(story.wait(20_000)));
        story.assert_unbroken();
        both(story.add(wrote()));
        story.assert_breaks("one-leader", "2 leaders at once");
        // The case goes on until the resource has settled, to tell what was lost.
        assert!(!story.judge().decided() && story.step(Action::Heal, &[]).settle().judge().decided());
    }
}
