//! `shakedown replay`, on stored bundles and on damaged ones.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Command;

use flate2::Compression;
use flate2::write::GzEncoder;
use rstest::rstest;
use serde_json::{Value, json};

use crate::defects::defects;
use crate::shakedown::{Place, Ran, project};

const SMALL: &str = "suite/tests/bundles/reference/followers-past-leaders.tar.gz";

fn archives(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let found = paths.flat_map(|path| if path.is_dir() { archives(&path) } else { vec![path] });
    found.filter(|path| path.to_string_lossy().ends_with(".tar.gz")).collect()
}

/// A place with the archive's files in its folder `bundle`.
fn unpacked(archive: &Path) -> Place {
    let place = Place::new();
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(fs::File::open(archive).unwrap())).entries().unwrap() {
        let entry = entry.unwrap();
        let name = entry.path().unwrap().file_name().unwrap().to_string_lossy().into_owned();
        if entry.header().entry_type().is_file() {
            place.write(&format!("bundle/{name}"), io::read_to_string(entry).unwrap());
        }
    }
    place
}

fn manifest(place: &Place) -> Value {
    serde_json::from_str(&place.read("bundle/bundle.json")).unwrap()
}

fn amend(place: &Place, pointer: &str, value: Value) {
    let mut manifest = manifest(place);
    *manifest.pointer_mut(pointer).unwrap() = value;
    place.write("bundle/bundle.json", manifest.to_string());
}

#[test]
fn every_stored_bundle_gets_its_recorded_verdict() {
    for archive in archives(&project("suite/tests/bundles")).into_iter().chain(archives(&project("reports/sample"))) {
        let place = unpacked(&archive);
        let case = &manifest(&place)["case"];
        let (code, word) = match case["verdict"].as_str().unwrap() {
            "pass" => (0, "PASS"),
            "skipped" => (0, "SKIP"),
            "fail" => (1, "FAIL"),
            _ => (2, "INCONCLUSIVE"),
        };
        let ran = place.run(&["replay", archive.to_str().unwrap()]);
        let heading = ran.stdout.lines().next().unwrap_or_default();
        let check = case["violations"][0]["check"].as_str().unwrap_or_default();
        assert!(heading.starts_with(word) && heading.ends_with(check), "{archive:?}:\n{}{}", ran.stdout, ran.stderr);
        ran.exits(code).says(&["This is the verdict that"]);
    }
}

#[rstest]
#[case("m3db/v0.2.0", "converges")]
#[case("m3db/v0.4.0", "")]
#[case("m3db/v0.10.0", "converges")]
#[case("m3db/v0.14.0", "converges")]
#[case("emqx/2.2.28", "no-runaway")]
#[case("emqx/2.2.29-beta.1", "")]
#[case("redis/v0.12.0", "membership")]
#[case("redis/v0.13.0", "")]
#[case("zookeeper/2c8bfec4", "volumes")]
#[case("zookeeper/257813a0", "")]
#[case("zookeeper/v0.2.9-stale-recreate", "no-destroy")]
#[case("zookeeper/v0.2.9-stale-spec", "no-destroy")]
#[case("zookeeper/v0.2.15-stale-recreate", "")]
fn each_original_bug_breaks_its_check_and_each_fix_passes(#[case] revision: &str, #[case] check: &str) {
    let ran =
        Place::new().run(&["replay", project(&format!("suite/tests/bundles/{revision}.tar.gz")).to_str().unwrap()]);
    ran.exits(i32::from(!check.is_empty())).says(&[&format!("{check}\n")]);
}

#[test]
fn each_core_defect_has_a_stored_bundle() {
    for defect in defects().iter().take(5) {
        let manifest = manifest(&unpacked(&project(&format!("suite/tests/bundles/reference/{}.tar.gz", defect.case))));
        assert_eq!(manifest["referenceValues"]["defect"], defect.defect);
        assert_eq!(manifest["case"]["violations"][0]["check"], defect.check);
    }
}

#[test]
fn the_verdict_comes_from_the_history_and_not_from_the_record() {
    let place = unpacked(&project(SMALL));
    amend(&place, "/case/verdict", "pass".into());
    amend(&place, "/case/violations", json!([]));
    amend(&place, "/case/name", "x\n::error::\x1b[2J".into());
    let ran = place.run(&["replay", "bundle"]).exits(1).says(&["membership", "differs from the verdict `pass`"]);
    assert!(!ran.stdout.contains("\n::") && !ran.stdout.contains('\x1b'), "{}", ran.stdout);
}

#[rstest]
#[case("/format", json!(4), "upgrade Shakedown")]
#[case("/history/entries", json!(1_000_000), "is truncated: history.jsonl has")]
#[case("/history/entries", json!(1), "lines, not 1")]
#[case("/history/script/groups", json!([]), "the script has 0 groups")]
#[case("/history/script/steps", json!([]), "the script has no such step")]
#[case("/history/script/steps/2/sizes", json!([1]), "step 3 does not fit")]
#[case("/history/script/steps/2/sizes/0", json!(u32::MAX), "step 3 does not fit")]
#[case("/history/script/steps/2/action", json!({"delete-pod": {"group": 9}}), "step 3 does not fit")]
#[case("/history/script/ready", json!("(".repeat(4000)), "is malformed")]
#[case("/cluster", json!(null), "names no cluster")]
fn a_malformed_manifest_is_refused(#[case] pointer: &str, #[case] value: Value, #[case] message: &str) {
    let place = unpacked(&project(SMALL));
    amend(&place, pointer, value);
    place.run(&["replay", "bundle"]).exits(2).says(&["error: bundle: ", message, "cure:"]);
}

