//! The results so far, as trials give them.

use indexmap::IndexMap;

use super::{Candidate, FieldResult, FieldRow, FieldTable, Rank};
use crate::profile::Field;

pub struct Results {
    rows: Vec<FieldRow>,
    /// The optional fields of the sample that the operator has not been seen to do without, each with the reason.
    removals: IndexMap<Field, String>,
    /// Whether any trial has judged its fields.
    pub any: bool,
}

impl Results {
    pub fn new(rows: Vec<FieldRow>, candidates: &[Candidate]) -> Self {
        let removals = candidates.iter().filter(|it| it.rank == Rank::Optional);
        Self { rows, removals: removals.map(|it| (it.field.clone(), FieldRow::PENDING.into())).collect(), any: false }
    }

    /// A failure stands, whatever another trial of that field shows. So does a result, if a later trial gives none.
    fn note(&mut self, candidate: &Candidate, row: FieldRow) {
        self.any |= row.result != FieldResult::NotTried;
        if candidate.rank == Rank::Optional {
            match row.result {
                FieldResult::NotTried => _ = self.removals.insert(row.field.clone(), row.detail.clone()),
                _ => _ = self.removals.shift_remove(&row.field),
            }
            if row.result != FieldResult::Failed {
                return;
            }
        }
        match self.rows.iter_mut().find(|it| it.field == row.field) {
            Some(old) if old.result == FieldResult::Failed => {}
            Some(old) if row.result == FieldResult::NotTried && old.result != FieldResult::NotTried => {}
            Some(old) => *old = row,
            None => self.rows.push(row),
        }
    }

    pub fn give(&mut self, candidate: &Candidate, result: FieldResult, detail: &str) {
        self.note(candidate, FieldRow::new(&candidate.field, result, detail));
    }

    pub fn fail(&mut self, candidate: &Candidate, finding: &str, message: &str) {
        let without = if candidate.rank == Rank::Optional { "without it: " } else { "" };
        let row = FieldRow::new(&candidate.field, FieldResult::Failed, format!("{without}{message}"));
        self.note(candidate, FieldRow { finding: Some(finding.into()), ..row });
    }

    pub fn finding_of(&self, field: &Field) -> Option<&String> {
        self.rows.iter().find(|row| row.field == *field)?.finding.as_ref()
    }

    pub fn has_applied_sibling(&self, field: &Field) -> bool {
        let parent = |field: &Field| field.ancestors().next();
        self.rows.iter().any(|row| row.result == FieldResult::Applied && parent(&row.field) == parent(field))
    }

    pub fn table(&self) -> FieldTable {
        let mut rows = self.rows.clone();
        for (field, why) in &self.removals {
            let gap = format!("leaving it out was not judged: {why}");
            match rows.iter_mut().find(|row| row.field == *field) {
                Some(row) if row.result == FieldResult::NotTried => {}
                Some(row) => row.detail = if row.detail.is_empty() { gap } else { format!("{}; {gap}", row.detail) },
                None => rows.push(FieldRow::new(field, FieldResult::NotTried, gap)),
            }
        }
        rows.sort_by_key(|row| row.field.to_string());
        FieldTable(rows)
    }
}
