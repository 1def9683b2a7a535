//! Turns a case and a profile into a script, or says why the case cannot run. It needs no cluster.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::syntax::{self, Create, Scale, Victim};
use super::{Action, Assertion, Case, Edit, Group, Need, Patch, Script, Step, Target};
use crate::input::{self, Error, Expression, Vars, nearest};
use crate::profile::{self, Change, Loaded, Promises, Role, choose};

/// The outcome of planning.
pub enum Planned {
    Ready(Box<Script>),
    /// What the profile lacks, and the line that would supply it.
    Skipped(String),
}

enum Stop {
    Skip(String),
    Wrong(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Wrong(error)
    }
}

pub fn plan(case: &Case, profile: &Loaded, namespace: &str) -> Result<Planned, Error> {
    let spec = &profile.spec;
    let mut planner = Planner {
        profile,
        vars: profile.vars_in(namespace),
        objects: profile.objects(namespace)?,
        sizes: spec.groups.iter().map(|group| group.min).collect(),
        promises: spec.promises.clone(),
        steps: Vec::new(),
    };
    if let Some(lack) = case.spec.needs.iter().find_map(|need| planner.lacks(*need)) {
        return Ok(Planned::Skipped(lack));
    }
    let last = (!matches!(case.spec.steps.last(), Some(syntax::Step::Settle(_))))
        .then(|| syntax::Step::Settle(Default::default()));
    for (index, step) in case.spec.steps.iter().chain(&last).enumerate() {
        match planner.step(step) {
            Ok((title, action)) => planner.steps.push(Step { title, action, sizes: planner.sizes.clone() }),
            Err(Stop::Skip(reason)) => return Ok(Planned::Skipped(reason)),
            Err(Stop::Wrong(error)) => return Err(error.at(&case.document.place(&format!("steps/{index}")))),
        }
    }
    let group = |(index, group): (usize, &profile::Group)| {
        Ok(Group {
            name: group.name.clone(),
            role: group.role,
            pods: profile.selector(index, namespace)?,
            rolls: group.rolls,
        })
    };
    Ok(Planned::Ready(Box::new(Script {
        case: case.name().to_owned(),
        description: case.spec.description.trim().to_owned(),
        namespace: namespace.to_owned(),
        resource: Target::of(&planner.objects[0]),
        groups: spec.groups.iter().enumerate().map(group).collect::<Result<_, Error>>()?,
        promises: planner.promises,
        ready: spec.ready.clone(),
        asks_members: spec.probes.members.is_some(),
        refusals: spec.refusals.clone(),
        known_failures: spec.known_failures.iter().filter(|known| known.case == case.name()).cloned().collect(),
        steps: planner.steps,
    })))
}

struct Planner<'a> {
    profile: &'a Loaded,
    vars: Vars,
    /// The resources as the steps so far have left them.
    objects: Vec<Value>,
    sizes: Vec<u32>,
    promises: Promises,
    steps: Vec<Step>,
}

