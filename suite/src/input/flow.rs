//! YAML on one line, for the files that we write and people then edit.

use serde_json::Value;

/// In flow style, such as `{group: db, to: 2}`.
pub fn flow(value: &Value) -> String {
    match value {
        Value::String(text) => flow_text(text),
        Value::Array(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Value::Object(map) => {
            let entries = map.iter().map(|(key, value)| format!("{}: {}", flow_text(key), flow(value)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}

/// In quotes, unless every YAML reader takes it for a string.
pub fn flow_text(text: &str) -> String {
    const SPECIAL: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let plain =
        (text.starts_with(|c: char| c.is_ascii_alphabetic()) || text.starts_with("./") || text.starts_with("../"))
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "._/-".contains(c))
            && !SPECIAL.contains(&text.to_lowercase().as_str());
    if plain { text.to_owned() } else { Value::from(text).to_string() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::input::{Document, Source};

    #[test]
    fn any_text_reads_back_as_it_was() {
        let value = json!({"a b": ["True", "1", "x: y # z", "line\nbreak", "${{ a }}", "", "../é", "-", 2, {"k": "it's \"so\""}]});
        assert_eq!(Document::parse(Source::new("draft", &flow(&value))).unwrap().value, value);
    }
}
