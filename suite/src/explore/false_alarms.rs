//! Valid steps that a correct operator might not pass. The search generates none, and shrinking adds none.

use std::collections::BTreeSet;

use crate::case::{
    Action, Edit, OnRequest, OnWatch, OperatorAction, PlannedStep, PodFault, PodTargets, RequestFault, Script,
    TemplateEdit, WatchFault,
};
use crate::profile::{Change, Role, VolumesOnDelete};

/// Whether a risk applies, and what it is.
type Rule = (bool, &'static str);

/// The reasons why a correct operator might fail the script.
pub fn risks(script: &Script) -> BTreeSet<&'static str> {
    let rules = (1..script.steps.len()).flat_map(|index| Position { script, index }.rules());
    rules.filter_map(|(applies, risk)| applies.then_some(risk)).collect()
}

/// One step among the others.
struct Position<'a> {
    script: &'a Script,
    index: usize,
}

fn any(steps: &[PlannedStep], test: impl Fn(&Action) -> bool) -> bool {
    steps.iter().any(|step| test(&step.action))
}

fn change(action: &Action) -> Option<Change> {
    if let Action::Edit(edit) = action { Some(edit.change) } else { None }
}

fn edits_members(action: &Action) -> bool {
    change(action).is_some_and(|change| change != Change::Metadata)
}

fn only_grows(action: &Action) -> bool {
    matches!(action, Action::Edit(Edit { change: Change::ScaleUp, revision: None, .. }))
}

fn deletes_resource(action: &Action) -> bool {
    matches!(action, Action::DeleteResource { .. })
}

fn acts_on_members(action: &Action) -> bool {
    let effects = action.effects();
    edits_members(action) || effects.takes_members_down || effects.group().is_some() || deletes_resource(action)
}

/// Whether it is a fault that keeps the operator from seeing or from acting.
fn blocks_operator(action: &Action) -> bool {
    matches!(
        action,
        Action::OnRequest(OnRequest { fault: RequestFault::Stall, .. })
            | Action::OnWatch(OnWatch { fault: WatchFault::Cut, .. })
            | Action::Operator(OperatorAction::RestartStale)
            | Action::Partition(_)
    )
}

fn writes_keys(action: &Action) -> bool {
    matches!(action, Action::KeepWriting) || matches!(action, Action::Write { keys } if !keys.is_empty())
}

