use std::io;

use junit_report::{Duration, ReportBuilder, TestCaseBuilder, TestSuiteBuilder};
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, Writer};

use super::{CaseSummary, Summary, describe_case};
use crate::checks::Verdict;

pub fn xml(summary: &Summary) -> io::Result<Vec<u8>> {
    let name = text(&format!("shakedown.{}", summary.operator.name));
    let by_field = summary.fields.is_some().then(|| super::fields::tests(summary));
    let tests = by_field.as_ref().unwrap_or(&summary.cases);
    let skipped = tests.iter().filter(|test| test.judgement.verdict == Verdict::Skipped).count();
    let suite = TestSuiteBuilder::new(&name).add_testcases(tests.iter().map(|case| test_case(case, &name))).build();
    let mut plain = Vec::new();
    ReportBuilder::new().add_testsuite(suite).build().write_xml(&mut plain).map_err(io::Error::other)?;
    complete(&plain, summary, skipped).map_err(io::Error::other)
}

fn test_case(case: &CaseSummary, class: &str) -> junit_report::TestCase {
    let (name, time, judgement) = (text(&case.title()), Duration::seconds_f64(case.seconds), &case.judgement);
    let reason = text(judgement.reason.as_deref().unwrap_or_default().lines().next().unwrap_or_default());
    let mut builder = match (judgement.verdict, judgement.violations.first()) {
        (Verdict::Fail, Some(first)) => {
            TestCaseBuilder::failure(&name, time, &text(&first.check), &text(&first.message))
        }
        (Verdict::Pass, _) => TestCaseBuilder::success(&name, time),
        (Verdict::Skipped, _) => TestCaseBuilder::skipped_with_cause(&name, "skipped", &reason),
        _ => TestCaseBuilder::error(&name, time, "inconclusive", &reason),
    };
    let report = cdata(&describe_case(case, None));
    let log = cdata(&case.details.operator_log);
    builder.set_classname(class).set_trace(&report).set_system_out(&report).set_system_err(&log).build()
}

/// Without the characters that XML cannot hold.
fn text(text: &str) -> String {
    text.replace(|c: char| (c.is_control() && !"\n\t".contains(c)) || "\u{fffe}\u{ffff}".contains(c), "\u{fffd}")
}

/// junit-report puts text between `<![CDATA[` and `]]>` as it is.
fn cdata(content: &str) -> String {
    text(content).replace("]]>", "]]]]><![CDATA[>")
}

/// junit-report has no properties, no count of skipped cases and no way to round times, which Jenkins' schema demands.
fn complete(plain: &[u8], summary: &Summary, skipped: usize) -> quick_xml::Result<Vec<u8>> {
    let (mut reader, mut writer) = (Reader::from_reader(plain), Writer::new(Vec::new()));
    reader.config_mut().expand_empty_elements = true;
    loop {
        match reader.read_event()? {
            Event::Eof => return Ok(writer.into_inner()),
            Event::Start(suite) if suite.name().as_ref() == b"testsuite" => {
                let skipped = skipped.to_string();
                writer.write_event(Event::Start(rounded(&suite)?.with_attributes([("skipped", skipped.as_str())])))?;
                writer.create_element("properties").write_inner_content(|writer| {
                    properties(summary).into_iter().try_for_each(|(name, value)| {
                        let property = writer.create_element("property");
                        property.with_attributes([("name", name), ("value", &text(&value))]).write_empty().map(drop)
                    })
                })?;
            }
            Event::Start(element) => writer.write_event(Event::Start(rounded(&element)?))?,
            other => writer.write_event(other)?,
        }
    }
}

fn rounded(element: &BytesStart<'_>) -> quick_xml::Result<BytesStart<'static>> {
    let mut rounded = element.to_owned();
    rounded.clear_attributes();
    for attribute in element.attributes() {
        let mut attribute = attribute?;
        if attribute.key.as_ref() == b"time" {
            let seconds: f64 = String::from_utf8_lossy(&attribute.value).parse().unwrap_or_default();
            attribute.value = format!("{seconds:.3}").into_bytes().into();
        }
        rounded.push_attribute(attribute);
    }
    Ok(rounded)
}

fn properties(summary: &Summary) -> Vec<(&'static str, String)> {
    let mut properties =
        vec![("shakedown.version", summary.shakedown.clone()), ("operator.name", summary.operator.name.clone())];
    properties.extend(summary.operator.version.clone().map(|version| ("operator.version", version)));
    if let Some(cluster) = &summary.cluster {
        properties.push(("kubernetes.version", cluster.kubernetes_version.clone()));
        properties.extend([("cluster.kind", cluster.kind.to_string()), ("cluster.pods", cluster.pods.clone())]);
    }
    properties
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{hostile, runs};

    proptest::proptest! {
        #![proptest_config(runs(256))]

        #[test]
        fn any_text_stays_text_in_xml(content in hostile()) {
            let xml = format!("<![CDATA[{}]]>", cdata(&content));
            let (mut reader, mut read) = (Reader::from_str(&xml), Vec::new());
            while let Event::CData(part) = reader.read_event().unwrap() {
                read.extend_from_slice(&part);
            }
            assert_eq!(String::from_utf8(read).unwrap(), text(&content));
            assert!(xml.chars().all(|c| matches!(c, '\t' | '\n' | ' '..='\u{fffd}' | '\u{10000}'..)));
        }
    }
}
