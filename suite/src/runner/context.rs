//! What every part of a running case needs: its cluster, its script, and its history so far.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Error;
use super::load::LoadMonitor;
use super::recorder::Recorder;
use super::requests::Requests;
use super::watches::Watches;
use crate::case::{Script, Target};
use crate::cluster::{Cluster, Reference};
use crate::history::{Event, State};
use crate::problem::Problem;
use crate::profile::LoadedProfile;
use crate::proxy::Proxy;

pub struct Context<'a> {
    pub cluster: &'a Cluster,
    pub profile: &'a LoadedProfile,
    pub script: &'a Script,
    /// That of the resource.
    pub plural: String,
    /// Present if a step needs it, or the cluster has no audit log.
    pub proxy: Option<&'a Proxy>,
    pub load: &'a LoadMonitor,
    pub recorder: &'a Recorder,
    pub watches: Arc<Watches>,
    pub requests: Requests,
    /// The objects that the case has created, which must be deleted after it.
    pub created: &'a Mutex<Vec<Reference>>,
    /// When a partition or a node's loss last began or ended.
    pub network_changed: Mutex<Option<Instant>>,
}

/// A dropped packet shows only at a timeout, and a connection that has lost some takes as long again to recover.
const NETWORK_TIMEOUTS: Duration = Duration::from_secs(60);

impl Context<'_> {
    pub fn namespace(&self) -> &str {
        &self.script.namespace
    }

    /// The resource that is judged now.
    pub fn resource(&self) -> Target {
        self.state(|state| state.script.resource.clone())
    }

    /// Whether the operator or the application may rightly be waiting for a timeout.
    pub fn awaits_network(&self) -> bool {
        self.network_changed.lock().is_some_and(|at| at.elapsed() < NETWORK_TIMEOUTS)
    }

    pub fn proxy(&self) -> Result<&Proxy, Problem> {
        self.proxy.ok_or_else(|| Problem::new("the operator is not behind the API proxy"))
    }

    pub fn record(&self, event: Event) {
        self.recorder.record(event);
    }

    /// Ends the case, through nobody's fault.
    pub fn skip(&self, why: &str) {
        self.record(Event::Skipped { why: why.to_owned() });
    }

    pub fn state<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(self.recorder.recording().judge.state())
    }

    /// Resolves when the state passes `test`.
    pub async fn when(&self, test: impl Fn(&State) -> bool) {
        self.recorder.until(|recording| test(recording.judge.state())).await;
    }

    /// A wait for something that is not held against the operator.
    pub async fn within_deadline(&self, what: &str, wait: impl Future<Output = ()>) -> Result<(), Error> {
        let deadline = self.profile.spec.timing.deadline();
        let late = |_| Problem::new(format!("the deadline of {deadline} passed in waiting for {what}")).into();
        tokio::time::timeout(deadline.0, wait).await.map_err(late)
    }

    /// Whether the operator waits for a command in a pod. Short ones do not count: it may well repeat one for ever.
    pub fn is_executing(&self, patience: Duration) -> bool {
        let by_proxy = self.proxy.map(Proxy::longest_exec).unwrap_or_default();
        self.cluster.longest_exec(self.namespace()).max(by_proxy) >= patience / 4
    }

    /// Returns once the history holds all that has happened so far. How long that took is a measure of the API server.
    pub async fn sync_watches(&self) -> Result<Duration, Error> {
        let asked = Instant::now();
        self.watches.sync().await?;
        let took = asked.elapsed();
        self.load.answered(took);
        Ok(took)
    }

    /// Returns once every kind that the operator has used so far is watched, if the case judges children.
    pub async fn learn_kinds(&self) -> Result<(), Error> {
        if self.watches.reads_children {
            self.cluster.flush_audit_log().await?;
        }
        self.requests.flush().await;
        if self.watches.reads_children && !self.state(|state| state.observed.sees_writes) {
            self.watches.survey().await?;
        }
        Ok(())
    }
}
