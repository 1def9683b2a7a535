//! What judging a history gives.

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{Row, Symptom};

/// How a case ended. A later one outranks an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    /// The profile or the cluster lacks what the case needs, or its failure is known.
    Skipped,
    /// Every check that applies held.
    Pass,
    /// Something other than the operator went wrong, so nothing is known about the operator.
    Inconclusive,
    /// The operator broke a check.
    Fail,
}

/// A verdict and the reasons for it.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Judgement {
    pub verdict: Verdict,
    /// Why it is skipped or inconclusive, or what is notable about a pass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// New ones first, then known ones.
    pub violations: Vec<Violation>,
    pub checks: Vec<CheckResult>,
    /// The final topology, wanted beside seen.
    pub topology: Vec<Row>,
    /// What Shakedown did for the operator, each in the past tense, such as `deleted the stuck pod db-1`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub help: Vec<String>,
}

impl Judgement {
    /// For a case that has no history.
    pub fn unjudged(verdict: Verdict, reason: impl fmt::Display) -> Self {
        let reason = Some(reason.to_string());
        Self { verdict, reason, violations: vec![], checks: vec![], topology: vec![], help: vec![] }
    }
}

/// A broken check.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Violation {
    /// The name of the check. A bundle from a later release may name one that is no [`super::CheckId`].
    pub check: String,
    pub message: String,
    /// The step in which it showed, from 1, and that step's word.
    pub step: usize,
    pub action: String,
    /// The history's entries that show it. The last is the one at which it was certain.
    pub evidence: Vec<usize>,
    /// Where it is reported, if the profile lists it as known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub known: Option<String>,
    /// These two are not stored, since judging the history gives them again.
    #[serde(skip)]
    pub symptom: Option<Symptom>,
    /// All the items of a list that the message has cut short.
    #[serde(skip)]
    pub items: Vec<String>,
}

/// Each phrase, with its wording in `search.json`, which stores digests of messages.
const STORED_WORDING: [(&str, &str); 10] = [
    (super::converges::HELD, crate::profile::NodePlan::HELD),
    ("the PVCs were never expanded for", "the volumes never grew of"),
    ("no new pod was created after the edit", "the edit brought no new pod"),
    ("the pods match the spec, but", "the pods are as wanted, but"),
    ("the resource was idle, but", "nothing was asked for, but"),
    (", and kept changing", ", and went on"),
    ("was taken down at the same time as", "was taken down beside"),
    ("the operator stopped reconciling the resource while", "the resource got no further while"),
    ("the re-created pod", "the returning pod"),
    (", a PVC that must not be reused after a scale-down", ", which the scale-down should have discarded"),
];

impl Violation {
    /// The message in words that never change, so that a resumed search knows its earlier findings.
    pub fn stable_message(&self) -> String {
        STORED_WORDING.iter().fold(self.message.clone(), |text, (shown, stored)| text.replace(shown, stored))
    }
}

/// The text without what differs from run to run: each word that has a digit or a dash, and how long a list is.
pub fn masked(text: &str) -> String {
    static NAMES: LazyLock<Regex> = LazyLock::new(|| {
        let name = r"[\w.:/]*[\d-][\w.:/-]*";
        Regex::new(&format!(r"{name}(, {name})*( and \d+ more)?")).expect("the pattern is valid")
    });
    NAMES.replace_all(text, "*").into_owned()
}

/// How far one check got.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct CheckResult {
    pub check: String,
    pub status: Status,
    /// Why it was not checked, or is unknown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Held,
    /// It held whenever the application was asked.
    Sampled,
    Broken,
    /// The case ended early, or the history cannot tell.
    Unknown,
    #[strum(to_string = "not checked")]
    NotChecked,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_verdict_is_printed_as_it_is_stored() {
        for verdict in [Verdict::Skipped, Verdict::Pass, Verdict::Inconclusive, Verdict::Fail] {
            assert_eq!(json!(verdict), verdict.to_string());
        }
    }

    #[test]
    fn a_reworded_message_keeps_the_digest_that_a_search_stored() {
        let mut story = super::super::story::Story::settled(2, "promises: {maxUnavailable: 1}");
        let violation = story.roll().terminate("db-1").terminate("db-0").judgement().violations.remove(0);
        let stored = "pod db-0 was taken down beside db-1: that is 2 members down at once, and 1 is promised";
        assert_eq!(violation.stable_message(), stored);
    }
}
