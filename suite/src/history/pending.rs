//! What the steps ask for, and so what an operator may rightly be doing.

use std::collections::{HashMap, HashSet};

use super::snapshot::SettledObjects;
use super::state::hash;
use super::{Object, State, Tracked};
use crate::case::{Action, Edit, Lifecycle, TemplateEdit};
use crate::profile::Change;

/// What the steps have asked for since the resource last settled. An operator may be acting on any of it.
#[derive(Clone, Debug, Default)]
pub struct PendingChanges {
    /// The smallest and the largest size of each group.
    pub low: Vec<u32>,
    pub high: Vec<u32>,
    pub rollouts: u32,
    /// The spec was edited in any way.
    pub edited: bool,
    /// A case's own patch or command ran, whose meaning we do not know.
    pub opaque: bool,
    /// The groups of which a step took something down.
    pub disturbed: HashSet<usize>,
    /// For a time no member was wanted: the resource was stopped or deleted.
    pub lapsed: bool,
    /// The volumes were to grow.
    pub expanding: bool,
    /// A step was taken that must spare the pods.
    pub benign: bool,
    /// A step acted on the neighbour.
    pub neighbourly: bool,
}

impl PendingChanges {
    pub(super) fn at(sizes: &[u32], lapsed: bool) -> Self {
        Self { low: sizes.to_vec(), high: sizes.to_vec(), lapsed, ..Self::default() }
    }

    /// Whether the steps have given any reason to take a pod away.
    pub fn moves_pods(&self) -> bool {
        let reasons = [self.low != self.high, self.rollouts > 0, self.opaque, self.lapsed, self.expanding];
        reasons.contains(&true) || !self.disturbed.is_empty()
    }
}

/// The resource that a step has deleted.
#[derive(Clone, Debug)]
pub struct Deleted {
    pub uid: String,
    /// The entries of its birth and of that step.
    pub born: usize,
    pub entry: usize,
    /// The UIDs of its members' claims.
    pub claims: Vec<String>,
}

/// The latest template change.
#[derive(Clone, Debug)]
pub struct Template {
    pub revision: String,
    /// The entry of its step: whatever was born before is of an earlier template.
    pub entry: usize,
    /// Its patches, as JSON.
    pub patches: String,
    /// The UIDs of the earlier workloads that took it while they were empty, and so had no need of a successor.
    pub renewed: HashSet<String>,
    /// The UID and the group of each workload that has borne its mark.
    pub marked: HashMap<String, usize>,
}

impl Template {
    /// Takes note of a workload's latest version.
    pub(super) fn meet(&mut self, workload: &Tracked, before: Option<&Object>) {
        let marked = workload.replicas().is_some() && workload.json().contains(&self.revision);
        let Some(group) = workload.group.filter(|_| marked) else { return };
        self.marked.insert(workload.uid.clone(), group);
        if workload.replicas() == Some(0) || before.and_then(Object::replicas) == Some(0) {
            self.renewed.insert(workload.uid.clone());
        }
    }

    /// Whether a pod from before the edit has been given this template where it stands. Of a running pod, only images,
    /// labels and annotations can change. An annotation that merely quotes the wanted spec does not count.
    pub fn is_in_place_on(&self, pod: &Tracked) -> bool {
        let asked = |key: &str| {
            [format!("\"{key}\""), format!("/{}\"", key.replace('/', "~1"))].iter().any(|it| self.patches.contains(it))
        };
        let in_metadata = || {
            let metadata = &pod.value()["metadata"];
            let mut pairs =
                ["labels", "annotations"].into_iter().filter_map(|part| metadata[part].as_object()).flatten();
            pairs.any(|(key, value)| asked(key) && value.as_str().is_some_and(|it| it.contains(&self.revision)))
        };
        let in_image = pod.pod().is_some_and(|pod| pod.images.iter().any(|image| image.contains(&self.revision)));
        in_image || (pod.json().contains(&self.revision) && in_metadata())
    }

    /// Whether this workload, or this pod that has none, is of an earlier template.
    pub(super) fn follows(&self, object: &Tracked) -> bool {
        // The operator may have made a workload after the edit, and yet before it knew of that.
        let late = object.replicas().is_some()
            && !self.marked.contains_key(&object.uid)
            && self.marked.values().any(|group| Some(*group) == object.group);
        late || (object.born < self.entry && !self.renewed.contains(&object.uid))
    }
}

