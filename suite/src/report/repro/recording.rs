//! What the script needs to know of the recorded run.

use serde_json::Value;

use super::Input;
use crate::case::{Action, Target};
use crate::checks::{Symptom, Verdict};
use crate::history::{Event, History, Object, State};

pub struct Recording<'a> {
    history: &'a History,
    pub symptom: Symptom,
    pub message: &'a str,
    /// The entry at which the symptom was certain, the position of its step, and the state then.
    entry: usize,
    pub step: usize,
    pub end: State,
}

/// An object's type and name, as kubectl takes them with no room for doubt.
pub fn name(Target { api_version, kind, name }: &Target) -> String {
    match api_version.split_once('/') {
        Some(("apps", _)) | None => format!("{}/{name}", kind.to_lowercase()),
        Some((group, version)) => format!("{kind}.{version}.{group}/{name}"),
    }
}

impl<'a> Recording<'a> {
    /// None unless the resource had settled once, and kubectl alone could have brought it to the symptom.
    pub fn new(Input { history, judgement, .. }: &Input<'a>) -> Option<Self> {
        let any_new = judgement.violations.iter().any(|it| it.known.is_none());
        let mut reported = judgement.violations.iter().filter(|it| it.known.is_none() || !any_new);
        let seen = reported.find_map(|it| Some((it.symptom.clone()?, it.message.as_str(), *it.evidence.last()?)));
        let (symptom, message, entry) = seen.or_else(|| {
            let stalled = history.entries.iter().rposition(|it| matches!(it.event, Event::Stalled { .. }))?;
            let why = judgement.reason.as_deref().filter(|_| judgement.verdict == Verdict::Inconclusive)?;
            judgement.violations.is_empty().then_some((Symptom::Unsettled, why, stalled))
        })?;
        let end = state_at(history, entry);
        let recording = Self { history, symptom, message, entry, step: end.step?, end };
        let left_the_steps =
            |it: &Event| matches!(it, Event::Helped { .. } | Event::Refused { .. } | Event::Unsettled { .. });
        (recording.end.baseline_settled && !recording.events().any(left_the_steps)).then_some(recording)
    }

    pub fn events(&self) -> impl DoubleEndedIterator<Item = &'a Event> + ExactSizeIterator + use<'a> {
        self.history.entries.iter().take(self.entry + 1).map(|entry| &entry.event)
    }

    /// The object's name for kubectl, unless it would have another in a new run.
    pub fn name(&self, uid: &str) -> Option<String> {
        let object = self.end.known(uid)?;
        let value = object.value();
        (object.owned_by("StatefulSet") || value["metadata"]["generateName"].is_null())
            .then(|| name(&Target::of(&value)))
    }

    /// The entry at which a step began, and the UIDs of the objects that it chose.
    pub fn start(&self, step: usize) -> Option<(usize, &'a [String])> {
        self.events().enumerate().find_map(|(entry, event)| match event {
            Event::Step { index, targets } if *index == step => Some((entry, targets.as_slice())),
            _ => None,
        })
    }

    pub fn before(&self, step: usize) -> Option<State> {
        Some(state_at(self.history, self.start(step)?.0))
    }

    /// The first step that acted after the resource last settled, with `object` in place if one is given.
    pub fn first_step_at_issue(&self, object: Option<&str>) -> Option<usize> {
        let is_leaving = |event: &Event| match event {
            Event::Changed(it) | Event::Gone(it) if Some(&*it.uid) == object => {
                it.terminating || matches!(event, Event::Gone(_))
            }
            _ => false,
        };
        let until = self.events().position(is_leaving).unwrap_or(self.entry);
        let settled = state_at(self.history, self.events().take(until).rposition(|it| matches!(it, Event::Settled))?);
        object.map_or(Some(()), |uid| settled.live(uid).map(drop))?;
        let prepares = |step: &usize| {
            let action = &self.history.script.steps[*step].action;
            matches!(action, Action::Write { .. } | Action::KeepWriting | Action::Omitted | Action::Heal)
        };
        Some((settled.step? + 1..self.step).find(|step| !prepares(step)).unwrap_or(self.step))
    }

    /// The milliseconds from the start of the failing step to the symptom.
    pub fn delay(&self) -> u64 {
        let at = |entry: usize| self.history.entries.get(entry).map_or(0, |entry| entry.at);
        at(self.entry).saturating_sub(at(self.end.step_entry))
    }

    /// Whether the operator did work that no member's pod shows.
    pub fn has_unseen_work(&self) -> bool {
        self.events().any(|event| match event {
            Event::Changed(object) => object.owned_by("Job"),
            _ => matches!(event, Event::Exec { .. } | Event::Progress { .. }),
        })
    }

    /// Two JSONPath templates that print the same once the resource is ready. kubectl has no CEL, so they hold the
    /// parts of the settled resource's status that the profile's `ready` names.
    pub fn readiness(&self) -> Option<(String, String)> {
        let settled = state_at(self.history, self.events().position(|it| matches!(it, Event::Settled))?);
        let (paths, values): (Vec<_>, Vec<_>) = self.status(settled.resource()?).into_iter().unzip();
        (!paths.is_empty()).then(|| (paths.join(" "), values.join(" ")))
    }

    /// Whether those two differed at the end.
    pub fn ends_unready(&self) -> bool {
        let last =
            self.end.resource().map(|it| self.status(it).into_iter().map(|(_, value)| value).collect::<Vec<_>>());
        self.readiness().zip(last).is_some_and(|((_, ought), last)| ought != last.join(" "))
    }

    fn status(&self, resource: &Object) -> Vec<(String, String)> {
        let source = self.history.script.ready.as_ref().map_or(String::new(), |it| it.source().replace('\'', "\""));
        let is_plain = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || " -_/".contains(c));
        let is_named =
            |value: &Value| value.as_str().is_some_and(|it| is_plain(it) && source.contains(&format!("\"{it}\"")));
        let (value, mut parts) = (resource.value(), Vec::new());
        let conditions =
            value["status"]["conditions"].as_array().into_iter().flatten().filter(|it| is_named(&it["type"]));
        let conditions = conditions.map(|it| (format!(".status.conditions[?(@.type=={})]", it["type"]), it));
        for (path, part) in [(".status".to_owned(), &value["status"])].into_iter().chain(conditions) {
            for (key, field) in part.as_object().into_iter().flatten().filter(|(key, _)| is_plain(key)) {
                let is_current = key == "observedGeneration" && *field == value["metadata"]["generation"];
                let has_generation = parts.iter().any(|(path, _): &(String, _)| path.ends_with(".observedGeneration}"));
                let wanted = match key.as_str() {
                    _ if is_current && source.contains(key) && !has_generation => "{.metadata.generation}",
                    "type" => continue,
                    _ if is_named(field) && source.contains(&format!(".{key}")) => field.as_str().unwrap_or_default(),
                    _ => continue,
                };
                parts.push((format!("{{{path}.{key}}}"), wanted.to_owned()));
            }
        }
        parts
    }
}

fn state_at(history: &History, entry: usize) -> State {
    let mut state = State::new(history.script.clone(), history.cluster.clone());
    history.entries.iter().take(entry + 1).for_each(|entry| state.apply(entry));
    state
}
