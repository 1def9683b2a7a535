//! Sets a case up with a namespace and an operator of its own, records it, and gathers its evidence.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use kube::Api;
use kube::config::Kubeconfig;
use tokio_util::sync::CancellationToken;

use super::nudge::NudgeMonitor;
use super::pod_logs::PodLogs;
use super::recorder::Recorder;
use super::requests::{Follower, Requests};
use super::trial::Trial;
use super::watches::Watches;
use super::{OPERATOR_LOG_ROOM, Record, Session, cast, lock};
use crate::case::{Action, Ailment, Case, Planned, Script, plan_within};
use crate::checks::{Judgement, Verdict};
use crate::cluster::local::{Affliction, Pods};
use crate::cluster::{Cluster, Reference};
use crate::history::{Event, Log};
use crate::input::to_yaml;
use crate::operator::Running;
use crate::probe::Prober;
use crate::process::Scratch;
use crate::profile::Change;
use crate::proxy::Proxy;

/// How long an operator that was stopped when its case ended may take to come back for the clean-up.
const REVIVAL: std::time::Duration = std::time::Duration::from_secs(30);

/// What a case has put into a cluster.
pub struct Bench {
    cluster: Arc<Cluster>,
    namespace: Option<String>,
    operator: Option<Running>,
    proxy: Option<Arc<Proxy>>,
    resources: Vec<Reference>,
    nudges: Arc<NudgeMonitor>,
    unwanted: CancellationToken,
}

impl Bench {
    pub fn new(cluster: Arc<Cluster>, unwanted: CancellationToken) -> Self {
        Self {
            cluster,
            namespace: None,
            operator: None,
            proxy: None,
            resources: vec![],
            nudges: Arc::default(),
            unwanted,
        }
    }

    /// Runs the case. All evidence is in the record before anything is cleaned up.
    pub async fn run(&mut self, session: &Session, case: &Case, say: &(dyn Fn(String) + Sync)) -> Record {
        let (began, cluster, unwanted) = (Instant::now(), self.cluster.clone(), self.unwanted.clone());
        let log = Arc::new(Mutex::new(Log::new(OPERATOR_LOG_ROOM)));
        let mut record = Record::unjudged(case, Verdict::Inconclusive, "");
        let set_up = tokio::select! {
            set_up = self.set_up(session, case, began, log.clone(), say) => set_up,
            cause = cluster.died() => Err(cause),
            stop = session.stopped(&unwanted) => Ok(Err(stop.judgement())),
        };
        match set_up {
            Ok(Ok(script)) => self.record(session, script, began, &mut record, say).await,
            Ok(Err(judgement)) => record.judgement = judgement,
            Err(why) => record.judgement = Judgement::unjudged(Verdict::Inconclusive, why),
        }
        record.seconds = began.elapsed().as_secs_f64();
        if let Some(history) = &mut record.history {
            let node = cluster.local().map(|_| cluster.node());
            history.cluster.pods = cast::describe(&history.entries, node).unwrap_or(cluster.facts().pods.clone());
        }
        record.cluster = Some(record.history.as_ref().map_or(cluster.facts(), |history| &history.cluster).clone());
        record.operator_log = lock(&log).clone();
        record.operator_version = self.operator.as_ref().map(Running::version);
        record.secrets.extend(self.operator.iter().flat_map(Running::secrets).map(String::into_bytes));
        if let Some(namespace) = self.namespace.as_ref().filter(|_| record.judgement.verdict != Verdict::Pass) {
            record.install = session
                .operator
                .manifests(&cluster.client(), &session.profile.vars, namespace)
                .await
                .unwrap_or_default();
        }
        record
    }

