//! Fitting manifests to the namespace of a case.

use std::collections::BTreeSet;

use json_patch::merge;
use serde_json::{Value, json};

use super::object::{is_admission, is_binding, items, kind, name, webhook_clients};
use crate::node::CONTROL_PLANE;
use crate::profile::operator::Scope;

/// Cluster-scoped kinds of which each confined operator gets a copy of its own.
const COPIED: [&str; 4] =
    ["ClusterRole", "ClusterRoleBinding", "ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"];
/// Any other cluster-scoped kind gets a namespace here, which is dropped when it is applied.
const SHARED: [&str; 4] = ["Namespace", "CustomResourceDefinition", "StorageClass", "PriorityClass"];

pub const INJECT_CA: &str = "cert-manager.io/inject-ca-from";
pub const INJECT_CA_OF_SECRET: &str = "cert-manager.io/inject-ca-from-secret";

/// Confines or places `objects`, as the operator's `scope` asks.
pub fn fit(objects: Vec<Value>, scope: Scope, namespace: &str) -> Vec<Value> {
    match scope {
        Scope::Namespace => confine(objects, namespace),
        Scope::Cluster => place(objects, namespace),
    }
}

/// Keeps a workload's pods on the control plane's Node, out of the way of the faults.
pub fn pin(workload: &mut Value) {
    let pod = &mut workload["spec"]["template"]["spec"];
    pod["nodeSelector"][CONTROL_PLANE] = "".into();
    let ours = json!({"key": CONTROL_PLANE, "operator": "Exists"});
    pod["tolerations"] = pod["tolerations"].as_array().into_iter().flatten().chain([&ours]).cloned().collect();
    // Replicas that must not share a Node could not all run.
    merge(pod, &json!({"affinity": {"podAntiAffinity": null}, "topologySpreadConstraints": null}));
}

/// Gives `namespace` to the objects, subjects and webhook services that name none.
///
/// A binding that expects such an account in `default`, where kubectl would have put it, follows the account.
pub fn place(mut objects: Vec<Value>, namespace: &str) -> Vec<Value> {
    let loose = |owner: &Value| owner["namespace"].as_str().is_none_or(str::is_empty);
    let accounts = objects.iter().filter(|object| kind(object) == "ServiceAccount" && loose(&object["metadata"]));
    let accounts: Vec<_> = accounts.map(|account| account["metadata"]["name"].clone()).collect();
    for object in &mut objects {
        for owner in namespace_owners(object) {
            let follows = owner["kind"] == "ServiceAccount" && accounts.contains(&owner["name"]);
            if loose(owner) || (follows && owner["namespace"] == "default") {
                merge(owner, &json!({"namespace": namespace}));
            }
        }
    }
    objects
}

/// Moves everything into `namespace`, and renames what cannot be moved, so that copies can run side by side.
pub fn confine(objects: Vec<Value>, namespace: &str) -> Vec<Value> {
    let mut objects = place(objects, namespace);
    objects.retain(|object| kind(object) != "Namespace");
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let pod_namespaces: BTreeSet<_> =
        objects.iter().filter_map(|object| text(&object["metadata"]["namespace"])).collect();
    let roles = objects.iter().filter(|object| kind(object) == "ClusterRole");
    let roles: BTreeSet<_> = roles.map(|role| name(role).to_owned()).collect();
    let copy = |name: &str| if name.contains(namespace) { name.to_owned() } else { format!("{name}-{namespace}") };

    for object in &mut objects {
        // A subject in a namespace that these manifests do not use is somebody else, such as a metrics scraper.
        for owner in namespace_owners(object) {
            if text(&owner["namespace"]).is_some_and(|home| pod_namespaces.contains(&home)) || owner["kind"].is_null() {
                owner["namespace"] = json!(namespace);
            }
        }
        if COPIED.contains(&kind(object)) {
            object["metadata"]["name"] = json!(copy(name(object)));
        }
        if let Some(role) = text(&object["roleRef"]["name"]).filter(|role| roles.contains(role))
            && object["roleRef"]["kind"] == "ClusterRole"
        {
            object["roleRef"]["name"] = json!(copy(&role));
        }
        for key in [INJECT_CA, INJECT_CA_OF_SECRET] {
            if let Some((_, source)) = object["metadata"]["annotations"][key].as_str().and_then(|at| at.split_once('/'))
            {
                object["metadata"]["annotations"][key] = json!(format!("{namespace}/{source}"));
            }
        }
        if let Some(Value::Array(hosts)) = object.pointer_mut("/spec/dnsNames") {
            for host in hosts.iter_mut().filter(|host| host.is_string()) {
                let mut labels: Vec<_> = host.as_str().unwrap_or_default().split('.').collect();
                if labels.get(1).is_some_and(|home| pod_namespaces.contains(*home)) {
                    labels[1] = namespace;
                }
                *host = json!(labels.join("."));
            }
        }
        narrow(object, "kubernetes.io/metadata.name", namespace);
    }
    objects
}

