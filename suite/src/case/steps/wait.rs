//! `settle`, `hold` and `waitFor`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::case::plan::{Plan, Planner};
use crate::case::{Action, Effects};
use crate::input::Duration;
use crate::profile::Field;

/// No nudge reaches an operator whose cache is stale, so it gets its own resync, as far as a real cache would lag.
const LONGEST_STALE_VIEW: Duration = Duration::from_millis(60_000);

/// How to wait.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", default)]
pub struct Settle {
    /// Set it to false where the profile's nudge would hide the bug.
    pub nudge: Option<bool>,
    /// Fields that the step before has set, and that must now show in the resource's children.
    pub expect_effect: Vec<Field>,
}

/// An event to wait for.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum WaitFor {
    /// No group has more pods than it wants. The operator is never nudged meanwhile.
    RemovedPodsGone,
    /// The last edit has brought a new pod.
    NewPod,
    /// The armed `onRequest` has fired.
    Fault,
    /// Every shard has a leader again. Where the profile does not promise `failsOver`, one resync passes instead.
    Failover,
    /// Every member's volume has grown, whether or not its pod runs.
    VolumesGrown,
    /// Every Service selects the members that it should.
    Services,
}

pub(super) fn settle_effects() -> Effects {
    Effects { needs_operator: true, settles: true, only_observes: true, ..Effects::of("settle") }
}

pub(super) fn hold_effects(resyncs: u8) -> Effects {
    Effects { spares_pods: true, judges_children: resyncs > 1, only_observes: true, ..Effects::of("hold") }
}

pub(super) fn effects() -> Effects {
    Effects { needs_operator: true, only_observes: true, ..Effects::of("waitFor") }
}

pub(super) fn services_effects() -> Effects {
    Effects { needs_resource: true, judges_children: true, ..effects() }
}

pub(super) fn removed_pods_effects() -> Effects {
    Effects { cause: &["pods gone"], ..effects() }
}

/// An application may fail over with no help from its operator.
pub(super) fn failover_effects() -> Effects {
    Effects { cause: &["failover"], only_observes: true, ..Effects::of("waitFor") }
}

impl Settle {
    pub(super) fn plan(&self, planner: &mut Planner<'_>) -> Plan {
        self.expect_effect.iter().try_for_each(|field| planner.expect_effect(field))?;
        let in_force = &mut planner.in_force;
        let broken = in_force.template_broken && !in_force.resource_deleted;
        in_force.refuse_if(broken, "a broken template cannot settle", "put `change: revert` before it");
        let blocked = in_force.blocks_settling();
        in_force.refuse_if(blocked, "the resource cannot settle while a fault is active", "put `heal` before it");
        in_force.fault_armed = false;
        Ok(("wait until it has settled".into(), Action::Settle { nudge: self.nudge.unwrap_or(true) }))
    }
}

pub(super) fn plan_hold(planner: &Planner<'_>, resyncs: u8) -> Plan {
    let spec = &planner.profile.spec;
    let unnudged = planner.in_force.stale_view.then(|| spec.timing.resync.min(LONGEST_STALE_VIEW));
    let resync = spec.resync().max(unnudged.unwrap_or_default());
    Ok((
        format!("wait for {}", crate::input::Duration(resync.0 * u32::from(resyncs))),
        Action::Hold { resyncs, resync },
    ))
}

impl WaitFor {
    pub(super) fn plan(self, planner: &mut Planner<'_>) -> Plan {
        let in_force = &mut planner.in_force;
        let (until, action) = match self {
            Self::RemovedPodsGone => ("the removed pods are gone, then go on at once", Action::WaitForRemovedPods),
            Self::NewPod => {
                in_force.refuse_if(!in_force.edited, "no new pod is due", "put `scale` or `change` before it");
                ("there is a new pod, then go on at once", Action::WaitForNewPods)
            }
            Self::Fault => {
                in_force.refuse_if(!in_force.fault_armed, "no fault is armed", "put `onRequest` before it");
                in_force.fault_armed = false;
                ("the fault has fired", Action::WaitForFault)
            }
            Self::VolumesGrown => ("every volume has grown", Action::WaitForVolumes),
            Self::Services => ("every Service selects the members that it should", Action::WaitForServices),
            Self::Failover if !planner.promises.fails_over => return plan_hold(planner, 1),
            Self::Failover => ("every shard has a leader again", Action::WaitForFailover),
        };
        Ok((format!("wait until {until}"), action))
    }
}
