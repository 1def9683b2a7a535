//! Which StatefulSets a group should have, and how large each should be.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Planner, Target};
use crate::action::Action;
use crate::defect::Defect;
use crate::objects::digest;
use crate::resource::Rollout;
use crate::world::{Group, Owner, Pod, Set};

impl<'a> Planner<'a> {
    /// Takes every pod away. No claim is retired, so the members return as they were.
    pub(super) fn stop(&mut self) {
        for set in self.world.sets.iter().filter(|set| set.replicas > 0 && set.owner != Owner::Other) {
            self.act(Action::ResizeSet { set: set.id.clone(), from: set.replicas, to: 0 });
        }
        self.wait("the members are stopping".into());
    }

    /// Gives each set of the group a target, and its leaders their slots.
    pub(super) fn plan_group(&mut self, group: Group) {
        let world = self.world;
        let wanted = world.wanted(group).unwrap_or(0);
        let mut sets: Vec<&Set> = world.sets.iter().filter(|set| set.group == group).collect();
        if self.defect == Defect::ExistsMeansDone {
            sets.retain(|set| set.owner == Owner::Us);
        }
        // The survivor is the set that stays: the one with the current template, or failing that the healthiest.
        sets.sort_by_key(|set| (set.template != world.template, Reverse(self.serving(set)), &set.id.name));

        let lost = self.lost_sets(group, &sets);
        let first = sets.first().map(|set| set.id.name.as_str()).or(lost.keys().next().copied());
        let mut main_set = first.map_or_else(|| format!("{}-{group}", world.name), str::to_owned);

        if let Some(set) = sets.iter().find(|set| set.terminating || set.owner == Owner::Other) {
            self.wait(format!("StatefulSet {} is being deleted or has another owner", set.id));
        } else if sets.is_empty() || !lost.is_empty() {
            if sets.is_empty() && world.wanted(group).is_some() {
                self.create(group, &main_set, wanted.max(lost.get(main_set.as_str()).copied().unwrap_or(0)));
            }
            for (name, size) in lost.iter().filter(|(name, _)| **name != main_set || world.wanted(group).is_none()) {
                self.create(group, name, *size);
            }
            self.targets.extend(sets.iter().map(|set| Target { set, size: set.replicas }));
        } else if world.wanted(group).is_none() {
            sets.iter().for_each(|set| self.supersede(set, true));
        } else if let Some(successor) = self.converge(sets[0], &sets[1..], wanted) {
            main_set = successor;
        }

        for set in sets.iter().filter(|set| !set.terminating && set.owner != Owner::Other) {
            if set.owner == Owner::Nobody {
                self.act(Action::AdoptSet(set.id.clone()));
            }
            // Its digest is current, so somebody has edited it.
            if set.has_other_image && set.template == world.template && self.defect != Defect::IgnoresImage {
                self.act(Action::UpdateSet { set: set.id.clone(), group });
            }
        }
        if group.leads() {
            self.leader_slots.extend((0..wanted).map(|ordinal| (main_set.clone(), ordinal)));
        }
        for ordinal in 0..wanted {
            self.await_member(&main_set, ordinal);
        }
    }

