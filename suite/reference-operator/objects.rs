//! The Kubernetes objects that we make, and the labels by which we find them again.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::resource::ValkeyCluster;
use crate::valkey::{IDENTITY, PORT, SHARD};
use crate::world::Group;

pub const OPERATOR: &str = "shakedown-reference-operator";

// Labels. Kubernetes copies a set's selector to its claims, so they have these too.
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const INSTANCE: &str = "app.kubernetes.io/instance";
pub const GROUP: &str = "reference.shakedown.test/group";
pub const SET: &str = "reference.shakedown.test/set";

// Annotations, explained by the fields of the same names in `world`.
pub const TEMPLATE: &str = "reference.shakedown.test/template";
pub const SERVED: &str = "reference.shakedown.test/served";
pub const RETIRED: &str = "reference.shakedown.test/retired";
pub const UNUSED: &str = "reference.shakedown.test/unused";
pub const COPIES: &str = "reference.shakedown.test/copies";
pub const DEPUTY: &str = "reference.shakedown.test/deputy-of";

pub const PASSWORD: &str = "password";
pub const MAX_CLIENTS: &str = "maxClients";

pub fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..8])
}

pub fn owner(cluster: &ValkeyCluster) -> Option<OwnerReference> {
    Some(OwnerReference { block_owner_deletion: Some(true), ..cluster.controller_owner_ref(&())? })
}

pub fn secret_name(cluster: &ValkeyCluster) -> String {
    format!("{}-auth", cluster.name_any())
}

fn metadata(cluster: &ValkeyCluster, name: &str, owned: bool) -> Value {
    json!({
        "name": name,
        "labels": {MANAGED_BY: OPERATOR, INSTANCE: cluster.name_any()},
        "ownerReferences": Vec::from_iter(owner(cluster).filter(|_| owned)),
    })
}

pub fn secret(cluster: &ValkeyCluster, password: &str) -> Value {
    json!({"metadata": metadata(cluster, &secret_name(cluster), true), "immutable": true, "stringData": {PASSWORD: password}})
}

/// Its name resolves to every member.
pub fn service(cluster: &ValkeyCluster, owned: bool) -> Value {
    let metadata = metadata(cluster, &cluster.name_any(), owned);
    let spec =
        json!({"clusterIP": "None", "selector": metadata["labels"], "ports": [{"name": "valkey", "port": PORT}]});
    json!({"metadata": metadata, "spec": spec})
}

/// That of the members of one cluster, or else of all.
pub fn selector(instance: Option<&str>) -> BTreeMap<String, String> {
    let labels = [(MANAGED_BY, OPERATOR)].into_iter().chain(instance.map(|name| (INSTANCE, name)));
    labels.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

/// `maxUnavailable` would not do: Kubernetes does not count a StatefulSet while its only pod is gone.
pub fn budget(cluster: &ValkeyCluster, min_available: u32) -> Value {
    let name = cluster.name_any();
    let spec = json!({"minAvailable": min_available, "selector": {"matchLabels": selector(Some(&name))}});
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata(cluster, &name, true), "spec": spec})
}

/// Tells clients how to connect, and the members how many of them to take.
pub fn config_map(cluster: &ValkeyCluster) -> Value {
    let mut data = json!({"host": cluster.name_any(), "port": PORT.to_string(), "secret": secret_name(cluster)});
    cluster.spec.max_clients.iter().for_each(|most| data[MAX_CLIENTS] = most.to_string().into());
    json!({"metadata": metadata(cluster, &cluster.name_any(), true), "data": data})
}

pub fn stateful_set(cluster: &ValkeyCluster, name: &str, group: Group, replicas: u32, template: &str) -> Value {
    let labels = labels(cluster, name, group);
    let volumes = &cluster.spec.volumes;
    json!({
        "metadata": {"name": name, "labels": labels, "ownerReferences": [owner(cluster)]},
        "spec": {
            "replicas": replicas,
            "serviceName": cluster.name_any(),
            "podManagementPolicy": "Parallel",
            "selector": {"matchLabels": labels},
            "template": pod_template(cluster, name, group, template),
            "volumeClaimTemplates": [{
                "metadata": {"name": "data"},
                "spec": {
                    "accessModes": ["ReadWriteOnce"],
                    "storageClassName": volumes.storage_class_name,
                    "resources": {"requests": {"storage": volumes.size}},
                },
            }],
        },
    })
}

pub fn pod_template(cluster: &ValkeyCluster, set: &str, group: Group, digest: &str) -> Value {
    json!({
        "metadata": {"labels": labels(cluster, set, group), "annotations": {TEMPLATE: digest}},
        "spec": pod_spec(cluster, group),
    })
}

