//! What the steps so far have left in force. By this, steps are refused in an order that no operator could pass.

use super::steps::Step;
use super::{Effects, Lifecycle};
use crate::input::Error;

#[derive(Clone, Default)]
pub struct InForce {
    pub resource_deleted: bool,
    pub operator_stopped: bool,
    /// A fault stands under which nothing can settle.
    pub blocked: bool,
    /// The operator sees an older resource, and so no nudge.
    pub stale_view: bool,
    /// A pod fault stands under which only a deletion can.
    pub pods_down: bool,
    /// The `of` of each watch that is cut.
    pub cut_watches: Vec<String>,
    pub template_broken: bool,
    pub fault_armed: bool,
    pub edited: bool,
    pub in_sweep: bool,
    /// Nothing has been done since the resource settled.
    pub settled: bool,
    /// What is wrong with the place of the step that is being planned. It counts only if that step is taken.
    mistake: Option<Error>,
}

impl InForce {
    /// The next of the steps with which every case ends, unless it has taken them.
    pub fn implied(&self) -> Option<Step> {
        let next = if self.blocks_settling() { Step::HEAL } else { Step::SETTLE };
        (!self.settled).then_some(next)
    }

    pub fn blocks_settling(&self) -> bool {
        self.blocked || !self.cut_watches.is_empty() || (self.pods_down && !self.resource_deleted)
    }

    /// Refuses the step that is being planned. The last reason that is given wins.
    pub fn refuse_if(&mut self, is_wrong: bool, problem: &str, cure: &str) {
        if is_wrong {
            self.mistake = Some(Error::new(problem).cure(cure));
        }
    }

    /// Applies the rules that hold for every step.
    pub fn admit(&mut self, step: &Effects) -> Result<(), Error> {
        let (deleted, stopped) = (self.resource_deleted, self.operator_stopped);
        self.refuse_if(step.needs_resource && deleted, "the resource is deleted", "put `recreate` before it");
        self.refuse_if(step.needs_operator && stopped, "the operator is stopped", "put `operator: start` before it");
        self.settled = step.settles;
        self.resource_deleted = step.lifecycle.map_or(deleted, |change| change == Lifecycle::Delete);
        self.mistake.take().map_or(Ok(()), Err)
    }
}
