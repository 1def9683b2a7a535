//! Takes a case's steps on a cluster, and records what happens. [`pipeline`] has one run from top to bottom.

mod act;
mod admission;
mod case_run;
mod clusters;
mod context;
mod drain;
mod drift;
mod env;
mod error;
mod expectations;
mod faults;
mod fields;
mod foreground;
mod load;
mod neighbour;
mod network;
mod nudge;
mod objects;
mod pipeline;
mod pod_kinds;
mod pod_logs;
mod progress;
mod readings;
mod recorder;
mod requests;
mod schemas;
mod series;
mod settings;
mod sharing;
mod slots;
mod supervisor;
mod survey;
mod targets;
mod variables;
mod wait;
mod watch;
mod watches;
mod writes;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use clusters::{Leftover, images};
pub use error::Error;
pub use fields::{FieldListener, FieldOptions};
pub use pod_logs::PodLog;
pub use series::SweepSummary;
pub use settings::{EvidenceFor, PodArgs, ProfileArgs, ReportFolder, Settings, pair};
pub use slots::{Runner, Stop};
pub use variables::check_variables;

use crate::case::Case;
use crate::checks::{Judgement, Verdict};
use crate::cluster::ClusterInfo;
use crate::history::{History, Log};

/// How much of an operator's log is kept.
const OPERATOR_LOG_ROOM: usize = 8 << 20;

/// Hears what a case is doing.
pub type Say<'a> = &'a (dyn Fn(String) + Sync);

/// All that one run of a case leaves. Nothing in it is redacted yet.
pub struct Record {
    pub case: Case,
    pub judgement: Judgement,
    pub seconds: f64,
    /// Missing if the case was skipped, or could not be set up.
    pub history: Option<History>,
    pub cluster: Option<ClusterInfo>,
    pub operator_version: Option<String>,
    pub operator_log: Log,
    /// The operator exited before the resource had settled, and its set-up is the likely cause.
    pub exited_early: bool,
    pub pod_logs: Vec<PodLog>,
    /// The values of the namespace's Secrets, and the credentials that the operator was given.
    pub secrets: Vec<Vec<u8>>,
    /// What installs the operator with plain kubectl, CRDs aside. Only for a case that did not pass.
    pub install: Vec<Value>,
    /// For a sweep, what was tried. All else is then of the one run that tells most.
    pub sweep: Option<SweepSummary>,
    /// For a case that was shrunk, how often it failed when it was run again.
    pub rate: Option<Rate>,
    /// For a finding, the seconds into the search at which it first showed.
    pub found_after: Option<f64>,
}

/// In how many runs a check broke.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Rate {
    pub failed: u32,
    pub runs: u32,
}

impl Record {
    /// For a failure that no further run has shown.
    pub fn unconfirmed(mut self) -> Self {
        let why =
            if self.rate.is_some() { "no further run did" } else { "the search was interrupted before it came again" };
        self.judgement.reason = Some(format!("it failed once, but {why}"));
        self.judgement.verdict = Verdict::Inconclusive;
        self
    }

    /// For a case that never began.
    pub fn unjudged(case: &Case, verdict: Verdict, reason: impl std::fmt::Display) -> Self {
        Self {
            case: case.clone(),
            judgement: Judgement::unjudged(verdict, reason),
            seconds: 0.0,
            history: None,
            cluster: None,
            operator_version: None,
            operator_log: Log::new(OPERATOR_LOG_ROOM),
            exited_early: false,
            pod_logs: vec![],
            secrets: vec![],
            install: vec![],
            sweep: None,
            rate: None,
            found_after: None,
        }
    }
}
