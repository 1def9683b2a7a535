//! What the clock and the machine's load said about a wait. With this in the history, a replay can decide for itself
//! whether the operator stalled.

use serde::{Deserialize, Serialize};

/// Every time is in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WaitTiming {
    /// The limits that applied: the profile's, as a nudge or a delayed watch changed them.
    pub patience: u64,
    pub deadline: u64,
    /// Since the wait began.
    pub waited: u64,
    /// Since the last progress.
    pub silent: u64,
    /// Since Kubernetes, the application or a command in a pod last had work to do.
    pub operators_turn: u64,
    /// Since an image or a mistake in the profile began to block the wait, if one does.
    pub blocked: Option<u64>,
    /// Since the wanted state was last seen, if it was during this wait.
    pub since_reached: Option<u64>,
    /// Whether this machine was starved of processor time within the last `patience`.
    pub starved: bool,
    /// The API server's slowest answer to us, during the silence or within one patience before it.
    pub slowest_answer: u64,
    /// Its answer just before giving up.
    pub last_answer: u64,
}
