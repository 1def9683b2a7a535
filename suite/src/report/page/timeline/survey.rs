//! One pass over a history, which gives each object a lane and each event a mark. No JSON is compared yet.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexSet;

use super::chart::{Lane, Look, Mark, Role, Shape, Tally, clip};
use super::{readings, wording};
use crate::history::{Detail, Event, History, Object, State};

/// The lanes that every survey starts with.
const CASE: usize = 0;
const MEMBERS: usize = 1;
const DATA: usize = 2;
const LEADERS: usize = 3;
/// Kubernetes allows no longer name.
const NAME: usize = 253;

/// A mark, with the versions of the object that it compares.
pub struct Draft {
    pub mark: Mark,
    pub old: Option<Arc<Object>>,
    pub new: Option<Arc<Object>>,
}

pub struct Survey {
    pub lanes: Vec<Lane>,
    pub drafts: Vec<Draft>,
    /// For each group.
    pub tallies: Vec<Vec<Tally>>,
    pub lane_of: HashMap<String, usize>,
    /// For each lane: its present bar, and its latest draft.
    bars: HashMap<usize, (Look, String)>,
    latest: HashMap<usize, usize>,
    written: IndexSet<String>,
    /// The entry of the first key that the present step wrote, and how many it has written.
    writing: (usize, usize),
}

fn lane(role: Role, kind: &str, name: &str, uid: &str) -> Lane {
    let [kind, name, uid] = [kind, name, uid].map(|text| clip(text, NAME));
    Lane { role, kind, name, uid, group: None, owner: None, mounts: vec![], started: None }
}

impl Survey {
    /// Each entry in `evidence` gets a mark of its own.
    pub fn of(history: &History, evidence: &HashSet<usize>) -> Self {
        let lanes = vec![
            lane(Role::Case, "", "case", ""),
            lane(Role::Probe, "probe", "members", ""),
            lane(Role::Probe, "probe", "data", ""),
            lane(Role::Probe, "probe", "leaders", ""),
        ];
        let mut survey = Self {
            lanes,
            drafts: vec![],
            tallies: vec![vec![]; history.script.groups.len()],
            lane_of: HashMap::new(),
            bars: HashMap::new(),
            latest: HashMap::new(),
            written: IndexSet::new(),
            writing: (0, 0),
        };
        let mut state = State::new(history.script.clone(), history.cluster.clone());
        for (index, entry) in history.entries.iter().enumerate() {
            state.apply(entry);
            let cited = evidence.contains(&index);
            if let Some(mut draft) = survey.draft(&state, &entry.event, cited) {
                (draft.mark.entry, draft.mark.at) = (index, entry.at);
                survey.add(draft, cited, state.step_entry);
            }
            if state.progress.topology_entry == index {
                survey.tally(&state);
            }
        }
        survey.blame(history);
        survey
    }

