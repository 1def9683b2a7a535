//! Creating, editing and deleting objects, as a user would.

use std::sync::Arc;

use futures::future::try_join_all;
use kube::Api;
use kube::api::{DeleteParams, DynamicObject, Preconditions, PropagationPolicy};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Error;
use super::context::Context;
use crate::case::{Edit, Target};
use crate::checks::denial;
use crate::cluster::{self, Reference, explain};
use crate::history::{Detail, Event, Object};
use crate::problem::Problem;

const NOT_FOUND: u16 = 404;
const CONFLICT: u16 = 409;

#[derive(Clone, Copy)]
pub struct Objects<'a> {
    pub context: &'a Context<'a>,
    /// Those that the case has created, which must be deleted after it.
    pub created: &'a Mutex<Vec<Reference>>,
}

impl Objects<'_> {
    async fn api(&self, target: &Target) -> Result<Api<DynamicObject>, Error> {
        let object = json!({"apiVersion": target.api_version, "kind": target.kind, "metadata": {"name": target.name}});
        let found = self.context.cluster.objects.locate(&object, self.context.namespace()).await?;
        Ok(found.api(&self.context.cluster.client()))
    }

    pub async fn create(&self, manifests: &[Value], namespace: &str) -> Result<(), Error> {
        for (index, manifest) in manifests.iter().enumerate() {
            let (created, file) =
                (self.context.cluster.apply(manifest, namespace).await, self.context.profile.file_of(index));
            self.created.lock().push(created.map_err(|error| Problem::new(format!("{}: {error}", file.display())))?);
        }
        Ok(())
    }

    /// The outer error is ours; the inner one is the API server's answer.
    pub async fn patch(&self, target: &Target, body: &Value) -> Result<kube::Result<()>, Error> {
        Ok(cluster::patch(&self.api(target).await?, &target.name, body).await?)
    }

    pub async fn edit(&self, edit: &Edit) -> Result<(), Error> {
        for patch in &edit.patches {
            let Err(error) = self.patch(&patch.target, &patch.body).await? else { continue };
            let (message, Target { kind, name, .. }) = (explain(&error), &patch.target);
            if self.context.recorder.record_if(|judge| denial(judge.state(), edit.change, &message)) {
                break;
            }
            if self.is_for_stopped_webhook(&error) {
                self.context.skip("while the operator is stopped, its webhook lets no edit through");
                break;
            }
            let cure = "correct the profile's field or patch; if the operator refuses this by design, declare it under `refusals`";
            Err(Problem::new(format!("the API server did not take the edit of {kind} {name}: {message}")).cure(cure))?;
        }
        Ok(())
    }

    pub async fn disown(&self, workload: &Object) -> Result<(), Error> {
        let body = json!({"metadata": {"uid": workload.uid, "ownerReferences": null}});
        let patched = self.patch(&Target::of(&workload.value()), &body).await?;
        Ok(patched.map_err(cluster::Error::api(format!("disown {workload}")))?)
    }

    pub fn is_for_stopped_webhook(&self, refusal: &kube::Error) -> bool {
        explain(refusal).contains("failed calling webhook")
            && self.context.state(|state| state.observed.operator_stopped)
    }

    /// Deletes them all at once. A pod or a child may have gone, or been replaced, since it was chosen.
    pub async fn delete(&self, objects: &[Arc<Object>], propagation: PropagationPolicy) -> Result<(), Error> {
        let delete = |object: Arc<Object>| {
            let parameters = DeleteParams { propagation_policy: Some(propagation.clone()), ..DeleteParams::default() }
                .preconditions(Preconditions { uid: Some(object.uid.clone()), resource_version: None });
            async move {
                let fleeting =
                    object.pod().is_some() || (object.owner.is_some() && matches!(object.detail, Detail::Other));
                match self.api(&Target::of(&object.value())).await?.delete(&object.name, &parameters).await {
                    Err(kube::Error::Api(status)) if [NOT_FOUND, CONFLICT].contains(&status.code) && fleeting => Ok(()),
                    Err(error) if self.is_for_stopped_webhook(&error) => {
                        self.context.skip("while the operator is stopped, its webhook lets no deletion through");
                        Ok(())
                    }
                    deleted => Ok(deleted.map(drop).map_err(cluster::Error::api(format!("delete {object}")))?),
                }
            }
        };
        try_join_all(objects.iter().cloned().map(delete)).await.map(drop)
    }

    pub async fn await_gone(&self, objects: &[Arc<Object>]) -> Result<(), Error> {
        for object in objects {
            self.context
                .within_deadline(
                    &format!("{object} to go"),
                    self.context.when(|state| state.gone(&object.uid).is_some()),
                )
                .await?;
        }
        Ok(())
    }

    /// `targets` are claims and then their pod. A successor that came before the claims had gone is deleted too, since
    /// it would wait for ever for claims that nobody makes again.
    pub async fn lose_volume(&self, targets: &[Arc<Object>]) -> Result<(), Error> {
        let (claims, pod) = targets.split_at(targets.len() - 1);
        self.delete(claims, PropagationPolicy::Background).await?;
        self.delete(pod, PropagationPolicy::Background).await?;
        self.await_gone(targets).await?;
        self.context.sync_watches().await?;
        let stranded: Vec<_> = self.context.state(|state| {
            let claims = state.claims();
            let lacks = |name: &String| !claims.contains_key(name.as_str());
            let successors = state.objects().filter(|it| it.name == pod[0].name);
            successors
                .filter(|it| it.pod().is_some_and(|pod| pod.claims.iter().any(lacks)))
                .map(|it| it.now.clone())
                .collect()
        });
        self.delete_stuck(&stranded).await
    }

    /// Deletes pods that would wait for ever, and says so beside the verdict.
    pub async fn delete_stuck(&self, pods: &[Arc<Object>]) -> Result<(), Error> {
        pods.iter().for_each(|pod| self.context.record(Event::Helped { what: format!("deleted the stuck {pod}") }));
        self.delete(pods, PropagationPolicy::Background).await
    }
}
