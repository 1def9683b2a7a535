//! `issue.md`: a failure, told to someone who has never heard of Shakedown.

mod key_events;
mod log_excerpt;
mod pods;
mod resource;

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::Evidence;
use super::bundle::{ARCHIVE, HISTORY};
use super::case_folder::{OPERATOR_LOG, clock};
use super::redact::MARK;
use super::repro::SCRIPT;
use super::text::{block, clip, code, prose, row};
use crate::checks::{Row, Verdict, Violation};
use crate::history::{Event, History, Object};
use crate::runner::Rate;
use key_events::KeyEvent;

/// GitHub takes 65,536 characters. The rest is left for the reporter's own words.
const LONGEST: usize = 60_000;
const LONGEST_TITLE: usize = 160;
const LONGEST_SENTENCE: usize = 1000;
const MOST_STEPS: usize = 40;
const MOST_DIFFERENCES: usize = 50;
const MOST_GROUPS: usize = 30;

/// `files` are the other texts of the case's folder.
pub fn markdown(evidence: &Evidence, files: &[(String, String)]) -> String {
    let judgement = &evidence.case.judgement;
    let (history, first) = (evidence.history.as_ref(), judgement.violations.first());
    let events = history.map(|history| key_events::choose(history, first)).unwrap_or_default();
    let script = files.iter().any(|(name, _)| name == SCRIPT);
    let long_reason = judgement.reason.as_deref().filter(|why| why.contains('\n'));
    let sections = [
        ("", Some(opening(evidence, &events.shown, script))),
        ("Steps", history.map(|history| steps(history, first))),
        ("Pod counts", topology(&judgement.topology)),
        ("All differences", first.and_then(differences)),
        ("What happened", events.table()),
        ("Pods", history.and_then(|history| pods::section(history, first, &evidence.pod_logs))),
        (
            "Also",
            evidence
                .case
                .notes()
                .iter()
                .skip(evidence.case.rate.iter().count())
                .map(|it| format!("- {}\n", prose(it)))
                .reduce(|all, it| all + &it),
        ),
        ("Why it ended", long_reason.map(|why| block("text", &clip(why, 8000)))),
        ("Operator log", Some(log_excerpt::of(&evidence.operator_log, &events))),
        ("Resource", history.and_then(resource::section)),
        ("Reproduce", Some(reproduce(evidence, files, script))),
    ];
    let mut markdown = String::new();
    for (heading, body) in sections.into_iter().filter_map(|(heading, body)| Some((heading, body?))) {
        if !heading.is_empty() {
            markdown += &format!("\n## {heading}\n\n");
        }
        // Each section has limits of its own, but escaping can multiply what they let through.
        let fits = markdown.len() + body.len() <= LONGEST;
        markdown += if fits { &body } else { "This section is too long for an issue. See the bundle." };
        markdown.push('\n');
    }
    markdown
}

fn sentence(text: &str) -> String {
    prose(&clip(text.trim(), LONGEST_SENTENCE))
}

/// The title, and all that a reader in a hurry needs.
fn opening(evidence: &Evidence, events: &[KeyEvent], script: bool) -> String {
    let (judgement, history) = (&evidence.case.judgement, evidence.history.as_ref());
    let why = judgement.reason.as_deref().and_then(|why| why.lines().next()).unwrap_or_default();
    let subject = history.map_or(&evidence.operator.name, |history| &history.script.resource.kind);
    let title = match judgement.violations.first() {
        Some(first) => format!("{subject}: {}", first.message.split("; ").next().unwrap_or_default()),
        None => format!("{subject}: no verdict on {}, because {why}", evidence.case.name),
    };
    let mut points: Vec<(&str, String)> = Vec::new();
    points.extend(history.map(|history| ("Expected", sentence(&history.script.description))));
    for (index, violation) in judgement.violations.iter().enumerate() {
        points.push((if index == 0 { "Actual" } else { "Also" }, actual(violation, history)));
    }
    if judgement.verdict == Verdict::Inconclusive {
        let caveat =
            if judgement.violations.is_empty() { " This does not mean that the operator has a bug." } else { "" };
        points.push(("Inconclusive", format!("{}.{caveat}", sentence(why.trim_end_matches(['.', ':'])))));
    }
    points.push(("How often", recurrence(evidence)));
    let help = evidence.case.help().unwrap_or("None: Shakedown did only what the steps say".into());
    let nudge = if help.contains("nudged") {
        " A nudge is a harmless edit of the resource, to have it reconciled."
    } else {
        ""
    };
    points.push(("Help", format!("{}.{nudge}", sentence(&help))));
    points.push(("Where to look", where_to_look(events, script)));
    let cluster = history.map(|history| &history.cluster).or(evidence.cluster.as_ref());
    let versions = format!(
        "operator {}; {}Shakedown {}, case `{}`.",
        evidence.operator,
        cluster.map(|it| format!("Kubernetes {}; ", it.kubernetes_version)).unwrap_or_default(),
        env!("CARGO_PKG_VERSION"),
        evidence.case.name
    );
    points.push(("Versions", sentence(&versions)));
    points.extend(cluster.map(|cluster| {
        let kind = match cluster.kind {
            crate::cluster::Kind::Local => {
                "local (a real control plane, and Shakedown's own node in place of a kubelet)".into()
            }
            kind => kind.to_string(),
        };
        ("Cluster", sentence(&format!("{kind}.")))
    }));
    points.extend(cluster.map(|cluster| ("Application", application(&cluster.pods, history))));
    let points: Vec<_> = points.into_iter().map(|(label, text)| format!("- **{label}:** {text}")).collect();
    format!("# {}\n\n{}", prose(&clip(&title, LONGEST_TITLE)), points.join("\n"))
}

