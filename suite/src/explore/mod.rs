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

use sha2::{Digest, Sha256};

use crate::case::{Case, Planned, Script};
use crate::checks::masked;
use crate::runner::Runner;

/// Gives the script of a case, unless the case is invalid or would be skipped.
type Planner<'a> = &'a dyn Fn(&Case) -> Option<Script>;

fn planner(runner: &Runner) -> impl Fn(&Case) -> Option<Script> {
    |case| match runner.plan(case) {
        Ok(Planned::Ready(script)) => Some(*script),
        _ => None,
    }
}

/// A hash that is the same in every release, and exact as a JSON number.
fn digest(text: &str) -> u64 {
    Sha256::digest(text).iter().take(6).fold(0, |hash, byte| hash << 8 | u64::from(*byte))
}
