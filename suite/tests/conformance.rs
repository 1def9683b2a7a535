//! The catalogue against the reference operator, or against whatever the `SHAKEDOWN_*` variables name.

use std::path::PathBuf;

use rstest::rstest;
use shakedown::Suite;

static SUITE: Suite = Suite::reference();

/// Cases mostly wait, and the suite bounds how many run. So more are started than the test harness's one for each core.
#[allow(unsafe_code, reason = "before `main` there is no other thread to read the environment")]
#[ctor::ctor(unsafe)]
fn start_cases_side_by_side() {
    if std::env::var_os("RUST_TEST_THREADS").is_none() {
        unsafe { std::env::set_var("RUST_TEST_THREADS", "16") };
    }
}

#[rstest]
fn case(#[files("cases/*.yaml")] file: PathBuf) {
    SUITE.run(file).assert();
}
