//! The faults that are in force.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::Shared;
use super::request::Parsed;
use crate::case::{OnRequest, RequestFault, WatchFault};
use crate::history::Event;

/// A client library that repeats a throttled request by itself does so within this long.
const REPEAT_WINDOW: Duration = Duration::from_secs(5);

/// A delay must outlast this many requests of the operator, or on a busy machine no second reconcile would meet it.
const REQUESTS_PER_DELAY: u32 = 10;
/// For that, it may grow to this many times what the step asked for.
const LONGEST_DELAY: u32 = 5;

#[derive(Default)]
pub struct Faults {
    pub armed: Option<Armed>,
    /// The digest of the request that was last throttled, and when, until it is repeated.
    pub throttled: Option<(u64, Instant)>,
    pub watches: Vec<ActiveWatchFault>,
    pub older: Option<StaleView>,
    /// Requests wait: all of them while `blocked`, and all but the exempt ones while `stalled`.
    pub blocked: bool,
    pub stalled: bool,
    /// A `kill` fault has fired.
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

/// A fault in the watches of some plurals.
pub struct ActiveWatchFault {
    /// The step's word for the plurals, which may come to more of them at a later step.
    pub of: String,
    pub plurals: Vec<String>,
    pub fault: WatchFault,
    pub by: Duration,
    /// The longest that the operator has waited for an answer since the fault began.
    pub slowest_answer: Duration,
    /// The watches that have met an expiry, each with the resource version that is too old for it, until it has listed.
    pub expired: HashMap<Selection, Option<String>>,
    /// Its step and its words, until it has had an effect.
    pub unfired: Option<(usize, String)>,
}

/// What a watch follows. It is the same each time that the watch is resumed.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Selection {
    pub plural: String,
    /// The path and the selectors.
    pub filter: String,
}

/// An older view of one plural.
pub struct StaleView {
    pub plural: String,
    pub revision: u64,
    pub step: usize,
    pub shown: bool,
}

impl Faults {
    pub fn add(&mut self, active: ActiveWatchFault) {
        if active.fault != WatchFault::Delay {
            self.breaks.push(active.plurals.clone());
            self.watches.retain(|other| other.fault != WatchFault::Cut || other.of != active.of);
        }
        self.watches.push(active);
    }

    pub fn watch_fault(&self, plural: &str, fault: WatchFault) -> Option<&ActiveWatchFault> {
        self.watches.iter().find(|active| active.is(plural, fault))
    }

    pub fn lag(&self) -> Duration {
        self.watches
            .iter()
            .filter(|active| active.fault == WatchFault::Delay)
            .map(ActiveWatchFault::delay)
            .max()
            .unwrap_or_default()
    }

    pub fn heal(&mut self) -> Vec<String> {
        self.stalled = false;
        let armed = self.armed.take().filter(|armed| !armed.fault.if_sent).map(|armed| armed.fault.to_string());
        let older = self.older.take().filter(|older| !older.shown).map(|_| "show an older view".to_owned());
        self.watches.drain(..).filter_map(|active| Some(active.unfired?.1)).chain(armed).chain(older).collect()
    }
}

impl ActiveWatchFault {
    pub fn delay(&self) -> Duration {
        (self.slowest_answer * REQUESTS_PER_DELAY).clamp(self.by, self.by.saturating_mul(LONGEST_DELAY))
    }

    fn is(&self, plural: &str, fault: WatchFault) -> bool {
        self.fault == fault && self.plurals.iter().any(|own| own == plural)
    }
}

