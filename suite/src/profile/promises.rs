//! What an operator does by design, and so is never accused of.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Pattern;
use super::group::yes;
use crate::input::{self, Document, Duration, Error, Expression, Vars};

/// What the operator does by design. Each promise may be a `${{ }}` of `values`, and `null` is as if it were left out.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(transform = allow_expressions)]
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
    pub volumes_on_scale_down: Option<Volumes>,
    /// What happens to the volumes when the resource is deleted.
    pub volumes_on_delete: Option<VolumesOnDelete>,
    /// It may replace a member that has failed, volumes included.
    #[serde(default)]
    pub replaces_failed_members: bool,
    /// It may delete a workload and leave the pods running, in order to create it anew after an edit other than a resize.
    #[serde(default)]
    pub recreates_workloads: bool,
    /// A pod that never turned ready on an earlier template must be deleted by hand. Shakedown then does that.
    #[serde(default)]
    pub leaves_stuck_pods: bool,
    /// Writes that were acknowledged this shortly before a member goes down may be lost.
    pub loses_last_writes: Option<Duration>,
    /// Writes that a member acknowledges this soon after it is cut off from the others may be lost.
    pub loses_cut_off_writes: Option<Duration>,
    /// The longest that no member takes a write in a partition, a node's loss, a drain or an upgrade.
    pub max_downtime: Option<Duration>,
    /// How many members its PodDisruptionBudgets let be evicted at once. Default: `maxUnavailable`, if it has a budget.
    pub max_evicted: Option<u32>,
    /// How many members, of all groups together, it takes down at once. Without it, `budget` is not checked.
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
    /// Its upgrade restarts the pods.
    #[serde(default)]
    pub restarts_on_upgrade: bool,
    /// The edits of its children that it leaves in place.
    pub keeps_drift: Option<Vec<Drift>>,
    /// A pattern for the names of the Services that select the leader, where no label of the pod shows that.
    pub leader_services: Option<Pattern>,
    /// A pattern for `Kind/name` of the objects that are rewritten all the time by design. `quiet` leaves them out.
    pub heartbeats: Option<Pattern>,
    /// A pattern for `Kind/name` of the ConfigMaps and Secrets whose changes reach the application with no restart.
    pub reloads: Option<Pattern>,
    /// A pattern for the fields that depend on the resource's past by design, as `same-as-fresh` names them.
    pub remembers: Option<Pattern>,
    /// A pattern for `Kind/name` of the objects that it creates and then leaves to the user, such as a password.
    /// No case deletes them, and they may outlive the resource.
    pub unmanaged: Option<Pattern>,
}

impl Default for Promises {
    fn default() -> Self {
        serde_json::from_str("{}").expect("every promise has a default")
    }
}

impl Promises {
    /// Those of a profile, with their expressions filled in.
    pub fn read(document: &Document, vars: &Vars) -> Result<Self, Error> {
        let Some(mut promises) = document.value.get("promises").cloned() else { return Ok(Self::default()) };
        let defaults = json!(Self::default());
        for (key, promise) in promises.as_object_mut().into_iter().flatten() {
            let place = document.place(&format!("promises/{key}"));
            // The key stays, so that a misspelt one is refused whatever the values are.
            *promise = match input::render(promise, vars).map_err(|error| error.at(&place))? {
                Value::Null => defaults[key].clone(),
                rendered => rendered,
            };
        }
        document.section("promises", &promises)
    }
}

/// Has the schema take what [`Promises::read`] takes.
fn allow_expressions(schema: &mut Schema) {
    let promises = schema.get_mut("properties").and_then(Value::as_object_mut);
    for promise in promises.into_iter().flat_map(|promises| promises.values_mut()) {
        let description = promise.as_object_mut().and_then(|promise| promise.remove("description"));
        let expression = json!({"type": ["string", "null"], "pattern": r"\$\{\{"});
        *promise = json!({"description": description, "anyOf": [promise.take(), expression]});
    }
}

/// An edit of a child by hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Drift {
    /// A workload gets one replica less.
    Replicas,
    /// A workload gets another image.
    Image,
    /// A Service gets another selector.
    Selector,
}

impl Drift {
    /// What one label of an edited selector must be.
    pub const LABEL_VALUE: &str = "shakedown-drift";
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
#[schemars(rename = "Remains")]
pub enum VolumesOnDelete {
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
    pub volumes_on_delete: BTreeMap<VolumesOnDelete, Value>,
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
    /// The application gets another image.
    Image,
    /// A member is evicted. Only `denial` applies.
    Drain,
}

/// How the operator says that it will not make a change. Give one of `denial`, `event` and `status`.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Refusal {
    /// What it refuses.
    pub of: Change,
    /// A pattern for the message with which a webhook or a validation rule denies the edit.
    pub denial: Option<Pattern>,
    /// A pattern for `Reason: message` of an event.
    pub event: Option<Pattern>,
    /// True when `resource` shows the refusal, usually in a condition.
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

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::input::Source;

    fn read(promises: &str, careful: bool) -> Result<Promises, String> {
        let document =
            Document::parse(Source::new("profile.yaml", &format!("name: a\npromises:\n{promises}"))).unwrap();
        let vars = Vars::default().with("values", json!({"careful": careful, "surge": 2, "policy": "retain"}));
        Promises::read(&document, &vars).map_err(|error| error.to_string())
    }

    #[test]
    fn expressions_give_booleans_numbers_and_words_and_null_leaves_a_promise_unmade() {
        let promises = r#"
  leavesFirst: ${{ values.careful }}
  surge: ${{ values.surge + 1 }}
  volumesOnDelete: ${{ values.policy }}
  losesLastWrites: ${{ values.surge }}s
  maxUnavailable: "${{ values.careful ? 1 : null }}"
  scaleDown: "${{ values.careful ? false : null }}""#;
        let made = read(promises, true).unwrap();
        assert_eq!((made.leaves_first, made.surge, made.volumes_on_delete), (true, 3, Some(VolumesOnDelete::Retain)));
        assert_eq!(made.loses_last_writes, Some(Duration::from_millis(2000)));
        assert_eq!((made.max_unavailable, made.scale_down), (Some(1), false));
        let unmade = read(promises, false).unwrap();
        assert_eq!((unmade.leaves_first, unmade.max_unavailable, unmade.scale_down), (false, None, true));
    }

    #[rstest]
    #[case("maxUnavailible: null", "maxUnavailable")]
    #[case("surge: ${{ values.policy }}", "a whole number")]
    #[case("surge: ${{ values.surg }}", "no key `surg`")]
    #[case("surge: ${{ name }}", "no variable `name`")]
    #[case("rollout: ${{ values.policy }}", "unknown word `retain`")]
    fn a_mistake_is_named_with_its_line(#[case] promise: &str, #[case] words: &str) {
        let error = read(&format!("  {promise}"), true).unwrap_err();
        assert!(error.contains("profile.yaml:3") && error.contains(words), "{error}");
    }

    #[test]
    fn the_schema_takes_an_expression_or_null_for_every_promise() {
        let schema = schemars::schema_for!(Promises);
        let promises = schema.as_value()["properties"].as_object().unwrap();
        assert_eq!(promises["surge"]["anyOf"][0]["type"], "integer");
        for (key, promise) in promises {
            let pattern = regex::Regex::new(promise["anyOf"][1]["pattern"].as_str().unwrap()).unwrap();
            assert!(
                pattern.is_match("${{ values.a }}") && !pattern.is_match("yes") && promise["description"].is_string()
            );
            assert_eq!(json!(read(&format!("  {key}: null"), true).unwrap()), json!(Promises::default()));
        }
    }
}
