//! Turns a case and a profile into a script, or says why the case cannot run. It needs no cluster.

mod disruptions;
mod edits;
mod order;

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::syntax::{self, Create};
use super::{Action, Assertion, Case, Control, Edit, Group, Mishap, Need, Script, Step, Target};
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

/// What a cluster cannot do, each with the reason.
#[derive(Clone, Debug, Default)]
pub struct Limits {
    pub proxy: Option<String>,
    pub node: Option<String>,
    pub expansion: Option<String>,
}

impl Limits {
    fn forbids(&self, action: &Action) -> Option<&String> {
        let expands = matches!(action, Action::Edit(Edit { change: Change::Storage, .. }));
        let needs =
            [(action.needs_proxy(), &self.proxy), (action.needs_node(), &self.node), (expands, &self.expansion)];
        needs.into_iter().find_map(|(needed, limit)| limit.as_ref().filter(|_| needed))
    }
}

/// The plan for a cluster that can do everything.
pub fn plan(case: &Case, profile: &Loaded, namespace: &str) -> Result<Planned, Error> {
    plan_within(case, profile, namespace, &Limits::default())
}

pub fn plan_within(case: &Case, profile: &Loaded, namespace: &str, limits: &Limits) -> Result<Planned, Error> {
    let spec = &profile.spec;
    let mut planner = Planner {
        profile,
        vars: profile.vars_in(namespace),
        objects: profile.objects(namespace)?,
        sizes: spec.groups.iter().map(|group| group.min).collect(),
        promises: spec.promises.clone(),
        steps: Vec::new(),
        limits,
        undo: None,
    };
    let mut order = order::Order::default();
    if let Some(lack) = case.spec.needs.iter().find_map(|need| planner.lacks(*need)) {
        return Ok(Planned::Skipped(lack));
    }

    let mut steps = case.spec.steps.iter().cloned();
    while let Some(step) = steps.next().or_else(|| order.implied()) {
        let index = planner.steps.len();
        let planned = match step {
            syntax::Step::CompareFresh(_) if steps.len() > 0 => {
                Err(Error::new("this step deletes the resource").cure("make it the last").into())
            }
            syntax::Step::CompareFresh(_) => planner.compare_fresh(),
            _ => planner.feasible(&step).map(|planned| vec![planned]),
        };
        let admitted = planned.and_then(|planned| {
            planned.into_iter().try_for_each(|(title, action)| {
                order.admit(&action)?;
                planner.steps.push(Step { title, action, sizes: planner.sizes.clone() });
                Ok(())
            })
        });
        match admitted {
            Ok(()) => {}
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
        asks_leaders: spec.probes.leaders.is_some(),
        refusals: spec.refusals.clone(),
        known_failures: spec.known_failures.iter().filter(|known| known.covers(case.name())).cloned().collect(),
        steps: planner.steps,
    })))
}

