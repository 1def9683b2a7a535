//! How members join, stay and leave.

use super::{Planner, Target};
use crate::action::Action;
use crate::defect::Defect;
use crate::world::{Claim, Pod, Server, Set};

impl<'a> Planner<'a> {
    /// Waits for a member that the spec asks for.
    pub(super) fn await_member(&mut self, set: &str, ordinal: u32) {
        let world = self.world;
        let name = format!("{set}-{ordinal}");
        match world.pod(set, ordinal) {
            None if self.targets.iter().any(|target| target.set.id.name == set) => {
                self.wait(format!("{name} does not exist yet"));
            }
            None => self.wait("pods are being created".into()),
            Some(pod) if pod.terminating || !pod.ready => self.wait(format!("{name} is not ready")),
            Some(pod) if pod.template != world.template => self.wait(format!("{name} has an old template")),
            Some(pod) if pod.server.is_none() => {
                let wiped = world.claim(set, ordinal).filter(|_| self.defect == Defect::WipesUnreachable && !pod.dead);
                wiped.into_iter().for_each(|claim| self.act(Action::DeleteClaim(claim.id.clone())));
                self.poll(format!("{name} does not answer"));
            }
            Some(_) if world.claim(set, ordinal).is_none_or(|claim| claim.unusable()) => {
                self.wait(format!("{name} is losing its claim"));
            }
            Some(_) => {}
        }
    }

    /// Puts every staying member in its role, which also undoes a departure that was called off.
    pub(super) fn keep_members(&mut self, Target { set, size }: Target<'a>) {
        let world = self.world;
        let staying = size.min(set.replicas);
        for claim in world.claims_of(&set.id.name).filter(|claim| claim.ordinal < staying) {
            if claim.retired.is_some() && !claim.unusable() {
                self.act(Action::ReinstateClaim(claim.id.clone()));
            }
        }
        for pod in world.pods_of(&set.id.name) {
            if pod.ordinal >= set.replicas {
                self.wait(format!("{} is still there", pod.id));
            }
            let claim = world.claim(&pod.set, pod.ordinal).filter(|claim| !claim.unusable() && pod.ordinal < staying);
            match pod.server.as_ref().zip(claim) {
                Some((leader, _)) if set.group.leads() && leader.fenced && self.defect == Defect::NeverUnfences => {}
                Some((leader, claim)) if set.group.leads() => self.lead(leader, claim),
                Some((follower, claim)) => self.follow(follower, claim),
                None => {}
            }
        }
    }

    /// Grows a set as far as its claims allow, or shrinks it as far as its members have left.
    pub(super) fn resize(&mut self, Target { set, size }: Target<'a>) {
        let (world, late) = (self.world, self.defect == Defect::RetiresAfterShrink);
        if self.defect == Defect::SizeWaitsForTemplate && set.template != world.template && set.replicas > 0 {
            return;
        }
        // A member that was stopped, and is no longer wanted, returns in order to leave.
        let unreleased =
            world.claims_of(&set.id.name).filter(|claim| claim.retired.is_none() && !claim.unusable() && !late);
        let stopped = unreleased.map(|claim| claim.ordinal.saturating_add(1)).max().filter(|end| *end > set.replicas);
        let size = size.max(stopped.unwrap_or(0));
        let mut to = self.growth_limit(&set.id.name, set.replicas, size);
        for ordinal in size..set.replicas {
            // A StatefulSet shrinks from the top, so a member that cannot go yet holds back those below it.
            if !self.release(set, ordinal) {
                to = ordinal + 1;
            }
        }
        for claim in world.claims_of(&set.id.name) {
            if (to..set.replicas).contains(&claim.ordinal) && claim.retired.is_none() {
                self.act(Action::RetireClaim { claim: claim.id.clone(), late });
            }
            if self.defect == Defect::ClaimsFirst && claim.ordinal >= size && !claim.terminating {
                self.act(Action::DeleteClaim(claim.id.clone()));
            }
        }
        if to != set.replicas {
            self.act(Action::ResizeSet { set: set.id.clone(), from: set.replicas, to });
        } else if !set.observed {
            self.wait(format!("Kubernetes has not yet seen StatefulSet {}", set.id));
        }
    }

    /// Takes the next step of a member's departure. True once its pod may go.
    fn release(&mut self, set: &Set, ordinal: u32) -> bool {
        let (pod, claim) = (self.world.pod(&set.id.name, ordinal), self.world.claim(&set.id.name, ordinal));
        let server = pod.and_then(|pod| pod.server.as_ref());
        let released = match (server, claim) {
            _ if self.defect == Defect::ShrinksBeforeDrain => true,
            (Some(server), Some(claim @ Claim { deputy_of: Some(leader), .. })) => {
                self.stand_in(server, claim, leader);
                return false;
            }
            (Some(server), Some(claim)) if claim.served => return self.drain(server, claim),
            (Some(server), _) => {
                if !set.group.leads() && !server.is_isolated() {
                    self.act(Action::Fence(server.address.clone()));
                }
                true
            }
            // A claim that is about to be made would miss being retired.
            (None, None) => set.observed,
            (None, Some(_)) if self.defect == Defect::SilentMeansEmpty => true,
            (None, Some(_)) if self.defect == Defect::WaitsForEveryLeaver => false,
            // A member that does not answer may go only if it has no keys of its own.
            (None, Some(claim)) => !claim.served && claim.deputy_of.is_none(),
        };
        if !released {
            self.plan.poll |= pod.is_some_and(|pod| pod.ready && !pod.terminating);
            self.wait(format!("{}-{ordinal} must answer before it can leave, as it may hold keys", set.id));
        }
        released
    }

    /// Fences a leader and hands its keys over. True once a later look has shown it fenced and empty.
    pub(super) fn drain(&mut self, leader: &Server, claim: &Claim) -> bool {
        if leader.is_isolated() && leader.keys == 0 {
            return true;
        }
        let recipients = self.recipients();
        let recipient = recipients.get(claim.ordinal as usize % recipients.len().max(1));
        if recipient.is_none() && leader.keys > 0 {
            if claim.served {
                self.lead(leader, claim);
            }
            self.wait(format!("{} holds keys, and no staying leader can take them", leader.address));
            return false;
        }
        if !leader.is_isolated() {
            self.act(Action::Fence(leader.address.clone()));
        }
        if let Some(recipient) = recipient.filter(|_| leader.keys > 0) {
            self.act(Action::HandOver { from: leader.address.clone(), to: recipient.address.clone() });
        }
        self.wait(format!("{} is leaving", leader.address));
        false
    }

    /// The staying leaders that can take keys now.
    fn recipients(&self) -> Vec<&'a Server> {
        let world = self.world;
        let stays = |pod: &&Pod| {
            let within =
                |Target { set, size }: &Target| set.id.name == pod.set && pod.ordinal < set.replicas.min(*size);
            self.targets.iter().any(within) && world.claim(&pod.set, pod.ordinal).is_some_and(|claim| !claim.unusable())
        };
        let leaders = self.leader_slots.iter().filter_map(|(set, ordinal)| world.pod(set, *ordinal)).filter(stays);
        leaders.filter_map(Pod::serving).filter(|server| server.leads()).collect()
    }
}
