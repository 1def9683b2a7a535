//! Which of the violated checks the script can see for itself.

use super::Input;
use super::library::Parts;
use super::probes::{Probes, Shell};
use crate::case::{Action, Assertion};
use crate::checks::{CheckId, Symptom, Violation};
use crate::problem::Problem;

/// What makes the script exit 1.
pub struct Symptoms<'a> {
    /// The violations that the case is reported for.
    pub reported: Vec<&'a Violation>,
    /// The checks that the script judges.
    pub checks: Vec<CheckId>,
    /// Why a run that shows nothing proves nothing.
    pub doubts: Vec<String>,
}

impl<'a> Symptoms<'a> {
    pub fn new(input: &Input<'a>, probes: &Probes) -> Self {
        let violations = &input.judgement.violations;
        let any_new = violations.iter().any(|violation| violation.known.is_none());
        let reported: Vec<_> = violations.iter().filter(|violation| violation.known.is_none() || !any_new).collect();
        let (mut checks, mut doubts) = (vec![], vec![]);
        for violation in &reported {
            match check(violation, probes) {
                Ok(check) => checks.push(check),
                Err(why) => doubts.push(why.message),
            }
        }
        if reported.is_empty() {
            checks.push(CheckId::Converges);
            checks.extend(matches!(probes.members, Some(Ok(_))).then_some(CheckId::Membership));
        }
        let until = reported.iter().map(|violation| violation.step.saturating_sub(1)).max().unwrap_or(usize::MAX);
        for (action, number) in input.history.script.actions().take(until).zip(1..) {
            doubts.push(match (action, &probes.write) {
                (Action::Assert(Assertion::Eventually(_)), _) if !checks.is_empty() => {
                    format!("step {number} waits for a CEL expression, which kubectl cannot evaluate")
                }
                (Action::KeepWriting, _) if checks.contains(&CheckId::Data) => "it has no background writer".into(),
                (Action::Write { .. }, Some(Err(why))) if !doubts.contains(&why.message) => why.message.clone(),
                _ => continue,
            });
        }
        Self { reported, checks, doubts }
    }

    fn has(&self, symptom: Symptom) -> bool {
        self.reported.iter().any(|violation| violation.symptom == Some(symptom))
    }

    /// With no audit log to tell who deleted what, `no-destroy` looks only for the kind of object that was reported.
    pub fn deleted_kind(&self) -> &'static str {
        let kinds = [(Symptom::ClaimDeleted, "claim"), (Symptom::PodDeleted, "pod")];
        kinds.into_iter().find(|(symptom, _)| self.has(*symptom)).map_or("workload", |(_, kind)| kind)
    }

    /// The parts of the fixed shell that judge the checks.
    pub fn parts(&self) -> Parts {
        let undersized = |check: &CheckId| *check == CheckId::NoDestroy && self.has(Symptom::ScaledBelowSpec);
        Parts(self.checks.iter().map(|check| if undersized(check) { "undersized" } else { check.name() }).collect())
    }
}

/// The violation's check, if the script can judge it.
fn check(violation: &Violation, probes: &Probes) -> Result<CheckId, Problem> {
    use CheckId::*;
    let asks = |name: &str, probe: &Option<Result<Shell, Problem>>| match probe {
        Some(probe) => probe.as_ref().map(drop).map_err(Problem::clone),
        None => Err(Problem::new(format!("the profile has no `{name}` probe"))),
    };
    let is_in = |place: &str| Err(Problem::new(format!("the bug is in {place}")));
    match (CheckId::named(&violation.check), violation.symptom) {
        (_, Some(Symptom::NotReportedReady)) => {
            is_in("the profile's `ready`, a CEL expression, which kubectl cannot evaluate")
        }
        (_, Some(Symptom::StaleMetadata)) => {
            is_in("the labels or annotations of the resource's children, which it does not compare")
        }
        (Some(CheckId::Assertion), _) => is_in("a CEL assertion, which kubectl cannot evaluate"),
        (Some(Membership), _) => asks("members", &probes.members).map(|()| Membership),
        (Some(Data), _) => asks("write", &probes.write).and(asks("read", &probes.read)).map(|()| Data),
        (Some(check @ (Converges | NoRunaway | Volumes | NoDestroy | OperatorAlive)), _) => Ok(check),
        _ => Err(Problem::new(format!("kubectl cannot judge the check `{}`", violation.check))),
    }
}
