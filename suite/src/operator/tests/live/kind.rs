//! One kind cluster, used as our own, reused by name, and used as an existing one.

use indicatif::MultiProgress;
use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::Api;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use tokio::process::Command;

use super::*;
use crate::cluster::{self, Actor, Request};
use crate::process;

const CONTEXT: &str = "SHAKEDOWN_TEST_CONTEXT";

async fn start(kind: Kind, context: Option<&str>, crds: Vec<Value>) -> Cluster {
    let kind_image = std::env::var("SHAKEDOWN_KIND_IMAGE").ok().filter(|_| context.is_none());
    let request = Request { kind, context: context.map(str::to_owned), kind_image, crds, ..Request::default() };
    Cluster::start(&request, &MultiProgress::new()).await.unwrap_or_else(|error| panic!("{error}"))
}

async fn run(program: &str, arguments: &[&str]) -> String {
    let mut command = Command::new(program);
    command.args(arguments);
    process::output(command, None).await.unwrap()
}

/// The base of the toy's image comes from `SHAKEDOWN_TEST_BASE_IMAGE`.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker and kind"]
async fn kind_as_our_own_reused_and_existing() {
    let base: Value = std::env::var("SHAKEDOWN_TEST_BASE_IMAGE").map(|image| ("BASE", image)).into_iter().collect();
    let images = json!([{"name": "toy:dev", "dockerfile": "Dockerfile", "files": [this_binary()], "args": base}]);
    let confined = load(deployed("namespace", images.clone()), Kind::Kind).await.unwrap();
    let wide = load(deployed("cluster", images), Kind::Kind).await.unwrap();
    let cluster = start(Kind::Kind, None, confined.crds.clone()).await;
    let name = format!("shakedown-{}", cluster.objects.run);
    tokio::try_join!(confined.prepare(&cluster), wide.prepare(&cluster)).unwrap();

    copies_run_side_by_side(&cluster, &confined).await;
    tokio::join!(
        assert_start_fails(&cluster, &confined, json!({"image": "Not An Image"}), &["cannot be pulled"]),
        assert_start_fails(&cluster, &confined, json!({"address": "x"}), &["status 101", "the toy cannot listen"]),
        assert_start_fails(&cluster, &confined, json!({"replicas": "x"}), &["rejected Deployment", "replicas"]),
        assert_start_fails(&cluster, &confined, json!({"secret": "absent"}), &["\"absent\" not found"]),
    );
    for _ in 0..2 {
        let case = Case::start(&cluster, &wide, json!({})).await.unwrap();
        case.assert_webhook_works(&cluster).await;
        case.assert_quiet_stop().await;
        assert!(pods(&cluster, "toy-system").await.is_empty());
    }

    let reused = start(Kind::Kind, Some(&name), confined.crds.clone()).await;
    assert!(reused.facts.audited && !reused.throwaway());
    reused.stop().await.unwrap();

    let installed = Case::start(&cluster, &confined, json!({})).await.unwrap();
    let mut guest = Command::new(this_binary());
    guest.args(["--exact", "operator::tests::live::kind::guest", "--ignored", "--nocapture"]);
    guest.env("KUBECONFIG", cluster.kubeconfig()).env(CONTEXT, format!("kind-{name} {}", installed.namespace));
    assert!(process::output(guest, None).await.unwrap_or_else(|error| panic!("{error}")).contains("1 passed"));

    assert_eq!(cluster.stop().await.unwrap(), None);
    assert!(!run("kind", &["get", "clusters"]).await.contains(&name));
    drop((confined, wide));
    assert_eq!(run("docker", &["images", "--quiet", "toy:shakedown-*"]).await, "");
}

async fn pods(cluster: &Cluster, namespace: &str) -> Vec<Pod> {
    Api::namespaced(cluster.client(), namespace).list(&ListParams::default()).await.unwrap().items
}

async fn copies_run_side_by_side(cluster: &Cluster, plan: &Plan) {
    let (one, mut two) =
        tokio::try_join!(Case::start(cluster, plan, json!({})), Case::start(cluster, plan, json!({}))).unwrap();
    tokio::join!(one.assert_webhook_works(cluster), two.assert_webhook_works(cluster));
    two.assert_crash_is_reported(cluster).await;
    two.running.stop().await.unwrap();
    cluster.objects.release(&two.namespace, !cluster.throwaway()).await.unwrap();

    let (namespace, mut deletions) = (one.namespace.clone(), cluster.deletions(&one.namespace));
    let pod = pods(cluster, &namespace).await.remove(0);
    one.assert_quiet_stop().await;
    cluster.flush_audit_log().await.unwrap();
    let first = deletions.try_recv().unwrap();
    assert_eq!((first.resource.as_str(), first.actor, first.uid.is_some()), ("deployments", Actor::Shakedown, true));
    let collected = async {
        while deletions.recv().await.is_some_and(|d| (d.actor, &d.uid) != (Actor::Kubernetes, &pod.metadata.uid)) {}
    };
    tokio::time::timeout(TIMEOUT, collected).await.unwrap();
    assert!(!deletions.is_closed());
}

