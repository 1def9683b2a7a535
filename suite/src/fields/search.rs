//! Decides which fields share a run, and what to run next to tell whose fault a failure is.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::trial::Shape;
use super::{Candidate, FieldResult, FieldRow, FieldTable, Rank, Trial};
use crate::checks::fields::{Fault, FieldEffects};
use crate::checks::{CheckId, Violation, masked};
use crate::profile::Field;

/// Runs go side by side and mostly wait, so a trial is split in more than two.
const PARTS: usize = 4;

/// What a trial showed.
#[derive(Default)]
pub struct Observation {
    pub effects: FieldEffects,
    /// That of a check other than those on fields, and whether the resource had been deleted and was not yet back.
    pub violation: Option<(Violation, bool)>,
    /// Why the trial tells nothing.
    pub trouble: Option<String>,
}

/// What to do with the record of a trial.
#[derive(Debug, PartialEq, Eq)]
pub enum Finding {
    None,
    Report,
    /// It is the finding for this cause, unless smaller trials show the failure too.
    Hold(String),
}

/// What fields that fail for one reason have in common: the check, and the objects or else the message.
type Cause = (CheckId, String);

pub struct Search {
    pub table: FieldTable,
    queue: Vec<Trial>,
    /// The places in which two resources of the same spec differ.
    chance: BTreeSet<String>,
    /// The name of the finding for each cause.
    findings: IndexMap<Cause, String>,
    /// The fields whose fault is being confirmed with another field, each with its message.
    waiting: IndexMap<Cause, Vec<(Candidate, String)>>,
    /// The smallest trial of several fields that showed each cause.
    held: IndexMap<Cause, (Trial, String)>,
    /// Recognised fields that had no effect, while nothing shows that their part of the spec is in use.
    dormant: Vec<Candidate>,
    /// Only what confirms a failure is still run.
    is_late: bool,
}

fn batch_size(rank: Rank) -> usize {
    match rank {
        Rank::Recognised | Rank::Optional | Rank::Setting => 16,
        Rank::Given | Rank::Text | Rank::Storage | Rank::Risky => PARTS,
    }
}

fn cause_of(fault: &Fault) -> Cause {
    let objects = Vec::from_iter(fault.objects.iter().cloned()).join(", ");
    (fault.check, if objects.is_empty() { fault.message.clone() } else { objects })
}

impl Search {
    pub fn new(candidates: Vec<Candidate>, rows: Vec<FieldRow>, chance: BTreeSet<String>) -> Self {
        let mut groups = IndexMap::<_, Vec<Candidate>>::new();
        for candidate in candidates {
            // Fields that are removed together must not lie below each other.
            let depth = if candidate.rank == Rank::Optional { candidate.field.keys().count() } else { 0 };
            let own = candidate.alone.then(|| candidate.field.clone());
            let with = serde_json::json!(candidate.with).to_string();
            groups.entry((candidate.rank, depth, own, with, candidate.fixed)).or_default().push(candidate);
        }
        let batches = |all: Vec<Candidate>| {
            let size = all.len().div_ceil(all.len().div_ceil(batch_size(all[0].rank)));
            Vec::from_iter(all.chunks(size).map(|batch| Trial::of(batch.to_vec())))
        };
        let queue = groups.into_values().flat_map(batches).collect();
        let (findings, waiting, held, dormant) = Default::default();
        Self { table: FieldTable(rows), queue, chance, findings, waiting, held, dormant, is_late: false }
    }

    /// From now on no further field is begun.
    pub fn end_budget(&mut self) {
        self.is_late = true;
    }

    /// How many trials are waiting for their turn.
    pub fn queued(&self) -> usize {
        self.queue.len()
    }

    pub fn next(&mut self) -> Option<Trial> {
        let is_urgent = |trial: &Trial| trial.confirms.is_some() || trial.shape != Shape::WHOLE;
        let due = self.queue.iter().enumerate().filter(|(_, trial)| is_urgent(trial) || !self.is_late);
        let (index, _) = due.min_by_key(|(_, trial)| (!is_urgent(trial), trial.candidates[0].rank))?;
        Some(self.queue.remove(index))
    }

    /// A failure stands, whatever another trial of that field shows. So does a result, if a later trial gives none.
    fn note(&mut self, candidate: &Candidate, row: FieldRow) {
        let rows = &mut self.table.0;
        if candidate.rank == Rank::Optional && row.result != FieldResult::Failed {
            return;
        }
        match rows.iter_mut().find(|it| it.field == row.field) {
            Some(old) if old.result == FieldResult::Failed => {}
            Some(old) if row.result == FieldResult::NotTried && old.result != FieldResult::NotTried => {}
            Some(old) => *old = row,
            None => rows.insert(rows.partition_point(|it| it.field.to_string() < row.field.to_string()), row),
        }
    }

    fn give(&mut self, candidate: &Candidate, result: FieldResult, detail: &str) {
        self.note(candidate, FieldRow::new(&candidate.field, result, detail));
    }

