//! The state of one pod on the node.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Container, Pod, PodSpec};
use kube::ResourceExt;
use kube::api::Api;
use parking_lot::Mutex;
use tokio::sync::{OnceCell, watch};
use tokio::time::Instant;

use super::events::Recorder;
use super::process::RunningContainer;
use super::status::PodProgress;
use crate::node::faults::Effect;
use crate::node::network::PodNetwork;
use crate::node::state::Node;

/// The longest pause between two looks for what a container lacks, and the shortest life of a pod under `crash`.
pub const SYNC: Duration = Duration::from_secs(1);

/// The pods on the node. One that has just been deleted may share its name with a new one.
#[derive(Default)]
pub struct PodWorkers(pub(super) Mutex<Vec<Arc<PodWorker>>>);

impl PodWorkers {
    pub fn all(&self) -> Vec<Arc<PodWorker>> {
        self.0.lock().clone()
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<PodWorker>> {
        let is_wanted =
            |it: &&Arc<PodWorker>| it.namespace == namespace && it.name == name && it.object.has_changed().is_ok();
        self.0.lock().iter().find(is_wanted).cloned()
    }
}

/// One pod on the node.
pub struct PodWorker {
    pub node: Arc<Node>,
    /// The pod as the API server last showed it.
    pub object: watch::Receiver<Arc<Pod>>,
    pub namespace: String,
    pub name: String,
    pub hostname: String,
    pub spec: PodSpec,
    pub folder: PathBuf,
    pub network: PodNetwork,
    pub progress: watch::Sender<PodProgress>,
    pub events: Recorder,
    /// Set once all of its volumes are there.
    pub mounted: OnceCell<()>,
    /// The processes that run now, by container.
    pub running_containers: Mutex<HashMap<String, Arc<RunningContainer>>>,
}

/// In the order of [`PodProgress`].
pub fn containers(spec: &PodSpec) -> impl Iterator<Item = &Container> {
    spec.init_containers.iter().flatten().chain(&spec.containers)
}

/// The pod's host name, and its full name if it has a subdomain.
pub fn host_names(pod: &Pod) -> (String, Option<String>) {
    let (spec, name) = (pod.spec.as_ref(), pod.name_any());
    let cut = || name[..name.len().min(63)].trim_end_matches(['-', '.']).to_owned();
    let short = spec.and_then(|spec| spec.hostname.clone()).unwrap_or_else(cut);
    let subdomain = spec.and_then(|spec| spec.subdomain.as_ref());
    let full = subdomain.map(|it| format!("{short}.{it}.{}.svc.cluster.local", pod.namespace().unwrap_or_default()));
    (short, full)
}

impl PodWorker {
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
    pub fn running(&self, container: &str) -> io::Result<Arc<RunningContainer>> {
        let running = self.running_containers.lock().get(container).cloned();
        running.ok_or_else(|| {
            io::Error::other(match self.progress.borrow().containers.iter().find(|status| status.name == container) {
                Some(status) if self.node.software.plan.simulates(container, &status.image) => format!(
                    "the container {container} is simulated, so nothing can run in it; map its image {} in `local.images`, or use --pods containers",
                    status.image
                ),
                _ => format!("the container {container} is not running"),
            })
        })
    }

    /// Whether a fault has this effect on the pod now. If so, the fault counts as fired.
    pub fn has(&self, effect: Effect) -> bool {
        self.node.faults.affects(&self.pod(), effect)
    }

    /// Resolves when [`Self::has`] gives `wanted`.
    pub async fn until_it_has(&self, effect: Effect, wanted: bool) {
        let (mut changes, mut object) = (self.node.faults.changes(), self.object.clone());
        while self.has(effect) != wanted {
            // An edit in place can bring a broken template, or take it away.
            tokio::select! {
                _ = changes.changed() => {}
                Ok(()) = object.changed() => {}
            }
        }
    }

    /// Whether the pod is being deleted, or is past its deadline.
    pub fn is_ending(&self) -> bool {
        self.object.has_changed().is_err()
            || self.pod().metadata.deletion_timestamp.is_some()
            || self.progress.borrow().is_overdue
    }

    /// Resolves once [`Self::is_ending`].
    pub async fn ending(&self) {
        let mut object = self.object.clone();
        tokio::select! {
            _ = object.wait_for(|pod| pod.metadata.deletion_timestamp.is_some()) => {}
            () = self.reaches(|progress| progress.is_overdue) => {}
        }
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
    pub async fn reaches(&self, test: impl FnMut(&PodProgress) -> bool) {
        let _ = self.progress.subscribe().wait_for(test).await;
    }
}
