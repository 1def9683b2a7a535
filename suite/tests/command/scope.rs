//! An operator with `scope: namespace` cannot leave that namespace, whatever it watches.

use k8s_openapi::api::core::v1::{Namespace, Secret};
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::config::Kubeconfig;
use kube::{Api, Client, Config};
use nix::unistd::Pid;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::kept::Kept;
use crate::shakedown::{Place, Ran};

const DENIED: [&str; 3] = ["the operator was not allowed to list ", " in the whole cluster", "check the spelling"];

fn object<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

#[tokio::test]
async fn cluster_roles_work_in_the_namespace_and_nowhere_else() {
    let place = Place::with_reference();
    place.case("settles", &[]).edit("rbac.yaml", "kind: Role", "kind: ClusterRole");
    place.write("wide.yaml", place.read("profile.yaml"));
    place.edit("wide.yaml", "\"--namespace=${{ namespace }}\", ", "");
    let first = place.run(&["run", "settles.yaml", "--profile=profile.yaml", "--keep"]);
    let after = |words: &str| first.stdout.split_once(words).unwrap().1.lines().next().unwrap().to_owned();
    let (_kept, kubeconfig) = (Kept(Pid::from_raw(after("kill ").parse().unwrap())), after("kubeconfig: "));
    let context = after("--context ");
    first.exits(0);

    let config = Config::from_custom_kubeconfig(Kubeconfig::read_from(&kubeconfig).unwrap(), &Default::default()).await;
    let mut config = config.unwrap();
    config.proxy_url = None;
    let client = Client::try_from(config).unwrap();
    let (create, team) = (Default::default(), "other-team");
    Api::<Namespace>::all(client.clone()).create(&create, &object(json!({"metadata": {"name": team}}))).await.unwrap();
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("reference.shakedown.test", "v1", "ValkeyCluster"));
    let theirs =
        DynamicObject::new("orders", &kind).data(json!({"spec": {"image": "a", "leaders": [{"replicas": 1}]}}));
    Api::namespaced_with(client.clone(), team, &kind).create(&create, &theirs).await.unwrap();

    place.run(&["run", "settles.yaml", "--profile=wide.yaml", "--context", &context]).exits(2).says(&DENIED);
    let as_existing = || {
        let arguments = ["run", "settles.yaml", "--profile=wide.yaml", "--cluster=existing", "--context=shakedown"];
        Ran::of(place.command(&arguments).env("KUBECONFIG", &kubeconfig)).exits(2)
    };
    as_existing().says(&DENIED);

    let lax = json!({
        "metadata": {"name": "lax"}, "subjects": [{"kind": "Group", "name": "system:serviceaccounts"}],
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
    });
    Api::<ClusterRoleBinding>::all(client.clone()).create(&create, &object(lax)).await.unwrap();
    as_existing().says(&["lets the operator's ServiceAccount create valkeyclusters in every namespace"]);

    // The first thing that the operator makes for a resource is its password.
    assert_eq!(Api::<Secret>::namespaced(client, team).list(&Default::default()).await.unwrap().items, []);
}
