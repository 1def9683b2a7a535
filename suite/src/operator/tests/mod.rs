//! Tests with a toy operator. These are here, not in `suite/tests`, because what they drive is private.

mod live;
mod loading;
mod toy;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::Plan;
use crate::cluster::Kind;
use crate::input::{self, Vars};

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("suite/tests/toy")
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

/// A client of an API server that serves pods and nodes, and answers nothing but discovery.
fn discovery() -> kube::Client {
    use std::io::{BufRead, BufReader, Write};

    let resource =
        |name, namespaced| json!({"name": name, "namespaced": namespaced, "kind": "", "singularName": "", "verbs": []});
    let body =
        json!({"groupVersion": "v1", "resources": [resource("pods", true), resource("nodes", false)], "groups": []});
    let (body, listener) = (body.to_string(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let config = kube::Config::new(format!("http://{}", listener.local_addr().unwrap()).parse().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len())
                .unwrap();
        }
    });
    kube::Client::try_from(config).unwrap()
}
