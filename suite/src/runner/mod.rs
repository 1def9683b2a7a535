//! The runner: takes a case's steps on a cluster, and records what happens.

mod act;
mod bench;
mod cast;
mod clusters;
mod control;
mod deletions;
mod exits;
mod faults;
mod neighbour;
mod nudge;
mod pod_logs;
mod pulse;
mod readings;
mod recorder;
mod requests;
mod schemas;
mod series;
mod session;
mod settings;
mod trial;
mod variables;
mod victims;
mod wait;
mod watch;
mod watches;
mod writes;

use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use clusters::images;
pub use control::{label_list, strays};
pub use pod_logs::PodLog;
pub use series::Swept;
pub use session::{Session, Stop};
pub use settings::{Keep, Opening, Settings, Subject, pair};
pub use variables::check_variables;

use crate::case::Case;
use crate::checks::{Judgement, Verdict};
use crate::cluster::Facts;
use crate::history::{History, Log};

/// How much of an operator's log is kept.
const OPERATOR_LOG_ROOM: usize = 8 << 20;

/// Takes the lock even if a holder has panicked, so that reports and clean-up still get their turn.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// All that one run of a case leaves. Nothing in it is redacted yet.
pub struct Record {
    pub case: Case,
    pub judgement: Judgement,
    pub seconds: f64,
    /// Missing if the case was skipped, or could not be set up.
    pub history: Option<History>,
    pub cluster: Option<Facts>,
    pub operator_version: Option<String>,
    pub operator_log: Log,
    pub pod_logs: Vec<PodLog>,
    /// The values of the namespace's Secrets, and the credentials that the operator was given.
    pub secrets: Vec<Vec<u8>>,
    /// What installs the operator with plain kubectl, CRDs aside. Only for a case that did not pass.
    pub install: Vec<Value>,
    /// For a sweep, what was tried. All else is then of the one run that tells most.
    pub sweep: Option<Swept>,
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
            pod_logs: vec![],
            secrets: vec![],
            install: vec![],
            sweep: None,
            rate: None,
            found_after: None,
        }
    }
}
