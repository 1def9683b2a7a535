//! `restore`: a second resource, which is judged in place of the first.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::case::plan::{NoPlan, Plan, Planner};
use crate::case::{Action, Effects, Target};
use crate::input::{self, Error, Selector, Text};

/// Creates a copy of the resource beside it. From here on the steps and the checks mean the copy, which must have every key.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Restore {
    /// The copy's name.
    pub name: Text,
    /// How it differs: above all, where it takes its data from. In it, `name` is still the first resource's.
    #[serde(default)]
    pub patch: Option<Value>,
}

pub(super) fn effects() -> Effects {
    Effects { needs_resource: true, opaque: true, ..Effects::of("restore") }
}

impl Restore {
    pub(super) fn plan(&self, planner: &mut Planner<'_>) -> Plan {
        let name = self.name.render(&planner.vars)?;
        if name == Target::of(&planner.objects[0]).name || !Selector::is_value(&name) {
            Err(Error::new(format!("the copy cannot be called `{name}`")).cure("give it a short name of its own"))?;
        }
        let writes = planner.steps.iter().any(|step| matches!(step.action, Action::KeepWriting));
        planner.in_force.refuse_if(
            writes,
            "no backup can hold the keys of `keepWriting`",
            "use `write` before the backup",
        );
        let pods = planner.selectors_for(&name)?;
        if let Some(patch) = &self.patch {
            planner.apply(input::render(patch, &planner.vars)?)?;
        }
        planner.objects[0]["metadata"]["name"] = name.as_str().into();
        planner.vars = planner.vars.with("name", &name);
        Ok((
            format!("create {name}, and judge that from now on"),
            Action::Restore { object: planner.objects[0].clone(), pods },
        ))
    }
}

impl Planner<'_> {
    /// The groups' selectors for a second resource of this name in the same namespace.
    pub(super) fn selectors_for(&self, name: &str) -> Result<Vec<Selector>, NoPlan> {
        let selector = |group: &crate::profile::Group| {
            let theirs = group.pods.render(&self.vars.with("name", name))?;
            if group.pods.render(&self.vars)? == theirs || group.resource.is_some() {
                let cure = "to run it, use `${{ name }}` in its `pods`, and keep its size in the main resource";
                return Err(NoPlan::Skip(format!(
                    "it creates a second resource, whose pods group {} could not tell from its own; {cure}",
                    group.name
                )));
            }
            Ok(Selector::try_from(theirs).map_err(Error::from)?)
        };
        self.profile.spec.groups.iter().map(selector).collect()
    }
}
