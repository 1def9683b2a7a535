//! A model of Kubernetes and Valkey that is just detailed enough to run plans against.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};

use super::{Plan, plan};
use crate::action::Action;
use crate::defect::Defect;
use crate::world::{Address, Claim, Id, Owner, Pod, Server, Set, World};

/// Pods of this template never start.
pub const BROKEN: &str = "broken";

pub struct Simulation {
    pub world: World,
    pub defect: Defect,
    /// Every action so far, as it would be logged.
    pub log: Vec<String>,
    pub most_pods: usize,
    /// The keys on each volume, by the claim's UID.
    volumes: BTreeMap<String, BTreeSet<String>>,
    /// The names of the pods whose servers cannot run.
    pub down: Vec<String>,
    serial: u32,
}

impl Simulation {
    /// A settled cluster with ten keys on every leader.
    pub fn new(leaders: &[u16], followers: u16, defect: Defect) -> Self {
        let leaders: Vec<_> = leaders.iter().map(|replicas| json!({"replicas": replicas})).collect();
        let world = World {
            name: "demo".into(),
            spec: serde_json::from_value(json!({"image": "a", "leaders": leaders, "followers": followers})).unwrap(),
            template: "a".into(),
            now: Timestamp::UNIX_EPOCH,
            secret: None,
            lacks_service: true,
            selector: None,
            min_available: None,
            lacks_config_map: true,
            max_clients: None,
            sets: Vec::new(),
            pods: Vec::new(),
            claims: Vec::new(),
        };
        let mut this = Self {
            world,
            defect,
            log: Vec::new(),
            most_pods: 0,
            volumes: BTreeMap::new(),
            down: Vec::new(),
            serial: 0,
        };
        assert!(this.settle());
        let leaders = this.world.claims.iter().filter(|claim| claim.group.leads());
        this.volumes = leaders
            .map(|claim| (claim.id.uid.clone(), (0..10).map(|key| format!("{}{key}", claim.id)).collect()))
            .collect();
        this.kubernetes();
        this.log.clear();
        this
    }

    /// Runs until the plan is ready and asks for nothing, or gives up.
    pub fn settle(&mut self) -> bool {
        (0..100).map(|_| self.step(usize::MAX)).any(|plan| plan.ready && plan.actions.is_empty())
    }

    /// One pass, in which the operator dies after `limit` actions, and then Kubernetes' answer to it.
    pub fn step(&mut self, limit: usize) -> Plan {
        let plan = plan(&self.world, self.defect);
        plan.actions.iter().take(limit).for_each(|action| self.apply(action));
        self.kubernetes();
        plan
    }

    pub fn pass_time(&mut self, seconds: i64) {
        self.world.now += SignedDuration::from_secs(seconds);
    }

    /// The keys that a client can read.
    pub fn keys(&self) -> u64 {
        self.world.pods.iter().filter(|pod| pod.group.leads()).filter_map(Pod::serving).map(|server| server.keys).sum()
    }

    pub fn sizes(&self) -> BTreeMap<&str, u32> {
        self.world.sets.iter().map(|set| (set.id.name.as_str(), set.replicas)).collect()
    }

    pub fn claim_uids(&self) -> Vec<String> {
        self.world.claims.iter().map(|claim| claim.id.uid.clone()).collect()
    }

    pub fn did(&self, words: &str) -> bool {
        self.log.iter().any(|line| line.contains(words))
    }

    fn apply(&mut self, action: &Action) {
        self.log.push(action.to_string());
        match action {
            Action::CreateSecret => self.world.secret = Some(Owner::Us),
            Action::CreateSet { name, .. } if self.sizes().contains_key(name.as_str()) => {}
            &Action::CreateSet { ref name, group, replicas, spare, .. } => {
                let template = if spare { "spare".into() } else { self.world.template.clone() };
                let (id, owner) = (self.id(name.clone()), Owner::Us);
                let set = Set {
                    id,
                    group,
                    replicas,
                    template,
                    has_other_image: false,
                    owner,
                    terminating: false,
                    observed: false,
                };
                self.world.sets.push(set);
            }
            Action::AdoptSet(set) => self.set(set).owner = Owner::Us,
            Action::CreateService { .. } => self.world.lacks_service = false,
            Action::SetSelector { instance } => {
                self.world.selector = Some(crate::objects::selector(instance.as_deref()))
            }
            Action::ApplyBudget { min_available } => self.world.min_available = Some(*min_available),
            Action::Guard { leader, on } => self.server(leader).guarded = *on,
            Action::UpdateConfigMap => self.world.max_clients = self.world.spec.max_clients,
            Action::CreateConfigMap => self.world.lacks_config_map = false,
            Action::MarkServed(claim) => self.claim(claim).served = true,
            Action::NoteCopy { claim, of } => self.claim(claim).copies = Some(of.clone()),
            Action::Appoint { claim, leader } => self.claim(claim).deputy_of = Some(leader.clone()),
            Action::Dismiss(claim) => (self.claim(claim).deputy_of, self.claim(claim).copies) = (None, None),
            Action::ExpandClaim(claim) => self.claim(claim).undersized = false,
            Action::UpdateSet { set, .. } => self.set(set).template = self.world.template.clone(),
            Action::ResizeSet { set, to, .. } => self.set(set).replicas = *to,
            Action::DeleteSet(id) => self.world.sets.retain(|set| set.id != *id),
            Action::RetireClaim { claim, .. } => {
                let now = self.world.now;
                let claim = self.claim(claim);
                (claim.retired, claim.unused, claim.served) = (Some(now), None, false)
            }
            Action::ReinstateClaim(claim) => self.claim(claim).retired = None,
            Action::NoteUnused(claim) => self.claim(claim).unused = Some(self.world.now),
            Action::OwnClaim(claim) => self.claim(claim).owner = Owner::Us,
            Action::DisownClaim(claim) => self.claim(claim).owner = Owner::Nobody,
            Action::DeleteClaim(claim) => self.claim(claim).terminating = true,
            Action::Fence(member) => {
                let server = self.server(member);
                (server.fenced, server.follows, server.guarded) = (true, None, false);
            }
            Action::Lead { member, .. } => (self.server(member).fenced, self.server(member).follows) = (false, None),
            Action::HandOver { from, to } => {
                assert!(self.server(from).is_isolated() && self.server(to).follows.is_none());
                let keys = std::mem::take(self.volume(from));
                self.volume(to).extend(keys);
            }
            Action::Follow { follower, leader } => {
                (self.server(follower).fenced, self.server(follower).follows) = (false, Some(leader.ip.to_string()));
            }
        }
    }

