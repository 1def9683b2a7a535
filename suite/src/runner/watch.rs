//! Watches that feed the history, and the drain that tells when they have caught up.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use futures::{TryStreamExt, future};
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::{ConfigMap, Event as Notice, PersistentVolumeClaim, Pod, Secret, Service};
use kube::api::{ApiResource, DynamicObject, ListParams, WatchEvent, WatchParams};
use kube::core::Request;
use kube::{Api, Client, Resource};
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use super::recorder::Recorder;
use crate::cluster::explain;
use crate::history::{Event, Object};

const DRAIN_PATIENCE: Duration = Duration::from_secs(30);
const RECONNECT_PAUSE: Duration = Duration::from_millis(200);
const EXPIRED: u16 = 410;

/// The watches of one namespace. They end when this is dropped.
pub struct Watches {
    /// Those that checks read, and so must be drained.
    judged: Vec<Watch>,
    recorder: Arc<Recorder>,
    _tasks: Vec<AbortOnDropHandle<()>>,
}

#[derive(Clone)]
struct Watch {
    client: Client,
    resource: ApiResource,
    namespace: String,
    recorder: Arc<Recorder>,
}

/// Each kind to watch, once, and whether it is drained.
fn kinds(own: Vec<ApiResource>, everything: bool) -> Result<Vec<(ApiResource, bool)>, String> {
    let mut kinds = vec![
        (ApiResource::erase::<Pod>(&()), true),
        (ApiResource::erase::<PersistentVolumeClaim>(&()), true),
        (ApiResource::erase::<StatefulSet>(&()), true),
        (ApiResource::erase::<Deployment>(&()), true),
        (ApiResource::erase::<ReplicaSet>(&()), true),
        (ApiResource::erase::<Service>(&()), everything),
        (ApiResource::erase::<ConfigMap>(&()), everything),
        (ApiResource::erase::<Notice>(&()), false),
        (ApiResource::erase::<Secret>(&()), false),
    ];
    for new in own {
        match kinds.iter().find(|(known, _)| known.kind == new.kind) {
            None => kinds.push((new, true)),
            Some((known, _)) if known.group == new.group => {}
            // The history knows a kind by its name alone, so each watch would take the other's objects for deleted.
            Some((known, _)) => {
                return Err(format!(
                    "the {} of {} cannot be told from that of {}; leave it out of the profile's `resources`",
                    new.kind, new.api_version, known.api_version
                ));
            }
        }
    }
    Ok(kinds)
}

impl Watches {
    /// Watches `own` kinds and the built-in ones. Services and ConfigMaps are drained only with `everything`.
    pub async fn start(
        client: &Client,
        namespace: &str,
        own: Vec<ApiResource>,
        everything: bool,
        recorder: &Arc<Recorder>,
    ) -> Result<Self, String> {
        let watches: Vec<_> = (kinds(own, everything)?.into_iter())
            .map(|(resource, judged)| {
                (
                    Watch { client: client.clone(), resource, namespace: namespace.into(), recorder: recorder.clone() },
                    judged,
                )
            })
            .collect();
        let starts = future::try_join_all(watches.iter().map(|(watch, _)| watch.list())).await?;
        let tasks = watches
            .iter()
            .zip(starts)
            .map(|((watch, _), start)| AbortOnDropHandle::new(tokio::spawn(watch.clone().follow(start))))
            .collect();
        let judged = watches.into_iter().filter_map(|(watch, judged)| judged.then_some(watch)).collect();
        Ok(Self { judged, recorder: recorder.clone(), _tasks: tasks })
    }

    /// Returns once the history holds all that had happened when it was called.
    pub async fn drain(&self) -> Result<(), String> {
        let since = self.recorder.next();
        let drained = tokio::time::timeout(
            DRAIN_PATIENCE,
            future::try_join_all(self.judged.iter().map(|watch| watch.catch_up(since))),
        )
        .await;
        drained
            .map_err(|_| format!("our watches are more than {} s behind the API server", DRAIN_PATIENCE.as_secs()))??;
        self.recorder.record(Event::Drained { since });
        Ok(())
    }

    /// Learns the values of Secrets that the watch may not have delivered yet.
    pub async fn collect_secrets(&self, namespace: &str) {
        let watch = Watch {
            resource: ApiResource::erase::<Secret>(&()),
            namespace: namespace.into(),
            ..self.judged[0].clone()
        };
        tokio::time::timeout(Duration::from_secs(2), watch.list()).await.ok();
    }
}

impl Watch {
    fn request(&self) -> Request {
        Request::new(DynamicObject::url_path(&self.resource, Some(&self.namespace)))
    }

    fn failed(&self, error: &kube::Error) -> String {
        format!("cannot list {}: {}", self.resource.plural, explain(error))
    }

