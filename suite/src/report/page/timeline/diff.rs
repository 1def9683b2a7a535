//! What differs between two versions of an object.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::chart::{Change, clip};

/// These change with every write, or are shown beside the changes anyway.
const BOOKKEEPING: [&str; 4] = ["metadata.resourceVersion", "metadata.name", "metadata.namespace", "metadata.uid"];
/// How much of their common start two long values keep.
const CONTEXT: usize = 30;

/// Each differing field, with values of at most `width` characters. Without `old`, the fields of a new object.
pub fn changes(old: Option<&Value>, new: &Value, width: usize) -> Vec<Change> {
    let mut unborn = json!({"apiVersion": new["apiVersion"], "kind": new["kind"], "metadata": {}});
    for part in ["spec", "status", "data"].into_iter().filter(|part| new[part].is_object()) {
        unborn[part] = json!({});
    }
    let mut found = vec![];
    walk("", old.or(Some(&unborn)), Some(new), width, &mut found);
    // What was asked for comes before what came of it.
    found.sort_by_key(|Change(path, ..)| !path.starts_with("spec"));
    found
}

fn walk(path: &str, old: Option<&Value>, new: Option<&Value>, width: usize, found: &mut Vec<Change>) {
    if old == new || BOOKKEEPING.contains(&path) {
        return;
    }
    match (old, new) {
        _ if old.into_iter().chain(new).all(is_condition) && old.map(condition) != new.map(condition) => {
            let show = |it: &Value| clip(&condition(it), width);
            found.push(Change(clip(path, width), old.map(show), new.map(show)));
        }
        (Some(Value::Array(items)), None) | (None, Some(Value::Array(items)))
            if items.first().is_some_and(is_condition) =>
        {
            walk(path, old.or(Some(&json!([]))), new.or(Some(&json!([]))), width, found);
        }
        (Some(Value::Object(old)), Some(Value::Object(new))) => {
            for key in old.keys().chain(new.keys()).collect::<IndexSet<_>>() {
                let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                walk(&path, old.get(key), new.get(key), width, found);
            }
        }
        (Some(Value::Array(old)), Some(Value::Array(new))) => {
            let (old, new) = ["type", "name"]
                .into_iter()
                .find_map(|key| by_key(old, key).zip(by_key(new, key)))
                .unwrap_or_else(|| (by_position(old), by_position(new)));
            for key in old.keys().chain(new.keys()).collect::<IndexSet<_>>() {
                walk(&format!("{path}[{key}]"), old.get(key).copied(), new.get(key).copied(), width, found);
            }
        }
        _ => {
            let (old, new) = (old.map(Value::to_string), new.map(Value::to_string));
            // Two long values must not both be cut before the place where they differ.
            let same = old.iter().zip(&new).flat_map(|(old, new)| old.chars().zip(new.chars()));
            let same = same.take_while(|(old, new)| old == new).count();
            let show = |text: String| {
                if same + CONTEXT > width {
                    format!("…{}", clip(&text.chars().skip(same.saturating_sub(CONTEXT)).collect::<String>(), width))
                } else {
                    clip(&text, width)
                }
            };
            found.push(Change(clip(path, width), old.map(show), new.map(show)));
        }
    }
}

fn is_condition(value: &Value) -> bool {
    value["type"].is_string() && value["status"].is_string()
}

/// Such as `False (Scaling): 1 of 3 pods are ready`.
fn condition(value: &Value) -> String {
    let part = |key: &str, before: &str, after: &str| {
        value[key].as_str().filter(|it| !it.is_empty()).map(|it| format!("{before}{it}{after}")).unwrap_or_default()
    };
    part("status", "", "") + &part("reason", " (", ")") + &part("message", ": ", "")
}

/// The items by this field, if it tells them all apart.
fn by_key<'a>(items: &'a [Value], key: &str) -> Option<IndexMap<String, &'a Value>> {
    let keyed: IndexMap<_, _> = items.iter().filter_map(|item| Some((item[key].as_str()?.to_owned(), item))).collect();
    (keyed.len() == items.len()).then_some(keyed)
}

fn by_position(items: &[Value]) -> IndexMap<String, &Value> {
    items.iter().enumerate().map(|(position, item)| (position.to_string(), item)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(old: Option<Value>, new: Value) -> Vec<String> {
        let line =
            |Change(path, old, new)| format!("{path} {} {}", old.unwrap_or("-".into()), new.unwrap_or("-".into()));
        changes(old.as_ref(), &new, 60).into_iter().map(line).collect()
    }

    #[test]
    fn a_new_condition_is_in_words() {
        let ready = json!({"type": "Ready", "status": "False", "reason": "Scaling", "message": "1 of 3"});
        let lines = lines(Some(json!({"status": {}})), json!({"status": {"conditions": [ready]}}));
        assert_eq!(lines, ["status.conditions[Ready] - False (Scaling): 1 of 3"]);
    }

    #[test]
    fn list_items_are_matched_by_name_and_the_spec_comes_first() {
        let old = json!({
            "metadata": {"resourceVersion": "1", "finalizers": ["a"]},
            "status": {"conditions": [{"type": "Ready", "status": "False"}]}, "spec": {"size": 1},
        });
        let new = json!({
            "metadata": {"resourceVersion": "2", "finalizers": []},
            "status": {"conditions": [{"type": "New"}, {"type": "Ready", "status": "True"}]}, "spec": {"size": 2},
        });
        let expected = [
            "spec.size 1 2",
            r#"metadata.finalizers[0] "a" -"#,
            "status.conditions[Ready] False True",
            r#"status.conditions[New] - {"type":"New"}"#,
        ];
        assert_eq!(lines(Some(old), new), expected);
    }

    #[test]
    fn a_new_object_lists_its_fields() {
        let new = json!({"apiVersion": "v1", "kind": "K", "metadata": {"name": "a"}, "spec": {"size": 1}});
        assert_eq!(lines(None, new), ["spec.size - 1"]);
    }

    #[test]
    fn long_values_are_cut_around_their_difference() {
        let text = |middle: &str| json!({"data": format!("{0}{middle}{0}", "é".repeat(5000))});
        let [line] = &lines(Some(text("old")), text("new"))[..] else { panic!() };
        assert!(line.contains("old") && line.contains("new") && line.chars().count() < 140, "{line}");
    }
}
