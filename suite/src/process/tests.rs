use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::Signal;
use rstest::rstest;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{ChildStdout, Command};

use super::*;

/// Only ever reached by a test that is failing.
const TIMEOUT: Duration = Duration::from_secs(60);

fn sh(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script]).stdin(Stdio::null());
    command
}

async fn line_after(prefix: &str, pipe: &mut BufReader<ChildStdout>) -> String {
    let mut lines = pipe.lines();
    loop {
        if let Some((_, rest)) = lines.next_line().await.unwrap().expect("the child ended early").split_once(prefix) {
            return rest.to_owned();
        }
    }
}

async fn started(mut command: Command) -> (Child, BufReader<ChildStdout>) {
    command.stdout(Stdio::piped());
    let mut child = Child::spawn(command).unwrap();
    let mut pipe = BufReader::new(child.process.stdout.take().unwrap());
    line_after("started", &mut pipe).await;
    (child, pipe)
}

/// A pipe ends only when every process that inherited it has.
async fn assert_all_ended(mut pipe: BufReader<ChildStdout>) {
    tokio::time::timeout(TIMEOUT, pipe.read_to_end(&mut Vec::new())).await.expect("a process is left").unwrap();
}

/// Leaves an orphan that says "started", on Linux from a session of its own.
const DAEMON: &str = if cfg!(target_os = "linux") {
    "(setsid sh -c 'echo started; exec sleep 600' &)"
} else {
    "(sh -c 'echo started; exec sleep 600' &)"
};

#[tokio::test]
async fn drop_kills_daemons() {
    let (child, pipe) = started(sh(&format!("{DAEMON}; sleep 600"))).await;
    drop(child);
    assert_all_ended(pipe).await;
}

#[tokio::test]
async fn a_polite_end_kills_daemons_too() {
    let (mut child, pipe) = started(sh(&format!("trap 'exit 3' TERM; sleep 600 & {DAEMON}; wait"))).await;
    assert_eq!(describe(child.terminate(TIMEOUT).await.unwrap()), "exited with status 3");
    assert_all_ended(pipe).await;
}

#[tokio::test]
async fn a_program_that_cannot_start_is_an_error() {
    let error = Child::spawn(Command::new("/no/such/program")).unwrap_err().to_string();
    assert!(error.starts_with("could not run `/no/such/program`: No such file"), "{error}");
}

#[tokio::test]
async fn terminate_kills_what_ignores_sigterm() {
    let (mut child, pipe) = started(sh("trap '' TERM; sleep 600 & echo started; wait")).await;
    assert_eq!(describe(child.terminate(Duration::ZERO).await.unwrap()), "was killed by SIGKILL");
    assert_all_ended(pipe).await;
}

#[tokio::test]
#[ignore = "the process that `nothing_outlives_us` kills"]
async fn victim() {
    if std::env::var_os("SHAKEDOWN_TEST_VICTIM").is_none() {
        return;
    }
    let scratch = Scratch::new().unwrap();
    println!("folder {}", scratch.path().display());
    let mut command = sh(&format!("mkdir locked; : >locked/file; chmod 500 locked; {DAEMON}; sleep 600"));
    command.current_dir(scratch.path());
    Child::spawn(command).unwrap().wait().await.unwrap();
}

