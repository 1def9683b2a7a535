//! The sequences that did not fail, summed up as the one case of a search that has found nothing.

use indexmap::IndexMap;
use serde_json::json;

use super::file::{self, Head};
use super::masked;
use crate::checks::{CheckResult, Status, Verdict};
use crate::history::Event;
use crate::report::Searched;
use crate::runner::Record;

/// If so many resources in a row do not even settle untouched, the set-up is broken.
const HOPELESS: usize = 8;

#[derive(Default)]
pub struct Tally {
    passed: Option<Record>,
    inconclusive: Option<Record>,
    /// For each check, the furthest that it got in a sequence that passed.
    checks: IndexMap<String, CheckResult>,
    /// Why sequences were inconclusive: the first wording of each reason, and how many had it.
    reasons: IndexMap<String, (String, usize)>,
    unsettled: usize,
}

impl Tally {
    pub fn add(&mut self, record: Record) {
        let entries = record.history.iter().flat_map(|history| &history.entries);
        let settled = entries.into_iter().any(|entry| matches!(entry.event, Event::Settled));
        self.unsettled = if settled && !self.is_hopeless() { 0 } else { self.unsettled + 1 };
        if record.judgement.verdict == Verdict::Pass {
            for standing in &record.judgement.checks {
                let best = self.checks.entry(standing.check.clone()).or_insert_with(|| standing.clone());
                if best.status == Status::NotChecked {
                    best.clone_from(standing);
                }
            }
            self.passed = Some(record);
        } else if record.judgement.verdict == Verdict::Inconclusive || !settled {
            let reason = record.judgement.reason.as_deref().and_then(|it| it.lines().next()).unwrap_or_default();
            self.reasons.entry(masked(reason)).or_insert((reason.to_owned(), 0)).1 += 1;
            self.inconclusive = Some(record);
        }
    }

    pub fn is_hopeless(&self) -> bool {
        self.unsettled >= HOPELESS
    }

    /// It passes if the search took its course, and more sequences passed than were inconclusive.
    pub fn record(mut self, searched: &Searched, interrupted: bool) -> Record {
        let head = Head::new("explore", "No generated sequence breaks a check.");
        let doubt = match () {
            () if interrupted => Some("the search was interrupted"),
            () if self.is_hopeless() => Some("the search was given up, since no resource settled"),
            () if self.passed.is_none() || searched.passed <= searched.inconclusive => Some("too few sequences passed"),
            () => None,
        };
        let blank = head.case(&[json!("create"), json!("settle")]).expect("these steps are a case");
        let witness = if doubt.is_some() && !interrupted { self.inconclusive.take() } else { None };
        let mut record = witness.unwrap_or_else(|| {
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
        Record { case: head.case(&file::steps(&record.case)).unwrap_or(blank), seconds: searched.seconds, ..record }
    }
}
