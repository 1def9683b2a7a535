//! Tries the fields of the spec: surveys an untouched resource, and then runs the trials that the search asks for.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio_util::sync::CancellationToken;

use super::survey::Survey;
use super::{Record, Runner, Say};
use crate::case::{Action, Case};
use crate::checks::fields::FieldEffects;
use crate::checks::{CheckId, Judge, Judgement, Verdict};
use crate::fields::{FieldTable, Finding, Observation, Search, Trial, first_steps};
use crate::profile::Field;

/// Which fields are tried, and for how long.
#[derive(Clone, Default)]
pub struct FieldOptions {
    /// None stands for the whole spec.
    pub fields: Vec<Field>,
    /// This part of so many, from 1.
    pub shard: Option<(usize, usize)>,
    pub budget: Option<Duration>,
    /// Only fields that have one of Kubernetes' own types, or values in the profile.
    pub only_recognised: bool,
    pub fail_fast: bool,
}

/// What has become of the fields so far.
pub struct FieldProgress<'a> {
    pub table: &'a FieldTable,
    pub runs_left: usize,
    pub finding: Option<Record>,
}

fn observe(record: &Record) -> Observation {
    let Judgement { verdict, reason, violations, .. } = &record.judgement;
    let Some(history) = &record.history else {
        return Observation { trouble: reason.clone(), ..Observation::default() };
    };
    let judge = Judge::of(history);
    let mut effects = FieldEffects::of(judge.state());
    effects.faults.retain(|fault| violations.iter().any(|it| it.check == fault.check.name()));
    let other = violations.iter().find(|it| !CheckId::named(&it.check).is_some_and(CheckId::is_about_fields));
    let is_explained = effects.unsettled.is_some() || effects.refusal.is_some() || !violations.is_empty();
    let tells_nothing = *verdict == Verdict::Inconclusive || (*verdict == Verdict::Skipped && !is_explained);
    Observation {
        violation: other.map(|violation| (violation.clone(), judge.state().wanted.deleted.is_some())),
        trouble: reason.clone().filter(|_| tells_nothing),
        effects,
    }
}

/// Leaves out the steps after the wait in which the case failed, which it never took.
fn without_later_steps(mut record: Record) -> Record {
    let taken = record.judgement.violations.iter().map(|violation| violation.step.next_multiple_of(2)).max();
    if let (Some(history), Some(taken), Verdict::Fail) = (&mut record.history, taken, record.judgement.verdict) {
        let script = Arc::make_mut(&mut history.script);
        let recreates = |action: &Action| matches!(action, Action::Recreate { .. });
        // Whether a stall is a failure may depend on a later creation.
        if script.actions().take(taken).any(recreates)
            || record.judgement.violations[0].check != CheckId::Converges.name()
        {
            script.steps.truncate(taken);
            record.case = record.case.with_steps(record.case.steps().iter().take(taken).cloned().collect());
        }
    }
    record
}

