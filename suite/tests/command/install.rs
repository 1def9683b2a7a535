//! `scripts/install.sh`, on a release in a folder.

use std::process::Command;

use crate::shakedown::{Place, Ran, project};

#[test]
fn the_installer_takes_only_an_archive_that_has_its_checksum() {
    let (place, archive) = (Place::new(), format!("shakedown-{}-unknown-linux-gnu.tar.gz", std::env::consts::ARCH));
    let shell = |arguments: &[&str]| {
        Ran::of(Command::new("sh").args(arguments).current_dir(place.path("")).env("TMPDIR", place.path("tmp")))
    };
    let pack = |version: &str| {
        place.write("shakedown", format!("#!/bin/sh\necho shakedown {version}\n"));
        shell(&["-c", &format!("chmod +x shakedown && tar -czf {archive} shakedown")]).exits(0);
    };
    let (script, url) = (project("scripts/install.sh"), format!("file://{}", place.path("").display()));
    let install = || shell(&[script.to_str().unwrap(), "my bin", &url]);

    install().exits(3).says(&["cannot download"]);
    pack("1.0.0");
    shell(&["-c", &format!("sha256sum {archive} >SHA256SUMS")]).exits(0);
    install().exits(0).says(&["installed shakedown 1.0.0", "add that folder to your PATH"]);
    pack("6.6.6");
    install().exits(1).says(&["does not have the checksum"]);
    shell(&["-c", "ls -A 'my bin' tmp; 'my bin/shakedown'"]).says(&["my bin:\nshakedown\n\ntmp:\nshakedown 1.0.0"]);
}
