//! Chooses the next sequence: by chance, with a leaning to what is untried or has made the operator do something new.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::behaviour::conduct;
use super::cause::Cause;
use super::episode::{Episode, Hazard};
use super::file::Head;
use super::sequence::Sequence;
use super::{Planner, digest, fair};
use crate::case::{Case, RequestFault, Verb};
use crate::history::History;
use crate::profile::Profile;

/// So many sequences come from the seed alone, whatever the operator does.
pub const SEEDED: u64 = 8;
/// Creating a resource costs about as much as two episodes, but a long sequence overruns the budget by more.
const EPISODES: usize = 6;
/// Each episode is the most promising of this many.
const RIVALS: usize = 400;

/// What the search has learnt.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Guide {
    pub behaviours: BTreeSet<u64>,
    kinds: BTreeMap<String, Tries>,
    /// For each deed, the writes that the operator has been seen to answer it with.
    writes: BTreeMap<String, BTreeSet<(Verb, String)>>,
}

/// The episodes of one kind.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
struct Tries {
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
    pub episodes: Vec<(Episode, usize)>,
}

/// What sequences are made from.
pub struct Means<'a> {
    pub profile: &'a Profile,
    pub plan: Planner<'a>,
    pub seed: u64,
    /// False leaves everything to chance, for comparison.
    pub guided: bool,
}

impl Guide {
    /// Sequence `number`, in which nothing would show one of the `known` causes again. `None` if nothing is left to try.
    pub fn propose(&mut self, means: &Means<'_>, number: u64, known: &[Cause]) -> Option<Proposal> {
        let random = &mut Rng::with_seed(digest(&format!("{} {number}", means.seed)));
        let (learnt, known) = if number < SEEDED { (false, &[][..]) } else { (means.guided, known) };
        let head = Head::generated(number);
        let accept = |sequence: &Sequence<'_>| {
            let case = head.case(&sequence.steps())?;
            let script = (means.plan)(&case).filter(|script| fair::objections(script).is_empty())?;
            let outline = Cause::outline(&case, &script, usize::MAX);
            known.iter().all(|cause| !outline.includes(cause)).then_some(case)
        };
        let (mut sequence, mut case) = (Sequence::new(means.profile), None);
        for _ in 0..EPISODES {
            let mut rivals: Vec<_> = (0..RIVALS).map(|_| self.draw(&sequence, learnt, random)).collect();
            if means.guided {
                let luck = random.u64(..);
                rivals.sort_by_cached_key(|episode| Reverse((self.promise(episode, learnt, luck) * 1e6) as u64));
            }
            rivals.dedup_by_key(|episode| episode.kind());
            let writer = random.u8(..16) == 0;
            let Some((accepted, longer)) = rivals.iter().find_map(|episode| {
                let mut longer = sequence.clone();
                writer.then(|| longer.keep_writing());
                let accepted = longer.with(episode, random).and_then(|longer| Some((accept(&longer)?, longer)));
                // What does not even fit a new resource is not worth planning again and again.
                if accepted.is_some() || case.is_none() {
                    self.kinds.entry(episode.kind()).or_default().proposed += 1;
                }
                accepted
            }) else {
                break;
            };
            (sequence, case) = (longer, Some(accepted));
            if sequence.is_crowded() {
                break;
            }
        }
        if random.u8(..6) == 0 && !sequence.is_crowded() {
            sequence.push(json!("compareFresh"));
            case = case.map(|plain| accept(&sequence).unwrap_or(plain));
        }
        Some(Proposal { case: case?, episodes: sequence.episodes })
    }

    fn draw(&self, sequence: &Sequence<'_>, learnt: bool, random: &mut Rng) -> Episode {
        let mut episode = Episode::draw(random);
        episode.promise = sequence.promise(episode.deed, random);
        let aims = matches!(episode.hazards[..], [Hazard::Request(fault)] if fault != RequestFault::Stall);
        if learnt && aims && episode.sequel.is_none() && random.u8(..4) > 0 {
            episode.aim = self.writes.get(&format!("{:?}", episode.deed)).and_then(|it| random.choice(it)).cloned();
        }
        episode
    }

    /// How likely the episode is to show something new. `luck` may double that, by another factor for each kind.
    fn promise(&self, episode: &Episode, learnt: bool, luck: u64) -> f64 {
        let Tries { proposed, unreached, new } = self.kinds.get(&episode.kind()).copied().unwrap_or_default();
        let (tried, new) = if learnt { (proposed.saturating_sub(unreached), new) } else { (proposed, 0) };
        let luck = 1.0 + Rng::with_seed(luck ^ digest(&episode.kind())).f64();
        episode.weight() * luck * f64::from(1 + new) / f64::from(1 + tried).powi(3)
    }

    /// Takes note of what came of these episodes.
    pub fn learn(&mut self, episodes: &[(Episode, usize)], history: Option<&History>) {
        let mut steps = history.map(conduct).unwrap_or_default().into_iter().enumerate().peekable();
        let ends = episodes.iter().skip(1).map(|(_, first)| *first).chain([usize::MAX]);
        for ((episode, first), end) in episodes.iter().zip(ends) {
            let (known, mut began) = (self.behaviours.len(), false);
            while let Some((index, step)) = steps.next_if(|(index, _)| *index < end) {
                self.behaviours.extend(step.behaviours);
                began |= index >= *first;
                let writes = step.writes.into_iter().filter(|_| began && episode.sequel.is_none());
                self.writes.entry(format!("{:?}", episode.deed)).or_default().extend(writes);
            }
            let tries = self.kinds.entry(episode.kind()).or_default();
            // The first may itself be why the resource did not settle.
            tries.unreached += u32::from(!began && *first > episodes[0].1);
            tries.new += u32::from(began && self.behaviours.len() > known);
        }
    }
}
