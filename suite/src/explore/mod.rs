//! Looking for failures beyond the catalogue, and shrinking one to a few steps. It knows no case and no defect.

mod behaviour;
mod cause;
mod false_alarms;
mod generator;
mod outcomes;
mod races;
mod reductions;
mod scenario;
mod search;
mod sequence;
mod shrink;
mod state;
#[cfg(test)]
mod tests;

pub use search::{SearchOptions, search};
pub use shrink::Shrinker;
pub use state::SearchState;

use std::sync::LazyLock;

use regex::Regex;
use sha2::{Digest, Sha256};

use crate::case::{Case, Planned, Script};
use crate::runner::Runner;

/// Gives the script of a case, unless the case is invalid or would be skipped.
type Planner<'a> = &'a dyn Fn(&Case) -> Option<Script>;

fn planner(runner: &Runner) -> impl Fn(&Case) -> Option<Script> {
    |case| match runner.plan(case) {
        Ok(Planned::Ready(script)) => Some(*script),
        _ => None,
    }
}

/// The text without what differs from run to run: each word that has a digit or a dash, and how long a list is.
fn masked(text: &str) -> String {
    static NAMES: LazyLock<Regex> = LazyLock::new(|| {
        let name = r"[\w.:/]*[\d-][\w.:/-]*";
        Regex::new(&format!(r"{name}(, {name})*( and \d+ more)?")).expect("the pattern is valid")
    });
    NAMES.replace_all(text, "*").into_owned()
}

/// A hash that is the same in every release, and exact as a JSON number.
fn digest(text: &str) -> u64 {
    Sha256::digest(text).iter().take(6).fold(0, |hash, byte| hash << 8 | u64::from(*byte))
}
