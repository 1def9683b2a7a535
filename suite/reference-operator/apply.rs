//! Carries out a plan. Nothing is decided here.

use std::fmt::Debug;

use futures::future::join_all;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim as Claim, Secret, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::action::Action;
use crate::objects::{self, COPIES, DEPUTY, MAX_CLIENTS, RETIRED, SERVED, UNUSED};
use crate::observe::Snapshot;
use crate::valkey::{self, Member};
use crate::world::{Address, Id};

#[derive(Debug, thiserror::Error)]
#[error("cannot {action}: {cause}")]
pub struct Error {
    action: String,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error("{}", match .0 { kube::Error::Api(status) => status.message.clone(), other => other.to_string() })]
    Kubernetes(#[from] kube::Error),
    #[error(transparent)]
    Valkey(#[from] valkey::Error),
    #[error(transparent)]
    Object(#[from] serde_json::Error),
    #[error("no randomness for a password: {0}")]
    Random(getrandom::Error),
}

/// A namespaced kind.
pub trait Kind:
    Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned
{
}

impl<K> Kind for K where
    K: Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned
{
}

/// Runs the actions stage by stage, and stops after a stage in which one failed.
pub async fn apply(client: &Client, snapshot: &Snapshot, template: &str, actions: &[Action]) -> Result<(), Error> {
    let applier = Applier { client, snapshot, template };
    let stages: Vec<_> = actions.chunk_by(|a, b| a.stage() == b.stage()).collect();
    for stage in stages {
        let outcomes = join_all(stage.iter().map(|action| applier.run(action))).await;
        for (action, outcome) in stage.iter().zip(outcomes) {
            outcome.map_err(|cause| Error { action: action.to_string(), cause })?;
        }
    }
    Ok(())
}

struct Applier<'a> {
    client: &'a Client,
    snapshot: &'a Snapshot,
    /// The digest of the wanted pod.
    template: &'a str,
}

impl Applier<'_> {
    async fn run(&self, action: &Action) -> Result<(), Cause> {
        tracing::info!("{action}");
        let cluster = &self.snapshot.cluster;
        let set_owner = |owner: Value| Patch::Strategic(json!({"metadata": {"ownerReferences": [owner]}}));
        match action {
            Action::CreateSecret => {
                let mut password = [0; 24];
                getrandom::fill(&mut password).map_err(Cause::Random)?;
                self.create::<Secret>(objects::secret(cluster, &hex::encode(password))).await
            }
            Action::CreateService { owned } => self.ensure::<Service>(objects::service(cluster, *owned)).await,
            Action::SetSelector { instance } => {
                let replace =
                    json!([{"op": "add", "path": "/spec/selector", "value": objects::selector(instance.as_deref())}]);
                let replace = Patch::<()>::Json(serde_json::from_value(replace)?);
                self.api::<Service>().patch(&cluster.name_any(), &PatchParams::default(), &replace).await?;
                Ok(())
            }
            Action::ApplyBudget { min_available } => {
                let (params, budget) =
                    (PatchParams::apply(objects::OPERATOR).force(), objects::budget(cluster, *min_available));
                self.api::<PodDisruptionBudget>().patch(&cluster.name_any(), &params, &Patch::Apply(budget)).await?;
                Ok(())
            }
            Action::Guard { leader, on } => Ok(self.member(leader).await?.guard(*on).await?),
            Action::CreateConfigMap => self.ensure::<ConfigMap>(objects::config_map(cluster)).await,
            Action::UpdateConfigMap => {
                let patch = json!({"data": {MAX_CLIENTS: cluster.spec.max_clients.map(|most| most.to_string())}});
                self.api::<ConfigMap>()
                    .patch(&cluster.name_any(), &PatchParams::default(), &Patch::Merge(patch))
                    .await?;
                Ok(())
            }
            Action::CreateSet { name, group, replicas, spare, may_exist } => {
                let template = if *spare { "spare" } else { self.template };
                let set = objects::stateful_set(cluster, name, *group, *replicas, template);
                match self.create::<StatefulSet>(set).await {
                    Err(Cause::Kubernetes(kube::Error::Api(status))) if *may_exist && status.is_already_exists() => {
                        tracing::info!("StatefulSet {name} already exists; nothing to do");
                        Ok(())
                    }
                    outcome => outcome,
                }
            }
            Action::AdoptSet(set) => self.patch::<StatefulSet>(set, set_owner(json!(objects::owner(cluster)))).await,
            Action::MarkServed(claim) => self.annotate(claim, json!({SERVED: "true"})).await,
            Action::NoteCopy { claim, of } => self.annotate(claim, json!({COPIES: format!("{of} {}", of.uid)})).await,
            Action::Appoint { claim, leader } => self.annotate(claim, json!({DEPUTY: leader})).await,
            Action::Dismiss(claim) => self.annotate(claim, json!({DEPUTY: null, COPIES: null})).await,
            Action::ExpandClaim(claim) => {
                let resources = json!({"requests": {"storage": cluster.spec.volumes.size}});
                self.merge::<Claim>(claim, json!({"spec": {"resources": resources}})).await
            }
            Action::UpdateSet { set, group } => {
                let template = objects::pod_template(cluster, &set.name, *group, self.template);
                self.merge::<StatefulSet>(set, json!({"spec": {"template": template}})).await
            }
            Action::ResizeSet { set, to, .. } => {
                self.merge::<StatefulSet>(set, json!({"spec": {"replicas": to}})).await
            }
            Action::DeleteSet(set) => self.delete::<StatefulSet>(set).await,
            Action::RetireClaim { claim, .. } => {
                // Its keys have been handed over. If it is retained, its next member may leave without ever answering.
                self.annotate(claim, json!({RETIRED: Timestamp::now(), SERVED: null, UNUSED: null})).await
            }
            Action::ReinstateClaim(claim) => self.annotate(claim, json!({RETIRED: null})).await,
            Action::NoteUnused(claim) => self.annotate(claim, json!({UNUSED: Timestamp::now()})).await,
            Action::OwnClaim(claim) => self.patch::<Claim>(claim, set_owner(json!(objects::owner(cluster)))).await,
            Action::DisownClaim(claim) => {
                self.patch::<Claim>(claim, set_owner(json!({"$patch": "delete", "uid": cluster.uid()}))).await
            }
            Action::DeleteClaim(claim) => self.delete::<Claim>(claim).await,
            Action::Fence(leader) => Ok(self.member(leader).await?.fence().await?),
            Action::Lead { member, shard } => Ok(self.member(member).await?.lead(shard).await?),
            Action::HandOver { from, to } => Ok(self.member(from).await?.hand_over(to).await?),
            Action::Follow { follower, leader } => Ok(self.member(follower).await?.follow(leader).await?),
        }
    }

    async fn member<'a>(&'a self, address: &'a Address) -> Result<Member<'a>, valkey::Error> {
        Member::connect(address, self.snapshot.password().unwrap_or_default()).await
    }

    fn api<K: Kind>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.snapshot.cluster.namespace().unwrap_or_default())
    }

    async fn create<K: Kind>(&self, object: Value) -> Result<(), Cause> {
        let params = PostParams { field_manager: Some(objects::OPERATOR.into()), ..PostParams::default() };
        self.api::<K>().create(&params, &serde_json::from_value(object)?).await?;
        Ok(())
    }

    /// For a kind that is read only from a cache, which may lag.
    async fn ensure<K: Kind>(&self, object: Value) -> Result<(), Cause> {
        match self.create::<K>(object).await {
            Err(Cause::Kubernetes(kube::Error::Api(status))) if status.is_already_exists() => Ok(()),
            outcome => outcome,
        }
    }

    async fn annotate(&self, claim: &Id, annotations: Value) -> Result<(), Cause> {
        self.merge::<Claim>(claim, json!({"metadata": {"annotations": annotations}})).await
    }

    async fn merge<K: Kind>(&self, id: &Id, patch: Value) -> Result<(), Cause> {
        self.patch::<K>(id, Patch::Merge(patch)).await
    }

    async fn patch<K: Kind>(&self, id: &Id, mut patch: Patch<Value>) -> Result<(), Cause> {
        // A UID cannot be changed, so naming it makes it a precondition.
        if let Patch::Merge(body) | Patch::Strategic(body) = &mut patch {
            body["metadata"]["uid"] = json!(id.uid);
        }
        let params = PatchParams { field_manager: Some(objects::OPERATOR.into()), ..PatchParams::default() };
        self.api::<K>().patch(&id.name, &params, &patch).await?;
        Ok(())
    }

    async fn delete<K: Kind>(&self, id: &Id) -> Result<(), Cause> {
        let this_one = Preconditions { uid: Some(id.uid.clone()), resource_version: None };
        self.api::<K>().delete_opt(&id.name, &DeleteParams::background().preconditions(this_one)).await?;
        Ok(())
    }
}
