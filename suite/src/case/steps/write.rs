//! `write` and `keepWriting`.

use crate::case::plan::{Plan, Planner};
use crate::case::{Action, Effects, Need};

const NO_PROBE: &str = "write nothing (the profile has no `write` probe)";

pub(super) fn effects() -> Effects {
    Effects { needs_resource: true, only_observes: true, ..Effects::of("write") }
}

pub(super) fn background_effects() -> Effects {
    Effects { only_observes: true, ..Effects::of("keepWriting") }
}

pub(super) fn plan(planner: &Planner<'_>, count: u16) -> Plan {
    let keys = (1..=count).map(|key| format!("s{}k{key}", planner.step_number()));
    Ok(match planner.require(Need::Data) {
        Err(_) => (NO_PROBE.into(), Action::Write { keys: vec![] }),
        Ok(()) => (format!("write {count} keys"), Action::Write { keys: keys.collect() }),
    })
}

pub(super) fn plan_background(planner: &Planner<'_>) -> Plan {
    Ok(match planner.require(Need::Data) {
        Err(_) => (NO_PROBE.into(), Action::Omitted),
        Ok(()) => ("from now on, keep writing keys".into(), Action::KeepWriting),
    })
}
