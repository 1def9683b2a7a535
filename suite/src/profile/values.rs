//! The values that `--set` can change.

use std::borrow::Cow;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

use crate::input::{Document, Error, nearest, plain};
use crate::problem::Problem;

/// A value's declaration. A bare scalar is short for its `default`.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Declared(Rules);

/// What a value may be.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", default)]
struct Rules {
    /// With none, `--set` must give the value. A number or a boolean here makes `--set` take one too.
    #[serde(skip_serializing_if = "Value::is_null")]
    default: Value,
    /// The only values that are allowed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    one_of: Vec<Value>,
    /// The value is a path. One from `--set` is relative to the working folder; expressions see it absolute.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    path: bool,
    /// What to give, for the message that asks for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
}

impl<'de> Deserialize<'de> for Declared {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            rules @ Value::Object(_) => Rules::deserialize(rules).map(Self).map_err(de::Error::custom),
            Value::Array(_) => Err(de::Error::custom(
                Problem::new("a value cannot be a list").cure("write text, a number or a boolean"),
            )),
            default => Ok(Self(Rules { default, ..Rules::default() })),
        }
    }
}

impl JsonSchema for Declared {
    fn schema_name() -> Cow<'static, str> {
        "Value".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"type": ["string", "number", "boolean", "null"]}, generator.subschema_for::<Rules>()]})
    }
}

/// Every value, from `set` or else from its default.
pub fn resolve(
    declared: &IndexMap<String, Declared>,
    set: &[(String, String)],
    document: &Document,
) -> Result<IndexMap<String, Value>, Error> {
    if let Some((key, _)) = set.iter().find(|(key, _)| !declared.contains_key(key)) {
        let cure = if declared.is_empty() {
            format!("declare it: `values: {{{key}: DEFAULT}}`")
        } else {
            nearest(key, declared.keys())
        };
        return Err(Error::new(format!("--set {key}: the profile has no such value"))
            .at(&document.place("values"))
            .cure(cure));
    }
    let resolve = |(key, Declared(rules)): (&String, &Declared)| {
        let given = set.iter().rfind(|(name, _)| name == key).map(|(_, text)| text.as_str());
        let value = rules.value(key, given).map_err(|error| error.at(&document.place(&format!("values/{key}"))))?;
        Ok((key.clone(), value))
    };
    declared.iter().map(resolve).collect()
}

impl Rules {
    fn value(&self, key: &str, given: Option<&str>) -> Result<Value, Error> {
        let value = match (given, &self.default) {
            (None, Value::Null) => {
                let what = self.description.as_ref().map(|what| format!(" ({what})")).unwrap_or_default();
                return Err(Error::new(format!("the value `{key}` has no default"))
                    .cure(format!("pass `--set {key}=...`{what}")));
            }
            (None, default) => default.clone(),
            (Some(text), Value::Bool(_) | Value::Number(_)) => serde_json::from_str(text)
                .ok()
                .filter(|value| std::mem::discriminant(value) == std::mem::discriminant(&self.default))
                .ok_or_else(|| {
                    Error::new(format!("--set {key}: `{text}` has the wrong type"))
                        .cure(format!("write it like `{}`", self.default))
                })?,
            (Some(text), _) if self.path => std::path::absolute(text)
                .ok()
                .filter(|path| path.exists())
                .map(|path| path.to_string_lossy().into())
                .ok_or_else(|| Error::new(format!("--set {key}: `{text}` does not exist")).cure("check the path"))?,
            (Some(text), _) => text.into(),
        };
        if self.one_of.is_empty() || self.one_of.contains(&value) {
            return Ok(value);
        }
        Err(Error::new(format!("`{}` is not an allowed value for `{key}`", plain(&value)))
            .cure(nearest(&plain(&value), self.one_of.iter().map(plain))))
    }
}
