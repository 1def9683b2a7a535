//! What needs no cluster: the sequences that are generated, the risks of a false alarm, and the reductions of a case.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use rstest::rstest;
use serde_json::{Value, json};

use super::cause::Cause;
use super::false_alarms::risks;
use super::generator::{Generator, Inputs, Proposal, SEEDED, numbered_case};
use super::races::without_races;
use super::reductions::{Reducer, Reduction, plain};
use super::scenario::{Fault, FollowUp, Operation, Scenario};
use super::state::SearchState;
use crate::case::{Action, Case, OperatorAction, Planned, RequestFault, Script, Step, Verb, catalogue, plan};
use crate::checks::story::Story;
use crate::input::{Document, Source};
use crate::profile::LoadedProfile;
use crate::profile::tests::profile;

fn yaml(text: &str) -> Value {
    Document::parse(Source::new("test", text)).unwrap().value
}

fn parsed(steps: &str) -> Vec<Step> {
    serde_json::from_value(yaml(&format!("[{steps}]"))).unwrap()
}

fn script(case: &Case, profile: &LoadedProfile) -> Option<Script> {
    if let Ok(Planned::Ready(script)) = plan(case, profile, "space") { Some(*script) } else { None }
}

fn case(steps: &str) -> Case {
    numbered_case(0, parsed(steps)).unwrap()
}

fn outline(steps: &str) -> Cause {
    let case = case(steps);
    Cause::outline(&case, &script(&case, &profile("{}")).unwrap(), usize::MAX)
}

/// The first `count` sequences. `hear` is told of each.
fn sequences(
    profile: &LoadedProfile,
    seed: u64,
    count: u64,
    known: &[Cause],
    hear: fn(&mut Generator, &Proposal),
) -> Vec<Case> {
    let fields = &crate::fields::tests::reference_candidates();
    let inputs = Inputs { profile: &profile.spec, fields, plan: &|case| script(case, profile), seed, guided: true };
    let mut generator = Generator::default();
    let next = |number| {
        let proposal = generator.propose(&inputs, number, known).unwrap();
        hear(&mut generator, &proposal);
        proposal.case
    };
    (0..count).map(next).collect()
}

/// They take seconds to generate, so the tests of what a search covers share them.
static FIRST_HUNDRED: LazyLock<Vec<Case>> = LazyLock::new(|| sequences(&profile("{}"), 1, 100, &[], |_, _| {}));

fn texts(cases: &[Case]) -> Vec<&str> {
    cases.iter().map(|case| case.source.text.as_str()).collect()
}

/// Has each sequence show one behaviour that is its own.
fn surprise(generator: &mut Generator, proposal: &Proposal) {
    let mut story = Story::settled(1, "");
    story.scale(2).warn(&"x".repeat(generator.behaviours.len()), "news");
    generator.learn(&proposal.scenarios, Some(&story.history));
}

#[test]
fn a_seed_fixes_the_first_sequences_and_the_operator_guides_the_later_ones() {
    let (profile, first) = (profile("{}"), SEEDED as usize);
    let run = |seed, hear| sequences(&profile, seed, SEEDED * 2, &[], hear);
    let (deaf, guided, other) = (run(1, |_, _| {}), run(1, surprise), run(2, |_, _| {}));
    assert_eq!(texts(&deaf[..first]), texts(&guided[..first]));
    assert_ne!(texts(&deaf[first..]), texts(&guided[first..]));
    assert!(texts(&deaf).iter().zip(texts(&other)).all(|(one, other)| *one != other));
}

#[test]
fn sequences_reach_the_boundaries_and_every_kind_of_step() {
    let cases = &*FIRST_HUNDRED;
    let (text, profile) = (texts(cases).concat(), profile("{}"));
    let words = "{group: follower, to: 0};to: 1};template: true;broken-template;no-metadata;storage;resume;disown;\
        orphan;children;foreground;keepVolumes;volume:;restart-stale;kill;stall;conflict;no-answer;verb: read;delay;cut;vanish;\
        neighbour;removed-pods-gone;new-pod;failover;keepWriting;compareFresh;rollout: recreate";
    words.split(';').for_each(|word| assert!(text.contains(word), "no sequence has `{word}`"));
    let sizes: Vec<_> =
        cases.iter().flat_map(|case| script(case, &profile).unwrap().steps).map(|it| it.sizes).collect();
    assert!(sizes.iter().any(|sizes| sizes[0] >= 11));
    assert!(sizes.iter().any(|sizes| sizes[3] > sizes[..3].iter().sum()));
}

