//! What a user of the cluster sees of our node.

use std::path::Path;

use kube::api::LogParams;
use rstest::rstest;

use super::*;

#[tokio::test]
async fn the_node_does_what_a_kubelet_does() {
    scenarios(None, false).await;
}

#[tokio::test]
#[ignore = "needs user namespaces"]
async fn an_isolated_cluster_of_the_oldest_version_does_too() {
    scenarios(Some("1.21"), true).await;
}

#[rstest]
#[ignore = "fetches 600 MB"]
#[tokio::test]
async fn every_version_works(
    #[values("1.22", "1.23", "1.24", "1.25", "1.29", "1.30", "1.31", "1.32", "1.33")] version: &str,
) {
    scenarios(Some(version), true).await;
}

/// The scenarios share a cluster, since starting one costs more than all of them.
async fn scenarios(version: Option<&str>, isolated: bool) {
    let mut request =
        Request { kubernetes_version: version.map(str::to_owned), crds: vec![crd()], ..request(isolated) };
    request.node.images.push(server_image().await);
    request.node.images.push(image(json!({"match": "partly", "container": "main", "command": ["sh", "-c"]})));
    let cluster = TestCluster::start(&request).await;
    tokio::join!(
        volumes_outlive_pods(&cluster),
        configuration_reaches_the_process(&cluster),
        exec_carries_streams_and_exit_codes(&cluster),
        probes_share_a_shell_while_its_pod_lasts(&cluster),
        crashes_restart_and_keep_their_log(&cluster),
        a_failed_liveness_probe_restarts(&cluster),
        stopping_is_polite_then_firm(&cluster),
        jobs_finish(&cluster),
        ports_are_forwarded(&cluster, version.is_none()),
        simulated_pods_obey_readiness_gates(&cluster),
        custom_owners_are_collected(&cluster),
        pods_that_shun_each_other_get_a_node_each(&cluster),
        a_mapping_can_be_for_one_container(&cluster),
        lifecycle::scenarios(&cluster, version.is_none()),
    );
    // Apart from those, one of which ends all faults.
    confinement::scenarios(&cluster).await;
    if !isolated {
        lifetime::strangers_are_refused(&cluster).await;
    }
    lifetime::a_lost_control_plane_is_named_and_cleared_away(&cluster).await;
}

fn crd() -> Value {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "things.example.org"},
        "spec": {"group": "example.org", "scope": "Namespaced", "names": {"plural": "things", "kind": "Thing"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}]},
    })
}

