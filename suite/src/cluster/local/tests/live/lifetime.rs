//! However a cluster ends, it says why and leaves nothing.

use std::fs;
use std::path::{Path, PathBuf};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::*;

/// The processes that work in the cluster's folder or have it in their environment, with their command lines.
fn processes(folder: &Path) -> Vec<(Pid, String)> {
    let folder = folder.to_string_lossy();
    let describe = |entry: fs::DirEntry| {
        let read = |file| fs::read(entry.path().join(file)).map(|text| String::from_utf8_lossy(&text).into_owned());
        let directory = fs::read_link(entry.path().join("cwd")).ok()?;
        (directory.to_string_lossy().contains(&*folder) || read("environ").ok()?.contains(&*folder)).then_some(())?;
        Some((Pid::from_raw(entry.file_name().to_str()?.parse().ok()?), read("cmdline").ok()?))
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(describe).collect()
}

fn process(folder: &Path, program: &str) -> Option<Pid> {
    processes(folder).into_iter().find(|(_, line)| line.split('\0').next().unwrap().ends_with(program)).map(|it| it.0)
}

/// Starts a pod that puts a process outside its own group. Returns the cluster's folder.
async fn start_daemon(cluster: &TestCluster) -> PathBuf {
    let folder = cluster.local.kubeconfig().parent().unwrap().to_owned();
    let mark = json!({"env": [{"name": "CLUSTER", "value": folder}]});
    let container = shell("main", "mkdir -p locked/in; chmod 0 locked; setsid sleep 1001 & wait", mark);
    cluster.apply("v1", "Pod", "daemon", json!({"spec": {"containers": [container]}})).await;

    let is_daemon = |(_, line): &(Pid, String)| line.split('\0').take(2).eq(["sleep", "1001"]);
    eventually("the pod's daemon", async || processes(&folder).into_iter().find(is_daemon)).await;
    folder
}

pub async fn a_lost_control_plane_is_named_and_cleared_away(cluster: &TestCluster) {
    let folder = start_daemon(cluster).await;
    // The scheduler of some versions logs nothing by itself.
    let mut log = std::fs::File::options().append(true).open(folder.join("kube-scheduler.log")).unwrap();
    std::io::Write::write_all(&mut log, b"its last words\n").unwrap();
    kill(process(&folder, "/kube-scheduler").unwrap(), Signal::SIGKILL).unwrap();
    let cause = cluster.local.died().await;
    assert!(cause.starts_with("kube-scheduler ") && cause.contains("its last words"), "{cause}");
    assert_eq!(cluster.local.stop().await.unwrap(), None);
    assert_eq!((processes(&folder), folder.exists()), (Vec::new(), false));
}

pub async fn strangers_are_refused(cluster: &TestCluster) {
    let node = cluster.api("v1", "Node").await.get("shakedown").await.unwrap().data["status"].take();
    let (address, port) =
        (node["addresses"][0]["address"].as_str().unwrap(), &node["daemonEndpoints"]["kubeletEndpoint"]["Port"]);
    let kubeconfig = Kubeconfig::read_from(cluster.local.kubeconfig()).unwrap();
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
    config.proxy_url = None;
    let (mut administrator, mut anonymous) = (config.clone(), config);
    administrator.cluster_url = format!("https://{address}:{port}").parse().unwrap();
    anonymous.auth_info = Default::default();

    let ask = async |config| Client::try_from(config).unwrap().apiserver_version().await.unwrap_err();
    assert!(!matches!(ask(administrator).await, kube::Error::Api(_)), "the node answered");
    assert!(matches!(ask(anonymous).await, kube::Error::Api(status) if status.code == 401));
}

#[tokio::test]
async fn a_kept_cluster_stays_until_its_command_is_run() {
    let cluster = TestCluster::start(&Request { keep: true, ..request(false) }).await;
    let folder = start_daemon(&cluster).await;
    let TestCluster { local, pods, .. } = cluster;
    let advice = local.stop().await.unwrap().unwrap();
    drop(local);
    let survivor = pods.get("daemon").await;
    let removal = advice.split_once("remove with: ").unwrap().1;
    assert!(std::process::Command::new("sh").args(["-c", removal]).status().unwrap().success());
    survivor.unwrap();
    eventually("the folder gone", async || (!folder.exists()).then_some(())).await;
    assert_eq!(processes(&folder), []);
}

#[tokio::test]
async fn a_missing_program_is_an_error_at_the_start() {
    let mut request = request(false);
    request.node.images[0].command = vec!["no-such-program".to_owned()];
    let error = Local::start(&request, &MultiProgress::new()).await.err().unwrap().to_string();
    assert!(error.contains("`shell`") && error.contains("no-such-program"), "{error}");
}
