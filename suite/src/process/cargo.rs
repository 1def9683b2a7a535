//! `cargo run` builds one binary. This builds the package's others when they are asked for.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::{Mutex, PoisonError};

use super::child::end_of;
use super::janitor::Group;
use super::{Error, pasteable};

const PACKAGE: &str = env!("CARGO_MANIFEST_DIR");
const MANIFEST: &str = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml"));

/// What `cargo run` adds to the environment. Some build scripts watch these, and would rebuild if they saw them.
const SET_BY_CARGO: [&str; 3] = ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"];

/// Brings `program` in `folder` up to date, if it is a binary of this package and `cargo run` started us there.
pub(super) fn build_sibling(program: &str, folder: &Path) -> Result<(), Error> {
    static FRESH: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

    let in_our_package = env::var_os("CARGO_MANIFEST_DIR").is_some_and(|package| package == PACKAGE);
    // `cargo test` has built every binary already, and says where they are.
    let under_test = folder.ends_with("deps") || env::var_os(format!("CARGO_BIN_EXE_{program}")).is_some();
    let wanted = in_our_package && !under_test && is_binary(program);
    let (true, Some(cargo), Some(placement)) = (wanted, env::var_os("CARGO"), placement(folder)) else { return Ok(()) };

    let mut fresh = FRESH.lock().unwrap_or_else(PoisonError::into_inner);
    if fresh.contains(program) {
        return Ok(());
    }
    let mut command = Command::new(cargo);
    command.args(["build", "--color=never", "--bin", program]).args(placement);
    command.arg("--manifest-path").arg(Path::new(PACKAGE).join("Cargo.toml"));
    for (name, _) in env::vars_os() {
        if SET_BY_CARGO.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    match run(&mut command, program) {
        Ok((status, _)) if status.success() => {
            fresh.insert(program.to_owned());
            Ok(())
        }
        Ok((status, log)) => Err(Error::Failed { command: pasteable(&command), status, output: end_of(&log) }),
        Err(cause) => Err(Error::Spawn { command: pasteable(&command), cause }),
    }
}

fn run(command: &mut Command, program: &str) -> io::Result<(ExitStatus, String)> {
    let group = Group::new()?;
    command.process_group(group.id()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut cargo = command.spawn()?;
    let (mut log, mut announced) = (String::new(), false);
    for line in cargo.stderr.take().into_iter().flat_map(|pipe| BufReader::new(pipe).lines().map_while(Result::ok)) {
        if !announced && line.trim_start().starts_with("Compiling") {
            eprintln!("Building {program} with cargo");
            announced = true;
        }
        log.extend([&line, "\n"]);
    }
    Ok((cargo.wait()?, log))
}

fn is_binary(program: &str) -> bool {
    let name = format!("name = \"{program}\"");
    let mut sections = MANIFEST.split("\n[").filter(|section| section.starts_with("[bin]]"));
    sections.any(|section| section.lines().any(|line| line == name))
}

/// The flags that make Cargo put a binary in `folder`, which is `TARGET_DIR/[TRIPLE/]PROFILE`.
fn placement(folder: &Path) -> Option<Vec<OsString>> {
    let profile = folder.file_name()?;
    let mut flags = vec!["--profile".into(), if profile == "debug" { "dev".into() } else { profile.to_owned() }];
    let mut root = folder.parent()?;
    let triple = root.file_name()?;
    if triple.to_string_lossy().starts_with(&format!("{}-", env::consts::ARCH)) {
        flags.extend(["--target".into(), triple.to_owned()]);
        root = root.parent()?;
    }
    flags.extend(["--target-dir".into(), root.into()]);
    Some(flags)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn knows_the_binaries_of_this_package() {
        assert!(is_binary("shakedown"));
        assert!(!is_binary("shake"));
        assert!(!is_binary("conformance"));
    }

    #[test]
    fn builds_into_the_folder_that_we_run_from() {
        let flags = |folder: &str| placement(Path::new(folder)).unwrap().join(" ".as_ref()).into_string().unwrap();
        assert_eq!(flags("/p/target/debug"), "--profile dev --target-dir /p/target");
        let triple = format!("{}-unknown-linux-musl", env::consts::ARCH);
        assert_eq!(
            flags(&format!("/t/{triple}/release")),
            format!("--profile release --target {triple} --target-dir /t")
        );
    }
}
