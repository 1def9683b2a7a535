//! When the next case may start. Cases mostly wait, so the number that a machine can carry has to be measured.

use std::time::{Duration, Instant};

use sysinfo::System;
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};

use super::load::LoadMonitor;

/// How many cases run for each core: at most, and while they share a cluster that answers quickly.
const MOST_PER_CORE: usize = 16;
const SHARING_PER_CORE: usize = 3;
/// Further cases start one by one, each after the processors have had time to spare for this long.
const MEASURE: Duration = Duration::from_millis(500);
const BUSY_PERCENT: f32 = 80.0;
const LOOK: Duration = Duration::from_millis(50);
/// The API server is behind if it has taken the first of these to answer, within the second.
const SLOW_ANSWER: (Duration, Duration) = (Duration::from_millis(400), Duration::from_secs(2));
/// About what one more cluster needs, in bytes.
const SPARE_MEMORY: u64 = 768 << 20;

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The machine as a waiting case finds it.
#[derive(Clone, Copy)]
struct Conditions {
    cores: usize,
    running: usize,
    shares_a_cluster: bool,
    has_memory: bool,
    keeps_up: bool,
    has_idle_time: bool,
}

impl Conditions {
    fn admit(self) -> bool {
        let is_cheap = self.shares_a_cluster && self.running < self.cores * SHARING_PER_CORE;
        let has_time = self.running < self.cores || (self.keeps_up && (is_cheap || self.has_idle_time));
        self.running == 0 || (self.has_memory && has_time)
    }
}

pub struct Admission {
    pub most: usize,
    slots: Semaphore,
    /// Held by the first in the queue, with when the processors were last read. Missing if the number is fixed.
    gauge: Option<Mutex<(System, Instant)>>,
}

impl Admission {
    pub fn fixed(jobs: usize) -> Self {
        let most = jobs.min(Semaphore::MAX_PERMITS);
        Self { most, slots: Semaphore::new(most), gauge: None }
    }

    pub fn measured() -> Self {
        match System::new() {
            Ok(system) => {
                Self { gauge: Some(Mutex::new((system, Instant::now()))), ..Self::fixed(cores() * MOST_PER_CORE) }
            }
            Err(_) => Self::fixed(cores()),
        }
    }

    /// Returns, in the order of the calls, when there is room. That is taken until the result is dropped.
    pub async fn slot(&self, load: &LoadMonitor, shares_a_cluster: impl Fn() -> bool) -> Option<SemaphorePermit<'_>> {
        let Some(gauge) = &self.gauge else { return self.slots.acquire().await.ok() };
        let ((system, read), cores) = (&mut *gauge.lock().await, cores());
        loop {
            let is_due = read.elapsed() >= MEASURE;
            if is_due {
                system.refresh_cpu_usage();
                *read = Instant::now();
            }
            system.refresh_memory();
            // A container's limit counts its page cache, which would give way.
            let in_container = system.cgroup_limits().map_or(u64::MAX, |it| it.total_memory.saturating_sub(it.rss));
            let conditions = Conditions {
                cores,
                running: self.most - self.slots.available_permits(),
                shares_a_cluster: shares_a_cluster(),
                has_memory: system.available_memory().min(in_container) >= SPARE_MEMORY,
                keeps_up: load.slowest_answer(SLOW_ANSWER.1) < SLOW_ANSWER.0 && !load.starved_within(SLOW_ANSWER.1),
                has_idle_time: is_due && system.global_cpu_usage() < BUSY_PERCENT,
            };
            if conditions.admit()
                && let Ok(slot) = self.slots.try_acquire()
            {
                return Some(slot);
            }
            tokio::time::sleep(LOOK).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    const BUSY: Conditions = Conditions {
        cores: 2,
        running: 0,
        shares_a_cluster: true,
        has_memory: true,
        keeps_up: true,
        has_idle_time: false,
    };
    const IDLE: Conditions = Conditions { has_idle_time: true, ..BUSY };

    #[rstest]
    #[case::idle(IDLE, 99)]
    #[case::busy(BUSY, 6)]
    #[case::a_cluster_each(Conditions { shares_a_cluster: false, ..BUSY }, 2)]
    #[case::a_slow_api_server(Conditions { keeps_up: false, ..IDLE }, 2)]
    #[case::no_memory(Conditions { has_memory: false, ..IDLE }, 1)]
    fn so_many_cases_start(#[case] conditions: Conditions, #[case] expected: usize) {
        assert_eq!((0..99).take_while(|&running| Conditions { running, ..conditions }.admit()).count(), expected);
    }
}
