//! The clusters of one run: which one a case gets, and what becomes of it afterwards.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::TryFutureExt;
use indicatif::MultiProgress;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{OnceCell, OwnedMutexGuard, Semaphore};

use super::admission::cores;
use super::env::CaseEnv;
use super::sharing::Sharing;
use super::{Error, Runner};
use crate::case::Script;
use crate::cluster::{Cluster, Kind, Request};
use crate::problem::Problem;
use crate::profile::LoadedProfile;

/// The cluster that cases share, from when the first needs it.
#[derive(Default)]
pub struct Shared {
    cluster: OnceCell<Result<Arc<Cluster>, Problem>>,
    /// How many cases have left their objects in it.
    abandoned: AtomicUsize,
}

/// How a case holds its cluster.
pub enum Tenure {
    Shared,
    /// It is shared too, and the proxy hides the other cases from the operator.
    Narrowed,
    /// The cluster goes with the case.
    Own,
    /// No other case gets the cluster until this is dropped.
    Turn(#[expect(dead_code, reason = "it is only held")] OwnedMutexGuard<()>),
}

/// Something that a run leaves behind.
pub enum Leftover {
    /// A cluster, with how to reach and to remove it.
    Kept(String),
    NotRemoved(Error),
}

pub struct Clusters {
    pub request: Request,
    progress: MultiProgress,
    /// The operator acts on nothing but its case's namespace.
    confined: bool,
    pub sharing: Sharing,
    /// A start takes all the processor time that it gets, so more at once would only starve the running cases.
    starts: Semaphore,
    shared: Mutex<Arc<Shared>>,
    /// The kind cluster with workers, which takes too long to make for each case.
    with_workers: Shared,
    turn: Arc<tokio::sync::Mutex<()>>,
    /// Finished cases. They are cleared only when another needs the room: most clusters go as a whole before that.
    idle: Mutex<Vec<CaseEnv>>,
    /// What the user must hear at the end.
    leftovers: Mutex<Vec<Leftover>>,
}

impl Clusters {
    pub fn new(request: Request, progress: MultiProgress, confined: bool) -> Self {
        let (sharing, shared, with_workers, turn, idle, leftovers) = Default::default();
        Self {
            request,
            progress,
            confined,
            sharing,
            starts: Semaphore::new(cores()),
            shared,
            with_workers,
            turn,
            idle,
            leftovers,
        }
    }

    pub fn kind(&self) -> Kind {
        self.request.kind
    }

    /// Whether the run creates its clusters, or else can make another at little cost.
    pub fn can_create(&self) -> bool {
        self.request.context.is_none() || self.request.kind == Kind::Local
    }

    /// Whether one more case needs no new cluster, as a rule.
    pub fn are_shared(&self) -> bool {
        self.confined || self.sharing.works()
    }

    pub fn is_starting(&self) -> bool {
        self.starts.available_permits() < cores()
    }

    /// An operator that sees every namespace gets a cluster for each case, where clusters are cheap.
    fn one_for_each_case(&self) -> bool {
        !self.confined && self.request.kind == Kind::Local
    }

    /// A case holds this for as long as it runs, and then gives it to [`Clusters::release`].
    pub fn share(&self) -> Arc<Shared> {
        self.shared.lock().clone()
    }

