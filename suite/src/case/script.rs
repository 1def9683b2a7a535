//! A case for one profile, with nothing left to decide. It heads the history, so judging needs no other file.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Ailment, Control, OnRequest, OnWatch};
use crate::input::Selector;
use crate::input::{Duration, Expression, Vars};
use crate::profile::{Change, KnownFailure, Promises, Refusal, Role};

/// What a case will do, and by which promises it is judged.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Script {
    pub case: String,
    pub description: String,
    pub namespace: String,
    /// The first of the objects that the case creates.
    pub resource: Target,
    pub groups: Vec<Group>,
    pub promises: Promises,
    pub ready: Option<Expression>,
    /// Whether the profile has a `members` probe.
    pub asks_members: bool,
    /// Whether it has a `leaders` probe.
    #[serde(default)]
    pub asks_leaders: bool,
    pub refusals: Vec<Refusal>,
    /// Those of this case.
    pub known_failures: Vec<KnownFailure>,
    pub steps: Vec<Step>,
}

impl Script {
    pub fn actions(&self) -> impl Iterator<Item = &Action> + Clone {
        self.steps.iter().map(|step| &step.action)
    }

    /// The objects of its `create` step.
    pub fn created(&self) -> &[Value] {
        let created = self.actions().find_map(|action| match action {
            Action::Create { objects } => Some(objects.as_slice()),
            _ => None,
        });
        created.unwrap_or_default()
    }

    /// Whether a `settle` at `index` gives the operator its last chance, and so must span a resync.
    pub fn concludes(&self, index: usize) -> bool {
        self.steps.get(index + 1).is_none_or(|next| matches!(next.action, Action::Portray))
    }

    pub fn shrinks(&self) -> bool {
        self.steps.windows(2).any(|pair| pair[0].sizes.iter().zip(&pair[1].sizes).any(|(before, after)| after < before))
    }
}

/// A group, with its selector rendered.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Group {
    pub name: String,
    pub role: Option<Role>,
    pub pods: Selector,
    pub rolls: bool,
}

/// One step. Reports number them from 1.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Step {
    /// What it does, as an instruction to a person.
    pub title: String,
    pub action: Action,
    /// The size of each group that is wanted from this step on.
    pub sizes: Vec<u32>,
}

/// What a step does. Groups are given by their position.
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
    Hold {
        resyncs: u8,
        resync: Duration,
    },
    KeepWriting,
    WaitForFault,
    WaitForNewPods,
    WaitForFailover,
    WaitForVolumes,
    /// More than half of the members, or all.
    DeletePods {
        all: bool,
    },
    DeleteChildren,
    DeleteVolume(Seat),
    Orphan {
        group: usize,
    },
    DeleteResource {
        foreground: bool,
    },
    Recreate {
        objects: Vec<Value>,
        keep_volumes: bool,
    },
    Operator(Control),
    OnRequest(OnRequest),
    OnWatch(OnWatch),
    OnPods {
        patients: Patients,
        ailment: Ailment,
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
    Portray,
}

/// One member: a group's last pod, or else its leader or its first.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Seat {
    pub group: usize,
    pub last: bool,
}

/// The pods that a fault at the node strikes.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Patients {
    One(Seat),
    All,
    /// Those of a name that no pod has yet.
    New,
}

