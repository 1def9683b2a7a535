//! Steps that edit the resource.

use serde_json::{Value, json};

use super::{Planner, Stop};
use crate::case::syntax::{self, Scale};
use crate::case::{Action, Course, Edit, Need, Patch, Target};
use crate::input::{self, Error};
use crate::profile::Change;

/// The key of the label and of the annotation that `change: metadata` sets.
const NOTE: &str = "shakedown/note";

impl Planner<'_> {
    pub(super) fn change(&mut self, change: syntax::Change) -> Result<(String, Action), Stop> {
        let changes = &self.profile.spec.changes;
        let stopping = || {
            let lack = "it stops every member; `changes: {stop: {patch: PATCH, resume: PATCH}}` would enable it";
            changes.stop.as_ref().ok_or_else(|| Stop::Skip(lack.into()))
        };
        let note = |value: Value| json!({"metadata": {"labels": {NOTE: value}, "annotations": {NOTE: value}}});
        let (doing, change, body) = match change {
            syntax::Change::Template => return self.roll("change the pod template", Course::Ordinary),
            syntax::Change::BrokenTemplate => {
                return self.roll("change the pod template to one whose pods never start", Course::Broken);
            }
            syntax::Change::Revert => return self.revert(),
            syntax::Change::Metadata => (
                "set a label and an annotation",
                Change::Metadata,
                note(format!("step{}", self.steps.len() + 1).into()),
            ),
            syntax::Change::NoMetadata => ("remove that label and annotation", Change::Metadata, note(Value::Null)),
            syntax::Change::Storage => ("double the volumes", Change::Storage, self.doubled_storage()?),
            syntax::Change::Stop => ("stop every member", Change::Stop, input::render(&stopping()?.patch, &self.vars)?),
            syntax::Change::Resume => {
                let vars = self.vars.with("sizes", &self.sizes);
                ("start the members again", Change::Resume, input::render(&stopping()?.resume, &vars)?)
            }
        };
        // To stop, a patch may set a size to zero. The members are still wanted.
        let sizes = self.sizes.clone();
        let patch = self.apply(body)?;
        self.sizes = sizes;
        Ok((format!("{doing}: `{}`", patch.body), Action::Edit(Edit::new(change, vec![patch]))))
    }

    /// The patch for a new template, and the text that marks it.
    fn template(&mut self) -> Result<(Patch, String), Stop> {
        let lack = || Stop::Skip("it starts a rollout; `changes: {template: PATCH}` would enable it".into());
        let template = self.profile.spec.changes.template.as_ref().ok_or_else(lack)?;
        let revision = format!("shakedown-step{}x", self.steps.len() + 1);
        Ok((self.apply(input::render(template, &self.vars.with("revision", &revision))?)?, revision))
    }

    fn roll(&mut self, doing: &str, course: Course) -> Result<(String, Action), Stop> {
        let before = self.objects.clone();
        let (patch, revision) = self.template()?;
        let patched = before.iter().find(|object| Target::of(object) == patch.target);
        self.undo = patched.filter(|_| course == Course::Broken).map(|object| inverse(&patch.body, object));
        let title = format!("{doing}: `{}`", patch.body);
        Ok((title, Action::Edit(Edit { revision: Some(revision), course, ..Edit::new(Change::Template, vec![patch]) })))
    }

    fn revert(&mut self) -> Result<(String, Action), Stop> {
        let lack = || Error::new("there is nothing to revert").cure("put `change: broken-template` before it");
        let undo = self.undo.take().ok_or_else(lack)?;
        let patch = self.apply(undo)?;
        let title = format!("take the broken template back: `{}`", patch.body);
        Ok((title, Action::Edit(Edit { course: Course::Reverted, ..Edit::new(Change::Template, vec![patch]) })))
    }

    fn doubled_storage(&self) -> Result<Value, Stop> {
        let lack = || Stop::Skip("it grows the volumes; `changes: {storage: FIELD}` would enable it".into());
        let field = self.profile.spec.changes.storage.as_ref().ok_or_else(lack)?;
        let size = self.objects[0].pointer(&field.pointer()).and_then(Value::as_str).unwrap_or_default();
        let (number, unit) = size.split_at(size.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(size.len()));
        let number: f64 = number.parse().map_err(|_| {
            let cure = "give the sample a size such as `1Gi` there, or correct the path";
            self.profile.refuse("changes/storage", format!("`{field}` holds no size in the resource"), cure)
        })?;
        Ok(json!([{"op": "replace", "path": field.pointer(), "value": format!("{}{unit}", number * 2.0)}]))
    }

    pub(super) fn scale(&mut self, scale: &Scale) -> Result<(String, Action), Stop> {
        let (mut patches, mut moves, mut change) = (Vec::<Patch>::new(), Vec::new(), Change::ScaleUp);
        for group in self.groups(&scale.group)? {
            let before = self.sizes[group];
            let wanted = match (&scale.to, &scale.by) {
                (Some(to), None) => self.number(to, group)?,
                (None, Some(by)) => self.number(by, group)? + i64::from(before),
                _ => Err(Error::new("the new size is unclear").cure("give one of `to` and `by`"))?,
            };
            let target = self.resize(group, wanted)?;
            let (field, after) = (&self.profile.spec.groups[group].size, self.sizes[group]);
            if after < before {
                change = Change::ScaleDown;
                self.lacks(Need::ScaleDown).map_or(Ok(()), |lack| Err(Stop::Skip(lack)))?;
            }
            moves.push(format!("`{field}` from {before} to {after}"));
            match patches.iter_mut().find(|patch| patch.target == target).and_then(|patch| patch.body.as_array_mut()) {
                Some(operations) => operations.push(field.operation(after)),
                None => patches.push(Patch { target, body: vec![field.operation(after)].into() }),
            }
        }
        let mut edit = Edit::new(change, patches);
        if scale.template {
            let before = self.objects.clone();
            edit.revision = Some(self.template()?.1);
            moves.push("and the pod template".into());
            self.fold(&before, &mut edit.patches);
        }
        Ok((format!("change {}", moves.join(", ")), Action::Edit(edit)))
    }

    /// Adds to the JSON `patches` what has changed since `before`, so that each object is still edited once.
    fn fold(&self, before: &[Value], patches: &mut Vec<Patch>) {
        for (old, new) in before.iter().zip(&self.objects).filter(|(old, new)| old != new) {
            let (target, mut operations) = (Target::of(new), json!(json_patch::diff(old, new)));
            let earlier = patches.iter_mut().find(|patch| patch.target == target);
            match (earlier.and_then(|patch| patch.body.as_array_mut()), operations.as_array_mut()) {
                (Some(earlier), Some(operations)) => earlier.append(operations),
                _ => patches.push(Patch { target, body: operations }),
            }
        }
    }

    /// Gives the group the valid size closest to `wanted`, and returns the object that holds it.
    pub(super) fn resize(&mut self, index: usize, wanted: i64) -> Result<Target, Stop> {
        let group = &self.profile.spec.groups[index];
        let size = group.fit(wanted, self.sizes[index]);
        let bound = if size < group.min.into() { "min" } else { "max" };
        self.sizes[index] = u32::try_from(size)
            .ok()
            .filter(|size| (group.min..=group.max.unwrap_or(u32::MAX)).contains(size))
            .ok_or_else(|| {
                Stop::Skip(format!(
                    "it needs {size} members in group {}; `{bound}: {size}` in that group would enable it",
                    group.name
                ))
            })?;
        let holder = self.profile.holder(index, &self.objects)?;
        let misfit = || {
            Error::new(format!("`{}` is no longer a place for a number", group.size))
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
                .map_err(|error| Error::new(format!("this is no patch: {error}")).cure(cure))?;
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

/// The merge patch that undoes `patch` of `original`.
fn inverse(patch: &Value, original: &Value) -> Value {
    match patch.as_object().filter(|_| original.is_object()) {
        Some(patch) => patch.iter().map(|(key, value)| (key.clone(), inverse(value, &original[key]))).collect(),
        None => original.clone(),
    }
}