impl Position<'_> {
    /// The steps before this one, back to the last that `starts`.
    fn since(&self, starts: impl Fn(&Action) -> bool) -> &[PlannedStep] {
        let earlier = &self.script.steps[..self.index];
        &earlier[earlier.iter().rposition(|step| starts(&step.action)).unwrap_or(0)..]
    }

    fn since_settled(&self) -> &[PlannedStep] {
        self.since(|action| action.effects().settles)
    }

    fn since_healed(&self) -> &[PlannedStep] {
        self.since(|action| action.effects().heals)
    }

    fn sizes(&self) -> &[u32] {
        &self.script.steps[self.index].sizes
    }

    fn members(&self, followers: bool) -> u32 {
        let sizes = self.script.groups.iter().zip(self.sizes());
        sizes.filter(|(group, _)| (group.role == Some(Role::Follower)) == followers).map(|(_, size)| size).sum()
    }

    /// Whether any one member can be spared.
    fn is_redundant(&self) -> bool {
        match self.script.groups.iter().any(|group| group.role == Some(Role::Follower)) {
            true => self.members(true) >= self.members(false),
            false => self.members(false) >= 3,
        }
    }

    /// The rules for every step, which ask its effects, and then those that only one kind of step adds.
    fn rules(&self) -> Vec<Rule> {
        let (action, earlier) = (&self.script.steps[self.index].action, &self.script.steps[..self.index]);
        let (phase, unhealed) = (self.since_settled(), self.since_healed());
        let stopped = self.since(|action| matches!(change(action), Some(Change::Stop | Change::Resume)));
        let stopped = change(&stopped[0].action) == Some(Change::Stop);
        let (acts, resumes) = (acts_on_members(action), change(action) == Some(Change::Resume));
        let mut rules = vec![
            (acts && any(phase, |it| matches!(it, Action::DeleteVolume(_))), "a lost volume is still being refilled"),
            (acts && stopped != resumes, "the members are not as it assumes"),
            (self.members(false) == 0 && any(&self.script.steps, writes_keys), "no member is left to hold the keys"),
        ];
        rules.extend(match action {
            Action::Edit(edit) => self.edit_rules(edit),
            Action::DeleteVolume(_) => vec![
                (!self.is_redundant(), "the lost volume has no copy"),
                (
                    any(phase, acts_on_members) || any(earlier, |it| matches!(it, Action::KeepWriting)),
                    "its copy may be behind",
                ),
            ],
            Action::Drain => vec![
                (!self.is_redundant(), "a budget may rightly keep the only copy"),
                (any(phase, acts_on_members) || any(unhealed, blocks_operator), "a budget may rightly wait"),
            ],
            Action::Drift(_) => {
                vec![(
                    any(phase, acts_on_members)
                        || any(unhealed, blocks_operator)
                        || any(unhealed, |it| it.effects().keeps_them_down),
                    "the operator may rightly wait",
                )]
            }
            Action::WaitForFailover => {
                let is_down = |it: &Action| matches!(it, Action::OnPods { .. }) && it.effects().keeps_them_down;
                let due = any(unhealed, |it| is_down(it) || it.isolates());
                let is_blocked = any(unhealed, |it| blocks_operator(it) && !it.isolates());
                vec![
                    (!self.is_redundant(), "nobody can take over"),
                    (!due || any(phase, edits_members) || is_blocked, "no failover is due"),
                ]
            }
            Action::WaitForRemovedPods | Action::WaitForNewPods | Action::WaitForVolumes => self.wait_rules(action),
            Action::Settle { .. } => vec![(self.needs_a_pod_that_crashes(), "a wanted pod cannot start")],
            Action::DeleteResource { .. } => vec![
                (any(earlier, |it| matches!(it, Action::Disown { .. })), "a workload may have no owner"),
                (any(phase, |it| matches!(it, Action::Orphan { .. })), "pods may have no owner"),
                (any(earlier, |it| it.effects().acts_on_neighbour), "a neighbour's objects may stay"),
                (any(phase, |it| edits_members(it) && !only_grows(it)), "two volume policies may apply"),
            ],
            Action::Recreate { keep_volumes: true, .. } => {
                vec![(
                    self.script.promises.volumes_on_delete != Some(VolumesOnDelete::Retain),
                    "no volumes are retained",
                )]
            }
            Action::Operator(OperatorAction::RestartStale) => {
                // To obey an older template or a larger size for a while does no lasting harm. Nor does an older
                // field, but that must be gone again in the end.
                let last = &self.since(|it| matches!(it, Action::Edit(_) | Action::Recreate { .. }))[0].action;
                let must_be_ignored = only_grows(last)
                    || matches!(change(last), Some(Change::Storage | Change::Resume | Change::Metadata))
                    || last.effects().sets_fields
                    || matches!(last, Action::Recreate { .. });
                vec![(!must_be_ignored || any(phase, acts_on_members), "the older view is harmless, or too recent")]
            }
            _ => return rules,
        });
        rules
    }

    fn edit_rules(&self, edit: &Edit) -> Vec<Rule> {
        let resizes = matches!(edit.change, Change::ScaleUp | Change::ScaleDown);
        let last_on_operator = &self.since(|it| matches!(it, Action::Operator(_)))[0].action;
        let stopped = matches!(last_on_operator, Action::Operator(OperatorAction::Stop));
        let observed = any(self.since(edits_members), |it| ["waitFor", "hold"].contains(&it.word()));
        let second = edit.change != Change::Metadata && any(self.since_settled(), edits_members);
        vec![
            (resizes && self.sizes() == self.script.steps[self.index - 1].sizes, "the size stays"),
            (self.script.refusals.iter().any(|refusal| refusal.of == edit.change), "the operator refuses the change"),
            // The resource could settle on the second edit before the operator has acted on the first.
            (second && !observed && !stopped, "an edit follows one that has had no visible effect"),
            (second && matches!(edit.change, Change::Stop | Change::Resume), "a change is stopped half done"),
        ]
    }

    fn wait_rules(&self, wait: &Action) -> Vec<Rule> {
        let phase = self.since_settled();
        let mut asked = phase.iter().map(|step| &step.action).filter(|action| edits_members(action));
        let due = match (asked.next(), asked.next()) {
            (Some(Action::Edit(edit)), None) if matches!(wait, Action::WaitForRemovedPods) => {
                edit.change == Change::ScaleDown && edit.revision.is_none()
            }
            (Some(Action::Edit(edit)), None) if matches!(wait, Action::WaitForNewPods) => {
                let mut groups = self.script.groups.iter().zip(self.sizes());
                let rolls =
                    groups.any(|(group, size)| group.rolls && *size > 0) && edit.template != TemplateEdit::Reverted;
                edit.change == Change::ScaleUp || (edit.change == Change::Template && rolls)
            }
            (first, second) => first.and_then(change) == Some(Change::Storage) && second.is_none(),
        };
        // A volume must grow for a member that has crashed, which may be for lack of room.
        let excused =
            |it: &Action| matches!((wait, it), (Action::WaitForVolumes, Action::OnPods { fault: PodFault::Crash, .. }));
        let blocks = |it: &Action| blocks_operator(it) || (it.effects().keeps_them_down && !excused(it));
        vec![
            (!due || any(phase, deletes_resource), "nothing has asked for the event"),
            (any(self.since_healed(), blocks), "the operator may rightly wait"),
        ]
    }

    /// Whether new pods crash, and the steps since that fault need one.
    fn needs_a_pod_that_crashes(&self) -> bool {
        let unhealed = self.since_healed();
        let fault =
            unhealed.iter().position(|step| matches!(step.action, Action::OnPods { pod_targets: PodTargets::New, .. }));
        fault.is_some_and(|fault| {
            let grown = unhealed[fault].sizes.iter().zip(self.sizes()).any(|(old, new)| new > old);
            let resizes = |it: &Action| {
                matches!(it, Action::Edit(Edit { change: Change::ScaleUp | Change::ScaleDown, revision: None, .. }))
            };
            grown || any(&unhealed[fault..], |it| acts_on_members(it) && !resizes(it))
        })
    }
}
