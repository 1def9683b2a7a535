//! Appends to a case's history, and lets the judge see each entry as it comes.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::Arc;
use std::time::Instant;

use base64::Engine;
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio::sync::watch;

use crate::case::Script;
use crate::checks::Judge;
use crate::cluster::ClusterInfo;
use crate::history::{Entry, Event, History};

/// An operator that rewrites large objects without end must not take all memory.
const HEAVIEST_HISTORY: usize = 256 << 20;

pub struct Recorder {
    began: Instant,
    recording: Mutex<Recording>,
    grown: watch::Sender<()>,
    /// SipHash with a random key that is never stored, so that nobody can test a guess against a hash.
    hasher: RandomState,
}

/// The history so far. While it is held, nothing else is recorded.
pub struct Recording {
    pub history: History,
    pub judge: Judge,
    pub secrets: BTreeSet<Vec<u8>>,
    weight: usize,
    ended: bool,
}

impl Recorder {
    pub fn new(script: Arc<Script>, cluster: ClusterInfo, began: Instant) -> Self {
        let judge = Judge::new(script.clone(), cluster.clone());
        let history = History { script, cluster, entries: vec![] };
        let recording = Recording { history, judge, secrets: BTreeSet::new(), weight: 0, ended: false };
        Self { began, recording: Mutex::new(recording), grown: watch::Sender::new(()), hasher: RandomState::new() }
    }

    /// Milliseconds since the case began.
    pub fn now(&self) -> u64 {
        self.began.elapsed().as_millis() as u64
    }

    pub fn recording(&self) -> MutexGuard<'_, Recording> {
        self.recording.lock()
    }

    /// Replaces a Secret's values with keyed hashes, and remembers them so that reports can hide them elsewhere.
    /// Its annotations are hashed too, since one may hold a copy of it.
    pub fn conceal(&self, secret: &mut Value) {
        let values = secret["data"].as_object().into_iter().flat_map(|data| data.values());
        let decode = |value: &Value| base64::engine::general_purpose::STANDARD.decode(value.as_str()?).ok();
        self.recording().secrets.extend(values.filter_map(decode));
        for part in ["/data", "/metadata/annotations"] {
            for value in
                secret.pointer_mut(part).and_then(Value::as_object_mut).into_iter().flat_map(|it| it.values_mut())
            {
                *value = self.digest(value.as_str()).into();
            }
        }
    }

    /// Stands for text that may be secret.
    pub fn digest(&self, text: impl Hash) -> String {
        format!("hash:{:016x}", self.hasher.hash_one(text))
    }

    /// The position that the next entry will have.
    pub fn next(&self) -> usize {
        self.recording().history.entries.len()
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
        let mut recording = self.recording();
        let Some(mut event) = decide(&recording.judge).filter(|_| !recording.ended) else { return false };
        if let Event::Changed(object) = &event {
            recording.weight += object.json().len();
            if recording.weight > HEAVIEST_HISTORY {
                event = Event::Trouble {
                    why: format!("the history grew past {} MB, last by {object}", HEAVIEST_HISTORY >> 20),
                };
            }
        }
        recording.ended = matches!(
            event,
            Event::Finished
                | Event::Trouble { .. }
                | Event::StepFailed { .. }
                | Event::Skipped { .. }
                | Event::Stalled { .. }
        );
        let entry = Entry { at: self.now(), event };
        recording.judge.observe(&entry);
        recording.history.entries.push(entry);
        self.grown.send_replace(());
        true
    }

    /// Resolves when the recording passes `test`.
    pub async fn until(&self, test: impl Fn(&Recording) -> bool) {
        let mut growth = self.growth();
        while !test(&self.recording()) {
            growth.changed().await.ok();
        }
    }
}

impl Recording {
    /// Whether more entries could not change the verdict.
    pub fn is_decided(&self) -> bool {
        self.ended || self.judge.decided()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::checks::story::Story;

    #[test]
    fn a_secret_is_kept_as_hashes_that_only_its_own_case_can_compare() {
        let History { script, cluster, .. } = Story::created(1, "").history;
        let [one, other] = [(); 2].map(|()| Recorder::new(script.clone(), cluster.clone(), Instant::now()));
        let conceal = |recorder: &Recorder, password: &str| {
            let mut secret = json!({"data": {"password": password}, "metadata": {"annotations": {"copy": password}}});
            recorder.conceal(&mut secret);
            assert!(!secret.to_string().contains(password));
            secret
        };
        assert_eq!(conceal(&one, "dGlnZXI="), conceal(&one, "dGlnZXI="));
        assert_ne!(conceal(&one, "dGlnZXI="), conceal(&one, "bGlvbg=="));
        assert_ne!(conceal(&one, "dGlnZXI="), conceal(&other, "dGlnZXI="));
        assert!(one.recording().secrets.contains(b"tiger".as_slice()));
    }
}
