//! Who leads and who follows, and what happens while a leader is down.
//!
//! Every server starts as a follower of nobody. When a leader is dead, one of its followers becomes its deputy and takes
//! the writes. When the leader returns, both are fenced, the deputy hands its keys over and follows again, and only then
//! does the leader take writes. The same hand-over refills a leader that has lost its volume.
//!
//! A leader that cannot be reached may still run. So one that has a follower is *guarded*: it refuses writes once it has
//! not heard from any for a few seconds. Its follower becomes a deputy only after a longer silence.

use super::Planner;
use crate::action::Action;
use crate::defect::Defect;
use crate::world::{Claim, Pod, Server};

impl<'a> Planner<'a> {
    /// Lets a leader take writes, once no follower has keys for it.
    pub(super) fn lead(&mut self, leader: &Server, claim: &Claim) {
        let (world, name) = (self.world, &leader.address.pod.name);
        if !claim.served {
            self.act(Action::MarkServed(claim.id.clone()));
        }
        let has_deputy =
            world.claims.iter().any(|other| other.deputy_of.as_ref() == Some(name) && other.retired.is_none());
        if leader.leads() && (!has_deputy || self.defect == Defect::NeverDemotes) {
            return self.guard(leader, claim);
        }
        let has_keys_for_it = |other: &Claim| {
            let Some(pod) = world.pod(&other.set, other.ordinal).filter(|pod| !pod.dead) else { return false };
            let lost =
                other.copies.as_ref().is_some_and(|copied| copied.name == claim.id.name && copied.uid != claim.id.uid);
            other.deputy_of.as_ref() == Some(name) || lost && pod.server.as_ref().is_none_or(|server| server.keys > 0)
        };
        let alone = leader.keys > 0 && !world.pods.iter().filter_map(Pod::serving).any(Server::leads);
        match self.defect {
            Defect::NeedsAPeer if alone => self.wait(format!("{name} waits for another leader")),
            defect if defect != Defect::NeverDemotes && world.claims.iter().any(has_keys_for_it) => {
                if !leader.is_isolated() {
                    self.act(Action::Fence(leader.address.clone()));
                }
                self.poll(format!("{name} waits for the keys of its deputy"));
            }
            _ if leader.leads() => {}
            _ => self.act(Action::Lead { member: leader.address.clone(), shard: name.clone() }),
        }
    }

    /// Guards a leader for as long as a follower could take over from it.
    fn guard(&mut self, leader: &Server, claim: &Claim) {
        let could_take_over = |pod: &Pod| match &pod.server {
            Some(it) => {
                it.follows == Some(leader.address.ip.to_string()) && (leader.guarded || (it.in_sync && !it.silent))
            }
            None => leader.guarded && !pod.dead,
        };
        let copies = self.world.claims.iter().filter(|other| other.copies.as_ref() == Some(&claim.id));
        let mut followers = copies.filter_map(|copy| self.world.pod(&copy.set, copy.ordinal));
        let on = self.defect != Defect::NeverStepsDown
            && followers.any(|pod| pod.ready && !pod.terminating && could_take_over(pod));
        if on != leader.guarded {
            self.act(Action::Guard { leader: leader.address.clone(), on });
        }
    }

