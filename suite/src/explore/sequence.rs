//! Turns scenarios into the steps of a case, with sizes that the profile allows.

use std::collections::BTreeMap;
use std::num::{NonZeroU8, NonZeroU32};

use fastrand::Rng;
use serde_json::json;

use super::scenario::{Fault, FollowUp, Operation, Scenario, weighted};
use crate::case::{
    self, Create, Delete, Empty, HowMany, NamedChange, Neighbour, OnPods, OnRequest, OnWatch, OperatorAction,
    Partition, Party, PodFault, Propagation, RequestFault, Scale, Step, Verb, WaitFor, WatchFault, Which,
};
use crate::fields::Candidate;
use crate::input::Duration;
use crate::profile::{self, Group, Profile, Role};

/// From this size on, one member's name is the start of another's.
const LARGE_GROUP: u32 = 11;
/// Each member costs time in every later step, so a sequence ends once it has this many beyond the fewest.
const MOST_EXTRA_MEMBERS: u32 = 6;

/// Long enough for several passes of an operator on a busy machine.
const LAG: Duration = Duration::from_millis(3000);
const HOLD_TWICE: Step = Step::Hold(NonZeroU8::new(2).unwrap());

/// A case in the making. Each scenario leaves the resource settled, and no fault in force.
#[derive(Clone)]
pub struct Sequence<'a> {
    profile: &'a Profile,
    /// The fields that can be edited.
    fields: &'a [Candidate],
    /// The sizes to create it with, and those that the steps have asked for by now.
    first: Vec<u32>,
    sizes: Vec<u32>,
    /// For each key of `options` that a scenario has relied on, its value or else the profile's own.
    promises: BTreeMap<String, Option<String>>,
    /// Those after `create` and `settle`.
    steps: Vec<Step>,
    /// Every member has had its chance of a key.
    written: bool,
    /// Each with the position of its first step.
    pub scenarios: Vec<(Scenario, usize)>,
}

impl<'a> Sequence<'a> {
    const PREAMBLE: usize = 2;

    pub fn new(profile: &'a Profile, fields: &'a [Candidate]) -> Self {
        let sizes: Vec<_> = profile.groups.iter().map(|group| group.starting_size()).collect();
        let (promises, steps, scenarios) = Default::default();
        Self { profile, fields, first: sizes.clone(), sizes, promises, steps, written: false, scenarios }
    }

    pub fn steps(&self) -> Vec<Step> {
        let with = serde_json::from_value(json!(self.promises)).expect("`options` has the keys and values of `with`");
        let create = Step::Create(Create::new(&self.profile.groups, &self.first, with));
        [create, Step::SETTLE].into_iter().chain(self.steps.iter().cloned()).collect()
    }

    /// A value for the promise that bears on the operation, or `None` for the profile's own. Once used, it is fixed.
    pub fn promise(&self, operation: Operation, random: &mut Rng) -> Option<String> {
        let key = operation.policy()?;
        let others = json!(self.profile.options)[key].as_object()?.keys().cloned().map(Some).collect::<Vec<_>>();
        self.promises.get(key).cloned().or_else(|| random.choice([vec![None], others].concat()))?
    }

    /// Fixes a promise, and with it each other one that the same field of the resource decides.
    fn rely_on(&mut self, key: &str, value: Option<&str>) {
        let options = json!(self.profile.options);
        let patches = |key: &str| options[key].as_object().into_iter().flatten();
        self.promises.insert(key.to_owned(), value.map(str::to_owned));
        for other in options.as_object().into_iter().flat_map(|options| options.keys()) {
            let mut twins = patches(other).filter(|(_, patch)| patches(key).any(|(_, ours)| ours == *patch)).peekable();
            if twins.peek().is_some() {
                let chosen = twins.find(|(_, patch)| value.is_some_and(|value| options[key][value] == **patch));
                self.promises.entry(other.clone()).or_insert(chosen.map(|(value, _)| value.clone()));
            }
        }
    }

    pub fn push(&mut self, step: Step) {
        self.steps.push(step);
    }

