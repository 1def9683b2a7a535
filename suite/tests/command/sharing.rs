//! Copies of an operator that watches every namespace share a cluster, but only while that makes no difference.

use std::collections::BTreeSet;

use rstest::rstest;

use crate::shakedown::Place;

const LISTS_VOLUMES: &str = r#"curl -sk -H "Authorization: Bearer $(cat "${KUBECONFIG%/*}/token")" \
    "$(sed -n 's/.*server: //p' "$KUBECONFIG" | tr -d \"\')/api/v1/persistentvolumes" &"#;

/// The reference operator, for all namespaces. It runs `prelude` first, and notes the clusters that it finds.
fn place(prelude: &str) -> Place {
    let (place, operator) = (Place::with_reference(), env!("CARGO_BIN_EXE_shakedown-reference-operator"));
    let note = "ls \"$TMPDIR/../..\" | grep '^shakedown-cluster-' >>clusters";
    place.write("start.sh", format!("{note}\n{prelude}\nexec '{operator}' \"$@\"\n"));
    place.edit("profile.yaml", "scope: namespace", "scope: cluster").edit(
        "profile.yaml",
        "    rbac: [rbac.yaml]\n",
        "",
    );
    place.edit("profile.yaml", r#"[shakedown-reference-operator, "--namespace=${{ namespace }}","#, "[sh, start.sh,");
    place
}

fn clusters(place: &Place) -> usize {
    BTreeSet::from_iter(place.read("clusters").lines()).len()
}

#[test]
fn no_copy_repairs_what_another_has_left_undone() {
    let place = place("");
    let defect = "${{ namespace.startsWith('scale-up-unowned') ? 'exists-means-done' : 'none' }}";
    place.edit("profile.yaml", "--defect=${{ values.defect }}", &format!("--defect={defect}"));
    place.case("bystander", &["hold: 20"]);
    place.run(&["run", "--profile=profile.yaml", "--jobs=2", "scale-up-unowned", "bystander.yaml"]).exits(1);
    assert_eq!((place.verdicts(), clusters(&place)), (vec!["fail".into(), "pass".into()], 1));
}

#[rstest]
#[case::reads_beyond_its_namespace(LISTS_VOLUMES)]
#[case::finds_its_port_taken("echo 'listen tcp :8080: bind: Address already in use'")]
fn an_operator_gets_a_cluster_of_its_own_if_it(#[case] prelude: &str) {
    let place = place(prelude);
    place.case("plain", &[]).run(&["run", "--profile=profile.yaml", "plain.yaml"]).exits(0);
    assert_eq!((clusters(&place), place.leftovers()), (2, vec![]));
}
