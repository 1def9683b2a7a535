//! A case for one profile, with nothing left to decide. It heads the history, so judging needs no other file.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::input::{Expression, Vars};
use crate::profile::{Change, KnownFailure, Promises, Refusal, Role, Selector};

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
    pub refusals: Vec<Refusal>,
    /// Those of this case.
    pub known_failures: Vec<KnownFailure>,
    pub steps: Vec<Step>,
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
}

impl Action {
    /// The word that a case file uses.
    pub fn word(&self) -> &'static str {
        match self {
            Self::Create { .. } => "create",
            Self::Settle { .. } => "settle",
            Self::Write { .. } => "write",
            Self::Edit(Edit { change: Change::ScaleUp | Change::ScaleDown, .. }) => "scale",
            Self::Edit(Edit { change: Change::Template, .. }) => "change",
            Self::Edit(Edit { change: Change::Patch, .. }) => "patch",
            Self::WaitForRemovedPods => "waitFor",
            Self::DeleteWorkload { .. } | Self::DeletePod { .. } => "delete",
            Self::Disown { .. } => "disown",
            Self::Run { .. } => "run",
            Self::Assert(_) => "assert",
        }
    }
}

/// A change of the spec.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Edit {
    pub change: Change,
    pub patches: Vec<Patch>,
    /// For a template change: the text that marks the new template.
    pub revision: Option<String>,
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
