//! Shrinking: takes from a failed case whatever the failure does not need, and measures how often the rest fails.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};

use futures::{StreamExt, future, stream};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::file::{self, Head, word};
use super::reductions::{self, Subject};
use super::{digest, fair, planner};
use crate::case::{Case, Script};
use crate::runner::{Rate, Record, Session};

/// If the smallest case fails in a smaller share of its runs, shrinking may have taken what made the failure certain.
const RELIABLE: f64 = 0.8;
/// It then starts over, and takes only what lets the case fail this often in a row.
const STRICT: u32 = 3;

/// The steps, the members summed over them, and the length of the text.
type Weight = (usize, u32, usize);

/// A valid case.
#[derive(Clone)]
struct Candidate {
    steps: Vec<Value>,
    case: Case,
    script: Script,
}

impl Candidate {
    /// The same for two cases that do the same.
    fn key(&self) -> u64 {
        digest(&json!(self.script.steps).to_string())
    }

    /// Every reduction must lower this, so shrinking ends.
    fn weight(&self) -> Weight {
        let steps = self.steps.iter().filter(|step| word(step) != "settle").count();
        let members = self.script.steps.iter().flat_map(|step| &step.sizes).sum();
        (steps, members, json!(self.steps).to_string().len())
    }
}

/// Shrinks one failure.
pub struct Shrinker<'a> {
    session: &'a Session,
    /// The check that must go on failing.
    check: String,
    head: Head,
    /// What was unfair from the start, and so is the author's own choice.
    tolerated: BTreeSet<&'static str>,
    /// For each candidate that has run: how often it failed, or `None` once it did not.
    outcomes: RefCell<HashMap<u64, Option<u32>>>,
    /// The run of the lightest candidate that has failed, with its weight and its key.
    witness: RefCell<Option<(Weight, u64, Record)>>,
    say: &'a dyn Fn(String),
}

impl<'a> Shrinker<'a> {
    /// The run that shows the failure in the fewest steps, with its rate in `runs` more. `finish` gives the case its
    /// last form. If no further run fails, this returns `failed`: with no rate if the session was stopped.
    pub async fn shrink(
        session: &'a Session,
        failed: Record,
        runs: u32,
        finish: &dyn Fn(&Case, &Script) -> Case,
        say: &'a dyn Fn(String),
    ) -> Record {
        let violation = failed.judgement.violations.first();
        let (Some(violation), Some(script)) = (violation, planner(session)(&failed.case)) else { return failed };
        let (check, head, tolerated) = (violation.check.clone(), Head::of(&failed.case), fair::objections(&script));
        let shrinker =
            Self { session, check, head, tolerated, outcomes: RefCell::default(), witness: RefCell::default(), say };
        // What comes after the phase in which the check broke cannot matter.
        let steps = file::steps(&failed.case);
        let end = (violation.step.max(2)..steps.len()).find(|&end| word(&steps[end - 1]) == "settle");
        let cut = shrinker.head.case(&steps[..end.unwrap_or(steps.len())]).unwrap_or_else(|| failed.case.clone());
        let plain = reductions::plain(&cut, &script, &session.profile.spec.groups);
        let Some(whole) = shrinker.candidate(plain).or_else(|| shrinker.candidate(steps)) else { return failed };

        shrinker.outcomes.borrow_mut().insert(whole.key(), Some(1));
        let (mut best, mut rated) = (None::<Record>, HashMap::new());
        for in_a_row in [1, STRICT] {
            let least = shrinker.descend(whole.clone(), in_a_row).await;
            if rated.contains_key(&least.key()) || session.is_stopped() {
                break;
            }
            let (rate, again) = shrinker.rate(&finish(&least.case, &least.script), runs).await;
            rated.insert(least.key(), rate.runs);
            // Between two cases that both fail only now and then, the smaller is the better.
            if f64::from(rate.failed) >= RELIABLE * f64::from(runs) {
                return again.unwrap_or(failed);
            }
            best = best.or(again);
        }
        // A failure that came again only while shrinking is rare, or there was no time to measure it. It is still one.
        let seen = |(_, key, record): (_, u64, Record)| {
            let case = finish(&record.case, &record.history.as_ref()?.script);
            Some(Record { case, rate: Some(Rate { failed: 1, runs: 1 + rated.get(&key).unwrap_or(&0) }), ..record })
        };
        let never = (!session.is_stopped()).then_some(Rate { failed: 0, runs });
        best.or_else(|| seen(shrinker.witness.take()?)).unwrap_or(Record { rate: never, ..failed })
    }

