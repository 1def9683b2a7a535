//! Edits, faults, deletion by force and missing configuration, as a kubelet meets them.

use kube::api::DeleteParams;

use super::*;
use crate::case::PodFault;
use crate::node::{HostRequest, PodFaultRule, PodMatcher};
use crate::profile::NodePlan;

pub async fn scenarios(cluster: &TestCluster, can_resize: bool) {
    tokio::join!(
        a_simulated_pod_waits_for_its_configuration(cluster),
        a_new_image_restarts_the_container(cluster),
        async {
            if can_resize {
                a_resize_shows_in_the_status(cluster).await;
            }
        },
        a_crash_is_a_crash_loop(cluster),
        a_simulated_pod_runs_unless_it_is_a_jobs(cluster),
        a_pod_that_is_deleted_by_force_is_asked_to_stop(cluster),
        a_sub_path_is_never_updated(cluster),
    );
}

fn main(pod: &Value) -> &Value {
    &pod["status"]["containerStatuses"][0]
}

fn simulated(more: Value) -> Value {
    let mut container = json!({"name": "main", "image": "other:1"});
    json_patch::merge(&mut container, &more);
    container
}

async fn a_simulated_pod_waits_for_its_configuration(cluster: &TestCluster) {
    let container = simulated(json!({
        "volumeMounts": [{"name": "needed", "mountPath": "/a"}, {"name": "optional", "mountPath": "/b"}],
        "envFrom": [{"secretRef": {"name": "late"}}, {"configMapRef": {"name": "never", "optional": true}}],
        "env": [{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "late", "key": "key"}}}],
    }));
    let volumes = json!([
        {"name": "needed", "projected": {"sources": [{"configMap": {"name": "late"}}]}},
        {"name": "optional", "secret": {"secretName": "never", "optional": true}},
        {"name": "unused", "secret": {"secretName": "never"}},
    ]);
    cluster.apply("v1", "Pod", "needy", json!({"spec": {"containers": [container], "volumes": volumes}})).await;
    let waits = async |reason: &str, message: &str| {
        let is_so = |pod: &Value| {
            let waiting = &main(pod)["state"]["waiting"];
            waiting["reason"] == reason && waiting["message"].as_str().unwrap_or_default() == message
        };
        assert_eq!(cluster.pod("needy", reason, is_so).await["status"]["phase"], "Pending");
    };
    cluster.failed_mount("needy", "configmap \"late\" not found").await;
    waits("ContainerCreating", "").await;
    cluster.apply("v1", "ConfigMap", "late", json!({})).await;
    waits("CreateContainerConfigError", "secret \"late\" not found").await;
    cluster.apply("v1", "Secret", "late", json!({})).await;
    waits("CreateContainerConfigError", "couldn't find key key in Secret default/late").await;
    cluster.apply("v1", "Secret", "late", json!({"stringData": {"key": "value"}})).await;
    cluster.ready("needy").await;
}

async fn a_new_image_restarts_the_container(cluster: &TestCluster) {
    let container = simulated(json!({"args": [format!("touch up; {IDLE}")]}));
    cluster.apply("v1", "Pod", "updated", json!({"spec": {"restartPolicy": "Never", "containers": [container]}})).await;
    cluster.ready("updated").await;
    for (restarts, image) in [(1, "other:2"), (2, "shell"), (3, "other:3")] {
        let patch = Patch::Strategic(json!({"spec": {"containers": [{"name": "main", "image": image}]}}));
        cluster.pods.patch("updated", &Default::default(), &patch).await.unwrap();
        let pod = cluster.pod("updated", image, |pod| main(pod)["image"] == image && main(pod)["ready"] == true).await;
        assert_eq!((&main(&pod)["restartCount"], &main(&pod)["imageID"]), (&json!(restarts), &json!(image)));
        assert!(main(&pod)["lastState"]["terminated"].is_object(), "{pod}");
        assert!(main(&pod)["containerID"].as_str().unwrap().ends_with("-crashes-0"), "{pod}");
        if image == "shell" {
            eventually("the process", async || (cluster.output("updated", "ls").await == "up").then_some(())).await;
        }
    }
}

async fn a_resize_shows_in_the_status(cluster: &TestCluster) {
    let policy = json!([{"resourceName": "memory", "restartPolicy": "RestartContainer"}]);
    let container =
        simulated(json!({"resizePolicy": policy, "resources": {"requests": {"cpu": "1", "memory": "1Gi"}}}));
    cluster.apply("v1", "Pod", "resized", json!({"spec": {"containers": [container]}})).await;
    cluster.ready("resized").await;
    for (resource, amount, restarts) in [("cpu", "2", 0), ("memory", "2Gi", 1)] {
        let container = json!({"name": "main", "resources": {"requests": {resource: amount}}});
        let patch = Patch::Strategic(json!({"spec": {"containers": [container]}}));
        cluster.pods.patch_subresource("resize", "resized", &Default::default(), &patch).await.unwrap();
        let pod = cluster.pod("resized", resource, |pod| main(pod)["resources"]["requests"][resource] == amount).await;
        assert_eq!(main(&pod)["restartCount"], restarts);
    }
}

