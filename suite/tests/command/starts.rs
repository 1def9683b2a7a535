//! The ways to start an operator, and a cluster that is somebody else's.

use std::process::Command;

use rstest::rstest;

use crate::faults::{assert_api_faults_fired, with_api_faults};
use crate::shakedown::{Place, Ran, project, required};

/// The reference profile with `deploy` as its only way.
fn deploying(source: &str) -> Place {
    let place = Place::with_reference();
    let profile = place.read("profile.yaml");
    let run = &profile[profile.find("  run: &run\n").unwrap()..profile.find("  deploy: &deploy\n").unwrap()];
    place.edit("profile.yaml", "run: *run, ", "");
    place.edit("profile.yaml", run, "").edit("profile.yaml", "manifests: [rbac.yaml, deployment.yaml]", source);
    let image = "    - {match: \"shakedown-reference-operator:*\", command: [shakedown-reference-operator]}\n";
    place.edit("profile.yaml", "resources:", &format!("{image}resources:"));
    place
}

/// The fourth way, a command, is that of the `conformance` test.
#[rstest]
#[case::manifests("manifests: [rbac.yaml, deployment.yaml]")]
#[case::kustomize("kustomize: kustomize")]
#[case::helm("helm: {chart: chart, values: {defect: \"${{ values.defect }}\"}}")]
#[ignore = "needs user namespaces"]
fn a_deployed_operator_passes(#[case] source: &str) {
    let place = deploying(source);
    let run = ["run", "scale-down-up", "api-faults.yaml", "--profile=profile.yaml", "--evidence=all"];
    with_api_faults(&place).run(&run).exits(0).says(&["2 passed"]);
    assert_api_faults_fired(&place);
}

/// They have the names and labels of what the case makes.
const FOREIGN: &str = "
apiVersion: v1
kind: Namespace
metadata: {name: foreign}
---
apiVersion: reference.shakedown.test/v1
kind: ValkeyCluster
metadata: {name: demo, namespace: foreign}
spec: {image: none, leaders: [{replicas: 1}]}
---
apiVersion: v1
kind: Secret
metadata: {name: demo-auth, namespace: foreign, labels: {reference.shakedown.test/group: rep0}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: shakedown-reference-operator}
";

#[test]
#[ignore = "needs a running kind cluster"]
fn kind_as_an_existing_cluster_keeps_what_is_not_ours() {
    let (place, name) = (Place::new(), required("SHAKEDOWN_CONTEXT"));
    let context = format!("kind-{name}");
    let kubeconfig = Ran::of(Command::new("kind").args(["get", "kubeconfig", "--name", &name])).exits(0).stdout;
    let kubeconfig = kubeconfig.replace(&format!("current-context: {context}"), "current-context: elsewhere");
    place.write("kubeconfig", &kubeconfig).write("foreign.yaml", FOREIGN);
    let kubectl = |arguments: &[&str]| {
        let mut command = Command::new("kubectl");
        command.current_dir(place.path("")).args(["--kubeconfig", "kubeconfig", "--context", &context]);
        Ran::of(command.args(arguments)).exits(0).stdout
    };
    let crd = project("manifests/reference/crd.yaml").display().to_string();
    kubectl(&["apply", "--filename", &crd]);
    kubectl(&["wait", "--for", "condition=Established", "--filename", &crd]);
    kubectl(&["apply", "--filename", "foreign.yaml"]);
    let foreign = || {
        kubectl(&["get", "--filename", "foreign.yaml", "--filename", &crd, "--output", "yaml"])
            + &kubectl(&["get", "statefulsets,pods,services", "--namespace", "foreign", "--output", "name"])
    };
    let (before, namespaces) = (foreign(), kubectl(&["get", "namespaces", "--output", "name"]));

    let mut command =
        place.on_kind(&["run", "delete-workloads", "scale-down-up", "--cluster", "existing", "--context", &context]);
    let ran = Ran::of(command.env("KUBECONFIG", place.path("kubeconfig")));
    let (after, left) = (foreign(), kubectl(&["get", "namespaces", "--output", "name"]));
    kubectl(&["delete", "--filename", "foreign.yaml"]);

    ran.exits(0).says(&["2 passed", "existing cluster"]);
    assert_eq!(after, before);
    assert!(left.lines().all(|name| namespaces.lines().any(|old| old == name)), "left behind: {left}");
    assert_eq!(place.read("kubeconfig"), kubeconfig);
}
