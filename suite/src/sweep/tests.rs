use super::*;
use crate::case::Limits;
use crate::case::tests::{own, steps};
use crate::checks::story::Story;

#[test]
fn a_sweep_drops_equivalent_points_and_gives_a_run_one_for_each_phase() {
    let case = own("{sweep: [kill, conflict]}, {write: 1}, settle, {write: 1}, settle, {write: 1}, settle, {write: 1}");
    let mut story = Story::created(1, "");
    std::sync::Arc::make_mut(&mut story.history.script).steps = steps("{}", &case, &Limits::default());
    let mut step = |index: usize, calls: &[(Verb, &str, u16)]| {
        story.add(Event::Step { index, targets: vec![] });
        for &(verb, name, code) in calls {
            story.add(Event::Asked(ApiRequest {
                verb,
                resource: "sets".into(),
                name: name.into(),
                conditional: verb == Verb::Update,
                code,
            }));
        }
    };
    step(1, &[(Verb::Create, "control", 201)]);
    step(
        3,
        &[(Verb::Get, "a", 200), (Verb::Create, "db-r0", 201), (Verb::Create, "db-r1", 201), (Verb::Delete, "b", 404)],
    );
    step(6, &[(Verb::Update, "db-r0", 200), (Verb::Update, "db-r1", 200), (Verb::Update, "db-r0", 200)]);
    let sweep = Sweep::of(&case).unwrap();
    let runs = sweep.pack(&sweep.points(&story.history));
    let words = |run: &Vec<Point>| run.iter().map(|point| point.fault.to_string()).collect::<Vec<_>>().join("; ");
    assert_eq!(
        runs.iter().map(words).collect::<Vec<_>>(),
        [
            "kill the operator after the next `create sets db-*`; kill the operator after the next `update sets db-*`",
            "kill the operator after `update sets db-*` number 3",
            "have the next `update sets db-*` meet a conflict",
        ]
    );
    let first = steps("{}", &sweep.case(&runs[0]), &Limits::default());
    let first: Vec<_> = first.iter().map(|step| step.action.word()).collect();
    assert_eq!(first.join(" "), "create settle onRequest write settle onRequest write settle write settle");
    story.add(Event::Fault { step: 5, what: String::new() });
    assert_eq!(sweep.fired(&runs[0], &story.history), runs[0][1..]);
}

#[test]
fn a_point_fits_the_names_of_the_next_run() {
    let patterns =
        ["db-0", "db-xkqzb", "db-tls", "sweep-bcdfgh-db", "db.sweep-bcdfgh", ""].map(|it| pattern(it, "sweep-bcdfgh"));
    assert_eq!(patterns, ["db-*", "db-*", "db-tls", "*-db", "db.*", ""]);
}
