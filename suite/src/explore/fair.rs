//! Steps that are valid, but that a correct operator might not pass. Neither the search nor shrinking brings one about.

use std::collections::BTreeSet;

use crate::case::{
    Action, Edit, OnRequest, OnWatch, OperatorAction, PlannedStep, PodFault, PodTargets, RequestFault, Script,
    TemplateEdit, WatchFault,
};
use crate::profile::{Change, Remains, Role};

/// What is unfair about the script.
pub fn objections(script: &Script) -> BTreeSet<&'static str> {
    let at = |index: usize| Place { script, index }.objections();
    (1..script.steps.len()).flat_map(at).filter_map(|(holds, objection)| holds.then_some(objection)).collect()
}

/// One step among the others.
struct Place<'a> {
    script: &'a Script,
    index: usize,
}

fn any(steps: &[PlannedStep], test: impl Fn(&Action) -> bool) -> bool {
    steps.iter().any(|step| test(&step.action))
}

fn settles(action: &Action) -> bool {
    matches!(action, Action::Settle { .. })
}

fn change(action: &Action) -> Option<Change> {
    if let Action::Edit(edit) = action { Some(edit.change) } else { None }
}

/// Whether it is an edit that concerns the members.
fn edits(action: &Action) -> bool {
    change(action).is_some_and(|change| change != Change::Metadata)
}

fn only_grows(action: &Action) -> bool {
    matches!(action, Action::Edit(Edit { change: Change::ScaleUp, revision: None, .. }))
}

/// Whether it needs the members to be there.
fn acts(action: &Action) -> bool {
    edits(action)
        || action.effects().takes_members_down
        || action.effects().group().is_some()
        || matches!(action, Action::DeleteResource { .. })
}

/// Whether it is a fault that keeps the operator from seeing or from acting.
fn blinds(action: &Action) -> bool {
    matches!(
        action,
        Action::OnRequest(OnRequest { fault: RequestFault::Stall, .. })
            | Action::OnWatch(OnWatch { fault: WatchFault::Cut, .. })
            | Action::Operator(OperatorAction::RestartStale)
    )
}

fn is_kept_down(action: &Action) -> bool {
    matches!(action, Action::OnPods { .. }) && action.effects().takes_members_down
}

