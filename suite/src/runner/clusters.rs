//! The clusters of one run: which one a case gets, and what becomes of it afterwards.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use indicatif::MultiProgress;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::bench::Bench;
use super::lock;
use crate::cluster::{Cluster, Kind, Request};
use crate::operator::Plan;
use crate::profile::Loaded;

/// The cluster that cases share, from when the first needs it.
#[derive(Default)]
pub struct Shared {
    cluster: OnceCell<Result<Arc<Cluster>, String>>,
    /// How many cases have left their objects in it.
    abandoned: AtomicUsize,
}

pub struct Clusters {
    request: Request,
    progress: MultiProgress,
    /// The operator acts on nothing but its case's namespace.
    confined: bool,
    shared: Mutex<Arc<Shared>>,
    /// Finished cases. They are cleared only when another needs the room: most clusters go as a whole before that.
    idle: Mutex<Vec<Bench>>,
    /// What the user must hear at the end.
    remarks: Mutex<Vec<Result<String, String>>>,
}

impl Clusters {
    pub fn new(request: Request, progress: MultiProgress, confined: bool) -> Self {
        Self {
            request,
            progress,
            confined,
            shared: Mutex::default(),
            idle: Mutex::default(),
            remarks: Mutex::default(),
        }
    }

    pub fn kind(&self) -> Kind {
        self.request.kind
    }

    /// An operator that watches every namespace gets a cluster for each case, where clusters are cheap.
    fn one_for_each_case(&self) -> bool {
        !self.confined && self.request.kind == Kind::Local
    }

    /// A case holds this for as long as it runs, and then gives it to [`Clusters::release`].
    pub fn share(&self) -> Arc<Shared> {
        lock(&self.shared).clone()
    }

    /// If more than `most_abandoned` cases have left their objects in this cluster, later ones get another.
    pub async fn release(&self, shared: Arc<Shared>, most_abandoned: usize) {
        if shared.abandoned.load(Ordering::Relaxed) > most_abandoned {
            let mut current = lock(&self.shared);
            if Arc::ptr_eq(&current, &shared) {
                *current = Arc::default();
            }
        }
        // A cluster that has been replaced goes with its last case.
        if let Some(Ok(cluster)) = Arc::into_inner(shared).and_then(|shared| shared.cluster.into_inner()) {
            self.leave(&cluster).await;
        }
    }

    /// The cluster for a case that holds `shared`.
    pub async fn for_case(&self, shared: &Shared, operator: &Plan, profile: &Loaded) -> Result<Arc<Cluster>, String> {
        if self.one_for_each_case() {
            return self.start(operator, profile).await;
        }
        let cluster = shared.cluster.get_or_init(|| self.start(operator, profile)).await.clone()?;
        if !(self.request.keep && self.confined) {
            let idle = std::mem::take(&mut *lock(&self.idle));
            futures::future::join_all(idle.into_iter().map(|bench| self.clear(bench))).await;
        }
        Ok(cluster)
    }

    pub async fn start(&self, operator: &Plan, profile: &Loaded) -> Result<Arc<Cluster>, String> {
        let cluster = Cluster::start(&self.request, &self.progress)
            .await
            .map_err(|error| format!("the cluster did not start: {error}"))?;
        let prepared = async {
            operator.prepare(&cluster).await.map_err(|error| error.to_string())?;
            let objects = profile.objects(Loaded::ANY_NAMESPACE).map_err(|error| error.to_string())?;
            for image in objects.iter().flat_map(images) {
                cluster.load_image(image).await.map_err(|error| error.to_string())?;
            }
            Ok(())
        };
        if let Err(why) = prepared.await {
            self.leave(&cluster).await;
            return Err(why);
        }
        Ok(Arc::new(cluster))
    }

    /// Does as little with a finished case as its cluster allows.
    pub async fn put_away(&self, shared: &Shared, mut bench: Bench) {
        if self.one_for_each_case() {
            let cluster = bench.cluster().clone();
            drop(bench);
            self.leave(&cluster).await;
        } else if self.request.keep || (bench.cluster().throwaway() && self.request.context.is_none()) {
            let done = !self.request.keep && self.confined;
            if done {
                self.remark(bench.stop_operator(true).await, bench.cluster());
            }
            if done && bench.abandon() {
                shared.abandoned.fetch_add(1, Ordering::Relaxed);
            } else {
                lock(&self.idle).push(bench);
            }
        } else {
            self.clear(bench).await;
        }
    }

    async fn clear(&self, bench: Bench) {
        let cluster = bench.cluster().clone();
        self.remark(bench.clear(self.confined).await, &cluster);
    }

    /// What could not be removed matters only in a cluster that stays.
    fn remark(&self, cleared: Result<(), String>, cluster: &Cluster) {
        match cleared {
            Err(why) if cluster.throwaway() => tracing::warn!("clean-up: {why}"),
            Err(why) => lock(&self.remarks).push(Err(why)),
            Ok(()) => {}
        }
    }

    async fn leave(&self, cluster: &Cluster) {
        let left = cluster.stop().await.map_err(|error| error.to_string());
        lock(&self.remarks).extend(left.transpose());
    }

    pub async fn finish(&self) -> Vec<Result<String, String>> {
        lock(&self.idle).clear();
        let shared = lock(&self.shared).clone();
        if let Some(Ok(cluster)) = shared.cluster.get() {
            self.leave(cluster).await;
        }
        std::mem::take(&mut *lock(&self.remarks))
    }
}

/// The texts under keys such as `image` and `sidecarImage`.
pub fn images(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(images).collect(),
        Value::Object(map) => map
            .iter()
            .flat_map(|(key, value)| match value.as_str() {
                Some(name) if key.to_lowercase().ends_with("image") => vec![name],
                _ => images(value),
            })
            .collect(),
        _ => vec![],
    }
}
