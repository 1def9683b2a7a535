//! Checks: pure functions of the history. A live run and a replay judge in the same way.

mod application;
mod assertion;
mod budget;
mod cleanup;
mod converges;
mod data;
mod honest_status;
mod isolation;
mod judge;
mod leave_first;
mod membership;
mod metadata;
mod no_destroy;
mod no_restart;
mod no_runaway;
mod one_leader;
mod operator_alive;
mod profile_mistakes;
#[cfg(test)]
mod properties;
mod quiet;
mod refusal;
mod same_as_fresh;
pub mod stall;
#[cfg(test)]
pub mod story;
mod stuck;
mod topology;
mod verdict;
mod volumes;
mod waiting;

pub use converges::{outdated, pods_are_right};
pub use judge::{Judge, Trouble, judge};
pub use membership::means;
pub use one_leader::awaits_leaders;
pub use profile_mistakes::{label_list, profile_mistake, strays};
pub use refusal::{declared_refusal, denial};
pub use stuck::stuck_pods;
pub use topology::{Row, table};
pub use verdict::{CheckResult, Judgement, Status, Verdict, Violation};
pub use waiting::{Waiting, waiting};

use crate::case::Script;
use crate::history::{Entry, State};

/// Every check, in the order of reports.
fn all() -> Vec<Box<dyn Check>> {
    vec![
        Box::new(converges::Converges::default()),
        Box::new(membership::Membership::default()),
        Box::new(no_runaway::NoRunaway),
        Box::new(volumes::Volumes::default()),
        Box::new(no_destroy::NoDestroy::default()),
        Box::new(data::Data::default()),
        Box::new(leave_first::LeaveFirst::default()),
        Box::new(one_leader::OneLeader::default()),
        Box::new(budget::Budget::default()),
        Box::new(no_restart::NoRestart::default()),
        Box::new(honest_status::HonestStatus::default()),
        Box::new(quiet::Quiet::default()),
        Box::new(cleanup::Cleanup::default()),
        Box::new(isolation::Isolation),
        Box::new(operator_alive::OperatorAlive),
        Box::new(same_as_fresh::SameAsFresh),
        Box::new(assertion::Assertions::default()),
    ]
}

/// The name of every check.
pub fn names() -> Vec<&'static str> {
    all().iter().map(|check| check.name()).collect()
}

/// A property of a correct operator. Each method sees the state with the latest entry applied.
trait Check: Send {
    fn name(&self) -> &'static str;

    /// How closely it can look in this case, or why it cannot.
    fn view(&self, script: &Script) -> Result<View, &'static str>;

    /// What this entry has broken for good.
    fn observe(&mut self, _state: &State, _entry: &Entry) -> Option<Finding> {
        None
    }

    /// What must yet come about before the case can settle.
    fn lacks(&self, _state: &State) -> Vec<Finding> {
        vec![]
    }

    /// Whether drained watches might show a violation now.
    fn suspects(&self, _state: &State) -> bool {
        false
    }

    /// Whether a reading of the members, taken now, might show a violation.
    fn wants_members(&self) -> bool {
        false
    }

    /// When something last changed that might be part of a loop.
    fn last_change_at(&self) -> Option<u64> {
        None
    }

    /// Why it has had nothing to judge, once the case is over. It is then reported as not checked.
    fn unchecked(&self, _state: &State) -> Option<String> {
        None
    }

    /// Why it cannot say that it holds, though it has found nothing.
    fn doubt(&self, _state: &State) -> Option<String> {
        None
    }
}

/// How closely a check looks.
#[derive(Clone, Copy, PartialEq, Eq)]
enum View {
    /// At every change, so a gap in a watch blinds it.
    Always,
    /// At what exists once the resource has settled.
    Settled,
    /// At probe readings.
    Sampled,
}

/// A symptom, and the entries that show it.
#[derive(Clone, Debug)]
struct Finding {
    message: String,
    evidence: Vec<usize>,
}

impl Finding {
    fn new(message: impl Into<String>, evidence: impl IntoIterator<Item = usize>) -> Self {
        let evidence = evidence.into_iter().collect::<std::collections::BTreeSet<_>>().into_iter().collect();
        Self { message: message.into(), evidence }
    }
}

/// The first few of `names`, and how many more there are.
fn list<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    const SHOWN: usize = 5;
    let names: Vec<String> = names.into_iter().map(|name| name.as_ref().to_owned()).collect();
    match names.split_at_checked(SHOWN) {
        Some((shown, more)) if !more.is_empty() => format!("{} and {} more", shown.join(", "), more.len()),
        _ => names.join(", "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_names_five_and_counts_the_rest() {
        assert_eq!(list(["a", "b", "c", "d", "e"]), "a, b, c, d, e");
        assert_eq!(list(["a", "b", "c", "d", "e", "f", "g"]), "a, b, c, d, e and 2 more");
    }

    #[test]
    fn the_manual_has_each_check() {
        let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/checks.md")).unwrap();
        let rows = manual.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
        // The last two belong to steps, and are described with those.
        assert_eq!(Vec::from_iter(rows.take(15).chain(["same-as-fresh", "assertion"])), names());
    }
}
