//! The runner: one profile, its clusters, and a number of slots in which cases run side by side.

use std::sync::{Arc, OnceLock};

use futures::FutureExt;
use indicatif::MultiProgress;
use tokio::sync::{SemaphorePermit, watch};
use tokio_util::sync::CancellationToken;

use super::admission::{Admission, Pace, cores};
use super::clusters::{Clusters, Leftover, Shared, Tenure};
use super::env::CaseEnv;
use super::load::LoadMonitor;
use super::pipeline::run_case;
use super::sharing::Sharing;
use super::{Record, Say, Settings};
use crate::case::{Action, Case, Limits, Planned, Script, plan_within};
use crate::checks::{self, Judgement, Verdict};
use crate::cluster::local::Local;
use crate::cluster::{Cluster, Kind, Request};
use crate::history::Event;
use crate::input::{Error, nearest};
use crate::operator::Plan;
use crate::process::Scratch;
use crate::profile::LoadedProfile;
use crate::profile::operator::Spec;

/// With more abandoned namespaces than this, Kubernetes' periodic work would begin to tell. To start another cluster
/// then costs less than to clear them.
const MOST_ABANDONED: usize = 80;
/// A search never runs out of cases, so it gains nothing by waiting that long, and its memory stays lower.
const MOST_ABANDONED_BY_A_SEARCH: usize = 40;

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
        let (verdict, why) = match self {
            Self::Interrupted => (Verdict::Inconclusive, "the run was interrupted"),
            Self::FailFast => (Verdict::Skipped, "another case did not pass, and --fail-fast is set"),
            Self::Unwanted => (Verdict::Skipped, "it was called off"),
        };
        Judgement::unjudged(verdict, why)
    }

    pub fn event(self) -> Event {
        let why = self.judgement().reason.unwrap_or_default();
        if matches!(self, Self::Interrupted) { Event::Trouble { why } } else { Event::Skipped { why } }
    }
}

pub struct Runner {
    pub profile: LoadedProfile,
    pub operator: Plan,
    /// That of `upgradeFrom`. A mistake in it concerns only the cases that upgrade.
    previous: Option<Result<Plan, Error>>,
    pub(super) load: LoadMonitor,
    clusters: Clusters,
    /// How many runs a search asks for at once.
    pub jobs: usize,
    pub(super) admission: Admission,
    /// The most runs that one sweep may take.
    pub(super) sweep_runs: usize,
    /// Why volumes cannot grow, once a cluster has shown that.
    pub(super) fixed_volumes: OnceLock<String>,
    /// Some case has seen the nudge make the operator reconcile.
    pub(super) nudge_works: OnceLock<()>,
    stop: watch::Sender<Option<Stop>>,
    _bundled: Option<Scratch>,
}

