//! Case files that we write ourselves, with one step on each line.

use serde_json::{Value, json};

use crate::case::Case;
use crate::input::{API_VERSION, Source, to_yaml};

/// What a case's file has besides its steps.
#[derive(Clone)]
pub struct Head {
    /// The name of the file, beside which its commands run.
    file: String,
    keys: Value,
}

impl Head {
    pub fn new(name: &str, description: &str) -> Self {
        let keys = json!({"apiVersion": API_VERSION, "kind": "Case", "name": name, "description": description});
        Self { file: name.to_owned(), keys }
    }

    pub fn generated(number: u64) -> Self {
        Self::new(&format!("sequence-{number}"), "A correct operator passes these generated steps.")
    }

    pub fn of(case: &Case) -> Self {
        let mut keys = case.document.value.clone();
        json_patch::merge(&mut keys, &json!({"steps": null, "variants": null}));
        Self { file: case.document.source.name.clone(), keys }
    }

    pub fn renamed(mut self, name: &str) -> Self {
        self.keys["name"] = name.into();
        Self { file: name.to_owned(), ..self }
    }

    /// `None` if the steps are not those of a case.
    pub fn case(&self, steps: &[Value]) -> Option<Case> {
        let steps: String = steps.iter().map(|step| format!("  - {}\n", line(step))).collect();
        Case::parse(Source::new(&self.file, &format!("{}\nsteps:\n{steps}", to_yaml(&self.keys).trim_end()))).ok()
    }
}

pub fn steps(case: &Case) -> Vec<Value> {
    case.document.value["steps"].as_array().cloned().unwrap_or_default()
}

/// Such as `settle` or `scale`.
pub fn word(step: &Value) -> &str {
    step.as_str().or_else(|| Some(step.as_object()?.keys().next()?)).unwrap_or_default()
}

/// The step `create`, without the keys that say nothing.
pub fn create(sizes: Value, with: Value) -> Value {
    let details = [("sizes", sizes), ("with", with)].into_iter();
    let details: Value = details.filter(|(_, map)| map.as_object().is_some_and(|map| !map.is_empty())).collect();
    if details == json!({}) { json!("create") } else { json!({"create": details}) }
}

fn line(step: &Value) -> String {
    let text = flow(step);
    if step.is_object() { text[1..text.len() - 1].to_owned() } else { text }
}

fn flow(value: &Value) -> String {
    let joined = |items: Vec<String>| items.join(", ");
    match value {
        Value::Object(map) => {
            let entry = |(key, value): (&String, &Value)| format!("{}: {}", flow(&key.as_str().into()), flow(value));
            format!("{{{}}}", joined(map.iter().map(entry).collect()))
        }
        Value::Array(items) => format!("[{}]", joined(items.iter().map(flow).collect())),
        Value::String(text) if is_plain(text) => text.clone(),
        _ => value.to_string(),
    }
}

fn is_plain(text: &str) -> bool {
    const SPECIAL: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-/".contains(c))
        && !SPECIAL.contains(&text.to_lowercase().as_str())
}
