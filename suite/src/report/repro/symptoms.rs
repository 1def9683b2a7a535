//! Which of the violated checks the script can see for itself.

use super::Input;
use super::library::Parts;
use super::probes::Probes;
use crate::case::{Action, Assertion};
use crate::checks::Violation;
use crate::profile::Change;

/// What makes the script exit 1.
pub struct Symptoms<'a> {
    /// The violations that the case is reported for.
    pub reported: Vec<&'a Violation>,
    /// The checks that the script judges.
    pub checks: Vec<&'static str>,
    /// For `no-destroy`: `claim`, `pod` or `workload`, or `size` for a workload that was scaled too far down.
    pub victim: Option<&'static str>,
    /// Why a run that shows nothing proves nothing.
    pub doubts: Vec<String>,
}

impl<'a> Symptoms<'a> {
    pub fn new(input: &Input<'a>, probes: &Probes) -> Self {
        let violations = &input.judgement.violations;
        let any_new = violations.iter().any(|violation| violation.known.is_none());
        let reported: Vec<_> = violations.iter().filter(|violation| violation.known.is_none() || !any_new).collect();
        let (mut checks, mut doubts) = (vec![], vec![]);
        for violation in &reported {
            match check(violation, probes) {
                Ok(check) => checks.push(check),
                Err(why) => doubts.push(why),
            }
        }
        if reported.is_empty() {
            checks.push("converges");
            checks.extend(matches!(probes.members, Some(Ok(_))).then_some("membership"));
        }
        let until = reported.iter().map(|violation| violation.step.saturating_sub(1)).max().unwrap_or(usize::MAX);
        for (index, step) in input.history.script.steps.iter().enumerate().take(until) {
            match (&step.action, &probes.write) {
                (Action::Assert(Assertion::Eventually(_)), _) if !checks.is_empty() => {
                    doubts
                        .push(format!("step {} waits for a CEL expression, which kubectl cannot evaluate", index + 1));
                }
                (Action::KeepWriting, _) if checks.contains(&"data") => {
                    doubts.push("it has no background writer".into())
                }
                (Action::Write { .. }, Some(Err(why))) if !doubts.contains(why) => doubts.push(why.clone()),
                _ => {}
            }
        }
        let beyond = input.history.script.actions().position(|action| !is_plain(action));
        if let Some(index) = beyond {
            (checks, doubts) = (vec![], vec![format!("kubectl cannot take step {}", index + 1)]);
        }
        let victim = reported.iter().find(|violation| violation.check == "no-destroy").map(|it| victim(&it.message));
        Self { reported, checks, victim, doubts }
    }

    pub fn require(&self, parts: &mut Parts) {
        for check in &self.checks {
            parts.add(if *check == "no-destroy" && self.victim == Some("size") { "undersized" } else { check });
        }
    }
}

/// Whether the script has this step.
fn is_plain(action: &Action) -> bool {
    match action {
        Action::DeletePods { .. } | Action::Hold { .. } | Action::KeepWriting => true,
        Action::Edit(edit) => {
            !action.effects().needs_node
                && matches!(
                    edit.change,
                    Change::ScaleUp | Change::ScaleDown | Change::Template | Change::Patch | Change::Metadata
                )
        }
        Action::Create { .. }
        | Action::Settle { .. }
        | Action::Write { .. }
        | Action::WaitForRemovedPods
        | Action::Omitted => true,
        Action::DeleteWorkload { .. }
        | Action::DeletePod { .. }
        | Action::Disown { .. }
        | Action::Run { .. }
        | Action::Assert(_) => true,
        _ => false,
    }
}

fn check(violation: &Violation, probes: &Probes) -> Result<&'static str, String> {
    let asks = |name: &str, probe: &Option<Result<_, String>>| match probe {
        Some(probe) => probe.as_ref().map(drop).map_err(String::clone),
        None => Err(format!("the profile has no `{name}` probe")),
    };
    match violation.check.as_str() {
        "converges" if violation.message.starts_with("the pods are as wanted, but") => {
            Err("the bug is in the profile's `ready`, a CEL expression, which kubectl cannot evaluate".into())
        }
        "converges" if violation.message.starts_with("children keep labels") => {
            Err("the bug is in the labels or annotations of the resource's children, which it does not compare".into())
        }
        "assertion" => Err("the bug is in a CEL assertion, which kubectl cannot evaluate".into()),
        "membership" => asks("members", &probes.members).map(|()| "membership"),
        "data" => asks("write", &probes.write).and(asks("read", &probes.read)).map(|()| "data"),
        other => ["converges", "no-runaway", "volumes", "no-destroy", "operator-alive"]
            .into_iter()
            .find(|known| *known == other)
            .ok_or_else(|| format!("kubectl cannot judge the check `{other}`")),
    }
}

/// With no audit log to tell who deleted what, the script looks only for the kind of loss that was reported.
fn victim(message: &str) -> &'static str {
    if message.contains("which deleted claim") {
        return "claim";
    }
    let starts =
        [("the operator scaled", "size"), ("the operator deleted claim", "claim"), ("the operator deleted pod", "pod")];
    starts.into_iter().find(|(start, _)| message.starts_with(start)).map_or("workload", |(_, victim)| victim)
}
