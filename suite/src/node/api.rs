//! The node's watches of the API server, and its retries.

use std::fmt::Debug;
use std::time::Duration;

use futures::{Stream, StreamExt};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;

/// The pause before a failed request is sent again.
pub const RETRY: Duration = Duration::from_millis(100);

pub trait Watchable: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static {}
impl<K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static> Watchable for K {}

/// An endless watch of the objects in all namespaces that match the selector `fields`.
pub fn events<K: Watchable>(client: &Client, fields: &str) -> impl Stream<Item = Event<K>> + Unpin + use<K> {
    let events = watcher::watcher(Api::all(client.clone()), watcher::Config::default().fields(fields));
    Box::pin(events.filter_map(async |event| {
        if let Err(error) = &event {
            tracing::warn!("watching {}: {error}", K::plural(&()));
            tokio::time::sleep(RETRY).await;
        }
        event.ok()
    }))
}

/// Whether the same request might succeed later.
fn is_transient(error: &kube::Error) -> bool {
    !matches!(error, kube::Error::Api(status) if (400..500).contains(&status.code) && status.code != 429)
}

/// Sends a request until it has an answer that will not change.
pub async fn retry<T, F: Future<Output = kube::Result<T>>>(request: impl Fn() -> F) -> kube::Result<T> {
    loop {
        match request().await {
            Err(error) if is_transient(&error) => tracing::warn!("trying again: {error}"),
            answer => return answer,
        }
        tokio::time::sleep(RETRY).await;
    }
}

/// Builds an API object from JSON, which reads as its YAML does and suits every version of `k8s-openapi`.
pub fn object<T: DeserializeOwned>(json: serde_json::Value) -> T {
    serde_json::from_value(json).expect("our own objects fit their types")
}