#[derive(Clone)]
struct Planner<'a> {
    limits: &'a Limits,
    profile: &'a Loaded,
    vars: Vars,
    /// The resources as the steps so far have left them.
    objects: Vec<Value>,
    sizes: Vec<u32>,
    promises: Promises,
    steps: Vec<Step>,
    /// The patch that takes a broken template back.
    undo: Option<Value>,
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

    fn feasible(&mut self, step: &syntax::Step) -> Result<(String, Action), Stop> {
        let (title, action) = self.step(step)?;
        self.limits.forbids(&action).map_or(Ok(()), |why| Err(Stop::Skip(why.clone())))?;
        Ok((title, action))
    }

    /// A change that the operator is declared to refuse is left out too, since a refusal would end the case.
    fn optional(&mut self, step: &syntax::Step) -> Result<(String, Action), Stop> {
        use syntax::Step::{CompareFresh, Create, Settle, Sweep};
        if matches!(step, Create(_) | Settle(_) | Sweep(_) | CompareFresh(_)) {
            Err(Error::new("this step cannot be optional").cure("drop `optional`"))?;
        }
        let (mut trial, refusals) = (self.clone(), &self.profile.spec.refusals);
        let why = match trial.feasible(step) {
            Ok((_, Action::Edit(edit))) if refusals.iter().any(|refusal| refusal.of == edit.change) => {
                "the operator refuses this change".into()
            }
            Ok((_, action)) if self.has_lost_its_point(&action) => "the step that it follows was left out".into(),
            Err(Stop::Skip(why)) => why,
            planned => {
                *self = trial;
                return planned;
            }
        };
        Ok((format!("do nothing ({why})"), Action::Omitted))
    }

    /// Whether an optional step only winds up, or builds on, one that was left out.
    fn has_lost_its_point(&self, action: &Action) -> bool {
        let mut earlier = self.steps.iter().rev().map(|step| &step.action);
        let follows = matches!(
            action,
            Action::Edit(Edit { change: Change::Resume, .. })
                | Action::Operator(Control::RestartStale)
                | Action::Hold { .. }
        );
        follows && matches!(earlier.find(|it| !matches!(it, Action::Settle { .. })), Some(Action::Omitted))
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
            syntax::Step::Change(change) => self.change(*change)?,
            syntax::Step::WaitFor(moment) => self.wait_for(*moment),
            syntax::Step::Delete(victim) => self.delete(victim)?,
            syntax::Step::Optional(step) => self.optional(step)?,
            syntax::Step::Hold(resyncs) => self.hold(resyncs.get()),
            syntax::Step::KeepWriting(_) if self.lacks(Need::Data).is_some() => {
                ("write nothing (the profile has no `write` probe)".into(), Action::Omitted)
            }
            syntax::Step::KeepWriting(_) => ("from now on, keep writing keys".into(), Action::KeepWriting),
            syntax::Step::Recreate(syntax::Recreate { keep_volumes }) => (
                format!(
                    "create the resource again, {}",
                    if *keep_volumes { "on its old claims" } else { "with no old claims" }
                ),
                Action::Recreate { objects: self.objects.clone(), keep_volumes: *keep_volumes },
            ),
            syntax::Step::Operator(control) => disruptions::control(*control),
            syntax::Step::OnRequest(fault) => (fault.to_string(), Action::OnRequest(fault.clone())),
            syntax::Step::OnWatch(fault) => disruptions::on_watch(fault),
            syntax::Step::OnPods(fault) => self.on_pods(fault)?,
            syntax::Step::Heal(_) => ("end every fault".into(), Action::Heal),
            syntax::Step::Sweep(mishaps) if mishaps.is_empty() || mishaps.contains(&Mishap::Stall) => {
                Err(Error::new("this cannot be swept")
                    .cure("list some of kill, conflict, error, throttle and no-answer"))?
            }
            syntax::Step::Sweep(_) => ("from now on, learn the operator's requests".into(), Action::Sweep),
            syntax::Step::Neighbour(neighbour) => self.neighbour(*neighbour)?,
            syntax::Step::CompareFresh(_) => ("note what the resource consists of".into(), Action::Portray),
            syntax::Step::Disown(word) => {
                let (group, name) = self.one(word)?;
                (format!("remove the owner references from the workload of group {name}"), Action::Disown { group })
            }
            syntax::Step::Patch(body) => {
                let patch = self.apply(input::render(body, &self.vars)?)?;
                let title = format!("patch {} {}: `{}`", patch.target.kind, patch.target.name, patch.body);
                (title, Action::Edit(Edit::new(Change::Patch, vec![patch])))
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

    /// The second fresh resource only shows which fields differ by chance, so it is made only if the first differs.
    fn compare_fresh(&mut self) -> Result<Vec<(String, Action)>, Stop> {
        use syntax::Step::{CompareFresh, Delete, Recreate, Settle};
        let round = [
            CompareFresh(syntax::Plain {}),
            Delete(syntax::Victim::Resource(syntax::Propagation::Background)),
            Settle(Default::default()),
            Recreate(Default::default()),
            Settle(Default::default()),
        ];
        round.iter().cycle().take(2 * round.len() + 1).map(|step| self.feasible(step)).collect()
    }

    fn create(&mut self, create: &Create) -> Result<(String, Action), Stop> {
        let (options, promised) = (&self.profile.spec.options, self.promises.clone());
        let with = &create.with.completed(options);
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
        if create.redundant {
            let members: i64 = self.sizes.iter().copied().map(i64::from).sum();
            match self.groups("follower") {
                Ok(followers) => self.resize(
                    followers[0],
                    (members - i64::from(self.sizes[followers[0]])).max(self.sizes[followers[0]].into()),
                )?,
                Err(_) => self.resize(0, i64::from(self.sizes[0]) + (3 - members).max(0))?,
            };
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
