//! Steps as a case file spells them.

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Deserializer, de};
use serde_json::{Value, json};

use super::Assertion;
use crate::input::{Expression, Text};
use crate::profile::{Rollout, Volumes};

/// The steps that may stand as a bare word.
const BARE: [&str; 2] = ["create", "settle"];

/// One thing that a case does. A group is chosen by its name, or by `first`, `last`, `all`, `leader` or `follower`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(remote = "Self", rename_all = "camelCase")]
#[schemars(rename = "Step", transform = allow_bare_words)]
pub enum Step {
    /// Creates the profile's resources.
    Create(Create),
    /// Waits until the wanted topology is reached and held.
    Settle(Settle),
    /// Stores this many keys. It does nothing where the profile has no `write` probe.
    Write(u16),
    /// Resizes groups, in one edit.
    Scale(Scale),
    /// Applies one of the profile's `changes`.
    Change(Change),
    /// Waits for an event, and goes on at once.
    WaitFor(Moment),
    /// Deletes something, as a user would.
    Delete(Victim),
    /// Strips the owner references from the first workload of a group.
    Disown(String),
    /// Edits the resource: a mapping is a JSON merge patch, and a list is a JSON patch.
    Patch(Value),
    /// Runs a command on this machine, with no shell and with `KUBECONFIG` set to the case's namespace.
    Run(Vec<Text>),
    /// States something in CEL.
    Assert(Assertion),
}

impl<'de> Deserialize<'de> for Step {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = match Value::deserialize(deserializer)? {
            Value::String(word) => json!({ word: {} }),
            Value::Object(map) if map.len() == 1 => {
                map.into_iter().map(|(key, value)| (key, if value.is_null() { json!({}) } else { value })).collect()
            }
            _ => return Err(de::Error::custom("this is not one step; write each as `- word` or `- word: details`")),
        };
        Self::deserialize(value).map_err(de::Error::custom)
    }
}

fn allow_bare_words(schema: &mut Schema) {
    if let Some(Value::Array(choices)) = schema.get_mut("oneOf") {
        choices.push(json!({"enum": BARE}));
    }
}

/// How the resource starts.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Create {
    /// Sizes by group, in order; the others get their `min`. They see `min`, `size`, `step`, `leaders` and `followers`.
    #[schemars(with = "std::collections::BTreeMap<String, Expression>")]
    pub sizes: IndexMap<String, Expression>,
    /// Promises that the case needs. The profile's `options` make them, or the case is skipped.
    pub with: With,
}

/// Promises that a case needs.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", default)]
pub struct With {
    /// The way to roll out.
    pub rollout: Option<Rollout>,
    /// The policy for a scale-down.
    pub volumes_on_scale_down: Option<Volumes>,
    /// The policy for deletion.
    pub volumes_on_delete: Option<Volumes>,
}

/// How to wait.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Settle {
    /// Set it to false where the profile's nudge would hide the bug.
    pub nudge: Option<bool>,
}

/// A resize. Give `to` or `by`; the result is rounded onward to a size that the group allows.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scale {
    /// The groups to resize.
    pub group: String,
    /// The new size.
    pub to: Option<Expression>,
    /// The difference.
    pub by: Option<Expression>,
}

/// One of the profile's `changes`.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    /// Starts a rollout.
    Template,
}

/// An event to wait for.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Moment {
    /// No group has more pods than it wants. The operator is never nudged meanwhile.
    RemovedPodsGone,
}

/// What to delete.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Victim {
    /// The first workload of this group. Kubernetes then deletes its pods.
    Workload(String),
    /// The first pod of this group.
    Pod(String),
}
