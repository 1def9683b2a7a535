//! What the steps ask for, and so what an operator may rightly be doing.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

use super::snapshot::SettledObjects;
use super::state::hash;
use super::{Object, State, Tracked};
use crate::case::{Action, Edit, Lifecycle, OperatorAction, Party, Target, TemplateEdit};
use crate::profile::Change;

/// What the steps so far want.
#[derive(Default)]
pub struct Wanted {
    pub sizes: Vec<u32>,
    pub template: Option<Template>,
    /// The revision of a template that was reverted.
    pub reverted_revision: Option<String>,
    pub(super) last_edit: Option<LastEdit>,
    /// The operator has refused the last edit, or declined to adopt a workload.
    pub refused: bool,
    pub stopped: bool,
    pub deleted: Option<Deleted>,
    /// For the UID of each object that a step acted on: that step, and its entry.
    pub targets: IndexMap<String, (usize, usize)>,
    /// The names of the pods that a fault keeps down.
    pub kept_down: HashSet<String>,
    /// Those that run behind a partition, and those whose node is lost.
    pub cut_off: HashSet<String>,
    pub lost: HashSet<String>,
    /// The nodes that a step has ever silenced.
    pub struck_nodes: HashSet<String>,
}

/// An edit's entry, and what was wanted before it.
#[derive(Clone)]
pub(super) struct LastEdit {
    entry: usize,
    sizes: Vec<u32>,
    template: Option<Template>,
}

/// What the steps have asked for since the resource last settled. An operator may be acting on any of it.
#[derive(Clone, Debug, Default)]
pub struct PendingChanges {
    /// The smallest and the largest size of each group.
    pub min_sizes: Vec<u32>,
    pub max_sizes: Vec<u32>,
    pub rollouts: u32,
    /// The spec was edited in any way.
    pub edited: bool,
    /// A case's own patch or command ran, whose meaning we do not know.
    pub opaque: bool,
    /// The groups of which a step took something down.
    pub disturbed: HashSet<usize>,
    /// For a time no member was wanted: the resource was stopped or deleted.
    pub was_down: bool,
    /// The volumes were to grow.
    pub expanding: bool,
    /// A step was taken that must spare the pods.
    pub spares_pods: bool,
    /// A step acted on the neighbour.
    pub acts_on_neighbour: bool,
}

impl PendingChanges {
    pub(super) fn at(sizes: &[u32], was_down: bool) -> Self {
        Self { min_sizes: sizes.to_vec(), max_sizes: sizes.to_vec(), was_down, ..Self::default() }
    }

    pub fn resizes(&self, group: usize) -> bool {
        self.min_sizes[group] < self.max_sizes[group]
    }

    /// Whether the steps have given any reason to take a pod away.
    pub fn moves_pods(&self) -> bool {
        let reasons = [self.min_sizes != self.max_sizes, self.rollouts > 0, self.opaque, self.was_down, self.expanding];
        reasons.contains(&true) || !self.disturbed.is_empty()
    }
}

/// The resource that a step has deleted.
#[derive(Clone, Debug)]
pub struct Deleted {
    pub uid: String,
    /// The entries of its creation and of that step.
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
    /// The UID and the group of each workload that has had its revision.
    pub marked: HashMap<String, usize>,
    /// For an upgrade of the application, the images that each member had before.
    pub old_images: Vec<Vec<String>>,
}

impl Template {
    /// Takes note of a workload's latest version.
    pub(super) fn observe(&mut self, workload: &Tracked, before: Option<&Object>) {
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
        let is_upgraded = !self.old_images.is_empty() && !self.is_on_old_image(pod);
        is_upgraded || in_image || (pod.json().contains(&self.revision) && in_metadata())
    }

