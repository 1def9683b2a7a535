//! One run: a profile, its clusters, and any number of cases.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use indicatif::MultiProgress;
use serde_json::Value;
use tokio::sync::{OnceCell, Semaphore, watch};
use tokio_util::sync::CancellationToken;

use super::bench::Bench;
use super::pulse::Pulse;
use super::{Record, Settings, lock};
use crate::case::{Case, Limits, Planned, plan_within};
use crate::checks::{self, Judgement, Verdict};
use crate::cluster::{Cluster, Kind, Request};
use crate::history::Event;
use crate::input::{Error, nearest};
use crate::operator::Plan;
use crate::process::Scratch;
use crate::profile::Loaded;

/// With more abandoned namespaces than this, Kubernetes' periodic work would begin to tell. To start another cluster
/// then costs less than to clear them.
const MOST_ABANDONED: usize = 80;
/// A search never runs out of cases, so it gains nothing by waiting that long, and its memory stays lower.
const MOST_ABANDONED_BY_A_SEARCH: usize = 40;

/// The cluster that cases share, from when the first needs it.
#[derive(Default)]
struct Shared {
    cluster: OnceCell<Result<Arc<Cluster>, String>>,
    /// How many cases have left their objects in it.
    abandoned: AtomicUsize,
}

/// Why cases end early.
#[derive(Clone, Copy, Debug)]
pub enum Stop {
    Interrupted,
    FailFast,
    /// Whoever asked for this one run has no more use for it.
    Unwanted,
}

impl Stop {
    pub fn judgement(self) -> Judgement {
        match self {
            Self::Interrupted => Judgement::unjudged(Verdict::Inconclusive, "the run was interrupted"),
            Self::FailFast => {
                Judgement::unjudged(Verdict::Skipped, "another case did not pass, and --fail-fast is set")
            }
            Self::Unwanted => Judgement::unjudged(Verdict::Skipped, "it was called off"),
        }
    }

    pub fn event(self) -> Event {
        let why = self.judgement().reason.unwrap_or_default();
        if matches!(self, Self::Interrupted) { Event::Trouble { why } } else { Event::Skipped { why } }
    }
}

pub struct Session {
    pub profile: Loaded,
    pub operator: Plan,
    pub(super) pulse: Pulse,
    request: Request,
    progress: MultiProgress,
    pub jobs: usize,
    pub(super) slots: Semaphore,
    /// The most runs that one sweep may take.
    pub(super) sweep_runs: usize,
    /// Why volumes cannot grow, once a cluster has shown that.
    pub(super) fixed_volumes: OnceLock<String>,
    shared: Mutex<Arc<Shared>>,
    /// Finished cases. They are cleared only when another needs the room: most clusters go as a whole before that.
    idle: Mutex<Vec<Bench>>,
    /// What the user must hear at the end.
    remarks: Mutex<Vec<Result<String, String>>>,
    stop: watch::Sender<Option<Stop>>,
    _bundled: Option<Scratch>,
}

