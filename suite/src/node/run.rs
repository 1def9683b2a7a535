//! The node's main loop.

use std::collections::{HashMap, HashSet, VecDeque};
use std::convert::Infallible;
use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::ResourceExt;
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::Event;
use tokio::net::TcpListener;
use tokio::sync::{oneshot, watch};

use super::api::{Watchable, events};
use super::controllers::{autoscaler, scheduler_retry, services, storage};
use super::partitions;
use super::pod::{self, PodWorkers};
use super::register::{self, NAME};
use super::server::{self, ExecRequests};
use super::state::{Error, Node};

/// Registers the Node, signals `registered`, and serves for ever.
pub async fn run(
    node: Arc<Node>,
    tls: Arc<rustls::ServerConfig>,
    execs: ExecRequests,
    registered: oneshot::Sender<()>,
) -> Result<Infallible, Error> {
    let listener = TcpListener::bind((node.network.node, 0)).await?;
    let port = listener.local_addr()?.port();
    tokio::try_join!(register::nodes(&node, port), storage::create_class(&node))
        .map_err(|error| Error::Register(error.into()))?;
    let _ = registered.send(());
    let workers = Arc::default();
    let tasks = async {
        tokio::join!(
            server::serve(&workers, listener, tls),
            server::serve_direct_execs(&workers, execs),
            admit_pods(&node, &workers),
            autoscaler::add_nodes(&node, port),
            partitions::run(&node, &workers),
            storage::provision(&node),
            storage::reclaim(&node),
            scheduler_retry::run(&node),
            broadcast_changes::<PartialObjectMeta<ConfigMap>>(&node),
            broadcast_changes::<PartialObjectMeta<Secret>>(&node),
        );
        std::future::pending().await
    };
    tokio::select! {
        never = tasks => never,
        Err(cause) = services::serve(&node), if node.network.isolated() => Err(Error::Services(cause)),
    }
}

/// Gives each pod a task, and feeds it the pod's changes. The feed closes when the pod is gone.
async fn admit_pods(node: &Arc<Node>, workers: &Arc<PodWorkers>) {
    let mut feeds = HashMap::<String, watch::Sender<Arc<Pod>>>::new();
    let mut listed = HashSet::new();
    let (mut events, mut faults) = (events::<Pod>(&node.client, "spec.nodeName!="), node.faults.changes());
    // A Node that is cut off learns of these only when it is back.
    let (mut unheard, mut due) = (VecDeque::new(), VecDeque::new());
    loop {
        let event = match due.pop_front() {
            Some(event) => event,
            None => tokio::select! {
                biased;
                _ = faults.changed() => {
                    due = std::mem::take(&mut unheard);
                    continue;
                }
                Some(event) = events.next() => event,
            },
        };
        if let Event::Apply(pod) | Event::InitApply(pod) | Event::Delete(pod) = &event
            && node.faults.silences(node_of(pod))
        {
            listed.insert(pod.uid().unwrap_or_default());
            unheard.push_back(event);
            continue;
        }
        match event {
            Event::Init => listed = HashSet::new(),
            Event::InitDone => feeds.retain(|uid, _| listed.contains(uid)),
            Event::Delete(pod) => {
                listed.remove(&pod.uid().unwrap_or_default());
                feeds.remove(&pod.uid().unwrap_or_default());
            }
            Event::InitApply(pod) | Event::Apply(pod) if !node_of(&pod).starts_with(NAME) => {}
            Event::InitApply(pod) | Event::Apply(pod) => {
                let (uid, pod) = (pod.uid().unwrap_or_default(), Arc::new(pod));
                listed.insert(uid.clone());
                if let Some(feed) = feeds.get(&uid) {
                    feed.send_replace(pod);
                } else {
                    let (feed, object) = watch::channel(pod);
                    feeds.insert(uid, feed);
                    tokio::spawn(pod::sync(node.clone(), workers.clone(), object));
                }
            }
        }
    }
}

async fn broadcast_changes<K: Watchable>(node: &Node) {
    let mut events = events::<K>(&node.client, "");
    while let Some(event) = events.next().await {
        if let Event::Apply(object) | Event::InitApply(object) = event {
            let _ = node.config_changes.send((object.namespace().unwrap_or_default(), object.name_any()));
        }
    }
}

fn node_of(pod: &Pod) -> &str {
    pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()).unwrap_or_default()
}
