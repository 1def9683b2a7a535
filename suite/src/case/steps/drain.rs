//! `drain`: the members' nodes are cordoned and drained in turn.

use crate::case::plan::{Plan, Planner};
use crate::case::{Action, Effects, Targets};

pub(super) fn effects() -> Effects {
    Effects {
        targets: Targets::AllPods,
        cause: &["drain"],
        needs_resource: true,
        needs_operator: true,
        needs_workers: true,
        tests_availability: true,
        takes_members_down: true,
        ..Effects::of("drain")
    }
}

pub(super) fn plan(planner: &mut Planner<'_>) -> Plan {
    let unsettled = planner.in_force.blocks_settling() || planner.in_force.template_broken;
    planner.in_force.refuse_if(
        unsettled,
        "no drain can end while a fault is active",
        "put `heal` or `change: revert` before it",
    );
    Ok(("cordon and drain each member's node in turn".into(), Action::Drain))
}
