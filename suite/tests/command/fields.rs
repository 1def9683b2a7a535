//! `shakedown fields` on the bundled operators: they pass, and each kind of mistake is found with no hint.

use rstest::rstest;
use serde_json::Value;

use crate::second_operator;
use crate::shakedown::Place;

/// The fields with this result.
fn fields(summary: &Value, result: &str) -> Vec<String> {
    let rows = summary["fields"].as_array().unwrap().iter().filter(|row| row["result"] == result);
    rows.map(|row| row["field"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn the_reference_operator_passes_in_shards() {
    let place = Place::new();
    std::thread::scope(|scope| {
        for shard in ["1", "2"] {
            let (place, flags) = (&place, [format!("--shard={shard}/2"), format!("--report-dir=shards/{shard}")]);
            scope.spawn(move || place.run(&["fields", &flags[0], &flags[1]]).exits(0));
        }
    });
    place.run(&["merge", "shards"]).exits(0).says(&["11 fields: 2 applied, 1 refused, 8 not tried"]);
    let summary = place.summary();
    assert_eq!(fields(&summary, "applied"), ["spec.env", "spec.maxClients"]);
    assert_eq!(fields(&summary, "refused"), ["spec.volumes.storageClassName"]);
    assert_eq!(place.read("reports/junit.xml").matches(r#"<testcase name="spec."#).count(), 8);
    assert!(place.read("reports/index.html").contains("<code>spec.maxClients</code>"));
}

#[test]
fn the_second_operator_passes() {
    let place = second_operator::place();
    place.run(&["fields", "--profile=profile.yaml"]).exits(0);
    assert_eq!(fields(&place.summary(), "applied"), ["spec.serviceAnnotations", "spec.storageClassName"]);
}

/// The lists of defects have the others, for the case `spec-fields`.
#[rstest]
#[case("keeps-annotations", "removal-undone")]
#[case("needs-service-annotations", "operator-alive")]
fn a_defect_is_found_and_its_bundle_fails_again(#[case] defect: &str, #[case] check: &str) {
    let place = second_operator::place();
    let ran =
        place.run(&["fields", "--profile=profile.yaml", "--fail-fast", &format!("--set=defect={defect}")]).exits(1);
    let summary = place.summary();
    assert_eq!(fields(&summary, "failed"), ["spec.serviceAnnotations"], "{}", ran.stdout);
    assert_eq!(place.verdicts(), ["pass", "fail"], "{}", ran.stdout);
    let finding = &summary["cases"][1];
    assert_eq!(finding["violations"][0]["check"], check, "{}", ran.stdout);
    let folder = format!("reports/{}", finding["name"].as_str().unwrap());
    place.run(&["replay", &format!("{folder}/bundle.tar.gz")]).exits(1).says(&[check]);
    place.run(&["lint", "--profile=profile.yaml", &format!("{folder}/case.yaml")]).exits(0);
    assert_eq!(place.read("reports/junit.xml").matches("<failure").count(), 1);
}

#[test]
fn a_field_that_does_not_exist_is_refused_before_any_cluster_starts() {
    let place = Place::with_reference();
    place.run(&["fields", "--field=spec.envs"]).exits(2).says(&["the CRD has no `envs`", "did you mean `env`?"]);
    place.edit("profile.yaml", "fields: {", "fields: {exclude: [spec.volumes.sise], ");
    place.run(&["fields", "--profile=profile.yaml"]).exits(2).says(&["profile.yaml:", "did you mean `size`?"]);
    assert!(!place.path("reports").exists());
}

#[test]
fn cases_set_fields_recover_from_a_bad_value_ask_the_application_and_look_back() {
    let place = Place::with_reference();
    let probe = "probes:\n  settings: {exec: [valkey-cli, -h, '${{ pod.ip }}', eval, \"return redis.call('info', 'clients'):match('maxclients:%d+')\", '0']}";
    place.edit("profile.yaml", "probes:", probe);
    let restarted = "pods.all(p, !before.pods.exists(old, old.metadata.uid == p.metadata.uid))";
    let seen = "children.exists(c, c.kind == \"Secret\") && events.exists(e, e.reason == \"SuccessfulCreate\")";
    let assertion = format!("assert: {{always: '{restarted} && {seen}'}}");
    place.case("live", &["set: {spec.maxClients: 200}", "settle", &assertion]);
    // With no such class, no claim is ever bound.
    let broken = ["delete: {resource: background}", "settle", "recreate: {set: {spec.volumes.storageClassName: none}}"];
    place.case("broken", &broken).case("denied", &["set: {spec.maxClients: 1}"]);
    let ran =
        place.run(&["run", "--profile=profile.yaml", "--evidence=all", "live.yaml", "broken.yaml", "denied.yaml"]);
    assert_eq!(place.verdicts(), ["pass", "skipped", "skipped"], "{}", ran.stdout);
    ran.says(&["does not settle with the new values", "should be greater than or equal to 100"]);
    assert!(place.read("reports/live/history.jsonl").contains(r#""settings":{"lines":["#));
}
