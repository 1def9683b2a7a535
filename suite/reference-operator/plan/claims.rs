//! The volume policies.

use k8s_openapi::jiff::SignedDuration;

use super::Planner;
use crate::action::Action;
use crate::defect::Defect;
use crate::resource::Policy;
use crate::world::{Claim, Owner};

/// How long the defect `late-volume-cleanup` leaves a claim that no pod uses, however long that pod took to go.
const LATE: SignedDuration = SignedDuration::from_secs(10);

impl Planner<'_> {
    /// How far a set may grow from `from` towards `to`: up to the first claim that must never be mounted again.
    pub(super) fn growth_limit(&mut self, set: &str, from: u32, to: u32) -> u32 {
        let in_the_way = |claim: &&Claim| {
            let to_be_deleted = self.is_to_be_deleted(claim) && self.defect != Defect::LateVolumeCleanup;
            (from..to).contains(&claim.ordinal) && (to_be_deleted || claim.unusable())
        };
        let Some(claim) = self.world.claims_of(set).filter(in_the_way).min_by_key(|claim| claim.ordinal) else {
            return to;
        };
        self.wait(format!("claim {} must be gone before its member returns", claim.id));
        claim.ordinal
    }

    pub(super) fn apply_volume_policies(&mut self) {
        let world = self.world;
        let may_expand = self.defect != Defect::PodsBeforeVolumes || self.plan.waiting.is_empty();
        for claim in world.claims.iter().filter(|claim| claim.owner != Owner::Other) {
            if self.is_to_be_deleted(claim) {
                self.clean_up(claim);
            } else if self.defect == Defect::RestartMeansJoiner && self.is_down_beside_a_newcomer(claim) {
                self.act(Action::DeleteClaim(claim.id.clone()));
            } else if !claim.terminating {
                if claim.undersized && claim.retired.is_none() && may_expand {
                    self.act(Action::ExpandClaim(claim.id.clone()));
                }
                // The garbage collector does the rest, so deleting the resource needs no finalizer and no operator.
                match (world.spec.volumes.on_delete, claim.owner) {
                    (Policy::Delete, Owner::Nobody) => self.act(Action::OwnClaim(claim.id.clone())),
                    (Policy::Retain, Owner::Us) => self.act(Action::DisownClaim(claim.id.clone())),
                    _ => {}
                }
            }
        }
    }

    fn clean_up(&mut self, claim: &Claim) {
        let world = self.world;
        let set = world.sets.iter().find(|set| set.id.name == claim.set);
        let unused = world.pod(&claim.set, claim.ordinal).is_none()
            && set.is_none_or(|set| set.observed && claim.ordinal >= set.replicas);
        let due = if self.defect == Defect::LateVolumeCleanup {
            let wanted = set.is_some() && claim.ordinal < world.wanted(claim.group).unwrap_or(0);
            if unused && !wanted && claim.unused.is_none() && !claim.terminating {
                self.act(Action::NoteUnused(claim.id.clone()));
            }
            !wanted && claim.unused.is_some_and(|since| world.now.duration_since(since) >= LATE)
        } else {
            self.wait(format!("claim {} is still there", claim.id));
            true
        };
        if unused && due && !claim.terminating {
            self.act(Action::DeleteClaim(claim.id.clone()));
        }
    }

    fn is_to_be_deleted(&self, claim: &Claim) -> bool {
        claim.retired.is_some()
            && (self.world.spec.volumes.on_scale_down == Policy::Delete || self.defect == Defect::IgnoresRetain)
    }

    fn is_down_beside_a_newcomer(&self, claim: &Claim) -> bool {
        let down = self.world.pod(&claim.set, claim.ordinal).is_none_or(|pod| !pod.ready || pod.terminating);
        claim.served && down && !claim.terminating && self.world.claims_of(&claim.set).any(|other| !other.served)
    }
}
