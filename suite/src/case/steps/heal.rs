//! `heal`: the end of every fault.

use crate::case::plan::{Plan, Planner};
use crate::case::{Action, Effects};

pub(super) fn effects() -> Effects {
    Effects { heals: true, ..Effects::of("heal") }
}

pub(super) fn plan(Planner { in_force, .. }: &mut Planner<'_>) -> Plan {
    (in_force.blocked, in_force.pods_down, in_force.fault_armed, in_force.cut_watches) = Default::default();
    in_force.stale_view = false;
    Ok(("end every fault".into(), Action::Heal))
}
