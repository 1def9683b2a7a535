//! `operator`: stopping and starting it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::case::plan::{Plan, Planner, skip};
use crate::case::{Action, Effects};

/// What to do to the operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OperatorAction {
    /// Kills it.
    Stop,
    /// Starts it again, and waits until it is at work.
    Start,
    /// Both.
    Restart,
    /// Restarts it, and until `heal` shows it the resource as it was before the last edit or `recreate`.
    RestartStale,
    /// Replaces the release of `operator.upgradeFrom`, with which the case then starts, by the one under test.
    Upgrade,
}

pub(super) fn effects(action: OperatorAction) -> Effects {
    let cause: &[&str] = match action {
        OperatorAction::Stop | OperatorAction::Restart => &["restart"],
        OperatorAction::RestartStale => &["stale view"],
        OperatorAction::Upgrade => &["upgrade"],
        OperatorAction::Start => &[],
    };
    let hinders_operator = matches!(action, OperatorAction::RestartStale);
    let tests_availability = action == OperatorAction::Upgrade;
    Effects {
        cause,
        hinders_operator,
        tests_availability,
        needs_proxy: true,
        spares_pods: true,
        ..Effects::of("operator")
    }
}

impl OperatorAction {
    pub(super) fn plan(self, Planner { in_force, profile, steps, .. }: &mut Planner<'_>) -> Plan {
        if self == Self::Upgrade && profile.spec.operator.upgrade_from.is_none() {
            return Err(skip("upgrades the operator", "`operator: {upgradeFrom: ...}`"));
        }
        let twice = self == Self::Upgrade && steps.iter().any(|step| step.action.is_upgrade());
        in_force.refuse_if(twice, "the operator has been upgraded already", "upgrade it only once");
        let running = self == Self::Start && !in_force.operator_stopped;
        in_force.refuse_if(running, "the operator is already running", "use `operator: restart`");
        let unedited = self == Self::RestartStale && !in_force.edited;
        in_force.refuse_if(unedited, "there is no older view of the resource", "put an edit or `recreate` before it");
        let title = match self {
            Self::Stop => "stop the operator",
            Self::Start => "start the operator",
            Self::Restart => "restart the operator",
            Self::Upgrade => "upgrade the operator and its CRDs from the previous release",
            Self::RestartStale => "restart the operator, and show it the resource as it was before the last change",
        };
        in_force.blocked |= self == Self::RestartStale;
        in_force.stale_view |= self == Self::RestartStale;
        in_force.operator_stopped = self == Self::Stop;
        Ok((title.into(), Action::Operator(self)))
    }
}