    /// The script, or the judgement on a case that is not to run.
    async fn set_up(
        &mut self,
        session: &Session,
        case: &Case,
        began: Instant,
        log: Arc<Mutex<Log>>,
        say: &(dyn Fn(String) + Sync),
    ) -> Result<Result<Arc<Script>, Judgement>, String> {
        let cluster = &self.cluster;
        if let Some(why) = session.operator.trespass(cluster).await {
            return Ok(Err(Judgement::unjudged(Verdict::Skipped, why)));
        }
        say("starting the operator".into());
        let namespace = self.namespace.insert(cluster.namespace(case.name()).await.map_err(|error| error.to_string())?);
        let may_grow = session.profile.spec.changes.storage.is_some() && session.fixed_volumes.get().is_none();
        if may_grow && cluster.local().is_none() && !cluster.expands_volumes().await.unwrap_or(true) {
            let fixed = "it grows volumes, which the default storage class of this cluster does not allow";
            session.fixed_volumes.get_or_init(|| fixed.into());
        }
        let planned = plan_within(case, &session.profile, namespace, &session.limits());
        let script = match planned.map_err(|error| error.to_string())? {
            Planned::Ready(script) => script,
            Planned::Skipped(why) => return Ok(Err(Judgement::unjudged(Verdict::Skipped, why))),
        };
        // With no audit log, only the proxy tells what the operator writes and deletes.
        let needs_proxy = script.actions().any(Action::needs_proxy);
        if needs_proxy || (!cluster.facts().audited && session.limits().proxy.is_none()) {
            let listener = cluster.listen(session.operator.is_deployed()).await.map_err(|error| error.to_string());
            let direct =
                cluster.config().proxy_url.is_none().then_some(()).ok_or("the cluster is behind another".to_owned());
            match direct.and(listener) {
                Ok(listener) => self.proxy = Some(Proxy::start(listener, cluster.config(), cluster.client())?.into()),
                Err(_) if !needs_proxy => {}
                Err(why) if cluster.local().is_some() => return Err(why),
                Err(why) => {
                    return Ok(Err(Judgement::unjudged(
                        Verdict::Skipped,
                        format!("it needs the API proxy, but {why}"),
                    )));
                }
            }
        }
        let nudges = self.nudges.clone();
        let sink = move |bytes: &[u8]| {
            nudges.saw_log(Instant::now());
            lock(&log).push(began.elapsed().as_millis() as u64, bytes);
        };
        let operator = session
            .operator
            .start_behind(self.proxy.clone(), cluster, &session.profile.vars, namespace, Arc::new(sink))
            .await;
        let operator = self.operator.insert(operator.map_err(|error| error.to_string())?);
        if !session.operator.has_crds() {
            let objects = session.profile.objects(namespace).map_err(|error| error.to_string())?;
            operator.await_kind(&objects[0]).await.map_err(|error| error.to_string())?;
        }
        Ok(Ok(script.into()))
    }

    async fn record(
        &mut self,
        session: &Session,
        script: Arc<Script>,
        began: Instant,
        record: &mut Record,
        say: &(dyn Fn(String) + Sync),
    ) {
        let cluster = self.cluster.clone();
        let recorder = Arc::new(Recorder::new(script.clone(), cluster.facts().clone(), began));
        let pod_logs = PodLogs::follow(Api::namespaced(cluster.client(), &script.namespace), recorder.clone());
        if let Err(why) = self.attend(session, &record.case, &script, &recorder, say).await {
            // A lost control plane shows first as a failed request, which says less.
            let cause = tokio::time::timeout(std::time::Duration::from_millis(100), cluster.died()).await;
            recorder.record(Event::Trouble { why: cause.unwrap_or(why) });
        }
        record.pod_logs = pod_logs.finish();
        let tape = recorder.tape();
        (record.judgement, record.history) = (tape.judge.judgement(), Some(tape.history.clone()));
        record.secrets = tape.secrets.iter().cloned().collect();
    }

