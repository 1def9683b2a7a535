//! An episode: one thing that a user does, what goes wrong meanwhile, and what the user does before it has settled.

use fastrand::Rng;

use crate::case::{RequestFault, Verb};

/// What a user does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deed {
    Nothing,
    Grow,
    /// Grows a group past the others.
    Outgrow,
    Shrink,
    /// Resizes a group and changes the template, in one edit.
    Reshape,
    Template,
    BrokenTemplate,
    Metadata,
    Storage,
    Stop,
    DeleteWorkload,
    Orphan,
    DeletePod,
    DeletePods,
    DeleteVolume,
    DeleteChildren,
    /// Deletes the resource, and creates it again.
    Recreate,
}

/// What makes a deed harder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hazard {
    /// The group has more than ten members, so that the order of their names is not that of their numbers.
    Crowd,
    Crash,
    Unready,
    Vanish,
    SlowStop,
    /// New members do not start.
    Stillborn,
    Disowned,
    BrokenNeighbour,
    /// The operator is stopped.
    Away,
    /// Afterwards it restarts onto the view from before.
    Stale,
    /// A write meets this.
    Request(RequestFault),
    FailedRead,
    Delay,
    Cut,
}

/// What follows a deed at an observed event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sequel {
    Undo,
    Then(Deed),
}

#[derive(Clone, Debug)]
pub struct Episode {
    pub deed: Deed,
    pub hazards: Vec<Hazard>,
    pub sequel: Option<Sequel>,
    /// The value of the promise that bears on the deed, unless it is the profile's own.
    pub promise: Option<String>,
    /// The request that a fault is meant for.
    pub aim: Option<(Verb, String)>,
}

/// One of `choices`, each as likely as its weight says.
pub fn weighted<T: Copy>(random: &mut Rng, choices: impl IntoIterator<Item = (T, usize)>) -> Option<T> {
    random.choice(choices.into_iter().flat_map(|(choice, weight)| vec![choice; weight]).collect::<Vec<_>>())
}

impl Deed {
    const WEIGHTS: [(Self, usize); 17] = [
        (Self::Nothing, 5),
        (Self::Grow, 5),
        (Self::Outgrow, 2),
        (Self::Shrink, 6),
        (Self::Reshape, 1),
        (Self::Template, 3),
        (Self::BrokenTemplate, 1),
        (Self::Metadata, 1),
        (Self::Storage, 3),
        (Self::Stop, 1),
        (Self::DeleteWorkload, 2),
        (Self::Orphan, 1),
        (Self::DeletePod, 1),
        (Self::DeletePods, 1),
        (Self::DeleteVolume, 1),
        (Self::DeleteChildren, 1),
        (Self::Recreate, 4),
    ];

    /// The key of `options` that bears on it.
    pub fn policy(self) -> Option<&'static str> {
        match self {
            Self::Shrink => Some("volumesOnScaleDown"),
            Self::Reshape | Self::Template | Self::BrokenTemplate => Some("rollout"),
            Self::Recreate => Some("volumesOnDelete"),
            _ => None,
        }
    }

    pub fn resizes(self) -> bool {
        matches!(self, Self::Grow | Self::Outgrow | Self::Shrink)
    }

    /// Whether another deed can begin in its middle.
    fn has_middle(self) -> bool {
        self.resizes() || matches!(self, Self::Template | Self::Storage | Self::DeleteWorkload | Self::Orphan)
    }

    /// Whether it is one step, with nothing to wind up but the resource's deletion.
    fn can_follow(self) -> bool {
        !matches!(self, Self::Nothing | Self::BrokenTemplate | Self::Stop | Self::DeleteVolume | Self::Outgrow)
    }
}

impl Hazard {
    const WEIGHTS: [(Self, usize); 19] = [
        (Self::Crowd, 4),
        (Self::Crash, 4),
        (Self::Unready, 1),
        (Self::Vanish, 2),
        (Self::SlowStop, 4),
        (Self::Stillborn, 5),
        (Self::Disowned, 3),
        (Self::BrokenNeighbour, 2),
        (Self::Away, 3),
        (Self::Stale, 4),
        (Self::Request(RequestFault::Kill), 3),
        (Self::Request(RequestFault::Stall), 4),
        (Self::Request(RequestFault::Error), 1),
        (Self::Request(RequestFault::Conflict), 1),
        (Self::Request(RequestFault::NoAnswer), 1),
        (Self::Request(RequestFault::Throttle), 1),
        (Self::FailedRead, 2),
        (Self::Delay, 3),
        (Self::Cut, 1),
    ];

