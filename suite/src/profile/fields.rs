//! What `shakedown fields` cannot learn from the CRD.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Field;

/// Advice on the fields of the spec. None of it is needed to begin.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Fields {
    /// For each field, a list of one or two values to try, in place of generated ones.
    #[schemars(with = "BTreeMap<String, Vec<Value>>")]
    pub values: IndexMap<Field, Vec<Value>>,
    /// Fields that are never tried. A path takes in all below it.
    pub exclude: Vec<Field>,
    /// Fields that count only when the resource is created, and so are never edited. A path takes in all below it.
    pub fixed: Vec<Field>,
}

impl Fields {
    pub fn is_empty(&self) -> bool {
        self.values.is_empty() && self.exclude.is_empty() && self.fixed.is_empty()
    }
}