#[test]
fn every_kind_of_edit_meets_an_older_view_and_a_fault_of_a_request() {
    let (profile, mut met) = (profile("{}"), BTreeSet::new());
    for case in FIRST_HUNDRED.iter() {
        let (mut last, mut armed) = (None, false);
        for action in script(case, &profile).unwrap().actions() {
            match action {
                Action::OnRequest(_) => armed = true,
                Action::Settle { .. } => armed = false,
                Action::Recreate { .. } => last = None,
                Action::Edit(edit) => {
                    last = Some(edit.change);
                    met.extend(armed.then(|| format!("request {:?}", edit.change)));
                }
                Action::Operator(OperatorAction::RestartStale) => {
                    met.extend(last.map(|change| format!("stale {change:?}")))
                }
                _ => {}
            }
        }
    }
    let stale = ["ScaleUp", "Storage", "Resume", "Metadata", "Patch"].map(|change| format!("stale {change}"));
    let faulty = ["ScaleUp", "ScaleDown", "Template", "Storage", "Stop", "Resume", "Metadata", "Patch"]
        .map(|it| format!("request {it}"));
    assert_eq!(met, stale.into_iter().chain(faulty).collect());
}

#[test]
fn sequences_keep_to_what_the_profile_allows() {
    let group = "{name: rep0, size: 'spec.leaders[0].replicas', min: 3, max: 7, step: 2, pods: a=b}";
    let profile =
        profile(&format!("{{groups: [{group}], changes: null, options: null, promises: {{scaleDown: false}}}}"));
    let cases = sequences(&profile, 1, 30, &[], |_, _| {});
    let scripts: Vec<_> = cases.iter().map(|case| script(case, &profile).unwrap()).collect();
    let sizes: BTreeSet<_> = scripts.iter().flat_map(|script| &script.steps).map(|step| step.sizes[0]).collect();
    assert_eq!(sizes, [3, 5, 7].into());
    assert!(!scripts.iter().any(Script::shrinks) && !texts(&cases).concat().contains("template"));
}

#[test]
fn two_promises_with_one_patch_are_chosen_together() {
    let both = "{spec: {volumes: {onScaleDown: Retain, onDelete: Delete}}}";
    let options = format!("{{volumesOnScaleDown: {{retain: {both}}}, volumesOnDelete: {{delete: {both}}}}}");
    let cases = sequences(&profile(&format!("{{options: {options}}}")), 1, 20, &[], |_, _| {});
    let asks = |text: &&str| ["volumesOnScaleDown", "volumesOnDelete"].map(|key| text.contains(key));
    assert_eq!(texts(&cases).iter().map(asks).collect::<BTreeSet<_>>(), [[false; 2], [true; 2]].into());
}

#[test]
fn a_known_cause_is_not_brought_about_again() {
    let (profile, known) = (profile("{}"), [outline("create, settle, change: template")]);
    let cases = sequences(&profile, 1, SEEDED * 2, &known, |_, _| {});
    let (first, later) = cases.split_at(SEEDED as usize);
    assert!(texts(first).concat().contains("template") && !texts(later).concat().contains("template"));
}

#[test]
fn the_catalogue_risks_no_false_alarm() {
    let profile = profile("{}");
    for case in catalogue() {
        assert_eq!(risks(&script(&case, &profile).unwrap()), BTreeSet::new(), "{}", case.name());
    }
}

#[rstest]
#[case("write: 3, delete: {volume: rep0}", "no copy")]
#[case("onPods: {of: rep0, do: crash}, waitFor: failover", "nobody can take over")]
#[case("disown: rep0, settle, delete: {resource: background}", "no owner")]
#[case("onPods: {of: new, do: crash}, scale: {group: rep0, to: 2}, settle", "cannot start")]
#[case("scale: {group: rep0, to: 2}, scale: {group: rep0, to: 1}", "no visible effect")]
#[case("scale: {group: rep0, to: 1}", "the size stays")]
#[case("onPods: {of: rep0, do: crash}, change: template, waitFor: new-pod", "rightly wait")]
#[case("change: metadata, waitFor: new-pod", "nothing has asked")]
#[case("change: stop, settle, scale: {group: rep0, to: 2}", "not as it assumes")]
#[case("change: template, settle, operator: restart-stale", "harmless")]
fn steps_that_a_correct_operator_may_fail_are_a_risk(#[case] steps: &str, #[case] objection: &str) {
    let found = risks(&script(&case(&format!("create, settle, {steps}")), &profile("{}")).unwrap());
    assert!(found.iter().any(|it| it.contains(objection)), "{found:?}");
}

