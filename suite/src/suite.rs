//! Cases as `cargo test` tests.

use std::fmt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{LazyLock, OnceLock};

use clap::Parser;
use parking_lot::{Mutex, RwLock};
use tokio::runtime::Runtime;

use crate::Verdict;
use crate::case::{self, Case};
use crate::input::{Error, Source};
use crate::process::Scratch;
use crate::report::{CaseSummary, JointReports, describe_case};
use crate::run::{Run, interruptions};
use crate::runner::{ReportFolder, Settings, Stop, check_variables};

/// That of a main thread, on which the command runs its cases. Unoptimised, one needs more than a thread's usual 2 MB.
const STACK: usize = 8 << 20;
/// Tests come and go with their threads, but the cluster and its watches must stay.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Runtime::new().expect("threads can be started");
    std::thread::spawn(|| RUNTIME.block_on(end_on_signal()));
    runtime
});
static RUNS: Mutex<Vec<&'static Run>> = Mutex::new(Vec::new());
/// Under nextest, the reports of this process alone.
static OWN_FOLDERS: Mutex<Vec<Scratch>> = Mutex::new(Vec::new());
/// Held for reading by each test whose case is not yet in the reports.
static RUNNING_TESTS: RwLock<()> = RwLock::new(());
/// Whether a test has passed on the strength of a skipped case.
static SKIP_PASSED: AtomicBool = AtomicBool::new(false);
/// The exit code of the test harness when a test has failed.
const TESTS_FAILED: i32 = 101;

/// The cases of one operator, sharing one cluster and one set of reports.
///
/// The first case starts the cluster, and the end of the process removes it. The `SHAKEDOWN_*` variables apply as
/// they do to `shakedown run`, and win over what is given here.
///
/// ```no_run
/// use shakedown::Suite;
///
/// static SUITE: Suite = Suite::new("tests/profile.yaml").set(&[("binary", "target/debug/my-operator")]);
///
/// shakedown::catalogue!(SUITE);
///
/// fn my_own_test() {
///     SUITE.run("tests/cases/restore.yaml").assert();
/// }
/// ```
pub struct Suite {
    profile: Option<&'static str>,
    values: &'static [(&'static str, &'static str)],
    run: OnceLock<Result<Prepared, Error>>,
}

struct Prepared {
    run: &'static Run,
    /// Under nextest, where the cases of all processes go.
    joint: Option<JointReports>,
}

#[derive(Parser)]
struct Environment {
    #[command(flatten)]
    settings: Settings,
}

impl Suite {
    /// For the operator of this profile. Under `cargo test`, paths start from the package's folder.
    pub const fn new(profile: &'static str) -> Self {
        Self { profile: Some(profile), values: &[], run: OnceLock::new() }
    }

    /// For the bundled reference operator, whose program must be on `PATH` or beside the tests.
    pub const fn reference() -> Self {
        Self { profile: None, values: &[], run: OnceLock::new() }
    }

    /// Sets the profile's values, as `--set` does.
    #[must_use]
    pub const fn set(mut self, values: &'static [(&'static str, &'static str)]) -> Self {
        self.values = values;
        self
    }

    /// Runs a built-in case by its name, or a case file. Bad input makes the outcome inconclusive.
    pub fn run(&self, case: impl AsRef<Path>) -> Outcome {
        let wanted = case.as_ref().to_string_lossy().into_owned();
        let several = |_| Error::new(format!("{wanted} holds several cases")).cure("make one test for each file");
        let only = |cases: Vec<Case>| <[Case; 1]>::try_from(cases).map(|[case]| case).map_err(several);
        self.outcome(case::select(std::slice::from_ref(&wanted), &[]).and_then(only))
    }

    /// Runs the case that this text describes, so that a test can fill in its own parameters.
    pub fn run_yaml(&self, case: &str) -> Outcome {
        self.outcome(Case::parse(Source::new("the test's case", case)))
    }

    fn outcome(&self, case: Result<Case, Error>) -> Outcome {
        static OWN_CASES: AtomicUsize = AtomicUsize::new(0);
        let attempt = || {
            let _running = RUNNING_TESTS.read();
            let case = case?;
            let Prepared { run, joint } = self.run.get_or_init(|| self.prepare()).as_ref().map_err(Error::clone)?;
            run.check(&case)?;
            let catalogue = case::catalogue();
            let order = catalogue.iter().position(|built_in| built_in.name() == case.name());
            let order = order.unwrap_or_else(|| catalogue.len() + OWN_CASES.fetch_add(1, Ordering::Relaxed));
            let repeat = joint.as_ref().map_or_else(|| Ok(repeat(run, case.name())), |it| it.begin(&case, order))?;
            run.note_write(run.reports().expect([CaseSummary::unfinished(&case, order, repeat)], true));
            let summary = RUNTIME.block_on(run.case(&case, order, repeat, &|_| {}));
            let reports = run.reports();
            joint.iter().try_for_each(|joint| joint.end(&reports, &summary))?;
            let account = describe_case(&summary, Some(joint.as_ref().map_or(reports.folder(), |joint| &joint.path)));
            Ok(Outcome { verdict: summary.judgement.verdict, account })
        };
        // A thread of its own, since the test may be inside another runtime.
        let thread = std::thread::Builder::new().stack_size(STACK);
        let outcome: Result<_, Error> =
            std::thread::scope(|scope| thread.spawn_scoped(scope, attempt).expect("threads can be started").join())
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        outcome.unwrap_or_else(|error| Outcome { verdict: Verdict::Inconclusive, account: error.to_string() })
    }

