//! `index.html`: a run on one page that needs no other file.
//!
//! Verdicts are plain HTML. Timelines are JSON, which the page's scripts draw.

mod case;
mod fields;
mod markup;
mod overview;
mod timeline;

use std::cmp::Reverse;
use std::sync::LazyLock;

use base64::Engine;
use sha2::{Digest, Sha256};

use markup::{Html, markup};
pub use timeline::Timeline;

use super::Summary;
use crate::checks::Verdict;

/// How many bytes of timelines one page holds, however often cases are repeated.
pub const ROOM: usize = 16 << 20;

const STYLE: &str = concat!(include_str!("assets/page.css"), include_str!("assets/chart.css"));
const SCRIPT: &str = concat!(
    "'use strict';\n",
    include_str!("assets/model.js"),
    include_str!("assets/scale.js"),
    include_str!("assets/lanes.js"),
    include_str!("assets/detail.js"),
    include_str!("assets/chart.js"),
    include_str!("assets/page.js"),
);

/// Allows our one style sheet and our one script, and nothing else.
static POLICY: LazyLock<String> = LazyLock::new(|| {
    let hash = |text: &str| base64::engine::general_purpose::STANDARD.encode(Sha256::digest(text));
    format!(
        "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'; img-src data:; base-uri 'none'; \
         form-action 'none'; require-trusted-types-for 'script'",
        hash(STYLE),
        hash(SCRIPT)
    )
});

/// The page of a run, with at most `room` bytes of timelines.
pub fn html(summary: &Summary, mut room: usize) -> String {
    let timeline = |index: usize| summary.cases[index].details.timeline.as_ref();
    // Failures get room first, and the first run of each case comes before its repeats.
    let mut order: Vec<_> = (0..summary.cases.len()).collect();
    order.sort_by_key(|&index| {
        let case = &summary.cases[index];
        (case.judgement.violations.is_empty(), case.judgement.verdict != Verdict::Inconclusive, case.repeat)
    });
    let mut charts = vec![None; summary.cases.len()];
    for (index, timeline) in order.into_iter().filter_map(|index| Some((index, timeline(index)?))) {
        if let Some(left) = room.checked_sub(timeline.size()) {
            (room, charts[index]) = (left, Some(timeline));
        }
    }
    let worst = summary.cases.iter().enumerate().min_by_key(|(_, case)| Reverse(case.judgement.verdict));
    let sections = summary.cases.iter().zip(charts).enumerate();
    let sections: Html = sections.map(|(index, (case, chart))| case::section(index, case, chart)).collect();
    markup!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{}: {} · Shakedown</title>
<style>{}</style>
</head>
<body>
{}
<main data-first="case-{}">
{}{}
{}</main>
<script>{}</script>
</body>
</html>
"#,
        *POLICY,
        summary.operator.name,
        summary.headline(),
        Html(STYLE.into()),
        overview::header(summary),
        worst.map_or(0, |(index, _)| index) + 1,
        overview::table(summary),
        fields::table(summary),
        sections,
        Html(SCRIPT.into()),
    )
    .0
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::checks::story::Story;
    use crate::checks::{Judgement, Violation};

    const HOSTILE: &str = "</script><!--<script><img src=x onerror=alert(1)>\"'\0\u{1b}[2J\u{2028}";

    fn summary(judgements: &[Judgement]) -> Summary {
        let mut summary = Summary::new("operator");
        for judgement in judgements {
            let mut case = json!({"name": "story", "repeat": 1, "tags": [], "seconds": 1.0});
            json_patch::merge(&mut case, &json!(judgement));
            summary.cases.push(serde_json::from_value(case).unwrap());
        }
        summary
    }

    #[test]
    fn hostile_text_adds_no_markup() {
        let page = |text: &str, link: &str| {
            let mut story = Story::settled(1, "");
            story.warn(text, text).edit("demo", json!({"spec": {text: text}})).pod("db-1");
            let mut judgement = story.judgement();
            let timeline = Timeline::new(&story.history, &judgement);
            let (text, link) = (text.to_owned(), Some(link.to_owned()));
            let old = judgement.violations[0].clone();
            judgement.violations[0] = Violation {
                check: text.clone(),
                message: text.clone(),
                action: text.clone(),
                known: link.clone(),
                ..old
            };
            (judgement.reason, judgement.checks[0].why) = (Some(text.clone()), Some(text.clone()));
            (judgement.topology[0].group, judgement.topology[0].note) = (text.clone(), text.clone());
            let mut summary = summary(&[judgement]);
            (summary.operator.name, summary.operator.version) = (text.clone(), Some(text.clone()));
            (summary.cases[0].name, summary.cases[0].tags) = (text.clone(), vec![text.clone()]);
            summary.cases[0].reproducer = link;
            summary.cluster = Some(crate::cluster::ClusterInfo { pods: text, ..story.history.cluster.clone() });
            summary.cases[0].details.timeline = Some(timeline);
            html(&summary, ROOM)
        };
        let (plain, hostile) = (page("tame", "tame"), page(HOSTILE, "javascript:alert(1)"));
        assert_eq!(hostile.matches('<').count(), plain.matches('<').count());
        assert!(!hostile.contains(['\0', '\u{1b}', '\u{2028}']) && !hostile.contains("=\"javascript:"));
        assert!(hostile.contains("&#60;/script&#62;") && hostile.contains(r"\u003c/script>"));
    }

    #[test]
    fn a_full_page_keeps_the_failure_and_says_what_it_left_out() {
        let (mut passing, mut failing) = (Story::settled(1, ""), Story::settled(1, ""));
        let judgements = [passing.finish().judgement(), failing.pod("db-1").judgement()];
        let timelines =
            [Timeline::new(&passing.history, &judgements[0]), Timeline::new(&failing.history, &judgements[1])];
        let mut summary = summary(&judgements);
        summary.cases.iter_mut().zip(timelines.clone()).for_each(|(case, it)| case.details.timeline = Some(it));
        let page = html(&summary, timelines[1].size());
        let (pass, failure) = page.split_once(r#"id="case-2""#).unwrap();
        assert!(pass.contains("timeline is left out") && failure.contains(timelines[1].json()));
        assert!(pass.contains(r#"data-first="case-2""#));
    }

    #[test]
    fn a_run_without_cases_or_histories_says_so() {
        assert!(html(&summary(&[]), ROOM).contains("No case ran"));
        let page = html(&summary(&[Judgement::unjudged(Verdict::Skipped, "it needs followers")]), ROOM);
        assert!(page.contains("it needs followers") && page.contains("No check was judged"));
    }
}
