//! The kinds that a case watches: those that every case needs, and those that the operator turns out to use.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, future, stream};
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::{ConfigMap, Event as KubeEvent, PersistentVolumeClaim, Pod, Secret, Service};
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::core::GroupVersion;
use kube::discovery::{self, ApiCapabilities, verbs};
use kube::{Api, Client};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio_util::task::AbortOnDropHandle;

use super::Error;
use super::recorder::Recorder;
use super::watch::{Scope, Watch};
use crate::cluster::{Write, explain};
use crate::history::Event;
use crate::problem::Problem;

const SYNC_TIMEOUT: Duration = Duration::from_secs(30);
/// How many kinds are listed side by side.
const AT_ONCE: usize = 8;
/// What Kubernetes keeps for itself in any namespace.
const KUBERNETES_OWN: [&str; 4] = ["events", "leases", "controllerrevisions", "endpointslices"];

/// The watches of one case. They end when this is dropped.
pub struct Watches {
    client: Client,
    namespace: String,
    recorder: Arc<Recorder>,
    /// The case judges children of any kind, so every watch is synced, and not only those of the topology.
    pub reads_children: bool,
    /// Each with whether it is synced.
    open: Mutex<Vec<(Watch, bool, AbortOnDropHandle<()>)>>,
    /// Every kind that the namespace could hold.
    namespaced: OnceCell<Vec<ApiResource>>,
}

/// Each kind to watch, once, and whether it is synced.
fn kinds(own: Vec<ApiResource>, everything: bool) -> Result<Vec<(ApiResource, bool)>, Error> {
    let mut kinds = vec![
        (ApiResource::erase::<Pod>(&()), true),
        (ApiResource::erase::<PersistentVolumeClaim>(&()), true),
        (ApiResource::erase::<StatefulSet>(&()), true),
        (ApiResource::erase::<Deployment>(&()), true),
        (ApiResource::erase::<ReplicaSet>(&()), true),
        (ApiResource::erase::<Service>(&()), everything),
        (ApiResource::erase::<ConfigMap>(&()), everything),
        (ApiResource::erase::<KubeEvent>(&()), false),
        (ApiResource::erase::<Secret>(&()), everything),
    ];
    for new in own {
        match kinds.iter().find(|(known, _)| known.kind == new.kind) {
            None => kinds.push((new, true)),
            Some((known, _)) if known.group == new.group => {}
            // Profiles, steps and checks know a kind by its name alone.
            Some((known, _)) => {
                Err(Problem::new(format!(
                    "the {} of {} cannot be told from that of {}; leave it out of the profile's `resources`",
                    new.kind, new.api_version, known.api_version
                )))?;
            }
        }
    }
    Ok(kinds)
}

impl Watches {
    /// Watches `own` kinds and the built-in ones.
    pub async fn start(
        client: &Client,
        namespace: &str,
        own: Vec<ApiResource>,
        reads_children: bool,
        recorder: &Arc<Recorder>,
    ) -> Result<Self, Error> {
        let watches = Self {
            client: client.clone(),
            namespace: namespace.into(),
            recorder: recorder.clone(),
            reads_children,
            open: Mutex::default(),
            namespaced: OnceCell::new(),
        };
        let add = |(resource, synced)| watches.add(resource, Scope::Namespace(namespace.into()), synced);
        future::try_join_all(kinds(own, reads_children)?.into_iter().map(add)).await?;
        Ok(watches)
    }

    async fn add(&self, resource: ApiResource, scope: Scope, synced: bool) -> Result<(), Error> {
        let watch = Watch { client: self.client.clone(), resource, scope, recorder: self.recorder.clone() };
        let start = watch.list().await?;
        let task = AbortOnDropHandle::new(tokio::spawn(watch.clone().follow(start)));
        self.open.lock().push((watch, synced, task));
        Ok(())
    }

    /// The kind of this plural, if it is watched in any version.
    fn watched(&self, group: &str, plural: &str, scope: &Scope) -> Option<String> {
        let open = self.open.lock();
        let mut watches = open.iter().map(|(watch, ..)| watch).filter(|watch| watch.scope == *scope);
        watches.find(|it| it.resource.group == group && it.resource.plural == plural).map(|it| it.resource.kind.clone())
    }

    /// The kinds that can be watched.
    async fn served(&self, group_version: &GroupVersion) -> kube::Result<Vec<(ApiResource, ApiCapabilities)>> {
        let mut kinds = match discovery::pinned_group(&self.client, group_version).await {
            Ok(group) => group.versioned_resources(&group_version.version),
            Err(kube::Error::Api(status)) if status.is_not_found() => vec![],
            Err(error) => return Err(error),
        };
        kinds.retain(|(_, can)| can.supports_operation(verbs::LIST) && can.supports_operation(verbs::WATCH));
        Ok(kinds)
    }

