//! `assert`: a statement in CEL.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::case::plan::Plan;
use crate::case::{Action, Effects};
use crate::input::{Expression, Vars};

/// A statement about `resource`, `pods`, `claims`, `workloads`, `services`, `configMaps`, `children`, `events`
/// and `sizes`. `before` holds the same objects as they were before the last step that acted.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Assertion {
    /// It must be true from this step to the end of the case.
    Always(Expression),
    /// The case waits until it is true.
    Eventually(Expression),
}

pub(super) fn effects() -> Effects {
    Effects { judges_children: true, only_observes: true, ..Effects::of("assert") }
}

impl Assertion {
    /// The variables that stand for objects of the cluster.
    pub const OBJECTS: [&str; 8] =
        ["resource", "pods", "claims", "workloads", "services", "configMaps", "children", "events"];

    pub fn expression(&self) -> &Expression {
        let (Self::Always(expression) | Self::Eventually(expression)) = self;
        expression
    }

    /// Every variable, with no content.
    pub fn variables() -> Vars {
        Self::OBJECTS
            .into_iter()
            .chain(["before", "sizes", "name", "namespace"])
            .fold(Vars::default(), |vars, name| vars.with(name, ()))
    }

    pub(super) fn plan(&self) -> Plan {
        self.expression().check(&Self::variables())?;
        let when = if matches!(self, Self::Always(_)) { "from now on, require" } else { "wait until" };
        Ok((format!("{when} `{}`", self.expression().source()), Action::Assert(self.clone())))
    }
}
