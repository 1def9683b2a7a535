//! Our node: what a kubelet and a volume provisioner do, with processes for containers and folders for volumes.

mod atomic_writer;
mod container;
mod definition;
mod environment;
mod errands;
mod faults;
mod grpc;
mod kubelet;
mod launch;
mod pod;
mod probes;
mod register;
mod reminder;
mod services;
mod spares;
mod status;
mod storage;
mod volumes;

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::fmt::Debug;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::{Stream, StreamExt};
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::net::TcpListener;
use tokio::sync::{broadcast, oneshot, watch};

use super::network::Network;
use super::runtime::Confinement;
use super::software::Software;
pub use errands::Errands;
pub use faults::Faults;
use pod::Tenant;

const NAME: &str = "shakedown";

/// The pause before a failed request is sent again.
const RETRY: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the node cannot listen: {0}")]
    Listen(#[from] io::Error),
    #[error("the node cannot serve Services and names: {0}")]
    Services(io::Error),
    #[error("the node cannot register: {0}")]
    Register(Box<kube::Error>),
}

pub struct Node {
    client: Client,
    software: Software,
    confinement: Confinement,
    folder: PathBuf,
    network: Network,
    faults: Faults,
    /// The pods that are here. One that has just been deleted may have a namesake.
    tenants: Mutex<Vec<Arc<Tenant>>>,
    /// The namespace and name of each ConfigMap or Secret that changes.
    config_changes: broadcast::Sender<(String, String)>,
}

impl Node {
    pub fn new(
        client: Client,
        software: Software,
        confinement: Confinement,
        folder: PathBuf,
        network: Network,
        faults: Faults,
    ) -> Arc<Self> {
        let (tenants, config_changes) = (Mutex::default(), broadcast::Sender::new(256));
        Arc::new(Self { client, software, confinement, folder, network, faults, tenants, config_changes })
    }

    /// Registers, says so, and serves for ever.
    pub async fn run(
        self: Arc<Self>,
        tls: Arc<rustls::ServerConfig>,
        errands: Errands,
        registered: oneshot::Sender<()>,
    ) -> Result<Infallible, Error> {
        let listener = TcpListener::bind((self.network.node(), 0)).await?;
        let port = listener.local_addr()?.port();
        tokio::try_join!(register::node(&self, NAME, port), register::storage_class(&self))
            .map_err(|error| Error::Register(error.into()))?;
        let _ = registered.send(());
        let duties = async {
            tokio::join!(
                kubelet::serve(&self, listener, tls),
                errands::serve(&self, errands),
                self.admit_pods(),
                spares::add(&self, port),
                storage::provision(&self),
                storage::reclaim(&self),
                reminder::remind_scheduler(&self),
                self.announce_changes::<PartialObjectMeta<ConfigMap>>(),
                self.announce_changes::<PartialObjectMeta<Secret>>(),
            );
            std::future::pending().await
        };
        tokio::select! {
            never = duties => never,
            Err(cause) = services::serve(&self), if self.network.isolated() => Err(Error::Services(cause)),
        }
    }

    /// Gives each pod a task, and feeds it the pod's changes. The feed closes when the pod is gone.
    async fn admit_pods(self: &Arc<Self>) {
        let mut feeds = HashMap::<String, watch::Sender<Arc<Pod>>>::new();
        let mut listed = HashSet::new();
        let mut events = events::<Pod>(&self.client, "spec.nodeName!=");
        while let Some(event) = events.next().await {
            match event {
                Event::Init => listed = HashSet::new(),
                Event::InitDone => feeds.retain(|uid, _| listed.contains(uid)),
                Event::Delete(pod) => {
                    listed.remove(&pod.uid().unwrap_or_default());
                    feeds.remove(&pod.uid().unwrap_or_default());
                }
                Event::InitApply(pod) | Event::Apply(pod) if !is_here(&pod) => {}
                Event::InitApply(pod) | Event::Apply(pod) => {
                    let (uid, pod) = (pod.uid().unwrap_or_default(), Arc::new(pod));
                    listed.insert(uid.clone());
                    if let Some(feed) = feeds.get(&uid) {
                        feed.send_replace(pod);
                    } else {
                        let (feed, object) = watch::channel(pod);
                        feeds.insert(uid, feed);
                        tokio::spawn(pod::run(self.clone(), object));
                    }
                }
            }
        }
    }

    async fn announce_changes<K: Watchable>(&self) {
        let mut events = events::<K>(&self.client, "");
        while let Some(event) = events.next().await {
            if let Event::Apply(object) | Event::InitApply(object) = event {
                let _ = self.config_changes.send((object.namespace().unwrap_or_default(), object.name_any()));
            }
        }
    }

    fn tenant(&self, namespace: &str, name: &str) -> Option<Arc<Tenant>> {
        let is_meant =
            |it: &&Arc<Tenant>| it.namespace == namespace && it.name == name && it.object.has_changed().is_ok();
        self.tenants.lock().expect("no holder panics").iter().find(is_meant).cloned()
    }
}

/// Whether the pod is bound to our Node or to one of its spares.
fn is_here(pod: &Pod) -> bool {
    pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref()).is_some_and(|name| name.starts_with(NAME))
}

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
fn is_passing(error: &kube::Error) -> bool {
    !matches!(error, kube::Error::Api(status) if (400..500).contains(&status.code) && status.code != 429)
}

/// Sends a request until it has an answer that will not change.
async fn persist<T, F: Future<Output = kube::Result<T>>>(request: impl Fn() -> F) -> kube::Result<T> {
    loop {
        match request().await {
            Err(error) if is_passing(&error) => tracing::warn!("trying again: {error}"),
            answer => return answer,
        }
        tokio::time::sleep(RETRY).await;
    }
}

/// Builds an API object from JSON, which reads as its YAML does and suits every version of `k8s-openapi`.
fn object<T: DeserializeOwned>(json: serde_json::Value) -> T {
    serde_json::from_value(json).expect("our own objects fit their types")
}
