//! Cases as `cargo test` tests.

use std::fmt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex, OnceLock, RwLock};

use clap::Parser;
use tokio::runtime::Runtime;

use crate::Verdict;
use crate::case::{self, Case};
use crate::input::{Error, Source};
use crate::report::account;
use crate::run::{Run, interruptions};
use crate::runner::{Opening, Settings, Stop, lock};

/// Tests come and go with their threads, but the cluster and its watches must stay.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Runtime::new().expect("threads can be started");
    std::thread::spawn(|| RUNTIME.block_on(end_on_signal()));
    runtime
});
static RUNS: Mutex<Vec<&'static Run>> = Mutex::new(Vec::new());
/// Held for reading by each test whose case is not yet in the reports.
static UNDER_WAY: RwLock<()> = RwLock::new(());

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
    run: OnceLock<Result<&'static Run, Error>>,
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
        self.outcome(case::select(std::slice::from_ref(&wanted), &[]).and_then(|cases| {
            match <[Case; 1]>::try_from(cases) {
                Ok([case]) => Ok(case),
                Err(_) => Err(Error::new(format!("{wanted} holds several cases")).cure("make one test for each file")),
            }
        }))
    }

    /// Runs the case that this text describes, so that a test can fill in its own parameters.
    pub fn run_yaml(&self, case: &str) -> Outcome {
        self.outcome(Case::parse(Source::new("the test's case", case)))
    }

    fn outcome(&self, case: Result<Case, Error>) -> Outcome {
        static OWN_CASES: AtomicUsize = AtomicUsize::new(0);
        let attempt = || {
            let _under_way = UNDER_WAY.read();
            let (case, run) = (case?, self.run.get_or_init(|| self.prepare()).clone()?);
            run.check(&case)?;
            let catalogue = case::catalogue();
            let order = catalogue.iter().position(|built_in| built_in.name() == case.name());
            let order = order.unwrap_or_else(|| catalogue.len() + OWN_CASES.fetch_add(1, Ordering::Relaxed));
            let summary = RUNTIME.block_on(run.case(&case, order, repeat(run, case.name()), &|_| {}));
            let account = account(&summary, Some(run.reports().folder()));
            Ok(Outcome { verdict: summary.judgement.verdict, account })
        };
        // A thread of its own, since the test may be inside another runtime.
        let outcome: Result<_, Error> = std::thread::scope(|scope| scope.spawn(attempt).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        outcome.unwrap_or_else(|error| Outcome { verdict: Verdict::Inconclusive, account: error.to_string() })
    }

    fn prepare(&self) -> Result<&'static Run, Error> {
        let Environment { mut settings } = Environment::try_parse_from(["shakedown"]).map_err(|error| {
            Error::new(error.to_string().trim()).cure("correct the SHAKEDOWN_* variable of that flag")
        })?;
        let subject = &mut settings.subject;
        subject.profile = subject.profile.take().or(self.profile.map(Into::into));
        subject.defaults = self.values.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect();
        let mut runs = lock(&RUNS);
        settings.opening = Opening::BesideOthers;
        let run = Box::leak(Box::new(RUNTIME.block_on(Run::prepare(&settings, &[]))?));
        runs.push(run);
        Ok(run)
    }
}

/// How often a case of this name has been started in this run, this time included.
fn repeat(run: &'static Run, name: &str) -> u32 {
    static STARTED: Mutex<Vec<(&'static Run, String)>> = Mutex::new(Vec::new());
    let mut started = lock(&STARTED);
    started.push((run, name.to_owned()));
    started.iter().filter(|(other, case)| std::ptr::eq(*other, run) && case == name).count() as u32
}

async fn end_on_signal() {
    let Ok(mut interruption) = interruptions() else { return };
    interruption().await;
    lock(&RUNS).iter().for_each(|run| run.session.stop(Stop::Interrupted));
    let _no_more_tests = UNDER_WAY.write();
    std::process::exit(2);
}

/// The test harness has no hook for the end of all tests, but the process has.
#[allow(unsafe_code, reason = "it runs as an ordinary `atexit` handler, while the runtime's threads still live")]
#[dtor::dtor(unsafe, method = at_binary_exit)]
fn end_runs() {
    let runs = RUNS.try_lock().map(|mut runs| std::mem::take(&mut *runs)).unwrap_or_default();
    if !runs.is_empty() {
        // The exiting thread has lost its thread-local storage, which the runtime needs.
        let finish = move || RUNTIME.block_on(futures::future::join_all(runs.into_iter().map(Run::finish)));
        std::thread::spawn(finish).join().ok();
    }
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

    /// Fails the test unless the case passed or was skipped.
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
            Verdict::Skipped => drop(writeln!(std::io::stderr(), "\n{self}")),
            Verdict::Fail | Verdict::Inconclusive => panic!("\n{self}\n"),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.account)
    }
}
