//! The fields of a resource's spec: those that the sample has, and those that its CRD would allow beside them.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

/// How many levels of mappings that the sample lacks are looked into.
const DEEPEST_ABSENCE: usize = 5;

/// One field below `spec`.
pub struct Field<'a> {
    /// Keys from `spec` on. A list position is its number.
    pub path: Vec<String>,
    pub schema: &'a Value,
    /// What the sample has there.
    pub value: Option<&'a Value>,
    /// How many of the mappings above it the sample lacks.
    pub absent_parents: usize,
}

/// Each `group/version Kind` that a CRD serves, with that entry of its `versions`.
pub fn served(crd: &Value) -> Vec<(String, &Value)> {
    let spec = &crd["spec"];
    let versions = spec["versions"].as_array().into_iter().flatten().filter(|version| version["served"] != false);
    let name = |version: &Value| {
        Some(format!("{}/{} {}", spec["group"].as_str()?, version["name"].as_str()?, spec["names"]["kind"].as_str()?))
    };
    versions.filter_map(|version| Some((name(version)?, version))).collect()
}

/// The version of a CRD that describes `object`.
pub fn version<'a>(crds: &'a [Value], object: &Value) -> Option<&'a Value> {
    let wanted = format!("{} {}", object["apiVersion"].as_str()?, object["kind"].as_str()?);
    crds.iter().flat_map(served).find_map(|(name, version)| (name == wanted).then_some(version))
}

/// The sample's own fields come first at each level, in its order.
pub fn of<'a>(version: &'a Value, object: &'a Value) -> Vec<Field<'a>> {
    let schema = &version["schema"]["openAPIV3Schema"]["properties"]["spec"];
    let spec = Field { path: vec!["spec".into()], schema, value: object.get("spec"), absent_parents: 0 };
    let mut all = Vec::new();
    spec.descend(&mut all);
    all
}

impl<'a> Field<'a> {
    fn descend(&self, all: &mut Vec<Self>) {
        let absent_parents = self.absent_parents + usize::from(self.value.is_none() && self.path.len() > 1);
        let child = |key: String, schema, value| {
            let path = self.path.iter().cloned().chain([key]).collect();
            Self { path, schema, value, absent_parents }
        };
        if let Some(Value::Array(items)) = self.value {
            let items = items.iter().enumerate();
            return items.for_each(|(at, item)| child(at.to_string(), &self.schema["items"], Some(item)).descend(all));
        }
        // A mapping with required keys cannot be made by setting one field in it.
        if absent_parents > DEEPEST_ABSENCE || (absent_parents > 0 && self.schema.get("required").is_some()) {
            return;
        }
        let keys = |map: Option<&'a Value>| map.and_then(Value::as_object).into_iter().flat_map(|map| map.keys());
        let keys: indexmap::IndexSet<_> = keys(self.value).chain(keys(self.schema.get("properties"))).collect();
        let plain = |key: &&String| {
            key.starts_with(|c: char| c.is_ascii_alphabetic())
                && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
        };
        for key in keys.into_iter().filter(plain) {
            let value = self.value.and_then(|value| value.get(key)).filter(|value| !value.is_null());
            let (field, place) = (child(key.clone(), &self.schema["properties"][key], value), all.len());
            field.descend(all);
            all.insert(place, field);
        }
    }

    pub fn key(&self) -> &str {
        self.path.last().map_or("", String::as_str)
    }

    /// As a profile writes it: `spec.pools[0].size`.
    pub fn dotted(&self) -> String {
        let part = |key: &String| if is_position(key) { format!("[{key}]") } else { format!(".{key}") };
        self.path.iter().map(part).collect::<String>().split_off(1)
    }

    /// The sample's value, or else the CRD's default.
    pub fn effective(&self) -> &Value {
        self.value.unwrap_or(&self.schema["default"])
    }

    /// The words of the keys between `spec` and its own.
    pub fn context(&self) -> Vec<String> {
        self.path[1..self.path.len() - 1].iter().flat_map(|key| words(key)).collect()
    }

    /// A merge patch that sets it. There is none for a field in a list.
    pub fn patch(&self, value: Value) -> Option<Value> {
        self.path.iter().rev().try_fold(value, |inner, key| (!is_position(key)).then(|| json!({ key: inner })))
    }
}

pub fn is_position(key: &str) -> bool {
    key.starts_with(|c: char| c.is_ascii_digit())
}

/// `numPVCReplicas` gives `num`, `pvc` and `replicas`.
pub fn words(key: &str) -> Vec<String> {
    static JOINT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("([a-z0-9])([A-Z])|([A-Z])([A-Z][a-z]{2})").expect("the pattern is valid"));
    let spaced = JOINT.replace_all(key, "$1$3 $2$4").to_lowercase();
    spaced.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

/// Whether one of `words` is in the space-separated `list`, as it is or with a plural s.
pub fn mentions(words: &[String], list: &str) -> bool {
    list.split(' ').any(|listed| words.iter().any(|word| word == listed || word.strip_suffix('s') == Some(listed)))
}

/// A CRD version whose `spec` has these properties.
#[cfg(test)]
pub fn with_properties(properties: Value) -> Value {
    json!({"schema": {"openAPIV3Schema": {"properties": {"spec": {"properties": properties}}}}})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_the_samples_lists_and_looks_into_mappings_that_can_be_made() {
        let version = with_properties(json!({
            "free": {"properties": {"a": {}}},
            "strict": {"required": ["b"], "properties": {"b": {}}},
        }));
        let sample = json!({"spec": {"pools": [{"size": 1}], "a.b": 1}});
        let paths: Vec<_> = of(&version, &sample).iter().map(Field::dotted).collect();
        assert_eq!(paths, ["spec.pools", "spec.pools[0].size", "spec.free", "spec.free.a", "spec.strict"]);
        assert_eq!(words("numPVCReplicas_x"), ["num", "pvc", "replicas", "x"]);
    }
}
