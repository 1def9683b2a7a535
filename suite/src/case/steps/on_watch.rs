//! `onWatch`: faults in the operator's watches.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::case::plan::{Plan, Planner};
use crate::case::{Action, Effects};
use crate::input::Duration;

/// A fault for the operator's watches of one kind.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OnWatch {
    /// A plural such as `pods`; `resource`; `workloads`, for StatefulSets and the like, or pods that the operator
    /// creates itself; or `children`, for every kind that it creates.
    pub of: String,
    /// What happens.
    #[serde(rename = "do")]
    pub fault: WatchFault,
    /// For `delay`: how late each event is.
    #[serde(default = "one_second")]
    pub by: Duration,
}

fn one_second() -> Duration {
    Duration::from_millis(1000)
}

/// What happens to a watch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum WatchFault {
    /// Its events arrive late, until `heal`.
    Delay,
    /// It breaks, and cannot be resumed until `heal`.
    Cut,
    /// It breaks, and is too old to be resumed, so the operator must list again. This ends a `cut`.
    Expire,
}

pub(super) fn effects() -> Effects {
    Effects { needs_proxy: true, hinders_operator: true, ..Effects::of("onWatch") }
}

impl OnWatch {
    pub fn new(of: &str, fault: WatchFault) -> Self {
        Self { of: of.to_owned(), fault, by: one_second() }
    }

    pub(super) fn plan(&self, Planner { in_force, .. }: &mut Planner<'_>) -> Plan {
        let title = match self.fault {
            WatchFault::Delay => format!("delay the operator's watch of {} by {}", self.of, self.by),
            WatchFault::Cut => {
                in_force.cut_watches.push(self.of.clone());
                format!("cut the operator's watch of {}", self.of)
            }
            WatchFault::Expire => {
                in_force.cut_watches.retain(|cut| *cut != self.of);
                format!("expire the operator's watch of {}", self.of)
            }
        };
        Ok((title, Action::OnWatch(self.clone())))
    }

    /// `own` is the plural of the resource, and `created` holds those of which the operator has created an object.
    pub fn plurals(&self, own: &str, created: &BTreeSet<String>) -> Vec<String> {
        const CHILDREN: [&str; 6] = ["statefulsets", "deployments", "replicasets", "secrets", "configmaps", "services"];
        let created = created.iter().map(String::as_str).filter(|plural| *plural != own);
        // Custom kinds that keep pods running are named as the built-in ones are: CloneSet, PodSet and so on.
        let runs_pods = |plural: &&str| *plural == "pods" || plural.ends_with("sets");
        let plurals: BTreeSet<_> = match self.of.as_str() {
            "resource" => [own].into(),
            "workloads" => created.filter(runs_pods).chain(CHILDREN[..3].iter().copied()).collect(),
            "children" => created.chain(CHILDREN).collect(),
            plural => [plural].into(),
        };
        plurals.into_iter().map(str::to_owned).collect()
    }

    /// Whether it means only kinds that the operator creates.
    pub fn is_of_children(&self) -> bool {
        matches!(self.of.as_str(), "workloads" | "children")
    }
}
