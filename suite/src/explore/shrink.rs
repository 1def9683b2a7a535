//! Shrinking: takes from a failed case whatever the failure does not need, and measures how often the rest fails.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap, HashSet};

use futures::{StreamExt, future, stream};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::races::without_races;
use super::reductions::{self, Reducer, Reduction};
use super::{digest, false_alarms, planner};
use crate::case::{Action, Case, Script, Step};
use crate::runner::{Rate, Record, Runner};

/// If the smallest case fails in a smaller share of its runs, shrinking may have taken what made the failure certain.
const RELIABLE: f64 = 0.8;
/// It then starts over, and takes only what lets the case fail this often in a row.
const STRICT: u32 = 3;
/// Most failures need only their last phase or two, so to try more endings at once would mostly be waste.
const ENDINGS_AT_ONCE: usize = 2;

pub fn is_reliable(rate: Rate) -> bool {
    f64::from(rate.failed) >= RELIABLE * f64::from(rate.runs)
}

/// The steps, the members summed over them, and the length of the text.
type Weight = (usize, u32, usize);

/// A valid case.
#[derive(Clone)]
struct Candidate {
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
        let steps = self.case.steps().iter().filter(|step| !step.is_settle()).count();
        let members = self.script.steps.iter().flat_map(|step| &step.sizes).sum();
        // A deletion in the background is the plainer, though its word is as long.
        let foreground = self.script.actions().filter(|it| matches!(it, Action::DeleteResource { foreground: true }));
        (steps, members, self.case.value["steps"].to_string().len() + foreground.count())
    }
}

pub struct Shrinker<'a> {
    runner: &'a Runner,
    /// The check that must go on failing.
    check: String,
    original: Case,
    /// The risks of a false alarm that the case had from the start, which are its author's choice.
    tolerated: BTreeSet<&'static str>,
    /// Whether candidates go through [`without_races`].
    removes_races: Cell<bool>,
    /// For each candidate that has run: how often it failed, or `None` once it did not.
    outcomes: RefCell<HashMap<u64, Option<u32>>>,
    /// The run of the lightest candidate that has failed, with its weight and its key.
    best_run: RefCell<Option<(Weight, u64, Record)>>,
    say: &'a dyn Fn(String),
}

impl<'a> Shrinker<'a> {
    /// The run that shows the failure in the fewest steps, with its rate in `runs` more. `finish` gives the case its
    /// last form. If no further run fails, this returns `failed`: with no rate if the runner was stopped.
    pub async fn shrink(
        runner: &'a Runner,
        failed: Record,
        runs: u32,
        finish: &dyn Fn(&Case, &Script) -> Case,
        say: &'a dyn Fn(String),
    ) -> Record {
        let violation = failed.judgement.violations.first();
        let (Some(violation), Some(script)) = (violation, planner(runner)(&failed.case)) else { return failed };
        let (check, original, tolerated) = (violation.check.clone(), failed.case.clone(), false_alarms::risks(&script));
        let (outcomes, best_run) = Default::default();
        let shrinker = Self { runner, check, original, tolerated, removes_races: true.into(), outcomes, best_run, say };
        // What comes after the phase in which the check broke cannot matter.
        let steps = failed.case.spec.steps.clone();
        let end = (violation.step.max(2)..steps.len()).find(|&end| steps[end - 1].is_settle());
        let cut = failed.case.with_steps(steps[..end.unwrap_or(steps.len())].to_vec());
        let plain = reductions::plain(&cut, &script, &runner.profile.spec.groups);

        let (mut best, mut rated) = (None::<Record>, HashMap::new());
        for in_a_row in [1, STRICT] {
            let whole = shrinker.candidate(plain.clone()).or_else(|| shrinker.candidate(steps.clone()));
            let Some(whole) = whole else { return failed };
            let least = shrinker.descend(whole, in_a_row).await;
            if rated.contains_key(&least.key()) || runner.is_stopped() {
                break;
            }
            let (rate, again) = shrinker.rate(&finish(&least.case, &least.script), runs).await;
            rated.insert(least.key(), rate.runs);
            // Between two cases that both fail only now and then, the smaller is the better.
            if is_reliable(Rate { runs, ..rate }) {
                return again.unwrap_or(failed);
            }
            best = best.or(again);
            // A failure that has not come once may need the race.
            shrinker.removes_races.set(best.is_some() || shrinker.best_run.borrow().is_some());
        }
        // A failure that came again only while shrinking is rare, or there was no time to measure it. It is still one.
        let seen = |(_, key, record): (_, u64, Record)| {
            let case = finish(&record.case, &record.history.as_ref()?.script);
            Some(Record { case, rate: Some(Rate { failed: 1, runs: 1 + rated.get(&key).unwrap_or(&0) }), ..record })
        };
        let never = (!runner.is_stopped()).then_some(Rate { failed: 0, runs });
        best.or_else(|| seen(shrinker.best_run.take()?)).unwrap_or(Record { rate: never, ..failed })
    }

    fn fails(&self, record: &Record) -> bool {
        record.judgement.violations.iter().any(|violation| violation.check == self.check)
    }

