//! `heal`: the end of every fault.

use crate::case::plan::{Plan, Planner};
use crate::case::{Action, Effects};

pub(super) fn effects() -> Effects {
    Effects { heals: true, ..Effects::of("heal") }
}

pub(super) fn plan(Planner { order, .. }: &mut Planner<'_>) -> Plan {
    (order.blocked, order.pods_down, order.fault_armed, order.cut_watches) = Default::default();
    Ok(("end every fault".into(), Action::Heal))
}
