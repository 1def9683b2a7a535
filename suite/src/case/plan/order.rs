//! Refuses steps that come in an order in which no operator could pass.

use crate::case::syntax::{self, Plain};
use crate::case::{Action, Ailment, Control, Course, Edit, Hitch, Mishap, OnRequest, OnWatch, Patients};
use crate::input::Error;
use crate::profile::Change;

/// What the steps so far have left in force.
#[derive(Clone, Default)]
pub struct Order {
    absent: bool,
    operator_stopped: bool,
    /// A fault stands under which nothing can settle.
    blocked: bool,
    /// A pod fault stands under which only a deletion can.
    ailing: bool,
    cut: Vec<String>,
    broken: bool,
    armed: bool,
    edited: bool,
    sweeps: bool,
    /// Nothing has been done since the resource settled.
    settled: bool,
}

impl Order {
    /// The next of the steps with which every case ends, unless it has taken them.
    pub fn implied(&self) -> Option<syntax::Step> {
        match self.settled {
            true => None,
            false if self.bars_settling() => Some(syntax::Step::Heal(Plain {})),
            false => Some(syntax::Step::Settle(Default::default())),
        }
    }

    fn bars_settling(&self) -> bool {
        self.blocked || !self.cut.is_empty() || (self.ailing && !self.absent)
    }

    pub fn admit(&mut self, action: &Action) -> Result<(), Error> {
        self.mistake(action).map_or(Ok(()), |(problem, cure)| Err(Error::new(problem).cure(cure)))?;
        self.settled = matches!(action, Action::Settle { .. } | Action::Portray);
        match action {
            Action::Settle { .. } | Action::WaitForFault => self.armed = false,
            Action::DeleteResource { .. } => self.absent = true,
            Action::Recreate { .. } => (self.absent, self.edited) = (false, true),
            Action::Edit(Edit { course, revision, .. }) => {
                self.edited = true;
                self.broken =
                    *course == Course::Broken || (self.broken && *course == Course::Ordinary && revision.is_none());
            }
            Action::Operator(control) => {
                self.operator_stopped = *control == Control::Stop;
                self.blocked |= *control == Control::RestartStale;
            }
            Action::OnRequest(OnRequest { mishap, .. }) => {
                (self.armed, self.blocked) = (true, self.blocked || *mishap == Mishap::Stall)
            }
            Action::OnWatch(OnWatch { hitch: Hitch::Cut, of, .. }) => self.cut.push(of.clone()),
            Action::OnWatch(OnWatch { hitch: Hitch::Expire, of, .. }) => self.cut.retain(|cut| cut != of),
            Action::OnPods { ailment: Ailment::Vanish, .. } => self.blocked = true,
            Action::OnPods { patients: Patients::One(_) | Patients::All, .. } => {
                self.ailing |= action.strikes_members()
            }
            Action::Heal => (self.blocked, self.ailing, self.armed, self.cut) = Default::default(),
            Action::Sweep => self.sweeps = true,
            _ => {}
        }
        Ok(())
    }

    fn mistake(&self, action: &Action) -> Option<(&'static str, &'static str)> {
        let awaits_operator = matches!(
            action,
            Action::Settle { .. }
                | Action::WaitForRemovedPods
                | Action::WaitForNewPods
                | Action::WaitForFault
                | Action::WaitForVolumes
        );
        let settles = matches!(action, Action::Settle { .. });
        let needs_resource = action.group().is_some()
            || matches!(
                action,
                Action::Edit(_)
                    | Action::Write { .. }
                    | Action::DeleteResource { .. }
                    | Action::DeletePods { .. }
                    | Action::DeleteChildren
                    | Action::Portray
            );
        Some(match action {
            _ if awaits_operator && self.operator_stopped => {
                ("the operator is stopped", "put `operator: start` before it")
            }
            _ if settles && self.bars_settling() => {
                ("nothing can settle under the fault that stands", "put `heal` before it")
            }
            _ if settles && self.broken && !self.absent => {
                ("a broken template cannot settle", "put `change: revert` before it")
            }
            _ if needs_resource && self.absent => ("the resource is deleted", "put `recreate` before it"),
            Action::Portray if !self.settled => ("the resource may still be changing", "put `settle` before it"),
            Action::Recreate { .. } if !self.absent => {
                ("the resource exists", "put `delete: {resource: background}` before it")
            }
            Action::Operator(Control::Start) if !self.operator_stopped => {
                ("the operator runs", "use `operator: restart`")
            }
            Action::Operator(Control::RestartStale) if !self.edited => {
                ("there is no older view", "put an edit or `recreate` before it")
            }
            Action::OnRequest(_) if self.armed => {
                ("another fault is still armed", "put `settle` or `waitFor: fault` between them")
            }
            Action::WaitForFault if !self.armed => ("no fault is armed", "put `onRequest` before it"),
            Action::WaitForNewPods if !self.edited => {
                ("nothing has asked for a pod", "put `scale` or `change` before it")
            }
            Action::OnRequest(_) | Action::Sweep if self.sweeps => {
                ("a sweep arms its own faults", "move this step before `sweep`")
            }
            Action::Edit(Edit { change: Change::Template, course: Course::Broken, .. }) if self.broken => {
                ("the template is broken already", "put `change: revert` before it")
            }
            _ => return None,
        })
    }
}
