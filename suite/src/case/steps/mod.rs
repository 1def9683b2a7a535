//! The steps. Each has its syntax, its planning and its [`Effects`] in one of these files, and is registered here.

#![deny(clippy::wildcard_enum_match_arm)]

mod assert;
mod change;
pub(super) mod compare_fresh;
mod create;
mod delete;
mod drain;
mod drift;
mod edit;
mod expect;
mod heal;
mod neighbour;
mod objects;
mod on_pods;
mod on_request;
mod on_watch;
mod operator;
mod optional;
mod partition;
mod restore;
mod run;
mod scale;
mod set;
mod size;
mod wait;
mod write;

use std::collections::BTreeMap;
use std::num::NonZeroU8;

use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{Map, Value, json};

pub use {assert::*, change::*, create::*, delete::*, edit::*, neighbour::*, objects::*, partition::*, restore::*};
pub use {on_pods::*, on_request::*, on_watch::*, operator::*, scale::*, set::*, size::*, wait::*};

use super::plan::{Plan, Planner};
use super::{Effects, Target};
use crate::input::{Duration, Expression, Selector, Text};
use crate::profile::{Drift, Field, Probe};

/// The steps that may stand as a bare word.
const BARE: [&str; 8] = ["drain", "create", "settle", "keepWriting", "recreate", "heal", "compareFresh", "tryFields"];

/// One thing that a case does. A group is chosen by its name, or by `first`, `last`, `all`, `leader` or `follower`.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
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
    Change(NamedChange),
    /// Waits for an event, and goes on at once.
    WaitFor(WaitFor),
    /// Deletes something, as a user would.
    Delete(Delete),
    /// Strips the owner references from the first workload of a group.
    Disown(String),
    /// Edits the resource: a mapping is a JSON merge patch, and a list is a JSON patch.
    Patch(Value),
    /// Gives fields of the resource these values, or removes them with `null`. Their effect is judged.
    Set(#[schemars(with = "BTreeMap<String, Value>")] FieldValues),
    /// Sets, changes and removes each field that has one of Kubernetes' own types, in runs of its own.
    TryFields(Empty),
    /// Runs a command on this machine, with no shell and with `KUBECONFIG` set to the case's namespace.
    Run(Vec<Text>),
    /// Requires a CEL expression to be true.
    Assert(Assertion),
    /// Takes this step, unless the profile or the cluster lacks what it needs.
    Optional(Box<Step>),
    /// Waits for this many resync periods, and a little longer if objects still change. The checks keep running.
    Hold(NonZeroU8),
    /// From here on, stores keys whenever the resource is not as wanted.
    KeepWriting(Empty),
    /// Creates the deleted resource again.
    Recreate(Recreate),
    /// Stops or starts the operator.
    Operator(OperatorAction),
    /// Arms a fault for one of the operator's requests.
    OnRequest(OnRequest),
    /// Delays, cuts or expires the operator's watches of one kind.
    OnWatch(OnWatch),
    /// Injects a fault into pods, at the node.
    OnPods(OnPods),
    /// Cuts a member off from its peers, the operator or the API server.
    Partition(Partition),
    /// Cordons and drains each member's node in turn.
    Drain(Empty),
    /// Edits a child by hand, and waits until the operator has put it right.
    Drift(Drift),
    /// Applies any object in the case's namespace.
    Apply(Value),
    /// Patches any object there, or a subresource.
    PatchObject(PatchObject),
    /// Waits for a statement about any object there.
    Await(Await),
    /// Asks the application in the way of a probe. A wrong answer fails the case.
    Expect(Box<Probe>),
    /// Creates a copy of the resource, which is judged from then on.
    Restore(Restore),
    /// Ends every fault.
    Heal(Empty),
    /// Runs the later steps again and again, with each of these faults at each of the operator's requests.
    Sweep(Vec<RequestFault>),
    /// Acts on a second resource, which is not judged.
    Neighbour(Neighbour),
    /// Deletes the settled resource, and compares what it had with what a new one of that spec gets. It is the last step.
    CompareFresh(Empty),
}

impl Step {
    pub const SETTLE: Self = Self::Settle(Settle { nudge: None, expect_effect: Vec::new() });
    pub const HEAL: Self = Self::Heal(Empty {});
    pub const HOLD: Self = Self::Hold(NonZeroU8::MIN);

    pub fn is_settle(&self) -> bool {
        matches!(self, Self::Settle(_))
    }

    /// Whether it can run a program that the profile does not name. A patch can, as it may give a pod a command.
    pub fn can_run_any_program(&self) -> bool {
        match self {
            Self::Patch(_) | Self::Set(_) | Self::TryFields(_) | Self::Run(_) => true,
            Self::Apply(_) | Self::PatchObject(_) | Self::Expect(_) | Self::Restore(_) => true,
            Self::Partition(_) | Self::Drain(_) | Self::Drift(_) | Self::Await(_) => false,
            Self::Recreate(step) => !step.set.is_empty(),
            Self::Optional(step) => step.can_run_any_program(),
            Self::Create(_) | Self::Scale(_) | Self::Change(_) | Self::Neighbour(_) => false,
            Self::Delete(_) | Self::Disown(_) | Self::Write(_) | Self::KeepWriting(_) | Self::CompareFresh(_) => false,
            Self::Settle(_) | Self::WaitFor(_) | Self::Hold(_) | Self::Assert(_) | Self::Operator(_) => false,
            Self::OnRequest(_) | Self::OnWatch(_) | Self::OnPods(_) | Self::Heal(_) | Self::Sweep(_) => false,
        }
    }

