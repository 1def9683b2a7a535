//! What a failure needs in order to show, without its numbers and names. It tells one finding from another.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::case::{Action, Case, PodTargets, Script, TemplateEdit};
use crate::input::plain;
use crate::profile::{Change, Role};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Cause {
    /// What is done, in words, from each `settle` to the next.
    phases: Vec<Vec<String>>,
    /// What `create.with` asks for.
    promises: BTreeSet<String>,
    /// The most members at any time.
    members: u32,
}

impl Cause {
    /// That of the first `steps` of a case.
    pub fn outline(case: &Case, script: &Script, steps: usize) -> Self {
        let with = json!(case.create().with);
        let with = with.as_object().into_iter().flatten();
        let mut phases = vec![vec![]];
        for (index, action) in script.actions().enumerate().take(steps) {
            phases.last_mut().into_iter().for_each(|phase| phase.extend(words(script, index)));
            if matches!(action, Action::Snapshot) {
                break;
            } else if action.effects().settles {
                phases.push(vec![]);
            }
        }
        phases.retain(|phase| !phase.is_empty());
        Self {
            phases,
            promises: with.map(|(key, value)| format!("{key}: {}", plain(value))).collect(),
            members: script.steps.iter().take(steps).map(|step| step.sizes.iter().sum()).max().unwrap_or(0),
        }
    }

    /// Whether this does all that `other` does, in the same order, on a resource that is no smaller.
    pub fn includes(&self, other: &Self) -> bool {
        let within = |few: &[String], many: &[String]| {
            let mut many = many.iter();
            few.iter().all(|word| many.any(|it| it == word))
        };
        let mut phases = self.phases.iter();
        self.members >= other.members
            && other.promises.is_subset(&self.promises)
            && other.phases.iter().all(|few| phases.any(|many| within(few, many)))
    }

    /// Whether either includes the other. Both are shrunk, so a promise that only one has is what its failure needs.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.promises == other.promises && (self.includes(other) || other.includes(self))
    }

    /// Whether the two differ at most in the direction of their resizes.
    pub fn mirrors(&self, other: &Self) -> bool {
        let unsigned =
            |cause: &Self| cause.words().iter().map(|word| word.replace("shrink", "grow")).collect::<Vec<_>>();
        unsigned(self) == unsigned(other)
    }

    pub fn words(&self) -> Vec<&str> {
        let words: Vec<_> = self.phases.iter().flatten().map(String::as_str).collect();
        if words.is_empty() { vec!["create"] } else { words }
    }
}

/// What a cause calls the step at `index`. `search.json` stores these words.
fn words(script: &Script, index: usize) -> Vec<String> {
    match &script.steps[index].action {
        Action::Edit(edit) => {
            let (old, new) = (&script.steps[index - 1].sizes, &script.steps[index].sizes);
            let mut moved = script.groups.iter().zip(old.iter().zip(new)).filter(|(_, (old, new))| old != new);
            let whom = if moved.all(|(group, _)| group.role == Some(Role::Follower)) { " followers" } else { "" };
            let word = match (edit.change, edit.template) {
                (Change::ScaleUp, _) => Some(format!("grow{whom}")),
                (Change::ScaleDown, _) => Some(format!("shrink{whom}")),
                (_, TemplateEdit::Broken) => Some("broken".into()),
                (Change::Template | Change::Resume, _) => None,
                _ if edit.fields.is_some() => Some("set".into()),
                (change, _) => Some(plain(&json!(change))),
            };
            word.into_iter().chain(edit.revision.iter().map(|_| "template".into())).collect()
        }
        Action::Hold { resyncs: 2.., .. } if script.steps[index - 1].action.effects().settles => vec!["idle".into()],
        Action::OnRequest(request) => vec![plain(&json!(request.fault))],
        Action::OnWatch(watch) => vec![plain(&json!(watch.fault))],
        Action::OnPods { pod_targets: PodTargets::New, fault } => vec![format!("new pods {}", plain(&json!(fault)))],
        Action::OnPods { fault, .. } => vec![plain(&json!(fault))],
        other => other.effects().cause.iter().map(ToString::to_string).collect(),
    }
}
