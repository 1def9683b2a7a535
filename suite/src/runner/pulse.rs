//! Notices when this machine or the API server is too busy for a silence to mean anything.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio_util::task::AbortOnDropHandle;

use super::lock;

const BEAT: Duration = Duration::from_millis(100);
/// A timer that is this late was kept from the processor, and so, we assume, was the operator.
const LATE: Duration = Duration::from_millis(500);
/// How many requests an operator may have to make, one after another, before anything shows.
const REQUESTS: u32 = 10;

pub struct Pulse {
    /// The last beat, and the last one that was late.
    beats: Arc<Mutex<(Instant, Option<Instant>)>>,
    /// When the API server answered any case, and how long that took. Each is slower than all that came after it.
    answers: Mutex<Vec<(Instant, Duration)>>,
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
        Self { beats, answers: Mutex::default(), _task: AbortOnDropHandle::new(task) }
    }

    /// Whether the machine was starved at any time within the last `span`.
    pub fn starved_within(&self, span: Duration) -> bool {
        let (last, late) = *lock(&self.beats);
        last.elapsed() > BEAT + LATE || late.is_some_and(|late| late.elapsed() < span)
    }

    pub fn answered(&self, took: Duration) {
        let mut answers = lock(&self.answers);
        answers.retain(|(_, earlier)| *earlier > took);
        answers.push((Instant::now(), took));
    }

    /// The longest silence that the API server's slowest answer within the last `span` explains.
    ///
    /// The beat cannot tell: a scheduler wakes a timer on time while it keeps a busy server waiting for seconds.
    pub fn explains(&self, span: Duration) -> Duration {
        lock(&self.answers)
            .iter()
            .find(|(at, _)| at.elapsed() < span)
            .map_or(Duration::ZERO, |(_, took)| *took * REQUESTS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_slowest_recent_answer_explains_a_silence() {
        let (pulse, seconds) = (Pulse::start(), Duration::from_secs);
        assert_eq!(pulse.explains(seconds(60)), Duration::ZERO);
        [1, 3, 2, 1].into_iter().for_each(|took| pulse.answered(seconds(took)));
        assert_eq!(pulse.explains(seconds(60)), seconds(30));
        lock(&pulse.answers)[0].0 -= seconds(20);
        assert_eq!(pulse.explains(seconds(10)), seconds(20));
    }
}
