//! `optional`: a step that is left out where it cannot be taken.

use crate::case::plan::{NoPlan, Plan, Planner};
use crate::case::{Action, Edit, Effects, OperatorAction, Step};
use crate::input::Error;
use crate::profile::Change;

/// Those of a step that was left out.
pub(super) fn effects() -> Effects {
    Effects { only_observes: true, ..Effects::of("optional") }
}

/// A change that the operator is declared to refuse is left out too, since a refusal would end the case.
pub(super) fn plan(planner: &mut Planner<'_>, step: &Step) -> Plan {
    if matches!(step, Step::Create(_) | Step::Settle(_) | Step::Sweep(_) | Step::TryFields(_) | Step::CompareFresh(_)) {
        Err(Error::new("this step cannot be optional").cure("drop `optional`"))?;
    }
    let (mut attempt, refusals) = (planner.clone(), &planner.profile.spec.refusals);
    let why = match attempt.plan_if_possible(step) {
        Ok((_, Action::Edit(edit))) if refusals.iter().any(|refusal| refusal.of == edit.change) => {
            "the operator refuses this change".into()
        }
        Ok((_, action)) if builds_on_omitted_step(planner, &action) => "the step that it follows was left out".into(),
        Err(NoPlan::Skip(why)) => why,
        planned => {
            *planner = attempt;
            return planned;
        }
    };
    Ok((format!("do nothing ({why})"), Action::Omitted))
}

fn builds_on_omitted_step(planner: &Planner<'_>, action: &Action) -> bool {
    let mut earlier = planner.steps.iter().rev().map(|step| &step.action);
    let follows = matches!(
        action,
        Action::Edit(Edit { change: Change::Resume, .. })
            | Action::Operator(OperatorAction::RestartStale)
            | Action::Hold { .. }
    );
    follows && matches!(earlier.find(|it| !matches!(it, Action::Settle { .. })), Some(Action::Omitted))
}
