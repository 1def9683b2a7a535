//! One pass over a history, which gives each object a lane and each event a mark. No JSON is compared yet.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexSet;

use super::chart::{BarState, Group, Lane, Mark, ReadyCount, Role, Shape, clip};
use super::{PROSE, wording};
use crate::history::{Answer, Detail, Event, History, Object, State};
use crate::report::event_text;

/// The lanes that every scan starts with.
const CASE: usize = 0;
const MEMBERS: usize = 1;
const DATA: usize = 2;
const LEADERS: usize = 3;
/// Kubernetes allows no longer name.
const NAME: usize = 253;

/// A mark, with the versions of the object that it compares.
pub struct DraftMark {
    pub mark: Mark,
    pub old: Option<Arc<Object>>,
    pub new: Option<Arc<Object>>,
}

#[derive(Default)]
pub struct Scan {
    pub lanes: Vec<Lane>,
    pub drafts: Vec<DraftMark>,
    pub groups: Vec<Group>,
    pub lane_of: HashMap<String, usize>,
    /// For each lane: its present bar, and its latest draft.
    bars: HashMap<usize, (BarState, String)>,
    latest: HashMap<usize, usize>,
    written: IndexSet<String>,
    /// The entry of the first key that the present step wrote, and how many it has written.
    writing: (usize, usize),
}

fn lane(role: Role, kind: &str, name: &str, uid: &str) -> Lane {
    let [kind, name, uid] = [kind, name, uid].map(|text| clip(text, NAME));
    Lane { role, kind, name, uid, group: None, owner: None, mounts: vec![], started: None }
}

fn answer_on<T>(lane: usize, answer: &Answer<T>, describe: impl FnOnce(&[T]) -> Mark) -> Mark {
    Mark { lane, ..answer.as_deref().map_or_else(|error| wording::failure(error), describe) }
}

impl Scan {
    /// Each entry in `evidence` gets a mark of its own.
    pub fn of(history: &History, evidence: &HashSet<usize>) -> Self {
        let lanes = vec![
            lane(Role::Case, "", "case", ""),
            lane(Role::Probe, "probe", "members", ""),
            lane(Role::Probe, "probe", "data", ""),
            lane(Role::Probe, "probe", "leaders", ""),
        ];
        let groups = history.script.groups.iter().map(|it| Group { name: clip(&it.name, PROSE), tallies: vec![] });
        let mut scan = Self { lanes, groups: groups.collect(), ..Self::default() };
        let mut state = State::new(history.script.clone(), history.cluster.clone());
        for (index, entry) in history.entries.iter().enumerate() {
            state.apply(entry);
            let cited = evidence.contains(&index);
            if let Some(mut draft) = scan.draft(&state, &entry.event, cited) {
                (draft.mark.entry, draft.mark.at) = (index, entry.at);
                scan.add(draft, cited, state.step_entry);
            }
            if state.progress.topology_entry == index {
                scan.count_ready(&state);
            }
        }
        scan.name_deleters(history);
        scan
    }

    fn draft(&mut self, state: &State, event: &Event, cited: bool) -> Option<DraftMark> {
        let mark_on = |lane, shape, says: String| Mark { lane, shape, says, ..Mark::default() };
        let mark = match event {
            Event::Changed(object) | Event::Gone(object) => {
                let gone = matches!(event, Event::Gone(_));
                let Detail::KubeEvent { about, warning, text } = &object.detail else {
                    return Some(self.version(state, object, gone));
                };
                let shape = if *warning { Shape::Warning } else { Shape::Minor };
                let lane = self.lane_of.get(about).copied().unwrap_or(CASE);
                (cited || !gone).then(|| mark_on(lane, shape, format!("Kubernetes event {text}")))?
            }
            Event::Deleted(deletion) => {
                let lane = deletion.uid.as_ref().and_then(|uid| self.lane_of.get(uid)).copied().unwrap_or(CASE);
                let says = format!("{} was {}", deletion.name, wording::deleted_by(deletion));
                cited.then(|| mark_on(lane, Shape::Minor, says))?
            }
            Event::Step { index, targets } => {
                let step = state.script.steps.get(*index);
                let says = format!("step {}: {}", index.saturating_add(1), step.map_or("", |step| &step.title));
                let target = |uid: &String| state.known(uid).map(|object| format!("acts on {}", object.now));
                let notes = targets.iter().filter_map(target).collect();
                Mark {
                    step: step.map(|it| (*index, it.action.word().into())),
                    notes,
                    ..mark_on(CASE, Shape::Step, says)
                }
            }
            Event::Members { answer, .. } => answer_on(MEMBERS, answer, |it| wording::members(state, it)),
            Event::Read { answer, .. } => answer_on(DATA, answer, |it| wording::keys(&self.written, it)),
            Event::Wrote { key, .. } => {
                self.written.insert(key.clone());
                let bar = state.is_writing().then(|| (BarState::Up, "takes writes".into()));
                Mark { bar, ..mark_on(DATA, Shape::Change, format!("wrote the key {key}")) }
            }
            Event::Leaders { answer, .. } => answer_on(LEADERS, answer, wording::leaders),
            Event::Unwritten { why } => Mark { lane: DATA, ..wording::failed_write(why) },
            Event::WatchesSynced { .. } if !cited => return None,
            Event::WatchesSynced { .. } | Event::Nudged => mark_on(CASE, Shape::Minor, event_text::describe(event)?),
            Event::OperatorStopped | Event::OperatorStarted => {
                mark_on(CASE, Shape::Change, event_text::describe(event)?)
            }
            Event::Settled | Event::Finished => mark_on(CASE, Shape::Reading, event_text::describe(event)?),
            _ => mark_on(CASE, Shape::Warning, event_text::describe(event)?),
        };
        Some(DraftMark { mark, old: None, new: None })
    }

