//! Tells what each string of an object is.

use serde_json::{Map, Value};

use super::keys;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    /// Public, and needed as it is to judge the history.
    Name,
    /// Anything may stand in it.
    Text,
    Password,
    /// Secret, unless it merely repeats a name.
    Credential,
    /// A credential in base64.
    Encoded,
}

const NAMES: [&str; 16] = [
    "revision",
    "apiVersion",
    "kind",
    "name",
    "namespace",
    "uid",
    "resourceVersion",
    "generateName",
    "claimName",
    "secretName",
    "serviceName",
    "finalizers",
    "image",
    "podIP",
    "pods",
    "case",
];
/// Fields that hold one of a few fixed words.
const WORDS: [&str; 13] = [
    "type",
    "status",
    "phase",
    "reason",
    "event",
    "action",
    "actor",
    "role",
    "change",
    "of",
    "rollout",
    "volumesOnScaleDown",
    "volumesOnDelete",
];
/// Under these, keys mean whatever their author likes.
const FREE: [&str; 6] = ["data", "stringData", "binaryData", "annotations", "labels", "env"];

type Visitor<'a> = dyn FnMut(Sort, &mut String) + 'a;

/// Shows every key and string to `visitor`, which may change it.
pub fn visit(value: &mut Value, visitor: &mut Visitor<'_>) {
    descend(value, "", false, visitor);
}

fn is_word(text: &str) -> bool {
    text.len() <= 32 && text.bytes().all(|b| b.is_ascii_alphabetic() || b == b'-')
}

fn descend(value: &mut Value, key: &str, free: bool, visitor: &mut Visitor<'_>) {
    match value {
        Value::String(text) => {
            let name = !free && (NAMES.contains(&key) || (WORDS.contains(&key) && is_word(text)));
            visitor(if name { Sort::Name } else { Sort::Text }, text);
        }
        Value::Array(items) => {
            let mut announced = None;
            for item in items {
                let flag = item.as_str().filter(|word| word.starts_with('-') && !word.contains(['=', ' ']));
                let next = flag.and_then(keys::field);
                if flag.is_some() || !secret(item, announced, visitor) {
                    descend(item, key, false, visitor);
                }
                announced = next;
            }
        }
        Value::Object(map) => object(map, FREE.contains(&key), visitor),
        _ => {}
    }
}

fn object(map: &mut Map<String, Value>, free: bool, visitor: &mut Visitor<'_>) {
    let is_secret = map.get("kind").is_some_and(|kind| kind == "Secret");
    // An environment variable, or an operation of a JSON patch.
    let label = |key: &str| map.get("value").and(map.get(key)).and_then(Value::as_str);
    let variable = label("name").and_then(keys::variable).or_else(|| label("path").and_then(keys::field));
    let mut renamed = Vec::new();
    for (key, value) in map.iter_mut() {
        match (key.as_str(), &mut *value) {
            ("data" | "stringData", Value::Object(data)) if is_secret => {
                let sort = if key == "data" { Sort::Encoded } else { Sort::Credential };
                for value in data.values_mut() {
                    if let Value::String(text) = value {
                        visitor(sort, text);
                    }
                }
            }
            (_, value) => {
                let scalar = value.is_string() || value.is_number();
                let sort = if key == "value" { variable } else { scalar.then(|| keys::field(key)).flatten() };
                if !secret(value, sort, visitor) {
                    descend(value, key, free, visitor);
                }
            }
        }
        let mut shown = key.clone();
        visitor(if !free && is_word(key) { Sort::Name } else { Sort::Text }, &mut shown);
        if shown != *key {
            renamed.push((key.clone(), shown));
        }
    }
    for (old, new) in renamed {
        map.shift_remove(&old).and_then(|value| map.insert(new, value));
    }
}

/// Visits a value that its name announces as secret. Returns false if it turns out to be none.
fn secret(value: &mut Value, sort: Option<Sort>, visitor: &mut Visitor<'_>) -> bool {
    match (&mut *value, sort) {
        (Value::String(text), Some(sort)) if keys::is_literal(text) => visitor(sort, text),
        (Value::Number(number), Some(Sort::Password)) if number.as_u64().is_some_and(|number| number > 999) => {
            let mut text = number.to_string();
            visitor(Sort::Password, &mut text);
            *value = text.into();
        }
        _ => return false,
    }
    true
}
