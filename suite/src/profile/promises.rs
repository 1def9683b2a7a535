//! What an operator does by design, and so is never accused of.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Pattern;
use super::group::yes;
use crate::input::{Duration, Expression};

/// What the operator does by design.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Promises {
    /// How a template change reaches the pods.
    #[serde(default)]
    pub rollout: Rollout,
    /// How many pods a group may have beyond its size. A `recreate` rollout may always double the group.
    #[serde(default)]
    pub surge: u32,
    /// Whether a group can shrink at all.
    #[serde(default = "yes")]
    pub scale_down: bool,
    /// What happens to the volumes of a removed member. Without it, `volumes` is not checked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub volumes_on_scale_down: Option<Volumes>,
    /// What happens to the volumes when the resource is deleted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub volumes_on_delete: Option<Remains>,
    /// It may replace a member that has failed, volumes included.
    #[serde(default)]
    pub replaces_failed_members: bool,
    /// It may delete a workload and leave the pods running, in order to create it anew after an edit.
    #[serde(default)]
    pub recreates_workloads: bool,
    /// A pod that never turned ready on an earlier template must be deleted by hand. Shakedown then does that.
    #[serde(default)]
    pub leaves_stuck_pods: bool,
    /// Writes that were acknowledged this shortly before a member goes down may be lost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loses_last_writes: Option<Duration>,
    /// How many members, of all groups together, it takes down at once. Without it, `budget` is not checked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_unavailable: Option<u32>,
    /// A member leaves the application before its pod or its claim goes. Without it, `leave-first` is not checked.
    #[serde(default)]
    pub leaves_first: bool,
    /// Another member takes over from a leader that is down. It needs the `leaders` probe.
    #[serde(default)]
    pub fails_over: bool,
    /// The data outlives the loss of one member's volume.
    #[serde(default)]
    pub survives_volume_loss: bool,
    /// It copies the resource's labels or annotations into the pod template, which restarts the pods.
    #[serde(default)]
    pub restarts_on_metadata: bool,
    /// A pattern for `Kind/name` of the objects that are rewritten all the time by design. `quiet` leaves them out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heartbeats: Option<Pattern>,
    /// A pattern for the fields that depend on the resource's past by design, as `same-as-fresh` names them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remembers: Option<Pattern>,
    /// A pattern for `Kind/name` of the objects that it creates and then leaves to the user, such as a password.
    /// No case deletes them, and they may outlive the resource.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unmanaged: Option<Pattern>,
}

impl Default for Promises {
    fn default() -> Self {
        serde_json::from_str("{}").expect("every promise has a default")
    }
}

/// A way to roll out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Rollout {
    /// Pods are replaced in their workload, in any order, and keep their volumes.
    #[default]
    Rolling,
    /// New members come up beside the old ones, which are then drained.
    Recreate,
}

/// What happens to a volume whose member is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Volumes {
    /// Its claim is deleted, and is never mounted again.
    Delete,
    /// Its claim stays.
    Retain,
    /// Its claim may stay, but a member that returns gets a new one.
    Replace,
}

/// What happens to the volumes of a deleted resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Remains {
    /// Their claims are deleted.
    Delete,
    /// Their claims stay.
    Retain,
}

/// For each promise that the resource can change, the merge patch that does so.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", default)]
pub struct Options {
    /// Other ways to roll out.
    pub rollout: BTreeMap<Rollout, Value>,
    /// Other policies for a scale-down.
    pub volumes_on_scale_down: BTreeMap<Volumes, Value>,
    /// Other policies for deletion.
    pub volumes_on_delete: BTreeMap<Remains, Value>,
}

/// A kind of change that an operator may refuse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    /// A group grows.
    ScaleUp,
    /// A group shrinks.
    ScaleDown,
    /// The template changes.
    Template,
    /// A case's own patch.
    Patch,
    /// The resource's labels and annotations change.
    Metadata,
    /// The volumes grow.
    Storage,
    /// Every member is to stop.
    Stop,
    /// They are to start again.
    Resume,
}

/// How the operator says that it will not make a change. Give one of `denial`, `event` and `status`.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Refusal {
    /// What it refuses.
    pub of: Change,
    /// A pattern for the message with which a webhook or a validation rule denies the edit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub denial: Option<Pattern>,
    /// A pattern for `Reason: message` of an event.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event: Option<Pattern>,
    /// True when `resource` shows the refusal, usually in a condition.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<Expression>,
}

/// A failure that is already reported.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KnownFailure {
    /// The case that fails, or `*` for any.
    pub case: String,
    /// The check that it fails on. A failure on any other still counts.
    pub check: String,
    /// Where it is reported.
    pub link: String,
}

impl KnownFailure {
    pub const ANY_CASE: &str = "*";

    pub fn covers(&self, case: &str) -> bool {
        self.case == case || self.case == Self::ANY_CASE
    }
}
