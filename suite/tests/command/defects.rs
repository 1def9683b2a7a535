//! A case must be able to fail: each defect of the reference operator breaks the check that its list names.

use std::process::Command;

use serde::Deserialize;

use crate::shakedown::{Place, Ran, built_in, project};

#[derive(Deserialize)]
pub struct Defect {
    pub defect: String,
    pub case: String,
    pub check: String,
}

fn all_defects() -> Vec<Defect> {
    serde_yaml::from_str(&std::fs::read_to_string(project("manifests/reference/defects.yaml")).unwrap()).unwrap()
}

/// Those of the core cases.
pub fn defects() -> Vec<Defect> {
    all_defects().into_iter().filter(|defect| built_in(&defect.case).contains("tags: [core]")).collect()
}

/// To spare a cluster for each, every case gets a number, and the operator picks its defect by that of the namespace.
fn assert_caught(place: &Place, defects: &[Defect], command: fn(&Place, &[&str]) -> Command) -> Ran {
    let mut choices = Vec::new();
    for (number, Defect { defect, case, .. }) in defects.iter().enumerate() {
        let numbered = built_in(case).replacen("\nname: ", &format!("\nname: d{number:02}-"), 1);
        place.write(&format!("cases/{number:02}.yaml"), numbered);
        choices.push((format!("d{number:02}"), defect.as_str()));
    }
    place.choose_by_case("profile.yaml", "defect", &choices).choose_by_case("deployment.yaml", "defect", &choices);
    let ran = Ran::of(&mut command(place, &["run", "cases", "--profile", "profile.yaml"])).exits(1);
    assert_eq!(place.verdicts(), vec!["fail"; defects.len()], "{}", ran.stdout);
    for (Defect { defect, check, .. }, case) in defects.iter().zip(place.summary()["cases"].as_array().unwrap()) {
        let violations = case["violations"].as_array().unwrap();
        assert!(violations.iter().any(|violation| violation["check"] == *check), "{defect}: {case:#}");
        assert!(ran.stdout.contains(&format!("FAIL {}", case["name"].as_str().unwrap())), "{}", ran.stdout);
    }
    ran.says(&["wanted"])
}

#[test]
fn each_defect_is_caught() {
    assert_all_caught(Place::command);
}

#[test]
#[ignore = "takes minutes, and needs an image archive and user namespaces"]
fn slow_each_defect_is_caught_with_images() {
    assert_all_caught(crate::containers::from_archive);
}

fn assert_all_caught(command: fn(&Place, &[&str]) -> Command) {
    let (place, defects) = (Place::with_reference(), all_defects());
    let ran = assert_caught(&place, &defects, command);
    let summary = place.summary();
    for case in summary["cases"].as_array().unwrap() {
        if let Some(broke) = case["sweep"]["broke"].as_array() {
            let reproducer = place.read(&format!("reports/{}/case.yaml", case["name"].as_str().unwrap()));
            assert_eq!((broke.len(), reproducer.matches("onRequest").count()), (1, 1), "{reproducer}");
            assert!(!reproducer.contains("sweep:") && !reproducer.contains("ifSent"), "{reproducer}");
        }
    }
    let mut scripted = std::collections::HashSet::new();
    for (Defect { defect, .. }, case) in defects.iter().zip(summary["cases"].as_array().unwrap()) {
        let folder = format!("reports/{}", case["name"].as_str().unwrap());
        let script = std::fs::read_to_string(place.path(&format!("{folder}/repro.sh"))).ok();
        assert_eq!(place.read(&format!("{folder}/issue.md")).contains("repro.sh"), script.is_some(), "{defect}");
        assert!(script.iter().all(|script| script.lines().count() <= 150), "{defect}");
        scripted.extend(script.map(|_| defect));
    }
    assert!(scripted.len() >= 20, "{scripted:?}");
    assert_eq!(ran.stdout.matches("; it broke at: ").count(), 2);
    let checks = summary["cases"][0]["checks"].as_array().unwrap();
    assert_eq!(checks.len(), 15);
    for check in checks {
        assert!(defects.iter().any(|defect| check["check"] == defect.check), "no defect breaks {}", check["check"]);
    }
}

/// In one run, so that the operator's image is built and loaded only once.
#[test]
#[ignore = "needs a running kind cluster"]
fn kind_catches_each_defect() {
    let (place, defects) = (Place::with_reference(), defects());
    assert_caught(&place, &defects, Place::on_kind);
    for (Defect { check, .. }, case) in defects.iter().zip(place.summary()["cases"].as_array().unwrap()) {
        assert_eq!(case["violations"][0]["check"], *check, "{case:#}");
    }
}

#[test]
fn the_list_has_every_case_and_every_defect() {
    let defects = all_defects();
    let listed: serde_json::Value =
        serde_json::from_str(&Place::new().run(&["list", "--format", "json"]).exits(0).stdout).unwrap();
    let cases = listed.as_array().unwrap();
    assert!(!cases.is_empty());
    for case in cases {
        assert!(defects.iter().any(|defect| case["name"] == defect.case), "no defect for {}", case["name"]);
    }
    let profile = std::fs::read_to_string(project("manifests/reference/profile.yaml")).unwrap();
    let profile: serde_json::Value = serde_yaml::from_str(&profile).unwrap();
    for choice in profile["values"]["defect"]["oneOf"].as_array().unwrap().iter().filter(|choice| *choice != "none") {
        assert!(defects.iter().any(|defect| *choice == defect.defect), "no case for {choice}");
    }
}

/// The real bug hid in the same way: with the last set gone, the count is its index.
#[test]
fn count_as_index_passes_when_only_the_last_workload_is_deleted() {
    let place = Place::new();
    place.case("last-only", &["write: 5", "delete: {workload: rep2}", "settle"]);
    place.run(&["run", "last-only.yaml", "--set", "defect=count-as-index"]).exits(0).says(&["PASS last-only"]);
}