    /// The steps as a valid case with no new risk of a false alarm. It ends in `settle`, unless that needs a `heal`.
    fn candidate(&self, mut steps: Vec<Step>) -> Option<Candidate> {
        steps.dedup_by(|one, other| one.is_settle() && one == other);
        let build = |steps: Vec<Step>| {
            let case = self.original.with_steps(steps);
            let script = planner(self.runner)(&case)?;
            false_alarms::risks(&script).is_subset(&self.tolerated).then_some(Candidate { case, script })
        };
        let build_reliable = |steps: Vec<Step>| {
            let reliable = Some(without_races(&steps)).filter(|it| self.removes_races.get() && *it != steps);
            reliable.and_then(build).or_else(|| build(steps))
        };
        let open = steps.split_last().filter(|(last, rest)| last.is_settle() && rest.len() > 1);
        let open = open.map(|(_, rest)| rest.to_vec());
        build_reliable(steps).or_else(|| build_reliable(open?))
    }

    async fn descend(&self, whole: Candidate, in_a_row: u32) -> Candidate {
        let mut best = self.shortest_ending(&whole, in_a_row).await.unwrap_or(whole);
        while let Some(smaller) = self.reduce(&best, in_a_row).await {
            best = smaller;
        }
        best
    }

    /// The valid ones among the reductions of `from` that `choose` gives, each once.
    fn options(
        &self,
        from: &Candidate,
        choose: impl FnOnce(Reducer<'_>) -> Vec<Reduction>,
    ) -> Vec<(Reduction, Candidate)> {
        (self.say)(format!("shrinking a failure of {}: {} steps", self.check, from.case.steps().len()));
        let reducer = Reducer { case: &from.case, script: &from.script, groups: &self.runner.profile.spec.groups };
        let mut seen = HashSet::new();
        (choose(reducer).into_iter())
            .filter_map(|reduction| self.candidate(reduction.steps()).map(|candidate| (reduction, candidate)))
            .filter(|(_, candidate)| candidate.weight() < from.weight() && seen.insert(candidate.key()))
            .collect()
    }

    async fn shortest_ending(&self, whole: &Candidate, in_a_row: u32) -> Option<Candidate> {
        let found = CancellationToken::new();
        let trial = async |(_, ending)| self.keeps_failing(&ending, in_a_row, &found).await.then_some(ending);
        let trials = stream::iter(self.options(whole, |reducer| reducer.endings())).map(trial);
        // Every trial is awaited, since one that is cancelled still has to clean up.
        let failing = trials.buffered(ENDINGS_AT_ONCE).filter_map(future::ready).inspect(|_| found.cancel());
        failing.collect::<Vec<_>>().await.into_iter().next()
    }

    /// Tries each reduction by itself, side by side, and then at once all those that the failure survived.
    async fn reduce(&self, from: &Candidate, in_a_row: u32) -> Option<Candidate> {
        let wanted = CancellationToken::new();
        let options = self.options(from, |reducer| reducer.reductions(|it| self.candidate(it.steps()).is_some()));
        let trial = async |option: (_, _)| self.keeps_failing(&option.1, in_a_row, &wanted).await.then_some(option);
        let trials = stream::iter(options).map(trial).buffer_unordered(self.runner.jobs);
        let mut harmless: Vec<(Reduction, Candidate)> = trials.filter_map(future::ready).collect().await;
        harmless.sort_by_cached_key(|(_, candidate)| (candidate.weight(), candidate.key()));
        let (lightest, others) = harmless.split_first()?;
        let (_, together) = others.iter().fold(lightest.clone(), |(so_far, candidate), (next, _)| {
            let both = so_far.and(next, from.case.steps()).and_then(|both| Some((self.candidate(both.steps())?, both)));
            match both {
                Some((smaller, both)) if smaller.weight() < candidate.weight() => (both, smaller),
                _ => (so_far, candidate),
            }
        });
        Some(if self.keeps_failing(&together, in_a_row, &wanted).await { together } else { lightest.1.clone() })
    }

    /// False too if it was cancelled before that was known.
    async fn keeps_failing(&self, candidate: &Candidate, times: u32, cancel: &CancellationToken) -> bool {
        let key = candidate.key();
        loop {
            let known = self.outcomes.borrow().get(&key).copied().unwrap_or(Some(0));
            let Some(failures) = known.filter(|failures| *failures < times) else { return known.is_some() };
            let record = self.runner.attempt(&candidate.case, cancel).await;
            let failed = self.fails(&record);
            if failed && self.best_run.borrow().as_ref().is_none_or(|(weight, ..)| candidate.weight() < *weight) {
                self.best_run.replace(Some((candidate.weight(), key, record)));
            }
            if !failed && (cancel.is_cancelled() || self.runner.is_stopped()) {
                return false;
            }
            self.outcomes.borrow_mut().insert(key, failed.then_some(failures + 1));
        }
    }

    /// How many of `runs` fail, and one that did.
    async fn rate(&self, case: &Case, runs: u32) -> (Rate, Option<Record>) {
        (self.say)(format!("running {} again", case.name()));
        let wanted = CancellationToken::new();
        let mut records =
            stream::iter(0..runs).map(|_| self.runner.attempt(case, &wanted)).buffer_unordered(self.runner.jobs);
        let (mut first, mut rate) = (None, Rate { failed: 0, runs: 0 });
        while let Some(record) = records.next().await {
            let failed = self.fails(&record);
            rate.runs += u32::from(failed || !self.runner.is_stopped());
            rate.failed += u32::from(failed);
            first = first.take().or(failed.then_some(record));
        }
        (rate, first.map(|record| Record { rate: Some(rate), ..record }))
    }
}
