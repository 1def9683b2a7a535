//! Planning, against variations of the reference profile.

use rstest::rstest;
use serde_json::json;

use super::*;
use crate::profile::{Loaded, REFERENCE};

/// `patch` is YAML that is merged into the profile.
fn planned(patch: &str, case: &Case) -> Planned {
    let folder = tempfile::tempdir().unwrap();
    REFERENCE.extract(folder.path()).unwrap();
    let file = folder.path().join("profile.yaml");
    let mut profile = Document::parse(Source::read(&file).unwrap()).unwrap().value;
    json_patch::merge(&mut profile, &Document::parse(Source::new("patch", patch)).unwrap().value);
    std::fs::write(&file, profile.to_string()).unwrap();
    plan(case, &Loaded::read(&file, &[]).unwrap(), "space").unwrap()
}

fn built_in(name: &str) -> Case {
    select(&[name.to_owned()], &[]).unwrap().remove(0)
}

fn sizes(patch: &str, case: &Case) -> Vec<Vec<u32>> {
    let Planned::Ready(script) = planned(patch, case) else { panic!("{} is skipped", case.name()) };
    let mut sizes: Vec<_> = script.steps.into_iter().map(|step| step.sizes).collect();
    sizes.dedup();
    sizes
}

#[rstest]
#[case("delete-workloads", &[[2, 2, 2, 0]])]
#[case("followers-past-leaders", &[[1, 1, 1, 3], [1, 1, 1, 5]])]
#[case("recreate-rollout", &[[1, 1, 1, 0], [12, 1, 1, 0]])]
#[case("scale-down-up", &[[3, 1, 1, 0], [1, 1, 1, 0], [3, 1, 1, 0]])]
#[case("scale-up-unowned", &[[1, 1, 1, 0], [2, 2, 2, 1], [3, 3, 3, 2]])]
fn the_core_cases_come_to_these_sizes(#[case] case: &str, #[case] wanted: &[[u32; 4]]) {
    assert_eq!(sizes("{}", &built_in(case)), wanted);
}

#[test]
fn sizes_follow_the_groups_minimum_and_step() {
    let odd = "groups: [{name: db, size: spec.followers, min: 3, step: 2, pods: a=b}]";
    assert_eq!(sizes(odd, &built_in("scale-up-unowned")), [[3], [5], [7]]);
    assert_eq!(sizes(odd, &built_in("scale-down-up")), [[5], [3], [5]]);
    assert_eq!(sizes(odd, &built_in("recreate-rollout")), [[3], [13]]);
}

#[test]
fn a_raw_patch_moves_the_wanted_sizes() {
    let steps = json!(["create", "settle", {"patch": {"spec": {"followers": 4}}}]);
    let case = json!({"apiVersion": "shakedown/v1", "kind": "Case", "name": "a", "description": "", "steps": steps});
    let case = Case::parse(Source::new("case", &case.to_string())).unwrap();
    assert_eq!(sizes("{}", &case), [[1, 1, 1, 0], [1, 1, 1, 4]]);
}

#[rstest]
#[case("scale-down-up", "promises: {scaleDown: false}", "`promises: {scaleDown: true}`")]
#[case("followers-past-leaders", "probes: {members: null}", "`probes: {members: ...}`")]
#[case("followers-past-leaders", "groups: [{name: db, size: spec.followers, pods: a=b}]", "`role: follower`")]
#[case("recreate-rollout", "options: null", "`promises: {rollout: recreate}`")]
#[case("recreate-rollout", "changes: null", "`changes: {template: PATCH}`")]
#[case("recreate-rollout", "groups: [{name: db, size: spec.followers, max: 7, pods: a=b}]", "`max: 12`")]
fn a_skip_names_the_line_that_would_enable_the_case(#[case] case: &str, #[case] patch: &str, #[case] line: &str) {
    let Planned::Skipped(why) = planned(patch, &built_in(case)) else { panic!("it would run") };
    assert!(why.contains(line), "{why}");
}
