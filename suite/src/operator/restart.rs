//! Killing the operator during a case, and starting it again.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use serde_json::{Value, json};

use super::start_method::StartMethod;
use super::supervisor::Process;
use super::{Error, Plan, Running, rollout, webhooks};
use crate::cluster::wait::{Attempt, until};
use crate::cluster::{self, Cluster, Reference};

const POD_TIMEOUT: Duration = Duration::from_secs(90);

impl Running {
    /// Kills a command. A deployed operator is scaled to zero, and its pods get one second.
    pub async fn kill(&self) -> Result<(), Error> {
        if let Some(process) = self.process.lock().await.take() {
            process.stop(Duration::ZERO).await;
        }
        for (server, _) in &self.servers {
            self.scale(server, &0.into()).await?;
        }
        for home in &self.pod_namespaces {
            self.evict(home).await?;
        }
        Ok(())
    }

    /// Returns once it runs again, and its webhooks answer.
    pub async fn restart(&self, plan: &Plan, cluster: &Cluster) -> Result<(), Error> {
        if let (StartMethod::Run(run), Some(launch)) = (&plan.method, &self.launch) {
            let process = Process::spawn(run.command(cluster, launch)?, self.log.clone(), self.report.clone())?;
            *self.process.lock().await = Some(process);
        }
        for (server, size) in &self.servers {
            self.scale(server, size).await?;
        }
        let servers: Vec<_> = self.servers.iter().map(|(server, _)| server.clone()).collect();
        rollout::await_ready(&self.objects.client, &servers).await?;
        let callers = self.made.iter().filter(|made| made.resource.kind.ends_with("WebhookConfiguration"));
        webhooks::await_answers(cluster, &callers.cloned().collect::<Vec<_>>(), &self.namespace).await
    }

    async fn scale(&self, server: &Reference, size: &Value) -> Result<(), cluster::Error> {
        let patch = Patch::Merge(json!({"spec": {"replicas": size}}));
        let patched = server.api(&self.objects.client).patch_scale(&server.name, &PatchParams::default(), &patch).await;
        patched.map(drop).map_err(cluster::Error::api(format!("scale {server}")))
    }

    /// Deletes our pods in `home`, and waits until they are gone.
    pub(super) async fn evict(&self, home: &str) -> Result<(), cluster::Error> {
        let (pods, ours) =
            (Api::<Pod>::namespaced(self.objects.client.clone(), home), ListParams::default().labels(&self.selector()));
        until("the operator's pods to go", POD_TIMEOUT, || async {
            let found = pods.delete_collection(&DeleteParams::default().grace_period(1), &ours).await;
            let left = found
                .map_err(cluster::Error::api("delete the operator's pods"))?
                .left()
                .map_or(0, |list| list.items.len());
            Ok(Attempt::done_if(left == 0, format!("{left} are left")))
        })
        .await
    }
}
