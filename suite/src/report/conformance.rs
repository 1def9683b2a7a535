//! `conformance.yaml`: which version of which operator passes which tags.

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use serde_json::json;

use super::Summary;
use crate::case::catalogue;
use crate::checks::{Status, Verdict};
use crate::input::to_yaml;

const CORE: &str = "core";
const UNTAGGED: &str = "untagged";

/// A later one outranks an earlier one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    #[default]
    Pass,
    Partial,
    Fail,
}

/// The cases of one tag, each by the worst of its repeats.
#[derive(Default, Serialize)]
struct Tag {
    result: Outcome,
    #[serde(flatten)]
    cases: IndexMap<&'static str, Vec<String>>,
}

pub fn yaml(summary: &Summary) -> String {
    let built_in = catalogue();
    let built_in = built_in.iter().map(|case| (case.name(), &case.spec.tags));
    // A case that has a built-in one's name and other tags does not stand in for it.
    let cases: IndexSet<_> =
        built_in.chain(summary.cases.iter().map(|case| (case.name.as_str(), &case.tags))).collect();
    let mut tags: IndexMap<&str, Tag> = IndexMap::new();
    for (name, its_tags) in cases {
        let repeats = summary.cases.iter().filter(|case| case.name == name && case.tags == *its_tags);
        let verdicts: Vec<_> = repeats.map(|case| case.judgement.verdict).collect();
        let (result, list) = match verdicts.iter().max() {
            None => (Outcome::Partial, "notRun"),
            Some(Verdict::Fail) => (Outcome::Fail, "failed"),
            Some(Verdict::Inconclusive) => (Outcome::Partial, "inconclusive"),
            _ if verdicts.contains(&Verdict::Skipped) => (Outcome::Partial, "skipped"),
            _ => (Outcome::Pass, "passed"),
        };
        for tag in its_tags.iter().map(String::as_str).chain(its_tags.is_empty().then_some(UNTAGGED)) {
            let tag = tags.entry(tag).or_default();
            tag.result = tag.result.max(result);
            tag.cases.entry(list).or_default().push(name.to_owned());
        }
    }
    let result = match summary.worst_verdict() {
        Some(Verdict::Fail) => Outcome::Fail,
        Some(Verdict::Pass) => tags.get(CORE).map_or(Outcome::Partial, |core| core.result),
        _ => Outcome::Partial,
    };
    to_yaml(&json!({
        "apiVersion": crate::input::API_VERSION,
        "kind": "ConformanceReport",
        "shakedown": summary.shakedown,
        "operator": summary.operator,
        "cluster": summary.cluster.as_ref().map(|it| {
            json!({"kind": it.kind, "kubernetesVersion": it.kubernetes_version, "pods": it.pods})
        }),
        "result": result,
        "tags": tags,
        "neverChecked": never_checked(summary),
    }))
}

fn never_checked(summary: &Summary) -> IndexSet<&str> {
    let results = || summary.cases.iter().flat_map(|case| &case.judgement.checks);
    let checked = |check: &str| results().any(|it| it.check == check && it.status != Status::NotChecked);
    results().map(|result| result.check.as_str()).filter(|check| !checked(check)).collect()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::Value;

    use super::*;

    /// All core cases pass, but for the first, which has these verdicts. A case of the user's own has `own`.
    fn report(first: &[&str], own: &str) -> Value {
        let mut summary = Summary::new("operator");
        let mut add = |name: &str, tags: &[String], verdict: &str| {
            let case = json!({"name": name, "repeat": 1, "tags": tags, "seconds": 1, "verdict": verdict,
                "violations": [], "topology": [], "checks": [{"check": "data", "status": "not-checked"}]});
            summary.cases.push(serde_json::from_value(case).unwrap());
        };
        for (index, case) in catalogue().iter().enumerate() {
            let verdicts = if index == 0 { first } else { &["pass"] };
            verdicts.iter().for_each(|verdict| add(case.name(), &case.spec.tags, verdict));
        }
        add("own", &[], own);
        serde_yaml::from_str(&yaml(&summary)).unwrap()
    }

    #[rstest]
    #[case(&["pass", "pass"], "pass", ["pass", "pass"], "passed")]
    #[case(&["pass"], "skipped", ["pass", "pass"], "passed")]
    #[case(&["pass"], "inconclusive", ["partial", "pass"], "passed")]
    #[case(&["pass"], "fail", ["fail", "pass"], "passed")]
    #[case(&["pass", "skipped"], "pass", ["partial", "partial"], "skipped")]
    #[case(&[], "pass", ["partial", "partial"], "notRun")]
    #[case(&["fail", "pass"], "pass", ["fail", "fail"], "failed")]
    fn only_a_whole_core_passes(
        #[case] first: &[&str],
        #[case] own: &str,
        #[case] results: [&str; 2],
        #[case] list: &str,
    ) {
        let report = report(first, own);
        assert_eq!([&report["result"], &report["tags"]["core"]["result"]], results);
        assert_eq!(report["tags"]["core"][list][0], catalogue()[0].name());
        assert_eq!(report["neverChecked"], json!(["data"]));
    }
}
