//! What is decided, or refused, before any cluster starts.

use rstest::rstest;

use super::super::object::{kind, name};
use super::super::start_method::StartMethod;
use super::*;
use crate::profile::NodePlan;

fn every_way() -> Value {
    let mut spec = deployed("namespace", json!([]));
    json_patch::merge(&mut spec, &json!({"run": {"command": ["sh"]}, "installed": {"namespace": "n", "pods": "a=b"}}));
    spec
}

#[rstest]
#[case(Kind::Local, json!({}), "run")]
#[case(Kind::Local, json!({"run": null}), "deploy")]
#[case(Kind::Kind, json!({}), "deploy")]
#[case(Kind::Kind, json!({"deploy": null}), "run")]
#[case(Kind::Existing, json!({}), "installed")]
#[case(Kind::Existing, json!({"installed": null}), "run")]
#[case(Kind::Existing, json!({"installed": null, "run": {"webhooks": {}}}), "deploy")]
#[tokio::test]
async fn each_cluster_has_its_preferred_way(#[case] cluster: Kind, #[case] changes: Value, #[case] wanted: &str) {
    let mut spec = every_way();
    json_patch::merge(&mut spec, &changes);
    let plan = load(spec, cluster).await.unwrap();
    let method = match plan.method {
        StartMethod::Run(_) => "run",
        StartMethod::Deploy { .. } => "deploy",
        StartMethod::Installed { .. } => "installed",
    };
    assert_eq!(method, wanted);
    assert_eq!(plan.needs_isolation, (cluster, method) == (Kind::Local, "deploy"));
    assert_eq!(plan.confined(), method != "installed");
}

#[rstest]
#[case(Kind::Local, json!({}), "nothing says how to start")]
#[case(Kind::Local, json!({"run": {"command": []}}), "is empty")]
#[case(Kind::Local, json!({"run": {"command": ["bin/absent"]}}), "bin/absent does not exist")]
#[case(Kind::Local, json!({"run": {"command": ["sh", "${{ prot }}"]}}), "did you mean `port`")]
#[case(Kind::Local, json!({"run": {"command": ["sh"], "rbac": ["crd.yaml"]}}), "holds no role")]
#[case(Kind::Local, json!({"crds": ["webhook.yaml"]}), "holds no CustomResourceDefinition")]
#[case(Kind::Local, json!({"installed": {"namespace": "n", "pods": "a=b"}}), "a local cluster is new")]
#[case(Kind::Existing, json!({"run": {"command": ["sh"]}}), "no cluster-wide permissions")]
#[case(Kind::Kind, json!({"deploy": {}}), "exactly one of")]
#[case(Kind::Kind, json!({"deploy": {"helm": {"chart": "chart"}}}), "give an image")]
#[case(Kind::Kind, json!({"deploy": {"manifests": ["webhook.yaml"]}}), "holds no Deployment")]
#[case(Kind::Kind, deployed("cluster", json!([{"name": "toy:dve"}])), "did you mean `toy:dev`")]
#[case(Kind::Existing, deployed("cluster", json!([{"name": "toy:dev", "dockerfile": "Dockerfile"}])), "built here")]
#[tokio::test]
async fn mistakes_are_refused(#[case] cluster: Kind, #[case] spec: Value, #[case] phrase: &str) {
    let error = load(spec, cluster).await.err().expect("it was accepted").to_string();
    assert!(error.contains(phrase) && error.contains("cure: "), "{error}");
}

#[tokio::test]
async fn a_value_can_switch_a_path_off() {
    for (replicas, wanted) in [(1, true), (2, false)] {
        let crds = format!("${{{{ values.replicas == {replicas} ? 'crd.yaml' : '' }}}}");
        let plan = load(json!({"crds": [crds], "run": {"command": ["sh"]}}), Kind::Local).await.unwrap();
        assert_eq!(!plan.crds.is_empty(), wanted);
    }
}