#[test]
fn a_cause_is_found_in_a_case_that_does_more_but_not_in_one_that_does_it_apart() {
    let (crash, grow) = ("onPods: {of: rep0, do: crash}", "scale: {group: rep1, to: 2}");
    let cause = outline(&format!("create, settle, {crash}, {grow}"));
    assert!(outline(&format!("create, settle, change: template, settle, {crash}, hold: 1, {grow}")).includes(&cause));
    assert!(!outline(&format!("create, settle, {crash}, heal, settle, {grow}")).includes(&cause));
    let shrunk = outline(&format!("create: {{sizes: {{rep1: 3}}}}, settle, {crash}, {grow}"));
    assert!(shrunk.mirrors(&cause) && !shrunk.includes(&cause) && !cause.mirrors(&outline("create, settle")));
    let crowd = outline("create: {sizes: {rep0: 12}, with: {rollout: recreate}}, settle, change: template");
    assert!(!outline("create: {with: {rollout: recreate}}, settle, change: template").includes(&crowd));
    assert!(!outline("create: {sizes: {rep0: 12}}, settle, change: template").includes(&crowd));
    let rollout = outline("create, settle, change: template");
    assert!(rollout.overlaps(&outline(&format!("create, settle, {grow}, settle, change: template"))));
    assert!(crowd.includes(&rollout) && !crowd.overlaps(&rollout));
}

#[test]
fn reductions_drop_steps_and_pairs_and_lower_sizes_in_their_order() {
    let (profile, down_up) = (profile("{}"), "scale: {group: first, by: -3}, hold: 1, scale: {group: first, by: 3}");
    let whole =
        case(&format!("create: {{sizes: {{first: min + 4}}}}, settle, operator: stop, {down_up}, operator: start"));
    let (planned, groups) = (script(&whole, &profile).unwrap(), &profile.spec.groups);
    let steps = plain(&whole, &planned, groups);
    let stands = |it: &Reduction| numbered_case(0, it.steps()).and_then(|case| script(&case, &profile)).is_some();
    let reductions = Reducer { case: &whole.with_steps(steps.clone()), script: &planned, groups }.reductions(stands);
    let with = |size: u32, low: u32, [stop, start]: [&str; 2]| {
        let scales = format!("scale: {{group: rep0, to: {low}}}, hold: 1, scale: {{group: rep0, to: {size}}}");
        parsed(&format!("create: {{sizes: {{rep0: {size}}}}}, settle, {stop} {scales}, {start}"))
    };
    let away = ["operator: stop,", "operator: start"];
    let [least, lower, deeper, present] = [with(2, 1, away), with(4, 2, away), with(5, 1, away), with(5, 2, ["", ""])]
        .map(|wanted| reductions.iter().find(|it| it.steps() == wanted).unwrap_or_else(|| panic!("{wanted:?}")));
    let both = |one: &Reduction, other| one.and(other, &steps).as_ref().map(Reduction::steps);
    assert_eq!(both(least, present), Some(with(2, 1, ["", ""])));
    assert_eq!(both(lower, deeper), Some(with(4, 1, away)));
    assert_eq!(both(least, lower), None);
}

#[rstest]
#[case("onPods: {of: rep0, do: crash}, change: template, +hold: 1")]
#[case("operator: restart-stale, +hold: 1, heal, settle, change: template")]
#[case("onPods: {of: rep0, do: crash}, waitFor: failover, heal, change: template")]
#[case("+onPods: {of: all, do: stop-slowly}, delete: {resource: foreground}, settle")]
#[case("onRequest: {do: stall}, delete: {resource: background}, heal")]
fn a_race_gets_the_marked_step_and_no_other(#[case] steps: &str) {
    let racy = regex::Regex::new(r"\+(hold: 1|onPods: \{.*?\}),?").unwrap().replace(steps, "");
    let [racy, steady] = [racy.into_owned(), steps.replace('+', "")].map(|it| parsed(&it));
    for steps in [&racy, &steady] {
        assert_eq!(without_races(steps), steady);
    }
}

