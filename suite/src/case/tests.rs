//! Planning, against variations of the reference profile.

use rstest::rstest;
use serde_json::json;

use super::*;
use crate::profile::tests::profile;

/// `patch` is YAML that is merged into the profile.
fn planned(patch: &str, case: &Case) -> Planned {
    attempt(patch, case, &Limits::default()).unwrap()
}

fn attempt(patch: &str, case: &Case, limits: &Limits) -> Result<Planned, Error> {
    plan_within(case, &profile(patch), "space", limits)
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
#[case("stop-start", "changes: {stop: null}", "`changes: {stop: ")]
#[case("expand-volume", "changes: {storage: null}", "`changes: {storage: FIELD}`")]
#[case("neighbours", "groups: [{name: db, size: spec.followers, pods: a=b}]", "`${{ name }}` in its `pods`")]
#[case("recreate-rollout", "options: null", "`promises: {rollout: recreate}`")]
#[case("recreate-rollout", "changes: null", "`changes: {template: PATCH}`")]
#[case("recreate-rollout", "groups: [{name: db, size: spec.followers, max: 7, pods: a=b}]", "`max: 12`")]
fn a_skip_names_the_line_that_would_enable_the_case(#[case] case: &str, #[case] patch: &str, #[case] line: &str) {
    let Planned::Skipped(why) = planned(patch, &built_in(case)) else { panic!("it would run") };
    assert!(why.contains(line), "{why}");
}

/// `steps` is YAML, and follows `create` and `settle`.
pub fn own(steps: &str) -> Case {
    let text =
        format!("{{apiVersion: shakedown/v1, kind: Case, name: a, description: '', steps: [create, settle, {steps}]}}");
    Case::parse(Source::new("case", &text)).unwrap()
}

pub fn steps(patch: &str, case: &Case, limits: &Limits) -> Vec<PlannedStep> {
    let Ok(Planned::Ready(script)) = attempt(patch, case, limits) else { panic!("{} cannot run", case.name()) };
    script.steps
}

#[rstest]
#[case("{operator: stop}", "`operator: start`")]
#[case("{onPods: {of: first, do: crash}}, settle", "`heal`")]
#[case("{onWatch: {of: pods, do: cut}}, settle", "`heal`")]
#[case("{write: 1}, compareFresh", "`settle`")]
#[case("compareFresh, settle", "the last")]
#[case("{change: broken-template}", "`change: revert`")]
#[case("{change: revert}", "`change: broken-template`")]
#[case("{delete: {resource: background}}, {write: 1}", "`recreate`")]
#[case("{onRequest: {do: kill}}, {onRequest: {do: error}}", "still armed")]
#[case("{operator: restart-stale}", "no older view")]
#[case("{neighbour: break}", "`neighbour: create`")]
#[case("{sweep: [stall]}", "cannot be swept")]
fn steps_that_no_operator_could_pass_are_refused(#[case] steps: &str, #[case] cure: &str) {
    let error = attempt("{}", &own(steps), &Limits::default()).err().unwrap().to_string();
    assert!(error.contains(cure), "{error}");
}

#[test]
fn a_case_that_ends_under_a_fault_is_healed_and_settled() {
    let steps = steps("{}", &own("{onPods: {of: first, do: crash}}"), &Limits::default());
    assert_eq!(steps[2..].iter().map(|step| step.action.word()).collect::<Vec<_>>(), ["onPods", "heal", "settle"]);
}

#[test]
fn an_optional_step_gives_way_to_a_limit_or_a_refusal_and_leaves_no_trace() {
    let limits = Limits { node: Some("no node".into()), ..Limits::default() };
    let case = own("{optional: {onPods: {of: all, do: stop-slowly}}}, {optional: {scale: {group: first, by: 1}}}");
    let steps = steps("refusals: [{of: scale-up, event: never}]", &case, &limits);
    assert!(matches!([&steps[2].action, &steps[3].action], [Action::Omitted, Action::Omitted]));
    assert_eq!((steps[2].title.as_str(), &steps[4].sizes), ("do nothing (no node)", &vec![1, 1, 1, 0]));
    let limits = Limits { workers: Some("no node".into()), ..limits };
    assert!(matches!(attempt("{}", &built_in("node-loss"), &limits), Ok(Planned::Skipped(why)) if why == "no node"));
}

#[rstest]
#[case("{spec: {volumes: {onDelete: Delete}}}", "replace")]
#[case("{spec: {volumes: {onScaleDown: Retain}}}", "delete")]
fn two_options_with_one_patch_come_together(#[case] patch: &str, #[case] on_scale_down: &str) {
    let options = format!("options: {{volumesOnScaleDown: {{retain: null, replace: {patch}}}}}");
    let case = &built_in("stale-recreate").variants()[0];
    let Planned::Ready(script) = planned(&options, case) else { panic!("it is skipped") };
    assert_eq!(json!(script.promises.volumes_on_scale_down), on_scale_down);
}

#[test]
fn edits_come_to_these_patches() {
    let patch = |case: &str, step: usize| match &steps("{}", &built_in(case), &Limits::default())[step].action {
        Action::Edit(Edit { patches, .. }) if patches.len() == 1 => patches[0].body.clone(),
        other => panic!("{other:?}"),
    };
    assert_eq!(patch("bad-rollout", 6), json!({"spec": {"env": null}}));
    assert_eq!([&patch("expand-volume", 3)[0]["value"], &patch("expand-volume", 6)[0]["value"]], ["128Mi", "256Mi"]);
    let both = patch("scale-and-rollout", 4);
    assert_eq!([&both[0]["path"], &both[1]["path"]], ["/spec/leaders/0/replicas", "/spec/env"]);
}

#[rstest]
#[case("crash-sweep")]
#[case("api-error-sweep")]
fn a_sweep_takes_every_kind_of_edit(#[case] case: &str) {
    let change = |step: PlannedStep| {
        if let Action::Edit(edit) = step.action { Some(format!("{:?}", edit.change)) } else { None }
    };
    let changes: Vec<_> = steps("{}", &built_in(case), &Limits::default()).into_iter().filter_map(change).collect();
    assert_eq!(changes.join(" "), "Storage ScaleUp Metadata ScaleDown Template Stop Resume ScaleUp");
}

#[rstest]
#[case("{}", 3)]
#[case("changes: {storage: null}", 2)]
#[case("refusals: [{of: stop, event: never}]", 2)]
#[case("changes: null", 1)]
fn an_older_view_is_shown_and_awaited_only_for_an_edit_that_was_made(#[case] patch: &str, #[case] views: usize) {
    let steps = steps(patch, &built_in("stale-edits"), &Limits::default());
    let count = |word: &str| steps.iter().filter(|step| step.action.word() == word).count();
    assert_eq!([count("operator"), count("hold")], [views; 2]);
}

#[rstest]
#[case("workloads", "statefulsets secrets", "deployments replicasets statefulsets")]
#[case("workloads", "pods jobs", "deployments pods replicasets statefulsets")]
#[case("workloads", "clonesets dbsets", "clonesets deployments replicasets statefulsets")]
#[case("children", "pods roles dbsets", "configmaps deployments pods replicasets roles secrets services statefulsets")]
#[case("resource", "pods", "dbsets")]
fn a_watch_fault_covers_what_the_operator_creates(#[case] of: &str, #[case] created: &str, #[case] plurals: &str) {
    let fault: OnWatch = serde_json::from_value(json!({"of": of, "do": "delay"})).unwrap();
    assert_eq!(fault.plurals("dbsets", &created.split(' ').map(str::to_owned).collect()).join(" "), plurals);
}
