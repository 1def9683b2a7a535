//! Waiting until the API server can reach the operator's webhooks.
//!
//! A ready pod is not enough: its Service, its certificate and the API server's view of them each come a little later.
//! So the API server itself is made to call the same server, through a configuration of ours that matches one dry run.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::PostParams;
use serde_json::{Value, json};

use super::Error;
use super::object::webhook_clients;
use crate::cluster::wait::{Attempt, until};
use crate::cluster::{self, Cluster, Reference};

const TIMEOUT: Duration = Duration::from_secs(60);
const LABEL: &str = "shakedown/webhook-probe";
/// No handler is there, so the operator is not shown an object that it never asked for.
const PATH: &str = "/shakedown-probe";
/// The API server's words for a call that did not get as far as an HTTP answer. The last are from before 1.23.
const UNREACHED: [&str; 3] = ["failed to call webhook: Post ", "could not get REST client", "\": Post \""];

/// Returns once every server that `owners`, which are webhook configurations and CRDs, name has answered.
pub async fn await_answers(cluster: &Cluster, owners: &[Reference], namespace: &str) -> Result<(), Error> {
    let name = format!("probe-{}", cluster::random_id());
    let mut answered = Vec::new();
    for owner in owners {
        for index in 0..servers(cluster, owner).await?.len() {
            let waited = until(format!("a webhook of {owner} to answer"), TIMEOUT, || async {
                // Read anew, since the operator or cert-manager may still have to fill in `caBundle`.
                let server = servers(cluster, owner).await?.get(index).cloned().unwrap_or_default();
                if answered.contains(&server) {
                    Ok(Attempt::Done(server))
                } else {
                    probe(cluster, &name, server, namespace).await
                }
            });
            match waited.await {
                Ok(server) => answered.push(server),
                Err(cause @ cluster::Error::Timeout { .. }) => {
                    return Err(Error::start(cause, "check the webhook's port, Service and certificate", ""));
                }
                Err(other) => return Err(other.into()),
            }
        }
    }
    Ok(())
}

/// The distinct servers that `owner` names, each with our path.
async fn servers(cluster: &Cluster, owner: &Reference) -> Result<Vec<Value>, cluster::Error> {
    let live = owner.api(&cluster.client()).get(&owner.name).await;
    let mut live = json!(live.map_err(cluster::Error::api(format!("read {owner}")))?);
    let mut servers = Vec::new();
    for client in webhook_clients(&mut live) {
        match client["url"].as_str().and_then(|url| url.parse::<http::Uri>().ok()?.authority().cloned()) {
            Some(host) => client["url"] = json!(format!("https://{host}{PATH}")),
            None => client["service"]["path"] = json!(PATH),
        }
        if !servers.contains(client) {
            servers.push(client.clone());
        }
    }
    Ok(servers)
}

async fn probe(
    cluster: &Cluster,
    name: &str,
    server: Value,
    namespace: &str,
) -> Result<Attempt<Value>, cluster::Error> {
    // Each attempt has its own name, so that the answer cannot stem from an earlier configuration.
    let attempt = cluster::random_id();
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]});
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": format!("shakedown-{name}-{attempt}")},
        "webhooks": [{
            "name": format!("{attempt}.probe.shakedown"), "clientConfig": server, "failurePolicy": "Fail",
            "sideEffects": "None", "admissionReviewVersions": ["v1"], "timeoutSeconds": 2,
            "objectSelector": {"matchLabels": {LABEL: attempt}},
            "rules": [rule],
        }],
    });
    let made = cluster.apply(&configuration, namespace).await?;
    let subject = json!({"metadata": {"name": name, "labels": {LABEL: attempt}}});
    let subject: ConfigMap = serde_json::from_value(subject).expect("this is a ConfigMap");
    let (api, dry_run) =
        (Api::namespaced(cluster.client(), namespace), PostParams { dry_run: true, field_manager: None });
    let refusal = until("the webhook to be called", Duration::from_secs(5), || async {
        let refusal = api.create(&dry_run, &subject).await.err().map(|cause| cluster::explain(&cause));
        Ok::<_, cluster::Error>(refusal.map_or(Attempt::Waiting(String::new()), Attempt::Done))
    });
    let refusal = refusal.await.ok();
    cluster.delete_and_wait(&[made]).await?;
    // No refusal at all comes from a server that allows anything on any path.
    Ok(match refusal {
        Some(why) if !why.contains(&attempt) || UNREACHED.iter().any(|words| why.contains(words)) => {
            Attempt::Waiting(why)
        }
        _ => Attempt::Done(server),
    })
}