#[test]
fn a_written_case_says_what_its_steps_said() {
    let odd = json!({"patch": {"on": ["no", "1s", "0644", "a: b", "#", "é\n", "", null, 1.5], "a b": {}}});
    let steps = json!(["create", "settle", odd]);
    let case = numbered_case(0, serde_json::from_value(steps.clone()).unwrap()).unwrap();
    assert_eq!(yaml(&case.source.text)["steps"], steps);
}

#[test]
fn a_written_case_loads_again_to_the_same_steps() {
    let rewritten = catalogue().into_iter().map(|case| case.with_steps(case.spec.steps.clone()));
    let variants = catalogue().into_iter().flat_map(|case| case.variants());
    for case in rewritten.chain(variants).chain(sequences(&profile("{}"), 1, 20, &[], |_, _| {})) {
        let loaded = Case::parse(case.source.clone()).unwrap();
        // Equality of steps goes by what is written, so it would miss a field that is never written.
        assert_eq!(format!("{:?}", loaded.spec), format!("{:?}", case.spec));
        assert_eq!(loaded.value, case.value);
    }
}

#[rstest]
#[case("recreate: {keepVolumes: false}", "recreate")]
#[case("settle: {nudge: false}", "settle: {nudge: false}")]
#[case("scale: {group: db, by: -1, template: false}", "scale: {group: db, by: -1}")]
#[case("scale: {group: db, to: min + 1}", r#"scale: {group: db, to: "min + 1"}"#)]
#[case("onRequest: {do: kill, verb: write, nth: 1}", "onRequest: {do: kill}")]
#[case("onRequest: {do: kill, nth: 2, ifSent: true}", "onRequest: {do: kill, nth: 2, ifSent: true}")]
#[case("optional: {onWatch: {of: pods, do: cut, by: 1s}}", "optional: {onWatch: {of: pods, do: cut}}")]
#[case("onPods: {of: db, which: leader, do: crash}", "onPods: {of: db, do: crash}")]
#[case("patch: {spec: null}", "patch: {spec: null}")]
fn a_step_is_written_on_one_line_with_no_defaults(#[case] step: &str, #[case] written: &str) {
    let text = case(&format!("create, settle, {step}")).source.text;
    assert!(text.ends_with(&format!("steps.\nsteps:\n  - create\n  - settle\n  - {written}\n")), "{text}");
}

#[test]
fn a_search_of_version_1_opens_and_is_written_back_as_it_was() {
    let stored = json!({
        "format": 1, "subject": 7, "searched": crate::report::SearchTotals::default(), "next": 3,
        "guide": {
            "behaviours": [1],
            "kinds": {"Grow Some(Stillborn) None None": {"proposed": 1, "unreached": 0, "new": 1}},
            "writes": {"Grow": [["patch", "statefulsets"]]},
        },
        "known": [{"finding": "a", "check": "data", "symptom": 2, "cause": {"phases": [["grow"]], "promises": [], "members": 4}}],
        "suspects": [["create", "settle", {"scale": {"group": "db", "to": 2}}, {"onRequest": {"do": "kill", "ifSent": true}}]],
    });
    assert_eq!(json!(serde_json::from_value::<SearchState>(stored.clone()).unwrap()), stored);
}

#[test]
fn kinds_and_causes_keep_the_words_of_version_1() {
    let scenario = Scenario {
        operation: Operation::GrowPastOthers,
        faults: vec![Fault::Request(RequestFault::NoAnswer)],
        follow_up: Some(FollowUp::Undo),
        promise: Some("retain".into()),
        target_request: Some((Verb::Patch, "pods".into())),
    };
    assert_eq!(scenario.kind(), r#"Outgrow Some(Request(NoAnswer)) Some(true) Some("retain") patch pods"#);
    let cause = outline(
        "create, settle, hold: 2, disown: rep0, delete: {orphan: rep0}, delete: {pod: rep0}, operator: stop, \
         operator: start, neighbour: create, delete: {resource: foreground}, settle, recreate, settle, compareFresh",
    );
    assert_eq!(
        cause.words().join(", "),
        "idle, disown, orphan, delete pods, restart, neighbour, foreground, delete, recreate, compare"
    );
}

#[test]
fn masking_leaves_only_what_two_runs_share() {
    let [one, other] =
        ["demo-1", "demo-follower-3, demo-7 and 2 more"].map(|pods| super::masked(&format!("not ready: {pods}")));
    assert_eq!((one.as_str(), other.as_str()), ("not ready: *", "not ready: *"));
}