impl Runner {
    /// Reads and checks all input. No cluster starts until a case needs it.
    pub async fn prepare(settings: &Settings, progress: &MultiProgress) -> Result<Self, Error> {
        let (mut profile, bundled) = settings.profile_args.load()?;
        let mut images;
        (profile.node, images) = settings.pod_args.apply(profile.node, settings.cluster)?;
        images.pinned = settings.recorded_images.clone();
        profile.node.isolated |= settings.confined;
        let mut request = Request {
            kind: settings.cluster,
            context: settings.context.clone(),
            kubernetes_version: settings.kubernetes_version.clone(),
            kind_image: settings.kind_image.clone(),
            keep: settings.keep,
            crds: vec![],
            workers: false,
            confined: settings.confined,
            node: profile.node.clone(),
            images: images.into(),
            base: profile.base.clone(),
        };
        request.check().map_err(Error::new)?;
        let load = async |ways: &Spec| {
            let deploys = request.takes_images() && ways.deploy.is_some() && ways.installed.is_none();
            let plan =
                Plan::load(ways, &profile.base, &profile.vars, if deploys { Kind::Kind } else { request.kind }).await;
            let plan = plan.and_then(|plan| plan.check_node(&profile.node).map(|()| plan));
            let plan = plan.map_err(|error| error.within(&profile.document.source))?;
            Ok::<_, Error>(plan.with_sample(profile.objects(LoadedProfile::ANY_NAMESPACE)?))
        };
        let (operator, mut previous) = (load(&profile.spec.operator).await?, None);
        if let Some(ways) = profile.spec.operator.previous() {
            previous = Some(load(&ways).await);
        }
        if request.kind == Kind::Local && request.context.is_some() && !operator.confined() {
            return Err(Error::new("the operator would act on what earlier runs have left in the kept cluster")
                .cure("confine it with `operator.scope: namespace`, or drop --context"));
        }
        request.crds = operator.crds.clone();
        request.node.isolated |= operator.needs_isolation || previous.iter().flatten().any(|it| it.needs_isolation);
        profile.check_against(&request.crds)?;
        super::schemas::check_profile(&profile, &request.crds)?;
        let (known, names) = (&profile.spec.known_failures, checks::NAMES);
        if let Some(index) = known.iter().position(|known| !names.contains(&known.check.as_str())) {
            let (path, check) = (format!("knownFailures/{index}/check"), &known[index].check);
            return Err(profile.refuse(&path, format!("there is no check `{check}`"), nearest(check, names)));
        }
        let mut webhooks = profile.spec.operator.run.iter().flat_map(|run| &run.webhooks);
        let needs_our_port = webhooks.any(|webhooks| webhooks.port.is_some()) && !request.node.isolated;
        let is_local = settings.cluster == Kind::Local;
        let takes_turns = !operator.confined() && (needs_our_port || !is_local);
        let fixed = if takes_turns { Some(1) } else { settings.jobs.map(usize::from) };
        let narrows = is_local && !operator.confined() && !settings.keep && operator.can_be_narrowed(&profile.vars);
        let jobs = fixed.unwrap_or(if operator.confined() || narrows { cores() * 4 } else { cores() });
        let clusters = Clusters::new(request, progress.clone(), operator.confined());
        if !narrows {
            clusters.sharing.end("this profile and these settings do not call for it");
        }
        let runner = Self {
            clusters,
            profile,
            operator,
            previous,
            load: LoadMonitor::start(settings.cluster == Kind::Kind),
            jobs,
            sweep_runs: settings.sweep_runs.map_or(usize::MAX, usize::from),
            admission: match (settings.cluster, fixed) {
                (Kind::Local, None) => Admission::measured(Pace::LOCAL),
                (Kind::Kind, None) => Admission::measured(Pace::KIND),
                _ => Admission::fixed(jobs),
            },
            fixed_volumes: OnceLock::new(),
            nudge_works: OnceLock::new(),
            stop: watch::Sender::new(None),
            _bundled: bundled,
        };
        runner.check_fields(&settings.fields).map(|()| runner)
    }

    pub fn images(&self) -> Arc<crate::images::Images> {
        self.clusters.request.images.clone()
    }

    /// What this run's kind of cluster, and its way to start the operator, rule out.
    pub(super) fn limits(&self) -> Limits {
        let kind = self.clusters.kind();
        let foreign = "it needs a fault at a node, and Shakedown touches only the nodes of a cluster that it creates";
        let node = (!self.clusters.can_create()).then(|| foreign.to_owned());
        let unisolated = "it needs a network of its own, and this machine forbids user namespaces; allow them, or use --cluster kind";
        let other_crds = self.previous.iter().flatten().any(|previous| previous.crds != self.operator.crds);
        Limits {
            proxy: self.operator.why_no_proxy(kind).map(|why| format!("it needs the API proxy, but {why}")),
            local_node: (kind != Kind::Local).then(|| "only --cluster local can inject this fault".into()),
            workers: node
                .clone()
                .or_else(|| (kind == Kind::Local && !Local::can_be_isolated()).then(|| unisolated.into())),
            upgrade: (other_crds && node.is_some())
                .then(|| "it replaces CRDs, and so needs a cluster that Shakedown creates".into()),
            node,
            expansion: self.fixed_volumes.get().cloned(),
        }
    }

    /// The release of the operator that a case starts with.
    pub(super) fn first_release(&self, script: &Script) -> Result<&Plan, Error> {
        let previous = self.previous.as_ref().filter(|_| script.upgrades());
        previous.map_or(Ok(&self.operator), |plan| plan.as_ref().map_err(Error::clone))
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
        let planned = plan_within(case, &self.profile, LoadedProfile::ANY_NAMESPACE, &self.limits())?;
        if let Planned::Ready(script) = &planned {
            self.first_release(script)?;
            super::schemas::check_case(case, script, || self.operator.crds.clone())?;
        }
        Ok(planned)
    }

    /// A rough measure of how long the case takes, in waits for the operator.
    pub fn length(&self, case: &Case) -> usize {
        let waits = |action: &Action| match action {
            Action::Sweep | Action::TryFields => 100,
            Action::Partition(_) | Action::Drain => 6,
            Action::Hold { resyncs, .. } => usize::from(*resyncs),
            action => usize::from(action.effects().settles),
        };
        let variants = Some(case.variants()).filter(|all| !all.is_empty()).unwrap_or_else(|| vec![case.clone()]);
        let length = |variant: &Case| match self.plan(variant) {
            Ok(Planned::Ready(script)) => script.actions().map(waits).sum(),
            _ => 0,
        };
        variants.iter().map(length).sum()
    }

