//! How a resource says that it is ready.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::draft::{Annotated, Basis};
use super::fields::{mentions, words};

/// The likeliest first.
const GOOD: [&str; 8] = ["ready", "available", "healthy", "running", "online", "green", "ok", "reconciled"];
const BAD: &str = "not un no unhealthy waiting backup";
const PHASES: [&str; 5] = ["phase", "state", "status", "health", "clusterStatus"];
const CURRENT: &str = "resource.status.observedGeneration == resource.metadata.generation";
const AT_REST: &str = r#"resource.status.conditions.exists(c, c.type == "Progressing" && c.status == "False")"#;

/// An expression for `ready`, and whether the resource met it.
pub struct ReadyTest {
    pub expression: String,
    pub holds: bool,
}

/// From the CRD alone.
pub fn from_schema(version: &Value) -> Option<Annotated<String>> {
    static TYPE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"type\s*==\s*\\?["'](\w+)"#).expect("the pattern is valid"));
    let status = &version["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"];
    let columns = version["additionalPrinterColumns"].to_string();
    let shown = best(TYPE.captures_iter(&columns).filter_map(|found| Some(found.get(1)?.as_str())));
    let phase = PHASES
        .iter()
        .find_map(|key| Some(phase(key, best(status[key]["enum"].as_array()?.iter().filter_map(Value::as_str))?)));
    let test = (shown.map(condition).or(phase))
        .or_else(|| (status["ready"]["type"] == "boolean").then(|| "resource.status.ready".to_owned()))
        .or_else(|| status.get("conditions").map(|_| condition("Ready")))?;
    let expression = current(test, status.get("observedGeneration").is_some());
    Some(Annotated::new(expression, Basis::guess("from the CRD's status")))
}

/// From a live resource. A sign that holds is preferred, unless a condition called `Ready` says otherwise.
pub fn from_status(resource: &Value) -> Option<ReadyTest> {
    let status = &resource["status"];
    let conditions = status["conditions"].as_array().map_or(&[][..], Vec::as_slice);
    let met = |name: &str| conditions.iter().any(|it| it["type"] == name && it["status"] == "True");
    let types = || conditions.iter().filter_map(|it| it["type"].as_str());
    let by_condition = |name: &str| (condition(name), met(name));
    let by_phase = PHASES.iter().find_map(|key| Some((phase(key, best(status[key].as_str())?), true)));
    let (test, holds) = (types().find(|name| *name == "Ready").map(by_condition))
        .or(by_phase)
        .or_else(|| best(types().filter(|name| met(name))).map(by_condition))
        .or_else(|| status["ready"].as_bool().map(|ready| ("resource.status.ready".to_owned(), ready)))
        .or_else(|| best(types()).map(by_condition))?;
    // `Available` alone often means only that there is a quorum.
    let is_at_rest = conditions.iter().any(|it| it["type"] == "Progressing" && it["status"] == "False");
    let test = if is_at_rest && test == condition("Available") { format!("{test}\n&& {AT_REST}") } else { test };
    let observed = status["observedGeneration"].as_u64();
    let follows = observed.is_some() && observed == resource["metadata"]["generation"].as_u64();
    Some(ReadyTest { expression: current(test, follows), holds })
}

/// The name that most plainly means "ready". Of `AllReplicasReady` and `ConfigReady`, it is the one about members.
fn best<'a>(names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let rank = |name: &str| {
        let words = words(name);
        let good = GOOD.iter().position(|good| mentions(&words, good)).filter(|_| !mentions(&words, BAD))?;
        Some((words.len() > 1 && !mentions(&words, "all cluster pod replica member node"), good, words.len()))
    };
    names.into_iter().filter_map(|name| Some((rank(name)?, name))).min().map(|(_, name)| name)
}

fn condition(name: &str) -> String {
    format!("resource.status.conditions.exists(c, c.type == {} && c.status == \"True\")", Value::from(name))
}

fn phase(key: &str, word: &str) -> String {
    format!("resource.status.{key} == {}", Value::from(word))
}

fn current(test: String, has_generation: bool) -> String {
    if has_generation { format!("{CURRENT}\n&& {test}") } else { test }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[test]
    fn available_needs_the_end_of_progress_where_the_status_tells_that() {
        let conditions = [("Available", "True"), ("Progressing", "False")];
        let conditions = conditions.map(|(name, status)| serde_json::json!({"type": name, "status": status}));
        let test = from_status(&serde_json::json!({"status": {"conditions": conditions}})).unwrap();
        assert_eq!(test.expression, format!("{}\n&& {AT_REST}", condition("Available")));
    }

    fn conditions(all: &[(&str, &str)]) -> Value {
        json!({"conditions": all.iter().map(|(name, status)| json!({"type": name, "status": status})).collect::<Value>()})
    }

    #[rstest]
    #[case(conditions(&[("Available", "True"), ("Ready", "False")]), Some((condition("Ready"), false)))]
    #[case(conditions(&[("ConfigReady", "True"), ("AllReplicasReady", "True")]), Some((condition("AllReplicasReady"), true)))]
    #[case(json!({"phase": "Cluster in healthy state"}), Some((phase("phase", "Cluster in healthy state"), true)))]
    #[case(json!({"state": "NotReady"}), None)]
    #[case(json!({"ready": true, "observedGeneration": 2}), Some((current("resource.status.ready".into(), true), true)))]
    #[case(json!({"ready": true, "observedGeneration": 1}), Some(("resource.status.ready".into(), true)))]
    fn signs(#[case] status: Value, #[case] wanted: Option<(String, bool)>) {
        let sign = from_status(&json!({"metadata": {"generation": 2}, "status": status}));
        assert_eq!(sign.map(|sign| (sign.expression, sign.holds)), wanted);
    }

    #[test]
    fn a_printer_column_names_the_condition() {
        let version =
            json!({"additionalPrinterColumns": [{"jsonPath": ".status.conditions[?(@.type==\"Available\")].status"}]});
        assert_eq!(from_schema(&version).unwrap().value, condition("Available"));
        assert!(from_schema(&json!({})).is_none());
    }
}