    /// Watches what the operator has written, and tells its kind. There is none for a request that stores nothing, or
    /// for an object of the whole cluster that the operator did not create.
    pub async fn learn(&self, write: &Write) -> Result<Option<String>, Error> {
        let scope = match &write.namespace {
            Some(namespace) if *namespace == self.namespace => Scope::Namespace(namespace.clone()),
            None if !write.name.is_empty() => Scope::Name(write.name.clone()),
            _ => return Ok(None),
        };
        let known = self.watched(&write.group_version.group, &write.plural, &scope);
        if known.is_some() || !write.succeeded || !(write.created || write.namespace.is_some()) {
            return Ok(known);
        }
        let served = self.served(&write.group_version).await;
        let served =
            served.map_err(|error| Problem::new(format!("cannot look up {}: {}", write.plural, explain(&error))))?;
        let Some((resource, _)) = served.into_iter().find(|(it, _)| it.plural == write.plural) else { return Ok(None) };
        self.add(resource.clone(), scope, self.reads_children).await?;
        Ok(Some(resource.kind))
    }

    /// Where the operator's writes cannot be seen: watches every kind of which the namespace holds an object.
    pub async fn survey(&self) -> Result<(), Error> {
        let scope = Scope::Namespace(self.namespace.clone());
        let all = self.namespaced.get_or_try_init(|| self.discover()).await;
        let mut unwatched =
            all.map_err(|error| Problem::new(format!("cannot list the API groups: {}", explain(&error))))?.clone();
        unwatched.retain(|it| self.watched(&it.group, &it.plural, &scope).is_none());
        let occupied = |resource: ApiResource| {
            let api = Api::<DynamicObject>::namespaced_with(self.client.clone(), &self.namespace, &resource);
            // A kind that we may not list, or whose server is down, holds nothing that the operator could have made.
            async move { api.list_metadata(&ListParams::default().limit(1)).await.ok()?.items.first().map(|_| resource) }
        };
        let found: Vec<_> = stream::iter(unwatched).map(occupied).buffered(AT_ONCE).collect().await;
        future::try_join_all(found.into_iter().flatten().map(|it| self.add(it, scope.clone(), true))).await.map(drop)
    }

    async fn discover(&self) -> kube::Result<Vec<ApiResource>> {
        let groups = self.client.list_api_groups().await?.groups.into_iter();
        // A group's versions come in the order of preference, and each may have kinds of its own.
        let versions =
            groups.flat_map(|it| it.versions.into_iter().map(move |v| GroupVersion::gv(&it.name, &v.version)));
        let versions: Vec<_> = versions.chain([GroupVersion::gv("", "v1")]).collect();
        let served = future::join_all(versions.iter().map(|version| self.served(version))).await;
        let mut kinds = Vec::<ApiResource>::new();
        for (kind, can) in served.into_iter().flatten().flatten() {
            let known = kinds.iter().any(|it| it.group == kind.group && it.plural == kind.plural);
            if !known && can.scope == discovery::Scope::Namespaced && !KUBERNETES_OWN.contains(&kind.plural.as_str()) {
                kinds.push(kind);
            }
        }
        Ok(kinds)
    }

    /// Returns once the history holds all that had happened when it was called.
    pub async fn sync(&self) -> Result<(), Error> {
        let since = self.recorder.next();
        let judged: Vec<_> = self.open.lock().iter().filter(|(_, synced, _)| *synced).map(|it| it.0.clone()).collect();
        let caught_up = future::try_join_all(judged.iter().map(|watch| watch.catch_up(since)));
        (tokio::time::timeout(SYNC_TIMEOUT, caught_up).await).map_err(|_| {
            Problem::new(format!("our watches are more than {} s behind the API server", SYNC_TIMEOUT.as_secs()))
        })??;
        self.recorder.record(Event::WatchesSynced { since });
        Ok(())
    }

    /// Learns the values of Secrets that no watch has delivered, so that reports can hide them.
    pub async fn collect_secrets(&self, namespace: &str) {
        let (secrets, all) = (Api::<Secret>::namespaced(self.client.clone(), namespace), ListParams::default());
        if let Ok(Ok(secrets)) = tokio::time::timeout(Duration::from_secs(2), secrets.list(&all)).await {
            let values = secrets.into_iter().flat_map(|secret| secret.data).flat_map(|data| data.into_values());
            self.recorder.recording().secrets.extend(values.map(|value| value.0));
        }
    }
}

#[cfg(test)]
mod tests {
    use kube::api::GroupVersionKind;

    use super::*;

    #[test]
    fn a_kind_is_watched_once_and_its_namesake_is_refused() {
        let own = |group| vec![ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", "StatefulSet"))];
        assert_eq!(kinds(own("apps"), false).unwrap(), kinds(vec![], false).unwrap());
        let refusal = kinds(own("example.org"), false).unwrap_err().to_string();
        assert!(
            refusal.starts_with("the StatefulSet of example.org/v1 cannot be told from that of apps/v1"),
            "{refusal}"
        );
    }
}
