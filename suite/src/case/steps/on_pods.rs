//! `onPods`: faults at the node.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::case::plan::{NoPlan, Plan, Planner};
use crate::case::{Action, Effects, Targets};

/// A fault at the node.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OnPods {
    /// `all`; `new`, for members that are yet to come; or a group, for one of its pods.
    pub of: String,
    /// Which pod of that group.
    #[serde(default)]
    pub which: Which,
    /// What happens.
    #[serde(rename = "do")]
    pub fault: PodFault,
}

/// One pod of a group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Which {
    /// One that takes writes, where the `leaders` probe tells; otherwise the first.
    #[default]
    Leader,
    /// The last by name, which a StatefulSet removes first.
    Last,
}

/// What a node does to a pod, until `heal`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum PodFault {
    /// It runs, and is not ready.
    Unready,
    /// Its containers are killed, and exit whenever they are started; so do those of a new pod of its name.
    Crash,
    /// Once deleted or given a new image, it runs on for two seconds.
    StopSlowly,
    /// Its node is lost: the pods there are killed, connections to them time out, and their objects stay even if deleted.
    Vanish,
}

/// What the planner and the runner need to know of a pod fault.
pub struct PodFaultTraits {
    /// The pod stops serving.
    pub takes_down: bool,
    /// Its status shows that at once.
    pub shows_at_once: bool,
    /// A new pod of the same name has the fault too.
    pub follows_name: bool,
    /// Nothing can settle until `heal`.
    pub blocks: bool,
}

impl PodFault {
    pub fn traits(self) -> PodFaultTraits {
        let down = PodFaultTraits { takes_down: true, shows_at_once: true, follows_name: false, blocks: false };
        match self {
            Self::Unready => down,
            Self::Crash => PodFaultTraits { follows_name: true, ..down },
            Self::StopSlowly => PodFaultTraits { takes_down: false, shows_at_once: false, ..down },
            Self::Vanish => PodFaultTraits { shows_at_once: false, blocks: true, ..down },
        }
    }
}

/// The pods that a fault at the node strikes.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PodTargets {
    One(GroupPod),
    All,
    /// Those of a name that no pod has yet.
    New,
}

/// One member: a group's last pod, or else its leader or its first.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct GroupPod {
    pub group: usize,
    pub last: bool,
}

pub(super) fn effects(pods: PodTargets, fault: PodFault) -> Effects {
    let loses_node = fault == PodFault::Vanish && !matches!(pods, PodTargets::New);
    let targets = match pods {
        PodTargets::One(pod) if loses_node => Targets::NodeOf(pod),
        PodTargets::One(pod) => Targets::Pod(pod),
        PodTargets::All => Targets::AllPods,
        PodTargets::New => Targets::None,
    };
    let down = fault.traits().takes_down && !matches!(pods, PodTargets::New);
    let needs_resource = matches!(pods, PodTargets::One(_));
    Effects {
        targets,
        needs_resource,
        needs_node: !loses_node,
        needs_local_node: fault == PodFault::Unready || (fault == PodFault::Vanish && !loses_node),
        needs_workers: loses_node,
        tests_availability: loses_node && needs_resource,
        takes_members_down: down,
        keeps_them_down: down,
        ..Effects::of("onPods")
    }
}

impl OnPods {
    pub fn new(of: &str, fault: PodFault) -> Self {
        Self { of: of.to_owned(), which: Which::default(), fault }
    }

    pub(super) fn plan(&self, planner: &mut Planner<'_>) -> Plan {
        let (pod_targets, pods) = match self.of.as_str() {
            "all" => (PodTargets::All, "every pod".into()),
            "new" => (PodTargets::New, "every new member".into()),
            group => GroupPod::choose(planner, group, self.which == Which::Last)
                .map(|(pod, words)| (PodTargets::One(pod), words))?,
        };
        let title = match self.fault {
            PodFault::Unready => format!("keep {pods} unready"),
            PodFault::Crash => format!("crash {pods}, and keep it down"),
            PodFault::StopSlowly => format!("make {pods} slow to stop"),
            PodFault::Vanish => format!("lose the node of {pods}"),
        };
        planner.in_force.blocked |= self.fault.traits().blocks;
        planner.in_force.pods_down |= effects(pod_targets, self.fault).keeps_them_down;
        Ok((title, Action::OnPods { pod_targets, fault: self.fault }))
    }
}

impl GroupPod {
    /// A pod of the group that `word` stands for, and what a title calls it.
    pub(super) fn choose(planner: &Planner<'_>, word: &str, last: bool) -> Result<(Self, String), NoPlan> {
        let (group, name) = planner.one(word)?;
        Ok((Self { group, last }, format!("{} pod of group {name}", if last { "the last" } else { "a" })))
    }
}
