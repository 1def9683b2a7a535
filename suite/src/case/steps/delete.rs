//! `delete` and `disown`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::case::plan::{Plan, Planner};
use crate::case::{Action, Effects, GroupPod, Lifecycle, Targets};

/// What to delete.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Delete {
    /// The first workload of this group. Kubernetes then deletes its pods. If the group has bare pods, all of those.
    Workload(String),
    /// The first pod of this group, or the one that a fault keeps down.
    Pod(String),
    /// `most` or `all` of the members, at once.
    Pods(HowMany),
    /// The pod and the claims of one member of this group. With `last`, that is the last pod of the last group.
    Volume(String),
    /// The first workload of this group, but not its pods.
    Orphan(String),
    /// The resource itself, with this propagation policy.
    Resource(Propagation),
    /// Every object that the resource owns, other than pods, claims, workloads and Jobs.
    Children,
    /// The Secrets among those. The application must go on working.
    Secrets,
}

/// How many of the members.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum HowMany {
    /// More than half.
    Most,
    /// Every one.
    All,
}

/// When the objects that the resource owns are deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Propagation {
    /// After it.
    Background,
    /// Before it.
    Foreground,
}

fn deletes(targets: Targets, cause: &'static [&'static str]) -> Effects {
    Effects { targets, cause, needs_resource: true, ..Effects::of("delete") }
}

pub(super) fn workload_effects(group: usize) -> Effects {
    Effects { takes_members_down: true, ..deletes(Targets::WorkloadOrPods(group), &["delete workload"]) }
}

pub(super) fn pod_effects(group: usize) -> Effects {
    Effects { takes_members_down: true, ..deletes(Targets::FirstPod(group), &["delete pods"]) }
}

pub(super) fn pods_effects(all: bool) -> Effects {
    let targets = if all { Targets::AllPods } else { Targets::MostPods };
    Effects { takes_members_down: true, ..deletes(targets, &["delete pods"]) }
}

pub(super) fn volume_effects(pod: GroupPod) -> Effects {
    Effects { takes_members_down: true, ..deletes(Targets::PodWithClaims(pod), &["delete volume"]) }
}

pub(super) fn orphan_effects(group: usize) -> Effects {
    Effects { spares_pods: true, ..deletes(Targets::Workload(group), &["orphan"]) }
}

pub(super) fn children_effects() -> Effects {
    Effects { spares_pods: true, judges_children: true, ..deletes(Targets::Children, &["delete children"]) }
}

pub(super) fn secrets_effects() -> Effects {
    Effects { judges_children: true, ..deletes(Targets::Secrets, &["delete secrets"]) }
}

pub(super) fn resource_effects(foreground: bool) -> Effects {
    let cause: &[&str] = if foreground { &["foreground", "delete"] } else { &["delete"] };
    Effects { lifecycle: Some(Lifecycle::Delete), judges_children: true, ..deletes(Targets::Resource, cause) }
}

pub(super) fn disown_effects(group: usize) -> Effects {
    Effects { word: "disown", ..deletes(Targets::OwnedWorkload(group), &["disown"]) }
}

impl Delete {
    pub(super) fn plan(&self, planner: &Planner<'_>) -> Plan {
        let of_group = |word: &str, what: &str, action: fn(usize) -> Action| {
            planner.one(word).map(|(group, name)| (what.replace("GROUP", name), action(group)))
        };
        let (what, action) = match self {
            Self::Workload(word) => {
                of_group(word, "the workload of group GROUP", |group| Action::DeleteWorkload { group })?
            }
            Self::Pod(word) => of_group(word, "the first pod of group GROUP", |group| Action::DeletePod { group })?,
            Self::Orphan(word) => {
                of_group(word, "the workload of group GROUP, and leave its pods", |group| Action::Orphan { group })?
            }
            Self::Pods(HowMany::Most) => ("most pods".into(), Action::DeletePods { all: false }),
            Self::Pods(HowMany::All) => ("all pods".into(), Action::DeletePods { all: true }),
            Self::Volume(word) => {
                let (pod, words) = GroupPod::choose(planner, word, word == "last")?;
                (format!("{words}, with its claims"), Action::DeleteVolume(pod))
            }
            Self::Children => ("the resource's children".into(), Action::DeleteChildren),
            Self::Secrets => ("the resource's Secrets".into(), Action::DeleteSecrets),
            Self::Resource(propagation) => {
                let foreground = *propagation == Propagation::Foreground;
                let how = if foreground { "foreground" } else { "background" };
                (format!("the resource in the {how}"), Action::DeleteResource { foreground })
            }
        };
        Ok((format!("delete {what}"), action))
    }
}

pub(super) fn plan_disown(planner: &Planner<'_>, word: &str) -> Plan {
    let (group, name) = planner.one(word)?;
    Ok((format!("remove the owner references from the workload of group {name}"), Action::Disown { group }))
}