    /// If more than `most_abandoned` cases have left their objects in this cluster, later ones get another.
    pub async fn release(&self, shared: Arc<Shared>, most_abandoned: usize) {
        let is_of_no_use = self.one_for_each_case() && !self.sharing.is_possible();
        if is_of_no_use || shared.abandoned.load(Ordering::Relaxed) > most_abandoned {
            let mut current = self.shared.lock();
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
    pub async fn for_case(&self, shared: &Shared, runner: &Runner, script: &Script) -> Result<CaseEnv, Error> {
        let (workers, crds) = (script.needs_workers(), &runner.first_release(script)?.crds);
        let mut request = Request { workers, ..self.request.clone() };
        request.node.isolated |= workers;
        let start = async || self.start_as(&request, runner).await.map_err(Problem::new);
        if let Some(trial) = self.sharing.join(script).await {
            let cluster = shared.cluster.get_or_init(start).await.clone()?;
            return Ok(CaseEnv { trial, ..CaseEnv::new(cluster, Tenure::Narrowed) });
        }
        if self.one_for_each_case() || *crds != request.crds || (workers && request.kind == Kind::Local) {
            let cluster =
                self.start_as(&Request { crds: crds.clone(), context: None, ..request.clone() }, runner).await?;
            return Ok(CaseEnv::new(cluster, Tenure::Own));
        }
        if workers {
            let turn = self.turn.clone().lock_owned().await;
            let cluster = self.with_workers.cluster.get_or_init(start).await.clone()?;
            cluster.await_nodes().await?;
            return Ok(CaseEnv::new(cluster, Tenure::Turn(turn)));
        }
        let cluster = shared.cluster.get_or_init(start).await.clone()?;
        if !(self.request.keep && self.confined) {
            let idle = std::mem::take(&mut *self.idle.lock());
            futures::future::join_all(idle.into_iter().map(|env| self.clear(env))).await;
        }
        Ok(CaseEnv::new(cluster, Tenure::Shared))
    }

    pub async fn start(&self, runner: &Runner) -> Result<Arc<Cluster>, Error> {
        self.start_as(&self.request, runner).await
    }

    async fn start_as(&self, request: &Request, runner: &Runner) -> Result<Arc<Cluster>, Error> {
        let _start = self.starts.acquire().await;
        let cluster = Cluster::start(request, &self.progress).await;
        let cluster = cluster.map_err(|error| Problem::new(format!("the cluster did not start: {error}")))?;
        let load_images = async {
            let objects = runner.profile.objects(LoadedProfile::ANY_NAMESPACE)?;
            for image in objects.iter().flat_map(images) {
                cluster.load_image(image).await?;
            }
            Ok::<_, Error>(())
        };
        if let Err(why) = tokio::try_join!(runner.operator.prepare(&cluster).err_into(), load_images) {
            self.leave(&cluster).await;
            return Err(why);
        }
        Ok(Arc::new(cluster))
    }

    /// Does as little with a finished case as its cluster allows.
    pub async fn put_away(&self, shared: &Shared, mut env: CaseEnv) {
        env.trial = None;
        if matches!(env.tenure, Tenure::Own) {
            let cluster = env.cluster.clone();
            drop(env);
            self.leave(&cluster).await;
        } else if matches!(env.tenure, Tenure::Turn(_)) && self.request.keep && self.confined {
            env.tenure = Tenure::Shared;
            self.idle.lock().push(env);
        } else if matches!(env.tenure, Tenure::Turn(_)) {
            self.clear(env).await;
        } else if self.request.keep || (env.cluster.throwaway() && self.request.context.is_none()) {
            let done = !self.request.keep && (self.confined || matches!(env.tenure, Tenure::Narrowed));
            if done {
                self.note_leftover(env.stop_operator(true).await, &env.cluster);
            }
            if done && env.abandon() {
                shared.abandoned.fetch_add(1, Ordering::Relaxed);
            } else {
                self.idle.lock().push(env);
            }
        } else {
            self.clear(env).await;
        }
    }

    async fn clear(&self, env: CaseEnv) {
        let cluster = env.cluster.clone();
        self.note_leftover(env.clear(self.confined).await, &cluster);
    }

    /// What could not be removed matters only in a cluster that stays.
    fn note_leftover(&self, cleared: Result<(), Error>, cluster: &Cluster) {
        match cleared {
            Err(why) if cluster.throwaway() => tracing::warn!("clean-up: {why}"),
            Err(why) => self.leftovers.lock().push(Leftover::NotRemoved(why)),
            Ok(()) => {}
        }
    }

    async fn leave(&self, cluster: &Cluster) {
        match cluster.stop().await {
            Ok(kept) => self.leftovers.lock().extend(kept.map(Leftover::Kept)),
            Err(error) => self.leftovers.lock().push(Leftover::NotRemoved(error.into())),
        }
    }

    pub async fn finish(&self) -> Vec<Leftover> {
        self.idle.lock().clear();
        let shared = self.shared.lock().clone();
        for cluster in [shared.cluster.get(), self.with_workers.cluster.get()].into_iter().flatten().flatten() {
            self.leave(cluster).await;
        }
        std::mem::take(&mut *self.leftovers.lock())
    }
}

/// The texts under keys such as `image`, `sidecarImage` and `imageName`.
pub fn images(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(images).collect(),
        Value::Object(map) => map
            .iter()
            .flat_map(|(key, value)| match value.as_str() {
                Some(name) if key.to_lowercase().trim_end_matches("name").ends_with("image") => vec![name],
                _ => images(value),
            })
            .collect(),
        _ => vec![],
    }
}
