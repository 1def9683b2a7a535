//! Cases: steps that know no operator, and what they come to for one profile.

mod catalogue;
mod effects;
mod order;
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

pub use catalogue::{catalogue, select};
pub use effects::{Effects, Lifecycle, Targets};
pub use plan::{Limits, Planned, plan, plan_within};
pub use script::{Group, PlannedStep, Script, Target};
pub use steps::*;

use crate::input::{Document, Error, Source, to_yaml};

/// Steps to take with a resource. Every check applies without being named.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "Case")]
pub struct Spec {
    /// `shakedown/v1`.
    #[serde(rename = "apiVersion")]
    _api_version: String,
    /// `Case`.
    #[serde(rename = "kind")]
    _kind: String,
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
    pub document: Document,
}

impl Case {
    pub const LONGEST_NAME: usize = 63;

    pub fn parse(source: Source) -> Result<Self, Error> {
        let document = Document::parse(source)?;
        let spec: Spec = document.typed("Case")?;
        // The name becomes a folder and part of a namespace.
        let plain = spec.name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
        if !plain || !spec.name.starts_with(|c: char| c.is_ascii_alphanumeric()) || spec.name.len() > Self::LONGEST_NAME
        {
            let cure = format!("use up to {} lower-case letters, digits and dashes", Self::LONGEST_NAME);
            return Err(Error::new(format!("`{}` is no case name", spec.name)).at(&document.place("name")).cure(cure));
        }
        let creates = |step: &Step| matches!(step, Step::Create(_));
        if !matches!(&spec.steps[..], [first, Step::Settle(_), rest @ ..] if creates(first) && !rest.iter().any(creates))
        {
            return Err(Error::new("a case must first show that an untouched resource settles")
                .at(&document.place("steps"))
                .cure("start with `- create` and `- settle`, and create only once"));
        }
        Ok(Self { spec, document })
    }

    /// The case with its file changed by `edit`, which must leave it valid.
    pub fn rewritten(&self, edit: impl FnOnce(&mut serde_json::Value)) -> Self {
        let mut value = self.document.value.clone();
        edit(&mut value);
        Self::parse(Source::new(&self.document.source.name, &to_yaml(&value))).expect("the edit keeps a case valid")
    }

    /// One plain case for each of its `variants`.
    pub fn variants(&self) -> Vec<Self> {
        let variant = |with: &With| {
            self.rewritten(|case| {
                json_patch::merge(case, &serde_json::json!({"variants": null}));
                json_patch::merge(&mut case["steps"][0], &serde_json::json!({"create": {"with": with}}));
            })
        };
        self.spec.variants.iter().map(variant).collect()
    }

    /// The folder of its file, where its commands run. For a case with no file, the working folder.
    pub fn folder(&self) -> PathBuf {
        let file = std::path::absolute(&self.document.source.name).ok().filter(|file| file.is_file());
        file.and_then(|file| Some(file.parent()?.to_owned())).unwrap_or_else(|| ".".into())
    }

    pub fn name(&self) -> &str {
        &self.spec.name
    }
}