    fn fails(&self, record: &Record) -> bool {
        record.judgement.violations.iter().any(|violation| violation.check == self.check)
    }

    /// The steps as a case, if they make a fair one. It ends in `settle`, unless that needs a `heal` first.
    fn candidate(&self, mut steps: Vec<Value>) -> Option<Candidate> {
        steps.dedup_by(|one, other| word(one) == "settle" && one == other);
        let build = |steps: Vec<Value>| {
            let case = self.head.case(&steps)?;
            let script = planner(self.session)(&case)?;
            fair::objections(&script).is_subset(&self.tolerated).then_some(Candidate { steps, case, script })
        };
        let open = steps.split_last().filter(|(last, rest)| word(last) == "settle" && rest.len() > 1);
        let open = open.map(|(_, rest)| rest.to_vec());
        build(steps).or_else(|| build(open?))
    }

    async fn descend(&self, mut best: Candidate, in_a_row: u32) -> Candidate {
        // A reduction that has made the failure go will likely do so again, so it is tried last.
        let mut spoilers = HashSet::new();
        while !self.session.is_stopped() {
            (self.say)(format!("shrinking a failure of {}: {} steps", self.check, best.steps.len()));
            match self.reduce(&best, in_a_row, &mut spoilers).await {
                Some(smaller) => best = smaller,
                None => break,
            }
        }
        best
    }

    /// The first reduction that still fails. They run side by side.
    async fn reduce(&self, from: &Candidate, in_a_row: u32, spoilers: &mut HashSet<String>) -> Option<Candidate> {
        let subject = Subject { steps: &from.steps, script: &from.script, groups: &self.session.profile.spec.groups };
        let mut reductions = subject.reductions(|steps| self.candidate(steps.to_vec()).is_some());
        reductions.sort_by_key(|(label, _)| spoilers.contains(label));
        let (found, mut seen) = (CancellationToken::new(), HashSet::new());
        let candidates = (reductions.into_iter().take_while(|_| !found.is_cancelled()))
            .filter_map(|(label, steps)| Some((label, self.candidate(steps)?)))
            .filter(|(_, candidate)| candidate.weight() < from.weight() && seen.insert(candidate.key()));
        let trial =
            async |(label, candidate)| (self.keeps_failing(&candidate, in_a_row, &found).await, label, candidate);
        // Every trial is awaited, since one that is called off still has to clean up.
        let mut trials = std::pin::pin!(stream::iter(candidates).map(trial).buffered(self.session.jobs));
        let mut smaller = None;
        while let Some((failing, label, candidate)) = trials.next().await {
            match failing {
                Some(true) if smaller.is_none() => {
                    smaller = Some(candidate);
                    found.cancel();
                }
                Some(false) => _ = spoilers.insert(label),
                _ => {}
            }
        }
        smaller
    }

    /// `None` if it was called off before that was known.
    async fn keeps_failing(&self, candidate: &Candidate, times: u32, unwanted: &CancellationToken) -> Option<bool> {
        let key = candidate.key();
        loop {
            let known = self.outcomes.borrow().get(&key).copied().unwrap_or(Some(0));
            let Some(failures) = known.filter(|failures| *failures < times) else { return Some(known.is_some()) };
            let record = self.session.attempt(&candidate.case, unwanted).await;
            let failed = self.fails(&record);
            if failed && self.witness.borrow().as_ref().is_none_or(|(weight, ..)| candidate.weight() < *weight) {
                self.witness.replace(Some((candidate.weight(), key, record)));
            }
            if !failed && (unwanted.is_cancelled() || self.session.is_stopped()) {
                return None;
            }
            self.outcomes.borrow_mut().insert(key, failed.then_some(failures + 1));
        }
    }

    /// How many of `runs` fail, and one that did.
    async fn rate(&self, case: &Case, runs: u32) -> (Rate, Option<Record>) {
        (self.say)(format!("running {} again", case.name()));
        let wanted = CancellationToken::new();
        let records =
            stream::iter(0..runs).map(|_| self.session.attempt(case, &wanted)).buffer_unordered(self.session.jobs);
        let (mut first, mut rate) = (None, Rate { failed: 0, runs: 0 });
        let count = |record: Record| {
            let failed = self.fails(&record);
            rate.runs += u32::from(failed || !self.session.is_stopped());
            rate.failed += u32::from(failed);
            first = first.take().or(failed.then_some(record));
            future::ready(())
        };
        records.for_each(count).await;
        (rate, first.map(|record| Record { rate: Some(rate), ..record }))
    }
}
