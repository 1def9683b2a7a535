//! One pod, from its arrival on the node to its final deletion.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::core::v1::{Container, Pod, PodSpec};
use kube::ResourceExt;
use kube::api::{Api, DeleteParams, Patch, PatchParams, Preconditions};
use serde_json::{Value, json};
use tokio::sync::{OnceCell, watch};
use tokio::time::Instant;

use super::container::{Instance, Supervisor};
use super::status::Progress;
use super::{Node, persist, volumes};
use crate::cluster::local::PodFault;
use crate::cluster::local::host;
use crate::cluster::local::network::Attachment;

/// A pod that is ready within this time is never seen starting.
const FIRST_REPORT: Duration = Duration::from_millis(300);
/// Kubernetes calls the pods of a silent node unready after 40 to 50 s.
const NODE_GRACE: Duration = Duration::from_secs(3);

/// A pod that lives on the node.
pub struct Tenant {
    pub node: Arc<Node>,
    /// The pod as the API server last showed it.
    pub object: watch::Receiver<Arc<Pod>>,
    pub namespace: String,
    pub name: String,
    pub hostname: String,
    pub spec: PodSpec,
    pub folder: PathBuf,
    pub network: Attachment,
    pub progress: watch::Sender<Progress>,
    /// Set once all of its volumes are there.
    pub mounted: OnceCell<()>,
    /// The processes that run now, by container.
    pub instances: Mutex<HashMap<String, Arc<Instance>>>,
}

/// Runs the pod until `object` closes and its containers have ended. After a deletion by force, that takes a while.
pub async fn run(node: Arc<Node>, object: watch::Receiver<Arc<Pod>>) {
    let pod = object.borrow().clone();
    let name = pod.name_any();
    let spec = pod.spec.clone().unwrap_or_default();
    let hostname = spec.hostname.clone().unwrap_or_else(|| name.chars().take(63).collect());
    let network = match node.network.attach(&hostname).await {
        Ok(network) => network,
        // Pods that silently never start would be held against the operator.
        Err(error) => return host::give_up(format!("the node cannot give the pod {name} a network: {error}")),
    };
    let tenant = Arc::new(Tenant {
        object: object.clone(),
        namespace: pod.namespace().unwrap_or_default(),
        name,
        hostname,
        folder: node.folder.join("pods").join(pod.uid().unwrap_or_default()),
        network,
        progress: watch::Sender::new(Progress::new(&spec)),
        mounted: OnceCell::new(),
        instances: Mutex::default(),
        spec,
        node: node.clone(),
    });
    node.tenants.lock().expect("no holder panics").push(tenant.clone());

    tokio::select! {
        () = tenant.live() => {}
        () = volumes::refresh(&tenant) => {}
    }
    // Those who follow a log learn of the end from this.
    tenant.progress.send_modify(Progress::abandon);
    node.tenants.lock().expect("no holder panics").retain(|other| !Arc::ptr_eq(other, &tenant));
    if let Err(error) = host::remove(&tenant.folder) {
        tracing::warn!("removing the folder of {}: {error}", tenant.name);
    }
}

/// In the order of [`Progress`].
pub fn containers(spec: &PodSpec) -> impl Iterator<Item = &Container> {
    spec.init_containers.iter().flatten().chain(&spec.containers)
}

impl Tenant {
    pub fn pod(&self) -> Arc<Pod> {
        self.object.borrow().clone()
    }

