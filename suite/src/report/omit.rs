//! Leaves out what may hold a secret in any form, and what a reader does not need.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use serde_json::Value;

use super::redact::{MARK, leaves};
use super::secret_filter::Lines;
use crate::case::Action;
use crate::checks::judge;
use crate::history::{Event, History, Object};
use crate::operator::crash;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const CONTAINERS: [&str; 3] = ["containers", "initContainers", "ephemeralContainers"];

/// What a history can do without.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    /// The values of ConfigMaps, and the same settings as the application prints them.
    ConfigMapData,
    /// The commands, arguments and variables of containers.
    ContainerCommands,
}

/// Replaces text by a digest, which shows when the text changed. Its key is never written down.
#[derive(Default)]
pub struct Digests(RandomState);

impl Digests {
    /// The history without the content of Secrets, ConfigMaps and containers' commands. If it is `to_replay`, the last
    /// two stay where the judgement would differ without them.
    pub fn history(&self, history: History, to_replay: bool) -> History {
        let most = to_replay.then(|| self.without(&[], &history));
        let whole = most.as_ref().map(judge);
        let choices =
            [&[Part::ConfigMapData, Part::ContainerCommands][..], &[Part::ConfigMapData], &[Part::ContainerCommands]];
        let mut choices = choices.into_iter().map(|parts| self.without(parts, &history));
        let least = choices.find(|less| whole.as_ref().is_none_or(|whole| *whole == judge(less)));
        least.or(most).expect("with no judgement to keep, the first choice is taken")
    }

    fn without(&self, parts: &[Part], history: &History) -> History {
        let revisions = history.script.actions().filter_map(|action| match action {
            Action::Edit(edit) => edit.revision.as_deref(),
            _ => None,
        });
        let omitter =
            Omitter { digests: self, parts, revisions: revisions.collect(), kind: &history.script.resource.kind };
        let mut less = history.clone();
        for entry in &mut less.entries {
            if let Event::Changed(object) | Event::Gone(object) = &mut entry.event {
                *object = omitter.object(object);
            } else if let (Event::Settings { lines }, true) = (&mut entry.event, parts.contains(&Part::ConfigMapData)) {
                lines.iter_mut().for_each(|line| *line = self.of(line));
            }
        }
        less
    }

    fn of(&self, text: &str) -> String {
        format!("{MARK}-{:012x}", self.0.hash_one(text) >> 16)
    }
}

struct Omitter<'a> {
    digests: &'a Digests,
    parts: &'a [Part],
    /// The text by which checks know each new pod template.
    revisions: Vec<&'a str>,
    /// That of the resource, whose spec is what the reader came for.
    kind: &'a str,
}

impl Omitter<'_> {
    fn object(&self, object: &Arc<Object>) -> Arc<Object> {
        let is_secret = object.kind == "Secret";
        let has_config = object.kind == "ConfigMap" && self.parts.contains(&Part::ConfigMapData);
        let has_commands = self.parts.contains(&Part::ContainerCommands) && object.kind != self.kind;
        let has_commands = has_commands && object.json().contains("ontainers\":");
        if !(is_secret || has_config || has_commands || object.json().contains(LAST_APPLIED)) {
            return object.clone();
        }
        let mut value = object.value();
        for key in ["data", "binaryData", "stringData"].into_iter().filter(|_| is_secret || has_config) {
            for data in value.get_mut(key).and_then(Value::as_object_mut).into_iter().flat_map(|it| it.values_mut()) {
                match is_secret {
                    true => *data = self.digests.of(&data.to_string()).into(),
                    false => self.digest(data),
                }
            }
        }
        if has_commands {
            self.containers(&mut value, false);
        }
        // It repeats the whole object.
        let applied = value.pointer_mut("/metadata/annotations").and_then(|all| all.get_mut(LAST_APPLIED));
        applied.into_iter().filter(|_| !self.parts.is_empty() || is_secret).for_each(|applied| self.digest(applied));
        Arc::new(Object::new(value))
    }

    fn containers(&self, value: &mut Value, inside: bool) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.containers(item, inside)),
            Value::Object(map) => {
                for (key, value) in map {
                    match key.as_str() {
                        "command" | "args" | "value" if inside => self.digest(value),
                        key => self.containers(value, inside || CONTAINERS.contains(&key)),
                    }
                }
            }
            _ => {}
        }
    }

    fn digest(&self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.digest(item)),
            Value::String(text) if !text.is_empty() && !self.revisions.contains(&text.as_str()) => {
                let revisions = self.revisions.iter().filter(|revision| text.contains(**revision));
                *text = revisions.fold(self.digests.of(text), |all, revision| format!("{all} {revision}"));
            }
            _ => {}
        }
    }
}

/// Blanks each text and number in `value`.
fn blank(value: &mut Value) {
    leaves(value).into_iter().filter(|leaf| leaf.is_string() || leaf.is_number()).for_each(|leaf| *leaf = MARK.into());
}