impl Shared {
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut Faults) -> T) -> T {
        let mut outcome = None;
        self.faults.send_modify(|faults| outcome = Some(change(faults)));
        outcome.expect("the closure has run")
    }

    /// Notes how long the API server took over a request.
    pub(super) fn answered(&self, took: Duration) {
        self.faults.send_if_modified(|faults| {
            faults.watches.iter_mut().for_each(|active| active.slowest_answer = active.slowest_answer.max(took));
            // A watch that waits looks again at the end of its earlier delay.
            false
        });
    }

    /// Whether the armed fault is one that `acts_now`, and this request would be its turn.
    pub(super) fn is_due(&self, request: &Parsed, acts_now: impl Fn(RequestFault) -> bool) -> bool {
        let faults = self.faults.borrow();
        let armed = faults.armed.as_ref().filter(|armed| acts_now(armed.fault.fault));
        armed.is_some_and(|armed| request.matches(&armed.fault) && armed.seen + 1 == armed.fault.nth.get())
    }

    /// Counts the request if the armed fault is one that `acts_now`, and fires if it is its turn.
    pub(super) fn fire(&self, request: &Parsed, acts_now: impl Fn(RequestFault) -> bool) -> Option<RequestFault> {
        let counts = |armed: &Armed| acts_now(armed.fault.fault) && request.matches(&armed.fault);
        if !self.faults.borrow().armed.as_ref().is_some_and(counts) {
            return None;
        }
        self.change(|faults| {
            faults.armed.as_mut().filter(|armed| counts(armed))?.seen += 1;
            let Armed { fault, step, .. } = faults.armed.take_if(|armed| armed.seen >= armed.fault.nth.get())?;
            // Told under the lock, so that whoever finds the fault disarmed also finds it in the history.
            self.emit(Event::Fault { step, what: fault.fault.describe(&format!("`{}`", request.call)) });
            if fault.fault == RequestFault::Kill {
                (faults.blocked, faults.kills) = (true, true);
                self.emit(Event::OperatorStopped);
            }
            faults.stalled |= fault.fault == RequestFault::Stall;
            Some(fault.fault)
        })
    }

    /// Whether this is the first repeat of the request that was just throttled.
    pub(super) fn repeats_throttled(&self, digest: impl FnOnce() -> u64) -> bool {
        let recent = self.faults.borrow().throttled.filter(|(_, at)| at.elapsed() < REPEAT_WINDOW);
        recent.is_some_and(|(throttled, _)| throttled == digest())
            && self.change(|faults| faults.throttled.take()).is_some()
    }

    /// Changes the active faults of this kind on `plural`. No request waits for such a change.
    fn update_watch_faults(&self, plural: &str, fault: WatchFault, change: impl FnMut(&mut ActiveWatchFault)) {
        self.faults.send_if_modified(|faults| {
            faults.watches.iter_mut().filter(|active| active.is(plural, fault)).for_each(change);
            false
        });
    }

    /// Notes that this fault, if it is active, has had an effect on a watch of `plural`.
    pub(super) fn mark_fired(&self, plural: &str, fault: WatchFault) {
        self.update_watch_faults(plural, fault, |active| {
            active.unfired.take().into_iter().for_each(|(step, what)| self.emit(Event::Fault { step, what }));
        });
    }

    /// Whether a watch that resumes at `version` is too old. That version stays so, since the client may have left
    /// before it heard the answer.
    pub(super) fn expires(&self, selection: &Selection, version: Option<String>) -> bool {
        let mut expires = false;
        self.update_watch_faults(&selection.plural, WatchFault::Expire, |active| {
            let too_old = active.expired.entry(selection.clone()).or_insert_with(|| version.clone());
            if *too_old != version {
                *too_old = None;
            }
            expires |= too_old.is_some();
        });
        self.mark_fired(&selection.plural, WatchFault::Expire);
        expires
    }

    /// In a cluster where nothing has changed, a new list has the very version that had expired.
    pub(super) fn listed(&self, plural: &str) {
        self.update_watch_faults(plural, WatchFault::Expire, |active| {
            active.expired.iter_mut().filter(|(watch, _)| watch.plural == plural).for_each(|(_, old)| *old = None);
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delay_grows_with_slow_answers_up_to_a_limit() {
        let lag = |slowest| {
            let (by, slowest_answer) = (Duration::from_secs(3), Duration::from_millis(slowest));
            let (of, plurals, expired) = Default::default();
            let active =
                ActiveWatchFault { of, plurals, fault: WatchFault::Delay, by, slowest_answer, expired, unfired: None };
            Faults { watches: vec![active], ..Faults::default() }.lag().as_secs()
        };
        assert_eq!([20, 800, 60_000].map(lag), [3, 8, 15]);
    }
}
