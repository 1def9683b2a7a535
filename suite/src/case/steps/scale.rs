//! `scale`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::case::plan::{Plan, Planner};
use crate::case::{Edit, Need, Patch, Size, Target};
use crate::input::{Error, Expression};
use crate::profile::Change;

/// A resize. Give `to` or `by`; the result is rounded, away from the old size, to one that the group allows.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scale {
    /// The groups to resize.
    pub group: String,
    /// The new size.
    #[schemars(with = "Option<Expression>")]
    pub to: Option<Size>,
    /// The difference.
    #[schemars(with = "Option<Expression>")]
    pub by: Option<Size>,
    /// Changes the pod template in the same edit.
    #[serde(default)]
    pub template: bool,
}

impl Scale {
    pub fn to(group: &str, size: u32) -> Self {
        Self { group: group.to_owned(), to: Some(size.into()), by: None, template: false }
    }

    pub(super) fn plan(&self, planner: &mut Planner<'_>) -> Plan {
        let (mut patches, mut moves, mut change) = (Vec::<Patch>::new(), Vec::new(), Change::ScaleUp);
        for group in planner.groups(&self.group)? {
            let before = planner.sizes[group];
            let wanted = match (&self.to, &self.by) {
                (Some(to), None) => planner.number(to, group)?,
                (None, Some(by)) => planner.number(by, group)? + i64::from(before),
                _ => Err(Error::new("`scale` needs exactly one of `to` and `by`")
                    .cure("write `to: SIZE` or `by: DIFFERENCE`"))?,
            };
            let target = planner.resize(group, wanted)?;
            let (field, after) = (&planner.profile.spec.groups[group].size, planner.sizes[group]);
            if after < before {
                change = Change::ScaleDown;
                planner.require(Need::ScaleDown)?;
            }
            moves.push(format!("`{field}` from {before} to {after}"));
            match patches.iter_mut().find(|patch| patch.target == target).and_then(|patch| patch.body.as_array_mut()) {
                Some(operations) => operations.push(field.operation(after)),
                None => patches.push(Patch { target, body: vec![field.operation(after)].into() }),
            }
        }
        let mut edit = Edit::new(change, patches);
        if self.template {
            let before = planner.objects.clone();
            edit.revision = Some(planner.new_template()?.1);
            moves.push("and the pod template".into());
            fold(planner, &before, &mut edit.patches);
        }
        edit.plan(planner, format!("change {}", moves.join(", ")))
    }
}

/// Adds to the JSON `patches` what has changed since `before`, so that each object is still edited once.
fn fold(planner: &Planner<'_>, before: &[Value], patches: &mut Vec<Patch>) {
    for (old, new) in before.iter().zip(&planner.objects).filter(|(old, new)| old != new) {
        let (target, mut operations) = (Target::of(new), json!(json_patch::diff(old, new)));
        let earlier = patches.iter_mut().find(|patch| patch.target == target);
        match (earlier.and_then(|patch| patch.body.as_array_mut()), operations.as_array_mut()) {
            (Some(earlier), Some(operations)) => earlier.append(operations),
            _ => patches.push(Patch { target, body: operations }),
        }
    }
}
