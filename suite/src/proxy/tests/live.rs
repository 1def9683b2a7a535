//! The proxy between a real client and a real API server.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::Engine;
use futures::StreamExt;
use futures::future::ready;
use http_body_util::BodyExt;
use indicatif::MultiProgress;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::AttachParams;
use kube::client::Body;
use kube::runtime::watcher;
use kube::{Api, Client};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::cluster::wait::{Attempt, until};
use crate::cluster::{self, Cluster, Kind, Request};
use crate::history::{Event, Object};
use crate::proxy::Proxy;

const JSON: &str = "application/json";
const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
/// Only ever reached by a test that is failing.
const TIMEOUT: Duration = Duration::from_secs(120);
/// For how long something that must not happen is awaited.
const SILENCE: Duration = Duration::from_millis(300);

/// One ServiceAccount, with two ways to the API server.
struct Rig {
    proxy: Proxy,
    direct: Client,
    proxied: Client,
    /// Through the proxy too, and repeats a throttled request by itself.
    retrying: Client,
    stranger: Client,
    told: Arc<Mutex<Vec<Event>>>,
    namespace: String,
    cluster: Cluster,
}

/// The status, the content type and the body.
type Answer = (u16, String, Vec<u8>);

impl Rig {
    async fn start(request: &Request) -> Self {
        let cluster = Cluster::start(request, &MultiProgress::new()).await.unwrap_or_else(|error| panic!("{error}"));
        let namespace = cluster.namespace("proxy").await.unwrap();
        let rbac = "rbac.authorization.k8s.io";
        let object = |kind: &str, mut rest: Value| {
            json_patch::merge(
                &mut rest,
                &json!({"apiVersion": format!("{rbac}/v1"), "kind": kind, "metadata": {"name": "test"}}),
            );
            rest
        };
        let rules = json!({"rules": [{"apiGroups": [""], "resources": ["configmaps", "pods/exec"], "verbs": ["*"]}]});
        let subjects = json!([{"kind": "ServiceAccount", "name": "default", "namespace": namespace}]);
        let binding = json!({"roleRef": {"apiGroup": rbac, "kind": "Role", "name": "test"}, "subjects": subjects});
        for object in [object("Role", rules), object("RoleBinding", binding)] {
            cluster.apply(&object, &namespace).await.unwrap();
        }
        let ask = http::Request::post(format!("/api/v1/namespaces/{namespace}/serviceaccounts/default/token"));
        let token: Value =
            cluster.client().request(ask.header("content-type", JSON).body(b"{}".to_vec()).unwrap()).await.unwrap();
        let token = token["status"]["token"].as_str().unwrap();

        let proxy =
            Proxy::start(cluster.listen(false).await.unwrap(), &cluster.connection.config, cluster.client()).unwrap();
        let told = Arc::new(Mutex::new(Vec::new()));
        let sink = told.clone();
        proxy.on_event(move |event| sink.lock().unwrap().push(event));
        proxy.admit(token);
        let client = |proxied: bool, token: &str, retries: bool| {
            let mut config = cluster.connection.config.clone();
            (config.auth_info, config.default_retry) =
                (serde_json::from_value(json!({"token": token})).unwrap(), retries);
            if proxied {
                let pem: String = proxy.authority.lines().filter(|line| !line.starts_with('-')).collect();
                config.root_cert = Some(vec![base64::engine::general_purpose::STANDARD.decode(pem).unwrap()]);
                config.cluster_url = format!("https://{}", proxy.address).parse().unwrap();
            }
            Client::try_from(config).unwrap()
        };
        let (direct, proxied) = (client(false, token, false), client(true, token, false));
        let (retrying, stranger) = (client(true, token, true), client(true, "another", false));
        let rig = Self { proxy, direct, proxied, retrying, stranger, told, namespace, cluster };
        let allowed = until("the rights", TIMEOUT, || async {
            let code = rig.get(&rig.direct, "", JSON).await.0;
            Ok::<_, cluster::Error>(if code == 200 { Attempt::Done(()) } else { Attempt::Waiting(code.to_string()) })
        });
        allowed.await.unwrap();
        rig
    }