    /// Starts the background writer, unless it runs.
    pub fn keep_writing(&mut self) {
        let runs = self.steps.iter().any(|step| matches!(step, Step::KeepWriting(_)));
        if self.profile.probes.write.is_some() && !self.steps.is_empty() && !runs {
            self.steps.insert(self.steps.len() - 1, Step::KeepWriting(Empty {}));
        }
    }

    /// Whether it has so many members that a further scenario would cost more than a new sequence.
    pub fn is_large(&self) -> bool {
        self.sizes.iter().sum::<u32>()
            >= MOST_EXTRA_MEMBERS + self.profile.groups.iter().map(|group| group.starting_size()).sum::<u32>()
    }

    /// Adds the scenario, or returns `None` if the sizes leave no room for it.
    pub fn with(&self, scenario: &Scenario, random: &mut Rng) -> Option<Self> {
        let mut next = self.clone();
        scenario.operation.policy().into_iter().for_each(|key| next.rely_on(key, scenario.promise.as_deref()));
        next.scenarios.push((scenario.clone(), Self::PREAMBLE + self.steps.len()));
        let group = next.prepare(scenario, random)?;
        ScenarioSteps { sequence: &mut next, scenario, group, random }.push_all()?;
        Some(next)
    }

    fn is_follower(&self, group: usize) -> bool {
        self.profile.groups[group].role == Some(Role::Follower)
    }

    fn total(&self, followers: bool) -> u32 {
        (0..self.sizes.len()).filter(|&group| self.is_follower(group) == followers).map(|group| self.sizes[group]).sum()
    }

    /// The valid size nearest to `wanted`.
    fn fit(&self, group: usize, wanted: u32) -> Option<u32> {
        let spec = &self.profile.groups[group];
        let size = u32::try_from(spec.fit(wanted.into(), self.sizes[group])).ok()?;
        spec.allows(size).then_some(size)
    }

    fn scale(&mut self, group: usize, to: u32, template: bool) {
        self.written &= to <= self.sizes[group];
        self.sizes[group] = to;
        self.push(Step::Scale(Scale { template, ..Scale::to(&self.profile.groups[group].name, to) }));
    }

    /// Brings a group to at least this size.
    fn grow_to(&mut self, group: usize, fewest: u32) -> Option<()> {
        if self.sizes[group] < fewest {
            let size = self.fit(group, fewest)?;
            if self.steps.is_empty() {
                (self.first[group], self.sizes[group]) = (size, size);
            } else {
                self.scale(group, size, false);
                self.push(Step::SETTLE);
            }
        }
        Some(())
    }

    /// Chooses the group to act on, and gives the resource the members and the keys that the scenario needs.
    fn prepare(&mut self, scenario: &Scenario, random: &mut Rng) -> Option<usize> {
        let (operation, groups) = (scenario.operation, 0..self.sizes.len());
        let needs_redundancy = matches!(operation, Operation::DeleteVolume | Operation::Drain)
            || (operation == Operation::Nothing && scenario.faults.iter().any(|it| it.may_block()));
        let weight = |group: usize| match (self.is_follower(group), group) {
            (true, _) if operation == Operation::GrowPastOthers => 12,
            (false, _) if operation == Operation::Shrink && self.sizes[group] > self.profile.groups[group].min => 12,
            (true, _) => usize::from(!needs_redundancy),
            (false, 0) => 3,
            (false, _) => 1,
        };
        let group = weighted(random, groups.clone().map(|group| (group, weight(group))))?;
        let Group { min, step, .. } = self.profile.groups[group];
        match operation {
            _ if scenario.has(Fault::LargeGroup) => self.grow_to(group, LARGE_GROUP + random.u32(..2))?,
            Operation::Shrink | Operation::ScaleAndRollout if self.sizes[group] == min => {
                self.grow_to(group, min + step * random.u32(..=2).max(1))?
            }
            Operation::BrokenTemplate => self.grow_to(group, 2)?,
            Operation::Grow | Operation::GrowPastOthers if scenario.faults.is_empty() => {}
            _ => self.grow_to(group, 1)?,
        }
        match groups.clone().find(|&group| self.is_follower(group)) {
            _ if !needs_redundancy => {}
            Some(followers) => self.grow_to(followers, self.total(false))?,
            None => self.grow_to(group, self.sizes[group] + 3u32.saturating_sub(self.total(false)))?,
        }
        // Keys cost a reading of every member at each `settle`, so there are none until something could lose them.
        let harmless = matches!(
            operation,
            Operation::Nothing | Operation::Grow | Operation::GrowPastOthers | Operation::Metadata | Operation::Storage
        );
        let risky = !harmless || scenario.follow_up.is_some() || scenario.faults.iter().any(|it| it.is_pod_fault());
        if risky && !self.written && self.profile.probes.write.is_some() {
            self.written = true;
            self.push(Step::Write(self.sizes.iter().sum::<u32>().max(3).try_into().ok()?));
        }
        Some(group)
    }
}

