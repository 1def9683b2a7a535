//! The resource as it was created, and its status at the end.

use serde_json::Value;

use crate::case::Action;
use crate::history::{Event, History};
use crate::input::to_yaml;
use crate::report::omit;
use crate::report::text::{block, clip};

const LONGEST_RESOURCE: usize = 12_000;

pub fn section(history: &History) -> Option<String> {
    let Action::Create { objects } = &history.script.steps.first()?.action else { return None };
    let yaml = objects.iter().cloned().map(|mut object| {
        object.get_mut("metadata").and_then(|metadata| metadata.as_object_mut()?.shift_remove("namespace"));
        omit::from_manifest(&mut object);
        to_yaml(&object)
    });
    let created = block("yaml", &clip(&yaml.collect::<Vec<_>>().join("---\n"), LONGEST_RESOURCE));
    let wanted = &history.script.resource;
    let status = history.entries.iter().rev().find_map(|entry| match &entry.event {
        Event::Changed(it) if it.kind == wanted.kind && it.name == wanted.name => Some(it.value()["status"].take()),
        _ => None,
    });
    let status = status.filter(|status| !status.is_null()).map(|status| {
        format!(
            "\n\nIts status at the end:\n\n{}",
            block(
                "text",
                &clip(
                    &brief(&status, history.script.ready.as_ref().map_or("", |it| it.source())),
                    LONGEST_RESOURCE / 3
                )
            )
        )
    });
    Some(format!("As created in step 1:\n\n{created}{}", status.unwrap_or_default()))
}

/// A status as a line for each condition and for each plain field. Of the rest, only what `ready` reads.
fn brief(status: &Value, ready: &str) -> String {
    let condition = |it: &Value| {
        let [kind, holds, reason, message] =
            ["type", "status", "reason", "message"].map(|key| it[key].as_str().unwrap_or_default());
        format!("condition {kind}={holds} {reason}{}{message}", if message.is_empty() { "" } else { ": " })
    };
    let fields = status.as_object().into_iter().flatten().filter(|(key, _)| *key != "conditions");
    let (shown, left): (Vec<_>, Vec<_>) = fields
        .partition(|(key, value)| value.to_string().len() <= 80 || value.is_string() || ready.contains(key.as_str()));
    let conditions = status["conditions"].as_array().into_iter().flatten().map(condition);
    let left = left.iter().map(|(key, _)| key.to_string()).reduce(|all, key| format!("{all}, {key}"));
    let lines = conditions.chain(shown.iter().map(|(key, value)| format!("{key}: {}", crate::input::plain(value))));
    let lines = lines.chain(left.map(|left| format!("[in objects.yaml: {left}]")));
    lines.map(|line| clip(&line, 400)).collect::<Vec<_>>().join("\n")
}
