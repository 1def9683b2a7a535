//! Faults that the catalogue has no case for, and faults that do not fire.

use crate::shakedown::{Place, Ran};

/// A case with every fault of the proxy but those that `cancel-scale-down` and the sweeps inject.
pub fn with_api_faults(place: &Place) -> &Place {
    let grow = "scale: {group: follower, by: 1}";
    let steps = [
        ["onRequest: {do: throttle, verb: patch, resource: statefulsets}", "scale: {group: first, by: 1}", "settle"]
            .as_slice(),
        &["onWatch: {of: resource, do: cut}", grow, "onWatch: {of: resource, do: expire}", "settle", "heal"],
        &["onRequest: {do: kill, nth: 2}", "scale: {group: first, by: -1}", "settle"],
        &["operator: restart-stale", "hold: 1", "heal"],
    ];
    place.case("api-faults", &steps.concat())
}

/// Each fault of that case is in its history.
pub fn assert_api_faults_fired(place: &Place) {
    let history = place.read("reports/api-faults/history.jsonl");
    for fault in [
        "with status 429",
        "cut the operator's watch",
        "expire the",
        "kill the operator after `",
        "as of resource version",
    ] {
        assert!(history.lines().any(|line| line.contains("\"fault\":") && line.contains(fault)), "{fault} is missing");
    }
}

#[test]
fn a_fault_fires_or_the_case_is_inconclusive() {
    let place = Place::new();
    with_api_faults(&place)
        .case(
            "unready",
            &["onPods: {of: first, do: unready}", "assert: {eventually: 'resource.status.readyLeaders == 2'}", "heal"],
        )
        .case("unsent", &["onRequest: {do: error, resource: jobs}", "scale: {group: first, by: 1}"])
        .case("unmet", &["onPods: {of: new, do: crash}"])
        .case("unwatched", &["onWatch: {of: jobs, do: delay}"])
        .case("outage", &["keepWriting", "onPods: {of: all, do: crash}", "hold: 1", "heal"]);
    let cases = ["api-faults", "unready", "unsent", "unmet", "unwatched", "outage"].map(|name| format!("{name}.yaml"));
    let ran = Ran::of(place.command(&["run", "--evidence=all", "--verbose"]).args(cases)).exits(2).says(&[
        "the fault never fired: fail the next `write jobs` with status 500",
        "the fault never fired: no pod met the fault at the node",
        "the operator does not watch jobs",
        "unavailable for ",
    ]);
    assert_eq!(place.verdicts(), ["pass", "pass", "inconclusive", "inconclusive", "skipped", "pass"], "{}", ran.stdout);
    assert_api_faults_fired(&place);
    place.run(&["replay", "reports/api-faults"]).exits(0);
}

/// After a diskless sync, Valkey holds writes back from the follower for up to a second.
#[test]
fn a_follower_that_has_just_joined_keeps_what_is_written_next() {
    let place = Place::new();
    place.case("joined", &["scale: {group: follower, to: 1}", "settle", "write: 3", "delete: {volume: first}"]);
    place.run(&["run", "joined.yaml", "--repeat=4"]).exits(0).says(&["4 passed"]);
}

#[test]
fn an_operator_that_watches_every_namespace_gets_a_namesake_as_its_neighbour() {
    let place = Place::with_reference();
    place.edit("profile.yaml", "  scope: namespace\n", "").edit("profile.yaml", "    rbac: [rbac.yaml]\n", "");
    place.edit("profile.yaml", "\"--namespace=${{ namespace }}\", ", "");
    let ran = place.run(&["run", "neighbours", "--profile=profile.yaml", "--set=defect=one-worker"]);
    ran.exits(1).says(&["create another demo in a second namespace", "also isolation:"]);
}

#[test]
#[ignore = "needs a running kind cluster"]
fn kind_sends_a_deployed_operator_through_the_proxy() {
    let place = Place::new();
    let mut command =
        with_api_faults(&place).on_kind(&["run", "node-loss", "expand-volume", "api-faults.yaml", "--evidence=all"]);
    let ran = Ran::of(&mut command).exits(0).says(&["a fault at a node", "storage class"]);
    assert_eq!(place.verdicts(), ["skipped", "skipped", "pass"], "{}", ran.stdout);
    assert_api_faults_fired(&place);
}
