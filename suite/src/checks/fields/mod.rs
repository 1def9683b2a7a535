//! The checks on edits of single fields: `edit-applied`, `removal-undone`, `field-read` and `config-reloaded`.
//!
//! They give their findings when the case ends, so that one run can judge many fields.

mod config;
mod effects;
mod settling;
#[cfg(test)]
mod tests;
mod trace;

pub use effects::{Fault, FieldEffects};
pub use settling::{awaits_effects, breakage, excuse};
pub use trace::object_of;

use super::{Assessment, Check, CheckId, Finding, Scope};
use crate::case::Script;
use crate::history::{Entry, Event, State};

pub struct FieldCheck {
    id: CheckId,
    not_checked: Option<&'static str>,
}

impl FieldCheck {
    pub fn new(id: CheckId) -> Self {
        Self { id, not_checked: None }
    }
}

impl CheckId {
    pub fn is_about_fields(self) -> bool {
        matches!(self, Self::EditApplied | Self::RemovalUndone | Self::FieldRead | Self::ConfigReloaded)
    }
}

impl Check for FieldCheck {
    fn scope(&self, script: &Script) -> Result<Scope, &'static str> {
        Ok(if script.sets_fields() { Scope::Settled } else { Scope::Unused })
    }

    fn observe(&mut self, state: &State, entry: &Entry) -> Option<Finding> {
        let Event::Finished = entry.event else { return None };
        let effects = FieldEffects::of(state);
        self.not_checked = (!effects.judged.contains(&self.id)).then_some(match self.id {
            CheckId::EditApplied => "no value was both edited in and given at creation, or changed after it had shown",
            CheckId::RemovalUndone => "no value that had shown was removed",
            CheckId::FieldRead => "no field is listed under `expectEffect`",
            _ => "no edit changed a ConfigMap or a Secret that a member uses",
        });
        let faults: Vec<_> = effects.faults.iter().filter(|fault| fault.check == self.id).collect();
        let message = Vec::from_iter(faults.iter().map(|fault| fault.message.as_str())).join("; ");
        (!faults.is_empty()).then(|| Finding::new(message, faults.iter().flat_map(|fault| fault.evidence.clone())))
    }

    fn assess(&self, _: &State) -> Assessment {
        Assessment { not_checked: self.not_checked, ..Assessment::default() }
    }
}
