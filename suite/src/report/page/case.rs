//! One case's part of the page.

use super::Timeline;
use super::markup::{Html, file_link, inert_json, markup, prose, web_link};
use super::overview::{badge, sign};
use crate::checks::{CheckResult, Judgement, Row, Status, Verdict, Violation};
use crate::report::CaseSummary;

const LEFT_OUT: &str = "This timeline is left out, to keep the page small. Failed cases keep theirs first.";

pub fn section(index: usize, case: &CaseSummary, timeline: Option<&Timeline>) -> Html {
    let judgement = &case.judgement;
    let (description, steps, chart) = match timeline {
        Some(timeline) => (prose(&timeline.description), steps(timeline, judgement), chart(timeline)),
        // The case never began.
        None if judgement.checks.is_empty() => Default::default(),
        None => (Html::default(), Html::default(), markup!(r#"<p class="card note">{}</p>"#, LEFT_OUT)),
    };
    markup!(
        r#"<section class="case" id="case-{}">
<div class="title"><h2 tabindex="-1">{} {}</h2><p>{}</p>{}</div>
<div class="pair">{}{}</div>
{}
<div class="pair">{}{}</div>
</section>
"#,
        index + 1,
        badge(judgement.verdict),
        case.title(),
        description,
        case.reproducer.iter().map(|path| file_link(path, "Open issue.md")).collect::<Html>(),
        finding(case),
        topology(&judgement.topology),
        chart,
        steps,
        checks(&judgement.checks)
    )
}

fn chart(timeline: &Timeline) -> Html {
    markup!(
        r#"<div class="card timeline"><noscript><p class="note">The timeline needs JavaScript.</p></noscript><script type="application/json">{}</script></div>"#,
        inert_json(timeline.json())
    )
}

fn finding(case: &CaseSummary) -> Html {
    let judgement = &case.judgement;
    let mut parts = vec![match judgement.verdict {
        Verdict::Pass => markup!("<h3>Every check that applies passed</h3>"),
        Verdict::Skipped => markup!("<h3>Skipped</h3>"),
        Verdict::Inconclusive => markup!("<h3>The case could not decide whether the operator works</h3>"),
        Verdict::Fail => Html::default(),
    }];
    parts.extend(judgement.reason.iter().map(|reason| markup!(r#"<p class="message">{}</p>"#, prose(reason))));
    parts.extend(case.help().map(|help| markup!(r#"<p class="message"><b>With help:</b> {}</p>"#, prose(&help))));
    for (status, names) in case.checks_by_status() {
        parts.push(markup!(r#"<p class="tally">{} <b>{}</b> {}</p>"#, sign(status), status, names));
    }
    parts.extend(judgement.violations.iter().map(violation));
    parts.extend(case.notes().iter().map(|note| markup!(r#"<p class="message">{}</p>"#, prose(note))));
    markup!(r#"<div class="card finding {}">{}</div>"#, judgement.verdict, parts.into_iter().collect::<Html>())
}

/// The script adds the evidence, from the timeline.
fn violation(violation: &Violation) -> Html {
    markup!(
        r#"<div class="violation"><h3>The check <code>{}</code> failed in step {} ({})</h3><p class="message">{}</p>{}</div>"#,
        violation.check,
        violation.step,
        violation.action,
        prose(&violation.message),
        violation.known.iter().map(|link| markup!("<p>A known failure: {}</p>", web_link(link))).collect::<Html>()
    )
}

fn topology(rows: &[Row]) -> Html {
    if rows.is_empty() {
        return Html::default();
    }
    let line = |row: &Row| {
        let cell = |seen: Option<usize>| match seen {
            Some(seen) if seen == row.wanted as usize => markup!(r#"<td class="number">{}</td>"#, seen),
            Some(seen) => markup!(r#"<td class="number"><mark>≠ {}</mark></td>"#, seen),
            None => markup!(
                r#"<td class="number muted" title="the members probe has not run since the pods last changed">–</td>"#
            ),
        };
        let note =
            (!row.note.is_empty()).then(|| markup!(r#"<tr class="remark"><td colspan="5">{}</td></tr>"#, row.note));
        markup!(
            r#"<tr><th scope="row">{}</th><td class="number">{}</td>{}</tr>{}"#,
            row.group,
            row.wanted,
            [Some(row.pods), Some(row.ready), row.joined].into_iter().map(cell).collect::<Html>(),
            note.unwrap_or_default()
        )
    };
    let heading = |name: &str| markup!(r#"<th scope="col" class="number">{}</th>"#, name);
    markup!(
        r#"<div class="card topology"><h3>Topology at the end</h3><table><thead><tr><th scope="col">Group</th>{}</tr></thead><tbody>{}</tbody></table></div>"#,
        ["Wanted", "Pods", "Ready", "Joined"].into_iter().map(heading).collect::<Html>(),
        rows.iter().map(line).collect::<Html>()
    )
}

fn steps(timeline: &Timeline, judgement: &Judgement) -> Html {
    let item = |(index, title): (usize, &String)| {
        let broken = judgement.violations.iter().filter(|violation| violation.step == index + 1);
        let broken: Html = broken.map(|violation| markup!(" <mark>✕ {}</mark>", violation.check)).collect();
        if index < timeline.steps_taken {
            markup!("<li>{}{}</li>", prose(title), broken)
        } else {
            markup!(r#"<li class="muted">{} (not reached)</li>"#, prose(title))
        }
    };
    let items: Html = timeline.steps.iter().enumerate().map(item).collect();
    markup!(r#"<div class="card steps"><h3>Steps</h3><ol>{}</ol></div>"#, items)
}

fn checks(results: &[CheckResult]) -> Html {
    if results.is_empty() {
        return markup!(r#"<p class="card note">No check was judged.</p>"#);
    }
    let line = |result: &CheckResult| {
        let sampled = (result.status == Status::Sampled).then_some("it passed each time that the probe ran");
        markup!(
            r#"<tr><th scope="row">{}</th><td class="status">{} <span aria-hidden="true">{}</span></td><td class="muted">{}</td></tr>"#,
            result.check,
            sign(result.status),
            result.status,
            prose(result.why.as_deref().or(sampled).unwrap_or_default())
        )
    };
    let lines: Html = results.iter().map(line).collect();
    markup!(r#"<div class="card checks"><h3>Checks</h3><table><tbody>{}</tbody></table></div>"#, lines)
}
