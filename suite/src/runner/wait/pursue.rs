//! While the goal is not reached: asking the application, and telling when it is fair to give up.

use std::time::{Duration, Instant};

use super::look::Look;
use super::{CERTAIN, Goal, POLL, Wait};
use crate::checks::{Waiting, excuse, stuck_pods};
use crate::history::Event;

/// An API server that takes this long to answer may have kept the operator waiting too.
const SLUGGISH: Duration = Duration::from_secs(2);

impl Wait<'_> {
    /// Whether the wait has been given up.
    pub(super) async fn pursue(&mut self, look: &Look) -> Result<bool, String> {
        self.holding = None;
        self.poll(look).await;
        let lag = self.trial.proxy.map(|proxy| proxy.lag()).unwrap_or_default();
        let (now, patience) = (Instant::now(), self.timing.patience().0 + lag);
        let hopeless = look.misfit.clone().or(match &look.waiting {
            Some(Waiting::Image(why)) => Some(format!("{why}\n  cure: correct the image's name, or make it available")),
            _ => None,
        });
        self.hopeless = hopeless.as_ref().map(|_| self.hopeless.unwrap_or(now));
        let quiet = Duration::from_millis(self.trial.recorder.now().saturating_sub(look.progressed_at));
        let starved = self.trial.pulse.starved_within(patience);
        if look.waiting.is_some() || self.trial.is_executing(patience) {
            self.turn = now;
        }
        let out_of_patience = quiet.min(now - self.turn) >= patience && !starved && !self.is_explained(quiet);
        if let Some(why) = hopeless
            .filter(|_| out_of_patience || self.hopeless.is_some_and(|since| (now - since).min(quiet) >= CERTAIN))
        {
            return Err(why);
        }
        // Giving up takes a reading. If that were the first, it would count as progress and double the wait.
        let part = if matches!(self.goal, Goal::Settled { .. }) { 5 } else { 2 };
        if !look.wants_reading && quiet >= patience / part && self.surveyed != look.moved {
            self.surveyed = look.moved;
            self.trial.read().await;
            return Ok(false);
        }
        if quiet >= patience / 2 {
            self.unstick().await?;
        }
        let late = self.began.elapsed() >= self.timing.deadline().0;
        let deadline = format!("the deadline of {} passed", self.timing.deadline());
        match &look.waiting {
            _ if out_of_patience => self.give_up(look, quiet).await,
            _ if !late => Ok(false),
            Some(Waiting::Cluster(why) | Waiting::Image(why)) => Err(format!("{deadline}, and {why}")),
            _ if starved => Err(format!("{deadline} while this machine was starved of processor time")),
            _ if self.reached.is_some_and(|at| now - at < patience) => {
                Err(format!("{deadline}, and the topology was reached but did not stand still"))
            }
            _ if quiet < patience && quiet + self.timing.deadline().0 < self.began.elapsed() => {
                Err(format!("{deadline} while there was progress\n  cure: raise `timing.deadline`"))
            }
            // A silence that began before the deadline may yet prove to be a stall.
            _ if quiet < patience => Ok(false),
            _ if self.began.elapsed() > self.timing.deadline().0 + patience * 2 => {
                Err(format!("{deadline}, and the API server answers slowly"))
            }
            _ => self.give_up(look, quiet).await,
        }
    }

    /// Whether the API server, in this silence or shortly before it, was so slow that the operator may be waiting for it.
    fn is_explained(&self, quiet: Duration) -> bool {
        quiet < self.trial.pulse.explains(quiet + self.timing.patience().0)
    }

    /// Asks the application when it is time to: at once after a change, and ever more rarely after that.
    async fn poll(&mut self, look: &Look) {
        let (at, moved, pause) = self.polled;
        if moved != look.moved {
            // Until the resource calls itself ready, a reading serves only to tell whose fault that is.
            self.polled = (Instant::now(), look.moved, if look.ready { Duration::ZERO } else { POLL.1 });
        }
        if look.wants_reading && (if moved == look.moved { at.elapsed() >= pause } else { look.ready }) {
            self.trial.read().await;
            self.polled = (Instant::now(), look.moved, (self.polled.2 * 2).clamp(POLL.0, POLL.1));
        }
    }

    /// Deletes pods that are stuck on an earlier template, where the profile says that a user must.
    async fn unstick(&mut self) -> Result<(), String> {
        let mut stuck: Vec<_> = self.trial.state(|state| stuck_pods(state).iter().map(|pod| pod.now.clone()).collect());
        stuck.retain(|pod| self.unstuck.insert(pod.uid.clone()));
        self.trial.unstick(&stuck).await
    }

    /// Looks once more, with fresh readings and drained watches. Then it takes the operator's excuse, or ends the case.
    async fn give_up(&mut self, before: &Look, quiet: Duration) -> Result<bool, String> {
        self.trial.read().await;
        if self.trial.drain().await? > SLUGGISH {
            self.turn = Instant::now();
            return Ok(false);
        }
        if self.is_explained(quiet) {
            return Ok(false);
        }
        let mut excused = false;
        let recorded = self.trial.recorder.record_if(|judge| {
            let look = self.look(judge).ok()?;
            let unchanged = !look.reached
                && !look.suspects
                && (look.progressed_at, look.moved) == (before.progressed_at, before.moved);
            let excuse = excuse(judge.state()).filter(|_| unchanged);
            excused = excuse.is_some();
            excuse.or(unchanged.then_some(Event::Stalled { millis: quiet.as_millis() as u64 }))
        });
        if excused {
            // Only the settling of the earlier spec shows that nothing was harmed.
            return Ok(true);
        }
        Ok(recorded)
    }
}
