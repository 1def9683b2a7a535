//! Notices when this machine is too busy for a silence to mean anything.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio_util::task::AbortOnDropHandle;

use super::lock;

const BEAT: Duration = Duration::from_millis(100);
/// A timer that is this late was kept from the processor, and so, we assume, was the operator.
const LATE: Duration = Duration::from_millis(500);

pub struct Pulse {
    /// The last beat, and the last one that was late.
    beats: Arc<Mutex<(Instant, Option<Instant>)>>,
    _task: AbortOnDropHandle<()>,
}

impl Pulse {
    pub fn start() -> Self {
        let beats = Arc::new(Mutex::new((Instant::now(), None)));
        let shared = beats.clone();
        let task = tokio::spawn(async move {
            loop {
                tokio::time::sleep(BEAT).await;
                let mut beats = lock(&shared);
                let now = Instant::now();
                *beats = (now, if now - beats.0 > BEAT + LATE { Some(now) } else { beats.1 });
            }
        });
        Self { beats, _task: AbortOnDropHandle::new(task) }
    }

    /// Whether the machine was starved at any time within the last `span`.
    pub fn starved_within(&self, span: Duration) -> bool {
        let (last, late) = *lock(&self.beats);
        last.elapsed() > BEAT + LATE || late.is_some_and(|late| late.elapsed() < span)
    }
}