impl Planner<'_> {
    fn lacks(&self, need: Need) -> Option<String> {
        let probes = &self.profile.spec.probes;
        let (lacking, reason) = match need {
            Need::ScaleDown => {
                (!self.promises.scale_down, "it shrinks a group; `promises: {scaleDown: true}` would enable it")
            }
            Need::Members => {
                (probes.members.is_none(), "it asks for the members; `probes: {members: ...}` would enable it")
            }
            Need::Data => (probes.write.is_none(), "it stores data; `probes: {write: ..., read: ...}` would enable it"),
        };
        lacking.then(|| reason.to_owned())
    }

    fn step(&mut self, step: &syntax::Step) -> Result<(String, Action), Stop> {
        let number = self.steps.len() + 1;
        Ok(match step {
            syntax::Step::Create(create) => self.create(create)?,
            syntax::Step::Settle(settle) => {
                ("wait until it has settled".into(), Action::Settle { nudge: settle.nudge.unwrap_or(true) })
            }
            syntax::Step::Write(_) if self.lacks(Need::Data).is_some() => {
                ("write nothing (the profile has no `write` probe)".into(), Action::Write { keys: vec![] })
            }
            syntax::Step::Write(count) => (
                format!("write {count} keys"),
                Action::Write { keys: (1..=*count).map(|key| format!("s{number}k{key}")).collect() },
            ),
            syntax::Step::Scale(scale) => self.scale(scale)?,
            syntax::Step::Change(syntax::Change::Template) => {
                let lack = || Stop::Skip("it starts a rollout; `changes: {template: PATCH}` would enable it".into());
                let template = self.profile.spec.changes.template.as_ref().ok_or_else(lack)?;
                let revision = format!("shakedown-step{number}x");
                let patch = self.apply(input::render(template, &self.vars.with("revision", &revision))?)?;
                let title = format!("change the pod template: `{}`", patch.body);
                (title, Action::Edit(Edit { change: Change::Template, patches: vec![patch], revision: Some(revision) }))
            }
            syntax::Step::WaitFor(syntax::Moment::RemovedPodsGone) => {
                ("wait until the removed pods are gone, and no longer".into(), Action::WaitForRemovedPods)
            }
            syntax::Step::Delete(Victim::Workload(word)) => {
                let (group, name) = self.one(word)?;
                (format!("delete the workload of group {name}"), Action::DeleteWorkload { group })
            }
            syntax::Step::Delete(Victim::Pod(word)) => {
                let (group, name) = self.one(word)?;
                (format!("delete the first pod of group {name}"), Action::DeletePod { group })
            }
            syntax::Step::Disown(word) => {
                let (group, name) = self.one(word)?;
                (format!("remove the owner references from the workload of group {name}"), Action::Disown { group })
            }
            syntax::Step::Patch(body) => {
                let patch = self.apply(input::render(body, &self.vars)?)?;
                let title = format!("patch {} {}: `{}`", patch.target.kind, patch.target.name, patch.body);
                (title, Action::Edit(Edit { change: Change::Patch, patches: vec![patch], revision: None }))
            }
            syntax::Step::Run(command) if command.is_empty() => {
                Err(Error::new("there is no command").cure("write `run: [PROGRAM, ...]`"))?
            }
            syntax::Step::Run(command) => {
                let command: Vec<String> =
                    command.iter().map(|word| word.render(&self.vars)).collect::<Result<_, _>>()?;
                (format!("run `{}`", command.join(" ")), Action::Run { command })
            }
            syntax::Step::Assert(assertion) => {
                assertion.expression().check(&Assertion::variables())?;
                let when =
                    if matches!(assertion, Assertion::Always(_)) { "from now on, require" } else { "wait until" };
                (format!("{when} `{}`", assertion.expression().source()), Action::Assert(assertion.clone()))
            }
        })
    }

    fn create(&mut self, create: &Create) -> Result<(String, Action), Stop> {
        let (options, with, promised) = (&self.profile.spec.options, &create.with, self.promises.clone());
        self.promises.rollout =
            self.opt("rollout", with.rollout, Some(promised.rollout), &options.rollout)?.unwrap_or_default();
        self.promises.volumes_on_scale_down = self.opt(
            "volumesOnScaleDown",
            with.volumes_on_scale_down,
            promised.volumes_on_scale_down,
            &options.volumes_on_scale_down,
        )?;
        self.promises.volumes_on_delete = self.opt(
            "volumesOnDelete",
            with.volumes_on_delete,
            promised.volumes_on_delete,
            &options.volumes_on_delete,
        )?;
        self.sizes = self.profile.spec.groups.iter().map(|group| group.min).collect();
        for (word, size) in &create.sizes {
            for group in self.groups(word)? {
                let wanted = self.number(size, group)?;
                self.resize(group, wanted)?;
            }
        }
        for group in 0..self.sizes.len() {
            self.resize(group, self.sizes[group].into())?;
        }
        let sizes: Vec<_> = self
            .profile
            .spec
            .groups
            .iter()
            .zip(&self.sizes)
            .map(|(group, size)| format!("{} {size}", group.name))
            .collect();
        let Target { kind, name, .. } = Target::of(&self.objects[0]);
        Ok((
            format!("create {kind} {name} with sizes {}", sizes.join(", ")),
            Action::Create { objects: self.objects.clone() },
        ))
    }

    /// The promise that holds once the resource has been patched to make the `wanted` one.
    fn opt<T: Copy + Ord + Serialize>(
        &mut self,
        key: &str,
        wanted: Option<T>,
        promised: Option<T>,
        options: &BTreeMap<T, Value>,
    ) -> Result<Option<T>, Stop> {
        let Some(wanted) = wanted.filter(|wanted| Some(*wanted) != promised) else { return Ok(promised) };
        let word = input::to_yaml(&wanted).trim().to_owned();
        let patch = options.get(&wanted).ok_or_else(|| {
            Stop::Skip(format!("it needs `promises: {{{key}: {word}}}`; that, or `options: {{{key}: {{{word}: PATCH}}}}`, would enable it"))
        })?;
        self.apply(input::render(patch, &self.vars)?)?;
        Ok(Some(wanted))
    }

    fn scale(&mut self, scale: &Scale) -> Result<(String, Action), Stop> {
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
        Ok((format!("change {}", moves.join(", ")), Action::Edit(Edit { change, patches, revision: None })))
    }

    /// Gives the group the valid size closest to `wanted`, and returns the object that holds it.
    fn resize(&mut self, index: usize, wanted: i64) -> Result<Target, Stop> {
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
    fn apply(&mut self, body: Value) -> Result<Patch, Error> {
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

    fn number(&self, expression: &Expression, index: usize) -> Result<i64, Error> {
        let groups = &self.profile.spec.groups;
        let followers: i64 = groups
            .iter()
            .zip(&self.sizes)
            .filter(|(group, _)| group.role == Some(Role::Follower))
            .map(|(_, size)| i64::from(*size))
            .sum();
        let all: i64 = self.sizes.iter().copied().map(i64::from).sum();
        let vars =
            self.vars.with("min", groups[index].min).with("step", groups[index].step).with("size", self.sizes[index]);
        let value = expression.evaluate(&vars.with("leaders", all - followers).with("followers", followers))?;
        let number = value.as_i64().filter(|number| i32::try_from(*number).is_ok());
        number.ok_or_else(|| {
            Error::new(format!("`{}` gives {value}", expression.source())).cure("make it give a whole number")
        })
    }

    fn groups(&self, word: &str) -> Result<Vec<usize>, Stop> {
        let groups: Vec<_> = self
            .profile
            .spec
            .groups
            .iter()
            .zip(&self.sizes)
            .map(|(group, size)| (group.name.as_str(), group.role, *size))
            .collect();
        match choose(word, &groups) {
            chosen if !chosen.is_empty() => Ok(chosen),
            _ if profile::Group::WORDS.contains(&word) => {
                Err(Stop::Skip(format!("it needs {word}s; a group with `role: {word}` would enable it")))
            }
            _ => {
                let known = groups.iter().map(|group| group.0).chain(profile::Group::WORDS);
                Err(Error::new(format!("the profile has no group `{word}`")).cure(nearest(word, known)).into())
            }
        }
    }

    fn one(&self, word: &str) -> Result<(usize, &str), Stop> {
        let group = self.groups(word)?[0];
        Ok((group, &self.profile.spec.groups[group].name))
    }
}
