//! Whether the profile's nudge is harmless, and makes the operator reconcile.

use serde_json::{Value, json};

use super::{Evidence, Part};
use crate::input::{self, Error};
use crate::profile::LoadedProfile;

const NAME: &str = "nudge";
const STEPS: usize = 4;

/// The `hold` goes on nudging until that has been seen to work, or a whole resync has passed.
pub fn steps(profile: &LoadedProfile) -> Result<[Value; STEPS], Error> {
    // A case's patch has no `revision`, and its namespace is not known yet.
    let vars = profile.vars_in("${{ namespace }}").with("revision", "doctor");
    let patch = input::render(&json!(profile.spec.changes.nudge.as_ref().map(|nudge| &nudge.patch)), &vars)?;
    Ok([json!({"patch": patch}), json!("settle"), json!({"hold": 1}), json!("settle")])
}

pub fn harmful(pod: &str) -> Part {
    Part::wrong(NAME, format!("pod {pod} was deleted after it"))
        .cure("make `changes.nudge` an edit that changes no pod template")
}

/// For steps that were all taken, the last of them being `end`.
pub fn judge(evidence: &Evidence<'_>, end: usize, works: bool) -> Part {
    match evidence.replaced(evidence.during(end + 1 - STEPS, end)) {
        Some(pod) => harmful(pod),
        None if works => Part::proved(NAME, "it makes the operator reconcile, and replaces no pod"),
        None => Part::noted(NAME, "it replaces no pod, but was not seen to work, so cases wait for whole resyncs")
            .cure("if the operator ignores such edits, patch the spec; if it logs no reconcile, raise its log level"),
    }
}
