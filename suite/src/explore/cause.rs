//! What a failure needs in order to show, without its numbers and names. It tells one finding from another.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::case::{Action, Case, OperatorAction, PodTargets, Script, TemplateEdit};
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
        let with = case.document.value["steps"][0]["create"]["with"].as_object().into_iter().flatten();
        let mut phases = vec![vec![]];
        for (index, action) in script.actions().enumerate().take(steps) {
            match action {
                Action::Settle { .. } => phases.push(vec![]),
                _ => phases.last_mut().into_iter().for_each(|phase| phase.extend(words(script, index))),
            }
            if matches!(action, Action::Snapshot) {
                break;
            }
        }
        phases.retain(|phase| !phase.is_empty());
        Self {
            phases,
            promises: with.map(|(key, value)| format!("{key}: {}", value.as_str().unwrap_or_default())).collect(),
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

/// What the step at `index` does to the operator's task. Steps that only wind a fault up, or watch, do nothing to it.
fn words(script: &Script, index: usize) -> Vec<String> {
    let name = |value: serde_json::Value| value.as_str().unwrap_or_default().to_owned();
    let word = match &script.steps[index].action {
        Action::Edit(edit) => {
            let (old, new) = (&script.steps[index - 1].sizes, &script.steps[index].sizes);
            let moved = script.groups.iter().zip(old.iter().zip(new)).filter(|(_, (old, new))| old != new);
            let whom =
                if moved.clone().all(|(group, _)| group.role == Some(Role::Follower)) { " followers" } else { "" };
            let word = match (edit.change, edit.template) {
                (Change::ScaleUp, _) => Some(format!("grow{whom}")),
                (Change::ScaleDown, _) => Some(format!("shrink{whom}")),
                (_, TemplateEdit::Broken) => Some("broken".into()),
                (Change::Template | Change::Resume, _) => None,
                (change, _) => Some(name(json!(change))),
            };
            return word.into_iter().chain(edit.revision.iter().map(|_| "template".into())).collect();
        }
        Action::Hold { resyncs: 2.., .. } if matches!(script.steps[index - 1].action, Action::Settle { .. }) => "idle",
        Action::WaitForRemovedPods => "pods gone",
        Action::WaitForFailover => "failover",
        Action::DeleteWorkload { .. } => "delete workload",
        Action::DeletePod { .. } | Action::DeletePods { .. } => "delete pods",
        Action::DeleteChildren => "delete children",
        Action::DeleteVolume(_) => "delete volume",
        Action::Orphan { .. } => "orphan",
        Action::DeleteResource { foreground: true } => return vec!["foreground".into(), "delete".into()],
        Action::DeleteResource { .. } => "delete",
        Action::Operator(OperatorAction::RestartStale) => "stale view",
        Action::Operator(OperatorAction::Stop | OperatorAction::Restart) => "restart",
        Action::OnRequest(fault) => return vec![name(json!(fault.fault))],
        Action::OnWatch(fault) => return vec![name(json!(fault.fault))],
        Action::OnPods { pod_targets: PodTargets::New, fault } => {
            return vec![format!("new pods {}", name(json!(fault)))];
        }
        Action::OnPods { fault, .. } => return vec![name(json!(fault))],
        Action::Snapshot => "compare",
        action @ (Action::Disown { .. } | Action::Recreate { .. } | Action::CreateNeighbour { .. }) => action.word(),
        _ => return vec![],
    };
    vec![word.to_owned()]
}
