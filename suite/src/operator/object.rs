//! What a manifest is, by its kind.

use serde_json::Value;

pub fn kind(object: &Value) -> &str {
    object["kind"].as_str().unwrap_or_default()
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub fn group(object: &Value) -> &str {
    object["apiVersion"].as_str().and_then(|version| version.split_once('/')).unwrap_or_default().0
}

pub fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

pub fn is_crd(object: &Value) -> bool {
    kind(object) == "CustomResourceDefinition"
}

pub fn is_custom(object: &Value) -> bool {
    group(object).contains('.') && !group(object).ends_with(".k8s.io")
}

pub fn is_binding(object: &Value) -> bool {
    matches!(kind(object), "RoleBinding" | "ClusterRoleBinding")
}

pub fn is_admission(object: &Value) -> bool {
    matches!(kind(object), "ValidatingWebhookConfiguration" | "MutatingWebhookConfiguration")
}

pub fn converts_by_webhook(object: &Value) -> bool {
    is_crd(object) && object["spec"]["conversion"]["strategy"] == "Webhook"
}

/// Whether it keeps pods running.
pub fn is_long_running(object: &Value) -> bool {
    group(object) == "apps" && matches!(kind(object), "Deployment" | "StatefulSet" | "DaemonSet")
}

pub fn is_workload(object: &Value) -> bool {
    is_long_running(object) || (group(object), kind(object)) == ("batch", "Job")
}

/// The ServiceAccount of a workload's pods.
pub fn account(object: &Value) -> &str {
    let pod = &object["spec"]["template"]["spec"];
    pod["serviceAccountName"].as_str().or(pod["serviceAccount"].as_str()).unwrap_or("default")
}

/// The images of a workload's containers, init containers last.
pub fn images(object: &Value) -> impl Iterator<Item = &str> {
    let pod = &object["spec"]["template"]["spec"];
    let containers = ["containers", "initContainers"].into_iter().filter_map(|key| pod[key].as_array()).flatten();
    containers.filter_map(|container| container["image"].as_str())
}

/// The maps in the list at `pointer`, which need not exist.
pub fn items<'a>(object: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    object.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten().filter(|item| item.is_object())
}

/// Each `clientConfig` through which the API server calls a webhook.
pub fn webhook_clients(object: &mut Value) -> Vec<&mut Value> {
    let clients: Vec<_> = if is_admission(object) {
        items(object, "/webhooks").filter_map(|webhook| webhook.get_mut("clientConfig")).collect()
    } else if converts_by_webhook(object) {
        object.pointer_mut("/spec/conversion/webhook/clientConfig").into_iter().collect()
    } else {
        Vec::new()
    };
    clients.into_iter().filter(|client| client.is_object()).collect()
}
