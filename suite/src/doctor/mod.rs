//! Proves the machine and a profile part by part, so that a mistake in either is never taken for the operator's.

mod baseline;
mod edits;
mod evidence;
pub mod machine;

use std::fmt;

use crate::checks::Verdict;
use crate::input::Error;
use crate::problem::Cure;
use crate::report::SecretFilter;
use crate::runner::Runner;
use edits::EditTest;
use evidence::Evidence;

/// One thing that was looked at.
pub struct Part {
    pub name: String,
    pub outcome: Outcome,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Proved,
    /// It is missing or was not tried, which need not be a mistake.
    Noted,
    Wrong,
}

impl Part {
    pub fn proved(name: impl Into<String>, text: impl fmt::Display) -> Self {
        Self { name: name.into(), outcome: Outcome::Proved, text: text.to_string() }
    }

    pub fn noted(name: impl Into<String>, text: impl fmt::Display) -> Self {
        Self { outcome: Outcome::Noted, ..Self::proved(name, text) }
    }

    pub fn wrong(name: impl Into<String>, text: impl fmt::Display) -> Self {
        Self { outcome: Outcome::Wrong, ..Self::proved(name, text) }
    }

    fn cure(self, cure: impl fmt::Display) -> Self {
        Self { text: format!("{}{}", self.text, Cure(cure)), ..self }
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = match self.outcome {
            Outcome::Proved => "ok",
            Outcome::Noted => "note",
            Outcome::Wrong => "error",
        };
        write!(f, "{word:5} {}: {}", self.name, self.text.replace('\n', "\n    "))
    }
}

/// A case's last hold spans a resync, in order to catch late bugs. The doctor looks for none, so it shortens that hold.
pub fn shorten_waits(runner: &mut Runner) {
    let spec = &mut runner.profile.spec;
    if spec.changes.nudge.is_none() {
        spec.timing.patience = Some(spec.timing.patience());
        spec.timing.resync = spec.timing.resync.min(spec.timing.hold);
    }
}

/// Tries every part of the profile on the live operator, and calls `report` with each.
///
/// They are the steps of one case. A part that fails ends it, so the rest are tried in another.
pub async fn prove(
    runner: &Runner,
    secret_filter: &SecretFilter,
    say: &(dyn Fn(String) + Sync),
    report: &mut impl FnMut(Part),
) -> Result<(), Error> {
    let (mut tests, untested) = EditTest::all(&runner.profile);
    let mut first = true;
    loop {
        let (case, ends) = edits::case(&tests, &runner.profile)?;
        let remark = secret_filter.for_messages(Some(&case));
        let mut record = runner.run(&case, &|doing| say(remark(&doing))).await;
        let clean = secret_filter.for_record(&mut record);
        let evidence = Evidence::new(&record, secret_filter, &clean);
        let mut report = |part: Part| report(Part { text: evidence.redact(&part.text), ..part });
        let settled = evidence.state.as_ref().is_some_and(|state| state.baseline_settled);
        if std::mem::take(&mut first) || !settled {
            baseline::parts(&evidence).into_iter().for_each(&mut report);
        }
        let Some(state) = evidence.state.as_ref().filter(|_| settled) else {
            tests.iter().for_each(|test| report(Part::noted(test.name(&runner.profile), "not tried")));
            break;
        };
        // After a refusal the case goes on to its end, but without its later steps.
        let passed = record.judgement.verdict == Verdict::Pass;
        let done = ends.iter().take_while(|end| passed || state.step > Some(**end)).count();
        for (test, end) in tests.drain(..done).zip(&ends) {
            report(test.passed(runner, &evidence, *end));
        }
        if tests.is_empty() {
            // The case can still end badly after the last test, or with none.
            if !passed {
                report(Part::wrong("sample", evidence.failure()));
            }
            break;
        }
        report(tests.remove(0).failed(&runner.profile, &evidence));
        if tests.is_empty() || runner.is_stopped() {
            break;
        }
    }
    untested.into_iter().for_each(report);
    Ok(())
}
