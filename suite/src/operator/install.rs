//! Applying a set of manifests, in an order that works.

use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use super::certificates::CERT_MANAGER;
use super::hooks::{self, Phase};
use super::object::{converts_by_webhook, group, is_admission, is_binding, is_crd, is_custom, is_workload, kind};
use super::{Error, Plan, placement, rollout, webhooks};
use crate::cluster::{self, Cluster, RUN_LABEL, Reference};
use crate::input::Vars;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Namespaces,
    Plain,
    /// Whoever binds a role that does not exist yet needs more rights.
    Bindings,
    /// They must exist for an operator that fills in its own `caBundle`.
    Webhooks,
    Workloads,
    /// They may need the webhooks to answer.
    Resources,
}

fn stage(object: &Value) -> Stage {
    match kind(object) {
        _ if is_custom(object) && group(object) != CERT_MANAGER => Stage::Resources,
        "Namespace" => Stage::Namespaces,
        _ if is_binding(object) => Stage::Bindings,
        _ if is_admission(object) || is_crd(object) => Stage::Webhooks,
        _ if is_workload(object) => Stage::Workloads,
        _ => Stage::Plain,
    }
}

/// CRDs exist before all else, whatever a chart says.
fn phase(object: &Value) -> Phase {
    Phase::of(object).filter(|_| !is_crd(object)).unwrap_or(Phase::Install)
}

/// `objects` in the order in which they are applied.
pub fn ordered(mut objects: Vec<Value>) -> Vec<Value> {
    objects.sort_by_key(|object| (phase(object), hooks::weight(object), stage(object)));
    objects
}

/// Installs manifests for one case.
pub struct Installer<'a> {
    pub cluster: &'a Cluster,
    pub namespace: &'a str,
    pub plan: &'a Plan,
    /// They include `namespace`.
    pub vars: &'a Vars,
}

impl Installer<'_> {
    /// Returns once the workloads among `objects` are ready and the webhooks answer. Each object is added to `made` as
    /// soon as it exists. CRDs exist already, and only have their conversion webhooks brought up to date.
    pub async fn install(&self, mut objects: Vec<Value>, made: &mut Vec<Reference>) -> Result<(), Error> {
        let wants_cert_manager = objects.iter().any(|object| group(object) == CERT_MANAGER);
        if wants_cert_manager && self.cluster.objects.discover("cert-manager.io/v1", "Certificate").await?.is_none() {
            objects = self.plan.authority.stand_in(objects)?;
        }
        for job in objects.iter_mut().filter(|object| kind(object) == "Job") {
            // It could otherwise be gone before anybody has seen how it ended.
            json_patch::merge(job, &json!({"spec": {"ttlSecondsAfterFinished": null}}));
        }
        let mut objects = ordered(objects);
        let mut of = |wanted| Vec::from_iter(objects.extract_if(.., |object| phase(object) == wanted)).into_iter();
        self.run_hooks(of(Phase::PreInstall).collect(), made).await?;
        let (late, early): (Vec<_>, Vec<_>) = of(Phase::Install).partition(|o| stage(o) == Stage::Resources);
        // Such a resource, too, may need the webhooks.
        let (last, after): (Vec<_>, Vec<_>) = of(Phase::PostInstall).partition(|o| stage(o) == Stage::Resources);
        let (mut workloads, mut callers) = (Vec::new(), Vec::new());
        for mut object in early {
            if is_crd(&object) {
                callers.extend(self.convert(&object).await?);
                continue;
            }
            let reference = self.apply(&mut object).await?;
            workloads.extend(is_workload(&object).then(|| reference.clone()));
            callers.extend(is_admission(&object).then(|| reference.clone()));
            made.push(reference);
        }
        // Helm does not wait for the workloads first, and they may need what a hook makes.
        self.run_hooks(after, made).await?;
        rollout::await_ready(&self.cluster.client(), &workloads).await?;
        webhooks::await_answers(self.cluster, &callers, self.namespace).await?;
        for object in late.into_iter().chain(last) {
            made.push(self.cluster.apply(&object, self.namespace).await?);
        }
        Ok(())
    }

    /// In a cluster that others may use, a webhook is kept to this run's namespaces.
    async fn apply(&self, object: &mut Value) -> Result<Reference, cluster::Error> {
        if !self.cluster.throwaway() {
            placement::narrow(object, RUN_LABEL, &self.cluster.objects.run);
        }
        if self.cluster.request.workers && is_workload(object) && kind(object) != "DaemonSet" {
            placement::pin(object);
        }
        self.cluster.apply(object, self.namespace).await
    }

    /// Each Job has ended before the next hook is applied.
    async fn run_hooks(&self, objects: Vec<Value>, made: &mut Vec<Reference>) -> Result<(), Error> {
        let mut passing = Vec::new();
        for mut object in objects {
            let reference = self.apply(&mut object).await?;
            made.push(reference.clone());
            if kind(&object) == "Job" {
                rollout::await_ready(&self.cluster.client(), std::slice::from_ref(&reference)).await?;
            }
            passing.extend(hooks::is_passing(&object).then_some(reference));
        }
        if !passing.is_empty() {
            self.cluster.delete_and_wait(&passing).await?;
        }
        Ok(())
    }

    async fn convert(&self, crd: &Value) -> Result<Option<Reference>, cluster::Error> {
        if !converts_by_webhook(crd) {
            return Ok(None);
        }
        let (client, target) = (self.cluster.client(), self.cluster.objects.locate(crd, "").await?);
        let labels = target.current(&client).await?.and_then(|found| found.labels).unwrap_or_default();
        if !self.cluster.throwaway() && labels.get(RUN_LABEL) != Some(&self.cluster.objects.run) {
            return Ok(None);
        }
        let mut conversion = crd["spec"]["conversion"].clone();
        if let Some(Value::Object(server)) = conversion.pointer_mut("/webhook/clientConfig") {
            for replaced in ["url", "service"] {
                server.entry(replaced).or_insert(Value::Null);
            }
        }
        let annotations = crd["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        let patch = json!({"metadata": {"annotations": annotations}, "spec": {"conversion": conversion}});
        let patched = target.api(&client).patch(&target.name, &PatchParams::default(), &Patch::Merge(patch)).await;
        patched.map_err(cluster::Error::api(format!("set the conversion webhook of {target}")))?;
        Ok(Some(target))
    }
}