    /// `rest` follows the path of the ConfigMaps.
    async fn send(
        &self,
        client: &Client,
        method: &str,
        rest: &str,
        media: &str,
        body: &[u8],
    ) -> kube::Result<http::Response<Body>> {
        let request = http::Request::builder()
            .method(method)
            .uri(format!("/api/v1/namespaces/{}/configmaps{rest}", self.namespace));
        let header = if body.is_empty() { "accept" } else { "content-type" };
        client.send(request.header(header, media).body(body.to_vec().into()).unwrap()).await
    }

    async fn ask(&self, client: &Client, method: &str, rest: &str, media: &str, body: &[u8]) -> Answer {
        let (head, body) = self.send(client, method, rest, media, body).await.unwrap().into_parts();
        let media = head.headers["content-type"].to_str().unwrap().to_owned();
        (head.status.as_u16(), media, body.collect().await.unwrap().to_bytes().into())
    }

    async fn get(&self, client: &Client, rest: &str, media: &str) -> Answer {
        self.ask(client, "GET", rest, media, b"").await
    }

    async fn apply(&self, client: &Client, name: &str, value: &str) -> Answer {
        let body = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": {"ours": ""}}, "data": {"a": value}});
        let rest = format!("/{name}?fieldManager=test");
        self.ask(client, "PATCH", &rest, "application/apply-patch+yaml", body.to_string().as_bytes()).await
    }

    /// The answer to a GET, which must be the same either way.
    async fn same(&self, rest: &str, media: &str) -> Answer {
        let (direct, proxied) = tokio::join!(self.get(&self.direct, rest, media), self.get(&self.proxied, rest, media));
        assert_eq!(direct, proxied, "{rest} as {media}");
        direct
    }

    /// The events of a watch up to its first bookmark, which must be the same either way. The bookmark's version may differ.
    async fn same_events(&self, query: &str) -> Vec<String> {
        let rest = format!("?watch=1&labelSelector=ours&allowWatchBookmarks=true&{query}");
        let watch = async |client| self.send(client, "GET", &rest, JSON, b"").await.unwrap().into_body();
        let (direct, proxied) = tokio::join!(watch(&self.direct), watch(&self.proxied));
        let events = async |watch: Body| {
            let body = watch.collect().await.unwrap().to_bytes();
            let mut events: Vec<Value> =
                serde_json::Deserializer::from_slice(&body).into_iter().map(Result::unwrap).collect();
            events.truncate(1 + events.iter().position(|event| event["type"] == "BOOKMARK").expect("no bookmark came"));
            events.last_mut().unwrap()["object"]["metadata"]["resourceVersion"].take();
            events
        };
        let (direct, proxied) = tokio::join!(events(direct), events(proxied));
        assert_eq!(direct, proxied);
        direct.iter().map(|event| event["type"].as_str().unwrap().to_owned()).collect()
    }

    async fn watch(&self, version: &str) -> Body {
        self.send(&self.proxied, "GET", &format!("?watch=1&resourceVersion={version}"), JSON, b"")
            .await
            .unwrap()
            .into_body()
    }

    fn arm(&self, fault: Value) {
        self.proxy.arm(&serde_json::from_value(fault).unwrap(), 7);
    }

    /// The step's words are those of `fault`.
    fn inject_watch_fault(&self, of: &str, fault: &str) -> bool {
        let step = serde_json::from_value(json!({"of": of, "do": fault, "by": "1h"})).unwrap();
        self.proxy.inject_watch_fault(&step, "toys", 7, fault)
    }

    /// The faults that have fired since the last call.
    fn fired(&self) -> Vec<String> {
        let told = std::mem::take(&mut *self.told.lock().unwrap());
        told.into_iter()
            .filter_map(|event| if let Event::Fault { what, .. } = event { Some(what) } else { None })
            .collect()
    }
}

fn parse(answer: &Answer) -> Value {
    serde_json::from_slice(&answer.2).unwrap()
}

fn version(answer: &Answer) -> String {
    parse(answer)["metadata"]["resourceVersion"].as_str().unwrap().to_owned()
}

async fn is_silent(future: impl Future) -> bool {
    tokio::time::timeout(SILENCE, future).await.is_err()
}

