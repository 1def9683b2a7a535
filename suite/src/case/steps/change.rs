//! `change`: the edits that a profile defines, and those of metadata.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::case::plan::{NoPlan, Plan, Planner, skip};
use crate::case::{Edit, Target, TemplateEdit};
use crate::input::{self, Error};
use crate::profile::Change;

/// The key of the label and of the annotation that `change: metadata` sets.
const NOTE: &str = "shakedown/note";

/// An edit other than a resize.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum NamedChange {
    /// Starts a rollout.
    Template,
    /// Starts a rollout whose pods never start.
    BrokenTemplate,
    /// Reverts a `broken-template`.
    Revert,
    /// Gives the resource a label and an annotation, or new values for them.
    Metadata,
    /// Removes that label and that annotation.
    NoMetadata,
    /// Doubles the size of the volumes.
    Storage,
    /// Has the operator stop every member.
    Stop,
    /// Has it start them again.
    Resume,
    /// Gives the application another image.
    Image,
}

impl NamedChange {
    pub(super) fn plan(self, planner: &mut Planner<'_>) -> Plan {
        let lack = || skip("stops every member", "`changes: {stop: {patch: PATCH, resume: PATCH}}`");
        let stop = planner.profile.spec.changes.stop.as_ref().ok_or_else(lack);
        let mark = format!("step{}", planner.step_number());
        let note = |value: Value| json!({"metadata": {"labels": {NOTE: value}, "annotations": {NOTE: value}}});
        let (doing, change, body) = match self {
            Self::Template => return roll(planner, "change the pod template", TemplateEdit::Ordinary),
            Self::BrokenTemplate => {
                return roll(planner, "change the pod template to one whose pods never start", TemplateEdit::Broken);
            }
            Self::Revert => return revert(planner),
            Self::Image => return upgrade(planner),
            Self::Metadata => ("set a label and an annotation", Change::Metadata, note(mark.into())),
            Self::NoMetadata => ("remove that label and annotation", Change::Metadata, note(Value::Null)),
            Self::Storage => ("double the volumes", Change::Storage, doubled_storage(planner)?),
            Self::Stop => ("stop every member", Change::Stop, input::render(&stop?.patch, &planner.vars)?),
            Self::Resume => {
                let vars = planner.vars.with("sizes", &planner.sizes);
                ("start the members again", Change::Resume, input::render(&stop?.resume, &vars)?)
            }
        };
        // To stop, a patch may set a size to zero. The members are still wanted.
        let sizes = planner.sizes.clone();
        let patch = planner.apply(body)?;
        planner.sizes = sizes;
        let title = format!("{doing}: `{}`", patch.body);
        Edit::new(change, vec![patch]).plan(planner, title)
    }
}

fn roll(planner: &mut Planner<'_>, doing: &str, template: TemplateEdit) -> Plan {
    let before = planner.objects.clone();
    let (patch, revision) = planner.new_template()?;
    let patched = before.iter().find(|object| Target::of(object) == patch.target);
    planner.undo = patched.filter(|_| template == TemplateEdit::Broken).map(|object| inverse(&patch.body, object));
    let title = format!("{doing}: `{}`", patch.body);
    Edit { revision: Some(revision), template, ..Edit::new(Change::Template, vec![patch]) }.plan(planner, title)
}

fn upgrade(planner: &mut Planner<'_>) -> Plan {
    let lack = || skip("changes the application's image", "`changes: {image: {field: FIELD, to: IMAGE}}`");
    let image = planner.profile.spec.changes.image.as_ref().ok_or_else(lack)?;
    let (field, to) =
        (&image.field, Some(image.to.render(&planner.vars)?).filter(|to| !to.is_empty()).ok_or_else(lack)?);
    if *field.of(&planner.objects[0]) == to {
        Err(planner.profile.refuse("changes/image", format!("`{field}` is {to} already"), "give `to` a newer value"))?;
    }
    let patch = planner.apply(json!([{"op": "add", "path": field.pointer(), "value": to}]))?;
    // No pod will bear this mark. The new ones are known by their images.
    let revision = Some(format!("shakedown-step{}x", planner.step_number()));
    Edit { revision, ..Edit::new(Change::Image, vec![patch]) }.plan(planner, format!("change `{field}` to {to}"))
}

fn revert(planner: &mut Planner<'_>) -> Plan {
    let lack = || Error::new("there is nothing to revert").cure("put `change: broken-template` before it");
    let undo = planner.undo.take().ok_or_else(lack)?;
    let patch = planner.apply(undo)?;
    let title = format!("revert the broken template: `{}`", patch.body);
    Edit { template: TemplateEdit::Reverted, ..Edit::new(Change::Template, vec![patch]) }.plan(planner, title)
}

fn doubled_storage(planner: &Planner<'_>) -> Result<Value, NoPlan> {
    let lack = || skip("expands the PVCs", "`changes: {storage: FIELD}`");
    let field = planner.profile.spec.changes.storage.as_ref().ok_or_else(lack)?;
    let size = planner.objects[0].pointer(&field.pointer()).and_then(Value::as_str).unwrap_or_default();
    let (number, unit) = size.split_at(size.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(size.len()));
    let number: f64 = number.parse().map_err(|_| {
        let cure = "give the sample a size such as `1Gi` there, or correct the path";
        planner.profile.refuse("changes/storage", format!("`{field}` holds no size in the resource"), cure)
    })?;
    Ok(json!([{"op": "replace", "path": field.pointer(), "value": format!("{}{unit}", number * 2.0)}]))
}

/// The merge patch that undoes `patch` of `original`.
fn inverse(patch: &Value, original: &Value) -> Value {
    match patch.as_object().filter(|_| original.is_object()) {
        Some(patch) => patch.iter().map(|(key, value)| (key.clone(), inverse(value, &original[key]))).collect(),
        None => original.clone(),
    }
}
