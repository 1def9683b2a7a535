//! `apply`, `patchObject` and `await`: steps on any object of the case's namespace.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::case::plan::{Plan, Planner};
use crate::case::{Action, Effects, Patch, Target};
use crate::input::{self, Duration, Error, Expression, Text, Vars};

/// Each key that is left out is that of the resource.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", default)]
pub struct ObjectName {
    /// Such as `v1`.
    pub api_version: Option<String>,
    /// Such as `ConfigMap`.
    pub kind: Option<String>,
    /// Its name.
    pub name: Option<Text>,
}

/// A patch of any object, or of a subresource.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PatchObject {
    /// Default: the resource.
    #[serde(default)]
    pub object: ObjectName,
    /// Such as `status` or `scale`.
    pub subresource: Option<String>,
    /// A mapping is a JSON merge patch, and a list is a JSON patch.
    pub patch: Value,
}

/// A wait for any object. The case fails if it does not end.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Await {
    /// Default: the resource.
    #[serde(default)]
    pub object: ObjectName,
    /// A statement about `object`.
    pub until: Expression,
    /// Default: the profile's `timing.deadline`.
    pub within: Option<Duration>,
}

pub(super) fn apply_effects() -> Effects {
    Effects { opaque: true, ..Effects::of("apply") }
}

/// It may be an order to switch over.
pub(super) fn patch_effects() -> Effects {
    Effects { opaque: true, takes_members_down: true, ..Effects::of("patchObject") }
}

pub(super) fn await_effects() -> Effects {
    Effects { only_observes: true, ..Effects::of("await") }
}

impl ObjectName {
    fn target(&self, planner: &Planner<'_>) -> Result<Target, Error> {
        let resource = Target::of(&planner.objects[0]);
        Ok(Target {
            api_version: self.api_version.clone().unwrap_or(resource.api_version),
            kind: self.kind.clone().unwrap_or(resource.kind),
            name: self.name.as_ref().map_or(Ok(resource.name), |name| name.render(&planner.vars))?,
        })
    }
}

/// The checks know what is wanted of the profile's objects only from the steps that are meant for them.
fn refuse_own(planner: &Planner<'_>, target: &Target) -> Result<(), Error> {
    let is_own = planner.objects.iter().any(|object| Target::of(object) == *target);
    let error = Error::new(format!("{} {} is among the profile's `resources`", target.kind, target.name));
    if is_own { Err(error.cure("edit it with `patch`")) } else { Ok(()) }
}

pub(super) fn plan_apply(planner: &Planner<'_>, object: &Value) -> Plan {
    let object = input::render(object, &planner.vars)?;
    let target = Target::of(&object);
    if [&target.api_version, &target.kind, &target.name].iter().any(|part| part.is_empty()) {
        Err(Error::new("this is no whole object").cure("give it `apiVersion`, `kind` and `metadata.name`"))?;
    } else if !object["metadata"]["namespace"].is_null() {
        Err(Error::new("a case acts only in its own namespace").cure("drop `metadata.namespace`"))?;
    }
    refuse_own(planner, &target)?;
    Ok((format!("apply {} {}", target.kind, target.name), Action::Apply { object }))
}

impl PatchObject {
    pub(super) fn plan(&self, planner: &Planner<'_>) -> Plan {
        let (target, body) = (self.object.target(planner)?, input::render(&self.patch, &planner.vars)?);
        if self.subresource.as_deref().is_none_or(|subresource| subresource == "scale") {
            refuse_own(planner, &target)?;
        }
        let part = self.subresource.as_ref().map(|it| format!("the {it} of ")).unwrap_or_default();
        let title = format!("patch {part}{} {}: `{body}`", target.kind, target.name);
        Ok((title, Action::PatchObject { patch: Patch { target, body }, subresource: self.subresource.clone() }))
    }
}

impl Await {
    pub(super) fn plan(&self, planner: &Planner<'_>) -> Plan {
        self.until.check(&Vars::default().with("object", ()))?;
        let (target, within) =
            (self.object.target(planner)?, self.within.unwrap_or(planner.profile.spec.timing.deadline()));
        let title = format!("wait until {} {} has `{}`", target.kind, target.name, self.until.source());
        Ok((title, Action::Await { target, until: self.until.clone(), within }))
    }
}
