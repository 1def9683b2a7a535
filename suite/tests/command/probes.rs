//! Probes that cannot say no, and leaders that move. The application is a script, and its data are files.

use serde_json::Value;

use crate::shakedown::Place;

const SETS: &str = "
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 1
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: db}}
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: db}]}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: copy}
spec:
  replicas: 1
  selector: {matchLabels: {app: copy}}
  template: {metadata: {labels: {app: copy}}, spec: {containers: [{name: db, image: db}]}}";

const PROFILE: &str = "
apiVersion: shakedown/v1
kind: Profile
name: script
operator: {scope: namespace, run: {command: [sleep, '3600']}}
resources: [sets.yaml]
groups:
  - {name: db, size: spec.replicas, pods: app=db}
  - {name: copy, role: follower, resource: StatefulSet/copy, size: spec.replicas, min: 0, pods: app=copy}
probes:
  members:
    command: [sh, app.sh, members, '${{ namespace }}', '${{ pod.name }}']
    find: [{match: '^member (.+)'}]
  leaders:
    command: [sh, app.sh, leaders, '${{ namespace }}', '${{ pod.name }}']
    find: [{role: leader, match: ^leads}, {match: ^follows}]
  write:
    command: [sh, app.sh, write, '${{ namespace }}', '${{ pod.name }}', '${{ key }}']
    timeout: 1h
  read:
    command: [sh, app.sh, read, '${{ namespace }}', '${{ pod.name }}', '${{ keys.join(\" \") }}']
timing: {resync: 200ms, hold: 200ms}";

/// Only the leader knows the members and the keys. A case chooses its mistake by its name, which starts its namespace.
const APPLICATION: &str = r#"
mkdir -p "$2" && cd "$2" && touch keys
leader=$(cat leader 2>/dev/null || echo db-0)
case $1/$2/$3 in
  members/echo-*) echo "member $3" ;;
  members/*/$leader) echo member db-0; cat members 2>/dev/null || true ;;
  leaders/everybody-* | leaders/*/$leader) [ "${2%-*}" = nobody ] && echo follows || echo leads ;;
  leaders/*) echo follows ;;
  write/deposed-*/db-0) if [ "$leader" = db-0 ]; then echo "$4" >>keys; else touch offered; fi; echo OK ;;
  write/deposed-*/db-1) if [ -e hang ]; then touch hung; sleep 3600; fi; exit 1 ;;
  write/*/$leader) echo "$4" >>keys; echo OK ;;
  write/exit-0-*) touch offered; echo READONLY ;;
  write/silent-*) touch offered; echo OK ;;
  write/*) exit 1 ;;
  read/not-found-*) for key in $4; do grep -x "$key" keys || echo "$key: not found"; done ;;
  read/*/$leader) cat keys ;;
esac"#;

fn place() -> Place {
    let place = Place::new();
    place.write("sets.yaml", SETS).write("profile.yaml", PROFILE).write("app.sh", APPLICATION);
    place
}

/// A step that runs a command among the application's files.
fn sh(command: &str) -> String {
    format!("run: [sh, -c, 'cd ${{{{ namespace }}}} && {command}']")
}

fn wait_for(file: &str) -> String {
    sh(&format!("until [ -e {file} ]; do sleep 0.1; done"))
}

