//! One run whose operator, resource and commands spill secrets and hostile text, and every output that it leaves.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::Path;
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use regex::Regex;
use serde_json::json;

use crate::shakedown::{Place, Ran};

/// By where each comes from. All have `Pl4nt` in them, and so has one that only the cluster knows.
const STORED: &str = "st0redPl4nt/9f+2c\"71?>ab";
const SET: &str = "s3tPl4nt83kd02";
const AMBIENT: &str = "amb1entPl4nt55ce";
const VARIABLE: &str = "v4riablePl4nt77aa";
const KEY: &str = "MIIk3yPl4ntMIIk3yPl4ntMIIk3yPl4nt";

const HOSTILE: &str = "]]> </script><img src=x onerror=alert(1)> ``` $(touch pwned) `touch pwned` '\"; touch pwned; # \
                       @octocat | ##[error]forged \x1b[2J\x07\n::error::forged\n```\n@octocat\ntouch pwned";

/// A failure, an inconclusive case and a pass.
const CASES: [&str; 3] = ["fails", "stops", "passes"];

fn plant() -> Place {
    let place = Place::with_reference();
    let encoded = ["", "u:", "us:"].map(|start| STANDARD.encode(format!("{start}{STORED}")));
    let spill = [
        "@octocat <b>".to_owned(),
        format!(
            "{STORED} {} {}",
            json!(STORED),
            form_urlencoded::byte_serialize(STORED.as_bytes()).collect::<String>()
        ),
        format!("{} {SET} {AMBIENT} {VARIABLE}", encoded.join(" ")),
        format!("-----BEGIN PRIVATE KEY-----\n{KEY}\n-----END PRIVATE KEY-----"),
        "as bob with lily".into(),
        format!("cut short: {}", &STORED[..11]),
        format!("{HOSTILE}\n"),
    ];
    place.write("spill", [b"\0\xff\xfe\n", spill.join("\n").as_bytes()].concat());
    let operator = env!("CARGO_BIN_EXE_shakedown-reference-operator");
    let log = r#"cat spill; echo "w4tchedPl4nt${1#*=}"; echo "sent $(cat "$(dirname "$KUBECONFIG")/token")""#;
    place.write("operator.sh", format!("while :; do {log}; sleep 1; done &\nexec '{operator}' \"$@\"\n"));
    let data = json!({"a": STORED, "b": "w4tchedPl4nt${{ namespace }}", "c": "default", "d": "demo-rep0-0", "e": "Ready", "f": "lily"});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "planted"}, "stringData": data});
    let env = json!([{"name": "DB_PASSWORD", "value": VARIABLE}, {"name": "A", "value": "${{ values.adminPassword }}"},
                     {"name": "B", "value": HOSTILE}]);
    place
        .write("secret.json", secret.to_string())
        .edit("profile.yaml", "command: [shakedown-reference-operator,", "command: [sh, operator.sh,")
        .edit("profile.yaml", "  crds: [crd.yaml]", "  crds: [crd.yaml]\n  setup: [secret.json]")
        .edit("profile.yaml", "values:\n", "values:\n  adminPassword: unset\n")
        .edit("sample.yaml", "  followers: 0", &format!("  followers: 0\n  env: {env}"));
    plant_forms(&place);
    let patch = format!("patch: {}", json!({"metadata": {"annotations": {"note": format!("{STORED} {HOSTILE}")}}}));
    place
        .case("fails", &[&patch, "disown: first", "scale: {group: first, by: 1}"])
        .edit("fails.yaml", "A test.", &json!(HOSTILE).to_string())
        .case("stops", &[&format!("run: [sh, -c, 'cat spill >&2; exit 1', {SET}]")])
        .case("passes", &[]);
    place
}

/// Secrets that no Secret and no telling name gives away.
fn plant_forms(place: &Place) {
    let data = json!({
        "dsn": "bob:dsnPl4nt@tcp(db:3306)/app", "url": "pg://bob:url/Pl4nt@db/app", "xml": "<password>xmlPl4nt</password>",
        "sql": "CREATE USER bob PASSWORD 'sqlPl4nt';", "pw": "${{ values.pw }}", "other": "${{ values.other }}",
    });
    let settings =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "lily-settings"}, "data": data});
    place.write("sample.yaml", format!("{}---\n{settings}\n", place.read("sample.yaml")));
    let probe = "exec: [sh, -c, 'shift 4; exec \"$@\"', cli, -a, aPl4nt, -pPl4nt, '-u bob:uPl4nt', valkey-cli, -e, -h, \"${{ pod.ip }}\", info";
    place.edit("profile.yaml", "values:\n", "values:\n  pw: unset\n  other: unset\n").edit(
        "profile.yaml",
        "exec: [valkey-cli, -e, -h, \"${{ pod.ip }}\", info",
        probe,
    );
}

