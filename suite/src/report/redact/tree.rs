//! Classifies each string of an object.

use serde_json::{Map, Value};

use super::{arguments, keys};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextClass {
    /// Public, and needed as it is to judge the history.
    Name,
    /// The same, of an image or a kind.
    Software,
    /// A key or a label, which must go on matching others.
    Label,
    /// Anything may stand in it.
    Text,
    Password,
    /// Secret, unless it merely repeats a name.
    Credential,
    /// One of those two in base64.
    Encoded {
        password: bool,
    },
}

const SOFTWARE: [&str; 3] = ["apiVersion", "kind", "image"];
const NAMES: [&str; 7] = ["revision", "name", "namespace", "uid", "resourceVersion", "generateName", "podIP"];
/// Fields that name other things.
const REFERENCES: [&str; 6] = ["claimName", "secretName", "serviceName", "finalizers", "pods", "case"];
/// Fields that hold one of a few fixed words.
const ENUMS: [&str; 10] = ["type", "status", "phase", "reason", "event", "action", "actor", "role", "change", "of"];
const PROMISE_ENUMS: [&str; 3] = ["rollout", "volumesOnScaleDown", "volumesOnDelete"];
/// Under these, keys mean whatever their author likes.
const FREE: [&str; 6] = ["data", "stringData", "binaryData", "annotations", "labels", "env"];
const LABELS: [&str; 4] = ["labels", "matchLabels", "selector", "nodeSelector"];

type Visitor<'a> = dyn FnMut(TextClass, &mut String) + 'a;

/// Shows every key and string to `visitor`, which may change it.
pub fn visit(value: &mut Value, visitor: &mut Visitor<'_>) {
    descend(value, "", "", visitor);
}

/// All that is neither a list nor a map, at any depth.
pub fn leaves(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(items) => items.iter_mut().flat_map(leaves).collect(),
        Value::Object(map) => map.values_mut().flat_map(leaves).collect(),
        leaf => vec![leaf],
    }
}

fn is_word(text: &str) -> bool {
    text.len() <= 32 && text.bytes().all(|b| b.is_ascii_alphabetic() || b == b'-')
}

fn descend(value: &mut Value, key: &str, parent: &str, visitor: &mut Visitor<'_>) {
    match value {
        Value::String(text) => {
            let class = match () {
                () if FREE.contains(&parent) && !LABELS.contains(&parent) => TextClass::Text,
                () if LABELS.contains(&parent) => TextClass::Label,
                () if SOFTWARE.contains(&key) => TextClass::Software,
                () if NAMES.contains(&key) || REFERENCES.contains(&key) => TextClass::Name,
                () if (ENUMS.contains(&key) || PROMISE_ENUMS.contains(&key)) && is_word(text) => TextClass::Name,
                () => TextClass::Text,
            };
            visitor(class, text);
        }
        Value::Array(items) => {
            if items.iter().any(|item| item.as_str().is_some_and(|word| word.starts_with('-'))) {
                command(items, visitor);
            }
            items.iter_mut().for_each(|item| descend(item, key, "", visitor));
        }
        Value::Object(map) => object(map, key, visitor),
        _ => {}
    }
}

/// Visits the secrets among the words of a command line.
fn command(items: &mut [Value], visitor: &mut Visitor<'_>) {
    let words: Vec<_> = items.iter().map(crate::input::plain).collect();
    for (index, range, class) in arguments::secrets(&words.iter().map(String::as_str).collect::<Vec<_>>()) {
        let (word, mut secret) = (&words[index], words[index][range.clone()].to_owned());
        if items[index].is_string() || items[index].is_number() {
            visitor(class, &mut secret);
            if secret != word[range.clone()] {
                items[index] = [&word[..range.start], &secret, &word[range.end..]].concat().into();
            }
        }
    }
}

/// `own_key` is the one under which the object stands.
fn object(map: &mut Map<String, Value>, own_key: &str, visitor: &mut Visitor<'_>) {
    let is_secret = map.get("kind").is_some_and(|kind| kind == "Secret");
    // An environment variable, or an operation of a JSON patch.
    let label = |key: &str| map.get("value").and(map.get(key)).and_then(Value::as_str);
    let variable = label("name").and_then(keys::variable).or_else(|| label("path").and_then(keys::field));
    let mut renamed = Vec::new();
    for (key, value) in map.iter_mut() {
        match (key.as_str(), &mut *value) {
            ("data" | "stringData", Value::Object(data)) if is_secret => {
                for (name, value) in data {
                    let password = keys::variable(name) == Some(TextClass::Password);
                    let plain = if password { TextClass::Password } else { TextClass::Credential };
                    if let Value::String(text) = value
                        && !keys::is_digest(text)
                    {
                        visitor(if key == "data" { TextClass::Encoded { password } } else { plain }, text);
                    }
                }
            }
            (_, value) => {
                let scalar = value.is_string() || value.is_number();
                let class = if key == "value" { variable } else { scalar.then(|| keys::field(key)).flatten() };
                if !secret(value, class, visitor) {
                    descend(value, key, own_key, visitor);
                }
            }
        }
        let mut shown = key.clone();
        visitor(if !FREE.contains(&own_key) && is_word(key) { TextClass::Name } else { TextClass::Label }, &mut shown);
        if shown != *key {
            renamed.push((key.clone(), shown));
        }
    }
    for (old, new) in renamed {
        map.shift_remove(&old).and_then(|value| map.insert(new, value));
    }
}

/// Visits a value that its name announces as secret. Returns false if it turns out to be none.
fn secret(value: &mut Value, class: Option<TextClass>, visitor: &mut Visitor<'_>) -> bool {
    match (&mut *value, class) {
        (Value::String(text), Some(class)) if keys::is_literal(text) => visitor(class, text),
        (Value::Number(number), Some(TextClass::Password)) if number.as_u64().is_some_and(|number| number > 999) => {
            let mut text = number.to_string();
            visitor(TextClass::Password, &mut text);
            *value = text.into();
        }
        _ => return false,
    }
    true
}
