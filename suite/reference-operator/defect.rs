//! Bugs that can be switched on. To copy this operator, delete this file and each branch of `plan` that names it.

/// The mechanism of a bug that was reported against a real operator. Each changes one decision of the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Defect {
    /// Behave correctly
    None,
    /// Create the leader set whose index is the number of leader sets that exist
    CountAsIndex,
    /// Have follower i join leader i, whether or not there is one
    PairByOrdinal,
    /// Size a superseded set from a member count that matches names by prefix
    DrainByStatus,
    /// Delete leftover claims on a much later pass, judged by the spec of that time
    LateVolumeCleanup,
    /// Overlook a set that has no owner, and take AlreadyExists for success
    ExistsMeansDone,
}