impl Runner {
    /// Returns the record of the untouched resource, whose verdict says whether the fields could be tried, and their
    /// table. Findings go to `hear` as they come. With `named`, every case bears the name of that one.
    pub async fn try_fields(
        &self,
        named: Option<&Case>,
        options: &FieldOptions,
        hear: &(dyn Fn(FieldProgress<'_>) + Sync),
    ) -> (Record, FieldTable) {
        let (began, unwanted) = (Instant::now(), &CancellationToken::new());
        let case = |name: &str, description: &str, steps| {
            let steps = [first_steps(&self.profile.spec), steps].concat();
            let mut case = Case::generated(name, description, steps).expect("the name and the first steps are valid");
            if let Some(named) = named {
                (case.spec.name, case.spec.tags) = (named.name().into(), named.spec.tags.clone());
            }
            case.with_steps(case.steps().to_vec())
        };
        let untouched = case(
            "baseline",
            "The untouched resource settles.",
            vec![crate::case::Step::TryFields(crate::case::Empty {})],
        );
        let (mut baseline, survey) = self.survey(&untouched, options).await;
        let Some(Survey { candidates, rows, chance, sample }) = survey else {
            return (baseline, FieldTable::default());
        };
        let (mut search, mut held, mut running) =
            (Search::new(candidates, rows, chance), HashMap::new(), FuturesUnordered::new());
        let mut finding = None;
        loop {
            if options.budget.is_some_and(|budget| began.elapsed() >= budget) {
                search.end_budget();
            }
            while running.len() < self.jobs && !self.is_stopped() && !unwanted.is_cancelled() {
                let Some(trial) = search.next() else { break };
                let case = case(&trial.name(), &trial.description(), trial.steps(&sample));
                running.push(self.run_trial(trial, case, unwanted));
            }
            hear(FieldProgress {
                table: &search.table,
                runs_left: running.len() + search.queued(),
                finding: finding.take(),
            });
            let Some((trial, record)) = running.next().await else { break };
            if record.judgement.violations.is_empty() && (self.is_stopped() || unwanted.is_cancelled()) {
                continue;
            }
            let found_after = Some(began.elapsed().as_secs_f64().floor());
            match search.take(&trial, &observe(&record)) {
                Finding::None => {}
                Finding::Hold(key) => _ = held.insert(key, Record { found_after, ..record }),
                Finding::Report => {
                    if options.fail_fast && record.judgement.verdict == Verdict::Fail {
                        unwanted.cancel();
                    }
                    finding = Some(without_later_steps(Record { found_after, ..record }));
                }
            }
        }
        for record in search.finish().iter().filter_map(|key| held.remove(key)) {
            hear(FieldProgress { table: &search.table, runs_left: 0, finding: Some(without_later_steps(record)) });
        }
        baseline.judgement = match search.table.judged() {
            _ if self.is_stopped() => self.stopped(&CancellationToken::new()).await.judgement(),
            0 => unjudged(&search.table, named.is_some()),
            _ => Judgement { reason: Some(search.table.to_string()), ..baseline.judgement },
        };
        (baseline, search.table)
    }

    async fn run_trial(&self, trial: Trial, case: Case, unwanted: &CancellationToken) -> (Trial, Record) {
        // To see a resource recover takes long, and is left to the trial of the one field that broke it.
        let record = self.attempt_with(&case, unwanted, trial.candidates.len() == 1, async |_, _| {}).await;
        let fields: BTreeSet<_> = trial.candidates.iter().map(|it| it.field.to_string()).collect();
        let why = record.judgement.violations.first().map(|it| &it.message).or(record.judgement.reason.as_ref());
        tracing::info!(
            "{} in {:.0} s: {fields:?} {:?}: {why:?}",
            record.judgement.verdict,
            record.seconds,
            trial.shape
        );
        (trial, record)
    }

    /// A case with the step `tryFields`. Its first finding stands for it.
    pub(super) async fn run_field_case(&self, case: &Case, say: Say<'_>) -> Record {
        let (began, worst) = (Instant::now(), parking_lot::Mutex::new(None::<Record>));
        let hear = |FieldProgress { table, runs_left, finding }: FieldProgress<'_>| {
            say(format!("{table}; {runs_left} runs to go"));
            let mut worst = worst.lock();
            *worst = worst.take().filter(|it| it.judgement.verdict == Verdict::Fail || finding.is_none()).or(finding);
        };
        let options = FieldOptions { only_recognised: true, fail_fast: true, ..FieldOptions::default() };
        let (baseline, _) = self.try_fields(Some(case), &options, &hear).await;
        Record { seconds: began.elapsed().as_secs_f64(), found_after: None, ..worst.into_inner().unwrap_or(baseline) }
    }
}

/// For a run in which no field got a result.
fn unjudged(table: &FieldTable, may_skip: bool) -> Judgement {
    match table.0.first() {
        None if may_skip => {
            Judgement::unjudged(Verdict::Skipped, "no field of the spec has one of Kubernetes' own types")
        }
        None => Judgement::unjudged(Verdict::Inconclusive, "there is no field to try"),
        Some(row) => {
            Judgement::unjudged(Verdict::Inconclusive, format!("no field was judged; {}: {}", row.field, row.detail))
        }
    }
}
