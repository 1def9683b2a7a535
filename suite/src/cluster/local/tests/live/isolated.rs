//! What only an isolated cluster has. etcd stands in for a web server, since the tests have it anyway.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;
use crate::programs::{self, Tool};

#[tokio::test]
#[ignore = "needs user namespaces"]
async fn an_isolated_cluster_is_an_ordinary_one_with_no_way_out() {
    let kubectl = programs::tool(Tool::Kubectl).await.unwrap();
    let mut request = request(true);
    request.node.images.extend([server_image().await, image(json!({"match": "kubectl", "command": [kubectl]}))]);
    let cluster = TestCluster::start(&request).await;
    cluster.apply("v1", "Pod", "client", json!({"spec": {"containers": [shell("main", IDLE, json!({}))]}})).await;
    cluster.ready("client").await;
    tokio::join!(
        services_and_names_lead_to_pods(&cluster),
        webhooks_are_called_through_their_service(&cluster),
        pods_and_commands_have_an_identity(&cluster, &kubectl),
        the_machine_is_out_of_reach(&cluster),
    );
}

/// A script that prints the answer to `GET /version`.
fn get(host: &str, port: u16) -> String {
    format!(r#"bash -c 'exec 3<>/dev/tcp/{host}/{port} && printf "GET /version HTTP/1.0\r\n\r\n" >&3 && cat <&3'"#)
}

async fn services_and_names_lead_to_pods(cluster: &TestCluster) {
    let selector = json!({"app": "web"});
    cluster
        .apply(
            "v1",
            "Service",
            "web",
            json!({"spec": {"selector": selector, "ports": [{"port": 80, "targetPort": 2379}]}}),
        )
        .await;
    cluster.apply("v1", "Service", "peers", json!({"spec": {"selector": selector, "clusterIP": "None"}})).await;
    let refused = async || cluster.exec("client", &get("web", 80), b"").await.errors.contains("refused").then_some(());
    eventually("a refusal while there is no endpoint", refused).await;

    for name in ["web-0", "web-1"] {
        let spec = json!({"hostname": name, "subdomain": "peers", "containers": [server("http://0.0.0.0:2379", &[])]});
        cluster.apply("v1", "Pod", name, json!({"metadata": {"labels": selector}, "spec": spec})).await;
    }
    let address = cluster.ready("web-1").await["status"]["podIP"].as_str().unwrap().to_owned();
    for (host, port) in [("web", 80), ("web-0.peers", 2379), ("web-1.peers.default.svc.cluster.local", 2379)] {
        let answer = async || cluster.exec("client", &get(host, port), b"").await.output;
        eventually(host, async || answer().await.contains("etcdserver").then_some(())).await;
    }
    assert!(cluster.output("client", "getent hosts web-1.peers").await.starts_with(&address));
    assert_eq!(cluster.output("web-1", "cat /proc/sys/kernel/hostname").await, "web-1");

    let outcome =
        cluster.local.command(Path::new("sh"), None).args(["-c", &get("web.default", 80)]).output().await.unwrap();
    assert!(String::from_utf8_lossy(&outcome.stdout).contains("etcdserver"), "{outcome:?}");
}

async fn webhooks_are_called_through_their_service(cluster: &TestCluster) {
    let tls = rcgen::generate_simple_self_signed(["hook.default.svc".to_owned()]).unwrap();
    let files = json!({"crt": tls.cert.pem(), "key": tls.signing_key.serialize_pem()});
    cluster.apply("v1", "Secret", "hook", json!({"stringData": files})).await;
    let mut container = server("https://0.0.0.0:2379", &["--cert-file=/tmp/hook/crt", "--key-file=/tmp/hook/key"]);
    container["volumeMounts"] = json!([{"name": "tls", "mountPath": "/tmp/hook"}]);
    let spec = json!({"containers": [container], "volumes": [{"name": "tls", "secret": {"secretName": "hook"}}]});
    cluster.apply("v1", "Pod", "hook", json!({"metadata": {"labels": {"app": "hook"}}, "spec": spec})).await;
    let ports = json!([{"port": 443, "targetPort": 2379}]);
    cluster.apply("v1", "Service", "hook", json!({"spec": {"selector": {"app": "hook"}, "ports": ports}})).await;
    cluster.apply("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "hook", json!({"webhooks": [{
        "name": "hook.example.org", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["limitranges"]}],
        "clientConfig": {
            "service": {"namespace": "default", "name": "hook", "path": "/validate"},
            "caBundle": BASE64_STANDARD.encode(tls.cert.pem()),
        },
    }]})).await;

    // The server has no such path, and only the server can say so.
    let ranges = cluster.api("v1", "LimitRange").await;
    let range = serde_json::from_value(json!({"metadata": {"generateName": "range-"}})).unwrap();
    let verdict = async || ranges.create(&Default::default(), &range).await.err().map(|error| error.to_string());
    eventually("the hook's 404", async || verdict().await.filter(|it| it.contains("could not find the requested")))
        .await;
}

async fn pods_and_commands_have_an_identity(cluster: &TestCluster, kubectl: &Path) {
    let whoami = ["auth", "whoami", "--output=jsonpath={.status.userInfo.username}"];
    let spec =
        json!({"restartPolicy": "OnFailure", "containers": [{"name": "main", "image": "kubectl", "args": whoami}]});
    cluster.apply("v1", "Pod", "caller", json!({"spec": spec})).await;
    cluster.pod("caller", "succeeded", |pod| pod["status"]["phase"] == "Succeeded").await;
    let user = "system:serviceaccount:default:default";
    assert_eq!(cluster.pods.logs("caller", &Default::default()).await.unwrap(), user);

    let identity = tempfile::tempdir().unwrap();
    for file in ["token", "ca.crt", "namespace"] {
        let text = cluster.output("client", &format!("cat /var/run/secrets/kubernetes.io/serviceaccount/{file}")).await;
        std::fs::write(identity.path().join(file), text).unwrap();
    }
    let mut command = cluster.local.command(kubectl, Some(identity.path()));
    let outcome = command.env_remove("KUBECONFIG").env("HOME", identity.path()).args(whoami).output().await.unwrap();
    assert_eq!(String::from_utf8_lossy(&outcome.stdout), user, "{outcome:?}");
}

async fn the_machine_is_out_of_reach(cluster: &TestCluster) {
    let outside = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let script = format!("exec 3<>/dev/tcp/127.0.0.1/{}", outside.local_addr().unwrap().port());
    let outcome = cluster.local.command(Path::new("bash"), None).args(["-c", &script]).output().await.unwrap();
    assert!(String::from_utf8_lossy(&outcome.stderr).contains("refused"), "{outcome:?}");
    assert_eq!(cluster.output("client", "tail -n +2 /proc/net/route | wc -l").await, "2", "only pods and Services");

    let name = format!("shakedown-test-{}", fastrand::u64(..));
    cluster.output("client", &format!("touch /{name} /tmp/{name}")).await;
    assert!(!Path::new("/").join(&name).exists() && !Path::new("/tmp").join(&name).exists());
}
