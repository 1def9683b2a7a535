use std::collections::BTreeMap;

use serde_json::json;

use super::*;
use crate::case::catalogue;
use crate::checks::story::Story;
use crate::checks::{Judgement, Verdict};
use crate::history::Event;
use crate::runner::{Rate, Record, Runner, Settings};

fn read(folder: &Path, name: &str) -> String {
    std::fs::read_to_string(folder.join(name)).unwrap()
}

fn passed(order: usize, help: &[&str]) -> CaseSummary {
    let help = help.iter().map(|help| (*help).to_owned()).collect();
    let judgement = Judgement { reason: None, help, ..Judgement::unjudged(Verdict::Pass, "") };
    CaseSummary { judgement, unfinished: false, ..CaseSummary::unfinished(&catalogue()[order], order, 1) }
}

#[test]
fn help_stands_beside_the_verdict_in_every_report() {
    let folder = tempfile::tempdir().unwrap();
    let mut reports = Reports::open(folder.path(), "toy", ReportFolder::Anew).unwrap();
    reports.summary.cases = vec![passed(0, &["deleted the stuck pod db-1"]), passed(1, &[])];
    reports.close().unwrap();
    for name in ["junit.xml", "summary.json", "index.html"] {
        assert!(read(folder.path(), name).contains("deleted the stuck pod db-1"), "{name}");
    }
    let [helped, alone] = [0, 1].map(|index| describe_case(&reports.summary.cases[index], None));
    assert!(helped.contains(", with help\n  help: Shakedown deleted") && !alone.contains("help"), "{helped}\n{alone}");
}

#[test]
fn a_search_that_is_killed_shows_an_error_and_can_be_resumed_but_not_merged() {
    let folder = tempfile::tempdir().unwrap();
    let (killed, copy) = (folder.path().join("killed"), folder.path().join("copy"));
    let mut reports = Reports::open(&killed, "toy", ReportFolder::Anew).unwrap();
    reports.summary.cases = vec![CaseSummary { rate: Some(Rate { failed: 1, runs: 1 }), ..passed(0, &[]) }];
    reports.checkpoint(SearchTotals::default(), "search.json", b"{}").unwrap();
    assert!(read(&killed, "junit.xml").contains("tests=\"2\" errors=\"1\""));
    let refusal = merge(std::slice::from_ref(&killed), &copy).err().unwrap();
    assert!(refusal.to_string().contains("did not finish"), "{refusal}");

    // A copy, since the first still holds its folder.
    std::fs::create_dir(&copy).unwrap();
    for file in killed.read_dir().unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), copy.join(file.file_name())).unwrap();
    }
    Reports::open(&copy, "toy", ReportFolder::Resumed).unwrap().close().unwrap();
    assert!(read(&copy, "junit.xml").contains("tests=\"1\" errors=\"0\""));
}

/// Every file of the reports of a run whose one case has this history, for a profile with these further keys.
async fn reported(story: &Story, profile: serde_json::Value, flags: &[&str]) -> BTreeMap<String, String> {
    #[derive(clap::Parser)]
    struct Command {
        #[command(flatten)]
        settings: Settings,
    }
    let folder = tempfile::tempdir().unwrap();
    let mut whole = json!({"apiVersion": "shakedown/v1", "kind": "Profile", "name": "toy", "resources": ["sample.yaml"],
        "groups": [{"name": "db", "size": "spec.size", "pods": "app=db"}]});
    json_patch::merge(&mut whole, &profile);
    let sample = json!({"apiVersion": "example.org/v1", "kind": "Database", "metadata": {"name": "demo"}, "spec": {}});
    let path = folder.path().join("profile.yaml");
    std::fs::write(&path, whole.to_string()).unwrap();
    std::fs::write(folder.path().join("sample.yaml"), sample.to_string()).unwrap();
    let arguments = [&["", "--profile", path.to_str().unwrap()], flags].concat();
    let Command { settings } = clap::Parser::parse_from(arguments);
    let runner = Runner::prepare(&settings, &Terminal::default().progress).await.unwrap();

    let mut record = Record::unjudged(&catalogue()[0], Verdict::Pass, "");
    (record.judgement, record.history) = (story.judgement(), Some(story.history.clone()));
    record.operator_log.push(1, b"synced story/demo\nsynced other-tenant/db\n");
    record
        .operator_log
        .push(2, format!("{}\n", json!({"object": "word ".repeat(200), "error": "no quorum"})).as_bytes());
    let evidence = SecretFilter::new(&settings, &runner).evidence(record, 0, 1);
    let mut reports = Reports::open(&folder.path().join("reports"), "toy", ReportFolder::Anew).unwrap();
    let files = reports.add(evidence).0.details.files.into_iter().filter(|name| !name.ends_with(".gz"));
    reports.close().unwrap();
    let files = files.chain(["junit.xml", "details.json", "index.html"].map(str::to_owned));
    files.map(|name| (name.rsplit('/').next().unwrap().to_owned(), read(reports.folder(), &name))).collect()
}

fn failure() -> Story {
    Story::settled(1, "").add(Event::Nudged).pod("db-1").clone()
}

#[tokio::test]
async fn a_profile_that_redaction_breaks_gives_no_script() {
    let profile = |pattern: &str| {
        let members = json!({"exec": ["cli", "-a", "sesame"], "find": [{"match": pattern}]});
        json!({"operator": {"run": {"command": ["true"]}}, "probes": {"members": members}})
    };
    for (pattern, has_script) in [("(a b)", true), ("password=(a b)", false)] {
        let files = reported(&failure(), profile(pattern), &[]).await;
        assert_eq!(files.contains_key("repro.sh"), has_script);
        assert_eq!(files["issue.md"].contains("repro.sh"), has_script);
        assert!(files["issue.md"].contains("- **Help:** Shakedown nudged the operator"));
        files.iter().for_each(|(name, text)| assert!(!text.contains("sesame"), "{name}"));
    }
}

#[tokio::test]
async fn an_installed_operators_log_shows_only_this_case_and_only_if_it_needs_attention() {
    let profile = json!({"operator": {"installed": {"namespace": "operators", "pods": "app=toy"}}});
    for (story, logged) in [(failure(), true), (Story::settled(1, "").finish().clone(), false)] {
        let files = reported(&story, profile.clone(), &["--cluster=existing", "--context=unused"]).await;
        assert_eq!(files["junit.xml"].contains("synced story/demo"), logged);
        files.iter().for_each(|(name, text)| assert!(!text.contains("other-tenant"), "{name}"));
    }
}

#[tokio::test]
async fn an_issue_tells_why_a_pod_fails_and_what_a_long_log_line_says_last() {
    let last = json!({"terminated": {"reason": "Error", "exitCode": 3}});
    let container = json!({"name": "db", "restartCount": 4, "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": last});
    let mut story = Story::settled(1, "");
    story.unready("db-0").edit("db-0", json!({"status": {"containerStatuses": [container]}})).pod("db-1");
    let issue = &reported(&story, json!({"operator": {"run": {"command": ["true"]}}}), &[]).await["issue.md"];
    let pod = "container `db` is waiting (CrashLoopBackOff), restart count 4, last terminated (Error, exit code 3)";
    for words in [pod, r#"[cut] "error":"no quorum""#, "**How often:** This is the case's first run"] {
        assert!(issue.contains(words), "{issue}");
    }
}