    /// The client for a kind of object in the pod's namespace.
    pub fn api<K: kube::Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.node.client.clone(), &self.namespace)
    }

    pub fn log(&self, container: &str, restarts: i32) -> PathBuf {
        self.folder.join(format!("{container}.{restarts}.log"))
    }

    /// The container's process, in which commands can be run.
    pub fn running(&self, container: &str) -> io::Result<Arc<Instance>> {
        let instance = self.instances.lock().expect("no holder panics").get(container).cloned();
        instance.ok_or_else(|| {
            io::Error::other(match self.progress.borrow().containers.iter().find(|life| life.name == container) {
                Some(life) if self.node.software.plan.container(container, &life.image).is_none() => format!(
                    "the container {container} is simulated, so nothing can run in it; map its image {} in `local.images`",
                    life.image
                ),
                _ => format!("the container {container} is not running"),
            })
        })
    }

    async fn live(&self) {
        let containers = containers(&self.spec).enumerate();
        let supervisors = containers.map(|(index, container)| Supervisor { tenant: self, container, index }.run());
        let mut written = Value::Null;
        let (mut progress, mut object) = (self.progress.subscribe(), self.object.clone());
        let reporter = async {
            // A kubelet too reports only the latest state, and each report wakes every controller.
            let decided = |progress: &Progress| progress.is_ready() || progress.is_over();
            let _ = tokio::time::timeout(FIRST_REPORT, self.reaches(decided)).await;
            let mut faults = self.node.faults.changes();
            loop {
                if self.has(&[PodFault::Vanish]) {
                    self.keep_silent().await;
                    written = Value::Null;
                }
                let (pod, mut now) = (object.borrow_and_update().clone(), progress.borrow_and_update().clone());
                if self.has(&[PodFault::Unready]) {
                    now.containers.iter_mut().for_each(|life| life.ready = false);
                }
                let status = now.status(&pod, self.network.address, self.node.network.node(), &written);
                if status != written {
                    self.report(&pod, &status).await;
                    written = status;
                }
                if now.is_over() && pod.metadata.deletion_timestamp.is_some() {
                    return self.delete(&pod).await;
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
                () = self.gone() => {}
                () = reporter => self.gone().await,
            }
        };
        tokio::join!(join_all(supervisors), until_gone);
    }

    /// Reports nothing until the pod is cured, but for what the control plane would write once it misses the node.
    async fn keep_silent(&self) {
        let cured = || self.until_it_has(&[PodFault::Vanish], false);
        if tokio::time::timeout(NODE_GRACE, cured()).await.is_err() && !self.is_abandoned() {
            let unready = json!({"type": "Ready", "status": "False", "lastTransitionTime": super::status::now()});
            self.report(&self.pod(), &json!({"conditions": [unready]})).await;
        }
        cured().await;
    }

    /// A strategic patch merges conditions by type, which keeps those of others. The UID spares a namesake.
    async fn report(&self, pod: &Pod, status: &Value) {
        let patch = Patch::Strategic(json!({"metadata": {"uid": pod.uid()}, "status": status}));
        let (pods, params) = (self.api::<Pod>(), PatchParams::default());
        if let Err(error) = persist(|| pods.patch_status(&self.name, &params, &patch)).await {
            tracing::warn!("reporting on {}: {error}", self.name);
        }
    }

    async fn delete(&self, pod: &Pod) {
        let preconditions = Preconditions { uid: pod.uid(), resource_version: None };
        let (pods, params) = (self.api::<Pod>(), DeleteParams::default().grace_period(0).preconditions(preconditions));
        if let Err(error) = persist(|| pods.delete(&self.name, &params)).await {
            tracing::warn!("deleting {}: {error}", self.name);
        }
    }

    /// Resolves once the API server no longer has the pod.
    async fn gone(&self) {
        let _ = self.object.clone().wait_for(|_| false).await;
    }

    pub fn is_deleting(&self) -> bool {
        self.object.has_changed().is_err() || self.pod().metadata.deletion_timestamp.is_some()
    }

    /// Resolves once the pod is being deleted.
    pub async fn deleting(&self) {
        let _ = self.object.clone().wait_for(|pod| pod.metadata.deletion_timestamp.is_some()).await;
    }

    /// Resolves when the grace period, counted from now, is over. A later deletion can shorten it.
    pub async fn grace(&self) {
        let (start, mut object) = (Instant::now(), self.object.clone());
        loop {
            let asked = object.borrow_and_update().metadata.deletion_grace_period_seconds;
            let is_gone = object.has_changed().is_err();
            let seconds = if is_gone { 0 } else { asked.or(self.spec.termination_grace_period_seconds).unwrap_or(30) };
            tokio::select! {
                () = tokio::time::sleep(Duration::from_secs(seconds.max(1) as u64).saturating_sub(start.elapsed())) => return,
                _ = object.changed(), if !is_gone => {}
            }
        }
    }

    /// Resolves once the containers are in a state that passes `test`.
    pub async fn reaches(&self, test: impl FnMut(&Progress) -> bool) {
        let _ = self.progress.subscribe().wait_for(test).await;
    }
}
