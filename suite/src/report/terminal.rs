//! What a person sees: live progress on a terminal, plain lines anywhere else.

use std::io::{IsTerminal, Write};
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use console::{Style, style};
use indexmap::IndexMap;
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

use super::text::{sanitize, sanitize_line};
use super::{CaseSummary, Summary};
use crate::checks::{Status, Verdict, table};

const SPINNER: &str = "{spinner:.cyan} {prefix:24.bold} {elapsed:>3}  {wide_msg}";

/// Standard output for results, and standard error for progress.
#[derive(Default)]
pub struct Terminal {
    pub progress: MultiProgress,
    /// A pass gets its table of groups and its checks too.
    pub verbose: bool,
}

fn label(verdict: Verdict) -> (&'static str, Style) {
    match verdict {
        Verdict::Pass => ("PASS", Style::new().green()),
        Verdict::Fail => ("FAIL", Style::new().red()),
        Verdict::Skipped => ("SKIP", Style::new().yellow()),
        Verdict::Inconclusive => ("INCONCLUSIVE", Style::new().magenta()),
    }
}

/// The verdict of a case and its reasons, in plain text. Paths start from `folder`.
pub fn describe_case(case: &CaseSummary, folder: Option<&Path>) -> String {
    let judgement = &case.judgement;
    let mut heading = format!("{} {}", label(judgement.verdict).0, case.title());
    match judgement.violations.first() {
        Some(first) => heading += &format!("  step {} ({}), {}", first.step, first.action, first.check),
        None if case.seconds > 0.0 => heading += &format!("  {:.1} s", case.seconds),
        None => {}
    }
    if !judgement.help.is_empty() && judgement.violations.is_empty() {
        heading += ", with help";
    }
    let mut lines: Vec<String> = judgement.reason.iter().cloned().collect();
    lines.extend(judgement.violations.first().map(|first| first.message.clone()));
    lines.extend(judgement.violations.iter().skip(1).map(|other| format!("also {}: {}", other.check, other.message)));
    lines.extend(case.help().map(|help| format!("help: {help}")));
    lines.extend(case.notes());
    lines.extend(table(&judgement.topology));
    let checks = case.checks_by_status().map(|(status, names)| format!("{status}: {names}"));
    lines.extend(checks.reduce(|all, one| format!("{all}; {one}")));
    let folder = folder.unwrap_or(Path::new(""));
    lines.extend(case.reproducer.iter().map(|path| format!("reproducer: {}", folder.join(path).display())));
    // A cure brings its own indentation.
    let body = lines
        .iter()
        .flat_map(|line| line.lines())
        .map(|line| format!("\n  {line}").replace("\n    cure:", "\n  cure:"));
    sanitize(&(heading + &body.collect::<String>()))
}

/// For a check's reason, by a word in it, the line of a profile that removes that reason.
const ENABLED_BY: [(&str, &str); 8] = [
    ("no `ready`", "ready: EXPRESSION"),
    (
        "reads no `observedGeneration`",
        "ready: resource.status.observedGeneration == resource.metadata.generation && ...",
    ),
    ("no `members` probe", "probes: {members: PROBE}"),
    ("no `leaders` probe", "probes: {leaders: PROBE}"),
    ("no `write` probe", "probes: {write: PROBE, read: PROBE}"),
    ("promise `volumesOnScaleDown`", "promises: {volumesOnScaleDown: delete}` or `retain"),
    ("promise `maxUnavailable`", "promises: {maxUnavailable: 1}"),
    ("promise `leavesFirst`", "promises: {leavesFirst: true}"),
];

