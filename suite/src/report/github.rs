//! On GitHub Actions: a job summary, and an annotation for each case that needs attention.

use std::fs::File;
use std::io::Write;

use super::text::{block, clip, code, prose, row};
use super::{CaseSummary, Summary, Terminal, describe_case};
use crate::checks::Verdict;

/// GitHub drops a step's summary that passes 1 MiB, and other programs may have written to it too.
const LONGEST_SUMMARY: usize = 512 << 10;
const LONGEST_CASE: usize = 4000;

/// Does nothing anywhere else.
pub fn publish(summary: &Summary, terminal: &Terminal) {
    if std::env::var_os("GITHUB_ACTIONS").is_none_or(|actions| actions != "true") {
        return;
    }
    for case in summary.cases.iter().filter(|case| case.needs_attention()) {
        // Under `cargo test` the line may have been begun.
        terminal.print(&format!("\n{}", annotation(case)));
    }
    if let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY") {
        let file = File::options().create(true).append(true).open(&path);
        if let Err(error) = file.and_then(|mut file| file.write_all(markdown(summary).as_bytes())) {
            terminal.warn(&format!("warning: cannot write the job summary to {}: {error}", path.display()));
        }
    }
}

fn annotation(case: &CaseSummary) -> String {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let level = if case.judgement.verdict > Verdict::Pass { "error" } else { "notice" };
    let title = data(&format!("Shakedown {}", case.title())).replace(':', "%3A").replace(',', "%2C");
    format!("::{level} title={title}::{}", data(&clip(&describe_case(case, None), LONGEST_CASE)))
}

fn markdown(summary: &Summary) -> String {
    let mut parts = vec![format!("\n## Shakedown: {}\n\n{}\n", summary.counts(), prose(&summary.subject()))];
    parts.extend([row(["Case", "Verdict", "Time", "Why"]), row(["---", "---", "---:", "---"])]);
    parts.extend(summary.cases.iter().map(|case| {
        let judgement = &case.judgement;
        let why = judgement.violations.first().map(|first| format!("`{}`: {}", first.check, first.message));
        let why: Vec<_> = judgement.reason.clone().or(why).into_iter().chain(case.help()).collect();
        let why = prose(&why.iter().map(|part| clip(part, 300)).collect::<Vec<_>>().join("; "));
        let weight = if judgement.verdict > Verdict::Pass { "**" } else { "" };
        let verdict = format!("{weight}{}{weight}", judgement.verdict);
        row([code(&case.title()), verdict, format!("{:.1} s", case.seconds), why])
    }));
    let failures = summary.cases.iter().filter(|case| case.needs_attention());
    parts.extend(failures.map(|case| format!("\n{}", block("text", &clip(&describe_case(case, None), LONGEST_CASE)))));
    let mut markdown = String::new();
    for part in parts {
        if markdown.len() + part.len() > LONGEST_SUMMARY {
            return markdown + "\nThe rest is cut; `index.html` in the report folder has every case.\n";
        }
        markdown += &(part + "\n");
    }
    markdown
}
