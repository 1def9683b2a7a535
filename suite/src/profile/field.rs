//! Paths into a resource, such as `spec.pools[0].replicas`.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::problem::Problem;

/// A path of keys and list positions, such as `spec.pools[0].replicas`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Field {
    source: String,
    parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Part {
    Key(String),
    Index(usize),
}

impl Field {
    pub fn spec() -> Self {
        Self::from_parts(&[Part::Key("spec".into())])
    }

    fn from_parts(parts: &[Part]) -> Self {
        let text = |part: &Part| match part {
            Part::Key(key) => format!(".{key}"),
            Part::Index(index) => format!("[{index}]"),
        };
        let source: String = parts.iter().map(text).collect();
        Self { source: source.trim_start_matches('.').to_owned(), parts: parts.to_vec() }
    }

    /// `None` for a key that a path cannot spell.
    pub fn child(&self, key: &str) -> Option<Self> {
        let child = Self::try_from(format!("{self}.{key}")).ok();
        child.filter(|child| child.parts.len() == self.parts.len() + 1)
    }

    pub fn item(&self, index: usize) -> Self {
        Self::from_parts(&[&self.parts[..], &[Part::Index(index)]].concat())
    }

    /// The nearest first.
    pub fn ancestors(&self) -> impl DoubleEndedIterator<Item = Self> {
        (1..self.parts.len()).rev().map(|length| Self::from_parts(&self.parts[..length]))
    }

    /// Its keys, without the positions in lists.
    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.parts.iter().filter_map(|part| if let Part::Key(key) = part { Some(key.as_str()) } else { None })
    }

    pub fn key(&self) -> &str {
        self.keys().next_back().unwrap_or_default()
    }

    /// Whether `other` is this field or lies below it, in any item of a list.
    pub fn contains(&self, other: &Self) -> bool {
        let mut keys = other.keys();
        self.keys().all(|key| keys.next() == Some(key))
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.contains(other) || other.contains(self)
    }

    /// Null if the object lacks it.
    pub fn of<'a>(&self, object: &'a Value) -> &'a Value {
        object.pointer(&self.pointer()).unwrap_or(&Value::Null)
    }

    /// Sets the field, or removes it for null. Fails where a list is too short or a scalar is in the way.
    pub fn put(&self, object: &mut Value, value: Value) -> Option<()> {
        if !value.is_null() {
            *self.leaf(object)? = value;
        } else if let Some(parent) =
            object.pointer_mut(&self.ancestors().next().map_or(String::new(), |it| it.pointer()))
        {
            let Some(Part::Key(key)) = self.parts.last() else { return None };
            parent.as_object_mut()?.shift_remove(key);
        }
        Some(())
    }

    /// Makes any missing mapping above it.
    fn leaf<'a>(&self, object: &'a mut Value) -> Option<&'a mut Value> {
        self.parts.iter().try_fold(object, |value, part| match part {
            Part::Key(key) if value.is_object() || value.is_null() => Some(&mut value[key]),
            Part::Key(_) => None,
            Part::Index(index) => value.get_mut(index),
        })
    }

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
        let leaf = self.leaf(object)?;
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
