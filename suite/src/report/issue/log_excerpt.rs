//! The operator's log around a failure, with repeats folded.

use std::collections::HashSet;
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::bytes::Regex;

use super::key_events::KeyEvents;
use crate::operator::crash;
use crate::report::case_folder::{OPERATOR_LOG, clock, log_line};
use crate::report::text::{block, clip};

/// The lines after the first step that is shown, and the lines before the end.
const FIRST_LINES: usize = 15;
const LAST_LINES: usize = 20;
const RELEVANT_LINES: usize = 15;
/// The lines that are shown after the cause of a crash.
const FRAMES: usize = 12;
const WIDTH: usize = 400;
const MOST_CAUSES: usize = 4;
/// A log arrives later than the change that it tells of.
const LAG_MILLIS: u64 = 500;

/// Times, durations and request IDs, in which repeats of a line differ. Counts and names are not among them.
static TIMES_AND_IDS: LazyLock<Regex> = LazyLock::new(|| {
    let parts = [
        r"\d{4}[-/]\d\d[-/]\d\d",
        r"\d\d:\d\d:\d\d([.,]\d+)?",
        r"\d+\.\d{3,}|\d{10,}",
        r"[\d.]+(ns|us|\xc2\xb5s|ms|s)\b",
        r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    ];
    Regex::new(&format!("(?-u){}", parts.join("|"))).expect("the pattern is valid")
});

static ERROR_WORDS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i-u)\b(error|warn|warning|panic|fatal)\b").expect("the pattern is valid"));

struct Folded<'a> {
    first: u64,
    last: u64,
    count: usize,
    line: &'a str,
}

pub fn of(log: &[(u64, String)], events: &KeyEvents) -> String {
    if log.is_empty() {
        return "The operator logged nothing.".into();
    }
    let from = events.shown.iter().find(|event| event.step).map_or(0, |event| event.at);
    let until = events.shown.last().map_or(u64::MAX, |event| event.at.saturating_add(LAG_MILLIS));
    let mut window = log.partition_point(|(at, _)| *at < from)..log.partition_point(|(at, _)| *at <= until);
    let mut notes = Vec::new();
    if window.is_empty() {
        let from = clock(from);
        notes.push(format!("The operator logged nothing from {from} s to the failure. These are the nearest lines."));
        window = window.end.saturating_sub(5)..log.len().min(window.end + 5);
    }
    let lines = shorten(&fold(&log[window.clone()]), events);
    notes.push(match (window.start, log.len() - window.end) {
        (0, 0) => format!("From `{OPERATOR_LOG}`:"),
        (before, 0) => format!("From `{OPERATOR_LOG}`, with {before} earlier lines cut:"),
        (before, after) => format!("From `{OPERATOR_LOG}`, with {before} earlier and {after} later lines cut:"),
    });
    format!("{}{}\n\n{}", crashes(log).unwrap_or_default(), notes.join(" "), block("text", &lines.join("\n")))
}

/// The cause of each of the last crashes, with its first frames. The excerpt may cut or fold them.
fn crashes(log: &[(u64, String)]) -> Option<String> {
    let lines: Vec<_> = log.iter().map(|(_, line)| line.as_str()).collect();
    let shown: Vec<_> = crash::end_with_causes(&lines, 0, FRAMES).iter().map(|line| clip(line, WIDTH)).collect();
    (!shown.is_empty()).then(|| format!("It logged a crash:\n\n{}\n\n", block("text", &shown.join("\n"))))
}

/// Of too many lines: the first, the last, and between them errors, warnings and lines that name an object of the evidence.
fn shorten(folded: &[Folded<'_>], events: &KeyEvents) -> Vec<String> {
    let evidence = events.shown.iter().filter(|event| event.is_evidence);
    let names: Vec<_> = evidence.filter_map(|event| event.object.as_deref()?.rsplit(' ').next()).collect();
    let rank = |line: &str| (!ERROR_WORDS.is_match(line.as_bytes()), !names.iter().any(|name| line.contains(name)));
    let mut middle: Vec<_> = (FIRST_LINES..folded.len().saturating_sub(LAST_LINES)).collect();
    middle.sort_by_cached_key(|&index| rank(folded[index].line));
    let relevant = middle.iter().take(RELEVANT_LINES).take_while(|&&index| rank(folded[index].line) != (true, true));
    let cut: HashSet<_> = middle[relevant.count()..].iter().collect();
    let indices: Vec<_> = (0..folded.len()).collect();
    let run = |run: &[usize]| match cut.contains(&run[0]) {
        true => format!("[{} lines are cut here]", run.iter().map(|&index| folded[index].count).sum::<usize>()),
        false => show(&folded[run[0]]),
    };
    indices.chunk_by(|one, next| cut.contains(one) && cut.contains(next)).map(run).collect()
}

/// A line that comes again, even with others between as in a loop of reconciles, stands once where it first came.
fn fold(log: &[(u64, String)]) -> Vec<Folded<'_>> {
    let mut folded = IndexMap::new();
    for (at, line) in log {
        let shown = cut(line);
        let new = Folded { first: *at, last: *at, count: 0, line };
        let same = folded.entry(TIMES_AND_IDS.replace_all(shown.as_bytes(), &b""[..]).into_owned()).or_insert(new);
        (same.last, same.count) = (*at, same.count + 1);
    }
    folded.into_values().collect()
}

/// The start of a long line, and the fields after that which say what went wrong.
pub fn cut(line: &str) -> String {
    static CAUSES: LazyLock<regex::Regex> = LazyLock::new(|| {
        let pattern = r#"(?i)"?\b(msg|message|error|err|reason)"?\s*[:=]\s*("(\\.|[^"\\])*"|[^\s,}]+)"#;
        regex::Regex::new(pattern).expect("the pattern is valid")
    });
    let causes = CAUSES.find_iter(line).filter(|cause| cause.end() > WIDTH).take(MOST_CAUSES);
    causes.fold(clip(line, WIDTH), |line, cause| format!("{line} {}", clip(cause.as_str(), 2 * WIDTH)))
}

fn show(folded: &Folded<'_>) -> String {
    let line = log_line(folded.first, &cut(folded.line));
    match folded.count {
        1 => line,
        count => format!("{line}\n{:9} ^ {count} times, the last at {}", "", clock(folded.last)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_of_a_crash_is_never_cut() {
        let mut log: Vec<_> = (0..300).map(|line| (1, format!("error {line}"))).collect();
        log[150].1 = "Caused by: a.B: no size".into();
        assert!(of(&log, &KeyEvents::default()).contains("Caused by: a.B: no size\nerror 151\n"));
    }

    #[test]
    fn a_loop_is_folded_and_a_flood_is_cut() {
        let round =
            |at: u64| [format!("10:00:{:02}.5 reconciling", at % 60), format!("done in {at}ms")].map(|it| (at, it));
        let mut log: Vec<_> = (0..100).flat_map(round).collect();
        log.extend((0..100).map(|pod| (200, format!("pod db-{pod} {}", "x".repeat(1000)))));
        let excerpt = of(&log, &KeyEvents::default());
        assert_eq!(excerpt.matches("^ 100 times, the last at 0.099").count(), 2, "{excerpt}");
        assert!(
            excerpt.contains("[67 lines are cut here]") && excerpt.contains("pod db-99 ") && excerpt.len() < 22_000
        );
        log[250].1 = "ERROR no such leader".into();
        assert!(
            of(&log, &KeyEvents::default()).contains("[37 lines are cut here]\n[  0.200] ERROR no such leader\n[29 ")
        );
    }
}
