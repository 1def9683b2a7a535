//! `repro.sh` and its manifests: a case's steps in plain kubectl, for someone who has no Shakedown.
//!
//! The script takes the steps up to the failure, and tests for the one symptom that was seen. Where kubectl cannot do
//! either, there is no script.

mod header;
mod manifests;
mod operator;
mod pattern;
mod probes;
mod quote;
mod recording;
mod steps;
mod symptom;
#[cfg(test)]
mod tests;

use indexmap::IndexSet;
use serde_json::Value;

use crate::case::Script;
use crate::checks::Judgement;
use crate::history::History;
use crate::input::Duration;
use crate::profile::LoadedProfile;
use manifests::Manifests;
use quote::{Quoter, literal, plain};
use recording::Recording;
use symptom::Test;

pub const SCRIPT: &str = "repro.sh";
/// A line that ends in `#if NAME` is only for the scripts that need that.
const COMMON: &str = include_str!("common.sh");
/// The script looks at the cluster only now and then, and cannot tell when the cluster is starved, as a run can.
const LEAST_PATIENCE: u64 = 15;

/// One recorded case, already redacted.
pub struct Input<'a> {
    pub history: &'a History,
    pub judgement: &'a Judgement,
    pub profile: &'a LoadedProfile,
    pub crds: &'a [Value],
    /// What installs the operator, CRDs aside: the profile's `setup`, then its `deploy`.
    pub install: &'a [Value],
}

struct Writer<'a> {
    input: &'a Input<'a>,
    script: &'a Script,
    recording: &'a Recording<'a>,
    quoter: Quoter<'a>,
    manifests: Manifests,
    /// The functions that the steps and the symptom call.
    functions: IndexSet<String>,
    /// The names of the optional lines of [`COMMON`] that they need.
    needs: IndexSet<&'static str>,
}

/// The script and its manifests, each with its path in the case's folder.
pub fn files(input: &Input<'_>) -> Option<Vec<(String, String)>> {
    let (script, recording) = (&*input.history.script, &Recording::new(input)?);
    let (quoter, manifests) = (Quoter { namespace: &script.namespace }, Manifests::new(input));
    let mut writer = Writer { input, script, recording, quoter, manifests, functions: [].into(), needs: [].into() };
    let test = writer.test()?;
    let steps = writer.steps(&test)?;
    let text = writer.script(&test, &steps);
    Some([(SCRIPT.to_owned(), text)].into_iter().chain(writer.manifests.files).collect())
}

/// The shell counts whole seconds.
fn seconds(duration: Duration) -> u64 {
    duration.millis().div_ceil(1000).max(1)
}

/// A shell function, on one line if that is short.
fn function(name: &str, lines: &[String]) -> String {
    match lines {
        [line] if line.len() + name.len() < 125 && !line.contains(" # ") && !line.contains('\n') => {
            format!("{name}() {{ {line}; }}\n")
        }
        _ => format!("{name}() {{\n{}}}\n", lines.iter().map(|line| format!("  {line}\n")).collect::<String>()),
    }
}

impl Writer<'_> {
    fn script(&mut self, test: &Test, steps: &[String]) -> String {
        let ready = self.recording.readiness().map(|(is, ought)| {
            format!(
                " && [ \"$(field \"$resource\" {})\" = \"$(field \"$resource\" {})\" ]",
                literal(&is),
                literal(&ought)
            )
        });
        let settled = function("settled", &[format!("has_pods{}", ready.unwrap_or_default())]);
        let settings = self.settings(test);
        self.start_program();
        let (manifests, has_crds) = (&self.manifests, !self.input.crds.is_empty());
        let installs = [("crds", has_crds), ("setup", manifests.has_setup), ("unbundled", manifests.image.is_none())];
        self.needs.extend(installs.into_iter().filter_map(|(name, is_needed)| is_needed.then_some(name)));
        let common = COMMON.lines().skip(1).filter_map(|line| match line.split_once(" #if ") {
            Some((line, name)) => self.needs.contains(name).then(|| format!("{line}\n")),
            None => Some(format!("{line}\n")),
        });
        let own = [function("steps", steps), function("symptom", &test.lines), settled, settings];
        let functions = own.into_iter().chain(self.functions.iter().cloned());
        header::text(self) + &functions.chain(common).collect::<String>()
    }

    fn settings(&mut self, test: &Test) -> String {
        let (script, every) = (self.script, self.nudge());
        let timing = self.input.profile.spec.timing.nudged(every);
        let patience = seconds(timing.patience()).max(LEAST_PATIENCE);
        let deadline = seconds(timing.deadline()).max(2 * patience);
        // The script sees only the members' pods, so any other work must get until the deadline.
        let patience = if test.is_about_unready_pods || self.recording.has_unseen_work() { deadline } else { patience };
        let at_work = if test.is_about_unready_pods { "'^never'" } else { "'ready=(False| )|Z$'" };
        let groups = self.quoter.words(script.groups.iter().map(|group| group.pods.to_string()));
        let names: Vec<_> = script.groups.iter().map(|group| plain(&group.name)).collect();
        let (hold, every) = (seconds(timing.hold), every.map(|it| format!(" nudge_every={}", seconds(it))));
        let image = literal(self.manifests.image.as_deref().unwrap_or("none"));
        let lines = [
            format!(
                "resource={} bug={}",
                self.quoter.word(&recording::name(&script.resource)),
                self.quoter.word(&test.bug)
            ),
            format!("groups=({groups}) # from 0: {}", names.join(", ")),
            format!("hold={hold} patience={patience} deadline={deadline}{} # seconds", every.unwrap_or_default()),
            format!(
                "at_work={at_work} recorded_namespace={} recorded_image={image}",
                literal(&plain(&script.namespace))
            ),
        ];
        function("settings", &lines)
    }
}