async fn next_event(watch: &mut Body) -> Value {
    serde_json::from_slice(&watch.frame().await.unwrap().unwrap().into_data().unwrap()).unwrap()
}

async fn assert_changes_nothing(rig: &Rig) {
    let created = rig.apply(&rig.proxied, "a", &"large ".repeat(50_000)).await;
    assert_eq!((created.0, &rig.apply(&rig.direct, "a", &"large ".repeat(50_000)).await.2), (201, &created.2));
    rig.apply(&rig.proxied, "b", "1").await;
    let now = version(&rig.apply(&rig.proxied, "c", "1").await);
    for media in [JSON, PROTOBUF] {
        assert_eq!(rig.same("/a", media).await.1, media);
        assert_eq!(rig.same("/missing", media).await.0, 404);
        assert_eq!(rig.same(&format!("?resourceVersion={now}&resourceVersionMatch=Exact"), media).await.0, 200);
        let changes =
            rig.same(&format!("?watch=1&timeoutSeconds=1&resourceVersion={}", version(&created)), media).await;
        assert!(changes.1.starts_with(media) && !changes.2.is_empty());
    }
    // A protobuf body goes through as well.
    let stored = rig.get(&rig.direct, "/b", PROTOBUF).await.2;
    assert_eq!(
        rig.ask(&rig.proxied, "PUT", "/b", PROTOBUF, &stored).await,
        rig.ask(&rig.direct, "PUT", "/b", PROTOBUF, &stored).await
    );

    let (mut query, mut names) = (format!("resourceVersion={now}&resourceVersionMatch=Exact"), Vec::new());
    while !query.is_empty() {
        let page = parse(&rig.same(&format!("?labelSelector=ours&limit=1&{query}"), JSON).await);
        names.extend(page["items"].as_array().unwrap().iter().map(|item| item["metadata"]["name"].clone()));
        query = page["metadata"]["continue"].as_str().map(|token| format!("continue={token}")).unwrap_or_default();
    }
    assert_eq!(names, ["a", "b", "c"]);

    let streaming =
        "timeoutSeconds=2&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&fieldSelector=metadata.name%3Da";
    assert_eq!(rig.same_events(streaming).await, ["ADDED", "BOOKMARK"]);
}

/// This client has no ordinary list to fall back to.
async fn assert_a_streaming_list_fills_a_cache_with_the_present(rig: &Rig) {
    let old = version(&rig.apply(&rig.direct, "b", "7").await);
    rig.apply(&rig.direct, "b", "8").await;
    rig.proxy.show_older("configmaps", old.parse().unwrap(), 7);
    for client in [&rig.direct, &rig.proxied] {
        let streaming = watcher::Config::default().streaming_lists().fields("metadata.name=b");
        let events = watcher(Api::<ConfigMap>::namespaced(client.clone(), &rig.namespace), streaming);
        let events = events.map(Result::unwrap).take_while(|event| ready(!matches!(event, watcher::Event::InitDone)));
        let events: Vec<_> = events.collect().await;
        let Some(watcher::Event::InitApply(map)) = events.last() else { panic!("{events:?}") };
        assert_eq!(json!(map.data), json!({"a": "8"}));
    }
    assert!(!rig.proxy.takes_older_view("configmaps"));
    assert_eq!(rig.proxy.heal(), ["show an older view"]);
}

