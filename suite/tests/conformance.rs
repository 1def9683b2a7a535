//! The catalogue against the reference operator, or against whatever the `SHAKEDOWN_*` variables name.

use std::path::PathBuf;

use rstest::rstest;
use shakedown::Suite;

static SUITE: Suite = Suite::reference();

#[rstest]
fn case(#[files("cases/*.yaml")] file: PathBuf) {
    SUITE.run(file).assert();
}
