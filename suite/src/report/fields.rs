//! The table of fields as text, and as one test for each top-level field.

use indexmap::IndexMap;

use super::text::{clip, sanitize_line};
use super::{CaseSummary, Summary};
use crate::checks::{Judgement, Verdict};
use crate::fields::{FieldResult, FieldRow};

const WIDEST_DETAIL: usize = 110;

/// A line for each field. A failure names its finding, which has the whole story.
pub fn lines<'a>(rows: impl Iterator<Item = &'a FieldRow> + Clone) -> Vec<String> {
    let width = rows.clone().map(|row| row.field.to_string().len()).max().unwrap_or(0).min(60);
    let line = |row: &FieldRow| {
        let detail = row.finding.as_ref().map_or(clip(&row.detail, WIDEST_DETAIL), |name| format!("see {name}"));
        sanitize_line(format!("{:14}  {:width$}  {detail}", row.result, row.field.to_string()).trim_end())
    };
    rows.map(line).collect()
}

/// What JUnit lists: the cases, but in a run of `shakedown fields` each top-level field in place of the findings.
pub fn tests(summary: &Summary) -> Vec<CaseSummary> {
    let mut groups = IndexMap::<_, Vec<&FieldRow>>::new();
    for row in summary.fields.iter().flat_map(|table| &table.0) {
        groups.entry(row.top_level()).or_default().push(row);
    }
    let shows =
        |case: &CaseSummary, rows: &[&FieldRow]| rows.iter().any(|row| row.finding.as_ref() == Some(&case.name));
    let test = |(name, rows): (&String, &Vec<&FieldRow>)| {
        let findings = summary.cases.iter().filter(|case| shows(case, rows));
        let is_tried = rows.iter().any(|row| row.result != FieldResult::NotTried);
        let judgement = Judgement::unjudged(if is_tried { Verdict::Pass } else { Verdict::Skipped }, "");
        let unfailed = CaseSummary { judgement, unfinished: false, ..CaseSummary::unfinished_run() };
        let mut test = findings.max_by_key(|case| case.judgement.verdict).map_or(unfailed, Clone::clone);
        let known = test.judgement.reason.take().filter(|reason| !reason.is_empty());
        test.judgement.reason = Some(Vec::from_iter(known.into_iter().chain(lines(rows.iter().copied()))).join("\n"));
        CaseSummary { name: name.clone(), ..test }
    };
    let others = summary.cases.iter().filter(|case| groups.values().all(|rows| !shows(case, rows)));
    others.cloned().chain(groups.iter().map(test)).collect()
}
