//! A scenario: one thing that a user does, what goes wrong meanwhile, and what the user does before it has settled.

use fastrand::Rng;

use crate::case::{RequestFault, Verb};

/// What a user does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Nothing,
    Grow,
    GrowPastOthers,
    Shrink,
    /// Resizes a group and changes the template, in one edit.
    ScaleAndRollout,
    Template,
    BrokenTemplate,
    Metadata,
    /// Changes or removes a field that has one of Kubernetes' own types.
    Field,
    Storage,
    Stop,
    DeleteWorkload,
    Orphan,
    DeletePod,
    DeletePods,
    DeleteVolume,
    DeleteChildren,
    Drain,
    /// Edits a child by hand.
    Drift,
    /// Deletes the resource, and creates it again.
    Recreate,
}

/// What goes wrong during an operation, or makes it harder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The group has more than ten members, so that the order of their names is not that of their numbers.
    LargeGroup,
    Crash,
    Unready,
    Vanish,
    Partition,
    SlowStop,
    NewPodsCrash,
    Disowned,
    BrokenNeighbour,
    OperatorStopped,
    /// Afterwards the operator restarts, and sees the resource as it was before.
    StaleCache,
    /// A write meets this.
    Request(RequestFault),
    FailedRead,
    WatchDelay,
    WatchCut,
}

/// What follows an operation at an observed event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FollowUp {
    Undo,
    Then(Operation),
}

#[derive(Clone, Debug)]
pub struct Scenario {
    pub operation: Operation,
    pub faults: Vec<Fault>,
    pub follow_up: Option<FollowUp>,
    /// The value of the promise that bears on the operation, unless it is the profile's own.
    pub promise: Option<String>,
    /// The request that a fault is meant for.
    pub target_request: Option<(Verb, String)>,
}

/// One of `choices`, each as likely as its weight says.
pub fn weighted<T: Copy>(random: &mut Rng, choices: impl IntoIterator<Item = (T, usize)>) -> Option<T> {
    random.choice(choices.into_iter().flat_map(|(choice, weight)| vec![choice; weight]).collect::<Vec<_>>())
}

/// A choice, its weight, and its key. The keys are stored in `search.json`. They, the weights and the order of the rows
/// all decide which sequences a seed gives.
type Row<T> = (T, usize, &'static str);

fn row<T: Copy + PartialEq>(table: &[Row<T>], choice: T) -> Row<T> {
    *table.iter().find(|row| row.0 == choice).expect("every choice has a row")
}

fn draw<T: Copy>(random: &mut Rng, table: &[Row<T>], allowed: impl Fn(T) -> bool) -> Option<T> {
    weighted(random, table.iter().filter(|row| allowed(row.0)).map(|row| (row.0, row.1)))
}

impl Operation {
    const TABLE: [Row<Self>; 20] = [
        (Self::Nothing, 5, "Nothing"),
        (Self::Grow, 5, "Grow"),
        (Self::GrowPastOthers, 2, "Outgrow"),
        (Self::Shrink, 6, "Shrink"),
        (Self::ScaleAndRollout, 1, "Reshape"),
        (Self::Template, 3, "Template"),
        (Self::BrokenTemplate, 1, "BrokenTemplate"),
        (Self::Metadata, 1, "Metadata"),
        (Self::Storage, 3, "Storage"),
        (Self::Stop, 1, "Stop"),
        (Self::DeleteWorkload, 2, "DeleteWorkload"),
        (Self::Orphan, 1, "Orphan"),
        (Self::DeletePod, 1, "DeletePod"),
        (Self::DeletePods, 1, "DeletePods"),
        (Self::DeleteVolume, 1, "DeleteVolume"),
        (Self::DeleteChildren, 1, "DeleteChildren"),
        (Self::Recreate, 4, "Recreate"),
        (Self::Field, 2, "Field"),
        (Self::Drain, 1, "Drain"),
        (Self::Drift, 1, "Drift"),
    ];

    pub fn key(self) -> &'static str {
        row(&Self::TABLE, self).2
    }

    /// The key of `options` that bears on it.
    pub fn policy(self) -> Option<&'static str> {
        match self {
            Self::Shrink => Some("volumesOnScaleDown"),
            Self::ScaleAndRollout | Self::Template | Self::BrokenTemplate => Some("rollout"),
            Self::Recreate => Some("volumesOnDelete"),
            _ => None,
        }
    }

    pub fn resizes(self) -> bool {
        matches!(self, Self::Grow | Self::GrowPastOthers | Self::Shrink)
    }

    /// Whether another operation can begin before it is done.
    fn can_be_interrupted(self) -> bool {
        self.resizes() || matches!(self, Self::Template | Self::Storage | Self::DeleteWorkload | Self::Orphan)
    }

    /// Whether it is one step, with nothing to wind up but the resource's deletion.
    fn can_follow(self) -> bool {
        use Operation::*;
        !matches!(self, Nothing | BrokenTemplate | Field | Stop | DeleteVolume | GrowPastOthers | Drain | Drift)
    }
}