#[rstest]
#[case(Signal::SIGKILL)]
#[case(Signal::SIGUSR1)]
#[tokio::test]
async fn nothing_outlives_us(#[case] signal: Signal) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "process::tests::victim", "--ignored", "--nocapture"]).env("SHAKEDOWN_TEST_VICTIM", "1");
    command.stdin(Stdio::null()).stdout(Stdio::piped());
    // As a `Child`, it would be cleaned up after by us.
    let mut victim = command.kill_on_drop(true).spawn().unwrap();
    let mut pipe = BufReader::new(victim.stdout.take().unwrap());
    let folder = PathBuf::from(line_after("folder ", &mut pipe).await);
    line_after("started", &mut pipe).await;
    assert!(folder.join("locked/file").exists());

    nix::sys::signal::kill(nix::unistd::Pid::from_raw(victim.id().unwrap().cast_signed()), signal).unwrap();
    assert_eq!(victim.wait().await.unwrap().signal(), Some(signal as i32));
    assert_all_ended(pipe).await;
    let removed = async {
        while folder.exists() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(TIMEOUT, removed).await.expect("the folder is left");
}

#[test]
fn a_scratch_folder_is_private_and_goes_unless_kept() {
    let (dropped, kept) = (Scratch::new().unwrap(), Scratch::new().unwrap());
    let paths = [dropped.path().to_owned(), kept.path().to_owned()];
    assert_eq!(fs::metadata(&paths[0]).unwrap().permissions().mode() & 0o777, 0o700);
    kept.keep();
    drop((dropped, kept));
    assert!(!paths[0].exists());
    fs::remove_dir(&paths[1]).expect("the kept folder is still there");
}

#[test]
fn a_cleanup_script_runs_on_drop_with_its_arguments_as_text() {
    let scratch = Scratch::new().unwrap();
    let (done, cancelled) = (scratch.path().join("a $(b) 'c"), scratch.path().join("cancelled"));
    drop(CleanupGuard::new(r#": >"$1""#, &[done.as_os_str()]).unwrap());
    CleanupGuard::new(r#": >"$1""#, &[cancelled.as_os_str()]).unwrap().cancel();
    assert!(done.exists() && !cancelled.exists());
}

#[tokio::test]
async fn output_feeds_input_and_does_not_wait_for_strays() {
    let input = "x".repeat(1 << 20);
    let run = output(sh("sleep 600 & cat"), Some(input.as_bytes()));
    assert_eq!(tokio::time::timeout(TIMEOUT, run).await.unwrap().unwrap(), input);
}

#[tokio::test]
async fn a_failure_can_be_pasted() {
    let error = output(sh("echo no >&2; exit 3"), None).await.unwrap_err();
    assert_eq!(error.to_string(), "`/bin/sh -c 'echo no >&2; exit 3'` exited with status 3\nno");
}

#[test]
fn find_explains_what_is_wrong() {
    let scratch = Scratch::new().unwrap();
    fs::write(scratch.path().join("plain-file"), "").unwrap();
    let error = |program| find(program, scratch.path()).unwrap_err().to_string();
    assert!(error("bin/absent").contains("bin/absent does not exist"));
    assert!(error("./plain-file").contains("chmod +x"));
    assert!(error("plain-file").contains("write `./plain-file`"));
    assert_eq!(find("bin/sh", Path::new("/")).unwrap(), Path::new("/bin/sh"));
    assert!(find("sh", scratch.path()).unwrap().is_absolute());
}

/// `echo` stands in for Cargo, and a shell for the program.
#[rstest]
#[case("debug/shakedown", "--profile dev --bin shakedown-reference-operator --target-dir ROOT")]
#[case(
    "x86_64-unknown-linux-musl/release/shakedown",
    "--profile release --bin shakedown-reference-operator --target x86_64-unknown-linux-musl --target-dir ROOT"
)]
#[case("debug/deps/shakedown-0123", "")]
fn only_cargo_run_builds_the_operator_beside_the_command(#[case] program: &str, #[case] flags: &str) {
    let root = Scratch::new().unwrap();
    let program = root.path().join(program);
    fs::create_dir_all(program.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink("/bin/sh", &program).unwrap();
    let mut runner = std::process::Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/cargo-runner"));
    runner.arg(&program).args(["-c", "exit 3"]).env("CARGO", "echo").env("CARGO_MANIFEST_DIR", "/p");
    let ran = runner.output().unwrap();
    let said = String::from_utf8_lossy(&ran.stderr).replace(&*root.path().to_string_lossy(), "ROOT");
    let wanted =
        if flags.is_empty() { String::new() } else { format!("build {flags} --manifest-path /p/Cargo.toml\n") };
    assert_eq!((ran.status.code(), said), (Some(3), wanted));
}
