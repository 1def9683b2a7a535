//! Faults at the nodes of a cluster that we made, whether it is local or kind.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::kind::KindCluster;
use super::local::Local;
use super::{Cluster, Error, Host};
use crate::node::{CONTROL_PLANE, Cut, HostRequest, PodFaultRule};
use crate::problem::Problem;

/// A kernel answers an attempt to connect at once, however busy its programs are.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// The taint of workers that have no room for another pod.
const FULL: &str = "shakedown/full";

enum Nodes<'a> {
    Local(&'a Local),
    Kind(&'a KindCluster),
}

impl Cluster {
    /// The one way to the nodes, which is closed for a cluster that others may use.
    fn nodes(&self) -> Result<Nodes<'_>, Error> {
        match &self.host {
            Host::Local(local) => Ok(Nodes::Local(local)),
            Host::Kind(kind) if kind.created() => Ok(Nodes::Kind(kind)),
            _ => Err(Problem::new("Shakedown did not create this cluster, and so leaves its nodes alone").into()),
        }
    }

    pub async fn inject_pod_fault(&self, rule: PodFaultRule) -> Result<(), Error> {
        match self.nodes()? {
            Nodes::Local(local) => Ok(local.send(HostRequest::InjectPodFault(rule))?),
            Nodes::Kind(kind) => kind.pod_faults.inject(&self.client(), rule).await,
        }
    }

    /// Whether every pod fault of this namespace has met a pod.
    pub async fn pod_faults_fired(&self, namespace: &str) -> Result<bool, Error> {
        match self.nodes()? {
            Nodes::Local(local) => Ok(local.unfired_pod_faults(namespace)? == 0),
            Nodes::Kind(kind) => Ok(kind.pod_faults.have_fired(namespace).await),
        }
    }

    pub async fn cut(&self, cut: Cut) -> Result<(), Error> {
        match self.nodes()? {
            Nodes::Local(local) => Ok(local.send(HostRequest::Cut(cut))?),
            Nodes::Kind(kind) => kind.cuts.add(&self.client(), &cut).await,
        }
    }

    /// Whether the pod at `from` gets an answer from `to`. A refusal is one.
    pub async fn reaches(&self, node: &str, from: Ipv4Addr, to: SocketAddrV4) -> Result<bool, Error> {
        match self.nodes()? {
            Nodes::Local(local) => {
                Ok(tokio::time::timeout(CONNECT_TIMEOUT, local.socket_of(from)?.connect(to.into())).await.is_ok())
            }
            Nodes::Kind(kind) => kind.cuts.reaches(node, from, to, CONNECT_TIMEOUT).await,
        }
    }

    pub async fn set_cordoned(&self, node: &str, cordoned: bool) -> Result<(), Error> {
        self.nodes()?;
        let patch = Patch::Merge(json!({"spec": {"unschedulable": cordoned}}));
        let patched = Api::<Node>::all(self.client()).patch(node, &PatchParams::default(), &patch).await;
        patched.map(drop).map_err(Error::api(format!("cordon or uncordon the Node {node}")))
    }

    /// Keeps new pods off every worker, or lets them on again. Kubernetes puts back the taints of its own that this drops.
    pub async fn set_full(&self, full: bool) -> Result<(), Error> {
        self.nodes()?;
        let nodes = Api::<Node>::all(self.client());
        let workers = nodes.list(&ListParams::default().labels(&format!("!{CONTROL_PLANE}"))).await;
        let is_full = |node: &Node| node.spec.iter().flat_map(|it| it.taints.iter().flatten()).any(|it| it.key == FULL);
        let taints = Vec::from_iter(full.then(|| json!({"key": FULL, "effect": "NoSchedule"})));
        let (patch, how) = (Patch::Merge(json!({"spec": {"taints": taints}})), PatchParams::default());
        let set = async |node: Node| nodes.patch(&node.name_any(), &how, &patch).await;
        let wrong = workers.map_err(Error::api("list the Nodes"))?.into_iter().filter(|node| is_full(node) != full);
        futures::future::try_join_all(wrong.map(set)).await.map(drop).map_err(Error::api("taint the Nodes"))
    }

    /// Sends the heartbeat of a Node that cannot.
    pub async fn renew_lease(&self, node: &str) -> Result<(), Error> {
        self.nodes()?;
        let patch = Patch::Merge(json!({"spec": {"renewTime": format!("{:.6}", Timestamp::now())}}));
        let leases = Api::<Lease>::namespaced(self.client(), "kube-node-lease");
        let patched = leases.patch(node, &PatchParams::default(), &patch).await;
        patched.map(drop).map_err(Error::api(format!("renew the Lease of the Node {node}")))
    }

    /// Ends the pod faults of this namespace. A cluster with workers has one case at a time, so it ends every cut,
    /// taint and cordon too.
    pub async fn undo_faults(&self, namespace: &str) -> Result<(), Error> {
        match self.nodes()? {
            Nodes::Local(local) => local.send(HostRequest::ClearFaults(namespace.to_owned()))?,
            Nodes::Kind(kind) => tokio::try_join!(kind.pod_faults.clear(namespace), kind.cuts.clear()).map(drop)?,
        }
        if self.request.workers {
            self.set_full(false).await?;
            let cordoned = ListParams::default().fields("spec.unschedulable=true");
            let cordoned = Api::<Node>::all(self.client()).list(&cordoned).await;
            for node in cordoned.map_err(Error::api("list the Nodes"))? {
                self.set_cordoned(&node.name_any(), false).await?;
            }
        }
        Ok(())
    }
}
