//! The history: one ordered record of all that happened in a case, and the state that it adds up to.

mod children;
mod fields;
mod log;
mod members;
mod object;
mod snapshot;
mod state;
mod timing;
mod wanted;

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use fields::Phase;
pub use log::Log;
pub use members::Member;
pub use object::{Detail, Object, Pod};
pub use snapshot::Snapshot;
pub use state::{State, Tracked};
pub use timing::WaitTiming;
pub use wanted::Deleted;

use crate::case::{Script, Verb};
use crate::cluster::{ClusterInfo, Deletion};
use crate::profile::Role;

/// All that is needed to judge a case.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct History {
    pub script: Arc<Script>,
    pub cluster: ClusterInfo,
    /// In the order of arrival. Changes of one kind of object are in their true order; across kinds, only
    /// [`Event::WatchesSynced`] and, with one etcd, revisions tell what came first.
    pub entries: Vec<Entry>,
}

/// An event and its time. Entries refer to each other by position.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Entry {
    /// Milliseconds since the case began.
    pub at: u64,
    pub event: Event,
}

/// What a probe found, or the text of its error as bundles store it.
pub type Answer<T> = Result<Vec<T>, String>;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    /// An object appeared or changed.
    Changed(Arc<Object>),
    /// An object ceased to exist.
    Gone(Arc<Object>),
    /// The audit log tells who asked for a deletion.
    Deleted(Deletion),
    /// Every watch has delivered all that happened before the entry at `since`.
    #[serde(rename = "drained")]
    WatchesSynced { since: usize },
    /// A watch expired, so changes of this kind may be missing.
    Gap {
        kind: String,
        /// It is a custom kind, as after an update of its CRD. All that happened to pods, claims and workloads is known.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        custom: bool,
    },
    /// A step is about to act, on the objects with these UIDs if it chose any.
    Step { index: usize, targets: Vec<String> },
    /// The profile's nudge was applied.
    Nudged,
    /// The application's members, asked from the entry at `since` on.
    Members { since: usize, answer: Answer<ListedMember> },
    /// A digest of what the `members` probe's `progress` matched. A new one shows that the application is at work.
    Progress { digest: String },
    /// The application acknowledged a key. `unready` names the pod that did, if that was not in service.
    Wrote {
        key: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        unready: Option<String>,
    },
    /// Whether a probe has been seen to say no. One of which no entry speaks is trusted.
    Trust { probe: ProbeName, trusted: bool },
    /// No member took a key from the background writer.
    Unwritten { why: String },
    /// Who takes writes, asked from the entry at `since` on.
    Leaders { since: usize, answer: Answer<ShardRole> },
    /// The proxy passed on a request of the operator's.
    Asked(ApiRequest),
    /// The operator sent a write, whether or not that changed anything.
    Written(Written),
    /// The operator ran a command in a pod. The digest tells one command from another.
    Exec { pod: String, digest: String },
    /// The lines that the `settings` probe printed.
    Settings { lines: Vec<String> },
    /// The resource does not settle with the fields that a step has set, so they are no longer wanted. With `broken`,
    /// the pods or the application are why.
    Unsettled { why: String, broken: bool },
    /// We did something for the operator that a user would otherwise have had to do.
    Helped { what: String },
    /// The fault that this step asked for had its effect.
    Fault { step: usize, what: String },
    /// We ask for this pod's eviction, and this is the API server's latest objection.
    Evicting { uid: String, refusal: Option<String> },
    /// It was granted for a pod in service, and the watches have been synced since.
    Evicted { uid: String, has_budget: bool },
    /// The end of an `await` or an `expect`: what was wrong at the last, if anything.
    Expected { wrong: Option<String> },
    /// We took the operator away.
    OperatorStopped,
    /// It is at work again.
    OperatorStarted,
    /// The written keys that could be read, asked from the entry at `since` on.
    Read { since: usize, answer: Answer<String> },
    /// The operator's process ended, though nobody stopped it.
    OperatorExited { how: String },
    /// The wanted topology was reached and held.
    Settled,
    /// The step's wait is given up, `millis` after the last progress. The judge decides from `timing` whether the
    /// operator is to blame. Bundles of formats 1 and 2 have no timing, and have this event only where it is.
    Stalled {
        millis: u64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        timing: Option<WaitTiming>,
    },
    /// The operator refused the last edit in a way that the profile declares. The earlier spec is wanted again.
    Refused { how: String },
    /// The operator said that it will not manage the disowned workload. That group's earlier size is wanted again.
    Declined { how: String },
    /// The case cannot go on here, through nobody's fault.
    Skipped { why: String },
    /// Something other than the operator went wrong.
    Trouble { why: String },
    /// The same, and it kept the present step from being taken.
    StepFailed { why: String },
    /// Every step is done.
    Finished,
}

/// A probe that may earn its trust only in the course of a case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ProbeName {
    Members,
    Leaders,
    Write,
}

/// A member as the application names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub struct ListedMember {
    pub id: String,
    pub role: Option<Role>,
}

/// One pod's part in one shard.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub struct ShardRole {
    /// Empty where the application has only one.
    pub shard: String,
    pub pod: String,
    pub writes: bool,
}

/// A request to the API server.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct ApiRequest {
    pub verb: Verb,
    /// The plural, and after a slash any subresource.
    pub resource: String,
    /// Empty for a collection.
    pub name: String,
    /// It names a resource version, and so can meet a conflict.
    pub conditional: bool,
    /// The status of the answer.
    pub code: u16,
}

/// A request of the operator's to create, change or delete an object.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Written {
    pub kind: String,
    pub name: String,
    /// The object was deleted or evicted.
    pub deleted: bool,
}

impl ApiRequest {
    pub fn succeeded(&self) -> bool {
        self.code < 400
    }
}

impl fmt::Display for ApiRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("{} {} {}", self.verb, self.resource, self.name).trim_end())
    }
}