    /// Sets that someone else deleted, with the size that covers their claims. Those may hold keys, so such a set
    /// comes back even if only to be drained, or to take away a pod that it left behind.
    fn lost_sets(&self, group: Group, sets: &[&Set]) -> BTreeMap<&'a str, u32> {
        let orphans = self.world.pods.iter().filter(|pod| pod.group == group && !pod.controlled && !pod.terminating);
        let mut lost: BTreeMap<_, _> = orphans.map(|pod| (pod.set.as_str(), 0)).collect();
        for claim in self.world.claims.iter().filter(|claim| claim.group == group) {
            if claim.retired.is_none() && !claim.unusable() {
                let size = lost.entry(claim.set.as_str()).or_insert(0);
                *size = claim.ordinal.saturating_add(1).max(*size);
            }
        }
        lost.retain(|name, _| sets.iter().all(|set| set.id.name != *name));
        lost
    }

    /// Moves a group to one set with the wanted size and template. Returns the name of a successor that it starts.
    fn converge(&mut self, survivor: &'a Set, others: &[&'a Set], wanted: u32) -> Option<String> {
        let world = self.world;
        let outdated = survivor.template != world.template;
        if outdated && world.spec.rollout == Rollout::Recreate && wanted > 0 && !self.is_empty(survivor) {
            self.targets.push(Target { set: survivor, size: survivor.replicas });
            self.wait(format!("StatefulSet {} is to be replaced", survivor.id));
            // A third set would break the bound of twice the size, so an interrupted rollout is cleared up first.
            others.iter().for_each(|set| self.supersede(set, true));
            // The old UID makes the name new, even when the template returns to an earlier one.
            let suffix = digest(&format!("{} {}", world.template, survivor.id.uid));
            let name = format!("{}-{}-{}", world.name, survivor.group, &suffix[..6]);
            return others.is_empty().then(|| {
                self.create(survivor.group, &name, wanted);
                name
            });
        }
        self.targets.push(Target { set: survivor, size: wanted });
        if outdated && self.is_empty(survivor) {
            self.act(Action::UpdateSet { set: survivor.id.clone(), group: survivor.group });
        } else if outdated {
            self.wait(format!("StatefulSet {} has an old template", survivor.id));
        }
        let complete =
            (0..wanted).all(|ordinal| world.pod(&survivor.id.name, ordinal).and_then(Pod::serving).is_some());
        others.iter().for_each(|set| self.supersede(set, complete));
        None
    }

    /// Holds a set that is on its way out, drains it once that is allowed, and deletes it when empty.
    fn supersede(&mut self, set: &'a Set, drain: bool) {
        self.wait(format!("StatefulSet {} is to be drained", set.id));
        if self.is_empty(set) {
            return self.act(Action::DeleteSet(set.id.clone()));
        }
        let size = match self.defect {
            _ if !drain => set.replicas,
            Defect::DrainByStatus => self.one_less_than_counted(set),
            _ => 0,
        };
        self.targets.push(Target { set, size });
    }

    /// The defect `drain-by-status`: `x-1` also matches `x-10`, so eleven members count as twelve.
    fn one_less_than_counted(&self, set: &Set) -> u32 {
        if !self.is_settled(set) {
            return set.replicas;
        }
        let pods = || self.world.pods_of(&set.id.name);
        let matches = pods().flat_map(|pod| pods().filter(|member| member.id.name.starts_with(&pod.id.name)));
        // The real bug has no ceiling. This one spares the machine that demonstrates it.
        let ceiling = set.replicas.max(2 * self.world.wanted(set.group).unwrap_or(0));
        (matches.count() as u32).saturating_sub(1).min(ceiling)
    }

    fn create(&mut self, group: Group, name: &str, replicas: u32) {
        let world = self.world;
        let exists = world.sets.iter().any(|set| set.id.name == name);
        if !exists && world.pods_of(name).any(|pod| pod.controlled) {
            return self.wait(format!("pods of the deleted StatefulSet {name} are still there"));
        }
        // The new set would start to roll the pods that it adopts.
        let rolls = world.pods_of(name).any(|pod| pod.template != world.template);
        let busy = world.sets.iter().any(|set| !self.is_settled(set))
            || self.plan.actions.iter().any(|action| matches!(action, Action::CreateSet { .. }));
        if !exists && rolls && busy {
            return self.wait(format!("StatefulSet {name} returns once the others are at rest"));
        }
        if self.growth_limit(name, 0, replicas) < replicas {
            return;
        }
        let (mut name, mut group) = (name.to_owned(), group);
        if self.defect == Defect::CountAsIndex && group.leads() && world.sets.iter().all(|set| set.group != group) {
            let planned = self.plan.actions.iter().filter(|action| matches!(action, Action::CreateSet { .. }));
            group = Group::Leader(world.sets.iter().filter(|set| set.group.leads()).count() + planned.count());
            name = format!("{}-{group}", world.name);
        }

        let spare = world.sets.iter().any(|set| set.group == group && set.template == world.template);
        self.act(Action::CreateSet { name, group, replicas, spare, may_exist: self.defect == Defect::ExistsMeansDone });
    }

    /// Starts the rolling update of one set when all are at rest, so that one member is down at a time.
    pub(super) fn roll(&mut self) {
        let world = self.world;
        if world.spec.rollout != Rollout::Rolling {
            return;
        }
        let looks_settled = |set: &Set| match self.defect {
            Defect::TerminatingIsUp => {
                world.pods_of(&set.id.name).filter(|pod| pod.ready).count() == set.replicas as usize
            }
            Defect::RollsPastStuck if world.pods_of(&set.id.name).any(|pod| pod.stuck) => true,
            _ => self.is_settled(set),
        };
        let mut all_settled =
            self.targets.iter().all(|Target { set, size }| set.replicas == *size && looks_settled(set))
                && world.pods.iter().all(|pod| self.targets.iter().any(|target| target.set.id.name == pod.set))
                && world.claims.iter().all(|claim| claim.deputy_of.is_none() || claim.retired.is_some());
        for Target { set, .. } in self.targets.clone() {
            let alone = world.sets.iter().filter(|other| other.group == set.group).count() == 1;
            // A stuck pod will not come to rest, and the new template may fix it.
            let stuck = world.pods_of(&set.id.name).any(|pod| pod.stuck);
            let superseded = world.wanted(set.group).is_none() || !alone;
            if set.template != world.template && !self.is_empty(set) && (stuck || all_settled && !superseded) {
                self.act(Action::UpdateSet { set: set.id.clone(), group: set.group });
                all_settled &= self.defect == Defect::RollsAllAtOnce;
            }
        }
    }

    fn serving(&self, set: &Set) -> usize {
        self.world.pods_of(&set.id.name).filter_map(Pod::serving).count()
    }

    fn is_empty(&self, set: &Set) -> bool {
        set.observed && set.replicas == 0 && self.world.pods_of(&set.id.name).next().is_none()
    }

    /// It has just the pods that its own spec asks for, and they all serve.
    fn is_settled(&self, set: &Set) -> bool {
        let good = |pod: &Pod| pod.ordinal < set.replicas && pod.template == set.template && pod.serving().is_some();
        set.observed && self.serving(set) == set.replicas as usize && self.world.pods_of(&set.id.name).all(good)
    }
}
