//! What one pass knows about one cluster, as plain data.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use k8s_openapi::jiff::Timestamp;

use crate::resource::Spec;

#[derive(Clone, Debug)]
pub struct World {
    pub name: String,
    pub spec: Spec,
    /// A digest of the pod that the spec asks for.
    pub template: String,
    pub now: Timestamp,
    pub secret: Option<Owner>,
    pub lacks_service: bool,
    /// That of the Service, and what the disruption budget has.
    pub selector: Option<BTreeMap<String, String>>,
    pub min_available: Option<u32>,
    pub lacks_config_map: bool,
    /// What the ConfigMap has for it.
    pub max_clients: Option<u16>,
    pub sets: Vec<Set>,
    pub pods: Vec<Pod>,
    pub claims: Vec<Claim>,
}

impl World {
    /// The groups that the spec names, leaders first.
    pub fn groups(&self) -> impl Iterator<Item = Group> + use<> {
        (0..self.spec.leaders.len()).map(Group::Leader).chain([Group::Follower])
    }

    /// The size that the spec gives a group, unless the group was removed.
    pub fn wanted(&self, group: Group) -> Option<u32> {
        match group {
            Group::Leader(index) => self.spec.leaders.get(index).map(|leaders| leaders.replicas.into()),
            Group::Follower => Some(self.spec.followers.into()),
        }
    }

    pub fn pods_of<'a>(&'a self, set: &str) -> impl Iterator<Item = &'a Pod> {
        self.pods.iter().filter(move |pod| pod.set == set)
    }

    pub fn claims_of<'a>(&'a self, set: &str) -> impl Iterator<Item = &'a Claim> {
        self.claims.iter().filter(move |claim| claim.set == set)
    }

    pub fn pod(&self, set: &str, ordinal: u32) -> Option<&Pod> {
        self.pods_of(set).find(|pod| pod.ordinal == ordinal)
    }

    pub fn claim(&self, set: &str, ordinal: u32) -> Option<&Claim> {
        self.claims_of(set).find(|claim| claim.ordinal == ordinal)
    }
}

/// Names one object for good: a write that carries the UID cannot hit a later object of the same name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Id {
    pub name: String,
    pub uid: String,
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    Leader(usize),
    Follower,
}

impl Group {
    pub fn leads(self) -> bool {
        self != Self::Follower
    }
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Leader(index) => write!(f, "rep{index}"),
            Self::Follower => f.write_str("follower"),
        }
    }
}

impl FromStr for Group {
    type Err = ();

    fn from_str(label: &str) -> Result<Self, ()> {
        match label {
            "follower" => Ok(Self::Follower),
            _ => label.strip_prefix("rep").and_then(|index| index.parse().ok()).map(Self::Leader).ok_or(()),
        }
    }
}

/// Who controls an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Us,
    Nobody,
    /// Usually a deleted resource of the same name, whose objects are about to be collected.
    Other,
}

/// A StatefulSet.
#[derive(Clone, Debug)]
pub struct Set {
    pub id: Id,
    pub group: Group,
    pub replicas: u32,
    pub template: String,
    /// Its image is not the spec's.
    pub has_other_image: bool,
    pub owner: Owner,
    pub terminating: bool,
    /// The StatefulSet controller has seen the latest spec.
    pub observed: bool,
}

#[derive(Clone, Debug)]
pub struct Pod {
    pub id: Id,
    pub group: Group,
    pub set: String,
    pub ordinal: u32,
    pub template: String,
    /// Some StatefulSet controls it, perhaps one that no longer exists.
    pub controlled: bool,
    pub ready: bool,
    /// Not ready, and past the time that starting takes.
    pub stuck: bool,
    pub terminating: bool,
    /// What its Valkey said, if it answered.
    pub server: Option<Server>,
    /// Its Valkey is known not to run.
    pub dead: bool,
    /// Kubernetes has lost its node. Its Valkey may still run.
    pub unreachable: bool,
}

impl Pod {
    /// Its Valkey, if clients can use it.
    pub fn serving(&self) -> Option<&Server> {
        self.server.as_ref().filter(|_| self.ready && !self.terminating)
    }
}

/// Where to find a pod's Valkey. Addresses are reused, so the UID is checked on every connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub pod: Id,
    pub ip: IpAddr,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pod.fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    pub address: Address,
    /// It refuses writes.
    pub fenced: bool,
    pub keys: u64,
    /// The host that it replicates.
    pub follows: Option<String>,
    pub in_sync: bool,
    /// It lost the host that it replicates at least a second ago.
    pub cut_off: bool,
    /// It has not heard from that host for so long that a guarded leader has stopped taking writes.
    pub silent: bool,
    /// It takes writes only while it hears from a follower.
    pub guarded: bool,
}

impl Server {
    /// It takes writes.
    pub fn leads(&self) -> bool {
        !self.fenced && self.follows.is_none()
    }

    /// Nothing can change its keys but a hand-over.
    pub fn is_isolated(&self) -> bool {
        self.fenced && self.follows.is_none()
    }
}

/// A PersistentVolumeClaim.
#[derive(Clone, Debug)]
pub struct Claim {
    pub id: Id,
    pub group: Group,
    pub set: String,
    pub ordinal: u32,
    pub owner: Owner,
    /// It is bound, and asks for less than the spec does.
    pub undersized: bool,
    /// Its member has been allowed to lead, so it may hold keys that no other does.
    pub served: bool,
    /// For a follower, the leader's claim that it copies.
    pub copies: Option<Id>,
    /// For a follower, the leader's pod that it stands in for, until it has handed the keys back.
    pub deputy_of: Option<String>,
    pub terminating: bool,
    /// When we released its member. This mark, and not the set's size, tells a removed member's claim from the claim
    /// of a set that someone deleted.
    pub retired: Option<Timestamp>,
    /// When its retired member's pod was first seen to be gone. Only `late-volume-cleanup` notes that.
    pub unused: Option<Timestamp>,
}

impl Claim {
    /// It is being deleted, or is not ours to use.
    pub fn unusable(&self) -> bool {
        self.terminating || self.owner == Owner::Other
    }
}
