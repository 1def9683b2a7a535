//! One watch that feeds the history, and the sync that tells when it has caught up.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use kube::api::{ApiResource, DynamicObject, ListParams, WatchEvent, WatchParams};
use kube::core::Request;
use kube::{Api, Client, Resource};
use serde_json::Value;

use super::Error;
use super::recorder::{Recorder, Recording};
use crate::cluster::explain;
use crate::history::{Event, Object, Tracked};
use crate::problem::Problem;

const RECONNECT_PAUSE: Duration = Duration::from_millis(200);
const EXPIRED: u16 = 410;

/// What a watch covers.
#[derive(Clone, PartialEq, Eq)]
pub enum Scope {
    Namespace(String),
    /// One object of the whole cluster. The others of its kind may be anybody's.
    Name(String),
}

#[derive(Clone)]
pub struct Watch {
    pub client: Client,
    pub resource: ApiResource,
    pub scope: Scope,
    pub recorder: Arc<Recorder>,
}

impl Watch {
    fn request(&self) -> Request {
        let namespace = if let Scope::Namespace(namespace) = &self.scope { Some(namespace.as_str()) } else { None };
        Request::new(DynamicObject::url_path(&self.resource, namespace))
    }

    fn selection(&self) -> ListParams {
        let name = if let Scope::Name(name) = &self.scope { Some(format!("metadata.name={name}")) } else { None };
        ListParams { field_selector: name, ..ListParams::default() }
    }

    fn covers(&self, object: &Object) -> bool {
        object.kind == self.resource.kind
            && object.api_version == self.resource.api_version
            && !matches!(&self.scope, Scope::Name(name) if *name != object.name)
    }

    fn failed(&self, error: &kube::Error) -> Problem {
        Problem::new(format!("cannot list {}: {}", self.resource.plural, explain(error)))
    }

    /// Records what exists, and what no longer does. Returns the revision to watch from.
    pub async fn list(&self) -> Result<String, Error> {
        let request = self.request().list(&self.selection()).map_err(Problem::new)?;
        let mut list: Value = self.client.request(request).await.map_err(|error| self.failed(&error))?;
        let items = list["items"].as_array_mut().map(std::mem::take).unwrap_or_default();
        let exists = |uid: &str| items.iter().any(|item| item["metadata"]["uid"] == uid);
        let has_vanished = |it: &&Tracked| self.covers(it) && !exists(&it.uid);
        let vanished: Vec<_> =
            self.recorder.recording().judge.state().objects().filter(has_vanished).map(|it| it.now.clone()).collect();
        vanished.into_iter().for_each(|object| self.recorder.record(Event::Gone(object)));
        items.into_iter().for_each(|item| self.record(item, Event::Changed));
        Ok(list["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned())
    }

    fn record(&self, mut value: Value, event: fn(Arc<Object>) -> Event) {
        if (self.resource.group.as_str(), self.resource.kind.as_str()) == ("", "Secret") {
            self.recorder.conceal(&mut value);
        }
        // The items of a list lack both.
        value["apiVersion"] = self.resource.api_version.as_str().into();
        value["kind"] = self.resource.kind.as_str().into();
        self.recorder.record(event(Arc::new(Object::new(value))));
    }

    pub async fn follow(self, mut revision: String) {
        loop {
            match self.stream(&mut revision).await {
                Ok(()) => continue,
                Err(kube::Error::Api(status)) if status.code == EXPIRED => {
                    tracing::info!("the watch on {} expired", self.resource.plural);
                    let custom = self.resource.group.contains('.') && !self.resource.group.ends_with(".k8s.io");
                    // Nothing is judged from events that were missed.
                    if self.resource.kind != "Event" {
                        self.recorder.record(Event::Gap { kind: self.resource.plural.clone(), custom });
                    }
                    revision = self.list().await.unwrap_or(revision);
                }
                // It resumes where it left off. If it cannot, the next sync says so.
                Err(error) => tracing::debug!("the watch on {} broke: {error}", self.resource.plural),
            }
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }

    async fn stream(&self, revision: &mut String) -> kube::Result<()> {
        let selection = WatchParams { field_selector: self.selection().field_selector, ..WatchParams::default() };
        let request = self.request().watch(&selection, revision).map_err(kube::Error::BuildRequest)?;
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
    pub async fn catch_up(&self, since: usize) -> Result<(), Error> {
        let api: Api<DynamicObject> = match &self.scope {
            Scope::Namespace(namespace) => Api::namespaced_with(self.client.clone(), namespace, &self.resource),
            Scope::Name(_) => Api::all_with(self.client.clone(), &self.resource),
        };
        let listed = match api.list_metadata(&self.selection()).await {
            // The API server may close an idle connection just as it is used again.
            Err(kube::Error::Service(_) | kube::Error::HyperError(_)) => api.list_metadata(&self.selection()).await,
            answer => answer,
        };
        let listed = listed.map_err(|error| self.failed(&error))?;
        let revision = |text: Option<String>| text.and_then(|text| text.parse::<u64>().ok()).unwrap_or_default();
        let listed: HashMap<_, _> = listed
            .items
            .into_iter()
            .map(|item| (item.metadata.uid.unwrap_or_default(), revision(item.metadata.resource_version)))
            .collect();
        let caught_up = |recording: &Recording| {
            let state = recording.judge.state();
            let has = |(uid, revision): (&String, &u64)| {
                state.gone(uid).is_some() || state.live(uid).is_some_and(|it| it.revision >= *revision)
            };
            let stale =
                |object: &Tracked| self.covers(object) && object.born < since && !listed.contains_key(&object.uid);
            listed.iter().all(has) && !state.objects().any(stale)
        };
        self.recorder.until(caught_up).await;
        Ok(())
    }
}
