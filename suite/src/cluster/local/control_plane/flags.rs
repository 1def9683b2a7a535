//! The control plane's command lines. Paths are relative to the cluster's folder.

use super::credentials::{CONTROLLER_MANAGER, SCHEDULER};
use crate::node::network::{Network, SERVICES};
use crate::programs::ControlPlane;

pub const AUDIT_LOG: &str = "audit.log";
pub const AUDIT_POLICY: &str = "audit-policy.yaml";
/// etcd wants a port even in the name of a socket file.
pub const ETCD_SOCKET: &str = "etcd-client:0";

/// The minor versions that are known to take our feature gates. A program refuses a gate that is locked or removed.
const GATED: std::ops::RangeInclusive<u32> = 30..=34;

/// The controllers that workloads, volumes, certificates and deletion depend on. Those for clouds and metrics stay off.
const CONTROLLERS: &str = "clusterrole-aggregation,cronjob,csrsigning,daemonset,deployment,disruption,ephemeral-volume,\
    garbagecollector,job,namespace,persistentvolume-binder,pv-protection,pvc-protection,replicaset,resourcequota,\
    root-ca-cert-publisher,serviceaccount,serviceaccount-token,statefulset,ttl-after-finished";

/// Kubernetes rejects loopback endpoints, so these run only in an isolated cluster.
const ENDPOINT_CONTROLLERS: &str = ",endpoint,endpointslice,endpointslicemirroring";

/// etcd listens on sockets in the private folder, which keeps other users out at no cost.
pub fn etcd() -> Vec<String> {
    words(&format!(
        "--data-dir=etcd --unsafe-no-fsync --logger=zap --log-level=warn
         --listen-client-urls=unix://{ETCD_SOCKET} --advertise-client-urls=unix://{ETCD_SOCKET}
         --listen-peer-urls=unix://etcd-peer:0 --initial-advertise-peer-urls=unix://etcd-peer:0
         --initial-cluster=default=unix://etcd-peer:0 --heartbeat-interval=50 --election-timeout=250
         --enable-grpc-gateway=false"
    ))
}

pub fn api_server(network: &Network, programs: &ControlPlane, workers: bool) -> Vec<String> {
    let minor = programs.minor;
    let toleration = if workers { 30 } else { 300 };
    // Our node speaks WebSocket too, and to translate each exec into SPDY takes a tenth of the API server's time.
    let streams = if minor.is_some_and(|minor| GATED.contains(&minor)) {
        "--feature-gates=TranslateStreamCloseWebsocketRequests=false"
    } else {
        ""
    };
    // Where streaming lists are on by default, the watch cache serves them only with a newer etcd than the pinned one, but etcd's
    // own watches can. Those send no periodic bookmarks, so an idle watch needs a longer past to be resumed.
    let lists = if programs.has_own_etcd || matches!(minor, Some(..=31 | 33)) {
        ""
    } else {
        "--watch-cache=false --etcd-compaction-interval=30m"
    };
    let (node, port) = (network.node, network.api_server.port());
    let reach = match network.isolated() {
        true => "--bind-address=0.0.0.0".to_owned(),
        false => format!("--bind-address={node} --endpoint-reconciler-type=none"),
    };
    words(&format!(
        "--etcd-servers=unix://{ETCD_SOCKET} {reach} --advertise-address={node} --secure-port={port}
         --tls-cert-file=api-server.crt --tls-private-key-file=api-server.key --client-ca-file=ca.crt
         --authorization-mode=RBAC --anonymous-auth=false
         --service-account-issuer=https://kubernetes.default.svc.cluster.local
         --service-account-key-file=tokens.pub --service-account-signing-key-file=tokens.key
         --kubelet-client-certificate=kubelet-client.crt --kubelet-client-key=kubelet-client.key
         --kubelet-certificate-authority=ca.crt --kubelet-preferred-address-types=InternalIP
         --service-cluster-ip-range={SERVICES} --allow-privileged --disable-admission-plugins=TaintNodesByCondition
         --audit-policy-file={AUDIT_POLICY} --audit-log-path={AUDIT_LOG} --audit-log-maxsize=1000000
         --enable-priority-and-fairness=false --max-requests-inflight=0 --max-mutating-requests-inflight=0
         --default-unreachable-toleration-seconds={toleration} --profiling=false {streams} {lists}"
    ))
}

pub fn controller_manager(minor: u32, isolated: bool, workers: bool) -> Vec<String> {
    let nodes = match (workers, minor) {
        (false, _) => "",
        (true, ..29) => ",nodelifecycle",
        (true, _) => ",nodelifecycle,taint-eviction-controller",
    };
    let endpoints = if isolated { ENDPOINT_CONTROLLERS } else { "" };
    // The volume binder retries a lost race only at its next sync, by default 15 s later.
    words(&format!(
        "{} --controllers={CONTROLLERS}{endpoints}{nodes} --node-monitor-period=1s --node-monitor-grace-period=8s
         --root-ca-file=ca.crt --service-account-private-key-file=tokens.key
         --cluster-signing-cert-file=ca.crt --cluster-signing-key-file=ca.key
         --pvclaimbinder-sync-period=1s --flex-volume-plugin-dir=volume-plugins",
        client(CONTROLLER_MANAGER.kubeconfig, minor)
    ))
}

pub fn scheduler(minor: u32) -> Vec<String> {
    words(&client(SCHEDULER.kubeconfig, minor))
}

/// A component that is the only one of its kind, is never throttled and listens nowhere.
fn client(kubeconfig: &str, minor: u32) -> String {
    // Not every version serves streaming lists, and each attempt is then a wasted request.
    let lists = if GATED.contains(&minor) { "--feature-gates=WatchListClient=false" } else { "" };
    let insecure_port = if minor < 24 { "--port=0" } else { "" };
    format!(
        "--kubeconfig={kubeconfig} --leader-elect=false --kube-api-qps=5000 --kube-api-burst=5000
         --secure-port=0 {insecure_port} {lists}"
    )
}

fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(str::to_owned).collect()
}
