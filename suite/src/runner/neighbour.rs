//! A second resource for the same operator. It is only there to get in the way, and is not judged.

use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use serde_json::Value;

use super::trial::Trial;
use super::wait::{self, Goal};
use crate::case::Ailment;
use crate::cluster::local::Pods;
use crate::cluster::wait::{Look, until};
use crate::cluster::{self, Reference};
use crate::history::{Event, Object};

impl Trial<'_> {
    /// Returns once the operator has made a pod for it, and that has started.
    pub(super) async fn create_neighbour(&self, objects: &[Value], apart: bool) -> Result<(), String> {
        let mut namespace = self.prober.namespace.to_owned();
        if apart {
            namespace = self.cluster.namespace("neighbour").await.map_err(|error| error.to_string())?;
            self.plan.furnish(self.cluster, &self.profile.vars, &namespace).await.map_err(|error| error.to_string())?;
        }
        let mut objects = objects.to_vec();
        objects.iter_mut().for_each(|object| object["metadata"]["namespace"] = namespace.as_str().into());
        let name = objects.first().and_then(|object| object["metadata"]["name"].as_str()).unwrap_or_default();
        self.declare_members(&namespace, Pods::Called(name.to_owned()))?;
        let first = self.made().len();
        self.create(&objects, &namespace).await?;
        self.neighbour.get_or_init(|| self.made()[first].clone());
        self.await_neighbour("a pod of the neighbour to start", |pod| pod.started).await
    }

    pub(super) async fn break_neighbour(&self, step: usize) -> Result<(), String> {
        let (neighbour, namespace) = self.neighbour()?;
        self.afflict(namespace, Pods::Called(neighbour.name.clone()), Ailment::Crash)?;
        self.await_neighbour("a pod of the neighbour to crash", crate::history::Pod::is_held).await?;
        self.recorder.record(Event::Fault { step, what: self.script.steps[step].title.clone() });
        // An operator that met the next step before it knew of the crash would have nothing in its way.
        wait::until(self, Goal::Time { resyncs: 1, resync: self.profile.spec.resync().0 }).await
    }

    /// The operator may have logged them.
    pub(super) async fn collect_neighbours_secrets(&self) {
        if let Ok((_, namespace)) = self.neighbour() {
            self.watches.collect_secrets(namespace).await;
        }
    }

    pub(super) async fn delete_neighbour(&self) -> Result<(), String> {
        self.collect_neighbours_secrets().await;
        self.cluster
            .objects()
            .delete(std::slice::from_ref(self.neighbour()?.0))
            .await
            .map_err(|error| error.to_string())
    }

    fn neighbour(&self) -> Result<(&Reference, &str), String> {
        let neighbour = self.neighbour.get().ok_or("there is no neighbour")?;
        Ok((neighbour, neighbour.namespace.as_deref().ok_or("the resource is in no namespace")?))
    }

    /// Its namespace may be one that the history does not cover, so this polls.
    async fn await_neighbour(&self, what: &str, wanted: fn(&crate::history::Pod) -> bool) -> Result<(), String> {
        let (neighbour, namespace) = self.neighbour()?;
        let pods = Api::<Pod>::namespaced(self.cluster.client(), namespace);
        let seen = until(what, self.profile.spec.timing.deadline().0, || async {
            let listed =
                pods.list(&ListParams::default()).await.map_err(cluster::Error::api("list the neighbour's pods"))?;
            let mut own = listed.iter().filter(|pod| pod.name_any().contains(&neighbour.name));
            let found = own.any(|pod| Object::new(serde_json::json!(pod)).pod().is_some_and(wanted));
            Ok::<_, cluster::Error>(if found {
                Look::Done(())
            } else {
                Look::Waiting(format!("none with {} in its name has", neighbour.name))
            })
        });
        seen.await.map_err(|error| error.to_string())
    }
}
