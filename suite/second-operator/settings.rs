//! The command line: a design, and at most one habit and one defect.

use std::time::Duration;

use clap::{Parser, ValueEnum};

use crate::object::Kind;

/// Keeps the members of each Ensemble in one namespace. Connects through KUBECONFIG.
#[derive(Parser)]
#[command(name = "shakedown-second-operator", version)]
pub struct Settings {
    /// The namespace to watch
    #[arg(long)]
    pub namespace: String,
    /// How members are run and updated
    #[arg(long, default_value = "bare-pods")]
    pub mode: Mode,
    /// A behaviour that is correct, and easily taken for a bug
    #[arg(long, default_value = "none")]
    pub habit: Habit,
    /// A bug to switch on
    #[arg(long, default_value = "none")]
    pub defect: Defect,
    /// How long a ready Ensemble goes without a look
    #[arg(long, default_value = "1s", value_parser = humantime::parse_duration)]
    pub resync: Duration,
    /// Tells this run of the program from any other.
    #[arg(skip = fastrand::u64(..).to_string())]
    pub boot_id: String,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Mode {
    /// Pods with no workload, whose serials are never used twice
    BarePods,
    /// A StatefulSet of one pod for each member
    SetPerMember,
    /// One StatefulSet with OnDelete, whose pods the operator deletes
    OnDelete,
    /// The same, but it evicts them
    Eviction,
    /// Bare pods whose image is changed in place
    InPlace,
}

impl Mode {
    pub fn is_bare(self) -> bool {
        matches!(self, Self::BarePods | Self::InPlace)
    }

    /// The kinds that members consist of.
    pub fn kinds(self) -> &'static [Kind] {
        if self.is_bare() { &[Kind::Pod, Kind::Claim] } else { &[Kind::StatefulSet, Kind::Pod, Kind::Claim] }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Habit {
    None,
    /// Answers a scale-down with a warning event
    RefusesScaleDown,
    /// The same, after so many other events that the recorder drops the warning
    RefusesAfterManyEvents,
    /// Once ready, looks again only at a new generation or a resync
    WakesOnGeneration,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Defect {
    None,
    /// The Secret has no owner
    LeaksSecret,
    /// The PodDisruptionBudget has no owner
    LeaksBudget,
    /// The Role has no owner
    LeaksRole,
    /// Each pass makes a new password
    RewritesSecret,
    /// Each pass stamps the PodDisruptionBudget
    RewritesBudget,
    /// Each pass stamps the Role
    RewritesRole,
    /// Patches the Role with what it has, ten times a second
    WritesNoChange,
    /// Only the first pass makes the Secret
    NeverRestoresSecret,
    /// Only the first pass makes the PodDisruptionBudget
    NeverRestoresBudget,
    /// Only the first pass makes the Role
    NeverRestoresRole,
    /// A generation that was once ready stays so
    StaysReady,
    /// An annotation that leaves the Ensemble stays on its children
    KeepsAnnotations,
    /// Deletes a pod whenever the Ensemble has been ready for a while
    DeletesIdlePod,
    /// Orphans and recreates the StatefulSets that an earlier run made
    RecreatesOnRestart,
    /// Does not see a StatefulSet that has no owner, and tries to create it
    IgnoresUnowned,
    /// Its StatefulSets have `whenScaled: Delete`, and a stop scales them to zero
    StopDeletesClaims,
    /// Updates no member while one is down, so a broken template stays
    NeverReverts,
    /// Panics on an Ensemble with no storage class
    Panics,
    /// Nothing reads `serviceAnnotations`
    IgnoresServiceAnnotations,
    /// Panics on an Ensemble with no `serviceAnnotations`
    NeedsServiceAnnotations,
}
