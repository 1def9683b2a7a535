//! `explore`, `shrink`, and the comparison with a fresh resource.

use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::shakedown::{Place, Ran, eventually};

fn steps(place: &Place, case: &str) -> Value {
    serde_yaml::from_str::<Value>(&place.read(case)).unwrap()["steps"].take()
}

/// The defect shows in any rollout and in nothing else, so whatever else is found has the same cause.
#[test]
fn a_search_keeps_its_finding_through_an_interruption_and_reports_it_once() {
    let (place, finding) = (Place::new(), "budget-after-template");
    let search = ["explore", "--set=defect=rolls-all-at-once", "--repeat=2", "--jobs=4"];
    let mut command = place.command(&search);
    let child =
        command.args(["--seed=1", "--budget=1h"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually("the finding", || place.path(&format!("reports/{finding}/bundle.tar.gz")).exists());
    kill(Pid::from_raw(child.id().cast_signed()), Signal::SIGINT).unwrap();
    let ran = Ran::from(child.wait_with_output().unwrap()).exits(1);
    ran.says(&["sequences: 0, behaviours: 0, findings: 0", "it failed in 2 of 2 further runs", "seed 1: "]);
    assert_eq!(
        steps(&place, &format!("reports/{finding}/case.yaml")),
        json!(["create", "settle", {"change": "template"}, "settle"])
    );
    assert_eq!(place.leftovers(), [""; 0]);

    let (before, issue) = (place.summary()["search"].take(), place.read(&format!("reports/{finding}/issue.md")));
    place.run(&["explore", "--resume"]).exits(2).says(&["had another profile, or other values", "drop --resume"]);
    Ran::of(place.command(&search).args(["--resume", "--budget=1s"])).exits(1);
    let summary = place.summary();
    assert_eq!((place.verdicts(), &summary["search"]["seed"]), (vec!["fail".into()], &json!(1)), "{summary:#}");
    assert!(summary["search"]["sequences"].as_u64() > before["sequences"].as_u64(), "{summary:#}");
    assert_eq!(place.read(&format!("reports/{finding}/issue.md")), issue);
    assert!(place.read("reports/junit.xml").contains(&format!("<testcase name=\"{finding}\"")));
}

#[test]
fn a_search_that_cannot_run_says_why_and_is_no_pass() {
    let place = Place::with_reference();
    place.run(&["explore", "--budget=90"]).exits(2).says(&["--budget", "90s"]);
    place.run(&["explore", "--resume"]).exits(2).says(&["reports/search.json", "drop --resume"]);
    place.edit("profile.yaml", "--defect=${{ values.defect }}", "--no-such-flag");
    let ran = place.run(&["explore", "--profile=profile.yaml", "--budget=1h"]).exits(2);
    ran.says(&["INCONCLUSIVE explore", "the search was given up", "--no-such-flag"]);
}

#[test]
fn shrinking_leaves_the_steps_and_the_sizes_that_the_failure_needs() {
    let place = Place::new();
    let noise = ["write: 3", "scale: {group: last, by: 2}", "settle", "onRequest: {do: throttle}", "change: metadata"];
    place.case("noisy", &[&noise[..], &["scale: {group: last, by: -2}", "settle", "delete: children"]].concat());
    place.run(&["shrink", "noisy.yaml", "--set=defect=claims-first", "--repeat=2"]).exits(1).says(&["FAIL noisy"]);
    let least = json!([{"create": {"sizes": {"rep2": 2}}}, "settle", {"scale": {"group": "rep2", "to": 1}}, "settle"]);
    assert_eq!(steps(&place, "reports/noisy/case.yaml"), least);
    // Neither may clear the folder that its input lies in.
    let fixed = place.run(&["shrink", "reports/noisy/bundle.tar.gz", "--set=defect=none", "--repeat=1"]);
    fixed.exits(0).says(&["nothing to shrink", "reports: reports/shrink"]);
    place.edit("reports/noisy/case.yaml", "  - settle\n", "  - settle\n  - onWatch: {of: jobs, do: cut}\n  - heal\n");
    place.run(&["run", "reports/noisy/case.yaml"]).says(&["reports: reports/run"]);
    assert!(place.path("reports/noisy/bundle.tar.gz").exists());
}

/// The reference operator never shrinks a claim, and a rollout leaves its workloads under other names.
#[test]
fn a_resource_with_a_past_must_match_a_fresh_one() {
    let place = Place::new();
    place.case("smaller", &["patch: {spec: {volumes: {size: 32Mi}}}", "settle", "compareFresh"]);
    place.case("renamed", &["change: template", "settle", "change: storage", "settle", "compareFresh"]);
    place.edit("renamed.yaml", "- create", "- create: {with: {rollout: recreate}}");
    let ran = place.run(&["run", "smaller.yaml", "renamed.yaml"]).exits(1);
    ran.says(&[
        "PersistentVolumeClaim of group rep0: spec.resources.requests.storage has `64Mi` where a fresh one has `32Mi`",
    ]);
    assert_eq!(place.verdicts(), ["fail", "pass"]);
    place.run(&["replay", "reports/smaller"]).exits(1).says(&["same-as-fresh", "This is the verdict"]);
}