    /// As JSON, with every default spelt out.
    fn in_full(&self) -> Value {
        Self::serialize(self, serde_json::value::Serializer).expect("a step is JSON data")
    }

    pub(super) fn plan(&self, planner: &mut Planner<'_>) -> Plan {
        match self {
            Self::Create(step) => step.plan(planner),
            Self::Settle(step) => step.plan(planner),
            Self::Write(count) => write::plan(planner, *count),
            Self::Scale(step) => step.plan(planner),
            Self::Change(step) => step.plan(planner),
            Self::WaitFor(step) => step.plan(planner),
            Self::Delete(step) => step.plan(planner),
            Self::Disown(group) => delete::plan_disown(planner, group),
            Self::Patch(body) => edit::plan_patch(planner, body),
            Self::Set(values) => set::plan(planner, values),
            Self::TryFields(_) => set::plan_try(),
            Self::Run(command) => run::plan(planner, command),
            Self::Assert(step) => step.plan(),
            Self::Optional(step) => optional::plan(planner, step),
            Self::Hold(resyncs) => wait::plan_hold(planner, resyncs.get()),
            Self::KeepWriting(_) => write::plan_background(planner),
            Self::Recreate(step) => step.plan(planner),
            Self::Operator(step) => step.plan(planner),
            Self::OnRequest(step) => step.plan(planner),
            Self::OnWatch(step) => step.plan(planner),
            Self::OnPods(step) => step.plan(planner),
            Self::Partition(step) => step.plan(planner),
            Self::Drain(_) => drain::plan(planner),
            Self::Drift(drift) => drift::plan(planner, *drift),
            Self::Apply(object) => objects::plan_apply(planner, object),
            Self::PatchObject(step) => step.plan(planner),
            Self::Await(step) => step.plan(planner),
            Self::Expect(probe) => expect::plan(planner, probe),
            Self::Restore(step) => step.plan(planner),
            Self::Heal(_) => heal::plan(planner),
            Self::Sweep(faults) => on_request::plan_sweep(planner, faults),
            Self::Neighbour(step) => step.plan(planner),
            Self::CompareFresh(_) => compare_fresh::plan(planner),
        }
    }
}

/// What a step does, once it is planned for a profile. Bundles store it. Groups are given by their position.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Create {
        objects: Vec<Value>,
    },
    Settle {
        nudge: bool,
    },
    /// No keys, where the profile cannot write.
    Write {
        keys: Vec<String>,
    },
    Edit(Edit),
    WaitForRemovedPods,
    DeleteWorkload {
        group: usize,
    },
    DeletePod {
        group: usize,
    },
    Disown {
        group: usize,
    },
    Run {
        command: Vec<String>,
    },
    Assert(Assertion),
    /// An optional step that this profile or cluster cannot take.
    Omitted,
    /// The operator's requests from here on are a sweep's points.
    Sweep,
    /// The settled resource is what later runs choose their values by.
    TryFields,
    Hold {
        resyncs: u8,
        resync: Duration,
    },
    KeepWriting,
    WaitForFault,
    WaitForNewPods,
    WaitForFailover,
    WaitForVolumes,
    WaitForServices,
    /// More than half of the members, or all.
    DeletePods {
        all: bool,
    },
    DeleteChildren,
    DeleteSecrets,
    DeleteVolume(GroupPod),
    Orphan {
        group: usize,
    },
    DeleteResource {
        foreground: bool,
    },
    Recreate {
        objects: Vec<Value>,
        keep_volumes: bool,
        /// The fields that differ from how the resource was first created, and those of them that must have an effect.
        #[serde(default, skip_serializing_if = "FieldValues::is_empty")]
        fields: FieldValues,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        expect_effect: Vec<Field>,
    },
    Operator(OperatorAction),
    OnRequest(OnRequest),
    OnWatch(OnWatch),
    OnPods {
        #[serde(rename = "patients")]
        pod_targets: PodTargets,
        #[serde(rename = "ailment")]
        fault: PodFault,
    },
    Partition(PlannedPartition),
    Drain,
    Drift(Drift),
    Apply {
        object: Value,
    },
    PatchObject {
        patch: Patch,
        subresource: Option<String>,
    },
    Await {
        target: Target,
        until: Expression,
        within: Duration,
    },
    Expect(Box<Probe>),
    /// With the selector of each of the copy's groups.
    Restore {
        object: Value,
        pods: Vec<Selector>,
    },
    Heal,
    /// With `apart`, in a namespace of its own.
    CreateNeighbour {
        objects: Vec<Value>,
        apart: bool,
    },
    BreakNeighbour,
    DeleteNeighbour,
    /// Notes what the settled resource consists of: first as its history left it, and then twice as created anew.
    #[serde(rename = "portray")]
    Snapshot,
}

