//! Real clusters and a toy operator. These are here, not in `suite/tests`, because what they drive is private.

mod kind;
mod loading;
#[cfg(target_os = "linux")]
mod local;
mod toy;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use super::{Error, Plan, Running};
use crate::cluster::{Cluster, Kind};
use crate::input::{self, Vars};

/// Only ever reached by a test that is failing.
const PATIENCE: Duration = Duration::from_secs(120);

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("suite/tests/toy")
}

fn this_binary() -> PathBuf {
    std::env::current_exe().unwrap()
}

fn vars(changes: Value) -> Vars {
    let mut values = json!({"image": "toy:dev", "address": "0.0.0.0:9443", "secret": "serving", "replicas": 1});
    json_patch::merge(&mut values, &changes);
    Vars::default().with("values", values)
}

async fn load(spec: Value, cluster: Kind) -> Result<Plan, input::Error> {
    Plan::load(&serde_json::from_value(spec).unwrap(), &folder(), &vars(json!({})), cluster).await
}

fn deployed(scope: &str, images: Value) -> Value {
    let deploy = json!({"manifests": ["deployment.yaml", "webhook.yaml"], "images": images});
    json!({"scope": scope, "crds": ["crd.yaml"], "deploy": deploy})
}

fn script(text: &str) -> Value {
    json!({"scope": "namespace", "crds": ["crd.yaml"], "run": {"command": ["sh", "-c", text]}})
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
        let running = plan.start(cluster, &vars(values), &namespace, sink).await?;
        Ok(Self { namespace, running, log })
    }

    async fn logs(&self, text: &str) {
        let seen = async {
            while !String::from_utf8_lossy(&self.log.lock().unwrap()).contains(text) {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(PATIENCE, seen).await.unwrap_or_else(|_| panic!("the log lacks `{text}`"));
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
        let exit = tokio::time::timeout(PATIENCE, exits.recv()).await.unwrap().unwrap();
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
