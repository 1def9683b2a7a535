//! What the history adds up to so far: what exists, and what is wanted.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use indexmap::IndexMap;

use super::children::LostSecret;
use super::fields::FieldLog;
use super::members::Members;
use super::snapshot::SettledObjects;
use super::wanted::{PendingChanges, Wanted};
use super::{Answer, Detail, Entry, Event, ListedMember, Object, ShardRole, Written};
use crate::case::{Action, Script, Target};
use crate::cluster::{Actor, ClusterInfo};
use crate::input::{Selector, Vars};
use crate::problem::Problem;
use crate::profile::Rollout;

/// An object's latest version, and where it stands in the history.
#[derive(Clone, Debug)]
pub struct Tracked {
    pub now: Arc<Object>,
    /// The entries of its first and its latest version. One that is older than the resource was born at 0.
    pub born: usize,
    pub entry: usize,
    /// The group that it is a member or a workload of.
    pub group: Option<usize>,
    /// For a pod whose image was edited, until a container restarts: its version before the edit.
    pub updating: Option<Arc<Object>>,
}

impl Tracked {
    /// Those of `claims`, which are by name, that this pod mounts.
    pub fn claims_among<'a>(&self, claims: &HashMap<&str, &'a Tracked>) -> impl Iterator<Item = &'a Tracked> {
        self.pod().into_iter().flat_map(|pod| &pod.claims).filter_map(|name| claims.get(name.as_str()).copied())
    }
}

impl std::ops::Deref for Tracked {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.now
    }
}

/// The result of applying a history's entries in order.
pub struct State {
    pub script: Arc<Script>,
    pub cluster: ClusterInfo,
    /// How many entries it has taken.
    pub len: usize,
    /// The present step, and its entry.
    pub step: Option<usize>,
    pub step_entry: usize,
    /// The entry of the `create` step. The operator made nothing that is older.
    pub created_entry: usize,
    /// The untouched resource has settled once, so the operator can be judged.
    pub baseline_settled: bool,
    /// What the profile's `ready` says of the resource.
    pub ready: Result<bool, Problem>,
    pub observed: Observed,
    pub wanted: Wanted,
    pub pending: PendingChanges,
    pub readings: Readings,
    pub progress: Progress,
    pub fields: FieldLog,
}

/// What the watches, the audit log and the proxy have shown.
#[derive(Default)]
pub struct Observed {
    live: IndexMap<String, Tracked>,
    gone: HashMap<String, Tracked>,
    /// The version that the latest entry replaced.
    pub previous: Option<Arc<Object>>,
    pub members: Members,
    /// By UID: who first asked for the object's deletion, and that entry.
    pub deleters: HashMap<String, (Actor, usize)>,
    pub lost_secrets: Vec<LostSecret>,
    pub operator_stopped: bool,
    /// The UID of the pod that a drain last asked to evict, and why that is refused.
    pub eviction: Option<(String, Option<String>)>,
    /// The operator's writes can be seen, since one has been.
    pub sees_writes: bool,
    /// The resource as it first was, and as it was when a step last disowned a workload.
    first_version: Option<Arc<Object>>,
    pub before_disowning: Option<Arc<Object>>,
    /// The resource's latest version, up to the one that marked it for deletion.
    pub(super) resource_version: Option<u64>,
    /// That version at the last edit or re-creation, which a stale cache would show.
    pub stale_version: Option<u64>,
    /// Those of a `compareFresh` step so far.
    pub(super) snapshots: Vec<SettledObjects>,
    /// If an assertion asks for that, what existed before each step that acted, by the step's position.
    pub before: BTreeMap<usize, Vec<Tracked>>,
}

/// Each probe's latest answer with its entry, until the topology changes.
#[derive(Default)]
pub struct Readings {
    pub members: Option<(usize, Answer<ListedMember>)>,
    pub keys: Option<(usize, Answer<String>)>,
    pub leaders: Option<(usize, Answer<ShardRole>)>,
    /// The latest answer of the `leaders` probe, whatever has changed since.
    pub shard_roles: Vec<ShardRole>,
}

impl Readings {
    pub fn members_error(&self) -> Option<&String> {
        self.members.as_ref()?.1.as_ref().err()
    }
}

#[derive(Default)]
pub struct Progress {
    /// The entry at which the topology, or what is wanted of it, last changed.
    pub topology_entry: usize,
    /// When something last happened that this step had not seen before.
    pub at: u64,
    pub(super) seen: HashSet<u64>,
    /// By probe, a hash of its last answer.
    answers: HashMap<&'static str, u64>,
}