#[rstest]
#[case(r#"{"at":0,"event":{"drained":{"since":99999}}}"#, "history.jsonl:1: it refers to a later entry")]
#[case(r#"{"at":0,"event":"invented"}"#, "history.jsonl:1: unknown variant")]
fn a_malformed_entry_is_refused(#[case] entry: &str, #[case] message: &str) {
    let place = unpacked(&project(SMALL));
    let history = place.read("bundle/history.jsonl");
    place.write("bundle/history.jsonl", format!("{entry}\n{}", history.split_once('\n').unwrap().1));
    place.run(&["replay", "bundle"]).exits(2).says(&[message]);
}

/// An archive whose one header says all this, and that ends after it.
fn header(name: &str, kind: tar::EntryType, size: u64) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_cksum();
    let mut packed = Vec::new();
    flate2::read::GzEncoder::new(&header.as_bytes()[..], Compression::fast()).read_to_end(&mut packed).unwrap();
    packed
}

#[test]
fn a_damaged_or_hostile_archive_is_refused_and_unpacks_nothing() {
    let (place, whole) = (Place::new(), fs::read(project(SMALL)).unwrap());
    let empty = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast())).into_inner().unwrap();
    let archives = [
        (whole[..whole.len() / 2].to_vec(), "is truncated or damaged"),
        (whole[..whole.len() - 4].to_vec(), "is truncated or damaged"),
        (b"PK".to_vec(), "is not a .tar.gz archive"),
        (vec![0; 26_000_000], "the archive has more than 25 MB"),
        (empty.finish().unwrap(), "holds no bundle.json"),
        (header("history.jsonl", tar::EntryType::Regular, 400 << 20), "is too large: history.jsonl"),
        (header("././@LongLink", tar::EntryType::GNULongName, 4 << 30), "is too large"),
        (header("../escaped", tar::EntryType::Regular, 0), "leads out of its folder"),
        (header("bundle.json", tar::EntryType::Symlink, 0), "is a link"),
    ];
    for (archive, message) in archives {
        place.write("in/bundle.tar.gz", archive);
        let mut command = place.command(&["replay", "bundle.tar.gz"]);
        Ran::of(command.current_dir(place.path("in"))).exits(2).says(&["error: bundle.tar.gz: ", message, "cure:"]);
    }
    let count = |folder: &str| fs::read_dir(place.path(folder)).unwrap().count();
    assert_eq!((count(""), count("in"), count("tmp")), (2, 1, 0));
}

#[test]
fn a_folder_with_a_pipe_in_it_is_refused() {
    let place = unpacked(&project(SMALL));
    fs::remove_file(place.path("bundle/history.jsonl")).unwrap();
    Ran::of(Command::new("mkfifo").arg(place.path("bundle/history.jsonl"))).exits(0);
    place.run(&["replay", "bundle"]).exits(2).says(&["not a regular file"]);
}

#[test]
fn nothing_of_a_bundle_runs_unconfirmed() {
    let place = unpacked(&project(SMALL));
    let (profile, original) = (project("manifests/reference/profile.yaml"), place.read("bundle/case.yaml"));
    let with_profile = ["replay", "bundle", "--live", "--profile", profile.to_str().unwrap()];
    for step in ["run: [touch, ran]", "patch: {spec: {image: theirs}}"] {
        place.write("bundle/case.yaml", format!("{original}  - {step}\n"));
        place.run(&with_profile[..3]).exits(2).says(&["step 5: {", "--yes"]);
        place.run(&with_profile).exits(2).says(&["step 5: {", "--yes"]);
    }
    place.write("bundle/case.yaml", original);
    amend(&place, "/referenceValues/image", "theirs".into());
    place.run(&with_profile[..3]).exits(2).says(&["--set image=\"theirs\"", "--yes"]);
    amend(&place, "/referenceValues", Value::Null);
    place.run(&["replay", "bundle", "--live", "--yes"]).exits(2).says(&["a profile of its own", "--profile"]);
    assert!(!place.path("ran").exists() && !place.path("reports").exists());
}

#[test]
fn a_live_replay_takes_the_steps_again_and_spares_its_bundle() {
    let place = unpacked(&project(SMALL));
    place.write(
        "bundle/case.yaml",
        place.read("bundle/case.yaml").replace("  - scale:", "  - run: [touch, ran]\n  - scale:"),
    );
    let ran = place.run(&["replay", "bundle", "--live", "--yes", "--report-dir", "."]);
    ran.exits(1).says(&["FAIL followers-past-leaders", "membership"]);
    assert!(place.path("ran").exists() && place.path("replay/followers-past-leaders/issue.md").exists());
}
