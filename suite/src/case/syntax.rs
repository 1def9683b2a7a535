//! Steps as a case file spells them.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Deserializer, de};
use serde_json::{Value, json};

use super::{Ailment, Assertion, Control, Mishap, OnRequest, OnWatch};
use crate::input::{Expression, Text};
use crate::profile::{Options, Remains, Rollout, Volumes};

/// The steps that may stand as a bare word.
const BARE: [&str; 6] = ["create", "settle", "keepWriting", "recreate", "heal", "compareFresh"];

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
    /// Takes this step, unless the profile or the cluster lacks what it needs.
    Optional(Box<Step>),
    /// Lets this many resyncs pass, and a little more while things still move. The checks look on.
    Hold(std::num::NonZeroU8),
    /// From here on, stores keys whenever the resource is not as wanted.
    KeepWriting(Plain),
    /// Creates the deleted resource again.
    Recreate(Recreate),
    /// Stops or starts the operator.
    Operator(Control),
    /// Arms a fault for one of the operator's requests.
    OnRequest(OnRequest),
    /// Troubles the operator's watches of one kind.
    OnWatch(OnWatch),
    /// Has the node trouble pods.
    OnPods(OnPods),
    /// Ends every fault.
    Heal(Plain),
    /// Runs the later steps again and again, with each of these faults at each of the operator's requests.
    Sweep(Vec<Mishap>),
    /// Acts on a second resource, which is not judged.
    Neighbour(Neighbour),
    /// Deletes the settled resource, and compares what it had with what a new one of that spec gets. It is the last step.
    CompareFresh(Plain),
}

/// A step that takes no details.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Plain {}

/// How the resource returns.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", default)]
pub struct Recreate {
    /// Leaves the claims that outlived it. Otherwise they are deleted first.
    pub keep_volumes: bool,
}

/// A fault at the node.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OnPods {
    /// `all`; `new`, for members that are yet to come; or a group, for one of its pods.
    pub of: String,
    /// Which pod of that group.
    #[serde(default)]
    pub which: Which,
    /// What happens.
    #[serde(rename = "do")]
    pub ailment: Ailment,
}

/// One pod of a group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Which {
    /// One that takes writes, where the `leaders` probe tells; otherwise the first.
    #[default]
    Leader,
    /// The last by name, which a StatefulSet removes first.
    Last,
}

/// What happens to the second resource.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Neighbour {
    /// It gets the same name in another namespace, or, where the operator watches only one, a longer name.
    Create,
    /// Its pods crash.
    Break,
    /// It is deleted.
    Delete,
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
    /// Gives each leader a follower; or, where there are no followers, starts with at least three members.
    pub redundant: bool,
}

/// Promises that a case needs.
#[derive(Clone, Debug, Default, Deserialize, serde::Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", default)]
pub struct With {
    /// The way to roll out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,
    /// The policy for a scale-down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volumes_on_scale_down: Option<Volumes>,
    /// The policy for deletion.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volumes_on_delete: Option<Remains>,
}

impl With {
    /// Adds each promise whose patch is that of one of these, since one field may set two policies.
    pub fn completed(&self, options: &Options) -> Self {
        fn implied<T: Copy>(options: &BTreeMap<T, Value>, patches: &[Option<&Value>]) -> Option<T> {
            options.iter().find(|(_, patch)| patches.contains(&Some(patch))).map(|(promise, _)| *promise)
        }
        let patches = [
            self.rollout.and_then(|it| options.rollout.get(&it)),
            self.volumes_on_scale_down.and_then(|it| options.volumes_on_scale_down.get(&it)),
            self.volumes_on_delete.and_then(|it| options.volumes_on_delete.get(&it)),
        ];
        Self {
            rollout: self.rollout.or(implied(&options.rollout, &patches)),
            volumes_on_scale_down: self.volumes_on_scale_down.or(implied(&options.volumes_on_scale_down, &patches)),
            volumes_on_delete: self.volumes_on_delete.or(implied(&options.volumes_on_delete, &patches)),
        }
    }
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
    /// Changes the pod template in the same edit.
    #[serde(default)]
    pub template: bool,
}

/// An edit other than a resize.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    /// Starts a rollout.
    Template,
    /// Starts a rollout whose pods never start.
    BrokenTemplate,
    /// Takes a `broken-template` back.
    Revert,
    /// Gives the resource a label and an annotation, or new values for them.
    Metadata,
    /// Removes that label and that annotation.
    NoMetadata,
    /// Doubles the size of the volumes.
    Storage,
    /// Has the operator stop every member.
    Stop,
    /// Has it start them again.
    Resume,
}

/// An event to wait for.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Moment {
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
}

/// What to delete.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Victim {
    /// The first workload of this group. Kubernetes then deletes its pods.
    Workload(String),
    /// The first pod of this group, or the one that a fault keeps down.
    Pod(String),
    /// `most` or `all` of the members, at once.
    Pods(Share),
    /// The pod and the claims of one member of this group. With `last`, that is the last pod of the last group.
    Volume(String),
    /// The first workload of this group, but not its pods.
    Orphan(String),
    /// The resource itself, with this propagation policy.
    Resource(Propagation),
    /// Every object that the resource owns, other than pods, claims, workloads and Jobs.
    Children,
}

/// How many of the members.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Share {
    /// More than half.
    Most,
    /// Every one.
    All,
}

/// When the objects that the resource owns are deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Propagation {
    /// After it.
    Background,
    /// Before it.
    Foreground,
}