async fn a_crash_is_a_crash_loop(cluster: &TestCluster) {
    let pods = PodMatcher::NameContains("doomed".into());
    cluster
        .local
        .send(HostRequest::InjectPodFault(PodFaultRule { namespace: "default".into(), pods, fault: PodFault::Crash }))
        .unwrap();
    let mut spec =
        json!({"initContainers": [shell("init", "true", json!({}))], "containers": [shell("main", IDLE, json!({}))]});
    cluster.apply("v1", "Pod", "doomed", json!({"spec": spec})).await;
    spec["restartPolicy"] = "Never".into();
    cluster.apply("v1", "Pod", "doomed-for-good", json!({"spec": spec})).await;

    let pod = cluster.pod("doomed", "restarted", |pod| main(pod)["restartCount"].as_u64() > Some(0)).await;
    assert_eq!((&pod["status"]["phase"], condition(&pod, "Initialized")), (&json!("Running"), &json!("True")));
    assert_eq!(main(&pod)["state"], json!({"waiting": {"reason": "CrashLoopBackOff", "message": NodePlan::HELD}}));
    assert_eq!(main(&pod)["lastState"]["terminated"]["exitCode"], 137);
    cluster.pod("doomed-for-good", "failed", |pod| pod["status"]["phase"] == "Failed").await;
    cluster.local.send(HostRequest::ClearFaults("default".to_owned())).unwrap();
    assert!(main(&cluster.ready("doomed").await)["containerID"].as_str().unwrap().ends_with("-crashes-0"));
}

async fn a_simulated_pod_runs_unless_it_is_a_jobs(cluster: &TestCluster) {
    let spec = json!({"restartPolicy": "OnFailure", "containers": [simulated(json!({}))]});
    cluster.apply("v1", "Pod", "member", json!({"spec": spec})).await;
    let jobs = cluster.apply("batch/v1", "Job", "task", json!({"spec": {"template": {"spec": spec}}})).await;
    eventually("the Job done", async || {
        (jobs.get("task").await.unwrap().data["status"]["succeeded"] == 1).then_some(())
    })
    .await;
    cluster.ready("member").await;
}

async fn a_pod_that_is_deleted_by_force_is_asked_to_stop(cluster: &TestCluster) {
    let script = "trap 'echo asked > /disk/note; exit' TERM; touch up; sleep 1000 & wait";
    let more = json!({
        "volumeMounts": [{"name": "disk", "mountPath": "/disk"}],
        "readinessProbe": {"exec": {"command": ["test", "-e", "up"]}},
    });
    let volumes = json!([{"name": "disk", "hostPath": {"path": "/mnt/disk"}}]);
    let pod =
        json!({"spec": {"nodeName": "shakedown", "containers": [shell("main", script, more)], "volumes": volumes}});
    cluster.apply("v1", "Pod", "forced", pod.clone()).await;
    cluster.ready("forced").await;
    cluster.pods.delete("forced", &DeleteParams::default().grace_period(0)).await.unwrap();
    cluster.apply("v1", "Pod", "forced", pod).await;
    cluster.ready("forced").await;
    let note = async || cluster.exec("forced", "cat /disk/note", b"").await.output;
    eventually("its predecessor's last words", async || (note().await == "asked\n").then_some(())).await;
}

async fn a_sub_path_is_never_updated(cluster: &TestCluster) {
    let mounts =
        json!([{"name": "conf", "mountPath": "/conf"}, {"name": "conf", "mountPath": "/one", "subPath": "size"}]);
    let container = shell("main", IDLE, json!({"volumeMounts": mounts}));
    let volumes = json!([{"name": "conf", "configMap": {"name": "sizes"}}]);
    cluster.apply("v1", "ConfigMap", "sizes", json!({"data": {"size": "small"}})).await;
    cluster.apply("v1", "Pod", "reader", json!({"spec": {"containers": [container], "volumes": volumes}})).await;
    cluster.ready("reader").await;
    cluster.apply("v1", "ConfigMap", "sizes", json!({"data": {"size": "large"}})).await;
    let output = async |script| cluster.output("reader", script).await;
    eventually("the new size", async || (output("cat /conf/..data/size").await == "large").then_some(())).await;
    assert_eq!(output("cat /conf/size /one").await, "largesmall");
}
