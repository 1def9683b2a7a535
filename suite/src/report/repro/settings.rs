//! The function `settings`, and the others that say what the fixed shell's words mean for one operator.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::library::Parts;
use super::quote::{hole, literal, one_line, plain};
use super::{INSTEAD, Input, Writer};
use crate::case::{Script, Target};
use crate::history::Event;
use crate::input::{self, Duration, to_yaml};
use crate::profile::LoadedProfile;

/// The script looks at the cluster only now and then, and cannot tell when the cluster is starved, as a run can.
const LEAST_PATIENCE: u64 = 15;

/// The shell counts whole seconds.
pub fn seconds(duration: Duration) -> u64 {
    duration.millis().div_ceil(1000).max(1)
}

/// A group's name in the script.
pub fn group_name(script: &Script, group: usize) -> String {
    let name = |group: usize| script.groups.get(group).map(|group| plain(&group.name)).unwrap_or_default();
    let taken = name(group).is_empty() || (0..group).any(|earlier| name(earlier) == name(group));
    if taken { format!("{}_{group}", name(group)) } else { name(group) }
}

/// An object's type, as kubectl takes it with no room for doubt.
pub fn type_name(target: &Target) -> String {
    match target.api_version.split_once('/') {
        Some((group, version)) => format!("{}.{version}.{group}", target.kind),
        None => target.kind.clone(),
    }
}

/// The seconds of one wait.
#[derive(Clone, Copy)]
pub struct Pace {
    pub hold: u64,
    pub patience: u64,
    pub deadline: u64,
    pub nudge_every: u64,
}

impl Pace {
    pub fn new(profile: &LoadedProfile, nudged: bool, last: bool) -> Self {
        let every = profile.spec.changes.nudge.as_ref().filter(|_| nudged).map(|nudge| nudge.every);
        let timing = profile.spec.timing.nudged(every);
        let patience = seconds(timing.patience()).max(LEAST_PATIENCE);
        Self {
            hold: seconds(timing.hold(last)),
            patience,
            deadline: seconds(timing.deadline()).max(2 * patience),
            nudge_every: every.map_or(0, seconds),
        }
    }

    pub fn usual(profile: &LoadedProfile) -> Self {
        Self::new(profile, true, false)
    }

    /// Assignments to put before a wait, for what is not as usual.
    pub fn overrides(self, profile: &LoadedProfile) -> String {
        let all = |it: Self| {
            [("hold", it.hold), ("patience", it.patience), ("deadline", it.deadline), ("nudge_every", it.nudge_every)]
        };
        let unusual = all(self).into_iter().filter(|setting| !all(Self::usual(profile)).contains(setting));
        unusual.map(|(name, value)| format!("{name}={value} ")).collect()
    }
}