async fn assert_exec_goes_through(rig: &Rig) {
    let spec = json!({"containers": [{"name": "main", "image": "shell", "args": ["sleep 1000"]}]});
    rig.cluster
        .apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "shell"}, "spec": spec}), &rig.namespace)
        .await
        .unwrap();
    let pods = Api::<Pod>::namespaced(rig.cluster.client(), &rig.namespace);
    kube::runtime::wait::await_condition(pods, "shell", kube::runtime::conditions::is_pod_running()).await.unwrap();
    let exec = async |client: &Client, proxied: bool| {
        let (pods, mut output) = (Api::<Pod>::namespaced(client.clone(), &rig.namespace), String::new());
        let parameters = AttachParams::default().stdin(true).stderr(false);
        let mut process =
            pods.exec("shell", ["sh", "-c", "read -r word; echo $word; seq 50000; exit 3"], &parameters).await.unwrap();
        assert_eq!(rig.proxy.longest_exec() > Duration::ZERO, proxied);
        let mut input = process.stdin().unwrap();
        input.write_all(b"hello\n").await.unwrap();
        process.stdout().unwrap().read_to_string(&mut output).await.unwrap();
        (output, process.take_status().unwrap().await.unwrap().message)
    };
    let direct = exec(&rig.direct, false).await;
    assert!(
        direct.0.starts_with("hello\n1\n")
            && direct.0.ends_with("\n50000\n")
            && direct.1.as_ref().unwrap().ends_with('3')
    );
    assert_eq!(exec(&rig.proxied, true).await, direct);
    let ended = until("the exec to end", TIMEOUT, || async {
        let running = rig.proxy.longest_exec();
        Ok::<_, cluster::Error>(if running.is_zero() {
            Attempt::Done(())
        } else {
            Attempt::Waiting(format!("{running:?}"))
        })
    });
    ended.await.unwrap();
}

async fn assert_requests_fail(rig: &Rig) {
    rig.arm(json!({"do": "error", "verb": "read", "name": "b*", "nth": 2}));
    let mut codes = Vec::new();
    for name in ["/a", "/b", "/b", "/b"] {
        codes.push(rig.get(&rig.proxied, name, JSON).await.0);
    }
    assert_eq!(
        (codes, rig.fired()),
        (vec![200, 200, 500, 200], vec!["fail `get configmaps b` with status 500".to_owned()])
    );

    rig.arm(json!({"do": "throttle"}));
    let refused = rig.send(&rig.proxied, "DELETE", "/b", JSON, b"").await.unwrap();
    // With this header, client-go would keep the error from the operator.
    assert_eq!((refused.status().as_u16(), refused.headers().get("retry-after")), (429, None));
    rig.arm(json!({"do": "throttle"}));
    let maps = Api::<ConfigMap>::namespaced(rig.retrying.clone(), &rig.namespace);
    let error = maps.delete("b", &Default::default()).await.unwrap_err();
    assert!(matches!(&error, kube::Error::Api(status) if status.code == 429), "{error}");
    assert_eq!(parse(&rig.get(&rig.direct, "/b", JSON).await)["data"]["a"], "1");

    // A write that names no version cannot conflict, and the one that does meets the API server's own refusal.
    rig.arm(json!({"do": "conflict"}));
    let before = rig.apply(&rig.proxied, "b", "3").await;
    assert_eq!((before.0, rig.ask(&rig.proxied, "PUT", "/b", JSON, &before.2).await.0), (200, 409));
    let after = rig.get(&rig.direct, "/b", JSON).await;
    assert!(version(&after) != version(&before) && parse(&after)["metadata"]["annotations"].is_null());

    rig.arm(json!({"do": "no-answer", "verb": "delete"}));
    rig.send(&rig.proxied, "DELETE", "/c", JSON, b"").await.unwrap_err();
    assert_eq!(rig.get(&rig.direct, "/c", JSON).await.0, 404);

    rig.arm(json!({"do": "stall"}));
    rig.apply(&rig.proxied, "b", "4").await;
    assert!(is_silent(rig.get(&rig.proxied, "/b", JSON)).await);
    assert_eq!((rig.proxy.heal(), rig.get(&rig.proxied, "/b", JSON).await.0, rig.fired().len()), (vec![], 200, 5));

    rig.arm(json!({"do": "kill", "resource": "pods"}));
    assert_eq!(rig.proxy.heal(), ["kill the operator after the next `write pods`"]);
}

