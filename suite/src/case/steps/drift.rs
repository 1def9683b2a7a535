//! `drift`: a child is edited by hand, and the operator must put it right.

use crate::case::plan::{NoPlan, Plan, Planner};
use crate::case::{Action, Effects, Targets};
use crate::profile::Drift;

pub(super) fn effects(drift: Drift) -> Effects {
    let cause: &[&str] = match drift {
        Drift::Replicas => &["drift of replicas"],
        Drift::Image => &["drift of image"],
        Drift::Selector => &["drift of selector"],
    };
    Effects {
        targets: Targets::Drifting(drift),
        cause,
        needs_resource: true,
        needs_operator: true,
        judges_children: drift == Drift::Selector,
        // Members may find each other through the Service.
        takes_members_down: true,
        ..Effects::of("drift")
    }
}

pub(super) fn plan(planner: &Planner<'_>, drift: Drift) -> Plan {
    let kept = planner.promises.keeps_drift.as_deref().unwrap_or_default();
    if [Drift::Replicas, Drift::Image, Drift::Selector].iter().all(|it| kept.contains(it)) {
        return Err(NoPlan::Skip("the profile promises `keepsDrift` of every kind".into()));
    } else if kept.contains(&drift) {
        return Ok(("do nothing (the profile lists this edit under `keepsDrift`)".into(), Action::Omitted));
    }
    let edit = match drift {
        Drift::Replicas => "take one replica from a workload",
        Drift::Image => "give a workload an image that does not exist",
        Drift::Selector => "make each Service select no pod",
    };
    Ok((format!("{edit}, and wait until the operator has put that right"), Action::Drift(drift)))
}
