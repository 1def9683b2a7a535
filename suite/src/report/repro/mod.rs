//! `repro.sh` and its manifests: a case's steps in plain kubectl, for someone who has no Shakedown.

mod header;
mod library;
mod manifests;
mod pattern;
mod probes;
mod quote;
mod settings;
mod steps;
mod symptoms;
#[cfg(test)]
mod tests;

use serde_json::Value;

use crate::case::Script;
use crate::checks::Judgement;
use crate::history::History;
use crate::profile::LoadedProfile;
use library::Parts;
use manifests::Manifests;
use probes::Probes;
use quote::Quoter;
use symptoms::Symptoms;

pub const SCRIPT: &str = "repro.sh";
/// What the script says where kubectl cannot judge.
const INSTEAD: &str = "Run this in the script's folder instead: shakedown replay --live .";

/// One recorded case, already redacted.
pub struct Input<'a> {
    pub history: &'a History,
    pub judgement: &'a Judgement,
    pub profile: &'a LoadedProfile,
    pub crds: &'a [Value],
    /// What installs the operator, CRDs aside: the profile's `setup`, then its `deploy`.
    pub install: &'a [Value],
}

/// What the script is written from, and the parts of the fixed shell that it needs so far.
struct Writer<'a> {
    input: &'a Input<'a>,
    script: &'a Script,
    quoter: &'a Quoter<'a>,
    manifests: &'a Manifests,
    probes: &'a Probes,
    symptoms: &'a Symptoms<'a>,
    parts: Parts,
}

/// The script and its manifests, each with its path in the case's folder.
pub fn files(input: &Input<'_>) -> Vec<(String, String)> {
    let (script, manifests) = (&*input.history.script, Manifests::new(input));
    let quoter = &Quoter { namespace: &script.namespace };
    let probes = &Probes::new(input, quoter);
    let symptoms = &Symptoms::new(input, probes);
    let mut writer = Writer { input, script, quoter, manifests: &manifests, probes, symptoms, parts: symptoms.parts() };
    let text = match writer.steps() {
        Err(unsupported) => header::decline(input, symptoms, &unsupported.message),
        Ok(_) if symptoms.checks.is_empty() => header::decline(input, symptoms, &symptoms.doubts.join("; ")),
        Ok(steps) => {
            let functions = probes.functions(&mut writer.parts) + &settings::operator(&mut writer);
            let settings = settings::function(&mut writer);
            [header::text(&writer), steps, settings + &functions, writer.parts.text()].join("\n")
        }
    };
    [(SCRIPT.to_owned(), text)].into_iter().chain(manifests.files).collect()
}