/// Adds the steps of one scenario to a sequence. The order of its random draws decides what a seed gives.
struct ScenarioSteps<'a, 'b> {
    sequence: &'a mut Sequence<'b>,
    scenario: &'a Scenario,
    group: usize,
    random: &'a mut Rng,
}

impl ScenarioSteps<'_, '_> {
    fn push_all(mut self) -> Option<()> {
        let (scenario, before) = (self.scenario, self.sequence.sizes[self.group]);
        let watched = match scenario.operation {
            Operation::Storage => "persistentvolumeclaims",
            Operation::Metadata => "resource",
            Operation::DeleteChildren | Operation::Orphan | Operation::Recreate => "children",
            _ => self.pick(&["children", "children", "pods", "resource"]),
        };
        // A deletion takes few requests and few events, so these mostly wait for the creation that follows.
        // A stop and its resume are two edits, and share them evenly.
        let waits = match scenario.operation {
            Operation::Recreate => self.random.u8(..4) > 0,
            Operation::Stop => self.random.bool(),
            _ => false,
        };
        let can_wait = |fault: &Fault| matches!(fault, Fault::Request(_) | Fault::FailedRead | Fault::WatchDelay);
        let (late, early): (Vec<Fault>, _) = scenario.faults.iter().partition(|fault| waits && can_wait(fault));
        let edit = if scenario.operation == Operation::Field { Some(self.set_field()?) } else { None };
        early.into_iter().for_each(|fault| self.fault(fault, watched));
        self.push(edit);
        self.operation(scenario.operation)?;
        if let Some(follow_up) = scenario.follow_up {
            self.wait_for_progress();
            match follow_up {
                FollowUp::Undo => self.sequence.scale(self.group, before, false),
                FollowUp::Then(operation) => {
                    if self.random.u8(..4) == 0 {
                        self.group = self.random.usize(..self.sequence.sizes.len());
                    }
                    self.operation(operation)?;
                }
            }
        }
        self.settle(watched);
        if scenario.operation == Operation::Stop {
            late.iter().for_each(|fault| self.fault(*fault, watched));
            self.push([Step::Change(NamedChange::Resume), Step::SETTLE]);
        }
        if scenario.operation == Operation::Recreate || scenario.follow_up == Some(FollowUp::Then(Operation::Recreate))
        {
            late.into_iter().for_each(|fault| self.fault(fault, watched));
            let keep_volumes = scenario.promise.as_deref() != Some("delete") && self.random.u8(..3) == 0;
            self.sequence.written &= keep_volumes;
            self.push([Step::Recreate(case::Recreate { keep_volumes, ..Default::default() }), Step::SETTLE]);
        }
        for fault in &scenario.faults {
            match fault {
                Fault::StaleCache => self.push([Step::Operator(OperatorAction::RestartStale), Step::HOLD]),
                Fault::BrokenNeighbour => self.push([Step::Neighbour(Neighbour::Delete)]),
                Fault::NewPodsCrash if scenario.follow_up == Some(FollowUp::Undo) => {}
                Fault::SlowStop | Fault::WatchDelay => {}
                _ => continue,
            }
            self.push([Step::HEAL, Step::SETTLE]);
        }
        Some(())
    }

    fn push(&mut self, steps: impl IntoIterator<Item = Step>) {
        self.sequence.steps.extend(steps);
    }