    /// Whether the deed can meet it.
    fn suits(self, deed: Deed) -> bool {
        use Deed::*;
        match self {
            Self::Crowd => deed == Template,
            Self::Crash | Self::Unready | Self::Vanish => !matches!(deed, DeleteVolume | BrokenTemplate | Outgrow),
            Self::SlowStop => matches!(deed, Shrink | Template | Stop | DeleteWorkload | DeletePods | Recreate),
            Self::Stillborn => deed == Grow,
            Self::Disowned => matches!(deed, Grow | Shrink | Template | Stop),
            Self::BrokenNeighbour => matches!(deed, Grow | Shrink | DeleteWorkload),
            Self::Away => !matches!(deed, BrokenTemplate | Outgrow),
            Self::Stale => matches!(deed, Grow | Metadata | Storage | Stop | Recreate),
            Self::Request(RequestFault::Stall) => matches!(deed, Grow | Shrink | Template | Storage),
            Self::Request(_) | Self::FailedRead | Self::Delay | Self::Cut => {
                !matches!(deed, Nothing | BrokenTemplate | DeletePod | Outgrow)
            }
        }
    }

    pub fn is_at_the_node(self) -> bool {
        matches!(self, Self::Crash | Self::Unready | Self::Vanish | Self::SlowStop | Self::Stillborn)
    }

    fn is_in_the_proxy(self) -> bool {
        matches!(self, Self::Away | Self::Stale | Self::Request(_) | Self::FailedRead | Self::Delay | Self::Cut)
    }

    /// Whether the operator may be unable to get on until it ends.
    pub fn hinders(self) -> bool {
        matches!(self, Self::Crash | Self::Unready | Self::Vanish | Self::Cut)
    }
}

impl Episode {
    /// One by chance alone, with no promise and no aim.
    pub fn draw(random: &mut Rng) -> Self {
        let deed = weighted(random, Deed::WEIGHTS).unwrap_or(Deed::Nothing);
        let mut hazards: Vec<Hazard> = Vec::new();
        for _ in 0..weighted(random, [(0, 5), (1, 14), (2, 1)]).unwrap_or(0) {
            // A fault that lies in wait for a pod would end, unmet, with one that holds the operator up.
            let holds_up = |second| matches!(second, Hazard::Cut | Hazard::Request(RequestFault::Stall));
            let joins = |first: &Hazard, second: Hazard| {
                first.is_at_the_node() && second.is_in_the_proxy() && (first.hinders() || !holds_up(second))
            };
            let fits = |it: &(Hazard, usize)| it.0.suits(deed) && hazards.iter().all(|first| joins(first, it.0));
            let drawn = weighted(random, Hazard::WEIGHTS.into_iter().filter(fits));
            hazards.extend(drawn);
        }
        let mut episode = Self { deed, hazards, sequel: None, promise: None, aim: None };
        let follows = episode.pauses() || random.u8(..10) < if episode.hazards.is_empty() { 5 } else { 1 };
        episode.sequel = match deed.resizes() && random.u8(..3) > 0 {
            _ if !follows || !deed.has_middle() || episode.has(Hazard::Stale) => None,
            true => Some(Sequel::Undo),
            false => weighted(random, Deed::WEIGHTS.into_iter().filter(|(it, _)| it.can_follow())).map(Sequel::Then),
        };
        episode
    }

    pub fn has(&self, hazard: Hazard) -> bool {
        self.hazards.contains(&hazard)
    }

    /// What it shares with the episodes that differ from it only in details.
    pub fn kind(&self) -> String {
        let undone = self.sequel.map(|sequel| sequel == Sequel::Undo);
        let aim = self.aim.iter().map(|(verb, resource)| format!(" {verb} {resource}")).collect::<String>();
        format!("{:?} {:?} {undone:?} {:?}{aim}", self.deed, self.hazards.first(), self.promise)
    }

    /// How much its kind deserves to be tried, before anything is known of the operator.
    pub fn weight(&self) -> f64 {
        fn of<T: PartialEq>(weights: &[(T, usize)], it: &T) -> f64 {
            weights.iter().find(|(other, _)| other == it).map_or(0.0, |(_, weight)| *weight as f64)
        }
        let deed = of(&Deed::WEIGHTS, &self.deed);
        // Even the rarest deed is tried by itself before most are under a hazard.
        let pair = self.hazards.first().map_or(12.0 + 6.0 * deed, |hazard| deed * of(&Hazard::WEIGHTS, hazard));
        let sequel = match self.sequel {
            Some(Sequel::Undo) if self.hazards.is_empty() || self.pauses() => 1.0,
            Some(_) if self.hazards.is_empty() || self.pauses() => 0.5,
            Some(_) => 0.2,
            None => 1.0,
        };
        pair * sequel * if self.aim.is_some() { 0.5 } else { 1.0 }
    }

    /// Whether a hazard holds the deed in its middle, which is all that it is for.
    fn pauses(&self) -> bool {
        self.has(Hazard::Request(RequestFault::Stall)) || self.has(Hazard::Stillborn)
    }
}
