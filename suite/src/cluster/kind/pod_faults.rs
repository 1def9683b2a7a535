//! Pod faults under a real kubelet. A script takes the place of each node's `runc`, and asks us about each pod.

use std::collections::HashMap;
use std::sync::Arc;

use futures::StreamExt;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::ListParams;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use tokio::sync::{Mutex, OnceCell};
use tokio_util::task::AbortOnDropHandle;

use super::nodes::NodeShell;
use crate::case::PodFault;
use crate::cluster::Error;
use crate::node::PodFaultRule;
use crate::profile::NodePlan;

const GATE: &str = include_str!("../../../../manifests/kind/runc-gate");
const INSTALL: &str = r#"
    set -e; runc=$(command -v runc)
    cat >"$runc.new"; chmod +x "$runc.new"; ln "$runc" "$runc.real"; mv "$runc.new" "$runc"
"#;
const ORDER: &str = r#"cd "/run/shakedown/$1" && cat >"$2.new" && mv "$2.new" "$2""#;

pub struct PodFaults {
    shell: NodeShell,
    /// The nodes, once they have the script.
    nodes: OnceCell<Vec<String>>,
    /// By namespace.
    active: Mutex<HashMap<String, Active>>,
}

/// The faults of a namespace, and the task that applies them to its new pods.
type Active = (Arc<Mutex<Rules>>, AbortOnDropHandle<()>);

#[derive(Default)]
struct Rules {
    /// Each with whether it has fired.
    rules: Vec<(PodFaultRule, bool)>,
    /// What the nodes have been told, by the pod's UID.
    orders: HashMap<String, String>,
}

impl PodFaults {
    pub fn new(shell: NodeShell) -> Self {
        Self { shell, nodes: OnceCell::new(), active: Mutex::default() }
    }

    pub async fn inject(&self, client: &Client, rule: PodFaultRule) -> Result<(), Error> {
        let namespace = rule.namespace.clone();
        let install = async || {
            let nodes = Api::<Node>::all(client.clone()).list(&ListParams::default()).await;
            let nodes: Vec<_> = nodes.map_err(Error::api("list the Nodes"))?.iter().map(Node::name_any).collect();
            try_join_all(nodes.iter().map(|node| self.shell.run(node, INSTALL, &[], GATE))).await.map(|_| nodes.clone())
        };
        self.nodes.get_or_try_init(install).await?;
        self.on_every_node(r#"mkdir -p "/run/shakedown/$1""#, &namespace).await?;
        let pods = Api::<Pod>::namespaced(client.clone(), &namespace);
        let follow = || {
            let rules = Arc::<Mutex<Rules>>::default();
            let task = tokio::spawn(follow(self.shell.clone(), pods.clone(), rules.clone()));
            (rules, AbortOnDropHandle::new(task))
        };
        let rules = self.active.lock().await.entry(namespace).or_insert_with(follow).0.clone();
        let mut rules = rules.lock().await;
        rules.rules.push((rule, false));
        for pod in pods.list(&ListParams::default()).await.map_err(Error::api("list the pods"))? {
            rules.apply(&self.shell, &pod).await?;
        }
        Ok(())
    }

    pub async fn have_fired(&self, namespace: &str) -> bool {
        let Some(rules) = self.active.lock().await.get(namespace).map(|(rules, _)| rules.clone()) else { return true };
        rules.lock().await.rules.iter().all(|(_, fired)| *fired)
    }

    pub async fn clear(&self, namespace: &str) -> Result<(), Error> {
        match self.active.lock().await.remove(namespace).map(drop) {
            Some(()) => self.on_every_node(r#"rm -rf "/run/shakedown/$1""#, namespace).await,
            None => Ok(()),
        }
    }

    async fn on_every_node(&self, script: &str, namespace: &str) -> Result<(), Error> {
        let (nodes, arguments) = (self.nodes.get().into_iter().flatten(), [namespace]);
        try_join_all(nodes.map(|node| self.shell.run(node, script, &arguments, ""))).await.map(drop)
    }
}

async fn follow(shell: NodeShell, pods: Api<Pod>, rules: Arc<Mutex<Rules>>) {
    let mut pods = std::pin::pin!(watcher(pods, watcher::Config::default()).default_backoff().touched_objects());
    while let Some(seen) = pods.next().await {
        // A pod with no order does not start, so the case cannot pass on it.
        if let Ok(pod) = seen
            && let Err(error) = rules.lock().await.apply(&shell, &pod).await
        {
            tracing::warn!("applying the faults to {}: {error}", pod.name_any());
        }
    }
}

impl Rules {
    /// Tells the pod's node which of its containers may not start and whether they stop slowly, and kills the former.
    async fn apply(&mut self, shell: &NodeShell, pod: &Pod) -> Result<(), Error> {
        let (Some(spec), Some(uid), Some(namespace)) = (&pod.spec, pod.uid(), pod.namespace()) else { return Ok(()) };
        let Some(node) = &spec.node_name else { return Ok(()) };
        let mut has = |fault: PodFault, fires: bool| {
            let matching = self.rules.iter_mut().filter(|(rule, _)| rule.fault == fault && rule.pods.matches(pod));
            matching.map(|(_, fired)| *fired |= fires).count() > 0
        };
        let is_restarted = pod.metadata.deletion_timestamp.is_some() || pod.metadata.generation > Some(1);
        let (crashes, is_slow) = (has(PodFault::Crash, true), has(PodFault::StopSlowly, is_restarted));
        let held: Vec<_> = spec.containers.iter().filter(|_| crashes).map(|it| it.name.as_str()).collect();
        let lines = held.iter().map(|name| format!("hold {name} {}\n", NodePlan::HELD));
        let order: String = lines.chain(is_slow.then(|| "slow\n".to_owned())).collect();
        if self.orders.get(&uid) != Some(&order) {
            shell.run(node, ORDER, &[&namespace, &uid], &order).await?;
            for name in held {
                let filter = format!(
                    r#"labels."io.kubernetes.pod.uid"=="{uid}",labels."io.kubernetes.container.name"=="{name}""#
                );
                shell.signal(node, &filter, "KILL").await?;
            }
            self.orders.insert(uid, order);
        }
        Ok(())
    }
}
