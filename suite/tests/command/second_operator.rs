//! The verdicts on operators of other designs: no correct one is accused, and each defect fails.

use std::fs;
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rstest::rstest;
use serde::Deserialize;
use serde_json::Value;

use crate::shakedown::{Place, Ran, built_in, project};

/// The operator has no application and no earlier release, and no mode brings up new members beside the old ones.
const SKIPPED_ALWAYS: [&str; 4] = ["followers-past-leaders", "recreate-rollout", "image-upgrade", "operator-upgrade"];
/// Bare pods have no workload, and their claims go with the resource.
const SKIPPED_IF_BARE: [&str; 3] = ["orphan-workload", "recreate-retained", "scale-up-unowned"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Defect {
    defect: String,
    mode: String,
    case: String,
    steps: Option<Vec<String>>,
    check: String,
    /// Words of the violation.
    says: String,
}

fn defects() -> Vec<Defect> {
    serde_yaml::from_str(&fs::read_to_string(project("manifests/second-operator/defects.yaml")).unwrap()).unwrap()
}

/// A place with a copy of the operator's `profile.yaml` and manifests.
pub fn place() -> Place {
    let place = Place::new();
    Ran::of(Command::new("cp").arg("-R").arg(project("manifests/second-operator/.")).arg(place.path(""))).exits(0);
    place
}

fn run(place: &Place, mode: &str, arguments: &[&str]) -> Ran {
    place.run(&[&["run", "--profile=profile.yaml", &format!("--set=mode={mode}")], arguments].concat())
}

fn cases(place: &Place) -> Vec<Value> {
    place.summary()["cases"].as_array().unwrap().clone()
}

fn assert_correct(mode: &str, arguments: &[&str]) {
    let place = place();
    let ran = run(&place, mode, arguments).exits(0);
    let is_bare = ["bare-pods", "in-place"].contains(&mode);
    for case in cases(&place) {
        let name = case["name"].as_str().unwrap();
        let skips = SKIPPED_ALWAYS.contains(&name) || (is_bare && SKIPPED_IF_BARE.contains(&name));
        assert_eq!(case["verdict"], if skips { "skipped" } else { "pass" }, "{name}\n{}", ran.stdout);
        let helped = case["help"].to_string().contains("deleted the stuck pod");
        // In `drift` a pod gets stuck only if Kubernetes sees the wrong image before the operator does.
        assert!(name == "drift" || helped == (mode == "set-per-member" && name == "bad-rollout"), "{case:#}");
    }
    assert_eq!(ran.stdout.contains("Shakedown deleted the stuck pod"), mode == "set-per-member", "{}", ran.stdout);
}

#[rstest]
fn a_correct_mode_passes_the_catalogue(#[values("bare-pods", "set-per-member")] mode: &str) {
    assert_correct(mode, &["--sweep-runs=1"]);
}

/// The cases in which these modes differ from the two above.
#[rstest]
#[case("on-delete", &["scale-down-up", "scale-up-unowned", "orphan-workload", "expand-volume", "stop-start"])]
#[case("eviction", &[])]
#[case("in-place", &[])]
fn a_correct_mode_passes_its_rollouts(#[case] mode: &str, #[case] more: &[&str]) {
    assert_correct(mode, &[&["rolling-update", "bad-rollout", "slow-termination", "scale-and-rollout"], more].concat());
}

#[rstest]
#[ignore = "takes minutes"]
fn slow_a_correct_mode_passes_the_catalogue(#[values("on-delete", "eviction", "in-place")] mode: &str) {
    assert_correct(mode, &["--sweep-runs=1"]);
}

#[rstest]
fn each_defect_is_caught(#[values("bare-pods", "set-per-member")] mode: &str) {
    let (place, mut defects) = (place(), defects());
    defects.retain(|defect| defect.mode == mode);
    let names: Vec<_> = (0..defects.len()).map(|number| format!("d{number:02}")).collect();
    for (name, Defect { case, steps, .. }) in names.iter().zip(&defects) {
        match steps {
            Some(steps) => place.case(name, &Vec::from_iter(steps.iter().map(String::as_str))),
            None => place.write(
                &format!("{name}.yaml"),
                built_in(case).replace(&format!("name: {case}"), &format!("name: {name}")),
            ),
        };
    }
    let choices: Vec<_> = names.iter().zip(&defects).map(|(name, it)| (name.as_str(), it.defect.as_str())).collect();
    place.choose_by_case("profile.yaml", "defect", &choices);
    let files: Vec<_> = names.iter().map(|name| format!("{name}.yaml")).collect();
    let ran = run(&place, mode, &Vec::from_iter(files.iter().map(String::as_str))).exits(1);
    assert_eq!(place.verdicts(), vec!["fail"; defects.len()], "{choices:?}\n{}", ran.stdout);
    for (Defect { defect, check, says, .. }, case) in defects.iter().zip(cases(&place)) {
        let mut violations = case["violations"].as_array().unwrap().iter();
        let caught = violations.any(|it| it["check"] == *check && it["message"].as_str().unwrap().contains(says));
        assert!(caught, "{defect}: {:#}", case["violations"]);
    }
    assert_eq!(ran.stdout.contains("panicked at"), defects.iter().any(|it| it.defect == "panics"), "{}", ran.stdout);
}

#[test]
fn the_profile_the_list_and_the_manual_have_the_same_defects() {
    let profile: Value = serde_yaml::from_str(&place().read("profile.yaml")).unwrap();
    let (defects, page) = (defects(), fs::read_to_string(project("docs/second-operator.md")).unwrap());
    let mut listed: Vec<_> = defects.iter().map(|it| it.defect.as_str()).chain(["none"]).collect();
    let mut choices: Vec<_> =
        profile["values"]["defect"]["oneOf"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
    listed.sort_unstable();
    listed.dedup();
    choices.sort_unstable();
    assert_eq!(listed, choices);
    for Defect { defect, mode, .. } in &defects {
        assert!(page.contains(&format!("`{defect}`")), "the manual lacks {defect}");
        assert!(["bare-pods", "set-per-member"].contains(&mode.as_str()), "no test runs {defect}");
    }
}

/// Ends a kept cluster even if the test fails.
struct Kept(Pid);

impl Drop for Kept {
    fn drop(&mut self) {
        kill(self.0, Signal::SIGTERM).ok();
    }
}

/// The three runs share a cluster.
#[test]
fn habits_are_not_accused_and_a_restart_shows_with_no_audit_log() {
    let place = place();
    let shrink = ["scale: {group: first, by: 1}", "settle", "hold: 5", "scale: {group: first, by: -1}"];
    place.case("fresh", &["compareFresh"]).case("heard", &shrink).case("dropped", &shrink);
    place.choose_by_case(
        "profile.yaml",
        "habit",
        &[
            ("heard", "refuses-scale-down"),
            ("dropped", "refuses-after-many-events"),
            ("filtered", "wakes-on-generation"),
        ],
    );
    let ran = run(&place, "bare-pods", &["fresh.yaml", "heard.yaml", "dropped.yaml", "--keep"]);
    let after = |words: &str| ran.stdout.split_once(words).unwrap().1.lines().next().unwrap();
    let _kept = Kept(Pid::from_raw(after("kill ").parse().unwrap()));
    assert_eq!(place.verdicts(), ["pass", "skipped", "skipped"], "{}", ran.stdout);
    let reasons: Vec<_> = cases(&place).iter().map(|case| case["reason"].to_string()).collect();
    assert!(reasons[1].contains("ScaleDownRefused") && reasons[2].contains("probably dropped"), "{reasons:?}");

    let kubeconfig = after("kubeconfig: ");
    let config: Value = serde_yaml::from_str(&fs::read_to_string(kubeconfig).unwrap()).unwrap();
    let context = format!("--context={}", config["current-context"].as_str().unwrap());
    let existing =
        ["run", "idle", "--profile=profile.yaml", "--set=defect=deletes-idle-pod", "--cluster=existing", &context];
    Ran::of(place.command(&existing).env("KUBECONFIG", kubeconfig)).exits(1).says(&["FAIL idle", "no-restart"]);

    // The pod comes back only at the resync, long after the patience that a working nudge would allow.
    let nudge = "changes:\n  nudge: {every: 500ms, patch: {metadata: {annotations: {nudge: '${{ revision }}'}}}}";
    place.edit("profile.yaml", "changes:", nudge).edit("profile.yaml", "resync=1s", "resync=9s");
    place.edit("profile.yaml", "resync: 1s", "resync: 9s");
    place.case("filtered", &["scale: {group: first, by: 1}", "settle", "delete: {pod: first}"]);
    run(&place, "bare-pods", &["filtered.yaml", "--context", after("--context ")]).exits(0).says(&["PASS filtered"]);
}