fn recurrence(evidence: &Evidence) -> String {
    let (alike, runs) = (evidence.earlier_runs.iter().filter(|it| **it).count() + 1, evidence.earlier_runs.len() + 1);
    match evidence.case.rate {
        Some(Rate { failed, runs }) => format!("It failed again in {failed} of {runs} further runs."),
        None if runs == 1 => "This is the case's first run. `--repeat` shows whether it recurs.".into(),
        None => format!("In {alike} of the {runs} runs that had ended when this was written."),
    }
}

/// What ran in the members' pods, and which images those asked for.
fn application(pods: &str, history: Option<&History>) -> String {
    let is_member =
        |history: &History, pod: &Object| history.script.groups.iter().any(|it| it.pods.matches(&pod.labels));
    let images = history.into_iter().flat_map(|history| {
        history.entries.iter().filter_map(move |entry| match &entry.event {
            Event::Changed(pod) if is_member(history, pod) => pod.pod().filter(|it| it.started).map(|it| &it.images),
            _ => None,
        })
    });
    let images: BTreeSet<_> = images.flatten().filter(|image| !pods.contains(*image)).map(String::as_str).collect();
    let images = (!images.is_empty()).then(|| format!(" The pods asked for {}.", Vec::from_iter(images).join(", ")));
    let imitated = ["stand-ins", "simulated"].iter().any(|kind| pods.contains(kind));
    let caveat = if imitated {
        " A stand-in only imitates the application, and nothing runs in a simulated container."
    } else {
        ""
    };
    sentence(&format!("It ran as {pods}.{}{caveat}", images.unwrap_or_default()))
}

/// The list that a message has cut short. What differs only in the object's name stands once.
fn differences(violation: &Violation) -> Option<String> {
    let mut alike = IndexMap::<&str, Vec<&str>>::new();
    for item in &violation.items {
        let (object, difference) = item.split_once(": ").unwrap_or(("", item));
        alike.entry(difference).or_default().push(object);
    }
    let line = |(difference, objects): (&&str, &Vec<&str>)| {
        format!("- {}", prose(&clip(format!("{}: {difference}", objects.join(", ")).trim_start_matches(": "), 500)))
    };
    let mut lines: Vec<_> = alike.iter().take(MOST_DIFFERENCES).map(line).collect();
    lines.extend((alike.len() > MOST_DIFFERENCES).then(|| format!("- {} more", alike.len() - MOST_DIFFERENCES)));
    (violation.items.len() > 1).then(|| lines.join("\n"))
}

fn actual(violation: &Violation, history: Option<&History>) -> String {
    let last = history.zip(violation.evidence.last()).and_then(|(history, entry)| history.entries.get(*entry));
    let waited = match last.map(|entry| &entry.event) {
        Some(Event::Stalled { millis, .. }) => {
            format!(" Nothing changed for {:.1} s.", *millis as f64 / 1000.0)
        }
        _ => String::new(),
    };
    let known =
        violation.known.as_ref().map(|link| format!(" It is listed under `knownFailures`: {}", code(&clip(link, 300))));
    let Violation { step, message, check, .. } = violation;
    format!("In step {step}, {}.{waited} (Check: {}.){}", sentence(message), code(check), known.unwrap_or_default())
}