impl State {
    pub(super) fn begin(&mut self, index: usize, targets: &[String]) -> Option<u64> {
        let (script, entry) = (self.script.clone(), self.len - 1);
        let step = script.steps.get(index).filter(|step| step.sizes.len() == self.sizes.len())?;
        (self.step, self.step_entry) = (Some(index), entry);
        self.targets.extend(targets.iter().map(|uid| (uid.clone(), (index, entry))));
        let (action, effects) = (&step.action, step.action.effects());
        match effects.lifecycle {
            Some(Lifecycle::Create) => self.created = entry,
            Some(Lifecycle::Delete) => self.delete_resource(),
            Some(Lifecycle::Recreate) => (self.deleted, self.older_view) = (None, self.view),
            None => {}
        }
        match action {
            Action::Snapshot => self.snapshots.push(SettledObjects::of(self)),
            Action::Edit(edit) => self.edit(edit),
            Action::Disown { .. } => self.before_disowning = self.resource().map(|resource| resource.now.clone()),
            Action::DeleteChildren => self.lose_secrets(targets),
            Action::KeepWriting => self.writing = true,
            Action::BreakNeighbour | Action::DeleteNeighbour => {
                self.neighbour_broken = matches!(action, Action::BreakNeighbour)
            }
            _ => {}
        }
        if effects.takes_members_down {
            self.pending.disturbed.extend(effects.group().map_or(0..self.sizes.len(), |group| group..group + 1));
        }
        if effects.keeps_them_down {
            let names: Vec<_> = targets.iter().filter_map(|uid| Some(self.known(uid)?.name.clone())).collect();
            self.kept_down.extend(names);
        }
        if effects.heals {
            self.kept_down.clear();
        }
        self.pending.lapsed |= !self.runs();
        self.pending.opaque |= effects.opaque;
        self.pending.benign |= effects.spares_pods;
        self.pending.neighbourly |= effects.acts_on_neighbour;
        if !self.excused {
            self.sizes.clone_from(&step.sizes);
        }
        for (group, size) in self.sizes.iter().enumerate() {
            self.pending.low[group] = self.pending.low[group].min(*size);
            self.pending.high[group] = self.pending.high[group].max(*size);
        }
        self.seen.clear();
        self.unsettle();
        Some(0)
    }

    fn delete_resource(&mut self) {
        let (entry, claims) = (self.len - 1, self.claims());
        let members = self.objects().filter(|pod| pod.group.is_some()).filter_map(|pod| pod.pod());
        let names = members.flat_map(|pod| &pod.claims);
        let claims = names.filter_map(|name| Some(claims.get(name.as_str())?.uid.clone())).collect();
        self.deleted = self.resource().map(|it| Deleted { uid: it.uid.clone(), born: it.born, entry, claims });
        (self.roster, self.template, self.old_volumes) = Default::default();
    }

    fn edit(&mut self, edit: &Edit) {
        let entry = self.len - 1;
        let earlier = self.last_edit.replace((entry, self.sizes.clone(), self.template.clone()));
        (self.pending.edited, self.older_view) = (true, self.view);
        match edit.change {
            Change::Metadata => _ = self.relabelled.get_or_insert(entry),
            Change::Stop | Change::Resume => self.stopped = edit.change == Change::Stop,
            Change::Storage => {
                let pods = (0..self.sizes.len()).flat_map(|group| self.pods(group));
                let volumes: Vec<_> = pods.map(|pod| (pod.group, self.capacities(pod))).collect();
                self.old_volumes.extend(volumes);
                self.pending.expanding = true;
            }
            _ => {}
        }
        if edit.template == TemplateEdit::Reverted {
            self.pending.rollouts += 1;
            self.revoked = self.template.take().map(|broken| broken.revision);
            self.template =
                earlier.and_then(|(_, _, template)| template).filter(|it| Some(&it.revision) != self.revoked.as_ref());
        }
        if let Some(revision) = edit.revision.clone() {
            let patches = edit.patches.iter().map(|patch| patch.body.to_string()).collect();
            self.template =
                Some(Template { revision, entry, patches, renewed: HashSet::new(), marked: HashMap::new() });
            self.pending.rollouts += 1;
        }
    }

    /// Wants again what was wanted before the last edit: of everything, or of one group and those that did not move.
    pub(super) fn excuse(&mut self, only: Option<usize>) -> Option<u64> {
        let (_, sizes, template) = self.last_edit.clone()?;
        match only {
            // An operator that gives up at one workload may rightly not get to the others.
            Some(declined) => {
                let stays = |group: usize| group == declined || self.pods(group).len() == sizes[group] as usize;
                self.sizes =
                    (0..sizes.len()).map(|group| if stays(group) { sizes[group] } else { self.sizes[group] }).collect();
            }
            None => (self.sizes, self.template, self.stopped, self.old_volumes) = (sizes, template, false, vec![]),
        }
        self.excused = true;
        self.unsettle();
        Some(hash("excused"))
    }
}