/// Changes exactly when pods must be replaced.
pub fn template_digest(cluster: &ValkeyCluster) -> String {
    // A member reads the ConfigMap only when it starts.
    let settings = cluster.spec.max_clients.map(|most| most.to_string()).unwrap_or_default();
    digest(&(pod_spec(cluster, Group::Follower).to_string() + &settings))
}

fn labels(cluster: &ValkeyCluster, set: &str, group: Group) -> Value {
    json!({MANAGED_BY: OPERATOR, INSTANCE: cluster.name_any(), GROUP: group.to_string(), SET: set})
}

fn pod_spec(cluster: &ValkeyCluster, group: Group) -> Value {
    let port = PORT.to_string();
    let settings = [
        // Only the pod's own address, in both directions, so that pods can share a host's network.
        ("bind", "$(POD_IP)"),
        ("bind-source-addr", "$(POD_IP)"),
        ("replica-announce-ip", "$(POD_IP)"),
        ("port", &port),
        (IDENTITY, "$(POD_UID)"),
        (SHARD, if group.leads() { "$(POD_NAME)" } else { "" }),
        // It follows a closed port, and so takes no writes until it is told to: it may have a deputy.
        ("replicaof", "$(POD_IP) 1"),
        ("requirepass", "$(REDISCLI_AUTH)"),
        ("masterauth", "$(REDISCLI_AUTH)"),
        // A hand-over moves one database.
        ("databases", "1"),
        ("dir", "/data"),
        ("save", ""),
        ("appendonly", "yes"),
        // Each write reaches the kernel before its reply, and so outlives the process, though not a power cut.
        ("appendfsync", "no"),
        // After a diskless sync, a follower that calls itself in sync may get no writes for another second.
        ("repl-diskless-sync", "no"),
        // Loading by way of the disk waits for a timer that fires once a second.
        ("repl-diskless-load", "swapdb"),
        // A leader that is cut off stops taking writes well before a follower calls it silent.
        ("repl-ping-replica-period", "1"),
        ("min-replicas-max-lag", "4"),
        ("shutdown-timeout", "0"),
        ("shutdown-on-sigterm", "force"),
    ];
    let limit = cluster.spec.max_clients.map(|_| ("maxclients", "$(MAX_CLIENTS)"));
    let args: Vec<String> =
        settings.iter().chain(&limit).flat_map(|(name, value)| [format!("--{name}"), value.to_string()]).collect();
    let ours = [
        json!({"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}),
        json!({"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}),
        json!({"name": "POD_UID", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}}),
        // valkey-cli reads this too, so it works by exec with no flags but the host.
        json!({"name": "REDISCLI_AUTH", "valueFrom": {"secretKeyRef": {"name": secret_name(cluster), "key": PASSWORD}}}),
    ];
    let source = json!({"configMapKeyRef": {"name": cluster.name_any(), "key": MAX_CLIENTS}});
    let ours = ours.into_iter().chain(limit.map(|_| json!({"name": "MAX_CLIENTS", "valueFrom": source})));
    // Of two variables with one name, the later counts.
    let env: Vec<Value> = cluster.spec.env.iter().map(|variable| json!(variable)).chain(ours).collect();
    json!({
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "terminationGracePeriodSeconds": 5,
        "containers": [{
            "name": "valkey",
            "image": cluster.spec.image,
            "imagePullPolicy": "IfNotPresent",
            "command": ["valkey-server"],
            "args": args,
            "env": env,
            "ports": [{"name": "valkey", "containerPort": PORT}],
            "readinessProbe": {"tcpSocket": {"port": PORT}, "periodSeconds": 1},
            "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        }],
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest_with(field: &str, value: Value) -> String {
        let mut spec = json!({"image": "a", "leaders": [{"replicas": 1}]});
        spec[field] = value;
        template_digest(&ValkeyCluster::new("demo", serde_json::from_value(spec).unwrap()))
    }

    #[test]
    fn only_the_image_the_environment_and_a_setting_replace_pods() {
        let before = digest_with("image", json!("a"));
        assert_ne!(before, digest_with("image", json!("b")));
        assert_ne!(before, digest_with("env", json!([{"name": "A", "value": "1"}])));
        assert_ne!(digest_with("maxClients", json!(100)), digest_with("maxClients", json!(200)));
        assert_eq!(before, digest_with("followers", json!(2)));
        assert_eq!(before, digest_with("rollout", json!("Recreate")));
        assert_eq!(before, digest_with("volumes", json!({"onScaleDown": "Retain", "onDelete": "Delete"})));
    }
}
