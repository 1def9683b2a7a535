//! Removes secrets from a case's record. Nothing reaches any output but through here.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::bundle::{CarriedProfile, FromRun};
use super::omit::{self, Digests};
use super::redact::{Redactor, Secrets, leaves};
use super::summary::{CaseSummary, Details, Operator};
use super::text::{clip, sanitize, sanitize_line};
use crate::case::{Case, Planned, plan};
use crate::checks::Judgement;
use crate::cluster::{ClusterInfo, Kind};
use crate::history::{Event, History, Log, Object};
use crate::images::{Images, RecordedImages};
use crate::input::{self, Error, to_yaml};
use crate::operator::crash;
use crate::profile::LoadedProfile;
use crate::runner::{EvidenceFor, ProfileArgs, Record, Runner, Settings};

/// How much of the operator's log a case that needs attention has in `junit.xml`.
const LOG_LINES: usize = 200;
const LOG_FRAMES: usize = 30;
const LOG_WIDTH: usize = 2000;
/// An operator that outlives a case may log that case's secrets in the next.
const REMEMBERED: usize = 256;
const LONGEST_REMEMBERED: usize = 256;

/// The lines of a log, each with its time.
pub type Lines = Vec<(u64, String)>;

/// All that a case leaves, with no secret in it.
pub struct Evidence {
    pub(super) case: CaseSummary,
    /// Whether the case gets a folder. If not, its logs are not here.
    pub(super) kept: bool,
    pub(super) operator: Operator,
    pub(super) cluster: Option<ClusterInfo>,
    pub(super) history: Option<History>,
    pub(super) operator_log: Lines,
    /// By the name of their file.
    pub(super) pod_logs: Vec<(String, Lines)>,
    pub(super) case_file: String,
    /// With its values filled in.
    pub(super) resolved_profile: Value,
    /// Whether that is the bundled reference profile.
    pub(super) reference: bool,
    /// Missing if the profile is no longer valid without its secrets.
    pub(super) profile: Option<LoadedProfile>,
    pub(super) crds: Vec<Value>,
    pub(super) install: Vec<Value>,
    pub(super) redactor: Redactor,
    /// The files of the profile for a live replay. The bundled one needs none.
    pub(super) carried: Vec<(String, String)>,
    pub(super) images: RecordedImages,
    /// For each earlier run of the case, whether it ended in the same way.
    pub(super) earlier_runs: Vec<bool>,
}

pub struct SecretFilter {
    /// What is known before any case runs.
    secrets: Secrets,
    remembered: Mutex<VecDeque<Vec<u8>>>,
    profile: LoadedProfile,
    crds: Vec<Value>,
    reference: bool,
    /// Whether the operator serves others too.
    shared: bool,
    keep: EvidenceFor,
    digests: Digests,
    carried: Option<CarriedProfile>,
    images: Arc<Images>,
}

impl SecretFilter {
    pub fn new(settings: &Settings, runner: &Runner) -> Self {
        let (profile, mut secrets) = (runner.profile.clone(), of_profile_args(&settings.profile_args));
        for (name, value) in profile.values().as_object().into_iter().flatten() {
            secrets.learn_variable(name, &input::plain(value));
            secrets.guess(&input::plain(value));
        }
        let resolved = resolve(&profile, LoadedProfile::ANY_NAMESPACE);
        let probes = resolved["probes"].as_object().into_iter().flat_map(|probes| probes.values());
        let passed = probes.flat_map(|probe| ["exec", "command", "http"].map(|way| &probe[way]));
        passed.chain([&resolved["operator"]["run"]["env"]]).for_each(|words| secrets.guess_words(words.clone()));
        let choices = profile.document.value["values"].as_object().into_iter().flat_map(|values| values.values());
        let choices: Vec<_> = choices.map(|value| &value["oneOf"]).collect();
        // Every report states the version, and a choice is written in the profile for all to see.
        secrets.learn(json!({"name": [&resolved["operator"]["version"], choices]}));
        secrets.learn(resolved);
        secrets.learn(profile.objects(LoadedProfile::ANY_NAMESPACE).unwrap_or_default().into());
        secrets.learn(runner.operator.listed(&profile.vars_in(LoadedProfile::ANY_NAMESPACE)).into());
        let carried = settings.profile_args.file().map(|_| CarriedProfile::new(&profile));
        let vars = profile.vars_in(LoadedProfile::ANY_NAMESPACE);
        let objects = carried.iter().flat_map(CarriedProfile::objects);
        secrets.learn(objects.filter_map(|object| input::render(object, &vars).ok()).collect());
        Self {
            carried,
            images: runner.images(),
            secrets,
            remembered: Mutex::default(),
            profile,
            crds: runner.operator.crds.clone(),
            reference: settings.profile_args.file().is_none(),
            shared: runner.operator.is_installed(),
            keep: settings.evidence,
            digests: Digests::default(),
        }
    }