pub fn function(writer: &mut Writer<'_>) -> String {
    let Writer { input, script, quoter, manifests, symptoms, ref mut parts, .. } = *writer;
    let profile = input.profile;
    parts.add_if(!input.crds.is_empty(), "crds");
    parts.add_if(!manifests.setup.is_empty(), "setup");
    parts.add_if(!manifests.operator.is_empty(), "bundled");
    parts.add_if(manifests.image.is_some(), "image");
    let (promises, pace, watched) = (&script.promises, Pace::usual(profile), watched(input, parts));
    parts.add_if(!watched.is_empty(), "watch");
    parts.add_if(promises.leaves_stuck_pods && parts.has("rollout"), "stuck");
    parts.add_if(promises.loses_last_writes.is_some() && parts.has("data") && parts.has("delete kill"), "loses-writes");

    let group = |(index, group): (usize, &crate::case::Group)| {
        format!("    {}\n", quoter.words([group_name(script, index), selector(&group.pods.to_string())]))
    };
    let groups: String = script.groups.iter().enumerate().map(group).collect();
    let roles: Option<Vec<_>> = (script.groups.iter().enumerate())
        .map(|(index, group)| Some(format!("{}={}", group_name(script, index), group.role?)))
        .collect();
    let paths = |paths: &[String]| paths.iter().map(|path| format!("\"$here/{path}\"")).collect::<Vec<_>>().join(" ");
    let installed = profile.spec.operator.installed.as_ref().and_then(|installed| {
        let (namespace, pods) = (installed.namespace.render(&profile.vars), installed.pods.render(&profile.vars));
        Some(format!("{} {}", namespace.ok()?, pods.ok()?))
    });
    parts.add_if(installed.is_some(), "installed");
    parts.add_if(installed.is_some() && !parts.has("bundled program"), "runs-already");
    let doubt = format!("{}. {INSTEAD}", one_line(&symptoms.doubts.join("; ")));
    parts.add_if(!symptoms.doubts.is_empty(), "doubt");

    let checks: Vec<_> = symptoms.checks.iter().map(|check| check.name()).collect();
    // Each line, with the parts that read it if not every script does.
    let lines = [
        ("", format!("symptoms='{}' # what counts as the bug", checks.join(" "))),
        ("", format!("resource=({})", quoter.words([type_name(&script.resource), script.resource.name.clone()]))),
        ("", format!("groups=( # each with the labels of its pods\n{groups}  )")),
        ("members", format!("roles={}", literal(&roles.unwrap_or_default().join(" ")))),
        ("", format!("hold={} # seconds that the wanted state must stand", pace.hold)),
        ("", format!("patience={} # seconds with no progress after which the operator is stuck", pace.patience)),
        ("", format!("deadline={} # seconds for one step", pace.deadline)),
        ("nudge", format!("nudge_every={} # seconds", pace.nudge_every)),
        ("rollout no-runaway no-destroy", format!("rollout={}", to_yaml(&promises.rollout).trim())),
        ("no-runaway", format!("surge={} # pods that a group may have beyond its size", promises.surge)),
        ("volumes", format!("volume_policy={} # on a scale-down", to_yaml(&promises.volumes_on_scale_down).trim())),
        ("no-destroy", format!("victim={}", symptoms.deleted_kind())),
        ("no-destroy", format!("replaces_failed_members={}", u8::from(promises.replaces_failed_members))),
        ("no-destroy", format!("recreates_workloads={}", u8::from(promises.recreates_workloads))),
        ("loses-writes", format!("loses_last_writes={} # seconds", promises.loses_last_writes.map_or(0, seconds))),
        ("watch", format!("watched=({})", watched.join(" "))),
        ("setup", format!("setup=({})", paths(&manifests.setup))),
        ("bundled", format!("bundled=({})", paths(&manifests.operator))),
        ("installed", format!("installed_pods={}", literal(&one_line(&installed.unwrap_or_default())))),
        ("", format!("recorded_namespace={} # in the manifests", literal(&plain(&script.namespace)))),
        ("image", format!("recorded_image={}", literal(manifests.image.as_deref().unwrap_or_default()))),
        ("doubt", format!("doubt={}", literal(&doubt))),
        ("refusal loses-writes", format!("instead={}", literal(INSTEAD))),
    ];
    let lines = lines.iter().filter(|(readers, _)| readers.is_empty() || parts.has(readers));
    format!("settings() {{\n{}}}\n", lines.map(|(_, line)| format!("  {line}\n")).collect::<String>())
}

