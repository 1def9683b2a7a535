//! `patch`, and what all steps that edit the resource share.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::case::plan::{NoPlan, Plan, Planner, skip};
use crate::case::{Action, Effects, FieldEdit, Target};
use crate::input::{self, Error};
use crate::profile::Change;

/// A change of the spec.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Edit {
    pub change: Change,
    pub patches: Vec<Patch>,
    /// For a template change: the text that marks the new template.
    pub revision: Option<String>,
    #[serde(default, rename = "course")]
    pub template: TemplateEdit,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fields: Option<FieldEdit>,
}

/// What becomes of a template.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum TemplateEdit {
    #[default]
    Ordinary,
    /// Its pods never start.
    Broken,
    /// The edit takes a broken template back.
    Reverted,
}

/// A patch of one object.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Patch {
    pub target: Target,
    /// A list is a JSON patch, and a mapping is a merge patch.
    pub body: Value,
}

impl Edit {
    pub fn new(change: Change, patches: Vec<Patch>) -> Self {
        Self { change, patches, revision: None, template: TemplateEdit::Ordinary, fields: None }
    }

    pub(super) fn effects(&self) -> Effects {
        let word = match self.change {
            Change::ScaleUp | Change::ScaleDown => "scale",
            Change::Patch if self.fields.is_some() => "set",
            Change::Patch => "patch",
            Change::Template
            | Change::Metadata
            | Change::Storage
            | Change::Stop
            | Change::Resume
            | Change::Image
            | Change::Drain => "change",
        };
        Effects {
            needs_resource: true,
            needs_node: self.template == TemplateEdit::Broken,
            tests_availability: self.change == Change::Image,
            needs_expansion: self.change == Change::Storage,
            judges_children: self.change == Change::Metadata || self.fields.is_some(),
            sets_fields: self.fields.is_some(),
            spares_pods: self.change == Change::Metadata,
            // After a revert, the operator may return to the old pods or make others.
            opaque: self.change == Change::Patch || self.template == TemplateEdit::Reverted,
            ..Effects::of(word)
        }
    }

    pub(super) fn plan(self, Planner { in_force, .. }: &mut Planner<'_>, title: String) -> Plan {
        let breaks = self.template == TemplateEdit::Broken;
        let twice = breaks && in_force.template_broken;
        in_force.refuse_if(twice, "the template is broken already", "put `change: revert` before it");
        let keeps_template = self.template == TemplateEdit::Ordinary && self.revision.is_none();
        (in_force.edited, in_force.template_broken) = (true, breaks || (in_force.template_broken && keeps_template));
        Ok((title, Action::Edit(self)))
    }
}

pub(super) fn plan_patch(planner: &mut Planner<'_>, body: &Value) -> Plan {
    let patch = planner.apply(input::render(body, &planner.vars)?)?;
    let title = format!("patch {} {}: `{}`", patch.target.kind, patch.target.name, patch.body);
    Edit::new(Change::Patch, vec![patch]).plan(planner, title)
}

impl Planner<'_> {
    /// The patch for a new template, and the text that marks it.
    pub(super) fn new_template(&mut self) -> Result<(Patch, String), NoPlan> {
        let lack = || skip("starts a rollout", "`changes: {template: PATCH}`");
        let template = self.profile.spec.changes.template.as_ref().ok_or_else(lack)?;
        let revision = format!("shakedown-step{}x", self.step_number());
        Ok((self.apply(input::render(template, &self.vars.with("revision", &revision))?)?, revision))
    }

    /// Gives the group the valid size closest to `wanted`, and returns the object that holds it.
    pub(super) fn resize(&mut self, index: usize, wanted: i64) -> Result<Target, NoPlan> {
        let group = &self.profile.spec.groups[index];
        let size = group.fit(wanted, self.sizes[index]);
        let bound = if size < group.min.into() { "min" } else { "max" };
        let needs = format!("needs {size} members in group {}", group.name);
        let lack = || NoPlan::Skip(format!("it {needs}; to run it, set `{bound}: {size}` in that group"));
        self.sizes[index] = u32::try_from(size).ok().filter(|&size| group.allows(size)).ok_or_else(lack)?;
        let holder = self.profile.holder(index, &self.objects)?;
        let misfit = || {
            Error::new(format!("`{}` can no longer be set to a number", group.size))
                .cure("keep that field in the patches")
        };
        group.size.set(&mut self.objects[holder], self.sizes[index]).ok_or_else(misfit)?;
        Ok(Target::of(&self.objects[holder]))
    }

    /// Applies a patch to our copy of its object, so that the wanted sizes follow it.
    pub(super) fn apply(&mut self, body: Value) -> Result<Patch, Error> {
        let named = Target::of(&body);
        let fits = |object: &Value| {
            named.kind.is_empty()
                || (object["kind"] == named.kind && (named.name.is_empty() || object["metadata"]["name"] == named.name))
        };
        let index = self.objects.iter().position(fits).ok_or_else(|| {
            Error::new(format!("the profile's `resources` hold no {} {}", named.kind, named.name))
                .cure("correct the patch's `kind` and name")
        })?;
        if body.is_object() {
            json_patch::merge(&mut self.objects[index], &body);
        } else {
            let cure = "write a mapping (a merge patch), or a list like `[{op: add, path: /spec/x, value: 1}]`";
            let operations: json_patch::Patch = serde_json::from_value(body.clone())
                .map_err(|error| Error::new(format!("this is not a valid patch: {error}")).cure(cure))?;
            for operation in operations.0 {
                // It may fit only the stored object, which has the server's defaults. The server has the last word.
                json_patch::patch(&mut self.objects[index], &[operation]).ok();
            }
        }
        for (group, spec) in self.profile.spec.groups.iter().enumerate() {
            self.sizes[group] =
                spec.size.get(&self.objects[self.profile.holder(group, &self.objects)?]).unwrap_or(self.sizes[group]);
        }
        Ok(Patch { target: Target::of(&self.objects[index]), body })
    }
}
