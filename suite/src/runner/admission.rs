//! When the next case may start. Cases mostly wait, so the number that a machine can carry has to be measured.

use std::time::{Duration, Instant};

use sysinfo::System;
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};

use super::clusters::Clusters;
use super::load::LoadMonitor;

/// How fast cases are let in on one kind of cluster.
#[derive(Clone, Copy)]
pub struct Pace {
    /// How many cases run for each core: at most, and while they share a cluster that answers quickly.
    most_per_core: usize,
    sharing_per_core: usize,
    /// Further cases start one by one, each after the processors have had time to spare for this long.
    measure: Duration,
    /// Whether time to spare counts while a cluster starts.
    measures_a_start: bool,
}

impl Pace {
    pub const LOCAL: Self =
        Self { most_per_core: 16, sharing_per_core: 3, measure: Duration::from_millis(500), measures_a_start: true };
    /// A kubelet spends far more on a pod, and a case's first pods come seconds after its start.
    pub const KIND: Self =
        Self { most_per_core: 4, sharing_per_core: 1, measure: Duration::from_secs(2), measures_a_start: false };
}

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
    pace: Pace,
    cores: usize,
    running: usize,
    shares_a_cluster: bool,
    is_starting: bool,
    has_memory: bool,
    keeps_up: bool,
    has_idle_time: bool,
}

impl Conditions {
    fn admit(self) -> bool {
        let is_cheap = self.shares_a_cluster && self.running < self.cores * self.pace.sharing_per_core;
        let has_idle_time = self.has_idle_time && (self.pace.measures_a_start || !self.is_starting);
        let has_time = self.running < self.cores || (self.keeps_up && (is_cheap || has_idle_time));
        self.running == 0 || (self.has_memory && has_time)
    }
}

pub struct Admission {
    pub most: usize,
    slots: Semaphore,
    /// Held by the first in the queue, with when the processors were last read. Missing if the number is fixed.
    gauge: Option<Mutex<(Pace, System, Instant)>>,
}

impl Admission {
    pub fn fixed(jobs: usize) -> Self {
        let most = jobs.min(Semaphore::MAX_PERMITS);
        Self { most, slots: Semaphore::new(most), gauge: None }
    }

    pub fn measured(pace: Pace) -> Self {
        match System::new() {
            Ok(system) => Self {
                gauge: Some(Mutex::new((pace, system, Instant::now()))),
                ..Self::fixed(cores() * pace.most_per_core)
            },
            Err(_) => Self::fixed(cores()),
        }
    }

    /// Returns, in the order of the calls, when there is room. That is taken until the result is dropped.
    pub async fn slot(&self, load: &LoadMonitor, clusters: &Clusters) -> Option<SemaphorePermit<'_>> {
        let Some(gauge) = &self.gauge else { return self.slots.acquire().await.ok() };
        let ((pace, system, read), cores) = (&mut *gauge.lock().await, cores());
        loop {
            let is_due = read.elapsed() >= pace.measure;
            if is_due {
                system.refresh_cpu_usage();
                *read = Instant::now();
            }
            system.refresh_memory();
            // A container's limit counts its page cache, which would give way.
            let in_container = system.cgroup_limits().map_or(u64::MAX, |it| it.total_memory.saturating_sub(it.rss));
            let conditions = Conditions {
                pace: *pace,
                cores,
                running: self.most - self.slots.available_permits(),
                shares_a_cluster: clusters.are_shared(),
                is_starting: clusters.is_starting(),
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
        pace: Pace::LOCAL,
        is_starting: false,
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
    #[case::a_local_start(Conditions { is_starting: true, ..IDLE }, 99)]
    #[case::idle_kind(Conditions { pace: Pace::KIND, ..IDLE }, 99)]
    #[case::busy_kind(Conditions { pace: Pace::KIND, ..BUSY }, 2)]
    #[case::kind_starting(Conditions { pace: Pace::KIND, is_starting: true, ..IDLE }, 2)]
    fn so_many_cases_start(#[case] conditions: Conditions, #[case] expected: usize) {
        assert_eq!((0..99).take_while(|&running| Conditions { running, ..conditions }.admit()).count(), expected);
    }
}
