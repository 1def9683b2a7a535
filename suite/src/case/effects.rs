//! What a step needs, and what it means for the wanted state. Code outside a step's own file asks this, and not which
//! step it is.

use super::GroupPod;
use crate::profile::Drift;

/// The facts about one planned step. Most are false for most steps.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effects {
    /// The key that a case file uses for the step.
    pub word: &'static str,
    pub targets: Targets,
    /// What a search calls it among the causes of a finding, unless it only waits or ends a fault. `search.json`
    /// stores these words, so they never change.
    pub cause: &'static [&'static str],

    /// It makes no sense while the resource is deleted.
    pub needs_resource: bool,
    /// It waits for something that only a running operator brings about.
    pub needs_operator: bool,
    pub needs_proxy: bool,
    /// It injects a fault into pods, at their node.
    pub needs_node: bool,
    /// Only the local node can.
    pub needs_local_node: bool,
    /// It acts on whole nodes or on the network, and so needs a cluster with workers to itself.
    pub needs_workers: bool,
    /// It needs a storage class that allows expansion.
    pub needs_expansion: bool,
    /// What follows is judged on children of every kind, so their watches must be synced too.
    pub judges_children: bool,

    /// The resource is settled when it ends.
    pub settles: bool,
    /// It changes no object: it waits, asserts, or talks to the application.
    pub only_observes: bool,
    pub lifecycle: Option<Lifecycle>,
    /// It takes members down: those of its group if it has one, and otherwise any.
    pub takes_members_down: bool,
    /// Its targets then stay down, until a step `heals`.
    pub keeps_them_down: bool,
    pub heals: bool,
    /// Until a step `heals`, the operator may not see the pods as they are, or be unable to write its status.
    pub hinders_operator: bool,
    /// It gives the operator no reason to replace a pod.
    pub spares_pods: bool,
    /// It is the case's own patch or command, so we cannot know what it asks of the operator.
    pub opaque: bool,
    /// It gives single fields values whose effect is judged.
    pub sets_fields: bool,
    pub acts_on_neighbour: bool,
    /// An application with several members should take writes through it.
    pub tests_availability: bool,
}

/// What a step does to the resource as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifecycle {
    Create,
    Delete,
    Recreate,
}

/// The objects that a step acts on. They are chosen when it begins. A group is given by its position.
#[derive(Clone, Copy, Debug, Default)]
pub enum Targets {
    #[default]
    None,
    /// The group's first workload that has pods.
    Workload(usize),
    /// The same, and it must have an owner.
    OwnedWorkload(usize),
    /// That workload, or all pods of a group that has none.
    WorkloadOrPods(usize),
    /// The group's pod that a fault keeps down, or else its first.
    FirstPod(usize),
    Pod(GroupPod),
    /// That pod's PVCs, and then the pod.
    PodWithClaims(GroupPod),
    /// That pod, and then the other members on its node.
    NodeOf(GroupPod),
    /// More than half of the members.
    MostPods,
    AllPods,
    Children,
    /// The Secrets among them, which may be none.
    Secrets,
    /// The children that can be edited in this way, which may be none.
    Drifting(Drift),
    Resource,
    /// The PVCs that outlived the resource.
    OldClaims,
}

impl Effects {
    pub fn of(word: &'static str) -> Self {
        Self { word, ..Self::default() }
    }

    /// The one group that the step acts on.
    pub fn group(&self) -> Option<usize> {
        use Targets::*;
        match self.targets {
            Workload(group) | OwnedWorkload(group) | WorkloadOrPods(group) | FirstPod(group) => Some(group),
            Pod(pod) | PodWithClaims(pod) => Some(pod.group),
            None | NodeOf(_) | MostPods | AllPods | Children | Secrets | Drifting(_) | Resource | OldClaims => {
                Option::None
            }
        }
    }
}