impl Session {
    /// Reads and checks all input. No cluster starts until a case needs it.
    pub async fn prepare(settings: &Settings, progress: &MultiProgress) -> Result<Self, Error> {
        let (profile, bundled) = settings.subject.load()?;
        let mut request = Request {
            kind: settings.cluster,
            context: settings.context.clone(),
            kubernetes_version: settings.kubernetes_version.clone(),
            kind_image: settings.kind_image.clone(),
            keep: settings.keep,
            crds: vec![],
            node: profile.node.clone(),
            base: profile.base.clone(),
        };
        request.check().map_err(Error::new)?;
        let ways = &profile.spec.operator;
        let deploys = request.takes_images() && ways.deploy.is_some() && ways.installed.is_none();
        let operator =
            Plan::load(ways, &profile.base, &profile.vars, if deploys { Kind::Kind } else { request.kind }).await;
        let operator = operator
            .and_then(|plan| plan.check_node(&profile.node).map(|()| plan))
            .map_err(|error| error.within(&profile.document.source))?;
        if request.kind == Kind::Local && request.context.is_some() && !operator.confined() {
            return Err(Error::new("the operator would act on what earlier runs have left in the kept cluster")
                .cure("confine it with `operator.scope: namespace`, or drop --context"));
        }
        request.crds = operator.crds();
        request.node.isolated |= operator.needs_isolation();
        profile.check_against(&request.crds)?;
        let (known, names) = (&profile.spec.known_failures, checks::names());
        if let Some(index) = known.iter().position(|known| !names.contains(&known.check.as_str())) {
            let (path, check) = (format!("knownFailures/{index}/check"), &known[index].check);
            return Err(profile.refuse(&path, format!("there is no check `{check}`"), nearest(check, names)));
        }
        // Cases mostly wait, so more of them than cores keep the machine busy. A cluster each costs more.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let mut webhooks = profile.spec.operator.run.iter().flat_map(|run| &run.webhooks);
        let needs_our_port = webhooks.any(|webhooks| webhooks.port.is_some()) && !request.node.isolated;
        let jobs = match (operator.confined(), settings.cluster) {
            (false, _) if needs_our_port => 1,
            (true, _) => settings.jobs.map_or(cores * 4, usize::from),
            (false, Kind::Local) => settings.jobs.map_or(cores, usize::from),
            (false, _) => 1,
        };
        Ok(Self {
            profile,
            operator,
            request,
            pulse: Pulse::start(),
            progress: progress.clone(),
            jobs,
            sweep_runs: settings.sweep_runs.map_or(usize::MAX, usize::from),
            slots: Semaphore::new(jobs.min(Semaphore::MAX_PERMITS)),
            shared: Mutex::default(),
            fixed_volumes: OnceLock::new(),
            idle: Mutex::default(),
            remarks: Mutex::default(),
            stop: watch::Sender::new(None),
            _bundled: bundled,
        })
    }

    /// What this run's kind of cluster, and its way to start the operator, rule out.
    pub(super) fn limits(&self) -> Limits {
        let kind = self.request.kind;
        Limits {
            proxy: self.operator.beyond_proxy(kind).map(|why| format!("it needs the API proxy, but {why}")),
            node: (kind != Kind::Local)
                .then(|| "it needs a fault at the node, which only --cluster local can inject".into()),
            expansion: self.fixed_volumes.get().cloned(),
        }
    }

    /// Why the case would be skipped, if it would. An error is a mistake in the case.
    pub fn check(&self, case: &Case) -> Result<Option<String>, Error> {
        Ok(match self.plan(case)? {
            Planned::Ready(_) => None,
            Planned::Skipped(why) => Some(why),
        })
    }

    /// What the case comes to, as far as that is known with no cluster.
    pub fn plan(&self, case: &Case) -> Result<Planned, Error> {
        plan_within(case, &self.profile, Loaded::ANY_NAMESPACE, &self.limits())
    }

    /// Runs a case as soon as there is room, in the order of the calls. `say` hears what it is doing.
    pub async fn run(&self, case: &Case, say: &(dyn Fn(String) + Sync)) -> Record {
        match self.check(case) {
            Ok(None) => {}
            Ok(Some(why)) => return Record::unjudged(case, Verdict::Skipped, why),
            Err(error) => return Record::unjudged(case, Verdict::Inconclusive, error),
        }
        let _slot = self.slots.acquire().await;
        self.run_variants(case, say).await
    }

    /// Runs a case that has no variants and no sweep as soon as there is room, unless or until it is `unwanted`.
    pub async fn attempt(&self, case: &Case, unwanted: &CancellationToken) -> Record {
        let _slot = unwanted.run_until_cancelled(self.slots.acquire()).await;
        self.run_until(case, unwanted, MOST_ABANDONED_BY_A_SEARCH, &|_| {}).await
    }

    /// Takes the steps of a plain case once, in a slot that the caller holds.
    pub(super) async fn run_once(&self, case: &Case, say: &(dyn Fn(String) + Sync)) -> Record {
        self.run_until(case, &CancellationToken::new(), MOST_ABANDONED, say).await
    }

