//! The generated shell, run by bash with no cluster. `suite/tests/command/script.rs` runs whole scripts on kind.

use std::process::{Command, Output};
use std::sync::Arc;

use rstest::rstest;
use serde_json::json;
use tempfile::TempDir;

use super::pattern::extended;
use super::quote::{Quoter, literal};
use super::{Input, files};
use crate::case::{Case, Planned, plan};
use crate::checks::story::Story;
use crate::checks::{Judgement, Symptom, Verdict, Violation};
use crate::history::Event;
use crate::input::Source;
use crate::profile::{LoadedProfile, Pattern};

const HOSTILE: &str =
    "$(touch x) `touch x` '; touch x; ' \"\ntouch x\n# shellcheck source=x\r\u{1b}[2J\u{1}\u{202e}’ é !! \\";
const NAMESPACE: &str = "recorded-bcdfgh";

/// A folder with the script of a case that has hostile text everywhere, takes `more` steps too, and ends in the symptom.
fn written(symptom: impl FnOnce(&Story) -> Option<Symptom>, more: &[serde_json::Value]) -> Option<TempDir> {
    let folder = TempDir::new().unwrap();
    let environment = json!({"A": HOSTILE, "LICENCE": "plain-words", "HOOKS": "false", "WATCH": "${{ namespace }}"});
    let profile = json!({
        "apiVersion": "shakedown/v1", "kind": "Profile", "name": HOSTILE, "resources": ["sample.yaml"],
        "groups": [{"name": "db", "size": "spec.size", "pods": "app=db"}],
        "operator": {"version": HOSTILE, "run": {"command": ["x", HOSTILE, ":${{ port }}"], "env": environment}},
        "changes": {"template": {"spec": {"a": "${{ revision }}"}}, "nudge": {"patch": {HOSTILE: "${{ revision }}"}, "every": "2s"}},
        "probes": {
            "members": {"http": {"port": 80, "path": "/"}, "find": [{"match": r"'(\w+)`\$"}]},
            "write": {"exec": ["set", "${{ key }}@${{ pod.ip }}", HOSTILE], "expect": "^OK"},
            "read": {"command": ["get", "${{ keys.join(' ') }}"]},
        },
    });
    let steps = [json!("create"), json!("settle"), json!({"write": 2}), json!({"patch": {"spec": {"a": HOSTILE}}})];
    let steps = [&steps, more, &[json!({"run": ["printf", "%s", HOSTILE]}), json!("settle")]].concat();
    let sample =
        json!({"apiVersion": "example.org/v1", "kind": "Db", "metadata": {"name": "demo"}, "spec": {"image": HOSTILE}});
    let path = |name: &str| folder.path().join(name);
    std::fs::write(path("sample.yaml"), sample.to_string()).unwrap();
    std::fs::write(path("profile.yaml"), profile.to_string()).unwrap();
    let profile = LoadedProfile::read(&path("profile.yaml"), &[]).unwrap();
    let case =
        json!({"apiVersion": "shakedown/v1", "kind": "Case", "name": "a", "description": HOSTILE, "steps": steps});
    let case = Case::parse(Source::new("case", &case.to_string())).unwrap();
    let Planned::Ready(script) = plan(&case, &profile, NAMESPACE).unwrap() else { panic!("the case is skipped") };

    let mut story = Story::settled(2, "");
    let (symptom, step) = (symptom(&story), script.steps.len());
    (2..step).for_each(|index| _ = story.add(Event::Step { index, targets: vec![] }).add(Event::Nudged));
    story.history.script = Arc::new(*script);
    let (check, action, evidence) = ("any".into(), "settle".into(), vec![story.len() - 1]);
    let violation =
        Violation { check, message: HOSTILE.into(), step, action, evidence, known: None, symptom, items: vec![] };
    let judgement = Judgement { violations: vec![violation], ..Judgement::unjudged(Verdict::Fail, "") };
    std::fs::create_dir(path("manifests")).unwrap();
    for (name, text) in
        files(&Input { history: &story.history, judgement: &judgement, profile: &profile, crds: &[], install: &[] })?
    {
        std::fs::write(path(&name), text).unwrap();
    }
    Some(folder)
}

fn with_lost_key(more: &[serde_json::Value]) -> Option<TempDir> {
    written(|_| Some(Symptom::LostKey("s3k1".into())), more)
}

fn bash(folder: &TempDir, arguments: &[&str]) -> Output {
    Command::new("bash").args(arguments).current_dir(folder.path()).env("LC_ALL", "C").output().unwrap()
}

