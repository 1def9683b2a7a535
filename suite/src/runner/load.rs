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

/// A kubelet gives a pod with no CPU request the least weight, so in a queue this long it starves while our timer does not.
const CROWDED_PER_CORE: f64 = 16.0;

/// `averages` is the text of `/proc/loadavg`.
fn is_crowded(averages: &str, cores: usize) -> bool {
    let last_minute = averages.split(' ').next().and_then(|number| number.parse::<f64>().ok());
    last_minute.is_some_and(|load| load > CROWDED_PER_CORE * cores as f64)
}

pub struct LoadMonitor {
    /// The last beat, and the last one that was late.
    beats: Arc<Mutex<(Instant, Option<Instant>)>>,
    /// When the API server answered any case, and how long that took. Each is slower than all that came after it.
    answers: Mutex<Vec<(Instant, Duration)>>,
    _task: AbortOnDropHandle<()>,
}

impl LoadMonitor {
    /// `has_kubelet` tells whether a real kubelet shares this machine's processors out among the pods.
    pub fn start(has_kubelet: bool) -> Self {
        let cores = super::admission::cores();
        let beats = Arc::new(Mutex::new((Instant::now(), None)));
        let shared = beats.clone();
        let task = tokio::spawn(async move {
            loop {
                tokio::time::sleep(BEAT).await;
                let crowded =
                    has_kubelet && std::fs::read_to_string("/proc/loadavg").is_ok_and(|it| is_crowded(&it, cores));
                let mut beats = shared.lock();
                let now = Instant::now();
                *beats = (now, if crowded || now - beats.0 > BEAT + LATE { Some(now) } else { beats.1 });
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

    #[test]
    fn a_long_queue_for_each_core_is_a_crowd() {
        let averages = "60.12 20.50 9.26 71/902 4711\n";
        assert_eq!([2, 4].map(|cores| is_crowded(averages, cores)), [true, false]);
    }

    #[tokio::test]
    async fn the_slowest_recent_answer_explains_a_silence() {
        let (load, seconds) = (LoadMonitor::start(false), Duration::from_secs);
        assert_eq!(load.explains(seconds(60)), Duration::ZERO);
        [1, 3, 2, 1].into_iter().for_each(|took| load.answered(seconds(took)));
        assert_eq!(load.explains(seconds(60)), seconds(30));
        load.answers.lock()[0].0 -= seconds(20);
        assert_eq!(load.explains(seconds(10)), seconds(20));
    }
}