    fn prepare(&self) -> Result<Prepared, Error> {
        check_variables()?;
        let Environment { mut settings } = Environment::try_parse_from(["shakedown"]).map_err(|error| {
            Error::new(error.to_string().trim()).cure("correct the SHAKEDOWN_* variable of that flag")
        })?;
        let profile_args = &mut settings.profile_args;
        profile_args.profile = profile_args.profile.take().or(self.profile.map(Into::into));
        profile_args.prefers_reference = true;
        profile_args.defaults =
            self.values.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect();
        let mut runs = RUNS.lock();
        settings.report_folder = ReportFolder::BesideOthers;
        let wanted_folder = settings.report_dir.clone();
        let nextest = std::env::var("NEXTEST_RUN_ID").ok();
        if nextest.is_some() {
            let own = Scratch::new().map_err(|error| Error::new(format!("cannot make a temporary folder: {error}")))?;
            settings.report_dir = own.path().to_owned();
            OWN_FOLDERS.lock().push(own);
        }
        let run: &Run = Box::leak(Box::new(RUNTIME.block_on(Run::prepare(&settings, &[]))?));
        run.terminal.warn(&format!("\n{}", run.heading));
        runs.push(run);
        let joint = nextest.map(|id| JointReports::join(&wanted_folder, &id, &run.runner.profile.spec.name));
        Ok(Prepared { run, joint: joint.transpose()? })
    }
}

/// How often a case of this name has been started in this run, this time included.
fn repeat(run: &'static Run, name: &str) -> u32 {
    static STARTED: Mutex<Vec<(&'static Run, String)>> = Mutex::new(Vec::new());
    let mut started = STARTED.lock();
    started.push((run, name.to_owned()));
    started.iter().filter(|(other, case)| std::ptr::eq(*other, run) && case == name).count() as u32
}

async fn end_on_signal() {
    let Ok(mut interruption) = interruptions() else { return };
    interruption().await;
    RUNS.lock().iter().for_each(|run| run.runner.stop(Stop::Interrupted));
    let _no_more_tests = RUNNING_TESTS.write();
    std::process::exit(2);
}

/// The test harness has no hook for the end of all tests, but the process has.
#[allow(unsafe_code, reason = "it runs as an ordinary `atexit` handler, while the runtime's threads still live")]
#[dtor::dtor(unsafe, method = at_binary_exit)]
fn end_runs() {
    let runs = RUNS.try_lock().map(|mut runs| std::mem::take(&mut *runs)).unwrap_or_default();
    let finish = |runs: Vec<&'static Run>| {
        RUNTIME.block_on(futures::future::join_all(runs.iter().map(|run| run.finish())));
        OWN_FOLDERS.lock().clear();
        let all_skipped = passed_by_skips_alone(&runs);
        if all_skipped {
            runs[0].terminal.warn("error: every case was skipped, so nothing is known about the operator");
        }
        all_skipped
    };
    // The exiting thread has lost its thread-local storage, which the runtime needs.
    if !runs.is_empty() && std::thread::spawn(move || finish(runs)).join().unwrap_or(false) {
        // SAFETY: unlike `exit`, this may be called from an exit handler.
        unsafe { nix::libc::_exit(TESTS_FAILED) }
    }
}

fn passed_by_skips_alone(runs: &[&Run]) -> bool {
    // There each test has a process of its own, which knows nothing of the others.
    let one_of_many = std::env::var_os("NEXTEST").is_some();
    SKIP_PASSED.load(Ordering::Relaxed)
        && !one_of_many
        && runs.iter().all(|run| run.reports().summary().proves_nothing())
}

/// What became of a case. It displays as the note that `shakedown run` prints.
#[derive(Clone, Debug)]
#[must_use = "a test fails only if it calls `assert`"]
pub struct Outcome {
    verdict: Verdict,
    account: String,
}

