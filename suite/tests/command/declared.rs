//! What a profile declares does not fail, and the same behaviour does when it is not declared.

use crate::shakedown::{Place, Ran};

fn run(place: &Place, arguments: &[&str]) -> Ran {
    place.run(&[&["run", "--profile", "profile.yaml"], arguments].concat())
}

#[test]
fn a_refused_scale_down() {
    let place = Place::with_reference();
    let rule = "x-kubernetes-validations: [{rule: self >= oldSelf, message: followers never leave}]";
    let field = "                description: The size of NAME-follower";
    place.edit("crd.yaml", field, &format!("                {rule}\n{field}"));
    place.case("shrink", &["scale: {group: follower, to: 1}", "settle", "scale: {group: follower, to: 0}"]);
    run(&place, &["shrink.yaml"]).exits(2).says(&["followers never leave", "declare it under `refusals`"]);
    place.edit("profile.yaml", "timing:", "refusals: [{of: scale-down, denial: never leave}]\ntiming:");
    run(&place, &["shrink.yaml"]).exits(0).says(&["SKIP shrink", "refused the change, and harmed nothing"]);
}

#[test]
fn kept_volumes() {
    let place = Place::with_reference();
    place.edit("sample.yaml", "onScaleDown: Delete", "onScaleDown: Retain");
    run(&place, &["scale-down-up"]).exits(1).says(&[", volumes"]);
    place.edit("profile.yaml", "volumesOnScaleDown: delete", "volumesOnScaleDown: retain");
    run(&place, &["scale-down-up"]).exits(0);
}

#[test]
fn repair_only_at_the_next_resync() {
    let place = Place::with_reference();
    // Once the case says so, the operator does nothing for longer than the least patience.
    let sleepy = r#"rm -f sleep asleep; "$@" & until [ -e sleep ]; do sleep 0.1; done
        kill -STOP $!; touch asleep; sleep "$(cat lull)"; kill -CONT $!; wait"#;
    let operator = env!("CARGO_BIN_EXE_shakedown-reference-operator");
    place.write("sleepy.sh", sleepy);
    place.edit(
        "profile.yaml",
        "command: [shakedown-reference-operator",
        &format!("command: [sh, sleepy.sh, {operator}"),
    );
    let lull = "run: [sh, -c, 'touch sleep; until [ -e asleep ]; do sleep 0.1; done']";
    place.case("late", &[lull, "scale: {group: follower, to: 1}"]);
    // The first lull outlasts the verdict, however slow the machine is.
    place.write("lull", "600");
    run(&place, &["late.yaml"]).exits(1).says(&[", converges"]);
    place.write("lull", "9").edit("profile.yaml", "resync: 1s", "resync: 6s");
    run(&place, &["late.yaml"]).exits(0);
}

/// It speaks SPDY, as client-go does.
#[test]
#[ignore = "needs kubectl"]
fn an_operator_that_waits_for_a_command_in_a_pod_is_not_stuck() {
    let place = Place::with_reference();
    let busy = r#""$@" & until [ -e sleep ]; do sleep 0.1; done
        kill -STOP $!; touch asleep; export KUBECTL_REMOTE_COMMAND_WEBSOCKETS=false
        seq 500000 | kubectl exec -i --namespace "${2#*=}" demo-rep0-0 -- sh -c 'sleep 12; tail -n 1' >answer
        kill -CONT $!; wait"#;
    let command = format!("command: [sh, busy.sh, {}", env!("CARGO_BIN_EXE_shakedown-reference-operator"));
    place.write("busy.sh", busy).edit("profile.yaml", "command: [shakedown-reference-operator", &command);
    place.edit("profile.yaml", "    rbac: [rbac.yaml]\n", "");
    let lull = "run: [sh, -c, 'touch sleep; until [ -e asleep ]; do sleep 0.1; done']";
    place.case("busy", &[lull, "scale: {group: follower, to: 1}"]);
    run(&place, &["busy.yaml"]).exits(0);
    assert_eq!(place.read("answer"), "500000\n");
}

#[test]
fn work_that_only_the_application_shows() {
    let place = Place::with_reference();
    // For a while, this application says that the new follower has not joined, and how far it has got.
    let probe = r#"echo demo-rep0-0 demo-rep1-0 demo-rep2-0; [ -e began ] || exit 0
        moved=$(($(date +%s) - $(cat began))); [ "$moved" -lt "$(cat needed)" ] || echo demo-follower-0; echo "moved $moved""#;
    let profile = place.read("profile.yaml");
    let probes = &profile[profile.find("probes:").unwrap()..profile.find("timing:").unwrap()];
    let members = "probes:\n  members: {command: [sh, probe.sh], find: [{match: '(demo-\\S+)'}]}\n";
    place.write("probe.sh", probe).edit("profile.yaml", probes, members).edit("profile.yaml", "failsOver: true", "");
    place.case("slow", &["run: [sh, -c, 'date +%s >began']", "scale: {group: follower, to: 1}"]);
    place.write("needed", "600");
    run(&place, &["slow.yaml"]).exits(1).says(&[", membership"]);
    std::fs::remove_file(place.path("began")).unwrap();
    place.write("needed", "12").edit("profile.yaml", "find:", "progress: moved .*, find:");
    run(&place, &["slow.yaml"]).exits(0);
}

#[test]
fn a_known_failure() {
    let place = Place::with_reference();
    let known = "knownFailures: [{case: scale-down-up, check: volumes, link: 'https://example.org/1'}]\ntiming:";
    place.edit("profile.yaml", "timing:", known);
    let skipped = run(&place, &["scale-down-up", "--set", "defect=late-volume-cleanup"]).exits(0);
    skipped.says(&["SKIP scale-down-up", "https://example.org/1", "mounted the stale"]);
    run(&place, &["scale-down-up"]).exits(0).says(&["PASS scale-down-up", "did not occur"]);
}

/// With no operator at all: the StatefulSet controller never replaces a pod of a template that cannot turn ready.
#[test]
fn a_pod_that_must_be_deleted_by_hand() {
    let place = Place::new();
    let set = "
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 1
  selector: {matchLabels: {app: db}}
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: db}]}}";
    let profile = "
apiVersion: shakedown/v1
kind: Profile
name: stateful-set
operator: {scope: namespace, run: {command: [sleep, '3600']}}
resources: [set.yaml]
groups: [{name: db, size: spec.replicas, pods: app=db}]
changes:
  template: {spec: {template: {metadata: {annotations: {revision: '${{ revision }}'}}, spec: {readinessGates: null}}}}
timing: {resync: 1s}";
    let spoil = "patch: {spec: {template: {spec: {readinessGates: [{conditionType: never}]}}}}";
    let stuck = "assert: {eventually: 'pods.exists(pod, has(pod.spec.readinessGates))'}";
    place.write("set.yaml", set).write("profile.yaml", profile).case("revert", &[spoil, stuck, "change: template"]);
    run(&place, &["revert.yaml"]).exits(1).says(&["still on the old template: db-0"]);
    place.edit("profile.yaml", "timing:", "promises: {leavesStuckPods: true}\ntiming:");
    run(&place, &["revert.yaml"]).exits(0);
}
