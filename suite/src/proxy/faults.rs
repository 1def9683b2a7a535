//! The faults that are in force.

use std::time::Duration;

use super::Shared;
use super::call::Parsed;
use crate::case::{Hitch, Mishap, OnRequest};
use crate::history::Event;

#[derive(Default)]
pub struct Faults {
    pub armed: Option<Armed>,
    pub holds: Vec<Hold>,
    pub older: Option<Older>,
    /// Requests wait: all of them if it is shut, and all but the spared ones if it is stalled.
    pub shut: bool,
    pub stalled: bool,
    /// A fault has shut it.
    pub kills: bool,
    /// Each time that watches were broken, their plurals.
    pub breaks: Vec<Vec<String>>,
}

pub struct Armed {
    pub fault: OnRequest,
    pub step: usize,
    /// How many requests have counted.
    pub seen: u32,
}

/// Trouble for the watches of some plurals.
pub struct Hold {
    pub plurals: Vec<String>,
    pub hitch: Hitch,
    pub by: Duration,
    /// How many watches are yet to expire.
    pub watches: usize,
    /// Its step and its words, until it has had an effect.
    pub unfired: Option<(usize, String)>,
}

/// An older view of one plural.
pub struct Older {
    pub plural: String,
    pub revision: u64,
    pub step: usize,
    pub shown: bool,
}

impl Faults {
    pub fn add(&mut self, hold: Hold) {
        if hold.hitch != Hitch::Delay {
            self.breaks.push(hold.plurals.clone());
            self.holds.retain(|other| other.hitch != Hitch::Cut || other.plurals != hold.plurals);
        }
        self.holds.push(hold);
    }

    pub fn hold(&self, plural: &str, hitch: Hitch) -> Option<&Hold> {
        self.holds.iter().find(|hold| hold.is(plural, hitch))
    }

    pub fn lag(&self) -> Duration {
        self.holds.iter().filter(|hold| hold.hitch == Hitch::Delay).map(|hold| hold.by).max().unwrap_or_default()
    }

    pub fn heal(&mut self) -> Vec<String> {
        self.stalled = false;
        let armed = self.armed.take().filter(|armed| !armed.fault.if_sent).map(|armed| armed.fault.to_string());
        let older = self.older.take().filter(|older| !older.shown).map(|_| "show an older view".to_owned());
        self.holds.drain(..).filter_map(|hold| Some(hold.unfired?.1)).chain(armed).chain(older).collect()
    }
}

impl Hold {
    fn is(&self, plural: &str, hitch: Hitch) -> bool {
        self.hitch == hitch && self.plurals.iter().any(|own| own == plural)
    }
}

impl Shared {
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut Faults) -> T) -> T {
        let mut outcome = None;
        self.faults.send_modify(|faults| outcome = Some(change(faults)));
        outcome.expect("the closure has run")
    }

    /// Whether the armed fault is one of `mishaps`, and this request would be its turn.
    pub(super) fn is_due(&self, request: &Parsed, mishaps: &[Mishap]) -> bool {
        let faults = self.faults.borrow();
        let armed = faults.armed.as_ref().filter(|armed| mishaps.contains(&armed.fault.mishap));
        armed.is_some_and(|armed| request.is_meant_by(&armed.fault) && armed.seen + 1 == armed.fault.nth.get())
    }

    /// Counts the request if the armed fault is one of `mishaps`, and fires if it is its turn.
    pub(super) fn strike(&self, request: &Parsed, mishaps: &[Mishap]) -> Option<Mishap> {
        let counts = |armed: &Armed| mishaps.contains(&armed.fault.mishap) && request.is_meant_by(&armed.fault);
        if !self.faults.borrow().armed.as_ref().is_some_and(counts) {
            return None;
        }
        self.change(|faults| {
            faults.armed.as_mut().filter(|armed| counts(armed))?.seen += 1;
            let Armed { fault, step, .. } = faults.armed.take_if(|armed| armed.seen >= armed.fault.nth.get())?;
            // Told under the lock, so that whoever finds the fault disarmed also finds it in the history.
            self.tell(Event::Fault { step, what: fault.mishap.befall(&format!("`{}`", request.call)) });
            if fault.mishap == Mishap::Kill {
                (faults.shut, faults.kills) = (true, true);
                self.tell(Event::OperatorStopped);
            }
            faults.stalled |= fault.mishap == Mishap::Stall;
            Some(fault.mishap)
        })
    }

    /// Notes that this trouble has had an effect on a watch of `plural`. False if there is no such trouble.
    pub(super) fn feel(&self, plural: &str, hitch: Hitch) -> bool {
        let mut felt = false;
        self.faults.send_if_modified(|faults| {
            let live = |hold: &&mut Hold| hold.is(plural, hitch) && (hitch != Hitch::Expire || hold.watches > 0);
            if let Some(hold) = faults.holds.iter_mut().find(live) {
                (felt, hold.watches) = (true, hold.watches.saturating_sub(1));
                hold.unfired.take().into_iter().for_each(|(step, what)| self.tell(Event::Fault { step, what }));
            }
            false
        });
        felt
    }
}