/// The checks that no case of the run could judge.
fn never_checked(summary: &Summary) -> Option<String> {
    let results = || summary.cases.iter().flat_map(|case| &case.judgement.checks);
    let is_judged =
        |name: &str| results().any(|it| it.check == name && !matches!(it.status, Status::NotChecked | Status::Unknown));
    let mut reasons = IndexMap::<&str, Vec<&str>>::new();
    for result in results().filter(|it| it.status == Status::NotChecked && !is_judged(&it.check)) {
        reasons.entry(&result.check).or_default().extend(result.why.as_deref());
    }
    let line = |(check, reasons): (&&str, &Vec<&str>)| {
        let cure = ENABLED_BY.iter().find(|(words, _)| reasons.iter().any(|why| why.contains(words)));
        let why = cure.map_or(reasons.first().copied().unwrap_or_default().to_owned(), |(_, line)| {
            format!("add `{line}` to the profile")
        });
        format!("\n  {check:15} {why}")
    };
    (!reasons.is_empty() && summary.search.is_none())
        .then(|| format!("\nNever checked:{}", reasons.iter().map(line).collect::<String>()))
}

impl Terminal {
    /// A closed standard output is no reason to abandon a run.
    pub fn print(&self, text: &str) {
        self.progress.suspend(|| writeln!(std::io::stdout(), "{text}").ok());
    }

    /// Prints text that may come from a cluster.
    pub fn note(&self, text: &str) {
        self.print(&sanitize(text));
    }

    pub fn warn(&self, text: &str) {
        self.progress.suspend(|| writeln!(std::io::stderr(), "{}", sanitize(text)).ok());
    }

    /// Shows what a case is doing, until the result is dropped.
    pub fn doing(&self, case: String) -> impl Fn(String) + Sync + Send + '_ {
        let spinner = OnceLock::new();
        move |doing| {
            if !std::io::stderr().is_terminal() {
                return self.warn(&format!("{case}: {doing}"));
            }
            let start = || {
                let look = ProgressStyle::with_template(SPINNER).expect("the template is valid");
                let spinner = ProgressBar::new_spinner().with_style(look).with_prefix(case.clone());
                let spinner = self.progress.add(spinner.with_finish(ProgressFinish::AndClear));
                spinner.enable_steady_tick(Duration::from_millis(100));
                spinner
            };
            spinner.get_or_init(start).set_message(sanitize(&doing));
        }
    }

    /// How often to report the progress of open-ended work.
    pub fn pace(&self) -> Duration {
        Duration::from_millis(if std::io::stderr().is_terminal() { 250 } else { 10_000 })
    }

    pub fn case(&self, case: &CaseSummary, folder: &Path) {
        let (word, colour) = label(case.judgement.verdict);
        let mut text = describe_case(case, Some(folder));
        if case.judgement.verdict == Verdict::Pass && !self.verbose {
            let remarks = case.judgement.reason.iter().cloned().chain(case.help());
            let heading = text.lines().next().unwrap_or_default().to_owned();
            text = remarks.fold(heading, |line, remark| format!("{line}; {}", sanitize_line(&remark)));
        }
        self.print(&text.replacen(word, &colour.bold().apply_to(word).to_string(), 1));
    }

    pub fn conclusion(&self, summary: &Summary, folder: &Path) {
        if let Some(table) = summary.fields.as_ref().filter(|table| !table.0.is_empty()) {
            self.print(&format!("\n{}\n\n{table}", super::fields::lines(table.0.iter()).join("\n")));
        }
        never_checked(summary).iter().for_each(|text| self.note(text));
        self.print(&format!("\n{} in {:.1} s", style(summary.counts()).bold(), summary.seconds));
        summary.search.iter().for_each(|searched| self.print(&searched.to_string()));
        self.print(&sanitize(&format!("{}\nreports: {}", summary.subject(), folder.display())));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::story::Story;

    #[test]
    fn what_was_never_checked_comes_with_the_line_that_enables_it() {
        let case =
            CaseSummary { judgement: Story::settled(1, "").finish().judgement(), ..CaseSummary::unfinished_run() };
        let text = never_checked(&Summary { cases: vec![case], ..Summary::new("db") }).unwrap();
        assert!(text.contains("\n  budget          add `promises: {maxUnavailable: 1}` to the profile"), "{text}");
        assert!(text.contains("the case never deletes the resource") && !text.contains("converges"), "{text}");
    }
}
