//! `partition`: a member loses part of the network.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::case::plan::{NoPlan, Plan, Planner};
use crate::case::{Action, Effects, GroupPod, Targets, Which};
use crate::input::{Duration, Error};

/// Cuts one member off, until `heal`.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Partition {
    /// A group, for one of its pods.
    pub of: String,
    /// Which pod of that group.
    #[serde(default)]
    pub which: Which,
    /// Whom it loses. Default: all three.
    #[serde(default = "Party::all")]
    pub from: Vec<Party>,
    /// Which packets are dropped.
    #[serde(default)]
    pub direction: Direction,
    /// How long to wait before the next step.
    #[serde(default, rename = "for")]
    pub wait: Duration,
}

/// The other side of a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum Party {
    /// The other members.
    #[strum(to_string = "its peers")]
    Peers,
    /// The operator.
    #[strum(to_string = "the operator")]
    Operator,
    /// The API server. The member's whole node is then cut off, and turns NotReady.
    #[strum(to_string = "the API server")]
    ApiServer,
}

/// As the member sees it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// All of them.
    #[default]
    Both,
    /// Those that are sent to it.
    Inbound,
    /// Those that it sends.
    Outbound,
}

/// A partition, as it is planned for a profile.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct PlannedPartition {
    pub pod: GroupPod,
    pub from: Vec<Party>,
    pub direction: Direction,
    pub wait: Duration,
}

impl Party {
    pub fn all() -> Vec<Self> {
        vec![Self::Peers, Self::Operator, Self::ApiServer]
    }
}

impl PlannedPartition {
    pub fn has(&self, party: Party) -> bool {
        self.from.contains(&party)
    }

    pub(super) fn effects(&self) -> Effects {
        let down = self.has(Party::Peers) || self.has(Party::ApiServer);
        Effects {
            targets: if self.has(Party::ApiServer) { Targets::NodeOf(self.pod) } else { Targets::Pod(self.pod) },
            cause: &["partition"],
            needs_resource: true,
            needs_workers: true,
            tests_availability: true,
            takes_members_down: down,
            keeps_them_down: down,
            hinders_operator: self.has(Party::Operator),
            ..Effects::of("partition")
        }
    }
}

impl Partition {
    /// From everybody, in both directions.
    pub fn new(of: &str) -> Self {
        let (which, direction, wait) = Default::default();
        Self { of: of.to_owned(), which, from: Party::all(), direction, wait }
    }

    pub(super) fn plan(&self, planner: &mut Planner<'_>) -> Plan {
        if self.from.is_empty() {
            Err(Error::new("it is cut off from nobody").cure("list some of `peers`, `operator` and `api-server`"))?;
        }
        let (pod, words) = GroupPod::choose(planner, &self.of, self.which == Which::Last)?;
        let planned = PlannedPartition { pod, from: self.from.clone(), direction: self.direction, wait: self.wait };
        let probes = &planner.profile.spec.probes;
        let mut commands =
            [&probes.leaders, &probes.write].into_iter().flatten().flat_map(|it| it.command.iter().flatten());
        if planned.has(Party::Operator) && commands.any(|word| word.source().contains("pod.ip")) {
            let why =
                "a probe that dials the pod from this machine would be cut off too; to run it, use `exec` or `http`";
            return Err(NoPlan::Skip(why.into()));
        }
        planner.in_force.blocked = true;
        let from: Vec<_> = self.from.iter().map(Party::to_string).collect();
        let direction = match self.direction {
            Direction::Both => "",
            Direction::Inbound => ", in what it receives",
            Direction::Outbound => ", in what it sends",
        };
        let wait = if self.wait.0.is_zero() { String::new() } else { format!(", and wait for {}", self.wait) };
        Ok((format!("cut {words} off from {}{direction}{wait}", from.join(" and ")), Action::Partition(planned)))
    }
}
