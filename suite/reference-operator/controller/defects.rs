//! The defects that lie around a pass, and not in its plan. With none switched on, this only calls the pass.

use std::sync::{Arc, LazyLock};

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Secret, Service};
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher;
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::{Context, Error, Next, POLL};
use crate::defect::Defect;
use crate::objects::{INSTANCE, digest, secret_name, template_digest};
use crate::resource::{Policy, Spec, ValkeyCluster};

const FINALIZER: &str = "reference.shakedown.test/claims";

/// The digest of the wanted pod.
pub fn template(cluster: &ValkeyCluster, defect: Defect) -> String {
    static STARTED: LazyLock<Timestamp> = LazyLock::new(Timestamp::now);
    let template = template_digest(cluster);
    match defect {
        Defect::UnstableTemplate => digest(&format!("{template} {}", *STARTED)),
        Defect::LabelsInTemplate => digest(&format!("{template} {:?} {:?}", cluster.labels(), cluster.annotations())),
        Defect::IgnoresEnv => digest_without(cluster, |spec| spec.env.clear()),
        Defect::IgnoresImage => digest_without(cluster, |spec| spec.image.clear()),
        Defect::ConfigWithoutRestart => {
            digest_without(cluster, |spec| spec.max_clients = spec.max_clients.and(Some(0)))
        }
        _ => template,
    }
}

fn digest_without(cluster: &ValkeyCluster, forget: fn(&mut Spec)) -> String {
    let mut cluster = cluster.clone();
    forget(&mut cluster.spec);
    template_digest(&cluster)
}

pub fn on_event(client: Client, defect: Defect) -> impl Fn(&watcher::Event<ValkeyCluster>) {
    move |event| {
        if let (Defect::DeletesOnEvent, watcher::Event::Delete(cluster)) = (defect, event) {
            let services = Api::<Service>::namespaced(client.clone(), &cluster.namespace().unwrap_or_default());
            let name = cluster.name_any();
            tokio::spawn(async move { services.delete(&name, &DeleteParams::default()).await });
        }
    }
}

fn status_has(cluster: &ValkeyCluster, words: &str) -> bool {
    let current =
        cluster.status.iter().filter(|status| Some(status.observed_generation) == cluster.metadata.generation);
    current.flat_map(|status| &status.conditions).any(|it| it.reason == words || it.message.contains(words))
}

pub async fn reconcile(cluster: Arc<ValkeyCluster>, context: Arc<Context>) -> Result<Next, Error> {
    let marked = || context.marked.lock();
    match context.defect {
        Defect::RepairsOnEdit if status_has(&cluster, "Reached") => return Ok(Next::await_change()),
        Defect::ExistsIsFatal if marked().contains(&cluster.uid()) => return Ok(Next::await_change()),
        Defect::NewPasswordOnStart if marked().insert(cluster.uid()) && cluster.status.is_some() => {
            let secrets = Api::<Secret>::namespaced(context.client.clone(), &cluster.namespace().unwrap_or_default());
            secrets.delete_opt(&secret_name(&cluster), &DeleteParams::default()).await.map_err(Error::Status)?;
        }
        Defect::FinalizesByName if cluster.spec.volumes.on_delete == Policy::Delete => {
            finalize(&cluster, &context).await.map_err(Error::Status)?;
        }
        _ => {}
    }
    let mut outcome = super::reconcile(cluster.clone(), &context).await;
    match (context.defect, &outcome) {
        (Defect::ExitsOnError, Err(Error::Read(error))) => {
            tracing::error!("a read gave nothing: {error}");
            std::process::exit(2);
        }
        (Defect::ExistsIsFatal, Err(error))
            if error.to_string().contains("already exists") && status_has(&cluster, "already exists") =>
        {
            marked().insert(cluster.uid());
        }
        (Defect::OneWorker, _) => {
            while let Some(cluster) =
                context.clusters.get(&ObjectRef::from_obj(&*cluster)).filter(|it| !status_has(it, "Reached"))
            {
                tokio::time::sleep(POLL).await;
                outcome = super::reconcile(cluster, &context).await;
            }
        }
        _ => {}
    }
    outcome
}

/// Adds the finalizer, or does its work and removes it.
async fn finalize(cluster: &Arc<ValkeyCluster>, context: &Context) -> kube::Result<()> {
    let (namespace, terminating) =
        (cluster.namespace().unwrap_or_default(), cluster.metadata.deletion_timestamp.is_some());
    let mut finalizers = cluster.finalizers().to_vec();
    match (terminating, finalizers.iter().position(|finalizer| finalizer == FINALIZER)) {
        (false, None) => finalizers.push(FINALIZER.to_owned()),
        (true, Some(ours)) => {
            let claims = Api::<PersistentVolumeClaim>::namespaced(context.client.clone(), &namespace);
            let named = ListParams::default().labels(&format!("{INSTANCE}={}", cluster.name_any()));
            for claim in claims.list(&named).await? {
                claims.delete_opt(&claim.name_any(), &DeleteParams::default()).await?;
            }
            finalizers.remove(ours);
        }
        _ => return Ok(()),
    }
    let patch =
        Patch::Merge(json!({"metadata": {"resourceVersion": cluster.resource_version(), "finalizers": finalizers}}));
    let clusters = Api::<ValkeyCluster>::namespaced(context.client.clone(), &namespace);
    clusters.patch(&cluster.name_any(), &PatchParams::default(), &patch).await?;
    Ok(())
}