impl Place<'_> {
    /// The steps before this one, back to the last that `starts`.
    fn since(&self, starts: impl Fn(&Action) -> bool) -> &[PlannedStep] {
        let earlier = &self.script.steps[..self.index];
        &earlier[earlier.iter().rposition(|step| starts(&step.action)).unwrap_or(0)..]
    }

    fn members(&self, followers: bool) -> u32 {
        let sizes = self.script.groups.iter().zip(&self.script.steps[self.index].sizes);
        sizes.filter(|(group, _)| (group.role == Some(Role::Follower)) == followers).map(|(_, size)| size).sum()
    }

    /// Whether any one member can be spared.
    fn is_redundant(&self) -> bool {
        match self.script.groups.iter().any(|group| group.role == Some(Role::Follower)) {
            true => self.members(true) >= self.members(false),
            false => self.members(false) >= 3,
        }
    }

    fn objections(&self) -> Vec<(bool, &'static str)> {
        let (step, before) = (&self.script.steps[self.index], &self.script.steps[self.index - 1]);
        let (action, earlier, phase) = (&step.action, &self.script.steps[..self.index], self.since(settles));
        let standing = self.since(|action| matches!(action, Action::Heal));
        let stopped = self.since(|action| matches!(change(action), Some(Change::Stop | Change::Resume)));
        let stopped = change(&stopped[0].action) == Some(Change::Stop);
        let loses_volume = |action: &Action| matches!(action, Action::DeleteVolume(_));
        let mut objections = vec![
            (acts(action) && any(phase, loses_volume), "a second blow while a volume is refilled"),
            (acts(action) && stopped != (change(action) == Some(Change::Resume)), "the members are not as it assumes"),
            (self.members(false) == 0 && any(&self.script.steps, stores), "nobody is left to hold the keys"),
        ];
        objections.extend(match action {
            Action::Edit(edit) => self.to_edit(edit, step.sizes == before.sizes),
            Action::DeleteVolume(_) => vec![
                (!self.is_redundant(), "the lost volume has no copy"),
                (any(phase, acts) || any(earlier, |it| matches!(it, Action::KeepWriting)), "its copy may be behind"),
            ],
            Action::WaitForFailover => vec![
                (!self.is_redundant(), "nobody can take over"),
                (any(phase, edits) || any(standing, blinds) || !any(standing, is_kept_down), "no failover is due"),
            ],
            Action::WaitForRemovedPods | Action::WaitForNewPods | Action::WaitForVolumes => self.to_wait(action),
            Action::Settle { .. } => vec![(self.awaits_the_stillborn(standing), "a wanted pod cannot start")],
            Action::DeleteResource { .. } => vec![
                (any(earlier, |it| matches!(it, Action::Disown { .. })), "a workload may have no owner"),
                (any(phase, |it| matches!(it, Action::Orphan { .. })), "pods may have no owner"),
                (any(earlier, |it| matches!(it, Action::CreateNeighbour { .. })), "a neighbour's objects may stay"),
                (any(phase, |it| edits(it) && !only_grows(it)), "two volume policies may apply"),
            ],
            Action::Recreate { keep_volumes: true, .. } => {
                vec![(self.script.promises.volumes_on_delete != Some(Remains::Retain), "no volumes are retained")]
            }
            Action::Operator(OperatorAction::RestartStale) => {
                // To obey an older template or a larger size for a while does no lasting harm.
                let last = &self.since(|it| matches!(it, Action::Edit(_) | Action::Recreate { .. }))[0].action;
                let must_be_ignored = only_grows(last)
                    || matches!(change(last), Some(Change::Storage | Change::Resume | Change::Metadata))
                    || matches!(last, Action::Recreate { .. });
                vec![(!must_be_ignored || any(phase, acts), "the older view is harmless, or is still being left")]
            }
            _ => vec![],
        });
        objections
    }

    fn to_edit(&self, edit: &Edit, same_sizes: bool) -> Vec<(bool, &'static str)> {
        let (phase, resizes) = (self.since(settles), matches!(edit.change, Change::ScaleUp | Change::ScaleDown));
        let away = matches!(
            self.since(|it| matches!(it, Action::Operator(_)))[0].action,
            Action::Operator(OperatorAction::Stop)
        );
        let observed = any(self.since(edits), |it| ["waitFor", "hold"].contains(&it.word()));
        let second = edit.change != Change::Metadata && any(phase, edits);
        vec![
            (resizes && same_sizes, "the size stays"),
            (self.script.refusals.iter().any(|refusal| refusal.of == edit.change), "the operator refuses the change"),
            // The resource could settle on the second edit before the operator has acted on the first.
            (second && !observed && !away, "an edit follows one that has had no visible effect"),
            (second && matches!(edit.change, Change::Stop | Change::Resume), "a change is stopped half done"),
        ]
    }

    fn to_wait(&self, wait: &Action) -> Vec<(bool, &'static str)> {
        let (phase, standing) = (self.since(settles), self.since(|action| matches!(action, Action::Heal)));
        let mut asked = phase.iter().map(|step| &step.action).filter(|action| edits(action));
        let due = match (asked.next(), asked.next(), wait) {
            (Some(Action::Edit(edit)), None, Action::WaitForRemovedPods) => {
                edit.change == Change::ScaleDown && edit.revision.is_none()
            }
            (Some(Action::Edit(edit)), None, Action::WaitForNewPods) => {
                let mut groups = self.script.groups.iter().zip(&self.script.steps[self.index].sizes);
                let rolls =
                    groups.any(|(group, size)| group.rolls && *size > 0) && edit.template != TemplateEdit::Reverted;
                edit.change == Change::ScaleUp || (edit.change == Change::Template && rolls)
            }
            (Some(Action::Edit(edit)), None, _) => edit.change == Change::Storage,
            _ => false,
        };
        // A volume must grow for a member that has crashed, which may be for lack of room.
        let excused =
            |it: &Action| matches!((wait, it), (Action::WaitForVolumes, Action::OnPods { fault: PodFault::Crash, .. }));
        let hindered = any(standing, |it| blinds(it) || (is_kept_down(it) && !excused(it)));
        vec![
            (!due || any(phase, |it| matches!(it, Action::DeleteResource { .. })), "nothing has asked for the event"),
            (hindered, "the operator may rightly wait"),
        ]
    }

    fn awaits_the_stillborn(&self, standing: &[PlannedStep]) -> bool {
        let fault =
            standing.iter().position(|step| matches!(step.action, Action::OnPods { pod_targets: PodTargets::New, .. }));
        fault.is_some_and(|fault| {
            let grown =
                standing[fault].sizes.iter().zip(&self.script.steps[self.index].sizes).any(|(old, new)| new > old);
            let resizes = |it: &Action| {
                matches!(it, Action::Edit(Edit { change: Change::ScaleUp | Change::ScaleDown, revision: None, .. }))
            };
            grown || any(&standing[fault..], |it| acts(it) && !resizes(it))
        })
    }
}

fn stores(action: &Action) -> bool {
    matches!(action, Action::KeepWriting) || matches!(action, Action::Write { keys } if !keys.is_empty())
}