/// Blanks what a profile passes to programs: its probes' arguments, and the operator's variables and Helm values.
pub fn from_profile(mut profile: Value) -> Value {
    for probe in profile.get_mut("probes").and_then(Value::as_object_mut).into_iter().flat_map(|it| it.values_mut()) {
        for way in ["exec", "command"] {
            let words = probe.get_mut(way).and_then(Value::as_array_mut).filter(|words| words.len() > 1);
            words.into_iter().for_each(|words| drop(words.splice(1.., [MARK.into()])));
        }
        ["/http/headers", "/http/body"].iter().for_each(|path| probe.pointer_mut(path).into_iter().for_each(blank));
    }
    let paths = ["/operator/run/env", "/operator/deploy/helm/values"];
    paths.iter().for_each(|path| profile.pointer_mut(path).into_iter().for_each(blank));
    profile
}

/// Blanks the values of a ConfigMap.
pub fn from_manifest(object: &mut Value) {
    if object["kind"] == "ConfigMap" {
        ["data", "binaryData"].iter().for_each(|key| object.get_mut(key).into_iter().for_each(blank));
    }
}

/// Of the log of an operator that serves others too: the lines that name the case's namespace, and the crash by
/// which it exited, if it did.
pub fn other_tenants(log: Lines, history: Option<&History>) -> Lines {
    let namespace = history.map(|history| history.script.namespace.as_str());
    let mut entries = history.iter().flat_map(|history| &history.entries);
    let exited = entries.any(|entry| matches!(entry.event, Event::OperatorExited { .. }));
    let texts: Vec<_> = log.iter().map(|(_, line)| line.as_str()).collect();
    let causes = if exited { crash::fatal_causes(&texts) } else { vec![] };
    let is_crash = |index: usize| {
        causes.contains(&index)
            || (causes.first().is_some_and(|first| index > *first) && crash::is_trace(&texts, index))
    };
    let is_ours = |line: &str| namespace.is_some_and(|namespace| line.contains(namespace));
    let ours = log.iter().enumerate().filter(|(index, (_, line))| is_ours(line) || is_crash(*index));
    let mut ours: Lines = ours.map(|(_, line)| line.clone()).collect();
    if ours.len() < log.len() {
        let count = log.len() - ours.len();
        ours.insert(0, (0, format!("[{count} lines that do not name the case's namespace are left out]")));
    }
    ours
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::case::Assertion;
    use crate::checks::story::Story;
    use crate::history::Entry;
    use crate::input::Expression;

    fn story() -> Story {
        let mut story = Story::settled(1, "");
        let object = |kind: &str, name: &str, value: &str| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "data": {"a": value}});
        let container = json!({"name": "db", "args": ["in-args"], "env": [{"name": "A", "value": "in-env"}]});
        story
            .edit("conf", object("ConfigMap", "conf", "in-config"))
            .edit("auth", object("Secret", "auth", "in-secret"));
        story.edit("auth", json!({"data": {"a": "in-secret-too"}}));
        story.edit("db", json!({"spec": {"template": {"spec": {"containers": [container]}}}}));
        story
    }

    fn left(story: &mut Story) -> Vec<&'static str> {
        let history = Digests::default().history(story.finish().history.clone(), true);
        assert_eq!(judge(&history), story.judgement());
        let secrets = history.entries.iter().filter_map(|entry| match &entry.event {
            Event::Changed(object) if object.kind == "Secret" => Some(object.value()["data"]["a"].to_string()),
            _ => None,
        });
        assert_eq!(secrets.collect::<std::collections::HashSet<_>>().len(), 2);
        let text = json!(history.entries).to_string();
        ["in-args", "in-env", "in-config", "in-secret"].into_iter().filter(|it| text.contains(it)).collect()
    }

    #[test]
    fn content_is_left_out_unless_the_judgement_needs_it() {
        assert_eq!(left(&mut story()), [""; 0]);
        let asserting = |statement: &str| {
            let step = Action::Assert(Assertion::Always(Expression::parse(statement).unwrap()));
            left(story().step(step, &[]).drain().settle())
        };
        assert_eq!(asserting("configMaps[0].data.a == 'in-config'"), ["in-config"]);
        assert_eq!(
            asserting("workloads[0].spec.template.spec.containers[0].args == ['in-args']"),
            ["in-args", "in-env"]
        );
    }

    #[test]
    fn a_shared_log_keeps_only_our_lines_and_the_crash_by_which_it_exited() {
        let mut history = Story::created(1, "").history;
        let ours = format!("sync {}/demo", history.script.namespace);
        let log = ["sync shop/db", &ours, "  detail of shop", "panic: nil map", "main.f()", "\t/f.go:1"];
        let kept = |history: &History| -> Vec<String> {
            let kept = other_tenants(log.map(|line| (1, line.to_owned())).into(), Some(history));
            kept.into_iter().map(|(_, line)| line).collect()
        };
        let alive = kept(&history);
        assert!(alive[0].starts_with("[5 lines") && alive[1..] == [log[1]], "{alive:?}");
        history.entries.push(Entry { at: 1, event: Event::OperatorExited { how: "exited".into() } });
        let dead = kept(&history);
        assert!(dead[0].starts_with("[2 lines") && dead[1..] == [log[1], log[3], log[4], log[5]], "{dead:?}");
    }
}
