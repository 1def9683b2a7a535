//! What the history adds up to so far: what exists, and what is wanted.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use indexmap::IndexMap;

use super::children::LostSecret;
use super::pending::{Deleted, PendingChanges, Template};
use super::roster::Roster;
use super::snapshot::SettledObjects;
use super::{Detail, Entry, Event, ListedMember, Object, ShardRole, Written};
use crate::case::{Action, PlannedStep, Script};
use crate::cluster::{Actor, ClusterInfo};
use crate::input::Vars;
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

impl std::ops::Deref for Tracked {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.now
    }
}

/// The fold of a history.
pub struct State {
    pub script: Arc<Script>,
    pub cluster: ClusterInfo,
    /// How many entries it has taken. The latest is at `len - 1`.
    pub len: usize,
    /// The present step, and its entry.
    pub step: Option<usize>,
    pub step_entry: usize,
    /// The entry of the first step. What was born before is no work of the operator's.
    pub created: usize,
    /// The untouched resource has settled once, so the operator can be judged.
    pub baseline_settled: bool,
    pub sizes: Vec<u32>,
    pub pending: PendingChanges,
    pub template: Option<Template>,
    /// The entry of the last edit, and the sizes and template before it.
    pub last_edit: Option<(usize, Vec<u32>, Option<Template>)>,
    /// The resource as it was when a step last disowned a workload.
    pub before_disowning: Option<Arc<Object>>,
    /// The operator has refused or declined the last edit.
    pub excused: bool,
    /// What the profile's `ready` says of the resource.
    pub ready: Result<bool, String>,
    /// The version that the latest entry replaced.
    pub previous: Option<Arc<Object>>,
    pub roster: Roster,
    /// For each object that a step acted on: that step, and its entry.
    pub targets: IndexMap<String, (usize, usize)>,
    /// The latest readings with their entries, until the topology moves.
    pub members: Option<(usize, Result<Vec<ListedMember>, String>)>,
    pub keys: Option<(usize, Result<Vec<String>, String>)>,
    pub leaders: Option<(usize, Result<Vec<ShardRole>, String>)>,
    /// The latest answer of the `leaders` probe, whatever has moved since.
    pub shares: Vec<ShardRole>,
    /// The entry from which on `keys` was asked.
    pub keys_since: usize,
    /// Who first asked for each object's deletion, and that entry.
    pub blame: HashMap<String, (Actor, usize)>,
    pub deleted: Option<Deleted>,
    /// The members are to be stopped.
    pub stopped: bool,
    /// The mark of a template that was taken back.
    pub revoked: Option<String>,
    /// The group and the capacities of each member's claims, before each time that they were to grow.
    pub old_volumes: Vec<(Option<usize>, Vec<String>)>,
    /// The names of the pods that a fault keeps down.
    pub kept_down: HashSet<String>,
    pub neighbour_broken: bool,
    pub operator_stopped: bool,
    pub lost_secrets: Vec<LostSecret>,
    /// The entry of the first edit of the resource's labels and annotations.
    pub relabelled: Option<usize>,
    /// The operator's writes can be seen, since one has been.
    pub sees_writes: bool,
    /// The background writer has been started.
    pub writing: bool,
    /// Those of a `compareFresh` step so far.
    pub(super) snapshots: Vec<SettledObjects>,
    /// The revision of the resource as it last was, or as it first was once it was being deleted.
    pub(super) view: Option<u64>,
    /// That revision, at the last edit or re-creation.
    pub older_view: Option<u64>,
    /// The entry at which the topology, or what is wanted of it, last changed.
    pub moved: usize,
    /// When something last happened that this step had not seen before.
    pub progressed_at: u64,
    pub(super) seen: HashSet<u64>,
    /// By probe, a hash of its last answer.
    answers: HashMap<&'static str, u64>,
    /// The first version of the resource.
    origin: Option<Arc<Object>>,
    live: IndexMap<String, Tracked>,
    gone: HashMap<String, Tracked>,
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
            pending: PendingChanges::at(&sizes, false),
            ready: Ok(script.ready.is_none()),
            roster: Roster::default(),
            script,
            cluster,
            sizes,
            len: 0,
            step: None,
            step_entry: 0,
            created: 0,
            baseline_settled: false,
            template: None,
            last_edit: None,
            before_disowning: None,
            excused: false,
            previous: None,
            targets: IndexMap::new(),
            members: None,
            keys: None,
            leaders: None,
            shares: Vec::new(),
            keys_since: 0,
            blame: HashMap::new(),
            deleted: None,
            stopped: false,
            revoked: None,
            old_volumes: Vec::new(),
            kept_down: HashSet::new(),
            neighbour_broken: false,
            operator_stopped: false,
            lost_secrets: Vec::new(),
            relabelled: None,
            sees_writes: false,
            answers: HashMap::new(),
            origin: None,
            writing: false,
            snapshots: Vec::new(),
            view: None,
            older_view: None,
            moved: 0,
            progressed_at: 0,
            seen: HashSet::new(),
            live: IndexMap::new(),
            gone: HashMap::new(),
        }
    }

    pub fn apply(&mut self, entry: &Entry) {
        let index = self.len;
        self.len += 1;
        let news = match &entry.event {
            Event::Changed(object) => self.track(object, false),
            Event::Gone(object) => self.track(object, true),
            Event::Step { index: step, targets } => self.begin(*step, targets),
            Event::Members { since, answer } => {
                self.members = (*since > self.moved).then(|| (index, answer.clone()));
                self.answered("members", answer.as_ref().ok())
            }
            Event::Read { since, answer } => {
                (self.keys, self.keys_since) = ((*since > self.moved).then(|| (index, answer.clone())), *since);
                // What our own writer adds is no progress.
                self.answered("keys", answer.as_ref().ok()).filter(|_| !self.writing)
            }
            Event::Progress { digest } => self.answered("progress", digest),
            Event::Leaders { since, answer } => {
                self.leaders = (*since > self.moved).then(|| (index, answer.clone()));
                answer.iter().for_each(|shares| self.shares.clone_from(shares));
                self.answered("leaders", answer.as_ref().ok())
            }
            Event::Deleted(deletion) => {
                // An eviction names no UID, and its pod may have gone by now.
                let named = self
                    .live
                    .values()
                    .chain(self.gone.values())
                    .filter(|it| it.pod().is_some() && it.name == deletion.name);
                let named = named.min_by_key(|pod| {
                    (self.blame.contains_key(&pod.uid), self.live(&pod.uid).is_some_and(|it| !it.terminating))
                });
                let uid = deletion.uid.clone().or_else(|| Some(named?.uid.clone()));
                uid.into_iter().for_each(|uid| _ = self.blame.entry(uid).or_insert((deletion.actor, index)));
                None
            }
            Event::Written(write) => {
                self.sees_writes = true;
                let uid = self.deleted_by(write).map(|object| object.uid.clone());
                uid.into_iter().for_each(|uid| _ = self.blame.entry(uid).or_insert((Actor::Other, index)));
                None
            }
            Event::Fault { .. } | Event::OperatorStopped | Event::OperatorStarted => {
                if !matches!(entry.event, Event::Fault { .. }) {
                    self.operator_stopped = matches!(entry.event, Event::OperatorStopped);
                }
                self.unsettle();
                Some(hash(index))
            }
            Event::WatchesSynced { .. } if self.runs() => {
                self.roster = std::mem::take(&mut self.roster).call(self);
                None
            }
            Event::Settled => {
                self.baseline_settled = true;
                self.pending = PendingChanges::at(&self.sizes, !self.runs());
                self.pending.disturbed.extend((0..self.sizes.len()).filter(|_| !self.kept_down.is_empty()));
                if self.runs() {
                    self.roster = std::mem::take(&mut self.roster).settle(self);
                }
                None
            }
            Event::Refused { .. } => self.excuse(None),
            Event::Declined { .. } => self.excuse(self.disowned().and_then(|(workload, _)| workload.group)),
            _ => None,
        };
        if news.is_some_and(|news| self.seen.insert(news)) {
            self.progressed_at = entry.at;
        }
    }

    /// An answer that the probe gave last time too is no progress, even if that was in an earlier step.
    fn answered(&mut self, probe: &'static str, answer: impl Hash) -> Option<u64> {
        let answer = hash((probe, answer));
        if self.answers.insert(probe, answer) == Some(answer) {
            self.seen.insert(answer);
        }
        Some(answer)
    }

    /// What this write deleted, unless the audit log tells that by UID.
    fn deleted_by(&self, write: &Written) -> Option<&Tracked> {
        let named = |it: &&Tracked| write.deleted && it.kind == write.kind && it.name == write.name;
        let object =
            self.objects().find(named).or_else(|| self.gone.values().filter(named).max_by_key(|it| it.entry))?;
        (!self.cluster.audited || matches!(object.detail, Detail::Other)).then_some(object)
    }

    /// Whether an object whose kind is watched only from now on was there before the resource.
    fn predates_resource(&self, object: &Object) -> bool {
        let older = |origin: &Arc<Object>| object.revision < origin.revision || object.created < origin.created;
        matches!(object.detail, Detail::Other) && self.origin.as_ref().is_some_and(older)
    }

    pub(super) fn unsettle(&mut self) {
        (self.moved, self.members, self.keys, self.leaders) = (self.len - 1, None, None, None);
    }

    fn track(&mut self, object: &Arc<Object>, gone: bool) -> Option<u64> {
        let entry = self.len - 1;
        let before = self.live.get(&object.uid).cloned();
        self.previous = before.as_ref().map(|before| before.now.clone());
        let born = before.as_ref().map_or(if self.predates_resource(object) { 0 } else { entry }, |before| before.born);
        let updating = before.as_ref().and_then(|before| updating(before, object));
        let tracked = Tracked { now: object.clone(), born, entry, group: self.group_of(object), updating };
        if object.is_secret() {
            self.meet_secret(object);
        }
        let (shape, shape_before) = (shape(&tracked), before.as_ref().and_then(shape));
        self.template.iter_mut().for_each(|template| template.meet(&tracked, self.previous.as_deref()));
        if gone {
            self.live.shift_remove(&object.uid);
            self.gone.insert(object.uid.clone(), tracked);
        } else {
            self.live.insert(object.uid.clone(), tracked);
        }
        if self.is_resource(object) {
            self.origin.get_or_insert_with(|| object.clone());
            if !gone && self.previous.as_ref().is_none_or(|before| !before.terminating) {
                self.view = Some(object.revision);
            }
            return Some(self.read_resource(object, gone));
        }
        if shape != shape_before || (gone && shape.is_some()) {
            self.unsettle();
        }
        // One more restart, or one more address, moves the topology but is no progress.
        let marked = || self.template.as_ref().is_some_and(|template| object.json().contains(&template.revision));
        shape.map(|(lasting, _)| hash((&object.kind, &object.name, lasting, gone, marked())))
    }

    fn read_resource(&mut self, object: &Object, gone: bool) -> u64 {
        let value = object.value();
        let ready = match &self.script.ready {
            Some(ready) => {
                ready.holds(&Vars::default().with("resource", &value)).map_err(|error| error.message().to_owned())
            }
            None => Ok(true),
        };
        if ready != self.ready || gone {
            self.unsettle();
        }
        self.ready = ready;
        let conditions = value["status"]["conditions"].as_array().into_iter().flatten();
        let conditions: Vec<_> =
            conditions.map(|it| [&it["type"], &it["status"], &it["reason"]].map(|part| part.as_str())).collect();
        hash((&self.ready, conditions, value["status"]["phase"].as_str()))
    }

    fn group_of(&self, object: &Object) -> Option<usize> {
        let counts = match &object.detail {
            Detail::Pod(pod) => !object.owned_by("Job") && (!pod.finished || object.terminating),
            Detail::Workload { .. } => !object.owned_by("Deployment"),
            _ => false,
        };
        self.script.groups.iter().position(|group| counts && group.pods.matches(&object.labels))
    }

    pub fn is_resource(&self, object: &Object) -> bool {
        let resource = &self.script.resource;
        object.kind == resource.kind && object.name == resource.name && object.api_version == resource.api_version
    }

    /// Whether members are wanted now.
    pub fn runs(&self) -> bool {
        self.deleted.is_none() && !self.stopped
    }

    pub fn action(&self) -> Option<&Action> {
        Some(&self.current_step()?.action)
    }

    /// The action of the step that last acted on this object.
    pub fn acted_on(&self, uid: &str) -> Option<&Action> {
        Some(&self.script.steps[self.targets.get(uid)?.0].action)
    }

    /// The object of the latest entry, if it has just begun to go.
    pub fn leaving(&self, event: &Event) -> Option<&Tracked> {
        let (Event::Changed(object) | Event::Gone(object)) = event else { return None };
        let going = object.terminating || matches!(event, Event::Gone(_));
        self.known(&object.uid).filter(|_| going && self.previous.as_ref().is_some_and(|before| !before.terminating))
    }

    /// The pod of the latest entry, if its image has just been edited, which restarts its container.
    pub fn restarting(&self, event: &Event) -> Option<&Tracked> {
        let Event::Changed(object) = event else { return None };
        let edited = self.previous.as_ref()?.pod()?.images != object.pod()?.images;
        self.live(&object.uid).filter(|pod| edited && pod.updating.is_some())
    }

    /// Whether the steps have given any reason to restart a pod. A new password is one.
    pub fn may_restart(&self) -> bool {
        self.pending.moves_pods() || !self.lost_secrets.is_empty()
    }

    /// Whether a chain of owners leads from this object to the one with this UID.
    pub fn descends(&self, object: &Object, ancestor: &str) -> bool {
        let owners = std::iter::successors(object.owner.as_ref(), |owner| self.known(&owner.uid)?.owner.as_ref());
        owners.take(8).any(|owner| owner.uid == ancestor)
    }

    /// Whether a fault keeps this pod down.
    pub fn is_kept_down(&self, pod: &Object) -> bool {
        self.kept_down.contains(&pod.name) || pod.pod().is_some_and(|pod| pod.is_held())
    }

    /// The capacities of a pod's claims.
    pub fn capacities(&self, pod: &Object) -> Vec<String> {
        let (claims, names) = (self.claims(), pod.pod().into_iter().flat_map(|pod| &pod.claims));
        let capacity = |name: &String| match &claims.get(name.as_str())?.detail {
            Detail::Claim { capacity, .. } => Some(capacity.clone()),
            _ => None,
        };
        names.filter_map(capacity).collect()
    }

    pub fn current_step(&self) -> Option<&PlannedStep> {
        self.script.steps.get(self.step?)
    }

    /// Every object that exists.
    pub fn objects(&self) -> impl Iterator<Item = &Tracked> + Clone {
        self.live.values()
    }

    pub fn live(&self, uid: &str) -> Option<&Tracked> {
        self.live.get(uid)
    }

    /// The last version of an object that no longer exists.
    pub fn gone(&self, uid: &str) -> Option<&Tracked> {
        self.gone.get(uid)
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

    /// Whether a `recreate` rollout has made this workload or pod obsolete.
    pub fn superseded(&self, object: &Tracked) -> bool {
        let rolls = object.group.is_some_and(|group| self.script.groups[group].rolls);
        let workload = object.pod().and_then(|_| self.workload_of(object)).unwrap_or(object);
        rolls
            && self.script.promises.rollout == Rollout::Recreate
            && self.template.as_ref().is_some_and(|template| template.follows(workload))
    }

    /// The workload that a step stripped of its owner, and that step's entry.
    pub fn disowned(&self) -> Option<(&Tracked, usize)> {
        let disowns = |step: usize| matches!(self.script.steps[step].action, Action::Disown { .. });
        let (uid, (_, entry)) = self.targets.iter().rfind(|(_, (step, _))| disowns(*step))?;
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
