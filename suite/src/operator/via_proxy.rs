//! Sending a deployed operator through the API proxy, with its own ServiceAccount.

use std::net::SocketAddr;

use serde_json::{Value, json};

use super::object::{account, is_long_running, items, kind, name};
use super::{Error, identity};
use crate::cluster::Cluster;
use crate::proxy::Proxy;

const VOLUME: &str = "shakedown-proxy";
const IDENTITY: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// What must exist before tokens can be had.
pub fn accounts(objects: &[Value]) -> Vec<Value> {
    objects.iter().filter(|object| ["Namespace", "ServiceAccount"].contains(&kind(object))).cloned().collect()
}

/// The variables by which a client in a pod finds the API server.
pub fn variables(address: SocketAddr) -> [(&'static str, String); 2] {
    [("KUBERNETES_SERVICE_HOST", address.ip().to_string()), ("KUBERNETES_SERVICE_PORT", address.port().to_string())]
}

/// Gives each server among `objects` a Secret in place of its projected identity, and returns the tokens in those.
pub async fn reroute(objects: &mut Vec<Value>, cluster: &Cluster, proxy: &Proxy) -> Result<Vec<String>, Error> {
    let (mut secrets, mut tokens) = (Vec::new(), Vec::new());
    for server in objects.iter_mut().filter(|object| is_long_running(object)) {
        let namespace = server["metadata"]["namespace"].as_str().unwrap_or_default().to_owned();
        let (token, secret) =
            (identity::token(cluster, &namespace, account(server)).await?, format!("{VOLUME}-{}", name(server)));
        proxy.admit(&token);
        secrets.push(json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": secret, "namespace": namespace},
            "stringData": {"token": token, "ca.crt": identity::authorities(cluster, Some(proxy)), "namespace": namespace},
        }));
        tokens.push(token);
        let pod = &mut server["spec"]["template"]["spec"];
        put(pod, "volumes", "name", json!({"name": VOLUME, "secret": {"secretName": secret}}));
        for container in items(pod, "/containers") {
            put(
                container,
                "volumeMounts",
                "mountPath",
                json!({"name": VOLUME, "mountPath": IDENTITY, "readOnly": true}),
            );
            for (name, value) in variables(proxy.address) {
                put(container, "env", "name", json!({"name": name, "value": value}));
            }
        }
    }
    objects.append(&mut secrets);
    Ok(tokens)
}

/// Adds `item` to a list, in place of any that has the same `key`.
fn put(owner: &mut Value, list: &str, key: &str, item: Value) {
    let others = owner[list].as_array().into_iter().flatten().filter(|other| other[key] != item[key]);
    owner[list] = others.chain([&item]).cloned().collect();
}
