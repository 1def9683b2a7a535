//! A case must be able to fail: each defect of the reference operator breaks the check that its list names.

use std::process::Command;

use serde::Deserialize;

use crate::shakedown::{Place, Ran, project};

#[derive(Deserialize)]
pub struct Defect {
    pub defect: String,
    pub case: String,
    pub check: String,
}

pub fn defects() -> Vec<Defect> {
    serde_yaml::from_str(&std::fs::read_to_string(project("manifests/reference/defects.yaml")).unwrap()).unwrap()
}

fn assert_caught(Defect { defect, case, check }: &Defect, command: fn(&Place, &[&str]) -> Command) {
    let place = Place::new();
    let ran = Ran::of(&mut command(&place, &["run", case, "--set", &format!("defect={defect}")]));
    let ran = ran.exits(1).says(&[&format!("FAIL {case}"), "wanted"]);
    assert_eq!(place.summary()["cases"][0]["violations"][0]["check"], *check, "{}", ran.stdout);
}

#[test]
fn each_defect_is_caught() {
    defects().iter().for_each(|defect| assert_caught(defect, Place::command));
}

#[test]
#[ignore = "needs a running kind cluster"]
fn kind_catches_each_defect() {
    std::thread::scope(|scope| {
        for defect in defects() {
            scope.spawn(move || assert_caught(&defect, Place::on_kind));
        }
    });
}

#[test]
fn the_list_has_every_case_and_every_defect() {
    let defects = defects();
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
