//! Steps that take a race out of a case. Without them a failure may come every time on one machine and rarely on
//! another, which no number of runs while shrinking would show.

use serde_json::{Value, json};

use super::file::word;

/// Whether it is a fault that the operator meets only if it looks before `heal`.
fn passes(step: &Value) -> bool {
    let is_kept_down = step["onPods"].is_object() && step["onPods"]["of"] != "new" && !slows(step);
    is_kept_down || step["operator"] == "restart-stale" || step["onWatch"]["do"] == "cut"
}

fn slows(step: &Value) -> bool {
    step["onPods"]["do"] == "stop-slowly"
}

/// The steps, with a `hold` before such a fault ends, and with slow pods to make a deletion in the foreground last.
pub fn steadied(steps: &[Value]) -> Vec<Value> {
    let mut steadied: Vec<Value> = Vec::new();
    // A case that has run out of steps heals too.
    for step in steps.iter().map(Some).chain([None]) {
        let standing = || steadied.iter().rev().take_while(|step| word(step) != "heal");
        let waited = steadied.last().is_some_and(|last| ["hold", "waitFor", "settle"].contains(&word(last)));
        if step.is_none_or(|step| word(step) == "heal") && !waited && standing().any(passes) {
            steadied.push(json!({"hold": 1}));
        } else if step.is_some_and(|step| step["delete"]["resource"] == "foreground") && !standing().any(slows) {
            steadied.push(json!({"onPods": {"of": "all", "do": "stop-slowly"}}));
        }
        steadied.extend(step.cloned());
    }
    steadied
}
