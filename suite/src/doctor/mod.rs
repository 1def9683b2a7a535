//! Proves the machine and a profile part by part, so that a mistake in either is never taken for the operator's.

mod aim;
mod evidence;
pub mod machine;
mod nudge;
mod probes;
mod untouched;

use std::fmt;

use crate::checks::Verdict;
use crate::input::Error;
use crate::report::Censor;
use crate::runner::Runner;
use aim::Aim;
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

/// A case's last hold spans a resync, in order to catch late bugs. We look for none, but stay as patient.
pub fn hasten(runner: &mut Runner) {
    let spec = &mut runner.profile.spec;
    if spec.changes.nudge.is_none() {
        spec.timing.patience = Some(spec.timing.patience());
        spec.timing.resync = spec.timing.resync.min(spec.timing.hold);
    }
}

/// Tries every part of the profile on the live operator, and tells `hear` of each.
///
/// They are the steps of one case. A part that fails ends it, so the rest are tried in another.
pub async fn prove(
    runner: &Runner,
    censor: &Censor,
    say: &(dyn Fn(String) + Sync),
    hear: &mut impl FnMut(Part),
) -> Result<(), Error> {
    let (mut aims, lacks) = Aim::all(&runner.profile);
    let mut first = true;
    loop {
        let (case, ends) = aim::case(&aims, &runner.profile)?;
        let remark = censor.remarks(Some(&case));
        let mut record = runner.run(&case, &|doing| say(remark(&doing))).await;
        let clean = censor.remarks_on(&mut record);
        let evidence = Evidence::new(&record, censor, &clean);
        let mut hear = |part: Part| hear(Part { text: evidence.redact(&part.text), ..part });
        let settled = evidence.state.as_ref().is_some_and(|state| state.baseline_settled);
        if std::mem::take(&mut first) || !settled {
            untouched::parts(&evidence).into_iter().for_each(&mut hear);
        }
        let Some(state) = evidence.state.as_ref().filter(|_| settled) else {
            aims.iter().for_each(|aim| hear(Part::noted(aim.name(&runner.profile), "not tried")));
            break;
        };
        // After a refusal the case goes on to its end, but without its later steps.
        let whole = record.judgement.verdict == Verdict::Pass;
        let done = ends.iter().take_while(|end| whole || state.step > Some(**end)).count();
        for (aim, end) in aims.drain(..done).zip(&ends) {
            hear(aim.reached(runner, &evidence, *end));
        }
        if aims.is_empty() {
            // With no aim at all, or none but the untouched resource, the case can still end badly.
            if !whole {
                hear(Part::wrong("sample", evidence.symptoms()));
            }
            break;
        }
        hear(aims.remove(0).missed(&runner.profile, &evidence));
        if aims.is_empty() || runner.is_stopped() {
            break;
        }
    }
    lacks.into_iter().for_each(hear);
    Ok(())
}