    fn draft(&mut self, state: &State, event: &Event, cited: bool) -> Option<Draft> {
        let told = |lane, shape, says: String| Mark { lane, shape, says, ..Mark::default() };
        let mark = match event {
            Event::Changed(object) | Event::Gone(object) => {
                let gone = matches!(event, Event::Gone(_));
                let Detail::KubeEvent { about, warning, text } = &object.detail else {
                    return Some(self.version(state, object, gone));
                };
                let shape = if *warning { Shape::Warning } else { Shape::Minor };
                let lane = self.lane_of.get(about).copied().unwrap_or(CASE);
                (cited || !gone).then(|| told(lane, shape, format!("Kubernetes event {text}")))?
            }
            Event::Deleted(deletion) => {
                let lane = deletion.uid.as_ref().and_then(|uid| self.lane_of.get(uid)).copied().unwrap_or(CASE);
                cited
                    .then(|| told(lane, Shape::Minor, format!("{} was {}", deletion.name, wording::blame(deletion))))?
            }
            Event::WatchesSynced { .. } => cited
                .then(|| told(CASE, Shape::Minor, "every watch had caught up, so the order above is certain".into()))?,
            Event::Step { index, targets } => {
                let step = state.script.steps.get(*index);
                let target = |uid: &String| state.known(uid).map(|object| format!("acts on {}", object.now));
                Mark {
                    step: step.map(|step| (*index, step.action.word().into())),
                    notes: targets.iter().filter_map(target).collect(),
                    ..told(
                        CASE,
                        Shape::Step,
                        format!("step {}: {}", index.saturating_add(1), step.map_or("", |step| &step.title)),
                    )
                }
            }
            Event::Members { answer, .. } => Mark { lane: MEMBERS, ..readings::members(state, answer) },
            Event::Read { answer, .. } => Mark { lane: DATA, ..readings::keys(&self.written, answer) },
            Event::Wrote { key, .. } => {
                self.written.insert(key.clone());
                let bar = state.is_writing().then(|| (Look::Up, "takes writes".into()));
                Mark { bar, ..told(DATA, Shape::Change, format!("wrote the key {key}")) }
            }
            Event::Gap { kind } => {
                told(CASE, Shape::Warning, format!("the watch on {kind} expired, so changes may be missing"))
            }
            Event::Progress { .. } | Event::Trust { .. } | Event::Asked(_) | Event::Written(_) => return None,
            Event::Helped { what } => told(CASE, Shape::Warning, format!("Shakedown {what}")),
            Event::Leaders { answer, .. } => Mark { lane: LEADERS, ..readings::leaders(answer) },
            Event::Unwritten { why } => Mark { lane: DATA, ..readings::outage(why) },
            Event::Fault { what, .. } => told(CASE, Shape::Warning, format!("fault: {what}")),
            Event::OperatorStopped => told(CASE, Shape::Change, "the operator was stopped".into()),
            Event::OperatorStarted => told(CASE, Shape::Change, "the operator is at work again".into()),
            Event::Nudged => told(CASE, Shape::Minor, "nudged the operator".into()),
            Event::OperatorExited { how } => told(CASE, Shape::Warning, format!("the operator's process ended: {how}")),
            Event::Settled => told(CASE, Shape::Reading, "settled: the wanted topology was reached and held".into()),
            Event::Stalled { millis, .. } => told(
                CASE,
                Shape::Warning,
                format!("gave up, as nothing had moved for {:.1} s", *millis as f64 / 1000.0),
            ),
            Event::Refused { how } => told(CASE, Shape::Warning, format!("the operator refused the change: {how}")),
            Event::Declined { how } => told(CASE, Shape::Warning, format!("the operator declined the workload: {how}")),
            Event::Skipped { why } => told(CASE, Shape::Warning, format!("skipped: {why}")),
            Event::Trouble { why } | Event::StepFailed { why } => told(CASE, Shape::Warning, format!("trouble: {why}")),
            Event::Finished => told(CASE, Shape::Reading, "every step is done".into()),
        };
        Some(Draft { mark, old: None, new: None })
    }

    fn version(&mut self, state: &State, object: &Arc<Object>, gone: bool) -> Draft {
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
        let bar = if gone { (Look::Gone, String::new()) } else { wording::bar(object, ready) };
        let (shape, says) = match &state.observed.previous {
            _ if gone => (Shape::Gone, "is gone".into()),
            None => (Shape::Born, wording::birth(object)),
            Some(old) => {
                let mut news = wording::news(old, object);
                if role == Role::Resource && old.value()["spec"] != object.value()["spec"] {
                    news.push("got a new spec".into());
                }
                if news.is_empty() && self.bars.get(&index) != Some(&bar) {
                    news.push(format!("is now {}", bar.1));
                }
                (if news.is_empty() { Shape::Minor } else { Shape::Change }, news.join(" and "))
            }
        };
        let notes = object.pod().and_then(|pod| pod.waiting.as_ref()).map(|why| format!("waits: {why}"));
        let mark =
            Mark { lane: index, shape, says, bar: Some(bar), notes: notes.into_iter().collect(), ..Mark::default() };
        Draft { mark, old: state.observed.previous.clone(), new: Some(object.clone()) }
    }

    /// Within a step, a probe's like answers share a mark, and so do the writes.
    fn add(&mut self, mut draft: Draft, cited: bool, step_entry: usize) {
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

    fn tally(&mut self, state: &State) {
        let mut ready = vec![0; self.tallies.len()];
        state.objects().filter(|pod| pod.serves()).filter_map(|pod| pod.group).for_each(|group| ready[group] += 1);
        for ((tallies, ready), &wanted) in self.tallies.iter_mut().zip(ready).zip(&state.wanted.sizes) {
            if tallies.last().is_none_or(|last| (last.ready, last.wanted) != (ready, wanted)) {
                tallies.push(Tally { entry: state.entry(), ready, wanted });
            }
        }
    }

    /// The audit log lags, so who deleted an object is known only afterwards. Later requests merely finish the job.
    fn blame(&mut self, history: &History) {
        let mut first = HashMap::new();
        for entry in &history.entries {
            if let Event::Deleted(deletion) = &entry.event
                && let Some(lane) = deletion.uid.as_ref().and_then(|uid| self.lane_of.get(uid))
            {
                first.entry(*lane).or_insert(deletion);
            }
        }
        for Draft { mark, .. } in &mut self.drafts {
            if matches!(mark.bar, Some((Look::Leaving | Look::Gone, _))) {
                mark.notes.extend(first.get(&mark.lane).map(|deletion| wording::blame(deletion)));
            }
        }
    }
}
