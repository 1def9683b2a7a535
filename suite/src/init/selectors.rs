//! From the pods of a group to a label selector that will also match its future pods.

use super::fields::{mentions, words};
use crate::history::Object;

/// Keys whose values change with the template, or from pod to pod.
const UNSTABLE_KEYS: &str = "hash revision version generation checksum index ordinal uid";

/// The labels that a pod's successor would have too.
fn stable_labels(pod: &Object) -> impl Iterator<Item = (&String, &String)> {
    pod.labels.iter().filter(|(key, value)| {
        let is_uid = value.len() == 36 && value.matches('-').count() == 4;
        !mentions(&words(key.rsplit('/').next().unwrap_or(key)), UNSTABLE_KEYS) && **value != pod.name && !is_uid
    })
}

fn has(pod: &Object, (key, value): (&String, &String)) -> bool {
    pod.labels.get(key) == Some(value)
}

/// The `count` pods that are most like `pod`.
pub fn most_similar<'a>(pod: &Object, mut others: Vec<&'a Object>, count: usize) -> Vec<&'a Object> {
    others.sort_by_key(|other| {
        (other.owner != pod.owner, stable_labels(pod).filter(|label| !has(other, *label)).count())
    });
    others.truncate(count);
    others
}

/// A selector that matches all `members` and none of `others`, if their labels allow one.
pub fn select(members: &[&Object], others: &[&Object], name: &str, namespace: &str) -> Option<String> {
    let first = members.first()?;
    let mut shared: Vec<_> = stable_labels(first).filter(|label| members.iter().all(|pod| has(pod, *label))).collect();
    // A workload's name may change with a rollout, and a role with a failover.
    shared.sort_by_key(|(key, value)| {
        (first.name.starts_with(*value) && *value != name, mentions(&words(key), "set statefulset role"))
    });
    let mut chosen: Vec<_> = shared.iter().copied().filter(|(_, value)| *value == name).take(1).collect();
    loop {
        let unwanted: Vec<_> = others.iter().filter(|pod| chosen.iter().all(|label| has(pod, *label))).collect();
        if unwanted.is_empty() && !chosen.is_empty() {
            break;
        }
        let left = |label: &(&String, &String)| unwanted.iter().filter(|pod| has(pod, *label)).count();
        let label = shared.iter().copied().min_by_key(left)?;
        if !unwanted.is_empty() && left(&label) == unwanted.len() {
            return None;
        }
        chosen.push(label);
    }
    let requirement = |(key, value): (&String, &String)| {
        let value = value.replace(namespace, "${{ namespace }}");
        match value.strip_prefix(name).filter(|rest| rest.is_empty() || rest.starts_with('-')) {
            Some(rest) => format!("{key}=${{{{ name }}}}{rest}"),
            None => format!("{key}={value}"),
        }
    };
    Some(chosen.into_iter().map(requirement).collect::<Vec<_>>().join(","))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod(name: &str, labels: Value) -> Object {
        Object::new(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels}}))
    }

    #[test]
    fn it_avoids_labels_that_a_rollout_or_the_next_pod_would_change() {
        let labels = |part: &str, pod: &str| json!({"a-set": format!("demo-{part}"), "b-hash": part, "c-pod": pod, "instance": "demo", "part": part});
        let (db, web) = (pod("demo-db-0", labels("db", "demo-db-0")), pod("demo-web-0", labels("web", "demo-web-0")));
        assert_eq!(select(&[&db], &[&web], "demo", "ns").unwrap(), "instance=${{ name }},part=db");
        assert_eq!(select(&[&db], &[], "demo", "ns").unwrap(), "instance=${{ name }}");
    }

    #[test]
    fn it_writes_what_differs_between_cases_as_expressions_and_admits_defeat() {
        let (one, twin) = (pod("a", json!({"app": "demo-init-xyz"})), pod("b", json!({"app": "demo-init-xyz"})));
        assert_eq!(select(&[&one], &[], "demo", "init-xyz").unwrap(), "app=${{ name }}-${{ namespace }}");
        assert_eq!(select(&[&one], &[&twin], "demo", "init-xyz"), None);
        assert_eq!(select(&[&pod("c", json!({}))], &[], "demo", "ns"), None);
    }
}