fn said(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}

/// Runs `code` after the script's functions have been defined.
fn with_functions(folder: &TempDir, code: &str) -> Output {
    let script = std::fs::read_to_string(folder.path().join("repro.sh")).unwrap();
    let functions = script.split_once("\ncontext=''").unwrap().0;
    bash(
        folder,
        &["-c", &format!("{functions}\nnamespace=new work=. workdir=. pid='' old='' looking=''; settings\n{code}")],
    )
}

#[test]
fn there_is_no_script_where_kubectl_cannot_take_a_step_or_see_the_symptom() {
    assert!(with_lost_key(&[json!({"operator": "restart"})]).is_some());
    assert!(with_lost_key(&[json!({"operator": "restart-stale"}), json!("heal")]).is_none());
    assert!(with_lost_key(&[json!({"assert": {"eventually": "true"}})]).is_none());
    assert!(written(|_| None, &[]).is_none());
    assert!(written(|_| Some(Symptom::LostKey("of-the-background-writer".into())), &[]).is_none());
}

#[test]
fn any_text_is_one_word() {
    let (folder, quoter) = (TempDir::new().unwrap(), Quoter { namespace: NAMESPACE });
    let every_byte: String = (1..=255).filter_map(char::from_u32).collect();
    for text in [HOSTILE, &every_byte, "", "~", "*", "{a,b}", "a b", "done", "\u{f8f0}PATH\u{f8f1}"] {
        let code = format!("namespace=new; printf '[%s]' {}", quoter.word(&format!("{text}{NAMESPACE}{text}")));
        assert_eq!(said(&bash(&folder, &["-c", &code])), format!("[{text}new{text}]"));
        assert_eq!(said(&bash(&folder, &["-c", &format!("printf '[%s]' {}", literal(text))])), format!("[{text}]"));
    }
}

