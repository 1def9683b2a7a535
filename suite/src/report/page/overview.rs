//! The top of the page: how the run ended, what it ran on, and the verdict table.

use indexmap::IndexSet;

use super::markup::{Html, file_link, markup, prose};
use crate::checks::{Status, Verdict};
use crate::report::{CaseSummary, Summary};

pub fn header(summary: &Summary) -> Html {
    let cluster = summary.cluster.as_ref();
    let facts = [
        ("Operator", Some(summary.operator.to_string())),
        ("Kubernetes", cluster.map(|cluster| cluster.kubernetes_version.clone())),
        ("Cluster", Some(cluster.map_or("none started".into(), |cluster| cluster.kind.to_string()))),
        ("Pods", cluster.map(|cluster| cluster.pods.clone())),
        ("Time", Some(format!("{:.1} s", summary.seconds))),
    ];
    let facts =
        facts.into_iter().filter_map(|(name, value)| Some(markup!("<div><dt>{}</dt><dd>{}</dd></div>", name, value?)));
    let worst = summary.worst_verdict().unwrap_or(Verdict::Skipped);
    markup!(
        r#"<header class="{}"><div><p class="brand">Shakedown <span>{}</span></p><h1>{}</h1></div><dl>{}</dl></header>"#,
        worst,
        summary.shakedown,
        summary.headline(),
        facts.collect::<Html>()
    )
}

pub fn badge(verdict: Verdict) -> Html {
    let sign = match verdict {
        Verdict::Pass => "✓",
        Verdict::Fail => "✕",
        Verdict::Inconclusive => "?",
        Verdict::Skipped => "–",
    };
    markup!(r#"<span class="badge {}"><span aria-hidden="true">{}</span> {}</span>"#, verdict, sign, verdict)
}

/// The sign of a check's status. Each has a shape of its own.
pub fn sign(status: Status) -> Html {
    let (class, sign) = match status {
        Status::Held => ("pass", "✓"),
        Status::Sampled => ("pass", "≈"),
        Status::Broken => ("fail", "✕"),
        Status::Unknown => ("inconclusive", "?"),
        Status::NotChecked => ("skipped", "–"),
    };
    markup!(r#"<span class="sign {}" role="img" aria-label="{}">{}</span>"#, class, status, sign)
}

pub fn table(summary: &Summary) -> Html {
    if summary.cases.is_empty() {
        return Html::default();
    }
    let results = summary.cases.iter().flat_map(|case| &case.judgement.checks);
    let checks: IndexSet<_> = results.map(|result| result.check.as_str()).collect();
    let headings = checks.iter().map(|check| markup!(r#"<th scope="col" class="check">{}</th>"#, check));
    let rows = summary.cases.iter().enumerate().map(|(index, case)| row(index, case, &checks));
    let statuses = [Status::Held, Status::Sampled, Status::Broken, Status::Unknown, Status::NotChecked];
    let key = statuses.into_iter().map(|status| markup!("<span>{} {}</span>", sign(status), status));
    markup!(
        r#"<nav aria-label="Cases"><div class="card verdicts"><table>
<thead><tr><th scope="col">Verdict</th><th scope="col">Case</th><th scope="col" class="gist">Finding</th>{}<th scope="col" class="number time">Time</th><th scope="col" class="link">Report</th></tr></thead>
<tbody>{}</tbody></table></div><p class="key check" aria-hidden="true">{}</p></nav>"#,
        headings.collect::<Html>(),
        rows.collect::<Html>(),
        key.collect::<Html>()
    )
}

fn row(index: usize, case: &CaseSummary, checks: &IndexSet<&str>) -> Html {
    let judgement = &case.judgement;
    let finding =
        judgement.reason.as_deref().or(judgement.violations.first().map(|violation| violation.message.as_str()));
    let finding: Vec<_> = finding.map(str::to_owned).into_iter().chain(case.help()).collect();
    let cell = |check: &&str| match judgement.checks.iter().find(|result| result.check == *check) {
        Some(result) => {
            let why = result.why.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
            markup!(r#"<td class="check" title="{}{}">{}</td>"#, result.status, why, sign(result.status))
        }
        None => markup!(r#"<td class="check">{}</td>"#, sign(Status::NotChecked)),
    };
    markup!(
        r##"<tr><td>{}</td><th scope="row"><a href="#case-{}">{}</a></th><td class="gist"><div>{}</div></td>{}<td class="number time">{} s</td><td class="link">{}</td></tr>
"##,
        badge(judgement.verdict),
        index + 1,
        case.title(),
        prose(&finding.join("; ")),
        checks.iter().map(cell).collect::<Html>(),
        format!("{:.1}", case.seconds),
        case.reproducer.iter().map(|path| file_link(path, "issue.md")).collect::<Html>()
    )
}
