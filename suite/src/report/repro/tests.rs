//! The generated shell, run by bash with no cluster. `suite/tests/command/repro.rs` runs whole scripts on real ones.

use std::process::{Command, Output};
use std::sync::Arc;

use rstest::rstest;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::library::Parts;
use super::pattern::extended;
use super::quote::{Quoter, literal};
use super::{Input, files, settings};
use crate::case::{Case, Planned, plan};
use crate::checks::story::Story;
use crate::checks::{Judgement, Symptom, Verdict, Violation};
use crate::history::History;
use crate::input::Source;
use crate::profile::{LoadedProfile, Pattern};

const HOSTILE: &str =
    "$(touch x) `touch x` '; touch x; ' \"\ntouch x\n# shellcheck source=x\r\u{1b}[2J\u{1}\u{202e}’ é !! \\";
const NAMESPACE: &str = "recorded-bcdfgh";
const CHECKS: [(&str, Option<Symptom>); 10] = [
    ("converges", None),
    ("membership", None),
    ("no-runaway", None),
    ("volumes", None),
    ("no-destroy", Some(Symptom::ClaimDeleted)),
    ("no-destroy", Some(Symptom::ScaledBelowSpec)),
    ("data", None),
    ("operator-alive", None),
    ("assertion", None),
    ("converges", Some(Symptom::NotReportedReady)),
];

/// A folder with the reproducer of a case that takes every kind of step, or of one that takes none.
fn written(check: &str, symptom: Option<Symptom>, rich: bool) -> TempDir {
    let folder = TempDir::new().unwrap();
    let mut profile = json!({
        "apiVersion": "shakedown/v1", "kind": "Profile", "name": HOSTILE, "resources": ["sample.yaml"], "operator": {},
        "groups": [{"name": "db", "size": "spec.size", "pods": "app=db,in=${{ namespace }}"}],
    });
    let mut steps = json!(["create", "settle"]);
    if rich {
        let more = json!({
            "operator": {"version": HOSTILE, "run": {"command": ["x", HOSTILE, ":${{ port }}"], "env": {"A": HOSTILE, "LICENCE": "plain-words", "HOOKS": "false", "WATCH": "${{ namespace }}"}}},
            "changes": {"template": {"spec": {"a": "${{ revision }}"}}, "nudge": {"patch": {HOSTILE: "${{ revision }}"}, "every": "2s"}},
            "promises": {"volumesOnScaleDown": "delete", "leavesStuckPods": true, "losesLastWrites": "1s"},
            "refusals": [{"of": "scale-down", "event": r"\bNo\b"}, {"of": "template", "status": "resource.no"}],
            "probes": {
                "members": {"http": {"port": 80, "path": "/", "headers": {"A": HOSTILE}}, "progress": r"moved \d+", "find": [{"match": r"'(\w+)`\$"}]},
                "write": {"exec": ["set", "${{ key }}@${{ pod.ip }}", HOSTILE], "expect": "^OK"},
                "read": {"command": ["get", "${{ keys.join(' ') }}"]},
            },
        });
        json_patch::merge(&mut profile, &more);
        steps = json!([
            {"create": {"sizes": {"db": 3}}}, "settle", {"write": 2}, {"change": "template"},
            {"scale": {"group": "db", "by": -1}}, {"waitFor": "removed-pods-gone"}, {"settle": {"nudge": false}},
            {"delete": {"pod": "db"}}, {"delete": {"workload": "db"}}, {"disown": "db"}, {"patch": {"spec": {"a": HOSTILE}}},
            {"run": ["printf", "%s", HOSTILE]}, {"assert": {"always": "true"}}, {"assert": {"eventually": "true"}},
        ]);
    }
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
    let violation = Violation {
        check: check.into(),
        message: HOSTILE.into(),
        step: script.steps.len(),
        action: "settle".into(),
        evidence: vec![],
        known: None,
        symptom,
    };
    let history = History { script: Arc::new(*script), ..Story::created(1, "").history };
    let judgement = Judgement { violations: vec![violation], ..Judgement::unjudged(Verdict::Fail, "") };
    let install: &[Value] = if rich { &[json!({"kind": "Secret"})] } else { &[] };
    std::fs::create_dir(path("manifests")).unwrap();
    for (name, text) in
        files(&Input { history: &history, judgement: &judgement, profile: &profile, crds: &[], install })
    {
        std::fs::write(path(&name), text).unwrap();
    }
    folder
}

