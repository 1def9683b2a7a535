//! Every decision of the operator, as a pure function of the [`World`].
//!
//! [`sets`] gives each StatefulSet a target size, [`members`] moves it there without losing a key, [`roles`] says
//! who leads and who follows, [`claims`] applies the volume policies, and [`shared`] keeps the other children.

mod claims;
mod members;
mod roles;
mod sets;
mod shared;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use crate::action::Action;
use crate::defect::Defect;
use crate::world::{Owner, Pod, Set, World};

#[derive(Debug, Default)]
pub struct Plan {
    /// In order of [`Action::stage`].
    pub actions: Vec<Action>,
    /// What stands between the world and the spec, for the status.
    pub waiting: Vec<String>,
    /// Decisions to do nothing, for the log.
    pub remarks: Vec<String>,
    /// Something is awaited from Valkey, which sends no events.
    pub poll: bool,
    /// The spec is fully reached.
    pub ready: bool,
}

pub fn plan(world: &World, defect: Defect) -> Plan {
    let mut planner = Planner { world, defect, plan: Plan::default(), targets: Vec::new(), leader_slots: Vec::new() };
    planner.decide();
    let mut plan = planner.plan;
    plan.actions.sort_by_key(Action::stage);
    let is_minor = |action: &Action| {
        matches!(action, Action::AdoptSet(_) | Action::ApplyBudget { .. } | Action::CreateSet { may_exist: true, .. })
    };
    plan.ready = plan.waiting.is_empty() && plan.actions.iter().all(is_minor);
    if defect == Defect::ReadyBetweenRestarts {
        let wanted: u32 = world.groups().filter_map(|group| world.wanted(group)).sum();
        let at_work = |pod: &&Pod| pod.serving().is_some_and(|server| server.leads() || server.in_sync);
        plan.ready |= world.pods.iter().filter(at_work).count() == wanted as usize;
    }
    plan
}

struct Planner<'a> {
    world: &'a World,
    defect: Defect,
    plan: Plan,
    targets: Vec<Target<'a>>,
    /// The set and ordinal of every leader that the spec asks for, whether or not it is up.
    leader_slots: Vec<(String, u32)>,
}

/// The size that a set should move towards. Members from that ordinal on are departing.
#[derive(Clone, Copy)]
struct Target<'a> {
    set: &'a Set,
    size: u32,
}

impl Planner<'_> {
    fn decide(&mut self) {
        let world = self.world;
        match world.secret {
            None => self.act(Action::CreateSecret),
            Some(Owner::Other) => return self.wait("the password Secret has another owner".into()),
            Some(Owner::Us | Owner::Nobody) => {}
        }
        self.plan_shared();
        if world.spec.stopped {
            return self.stop();
        }
        let existing = world.sets.iter().map(|set| set.group).chain(world.claims.iter().map(|claim| claim.group));
        for group in world.groups().chain(existing).collect::<BTreeSet<_>>() {
            self.plan_group(group);
        }
        self.roll();
        for target in self.targets.clone() {
            self.keep_members(target);
            self.resize(target);
        }
        self.apply_volume_policies();
    }

    fn act(&mut self, action: Action) {
        self.plan.actions.push(action);
    }

    fn wait(&mut self, reason: String) {
        self.plan.waiting.push(reason);
    }

    fn poll(&mut self, reason: String) {
        self.plan.poll = true;
        self.wait(reason);
    }
}