async fn volumes_outlive_pods(cluster: &TestCluster) {
    let container = shell(
        "main",
        &format!("echo $HOSTNAME >> /data/starts; {IDLE}"),
        json!({
            "volumeMounts": [{"name": "data", "mountPath": "/data"}],
            "readinessProbe": {"exec": {"command": ["test", "-s", "/data/starts"]}},
        }),
    );
    let sets = cluster
        .apply(
            "apps/v1",
            "StatefulSet",
            "set",
            json!({"spec": {
                "replicas": 2, "serviceName": "set", "selector": {"matchLabels": {"app": "set"}},
                "template": {"metadata": {"labels": {"app": "set"}}, "spec": {"containers": [container]}},
                "volumeClaimTemplates": [{"metadata": {"name": "data"},
                    "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}],
            }}),
        )
        .await;
    let first = cluster.ready("set-1").await;
    cluster.delete("set-1").await;
    assert_ne!(cluster.ready("set-1").await["status"]["podIP"], first["status"]["podIP"]);
    eventually("two starts", async || {
        (cluster.output("set-1", "cat /data/starts").await == "set-1\nset-1").then_some(())
    })
    .await;
    assert_eq!(cluster.output("set-0", "cat /data/starts").await, "set-0");

    let (claims, volumes) =
        (cluster.api("v1", "PersistentVolumeClaim").await, cluster.api("v1", "PersistentVolume").await);
    let volume = claims.get("data-set-1").await.unwrap().data["spec"]["volumeName"].as_str().unwrap().to_owned();
    let folder = volumes.get(&volume).await.unwrap().data["spec"]["hostPath"]["path"].as_str().unwrap().to_owned();
    assert!(Path::new(&folder).join("starts").exists());
    sets.delete("set", &Default::default()).await.unwrap();
    claims.delete("data-set-1", &Default::default()).await.unwrap();
    eventually("the volume gone", async || volumes.get_opt(&volume).await.unwrap().is_none().then_some(())).await;
    assert!(!Path::new(&folder).exists());
}

async fn configuration_reaches_the_process(cluster: &TestCluster) {
    let scratch = json!({"name": "scratch", "mountPath": "/scratch"});
    let main = shell(
        "main",
        IDLE,
        json!({
            "workingDir": "/scratch",
            "envFrom": [{"prefix": "MAP_", "configMapRef": {"name": "settings"}}],
            "env": [
                {"name": "WORD", "valueFrom": {"secretKeyRef": {"name": "word", "key": "word"}}},
                {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
                {"name": "ALL", "value": "$(MAP_size) $(WORD) $(IP)"},
            ],
            "volumeMounts": [
                scratch, {"name": "settings", "mountPath": "/etc/settings"},
                {"name": "word", "mountPath": "/etc/word.txt", "subPath": "word"},
            ],
        }),
    );
    cluster.apply("v1", "ConfigMap", "settings", json!({"data": {"size": "small"}})).await;
    cluster.apply("v1", "Pod", "configured", json!({"spec": {
        "initContainers": [shell("init", "sleep 0.2; echo initialised > /scratch/note", json!({"volumeMounts": [scratch]}))],
        "containers": [main],
        "volumes": [
            {"name": "scratch", "emptyDir": {}}, {"name": "settings", "configMap": {"name": "settings"}},
            {"name": "word", "secret": {"secretName": "word"}},
        ],
    }})).await;
    cluster.failed_mount("configured", "secret \"word\" not found").await;
    cluster.apply("v1", "Secret", "word", json!({"stringData": {"word": "open"}})).await;

    let address = cluster.ready("configured").await["status"]["podIP"].as_str().unwrap().to_owned();
    let output = async |script| cluster.output("configured", script).await;
    assert_eq!(output("echo $ALL ${CARGO_PKG_NAME-unset}").await, format!("small open {address} unset"));
    assert_eq!(output("cat note /etc/settings/size /etc/word.txt").await, "initialised\nsmallopen");
    cluster.apply("v1", "ConfigMap", "settings", json!({"data": {"size": "large"}})).await;
    eventually("the new size", async || (output("cat /etc/settings/size").await == "large").then_some(())).await;

    let token = output("cat /var/run/secrets/kubernetes.io/serviceaccount/token").await;
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": token}});
    let reviews = cluster.api("authentication.k8s.io/v1", "TokenReview").await;
    let review = reviews.create(&Default::default(), &serde_json::from_value(review).unwrap()).await.unwrap();
    assert_eq!(review.data["status"]["user"]["username"], "system:serviceaccount:default:default");
}

async fn exec_carries_streams_and_exit_codes(cluster: &TestCluster) {
    cluster.apply("v1", "Pod", "idle", json!({"spec": {"containers": [shell("main", IDLE, json!({}))]}})).await;
    cluster.ready("idle").await;
    let ran = cluster.exec("idle", "echo out; echo err >&2; exit 3", b"").await;
    assert_eq!((&*ran.output, &*ran.errors), ("out\n", "err\n"));
    assert_eq!(ran.status["details"]["causes"][0]["message"], "3");
    let large = "0123456789".repeat(500_000);
    assert!(cluster.exec("idle", "cat", large.as_bytes()).await.output == large);

    let (running, ()) = tokio::join!(cluster.exec("idle", "touch running; sleep 1000", b""), async {
        eventually("the exec", async || (cluster.output("idle", "ls").await == "running").then_some(())).await;
        cluster.delete("idle").await;
    });
    assert_eq!(running.status["details"]["causes"][0]["message"], "137");
}

async fn probes_share_a_shell_while_its_pod_lasts(cluster: &TestCluster) {
    cluster.apply("v1", "Pod", "asked", json!({"spec": {"containers": [shell("main", IDLE, json!({}))]}})).await;
    cluster.ready("asked").await;
    let place = crate::probe::ContainerRef { pod: "asked".into(), uid: "one".into(), container: "main".into() };
    let shells = crate::probe::Shells::default();
    let parent = async |place| {
        let command = ["sh", "-c", "echo $PPID"].map(String::from);
        shells.run(&cluster.pods, place, &command).await.map(|outcome| outcome.output)
    };
    let first = parent(&place).await;
    assert!(first.is_some() && parent(&place).await == first);
    let (one, other) = tokio::join!(parent(&place), parent(&place));
    assert!(one.is_some() && other.is_some() && one != other);
    let successor = crate::probe::ContainerRef { uid: "two".into(), ..place.clone() };
    assert!(![None, one, other].contains(&parent(&successor).await));
    cluster.delete("asked").await;
    assert_eq!(parent(&place).await, None);
}

async fn crashes_restart_and_keep_their_log(cluster: &TestCluster) {
    let script = format!("test -e /kept/crashed || {{ touch /kept/crashed; echo first; exit 7; }}; seq 3; {IDLE}");
    let container = shell("main", &script, json!({"volumeMounts": [{"name": "kept", "mountPath": "/kept"}]}));
    let spec = json!({"containers": [container], "volumes": [{"name": "kept", "emptyDir": {}}]});
    cluster.apply("v1", "Pod", "crashing", json!({"spec": spec})).await;
    let pod =
        cluster.pod("crashing", "restarted", |pod| pod["status"]["containerStatuses"][0]["restartCount"] == 1).await;
    assert_eq!(pod["status"]["containerStatuses"][0]["lastState"]["terminated"]["exitCode"], 7);

    let log = async |params| cluster.pods.logs("crashing", &params).await.unwrap();
    assert_eq!(log(LogParams { previous: true, ..Default::default() }).await, "first\n");
    let tail = LogParams { tail_lines: Some(2), ..Default::default() };
    eventually("the log's tail", async || (log(tail.clone()).await == "2\n3\n").then_some(())).await;
}

async fn a_failed_liveness_probe_restarts(cluster: &TestCluster) {
    let probe = json!({"livenessProbe": {"exec": {"command": ["false"]}, "periodSeconds": 1, "failureThreshold": 1}});
    cluster.apply("v1", "Pod", "sick", json!({"spec": {"containers": [shell("main", IDLE, probe)]}})).await;
    let cause = |pod: &Value| pod["status"]["containerStatuses"][0]["lastState"]["terminated"]["message"].clone();
    cluster.pod("sick", "restarted", |pod| cause(pod) == "the liveness probe failed").await;
}

async fn stopping_is_polite_then_firm(cluster: &TestCluster) {
    let script = "trap 'cat hook; echo term' TERM; touch up; while :; do sleep 1000 & wait; done";
    let container = shell(
        "main",
        script,
        json!({
            "readinessProbe": {"exec": {"command": ["test", "-e", "up"]}},
            "lifecycle": {"preStop": {"exec": {"command": ["sh", "-c", "echo preStop > hook"]}}},
        }),
    );
    let spec = json!({"containers": [container], "terminationGracePeriodSeconds": 3});
    cluster.apply("v1", "Pod", "stubborn", json!({"spec": spec})).await;
    cluster.ready("stubborn").await;
    let followed =
        cluster.pods.log_stream("stubborn", &LogParams { follow: true, ..Default::default() }).await.unwrap();
    cluster.delete("stubborn").await;
    let mut log = String::new();
    futures::AsyncReadExt::read_to_string(&mut Box::pin(followed), &mut log).await.unwrap();
    assert_eq!(log, "preStop\nterm\n");
}

async fn ports_are_forwarded(cluster: &TestCluster, has_grpc_probes: bool) {
    let mut container = server("http://$(IP):2379", &[]);
    if has_grpc_probes {
        container["startupProbe"] = json!({"grpc": {"port": 2379}, "failureThreshold": 30});
    }
    cluster.apply("v1", "Pod", "server", json!({"spec": {"containers": [container]}})).await;
    cluster.ready("server").await;
    let mut forwarder = cluster.pods.portforward("server", &[2379]).await.unwrap();
    let (mut stream, mut answer) = (forwarder.take_stream(2379).unwrap(), String::new());
    stream.write_all(b"GET /version HTTP/1.0\r\n\r\n").await.unwrap();
    stream.read_to_string(&mut answer).await.unwrap();
    assert!(answer.contains("etcdserver"), "{answer}");

    let mut forwarder = cluster.pods.portforward("server", &[2381]).await.unwrap();
    assert!(forwarder.take_error(2381).unwrap().await.unwrap().contains("cannot reach port 2381"));
}

async fn jobs_finish(cluster: &TestCluster) {
    for (name, script, count) in [("good", "true", "succeeded"), ("bad", "false", "failed")] {
        let pod = json!({"restartPolicy": "Never", "containers": [shell("main", script, json!({}))]});
        let jobs = cluster
            .apply("batch/v1", "Job", name, json!({"spec": {"backoffLimit": 0, "template": {"spec": pod}}}))
            .await;
        eventually(count, async || (jobs.get(name).await.unwrap().data["status"][count] == 1).then_some(())).await;
    }
}

async fn simulated_pods_obey_readiness_gates(cluster: &TestCluster) {
    let spec =
        json!({"containers": [{"name": "main", "image": "other"}], "readinessGates": [{"conditionType": "gate"}]});
    cluster.apply("v1", "Pod", "gated", json!({"spec": spec})).await;
    let pod = cluster.pod("gated", "running", |pod| condition(pod, "ContainersReady") == "True").await;
    assert_eq!(condition(&pod, "Ready"), "False");
    let open = Patch::Strategic(json!({"status": {"conditions": [{"type": "gate", "status": "True"}]}}));
    cluster.pods.patch_status("gated", &Default::default(), &open).await.unwrap();
    assert_eq!(condition(&cluster.ready("gated").await, "gate"), "True");

    let refusal = cluster.exec("gated", "true", b"").await.status;
    assert!(refusal["message"].as_str().unwrap().contains("is simulated"), "{refusal}");
    cluster.delete("gated").await;
}

async fn custom_owners_are_collected(cluster: &TestCluster) {
    let things = cluster.apply("example.org/v1", "Thing", "owner", json!({})).await;
    let uid = things.get("owner").await.unwrap().uid();
    let owner = json!({"apiVersion": "example.org/v1", "kind": "Thing", "name": "owner", "uid": uid});
    let maps = cluster.apply("v1", "ConfigMap", "owned", json!({"metadata": {"ownerReferences": [owner]}})).await;
    things.delete("owner", &Default::default()).await.unwrap();
    eventually("the dependent gone", async || maps.get_opt("owned").await.unwrap().is_none().then_some(())).await;
}

async fn pods_that_shun_each_other_get_a_node_each(cluster: &TestCluster) {
    let labels = json!({"app": "loner"});
    let rule = json!({"labelSelector": {"matchLabels": labels}, "topologyKey": "kubernetes.io/hostname"});
    let env = json!({"env": [{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}]});
    let spec = json!({
        "containers": [shell("main", IDLE, env)],
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [rule]}},
    });
    let (names, mut nodes) = (["loner-a", "loner-b", "loner-c"], std::collections::HashSet::new());
    for name in names {
        cluster.apply("v1", "Pod", name, json!({"metadata": {"labels": labels}, "spec": spec})).await;
    }
    for name in names {
        let node = cluster.ready(name).await["spec"]["nodeName"].clone();
        assert_eq!(cluster.output(name, "echo $NODE").await, node);
        assert!(nodes.insert(node.to_string()), "{name} shares {node}");
    }
}

async fn a_mapping_can_be_for_one_container(cluster: &TestCluster) {
    let partly = |name, script| shell(name, script, json!({"image": "partly"}));
    let spec = json!({"initContainers": [partly("setup", "exit 1")], "containers": [partly("main", IDLE)]});
    cluster.apply("v1", "Pod", "partly", json!({"spec": spec})).await;
    cluster.ready("partly").await;
    assert_eq!(cluster.output("partly", "echo real").await, "real");
}