    /// Redacts an error about input, which may quote that input.
    pub fn error(args: &ProfileArgs, error: &Error) -> Error {
        Error::new(of_profile_args(args).redactor().text(&error.to_string()))
    }

    /// Redacts messages about a case that has no record yet, or with `None` about the whole run.
    pub fn for_messages(&self, case: Option<&Case>) -> impl Fn(&str) -> String + use<> {
        let redactor = self.secrets_of(case).redactor();
        move |text| redactor.text(text)
    }

    /// Redacts messages about this record.
    pub fn for_record(&self, record: &mut Record) -> impl Fn(&str) -> String + use<> {
        let redactor = self.learn(record).redactor();
        move |text| sanitize(&redactor.text(text))
    }

    /// The lines of the operator's log that concern no other tenant. They may still hold secrets.
    pub fn operator_log(&self, log: &Log, history: Option<&History>) -> Lines {
        if self.shared { omit::other_tenants(log.lines(), history) } else { log.lines() }
    }

    fn secrets_of(&self, case: Option<&Case>) -> Secrets {
        let mut secrets = self.secrets.clone();
        self.remembered.lock().iter().for_each(|value| secrets.add(value.as_slice()));
        if let Some(case) = case {
            secrets.learn(case.value.clone());
            if let Ok(Planned::Ready(script)) = plan(case, &self.profile, LoadedProfile::ANY_NAMESPACE) {
                secrets.learn(json!(script));
            }
        }
        secrets
    }

    /// The evidence of a case that is `order` among the cases and the `repeat`th of its kind.
    pub fn evidence(&self, mut record: Record, order: usize, repeat: u32) -> Evidence {
        let mut clean = RecordRedactor { redactor: self.learn(&mut record).redactor(), seen: HashMap::new() };
        let downtime = record.history.as_ref().and_then(super::downtime::describe);
        let mut case = CaseSummary {
            seconds: (record.seconds * 1000.0).round() / 1000.0,
            judgement: clean.judgement(record.judgement),
            sweep: record.sweep.as_ref().and_then(|sweep| clean.typed(sweep)),
            rate: record.rate,
            found_after: record.found_after,
            unfinished: false,
            details: Details { order, downtime, ..Details::default() },
            ..CaseSummary::unfinished(&record.case, order, repeat)
        };
        let kept = case.needs_attention() || (self.keep == EvidenceFor::All && record.history.is_some());
        let namespace = record.history.as_ref().map(|history| history.script.namespace.as_str());
        let operator_log =
            clean.log(if kept { self.operator_log(&record.operator_log, record.history.as_ref()) } else { vec![] });
        if case.needs_attention() {
            let lines: Vec<_> = operator_log.iter().map(|(_, line)| line.as_str()).collect();
            let end = crash::end_with_causes(&lines, LOG_LINES, LOG_FRAMES);
            case.details.operator_log = end.iter().map(|line| clip(line, LOG_WIDTH)).collect::<Vec<_>>().join("\n");
        }

        let resolved = resolve(&self.profile, namespace.unwrap_or(LoadedProfile::ANY_NAMESPACE));
        let resolved_profile = clean.value(omit::from_profile(resolved));
        let profile = clean.typed(&self.profile.spec).map(|spec| {
            let mut profile = self.profile.clone();
            (profile.spec, profile.vars) = (spec, profile.vars.with("values", &resolved_profile["values"]));
            profile
        });
        let pod_logs = record.pod_logs.iter().filter(|_| kept);
        let version = record.operator_version.map(|version| clean.redactor.text(&version));
        let mut images = self.images.recorded();
        images.extend(record.history.iter().flat_map(super::pulled::by_kubelet));
        let carried = self.carried.clone().filter(|_| case.needs_attention()).map(|carried| {
            let rendered = &record.install[self.profile.setup_length(&record.install)..];
            let has_containers = !self.profile.node.pods.are_processes()
                || record.cluster.as_ref().is_some_and(|it| it.kind != Kind::Local);
            let namespace = namespace.unwrap_or(LoadedProfile::ANY_NAMESPACE);
            carried.files(&FromRun { namespace, rendered, crds: &self.crds, has_containers }, &clean.redactor)
        });
        Evidence {
            carried: carried.unwrap_or_default(),
            images,
            earlier_runs: vec![],
            case,
            kept,
            operator: Operator { name: self.profile.spec.name.clone(), version },
            cluster: record.cluster,
            history: record.history.and_then(|history| clean.history(self.digests.history(history, kept))),
            operator_log,
            pod_logs: pod_logs.map(|pod| (pod.file_name(), clean.log(pod.log.lines()))).collect(),
            case_file: clean.case(&record.case),
            resolved_profile,
            reference: self.reference,
            profile,
            crds: if kept { self.crds.clone() } else { vec![] },
            install: record.install.into_iter().map(|object| clean.value(object)).collect(),
            redactor: clean.redactor,
        }
    }

