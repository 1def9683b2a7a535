//! The commands that the operator is running in pods. While it waits for one, nothing in Kubernetes shows it at work.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde_json::Value;

/// By audit ID: the namespace of each, and since when it has run.
#[derive(Default)]
pub struct Execs(HashMap<String, (String, Instant)>);

impl Execs {
    /// Takes the audit event of an exec.
    pub fn note(&mut self, event: &Value) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        if event["stage"] == "ResponseStarted" {
            self.0.insert(text(&event["auditID"]), (text(&event["objectRef"]["namespace"]), Instant::now()));
        } else {
            self.0.remove(&text(&event["auditID"]));
        }
    }

    /// For how long the oldest in `namespace` has run.
    pub fn longest(&self, namespace: &str) -> Duration {
        let there = self.0.values().filter(|(home, _)| home == namespace);
        there.map(|(_, since)| since.elapsed()).max().unwrap_or_default()
    }
}
