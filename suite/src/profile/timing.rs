//! How long things take.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::input::Duration;

/// Below this, an ordinary pause between two of Kubernetes' own controllers could pass for a stall.
const LEAST_PATIENCE: Duration = Duration::from_millis(5_000);

/// The operator's pace.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Timing {
    /// The longest that the operator waits before it looks at a resource again. The last hold of a case spans it.
    pub resync: Duration,
    /// How long the wanted topology must stand before a case goes on.
    pub hold: Duration,
    /// How long nothing may move before a case fails. Default: 5 s. It is never shorter than two resyncs, or two nudges.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patience: Option<Duration>,
    /// How long one step may take to reach the wanted topology. It is never shorter than twice the patience.
    pub deadline: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        let seconds = |seconds: u64| Duration::from_millis(seconds * 1000);
        Self { resync: seconds(30), hold: seconds(1), patience: None, deadline: seconds(300) }
    }
}

impl Timing {
    /// The pace of a wait in which the operator is nudged this often, if at all.
    pub fn nudged(self, every: Option<Duration>) -> Self {
        Self { resync: every.map_or(self.resync, |every| every.min(self.resync)), ..self }
    }

    pub fn patience(&self) -> Duration {
        self.patience.unwrap_or(LEAST_PATIENCE).max(Duration(self.resync.0 * 2))
    }

    /// How long nothing must happen before an edit of a field counts as having done all that it will.
    pub fn effect(&self) -> Duration {
        self.patience.unwrap_or(LEAST_PATIENCE).max(self.resync)
    }

    pub fn deadline(&self) -> Duration {
        self.deadline.max(Duration(self.patience().0 * 2))
    }

    pub fn hold(&self, last: bool) -> Duration {
        if last { self.hold.max(self.resync) } else { self.hold }
    }
}