impl Fault {
    const TABLE: [Row<Self>; 20] = [
        (Self::LargeGroup, 4, "Crowd"),
        (Self::Crash, 4, "Crash"),
        (Self::Unready, 1, "Unready"),
        (Self::Vanish, 2, "Vanish"),
        (Self::SlowStop, 4, "SlowStop"),
        (Self::NewPodsCrash, 5, "Stillborn"),
        (Self::Disowned, 3, "Disowned"),
        (Self::BrokenNeighbour, 2, "BrokenNeighbour"),
        (Self::OperatorStopped, 3, "Away"),
        (Self::StaleCache, 4, "Stale"),
        (Self::Request(RequestFault::Kill), 3, "Request(Kill)"),
        (Self::Request(RequestFault::Stall), 4, "Request(Stall)"),
        (Self::Request(RequestFault::Error), 1, "Request(Error)"),
        (Self::Request(RequestFault::Conflict), 1, "Request(Conflict)"),
        (Self::Request(RequestFault::NoAnswer), 1, "Request(NoAnswer)"),
        (Self::Request(RequestFault::Throttle), 1, "Request(Throttle)"),
        (Self::FailedRead, 2, "FailedRead"),
        (Self::WatchDelay, 3, "Delay"),
        (Self::WatchCut, 1, "Cut"),
        (Self::Partition, 1, "Partition"),
    ];

    /// Whether the operation can meet it.
    fn applies_to(self, operation: Operation) -> bool {
        use Operation::*;
        match self {
            // These wait for the operator themselves, so no fault may hold it up.
            _ if matches!(operation, Drain | Drift) => false,
            Self::Partition => matches!(operation, Nothing | Grow | Shrink | Template),
            Self::LargeGroup => operation == Template,
            Self::Crash | Self::Unready | Self::Vanish => {
                !matches!(operation, DeleteVolume | BrokenTemplate | GrowPastOthers)
            }
            Self::SlowStop => matches!(operation, Shrink | Template | Stop | DeleteWorkload | DeletePods | Recreate),
            Self::NewPodsCrash => operation == Grow,
            Self::Disowned => matches!(operation, Grow | Shrink | Template | Stop),
            Self::BrokenNeighbour => matches!(operation, Grow | Shrink | DeleteWorkload),
            Self::OperatorStopped => !matches!(operation, BrokenTemplate | GrowPastOthers),
            Self::StaleCache => matches!(operation, Grow | Metadata | Field | Storage | Stop | Recreate),
            Self::Request(RequestFault::Stall) => matches!(operation, Grow | Shrink | Template | Storage),
            Self::Request(_) | Self::FailedRead | Self::WatchDelay | Self::WatchCut => {
                !matches!(operation, Nothing | BrokenTemplate | DeletePod | GrowPastOthers)
            }
        }
    }

