//! The sample under a live operator: edit it, and see what comes of that.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, ListParams};
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;

use super::log::OperatorLog;
use super::readiness;
use crate::cluster::{Cluster, Reference, explain, patch};
use crate::history::Object;
use crate::operator::Running;
use crate::problem::Problem;
use crate::runner::Runner;

const POLL: Duration = Duration::from_millis(100);
/// Whatever still moves after this long is taken as it is.
const LONGEST_WAIT: Duration = Duration::from_secs(300);
const LOG_LINES: usize = 10;

/// The resource and what has been made for it, at one time.
pub struct Observation {
    pub resource: Value,
    /// Those that could be members: no Job's, and none that has ended or is on its way out.
    pub pods: Vec<Object>,
    pub workloads: Vec<Object>,
}

impl Observation {
    pub fn pods_are_ready(&self) -> bool {
        self.pods.iter().all(Object::serves)
    }

    pub fn says_ready(&self) -> bool {
        readiness::from_status(&self.resource).is_some_and(|sign| sign.holds)
    }

    /// What counts as a change.
    fn shape(&self) -> Value {
        let pods: Vec<_> = self.pods.iter().map(|pod| json!([pod.uid, pod.serves()])).collect();
        let workloads: Vec<_> = self.workloads.iter().map(|it| json!([it.uid, it.replicas()])).collect();
        json!([pods, workloads, self.says_ready()])
    }
}

pub struct LiveSample<'a> {
    pub namespace: String,
    /// The longest that the operator has taken to make its next move.
    pub longest_pause: Duration,
    cluster: &'a Cluster,
    operator: Running,
    exits: UnboundedReceiver<String>,
    log: OperatorLog,
    made: Vec<Reference>,
    /// The UIDs of what was there before the sample, such as the operator's own pods.
    earlier: HashSet<String>,
}

impl<'a> LiveSample<'a> {
    pub async fn start(runner: &Runner, cluster: &'a Cluster, log: OperatorLog) -> Result<Self, Problem> {
        runner.operator.foreign_resources(cluster).await.map_or(Ok(()), |foreign| Err(Problem::new(foreign)))?;
        let namespace = cluster.namespace("init").await.map_err(Problem::new)?;
        let operator = runner.operator.start(None, cluster, &runner.profile.vars, &namespace, log.sink()).await;
        let mut operator = operator.map_err(Problem::new)?;
        log.hide(operator.secrets());
        let (exits, longest_pause) = (operator.exits(), Duration::ZERO);
        Ok(Self { namespace, longest_pause, cluster, operator, exits, log, made: vec![], earlier: HashSet::new() })
    }

    pub async fn create(&mut self, objects: &[Value]) -> Result<(), Problem> {
        let (pods, workloads) = self.list().await?;
        self.earlier = pods.into_iter().chain(workloads).map(|object| object.uid).collect();
        for object in objects {
            self.made.push(self.cluster.apply(object, &self.namespace).await.map_err(Problem::new)?);
        }
        Ok(())
    }

    /// Edits one of the created objects, and tells whether the API server accepted that. A list is a JSON patch.
    pub async fn try_patch(&self, object: usize, body: &Value) -> bool {
        let target = &self.made[object];
        matches!(patch(&target.api(&self.cluster.client()), &target.name, body).await, Ok(Ok(())))
    }

    /// One of the created objects, as it is now.
    pub async fn object(&self, object: usize) -> Result<Value, Problem> {
        let target = &self.made[object];
        let found = target.api(&self.cluster.client()).get(&target.name).await;
        Ok(json!(found.map_err(|error| Problem::new(format!("cannot read {target}: {}", explain(&error))))?))
    }

    /// Looks until nothing has changed for as long as `silence` asks of the latest observation.
    pub async fn watch(&mut self, silence: impl Fn(&Observation) -> Duration) -> Result<Observation, Problem> {
        let began = Instant::now();
        let (mut changed, mut last) = (began, None::<Observation>);
        loop {
            if let Ok(exit) = self.exits.try_recv() {
                return Err(Problem::new(self.operator.early_exit(&exit)));
            }
            let (resource, (pods, workloads)) = tokio::try_join!(self.object(0), self.list())?;
            let seen = Observation { resource, pods, workloads };
            if let Some(last) = last.filter(|last| last.shape() != seen.shape()) {
                // While a pod is starting, the time is the application's.
                if last.pods_are_ready() {
                    self.longest_pause = self.longest_pause.max(changed.elapsed());
                }
                changed = Instant::now();
            }
            if changed.elapsed() >= silence(&seen) || began.elapsed() > LONGEST_WAIT {
                return Ok(seen);
            }
            last = Some(seen);
            tokio::time::sleep(POLL).await;
        }
    }

    /// The new pods, and the new workloads.
    async fn list(&self) -> Result<(Vec<Object>, Vec<Object>), Problem> {
        let list = async |kind: ApiResource| {
            let api: Api<DynamicObject> = Api::namespaced_with(self.cluster.client(), &self.namespace, &kind);
            let listed = api.list(&ListParams::default()).await;
            let listed =
                listed.map_err(|error| Problem::new(format!("cannot list {}: {}", kind.plural, explain(&error))))?;
            let objects = listed.into_iter().map(|item| {
                let mut value = json!(item);
                json_patch::merge(&mut value, &json!({"apiVersion": kind.api_version, "kind": kind.kind}));
                Object::new(value)
            });
            Ok::<Vec<_>, Problem>(objects.filter(|it| !self.earlier.contains(&it.uid) && !it.terminating).collect())
        };
        let (mut pods, mut workloads, deployments) = tokio::try_join!(
            list(ApiResource::erase::<Pod>(&())),
            list(ApiResource::erase::<StatefulSet>(&())),
            list(ApiResource::erase::<Deployment>(&()))
        )?;
        let reason = |pod: &Object| pod.pod().filter(|pod| pod.lacks_image())?.waiting.clone();
        if let Some((pod, why)) = pods.iter().find_map(|pod| Some((pod, reason(pod)?))) {
            return Err(Problem::new(format!("{pod} cannot get its image: {why}")));
        }
        pods.retain(|pod| !pod.owned_by("Job") && pod.pod().is_some_and(|pod| !pod.finished));
        workloads.extend(deployments);
        Ok((pods, workloads))
    }

    /// The last lines of the operator's log, indented for a message.
    pub fn log_end(&self) -> String {
        let lines = self.log.lines();
        let lines: Vec<_> = lines.iter().map(String::as_str).collect();
        let lines = crate::operator::crash::end_with_causes(&lines, LOG_LINES, LOG_LINES);
        lines.iter().map(|line| format!("\n    {line}")).collect()
    }

    /// In a cluster that stays, the sample goes first, while the operator can still finalize it.
    pub async fn end(self) -> Result<(), Problem> {
        if self.cluster.throwaway() {
            return Ok(());
        }
        let deleted = self.cluster.delete_and_wait(&self.made).await.map_err(Problem::new);
        deleted.and(self.operator.stop().await.map_err(Problem::new))
    }
}