    fn fail(&mut self, candidate: &Candidate, finding: &str, message: &str) {
        let message =
            if candidate.rank == Rank::Optional { format!("without it: {message}") } else { message.to_owned() };
        let row =
            FieldRow { finding: Some(finding.into()), ..FieldRow::new(&candidate.field, FieldResult::Failed, message) };
        self.note(candidate, row);
    }

    fn again(&mut self, candidates: Vec<Candidate>) {
        for candidate in &candidates {
            self.give(
                candidate,
                FieldResult::NotTried,
                "the run ended before its effect was told from that of other fields",
            );
        }
        self.queue.extend((!candidates.is_empty()).then(|| Trial::of(candidates)));
    }

    fn split(&mut self, candidates: &[Candidate]) {
        candidates.chunks(candidates.len().div_ceil(PARTS).max(1)).for_each(|part| self.again(part.to_vec()));
    }

    /// Notes the failure of the trial's fields. It is a new finding unless its cause has one.
    fn found(&mut self, trial: &Trial, cause: Cause, message: &str) -> Finding {
        let is_new = !self.findings.contains_key(&cause);
        let name = self.findings.entry(cause).or_insert_with(|| trial.name()).clone();
        trial.candidates.iter().for_each(|candidate| self.fail(candidate, &name, message));
        if is_new { Finding::Report } else { Finding::None }
    }

    pub fn take(&mut self, trial: &Trial, observation: &Observation) -> Finding {
        let finding = match &trial.candidates[..] {
            [candidate] => self.take_one(trial, candidate, observation),
            _ => self.take_many(trial, observation),
        };
        if let Some(cause) = &trial.confirms {
            let (waiting, name) =
                (self.waiting.shift_remove(cause).unwrap_or_default(), self.findings.get(cause).cloned());
            match name {
                Some(name) => waiting.iter().for_each(|(candidate, message)| self.fail(candidate, &name, message)),
                None => waiting.into_iter().for_each(|(candidate, _)| self.again(vec![candidate])),
            }
        }
        self.wake();
        finding
    }

    fn take_one(&mut self, trial: &Trial, candidate: &Candidate, observation: &Observation) -> Finding {
        let Observation { effects, violation, trouble } = observation;
        if let Some((violation, _)) = violation {
            return self.found(trial, cause_in(violation), &violation.message);
        } else if let Some(fault) = effects.faults.first() {
            let confirmed = trial.confirms.clone().filter(|(check, _)| *check == fault.check);
            return self.found(trial, confirmed.unwrap_or(cause_of(fault)), &fault.message);
        }
        let fresh_only = self.only_when_fresh(effects);
        let changed = if candidate.with.is_empty() { &effects.unexplained } else { &effects.between_values };
        let place = effects.seen.get(&candidate.field).or(changed.first());
        let place = place.or(fresh_only.filter(|_| candidate.fixed && candidate.with.is_empty()));
        match (trouble, &effects.refusal, &effects.unsettled, place) {
            (Some(why), ..) => self.give(candidate, FieldResult::NotTried, why),
            (_, Some(refusal), ..) => self.give(candidate, FieldResult::Refused, refusal),
            (.., Some(why), Some(_)) if effects.seen.contains_key(&candidate.field) => {
                self.give(candidate, FieldResult::Applied, &format!("the value breaks the application: {why}"));
            }
            (.., Some(why), _) => {
                let why =
                    format!("the resource does not settle with the value ({why}); give another under `fields.values`");
                self.give(candidate, FieldResult::NotTried, &why);
            }
            _ if trial.confirms.is_some() => self.again(vec![candidate.clone()]),
            _ if fresh_only.is_some()
                && trial.shape == Shape::WHOLE
                && !candidate.fixed
                && !effects.seen.contains_key(&candidate.field) =>
            {
                self.queue.push(Trial { shape: Shape::TWICE, ..trial.clone() });
            }
            (.., Some(place)) => self.give(candidate, FieldResult::Applied, place),
            (.., None) => self.no_effect(candidate, trial.shape.expects_effect),
        }
        Finding::None
    }

