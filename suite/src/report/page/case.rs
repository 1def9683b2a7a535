//! One case's part of the page.

use super::Timeline;
use super::markup::{Html, file_link, inert_json, markup, prose, web_link};
use super::overview::{badge, sign};
use crate::checks::{CheckResult, Judgement, Row, Status, Verdict, Violation};
use crate::report::CaseSummary;

/// What stands in the place of a case's timeline.
pub enum Drawing<'a> {
    Of(&'a Timeline),
    /// The case never began.
    Unrecorded,
    /// The page is full.
    LeftOut,
}

pub fn section(index: usize, case: &CaseSummary, drawing: Drawing) -> Html {
    let judgement = &case.judgement;
    let (description, steps, chart) = match drawing {
        Drawing::Of(timeline) => (
            prose(timeline.description()),
            steps(timeline, judgement),
            markup!(
                r#"<div class="card timeline"><noscript><p class="note">The timeline needs JavaScript.</p></noscript><script type="application/json">{}</script></div>"#,
                inert_json(timeline.json())
            ),
        ),
        Drawing::Unrecorded => Default::default(),
        Drawing::LeftOut => (
            Html::default(),
            Html::default(),
            markup!(
                r#"<p class="card note">This timeline is left out, to keep the page small. Failures come first.</p>"#
            ),
        ),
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

fn finding(case: &CaseSummary) -> Html {
    let judgement = &case.judgement;
    let heading = match judgement.verdict {
        Verdict::Pass => "Every check that applies held",
        Verdict::Skipped => "Skipped",
        Verdict::Inconclusive => "Nothing is known about the operator",
        Verdict::Fail => "",
    };
    let mut parts = vec![];
    if judgement.verdict != Verdict::Fail {
        parts.push(markup!("<h3>{}</h3>", heading));
    }
    parts.extend(judgement.reason.iter().map(|reason| markup!(r#"<p class="message">{}</p>"#, prose(reason))));
    parts.extend(case.help().map(|help| markup!(r#"<p class="message"><b>With help:</b> {}</p>"#, prose(&help))));
    if judgement.verdict == Verdict::Pass {
        parts.extend([Status::Held, Status::Sampled, Status::NotChecked].into_iter().filter_map(|status| {
            let checks = judgement.checks.iter().filter(|standing| standing.status == status);
            let names = checks.map(|standing| standing.check.as_str()).collect::<Vec<_>>().join(", ");
            (!names.is_empty()).then(|| markup!(r#"<p class="tally">{} <b>{}</b> {}</p>"#, sign(status), status, names))
        }));
    }
    parts.extend(judgement.violations.iter().map(violation));
    parts.extend(case.remarks().iter().map(|remark| markup!(r#"<p class="message">{}</p>"#, prose(remark))));
    markup!(r#"<div class="card finding {}">{}</div>"#, judgement.verdict, parts.into_iter().collect::<Html>())
}

/// The script adds the evidence, from the timeline.
fn violation(violation: &Violation) -> Html {
    markup!(
        r#"<div class="violation"><h3>The check <code>{}</code> broke in step {} ({})</h3><p class="message">{}</p>{}</div>"#,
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
            None => markup!(r#"<td class="number muted" title="not asked since the pods last changed">–</td>"#),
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
    markup!(
        r#"<div class="card topology"><h3>Topology at the end</h3><table><thead><tr><th scope="col">Group</th>{}</tr></thead><tbody>{}</tbody></table></div>"#,
        ["Wanted", "Pods", "Ready", "Joined"]
            .into_iter()
            .map(|name| markup!(r#"<th scope="col" class="number">{}</th>"#, name))
            .collect::<Html>(),
        rows.iter().map(line).collect::<Html>()
    )
}

fn steps(timeline: &Timeline, judgement: &Judgement) -> Html {
    let item = |(index, title): (usize, &String)| {
        let broken = judgement.violations.iter().filter(|violation| violation.step == index + 1);
        let broken: Html = broken.map(|violation| markup!(" <mark>✕ {}</mark>", violation.check)).collect();
        if index < timeline.steps_taken() {
            markup!("<li>{}{}</li>", prose(title), broken)
        } else {
            markup!(r#"<li class="muted">{} (not reached)</li>"#, prose(title))
        }
    };
    let items: Html = timeline.steps().iter().enumerate().map(item).collect();
    markup!(r#"<div class="card steps"><h3>Steps</h3><ol>{}</ol></div>"#, items)
}

fn checks(standings: &[CheckResult]) -> Html {
    if standings.is_empty() {
        return markup!(r#"<p class="card note">No check was judged.</p>"#);
    }
    let line = |standing: &CheckResult| {
        let sampled = (standing.status == Status::Sampled).then_some("it held whenever the application was asked");
        markup!(
            r#"<tr><th scope="row">{}</th><td class="status">{} <span aria-hidden="true">{}</span></td><td class="muted">{}</td></tr>"#,
            standing.check,
            sign(standing.status),
            standing.status,
            prose(standing.why.as_deref().or(sampled).unwrap_or_default())
        )
    };
    let lines: Html = standings.iter().map(line).collect();
    markup!(r#"<div class="card checks"><h3>Checks</h3><table><tbody>{}</tbody></table></div>"#, lines)
}