    /// Gives a field a value, undisturbed, and returns the step that changes or removes it. That the value must then go
    /// can be judged with no second resource.
    fn set_field(&mut self) -> Option<Step> {
        let candidate = self.random.choice(self.sequence.fields)?;
        self.push([Step::Set(candidate.setting(&candidate.values[0])), Step::SETTLE]);
        Some(Step::Set(candidate.setting(if self.random.bool() { &candidate.original } else { &candidate.values[1] })))
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn name(&self) -> String {
        self.sequence.profile.groups[self.group].name.clone()
    }

    fn fault(&mut self, fault: Fault, watched: &str) {
        let (name, operation) = (self.name(), self.scenario.operation);
        // The member that matters to a scale-down is the one that leaves.
        let odds = if operation == Operation::Shrink { 3 } else { 1 };
        let last = operation != Operation::Nothing && self.random.u8(..4) < odds;
        let which = if last { Which::Last } else { Which::Leader };
        let on_one_pod = |fault| Step::OnPods(OnPods { which, ..OnPods::new(&name, fault) });
        let step = match fault {
            Fault::LargeGroup | Fault::StaleCache => return,
            Fault::Crash => on_one_pod(PodFault::Crash),
            Fault::Unready => on_one_pod(PodFault::Unready),
            Fault::Vanish => on_one_pod(PodFault::Vanish),
            Fault::Partition => {
                let from = self.pick(&[&[Party::Peers][..], &[Party::Operator], &Party::all()]).to_vec();
                Step::Partition(Partition { which, from, ..Partition::new(&name) })
            }
            Fault::SlowStop => Step::OnPods(OnPods::new("all", PodFault::StopSlowly)),
            Fault::NewPodsCrash => Step::OnPods(OnPods::new("new", PodFault::Crash)),
            Fault::Disowned => Step::Disown(name),
            Fault::BrokenNeighbour => return self.push([Neighbour::Create, Neighbour::Break].map(Step::Neighbour)),
            Fault::OperatorStopped => Step::Operator(OperatorAction::Stop),
            Fault::Request(fault) => self.request(fault, Verb::Write),
            Fault::FailedRead => self.request(RequestFault::Error, Verb::Read),
            Fault::WatchDelay => Step::OnWatch(OnWatch { by: LAG, ..OnWatch::new(watched, WatchFault::Delay) }),
            Fault::WatchCut => Step::OnWatch(OnWatch::new(watched, WatchFault::Cut)),
        };
        self.push([step]);
    }

    fn request(&mut self, fault: RequestFault, verb: Verb) -> Step {
        let (verb, resource, earlier) = match &self.scenario.target_request {
            Some((verb, resource)) => (*verb, Some(resource.clone()), 0),
            None if fault == RequestFault::Stall => (verb, None, 0),
            None => (verb, None, self.random.u32(1..=4) - 1),
        };
        let nth = NonZeroU32::MIN.saturating_add(earlier);
        Step::OnRequest(OnRequest { fault, verb, resource, name: None, nth, if_sent: true })
    }

    fn operation(&mut self, operation: Operation) -> Option<()> {
        use Operation::*;
        let name = self.name();
        let step = match operation {
            Nothing | Field => return Some(()),
            Grow | GrowPastOthers | Shrink | ScaleAndRollout => return self.resize(operation),
            Template => Step::Change(NamedChange::Template),
            BrokenTemplate => Step::Change(NamedChange::BrokenTemplate),
            Metadata => Step::Change(NamedChange::Metadata),
            Storage => Step::Change(NamedChange::Storage),
            Stop => Step::Change(NamedChange::Stop),
            DeleteWorkload | Orphan | DeletePod if self.sequence.sizes[self.group] == 0 => return None,
            DeleteWorkload => Step::Delete(Delete::Workload(name)),
            Orphan => Step::Delete(Delete::Orphan(name)),
            DeletePod => Step::Delete(Delete::Pod(name)),
            DeletePods => Step::Delete(Delete::Pods(self.pick(&[HowMany::Most, HowMany::All, HowMany::All]))),
            DeleteVolume => Step::Delete(Delete::Volume(name)),
            Drain => Step::Drain(Empty {}),
            Drift => {
                Step::Drift(self.pick(&[profile::Drift::Replicas, profile::Drift::Image, profile::Drift::Selector]))
            }
            DeleteChildren => Step::Delete(Delete::Children),
            Recreate => Step::Delete(Delete::Resource(match self.scenario {
                // Only a resource that waits for its pods can notice how long they take.
                scenario if scenario.has(Fault::SlowStop) => Propagation::Foreground,
                // In the foreground it might still be there when the operator returns.
                scenario if scenario.has(Fault::OperatorStopped) => Propagation::Background,
                _ => self.pick(&[Propagation::Background, Propagation::Foreground]),
            })),
        };
        self.push([step]);
        Some(())
    }

    fn resize(&mut self, operation: Operation) -> Option<()> {
        let (sequence, group) = (&mut *self.sequence, self.group);
        let (Group { min, step, .. }, size) = (&sequence.profile.groups[group], sequence.sizes[group]);
        let wanted = match operation {
            Operation::GrowPastOthers if sequence.sizes.len() == 1 => LARGE_GROUP,
            Operation::GrowPastOthers => sequence.sizes.iter().sum::<u32>() - size + 1,
            Operation::Grow => size + step * self.random.u32(..=2).max(1),
            Operation::ScaleAndRollout if self.random.bool() => size + step,
            _ if size < LARGE_GROUP && self.random.bool() => *min,
            _ => size.checked_sub(step * self.random.u32(1..=1 + size / LARGE_GROUP))?,
        };
        let to = sequence.fit(group, wanted).filter(|to| *to != size)?;
        sequence.scale(group, to, operation == Operation::ScaleAndRollout);
        Some(())
    }

    /// Waits for the event at which the follow-up begins.
    fn wait_for_progress(&mut self) {
        let (scenario, wait) = (self.scenario, |event| Some(Step::WaitFor(event)));
        self.push(match scenario.operation {
            _ if scenario.has(Fault::OperatorStopped) => None,
            _ if scenario.has(Fault::Request(RequestFault::Stall)) => wait(WaitFor::Fault),
            _ if scenario.faults.iter().any(|fault| fault.may_block()) => Some(Step::HOLD),
            Operation::Grow | Operation::GrowPastOthers | Operation::Template => wait(WaitFor::NewPod),
            Operation::Shrink => wait(WaitFor::RemovedPodsGone),
            Operation::Storage => wait(WaitFor::VolumesGrown),
            _ => None,
        });
    }

    /// Gives the operator its time under the faults, ends those under which nothing can settle, and settles.
    fn settle(&mut self, watched: &str) {
        let scenario = self.scenario;
        self.push(scenario.has(Fault::OperatorStopped).then_some(Step::Operator(OperatorAction::Start)));
        let crashing = scenario.has(Fault::NewPodsCrash) && scenario.follow_up != Some(FollowUp::Undo);
        self.push((crashing && scenario.follow_up.is_none()).then_some(Step::WaitFor(WaitFor::NewPod)));
        let blocked = crashing || scenario.faults.iter().any(|fault| fault.may_block());
        let down = matches!(scenario.faults[..], [Fault::Crash | Fault::Vanish]) && scenario.follow_up.is_none();
        self.push(match scenario.operation {
            Operation::Nothing if scenario.faults.is_empty() => vec![HOLD_TWICE],
            Operation::Nothing if down => vec![Step::WaitFor(WaitFor::Failover)],
            Operation::Storage if down && scenario.has(Fault::Crash) => vec![Step::WaitFor(WaitFor::VolumesGrown)],
            Operation::BrokenTemplate => {
                vec![Step::WaitFor(WaitFor::NewPod), HOLD_TWICE, Step::Change(NamedChange::Revert)]
            }
            Operation::Metadata if !blocked => vec![Step::HOLD, Step::Change(NamedChange::NoMetadata)],
            Operation::Nothing => vec![Step::HOLD],
            _ => Vec::from_iter(blocked.then_some(Step::HOLD)),
        });
        if scenario.has(Fault::WatchCut) && self.random.bool() {
            self.push([Step::OnWatch(OnWatch::new(watched, WatchFault::Expire)), HOLD_TWICE]);
        }
        self.push((blocked || scenario.has(Fault::Request(RequestFault::Stall))).then_some(Step::HEAL));
        self.push([Step::SETTLE]);
    }
}
