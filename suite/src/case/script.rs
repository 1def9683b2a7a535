//! A case for one profile, with nothing left to decide. It heads the history, so judging needs no other file.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Action;
use crate::input::{Expression, Selector};
use crate::profile::{KnownFailure, Promises, Refusal, Role};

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
    pub steps: Vec<PlannedStep>,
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
        let is_compared = index == 1 && self.sets_fields();
        is_compared
            || self.steps.get(index + 1).is_none_or(|next| matches!(next.action, Action::Snapshot | Action::TryFields))
    }

    pub fn sets_fields(&self) -> bool {
        self.actions().any(|action| action.effects().sets_fields)
    }

    pub fn needs_workers(&self) -> bool {
        self.actions().any(|action| action.effects().needs_workers)
    }

    pub fn touches_nodes(&self) -> bool {
        self.needs_workers() || self.actions().any(|action| action.effects().needs_node)
    }

    /// Whether it starts with the operator's previous release.
    pub fn upgrades(&self) -> bool {
        self.actions().any(Action::is_upgrade)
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
pub struct PlannedStep {
    /// What it does, as an instruction to a person.
    pub title: String,
    pub action: Action,
    /// The size of each group that is wanted from this step on.
    pub sizes: Vec<u32>,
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