    /// Deals followers out over the slots. A leader that is down keeps its slot, so a restart moves nobody else.
    pub(super) fn follow(&mut self, follower: &Server, claim: &Claim) {
        if let Some(leader) = &claim.deputy_of {
            return self.stand_in(follower, claim, leader);
        }
        if let Some(leader) = self.leader_to_replace(follower, claim) {
            return self.act(Action::Appoint { claim: claim.id.clone(), leader });
        }
        let slot = match self.defect {
            Defect::PairByOrdinal => claim.ordinal as usize,
            _ => claim.ordinal as usize % self.leader_slots.len().max(1),
        };
        let Some((set, ordinal)) = self.leader_slots.get(slot) else {
            let remark = format!("{} is to follow leader {slot}, which does not exist", follower.address);
            return self.plan.remarks.push(remark);
        };
        let pod = self.world.pod(set, *ordinal);
        let has_deputy =
            |pod: &Pod| self.world.claims.iter().any(|claim| claim.deputy_of.as_ref() == Some(&pod.id.name));
        // If it found its way back to that leader, it would open the guard beside the deputy.
        if follower.follows.is_some() && pod.is_some_and(|pod| pod.unreachable && has_deputy(pod)) {
            return self.act(Action::Fence(follower.address.clone()));
        }
        let leader = pod.and_then(Pod::serving).filter(|leader| leader.leads());
        let Some((leader, original)) = leader.zip(self.world.claim(set, *ordinal)) else { return };
        if claim.copies.as_ref() != Some(&original.id) {
            self.act(Action::NoteCopy { claim: claim.id.clone(), of: original.id.clone() });
        }
        if follower.follows != Some(leader.address.ip.to_string()) || follower.fenced {
            self.act(Action::Follow { follower: follower.address.clone(), leader: leader.address.clone() });
        } else if !follower.in_sync {
            self.poll(format!("{} is not yet in sync with {}", follower.address, leader.address));
        }
    }

    /// The pod of the slot that has this name, which may be missing; or nothing, if the spec has no such slot.
    fn leader_pod(&self, leader: &str) -> Option<Option<&'a Pod>> {
        let (set, ordinal) = self.leader_slots.iter().find(|(set, ordinal)| format!("{set}-{ordinal}") == leader)?;
        Some(self.world.pod(set, *ordinal))
    }

    /// The leader that this follower copied, if that has no deputy and needs one: it is dead, or has lost its volume.
    fn leader_to_replace(&self, follower: &Server, claim: &Claim) -> Option<String> {
        let (world, original) = (self.world, claim.copies.as_ref()?);
        let leader = original.name.strip_prefix("data-")?;
        let dead = self.leader_pod(leader)?.is_none_or(|pod| pod.dead && self.defect != Defect::WaitsForOldLeader);
        let is_lost =
            self.leader_pod(leader)?.is_some_and(|pod| pod.unreachable && self.defect != Defect::WaitsForOldLeader);
        let emptied = follower.keys > 0 && world.claims.iter().all(|claim| claim.id != *original);
        let is_deputy = |claim: &Claim| claim.deputy_of.as_deref() == Some(leader) && claim.retired.is_none();
        let appoints = |action: &Action| matches!(action, Action::Appoint { leader: other, .. } if other == leader);
        let appointed = world.claims.iter().any(is_deputy) || self.plan.actions.iter().any(appoints);
        (!appointed && (emptied || dead && follower.cut_off || is_lost && follower.silent)).then(|| leader.to_owned())
    }

    /// Has a deputy take the writes while its leader is dead, and hand the keys back afterwards.
    pub(super) fn stand_in(&mut self, deputy: &Server, claim: &Claim, leader: &str) {
        let (slot, address) = (self.leader_pod(leader), deputy.address.clone());
        let keeps =
            |pod: &&Pod| self.world.claim(&pod.set, pod.ordinal).is_some_and(|claim| claim.served && !claim.unusable());
        let back = slot.flatten().filter(keeps).and_then(Pod::serving);
        let handed_back = match (slot, back) {
            (None, _) => self.drain(deputy, claim),
            (Some(pod), None) => {
                if pod.is_none_or(|pod| pod.dead || pod.unreachable) && !deputy.leads() {
                    self.act(Action::Lead { member: address, shard: leader.to_owned() });
                }
                false
            }
            _ if self.defect == Defect::NeverDemotes => false,
            _ if !deputy.is_isolated() => {
                self.act(Action::Fence(address));
                false
            }
            _ if deputy.keys == 0 || self.defect == Defect::ReturningLeaderWins => true,
            (_, Some(back)) => {
                if back.follows.is_none() {
                    self.act(Action::HandOver { from: address, to: back.address.clone() });
                }
                false
            }
        };
        if handed_back {
            self.act(Action::Dismiss(claim.id.clone()));
        }
        self.wait(format!("{} stands in for {leader}", deputy.address));
    }
}
