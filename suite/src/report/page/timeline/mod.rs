//! A case's history, reduced to what its timeline shows.

mod chart;
mod diff;
mod links;
mod scan;
#[cfg(test)]
mod tests;
mod trim;
mod wording;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::value::RawValue;

use chart::{Chart, FORMAT, ViolationEvidence, clip};

use crate::checks::Judgement;
use crate::history::History;

/// The longest description or title of a step.
const PROSE: usize = 2000;

/// Lanes and events, of bounded size.
#[derive(Clone, Debug)]
pub struct Timeline {
    pub(super) description: String,
    pub(super) steps: Vec<String>,
    pub(super) steps_taken: usize,
    /// The whole chart. As text it is small, and rewriting the page only copies it.
    json: Box<RawValue>,
}

impl Timeline {
    pub fn new(history: &History, judgement: &Judgement) -> Self {
        let violations = &judgement.violations;
        let evidence = violations.iter().flat_map(|violation| &violation.evidence).copied().collect();
        let mut scan = scan::Scan::of(history, &evidence);
        links::link_owners_and_claims(&mut scan, history);
        let script = &history.script;
        let violations = violations
            .iter()
            .map(|it| ViolationEvidence { check: clip(&it.check, PROSE), evidence: it.evidence.clone() });
        Self::of(Chart {
            format: FORMAT,
            description: clip(&script.description, PROSE),
            steps: script.steps.iter().map(|step| clip(&step.title, PROSE)).collect(),
            violations: violations.collect(),
            ..trim::trim(scan, &evidence)
        })
    }

    fn of(chart: Chart) -> Self {
        let json = serde_json::value::to_raw_value(&chart).expect("a chart can be written");
        let steps_taken = chart.marks.iter().filter(|mark| mark.step.is_some()).count();
        Self { description: chart.description, steps: chart.steps, steps_taken, json }
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        self.json().len()
    }

    pub(super) fn json(&self) -> &str {
        self.json.get()
    }
}

impl Serialize for Timeline {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Timeline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stored = serde_json::Value::deserialize(deserializer)?;
        if stored["format"] != FORMAT {
            let format = &stored["format"];
            return Err(de::Error::custom(format!("a timeline has format {format}, but this version reads {FORMAT}")));
        }
        let chart = Chart::deserialize(stored).map_err(de::Error::custom)?;
        let links = chart.lanes.iter().flat_map(|lane| lane.mounts.iter().chain(&lane.owner));
        if links.chain(chart.marks.iter().map(|mark| &mark.lane)).any(|&lane| lane >= chart.lanes.len()) {
            return Err(de::Error::custom("a timeline refers to a lane that it lacks"));
        }
        Ok(Self::of(chart))
    }
}
