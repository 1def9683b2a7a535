//! A timeline as it is stored, and as `assets/model.js` reads it.

use serde::{Deserialize, Serialize};

use crate::report::page::markup::visible;

/// The version of this format.
pub const FORMAT: u32 = 1;

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Chart {
    pub format: u32,
    pub description: String,
    /// The title of every step, taken or not.
    pub steps: Vec<String>,
    pub groups: Vec<Group>,
    pub lanes: Vec<Lane>,
    /// In the history's order.
    pub marks: Vec<Mark>,
    /// In the judgement's order.
    pub violations: Vec<ViolationEvidence>,
    pub cut: Omitted,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Group {
    pub name: String,
    pub tallies: Vec<ReadyCount>,
}

/// A group's ready and wanted pods from this entry on.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct ReadyCount {
    pub entry: usize,
    pub ready: usize,
    pub wanted: u32,
}

/// One object by UID, or one source of other events.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Lane {
    pub role: Role,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub group: Option<usize>,
    /// The lane of a pod's workload.
    pub owner: Option<usize>,
    /// The lanes of the claims that a pod mounted, and the entry at which it started.
    pub mounts: Vec<usize>,
    pub started: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Case,
    Probe,
    Resource,
    Workload,
    Pod,
    Volume,
    Other,
}

/// One entry of the history, or a run of equal ones.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Mark {
    pub entry: usize,
    pub at: u64,
    pub lane: usize,
    pub shape: Shape,
    pub says: String,
    /// The step that it begins, from 0, and that step's word.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<(usize, String)>,
    /// The lane's state from here on, if it changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bar: Option<(BarState, String)>,
    /// A change of state between this mark and the lane's next one was cut.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub torn: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Shape {
    Step,
    Born,
    Change,
    #[default]
    Minor,
    Gone,
    Reading,
    Warning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum BarState {
    /// Ready, bound, or complete.
    Up,
    Waiting,
    Leaving,
    /// Neither good nor bad.
    Plain,
    Gone,
}

/// A path, its old value and its new one.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Change(pub String, pub Option<String>, pub Option<String>);

/// A violation's check, and the entries that show it.
#[derive(Debug, Deserialize, Serialize)]
pub struct ViolationEvidence {
    pub check: String,
    pub evidence: Vec<usize>,
}

/// How much was left out.
#[derive(Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Omitted {
    pub events: usize,
    pub lanes: usize,
    /// Events that are shown, but without what they changed.
    pub details: usize,
}

/// At most `most` characters of `text`, all visible. An ellipsis tells of a cut.
pub fn clip(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => visible(&text[..end]) + "…",
        None => visible(text),
    }
}