fn bash(folder: &TempDir, arguments: &[&str]) -> Output {
    Command::new("bash").args(arguments).current_dir(folder.path()).env("LC_ALL", "C").output().unwrap()
}

fn said(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}

/// What `code` prints, with these parts of the fixed shell at hand and these files in the scratch folder.
fn with_library(wanted: &[&'static str], files: &[(&str, String)], code: &str) -> String {
    let (folder, mut parts) = (TempDir::new().unwrap(), Parts::default());
    wanted.iter().for_each(|part| parts.add(part));
    let empty = ["old", "now", "judged", "failed.list", "mounted.list", "removed.list", "persistentvolumeclaims.log"];
    for (name, text) in empty.map(|name| (name, String::new())).iter().chain(files) {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let library = parts.text().replace("main \"$@\"", "");
    let start = "set -euo pipefail; work=$PWD settled=1 since_settled='' rollout=rolling sizes=db=2 groups=(db app=db)";
    said(&bash(&folder, &["-c", &format!("{library}\n{start}\n{code}")]))
}

/// Rows as kubectl prints them. Each is `EVENT NAME UID VERSION`, and for a StatefulSet its replicas. A name with a dash
/// is a running pod of the StatefulSet before the dash, and one that starts with `data-` is that pod's claim.
fn rows(rows: &[&str]) -> String {
    let row = |row: &&str| {
        let words: Vec<_> = row.split(' ').collect();
        let (event, name, same) = (words[0], words[1], words[1..4].join("|"));
        let labels = r#"{"app":"db","a.io/role":"core"}"#;
        match (name.starts_with("data-"), name.split_once('-')) {
            (true, _) => format!("{event}|PersistentVolumeClaim|{same}||||||||||||||Bound||||end\n"),
            (_, Some((set, _))) => {
                format!(
                    "{event}|Pod|{same}||StatefulSet|{set}||{labels}|||||True|True|now||Running|ip-{name}|c|data-{name}|end\n"
                )
            }
            _ => format!("{event}|StatefulSet|{same}||||||{labels}|{}|1|1|||||||||end\n", words[4]),
        }
    };
    rows.iter().map(row).collect()
}

const SETTLED: [&str; 5] =
    ["ADDED db-0 p0 1", "ADDED db-1 p1 2", "ADDED db db 3 2", "ADDED data-db-0 c0 4", "ADDED data-db-1 c1 5"];

#[test]
fn the_script_looks_for_what_was_reported_or_declines() {
    let script =
        |check, symptom| std::fs::read_to_string(written(check, symptom, false).path().join("repro.sh")).unwrap();
    let scaled = script("no-destroy", Some(Symptom::ClaimDeleted));
    assert!(scaled.contains("victim=claim\n"), "{scaled}");
    let stale = script("converges", Some(Symptom::StaleMetadata));
    assert!(stale.ends_with("exit 2\n") && stale.contains("labels or annotations of the resource"), "{stale}");
}

#[test]
fn only_what_the_progress_pattern_matches_is_progress() {
    let script = std::fs::read_to_string(written("membership", None, true).path().join("repro.sh")).unwrap();
    let pattern = script.lines().find(|line| line.starts_with("progress_in_answer()")).unwrap();
    assert!(script.contains("\n  state+=$(progress)\n"));
    let code = format!(
        "{pattern}\ncandidates() {{ echo db-0 uid ip c; }}; members_on=(db) members_asked=p; members_probe() {{ echo \"$says\"; }}
        for says in 'moved 1, up 1s' 'moved 1, up 2s' 'moved 2, up 3s' 'up 4s'; do progress; done | uniq | wc -l"
    );
    assert_eq!(with_library(&["members", "progress"], &[], &code).trim(), "3");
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
    let folder = written("data", None, true);
    let script = std::fs::read_to_string(folder.path().join("repro.sh")).unwrap();
    assert!(!script.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'));
    let skipped =
        "settle manifest write_keys expect_rollout may_refuse wait_until_removed delete_first disown_workload";
    let code = format!(
        "{}\nfor name in {skipped} judge; do eval \"$name() {{ :; }}\"; done
        kubectl() {{ printf '[%s]' \"$@\"; }}; http() {{ kubectl \"$@\"; }}
        workdir=. namespace=new pod=p key=k pod_ip=ip program=true; settings; steps; nudge 1; members_probe; run_operator",
        script.replace("main \"$@\"", "")
    );
    let said = said(&bash(&folder, &["-c", &code]));
    assert!(said.contains(&format!("[{}]", json!({"spec": {"a": HOSTILE}}))), "{said}");
    assert!(
        said.contains(&format!("\n{HOSTILE}repro: step 13")) && said.contains(&format!("[A: {HOSTILE}]")),
        "{said}"
    );
    assert!(!folder.path().join("x").exists());
}

#[test]
fn the_operators_variables_are_asked_for_and_not_printed() {
    let folder = written("operator-alive", None, true);
    let script = std::fs::read_to_string(folder.path().join("repro.sh")).unwrap();
    assert!(!script.contains("plain-words") && script.contains("env HOOKS=false 'WATCH='\"$namespace\" "), "{script}");
    let output = bash(&folder, &["-c", "unset LICENCE; A=1 bash repro.sh --context any --operator-program bash"]);
    assert!(output.status.code() == Some(2) && said(&output).contains("export them: LICENCE\n"), "{}", said(&output));
}

#[test]
fn what_kubectl_cannot_judge_is_left_to_shakedown() {
    for (check, symptom) in
        [("assertion", None), ("converges", Some(Symptom::NotReportedReady)), ("a-later-check", None)]
    {
        let folder = written(check, symptom, true);
        let output = bash(&folder, &["repro.sh", "--context", "any"]);
        assert!(
            output.status.code() == Some(2) && said(&output).contains("shakedown replay --live"),
            "{}",
            said(&output)
        );
        assert!(!folder.path().join("x").exists());
    }
}

#[rstest]
#[case(&[], "--context NAME")]
#[case(&["--context"], "needs a value")]
#[case(&["--context=a"], "--operator options")]
#[case(&["--context=a", "--namespace=a|b"], "no name for a namespace")]
#[case(&["--context=a", "--operator", "missing.yaml"], "no file missing.yaml")]
#[case(&["--kep"], "unknown option")]
#[case(&["--help"], "Exit code: 1 if it sees the bug")]
fn no_verdict_without_a_run(#[case] arguments: &[&str], #[case] phrase: &str) {
    let output = bash(&written("converges", None, false), &[&["repro.sh"], arguments].concat());
    assert!(output.status.code() == Some(2) && said(&output).contains(phrase), "{}", said(&output));
}

#[test]
fn a_script_holds_only_what_its_case_needs() {
    let script = std::fs::read_to_string(written("converges", None, false).path().join("repro.sh")).unwrap();
    for absent in ["--watch", "probe()", "check_volumes", "nudge", "# if:"] {
        assert!(!script.contains(absent), "{absent}");
    }
}

#[test]
#[ignore = "needs shellcheck"]
fn scripts_pass_shellcheck() {
    let mut folders: Vec<_> = CHECKS.iter().map(|(check, symptom)| written(check, *symptom, true)).collect();
    folders.push(written("converges", None, false));
    let scripts = folders.iter().map(|folder| folder.path().join("repro.sh"));
    let output = Command::new("shellcheck").args(scripts).output().expect("this test needs shellcheck");
    assert!(output.status.success(), "{}", said(&output));
}

#[rstest]
#[case("^role:master")]
#[case("^slave[0-9]+:ip=([^,]+),.*state=online$")]
#[case(r"^\S+ (\d+(?:\.\d+){3}):\d+@\d+ (?:myself,)?(?:master|slave)\b.* connected")]
#[case(r#""node":\s*"node@([\w-]+)\."#)]
#[case(r"(?i)(?:ROLE|x):([\]^a-z-]{2,})")]
#[case(r"\b(d\w)\b")]
fn a_pattern_finds_the_same_members(#[case] source: &str) {
    let answer = "role:master\r\nslave0:ip=10.0.0.1,port=1,state=online\r\nslave1:ip=10.0.0.2,state=sync\r\n\
        ab 10.0.0.3:6379@16379 myself,master - connected\ncd 10.0.0.4:1@2 masters connected\nadb db dbs\n\
        [{\"node\": \"node@a-0.x\"},{\"node\":\"node@a-1.x\"}] $(touch x) *";
    let pattern = Pattern::try_from(source.to_owned()).unwrap();
    let id = |found: regex::Captures<'_>| format!("any|{}\n", found.get(1).map_or("asked", |id| id.as_str()));
    let wanted: String = pattern.captures_iter(answer).map(id).collect();
    let posix = extended(source).unwrap();
    let word = Quoter { namespace: NAMESPACE }.word(&posix.text);
    let code = format!("pod=asked; probe() {{ cat printed; }}; ask probe; found any {} {word}", posix.capture);
    assert!(!wanted.is_empty());
    assert_eq!(with_library(&["members", "edge"], &[("printed", answer.into())], &code), wanted, "{word}");
}

#[test]
fn a_pattern_that_posix_lacks_is_refused() {
    assert!([r"a(.*?)b", r"a\nb", r"\p{Greek}", r"\Aa"].iter().all(|source| extended(source).is_none()));
}

#[rstest]
#[case("app == db, a.io/role in (x, core)", "db\n")]
#[case("app,!job,tier!=web", "db\n")]
#[case("app=db,a.io/role notin (core)", "\n")]
#[case("app=d", "\n")]
#[case("!app", "\n")]
#[case("a.io.role=core", "\n")]
fn selectors_select_as_in_kubectl(#[case] selector: &str, #[case] group: &str) {
    let code = format!("groups=(db {}); rows '{{ print group }}' now", literal(&settings::selector(selector)));
    assert_eq!(with_library(&[], &[("now", rows(&SETTLED[..1]))], &code), group);
}

#[rstest]
#[case(&["ADDED db-2 p2 6", "DELETED db-2 p2 7"], &[], "rolling", "grew to 3 pods")]
#[case(&["DELETED db-1 p1 6", "ADDED db-1 q1 7"], &[], "rolling", "")]
#[case(&["ADDED new-0 n0 7", "ADDED new-1 n1 8"], &["ADDED new new 6 2", "MODIFIED db db 9 0"], "recreate", "")]
#[case(&[], &["ADDED new new 6 2", "MODIFIED db db 7 3", "MODIFIED db db 8 0"], "recreate", "grew from 2 to 3")]
#[case(&[], &["MODIFIED db db 6 3", "ADDED new new 7 3"], "recreate", "")]
fn a_runaway_is_seen_however_short(
    #[case] pods: &[&str],
    #[case] sets: &[&str],
    #[case] rollout: &str,
    #[case] bug: &str,
) {
    let files = [
        ("old", rows(&SETTLED[..3])),
        ("pods.log", rows(&[&SETTLED[..2], pods].concat())),
        ("statefulsets.log", rows(&[&SETTLED[2..3], sets].concat())),
    ];
    let code = format!("rollout={rollout} since_settled=rollout surge=0 watched=(pods statefulsets); check_runaway");
    assert_bug(&with_library(&["no-runaway"], &files, &code), bug);
}

#[rstest]
#[case("delete", &[], &["LISTED data-db-1 c1 5"], "mounted the stale claim data-db-1")]
#[case("delete", &["DELETED data-db-1 c1 20"], &[], "mounted the stale claim data-db-1")]
#[case("delete", &["DELETED data-db-1 c1 7"], &["LISTED data-db-1 d1 8"], "")]
#[case("retain", &[], &["LISTED data-db-1 c1 5"], "")]
#[case("retain", &["DELETED data-db-1 c1 7"], &["LISTED data-db-1 d1 8"], "are to be retained")]
fn claims_are_told_apart_by_uid(
    #[case] policy: &str,
    #[case] log: &[&str],
    #[case] claims: &[&str],
    #[case] bug: &str,
) {
    let shrunk = rows(&SETTLED[..2]) + &rows(&["DELETED db-1 p1 6"]);
    let files = [
        ("now", rows(&SETTLED)),
        ("pods.before", shrunk.clone() + &rows(&["ADDED db-1 q1 10"])),
        ("pods.log", shrunk),
        ("persistentvolumeclaims.log", rows(log)),
        ("later", rows(claims)),
    ];
    let code = format!(
        "volume_policy={policy}; note_mounts; want db=1; note_removed pods.log; want db=2; mv later now; check_volumes"
    );
    assert_bug(&with_library(&["volumes"], &files, &code), bug);
}

#[rstest]
#[case("victim=claim", "c1", "claim data-db-1 was deleted")]
#[case("victim=claim; want db=1 db=2", "c1", "")]
#[case("victim=claim; want db=1", "c0", "claim data-db-0 was deleted")]
#[case("victim=pod", "p0", "Pod db-0 was deleted")]
#[case("victim=pod since_settled=' edit'", "p0", "")]
#[case("victim=workload", "db db", "StatefulSet db was deleted")]
#[case("victim=workload recreates_workloads=1 since_settled=' edit'", "db db", "")]
#[case("victim=workload recreates_workloads=1", "db db", "StatefulSet db was deleted")]
#[case("victim=workload since_settled=' deleted:db'", "db db", "")]
fn only_what_is_wanted_can_be_destroyed(#[case] setting: &str, #[case] lost: &str, #[case] bug: &str) {
    let left: Vec<_> = SETTLED.into_iter().filter(|row| !row.contains(lost)).collect();
    let code = format!("replaces_failed_members=0 recreates_workloads=0; {setting}; check_destroyed");
    assert_bug(&with_library(&["no-destroy"], &[("settled", rows(&SETTLED)), ("now", rows(&left))], &code), bug);
}

#[rstest]
#[case("true", "scaled from 2 to 1")]
#[case("want db=1 db=2", "")]
#[case("since_settled=' disturbed:db'", "")]
fn a_dip_below_the_spec_is_seen(#[case] setting: &str, #[case] bug: &str) {
    let log = rows(&[SETTLED[2], "MODIFIED db db 6 1", "MODIFIED db db 7 2"]);
    let code = format!("watched=(statefulsets); {setting}; check_undersized");
    assert_bug(&with_library(&["undersized"], &[("statefulsets.log", log)], &code), bug);
}

#[rstest]
#[case("echo db-0.db.svc; echo ip-db-1:80", "")]
#[case(
    "echo db-0; echo db-10",
    "membership: the application lists db-10, which has no pod\nmembership: the ready pod db-1 never joined\n"
)]
#[case("echo db-0; false", "probe: members_probe failed on db-0: db-0 \n")]
#[case("true", "probe: no pod names any member\n")]
fn a_failing_probe_is_no_missing_member(#[case] probe: &str, #[case] lacks: &str) {
    let code = format!(
        "members_on=(db) members_asked=1p roles=db=leader; members_probe() {{ {probe}; }}
        members_in_answer() {{ found leader 1 '(.+)'; }}; compare_members"
    );
    assert_eq!(with_library(&["members"], &[("now", rows(&SETTLED))], &code), lacks);
}

#[track_caller]
fn assert_bug(said: &str, bug: &str) {
    assert!(if bug.is_empty() { said.is_empty() } else { said.contains("BUG SEEN") && said.contains(bug) }, "{said}");
}
