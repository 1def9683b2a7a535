//! The ways to make a case smaller. Whether a result is valid, and still fails, is for the caller to find out.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::file::{self, word};
use crate::case::{Action, Case, Script};
use crate::profile::Group;

/// Another version of each step of a case, which is null for one that goes.
#[derive(Clone)]
pub struct Reduction(Vec<Value>);

impl Reduction {
    pub fn steps(&self) -> Vec<Value> {
        self.0.iter().filter(|step| !step.is_null()).cloned().collect()
    }

    /// Both reductions of `whole` at once, unless they differ on a step that both change.
    pub fn and(&self, other: &Self, whole: &[Value]) -> Option<Self> {
        let choose = |(old, (ours, theirs)): (&Value, (&Value, &Value))| match () {
            () if ours == old => Some(theirs.clone()),
            () if theirs == old || theirs == ours => Some(ours.clone()),
            () => None,
        };
        whole.iter().zip(self.0.iter().zip(&other.0)).map(choose).collect::<Option<_>>().map(Self)
    }
}

/// A case's steps with each size as a number, and nothing optional.
pub fn plain(case: &Case, script: &Script, groups: &[Group]) -> Vec<Value> {
    let plain = |(index, mut step): (usize, Value)| {
        let sizes = &script.steps[index].sizes;
        while word(&step) == "optional" {
            step = step["optional"].take();
        }
        if index == 0 {
            return Some(create(groups, sizes, &step));
        }
        let mut moved = (0..groups.len()).filter(|&group| sizes[group] != script.steps[index - 1].sizes[group]);
        if let ("scale", Some(group), None) = (word(&step), moved.next(), moved.next()) {
            json_patch::merge(
                &mut step["scale"],
                &json!({"group": groups[group].name, "by": null, "to": sizes[group]}),
            );
        }
        (!matches!(script.steps[index].action, Action::Omitted)).then_some(step)
    };
    file::steps(case).into_iter().enumerate().filter_map(plain).collect()
}

/// The step `old` with other sizes.
fn create(groups: &[Group], sizes: &[u32], old: &Value) -> Value {
    let sizes = groups.iter().zip(sizes).filter(|(group, size)| **size != group.min);
    file::create(sizes.map(|(group, size)| (&group.name, *size)).collect(), old["create"]["with"].clone())
}

/// A list of plain steps, and their script.
pub struct Subject<'a> {
    pub steps: &'a [Value],
    pub script: &'a Script,
    pub groups: &'a [Group],
}