/// Every file below `folder`, and every file of each archive.
fn read_all(folder: &Path, root: &Path, outputs: &mut BTreeMap<String, String>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.strip_prefix(root).unwrap().display().to_string();
        if path.is_dir() {
            read_all(&path, root, outputs);
        } else if name.ends_with(".tar.gz") {
            let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(fs::File::open(&path).unwrap()));
            for mut entry in archive.entries().unwrap().map(Result::unwrap) {
                let name = format!("archive:{}", entry.path().unwrap().display());
                entry.read_to_string(outputs.entry(name).or_default()).unwrap();
            }
        } else {
            outputs.insert(name, fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path:?}: {error}")));
        }
    }
}

/// What GitHub would read as markup: all but the code blocks and the code spans.
fn outside_code(markdown: &str) -> String {
    let (ticks, mut outside, mut fence) = (Regex::new("`+").unwrap(), String::new(), None);
    for line in markdown.lines() {
        let run = line.trim_start().bytes().take_while(|byte| *byte == b'`').count();
        match fence {
            Some(length) => fence = fence.filter(|_| run < length),
            None if run >= 3 => fence = Some(run),
            None => {
                let mut rest = line;
                while let Some(open) = ticks.find(rest) {
                    let close = ticks.find_iter(&rest[open.end()..]).find(|close| close.len() == open.len());
                    outside += &rest[..open.start()];
                    rest = &rest[open.end() + close.unwrap_or_else(|| panic!("a span stays open in {line}")).end()..];
                }
                outside += &format!("{rest}\n");
            }
        }
    }
    assert_eq!(fence, None, "a block stays open");
    outside
}

fn assert_no_secret(outputs: &BTreeMap<String, String>) {
    let encoded = ["", "u:", "us:"].map(|start| STANDARD.encode(format!("{start}{STORED}"))[8..20].to_owned());
    for (name, text) in outputs {
        for trace in encoded.iter().map(String::as_str).chain(["Pl4nt", "eyJhbGci", "with lily"]) {
            let line = text.lines().find(|line| line.contains(trace));
            assert_eq!(line.map(|line| format!("{line:.2000}")), None, "{name} has `{trace}`");
        }
    }
    // The secrets did reach each of these.
    let reached =
        ["stdout", "stderr", "job.md", "junit.xml", "summary.json", "index.html", "archive:fails/operator.log"];
    let files = ["issue.md", "repro.sh", "history.jsonl", "objects.yaml", "case.yaml", "profile.yaml", "bundle.json"];
    for name in reached.map(str::to_owned).into_iter().chain(files.map(|file| format!("fails/{file}"))) {
        assert!(outputs[&name].contains("REDACTED"), "{name} has nothing redacted");
    }
    assert!(outputs["passes/operator.log"].contains("sent REDACTED"));
    assert!(!outputs["junit.xml"].split("<testcase ").nth(3).unwrap().contains("sent "), "a pass has a log in JUnit");
    let objects = &outputs["fails/objects.yaml"];
    assert!(objects.contains("name: lily-settings") && objects.contains("dsn: REDACTED-"), "{objects}");
}