    pub fn is_on_old_image(&self, pod: &Object) -> bool {
        pod.pod().is_some_and(|pod| self.old_images.contains(&pod.images))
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
    /// The entry of the last edit.
    pub fn last_edit(&self) -> Option<usize> {
        self.wanted.last_edit.as_ref().map(|edit| edit.entry)
    }

    /// The present step's action, and those before it.
    pub fn actions_so_far(&self) -> impl DoubleEndedIterator<Item = &Action> {
        self.script.steps[..self.step.map_or(0, |step| step + 1)].iter().map(|step| &step.action)
    }

    pub fn earlier_actions(&self) -> impl Iterator<Item = &Action> {
        self.script.actions().take(self.step.unwrap_or(0))
    }

    /// Whether the background writer has been started.
    pub fn is_writing(&self) -> bool {
        self.actions_so_far().any(|action| matches!(action, Action::KeepWriting))
    }

    pub fn is_neighbour_broken(&self) -> bool {
        let last = self.actions_so_far().rfind(|it| matches!(it, Action::BreakNeighbour | Action::DeleteNeighbour));
        matches!(last, Some(Action::BreakNeighbour))
    }

    pub(super) fn begin(&mut self, index: usize, targets: &[String]) -> Option<u64> {
        let (script, entry) = (self.script.clone(), self.entry());
        let step = script.steps.get(index).filter(|step| step.sizes.len() == self.wanted.sizes.len())?;
        (self.step, self.step_entry) = (Some(index), entry);
        self.wanted.targets.extend(targets.iter().map(|uid| (uid.clone(), (index, entry))));
        let (action, effects, version) = (&step.action, step.action.effects(), self.observed.resource_version);
        match effects.lifecycle {
            Some(Lifecycle::Create) => self.created_entry = entry,
            Some(Lifecycle::Delete) => self.delete_resource(),
            Some(Lifecycle::Recreate) => (self.wanted.deleted, self.observed.stale_version) = (None, version),
            None => {}
        }
        match action {
            Action::Snapshot => self.observed.snapshots.push(SettledObjects::of(self)),
            Action::Edit(edit) => self.edit(edit),
            Action::Disown { .. } => self.observed.before_disowning = self.resource().map(|it| it.now.clone()),
            Action::DeleteChildren | Action::DeleteSecrets => self.lose_secrets(targets),
            Action::Restore { object, pods } => self.switch_to(Target::of(object), pods),
            Action::Operator(OperatorAction::Upgrade) => {
                self.pending.rollouts += u32::from(script.promises.restarts_on_upgrade)
            }
            _ => {}
        }
        if effects.takes_members_down {
            self.pending.disturbed.extend(effects.group().map_or(self.groups(), |group| group..group + 1));
        }
        self.track_faults(action, targets);
        self.pending.was_down |= !self.runs();
        // An older view of a field may call for the older pods.
        let shows_older_fields =
            matches!(action, Action::Operator(OperatorAction::RestartStale)) && script.sets_fields();
        self.pending.opaque |= effects.opaque || shows_older_fields;
        let looks_back = |it: &Action| matches!(it, Action::Assert(it) if it.expression().reads("before"));
        if !effects.only_observes && script.actions().skip(index).any(looks_back) {
            self.observed.before.insert(index, self.objects().cloned().collect());
        }
        self.pending.spares_pods |= effects.spares_pods;
        self.pending.acts_on_neighbour |= effects.acts_on_neighbour;
        if !self.wanted.refused {
            self.wanted.sizes.clone_from(&step.sizes);
        }
        for (group, size) in self.wanted.sizes.iter().enumerate() {
            self.pending.min_sizes[group] = self.pending.min_sizes[group].min(*size);
            self.pending.max_sizes[group] = self.pending.max_sizes[group].max(*size);
        }
        self.progress.seen.clear();
        self.unsettle();
        Some(0)
    }

    fn track_faults(&mut self, action: &Action, targets: &[String]) {
        let pods: Vec<_> = targets.iter().filter_map(|uid| Some(self.known(uid)?.now.clone())).collect();
        let (effects, wanted, names) = (action.effects(), &mut self.wanted, pods.iter().map(|pod| pod.name.clone()));
        if effects.keeps_them_down {
            wanted.kept_down.extend(names.clone());
        }
        let silences = match action {
            Action::Partition(partition) => {
                wanted.cut_off.extend(names);
                partition.has(Party::ApiServer)
            }
            Action::OnPods { .. } if effects.needs_workers => {
                wanted.lost.extend(names);
                true
            }
            _ => false,
        };
        wanted.struck_nodes.extend(pods.iter().filter(|_| silences).filter_map(|pod| pod.pod()?.node.clone()));
        if effects.heals {
            (wanted.kept_down, wanted.cut_off, wanted.lost) = Default::default();
        }
    }

    fn delete_resource(&mut self) {
        let (entry, claims) = (self.entry(), self.claims());
        let claims = self.member_pods().flat_map(|pod| pod.claims_among(&claims)).map(|it| it.uid.clone()).collect();
        self.wanted.deleted = self.resource().map(|it| Deleted { uid: it.uid.clone(), born: it.born, entry, claims });
        (self.observed.members, self.wanted.template) = Default::default();
    }

    fn edit(&mut self, edit: &Edit) {
        let (entry, sizes, template) = (self.entry(), self.wanted.sizes.clone(), self.wanted.template.clone());
        let earlier = self.wanted.last_edit.replace(LastEdit { entry, sizes, template });
        (self.pending.edited, self.observed.stale_version) = (true, self.observed.resource_version);
        if matches!(edit.change, Change::Stop | Change::Resume) {
            self.wanted.stopped = edit.change == Change::Stop;
        }
        self.pending.expanding |= edit.change == Change::Storage;
        if edit.template == TemplateEdit::Reverted {
            self.pending.rollouts += 1;
            self.wanted.reverted_revision = self.wanted.template.take().map(|broken| broken.revision);
            let earlier = earlier.and_then(|it| it.template);
            self.wanted.template = earlier.filter(|it| Some(&it.revision) != self.wanted.reverted_revision.as_ref());
        }
        if let Some(revision) = edit.revision.clone() {
            let patches = edit.patches.iter().map(|patch| patch.body.to_string()).collect();
            let upgraded = self.member_pods().filter(|_| edit.change == Change::Image);
            let old_images = upgraded.filter_map(|pod| Some(pod.pod()?.images.clone())).collect();
            self.wanted.template = Some(Template {
                revision,
                entry,
                patches,
                renewed: HashSet::new(),
                marked: HashMap::new(),
                old_images,
            });
            self.pending.rollouts += 1;
        }
    }

    /// Wants again what was wanted before the last edit: of everything, or of one group and those that did not move.
    pub(super) fn undo_edit(&mut self, only: Option<usize>) -> Option<u64> {
        let LastEdit { sizes, template, .. } = self.wanted.last_edit.clone()?;
        match only {
            // An operator that gives up at one workload may rightly not get to the others.
            Some(declined) => {
                let stays = |group: usize| group == declined || self.pods(group).len() == sizes[group] as usize;
                let size = |group: usize| if stays(group) { sizes[group] } else { self.wanted.sizes[group] };
                self.wanted.sizes = self.groups().map(size).collect();
            }
            None => (self.wanted.sizes, self.wanted.template, self.wanted.stopped) = (sizes, template, false),
        }
        self.wanted.refused = true;
        self.unsettle();
        Some(hash("refused"))
    }
}