/// Keeps admission webhooks to the namespaces that have this label.
pub fn narrow(object: &mut Value, label: &str, value: &str) {
    if !is_admission(object) {
        return;
    }
    for webhook in items(object, "/webhooks") {
        let mut terms = webhook["namespaceSelector"]["matchExpressions"].as_array().cloned().unwrap_or_default();
        terms.push(json!({"key": label, "operator": "In", "values": [value]}));
        merge(webhook, &json!({"namespaceSelector": {"matchExpressions": terms}}));
    }
}

/// The maps in `object` that have, or should have, a `namespace`.
fn namespace_owners(object: &mut Value) -> Vec<&mut Value> {
    let namespaced = !COPIED.contains(&kind(object)) && !SHARED.contains(&kind(object));
    if !namespaced && !is_binding(object) {
        return webhook_clients(object).into_iter().filter_map(|client| client.get_mut("service")).collect();
    }
    let binding = is_binding(object);
    let mut owners = Vec::new();
    for (key, value) in object.as_object_mut().into_iter().flatten() {
        match (key.as_str(), value) {
            ("metadata", metadata) if namespaced => owners.push(metadata),
            ("subjects", Value::Array(subjects)) if binding => {
                owners.extend(subjects.iter_mut().filter(|subject| subject["kind"] == "ServiceAccount"));
            }
            _ => {}
        }
    }
    owners
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::parse_manifests;

    fn manifests() -> Vec<Value> {
        let text = "
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Namespace, metadata: {name: system}}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: manager, namespace: system}}
- {apiVersion: v1, kind: Secret, metadata: {name: loose}}
- {apiVersion: r/v1, kind: ClusterRole, metadata: {name: manager}}
- apiVersion: r/v1
  kind: ClusterRoleBinding
  metadata: {name: manager}
  roleRef: {kind: ClusterRole, name: manager}
  subjects:
  - {kind: ServiceAccount, name: manager, namespace: system}
  - {kind: ServiceAccount, name: scraper, namespace: metrics}
- {apiVersion: r/v1, kind: RoleBinding, metadata: {name: view}, roleRef: {kind: ClusterRole, name: view}}
- {apiVersion: c/v1, kind: Certificate, metadata: {name: c, namespace: system}, spec: {dnsNames: [hook.system.svc]}}
- apiVersion: a/v1
  kind: ValidatingWebhookConfiguration
  metadata: {name: hook, annotations: {cert-manager.io/inject-ca-from: system/c}}
  webhooks: [{clientConfig: {service: {name: hook, namespace: system}}}]";
        parse_manifests("test", text).unwrap()
    }

    #[test]
    fn placing_changes_only_what_has_no_namespace() {
        let mut wanted = manifests();
        for loose in [2, 5] {
            wanted[loose]["metadata"]["namespace"] = json!("case");
        }
        assert_eq!(place(manifests(), "case"), wanted);
    }

    #[test]
    fn a_binding_follows_an_account_that_would_have_gone_to_default() {
        let account = json!({"kind": "ServiceAccount", "metadata": {"name": "ours"}});
        let subjects =
            ["ours", "theirs"].map(|name| json!({"kind": "ServiceAccount", "name": name, "namespace": "default"}));
        let placed = place(vec![account, json!({"kind": "RoleBinding", "subjects": subjects})], "case");
        assert_eq!([0, 1].map(|subject| &placed[1]["subjects"][subject]["namespace"]), ["case", "default"]);
    }

    #[test]
    fn a_confined_copy_shares_no_name_and_refers_to_itself() {
        let [account, _, role, binding, view, certificate, hook] = confine(manifests(), "case").try_into().unwrap();
        assert_eq!(account["metadata"]["namespace"], "case");
        assert_eq!(role["metadata"], json!({"name": "manager-case"}));
        assert_eq!([name(&binding), name(&hook)], ["manager-case", "hook-case"]);
        assert_eq!([&binding["roleRef"]["name"], &view["roleRef"]["name"]], ["manager-case", "view"]);
        assert_eq!([&binding["subjects"][0]["namespace"], &binding["subjects"][1]["namespace"]], ["case", "metrics"]);
        assert_eq!(certificate["spec"]["dnsNames"], json!(["hook.case.svc"]));
        assert_eq!(hook["metadata"]["annotations"][INJECT_CA], "case/c");
        assert_eq!(hook["webhooks"][0]["clientConfig"]["service"]["namespace"], "case");
        assert_eq!(hook["webhooks"][0]["namespaceSelector"]["matchExpressions"][0]["values"], json!(["case"]));
    }
}