/// Runs the cases together, and gives the entry of each in the summary.
fn run<const N: usize>(place: &Place, cases: [(&str, Vec<&str>); N]) -> [Value; N] {
    let files = cases.each_ref().map(|(name, steps)| {
        place.case(name, steps);
        format!("{name}.yaml")
    });
    let arguments = ["run", "--profile", "profile.yaml"].into_iter().chain(files.iter().map(String::as_str));
    let ran = place.run(&Vec::from_iter(arguments));
    assert!(place.path("reports/summary.json").exists(), "{}", ran.stderr);
    let summary = place.summary();
    cases.map(|(name, _)| summary["cases"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap().clone())
}

#[track_caller]
fn assert_verdict(case: &Value, verdict: &str, words: &str) {
    assert!(case["verdict"] == verdict && case.to_string().contains(words), "{case:#}");
}

fn standings(case: &Value) -> [&str; 3] {
    ["membership", "one-leader", "data"].map(|name| {
        let standing = case["checks"].as_array().unwrap().iter().find(|it| it["check"] == name).unwrap();
        standing["status"].as_str().unwrap()
    })
}

#[test]
fn probes_are_proved_and_follow_the_leader() {
    let (grow, copy_joins) = ("scale: {group: db, to: 2}", sh("echo member copy-0 >members"));
    let (one_joins, two_join) = (sh("echo member db-1 >members"), sh("printf \"member db-%s\\n\" 1 2 >members"));
    let (copy_leads, third_leads, hang) = (sh("echo copy-0 >leader"), sh("echo db-2 >leader"), sh("touch hang"));
    let (offered, hung, second_leads) = (wait_for("offered"), wait_for("hung"), sh("echo db-1 >leader"));
    let unready = "onPods: {of: db, do: unready}";
    let add_copy = "scale: {group: copy, to: 1}";
    let deposed = |before: &[&'static str]| {
        let failover = [&*one_joins, grow, "settle", "keepWriting", unready, &second_leads, &offered, "heal"];
        [before, &failover].concat()
    };
    let place = place();
    let [alone, not_found, everybody, nobody, echo, moved, lost, exit_0, silent] = run(
        &place,
        [
            ("alone", vec!["write: 2"]),
            ("not-found", vec!["write: 2"]),
            ("everybody", vec![&one_joins, grow]),
            ("nobody", vec![]),
            ("echo", vec![grow]),
            ("moved", vec![&copy_joins, add_copy, "settle", "write: 2", &copy_leads, "write: 2"]),
            (
                "deposed",
                vec![
                    &two_join,
                    "scale: {group: db, to: 3}",
                    "settle",
                    "write: 2",
                    &hang,
                    "keepWriting",
                    unready,
                    &hung,
                    &third_leads,
                    &offered,
                    "heal",
                ],
            ),
            ("exit-0", deposed(&["write: 2"])),
            ("silent", deposed(&["write: 2"])),
        ],
    );
    assert_verdict(&alone, "pass", "");
    assert_eq!(standings(&alone), ["not-checked", "not-checked", "sampled"]);
    assert_verdict(&not_found, "inconclusive", "which was never written");
    assert_verdict(&everybody, "inconclusive", "never seen to say that a pod does not lead");
    assert_verdict(&nobody, "inconclusive", "cure: correct `probes.leaders`");
    assert_verdict(&echo, "inconclusive", "only ever listed the pod that it asks");
    assert_verdict(&moved, "pass", "");
    assert_eq!(standings(&moved), ["sampled"; 3]);
    // The writer got there although another pod never answered it.
    assert_verdict(&lost, "fail", "pod db-0 took w");
    assert_verdict(&exit_0, "pass", "");
    assert_verdict(&silent, "inconclusive", "give `probes.write` an `expect`");
}

#[test]
fn doctor_proves_the_leaders_probe_and_tells_a_nudge_that_does_nothing() {
    let place = place();
    let nudge = "changes: {nudge: {every: 1s, patch: {metadata: {annotations: {nudge: '${{ revision }}'}}}}}\nprobes:";
    place.edit("profile.yaml", "probes:", nudge).edit("profile.yaml", "pods: app=db}", "max: 1, pods: app=db}");
    place.edit("app.sh", "members/echo-*", "members/*").edit(
        "profile.yaml",
        "(.+)'}]",
        "(.+)'}]\n    on: all\n    ask: each",
    );
    let parts = ["note  probe members: each pod only", "ok    probe leaders", "note  nudge", "was not seen to work"];
    place.run(&["doctor", "profile.yaml"]).exits(0).says(&parts);
}

#[test]
fn a_misspelt_field_or_an_unfit_name_is_bad_input() {
    let place = Place::with_reference();
    let lint = |phrases: &[&str]| place.run(&["lint", "profile.yaml", "typo.yaml"]).exits(2).says(phrases);
    place.case("typo", &["assert: {always: resource.spec.folowers == 0}"]);
    lint(&["typo.yaml:8:", "has no field `folowers`", "did you mean `followers`?"]);
    place.edit("profile.yaml", "timing:", "refusals: [{of: stop, status: resource.status.leadrs == 1}]\ntiming:");
    lint(&["profile.yaml:", "did you mean `leaders`?"]);
    place.edit("profile.yaml", "c.status ==", "c.state ==");
    lint(&["profile.yaml:", "`c` has no field `state`"]);
    place.edit("sample.yaml", "name: demo", "name: my demo");
    lint(&["sample.yaml:4:", "`my demo` cannot be the value of a label"]);
}
