//! One version of a Kubernetes object: its JSON, and the few facts that checks read.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::profile::NodePlan;

/// A version of an object. It is stored as its JSON alone.
#[derive(Debug)]
pub struct Object {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    /// Its creation timestamp.
    pub created: String,
    /// Its resource version.
    pub revision: u64,
    /// Its controller, or else its first owner.
    pub owner: Option<Owner>,
    pub terminating: bool,
    pub finalizers: Vec<String>,
    /// For a workload, those of its pod template.
    pub labels: BTreeMap<String, String>,
    pub detail: Detail,
    /// As text, which takes a tenth of the memory of a tree.
    json: Box<RawValue>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Owner {
    pub kind: String,
    pub uid: String,
}

#[derive(Debug)]
pub enum Detail {
    Pod(Pod),
    /// A StatefulSet, a Deployment or a ReplicaSet.
    Workload {
        replicas: u32,
        seen_by_controller: bool,
    },
    Claim {
        bound: bool,
        capacity: String,
    },
    /// A Kubernetes event about the object with the UID `about`, as `Reason: message`.
    KubeEvent {
        about: String,
        warning: bool,
        text: String,
    },
    Other,
}

#[derive(Debug)]
pub struct Pod {
    pub ip: Option<String>,
    pub node: Option<String>,
    pub ready: bool,
    /// Its containers are ready, whatever its readiness gates say.
    pub containers_ready: bool,
    /// A container has run, so its volumes were mounted.
    pub started: bool,
    /// One that is no init container has.
    pub initialized: bool,
    pub finished: bool,
    pub restarts: u64,
    /// Those restarts that neither a fault nor an edit of the pod caused. Only the local node tells.
    pub crashes: Option<u64>,
    /// If it has run stand-ins, how often they crashed, or else how often they were restarted.
    pub stand_in_exits: Option<u64>,
    /// Why it is not scheduled or a container does not run, as `Reason: message`.
    pub waiting: Option<String>,
    /// A fault has refused its start, and the kubelet does not yet report `CrashLoopBackOff`.
    pub is_retried: bool,
    /// The names of its claims.
    pub claims: Vec<String>,
    /// The images that its spec asks for, init containers aside.
    pub images: Vec<String>,
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> + Clone {
    value.as_array().into_iter().flatten()
}

fn reason(value: &Value) -> String {
    let parts = [&value["reason"], &value["message"]].map(text);
    parts.iter().filter(|part| !part.is_empty()).cloned().collect::<Vec<_>>().join(": ")
}

impl Object {
    /// The annotation in which an operator of the old kind keeps its leader's name.
    pub const LEADER_RECORD: &str = "control-plane.alpha.kubernetes.io/leader";

    pub fn new(mut value: Value) -> Self {
        if let Some(metadata) = value.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.shift_remove("managedFields");
        }
        let (metadata, status) = (&value["metadata"], &value["status"]);
        let owners = items(&metadata["ownerReferences"]);
        let owner = owners.clone().find(|owner| owner["controller"] == true).or(owners.clone().next());
        let detail =
            match (value["apiVersion"].as_str().unwrap_or_default(), value["kind"].as_str().unwrap_or_default()) {
                ("v1", "Pod") => Detail::Pod(Pod::new(&value)),
                ("v1", "PersistentVolumeClaim") => {
                    Detail::Claim { bound: status["phase"] == "Bound", capacity: text(&status["capacity"]["storage"]) }
                }
                ("v1", "Event") => Detail::KubeEvent {
                    about: text(&value["involvedObject"]["uid"]),
                    warning: value["type"] == "Warning",
                    text: reason(&value),
                },
                ("apps/v1", "StatefulSet" | "Deployment" | "ReplicaSet") => Detail::Workload {
                    replicas: value["spec"]["replicas"].as_u64().map_or(1, |it| it.try_into().unwrap_or(u32::MAX)),
                    seen_by_controller: status["observedGeneration"].as_u64() >= metadata["generation"].as_u64(),
                },
                _ => Detail::Other,
            };
        let labelled =
            if matches!(detail, Detail::Workload { .. }) { &value["spec"]["template"]["metadata"] } else { metadata };
        let labels = labelled["labels"].as_object().into_iter().flatten();
        Self {
            api_version: text(&value["apiVersion"]),
            created: text(&metadata["creationTimestamp"]),
            kind: text(&value["kind"]),
            name: text(&metadata["name"]),
            uid: text(&metadata["uid"]),
            revision: text(&metadata["resourceVersion"]).parse().unwrap_or_default(),
            owner: owner.map(|owner| Owner { kind: text(&owner["kind"]), uid: text(&owner["uid"]) }),
            terminating: !metadata["deletionTimestamp"].is_null(),
            finalizers: items(&metadata["finalizers"]).map(text).collect(),
            labels: labels.map(|(key, value)| (key.clone(), text(value))).collect(),
            detail,
            json: serde_json::value::to_raw_value(&value).expect("a JSON value can be written"),
        }
    }

    pub fn json(&self) -> &str {
        self.json.get()
    }

    pub fn value(&self) -> Value {
        serde_json::from_str(self.json()).unwrap_or_default()
    }

    pub fn pod(&self) -> Option<&Pod> {
        if let Detail::Pod(pod) = &self.detail { Some(pod) } else { None }
    }

    /// For a workload, how many pods it asks for.
    pub fn replicas(&self) -> Option<u32> {
        if let Detail::Workload { replicas, .. } = self.detail { Some(replicas) } else { None }
    }