impl Action {
    /// The word that a case file uses.
    pub fn word(&self) -> &'static str {
        match self {
            Self::Create { .. } => "create",
            Self::Settle { .. } => "settle",
            Self::Write { .. } => "write",
            Self::Edit(Edit { change: Change::ScaleUp | Change::ScaleDown, .. }) => "scale",
            Self::Edit(Edit { change: Change::Patch, .. }) => "patch",
            Self::Edit(_) => "change",
            Self::WaitForRemovedPods | Self::WaitForFault | Self::WaitForNewPods => "waitFor",
            Self::WaitForFailover | Self::WaitForVolumes => "waitFor",
            Self::DeleteWorkload { .. } | Self::DeletePod { .. } | Self::DeletePods { .. } | Self::DeleteChildren => {
                "delete"
            }
            Self::DeleteVolume(_) | Self::Orphan { .. } | Self::DeleteResource { .. } => "delete",
            Self::Omitted => "optional",
            Self::Sweep => "sweep",
            Self::Hold { .. } => "hold",
            Self::KeepWriting => "keepWriting",
            Self::Recreate { .. } => "recreate",
            Self::Operator(_) => "operator",
            Self::OnRequest(_) => "onRequest",
            Self::OnWatch(_) => "onWatch",
            Self::OnPods { .. } => "onPods",
            Self::Heal => "heal",
            Self::CreateNeighbour { .. } | Self::BreakNeighbour | Self::DeleteNeighbour => "neighbour",
            Self::Disown { .. } => "disown",
            Self::Portray => "compareFresh",
            Self::Run { .. } => "run",
            Self::Assert(_) => "assert",
        }
    }

    /// The one group that it acts on.
    pub fn group(&self) -> Option<usize> {
        match *self {
            Self::DeleteWorkload { group } | Self::DeletePod { group } => Some(group),
            Self::Disown { group } | Self::Orphan { group } => Some(group),
            Self::DeleteVolume(seat) | Self::OnPods { patients: Patients::One(seat), .. } => Some(seat.group),
            _ => None,
        }
    }

    /// Whether it takes members down.
    pub fn strikes_members(&self) -> bool {
        match self {
            Self::DeleteWorkload { .. } | Self::DeletePod { .. } | Self::DeletePods { .. } | Self::DeleteVolume(_) => {
                true
            }
            Self::OnPods { patients, ailment } => *ailment != Ailment::StopSlowly && !matches!(patients, Patients::New),
            _ => false,
        }
    }

    /// Whether it gives the operator no reason to replace a pod.
    pub fn is_benign(&self) -> bool {
        matches!(
            self,
            Self::Edit(Edit { change: Change::Metadata, .. })
                | Self::Hold { .. }
                | Self::DeleteChildren
                | Self::Orphan { .. }
                | Self::Operator(_)
        )
    }

    pub fn needs_proxy(&self) -> bool {
        matches!(self, Self::Sweep | Self::Operator(_) | Self::OnRequest(_) | Self::OnWatch(_))
    }

    pub fn needs_node(&self) -> bool {
        matches!(self, Self::OnPods { .. } | Self::BreakNeighbour | Self::Edit(Edit { course: Course::Broken, .. }))
    }
}

/// A change of the spec.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Edit {
    pub change: Change,
    pub patches: Vec<Patch>,
    /// For a template change: the text that marks the new template.
    pub revision: Option<String>,
    #[serde(default)]
    pub course: Course,
}

/// What becomes of a template.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Course {
    #[default]
    Ordinary,
    /// Its pods never start.
    Broken,
    /// The edit takes a broken template back.
    Reverted,
}

impl Edit {
    pub fn new(change: Change, patches: Vec<Patch>) -> Self {
        Self { change, patches, revision: None, course: Course::Ordinary }
    }
}

/// A patch of one object.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Patch {
    pub target: Target,
    /// A list is a JSON patch, and a mapping is a merge patch.
    pub body: Value,
}

/// An object in the case's namespace.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    pub api_version: String,
    pub kind: String,
    pub name: String,
}

impl Target {
    pub fn of(object: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        Self {
            api_version: text(&object["apiVersion"]),
            kind: text(&object["kind"]),
            name: text(&object["metadata"]["name"]),
        }
    }
}

/// A statement about `resource`, `pods`, `claims`, `workloads`, `services`, `configMaps` and `sizes`.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Assertion {
    /// It must be true from this step to the end of the case.
    Always(Expression),
    /// The case waits until it is true.
    Eventually(Expression),
}

impl Assertion {
    /// The variables that stand for objects of the cluster.
    pub const OBJECTS: [&str; 6] = ["resource", "pods", "claims", "workloads", "services", "configMaps"];

    pub fn expression(&self) -> &Expression {
        let (Self::Always(expression) | Self::Eventually(expression)) = self;
        expression
    }

    /// Every variable, with no content.
    pub fn variables() -> Vars {
        Self::OBJECTS
            .into_iter()
            .chain(["sizes", "name", "namespace"])
            .fold(Vars::default(), |vars, name| vars.with(name, ()))
    }
}