impl Progress {
    /// An answer that the probe gave last time too is no progress, even if that was in an earlier step.
    fn answered(&mut self, probe: &'static str, answer: impl Hash) -> Option<u64> {
        let answer = hash((probe, answer));
        if self.answers.insert(probe, answer) == Some(answer) {
            self.seen.insert(answer);
        }
        Some(answer)
    }
}

pub(super) fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl State {
    pub fn new(script: Arc<Script>, cluster: ClusterInfo) -> Self {
        let sizes = vec![0; script.groups.len()];
        Self {
            ready: Ok(script.ready.is_none()),
            script,
            cluster,
            len: 0,
            step: None,
            step_entry: 0,
            created_entry: 0,
            baseline_settled: false,
            observed: Observed::default(),
            pending: PendingChanges::at(&sizes, false),
            wanted: Wanted { sizes, ..Wanted::default() },
            readings: Readings::default(),
            progress: Progress::default(),
            fields: FieldLog::default(),
        }
    }

    /// The position of the latest entry.
    pub fn entry(&self) -> usize {
        self.len - 1
    }

    pub fn groups(&self) -> std::ops::Range<usize> {
        0..self.wanted.sizes.len()
    }

    /// The pods of all groups.
    pub fn member_pods(&self) -> impl Iterator<Item = &Tracked> {
        self.groups().flat_map(move |group| self.pods(group))
    }

    pub fn apply(&mut self, entry: &Entry) {
        self.len += 1;
        if self.take(&entry.event).is_some_and(|news| self.progress.seen.insert(news)) {
            self.progress.at = entry.at;
        }
        self.log_fields(entry);
    }

    /// Returns a hash of what the event shows, if that is progress the first time that a step sees it.
    fn take(&mut self, event: &Event) -> Option<u64> {
        let index = self.entry();
        match event {
            Event::Changed(object) => self.track(object, false),
            Event::Gone(object) => self.track(object, true),
            Event::Step { index: step, targets } => self.begin(*step, targets),
            Event::Members { since, answer } => {
                self.readings.members = (*since > self.progress.topology_entry).then(|| (index, answer.clone()));
                self.progress.answered("members", answer.as_ref().ok())
            }
            Event::Read { since, answer } => {
                self.readings.keys = (*since > self.progress.topology_entry).then(|| (index, answer.clone()));
                // What our own writer adds is no progress.
                self.progress.answered("keys", answer.as_ref().ok()).filter(|_| !self.is_writing())
            }
            Event::Progress { digest } => self.progress.answered("progress", digest),
            Event::Leaders { since, answer } => {
                self.readings.leaders = (*since > self.progress.topology_entry).then(|| (index, answer.clone()));
                answer.iter().for_each(|roles| self.readings.shard_roles.clone_from(roles));
                self.progress.answered("leaders", answer.as_ref().ok())
            }
            Event::Deleted(deletion) => {
                // An eviction names no UID, and its pod may have gone by now.
                let known = self.objects().chain(self.observed.gone.values());
                let named = known.filter(|it| it.pod().is_some() && it.name == deletion.name);
                let stays = |uid: &str| self.live(uid).is_some_and(|it| !it.terminating);
                let named = named.min_by_key(|pod| (self.observed.deleters.contains_key(&pod.uid), stays(&pod.uid)));
                let uid = deletion.uid.clone().or_else(|| Some(named?.uid.clone()));
                self.observed.deleters.entry(uid?).or_insert((deletion.actor, index));
                None
            }
            Event::Written(write) => {
                self.observed.sees_writes = true;
                let uid = self.deleted_by(write)?.uid.clone();
                self.observed.deleters.entry(uid).or_insert((Actor::Other, index));
                None
            }
            Event::Fault { .. } | Event::OperatorStopped | Event::OperatorStarted => {
                if !matches!(event, Event::Fault { .. }) {
                    self.observed.operator_stopped = matches!(event, Event::OperatorStopped);
                }
                self.unsettle();
                Some(hash(index))
            }
            Event::Evicting { uid, refusal } => {
                self.observed.eviction = Some((uid.clone(), refusal.clone()));
                self.pending.disturbed.extend(self.groups());
                Some(hash(uid))
            }
            Event::WatchesSynced { .. } if self.runs() => {
                self.observed.members = std::mem::take(&mut self.observed.members).refresh(self);
                None
            }
            Event::Settled => {
                self.baseline_settled = true;
                self.pending = PendingChanges::at(&self.wanted.sizes, !self.runs());
                self.pending.disturbed.extend(self.groups().filter(|_| !self.wanted.kept_down.is_empty()));
                if self.runs() {
                    self.observed.members = std::mem::take(&mut self.observed.members).settle(self);
                }
                None
            }
            Event::Unsettled { .. } => {
                self.progress.seen.clear();
                self.unsettle();
                Some(hash(index))
            }
            Event::Refused { .. } => self.undo_edit(None),
            Event::Declined { .. } => self.undo_edit(self.disowned().and_then(|(workload, _)| workload.group)),
            _ => None,
        }
    }

    /// What this write deleted, unless the audit log tells that by UID.
    fn deleted_by(&self, write: &Written) -> Option<&Tracked> {
        let named = |it: &&Tracked| write.deleted && it.kind == write.kind && it.name == write.name;
        let last_gone = || self.observed.gone.values().filter(named).max_by_key(|it| it.entry);
        let object = self.objects().find(named).or_else(last_gone)?;
        (!self.cluster.audited || matches!(object.detail, Detail::Other)).then_some(object)
    }

    /// Whether an object whose kind is watched only from now on was there before the resource.
    fn predates_resource(&self, object: &Object) -> bool {
        let older = |origin: &Arc<Object>| object.revision < origin.revision || object.created < origin.created;
        matches!(object.detail, Detail::Other) && self.observed.first_version.as_ref().is_some_and(older)
    }

    pub(super) fn unsettle(&mut self) {
        self.progress.topology_entry = self.entry();
        self.readings = Readings { shard_roles: std::mem::take(&mut self.readings.shard_roles), ..Readings::default() };
    }

    fn track(&mut self, object: &Arc<Object>, gone: bool) -> Option<u64> {
        let entry = self.entry();
        let before = self.observed.live.get(&object.uid).cloned();
        self.observed.previous = before.as_ref().map(|before| before.now.clone());
        let born = before.as_ref().map_or(if self.predates_resource(object) { 0 } else { entry }, |before| before.born);
        let updating = before.as_ref().and_then(|before| updating(before, object));
        let tracked = Tracked { now: object.clone(), born, entry, group: self.group_of(object), updating };
        if object.is_secret() {
            self.observe_secret(object);
        }
        let (shape, shape_before) = (shape(&tracked), before.as_ref().and_then(shape));
        self.wanted.template.iter_mut().for_each(|it| it.observe(&tracked, self.observed.previous.as_deref()));
        if gone {
            self.observed.live.shift_remove(&object.uid);
            self.observed.gone.insert(object.uid.clone(), tracked);
        } else {
            self.observed.live.insert(object.uid.clone(), tracked);
        }
        if self.is_resource(object) {
            self.observed.first_version.get_or_insert_with(|| object.clone());
            if !gone && self.observed.previous.as_ref().is_none_or(|before| !before.terminating) {
                self.observed.resource_version = Some(object.revision);
            }
            return Some(self.read_resource(object, gone));
        }
        if shape != shape_before || (gone && shape.is_some()) {
            self.unsettle();
        }
        // One more restart, or one more address, moves the topology but is no progress.
        let marked = || self.wanted.template.as_ref().is_some_and(|it| object.json().contains(&it.revision));
        shape.map(|(lasting, _)| hash((&object.kind, &object.name, lasting, gone, marked())))
    }

    fn read_resource(&mut self, object: &Object, gone: bool) -> u64 {
        let value = object.value();
        let ready =
            self.script.ready.as_ref().map_or(Ok(true), |it| it.holds(&Vars::default().with("resource", &value)));
        let ready = ready.map_err(|error| Problem::new(error.message()));
        if ready != self.ready || gone {
            self.unsettle();
        }
        self.ready = ready;
        let conditions = value["status"]["conditions"].as_array().into_iter().flatten();
        let conditions: Vec<_> =
            conditions.map(|it| [&it["type"], &it["status"], &it["reason"]].map(|part| part.as_str())).collect();
        hash((self.ready.as_ref().map_err(|problem| &problem.message), conditions, value["status"]["phase"].as_str()))
    }

    fn group_of(&self, object: &Object) -> Option<usize> {
        let counts = match &object.detail {
            Detail::Pod(pod) => !object.owned_by("Job") && (!pod.finished || object.terminating),
            Detail::Workload { .. } => !object.owned_by("Deployment"),
            _ => false,
        };
        self.script.groups.iter().position(|group| counts && group.pods.matches(&object.labels))
    }

    /// Makes `resource` the one that is judged. What exists by now is no longer a member or a child.
    pub(super) fn switch_to(&mut self, resource: Target, selectors: &[Selector]) {
        let script = Arc::make_mut(&mut self.script);
        script.resource = resource;
        script.groups.iter_mut().zip(selectors).for_each(|(group, pods)| group.pods = pods.clone());
        self.observed.live.values_mut().for_each(|object| object.group = None);
        (self.observed.members, self.observed.first_version, self.wanted.template) = Default::default();
        (self.created_entry, self.ready) = (self.entry(), Ok(self.script.ready.is_none()));
        (self.pending.was_down, self.readings.shard_roles) = (true, Vec::new());
    }

    pub fn is_resource(&self, object: &Object) -> bool {
        let resource = &self.script.resource;
        object.kind == resource.kind && object.name == resource.name && object.api_version == resource.api_version
    }

    /// Whether members are wanted now.
    pub fn runs(&self) -> bool {
        self.wanted.deleted.is_none() && !self.wanted.stopped
    }

    pub fn action(&self) -> Option<&Action> {
        Some(&self.script.steps.get(self.step?)?.action)
    }

    /// The action of the step that last acted on this object.
    pub fn acted_on(&self, uid: &str) -> Option<&Action> {
        Some(&self.script.steps[self.wanted.targets.get(uid)?.0].action)
    }

    /// The entry that shows that the operator was the first to ask for this object's deletion.
    pub fn deleted_by_operator(&self, uid: &str) -> Option<usize> {
        self.observed.deleters.get(uid).filter(|(actor, _)| *actor == Actor::Other).map(|(_, entry)| *entry)
    }

    /// The object of the latest entry, if its deletion has just begun.
    pub fn leaving(&self, event: &Event) -> Option<&Tracked> {
        let (Event::Changed(object) | Event::Gone(object)) = event else { return None };
        let going = object.terminating || matches!(event, Event::Gone(_));
        self.known(&object.uid).filter(|_| going && self.observed.previous.as_ref().is_some_and(|it| !it.terminating))
    }

    /// The pod of the latest entry, if its image has just been edited, which restarts its container.
    pub fn restarting(&self, event: &Event) -> Option<&Tracked> {
        let Event::Changed(object) = event else { return None };
        let edited = self.observed.previous.as_ref()?.pod()?.images != object.pod()?.images;
        self.live(&object.uid).filter(|pod| edited && pod.updating.is_some())
    }

    /// Whether the steps have given any reason to restart a pod. A new password is one.
    pub fn may_restart(&self) -> bool {
        self.pending.moves_pods() || !self.observed.lost_secrets.is_empty()
    }

    /// Whether a chain of owners leads from this object to the one with this UID.
    pub fn descends(&self, object: &Object, ancestor: &str) -> bool {
        let owners = std::iter::successors(object.owner.as_ref(), |owner| self.known(&owner.uid)?.owner.as_ref());
        owners.take(8).any(|owner| owner.uid == ancestor)
    }

    /// Whether a fault keeps this pod down.
    pub fn is_kept_down(&self, pod: &Object) -> bool {
        self.wanted.kept_down.contains(&pod.name) || pod.pod().is_some_and(|pod| pod.is_held() || pod.has_drifted())
    }

    /// Whether a partition keeps this pod from somebody, or its node is lost.
    pub fn is_cut_off(&self, pod: &Object) -> bool {
        self.wanted.cut_off.contains(&pod.name) || self.wanted.lost.contains(&pod.name)
    }

    /// Whether a step has silenced this pod's node, now or earlier.
    pub fn is_on_struck_node(&self, pod: &Object) -> bool {
        pod.pod().and_then(|pod| pod.node.as_ref()).is_some_and(|node| self.wanted.struck_nodes.contains(node))
    }

    /// Every object that exists.
    pub fn objects(&self) -> impl Iterator<Item = &Tracked> + Clone {
        self.observed.live.values()
    }

    pub fn live(&self, uid: &str) -> Option<&Tracked> {
        self.observed.live.get(uid)
    }

    /// The last version of an object that no longer exists.
    pub fn gone(&self, uid: &str) -> Option<&Tracked> {
        self.observed.gone.get(uid)
    }

    pub fn known(&self, uid: &str) -> Option<&Tracked> {
        self.live(uid).or_else(|| self.gone(uid))
    }

    pub fn resource(&self) -> Option<&Tracked> {
        self.objects().find(|object| self.is_resource(object))
    }

    /// The group's pods, terminating ones included, in the natural order of their names.
    pub fn pods(&self, group: usize) -> Vec<&Tracked> {
        self.of_group(group, |object| object.pod().is_some())
    }

    pub fn workloads(&self, group: usize) -> Vec<&Tracked> {
        self.of_group(group, |object| object.replicas().is_some())
    }

    fn of_group(&self, group: usize, wanted: fn(&Object) -> bool) -> Vec<&Tracked> {
        let mut found: Vec<_> = self.objects().filter(|object| object.group == Some(group) && wanted(object)).collect();
        found.sort_by_key(|object| (object.now.name.len(), &object.now.name));
        found
    }

    /// The claims that exist, by name.
    pub fn claims(&self) -> HashMap<&str, &Tracked> {
        self.objects().filter(|object| object.is_claim()).map(|claim| (claim.now.name.as_str(), claim)).collect()
    }

    /// The workload that a pod comes from, which may be gone. For a Deployment's pod that is the Deployment.
    pub fn workload_of(&self, pod: &Object) -> Option<&Tracked> {
        let owner = self.known(&pod.owner.as_ref()?.uid).filter(|owner| owner.replicas().is_some())?;
        if owner.owned_by("Deployment") { self.known(&owner.owner.as_ref()?.uid) } else { Some(owner) }
    }

    pub fn pods_of(&self, workload: &Object) -> impl Iterator<Item = &Tracked> {
        self.objects().filter(|it| it.pod().is_some() && self.workload_of(it).is_some_and(|it| it.uid == workload.uid))
    }

    /// The Kubernetes events about an object: each with whether it is a warning, and its text.
    pub fn events_about(&self, object: &Object) -> impl Iterator<Item = (&Tracked, bool, &str)> + Clone {
        self.objects().filter_map(|event| match &event.detail {
            Detail::KubeEvent { about, warning, text } if *about == object.uid => Some((event, *warning, &**text)),
            _ => None,
        })
    }

    /// Whether a `recreate` rollout has made this workload or pod obsolete.
    pub fn superseded(&self, object: &Tracked) -> bool {
        let rolls = object.group.is_some_and(|group| self.script.groups[group].rolls);
        let workload = object.pod().and_then(|_| self.workload_of(object)).unwrap_or(object);
        rolls
            && self.script.promises.rollout == Rollout::Recreate
            && self.wanted.template.as_ref().is_some_and(|template| template.follows(workload))
    }

    /// The workload that a step stripped of its owner, and that step's entry.
    pub fn disowned(&self) -> Option<(&Tracked, usize)> {
        let disowns = |step: usize| matches!(self.script.steps[step].action, Action::Disown { .. });
        let (uid, (_, entry)) = self.wanted.targets.iter().rfind(|(_, (step, _))| disowns(*step))?;
        Some((self.live(uid).filter(|workload| workload.owner.is_none())?, *entry))
    }
}

/// The version of a pod from before an edit of its image, if the kubelet has yet to act on that edit.
fn updating(before: &Tracked, now: &Object) -> Option<Arc<Object>> {
    let unedited = before.updating.as_ref().unwrap_or(&before.now);
    let (old, new) = (unedited.pod()?, now.pod()?);
    (old.initialized && old.images != new.images && old.restarts == new.restarts).then(|| unedited.clone())
}

/// An object's part in the topology: what counts as progress when it changes, and what does not.
fn shape(object: &Tracked) -> Option<(u64, u64)> {
    let (lasting, passing) = match &object.detail {
        Detail::Pod(pod) if object.group.is_some() || object.owned_by("Job") => {
            let images = (&pod.images, object.updating.is_some());
            (hash((pod.ready, pod.started, pod.finished, pod.ip.is_some(), images)), hash((pod.restarts, &pod.ip)))
        }
        Detail::Workload { replicas, .. } if object.group.is_some() => (hash(replicas), 0),
        Detail::Claim { bound, capacity } => (hash((bound, capacity)), 0),
        _ => return None,
    };
    Some((hash((lasting, object.group, object.terminating)), hash((passing, &object.owner))))
}
