//! When a member went down. That is seen later than it happens: by a second or more on a busy API server.

use std::collections::HashMap;

use crate::case::Action;
use crate::history::{Entry, Event, State};

#[derive(Default)]
pub struct Outages {
    /// When the last step began that takes members down.
    struck_at: u64,
    /// By the pod's UID.
    departures: HashMap<String, Departure>,
}

/// A deleted member goes down at some time between these two.
#[derive(Default)]
struct Departure {
    asked: Option<u64>,
    seen: Option<u64>,
}

impl Outages {
    /// The earliest and the latest time at which a member may have gone down, if this entry tells of that.
    pub fn observe(&mut self, state: &State, entry: &Entry) -> Option<(u64, u64)> {
        let (action, now) = (state.action()?, entry.at);
        match &entry.event {
            Event::Step { targets, .. } if action.effects().takes_members_down => {
                self.struck_at = now;
                // These do not delete their pods at once, or at all.
                if !matches!(action, Action::Drain | Action::Partition(_) | Action::OnPods { .. }) {
                    targets.iter().for_each(|uid| _ = self.departure(uid).asked.get_or_insert(now));
                }
                Some((now, now))
            }
            Event::Fault { .. } if action.effects().takes_members_down && matches!(action, Action::OnPods { .. }) => {
                Some((self.struck_at, now))
            }
            Event::Deleted(deletion) => {
                let departure = self.departure(deletion.uid.as_ref()?);
                let asked = *departure.asked.get_or_insert(now.saturating_sub(deletion.age));
                departure.seen.filter(|seen| asked < *seen).map(|seen| (asked, seen))
            }
            Event::Changed(pod) | Event::Gone(pod) if pod.pod().is_some() && state.known(&pod.uid)?.group.is_some() => {
                let is_gone = matches!(entry.event, Event::Gone(_));
                let served = state.observed.previous.as_ref().is_some_and(|before| before.serves());
                let departure = self.departure(&pod.uid);
                if pod.serves() && !is_gone {
                    departure.seen = None;
                    return None;
                }
                let asked = departure.asked.filter(|_| departure.seen.is_none());
                if is_gone || served || pod.terminating {
                    departure.seen.get_or_insert(now);
                }
                (is_gone || served).then_some((asked.unwrap_or(now), now))
            }
            _ => None,
        }
    }

    fn departure(&mut self, uid: &str) -> &mut Departure {
        self.departures.entry(uid.to_owned()).or_default()
    }
}
