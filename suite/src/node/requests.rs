//! What a run asks of the node: to inject a pod fault, to keep pods running, or to run a command.

use std::net::Ipv4Addr;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::case::PodFault;
use crate::input::Selector;

/// The label and the taint of the Node that no fault strikes.
pub const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

#[derive(Deserialize, Serialize)]
pub enum HostRequest {
    /// Keep running after the run has ended.
    Keep,
    /// Hand over a socket that listens on the node's address, where pods can reach it.
    Listen,
    /// Hand over a socket, on which the outcome will come.
    Exec(ExecRequest),
    /// Hand over a socket, on which the node will ask for images.
    AskForImages,
    InjectPodFault(PodFaultRule),
    /// Lets the node tell a simulated member from a one-off pod, which it completes.
    DeclareMembers(Members),
    /// Count the faults of this namespace that have had no effect.
    CountUnfired(String),
    Cut(Cut),
    /// Hand over a socket in the network of the pod that has this address.
    SocketOf(Ipv4Addr),
    /// Answers with a new network namespace on the pods' bridge.
    NewNetwork,
    /// End the pod faults of this namespace, and every cut.
    ClearFaults(String),
}

/// A partition between one pod, or one Node with all its pods, and others.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Cut {
    pub node: String,
    /// Without it, the whole Node.
    pub pod: Option<Ipv4Addr>,
    /// The pods of the workers.
    pub peers: bool,
    /// Those of the control plane's Node, and a command on this machine.
    pub operator: bool,
    /// The Node's kubelet loses it too.
    pub api_server: bool,
    /// Which packets are dropped.
    pub inbound: bool,
    pub outbound: bool,
    /// The Node's containers are killed.
    pub kills: bool,
}

impl Cut {
    /// From everything, in both directions.
    pub fn of_node(node: &str) -> Self {
        let (peers, operator, api_server, inbound, outbound) = (true, true, true, true, true);
        Self { node: node.to_owned(), pod: None, peers, operator, api_server, inbound, outbound, kills: false }
    }

    /// Whether even cluster DNS is lost.
    pub fn is_total(&self) -> bool {
        self.peers && self.operator && self.api_server
    }
}

/// One fault, for some pods of one namespace.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct PodFaultRule {
    pub namespace: String,
    pub pods: PodMatcher,
    pub fault: PodFault,
}

/// Pods of one namespace that are members of an application, and so are meant to keep running.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Members {
    pub namespace: String,
    pub pods: PodMatcher,
}

/// Selects pods within a namespace.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum PodMatcher {
    /// Those of these names, now and later.
    Names(Vec<String>),
    /// Those with these UIDs.
    Uids(Vec<String>),
    /// Those of any other name that one of these selectors matches.
    NewMembers { names: Vec<String>, selectors: Vec<Selector> },
    /// Those whose name holds this text.
    NameContains(String),
    /// Those that hold this text in their metadata or their spec.
    Contains(String),
    /// All pods of a namespace whose case has ended.
    Abandoned,
}

impl PodMatcher {
    pub fn matches(&self, pod: &Pod) -> bool {
        match self {
            Self::Names(names) => names.contains(&pod.name_any()),
            Self::Uids(uids) => pod.uid().is_some_and(|uid| uids.contains(&uid)),
            Self::NewMembers { names, selectors } => {
                let helper = pod.owner_references().iter().any(|owner| owner.kind == "Job");
                !helper
                    && !names.contains(&pod.name_any())
                    && selectors.iter().any(|selector| selector.matches(pod.labels()))
            }
            Self::NameContains(text) => pod.name_any().contains(text),
            Self::Abandoned => true,
            Self::Contains(text) => {
                serde_json::to_string(&(&pod.metadata, &pod.spec)).is_ok_and(|json| json.contains(text))
            }
        }
    }
}

/// A command to run in a container. Probes send this straight to the node, because an exec through the API server
/// costs two TLS handshakes.
#[derive(Deserialize, Serialize)]
pub struct ExecRequest {
    pub namespace: String,
    pub pod: String,
    pub container: String,
    pub command: Vec<String>,
    /// Of each stream, no more bytes than this are read.
    pub max_bytes: u64,
}

/// What a command that was started gave.
#[derive(Deserialize, Serialize)]
pub struct ExecOutput {
    pub code: i32,
    pub output: String,
    pub errors: String,
}

/// Why a command could not be run. It crosses a socket, so only its text is kept.
#[derive(Debug, Deserialize, Serialize, thiserror::Error)]
#[error("{0}")]
#[cfg(target_os = "linux")]
pub struct ExecError(pub String);
