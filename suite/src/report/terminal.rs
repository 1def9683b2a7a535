//! What a person sees: live progress on a terminal, plain lines anywhere else.

use std::io::{IsTerminal, Write};
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use console::{Style, style};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

use super::text::sanitize;
use super::{CaseSummary, Summary};
use crate::checks::{Status, Verdict, table};

/// Standard output for results, and standard error for progress.
#[derive(Default)]
pub struct Terminal {
    pub progress: MultiProgress,
}

fn label(verdict: Verdict) -> (&'static str, Style) {
    match verdict {
        Verdict::Pass => ("PASS", Style::new().green()),
        Verdict::Fail => ("FAIL", Style::new().red()),
        Verdict::Skipped => ("SKIP", Style::new().yellow()),
        Verdict::Inconclusive => ("INCONCLUSIVE", Style::new().magenta()),
    }
}

/// What became of a case, as a colleague would note it. Paths start from `folder`.
pub fn account(case: &CaseSummary, folder: Option<&Path>) -> String {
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
    for (index, violation) in judgement.violations.iter().enumerate() {
        lines.push(if index == 0 {
            violation.message.clone()
        } else {
            format!("also {}: {}", violation.check, violation.message)
        });
    }
    lines.extend(case.help().map(|help| format!("help: {help}")));
    lines.extend(case.remarks());
    lines.extend(table(&judgement.topology));
    if judgement.verdict == Verdict::Pass {
        let standings = [Status::Held, Status::Sampled, Status::NotChecked].into_iter().filter_map(|status| {
            let names: Vec<_> = judgement
                .checks
                .iter()
                .filter(|check| check.status == status)
                .map(|check| check.check.as_str())
                .collect();
            (!names.is_empty()).then(|| format!("{status}: {}", names.join(", ")))
        });
        lines.push(standings.collect::<Vec<_>>().join("; "));
    }
    lines.extend(
        case.reproducer
            .iter()
            .map(|path| format!("reproducer: {}", folder.unwrap_or(Path::new("")).join(path).display())),
    );
    let body = lines
        .iter()
        .flat_map(|line| line.lines())
        .map(|line| format!("\n  {}", line.strip_prefix("  cure:").map_or(line.into(), |cure| format!("cure:{cure}"))));
    sanitize(&(heading + &body.collect::<String>()))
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
                let look = ProgressStyle::with_template("{spinner:.cyan} {prefix:24.bold} {elapsed:>3}  {wide_msg}")
                    .expect("the template is valid");
                let spinner = ProgressBar::new_spinner()
                    .with_style(look)
                    .with_prefix(case.clone())
                    .with_finish(ProgressFinish::AndClear);
                let spinner = self.progress.add(spinner);
                spinner.enable_steady_tick(Duration::from_millis(100));
                spinner
            };
            spinner.get_or_init(start).set_message(sanitize(&doing));
        }
    }

    /// How often to tell of progress that has no end in sight.
    pub fn pace(&self) -> Duration {
        Duration::from_millis(if std::io::stderr().is_terminal() { 250 } else { 10_000 })
    }

    pub fn case(&self, case: &CaseSummary, folder: &Path) {
        let (word, colour) = label(case.judgement.verdict);
        self.print(&account(case, Some(folder)).replacen(word, &colour.bold().apply_to(word).to_string(), 1));
    }

    pub fn conclusion(&self, summary: &Summary, folder: &Path) {
        self.print(&format!("\n{} in {:.1} s", style(summary.counts()).bold(), summary.seconds));
        summary.search.iter().for_each(|searched| self.print(&searched.to_string()));
        self.print(&sanitize(&format!("{}\nreports: {}", summary.subject(), folder.display())));
    }
}