async fn assert_watches_suffer(rig: &Rig) {
    let old = version(&rig.apply(&rig.direct, "b", "5").await);
    let mut watch = rig.watch(&old).await;
    // A kind that it watches and never creates is none of its workloads.
    let sets = http::Request::get("/apis/apps/v1/statefulsets?watch=1").body(Body::empty()).unwrap();
    rig.proxied.send(sets).await.unwrap();
    assert!(
        !rig.inject_watch_fault("workloads", "delay")
            && !rig.inject_watch_fault("pods", "delay")
            && rig.inject_watch_fault("children", "delay")
    );
    let new = version(&rig.apply(&rig.direct, "b", "6").await);
    assert!(is_silent(watch.frame()).await && rig.proxy.lag() == Duration::from_secs(3600));
    until("the delay", TIMEOUT, || async {
        Ok::<_, cluster::Error>(if rig.fired() == ["delay"] {
            Attempt::Done(())
        } else {
            Attempt::Waiting(String::new())
        })
    })
    .await
    .unwrap();
    rig.proxy.heal();
    assert_eq!(next_event(&mut watch).await["object"]["data"]["a"], "6");

    assert!(rig.inject_watch_fault("configmaps", "cut"));
    let mut resumed = std::pin::pin!(rig.watch(&new));
    assert!(watch.frame().await.unwrap().is_err() && is_silent(&mut resumed).await);
    assert!(rig.inject_watch_fault("configmaps", "expire"));
    // A client that left before it read the answer gets that again, until it has listed.
    drop(resumed.await);
    assert_eq!(next_event(&mut rig.watch(&new).await).await["object"]["code"], 410);
    rig.get(&rig.proxied, "", JSON).await;
    assert!(is_silent(rig.watch(&new).await.frame()).await);
    assert_eq!((rig.proxy.heal(), rig.fired()), (vec![], vec!["cut".to_owned(), "expire".to_owned()]));

    // Only a list that allows any version is shown an older one, and its watch then lags too.
    rig.proxy.show_older("configmaps", old.parse().unwrap(), 7);
    let value = async |query: &str| {
        parse(&rig.get(&rig.proxied, &format!("?fieldSelector=metadata.name%3Db{query}"), JSON).await)["items"][0]["data"]["a"].clone()
    };
    assert_eq!((value("").await, rig.proxy.takes_older_view("configmaps")), ("6".into(), false));
    assert_eq!((value("&resourceVersion=0").await, rig.proxy.takes_older_view("configmaps")), ("5".into(), true));
    let mut watch = rig.watch(&old).await;
    assert!(is_silent(watch.frame()).await && rig.proxy.heal().is_empty());
    assert_eq!(next_event(&mut watch).await["object"]["data"]["a"], "6");
}

async fn assert_an_election_shows(rig: &Rig) {
    assert!(rig.proxy.works_without_lease("configmaps") && !rig.proxy.works_without_lease("pods"));
    let lock = json!({"metadata": {"name": "lock", "annotations": {Object::LEADER_RECORD: "{}"}}});
    assert_eq!(rig.ask(&rig.proxied, "POST", "", JSON, lock.to_string().as_bytes()).await.0, 201);
    assert!(!rig.proxy.works_without_lease("configmaps"));
}

#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread")]
async fn it_changes_nothing_but_what_a_fault_asks_for() {
    let node = serde_json::from_value(json!({"images": [{"match": "shell", "command": ["sh", "-c"]}]})).unwrap();
    let rig = Rig::start(&Request { node, ..Request::default() }).await;
    let all = async {
        assert_eq!(rig.get(&rig.stranger, "", JSON).await.0, 401);
        let secrets = http::Request::get("/api/v1/secrets").body(Body::empty()).unwrap();
        assert_eq!(rig.proxied.send(secrets).await.unwrap().status(), 403);
        assert_changes_nothing(&rig).await;
        assert_exec_goes_through(&rig).await;
        assert_eq!(rig.fired(), [""; 0]);
        assert_requests_fail(&rig).await;
        assert_watches_suffer(&rig).await;
        assert_a_streaming_list_fills_a_cache_with_the_present(&rig).await;
        assert_an_election_shows(&rig).await;
    };
    tokio::time::timeout(TIMEOUT, all).await.unwrap();
}

/// There the API server has a watch cache, which the local cluster's lacks.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a running kind cluster"]
async fn on_a_running_kind_cluster_streaming_lists_go_through() {
    let context = Some(std::env::var("SHAKEDOWN_CONTEXT").expect("this test needs SHAKEDOWN_CONTEXT"));
    let rig = Rig::start(&Request { kind: Kind::Kind, context, ..Request::default() }).await;
    assert_changes_nothing(&rig).await;
    rig.cluster.stop().await.unwrap();
}