/// A process of its own, because the user's kubeconfig is named by the environment.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "part of the kind test"]
async fn guest() {
    let Ok(setting) = std::env::var(CONTEXT) else { return };
    let (context, theirs) = setting.split_once(' ').unwrap();
    let toys = load(script("exit"), Kind::Existing).await.unwrap().crds.remove(0);
    let games: Value = serde_json::from_str(&toys.to_string().replace("toys", "games").replace("Toy", "Game")).unwrap();
    let existing = || start(Kind::Existing, Some(context), vec![toys.clone(), games.clone()]);

    // The CRD of toys becomes one that somebody installed by hand.
    let observer = start(Kind::Existing, Some(context), vec![]).await;
    let client = observer.client();
    let mut watched = Vec::new();
    let deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "toy"}});
    for object in [&toys, &deployment, &games] {
        watched.push(observer.objects.locate(object, theirs).await.unwrap());
    }
    let unlabel = Patch::Merge(json!({"metadata": {"labels": null}}));
    watched[0].api(&client).patch(&watched[0].name, &PatchParams::default(), &unlabel).await.unwrap();
    let state = async || (watched[0].current(&client).await.unwrap(), watched[1].current(&client).await.unwrap());
    let before = state().await;

    let (one, two) = tokio::join!(existing(), existing());
    let clash = one.apply(&deployment, theirs).await.unwrap_err().to_string();
    assert!(clash.contains("belongs to another run"), "{clash}");
    let default = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}});
    assert!(one.apply(&default, "").await.unwrap_err().to_string().contains("Shakedown did not create it"));
    let wide = load(deployed("cluster", json!([])), Kind::Existing).await.unwrap();
    assert!(wide.foreign_resources(&one).await.unwrap().contains("would reconcile Toy"));

    let installed = |pods| load(json!({"installed": {"namespace": theirs, "pods": pods}}), Kind::Existing);
    Case::start(&one, &installed("app=toy").await.unwrap(), json!({})).await.unwrap().assert_quiet_stop().await;
    assert_start_fails(&one, &installed("app=other").await.unwrap(), json!({}), &["no ready pod"]).await;

    let kubectl = crate::programs::tool(crate::programs::Tool::Kubectl).await.unwrap();
    let ask = format!(
        "echo rights: $('{0}' auth can-i delete pods) $('{0}' auth can-i delete pods -n default); sleep 600",
        kubectl.display()
    );
    let case = Case::start(&one, &load(script(&ask), Kind::Existing).await.unwrap(), json!({})).await.unwrap();
    case.logs("rights: yes no").await;

    let mut held = toy("held");
    held["metadata"]["finalizers"] = json!(["toy.test/hold"]);
    let held = one.apply(&held, &case.namespace).await.unwrap();
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": case.namespace}});
    let namespace = one.apply(&namespace, "").await.unwrap();
    held.api(&client).delete("held", &DeleteParams::default()).await.unwrap();
    case.assert_quiet_stop().await;
    let error = one.objects.delete_and_wait(&[namespace], Duration::from_secs(1)).await.unwrap_err().to_string();
    assert!(error.contains(&format!("{held} is held by the finalizer toy.test/hold")), "{error}");
    let release = Patch::Merge(json!({"metadata": {"finalizers": null}}));
    held.api(&client).patch("held", &PatchParams::default(), &release).await.unwrap();

    one.stop().await.unwrap();
    assert!(watched[2].current(&client).await.unwrap().is_some_and(|crd| crd.deletion_timestamp.is_none()));
    let runs = format!("{} in ({},{})", cluster::RUN_LABEL, one.objects.run, two.objects.run);
    drop(two);
    assert!(watched[2].current(&client).await.unwrap().is_none_or(|crd| crd.deletion_timestamp.is_some()));
    let left = Api::<Namespace>::all(client.clone()).list(&ListParams::default().labels(&runs)).await.unwrap();
    assert!(left.iter().all(|namespace| namespace.metadata.deletion_timestamp.is_some()));
    assert_eq!(state().await, before);
    observer.stop().await.unwrap();
}
