//! `compareFresh`: snapshots of the resource as its history left it, and as it is created anew.

use crate::case::plan::{NoPlan, Plan, Planner};
use crate::case::{Action, Delete, Effects, Empty, Propagation, Step};
use crate::input::Error;

pub(super) fn effects() -> Effects {
    Effects { cause: &["compare"], needs_resource: true, settles: true, ..Effects::of("compareFresh") }
}

/// Adds all the steps that it stands for. The second fresh resource only shows which fields differ by chance, so the
/// case ends before that if the first does not differ.
pub(in crate::case) fn add(planner: &mut Planner<'_>, is_last: bool) -> Result<(), NoPlan> {
    if !is_last {
        Err(Error::new("this step deletes the resource").cure("make it the last"))?;
    }
    let round = [
        Step::CompareFresh(Empty {}),
        Step::Delete(Delete::Resource(Propagation::Background)),
        Step::SETTLE,
        Step::Recreate(Default::default()),
        Step::SETTLE,
    ];
    round.iter().cycle().take(2 * round.len() + 1).try_for_each(|step| planner.add(step))
}

/// One snapshot.
pub(super) fn plan(Planner { in_force, .. }: &mut Planner<'_>) -> Plan {
    in_force.refuse_if(!in_force.settled, "the resource may still be changing", "put `settle` before it");
    Ok(("take a snapshot of the resource's objects".into(), Action::Snapshot))
}