    fn learn(&self, record: &mut Record) -> Secrets {
        let mut secrets = self.secrets_of(Some(&record.case));
        for value in std::mem::take(&mut record.secrets) {
            let mut remembered = self.remembered.lock();
            if value.len() <= LONGEST_REMEMBERED && !remembered.contains(&value) {
                remembered.push_front(value.clone());
                remembered.truncate(REMEMBERED);
            }
            secrets.add(value);
        }
        record.install.iter().for_each(|object| secrets.learn(object.clone()));
        if let Some(history) = &record.history {
            secrets.learn(json!(history.script));
            for entry in &history.entries {
                secrets.learn(match &entry.event {
                    // Its values are in the record, and here are only their hashes.
                    Event::Changed(object) | Event::Gone(object) if object.kind == "Secret" => {
                        json!({"metadata": object.value()["metadata"]})
                    }
                    Event::Changed(object) | Event::Gone(object) => object.value(),
                    _ => json!(entry),
                });
            }
        }
        secrets
    }
}

/// The secrets in this process's environment, and among the values that the user set.
fn of_profile_args(args: &ProfileArgs) -> Secrets {
    let mut secrets = Secrets::default();
    for (name, value) in std::env::vars_os() {
        secrets.learn_variable(&name.to_string_lossy(), &value.to_string_lossy());
    }
    for (name, value) in args.defaults.iter().chain(&args.set) {
        secrets.learn_variable(name, value);
        secrets.guess(value);
    }
    secrets
}

/// The profile with its values set, and with every expression filled in that needs no more than those.
fn resolve(profile: &LoadedProfile, namespace: &str) -> Value {
    let (mut resolved, vars) = (profile.document.value.clone(), profile.vars_in(namespace));
    for leaf in leaves(&mut resolved) {
        *leaf = input::render(leaf, &vars).unwrap_or_else(|_| leaf.take());
    }
    resolved["values"] = profile.values();
    resolved
}

/// Applies a redactor to the parts of a record.
struct RecordRedactor {
    redactor: Redactor,
    seen: HashMap<String, String>,
}

impl RecordRedactor {
    fn value(&mut self, mut value: Value) -> Value {
        self.redactor.value(&mut value, &mut self.seen);
        value
    }

    /// `None` if what is left is no longer a `T`.
    fn typed<T: Clone + Serialize + DeserializeOwned>(&mut self, typed: &T) -> Option<T> {
        let mut value = serde_json::to_value(typed).ok()?;
        let changed = self.redactor.value(&mut value, &mut self.seen);
        if changed { serde_json::from_value(value).ok() } else { Some(typed.clone()) }
    }

    fn history(&mut self, mut history: History) -> Option<History> {
        history.script = self.typed(&history.script)?;
        for entry in &mut history.entries {
            if let Event::Changed(object) | Event::Gone(object) = &mut entry.event {
                let mut value = object.value();
                if self.redactor.value(&mut value, &mut self.seen) {
                    *object = Arc::new(Object::new(value));
                }
            } else {
                *entry = self.typed(entry)?;
            }
        }
        Some(history)
    }

    fn judgement(&self, mut judgement: Judgement) -> Judgement {
        let Judgement { verdict: _, reason, violations, checks, topology, help } = &mut judgement;
        let texts = (reason.iter_mut())
            .chain(
                violations.iter_mut().flat_map(|it| it.known.iter_mut().chain([&mut it.message]).chain(&mut it.items)),
            )
            .chain(checks.iter_mut().flat_map(|check| &mut check.why))
            .chain(help)
            .chain(topology.iter_mut().map(|row| &mut row.note));
        texts.for_each(|text| *text = self.redactor.text(text));
        judgement
    }

    /// The lines are searched as one text, since a secret may span several.
    fn log(&self, lines: Lines) -> Lines {
        let (mut times, mut text) = (Vec::new(), String::new());
        for (at, line) in lines {
            times.push(at);
            // Colour codes could stand between a name and its value.
            text += &if line.contains('\x1b') { console::strip_ansi_codes(&line) } else { line.as_str().into() };
            text.push('\n');
        }
        text = self.redactor.text(&text);
        times.into_iter().zip(text.split('\n').map(sanitize_line)).collect()
    }

    /// The case's file, with its comments if it has no secret.
    fn case(&mut self, case: &Case) -> String {
        let clean = self.value(case.value.clone());
        if clean == case.value { self.redactor.text(&case.source.text) } else { to_yaml(&clean) }
    }
}