    async fn attend(
        &mut self,
        session: &Session,
        case: &Case,
        script: &Script,
        recorder: &Arc<Recorder>,
        say: &(dyn Fn(String) + Sync),
    ) -> Result<(), String> {
        let (cluster, profile, namespace) = (&*self.cluster, &session.profile, script.namespace.as_str());
        let mut own = Vec::new();
        for (index, object) in profile.objects(namespace).map_err(|error| error.to_string())?.iter().enumerate() {
            let found = cluster.objects().locate(object, namespace).await;
            let found = found.map_err(|error| format!("{}: {error}", profile.file_of(index).display()))?;
            own.extend(found.namespace.map(|_| found.resource));
        }
        let plural = own.first().map(|resource| resource.plural.clone()).unwrap_or_default();
        if !session.operator.has_crds() {
            let checked = super::schemas::check_live(cluster.client(), &plural, profile, case, script).await;
            checked.map_err(|error| error.to_string())?;
        }
        let reads_children = |action: &Action| match action {
            Action::Edit(edit) => edit.change == Change::Metadata,
            Action::Hold { resyncs, .. } => *resyncs > 1,
            _ => matches!(action, Action::Assert(_) | Action::DeleteChildren | Action::DeleteResource { .. }),
        };
        let watches =
            Watches::start(&cluster.client(), namespace, own, script.actions().any(reads_children), recorder).await?;
        let watches = Arc::new(watches);
        let requests = Requests::follow(Follower {
            cluster: self.cluster.clone(),
            watches: watches.clone(),
            recorder: recorder.clone(),
            nudges: self.nudges.clone(),
            deletions: cluster.deletions(namespace),
            writes: match &self.proxy {
                Some(proxy) if !cluster.facts().audited => proxy.writes(),
                _ => cluster.writes(namespace),
            },
        });
        if let Some(proxy) = &self.proxy {
            let recorder = Arc::downgrade(recorder);
            proxy.tell_to(move |event| _ = recorder.upgrade().map(|recorder| recorder.record(event)));
        }
        let scratch = Scratch::new().map_err(|error| format!("cannot make a temporary folder: {error}"))?;
        let (kubeconfig, vars) =
            (kubeconfig_in(cluster.kubeconfig(), namespace, scratch.path())?, profile.vars_in(namespace));
        let operator = self.operator.as_mut().ok_or("the operator is not running")?;
        let exits = operator.exits();
        let trial = Trial {
            plan: &session.operator,
            operator,
            proxy: self.proxy.as_deref(),
            plural: &plural,
            neighbour: Default::default(),
            cluster,
            profile,
            script,
            recorder,
            case_folder: case.folder(),
            watches: &watches,
            prober: Prober {
                cluster,
                namespace,
                kubeconfig: &kubeconfig,
                base: &profile.base,
                vars: &vars,
                shells: Default::default(),
                learnt: Default::default(),
            },
            pulse: &session.pulse,
            made: Mutex::default(),
            written: Mutex::default(),
            requests: &requests,
            nudges: &self.nudges,
            nudge_works: &session.nudge_works,
        };
        let selectors = script.groups.iter().map(|group| group.pods.clone()).collect();
        trial.declare_members(namespace, Pods::Others { names: Vec::new(), selectors })?;
        let result = tokio::select! {
            biased;
            cause = cluster.died() => Err(cause),
            stop = session.stopped(&self.unwanted) => { recorder.record(stop.event()); Ok(()) }
            result = trial.run(exits, say) => result,
        };
        self.resources = trial.made().clone();
        // The operator may yet have to finalize its resources.
        self.proxy.iter().for_each(|proxy| _ = proxy.heal());
        if cluster.local().is_none() && trial.state(|state| state.operator_stopped) {
            let _ = tokio::time::timeout(REVIVAL, trial.revive()).await;
        }
        trial.collect_neighbours_secrets().await;
        watches.collect_secrets(namespace).await;
        result
    }

    pub fn cluster(&self) -> &Arc<Cluster> {
        &self.cluster
    }

    /// Ends the operator. Unless the cluster goes with the run and nobody else will see the resources, they are
    /// deleted first, while the operator can still finalize them.
    pub async fn stop_operator(&mut self, confined: bool) -> Result<(), String> {
        let resources = std::mem::take(&mut self.resources);
        let deleted =
            if confined && self.cluster.throwaway() { Ok(()) } else { self.cluster.delete_and_wait(&resources).await };
        if let Some(operator) = self.operator.take() {
            operator.stop().await.map_err(|error| error.to_string())?;
        }
        self.proxy = None;
        deleted.map_err(|error| error.to_string())
    }

    /// Ends the processes of a local cluster's pods, and leaves the objects: to delete those costs more than a case.
    /// Returns false on any other cluster.
    pub fn abandon(&self) -> bool {
        let (Some(local), Some(namespace)) = (self.cluster.local(), self.namespace.clone()) else { return false };
        local.afflict(Affliction { namespace, pods: Pods::Abandoned, ailment: Ailment::Vanish }).is_ok()
    }

    pub async fn clear(mut self, confined: bool) -> Result<(), String> {
        let stopped = self.stop_operator(confined).await;
        if let Some(namespace) = &self.namespace {
            let released = self.cluster.release(namespace).await.map_err(|error| error.to_string());
            self.cluster.local().map(|local| local.cure(namespace));
            stopped.and(released)?;
        }
        Ok(())
    }
}

/// A copy of the kubeconfig whose context is in `namespace`.
fn kubeconfig_in(original: &Path, namespace: &str, folder: &Path) -> Result<PathBuf, String> {
    let mut config = Kubeconfig::read_from(original).map_err(|error| error.to_string())?;
    config
        .contexts
        .iter_mut()
        .flat_map(|named| &mut named.context)
        .for_each(|context| context.namespace = Some(namespace.into()));
    let path = folder.join("kubeconfig");
    std::fs::write(&path, to_yaml(&config)).map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    Ok(path)
}
