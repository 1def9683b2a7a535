//! Files as users stored them with a release, and as their editors save them.

use crate::shakedown::{Place, project};

#[test]
fn a_profile_and_a_case_of_format_1_still_open() {
    let [profile, case] = ["profile", "case"].map(|name| project(&format!("suite/tests/version-1/{name}.yaml")));
    let ran = Place::new().run(&["lint", profile.to_str().unwrap(), case.to_str().unwrap()]);
    ran.exits(0).says(&["ok    stored"]);
}

#[test]
fn a_run_takes_files_from_windows_with_spaces_and_accents_in_their_paths() {
    let (place, reference) = (Place::new(), Place::with_reference());
    reference.case("case", &["write: 2", "scale: {group: follower, to: 1}"]).edit(
        "case.yaml",
        "- settle",
        "- &wait settle\n  - *wait # once more",
    );
    let sample: serde_json::Value = serde_yaml::from_str(&reference.read("sample.yaml")).unwrap();
    reference.write("sample.yaml", format!(r#"{{"apiVersion": "v1", "kind": "List", "items": [{sample}]}}"#));
    for name in ["profile.yaml", "case.yaml", "sample.yaml", "crd.yaml", "rbac.yaml", "deployment.yaml", "Dockerfile"] {
        let text = format!("\u{feff}---\n# é\n---\n{}\n---\n", reference.read(name)).replace('\n', "\r\n");
        place.write(&format!("mon opérateur/{name}"), Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)));
    }
    let arguments = ["run", "mon opérateur/case.yaml", "--profile=mon opérateur/profile.yaml", "--report-dir=à lire"];
    place.write("tmp/à jeter/.keep", "");
    crate::shakedown::Ran::of(place.command(&arguments).env("TMPDIR", place.path("tmp/à jeter"))).exits(0);
    assert!(place.read("à lire/junit.xml").contains("sampled: membership, data"));
}
