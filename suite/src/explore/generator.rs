//! Chooses the next sequence: at random, but preferring what is untried or has made the operator do something new.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::behaviour::activity;
use super::cause::Cause;
use super::scenario::{Fault, Scenario};
use super::sequence::Sequence;
use super::{Planner, digest, false_alarms};
use crate::case::{Case, Empty, RequestFault, Step, Verb};
use crate::fields::Candidate;
use crate::history::History;
use crate::profile::Profile;

/// So many sequences come from the seed alone, whatever the operator does.
pub const SEEDED: u64 = 8;
/// Creating a resource costs about as much as two scenarios, but a long sequence overruns the budget by more.
const SCENARIOS: usize = 6;
/// Each scenario is the most promising of this many.
const CANDIDATES: usize = 400;

/// What the search has learnt.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Generator {
    pub behaviours: BTreeSet<u64>,
    kinds: BTreeMap<String, Attempts>,
    /// For each operation, the writes that the operator has been seen to answer it with.
    writes: BTreeMap<String, BTreeSet<(Verb, String)>>,
}

/// The scenarios of one kind.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
struct Attempts {
    proposed: u32,
    /// Their sequence ended before them.
    unreached: u32,
    /// They showed a new behaviour.
    new: u32,
}

/// A sequence to run.
pub struct Proposal {
    pub case: Case,
    /// Each with the position of its first step.
    pub scenarios: Vec<(Scenario, usize)>,
}

/// What sequences are made from.
pub struct Inputs<'a> {
    pub profile: &'a Profile,
    pub fields: &'a [Candidate],
    pub plan: Planner<'a>,
    pub seed: u64,
    /// False leaves everything to chance, for comparison.
    pub guided: bool,
}

/// `None` if the steps are not those of a case.
pub fn numbered_case(number: u64, steps: Vec<Step>) -> Option<Case> {
    Case::generated(&format!("sequence-{number}"), "A correct operator passes these generated steps.", steps).ok()
}

impl Generator {
    /// Sequence `number`, in which nothing would show one of the `known` causes again. `None` if nothing is left to try.
    pub fn propose(&mut self, inputs: &Inputs<'_>, number: u64, known: &[Cause]) -> Option<Proposal> {
        let random = &mut Rng::with_seed(digest(&format!("{} {number}", inputs.seed)));
        let (learnt, known) = if number < SEEDED { (false, &[][..]) } else { (inputs.guided, known) };
        let accept = |sequence: &Sequence<'_>| {
            let case = numbered_case(number, sequence.steps())?;
            let script = (inputs.plan)(&case).filter(|script| false_alarms::risks(script).is_empty())?;
            let outline = Cause::outline(&case, &script, usize::MAX);
            known.iter().all(|cause| !outline.includes(cause)).then_some(case)
        };
        let (mut sequence, mut case) = (Sequence::new(inputs.profile, inputs.fields), None);
        for _ in 0..SCENARIOS {
            let mut candidates: Vec<_> = (0..CANDIDATES).map(|_| self.draw(&sequence, learnt, random)).collect();
            if inputs.guided {
                let jitter = random.u64(..);
                candidates.sort_by_cached_key(|scenario| Reverse((self.score(scenario, learnt, jitter) * 1e6) as u64));
            }
            candidates.dedup_by_key(|scenario| scenario.kind());
            let writer = random.u8(..16) == 0;
            let Some((accepted, longer)) = candidates.iter().find_map(|scenario| {
                let mut longer = sequence.clone();
                writer.then(|| longer.keep_writing());
                let accepted = longer.with(scenario, random).and_then(|longer| Some((accept(&longer)?, longer)));
                // What does not even fit a new resource is not worth planning again and again.
                if accepted.is_some() || case.is_none() {
                    self.kinds.entry(scenario.kind()).or_default().proposed += 1;
                }
                accepted
            }) else {
                break;
            };
            (sequence, case) = (longer, Some(accepted));
            if sequence.is_large() {
                break;
            }
        }
        if random.u8(..6) == 0 && !sequence.is_large() {
            sequence.push(Step::CompareFresh(Empty {}));
            case = case.map(|plain| accept(&sequence).unwrap_or(plain));
        }
        Some(Proposal { case: case?, scenarios: sequence.scenarios })
    }

    fn draw(&self, sequence: &Sequence<'_>, learnt: bool, random: &mut Rng) -> Scenario {
        let mut scenario = Scenario::draw(random);
        scenario.promise = sequence.promise(scenario.operation, random);
        let may_target = matches!(scenario.faults[..], [Fault::Request(fault)] if fault != RequestFault::Stall);
        if learnt && may_target && scenario.follow_up.is_none() && random.u8(..4) > 0 {
            scenario.target_request =
                self.writes.get(scenario.operation.key()).and_then(|it| random.choice(it)).cloned();
        }
        scenario
    }

    /// How likely the scenario is to show something new. `jitter` may double that, by another factor for each kind.
    fn score(&self, scenario: &Scenario, learnt: bool, jitter: u64) -> f64 {
        let Attempts { proposed, unreached, new } = self.kinds.get(&scenario.kind()).copied().unwrap_or_default();
        let (tried, new) = if learnt { (proposed.saturating_sub(unreached), new) } else { (proposed, 0) };
        let jitter = 1.0 + Rng::with_seed(jitter ^ digest(&scenario.kind())).f64();
        scenario.weight() * jitter * f64::from(1 + new) / f64::from(1 + tried).powi(3)
    }

    /// Takes note of what came of these scenarios.
    pub fn learn(&mut self, scenarios: &[(Scenario, usize)], history: Option<&History>) {
        let mut steps = history.map(activity).unwrap_or_default().into_iter().enumerate().peekable();
        let ends = scenarios.iter().skip(1).map(|(_, first)| *first).chain([usize::MAX]);
        for ((scenario, first), end) in scenarios.iter().zip(ends) {
            let (known, mut began) = (self.behaviours.len(), false);
            while let Some((index, step)) = steps.next_if(|(index, _)| *index < end) {
                self.behaviours.extend(step.behaviours);
                began |= index >= *first;
                let writes = step.writes.into_iter().filter(|_| began && scenario.follow_up.is_none());
                self.writes.entry(scenario.operation.key().into()).or_default().extend(writes);
            }
            let attempts = self.kinds.entry(scenario.kind()).or_default();
            // The first may itself be why the resource did not settle.
            attempts.unreached += u32::from(!began && *first > scenarios[0].1);
            attempts.new += u32::from(began && self.behaviours.len() > known);
        }
    }
}
