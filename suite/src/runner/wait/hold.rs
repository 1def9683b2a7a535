//! Letting time pass: for a number of resyncs, or until a goal that is reached has stood.

use std::time::{Duration, Instant};

use super::look::Look;
use super::{CERTAIN, Goal, Wait};
use crate::checks::{Judge, Waiting};
use crate::history::Event;

/// An idle resource that changed less than this long ago may be in a loop.
const STILL: Duration = Duration::from_secs(1);

impl Wait<'_> {
    /// Whether the resyncs have passed, the last with nothing on the move: until then, the operator has not had its say.
    pub(super) async fn linger(&mut self, look: &Look, resyncs: u8, resync: Duration) -> Result<bool, String> {
        let hides_a_loop = self.might_hide_a_loop(look, resync).await?;
        let (span, elapsed) = (resync * u32::from(resyncs), self.began.elapsed());
        let since = |at: u64| Duration::from_millis(self.trial.recorder.now().saturating_sub(at));
        let at_rest = since(look.progressed_at) >= resync.min(CERTAIN)
            && look.stirred_at.is_none_or(|at| since(at) >= STILL)
            && !matches!(look.waiting, Some(Waiting::Cluster(_)));
        let starved = hides_a_loop || self.trial.pulse.starved_within(resync.min(CERTAIN));
        if starved && elapsed > span + self.timing.deadline().0 {
            return Err("this machine was starved of processor time".into());
        }
        Ok(elapsed >= span && !starved && (at_rest || elapsed >= span + self.timing.patience().0.min(CERTAIN * 4)))
    }

    /// Whether an idle resource has lately changed while requests were so slow that a loop would look like a resync.
    async fn might_hide_a_loop(&mut self, look: &Look, resync: Duration) -> Result<bool, String> {
        if std::mem::replace(&mut self.timed.0, look.stirred_at) != look.stirred_at {
            self.timed.1 = (self.trial.drain().await? > resync / 10).then(Instant::now).or(self.timed.1);
        }
        // One quick answer proves little, so a pause is no rest while the slowest of the recent ones explains it.
        let pause = look.stirred_at.map(|at| Duration::from_millis(self.trial.recorder.now().saturating_sub(at)));
        let stalled = pause.is_some_and(|pause| pause.max(resync) < self.trial.pulse.explains(pause + resync * 2));
        Ok(stalled || self.timed.1.is_some_and(|slow| slow.elapsed() < resync * 2))
    }

    /// Whether the goal has now stood for long enough.
    pub(super) async fn hold(&mut self, look: &Look) -> Result<bool, String> {
        let (trial, now) = (self.trial, Instant::now());
        (self.turn, self.hopeless, self.reached) = (now, None, Some(now));
        if let Goal::Settled { last, .. } = self.goal {
            let (since, _) = *self
                .holding
                .insert(self.holding.filter(|(_, moved)| *moved == look.moved).unwrap_or((now, look.moved)));
            let hold = self.timing.hold(last).0;
            if self.began.elapsed() > self.timing.deadline().0 + hold {
                return Err(format!(
                    "the topology was reached, but did not stand still for {} within the deadline",
                    self.timing.hold(last)
                ));
            }
            if now - since < hold {
                return Ok(false);
            }
            if last {
                trial.read().await;
            }
            trial.disarm()?;
            trial.learn_kinds().await?;
        }
        trial.drain().await?;
        let still = |judge: &Judge| {
            self.look(judge).is_ok_and(|again| again.reached && !again.suspects && again.moved == look.moved)
        };
        Ok(match self.goal {
            Goal::Settled { .. } => trial.recorder.record_if(|judge| still(judge).then_some(Event::Settled)),
            Goal::Moment { .. } | Goal::Time { .. } => self.look(&trial.recorder.tape().judge)?.reached,
        })
    }
}
