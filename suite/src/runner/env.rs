//! What a case puts into a cluster: a namespace, a proxy and an operator of its own.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;

use super::clusters::Tenure;
use super::nudge::NudgeMonitor;
use super::sharing::Trial;
use super::{Error, OPERATOR_LOG_ROOM, Runner, Say};
use crate::case::{Case, Planned, PodFault, plan_within};
use crate::cluster::{Cluster, Reference};
use crate::history::Log;
use crate::node::{HostRequest, PodFaultRule, PodMatcher};
use crate::operator::{Running, Sink};
use crate::problem::Problem;
use crate::proxy::Proxy;

pub struct CaseEnv {
    pub cluster: Arc<Cluster>,
    pub tenure: Tenure,
    pub trial: Option<Trial>,
    pub began: Instant,
    pub namespace: Option<String>,
    pub operator: Option<Running>,
    /// The one that has taken its place.
    pub upgraded: OnceLock<Running>,
    pub operator_log: Arc<Mutex<Log>>,
    pub proxy: Option<Arc<Proxy>>,
    /// The objects that the case has created.
    pub resources: Mutex<Vec<Reference>>,
    pub nudges: Arc<NudgeMonitor>,
    /// Whether values that do not settle are taken back, to see the resource recover.
    pub takes_back: bool,
}

impl CaseEnv {
    pub fn new(cluster: Arc<Cluster>, tenure: Tenure) -> Self {
        let operator_log = Arc::new(Mutex::new(Log::new(OPERATOR_LOG_ROOM)));
        let (namespace, operator, proxy, resources, nudges) = Default::default();
        Self {
            cluster,
            tenure,
            trial: None,
            upgraded: OnceLock::new(),
            began: Instant::now(),
            namespace,
            operator,
            operator_log,
            proxy,
            resources,
            nudges,
            takes_back: true,
        }
    }

    /// Makes the namespace, plans the case for it, and starts the operator.
    pub async fn set_up(&mut self, runner: &Runner, case: &Case, say: Say<'_>) -> Result<Planned, Error> {
        let Runner { profile, operator: plan, .. } = runner;
        let (cluster, sink) = (&self.cluster, self.log_sink());
        if let Some(why) = plan.foreign_resources(cluster).await {
            return Ok(Planned::Skipped(why));
        }
        say("starting the operator".into());
        let namespace = self.namespace.insert(cluster.namespace(case.name()).await?);
        let may_grow = profile.spec.changes.storage.is_some() && runner.fixed_volumes.get().is_none();
        if may_grow && cluster.local().is_none() && !cluster.expands_volumes().await.unwrap_or(true) {
            let fixed = "it grows volumes, which the default storage class of this cluster does not allow";
            runner.fixed_volumes.get_or_init(|| fixed.into());
        }
        let planned = plan_within(case, profile, namespace, &runner.limits())?;
        let Planned::Ready(script) = &planned else { return Ok(planned) };
        // With no audit log, only the proxy tells what the operator writes and deletes.
        let is_narrowed = matches!(self.tenure, Tenure::Narrowed);
        let needs_proxy = is_narrowed || script.actions().any(|action| action.effects().needs_proxy);
        if needs_proxy || (!cluster.facts.audited && runner.limits().proxy.is_none()) {
            let listener = match &cluster.connection.config.proxy_url {
                Some(_) => Err(Problem::new("the cluster is behind another")),
                None => cluster.listen(plan.is_deployed()).await.map_err(Problem::new),
            };
            match listener {
                Ok(listener) => {
                    self.proxy = Some(Proxy::start(listener, &cluster.connection.config, cluster.client())?.into())
                }
                Err(_) if !needs_proxy => {}
                Err(why) if cluster.local().is_some() => return Err(why.into()),
                Err(why) => return Ok(Planned::Skipped(format!("it needs the API proxy, but {why}"))),
            }
        }
        self.proxy.iter().filter(|_| is_narrowed).for_each(|proxy| proxy.narrow_to(namespace));
        let plan = runner.first_release(script)?;
        if script.upgrades() {
            plan.prepare(cluster).await?;
        }
        let operator = plan.start(self.proxy.clone(), cluster, &profile.vars, namespace, sink).await?;
        let operator = self.operator.insert(operator);
        if plan.crds.is_empty() {
            operator.await_kind(&profile.objects(namespace)?[0]).await?;
        }
        Ok(planned)
    }

    /// Resolves when the operator sends a request that needs a cluster of its own.
    pub async fn left_view(&self) -> String {
        let Some(proxy) = &self.proxy else { return std::future::pending().await };
        proxy.left_view().await
    }

    /// Takes the operator's log.
    pub fn log_sink(&self) -> Sink {
        let (nudges, log, began) = (self.nudges.clone(), self.operator_log.clone(), self.began);
        Arc::new(move |bytes: &[u8]| {
            nudges.saw_log(Instant::now());
            log.lock().push(began.elapsed().as_millis() as u64, bytes);
        })
    }

    /// Ends the operator. Unless the cluster goes with the run and nobody else will see the resources, they are
    /// deleted first, while the operator can still finalize them.
    pub async fn stop_operator(&mut self, confined: bool) -> Result<(), Error> {
        let resources = std::mem::take(self.resources.get_mut());
        let deleted =
            if confined && self.cluster.throwaway() { Ok(()) } else { self.cluster.delete_and_wait(&resources).await };
        for operator in [self.upgraded.take(), self.operator.take()].into_iter().flatten() {
            operator.stop().await?;
        }
        self.proxy = None;
        Ok(deleted?)
    }

    /// Ends the processes of a local cluster's pods, and leaves the objects: to delete those costs more than a case.
    /// Returns false on any other cluster.
    pub fn abandon(&self) -> bool {
        let (Some(local), Some(namespace)) = (self.cluster.local(), self.namespace.clone()) else { return false };
        local
            .send(HostRequest::InjectPodFault(PodFaultRule {
                namespace,
                pods: PodMatcher::Abandoned,
                fault: PodFault::Vanish,
            }))
            .is_ok()
    }

    pub async fn clear(mut self, confined: bool) -> Result<(), Error> {
        let stopped = self.stop_operator(confined).await;
        if let Some(namespace) = &self.namespace {
            // The next operator would see what is left here, unless it is confined.
            let waits = !confined && !self.cluster.throwaway();
            stopped.and(self.cluster.objects.release(namespace, waits).await.map_err(Error::from))?;
        }
        Ok(())
    }
}