    /// Moves every object one step on: pods are made, turn ready, terminate and go.
    fn kubernetes(&mut self) {
        self.world.pods.retain(|pod| !pod.terminating);
        self.world.claims.retain(|claim| !claim.terminating);
        for pod in &mut self.world.pods {
            let set = self.world.sets.iter().find(|set| set.id.name == pod.set);
            pod.terminating = set.is_none_or(|set| pod.ordinal >= set.replicas || pod.template != set.template);
            pod.stuck = pod.template == BROKEN || self.down.contains(&pod.id.name);
            pod.dead = pod.stuck;
            pod.ready = !pod.stuck;
            let ip = std::net::Ipv4Addr::from_bits(pod.id.uid.parse().unwrap()).into();
            let address = Address { pod: pod.id.clone(), ip };
            let fresh = Server {
                address,
                fenced: false,
                keys: 0,
                follows: Some("nobody".into()),
                in_sync: false,
                cut_off: false,
                silent: false,
                guarded: false,
            };
            let mut server = pod.server.take().unwrap_or(fresh);
            let claim = self.world.claims.iter().find(|claim| claim.set == pod.set && claim.ordinal == pod.ordinal);
            server.keys =
                self.volumes.get(&claim.expect("a pod lost its claim").id.uid).map_or(0, |keys| keys.len() as u64);
            pod.server = Some(server).filter(|_| pod.ready && !pod.terminating);
        }
        self.replicate();
        for set in self.world.sets.clone() {
            self.set(&set.id).observed = true;
            (0..set.replicas).for_each(|ordinal| self.make_member(&set, ordinal));
        }
        self.most_pods = self.most_pods.max(self.world.pods.len());
    }

    fn replicate(&mut self) {
        let servers: Vec<_> = self.world.pods.iter().filter_map(|pod| pod.server.clone()).collect();
        for follower in servers.iter().filter(|server| server.follows.is_some()) {
            let leader = servers.iter().find(|leader| follower.follows == Some(leader.address.ip.to_string()));
            if let Some(leader) = leader {
                *self.volume(&follower.address) = self.volume(&leader.address).clone();
            }
            let server = self.server(&follower.address);
            (server.cut_off, server.in_sync) =
                (leader.is_none() && (server.in_sync || server.cut_off), leader.is_some());
        }
    }

    /// The pods that take writes.
    pub fn writers(&self) -> Vec<&str> {
        let leads = |pod: &&Pod| pod.server.as_ref().is_some_and(Server::leads);
        self.world.pods.iter().filter(leads).map(|pod| pod.id.name.as_str()).collect()
    }

    /// Stores one more key on this pod.
    pub fn write(&mut self, pod: &str) {
        let server = self.world.pods.iter().find(|it| it.id.name == pod).and_then(|pod| pod.server.clone()).unwrap();
        assert!(server.leads());
        let key = self.id(String::new()).uid;
        self.volume(&server.address).insert(key);
    }

    fn make_member(&mut self, of: &Set, ordinal: u32) {
        let (group, set) = (of.group, &of.id.name);
        if self.world.claim(set, ordinal).is_none() {
            let (id, set, owner) = (self.id(format!("data-{set}-{ordinal}")), set.clone(), Owner::Nobody);
            let claim = Claim {
                id,
                group,
                set,
                ordinal,
                owner,
                undersized: false,
                served: false,
                copies: None,
                deputy_of: None,
                terminating: false,
                retired: None,
                unused: None,
            };
            self.world.claims.push(claim);
        }
        if self.world.pod(set, ordinal).is_none() {
            let id = self.id(format!("{set}-{ordinal}"));
            self.world.pods.push(Pod {
                id,
                group,
                set: set.clone(),
                ordinal,
                template: of.template.clone(),
                controlled: true,
                ready: false,
                stuck: false,
                terminating: false,
                server: None,
                dead: true,
                unreachable: false,
            });
        }
    }

    fn id(&mut self, name: String) -> Id {
        self.serial += 1;
        Id { name, uid: self.serial.to_string() }
    }

    fn set(&mut self, id: &Id) -> &mut Set {
        self.world.sets.iter_mut().find(|set| set.id == *id).unwrap()
    }

    fn claim(&mut self, id: &Id) -> &mut Claim {
        self.world.claims.iter_mut().find(|claim| claim.id == *id).unwrap()
    }

    fn server(&mut self, address: &Address) -> &mut Server {
        self.world.pods.iter_mut().find(|pod| pod.id == address.pod).and_then(|pod| pod.server.as_mut()).unwrap()
    }

    fn volume(&mut self, address: &Address) -> &mut BTreeSet<String> {
        let name = format!("data-{address}");
        let claim = self.world.claims.iter().find(|claim| claim.id.name == name).unwrap();
        self.volumes.entry(claim.id.uid.clone()).or_default()
    }
}