impl Action {
    pub fn effects(&self) -> Effects {
        match self {
            Self::Create { .. } => create::effects(),
            Self::Recreate { keep_volumes, fields, .. } => create::recreate_effects(*keep_volumes, fields),
            Self::Settle { .. } => wait::settle_effects(),
            Self::Hold { resyncs, .. } => wait::hold_effects(*resyncs),
            Self::WaitForFault | Self::WaitForNewPods | Self::WaitForVolumes => wait::effects(),
            Self::WaitForRemovedPods => wait::removed_pods_effects(),
            Self::WaitForFailover => wait::failover_effects(),
            Self::Write { .. } => write::effects(),
            Self::KeepWriting => write::background_effects(),
            Self::Edit(edit) => edit.effects(),
            Self::DeleteWorkload { group } => delete::workload_effects(*group),
            Self::DeletePod { group } => delete::pod_effects(*group),
            Self::DeletePods { all } => delete::pods_effects(*all),
            Self::DeleteVolume(pod) => delete::volume_effects(*pod),
            Self::DeleteChildren => delete::children_effects(),
            Self::DeleteResource { foreground } => delete::resource_effects(*foreground),
            Self::Orphan { group } => delete::orphan_effects(*group),
            Self::Disown { group } => delete::disown_effects(*group),
            Self::Run { .. } => run::effects(),
            Self::Assert(_) => assert::effects(),
            Self::Omitted => optional::effects(),
            Self::Operator(action) => operator::effects(*action),
            Self::OnRequest(_) => on_request::effects(),
            Self::Sweep => on_request::sweep_effects(),
            Self::TryFields => set::try_effects(),
            Self::OnWatch(_) => on_watch::effects(),
            Self::OnPods { pod_targets, fault } => on_pods::effects(*pod_targets, *fault),
            Self::WaitForServices => wait::services_effects(),
            Self::DeleteSecrets => delete::secrets_effects(),
            Self::Partition(partition) => partition.effects(),
            Self::Drain => drain::effects(),
            Self::Drift(drift) => drift::effects(*drift),
            Self::Apply { .. } => objects::apply_effects(),
            Self::PatchObject { .. } => objects::patch_effects(),
            Self::Await { .. } => objects::await_effects(),
            Self::Expect(_) => expect::effects(),
            Self::Restore { .. } => restore::effects(),
            Self::Heal => heal::effects(),
            Self::CreateNeighbour { .. } => neighbour::create_effects(),
            Self::DeleteNeighbour => neighbour::effects(),
            Self::BreakNeighbour => neighbour::break_effects(),
            Self::Snapshot => compare_fresh::effects(),
        }
    }

    /// Whether it cuts a member off from everybody, in both directions.
    pub fn isolates(&self) -> bool {
        let is_total = |it: &PlannedPartition| Party::all().into_iter().all(|party| it.has(party));
        matches!(self, Self::Partition(it) if is_total(it) && it.direction == Default::default())
    }

    pub fn is_upgrade(&self) -> bool {
        matches!(self, Self::Operator(OperatorAction::Upgrade))
    }

    /// The key that a case file uses for the step.
    pub fn word(&self) -> &'static str {
        self.effects().word
    }
}

/// The details of a step that takes none.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Empty {}

impl<'de> Deserialize<'de> for Step {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        let bare = value.as_str().map(|word| Map::from_iter([(word.to_owned(), Value::Null)]));
        let Some(mut step) = bare.or_else(|| value.as_object().cloned()).filter(|step| step.len() == 1) else {
            return Err(de::Error::custom("this is not one step; write each as `- word` or `- word: details`"));
        };
        step.values_mut().filter(|details| details.is_null()).for_each(|details| *details = json!({}));
        Self::deserialize(Value::Object(step)).map_err(de::Error::custom)
    }
}

/// The shortest form that reads back as the same step: with no defaults, and as a bare word where that is allowed.
impl Serialize for Step {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let full = self.in_full();
        let (word, details) = full.as_object().and_then(|step| step.iter().next()).expect("a step has one key");
        let mut shortest = full.clone();
        for (key, _) in details.as_object().into_iter().flatten() {
            let mut shorter = shortest.clone();
            shorter[word].as_object_mut().and_then(|details| details.shift_remove(key));
            if serde_json::from_value::<Self>(shorter.clone()).is_ok_and(|step| step.in_full() == full) {
                shortest = shorter;
            }
        }
        let is_bare = BARE.contains(&word.as_str()) && shortest[word] == json!({});
        if is_bare { serializer.serialize_str(word) } else { shortest.serialize(serializer) }
    }
}

impl PartialEq for Step {
    fn eq(&self, other: &Self) -> bool {
        self.in_full() == other.in_full()
    }
}

fn allow_bare_words(schema: &mut Schema) {
    if let Some(Value::Array(choices)) = schema.get_mut("oneOf") {
        choices.push(json!({"enum": BARE}));
    }
}