    async fn run_until(
        &self,
        case: &Case,
        unwanted: &CancellationToken,
        most_abandoned: usize,
        say: &(dyn Fn(String) + Sync),
    ) -> Record {
        let shared = lock(&self.shared).clone();
        let record = self.run_in(&shared, case, unwanted, say).await;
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
        record
    }

    async fn run_in(
        &self,
        shared: &Shared,
        case: &Case,
        unwanted: &CancellationToken,
        say: &(dyn Fn(String) + Sync),
    ) -> Record {
        let cluster = tokio::select! {
            biased;
            stop = self.stopped(unwanted) => return Record { judgement: stop.judgement(), ..Record::unjudged(case, Verdict::Skipped, "") },
            cluster = self.cluster(shared, say) => cluster,
        };
        let mut bench = match cluster {
            Ok(cluster) => Bench::new(cluster, unwanted.clone()),
            Err(why) => return Record::unjudged(case, Verdict::Inconclusive, why),
        };
        let record = bench.run(self, case, say).await;
        say("cleaning up".into());
        if self.own_clusters() {
            let cluster = bench.cluster().clone();
            drop(bench);
            self.leave(&cluster).await;
        } else if self.request.keep || (bench.cluster().throwaway() && self.request.context.is_none()) {
            let done = !self.request.keep && self.operator.confined();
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
        record
    }

    /// An operator that watches every namespace gets a cluster for each case, where clusters are cheap.
    fn own_clusters(&self) -> bool {
        !self.operator.confined() && self.request.kind == Kind::Local
    }

    async fn cluster(&self, shared: &Shared, say: &(dyn Fn(String) + Sync)) -> Result<Arc<Cluster>, String> {
        say(format!("waiting for the {} cluster", self.request.kind));
        if self.own_clusters() {
            return self.start_cluster().await;
        }
        let cluster = shared.cluster.get_or_init(|| self.start_cluster()).await.clone()?;
        if !(self.request.keep && self.operator.confined()) {
            let idle = std::mem::take(&mut *lock(&self.idle));
            futures::future::join_all(idle.into_iter().map(|bench| self.clear(bench))).await;
        }
        Ok(cluster)
    }

    /// A cluster that is ready for the operator. Whoever asks for it must stop it.
    pub async fn start_cluster(&self) -> Result<Arc<Cluster>, String> {
        let cluster = Cluster::start(&self.request, &self.progress)
            .await
            .map_err(|error| format!("the cluster did not start: {error}"))?;
        let prepared = async {
            self.operator.prepare(&cluster).await.map_err(|error| error.to_string())?;
            let objects = self.profile.objects(Loaded::ANY_NAMESPACE).map_err(|error| error.to_string())?;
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

    async fn clear(&self, bench: Bench) {
        let cluster = bench.cluster().clone();
        self.remark(bench.clear(self.operator.confined()).await, &cluster);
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

    /// Ends the running cases, and starts no more.
    pub fn stop(&self, why: Stop) {
        self.stop.send_if_modified(|stop| stop.is_none() && stop.replace(why).is_none());
    }

    pub fn is_stopped(&self) -> bool {
        self.stop.borrow().is_some()
    }

    pub(super) async fn stopped(&self, unwanted: &CancellationToken) -> Stop {
        let mut stops = self.stop.subscribe();
        match unwanted.run_until_cancelled(stops.wait_for(Option::is_some)).await {
            Some(stop) => stop.ok().and_then(|stop| *stop).unwrap_or(Stop::Interrupted),
            None => Stop::Unwanted,
        }
    }

    /// Removes the cluster. Returns how to reach whatever was kept, and, as errors, what could not be removed.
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
fn images(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(images).collect(),
        Value::Object(map) => {
            let named = |(key, value): (&String, &'_ Value)| key.to_lowercase().ends_with("image") && value.is_string();
            map.iter()
                .flat_map(|entry| if named(entry) { entry.1.as_str().into_iter().collect() } else { images(entry.1) })
                .collect()
        }
        _ => vec![],
    }
}