impl Subject<'_> {
    /// The boldest first. `stands` tells whether steps make a fair case.
    pub fn reductions(&self, stands: impl Fn(&Reduction) -> bool) -> Vec<Reduction> {
        let lean = self.resized(|group, size| self.ranked(group, size));
        [self.phases(), vec![lean], self.removals(stands), self.details(), self.sizes()].concat()
    }

    fn settles(&self) -> Vec<usize> {
        (0..self.steps.len()).filter(|&index| word(&self.steps[index]) == "settle").collect()
    }

    fn without(&self, gone: impl Fn(usize) -> bool) -> Reduction {
        let version = |(index, step): (usize, &Value)| if gone(index) { Value::Null } else { step.clone() };
        Reduction(self.steps.iter().enumerate().map(version).collect())
    }

    /// The reduction, on a resource that is created with the sizes that the step at `index` leaves.
    fn created_as_at(&self, index: usize, Reduction(mut steps): Reduction) -> Reduction {
        steps[0] = create(self.groups, &self.script.steps[index].sizes, &steps[0]);
        Reduction(steps)
    }

    /// Only the last phases, on a resource that is created as they found it. The shortest comes first.
    pub fn endings(&self) -> Vec<Reduction> {
        let starts = self.settles().into_iter().filter(|&start| start > 1 && start + 1 < self.steps.len()).rev();
        let ending = |start: usize| {
            let write = self.steps[..start].iter().rposition(|step| word(step) == "write");
            let writer = self.steps[..start].iter().position(|step| word(step) == "keepWriting");
            let stays = |index: usize| index < 2 || index > start || [write, writer].contains(&Some(index));
            self.created_as_at(start, self.without(|index| !stays(index)))
        };
        starts.map(ending).collect()
    }

    fn phases(&self) -> Vec<Reduction> {
        let settles = self.settles();
        let removal = |pair: &[usize]| self.without(|index| (pair[0] + 1..pair[1]).contains(&index));
        settles.windows(2).filter(|pair| pair[1] - pair[0] > 2 && settles.len() > 2).map(removal).collect()
    }

    /// One step, or two where one cannot go alone, such as a fault and its end. A resize may move into `create`.
    fn removals(&self, stands: impl Fn(&Reduction) -> bool) -> Vec<Reduction> {
        let (mut removals, steps) = (Vec::new(), self.steps);
        let removable = || (2..steps.len()).filter(|&index| word(&steps[index]) != "settle");
        let goes_alone = |index: usize| stands(&self.without(|it| it == index));
        for first in removable() {
            let alone = self.without(|index| index == first);
            if goes_alone(first) {
                removals.push(alone.clone());
            } else {
                let both = |second| self.without(|it| it == first || it == second);
                removals.extend(removable().filter(|second| *second > first).map(both));
            }
            if word(&steps[first]) == "scale" {
                removals.push(self.created_as_at(first, alone));
            }
        }
        removals
    }

    fn details(&self) -> Vec<Reduction> {
        let simpler = |(index, step): (usize, &Value)| {
            let patched = |patch: Value| {
                let mut step = step.clone();
                json_patch::merge(&mut step, &patch);
                step
            };
            let others: Vec<Value> = match word(step) {
                "create" => (step["create"]["with"].as_object().into_iter().flatten())
                    .map(|(key, _)| patched(json!({"create": {"with": {key: null}}})))
                    .map(|step| create(self.groups, &self.script.steps[0].sizes, &step))
                    .collect(),
                "scale" if step["scale"]["template"] == true => {
                    vec![patched(json!({"scale": {"template": null}})), json!({"change": "template"})]
                }
                "onRequest" => ["ifSent", "nth"].map(|key| patched(json!({"onRequest": {key: null}}))).into(),
                "hold" => vec![json!({"hold": 1})],
                "recreate" => vec![json!("recreate")],
                "delete" if step["delete"]["resource"].is_string() => {
                    vec![json!({"delete": {"resource": "background"}})]
                }
                _ => vec![],
            };
            let others = others.into_iter().filter(|other| other != step).collect::<Vec<_>>();
            others.into_iter().map(move |other| {
                let mut steps = self.steps.to_vec();
                steps[index] = other;
                Reduction(steps)
            })
        };
        self.steps.iter().enumerate().flat_map(simpler).collect()
    }

    /// The sizes that a group has at one time or another.
    fn sizes_of(&self, group: usize) -> BTreeSet<u32> {
        self.script.steps.iter().map(|step| step.sizes[group]).collect()
    }

    /// The least size that keeps this one's place among the group's others.
    fn ranked(&self, group: usize, size: u32) -> u32 {
        let Group { min, step, .. } = self.groups[group];
        min + step * self.sizes_of(group).range(..size).count() as u32
    }

    /// Lowers one group at a time: all its sizes, or one of them by half or by a step.
    fn sizes(&self) -> Vec<Reduction> {
        let mut lowered = Vec::new();
        for (group, Group { step, .. }) in self.groups.iter().enumerate() {
            lowered.push(self.resized(|it, size| if it == group { self.ranked(it, size) } else { size }));
            for size in self.sizes_of(group) {
                let spare = size.saturating_sub(self.ranked(group, size)) / step;
                for to in [spare / 2, 1].into_iter().filter(|by| (1..=spare).contains(by)).map(|by| size - by * step) {
                    lowered.push(self.resized(|it, old| if (it, old) == (group, size) { to } else { old }));
                }
            }
        }
        lowered
    }

    /// The steps with each size of each group replaced.
    fn resized(&self, new: impl Fn(usize, u32) -> u32) -> Reduction {
        let mut steps = self.steps.to_vec();
        let first: Vec<_> =
            self.script.steps[0].sizes.iter().enumerate().map(|(group, size)| new(group, *size)).collect();
        steps[0] = create(self.groups, &first, &steps[0]);
        for scale in steps.iter_mut().filter_map(|step| step.get_mut("scale")) {
            let group = self.groups.iter().position(|group| scale["group"] == group.name);
            if let (Some(group), Some(size)) = (group, scale["to"].as_u64().and_then(|size| size.try_into().ok())) {
                scale["to"] = new(group, size).into();
            }
        }
        Reduction(steps)
    }
}
