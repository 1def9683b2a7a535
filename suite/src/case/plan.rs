//! Turns a case and a profile into a script, or says why the case cannot run. It needs no cluster.

use serde_json::Value;

use super::in_force::InForce;
use super::steps::compare_fresh;
use super::{Action, Case, FieldValues, Group, Need, PlannedStep, Script, Size, Step, Target};
use crate::input::{Error, Vars, nearest};
use crate::profile::{self, LoadedProfile, Promises, Role, choose};

pub enum Planned {
    Ready(Box<Script>),
    /// What the profile lacks, and the line that would supply it.
    Skipped(String),
}

/// A step's title and its action.
pub(super) type Plan = Result<(String, Action), NoPlan>;

pub(super) enum NoPlan {
    /// The profile or the cluster lacks something.
    Skip(String),
    Invalid(Error),
}

/// The skip of a case that `does` something, for which the profile lacks a `line`.
pub(super) fn skip(does: &str, line: &str) -> NoPlan {
    NoPlan::Skip(format!("it {does}; to run it, add {line} to the profile"))
}

impl From<Error> for NoPlan {
    fn from(error: Error) -> Self {
        Self::Invalid(error)
    }
}

/// What a cluster cannot do, each with the reason.
#[derive(Clone, Debug, Default)]
pub struct Limits {
    pub proxy: Option<String>,
    pub node: Option<String>,
    pub local_node: Option<String>,
    pub workers: Option<String>,
    pub upgrade: Option<String>,
    pub expansion: Option<String>,
}

/// The plan for a cluster that can do everything.
pub fn plan(case: &Case, profile: &LoadedProfile, namespace: &str) -> Result<Planned, Error> {
    plan_within(case, profile, namespace, &Limits::default())
}

