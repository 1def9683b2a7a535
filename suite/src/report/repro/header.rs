//! The comment at the top of the script, which is also its `--help`.

use super::library::Parts;
use super::quote::{comment, literal, one_line};
use super::symptoms::Symptoms;
use super::{INSTEAD, Input, Writer};
use crate::report::redact::MARK;

const QUOTE: &str = "#   > ";
const NOTE: &str = "#   - ";

/// Each option, with the part that brings it if not every script has it.
const OPTIONS: [(&str, &str, &str); 8] = [
    ("", "--context NAME", "the cluster, which should be one for tests; the current context is never used"),
    ("", "--namespace NAME", "the namespace to create and work in (default: a random name)"),
    ("", "--keep", "leave what the script made; otherwise it is removed, also on Ctrl-C"),
    ("image", "--image NAME", "install the bundled operator with this image"),
    ("", "--operator FILE", "install the operator from your own manifests; may be repeated"),
    ("program", "--operator-program FILE", "run this build of the operator here, as `run_operator` below shows"),
    ("", "--operator-running", "install no operator: yours runs already, and watches the script's namespace"),
    ("workdir", "--workdir DIR", "where programs run on this machine (default: the current folder)"),
];

/// What the case is, and what it found.
fn opening(input: &Input<'_>, symptoms: &Symptoms<'_>) -> String {
    let (script, profile) = (&input.history.script, input.profile);
    let version = profile.spec.operator.version.as_ref().and_then(|version| version.render(&profile.vars).ok());
    let operator = one_line(&format!("{} {}", profile.spec.name, version.unwrap_or_default()));
    let mut text =
        format!("#!/usr/bin/env bash\n# Reproduces {} on the operator {operator}.\n", one_line(&script.case));
    text += &format!("#\n# Expected:\n{}", comment(QUOTE, &script.description));
    for violation in &symptoms.reported {
        let (check, kubernetes) = (one_line(&violation.check), one_line(&input.history.cluster.kubernetes_version));
        text += &format!("# Seen in step {}, on Kubernetes {kubernetes} ({check}):\n", violation.step);
        text += &comment(QUOTE, &violation.message);
    }
    if symptoms.reported.is_empty() {
        text += "# The recorded run showed no bug, so this script looks for a resource that does not settle.\n";
        text.extend(input.judgement.reason.as_ref().map(|reason| comment(QUOTE, reason)));
    }
    text
}

pub fn text(Writer { input, manifests, symptoms, parts, .. }: &Writer<'_>) -> String {
    let mut text = opening(input, symptoms);
    let operator = match () {
        () if parts.has("bundled runs-already") => "",
        () if parts.has("program") => " --operator-program FILE",
        () => " --operator-running",
    };
    text += &format!("#\n# Usage: ./repro.sh --context NAME{operator} [OPTION]...\n");
    for (_, option, meaning) in OPTIONS.iter().filter(|(part, ..)| part.is_empty() || parts.has(part)) {
        text += &format!("#   {option:24} {meaning}\n");
    }
    text += "# Exit code: 1 if it sees the bug, 0 if it does not, 2 if it cannot tell.\n";
    text += "#\n# It needs bash and kubectl. CRDs are installed only if they are missing.\n";
    if !manifests.images.is_empty() {
        text +=
            "# The cluster must hold these images, or be able to pull them (on kind: kind load docker-image NAME):\n";
    }
    for (name, built) in &manifests.images {
        let note = if *built { ", which you build from the operator's source" } else { "" };
        let swap = if manifests.image.as_ref() == Some(name) { "; --image names another" } else { "" };
        text += &comment(NOTE, &format!("{name}{note}{swap}"));
    }
    let notes = notes(input, symptoms, parts);
    if !notes.is_empty() {
        text += "# Notes:\n";
        text.extend(notes.iter().map(|note| comment(NOTE, note).replace(&format!("\n{NOTE}"), "\n#     | ")));
    }
    text + "\n# awk programs and quoted text hold `$`, `read` names fields that not every case uses, and probes are called by name.\n\
            # shellcheck disable=SC2016,SC2034,SC2317,SC2329\n"
}

fn notes(input: &Input<'_>, symptoms: &Symptoms<'_>, parts: &Parts) -> Vec<String> {
    let (script, pods) = (&input.history.script, &input.history.cluster.pods);
    let objects = || input.install.iter().chain(script.created());
    let mut notes = Vec::new();
    if !pods.starts_with("real containers") {
        notes.push(format!("The pods of the recorded run were: {pods}."));
    }
    if script.ready.is_some() {
        notes.push("It waits for pods, not for the resource's status: the profile reads that with CEL.".into());
    }
    if script.asks_members && !parts.has("members") {
        notes.push("It does not wait for members to join: that probe cannot be put in shell.".into());
    }
    if objects().any(|it| it.to_string().contains(MARK) || it["kind"] == "Secret") {
        notes.push("Secret values were removed from manifests/. Put in values of your own first.".into());
    }
    if objects().any(|it| it["apiVersion"] == "cert-manager.io/v1") {
        notes.push("The operator's manifests need cert-manager.".into());
    }
    if parts.has("no-destroy undersized") {
        notes.push("Let nobody else change the namespace: kubectl cannot tell who did.".into());
    }
    if !symptoms.doubts.is_empty() {
        notes.push(format!("It exits 2 in place of 0, because {}. {INSTEAD}", symptoms.doubts.join("; ")));
    }
    notes
}

/// The whole script, where kubectl cannot take a step, or can see none of what was reported.
pub fn decline(input: &Input<'_>, symptoms: &Symptoms<'_>, why: &str) -> String {
    let mut text = opening(input, symptoms) + "#\n# The steps:\n";
    for (index, step) in input.history.script.steps.iter().enumerate() {
        text += &format!("#   {}. {}\n", index + 1, one_line(&step.title));
    }
    let lines = [format!("CANNOT TELL: {}.", one_line(why)), INSTEAD.to_owned()];
    let [why, instead] = lines.map(|line| literal(&line));
    text + &format!("\n# shellcheck disable=SC2016\nprintf 'repro: %s\\n' \\\n  {why} \\\n  {instead}\nexit 2\n")
}
