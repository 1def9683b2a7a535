//! A second resource for the same operator. It is only there to get in the way, and is not judged.

use std::sync::OnceLock;

use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use serde_json::Value;

use super::context::Context;
use super::{Error, faults, objects};
use crate::case::PodFault;
use crate::cluster::wait::{Attempt, until};
use crate::cluster::{self, Reference};
use crate::history::{Event, Object};
use crate::node::PodMatcher;
use crate::operator::Plan;
use crate::problem::Problem;

pub struct Neighbour<'a> {
    pub context: &'a Context<'a>,
    pub plan: &'a Plan,
    pub resource: OnceLock<Reference>,
}

impl Neighbour<'_> {
    /// Returns once the operator has made a pod for it, and that has started.
    pub async fn create(&self, manifests: &[Value], apart: bool) -> Result<(), Error> {
        let mut namespace = self.context.namespace().to_owned();
        if apart {
            namespace = self.context.cluster.namespace("neighbour").await?;
            self.plan.apply_setup(self.context.cluster, &self.context.profile.vars, &namespace).await?;
        }
        let mut manifests = manifests.to_vec();
        manifests.iter_mut().for_each(|object| object["metadata"]["namespace"] = namespace.as_str().into());
        let name = manifests.first().and_then(|object| object["metadata"]["name"].as_str()).unwrap_or_default();
        faults::declare_members(self.context, &namespace, PodMatcher::NameContains(name.to_owned()))?;
        let first = self.context.created.lock().len();
        objects::create(self.context, &manifests, &namespace).await?;
        self.resource.get_or_init(|| self.context.created.lock()[first].clone());
        self.await_pod("a pod of the neighbour to start", |pod| pod.started).await
    }

    pub async fn crash(&self, step: usize) -> Result<(), Error> {
        let (neighbour, namespace) = self.place()?;
        let pods = PodMatcher::NameContains(neighbour.name.clone());
        faults::inject_pod_fault(self.context, namespace, pods, PodFault::Crash).await?;
        self.await_pod("a pod of the neighbour to crash", crate::history::Pod::is_held).await?;
        self.context.record(Event::Fault { step, what: self.context.script.steps[step].title.clone() });
        Ok(())
    }

    /// The operator may have logged them.
    pub async fn collect_secrets(&self) {
        if let Ok((_, namespace)) = self.place() {
            self.context.watches.collect_secrets(namespace).await;
        }
    }

    pub async fn delete(&self) -> Result<(), Error> {
        self.collect_secrets().await;
        Ok(self.context.cluster.objects.delete(std::slice::from_ref(self.place()?.0)).await?)
    }

    /// The resource and its namespace.
    fn place(&self) -> Result<(&Reference, &str), Problem> {
        let neighbour = self.resource.get().ok_or_else(|| Problem::new("there is no neighbour"))?;
        Ok((neighbour, neighbour.namespace.as_deref().ok_or_else(|| Problem::new("the resource is in no namespace"))?))
    }

    /// Its namespace may be one that the history does not cover, so this polls.
    async fn await_pod(&self, what: &str, wanted: fn(&crate::history::Pod) -> bool) -> Result<(), Error> {
        let (neighbour, namespace) = self.place()?;
        let pods = Api::<Pod>::namespaced(self.context.cluster.client(), namespace);
        let seen = until(what, self.context.profile.spec.timing.deadline().0, || async {
            let listed =
                pods.list(&ListParams::default()).await.map_err(cluster::Error::api("list the neighbour's pods"))?;
            let mut own = listed.iter().filter(|pod| pod.name_any().contains(&neighbour.name));
            let found = own.any(|pod| Object::new(serde_json::json!(pod)).pod().is_some_and(wanted));
            Ok::<_, cluster::Error>(Attempt::done_if(found, format!("none with {} in its name has", neighbour.name)))
        });
        Ok(seen.await?)
    }
}
