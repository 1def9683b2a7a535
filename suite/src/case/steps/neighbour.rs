//! `neighbour`: a second resource, which is not judged.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::case::plan::{Plan, Planner};
use crate::case::{Action, Effects, Target};
use crate::input::Error;
use crate::profile::operator::Scope;

/// What happens to the second resource.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Neighbour {
    /// It gets the same name in another namespace, or, where the operator watches only one, a longer name.
    Create,
    /// It gets a longer name, in the same namespace.
    CreateBeside,
    /// Its pods crash.
    Break,
    /// It is deleted.
    Delete,
}

pub(super) fn effects() -> Effects {
    Effects { acts_on_neighbour: true, ..Effects::of("neighbour") }
}

pub(super) fn create_effects() -> Effects {
    Effects { cause: &["neighbour"], ..effects() }
}

pub(super) fn break_effects() -> Effects {
    Effects { needs_node: true, ..effects() }
}

impl Neighbour {
    pub(super) fn plan(self, planner: &Planner<'_>) -> Plan {
        let mut objects = planner.objects.clone();
        let name = Target::of(&objects[0]).name;
        let created = planner.steps.iter().any(|step| matches!(step.action, Action::CreateNeighbour { .. }));
        Ok(match self {
            Self::Create | Self::CreateBeside if created => {
                Err(Error::new("there is a neighbour already").cure("create only one"))?
            }
            Self::Create if planner.profile.spec.operator.scope == Scope::Cluster => (
                format!("create another {name} in a second namespace"),
                Action::CreateNeighbour { objects, apart: true },
            ),
            Self::Create | Self::CreateBeside => {
                let name = format!("{name}2");
                planner.selectors_for(&name)?;
                objects.truncate(1);
                objects[0]["metadata"]["name"] = name.as_str().into();
                (format!("create {name} beside it"), Action::CreateNeighbour { objects, apart: false })
            }
            Self::Break | Self::Delete if !created => {
                Err(Error::new("there is no neighbour").cure("put `neighbour: create` before it"))?
            }
            Self::Break => ("crash the neighbour's pods, and keep them down".into(), Action::BreakNeighbour),
            Self::Delete => ("delete the neighbour".into(), Action::DeleteNeighbour),
        })
    }
}
