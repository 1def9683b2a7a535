//! The table of a run of `shakedown fields`.

use super::markup::{Html, markup, prose};
use crate::fields::{FieldResult, FieldRow};
use crate::report::Summary;

pub fn table(summary: &Summary) -> Html {
    let Some(table) = summary.fields.as_ref().filter(|table| !table.0.is_empty()) else { return Html::default() };
    let row = |row: &FieldRow| {
        let class = match row.result {
            FieldResult::Failed => "fail",
            FieldResult::Applied | FieldResult::Refused => "pass",
            FieldResult::NoEffectSeen | FieldResult::NotTried => "skipped",
        };
        let finding = summary.cases.iter().enumerate().filter(|(_, case)| Some(&case.name) == row.finding.as_ref());
        let links = finding.map(|(index, case)| markup!(r##"<a href="#case-{}">{}</a>"##, index + 1, case.name));
        markup!(
            r#"<tr><td><span class="badge {}">{}</span></td><td><code>{}</code></td><td class="gist"><div>{}</div></td><th scope="row">{}</th></tr>
"#,
            class,
            row.result,
            row.field,
            prose(&row.detail),
            links.collect::<Html>()
        )
    };
    markup!(
        r#"<nav aria-label="Fields"><p class="key">{}</p><div class="card verdicts"><table>
<thead><tr><th scope="col">Result</th><th scope="col">Field</th><th scope="col" class="gist">Where or why</th><th scope="col">Finding</th></tr></thead>
<tbody>{}</tbody></table></div></nav>"#,
        table,
        table.0.iter().map(row).collect::<Html>()
    )
}
