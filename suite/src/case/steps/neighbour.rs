//! `neighbour`: a second resource, which is not judged.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::case::plan::{NoPlan, Plan, Planner};
use crate::case::{Action, Effects, Target};
use crate::input::Error;
use crate::profile::operator::Scope;

/// What happens to the second resource.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Neighbour {
    /// It gets the same name in another namespace, or, where the operator watches only one, a longer name.
    Create,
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
            Self::Create if created => Err(Error::new("there is a neighbour already").cure("create only one"))?,
            Self::Create if planner.profile.spec.operator.scope == Scope::Cluster => (
                format!("create another {name} in a second namespace"),
                Action::CreateNeighbour { objects, apart: true },
            ),
            Self::Create => {
                let name = format!("{name}2");
                for group in &planner.profile.spec.groups {
                    let [ours, theirs] =
                        [&planner.vars, &planner.vars.with("name", &name)].map(|vars| group.pods.render(vars));
                    if ours? == theirs? || group.resource.is_some() {
                        let cure = "to run it, use `${{ name }}` in its `pods`, and keep its size in the main resource";
                        return Err(NoPlan::Skip(format!(
                            "it creates a second resource, whose pods group {} could not tell from its own; {cure}",
                            group.name
                        )));
                    }
                }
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
