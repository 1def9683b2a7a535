//! Tests that need a cluster, or a program that is downloaded.

mod kind;
#[cfg(target_os = "linux")]
mod local;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use rstest::rstest;

use super::*;
use crate::cluster::Cluster;
use crate::operator::{Error, Running, object};

/// Only ever reached by a test that is failing.
const TIMEOUT: Duration = Duration::from_secs(120);

fn this_binary() -> PathBuf {
    std::env::current_exe().unwrap()
}

fn toy(name: &str) -> Value {
    json!({"apiVersion": "toy.test/v1", "kind": "Toy", "metadata": {"name": name}})
}

struct Case {
    namespace: String,
    running: Running,
    log: Arc<Mutex<Vec<u8>>>,
}

impl Case {
    async fn start(cluster: &Cluster, plan: &Plan, values: Value) -> Result<Self, Error> {
        let (namespace, log) = (cluster.namespace("toy").await?, Arc::new(Mutex::new(Vec::new())));
        let sink = log.clone();
        let sink = Arc::new(move |line: &[u8]| sink.lock().unwrap().extend_from_slice(line));
        let running = plan.start(None, cluster, &vars(values), &namespace, sink).await?;
        Ok(Self { namespace, running, log })
    }

    async fn logs(&self, text: &str) {
        let seen = async {
            while !String::from_utf8_lossy(&self.log.lock().unwrap()).contains(text) {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(TIMEOUT, seen).await.unwrap_or_else(|_| panic!("the log lacks `{text}`"));
    }

    async fn assert_webhook_works(&self, cluster: &Cluster) {
        let refusal = cluster.apply(&toy("denied"), &self.namespace).await.unwrap_err().to_string();
        assert!(refusal.contains("the toy says no"), "{refusal}");
        cluster.apply(&toy("allowed"), &self.namespace).await.unwrap();
        self.logs("the toy is starting").await;
    }

    async fn assert_crash_is_reported(&mut self, cluster: &Cluster) {
        let mut exits = self.running.exits();
        assert!(exits.is_empty());
        cluster.apply(&toy("fatal"), &self.namespace).await.unwrap_err();
        let exit = tokio::time::timeout(TIMEOUT, exits.recv()).await.unwrap().unwrap();
        assert!(exit.starts_with("exited with status 7"), "{exit}");
    }

    async fn assert_quiet_stop(mut self) {
        let mut exits = self.running.exits();
        self.running.stop().await.unwrap();
        assert_eq!(exits.recv().await, None);
    }
}

async fn assert_start_fails(cluster: &Cluster, plan: &Plan, values: Value, phrases: &[&str]) {
    let error = Case::start(cluster, plan, values).await.err().expect("it started").to_string();
    println!("{error}");
    assert!(phrases.iter().all(|phrase| error.contains(phrase)) && error.contains("cure: "), "{error}");
}

#[rstest]
#[case(json!({"kustomize": "."}), "/metadata/labels/made-by", "kustomize")]
#[case(json!({"helm": {"chart": "chart", "values": {"image": "${{ values.image }}"}}}), "/metadata/name", "operator")]
#[tokio::test]
async fn kustomize_and_helm_give_objects_and_crds(#[case] deploy: Value, #[case] pointer: &str, #[case] wanted: &str) {
    let plan = load(json!({"scope": "namespace", "deploy": deploy}), Kind::Kind).await.unwrap();
    assert_eq!(plan.crds.iter().map(object::name).collect::<Vec<_>>(), ["toys.toy.test"]);
    let objects = plan.manifests(&discovery(), &vars(json!({"image": "a $(b)"})), "case").await.unwrap();
    assert!(objects.iter().all(|object| object::kind(object) != "Job" && object["metadata"]["namespace"] == "case"));
    let deployment = objects.last().unwrap();
    assert_eq!(deployment["spec"]["template"]["spec"]["containers"][0]["image"], "a $(b)");
    assert_eq!(deployment.pointer(pointer).unwrap(), wanted);
}
