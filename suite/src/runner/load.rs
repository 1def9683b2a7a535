//! Notices when this machine or the API server is too busy for a silence to mean anything.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::checks::stall::REQUESTS_PER_RECONCILE;

pub const STARVED: &str = "this machine was starved of processor time";

const BEAT: Duration = Duration::from_millis(100);
/// A timer that is this late was kept from the processor, and so, we assume, was the operator.
const LATE: Duration = Duration::from_millis(500);

pub struct LoadMonitor {
    /// The last beat, and the last one that was late.
    beats: Arc<Mutex<(Instant, Option<Instant>)>>,
    /// When the API server answered any case, and how long that took. Each is slower than all that came after it.
    answers: Mutex<Vec<(Instant, Duration)>>,
    _task: AbortOnDropHandle<()>,
}

impl LoadMonitor {
    pub fn start() -> Self {
        let beats = Arc::new(Mutex::new((Instant::now(), None)));
        let shared = beats.clone();
        let task = tokio::spawn(async move {
            loop {
                tokio::time::sleep(BEAT).await;
                let mut beats = shared.lock();
                let now = Instant::now();
                *beats = (now, if now - beats.0 > BEAT + LATE { Some(now) } else { beats.1 });
            }
        });
        Self { beats, answers: Mutex::default(), _task: AbortOnDropHandle::new(task) }
    }

    /// Whether the machine was starved at any time within the last `span`.
    pub fn starved_within(&self, span: Duration) -> bool {
        let (last, late) = *self.beats.lock();
        last.elapsed() > BEAT + LATE || late.is_some_and(|late| late.elapsed() < span)
    }

    pub fn answered(&self, took: Duration) {
        let mut answers = self.answers.lock();
        answers.retain(|(_, earlier)| *earlier > took);
        answers.push((Instant::now(), took));
    }

    /// The API server's slowest answer within the last `span`.
    ///
    /// The beat cannot tell: a scheduler wakes a timer on time while it keeps a busy server waiting for seconds.
    pub fn slowest_answer(&self, span: Duration) -> Duration {
        self.answers.lock().iter().find(|(at, _)| at.elapsed() < span).map_or(Duration::ZERO, |(_, took)| *took)
    }

    /// The longest silence of the operator's that this explains.
    pub fn explains(&self, span: Duration) -> Duration {
        self.slowest_answer(span) * REQUESTS_PER_RECONCILE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_slowest_recent_answer_explains_a_silence() {
        let (load, seconds) = (LoadMonitor::start(), Duration::from_secs);
        assert_eq!(load.explains(seconds(60)), Duration::ZERO);
        [1, 3, 2, 1].into_iter().for_each(|took| load.answered(seconds(took)));
        assert_eq!(load.explains(seconds(60)), seconds(30));
        load.answers.lock()[0].0 -= seconds(20);
        assert_eq!(load.explains(seconds(10)), seconds(20));
    }
}
