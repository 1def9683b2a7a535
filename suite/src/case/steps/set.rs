//! `set`: an edit of single fields, whose effect is judged. And `tryFields`, which stands for many such edits.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::case::plan::{Plan, Planner};
use crate::case::{Action, Edit, Effects};
use crate::input::{self, Error};
use crate::profile::{Change, Field};

/// Fields of the resource, each with its whole value. Null stands for a field that is left out.
pub type FieldValues = IndexMap<Field, Value>;

/// What a `set` step leaves.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct FieldEdit {
    /// Every field that now differs from how the resource was first created.
    pub values: FieldValues,
    /// The merge patch that takes them all back.
    pub undo: Value,
    /// Those of them that must have an effect.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub expect_effect: Vec<Field>,
}

/// `resource` with these values. A mapping that is left empty goes too, unless `original` has it.
pub fn assigned(resource: &Value, values: &FieldValues, original: &Value) -> Result<Value, Error> {
    let mut resource = resource.clone();
    for (field, value) in values {
        field.put(&mut resource, value.clone()).ok_or_else(|| {
            Error::new(format!("`{field}` cannot be set in the sample"))
                .cure("correct the path; a list needs the position of an item that the sample has")
        })?;
        for parent in field.ancestors() {
            if *parent.of(&resource) == json!({}) && parent.of(original).is_null() {
                parent.put(&mut resource, Value::Null);
            }
        }
    }
    Ok(resource)
}

/// The merge patch that turns one mapping into another.
pub fn merge_patch(from: &Value, to: &Value) -> Value {
    let (Some(old), Some(new)) = (from.as_object(), to.as_object()) else { return to.clone() };
    let keys = old.keys().chain(new.keys()).filter(|key| from[key] != to[key]);
    keys.map(|key| (key.clone(), merge_patch(&from[key], &to[key]))).collect::<Map<_, _>>().into()
}

impl Planner<'_> {
    fn as_created(&self) -> &Value {
        match self.steps.first().map(|step| &step.action) {
            Some(Action::Create { objects }) => &objects[0],
            _ => &self.objects[0],
        }
    }

    /// Notes on the last step that this field, which it has set, must have an effect.
    pub(super) fn expect_effect(&mut self, field: &Field) -> Result<(), Error> {
        let has_value = self.fields.get(field).is_some_and(|value| !value.is_null());
        match self.steps.last_mut().map(|step| &mut step.action).filter(|_| has_value) {
            Some(
                Action::Recreate { expect_effect, .. }
                | Action::Edit(Edit { fields: Some(FieldEdit { expect_effect, .. }), .. }),
            ) => {
                expect_effect.push(field.clone());
                Ok(())
            }
            _ => {
                Err(Error::new(format!("the step before gives `{field}` no new value")).cure("put a `set` of it there"))
            }
        }
    }

    /// Gives our copy of the resource these values, and returns the merge patch for that.
    pub(super) fn assign(&mut self, values: &FieldValues) -> Result<Value, Error> {
        let render = |(field, value): (&Field, &Value)| Ok((field.clone(), input::render(value, &self.vars)?));
        let values: FieldValues = values.iter().map(render).collect::<Result<_, Error>>()?;
        let original = self.as_created().clone();
        let body = merge_patch(&self.objects[0], &assigned(&self.objects[0], &values, &original)?);
        self.fields.extend(values);
        self.fields.retain(|field, value| field.of(&original) != value);
        self.apply(body).map(|patch| patch.body)
    }
}

pub(super) fn plan(planner: &mut Planner<'_>, values: &FieldValues) -> Plan {
    let body = planner.assign(values)?;
    if body == json!({}) {
        Err(Error::new("this step changes nothing").cure("give a field another value, or `null` to remove it"))?;
    }
    let (now, original) = (&planner.objects[0], planner.as_created());
    let originals = planner.fields.keys().map(|field| (field.clone(), field.of(original).clone())).collect();
    let undo = merge_patch(now, &assigned(now, &originals, original)?);
    let fields = Some(FieldEdit { values: planner.fields.clone(), undo, expect_effect: vec![] });
    let title = format!("edit {}: `{body}`", names(values));
    let patch = crate::case::Patch { target: crate::case::Target::of(now), body };
    Edit { fields, ..Edit::new(Change::Patch, vec![patch]) }.plan(planner, title)
}

fn names(values: &FieldValues) -> String {
    if values.len() > 3 {
        return format!("{} fields", values.len());
    }
    Vec::from_iter(values.keys().map(Field::to_string)).join(", ")
}

pub(super) fn try_effects() -> Effects {
    Effects { needs_resource: true, settles: true, judges_children: true, ..Effects::of("tryFields") }
}

pub(super) fn plan_try() -> Plan {
    Ok(("try the fields that have one of Kubernetes' own types".into(), Action::TryFields))
}
