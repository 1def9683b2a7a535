//! The sequences that did not fail, summed up as the one case of a search that has found nothing.

use indexmap::IndexMap;

use super::masked;
use crate::case::{Case, Create, Step};
use crate::checks::{CheckResult, Status, Verdict};
use crate::history::Event;
use crate::report::SearchTotals;
use crate::runner::Record;

/// If so many resources in a row do not even settle untouched, the set-up is broken.
const MOST_UNSETTLED: usize = 8;

#[derive(Default)]
pub struct Outcomes {
    passed: Option<Record>,
    inconclusive: Option<Record>,
    /// For each check, the furthest that it got in a sequence that passed.
    checks: IndexMap<String, CheckResult>,
    /// Why sequences were inconclusive: the first wording of each reason, and how many had it.
    reasons: IndexMap<String, (String, usize)>,
    unsettled: usize,
}

impl Outcomes {
    pub fn add(&mut self, record: Record) {
        let mut entries = record.history.iter().flat_map(|history| &history.entries);
        let settled = entries.any(|entry| matches!(entry.event, Event::Settled));
        self.unsettled = if settled && !self.nothing_settles() { 0 } else { self.unsettled + 1 };
        if record.judgement.verdict == Verdict::Pass {
            for result in &record.judgement.checks {
                let best = self.checks.entry(result.check.clone()).or_insert_with(|| result.clone());
                if best.status == Status::NotChecked {
                    best.clone_from(result);
                }
            }
            self.passed = Some(record);
        } else if record.judgement.verdict == Verdict::Inconclusive || !settled {
            let reason = record.judgement.reason.as_deref().and_then(|it| it.lines().next()).unwrap_or_default();
            self.reasons.entry(masked(reason)).or_insert((reason.to_owned(), 0)).1 += 1;
            self.inconclusive = Some(record);
        }
    }

    pub fn nothing_settles(&self) -> bool {
        self.unsettled >= MOST_UNSETTLED
    }

    /// It passes if the search ran to its end, and more sequences passed than were inconclusive.
    pub fn record(mut self, searched: &SearchTotals, interrupted: bool) -> Record {
        let doubt = match () {
            () if interrupted => Some("the search was interrupted"),
            () if self.nothing_settles() => Some("the search was given up, since no resource settled"),
            () if self.passed.is_none() || searched.passed <= searched.inconclusive => Some("too few sequences passed"),
            () => None,
        };
        let steps = vec![Step::Create(Create::default()), Step::SETTLE];
        let blank = Case::generated("explore", "No generated sequence breaks a check.", steps).expect("it is valid");
        let example = if doubt.is_some() && !interrupted { self.inconclusive.take() } else { None };
        let mut record = example.unwrap_or_else(|| {
            let known = self.passed.take().or(self.inconclusive.take());
            let (cluster, operator_version) = known.map(|it| (it.cluster, it.operator_version)).unwrap_or_default();
            let mut record = Record { cluster, operator_version, ..Record::unjudged(&blank, Verdict::Pass, "") };
            (record.judgement.checks, record.judgement.reason) = (self.checks.into_values().collect(), None);
            record
        });
        self.reasons.sort_by(|_, one, _, other| other.1.cmp(&one.1));
        let reasons = self.reasons.values().take(3).map(|(reason, count)| format!("{count} inconclusive: {reason}"));
        let cure = record.judgement.reason.iter().flat_map(|reason| reason.lines().skip(1).map(str::to_owned));
        let lines: Vec<_> =
            doubt.map(str::to_owned).into_iter().chain([searched.to_string()]).chain(reasons).chain(cure).collect();
        record.judgement.reason = Some(lines.join("\n"));
        record.judgement.verdict = if doubt.is_some() { Verdict::Inconclusive } else { Verdict::Pass };
        Record { case: blank.with_steps(record.case.spec.steps.clone()), seconds: searched.seconds, ..record }
    }
}
