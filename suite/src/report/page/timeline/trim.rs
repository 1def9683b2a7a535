//! Fits a scan into a page: the evidence in full, then whatever is nearest to it.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::chart::{Chart, Lane, Mark, Omitted, ReadyCount, Role, Shape, clip};
use super::scan::{DraftMark, Scan};
use super::{diff, wording};

/// Evidence and steps are kept beyond all of these.
pub const MOST_MARKS: usize = 2000;
pub const MOST_LANES: usize = 300;
/// Bytes of notes and changed fields.
const DETAIL_ROOM: usize = 400 << 10;

/// How much one mark shows: lines, and characters in each.
const ORDINARY: (usize, usize) = (30, 200);
const CITED: (usize, usize) = (200, 2000);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// Evidence, a step, or how the case ended.
    Essential,
    /// The creation or deletion of an object that the evidence concerns.
    Frame,
    /// A change of state.
    Major,
    Minor,
}

/// A chart with only its groups, lanes and marks.
pub fn trim(scan: Scan, evidence: &HashSet<usize>) -> Chart {
    let Scan { lanes, drafts, mut groups, .. } = scan;
    let (mut cut, mut room) = (Omitted::default(), DETAIL_ROOM);
    let (mut kept, mut used) = (HashMap::new(), BTreeSet::new());
    for (rank, index) in ranked(&lanes, &drafts, evidence) {
        let draft = &drafts[index];
        let fits = kept.len() < MOST_MARKS && (used.len() < MOST_LANES || used.contains(&draft.mark.lane));
        if !fits && rank != Rank::Essential {
            continue;
        }
        let mark = if room > 0 || rank == Rank::Essential {
            detailed(draft, if evidence.contains(&draft.mark.entry) { CITED } else { ORDINARY })
        } else {
            cut.details += 1;
            let says = if draft.mark.says.is_empty() { "changed".into() } else { clip(&draft.mark.says, ORDINARY.1) };
            Mark { says, notes: vec!["Its details are left out, to keep the page small.".into()], ..draft.mark.clone() }
        };
        room = room.saturating_sub(serde_json::to_vec(&(&mark.notes, &mark.changes)).map_or(0, |json| json.len()));
        used.insert(mark.lane);
        kept.insert(index, mark);
    }
    cut.events = drafts.len() - kept.len();
    cut.lanes = drafts.iter().map(|draft| draft.mark.lane).collect::<HashSet<_>>().len() - used.len();

    let places: HashMap<_, _> = used.iter().enumerate().map(|(place, &lane)| (lane, place)).collect();
    let mut marks: Vec<Mark> = vec![];
    // For each lane: its last kept mark, and a change of state that was cut since.
    let (mut last, mut missed) = (HashMap::<usize, usize>::new(), HashMap::new());
    for (index, DraftMark { mark: whole, .. }) in drafts.iter().enumerate() {
        if let Some(mark) = kept.remove(&index) {
            last.insert(whole.lane, marks.len());
            let missed = missed.remove(&whole.lane);
            marks.push(Mark { lane: places[&whole.lane], bar: mark.bar.clone().or(missed), ..mark });
        } else if let Some(bar) = &whole.bar {
            missed.insert(whole.lane, bar.clone());
            last.get(&whole.lane).into_iter().for_each(|&before| marks[before].torn = true);
        }
    }
    let lane = |&index: &usize| {
        let (lane, place): (&Lane, _) = (&lanes[index], |lane: &usize| places.get(lane).copied());
        Lane {
            owner: lane.owner.as_ref().and_then(place),
            mounts: lane.mounts.iter().filter_map(place).collect(),
            ..lane.clone()
        }
    };
    groups.iter_mut().for_each(|group| group.tallies = sampled(&group.tallies, &marks));
    Chart { groups, lanes: used.iter().map(lane).collect(), marks, cut, ..Chart::default() }
}

/// The drafts' positions, from the most relevant to the least. Without evidence, the end of the case comes first.
fn ranked(lanes: &[Lane], drafts: &[DraftMark], evidence: &HashSet<usize>) -> Vec<(Rank, usize)> {
    let cited: Vec<_> = (0..drafts.len()).filter(|&index| evidence.contains(&drafts[index].mark.entry)).collect();
    let concerned = cited.iter().map(|&index| drafts[index].mark.lane);
    let concerned: HashSet<_> = concerned.flat_map(|lane| lanes[lane].mounts.iter().copied().chain([lane])).collect();
    let ending = drafts.iter().rposition(|draft| lanes[draft.mark.lane].role == Role::Case);
    let key = |(index, DraftMark { mark, .. }): (usize, &DraftMark)| {
        let rank = match mark.shape {
            _ if evidence.contains(&mark.entry) || mark.step.is_some() || Some(index) == ending => Rank::Essential,
            Shape::Born | Shape::Gone if concerned.contains(&mark.lane) => Rank::Frame,
            Shape::Minor => Rank::Minor,
            _ => Rank::Major,
        };
        let after = cited.partition_point(|&other| other < index);
        let nearest = cited[after.saturating_sub(1)..].iter().take(2).map(|other| other.abs_diff(index)).min();
        (rank, nearest.unwrap_or(drafts.len() - index), index)
    };
    let mut keys: Vec<_> = drafts.iter().enumerate().map(key).collect();
    keys.sort_unstable();
    keys.into_iter().map(|(rank, _, index)| (rank, index)).collect()
}

fn detailed(draft: &DraftMark, (lines, width): (usize, usize)) -> Mark {
    let old = draft.old.as_ref().map(|old| old.value());
    // An object's end is no new object, even if no earlier version was seen.
    let new = draft.new.as_ref().filter(|_| old.is_some() || draft.mark.shape != Shape::Gone);
    let mut changes = new.map(|new| diff::changes(old.as_ref(), &new.value(), width)).unwrap_or_default();
    let says = if draft.mark.says.is_empty() { wording::first_change(&changes) } else { draft.mark.says.clone() };
    let mut notes: Vec<_> = draft.mark.notes.iter().take(lines).map(|note| clip(note, width)).collect();
    let more = changes.len().saturating_sub(lines) + draft.mark.notes.len().saturating_sub(lines);
    notes.extend((more > 0).then(|| format!("{} left out.", wording::count(more, "more line"))));
    changes.truncate(lines);
    Mark { says: clip(&says, width), notes, changes, ..draft.mark.clone() }
}

/// The tallies that hold at one of these marks.
fn sampled(tallies: &[ReadyCount], marks: &[Mark]) -> Vec<ReadyCount> {
    let mut sampled: Vec<_> = (marks.iter())
        .filter_map(|mark| Some((tallies[..tallies.partition_point(|count| count.entry <= mark.entry)].last()?, mark)))
        .map(|(count, mark)| ReadyCount { entry: mark.entry, ..*count })
        .collect();
    sampled.dedup_by_key(|count| (count.ready, count.wanted));
    sampled
}