/// The functions that nudge the operator, and that start it as a program.
pub fn operator(writer: &mut Writer<'_>) -> String {
    let Writer { input: &Input { profile, .. }, script, quoter, ref mut parts, .. } = *writer;
    let (vars, mut text) = (profile.vars_in(&script.namespace), String::new());
    let nudge = profile.spec.changes.nudge.as_ref();
    if let Some(patch) = nudge.and_then(|it| input::render(&it.patch, &vars.with("revision", hole("revision"))).ok()) {
        parts.add("nudge");
        text += "\n# A harmless edit, which stands in for waiting out the operator's resync.\nnudge() {\n  local revision=$1\n";
        let patch = quoter.word(&patch.to_string());
        text += &format!("  kubectl patch \"${{resource[@]}}\" --type merge -p {patch} >/dev/null\n}}\n");
    }
    // Only a run can give a program the certificates for its webhooks.
    if let Some(run) = profile.spec.operator.run.as_ref().filter(|run| run.webhooks.is_none()) {
        let vars = vars.with("port", hole("port")).with("kubeconfig", hole("KUBECONFIG"));
        let vars = vars.with("webhookPort", 9443).with("certDir", hole("work"));
        let word = |prefix: String, text: &input::Text| {
            Some(format!(" {}", quoter.word(&(prefix + &text.render(&vars).ok()?))))
        };
        let (shown, asked): (Vec<_>, Vec<_>) = (run.env.iter())
            .partition(|(_, value)| value.render(&vars).is_ok_and(|value| tells_nothing(&value, &script.namespace)));
        let environment: Option<String> =
            shown.into_iter().map(|(name, value)| word(format!("{name}="), value)).collect();
        let arguments: Option<String> = run.command.iter().skip(1).map(|text| word(String::new(), text)).collect();
        if let Some((environment, arguments)) = environment.zip(arguments) {
            parts.add("program");
            parts.add("workdir");
            let command = format!("exec env{environment} \"$program\"{arguments}");
            let port = if command.contains("\"$port\"") { "  local port=$((20000 + RANDOM % 10000))\n" } else { "" };
            text += &format!("\n# For --operator-program.\nrun_operator() {{\n{port}  {command}\n}}\n");
            if !asked.is_empty() {
                parts.add("variables");
                let names = asked.iter().map(|(name, _)| literal(name)).collect::<Vec<_>>().join(" ");
                text += "\n# The program also needs these from your environment. Their values may be secret, so they are not here.\n";
                text += &format!("check_variables() {{\n  require_variables {names}\n}}\n");
            }
        }
    }
    text
}

/// Whether a variable's value is a switch, or holds no word but those that the script fills in.
fn tells_nothing(value: &str, namespace: &str) -> bool {
    let filled = [hole("port"), hole("KUBECONFIG"), hole("work"), namespace.to_owned()];
    let rest = filled.iter().fold(value.to_owned(), |rest, word| rest.replace(word, ""));
    ["", ":", "true", "false"].contains(&rest.to_lowercase().as_str())
}

/// The kinds of which the script must see every change.
fn watched(input: &Input<'_>, parts: &Parts) -> Vec<String> {
    let mut kinds = vec![];
    kinds.extend(parts.has("removal no-runaway volumes").then(|| "pods".to_owned()));
    kinds.extend(parts.has("volumes").then(|| "persistentvolumeclaims".to_owned()));
    if parts.has("no-runaway undersized") {
        let groups = &input.history.script.groups;
        let workloads = input.history.entries.iter().filter_map(|entry| match &entry.event {
            Event::Changed(object) if object.replicas().is_some() && !object.owned_by("Deployment") => {
                groups.iter().any(|group| group.pods.matches(&object.labels)).then_some(object.kind.as_str())
            }
            _ => None,
        });
        let workloads: BTreeSet<_> = workloads.chain(["StatefulSet"]).collect();
        kinds.extend(workloads.iter().map(|kind| format!("{}s", kind.to_lowercase())));
    }
    kinds
}

/// A selector as `selects` in `look.sh` reads it: no spaces, and `key=(a|b)` for a set.
pub fn selector(source: &str) -> String {
    static SET: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\s+(not)?in\s*\(([^)]*)\)").expect("the pattern is valid"));
    let set = |found: &Captures<'_>| format!("{}=({})", found.get(1).map_or("", |_| "!"), found[2].replace(',', "|"));
    let terms = SET.replace_all(source, set).replace(char::is_whitespace, "").replace("==", "=");
    terms.trim_end_matches(',').to_owned()
}