impl Outcome {
    /// How the case ended.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// Fails the test unless the case passed or was skipped. If every case is skipped, the process fails at its end.
    ///
    /// # Panics
    ///
    /// If the case failed or was inconclusive.
    #[track_caller]
    pub fn assert(&self) {
        use std::io::Write;
        match self.verdict {
            Verdict::Pass => println!("{self}"),
            // The harness would call it `ok` and hide what it printed, so this goes round the harness.
            Verdict::Skipped => {
                SKIP_PASSED.store(true, Ordering::Relaxed);
                writeln!(std::io::stderr(), "\n{self}").ok();
            }
            Verdict::Fail | Verdict::Inconclusive => panic!("\n{self}\n"),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.account)
    }
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Output, Stdio};

    use super::*;

    const ROLE: &str = "SHAKEDOWN_TEST_SUITE";
    const PROFILE: &str = "{apiVersion: shakedown/v1, kind: Profile, name: toy, operator: {run: {command: ['true']}},
        resources: [sample.yaml], groups: [{name: db, size: spec.replicas, pods: app=demo}]}";

    fn case(name: &str, step: &str) -> String {
        format!(
            "{{apiVersion: shakedown/v1, kind: Case, name: {name}, description: A, steps: [create, settle, {step}]}}"
        )
    }

    #[test]
    #[ignore = "the other tests run it, as a user's test program"]
    fn users_test() {
        static SUITE: Suite = Suite::new("profile.yaml");
        let Ok(role) = std::env::var(ROLE) else { return };
        let skipped = SUITE.run_yaml(&case("skipped", "scale: {group: first, to: 0}"));
        match role.as_str() {
            "expects-a-skip" => assert_eq!(skipped.verdict(), Verdict::Skipped),
            "is-killed-between-cases" => nix::sys::signal::raise(nix::sys::signal::SIGKILL).unwrap(),
            "waits-in-a-case" => SUITE.run_yaml(&case("waits", "settle")).assert(),
            _ => skipped.assert(),
        }
    }

    fn user(role: &str) -> (Command, tempfile::TempDir) {
        let folder = tempfile::tempdir().unwrap();
        let sample = "{apiVersion: toy.test/v1, kind: Toy, metadata: {name: demo}, spec: {replicas: 1}}";
        for (name, text) in [("profile.yaml", PROFILE), ("sample.yaml", sample), ("shakedown.yaml", "unread")] {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", "suite::tests::users_test", "--ignored"]).current_dir(&folder).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("TMPDIR", folder.path()).env(ROLE, role);
        (command, folder)
    }

    fn said(output: &Output) -> String {
        String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
    }

    fn junit(folder: &tempfile::TempDir) -> String {
        std::fs::read_to_string(folder.path().join("reports/junit.xml")).unwrap_or_default()
    }

    #[test]
    fn skips_alone_are_not_green_unless_the_test_asks_for_one() {
        let (mut command, folder) = user("asserts");
        let output = command.output().unwrap();
        assert_eq!(output.status.code(), Some(TESTS_FAILED), "{}", said(&output));
        for phrase in ["Testing the operator `toy`, from profile.yaml", "1 passed", "every case was skipped"] {
            assert!(said(&output).contains(phrase), "{}", said(&output));
        }
        assert!(junit(&folder).contains("tests=\"1\" errors=\"0\""), "{}", junit(&folder));
        let output = command.env(ROLE, "expects-a-skip").output().unwrap();
        assert!(output.status.success(), "{}", said(&output));
    }

    #[test]
    fn under_nextest_the_reports_hold_every_process_of_the_run_and_no_earlier_one() {
        let (mut command, folder) = user("expects-a-skip");
        for (run, processes, tests) in [("one", 3, 3), ("one", 1, 4), ("two", 1, 1)] {
            let command = command.env("NEXTEST_RUN_ID", run).stdout(Stdio::null());
            let children: Vec<_> = (0..processes).map(|_| command.spawn().unwrap()).collect();
            assert!(children.into_iter().all(|mut child| child.wait().unwrap().success()));
            assert!(junit(&folder).contains(&format!("tests=\"{tests}\" errors=\"0\"")), "{}", junit(&folder));
        }
    }

    #[test]
    fn a_misspelt_variable_fails_the_test() {
        let (mut command, _folder) = user("asserts");
        let output = command.env(concat!("SHAKEDOWN", "_CLUSTR"), "kind").output().unwrap();
        assert!(!output.status.success() && said(&output).contains("`SHAKEDOWN_CLUSTER`?"), "{}", said(&output));
    }

    #[test]
    fn a_killed_test_program_leaves_an_error_in_junit() {
        let (mut command, folder) = user("is-killed-between-cases");
        assert_eq!(command.output().unwrap().status.code(), None);
        assert!(junit(&folder).contains("tests=\"2\" errors=\"1\""), "{}", junit(&folder));

        // The case waits for its programs, from a mirror that never answers.
        let mirror = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        command.env(ROLE, "waits-in-a-case").env("SHAKEDOWN_CACHE_DIR", folder.path().join("cache"));
        command.env("SHAKEDOWN_CHANNEL", format!("http://{}", mirror.local_addr().unwrap()));
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        while !junit(&folder).contains("name=\"waits\"") && child.try_wait().unwrap().is_none() {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        child.kill().unwrap();
        assert_eq!(child.wait().unwrap().code(), None);
        let junit = junit(&folder);
        assert!(junit.contains("tests=\"2\" errors=\"1\"") && junit.contains("did not finish"), "{junit}");
    }
}