    pub fn is_pod_fault(self) -> bool {
        matches!(
            self,
            Self::Crash | Self::Unready | Self::Vanish | Self::Partition | Self::SlowStop | Self::NewPodsCrash
        )
    }

    fn needs_proxy(self) -> bool {
        !self.is_pod_fault() && !matches!(self, Self::LargeGroup | Self::Disowned | Self::BrokenNeighbour)
    }

    /// Whether the operator may be unable to make progress until it ends.
    pub fn may_block(self) -> bool {
        matches!(self, Self::Crash | Self::Unready | Self::Vanish | Self::Partition | Self::WatchCut)
    }
}

impl Scenario {
    /// One by chance alone, with no promise and no target request.
    pub fn draw(random: &mut Rng) -> Self {
        let operation = draw(random, &Operation::TABLE, |_| true).unwrap_or(Operation::Nothing);
        let mut faults: Vec<Fault> = Vec::new();
        for _ in 0..weighted(random, [(0, 5), (1, 14), (2, 1)]).unwrap_or(0) {
            // A fault that waits for a pod would never fire if it were healed together with one that blocks the operator.
            let holds_up = |second| matches!(second, Fault::WatchCut | Fault::Request(RequestFault::Stall));
            let joins = |first: &Fault, second: Fault| {
                first.is_pod_fault() && second.needs_proxy() && (first.may_block() || !holds_up(second))
            };
            let fits = |it: Fault| it.applies_to(operation) && faults.iter().all(|first| joins(first, it));
            let drawn = draw(random, &Fault::TABLE, fits);
            faults.extend(drawn);
        }
        let mut scenario = Self { operation, faults, follow_up: None, promise: None, target_request: None };
        let follows = scenario.is_paused() || random.u8(..10) < if scenario.faults.is_empty() { 5 } else { 1 };
        scenario.follow_up = match operation.resizes() && random.u8(..3) > 0 {
            _ if !follows || !operation.can_be_interrupted() || scenario.has(Fault::StaleCache) => None,
            true => Some(FollowUp::Undo),
            false => draw(random, &Operation::TABLE, Operation::can_follow).map(FollowUp::Then),
        };
        scenario
    }

    pub fn has(&self, fault: Fault) -> bool {
        self.faults.contains(&fault)
    }

    /// What it shares with the scenarios that differ from it only in details. `search.json` stores this.
    pub fn kind(&self) -> String {
        let undone = self.follow_up.map(|follow_up| follow_up == FollowUp::Undo);
        let target_request =
            self.target_request.iter().map(|(verb, resource)| format!(" {verb} {resource}")).collect::<String>();
        let fault = self.faults.first().map_or("None".into(), |it| format!("Some({})", row(&Fault::TABLE, *it).2));
        format!("{} {fault} {undone:?} {:?}{target_request}", self.operation.key(), self.promise)
    }

    /// How much its kind deserves to be tried, before anything is known of the operator.
    pub fn weight(&self) -> f64 {
        let operation = row(&Operation::TABLE, self.operation).1 as f64;
        // Even the rarest operation is tried by itself before most are under a fault.
        let pair =
            self.faults.first().map_or(12.0 + 6.0 * operation, |fault| operation * row(&Fault::TABLE, *fault).1 as f64);
        let follow_up = match self.follow_up {
            Some(FollowUp::Undo) if self.faults.is_empty() || self.is_paused() => 1.0,
            Some(_) if self.faults.is_empty() || self.is_paused() => 0.5,
            Some(_) => 0.2,
            None => 1.0,
        };
        pair * follow_up * if self.target_request.is_some() { 0.5 } else { 1.0 }
    }

    /// Whether it has a fault whose only purpose is to pause the operation half way.
    fn is_paused(&self) -> bool {
        self.has(Fault::Request(RequestFault::Stall)) || self.has(Fault::NewPodsCrash)
    }
}