fn assert_text_stays_text(outputs: &BTreeMap<String, String>) {
    for (name, text) in outputs {
        assert!(!text.contains(|c: char| c.is_control() && !"\n\t".contains(c)), "{name} has a control character");
    }
    for name in ["stdout", "stderr", "stops/issue.md", "fails/issue.md", "fails/operator.log"] {
        let commands = outputs[name].lines().filter(|line| line.trim_start().starts_with("::") || line.contains("##["));
        let titles: Vec<_> = commands.map(|line| line.split("::").nth(1).unwrap_or(line)).collect();
        let ours = ["error title=Shakedown fails", "error title=Shakedown stops"];
        assert_eq!(titles, if name == "stdout" { &ours[..] } else { &[] }, "{name}");
    }
    for name in ["fails/issue.md", "stops/issue.md", "job.md"] {
        let markup = outside_code(&outputs[name]);
        assert!(outputs[name].contains("@octocat") && !markup.contains(['@', '<', '$']), "{name}:\n{markup}");
    }
    assert!(outputs["index.html"].contains("onerror") && !outputs["index.html"].contains("<img src=x"));

    let (mut reader, mut logged) = (quick_xml::Reader::from_str(&outputs["junit.xml"]), String::new());
    loop {
        match reader.read_event().unwrap() {
            quick_xml::events::Event::CData(text) => logged += &String::from_utf8_lossy(&text),
            quick_xml::events::Event::Empty(element) => assert_ne!(element.name().as_ref(), b"img"),
            quick_xml::events::Event::Start(element) => assert_ne!(element.name().as_ref(), b"img"),
            quick_xml::events::Event::Eof => break,
            _ => {}
        }
    }
    assert!(logged.contains("]]> </script><img src=x") && logged.contains('\u{fffd}'));
}

#[test]
fn no_output_has_a_secret_or_obeys_hostile_text() {
    let (place, set) = (plant(), format!("adminPassword={SET}"));
    place.write("reports/fails/notes.txt", "mine");
    let mut command = place.command(&["run", "--profile", "profile.yaml", "--set", "defect=exists-means-done"]);
    command.args(["--set", "pw=pwPl4nt", "--set", "other=0therPl4nt"]);
    command.args(["--set", &set, "--evidence", "all"]).args(CASES.map(|case| format!("{case}.yaml")));
    command.env("DEPLOY_TOKEN", AMBIENT).env("GITHUB_ACTIONS", "true").env("GITHUB_STEP_SUMMARY", place.path("job.md"));
    let ran = Ran::of(&mut command).exits(1);
    assert_eq!(place.verdicts(), ["fail", "inconclusive", "pass"], "{}", ran.stdout);

    let said = [("stdout", ran.stdout), ("stderr", ran.stderr), ("job.md", place.read("job.md"))];
    let mut outputs = said.into_iter().map(|(name, text)| (name.to_owned(), text)).collect();
    read_all(&place.path("reports"), &place.path("reports"), &mut outputs);
    assert_no_secret(&outputs);
    assert_text_stays_text(&outputs);
    Ran::of(Command::new("bash").arg("-n").arg(place.path("reports/fails/repro.sh"))).exits(0);

    for (case, code) in CASES.into_iter().zip([1, 2, 0]) {
        place.run(&["replay", &format!("reports/{case}/bundle.tar.gz")]).exits(code).says(&["This is the verdict"]);
    }
    assert!(outputs.keys().any(|name| name.starts_with("archive:fails/pods/demo-rep0-0.")));
    assert!(outputs["fails/issue.md"].contains(" times, the last at ") && !outputs.contains_key("passes/issue.md"));

    // The next run needs no cluster: its one case is skipped.
    place.edit("profile.yaml", "promises:\n", "promises:\n  scaleDown: false\n");
    place.run(&["run", "--profile", "profile.yaml", "scale-down-up"]).exits(2);
    let mut left = BTreeMap::new();
    read_all(&place.path("reports"), &place.path("reports"), &mut left);
    left.retain(|name, _| name.contains('/'));
    assert_eq!(left, [("fails/notes.txt".to_owned(), "mine".to_owned())].into());
    assert!(!place.path("pwned").exists());
}

#[test]
fn a_report_folder_that_cannot_be_written_is_refused_before_the_run() {
    let place = Place::new();
    place.write("file", "mine");
    let ran =
        place.run(&["run", "--report-dir", "file/reports"]).exits(2).says(&["cannot write reports", "--report-dir"]);
    assert!(!ran.stderr.contains("cluster") && place.read("file") == "mine", "{}", ran.stderr);
}

#[test]
fn an_error_quotes_no_password() {
    let place = Place::with_reference();
    place.edit("profile.yaml", "values:\n", "values:\n  token: 1\n");
    let ran = place.run(&["run", "--profile", "profile.yaml", "--set", &format!("token={SET}")]);
    assert!(!ran.exits(2).says(&["--set token: REDACTED has the wrong type"]).stderr.contains(SET));
}
