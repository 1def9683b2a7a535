//! `junit.xml` and `summary.json`, for one run with each of the four verdicts.

use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

use crate::shakedown::{Place, Ran, required};

static REPORTS: LazyLock<(String, Value)> = LazyLock::new(|| {
    let place = Place::new();
    place.case("passes", &[]);
    place.case("fails", &["assert: {always: size(pods) == 0}"]);
    place.case("is-skipped", &["scale: {group: first, to: 0}"]);
    place.case("is-inconclusive", &["run: ['false']"]);
    place.run(&["run", "passes.yaml", "fails.yaml", "is-skipped.yaml", "is-inconclusive.yaml"]).exits(1);
    assert_eq!(place.verdicts(), ["pass", "fail", "skipped", "inconclusive"]);
    (place.read("reports/junit.xml"), place.summary())
});

#[test]
fn each_verdict_has_its_element() {
    let (junit, summary) = &*REPORTS;
    let cases: Vec<_> = junit.split("<testcase ").collect();
    let elements = |case: &str| ["<failure", "<skipped", "<error"].map(|element| case.contains(element));
    let elements: Vec<_> = cases[1..].iter().map(|case| elements(case)).collect();
    assert_eq!(elements, [[false; 3], [true, false, false], [false, true, false], [false, false, true]]);
    for attribute in ["tests=\"4\"", "failures=\"1\"", "errors=\"1\"", "skipped=\"1\"", "\"kubernetes.version\""] {
        assert!(cases[0].contains(attribute), "{attribute} is not in {}", cases[0]);
    }
    let failed = &summary["cases"][1];
    assert!(failed["seconds"].as_f64() > Some(0.0) && failed["violations"][0]["check"] == "assertion");
    assert!(cases[2].contains(failed["violations"][0]["message"].as_str().unwrap()));
    assert!(cases[2].split_once("<system-err>").unwrap().1.contains("demo-rep0"), "the operator's log is missing");
}

#[test]
#[ignore = "needs xmllint, and a JUnit schema in JUNIT_SCHEMA"]
fn it_fits_a_public_schema() {
    let place = Place::new();
    place.write("right.xml", &REPORTS.0).write("wrong.xml", REPORTS.0.replace(" tests=", " cases="));
    let validate = |file| {
        Ran::of(Command::new("xmllint").args(["--noout", "--schema", &required("JUNIT_SCHEMA")]).arg(place.path(file)))
    };
    validate("right.xml").exits(0);
    validate("wrong.xml").says(&["fails to validate"]);
}
