//! Waiting for the operator: until the wanted state is reached and held, or until it is fair to give up.

use std::time::{Duration, Instant};

use futures::future::OptionFuture;
use kube::api::PropagationPolicy;
use tokio::time::sleep;

use super::control;
use super::trial::Trial;
use crate::case::Action;
use crate::checks::{Judge, Waiting, awaits_leaders, excuse, outdated, pods_are_right, waiting};
use crate::history::Event;

use crate::profile::{Nudge, Timing};

/// The longest sleep between two looks at the clock.
const TICK: Duration = Duration::from_millis(25);
/// A burst of changes is looked at once.
const BREATH: Duration = Duration::from_millis(3);
/// The pause between two readings grows from the first of these to the second.
const POLL: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(1));
/// For each member, the pause between two readings that are taken in mid-change.
const SAMPLE: Duration = Duration::from_millis(100);
/// How long a sign of a wrong profile, or of a missing image, must last.
const CERTAIN: Duration = Duration::from_secs(8);
/// An idle resource that changed less than this long ago may be in a loop.
const STILL: Duration = Duration::from_secs(1);
/// An API server that takes this long to answer may have kept the operator waiting too.
const SLUGGISH: Duration = Duration::from_secs(2);

/// What ends a wait.
#[derive(Clone, Copy)]
pub enum Goal {
    /// Every check is content, the application agrees, and that lasts.
    Settled { last: bool, nudge: bool },
    /// The step's own condition is met.
    Moment { nudge: bool },
    /// This many resyncs have passed, on a machine that was not starved.
    Time { resyncs: u8, resync: Duration },
}

/// One look at the history.
struct Look {
    reached: bool,
    /// The pods are right, and a reading is missing or may be what is wrong.
    wants_reading: bool,
    ready: bool,
    suspects: bool,
    /// What to sample, if it is time to.
    wants_members: bool,
    wants_leaders: bool,
    members: u32,
    /// The operator can be nudged.
    nudgeable: bool,
    moved: usize,
    progressed_at: u64,
    stirred_at: Option<u64>,
    waiting: Option<Waiting>,
    misfit: Option<String>,
}

struct Wait<'a> {
    trial: &'a Trial<'a>,
    goal: Goal,
    timing: Timing,
    began: Instant,
    /// Since when it has been the operator's turn.
    turn: Instant,
    /// Since when the goal has been reached, with the topology that reached it.
    holding: Option<(Instant, usize)>,
    /// The last reading: when, of which topology, and the pause before the next.
    polled: (Instant, usize, Duration),
    /// The topology of which there is a reading although the pods were not right.
    surveyed: usize,
    nudged: Instant,
    /// When the goal was last seen reached.
    reached: Option<Instant>,
    /// Since when something has been amiss that more waiting will not cure.
    hopeless: Option<Instant>,
    /// The last change of an idle resource at which the API server was timed, and when that was last slow.
    timed: (Option<u64>, Option<Instant>),
}

/// Returns when the goal is reached. If it is not, the history says why, and the error is trouble of our own.
pub async fn until(trial: &Trial<'_>, goal: Goal) -> Result<(), String> {
    let nudge = trial
        .profile
        .spec
        .changes
        .nudge
        .as_ref()
        .filter(|_| !matches!(goal, Goal::Settled { nudge: false, .. } | Goal::Moment { nudge: false }));
    let (timing, now) = (trial.profile.spec.timing.nudged(nudge.map(|nudge| nudge.every)), Instant::now());
    let mut wait = Wait {
        trial,
        goal,
        timing,
        began: now,
        turn: now,
        holding: None,
        polled: (now, 0, POLL.0),
        surveyed: 0,
        nudged: now,
        reached: None,
        hopeless: None,
        timed: (None, None),
    };
    let (mut growth, mut hold_was_nudged, mut sampled) = (trial.recorder.growth(), false, None::<Instant>);
    let (mut look, mut looked_at) = (wait.look(&trial.recorder.tape().judge)?, 0);
    loop {
        {
            let tape = trial.recorder.tape();
            if std::mem::replace(&mut looked_at, tape.history.entries.len()) != looked_at {
                look = wait.look(&tape.judge)?;
            }
        }
        if look.suspects {
            trial.watches.drain().await?;
        }
        if (look.wants_members || look.wants_leaders)
            && sampled.is_none_or(|at| at.elapsed() >= SAMPLE * look.members.max(4))
        {
            tokio::join!(
                OptionFuture::from(look.wants_members.then(|| trial.read_members())),
                OptionFuture::from(look.wants_leaders.then(|| trial.read_leaders())),
            );
            sampled = Some(Instant::now());
            continue;
        }
        // A nudge may make the resource unready for a moment, so with one in every hold no hold would end.
        let due = |nudge: &&Nudge| {
            look.nudgeable && wait.nudged.elapsed() >= nudge.every.0 && !(look.reached && hold_was_nudged)
        };
        if let Some(nudge) = nudge.filter(due) {
            hold_was_nudged |= look.reached;
            trial.nudge(nudge).await?;
            wait.nudged = Instant::now();
        }
        let done = match goal {
            Goal::Time { resyncs, resync } => wait.linger(&look, resyncs, resync).await?,
            _ if look.reached => wait.hold(&look).await?,
            _ => wait.pursue(&look).await?,
        };
        if done {
            return Ok(());
        }
        if tokio::time::timeout(TICK, growth.changed()).await.is_ok() {
            sleep(BREATH).await;
        }
    }
}

