//! `explore`, `shrink`, and the comparison with a fresh resource.

use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::shakedown::{Place, Ran, eventually};

fn steps(place: &Place, case: &str) -> Value {
    serde_yaml::from_str::<Value>(&place.read(case)).unwrap()["steps"].take()
}

const DEFECT: &str = "--set=defect=rolls-all-at-once";

/// All that this defect needs.
fn rollout() -> Value {
    json!(["create", "settle", {"change": "template"}, "settle"])
}

#[test]
fn a_search_shrinks_its_finding_and_keeps_it_when_resumed_and_interrupted() {
    let (place, finding) = (Place::new(), "budget-after-template");
    let ran = place.run(&["explore", DEFECT, "--seed=1", "--jobs=2", "--repeat=2", "--fail-fast"]).exits(1);
    ran.says(&["sequences: 0, behaviours: 0, findings: 0", "it failed in 2 of 2 further runs", "seed 1: "]);
    assert_eq!(steps(&place, &format!("reports/{finding}/case.yaml")), rollout());

    let next = || serde_json::from_str::<Value>(&place.read("reports/search.json")).unwrap()["next"].as_u64().unwrap();
    let (first, issue) = (next(), place.read(&format!("reports/{finding}/issue.md")));
    place.run(&["explore", "--resume"]).exits(2).says(&["had another profile, or other values", "drop --resume"]);
    let mut command = place.command(&["explore", DEFECT, "--resume", "--jobs=1"]);
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually("a sequence to begin", || place.processes().iter().any(|(_, line)| line.contains("valkey-server")));
    kill(Pid::from_raw(child.id().cast_signed()), Signal::SIGINT).unwrap();
    Ran::from(child.wait_with_output().unwrap()).exits(1).says(&[
        "FAIL budget-after-template",
        "findings: 1",
        "seed 1: ",
    ]);
    assert_eq!((place.verdicts(), next(), place.leftovers()), (vec!["fail".into()], first + 1, vec![]));
    assert_eq!(place.read(&format!("reports/{finding}/issue.md")), issue);
    assert!(place.read("reports/junit.xml").contains(&format!("<testcase name=\"{finding}\"")));

    a_reliable_case_takes_the_place_of_a_race(&place, finding);
}

/// The search so far is made to look as if it had found a race, by other steps, and left a failure unshrunk.
fn a_reliable_case_takes_the_place_of_a_race(place: &Place, race: &str) {
    let mut journal: Value = serde_json::from_str(&place.read("reports/search.json")).unwrap();
    journal["suspects"] = json!([rollout()]);
    journal["known"].as_array_mut().unwrap().iter_mut().for_each(|it| it["cause"]["phases"] = json!([["orphan"]]));
    place.write("reports/search.json", journal.to_string()).edit("reports/summary.json", "\"runs\": 2", "\"runs\": 3");
    place.write(&format!("reports/{race}/issue.md"), "edited");

    place
        .run(&["explore", DEFECT, "--resume", "--jobs=1", "--repeat=1", "--fail-fast"])
        .exits(1)
        .says(&[&format!("takes the place of {race},")]);
    let [finding] = &place.summary()["cases"].as_array().unwrap().clone()[..] else { panic!("not one finding") };
    assert_eq!((&finding["name"], &finding["also"]), (&json!(format!("{race}-2")), &json!(["budget after: orphan"])));
    assert!(!place.path(&format!("reports/{race}/case.yaml")).exists());
    assert_eq!(place.read(&format!("reports/{race}/issue.md.kept-1")), "edited");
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
fn shrinking_leaves_only_what_the_failure_needs() {
    let place = Place::new();
    let rolls = "scale: {group: last, by: 1, template: true}";
    place.case("noisy", &["scale: {group: first, by: 1}", "settle", "write: 3", rolls, "settle", "delete: children"]);
    place.run(&["shrink", "noisy.yaml", DEFECT, "--repeat=2", "--jobs=3"]).exits(1).says(&["FAIL noisy"]);
    assert_eq!(steps(&place, "reports/noisy/case.yaml"), rollout());
    // Neither may clear the folder that its input lies in.
    let fixed = place.run(&["shrink", "reports/noisy/bundle.tar.gz", "--set=defect=none", "--repeat=1"]);
    fixed.exits(0).says(&["nothing to shrink", "reports: reports/shrink"]);
    place.edit("reports/noisy/case.yaml", "change: template", "onWatch: {of: jobs, do: cut}\n  - heal");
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
