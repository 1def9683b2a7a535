//! Appends to a case's history, and lets the judge see each entry as it comes.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use tokio::sync::watch;

use super::lock;
use crate::case::Script;
use crate::checks::Judge;
use crate::cluster::Facts;
use crate::history::{Entry, Event, History};

/// An operator that rewrites large objects without end must not take all memory.
const HEAVIEST_HISTORY: usize = 256 << 20;

pub struct Recorder {
    began: Instant,
    tape: Mutex<Tape>,
    grown: watch::Sender<()>,
}

/// The history so far. While it is held, nothing else is recorded.
pub struct Tape {
    pub history: History,
    pub judge: Judge,
    pub secrets: BTreeSet<Vec<u8>>,
    weight: usize,
    pub ended: bool,
}

impl Recorder {
    pub fn new(script: Arc<Script>, cluster: Facts, began: Instant) -> Self {
        let judge = Judge::new(script.clone(), cluster.clone());
        let tape = Tape {
            history: History { script, cluster, entries: vec![] },
            judge,
            secrets: BTreeSet::new(),
            weight: 0,
            ended: false,
        };
        Self { began, tape: Mutex::new(tape), grown: watch::Sender::new(()) }
    }

    /// Milliseconds since the case began.
    pub fn now(&self) -> u64 {
        self.began.elapsed().as_millis() as u64
    }

    pub fn tape(&self) -> MutexGuard<'_, Tape> {
        lock(&self.tape)
    }

    /// The position that the next entry will have.
    pub fn next(&self) -> usize {
        self.tape().history.entries.len()
    }

    /// Fires whenever the history has grown.
    pub fn growth(&self) -> watch::Receiver<()> {
        self.grown.subscribe()
    }

    pub fn record(&self, event: Event) {
        self.record_if(|_| Some(event));
    }

    /// Records what `decide` makes of the history, with no entry slipping in between.
    pub fn record_if(&self, decide: impl FnOnce(&Judge) -> Option<Event>) -> bool {
        let mut tape = self.tape();
        let Some(mut event) = decide(&tape.judge).filter(|_| !tape.ended) else { return false };
        if let Event::Changed(object) = &event {
            tape.weight += object.json().len();
            if tape.weight > HEAVIEST_HISTORY {
                event = Event::Trouble {
                    why: format!("the history grew past {} MB, last by {object}", HEAVIEST_HISTORY >> 20),
                };
            }
        }
        tape.ended =
            matches!(event, Event::Finished | Event::Trouble { .. } | Event::Skipped { .. } | Event::Stalled { .. });
        let entry = Entry { at: self.now(), event };
        tape.judge.observe(&entry);
        tape.history.entries.push(entry);
        self.grown.send_replace(());
        true
    }

    /// Resolves when more entries could not change the verdict.
    pub async fn decided(&self) {
        let mut growth = self.growth();
        while !{
            let tape = self.tape();
            tape.ended || tape.judge.decided()
        } {
            growth.changed().await.ok();
        }
    }
}
