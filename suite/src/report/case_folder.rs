//! The files of one case's folder.

use std::io;

use indexmap::IndexMap;

use super::secret_filter::{Evidence, Lines};
use super::text::{sanitize, sanitize_line};
use super::{bundle, issue, repro};
use crate::history::{Detail, Entry, Event, History, Object};
use crate::input::to_yaml;

pub const ISSUE: &str = "issue.md";
pub const OPERATOR_LOG: &str = "operator.log";

/// Each file's path in the folder, and its content.
pub fn files(evidence: &Evidence) -> io::Result<Vec<(String, Vec<u8>)>> {
    let mut texts = vec![
        (bundle::CASE.to_owned(), evidence.case_file.clone()),
        ("profile.yaml".to_owned(), to_yaml(&evidence.resolved_profile)),
        (OPERATOR_LOG.to_owned(), log(&evidence.operator_log)),
    ];
    texts.extend(evidence.pod_logs.iter().map(|(name, lines)| (format!("pods/{name}"), log(lines))));
    if let Some(history) = &evidence.history {
        texts.extend([("objects.yaml".to_owned(), objects(history)), ("events.txt".to_owned(), events(history))]);
    }
    if evidence.case.needs_attention() {
        let (judgement, Evidence { profile, crds, install, .. }) = (&evidence.case.judgement, evidence);
        let input = evidence.history.iter().zip(profile);
        let input = input.map(|(history, profile)| repro::Input { history, judgement, profile, crds, install });
        let files = input.filter_map(|input| repro::files(&input)).flatten();
        texts.extend(files.map(|(name, text)| (name, evidence.redactor.code(&text))));
        texts.extend(evidence.carried.iter().cloned());
        texts.push((ISSUE.to_owned(), issue::markdown(evidence, &texts)));
    }
    let mut files = bundle::files(evidence)?;
    files.extend(texts.into_iter().map(|(name, text)| (name, text.into_bytes())));
    files.push((bundle::ARCHIVE.to_owned(), bundle::pack(&evidence.case.folder(), &files, bundle::LARGEST_ARCHIVE)?));
    Ok(files)
}

/// Seconds since the case began, which is the clock of every file.
pub fn clock(millis: u64) -> String {
    format!("{}.{:03}", millis / 1000, millis % 1000)
}

fn log(lines: &Lines) -> String {
    lines.iter().map(|(at, line)| log_line(*at, line) + "\n").collect()
}

pub fn log_line(at: u64, line: &str) -> String {
    format!("[{:>7}] {line}", clock(at))
}

/// What existed when the case ended.
fn objects(history: &History) -> String {
    let mut live: IndexMap<&str, &Object> = IndexMap::new();
    for entry in &history.entries {
        match &entry.event {
            Event::Changed(object) if !matches!(object.detail, Detail::KubeEvent { .. }) => {
                live.insert(&object.uid, object)
            }
            Event::Gone(object) => live.swap_remove(object.uid.as_str()),
            _ => None,
        };
    }
    live.sort_by(|_, one, _, other| (&one.kind, &one.name).cmp(&(&other.kind, &other.name)));
    live.values().map(|object| format!("---\n{}\n", sanitize(&to_yaml(&object.value())))).collect()
}

/// Kubernetes' events, as `kubectl get events` would list them.
fn events(history: &History) -> String {
    let line = |entry: &Entry| {
        let Event::Changed(object) = &entry.event else { return None };
        let Detail::KubeEvent { warning, text, .. } = &object.detail else { return None };
        let (about, level) = (&object.value()["involvedObject"], if *warning { "Warning" } else { "Normal " });
        let [kind, name] = ["kind", "name"].map(|key| about[key].as_str().unwrap_or_default());
        Some((entry.at, sanitize_line(&format!("{level} {kind}/{name} {text}"))))
    };
    log(&history.entries.iter().filter_map(line).collect())
}
