//! The things that a plan can ask for.

use std::fmt;

use crate::world::{Address, Group, Id};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    CreateSecret,
    CreateSet { name: String, group: Group, replicas: u32, served: bool, may_exist: bool },
    AdoptSet(Id),
    MarkServed(Id),
    UpdateSet { set: Id, group: Group },
    ResizeSet { set: Id, from: u32, to: u32 },
    DeleteSet(Id),
    RetireClaim(Id),
    ReinstateClaim(Id),
    OwnClaim(Id),
    DisownClaim(Id),
    DeleteClaim(Id),
    Fence(Address),
    Unfence(Address),
    HandOver { from: Address, to: Address },
    Follow { follower: Address, leader: Address },
    Unfollow(Address),
}

impl Action {
    /// Actions of one stage run side by side, and only after all earlier stages have succeeded.
    pub fn stage(&self) -> u8 {
        match self {
            Self::CreateSecret | Self::AdoptSet(_) | Self::MarkServed(_) | Self::ReinstateClaim(_) => 0,
            Self::OwnClaim(_) | Self::DisownClaim(_) => 0,
            Self::Fence(_) | Self::Unfence(_) | Self::Follow { .. } | Self::Unfollow(_) => 1,
            Self::HandOver { .. } | Self::RetireClaim(_) | Self::UpdateSet { .. } => 2,
            Self::CreateSet { .. } | Self::ResizeSet { .. } | Self::DeleteSet(_) | Self::DeleteClaim(_) => 3,
        }
    }

    /// No Kubernetes event follows such an action.
    pub fn is_for_valkey(&self) -> bool {
        matches!(
            self,
            Self::Fence(_) | Self::Unfence(_) | Self::HandOver { .. } | Self::Follow { .. } | Self::Unfollow(_)
        )
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CreateSecret => write!(f, "create the password Secret"),
            Self::CreateSet { name, replicas, .. } => write!(f, "create StatefulSet {name} of size {replicas}"),
            Self::AdoptSet(set) => write!(f, "adopt StatefulSet {set}"),
            Self::MarkServed(set) => write!(f, "note that StatefulSet {set} may hold keys"),
            Self::UpdateSet { set, .. } => write!(f, "update the template of StatefulSet {set}"),
            Self::ResizeSet { set, from, to } => write!(f, "resize StatefulSet {set} from {from} to {to}"),
            Self::DeleteSet(set) => write!(f, "delete the drained StatefulSet {set}"),
            Self::RetireClaim(claim) => write!(f, "mark claim {claim} as retired"),
            Self::ReinstateClaim(claim) => write!(f, "take the retired claim {claim} back into use"),
            Self::OwnClaim(claim) => write!(f, "have claim {claim} deleted with the resource"),
            Self::DisownClaim(claim) => write!(f, "have claim {claim} outlive the resource"),
            Self::DeleteClaim(claim) => write!(f, "delete the retired claim {claim}"),
            Self::Fence(leader) => write!(f, "fence {leader} against writes"),
            Self::Unfence(leader) => write!(f, "let {leader} take writes again"),
            Self::HandOver { from, to } => write!(f, "hand the keys of {from} over to {to}"),
            Self::Follow { follower, leader } => write!(f, "have {follower} follow {leader}"),
            Self::Unfollow(member) => write!(f, "have {member} stop following"),
        }
    }
}
