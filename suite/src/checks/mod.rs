//! Checks: pure functions of the history. A live run and a replay judge in the same way.

mod application;
mod assertion;
mod availability;
mod budget;
mod cleanup;
mod converges;
mod credentials;
mod data;
mod drain;
mod drift;
pub mod fields;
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
mod outages;
mod profile_mistakes;
#[cfg(test)]
mod properties;
mod quiet;
mod refusal;
mod routing;
mod same_as_fresh;
pub mod stall;
#[cfg(test)]
pub mod story;
mod stuck;
mod symptom;
mod topology;
mod verdict;
mod volumes;
mod waiting;

use converges::outdated;
pub use converges::pods_are_right;
pub use drain::most_evicted;
pub use judge::{Inconclusive, Judge, Needs, judge};
pub use membership::is_id_of;
pub use one_leader::awaits_leaders;
pub use profile_mistakes::{label_list, ungrouped_pods};
pub use refusal::{declared_refusal, denial};
pub use stuck::stuck_pods;
pub use symptom::{Symptom, path_key};
pub use topology::{Row, table};
pub use verdict::{CheckResult, Judgement, Status, Verdict, Violation, masked};
pub use waiting::Waiting;

use std::collections::BTreeSet;

use crate::case::{Action, Script};
use crate::history::{Entry, State};
use crate::problem::Problem;

macro_rules! checks {
    ($($id:ident $name:literal => $check:expr,)*) => {
        /// Which check it is. Profiles and reports use its name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum CheckId { $($id),* }

        /// The name of every check.
        pub const NAMES: &[&str] = &[$($name),*];

        fn all() -> Vec<(CheckId, Box<dyn Check>)> {
            vec![$((CheckId::$id, Box::new($check) as Box<dyn Check>)),*]
        }

        impl CheckId {
            pub fn name(self) -> &'static str {
                NAMES[self as usize]
            }

            pub fn named(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$id),)* _ => None }
            }
        }
    };
}

// In the order of reports.
checks! {
    Converges "converges" => converges::Converges::default(),
    Membership "membership" => membership::Membership::default(),
    NoRunaway "no-runaway" => no_runaway::NoRunaway,
    Volumes "volumes" => volumes::Volumes::default(),
    NoDestroy "no-destroy" => no_destroy::NoDestroy::default(),
    Data "data" => data::Data::default(),
    LeaveFirst "leave-first" => leave_first::LeaveFirst::default(),
    OneLeader "one-leader" => one_leader::OneLeader::default(),
    Budget "budget" => budget::Budget::default(),
    NoRestart "no-restart" => no_restart::NoRestart::default(),
    HonestStatus "honest-status" => honest_status::HonestStatus::default(),
    Quiet "quiet" => quiet::Quiet::default(),
    Cleanup "cleanup" => cleanup::Cleanup::default(),
    Isolation "isolation" => isolation::Isolation,
    OperatorAlive "operator-alive" => operator_alive::OperatorAlive,
    Drain "drain" => drain::Drain::default(),
    Routing "routing" => routing::Routing::default(),
    Credentials "credentials" => credentials::Credentials::default(),
    Availability "availability" => availability::Availability::default(),
    SameAsFresh "same-as-fresh" => same_as_fresh::SameAsFresh,
    EditApplied "edit-applied" => fields::FieldCheck::new(CheckId::EditApplied),
    RemovalUndone "removal-undone" => fields::FieldCheck::new(CheckId::RemovalUndone),
    FieldRead "field-read" => fields::FieldCheck::new(CheckId::FieldRead),
    ConfigReloaded "config-reloaded" => fields::FieldCheck::new(CheckId::ConfigReloaded),
    Assertion "assertion" => assertion::Assertions::default(),
}

/// A property of a correct operator. Each method sees the state with the latest entry applied.
trait Check: Send {
    /// What it looks at in this case, or why it does not apply.
    fn scope(&self, _script: &Script) -> Result<Scope, &'static str> {
        Ok(Scope::EveryChange)
    }

    /// Takes the next entry. Returns a violation that no later entry can undo.
    fn observe(&mut self, state: &State, entry: &Entry) -> Option<Finding>;

    /// What it makes of the history so far.
    fn assess(&self, _state: &State) -> Assessment {
        Assessment::default()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    /// It cannot be judged after a gap in a watch.
    EveryChange,
    /// What exists once the resource has settled.
    Settled,
    /// Probe readings.
    Sampled,
    /// It belongs to a step that the case does not have, so reports leave it out.
    Unused,
}

impl Scope {
    /// For a check that belongs to some steps.
    fn only_with(self, script: &Script, is_its_step: fn(&Action) -> bool) -> Self {
        if script.actions().any(is_its_step) { self } else { Self::Unused }
    }
}

#[derive(Default)]
struct Assessment {
    /// What must still happen before the resource is settled. These are violations if the wait is given up.
    unmet: Vec<Finding>,
    /// The present step waits for this check and no other.
    is_awaited: bool,
    /// Synced watches, or a reading of the members, might show a violation now.
    needs_sync: bool,
    needs_members: bool,
    /// When something last changed that might be part of a loop.
    last_change_at: Option<u64>,
    /// Why it cannot say that it holds, though it has found nothing.
    doubt: Option<Problem>,
    /// Why it has had nothing to judge.
    not_checked: Option<&'static str>,
}

impl Assessment {
    fn of(unmet: impl IntoIterator<Item = Finding>) -> Self {
        Self { unmet: Vec::from_iter(unmet), ..Self::default() }
    }
}

/// Something that is wrong, and the entries that show it.
#[derive(Clone, Debug)]
struct Finding {
    message: String,
    symptom: Option<Symptom>,
    items: Vec<String>,
    evidence: BTreeSet<usize>,
}

impl Finding {
    fn new(message: impl Into<String>, evidence: impl IntoIterator<Item = usize>) -> Self {
        Self { message: message.into(), symptom: None, items: vec![], evidence: evidence.into_iter().collect() }
    }

    fn with(self, symptom: impl Into<Option<Symptom>>) -> Self {
        Self { symptom: symptom.into(), ..self }
    }
}

fn probe_failed(probe: &str, error: &str) -> Problem {
    Problem::new(format!("the `{probe}` probe failed: {error}"))
}

/// The first few of `names`, and how many more there are.
fn list(names: impl IntoIterator<Item = impl ToString>) -> String {
    const SHOWN: usize = 5;
    let names: Vec<String> = names.into_iter().map(|name| name.to_string()).collect();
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
        // The others belong to steps, and are described with those.
        let fields = include_str!("../../../docs/fields.md").split_once("| Check |").unwrap().1;
        let of_fields = fields.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()).take(4);
        assert_eq!(Vec::from_iter(rows.take(19).chain(["same-as-fresh"]).chain(of_fields).chain(["assertion"])), NAMES);
    }
}