    /// Waits for room for one more run, unless or until that is not to be.
    pub(super) async fn slot(&self, unwanted: &CancellationToken) -> Option<SemaphorePermit<'_>> {
        tokio::select! {
            biased;
            _ = self.stopped(unwanted) => None,
            slot = self.admission.slot(&self.load, &self.clusters) => slot,
        }
    }

    pub(super) fn sharing(&self) -> &Sharing {
        &self.clusters.sharing
    }

    /// Runs a case as soon as there is room, in the order of the calls. `say` hears what it is doing.
    pub async fn run(&self, case: &Case, say: Say<'_>) -> Record {
        match self.check(case) {
            Ok(None) => {}
            Ok(Some(why)) => return Record::unjudged(case, Verdict::Skipped, why),
            Err(error) => return Record::unjudged(case, Verdict::Inconclusive, error),
        }
        if case.tries_fields() {
            return self.run_field_case(case, say).await;
        }
        let _slot = self.slot(&CancellationToken::new()).await;
        self.run_variants(case, say).await
    }

    /// Runs a case that has no variants and no sweep as soon as there is room, unless or until it is `unwanted`.
    pub async fn attempt(&self, case: &Case, unwanted: &CancellationToken) -> Record {
        self.attempt_with(case, unwanted, true, async |_, _| {}).await
    }

    /// The same. `then` sees the case's cluster while the operator still runs.
    pub(super) async fn attempt_with(
        &self,
        case: &Case,
        unwanted: &CancellationToken,
        takes_back: bool,
        then: impl AsyncFnOnce(&CaseEnv, &Record),
    ) -> Record {
        let _slot = self.slot(unwanted).await;
        let shared = self.clusters.share();
        let record = self.run_in(&shared, case, unwanted, &|_| {}, takes_back, then).await;
        self.clusters.release(shared, MOST_ABANDONED_BY_A_SEARCH).await;
        record
    }

    /// Takes the steps of a plain case once, in a slot that the caller holds.
    pub(super) async fn run_once(&self, case: &Case, say: Say<'_>) -> Record {
        let shared = self.clusters.share();
        let record = self.run_in(&shared, case, &CancellationToken::new(), say, true, async |_, _| {}).await;
        self.clusters.release(shared, MOST_ABANDONED).await;
        record
    }

    async fn run_in(
        &self,
        shared: &Shared,
        case: &Case,
        unwanted: &CancellationToken,
        say: Say<'_>,
        takes_back: bool,
        then: impl AsyncFnOnce(&CaseEnv, &Record),
    ) -> Record {
        let script = match self.plan(case) {
            Ok(Planned::Ready(script)) => script,
            Ok(Planned::Skipped(why)) => return Record::unjudged(case, Verdict::Skipped, why),
            Err(error) => return Record::unjudged(case, Verdict::Inconclusive, error),
        };
        loop {
            let cluster = async {
                say(format!("waiting for the {} cluster", self.clusters.kind()));
                self.clusters.for_case(shared, self, &script).await
            };
            let cluster = tokio::select! {
                biased;
                stop = self.stopped(unwanted) => return Record { judgement: stop.judgement(), ..Record::unjudged(case, Verdict::Skipped, "") },
                cluster = cluster => cluster,
            };
            let mut env = match cluster {
                Ok(env) => CaseEnv { takes_back, ..env },
                Err(why) => return Record::unjudged(case, Verdict::Inconclusive, why),
            };
            let record = run_case(self, &mut env, case, unwanted, say).await;
            let may_be_void = matches!(env.tenure, Tenure::Narrowed) && !self.is_stopped() && !unwanted.is_cancelled();
            if may_be_void && self.sharing().voids(&record, env.left_view().now_or_never()) {
                self.clusters.put_away(shared, env).await;
                continue;
            }
            then(&env, &record).await;
            say("cleaning up".into());
            self.clusters.put_away(shared, env).await;
            return record;
        }
    }

    /// A cluster that is ready for the operator. Whoever asks for it must stop it.
    pub async fn start_cluster(&self) -> Result<Arc<Cluster>, super::Error> {
        self.clusters.start(self).await
    }

    /// Ends the running cases, and starts no more.
    pub fn stop(&self, why: Stop) {
        self.stop.send_if_modified(|stop| stop.is_none() && stop.replace(why).is_none());
    }

    /// Whether some case has seen the profile's nudge make the operator reconcile.
    pub fn nudge_works(&self) -> bool {
        self.nudge_works.get().is_some()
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

    /// Removes the cluster. Returns what is left.
    pub async fn finish(&self) -> Vec<Leftover> {
        self.clusters.finish().await
    }
}