pub fn plan_within(case: &Case, profile: &LoadedProfile, namespace: &str, limits: &Limits) -> Result<Planned, Error> {
    let spec = &profile.spec;
    let mut planner = Planner {
        limits,
        profile,
        vars: profile.vars_in(namespace),
        objects: profile.objects(namespace)?,
        sizes: spec.groups.iter().map(|group| group.starting_size()).collect(),
        promises: spec.promises.clone(),
        steps: Vec::new(),
        in_force: InForce::default(),
        undo: None,
        fields: FieldValues::new(),
    };
    if let Err(NoPlan::Skip(reason)) = case.spec.needs.iter().try_for_each(|need| planner.require(*need)) {
        return Ok(Planned::Skipped(reason));
    }

    let resource = Target::of(&planner.objects[0]);
    let mut steps = case.spec.steps.iter().cloned();
    while let Some(step) = steps.next().or_else(|| planner.in_force.implied()) {
        let index = planner.steps.len();
        let added = if matches!(step, Step::CompareFresh(_)) {
            compare_fresh::add(&mut planner, steps.len() == 0)
        } else {
            planner.add(&step)
        };
        match added {
            Ok(()) => {}
            Err(NoPlan::Skip(reason)) => return Ok(Planned::Skipped(reason)),
            Err(NoPlan::Invalid(error)) => return Err(error.at(&case.place(&format!("steps/{index}")))),
        }
    }
    let group = |(index, group): (usize, &profile::Group)| {
        let pods = profile.selector(index, namespace)?;
        Ok(Group { name: group.name.clone(), role: group.role, pods, rolls: group.rolls })
    };
    Ok(Planned::Ready(Box::new(Script {
        case: case.name().to_owned(),
        description: case.spec.description.trim().to_owned(),
        namespace: namespace.to_owned(),
        resource,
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

/// A script in the making.
#[derive(Clone)]
pub(super) struct Planner<'a> {
    limits: &'a Limits,
    pub profile: &'a LoadedProfile,
    pub vars: Vars,
    /// The resources as the steps so far have left them.
    pub objects: Vec<Value>,
    pub sizes: Vec<u32>,
    pub promises: Promises,
    pub steps: Vec<PlannedStep>,
    pub in_force: InForce,
    /// The patch that takes a broken template back.
    pub undo: Option<Value>,
    /// The fields that steps have set, and that differ from how the resource was created.
    pub fields: FieldValues,
}

impl Planner<'_> {
    pub fn add(&mut self, step: &Step) -> Result<(), NoPlan> {
        let (title, action) = self.plan_if_possible(step)?;
        self.in_force.admit(&action.effects())?;
        self.steps.push(PlannedStep { title, action, sizes: self.sizes.clone() });
        Ok(())
    }

    /// The step's plan, unless the cluster cannot take it.
    pub fn plan_if_possible(&mut self, step: &Step) -> Plan {
        let (title, action) = step.plan(self)?;
        let (effects, limits) = (action.effects(), self.limits);
        let needs = [
            (effects.needs_proxy, &limits.proxy),
            (effects.needs_node, &limits.node),
            (effects.needs_local_node, &limits.local_node),
            (effects.needs_workers, &limits.workers),
            (effects.needs_expansion, &limits.expansion),
            (action.is_upgrade(), &limits.upgrade),
        ];
        let lack = needs.into_iter().find_map(|(needed, limit)| limit.clone().filter(|_| needed));
        lack.map_or(Ok((title, action)), |why| Err(NoPlan::Skip(why)))
    }

    /// The number of the step that is being planned, from 1.
    pub fn step_number(&self) -> usize {
        self.steps.len() + 1
    }

    /// Skips the case if the profile lacks this.
    pub fn require(&self, need: Need) -> Result<(), NoPlan> {
        let probes = &self.profile.spec.probes;
        let (has, does, line) = match need {
            Need::ScaleDown => (self.promises.scale_down, "scales a group down", "`promises: {scaleDown: true}`"),
            Need::Members => (probes.members.is_some(), "asks for the members", "`probes: {members: ...}`"),
            Need::Data => (probes.write.is_some(), "stores data", "`probes: {write: ..., read: ...}`"),
        };
        if has { Ok(()) } else { Err(skip(does, line)) }
    }

    /// The value of a size, for the group at `index`.
    pub fn number(&self, size: &Size, index: usize) -> Result<i64, Error> {
        let expression = match size {
            Size::Number(number) => return Ok(i64::from(*number)),
            Size::Expression(expression) => expression,
        };
        let groups = &self.profile.spec.groups;
        let followers = groups.iter().zip(&self.sizes).filter(|(group, _)| group.role == Some(Role::Follower));
        let followers: i64 = followers.map(|(_, size)| i64::from(*size)).sum();
        let all: i64 = self.sizes.iter().copied().map(i64::from).sum();
        let vars =
            self.vars.with("min", groups[index].min).with("step", groups[index].step).with("size", self.sizes[index]);
        let value = expression.evaluate(&vars.with("leaders", all - followers).with("followers", followers))?;
        let number = value.as_i64().filter(|number| i32::try_from(*number).is_ok());
        number.ok_or_else(|| {
            Error::new(format!("`{}` gives {value}", expression.source())).cure("make it give a whole number")
        })
    }

    /// The groups that a name, or a word such as `first`, stands for.
    pub fn groups(&self, word: &str) -> Result<Vec<usize>, NoPlan> {
        let groups = self.profile.spec.groups.iter().zip(&self.sizes);
        let groups: Vec<_> = groups.map(|(group, size)| (group.name.as_str(), group.role, *size)).collect();
        match choose(word, &groups) {
            chosen if !chosen.is_empty() => Ok(chosen),
            _ if profile::Group::WORDS.contains(&word) => {
                Err(skip(&format!("needs {word}s"), &format!("a group with `role: {word}`")))
            }
            _ => {
                let known = groups.iter().map(|group| group.0).chain(profile::Group::WORDS);
                Err(Error::new(format!("the profile has no group `{word}`")).cure(nearest(word, known)).into())
            }
        }
    }

    /// The first of those, and its name.
    pub fn one(&self, word: &str) -> Result<(usize, &str), NoPlan> {
        let group = self.groups(word)?[0];
        Ok((group, &self.profile.spec.groups[group].name))
    }
}
