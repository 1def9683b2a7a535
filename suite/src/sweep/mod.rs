//! Where a sweep injects its faults. The points come from the requests of one clean run, and several share a run.

#[cfg(test)]
mod tests;

use std::num::NonZeroU32;

use indexmap::IndexMap;

use crate::case::{Action, Case, OnRequest, RequestFault, Step, Verb};
use crate::history::{ApiRequest, Event, History};

/// A case that has a `sweep` step.
pub struct Sweep<'a> {
    case: &'a Case,
    /// The position of that step.
    start: usize,
    faults: &'a [RequestFault],
    /// The first and the last of each stretch of later steps that ends in a `settle`.
    phases: Vec<(usize, usize)>,
}

/// One fault at one request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Point {
    pub phase: usize,
    pub fault: OnRequest,
}

impl<'a> Sweep<'a> {
    pub fn of(case: &'a Case) -> Option<Self> {
        let steps = &case.spec.steps;
        let start = steps.iter().position(|step| matches!(step, Step::Sweep(_)))?;
        let Step::Sweep(faults) = &steps[start] else { return None };
        let (mut phases, mut first) = (Vec::new(), start + 1);
        for stretch in steps[first..].split_inclusive(Step::is_settle) {
            phases.push((first, first + stretch.len() - 1));
            first += stretch.len();
        }
        Some(Self { case, start, faults, phases })
    }

    /// The points of a clean run. Of requests that differ only in a number or a hash, the first stands for all.
    pub fn points(&self, clean: &History) -> Vec<Point> {
        let mut classes: IndexMap<(usize, Verb, &str, String), Vec<&ApiRequest>> = IndexMap::new();
        let mut phase = None;
        for entry in &clean.entries {
            match &entry.event {
                Event::Step { index, .. } => {
                    let acts = |(first, last): (usize, usize)| {
                        let mut actions = clean.script.actions().take(last + 1).skip(first);
                        actions.any(|action| !matches!(action, Action::Omitted | Action::Settle { .. }))
                    };
                    let current = self.phases.iter().rposition(|(first, _)| first <= index);
                    phase = current.filter(|phase| acts(self.phases[*phase]));
                }
                Event::Asked(call) if call.verb != Verb::Watch => {
                    let name = pattern(&call.name, &clean.script.namespace);
                    let class = phase.map(|phase| (phase, call.verb, call.resource.as_str(), name));
                    class.into_iter().for_each(|class| classes.entry(class).or_default().push(call));
                }
                _ => {}
            }
        }
        let mut points = Vec::new();
        for &fault in self.faults {
            for ((phase, verb, resource, name), calls) in &classes {
                points.extend(occurrences(fault, calls).into_iter().map(|nth| {
                    let (resource, name) =
                        (Some((*resource).to_owned()), Some(name.clone()).filter(|it| !it.is_empty()));
                    Point { phase: *phase, fault: OnRequest { fault, verb: *verb, resource, name, nth, if_sent: true } }
                }));
            }
        }
        points
    }

    /// Runs that each have at most one point in each phase. The resource settles in between, so one hides no other.
    pub fn pack(&self, points: &[Point]) -> Vec<Vec<Point>> {
        let (mut runs, mut taken) = (Vec::<Vec<Point>>::new(), vec![0; self.phases.len()]);
        for point in points {
            runs.resize(runs.len().max(taken[point.phase] + 1), Vec::new());
            runs[taken[point.phase]].push(point.clone());
            taken[point.phase] += 1;
        }
        runs.iter_mut().for_each(|run| run.sort_by_key(|point| point.phase));
        runs
    }

    /// An ordinary case with these points, which are in order. It ends one phase after the last: some damage shows only then.
    pub fn case(&self, points: &[Point]) -> Case {
        let mut steps = self.case.spec.steps.clone();
        if let Some((_, end)) = points.last().and_then(|last| self.phases.get(last.phase + 1)) {
            steps.truncate(end + 1);
        }
        for point in points.iter().rev() {
            steps.insert(self.phases[point.phase].0, Step::OnRequest(point.fault.clone()));
        }
        steps.remove(self.start);
        self.case.with_steps(steps)
    }

    /// Those of `points` that fired in the run of their [`Sweep::case`].
    pub fn fired(&self, points: &[Point], history: &History) -> Vec<Point> {
        let fired = |armed: usize| {
            history.entries.iter().any(|entry| matches!(entry.event, Event::Fault { step, .. } if step == armed))
        };
        let steps = points.iter().enumerate().map(|(before, point)| (self.phases[point.phase].0 + before - 1, point));
        steps.filter(|(step, _)| fired(*step)).map(|(_, point)| point.clone()).collect()
    }

    /// The point in words, with the step of the clean run at which it lies.
    pub fn describe(&self, point: &Point, clean: &History) -> String {
        let (first, last) = self.phases[point.phase];
        let steps = &clean.script.steps[first..=last];
        let cause = steps.iter().find(|step| !matches!(step.action, Action::Write { .. } | Action::Omitted));
        format!("{}, on `{}`", point.fault, cause.unwrap_or(&steps[0]).title.replace('`', ""))
    }
}

/// The name with `*` for what may differ in the next run: the namespace, and each part that is a number or random.
fn pattern(name: &str, namespace: &str) -> String {
    // Kubernetes makes its random suffixes of five characters, and uses no vowel.
    let is_random = |part: &str| part.len() >= 5 && !part.contains(['a', 'e', 'i', 'o', 'u', 'y', '*']);
    let varies = |part: &str| part.contains(|c: char| c.is_ascii_digit()) || is_random(part);
    let name = name.replace(namespace, "*");
    name.split('-').map(|part| if varies(part) { "*" } else { part }).collect::<Vec<_>>().join("-")
}

/// Which of a class's requests get this fault, counted as the proxy counts them.
fn occurrences(fault: RequestFault, calls: &[&ApiRequest]) -> Vec<NonZeroU32> {
    let applied: Vec<_> = calls.iter().filter(|call| call.succeeded() && Verb::Write.covers(call.verb)).collect();
    let positions = match fault {
        RequestFault::Error | RequestFault::Throttle => vec![0],
        RequestFault::Conflict => Vec::from_iter(applied.iter().any(|call| call.conditional).then_some(0)),
        _ if applied.is_empty() => vec![],
        RequestFault::NoAnswer | RequestFault::Stall => vec![0],
        // A second write to one object is another step of the same job, unless it only reports progress.
        RequestFault::Kill => {
            let again = (1..applied.len()).find(|&at| applied[..at].iter().any(|call| call.name == applied[at].name));
            [0].into_iter().chain(again.filter(|_| !applied[0].resource.ends_with("/status"))).collect()
        }
    };
    positions.into_iter().map(|position| NonZeroU32::MIN.saturating_add(position as u32)).collect()
}
