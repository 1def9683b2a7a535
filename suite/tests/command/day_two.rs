//! Partitions, drains, upgrades and deleted Secrets beyond the catalogue, and the steps for an operator's own features.

use crate::shakedown::{Place, Ran, required};

const ORDER: &str = "{apiVersion: v1, kind: ConfigMap, name: order}";

fn first_violation(place: &Place, case: usize) -> (String, String) {
    let violation = &place.summary()["cases"][case]["violations"][0];
    ["check", "message"].map(|key| violation[key].as_str().unwrap_or_default().to_owned()).into()
}

#[test]
fn a_case_acts_on_any_object_and_fails_on_a_wrong_answer() {
    let place = Place::new();
    let clients = |count| {
        format!(
            "expect: {{exec: [valkey-cli, -h, '${{{{ pod.ip }}}}', config, get, maxclients], ask: each, expect: '^{count}$'}}"
        )
    };
    place.case(
        "a-right",
        &[
            "apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: order}, data: {state: new}}",
            &format!("patchObject: {{object: {ORDER}, patch: {{data: {{state: done}}}}}}"),
            &format!("await: {{object: {ORDER}, until: object.data.state == 'done'}}"),
            "patchObject: {subresource: status, patch: {status: {observedGeneration: 0}}}",
            "await: {until: object.status.observedGeneration == 1}",
            "patch: {spec: {maxClients: 500}}",
            &clients(500),
        ],
    );
    place.case("b-wrong", &[&clients(7)]);
    place.case("c-absent", &[&format!("await: {{object: {ORDER}, until: 'true', within: 1s}}")]);
    place.case("d-empty-copy", &["write: 3", "restore: {name: copy}", "settle"]);
    place.case("e-copy", &["restore: {name: copy}", "settle", "scale: {group: first, by: 1}", "settle"]);
    let ran = place.run(&["run", "."]).exits(1);
    assert_eq!(place.verdicts(), ["pass", "fail", "fail", "fail", "pass"], "{}", ran.stdout);
    assert_eq!([1, 2, 3].map(|case| first_violation(&place, case).0), ["assertion", "assertion", "data"]);
    assert!(first_violation(&place, 2).1.contains("there is no ConfigMap order"));
}

#[test]
fn an_upgrade_brings_its_crd_and_a_deleted_password_locks_out() {
    let place = Place::with_reference();
    place.write("old-crd.yaml", place.read("crd.yaml").replace("maxClients:", "formerField:"));
    place.edit("profile.yaml", "upgradeFrom: {crds: [crd.yaml]", "upgradeFrom: {crds: [old-crd.yaml]");
    place.edit("profile.yaml", "unmanaged: ^Secret/", "unmanaged: ^Nothing/");
    let has_field = "await: {until: object.spec.maxClients == 500, within: 5s}";
    place.case("upgrade", &["operator: upgrade", "settle", "patch: {spec: {maxClients: 500}}", has_field, "settle"]);
    let ran = place.run(&["run", "--profile=profile.yaml", "stable-credentials", "upgrade.yaml"]).exits(1);
    assert_eq!(place.verdicts(), ["fail", "pass"], "{}", ran.stdout);
    assert!(place.summary()["cases"][0]["violations"].to_string().contains("came back with other values"));
}

#[test]
fn each_direction_is_cut_and_a_long_outage_breaks_the_promise() {
    let place = Place::with_reference();
    place.edit("profile.yaml", "  failsOver: true\n", "  failsOver: true\n  maxDowntime: 2s\n");
    let cuts = ["[peers], direction: inbound", "[operator], direction: outbound", "[api-server]"];
    let cuts = cuts.map(|from| format!("partition: {{of: rep0, from: {from}}}"));
    place.case("cuts", &Vec::from_iter(cuts.iter().flat_map(|cut| [cut, "heal", "settle"])));
    let [a, b, c] = [0, 1, 2].map(|group| format!("onPods: {{of: rep{group}, do: vanish}}"));
    place.case("outage", &["keepWriting", &a, &b, &c, "hold: 5"]);
    let ran = place.run(&["run", "--profile=profile.yaml", "cuts.yaml", "outage.yaml"]).exits(1);
    assert_eq!(place.verdicts(), ["pass", "fail"], "{}", ran.stdout);
    assert_eq!(first_violation(&place, 1).0, "availability");
    assert_eq!(place.leftovers(), [""; 0]);
}

#[test]
#[ignore = "needs Docker and kind"]
fn kind_with_workers_tells_a_split_brain_from_a_drain_that_ends() {
    let place = Place::with_reference();
    let choice = "namespace.startsWith('partition-leader') ? 'never-steps-down' : 'none'";
    place.edit("deployment.yaml", "${{ values.defect }}", &format!("${{{{ {choice} }}}}"));
    place.case("drain", &["write: 5", "drain", "settle"]);
    let mut command = place.command(&["run", "--profile=profile.yaml", "partition-leader", "drain.yaml"]);
    command.envs(["SHAKEDOWN_KIND_IMAGE", "SHAKEDOWN_SET"].map(|variable| (variable, required(variable))));
    let ran = Ran::of(command.env("SHAKEDOWN_CLUSTER", "kind")).exits(1);
    assert_eq!(place.verdicts(), ["fail", "pass"], "{}", ran.stdout);
    assert_eq!(first_violation(&place, 0).0, "one-leader");
}
