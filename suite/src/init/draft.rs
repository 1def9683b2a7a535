//! A profile in the making, with the grounds for each part.

use indexmap::IndexMap;
use serde_json::Value;

use super::policies::Policies;
use crate::profile::{Field, Role, Timing};

/// It displays as the profile's text.
pub struct Draft {
    pub(super) name: String,
    pub(super) values: IndexMap<String, Annotated<String>>,
    pub(super) operator: Value,
    /// Whether `operator` has a way to start it.
    pub(super) starts: bool,
    pub(super) local: Value,
    /// Entries for `local.images` that would make the simulated containers real.
    pub(super) unmapped: Vec<Annotated<Value>>,
    pub(super) sample: String,
    pub(super) groups: Vec<Group>,
    /// The first is used.
    pub(super) templates: Vec<Annotated<Value>>,
    pub(super) policies: Policies,
    pub(super) ready: Option<Annotated<String>>,
    pub(super) timing: Annotated<Timing>,
    /// What the user should hear at once.
    pub remarks: Vec<String>,
}

pub struct Group {
    pub name: String,
    pub role: Option<Role>,
    pub size: Field,
    /// The position, among the sample's objects, of the one with that field, and its name unless it is the first.
    pub holder: usize,
    pub resource: Option<String>,
    pub min: u32,
    pub max: Option<u32>,
    pub step: u32,
    pub pods: Annotated<String>,
    /// Why it stands in the profile only as a comment.
    pub left_out: Option<String>,
}

pub struct Annotated<T> {
    pub value: T,
    pub basis: Basis,
}

impl<T> Annotated<T> {
    pub fn new(value: T, basis: Basis) -> Self {
        Self { value, basis }
    }
}

/// Why the draft says what it says.
pub enum Basis {
    /// The user said so.
    Given,
    /// The live operator showed it.
    Seen(String),
    Guess(String),
    /// It will not work as it stands.
    Todo(String),
}

impl Basis {
    pub fn guess(why: impl Into<String>) -> Self {
        Self::Guess(why.into())
    }

    pub fn todo(what: impl Into<String>) -> Self {
        Self::Todo(what.into())
    }
}

impl Draft {
    /// Whether it is whole enough to be tried against the operator.
    pub fn can_learn(&self) -> bool {
        self.starts && !self.groups.is_empty()
    }
}