#[tokio::test]
async fn a_program_for_another_system_is_not_put_into_an_image() {
    let program = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&program, [0xcf, 0xfa, 0xed, 0xfe]).unwrap();
    let images = json!([{"name": "toy:dev", "dockerfile": "Dockerfile", "files": [program.path()]}]);
    let mut spec = deployed("cluster", images);
    let error = load(spec.clone(), Kind::Kind).await.err().unwrap();
    assert!(error.to_string().contains("is a program for macOS"), "{error}");
    spec["run"] = json!({"command": ["sh"]});
    assert!(!load(spec.clone(), Kind::Kind).await.unwrap().is_deployed());
    std::fs::write(&program, "\x7fELF").unwrap();
    assert!(load(spec, Kind::Kind).await.unwrap().is_deployed());
}

#[tokio::test]
async fn an_operator_is_never_simulated() {
    let plan = load(deployed("cluster", json!([])), Kind::Local).await.unwrap();
    assert!(plan.check_node(&NodePlan::default()).unwrap_err().to_string().contains("toy:dev would be simulated"));
    plan.check_node(&serde_json::from_value(json!({"images": [{"match": "toy:*", "command": ["sh"]}]})).unwrap())
        .unwrap();
}

#[tokio::test]
async fn a_reproducer_gets_the_deployment_even_if_the_command_was_run() {
    let plan = load(every_way(), Kind::Local).await.unwrap();
    assert_eq!(plan.crds.iter().map(name).collect::<Vec<_>>(), ["toys.toy.test"]);
    let objects = plan.manifests(&discovery(), &vars(json!({})), "case").await.unwrap();
    let kinds: Vec<_> = objects.iter().map(kind).collect();
    assert_eq!(kinds, ["Issuer", "Certificate", "Service", "ValidatingWebhookConfiguration", "Deployment"]);
    assert_eq!(objects[4]["metadata"]["namespace"], "case");
}

#[rstest]
#[case("namespace", &["ClusterRoleBinding wide-case-cluster-scoped -", "RoleBinding wide-case-namespaced case"])]
#[case("cluster", &["ClusterRoleBinding wide -"])]
#[tokio::test]
async fn a_reproducer_keeps_the_operator_to_its_scope(#[case] scope: &str, #[case] wanted: &[&str]) {
    let object = |kind: &str, mut rest: Value| {
        let version = if kind == "Deployment" { "apps/v1" } else { "rbac.authorization.k8s.io/v1" };
        json_patch::merge(&mut rest, &json!({"apiVersion": version, "kind": kind, "metadata": {"name": "wide"}}));
        rest
    };
    let items = [
        object("ClusterRole", json!({"rules": [{"apiGroups": [""], "resources": ["pods", "nodes"], "verbs": ["*"]}]})),
        object("ClusterRoleBinding", json!({"roleRef": {"kind": "ClusterRole", "name": "wide"}})),
        object("Deployment", json!({"spec": {"template": {"spec": {"containers": [{"image": "toy"}]}}}})),
    ];
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("all.yaml");
    std::fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()).unwrap();
    let plan = load(json!({"scope": scope, "deploy": {"manifests": [file]}}), Kind::Kind).await.unwrap();
    let objects = plan.manifests(&discovery(), &vars(json!({})), "case").await.unwrap();

    let words =
        |it: &Value| format!("{} {} {}", kind(it), name(it), it["metadata"]["namespace"].as_str().unwrap_or("-"));
    let mut bindings: Vec<_> = objects.iter().filter(|it| kind(it).ends_with("Binding")).map(words).collect();
    bindings.sort();
    assert_eq!(bindings, wanted);
    let kept = objects.iter().find(|it| kind(it) == "ClusterRole" && name(it).ends_with("cluster-scoped"));
    let reads_nodes = json!([{"verbs": ["get", "list", "watch"], "apiGroups": [""], "resources": ["nodes"]}]);
    assert_eq!(kept.map(|role| &role["rules"]), (scope == "namespace").then_some(&reads_nodes));
}
