//! Cleaning up in a cluster that outlives the run.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::Value;

use super::error::Error;
use super::objects::{Objects, RUN_LABEL};
use super::removal;

/// After Ctrl-C the user is waiting. What has been deleted by then goes without us.
const INTERRUPT_TIMEOUT: Duration = Duration::from_secs(5);
const INTERRUPT_LIMIT: Duration = Duration::from_secs(20);

/// Removes the run's objects: in [`SharedCluster::end`], or else in haste on drop.
pub struct SharedCluster {
    objects: Arc<Objects>,
    config: kube::Config,
    crds: Vec<Value>,
    ended: AtomicBool,
}

impl SharedCluster {
    pub fn new(objects: Arc<Objects>, config: kube::Config, crds: &[Value]) -> Self {
        Self { objects, config, crds: crds.to_vec(), ended: false.into() }
    }

    pub async fn end(&self) -> Result<(), Error> {
        let outcome = leave(&self.objects, &self.crds, removal::TIMEOUT).await;
        self.ended.store(true, Ordering::Relaxed);
        outcome
    }

    /// Leaves everything, and returns the command that removes it. CRDs are left out, since other runs may use them.
    pub fn keep(&self, context: &str) -> String {
        self.ended.store(true, Ordering::Relaxed);
        let made = self.objects.made.lock().clone();
        let outside =
            made.iter().filter(|made| made.namespace.as_ref().is_none_or(|n| !self.objects.made_namespace(n)));
        let kinds =
            BTreeSet::from_iter(outside.map(|made| format!("{}.{}", made.resource.plural, made.resource.group)));
        let kinds: Vec<_> = kinds.iter().map(|kind| kind.trim_end_matches('.')).collect();
        let mut delete = std::process::Command::new("kubectl");
        delete.args(["--context", context, "delete", &kinds.join(","), "--all-namespaces", "--selector"]);
        crate::process::pasteable(delete.arg(format!("{RUN_LABEL}={}", self.objects.run)))
    }
}

async fn leave(objects: &Objects, crds: &[Value], time_limit: Duration) -> Result<(), Error> {
    let made = objects.made.lock().clone();
    let swept = objects.remove_within(made, time_limit).await;
    swept.and(objects.leave_crds(crds).await)
}

impl Drop for SharedCluster {
    fn drop(&mut self) {
        if *self.ended.get_mut() {
            return;
        }
        // The caller's runtime may be blocked by this very drop, so the work gets its own, and its own client.
        let clean_up = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().ok()?;
            runtime.block_on(async {
                let objects = Objects::new(self.config.clone().try_into().ok()?, &self.objects.run, false);
                objects.made.lock().clone_from(&self.objects.made.lock());
                tokio::time::timeout(INTERRUPT_LIMIT, leave(&objects, &self.crds, INTERRUPT_TIMEOUT)).await.ok()?.ok()
            })
        };
        if !std::thread::scope(|scope| matches!(scope.spawn(clean_up).join(), Ok(Some(())))) {
            tracing::warn!("objects with the label {RUN_LABEL}={} may still be in the cluster", self.objects.run);
        }
    }
}