    /// For a Service, its selector if it has one.
    pub fn selector(&self) -> Option<BTreeMap<String, String>> {
        let is_service = self.kind == "Service" && self.api_version == "v1";
        let selector = is_service.then(|| serde_json::from_value(self.value()["spec"]["selector"].take()).ok())?;
        selector.filter(|it: &BTreeMap<_, _>| !it.is_empty())
    }

    pub fn is_claim(&self) -> bool {
        matches!(self.detail, Detail::Claim { .. })
    }

    pub fn is_event(&self) -> bool {
        matches!(self.detail, Detail::KubeEvent { .. })
    }

    pub fn is_secret(&self) -> bool {
        self.kind == "Secret" && self.api_version == "v1"
    }

    /// Whether it is the ConfigMap or the Endpoints by which an operator is elected.
    pub fn is_lock(&self) -> bool {
        ["ConfigMap", "Endpoints"].contains(&self.kind.as_str()) && self.json().contains(Self::LEADER_RECORD)
    }

    /// Whether it records something that happened once, and so is neither restored nor brought up to date.
    pub fn is_record(&self) -> bool {
        ["Event", "Job", "ControllerRevision"].contains(&self.kind.as_str())
    }

    pub fn owned_by(&self, kind: &str) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.kind == kind)
    }

    /// Whether it is a pod that is ready and not terminating.
    pub fn serves(&self) -> bool {
        self.pod().is_some_and(|pod| pod.ready) && !self.terminating
    }

    /// A StatefulSet pod's number.
    pub fn ordinal(&self) -> Option<u32> {
        self.name.rsplit_once('-').filter(|_| self.owned_by("StatefulSet"))?.1.parse().ok()
    }
}

impl Pod {
    /// Whether a fault at the node keeps a container from running.
    pub fn is_held(&self) -> bool {
        self.waiting.as_ref().is_some_and(|why| why.ends_with(NodePlan::HELD))
    }

    /// Whether it has the image that a `drift` step put into its workload.
    pub fn has_drifted(&self) -> bool {
        self.images.iter().any(|image| image == NodePlan::NO_SUCH_IMAGE)
    }

    pub fn lacks_image(&self) -> bool {
        let why = self.waiting.as_deref().unwrap_or_default();
        why.starts_with("ImagePullBackOff") || why.starts_with("ErrImageNeverPull")
    }

    fn new(value: &Value) -> Self {
        let status = &value["status"];
        let condition = |name: &str| items(&status["conditions"]).find(|condition| condition["type"] == name);
        let holds = |name: &str| condition(name).is_some_and(|condition| condition["status"] == "True");
        let containers = items(&status["initContainerStatuses"]).chain(items(&status["containerStatuses"]));
        let unscheduled = condition("PodScheduled").filter(|condition| condition["status"] == "False");
        let states = containers.clone().map(|container| &container["state"]);
        let mut stopped = states.clone().filter_map(|state| state.get("waiting").or(state.get("terminated")));
        let held = stopped.find(|state| state["message"] == NodePlan::HELD);
        let waiting = held.or(states.clone().find_map(|state| state.get("waiting")));
        // Under a real kubelet, the fault shows as an error of the runtime's.
        let is_refused = |container: &Value| {
            let (state, last) = (&container["state"], &container["lastState"]["terminated"]);
            let last = Some(last)
                .filter(|_| state["waiting"]["reason"] == "CrashLoopBackOff" && last["reason"] == "StartError");
            let mut states = [&state["waiting"], &state["terminated"]].into_iter().chain(last);
            states.any(|state| state["message"].as_str().is_some_and(|it| it.contains(NodePlan::HELD)))
        };
        let refused = (held.is_none() && containers.clone().any(is_refused))
            .then(|| format!("CrashLoopBackOff: {}", NodePlan::HELD));
        let crashes = |it: &Value| it["containerID"].as_str()?.rsplit_once(NodePlan::CRASHES)?.1.parse::<u64>().ok();
        let ran = |state: &Value| state["running"].is_object() || state["terminated"]["startedAt"].is_string();
        let claim = |volume: &Value| volume["persistentVolumeClaim"]["claimName"].as_str().map(str::to_owned);
        Self {
            ip: status["podIP"].as_str().map(str::to_owned),
            node: value["spec"]["nodeName"].as_str().map(str::to_owned),
            ready: holds("Ready"),
            containers_ready: holds("ContainersReady"),
            started: containers.clone().any(|container| ran(&container["state"]) || ran(&container["lastState"])),
            initialized: items(&status["containerStatuses"]).any(|it| ran(&it["state"]) || ran(&it["lastState"])),
            finished: status["phase"] == "Succeeded" || status["phase"] == "Failed",
            stand_in_exits: (containers.clone())
                .filter(|container| text(&container["imageID"]).starts_with(NodePlan::STAND_IN))
                .filter_map(|container| crashes(container).or(container["restartCount"].as_u64()))
                .max(),
            crashes: containers.clone().filter_map(crashes).reduce(u64::saturating_add),
            restarts: containers.filter_map(|it| it["restartCount"].as_u64()).fold(0, u64::saturating_add),
            is_retried: refused.is_some() && waiting.is_none_or(|state| state["reason"] != "CrashLoopBackOff"),
            waiting: refused.or(unscheduled.or(waiting).map(reason)),
            claims: items(&value["spec"]["volumes"]).filter_map(claim).collect(),
            images: items(&value["spec"]["containers"]).map(|container| text(&container["image"])).collect(),
        }
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.detail {
            Detail::Pod(_) => write!(f, "pod {}", self.name),
            Detail::Claim { .. } => write!(f, "claim {}", self.name),
            _ => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(Self::new)
    }
}
