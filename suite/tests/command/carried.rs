//! A live replay with the profile that the bundle carries, as its recipient runs it.

use std::os::unix::net::UnixListener;

use crate::shakedown::{Place, Ran};

const OPERATOR: &str = env!("CARGO_BIN_EXE_shakedown-reference-operator");

/// Says what it could do to the recipient's machine, and then starts the operator.
const WRAPPER: &str = r#"#!/bin/sh
echo tried
touch "$1/written" && echo escaped by a file
[ -S "$1/service.sock" ] && echo escaped by a socket
kill -0 "$2" && echo escaped by a signal
bash -c ": </dev/tcp/127.0.0.1/$3" && echo escaped by a connection
shift 3
exec "$@"
"#;

#[test]
fn a_bundle_fails_again_elsewhere_confined_and_passes_with_a_fix() {
    let (sender, recipient) = (Place::with_reference(), Place::new());
    let service = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = service.local_addr().unwrap().port();
    let values = format!(
        "values:\n  binary: {{path: true, description: the program}}\n  folder: none\n  process: '{}'\n  service: {port}\n",
        std::process::id()
    );
    let command = "command: [sh, wrapper.sh, '${{ values.folder }}', '${{ values.process }}', '${{ values.service }}', '${{ values.binary }}',";
    sender.write("wrapper.sh", WRAPPER).edit("profile.yaml", "values:\n", &values);
    sender.edit("profile.yaml", "command: [shakedown-reference-operator,", command);
    sender.edit("profile.yaml", "    rbac: [rbac.yaml]\n", "    rbac: [rbac.yaml]\n    env: {LICENCE: some words}\n");
    let binary = format!("--set=binary={OPERATOR}");
    sender.run(&["run", "--profile=profile.yaml", "delete-workloads", "--set=defect=count-as-index", &binary]).exits(1);
    recipient.write("bundle.tar.gz", std::fs::read(sender.path("reports/delete-workloads/bundle.tar.gz")).unwrap());
    assert!(sender.read("reports/delete-workloads/operator.log").contains("escaped by a connection"));
    drop(sender);

    let replay = |more: &[&str]| recipient.run(&[&["replay", "bundle.tar.gz", "--live"], more].concat());
    replay(&["--yes"])
        .exits(2)
        .says(&["--set binary=...: the program", "--set variable1=...: the operator's variable LICENCE"]);
    let folder = format!("--set=folder={}", recipient.path("").display());
    let supplied = [binary.as_str(), "--set=variable1=mine", &folder];
    replay(&supplied).exits(2).says(&[
        "wrapper.sh, of 8 lines",
        "the probe members",
        "valkey-server",
        "cannot change",
        "--yes",
    ]);
    assert!(!recipient.path("reports").exists());

    let _service = UnixListener::bind(recipient.path("service.sock")).unwrap();
    replay(&[&supplied[..], &["--yes"]].concat()).exits(1).says(&["FAIL delete-workloads", "never came back"]);
    let log = recipient.read("reports/delete-workloads/operator.log");
    assert!(log.contains("tried") && !log.contains("escaped") && !recipient.path("written").exists(), "{log}");
    replay(&[&supplied[..], &["--yes", "--set=defect=none"]].concat()).exits(0).says(&["PASS delete-workloads"]);
    assert_eq!(recipient.leftovers(), [""; 0]);

    Ran::of(std::process::Command::new("tar").args(["xzf", "bundle.tar.gz"]).current_dir(recipient.path(""))).exits(0);
    recipient.edit("delete-workloads/profile/profile.yaml", "\nlocal:\n", "\nlocal:\n  unconfined: true\n");
    recipient
        .run(&[&["replay", "delete-workloads", "--live", "--yes"], &supplied[..]].concat())
        .exits(2)
        .says(&["has `unconfined`"]);
}