impl Wait<'_> {
    fn look(&self, judge: &Judge) -> Result<Look, String> {
        let state = judge.state();
        state.ready.as_ref().map_err(|error| format!("the profile's `ready` cannot be evaluated: {error}"))?;
        judge.unevaluable().map_or(Ok(()), Err)?;
        let (settles, right) = (matches!(self.goal, Goal::Settled { .. }), pods_are_right(state));
        let fails_over = matches!(state.action(), Some(Action::WaitForFailover));
        let members = !state.script.asks_members || matches!(state.members, Some((_, Ok(_))));
        let keys = self.trial.written().is_empty() || matches!(state.keys, Some((_, Ok(_))));
        let leaders = !awaits_leaders(state) || matches!(state.leaders, Some((_, Ok(_))));
        let read = if settles { !state.runs() || (members && keys && leaders) } else { leaders || !fails_over };
        let reached =
            read && !state.operator_stopped && !matches!(self.goal, Goal::Time { .. }) && judge.lacking().is_empty();
        let wants_reading = settles && !reached && right;
        let shrinks = state.sizes.iter().zip(&state.epoch.high).any(|(size, high)| size < high);
        let hands_over = shrinks || state.epoch.rollouts > 0 || !state.epoch.disturbed.is_empty();
        Ok(Look {
            reached,
            wants_reading,
            wants_members: judge.wants_members(),
            wants_leaders: state.script.asks_leaders
                && state.runs()
                && !reached
                && (fails_over || (hands_over && !right)),
            members: state.sizes.iter().sum(),
            nudgeable: state.resource().is_some() && !state.operator_stopped,
            ready: state.ready == Ok(true),
            suspects: judge.suspects(),
            moved: state.moved,
            progressed_at: state.progressed_at,
            stirred_at: judge.stirred_at(),
            waiting: if reached { None } else { waiting(state) },
            misfit: if reached || !state.runs() { None } else { control::misfit(state) },
        })
    }

    /// Whether the resyncs have passed, the last with nothing on the move: until then, the operator has not had its say.
    async fn linger(&mut self, look: &Look, resyncs: u8, resync: Duration) -> Result<bool, String> {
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
            let asked = Instant::now();
            self.trial.watches.drain().await?;
            self.timed.1 = (asked.elapsed() > resync / 10).then(Instant::now).or(self.timed.1);
        }
        Ok(self.timed.1.is_some_and(|slow| slow.elapsed() < resync * 2))
    }

    /// Whether the goal has now stood for long enough.
    async fn hold(&mut self, look: &Look) -> Result<bool, String> {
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
        }
        trial.watches.drain().await?;
        let still = |judge: &Judge| {
            self.look(judge).is_ok_and(|again| again.reached && !again.suspects && again.moved == look.moved)
        };
        Ok(match self.goal {
            Goal::Settled { .. } => trial.recorder.record_if(|judge| still(judge).then_some(Event::Settled)),
            Goal::Moment { .. } | Goal::Time { .. } => self.look(&trial.recorder.tape().judge)?.reached,
        })
    }

    /// Whether the wait has been given up.
    async fn pursue(&mut self, look: &Look) -> Result<bool, String> {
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
        // Short commands do not count: a stuck operator may well repeat one for ever.
        let executing = self.trial.cluster.longest_exec(self.trial.prober.namespace) >= patience / 4;
        if look.waiting.is_some() || executing {
            self.turn = now;
        }
        let out_of_patience = quiet.min(now - self.turn) >= patience && !starved;
        if let Some(why) = hopeless
            .filter(|_| out_of_patience || self.hopeless.is_some_and(|since| (now - since).min(quiet) >= CERTAIN))
        {
            return Err(why);
        }
        // Giving up takes a reading. If that were the first, it would count as progress and double the wait.
        let settles = matches!(self.goal, Goal::Settled { .. });
        if settles && !look.wants_reading && quiet >= patience / 5 && self.surveyed != look.moved {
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
            _ if quiet < patience => {
                Err(format!("{deadline} while there was progress\n  cure: raise `timing.deadline`"))
            }
            _ if self.began.elapsed() > self.timing.deadline().0 + patience => {
                Err(format!("{deadline}, and the API server answers slowly"))
            }
            _ => self.give_up(look, quiet).await,
        }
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
    async fn unstick(&self) -> Result<(), String> {
        let stuck: Vec<_> = {
            let tape = self.trial.recorder.tape();
            let state = tape.judge.state();
            let outdated = (0..state.sizes.len())
                .filter(|_| state.script.promises.leaves_stuck_pods)
                .flat_map(|group| outdated(state, group));
            outdated.filter(|pod| !pod.serves() && !pod.terminating).map(|pod| pod.now.clone()).collect()
        };
        self.trial.delete(&stuck, PropagationPolicy::Background).await
    }

    /// Looks once more, with fresh readings and drained watches. Then it takes the operator's excuse, or ends the case.
    async fn give_up(&mut self, before: &Look, quiet: Duration) -> Result<bool, String> {
        self.trial.read().await;
        let asked = Instant::now();
        self.trial.watches.drain().await?;
        if asked.elapsed() > SLUGGISH {
            self.turn = Instant::now();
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
