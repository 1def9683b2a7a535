//! Paths into a resource, such as `spec.pools[0].replicas`.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::problem::Problem;

/// A path of keys and list positions, such as `spec.pools[0].replicas`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Field {
    source: String,
    parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Part {
    Key(String),
    Index(usize),
}

impl Field {
    /// The same path as a JSON pointer.
    pub fn pointer(&self) -> String {
        let token = |part: &Part| match part {
            Part::Key(key) => format!("/{}", key.replace('~', "~0").replace('/', "~1")),
            Part::Index(index) => format!("/{index}"),
        };
        self.parts.iter().map(token).collect()
    }

    pub fn get(&self, object: &Value) -> Option<u32> {
        object.pointer(&self.pointer())?.as_u64()?.try_into().ok()
    }

    /// Sets the field and makes any missing mapping above it. Fails where a list is too short or a scalar is in the way.
    pub fn set(&self, object: &mut Value, size: u32) -> Option<()> {
        let leaf = self.parts.iter().try_fold(object, |value, part| match part {
            Part::Key(key) if value.is_object() || value.is_null() => Some(&mut value[key]),
            Part::Key(_) => None,
            Part::Index(index) => value.get_mut(index),
        })?;
        (leaf.is_null() || leaf.is_number()).then(|| *leaf = size.into())
    }

    /// The JSON patch operation that sets the field. An operator may have dropped a zero, so a key is added.
    pub fn operation(&self, size: u32) -> Value {
        let op = if matches!(self.parts.last(), Some(Part::Index(_))) { "replace" } else { "add" };
        serde_json::json!({"op": op, "path": self.pointer(), "value": size})
    }
}

impl TryFrom<String> for Field {
    type Error = Problem;

    fn try_from(source: String) -> Result<Self, Problem> {
        let wrong = || {
            Problem::new(format!("`{source}` is not a field path"))
                .cure("write it like `spec.replicas` or `spec.pools[0].size`")
        };
        let mut parts = Vec::new();
        for segment in source.strip_prefix('.').unwrap_or(&source).split('.') {
            let mut pieces = segment.split('[');
            let key = pieces.next().filter(|key| !key.is_empty() && !key.contains([']', ' '])).ok_or_else(wrong)?;
            parts.push(Part::Key(key.to_owned()));
            for piece in pieces {
                parts
                    .push(Part::Index(piece.strip_suffix(']').and_then(|index| index.parse().ok()).ok_or_else(wrong)?));
            }
        }
        Ok(Self { source, parts })
    }
}

impl From<Field> for String {
    fn from(field: Field) -> Self {
        field.source
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn it_makes_missing_mappings_but_no_list_items() {
        let field = |path: &str| Field::try_from(path.to_owned());
        let mut object = json!({"spec": {"pools": [{}], "name": "x"}});
        field("spec.pools[0].scale.size").unwrap().set(&mut object, 3).unwrap();
        assert_eq!(object["spec"]["pools"], json!([{"scale": {"size": 3}}]));
        assert_eq!(field("spec.pools[1].size").unwrap().set(&mut object, 3), None);
        assert_eq!(field("spec.name").unwrap().set(&mut object, 3), None);
        assert!(field("spec.pools[first]").is_err() && field("spec..size").is_err());
    }
}