fn where_to_look(events: &[KeyEvent], script: bool) -> String {
    let shown: Vec<_> = events.iter().filter(|event| event.is_evidence).collect();
    let objects: BTreeSet<_> = shown.iter().filter_map(|event| event.object.as_deref()).collect();
    let objects: Vec<_> = objects.into_iter().take(4).collect();
    let mut text = match (events.first(), events.last()) {
        (Some(first), Some(last)) => {
            let handling =
                if objects.is_empty() { "did".into() } else { format!("did with {}", objects.join(" and ")) };
            let (from, to) = (clock(first.at), clock(last.at));
            sentence(&format!(
                "Check what the operator {handling} between {from} s and {to} s. The events and its log are below."
            ))
        }
        _ => "The reason above, and the operator's log below.".to_owned(),
    };
    if script {
        text += " `repro.sh` takes the steps up to the failure with plain `kubectl`.";
    }
    text
}

fn steps(history: &History, violation: Option<&Violation>) -> String {
    let mut begun = history.entries.iter().filter_map(|entry| match entry.event {
        Event::Step { index, .. } => Some(index + 1),
        _ => None,
    });
    let (steps, last) = (&history.script.steps, begun.next_back().unwrap_or(0));
    let (marked, mark) = violation.map_or((last, "ended here"), |violation| (violation.step, "fails here"));
    let mut lines = Vec::new();
    for (number, step) in (1..).zip(steps).skip(marked.saturating_sub(MOST_STEPS)).take(MOST_STEPS) {
        let mut title = clip(&step.title, 400);
        if let Some(initial) = title.get_mut(..1) {
            initial.make_ascii_uppercase();
        }
        let note = match number {
            _ if number == marked => &format!(" **It {mark}.**"),
            _ if number > last => " (Not reached.)",
            // The first wait explains the word.
            2 => " Settled means that the wanted pods are ready and stay ready.",
            _ => "",
        };
        lines.push(format!("{number}. {}.{note}", prose(&title)));
    }
    if lines.len() < steps.len() {
        lines.push(format!("\n{} more steps are left out; `case.yaml` has them.", steps.len() - lines.len()));
    }
    lines.join("\n")
}

fn topology(rows: &[Row]) -> Option<String> {
    let (joined, noted) = (rows.iter().any(|row| row.joined.is_some()), rows.iter().any(|row| !row.note.is_empty()));
    let line = |cells: [String; 6]| {
        let columns = cells.into_iter().zip([true, true, true, true, joined, noted]);
        row(columns.filter_map(|(cell, shown)| shown.then_some(cell)))
    };
    let mut lines = vec![
        line(["Group", "Pods wanted", "Pods", "Ready", "Joined the application", "Note"].map(str::to_owned)),
        line(["---", "---:", "---:", "---:", "---:", "---"].map(str::to_owned)),
    ];
    lines.extend(rows.iter().take(MOST_GROUPS).map(|row| {
        let count =
            |count: usize| if count == row.wanted as usize { count.to_string() } else { format!("**{count}**") };
        let (group, note) = (prose(&clip(&row.group, 100)), prose(&clip(&row.note, 300)));
        let joined = row.joined.map(count).unwrap_or_default();
        line([group, row.wanted.to_string(), count(row.pods), count(row.ready), joined, note])
    }));
    if rows.len() > MOST_GROUPS {
        lines.push(format!("\n{} more groups are left out; `bundle.json` has them.", rows.len() - MOST_GROUPS));
    }
    (!rows.is_empty()).then(|| lines.join("\n"))
}

fn reproduce(evidence: &Evidence, files: &[(String, String)], script: bool) -> String {
    let mut text = format!(
        "Shakedown, a test suite for Kubernetes operators, wrote this report. Its `{ARCHIVE}` holds the evidence: every \
         change of every object (`{HISTORY}`), the final objects, the events, `{OPERATOR_LOG}` and the pods' logs."
    );
    if files.iter().any(|(_, text)| text.contains(MARK)) {
        text += &format!(" Secrets, and content that the verdict does not need, are replaced by `{MARK}`.");
    }
    let mut commands = Vec::new();
    if script {
        commands.push(format!("tar xzf {ARCHIVE}"));
        let folder = evidence.case.folder();
        commands.push(format!("{folder}/repro.sh --context CONTEXT   # kubectl only; exits 1 if it sees the bug"));
    }
    if evidence.history.is_some() {
        commands.push(format!("shakedown replay {ARCHIVE}   # checks the recorded history again; needs no cluster"));
    }
    commands.push(format!("shakedown replay {ARCHIVE} --live   # says what it needs, asks, and runs the case again"));
    format!("{text}\n\n{}", block("sh", &commands.join("\n")))
}
