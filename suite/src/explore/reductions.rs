//! The ways to make a case smaller. Whether a result is valid, and still fails, is for the caller to find out.

use std::collections::BTreeSet;
use std::num::NonZeroU32;

use crate::case::{
    Action, Case, Create, Delete, NamedChange, OnRequest, Propagation, Recreate, Scale, Script, Size, Step, With,
};
use crate::profile::Group;

/// Another version of each step of a case, or `None` for one that goes.
#[derive(Clone)]
pub struct Reduction(Vec<Option<Step>>);

impl Reduction {
    pub fn steps(&self) -> Vec<Step> {
        self.0.iter().flatten().cloned().collect()
    }

    /// Both reductions of `whole` at once, unless they differ on a step that both change.
    pub fn and(&self, other: &Self, whole: &[Step]) -> Option<Self> {
        let choose = |(old, (ours, theirs)): (&Step, (&Option<Step>, &Option<Step>))| match () {
            () if ours.as_ref() == Some(old) => Some(theirs.clone()),
            () if theirs.as_ref() == Some(old) || theirs == ours => Some(ours.clone()),
            () => None,
        };
        whole.iter().zip(self.0.iter().zip(&other.0)).map(choose).collect::<Option<_>>().map(Self)
    }

    fn with(mut self, index: usize, step: Step) -> Self {
        self.0[index] = Some(step);
        self
    }
}

/// A case's steps with each size as a number, and nothing optional.
pub fn plain(case: &Case, script: &Script, groups: &[Group]) -> Vec<Step> {
    let plain = |(index, mut step): (usize, Step)| {
        let sizes = &script.steps[index].sizes;
        while let Step::Optional(inner) = step {
            step = *inner;
        }
        if let Step::Create(create) = step {
            return Some(Step::Create(Create::new(groups, sizes, create.with)));
        }
        let mut moved = (0..groups.len()).filter(|&group| sizes[group] != script.steps[index - 1].sizes[group]);
        if let (Step::Scale(scale), Some(group), None) = (&mut step, moved.next(), moved.next()) {
            *scale = Scale { template: scale.template, ..Scale::to(&groups[group].name, sizes[group]) };
        }
        (!matches!(script.steps[index].action, Action::Omitted)).then_some(step)
    };
    case.spec.steps.iter().cloned().enumerate().filter_map(plain).collect()
}

/// A case of plain steps, and its script.
pub struct Reducer<'a> {
    pub case: &'a Case,
    pub script: &'a Script,
    pub groups: &'a [Group],
}

impl Reducer<'_> {
    /// The boldest first. `is_usable` tells whether steps make a valid case with no new risk of a false alarm.
    pub fn reductions(&self, is_usable: impl Fn(&Reduction) -> bool) -> Vec<Reduction> {
        let lean = self.resized(|group, size| self.ranked(group, size));
        [self.phases(), vec![lean], self.removals(is_usable), self.details(), self.sizes()].concat()
    }

    fn create(&self, sizes: &[u32]) -> Step {
        Step::Create(Create::new(self.groups, sizes, self.case.create().with.clone()))
    }

    fn settles(&self) -> Vec<usize> {
        (0..self.case.steps().len()).filter(|&index| self.case.steps()[index].is_settle()).collect()
    }

    fn without(&self, gone: impl Fn(usize) -> bool) -> Reduction {
        let version = |(index, step): (usize, &Step)| (!gone(index)).then(|| step.clone());
        Reduction(self.case.steps().iter().enumerate().map(version).collect())
    }

    /// The reduction, on a resource that is created with the sizes that the step at `index` leaves.
    fn created_as_at(&self, index: usize, reduction: Reduction) -> Reduction {
        reduction.with(0, self.create(&self.script.steps[index].sizes))
    }

    /// Only the last phases, on a resource that is created as they found it. The shortest comes first.
    pub fn endings(&self) -> Vec<Reduction> {
        let starts = self.settles().into_iter().filter(|&start| start > 1 && start + 1 < self.case.steps().len()).rev();
        let ending = |start: usize| {
            let write = self.case.steps()[..start].iter().rposition(|step| matches!(step, Step::Write(_)));
            let writer = self.case.steps()[..start].iter().position(|step| matches!(step, Step::KeepWriting(_)));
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
    fn removals(&self, is_usable: impl Fn(&Reduction) -> bool) -> Vec<Reduction> {
        let (mut removals, steps) = (Vec::new(), self.case.steps());
        let removable = || (2..steps.len()).filter(|&index| !steps[index].is_settle());
        let goes_alone = |index: usize| is_usable(&self.without(|it| it == index));
        for first in removable() {
            let alone = self.without(|index| index == first);
            if goes_alone(first) {
                removals.push(alone.clone());
            } else {
                let both = |second| self.without(|it| it == first || it == second);
                removals.extend(removable().filter(|second| *second > first).map(both));
            }
            if matches!(steps[first], Step::Scale(_)) {
                removals.push(self.created_as_at(first, alone));
            }
        }
        removals
    }

    fn details(&self) -> Vec<Reduction> {
        let mut reductions = Vec::new();
        for (index, step) in self.case.steps().iter().enumerate() {
            let others = simpler(step).into_iter().filter(|other| other != step);
            reductions.extend(others.map(|other| self.without(|_| false).with(index, other)));
        }
        reductions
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
        let first: Vec<_> =
            self.script.steps[0].sizes.iter().enumerate().map(|(group, size)| new(group, *size)).collect();
        let mut resized = self.without(|_| false).with(0, self.create(&first));
        for step in resized.0.iter_mut().flatten() {
            if let Step::Scale(Scale { group, to: Some(Size::Number(size)), .. }) = step
                && *size >= 0
                && let Some(group) = self.groups.iter().position(|it| it.name == *group)
            {
                *size = new(group, size.cast_unsigned()).cast_signed();
            }
        }
        resized
    }
}

/// Versions of the step with one detail less. Most steps have none, and can only be removed.
fn simpler(step: &Step) -> Vec<Step> {
    match step.clone() {
        Step::Create(create) => {
            let with = || create.with.clone();
            let fewer = [
                With { rollout: None, ..with() },
                With { volumes_on_scale_down: None, ..with() },
                With { volumes_on_delete: None, ..with() },
            ];
            fewer.map(|with| Step::Create(Create { with, ..create.clone() })).into()
        }
        Step::Scale(scale) if scale.template => {
            vec![Step::Scale(Scale { template: false, ..scale }), Step::Change(NamedChange::Template)]
        }
        Step::OnRequest(fault) => vec![
            Step::OnRequest(OnRequest { if_sent: false, ..fault.clone() }),
            Step::OnRequest(OnRequest { nth: NonZeroU32::MIN, ..fault }),
        ],
        Step::Hold(_) => vec![Step::HOLD],
        Step::Recreate(_) => vec![Step::Recreate(Recreate::default())],
        Step::Delete(Delete::Resource(_)) => vec![Step::Delete(Delete::Resource(Propagation::Background))],
        _ => vec![],
    }
}