    fn only_when_fresh<'a>(&self, effects: &'a FieldEffects) -> Option<&'a String> {
        effects.only_when_fresh.difference(&self.chance).next().and_then(|place| effects.only_when_fresh.get(place))
    }

    fn no_effect(&mut self, candidate: &Candidate, was_expected: bool) {
        self.give(candidate, FieldResult::NoEffectSeen, "");
        self.dormant.extend((candidate.promises_effect && !was_expected).then(|| candidate.clone()));
    }

    /// Holds a recognised field to its name, once its part of the spec is known to be in use.
    fn wake(&mut self) {
        let parent = |field: &Field| field.ancestors().next();
        let rows = &self.table.0;
        let works = |row: &&FieldRow| row.result == FieldResult::Applied;
        let is_in_use = |it: &mut Candidate| {
            it.is_in_use || rows.iter().filter(works).any(|row| parent(&row.field) == parent(&it.field))
        };
        let due = self.dormant.extract_if(.., is_in_use);
        self.queue.extend(due.map(|candidate| Trial { shape: Shape::UNREAD, ..Trial::of(vec![candidate]) }));
    }

    fn take_many(&mut self, trial: &Trial, observation: &Observation) -> Finding {
        let Observation { effects, violation, trouble } = observation;
        if let Some((violation, is_deleted)) = violation {
            let cause = cause_in(violation);
            // By the deletion every value has been taken back, so no field is to blame.
            if *is_deleted {
                return self.found(trial, cause, &violation.message);
            }
            self.split(&trial.candidates);
            self.held.insert(cause.clone(), (trial.clone(), violation.message.clone()));
            return Finding::Hold(format!("{cause:?}"));
        }
        let is_for_all = |fault: &Fault| trial.candidates.iter().all(|it| Some(&it.field) != fault.field.as_ref());
        if trouble.is_some()
            || effects.refusal.is_some()
            || effects.unsettled.is_some()
            || effects.faults.iter().any(is_for_all)
        {
            self.split(&trial.candidates);
            return Finding::None;
        }
        let (mut blocked, mut masked, mut unseen) = (vec![], vec![], vec![]);
        let blocks =
            effects.faults.iter().filter(|fault| fault.blocked && fault.check == CheckId::EditApplied).count() > 1;
        for candidate in &trial.candidates {
            let own = effects.faults.iter().filter(|fault| fault.field.as_ref() == Some(&candidate.field));
            match (own.min_by_key(|fault| fault.step), effects.seen.get(&candidate.field)) {
                (Some(fault), _) if fault.blocked && blocks => blocked.push(candidate.clone()),
                (Some(fault), _) => self.suspect(trial, candidate, fault),
                (_, Some(_)) if effects.restarted_for.contains(&candidate.field) => masked.push(candidate.clone()),
                (_, Some(place)) => self.give(candidate, FieldResult::Applied, place),
                (_, None) => unseen.push(candidate.clone()),
            }
        }
        self.split(&blocked);
        if masked.len() == trial.candidates.len() {
            masked.iter().for_each(|it| self.give(it, FieldResult::Applied, &effects.seen[&it.field]));
        } else {
            self.again(masked);
        }
        self.take_unseen(trial, effects, unseen);
        Finding::None
    }

    /// For fields whose values were found nowhere, which is all that can be said of a removal.
    fn take_unseen(&mut self, trial: &Trial, effects: &FieldEffects, unseen: Vec<Candidate>) {
        let is_removal = trial.candidates[0].rank == Rank::Optional;
        let changed = (!effects.unexplained.is_empty() && !is_removal) || self.only_when_fresh(effects).is_some();
        // One field may override another of its name, and values that two fields share are not followed.
        let has_namesake =
            |it: &Candidate| trial.candidates.iter().filter(|other| other.field.key() == it.field.key()).count() > 1;
        let is_certain = |it: &Candidate| match it.rank {
            Rank::Recognised => (it.promises_effect && it.is_in_use) || !has_namesake(it),
            _ => !changed && (is_removal || !has_namesake(it)),
        };
        let (certain, unclear): (Vec<_>, Vec<_>) = unseen.into_iter().partition(is_certain);
        certain.iter().for_each(|candidate| self.no_effect(candidate, false));
        if unclear.len() == trial.candidates.len() { self.split(&unclear) } else { self.again(unclear) }
    }

    /// One field is tried alone for each cause, and the others share its result.
    fn suspect(&mut self, trial: &Trial, candidate: &Candidate, fault: &Fault) {
        let cause = cause_of(fault);
        if let Some(name) = self.findings.get(&cause).cloned() {
            self.fail(candidate, &name, &fault.message);
        } else if let Some(waiting) = self.waiting.get_mut(&cause) {
            waiting.push((candidate.clone(), fault.message.clone()));
        } else {
            self.waiting.insert(cause.clone(), vec![]);
            let shape = trial.shape_up_to(fault.step);
            self.queue.push(Trial { candidates: vec![candidate.clone()], shape, confirms: Some(cause) });
        }
    }

    /// The failures that no smaller trial has shown again, by the key under which each was held.
    pub fn finish(&mut self) -> Vec<String> {
        let mut unexplained = Vec::new();
        for (cause, (trial, message)) in std::mem::take(&mut self.held) {
            let is_like = |name: &String| self.findings.iter().any(|((check, _), it)| it == name && *check == cause.0);
            let mut rows = self.table.0.iter().filter(|row| trial.candidates.iter().any(|it| it.field == row.field));
            if !rows.any(|row| row.finding.as_ref().is_some_and(is_like)) {
                let key = format!("{cause:?}");
                unexplained.extend((self.found(&trial, cause, &message) == Finding::Report).then_some(key));
            }
        }
        unexplained
    }
}

fn cause_in(violation: &Violation) -> Cause {
    (CheckId::named(&violation.check).unwrap_or(CheckId::Converges), masked(&violation.message))
}
