//! `summary.json`: the verdicts of a run.

use serde::{Deserialize, Serialize};

use crate::checks::{Judgement, Verdict};
use crate::cluster::Facts;

/// The version of this file's format.
const FORMAT: u32 = 1;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Summary {
    pub format: u32,
    /// Our own version.
    pub shakedown: String,
    pub operator: Operator,
    /// Missing if no cluster started.
    pub cluster: Option<Facts>,
    pub seconds: f64,
    pub cases: Vec<CaseSummary>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Operator {
    pub name: String,
    pub version: Option<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct CaseSummary {
    pub name: String,
    /// Which run of this case it is, from 1.
    pub repeat: u32,
    pub tags: Vec<String>,
    pub seconds: f64,
    #[serde(flatten)]
    pub judgement: Judgement,
    /// The path of its `issue.md`, from the report folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reproducer: Option<String>,
    /// The end of the operator's log, for `junit.xml`.
    #[serde(skip)]
    pub operator_log: String,
}

impl CaseSummary {
    /// Its name, made unique among repeats.
    pub fn title(&self) -> String {
        if self.repeat > 1 { format!("{}#{}", self.name, self.repeat) } else { self.name.clone() }
    }
}

impl Summary {
    pub fn new(operator: &str) -> Self {
        let operator = Operator { name: operator.to_owned(), version: None };
        Self {
            format: FORMAT,
            shakedown: env!("CARGO_PKG_VERSION").into(),
            operator,
            cluster: None,
            seconds: 0.0,
            cases: vec![],
        }
    }

    pub fn count(&self, verdict: Verdict) -> usize {
        self.cases.iter().filter(|case| case.judgement.verdict == verdict).count()
    }

    /// 1 if a case failed. Otherwise 2 if one was inconclusive, or if none ran. Otherwise 0.
    pub fn exit_code(&self) -> u8 {
        // A known failure and a refusal are skipped, but they did run.
        let ran = |case: &CaseSummary| {
            case.judgement.checks.iter().any(|check| {
                check.status != crate::checks::Status::Unknown && check.status != crate::checks::Status::NotChecked
            })
        };
        match self.cases.iter().map(|case| case.judgement.verdict).max() {
            Some(Verdict::Fail) => 1,
            Some(Verdict::Pass) => 0,
            Some(Verdict::Skipped) if self.cases.iter().any(ran) => 0,
            _ => 2,
        }
    }
}
