//! The profile: what the cases' words mean for one operator.

mod crds;
mod field;
mod fields;
mod group;
mod load;
pub mod local;
pub mod operator;
mod probes;
mod promises;
#[cfg(test)]
pub mod tests;
mod timing;
mod validate;
mod values;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use field::Field;
pub use fields::Fields;
pub use group::{Group, Role, choose};
pub use load::{LoadedProfile, REFERENCE};
pub use local::NodePlan;
pub use probes::{Ask, Find, Http, Pattern, Probe, Probes};
pub use promises::{Change, Drift, KnownFailure, Options, Promises, Refusal, Rollout, Volumes, VolumesOnDelete};
pub use timing::Timing;

use crate::input::{Document, Duration, Error, Expression, Text};

/// Tells Shakedown how to start one operator, resize its resource and see the result.
#[derive(Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Profile {
    /// `shakedown/v1`.
    pub api_version: String,
    /// `Profile`.
    pub kind: String,
    /// The operator's name in reports.
    pub name: String,
    /// What `--set KEY=VALUE` may change, each with its default. Expressions read them as `values.KEY`.
    #[serde(default)]
    #[schemars(with = "std::collections::BTreeMap<String, values::Declared>")]
    pub values: IndexMap<String, values::Declared>,
    /// How to start the operator.
    pub operator: operator::Spec,
    /// How the local cluster runs pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<NodePlan>")]
    pub local: Option<Value>,
    /// Files with the objects that each case creates. The first object is the resource, and its name is `name`.
    pub resources: Vec<Text>,
    /// The sets of members that can be resized apart.
    pub groups: Vec<Group>,
    /// Edits of the resource, other than sizes.
    #[serde(default)]
    pub changes: Changes,
    /// What the operator does by design.
    #[serde(default)]
    pub promises: Promises,
    /// Merge patches that make the resource promise something else, for the cases that ask for it.
    #[serde(default)]
    pub options: Options,
    /// True when `resource` reports that it is ready. A field that is missing makes it false.
    pub ready: Option<Expression>,
    /// How to ask the application itself.
    #[serde(default)]
    pub probes: Probes,
    /// Values for single fields of the spec, and the fields to leave alone.
    #[serde(default, skip_serializing_if = "Fields::is_empty")]
    pub fields: Fields,
    /// How the operator says that it will not make a change.
    #[serde(default)]
    pub refusals: Vec<Refusal>,
    /// Failures that are already reported. They count as skipped.
    #[serde(default)]
    pub known_failures: Vec<KnownFailure>,
    /// How long things take.
    #[serde(default)]
    pub timing: Timing,
}

impl Profile {
    /// All but the promises, which [`Promises::read`] gives once the values are known.
    pub fn read(document: &Document) -> Result<Self, Error> {
        let mut document = document.clone();
        if let Some(keys) = document.value.as_object_mut() {
            keys.shift_remove("promises");
        }
        let place = document.place("probes/preset");
        document.value.get_mut("probes").map_or(Ok(()), Probes::expand).map_err(|error| error.at(&place))?;
        document.typed("Profile")
    }

    /// How long the operator may take to look at the resource again, by itself or nudged.
    pub fn resync(&self) -> Duration {
        self.timing.nudged(self.changes.nudge.as_ref().map(|nudge| nudge.every)).resync
    }
}

/// Edits of the resource, each a JSON merge patch. One with a `kind` applies to that object of `resources`.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Changes {
    /// Starts a rollout. It should hold `${{ revision }}`, which differs each time.
    pub template: Option<Value>,
    /// Stands in for waiting out a long resync.
    pub nudge: Option<Nudge>,
    /// The field of the resource that holds the size of its volumes, such as `1Gi`, if they can grow.
    pub storage: Option<Field>,
    /// How to stop every member and keep the data.
    pub stop: Option<Stop>,
    /// How to upgrade the application.
    pub image: Option<ImageChange>,
}

/// An edit that gives the members another image.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ImageChange {
    /// The field of the resource that holds the image or the version.
    pub field: Field,
    /// Its new value. If that is empty, the cases that need it are skipped.
    pub to: Text,
}

/// Two edits, between which the resource has no pods.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stop {
    /// A merge patch that stops the members.
    pub patch: Value,
    /// One that starts them again. It sees `sizes`, a list in the order of the groups.
    pub resume: Value,
}

/// A harmless edit that makes the operator reconcile.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Nudge {
    /// A merge patch with `${{ revision }}` in it, such as an annotation.
    pub patch: Value,
    /// How often to apply it while a case waits to settle.
    pub every: Duration,
}