    /// Records what exists, and what no longer does. Returns the revision to watch from.
    async fn list(&self) -> Result<String, String> {
        let request = self.request().list(&ListParams::default()).map_err(|error| error.to_string())?;
        let mut list: Value = self.client.request(request).await.map_err(|error| self.failed(&error))?;
        let items = list["items"].as_array_mut().map(std::mem::take).unwrap_or_default();
        let exists = |uid: &str| items.iter().any(|item| item["metadata"]["uid"] == uid);
        let vanished: Vec<_> = {
            let tape = self.recorder.tape();
            tape.judge
                .state()
                .objects()
                .filter(|it| it.kind == self.resource.kind && !exists(&it.uid))
                .map(|it| it.now.clone())
                .collect()
        };
        vanished.into_iter().for_each(|object| self.recorder.record(Event::Gone(object)));
        items.into_iter().for_each(|item| self.record(item, Event::Changed));
        Ok(list["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned())
    }

    fn record(&self, mut value: Value, event: fn(Arc<Object>) -> Event) {
        if (self.resource.group.as_str(), self.resource.kind.as_str()) == ("", "Secret") {
            let values = value["data"].as_object().into_iter().flat_map(|data| data.values());
            let values =
                values.filter_map(|value| base64::engine::general_purpose::STANDARD.decode(value.as_str()?).ok());
            return self.recorder.tape().secrets.extend(values);
        }
        // The items of a list lack both.
        value["apiVersion"] = self.resource.api_version.as_str().into();
        value["kind"] = self.resource.kind.as_str().into();
        self.recorder.record(event(Arc::new(Object::new(value))));
    }

    async fn follow(self, mut revision: String) {
        loop {
            match self.stream(&mut revision).await {
                Ok(()) => continue,
                Err(kube::Error::Api(status)) if status.code == EXPIRED => {
                    tracing::info!("the watch on {} expired", self.resource.plural);
                    // Nothing is judged from events or Secrets that were missed.
                    if !["Event", "Secret"].contains(&self.resource.kind.as_str()) {
                        self.recorder.record(Event::Gap { kind: self.resource.plural.clone() });
                    }
                    revision = self.list().await.unwrap_or(revision);
                }
                // It resumes where it left off. If it cannot, the next drain says so.
                Err(error) => tracing::debug!("the watch on {} broke: {error}", self.resource.plural),
            }
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }

    async fn stream(&self, revision: &mut String) -> kube::Result<()> {
        let request = self.request().watch(&WatchParams::default(), revision).map_err(kube::Error::BuildRequest)?;
        let mut events = std::pin::pin!(self.client.request_events::<Value>(request).await?);
        while let Some(event) = events.try_next().await? {
            let (value, event): (_, fn(_) -> _) = match event {
                WatchEvent::Added(value) | WatchEvent::Modified(value) => (value, Event::Changed),
                WatchEvent::Deleted(value) => (value, Event::Gone),
                WatchEvent::Bookmark(bookmark) => {
                    *revision = bookmark.metadata.resource_version;
                    continue;
                }
                WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
            };
            value["metadata"]["resourceVersion"].as_str().unwrap_or_default().clone_into(revision);
            self.record(value, event);
        }
        Ok(())
    }

    /// Waits until the history agrees with a consistent list, or is ahead of it.
    async fn catch_up(&self, since: usize) -> Result<(), String> {
        let api: Api<DynamicObject> = Api::namespaced_with(self.client.clone(), &self.namespace, &self.resource);
        let listed = match api.list_metadata(&ListParams::default()).await {
            // The API server may close an idle connection just as it is used again.
            Err(kube::Error::Service(_) | kube::Error::HyperError(_)) => {
                api.list_metadata(&ListParams::default()).await
            }
            answer => answer,
        };
        let listed = listed.map_err(|error| self.failed(&error))?;
        let revision = |text: Option<String>| text.and_then(|text| text.parse::<u64>().ok()).unwrap_or_default();
        let listed: HashMap<_, _> = listed
            .items
            .into_iter()
            .map(|item| (item.metadata.uid.unwrap_or_default(), revision(item.metadata.resource_version)))
            .collect();
        let caught_up = || {
            let tape = self.recorder.tape();
            let state = tape.judge.state();
            let has = |(uid, revision): (&String, &u64)| {
                state.gone(uid).is_some() || state.live(uid).is_some_and(|it| it.revision >= *revision)
            };
            let stale = |object: &crate::history::Tracked| {
                object.kind == self.resource.kind && object.born < since && !listed.contains_key(&object.uid)
            };
            listed.iter().all(has) && !state.objects().any(stale)
        };
        let mut growth = self.recorder.growth();
        while !caught_up() {
            growth.changed().await.ok();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use kube::api::GroupVersionKind;

    use super::*;

    #[test]
    fn a_kind_is_watched_once_and_its_namesake_is_refused() {
        let own = |group| vec![ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", "StatefulSet"))];
        assert_eq!(kinds(own("apps"), false), kinds(vec![], false));
        let refusal = kinds(own("example.org"), false).unwrap_err();
        assert!(
            refusal.starts_with("the StatefulSet of example.org/v1 cannot be told from that of apps/v1"),
            "{refusal}"
        );
    }
}
