//! Creating, editing and deleting objects, as a user would.

use std::sync::Arc;

use futures::future::try_join_all;
use kube::Api;
use kube::api::{DeleteParams, DynamicObject, Preconditions, PropagationPolicy};
use serde_json::{Value, json};

use super::context::Context;
use super::{Error, faults};
use crate::case::{Edit, Patch, Target};
use crate::checks::denial;
use crate::cluster::{self, explain};
use crate::history::{Detail, Event, Object};
use crate::problem::Problem;
use crate::profile::Change;

const NOT_FOUND: u16 = 404;
const CONFLICT: u16 = 409;

pub async fn api(context: &Context<'_>, target: &Target) -> Result<Api<DynamicObject>, Error> {
    let object = json!({"apiVersion": target.api_version, "kind": target.kind, "metadata": {"name": target.name}});
    let found = context.cluster.objects.locate(&object, context.namespace()).await?;
    Ok(found.api(&context.cluster.client()))
}

pub async fn create(context: &Context<'_>, manifests: &[Value], namespace: &str) -> Result<(), Error> {
    for (index, manifest) in manifests.iter().enumerate() {
        let (created, file) = (context.cluster.apply(manifest, namespace).await, context.profile.file_of(index));
        context.created.lock().push(created.map_err(|error| Problem::new(format!("{}: {error}", file.display())))?);
    }
    Ok(())
}

/// An object of the case's own.
pub async fn apply(context: &Context<'_>, object: &Value) -> Result<(), Error> {
    let applied = context.cluster.apply(object, context.namespace()).await?;
    context.created.lock().push(applied);
    Ok(())
}

/// In a cluster that others may use, an object of the whole cluster may be theirs.
pub async fn patch_any(context: &Context<'_>, patch: &Patch, subresource: Option<&str>) -> Result<(), Error> {
    let (api, Target { kind, name, .. }) = (api(context, &patch.target).await?, &patch.target);
    if api.namespace().is_none() && !context.cluster.throwaway() {
        Err(Problem::new(format!("{kind} {name} is not in the case's namespace"))
            .cure("use a cluster that Shakedown creates"))?;
    }
    let patched = cluster::patch_part(&api, name, subresource, &patch.body).await?;
    Ok(patched.map_err(cluster::Error::api(format!("patch {kind} {name}")))?)
}

/// The outer error is ours; the inner one is the API server's answer.
pub async fn patch(context: &Context<'_>, target: &Target, body: &Value) -> Result<kube::Result<()>, Error> {
    Ok(cluster::patch(&api(context, target).await?, &target.name, body).await?)
}

pub async fn edit(context: &Context<'_>, edit: &Edit) -> Result<(), Error> {
    if !faults::prepare_template(context, edit).await? {
        return Ok(());
    }
    if let Some(image) =
        edit.patches.first().and_then(|it| it.body[0]["value"].as_str()).filter(|_| edit.change == Change::Image)
    {
        context.cluster.load_image(image).await?;
    }
    for Patch { target, body } in &edit.patches {
        let Err(error) = patch(context, target, body).await? else { continue };
        let (message, Target { kind, name, .. }) = (explain(&error), target);
        if context.recorder.record_if(|judge| denial(judge.state(), edit.change, &message)) {
            break;
        }
        if is_for_stopped_webhook(context, &error) {
            context.skip("while the operator is stopped, its webhook lets no edit through");
            break;
        }
        let cure =
            "correct the profile's field or patch; if the operator refuses this by design, declare it under `refusals`";
        Err(Problem::new(format!("the API server did not take the edit of {kind} {name}: {message}")).cure(cure))?;
    }
    Ok(())
}

pub async fn disown(context: &Context<'_>, workload: &Object) -> Result<(), Error> {
    let body = json!({"metadata": {"uid": workload.uid, "ownerReferences": null}});
    let patched = patch(context, &Target::of(&workload.value()), &body).await?;
    Ok(patched.map_err(cluster::Error::api(format!("disown {workload}")))?)
}

pub fn is_for_stopped_webhook(context: &Context<'_>, refusal: &kube::Error) -> bool {
    explain(refusal).contains("failed calling webhook") && context.state(|state| state.observed.operator_stopped)
}

/// Deletes them all at once. A pod or a child may have gone, or been replaced, since it was chosen.
pub async fn delete(
    context: &Context<'_>,
    objects: &[Arc<Object>],
    propagation: PropagationPolicy,
) -> Result<(), Error> {
    let delete = |object: Arc<Object>| {
        let parameters = DeleteParams { propagation_policy: Some(propagation.clone()), ..DeleteParams::default() }
            .preconditions(Preconditions { uid: Some(object.uid.clone()), resource_version: None });
        async move {
            let fleeting = object.pod().is_some() || (object.owner.is_some() && matches!(object.detail, Detail::Other));
            match api(context, &Target::of(&object.value())).await?.delete(&object.name, &parameters).await {
                Err(kube::Error::Api(status)) if [NOT_FOUND, CONFLICT].contains(&status.code) && fleeting => Ok(()),
                Err(error) if is_for_stopped_webhook(context, &error) => {
                    context.skip("while the operator is stopped, its webhook lets no deletion through");
                    Ok(())
                }
                deleted => Ok(deleted.map(drop).map_err(cluster::Error::api(format!("delete {object}")))?),
            }
        }
    };
    try_join_all(objects.iter().cloned().map(delete)).await.map(drop)
}

pub async fn await_gone(context: &Context<'_>, objects: &[Arc<Object>]) -> Result<(), Error> {
    for object in objects {
        let gone = context.when(|state| state.gone(&object.uid).is_some());
        context.within_deadline(&format!("{object} to go"), gone).await?;
    }
    Ok(())
}

/// `targets` are claims and then their pod. A successor that came before the claims had gone is deleted too, since
/// it would wait for ever for claims that nobody makes again.
pub async fn lose_volume(context: &Context<'_>, targets: &[Arc<Object>]) -> Result<(), Error> {
    let (claims, pod) = targets.split_at(targets.len() - 1);
    delete(context, claims, PropagationPolicy::Background).await?;
    delete(context, pod, PropagationPolicy::Background).await?;
    await_gone(context, targets).await?;
    context.sync_watches().await?;
    let stranded: Vec<_> = context.state(|state| {
        let claims = state.claims();
        let lacks = |name: &String| !claims.contains_key(name.as_str());
        let successors = state.objects().filter(|it| it.name == pod[0].name);
        successors
            .filter(|it| it.pod().is_some_and(|pod| pod.claims.iter().any(lacks)))
            .map(|it| it.now.clone())
            .collect()
    });
    delete_stuck(context, &stranded).await
}

/// Deletes pods that would wait for ever, and says so beside the verdict.
pub async fn delete_stuck(context: &Context<'_>, pods: &[Arc<Object>]) -> Result<(), Error> {
    pods.iter().for_each(|pod| context.record(Event::Helped { what: format!("deleted the stuck {pod}") }));
    delete(context, pods, PropagationPolicy::Background).await
}
