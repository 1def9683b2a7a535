//! What a pod cannot do to the machine. It aims only at files and processes that the test has made.

use std::fs;

use super::*;
use crate::case::PodFault;
use crate::node::{HostRequest, PodFaultRule, PodMatcher};

pub async fn scenarios(cluster: &TestCluster) {
    tokio::join!(a_pod_changes_only_its_own_files_and_processes(cluster), a_fault_kills_the_whole_container(cluster));
}

async fn a_pod_changes_only_its_own_files_and_processes(cluster: &TestCluster) {
    // Beside the test's program, where an isolated pod can see it too.
    let folder = tempfile::tempdir_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap();
    let file = folder.path().join("file");
    fs::write(&file, "precious").unwrap();
    let mut theirs = tokio::process::Command::new("sleep").arg("600").kill_on_drop(true).spawn().unwrap();
    let harm = format!("rm {0}; chmod 0 {0}; kill {1}", file.display(), theirs.id().unwrap());

    let hook = json!({"exec": {"command": ["sh", "-c", format!("{harm}; true")]}});
    let mounts =
        json!([{"name": "disk", "mountPath": "/disk"}, {"name": "sealed", "mountPath": "/sealed", "readOnly": true}]);
    let more = json!({"lifecycle": {"postStart": hook}, "readinessProbe": hook, "volumeMounts": mounts});
    let spec = json!({
        "initContainers": [shell("init", &format!("{harm}; true"), json!({}))],
        "containers": [shell("main", &format!("{harm}; {IDLE}"), more)],
        "volumes": [{"name": "disk", "emptyDir": {}}, {"name": "sealed", "emptyDir": {}}],
    });
    cluster.apply("v1", "Pod", "careless", json!({"spec": spec})).await;
    cluster.ready("careless").await;
    assert_eq!(cluster.output("careless", &format!("{harm}; cat {}", file.display())).await, "precious");
    assert!(theirs.try_wait().unwrap().is_none());
    cluster.output("careless", "touch /disk/file $HOME/file && mktemp && ! touch /sealed/file").await;
}

async fn a_fault_kills_the_whole_container(cluster: &TestCluster) {
    let script = "setsid sh -c 'exec 3>/disk/held; flock 3; touch /disk/up; exec sleep 1000' & wait";
    let mounts = json!([{"name": "disk", "mountPath": "/disk"}]);
    let probe = json!({"exec": {"command": ["test", "-e", "/disk/up"]}});
    let watcher = shell("watcher", IDLE, json!({"volumeMounts": mounts}));
    let volumes = json!([{"name": "disk", "hostPath": {"path": "/mnt/locks"}}]);
    let daemon = shell("main", script, json!({"volumeMounts": mounts, "readinessProbe": probe}));
    for (name, container) in [("forking", daemon), ("watcher", watcher)] {
        let spec = json!({"nodeName": "shakedown", "containers": [container], "volumes": volumes});
        cluster.apply("v1", "Pod", name, json!({"spec": spec})).await;
        cluster.ready(name).await;
    }
    let is_locked =
        async || cluster.exec("watcher", "flock -n /disk/held true", b"").await.status["status"] != "Success";
    assert!(is_locked().await);
    let pods = PodMatcher::Names(vec!["forking".into()]);
    cluster
        .local
        .send(HostRequest::InjectPodFault(PodFaultRule { namespace: "default".into(), pods, fault: PodFault::Crash }))
        .unwrap();
    cluster.pod("forking", "killed", |pod| condition(pod, "Ready") == "False").await;
    assert!(!is_locked().await);
}
