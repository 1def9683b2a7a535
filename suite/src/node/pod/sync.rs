//! One pod, from its arrival on the node to its final deletion.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{OptionFuture, join_all};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{OnceCell, watch};

use super::container::ContainerWorker;
use super::events::Recorder;
use super::status::{OVERDUE, PodProgress};
use super::volumes;
use super::worker::{PodWorker, PodWorkers, containers, host_names};
use crate::node::api::retry;
use crate::node::disk;
use crate::node::faults::Effect;
use crate::node::partitions;
use crate::node::state::{Error, Node};

/// A pod that is ready within this time is never seen starting.
const FIRST_REPORT: Duration = Duration::from_millis(300);

/// Runs the pod until `object` closes and its containers have ended. After a deletion by force, that takes a while.
pub async fn sync(node: Arc<Node>, workers: Arc<PodWorkers>, object: watch::Receiver<Arc<Pod>>) {
    let pod = object.borrow().clone();
    let name = pod.name_any();
    let spec = pod.spec.clone().unwrap_or_default();
    let (short, full) = host_names(&pod);
    // The kernel takes no longer name.
    let hostname = full.filter(|full| spec.set_hostname_as_fqdn == Some(true) && full.len() <= 64).unwrap_or(short);
    let network = match node.network.attach(&hostname).await {
        Ok(network) => network,

        Err(cause) => return (node.abort)(Error::PodNetwork { pod: name, cause }),
    };
    let worker = Arc::new(PodWorker {
        object: object.clone(),
        namespace: pod.namespace().unwrap_or_default(),
        name,
        hostname,
        folder: node.folder.join("pods").join(pod.uid().unwrap_or_default()),
        network,
        progress: watch::Sender::new(PodProgress::new(&spec)),
        events: Recorder::new(&node.client, &pod),
        mounted: OnceCell::new(),
        running_containers: Mutex::default(),
        spec,
        node: node.clone(),
    });
    workers.0.lock().push(worker.clone());
    partitions::enforce(&node, &workers);

    tokio::select! {
        () = run_and_report(&worker) => {}
        () = volumes::refresh(&worker) => {}
        () = enforce_deadline(&worker) => {}
    }
    // Those who follow a log learn of the end from this.
    worker.progress.send_modify(PodProgress::abandon);
    workers.0.lock().retain(|other| !Arc::ptr_eq(other, &worker));
    if let Err(error) = disk::remove(&worker.folder) {
        tracing::warn!("removing the folder of {}: {error}", worker.name);
    }
}

/// Ends the containers at `activeDeadlineSeconds`, which an edit can shorten. Never resolves.
async fn enforce_deadline(worker: &PodWorker) {
    let (began, mut object) = (tokio::time::Instant::now(), worker.object.clone());
    loop {
        let seconds = object.borrow_and_update().spec.as_ref().and_then(|spec| spec.active_deadline_seconds);
        let deadline = seconds.map(|seconds| tokio::time::sleep_until(began + Duration::from_secs(seconds as u64)));
        tokio::select! {
            Some(()) = OptionFuture::from(deadline) => break,
            Ok(()) = object.changed() => {}
            else => return std::future::pending().await,
        }
    }
    if !worker.progress.borrow().is_over() {
        worker.events.normal(None, "DeadlineExceeded", OVERDUE);
        worker.progress.send_modify(|progress| progress.is_overdue = true);
    }
    std::future::pending().await
}

async fn run_and_report(worker: &PodWorker) {
    let containers = containers(&worker.spec).enumerate();
    let container_workers = containers.map(|(index, container)| ContainerWorker { worker, container, index }.run());
    let mut written = Value::Null;
    let (mut progress, mut object) = (worker.progress.subscribe(), worker.object.clone());
    let reporter = async {
        // A kubelet too reports only the latest state, and each report wakes every controller.
        let decided = |progress: &PodProgress| progress.is_ready() || progress.is_over();
        let _ = tokio::time::timeout(FIRST_REPORT, worker.reaches(decided)).await;
        let mut faults = worker.node.faults.changes();
        loop {
            if worker.has(Effect::Silent) {
                worker.until_it_has(Effect::Silent, false).await;
                written = Value::Null;
            }
            let (pod, mut now) = (object.borrow_and_update().clone(), progress.borrow_and_update().clone());
            if worker.has(Effect::NotReady) {
                now.containers.iter_mut().for_each(|status| status.ready = false);
            }
            let status = now.status(&pod, worker.network.address, worker.node.network.node, &written);
            if status != written || (worker.node.has_workers && is_marked_unready(&pod)) {
                report(worker, &pod, &status).await;
                written = status;
            }
            if now.is_over() && pod.metadata.deletion_timestamp.is_some() {
                return delete(worker, &pod).await;
            }
            tokio::select! {
                _ = progress.changed() => {}
                _ = faults.changed() => {}
                Ok(()) = object.changed() => {}
            }
        }
    };
    let until_gone = async {
        tokio::select! {
            () = gone(worker) => {}
            () = reporter => gone(worker).await,
        }
    };
    tokio::join!(join_all(container_workers), until_gone);
}

/// Whether Kubernetes has marked the pod unready because it missed its Node.
fn is_marked_unready(pod: &Pod) -> bool {
    let conditions = || pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let is = |kind: &str, status: &str| conditions().any(|it| it.type_ == kind && it.status == status);
    is("Ready", "False") && is("ContainersReady", "True")
}

/// A strategic patch merges conditions by type, which keeps those of others. The UID protects a new pod of this name.
async fn report(worker: &PodWorker, pod: &Pod, status: &Value) {
    let patch = Patch::Strategic(json!({"metadata": {"uid": pod.uid()}, "status": status}));
    let (pods, params) = (worker.api::<Pod>(), PatchParams::default());
    if let Err(error) = retry(|| pods.patch_status(&worker.name, &params, &patch)).await {
        tracing::warn!("reporting on {}: {error}", worker.name);
    }
}

async fn delete(worker: &PodWorker, pod: &Pod) {
    let preconditions = Preconditions { uid: pod.uid(), resource_version: None };
    let (pods, params) = (worker.api::<Pod>(), DeleteParams::default().grace_period(0).preconditions(preconditions));
    if let Err(error) = retry(|| pods.delete(&worker.name, &params)).await {
        tracing::warn!("deleting {}: {error}", worker.name);
    }
}

/// Resolves once the API server no longer has the pod.
async fn gone(worker: &PodWorker) {
    let _ = worker.object.clone().wait_for(|_| false).await;
}