    fn version(&mut self, state: &State, object: &Arc<Object>, gone: bool) -> DraftMark {
        let role = match object.detail {
            _ if state.is_resource(object) => Role::Resource,
            Detail::Pod(_) => Role::Pod,
            Detail::Claim { .. } => Role::Volume,
            Detail::Workload { .. } => Role::Workload,
            _ => Role::Other,
        };
        let index = *self.lane_of.entry(object.uid.clone()).or_insert_with(|| {
            self.lanes.push(lane(role, &object.kind, &object.name, &object.uid));
            self.lanes.len() - 1
        });
        let lane = &mut self.lanes[index];
        lane.group = lane.group.or(state.known(&object.uid).and_then(|tracked| tracked.group));
        let ready = (role == Role::Resource && state.script.ready.is_some()).then(|| state.ready == Ok(true));
        let bar = if gone { (BarState::Gone, String::new()) } else { wording::bar(object, ready) };
        let (shape, says) = match &state.observed.previous {
            _ if gone => (Shape::Gone, "is gone".into()),
            None => (Shape::Born, wording::creation(object)),
            Some(old) => {
                let mut changes = wording::changes(old, object);
                if role == Role::Resource && old.value()["spec"] != object.value()["spec"] {
                    changes.push("got a new spec".into());
                }
                if changes.is_empty() && self.bars.get(&index) != Some(&bar) {
                    changes.push(format!("is now {}", bar.1));
                }
                (if changes.is_empty() { Shape::Minor } else { Shape::Change }, changes.join(" and "))
            }
        };
        let notes = object.pod().and_then(|pod| pod.waiting.as_ref()).map(|why| format!("waits: {why}"));
        let mark =
            Mark { lane: index, shape, says, bar: Some(bar), notes: notes.into_iter().collect(), ..Mark::default() };
        DraftMark { mark, old: state.observed.previous.clone(), new: Some(object.clone()) }
    }

    /// Within a step, a probe's equal answers share a mark, and so do the writes.
    fn add(&mut self, mut draft: DraftMark, cited: bool, step_entry: usize) {
        let mark = &mut draft.mark;
        let last = self.latest.get(&mark.lane).map(|&last| &mut self.drafts[last].mark);
        let last =
            last.filter(|last| !cited && last.entry > step_entry && matches!(mark.lane, MEMBERS | DATA | LEADERS));
        let write = mark.lane == DATA && mark.shape == Shape::Change;
        match last {
            Some(last) if write && last.entry == self.writing.0 => {
                self.writing.1 += 1;
                last.says = format!("wrote {} keys", self.writing.1);
                return;
            }
            Some(last) if (&last.says, &last.notes) == (&mark.says, &mark.notes) => return,
            _ if write && !cited => self.writing = (mark.entry, 1),
            _ => {}
        }
        mark.bar = mark.bar.take().filter(|bar| self.bars.insert(mark.lane, bar.clone()).as_ref() != Some(bar));
        self.latest.insert(mark.lane, self.drafts.len());
        self.drafts.push(draft);
    }

    fn count_ready(&mut self, state: &State) {
        let mut ready = vec![0; self.groups.len()];
        state.objects().filter(|pod| pod.serves()).filter_map(|pod| pod.group).for_each(|group| ready[group] += 1);
        for ((Group { tallies, .. }, ready), &wanted) in self.groups.iter_mut().zip(ready).zip(&state.wanted.sizes) {
            if tallies.last().is_none_or(|last| (last.ready, last.wanted) != (ready, wanted)) {
                tallies.push(ReadyCount { entry: state.entry(), ready, wanted });
            }
        }
    }

    /// The audit log lags, so who deleted an object is known only afterwards. Later requests merely finish the job.
    fn name_deleters(&mut self, history: &History) {
        let mut first = HashMap::new();
        for entry in &history.entries {
            if let Event::Deleted(deletion) = &entry.event
                && let Some(lane) = deletion.uid.as_ref().and_then(|uid| self.lane_of.get(uid))
            {
                first.entry(*lane).or_insert(deletion);
            }
        }
        for DraftMark { mark, .. } in &mut self.drafts {
            if matches!(mark.bar, Some((BarState::Leaving | BarState::Gone, _))) {
                mark.notes.extend(first.get(&mark.lane).map(|deletion| wording::deleted_by(deletion)));
            }
        }
    }
}
