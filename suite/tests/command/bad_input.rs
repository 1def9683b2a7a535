//! Bad input is refused before any cluster starts, with its place and its cure.

use rstest::rstest;

use crate::shakedown::{Place, Ran};

/// With no programs to be had, a run that went on would say so instead.
#[track_caller]
fn assert_refused(place: &Place, arguments: &[&str], phrases: &[&str]) {
    let mut command = place.command(arguments);
    Ran::of(command.env("SHAKEDOWN_CACHE_DIR", place.path("cache")).env("SHAKEDOWN_OFFLINE", "1"))
        .exits(2)
        .says(phrases);
    assert!(!place.path("reports").exists() && !place.path("cache").exists());
    assert_eq!(place.leftovers(), [""; 0]);
}

#[rstest]
#[case::flag(&["--clutser", "kind"], &["--clutser", "--cluster"])]
#[case::cluster(&["--cluster", "minikube"], &["minikube", "local, kind, existing"])]
#[case::case(&["scale-down-upp"], &["`scale-down-upp` is not a built-in case", "`scale-down-up`"])]
#[case::tag(&["--tag", "cor"], &["--tag cor", "`core`"])]
#[case::value(&["--set", "defct=none"], &["--set defct", "`defect`"])]
#[case::choice(&["--set", "defect=count-as-indx"], &["profile.yaml:", "`count-as-index`"])]
#[case::pair(&["--set", "defect"], &["KEY=VALUE"])]
#[case::shard(&["--shard", "3/2"], &["like 2/3"])]
#[case::jobs(&["--jobs", "0"], &["--jobs"])]
#[case::version(&["--kubernetes-version", "1.2"], &["`1.2`", "1.21 or later"])]
#[case::no_context(&["--cluster", "existing"], &["--context"])]
#[case::no_profile(&["--profile", "absent.yaml"], &["absent.yaml", "cure:"])]
fn flags(#[case] arguments: &[&str], #[case] phrases: &[&str]) {
    assert_refused(&Place::new(), &[&["run"], arguments].concat(), phrases);
}

#[rstest]
#[case::key("timing:", "timming:", "`timing`")]
#[case::inner_key("min: 0", "minimum: 0", "cure:")]
#[case::version("shakedown/v1", "shakedown/v9", "shakedown/v1")]
#[case::syntax("resources: [sample.yaml]", "resources: [sample.yaml]]", "cure:")]
#[case::promise("volumesOnDelete: retain", "volumesOnDelete: replace", "use one of: delete, retain")]
#[case::duration("resync: 1s", "resync: soon", "cure:")]
#[case::expression("--namespace=${{ namespace }}", "--namespace=${{ namespace + }}", "cure:")]
#[case::variable("--namespace=${{ namespace }}", "--namespace=${{ namspace }}", "`namespace`")]
#[case::variable_that_is_a_key_too("command: [valkey-server]", "command: ['${{ name }}']", "`name`")]
#[case::pattern("^OK", "(OK", "regular expression")]
#[case::field("size: spec.followers", "size: spec.folowers", "`followers`")]
#[case::file("[sample.yaml]", "[absent.yaml]", "absent.yaml does not exist")]
#[case::program("command: [shakedown-reference-operator", "command: [./absent", "build it")]
fn profiles(#[case] right: &str, #[case] wrong: &str, #[case] cure: &str) {
    let place = Place::with_reference();
    let line = place.read("profile.yaml").lines().position(|line| line.contains(right)).unwrap() + 1;
    place.edit("profile.yaml", right, wrong);
    assert_refused(&place, &["run", "--profile", "profile.yaml"], &[&format!("profile.yaml:{line}:"), cure]);
}

#[test]
fn lint_knows_a_profile_whose_kind_is_misspelt() {
    let place = Place::with_reference();
    place.edit("profile.yaml", "kind: Profile", "kind: profile");
    place.run(&["lint", "profile.yaml"]).exits(2).says(&["write `kind: Profile`"]);
}

#[rstest]
#[case::step("setle", "`settle`")]
#[case::key("scale: {group: first, bye: 1}", "`by`")]
#[case::group("scale: {group: rep9, by: 1}", "no group `rep9`")]
#[case::size("scale: {group: first}", "one of `to` and `by`")]
#[case::expression("scale: {group: first, by: 1 +}", "cure:")]
#[case::fraction("scale: {group: first, by: 1.5}", "whole number")]
#[case::variable("assert: {always: size(pod) > 0}", "`pods`")]
fn cases(#[case] step: &str, #[case] cure: &str) {
    let place = Place::new();
    place.case("wrong", &[step]);
    assert_refused(&place, &["run", "scale-down-up", "wrong.yaml"], &["wrong.yaml:8:", cure]);
}
