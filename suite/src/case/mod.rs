//! Cases: steps that know no operator, and what they come to for one profile.

mod catalogue;
mod effects;
mod in_force;
mod plan;
#[cfg(test)]
mod properties;
mod script;
mod steps;
#[cfg(test)]
pub mod tests;

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use catalogue::{catalogue, select};
pub use effects::{Effects, Lifecycle, Targets};
pub use plan::{Limits, Planned, plan, plan_within};
pub use script::{Group, PlannedStep, Script, Target};
pub use steps::*;

use crate::input::{API_VERSION, Document, Error, Place, Source, flow, to_yaml};

/// Steps to take with a resource. Every check applies without being named.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "Case")]
pub struct Spec {
    /// `shakedown/v1`.
    api_version: String,
    /// `Case`.
    kind: String,
    /// Lower-case letters, digits and dashes.
    pub name: String,
    /// What a correct operator does, in one sentence.
    pub description: String,
    /// For `--tag`, and for the conformance report.
    #[serde(default)]
    pub tags: Vec<String>,
    /// A link to the bug report that it comes from.
    #[serde(default)]
    pub origin: Option<String>,
    /// What the profile must have, beyond what the steps imply.
    #[serde(default)]
    pub needs: Vec<Need>,
    /// Runs the case once with each of these as `create.with`, leaving out those that the profile cannot promise.
    /// If that is all of them, it runs once as it is.
    #[serde(default)]
    pub variants: Vec<With>,
    /// They start with `create` and `settle`. A last `settle` is implied, and before it `heal` if it needs that.
    pub steps: Vec<Step>,
}

/// Something that a profile may lack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Need {
    /// Groups can shrink.
    ScaleDown,
    /// A `members` probe.
    Members,
    /// `write` and `read` probes.
    Data,
}

/// A case and the file that it came from.
#[derive(Clone, Debug)]
pub struct Case {
    pub spec: Spec,
    pub source: Source,
    /// The file's content, as JSON.
    pub value: Value,
}

impl Case {
    pub const LONGEST_NAME: usize = 63;

    pub fn parse(source: Source) -> Result<Self, Error> {
        let document = Document::parse(source)?;
        Self { spec: document.typed("Case")?, source: document.source, value: document.value }.checked()
    }

    /// A case that no person wrote.
    pub fn generated(name: &str, description: &str, steps: Vec<Step>) -> Result<Self, Error> {
        let [api_version, kind, name, description] = [API_VERSION, "Case", name, description].map(str::to_owned);
        Self::written(name.clone(), Spec { api_version, kind, name, description, steps, ..Spec::default() }).checked()
    }

    /// This case with no variants and with other steps, which must still start with `create` and `settle`.
    pub fn with_steps(&self, steps: Vec<Step>) -> Self {
        Self::written(self.source.name.clone(), Spec { steps, variants: vec![], ..self.spec.clone() })
    }

    /// One plain case for each of its `variants`.
    pub fn variants(&self) -> Vec<Self> {
        let variant = |with: &With| {
            let create = Step::Create(Create { with: with.or(&self.create().with), ..self.create().clone() });
            self.with_steps([&[create], &self.spec.steps[1..]].concat())
        };
        self.spec.variants.iter().map(variant).collect()
    }

    pub fn steps(&self) -> &[Step] {
        &self.spec.steps
    }

    /// Its first step.
    pub fn create(&self) -> &Create {
        let Step::Create(create) = &self.spec.steps[0] else { unreachable!("every case starts with `create`") };
        create
    }

    /// Where a path such as `steps/2` stands in its file. Only errors need this, so it reads the text again.
    pub fn place(&self, path: &str) -> Place {
        Document::parse(self.source.clone()).map_or_else(|_| self.source.place(1, 1), |document| document.place(path))
    }

    /// Gives the spec a file, with one step on each line.
    fn written(file: String, spec: Spec) -> Self {
        let Value::Object(mut keys) = json!(spec) else { unreachable!("a spec is a mapping") };
        keys.retain(|_, value| !value.is_null() && *value != json!([]));
        let value = Value::from(keys.clone());
        keys.shift_remove("steps");
        let line = |step: &Value| match step.as_object().and_then(|step| step.iter().next()) {
            Some((word, details)) => format!("  - {word}: {}\n", flow(details)),
            None => format!("  - {}\n", flow(step)),
        };
        let steps: String = value["steps"].as_array().into_iter().flatten().map(line).collect();
        Self { spec, source: Source::new(file, &format!("{}\nsteps:\n{steps}", to_yaml(&keys).trim_end())), value }
    }

    fn checked(self) -> Result<Self, Error> {
        // The name becomes a folder and part of a namespace.
        let name = self.name();
        let plain = name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
        if !plain || !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || name.len() > Self::LONGEST_NAME {
            let cure = format!("use up to {} lower-case letters, digits and dashes", Self::LONGEST_NAME);
            return Err(Error::new(format!("`{name}` is not a valid case name")).at(&self.place("name")).cure(cure));
        }
        let creates = |step: &Step| matches!(step, Step::Create(_));
        if !matches!(&self.spec.steps[..], [Step::Create(_), Step::Settle(_), rest @ ..] if !rest.iter().any(creates)) {
            return Err(Error::new("a case must first show that an untouched resource settles")
                .at(&self.place("steps"))
                .cure("start with `- create` and `- settle`, and create only once"));
        }
        if self.tries_fields() && self.spec.steps.len() > 3 {
            let error = Error::new("`tryFields` makes runs of its own").at(&self.place("steps"));
            return Err(error.cure("make it the only step after `create` and `settle`"));
        }
        Ok(self)
    }

    pub fn tries_fields(&self) -> bool {
        self.spec.steps.iter().any(|step| matches!(step, Step::TryFields(_)))
    }

    /// The folder of its file, where its commands run. For a case with no file, the working folder.
    pub fn folder(&self) -> PathBuf {
        let file = std::path::absolute(&self.source.name).ok().filter(|file| file.is_file());
        file.and_then(|file| Some(file.parent()?.to_owned())).unwrap_or_else(|| ".".into())
    }

    pub fn name(&self) -> &str {
        &self.spec.name
    }
}
