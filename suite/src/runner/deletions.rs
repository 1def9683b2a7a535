//! Deleting things, as a user would.

use std::sync::Arc;

use futures::future::try_join_all;
use kube::api::{DeleteParams, Preconditions, PropagationPolicy};

use super::trial::Trial;
use crate::case::Target;
use crate::cluster::explain;
use crate::history::{Detail, Event, Object};

const NOT_FOUND: u16 = 404;
const CONFLICT: u16 = 409;

impl Trial<'_> {
    /// Deletes them all at once. A pod or a child may have gone, or been replaced, since it was chosen.
    pub async fn delete(&self, objects: &[Arc<Object>], propagation: PropagationPolicy) -> Result<(), String> {
        let delete = |object: Arc<Object>| {
            let parameters = DeleteParams { propagation_policy: Some(propagation.clone()), ..DeleteParams::default() }
                .preconditions(Preconditions { uid: Some(object.uid.clone()), resource_version: None });
            async move {
                let fleeting =
                    object.pod().is_some() || (object.owner.is_some() && matches!(object.detail, Detail::Other));
                match self.api(&Target::of(&object.value())).await?.delete(&object.name, &parameters).await {
                    Err(kube::Error::Api(status)) if [NOT_FOUND, CONFLICT].contains(&status.code) && fleeting => Ok(()),
                    Err(error) if self.is_for_stopped_webhook(&explain(&error)) => {
                        self.skip("while the operator is stopped, its webhook lets no deletion through");
                        Ok(())
                    }
                    deleted => {
                        deleted.map(drop).map_err(|error| format!("could not delete {object}: {}", explain(&error)))
                    }
                }
            }
        };
        try_join_all(objects.iter().cloned().map(delete)).await.map(drop)
    }

    pub(super) async fn await_gone(&self, objects: &[Arc<Object>]) -> Result<(), String> {
        for object in objects {
            self.within_deadline(&format!("{object} to go"), self.when(|state| state.gone(&object.uid).is_some()))
                .await?;
        }
        Ok(())
    }

    /// `targets` are claims and then their pod. A successor that came before the claims had gone is deleted too, since
    /// it would wait for ever for claims that nobody makes again.
    pub(super) async fn lose_volume(&self, targets: &[Arc<Object>]) -> Result<(), String> {
        let (claims, pod) = targets.split_at(targets.len() - 1);
        self.delete(claims, PropagationPolicy::Background).await?;
        self.delete(pod, PropagationPolicy::Background).await?;
        self.await_gone(targets).await?;
        self.drain().await?;
        let stranded: Vec<_> = self.state(|state| {
            let claims = state.claims();
            let lacks = |name: &String| !claims.contains_key(name.as_str());
            let successors = state.objects().filter(|it| it.name == pod[0].name);
            successors
                .filter(|it| it.pod().is_some_and(|pod| pod.claims.iter().any(lacks)))
                .map(|it| it.now.clone())
                .collect()
        });
        self.unstick(&stranded).await
    }

    /// Deletes pods that would wait for ever, and says so beside the verdict.
    pub(super) async fn unstick(&self, pods: &[Arc<Object>]) -> Result<(), String> {
        pods.iter().for_each(|pod| self.recorder.record(Event::Helped { what: format!("deleted the stuck {pod}") }));
        self.delete(pods, PropagationPolicy::Background).await
    }
}
