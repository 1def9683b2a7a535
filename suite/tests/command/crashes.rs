//! An operator that exits before its resource has settled: when that is its own fault, and what the reports quote.

use crate::shakedown::{Place, Ran};

const PANIC: &str = "panic: assignment to entry in nil map";

/// What it does depends on the case, whose name begins the namespace.
const OPERATOR: &str = r#"
crash() { echo "$1"; for i in $(seq 300); do printf 'main.f%s(0x0)\n\t/src/main.go:1\n' "$i"; done; exit 2; }
case $1 in regardless*) sleep 1; crash 'panic: no configuration';; esac
until [ -n "$(kubectl -n "$1" get valkeyclusters -o name)" ]; do sleep 0.3; done
case $1 in
  at-work*) kubectl -n "$1" annotate valkeycluster demo seen=yes;;
  forbidden*) crash 'panic: secrets is forbidden: User "operator" cannot list';;
esac
crash 'panic: assignment to entry in nil map'
"#;

#[test]
#[ignore = "needs kubectl"]
fn a_crash_over_the_sample_fails_and_one_that_the_set_up_causes_does_not() {
    let (place, cases) = (Place::with_reference(), ["at-once", "at-work", "regardless", "forbidden"]);
    let command = "[shakedown-reference-operator, \"--namespace=${{ namespace }}\",";
    place.write("operator.sh", OPERATOR).edit("profile.yaml", command, "[sh, operator.sh, \"${{ namespace }}\",");
    place.edit("profile.yaml", "timing: {", "timing: {patience: 1m, ").edit(
        "profile.yaml",
        "    rbac: [rbac.yaml]\n",
        "",
    );
    cases.iter().for_each(|case| _ = place.case(case, &[]));
    let ran = Ran::of(place.command(&["run", "--profile=profile.yaml"]).args(cases.map(|case| format!("{case}.yaml"))));
    assert_eq!(place.verdicts(), ["fail", "fail", "inconclusive", "inconclusive"], "{}", ran.stdout);
    ran.exits(1).says(&[PANIC, "each time that the resource", "panic: no configuration", "to its RBAC roles"]);

    let junit = place.read("reports/junit.xml");
    for (index, case) in cases[..2].iter().enumerate() {
        assert_eq!(place.summary()["cases"][index]["violations"][0]["check"], "operator-alive");
        let (_, log) = junit.split("<testcase ").nth(index + 1).unwrap().split_once("<system-err>").unwrap();
        let issue = place.read(&format!("reports/{case}/issue.md"));
        assert!(log.contains(PANIC) && issue.contains(&format!("{PANIC}\nmain.f1(0x0)\n")), "{log}\n{issue}");
        place.run(&["replay", &format!("reports/{case}")]).exits(1).says(&["This is the verdict"]);
    }
}
