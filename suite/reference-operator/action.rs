//! The things that a plan can ask for.

use std::fmt;

use crate::world::{Address, Group, Id};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    CreateSecret,
    CreateService { owned: bool },
    // With no instance, it selects the members of every cluster.
    SetSelector { instance: Option<String> },
    ApplyBudget { min_available: u32 },
    CreateConfigMap,
    UpdateConfigMap,
    // A `spare` set returns only to be drained. It bears no current digest, so that it is never taken for the one that stays.
    CreateSet { name: String, group: Group, replicas: u32, spare: bool, may_exist: bool },
    AdoptSet(Id),

    UpdateSet { set: Id, group: Group },
    ResizeSet { set: Id, from: u32, to: u32 },
    DeleteSet(Id),
    MarkServed(Id),
    NoteCopy { claim: Id, of: Id },
    Appoint { claim: Id, leader: String },
    Dismiss(Id),
    ExpandClaim(Id),
    RetireClaim { claim: Id, late: bool },
    ReinstateClaim(Id),
    NoteUnused(Id),
    OwnClaim(Id),
    DisownClaim(Id),
    DeleteClaim(Id),
    Fence(Address),
    Guard { leader: Address, on: bool },
    Lead { member: Address, shard: String },
    HandOver { from: Address, to: Address },
    Follow { follower: Address, leader: Address },
}

impl Action {
    /// Actions of one stage run side by side, and only after all earlier stages have succeeded.
    pub fn stage(&self) -> u8 {
        match self {
            Self::CreateSecret | Self::AdoptSet(_) | Self::MarkServed(_) | Self::ReinstateClaim(_) => 0,
            Self::OwnClaim(_) | Self::DisownClaim(_) | Self::NoteCopy { .. } | Self::NoteUnused(_) => 0,
            Self::Appoint { .. } | Self::Dismiss(_) | Self::UpdateConfigMap => 0,
            Self::Fence(_) | Self::Guard { .. } | Self::Lead { .. } | Self::Follow { .. } => 1,
            Self::HandOver { .. } | Self::RetireClaim { late: false, .. } | Self::UpdateSet { .. } => 2,
            Self::CreateSet { .. } | Self::ResizeSet { .. } | Self::DeleteSet(_) | Self::DeleteClaim(_) => 3,
            // These come last, so that their failure holds up no member.
            Self::CreateService { .. } | Self::CreateConfigMap | Self::ExpandClaim(_) | Self::RetireClaim { .. } => 4,
            Self::SetSelector { .. } | Self::ApplyBudget { .. } => 4,
        }
    }

    /// No Kubernetes event follows such an action.
    pub fn is_for_valkey(&self) -> bool {
        matches!(
            self,
            Self::Fence(_) | Self::Guard { .. } | Self::Lead { .. } | Self::HandOver { .. } | Self::Follow { .. }
        )
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CreateSecret => write!(f, "create the password Secret"),
            Self::CreateSet { name, replicas, .. } => write!(f, "create StatefulSet {name} of size {replicas}"),
            Self::AdoptSet(set) => write!(f, "adopt StatefulSet {set}"),
            Self::CreateService { .. } => write!(f, "create the Service"),
            Self::SetSelector { .. } => write!(f, "set the selector of the Service"),
            Self::ApplyBudget { min_available } => write!(f, "keep {min_available} members from being evicted"),
            Self::Guard { leader, on: true } => write!(f, "have {leader} refuse writes when it loses its followers"),
            Self::Guard { leader, on: false } => write!(f, "let {leader} take writes with no follower"),
            Self::CreateConfigMap => write!(f, "create the clients' ConfigMap"),
            Self::UpdateConfigMap => write!(f, "update the ConfigMap"),
            Self::MarkServed(claim) => write!(f, "note that claim {claim} may hold keys"),
            Self::NoteCopy { claim, of } => write!(f, "note that claim {claim} holds a copy of {of}"),
            Self::Appoint { claim, leader } => write!(f, "make the member of claim {claim} the deputy of {leader}"),
            Self::Dismiss(claim) => write!(f, "note that the member of claim {claim} is no longer a deputy"),
            Self::ExpandClaim(claim) => write!(f, "expand claim {claim}"),
            Self::UpdateSet { set, .. } => write!(f, "update the template of StatefulSet {set}"),
            Self::ResizeSet { set, from, to } => write!(f, "resize StatefulSet {set} from {from} to {to}"),
            Self::DeleteSet(set) => write!(f, "delete the drained StatefulSet {set}"),
            Self::RetireClaim { claim, .. } => write!(f, "mark claim {claim} as retired"),
            Self::ReinstateClaim(claim) => write!(f, "take the retired claim {claim} back into use"),
            Self::NoteUnused(claim) => write!(f, "note that no pod uses claim {claim}"),
            Self::OwnClaim(claim) => write!(f, "have claim {claim} deleted with the resource"),
            Self::DisownClaim(claim) => write!(f, "have claim {claim} outlive the resource"),
            Self::DeleteClaim(claim) => write!(f, "delete the retired claim {claim}"),
            Self::Fence(leader) => write!(f, "fence {leader} against writes"),
            Self::Lead { member, shard } => write!(f, "let {member} take the writes of {shard}"),
            Self::HandOver { from, to } => write!(f, "hand the keys of {from} over to {to}"),
            Self::Follow { follower, leader } => write!(f, "have {follower} follow {leader}"),
        }
    }
}