#[test]
fn hostile_text_stays_text_in_every_step() {
    let folder = with_lost_key(&[]).unwrap();
    let script = std::fs::read_to_string(folder.path().join("repro.sh")).unwrap();
    assert!(!script.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'));
    let code =
        "await() { :; }; manifest() { :; }; pods() { echo p id ready=True; }; kubectl() { printf '[%s]' \"$@\" >&2; }
        A=1 LICENCE=1 program=true; steps; nudge; start_program; wait";
    let said = said(&with_functions(&folder, code));
    for text in
        [format!("[{}]", json!({"spec": {"a": HOSTILE}})), format!("\n{HOSTILE}repro: 6."), format!("[{HOSTILE}]")]
    {
        assert!(said.contains(&text), "{said}");
    }
    assert!(!folder.path().join("x").exists());
}

#[test]
fn the_operators_variables_are_asked_for_and_not_printed() {
    let folder = with_lost_key(&[]).unwrap();
    let script = std::fs::read_to_string(folder.path().join("repro.sh")).unwrap();
    assert!(!script.contains("plain-words") && script.contains("env HOOKS=false 'WATCH='\"$namespace\" "), "{script}");
    assert!(
        said(&with_functions(&folder, "unset LICENCE; A=1; start_program")).contains("LICENCE: the operator needs it")
    );
}

#[rstest]
#[case(&[], "--context NAME")]
#[case(&["--context"], "needs a value")]
#[case(&["--context=a"], "--operator options")]
#[case(&["--context=a", "--namespace=a|b"], "plain names")]
#[case(&["--context=a", "--operator-program", "missing"], "missing is no program")]
#[case(&["--help"], "It exits 1 if it sees the bug")]
fn no_verdict_without_a_run(#[case] arguments: &[&str], #[case] phrase: &str) {
    let output = bash(&with_lost_key(&[]).unwrap(), &[&["repro.sh"], arguments].concat());
    assert!(output.status.code() == Some(2) && said(&output).contains(phrase), "{}", said(&output));
}

/// A symptom that must last is the bug only once no pod is at work, and an unanswered probe never is.
#[rstest]
#[case("last", "ready=True", 0, "BUG SEEN")]
#[case("last", "ready=False", 0, "CANNOT TELL")]
#[case("last", "ready=True 2030-01-01T00:00:00Z", 0, "CANNOT TELL")]
#[case("last", "ready=True", 2, "CANNOT TELL")]
#[case("first", "ready=True", 0, "CANNOT TELL")]
#[case("always", "ready=False", 0, "BUG SEEN")]
#[case("last", "ready=True", 1, "went on")]
fn a_wait_blames_only_an_operator_that_has_had_its_turn(
    #[case] looking: &str,
    #[case] pod: &str,
    #[case] symptom: u8,
    #[case] end: &str,
) {
    let code = format!(
        "pods() {{ echo db-0 id {pod}; }}; symptom() {{ return {symptom}; }}; nudge() {{ :; }}; field() {{ :; }}; sleep() {{ SECONDS=$((SECONDS + 9)); }}
        looking={looking}; await true; echo went on"
    );
    let said = said(&with_functions(&with_lost_key(&[]).unwrap(), &code));
    assert!(said.contains(end), "{said}");
}

#[rstest]
#[case("a ready=True\nb ready=True\na ready=True now\nc ready=True\nb ready=True now", false)]
#[case("a ready=True\nb ready=True\na ready=True now\nc ready=False\nb ready=True now", true)]
fn a_second_member_down_is_seen_however_short(#[case] log: &str, #[case] is_seen: bool) {
    let folder = written(|_| Some(Symptom::TooManyDown { allowed: 1 }), &[]).unwrap();
    std::fs::write(folder.path().join("watch"), log).unwrap();
    assert_eq!(with_functions(&folder, "symptom").status.success(), is_seen);
}

#[rstest]
#[case("a ready=True\na ready=True\nb ready=\nb ready= now\nb ready= now\nc ready=", false)]
#[case("a ready=True\nb ready=\nc ready=\nc ready= now", true)]
fn a_pod_too_many_is_seen_however_short(#[case] log: &str, #[case] is_seen: bool) {
    let folder = written(|_| Some(Symptom::TooManyPods { group: 0, allowed: 2 }), &[]).unwrap();
    std::fs::write(folder.path().join("watch"), log).unwrap();
    assert_eq!(with_functions(&folder, "symptom").status.success(), is_seen);
}

#[test]
#[ignore = "needs shellcheck"]
fn scripts_pass_shellcheck() {
    let symptoms: [fn(&Story) -> Symptom; 7] = [
        |_| Symptom::LostKey("s3k1".into()),
        |_| Symptom::Members { role: None },
        |_| Symptom::OperatorExited,
        |_| Symptom::TooManyDown { allowed: 1 },
        |story| Symptom::Deleted(story.uid("db")),
        |story| Symptom::Grown(story.uid("db")),
        |story| Symptom::StaleClaim {
            claim: story.uid("data-db-1"),
            old_pod: story.uid("db-1"),
            pod: story.uid("db-1"),
        },
    ];
    let more = [json!({"operator": "restart"}), json!({"change": "template"})];
    let folders = symptoms.map(|symptom| written(|story| Some(symptom(story)), &more).unwrap());
    let scripts = folders.iter().map(|folder| folder.path().join("repro.sh"));
    let output = Command::new("shellcheck").args(scripts).output().expect("this test needs shellcheck");
    assert!(output.status.success(), "{}", said(&output));
}

#[rstest]
#[case("^role:master")]
#[case(r#"\[\{"node[^\]]*"#)]
#[case("^slave[0-9]+:ip=([^,]+),.*state=online$")]
#[case(r"^\S+ (\d+(?:\.\d+){3}):\d+@\d+ (?:myself,)?(?:master|slave)\b.* connected")]
#[case(r#""node":\s*"node@([\w-]+)\."#)]
#[case(r"(?:role|x):([^\s\\,]{2,})")]
#[case(r"\b(d\w)\b")]
fn a_pattern_finds_the_same_members(#[case] source: &str) {
    let answer = "role:master\nslave0:ip=10.0.0.1,port=1,state=online\nslave1:ip=10.0.0.2,state=sync\n\
        ab 10.0.0.3:6379@16379 myself,master - connected\ncd 10.0.0.4:1@2 masters connected\nadb db dbs\n\
        [{\"node\": \"node@a-0.x\"},{\"node\":\"node@a-1.x\"}] $(touch x) *";
    let pattern = Pattern::try_from(source.to_owned()).unwrap();
    let wanted: String = pattern.find_iter(answer).map(|found| format!("{}\n", found.as_str())).collect();
    let code = format!("grep -Eo -e {} <<<{}", literal(&extended(source).unwrap()), literal(answer));
    assert!(!wanted.is_empty());
    assert_eq!(said(&bash(&TempDir::new().unwrap(), &["-c", &code])), wanted);
}

#[test]
fn a_pattern_that_grep_lacks_is_refused() {
    assert!(
        [r"a(.*?)b", "(?i)a", r"[a\]]", r"a\nb", r"\p{Greek}", r"\Aa"].iter().all(|source| extended(source).is_none())
    );
}
