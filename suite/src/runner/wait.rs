//! Waiting for the operator: until the wanted state is reached and held, or until [`stall::decide`] ends the wait.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use futures::future::OptionFuture;
use tokio::time::sleep;

use super::case_run::CaseRun;
use super::context::Context;
use super::load::STARVED;
use super::nudge::PROOF;
pub use super::progress::Goal;
use super::progress::Progress;
use super::{Error, faults, objects};
use crate::checks::stall::{self, Decision, Obstacles};
use crate::checks::{Judge, Waiting, declared_refusal, fields, stuck_pods};
use crate::history::{Event, WaitTiming};
use crate::problem::Problem;
use crate::profile::{Nudge, Timing};

/// The longest sleep between two looks at the clock.
const TICK: Duration = Duration::from_millis(25);
/// A burst of changes is looked at once.
const DEBOUNCE: Duration = Duration::from_millis(3);
/// The pause between two readings grows from the first of these to the second.
const POLL: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(1));
/// For each member, the pause between two readings that are taken in mid-change.
const SAMPLE: Duration = Duration::from_millis(100);
/// An idle resource that changed less than this long ago may be in a loop.
const STILL: Duration = Duration::from_secs(1);
const CERTAIN: Duration = Duration::from_millis(stall::CERTAIN_AFTER);

struct Wait<'a> {
    run: &'a CaseRun<'a>,
    context: &'a Context<'a>,
    goal: Goal,
    timing: Timing,
    began: Instant,
    operators_turn: Instant,
    blocked_since: Option<Instant>,
    last_reached: Option<Instant>,
    /// Since when the goal has been reached, with the topology that reached it.
    holding: Option<(Instant, usize)>,
    /// The last reading: when, of which topology, and the pause before the next.
    polled: (Instant, usize, Duration),
    /// The topology of which there is a reading although the pods were not right.
    surveyed: usize,
    /// The last change of an idle resource at which the API server was timed, and when that was last slow.
    timed: (Option<u64>, Option<Instant>),
    /// The UIDs of the stuck pods that have been deleted.
    deleted_pods: HashSet<String>,
    /// When the effects of an edit of fields were last found to be incomplete.
    effects_awaited: Option<Instant>,
}

/// Returns when the goal is reached, or when the history says why it was not.
pub async fn until(run: &CaseRun<'_>, goal: Goal) -> Result<(), Error> {
    let CaseRun { context, application, nudger, .. } = run;
    let may_nudge = !matches!(goal, Goal::Settled { nudge: false, .. } | Goal::Condition { nudge: false });
    let nudge = context.profile.spec.changes.nudge.as_ref().filter(|_| may_nudge);
    let timing = || context.profile.spec.timing.nudged(nudge.filter(|_| nudger.works()).map(|nudge| nudge.every));
    let now = Instant::now();
    let mut wait = Wait {
        run,
        context,
        goal,
        timing: timing(),
        began: now,
        operators_turn: now,
        blocked_since: None,
        last_reached: None,
        holding: None,
        polled: (now, 0, POLL.0),
        surveyed: 0,
        timed: (None, None),
        deleted_pods: HashSet::new(),
        effects_awaited: None,
    };
    let (mut growth, mut nudged, mut nudges_in_hold, mut sampled) =
        (context.recorder.growth(), now, 0, None::<Instant>);
    let (mut progress, mut entries) = (wait.progress(&context.recorder.recording().judge)?, 0);
    loop {
        {
            let recording = context.recorder.recording();
            if std::mem::replace(&mut entries, recording.history.entries.len()) != entries {
                progress = wait.progress(&recording.judge)?;
            }
        }
        if progress.needs.sync {
            context.sync_watches().await?;
        }
        let may_sample = sampled.is_none_or(|at| at.elapsed() >= SAMPLE * progress.members.max(4));
        if (progress.needs.members || progress.wants_leaders) && may_sample {
            tokio::join!(
                OptionFuture::from(progress.needs.members.then(|| application.read_members())),
                OptionFuture::from(progress.wants_leaders.then(|| application.read_leaders())),
            );
            sampled = Some(Instant::now());
            continue;
        }
        // A nudge may make the resource unready for a moment, so with one in every hold no hold would end.
        let allowed = if nudger.works() { 1 } else { PROOF * 2 };
        let due = |nudge: &&Nudge| {
            progress.can_nudge && nudged.elapsed() >= nudge.every.0 && !(progress.reached && nudges_in_hold >= allowed)
        };
        if let Some(nudge) = nudge.filter(due) {
            nudges_in_hold += u8::from(progress.reached);
            nudger.nudge(nudge).await?;
            nudged = Instant::now();
        }
        wait.timing = timing();
        let done = match goal {
            Goal::Time { resyncs, resync } => {
                wait.time_has_passed(&progress, resyncs, resync.max(wait.timing.resync.0)).await?
            }
            _ if progress.reached => wait.has_held(&progress).await?,
            _ => wait.has_given_up(&progress).await?,
        };
        if done {
            return Ok(());
        }
        if tokio::time::timeout(TICK, growth.changed()).await.is_ok() {
            sleep(DEBOUNCE).await;
        }
    }
}

impl Wait<'_> {
    fn progress(&self, judge: &Judge) -> Result<Progress, Problem> {
        Progress::of(judge, self.goal, !self.run.application.written.lock().is_empty())
    }

    /// The time since an entry's `at`.
    fn since(&self, at: u64) -> Duration {
        Duration::from_millis(self.context.recorder.now().saturating_sub(at))
    }

    /// Whether the resyncs have passed, the last with nothing on the move: until then, the operator has not had its say.
    async fn time_has_passed(&mut self, progress: &Progress, resyncs: u8, resync: Duration) -> Result<bool, Error> {
        let hides_a_loop = self.might_hide_a_loop(progress, resync).await?;
        let (span, elapsed) = (resync * u32::from(resyncs), self.began.elapsed());
        let at_rest = self.since(progress.progressed_at) >= resync.min(CERTAIN)
            && progress.needs.last_change_at.is_none_or(|at| self.since(at) >= STILL)
            && !matches!(progress.obstacles.waiting, Some(Waiting::Cluster(_)));
        let starved = hides_a_loop || self.context.load.starved_within(resync.min(CERTAIN));
        if starved && elapsed > span + self.timing.deadline().0 {
            Err(Problem::new(STARVED))?;
        }
        Ok(elapsed >= span && !starved && (at_rest || elapsed >= span + self.timing.patience().0.min(CERTAIN * 4)))
    }

    /// Whether an idle resource has lately changed while requests were so slow that a loop would look like a resync.
    async fn might_hide_a_loop(&mut self, progress: &Progress, resync: Duration) -> Result<bool, Error> {
        if std::mem::replace(&mut self.timed.0, progress.needs.last_change_at) != progress.needs.last_change_at {
            self.timed.1 = (self.context.sync_watches().await? > resync / 10).then(Instant::now).or(self.timed.1);
        }
        // One quick answer proves little, so a pause is no rest while the slowest of the recent ones explains it.
        let pause = progress.needs.last_change_at.map(|at| self.since(at));
        let explained = pause.is_some_and(|pause| pause.max(resync) < self.context.load.explains(pause + resync * 2));
        Ok(explained || self.timed.1.is_some_and(|slow| slow.elapsed() < resync * 2))
    }

    /// Whether the goal, which is reached, has now stood for long enough.
    async fn has_held(&mut self, progress: &Progress) -> Result<bool, Error> {
        let (context, now) = (self.context, Instant::now());
        (self.operators_turn, self.blocked_since, self.last_reached) = (now, None, Some(now));
        let Goal::Settled { last, .. } = self.goal else {
            context.sync_watches().await?;
            return Ok(self.progress(&context.recorder.recording().judge)?.reached);
        };
        let unmoved = self.holding.filter(|(_, moved)| *moved == progress.moved);
        let ((since, _), hold) =
            (*self.holding.insert(unmoved.unwrap_or((now, progress.moved))), self.timing.hold(last));
        if self.began.elapsed() > self.timing.deadline().0 + hold.0 {
            Err(Problem::new(format!(
                "the topology was reached, but did not stand still for {hold} within the deadline"
            )))?;
        }
        if now - since < hold.0 || self.awaits_effects(now - since).await? {
            return Ok(false);
        }
        if last {
            self.run.application.read().await;
        }
        faults::disarm(context)?;
        context.learn_kinds().await?;
        context.sync_watches().await?;
        let still = |again: Progress| again.reached && !again.needs.sync && again.moved == progress.moved;
        Ok(context.recorder.record_if(|judge| self.progress(judge).is_ok_and(still).then_some(Event::Settled)))
    }

    /// Whether an edit of fields may yet have an effect, after the goal has been `held` for this long. What is
    /// missing then is held against the operator, so a slow machine must not be the reason.
    async fn awaits_effects(&mut self, held: Duration) -> Result<bool, Error> {
        let (context, span) = (self.context, self.timing.effect().0 + self.lag());
        if !context.script.sets_fields() || !context.state(|state| state.runs()) {
            return Ok(false);
        } else if self.effects_awaited.is_some_and(|at| at.elapsed() < (span / 5).max(STILL)) {
            return Ok(true);
        }
        context.learn_kinds().await?;
        context.sync_watches().await?;
        self.run.application.read_settings().await?;
        let is_over = held >= span.max(context.load.explains(held)) && !context.load.starved_within(span);
        let awaits = (!is_over || context.is_executing(span)) && context.state(fields::awaits_effects);
        self.effects_awaited = awaits.then(Instant::now);
        Ok(awaits)
    }

    /// Gives up values that have broken the application. That blames nobody, so it need not wait for the deadline.
    fn gives_up_values(&self, silent: Duration, decision: &Decision) -> bool {
        let gives_up = |judge: &Judge| {
            let (_, lasts) = fields::breakage(judge)?;
            let startup = Duration::from_millis(judge.state().fields.startup).saturating_sub(self.timing.effect().0);
            let enough = if lasts { CERTAIN } else { self.patience().max(startup) };
            (silent >= enough || *decision != Decision::KeepWaiting).then(|| fields::excuse(judge))?
        };
        silent >= CERTAIN.min(self.patience()) && self.context.recorder.record_if(gives_up)
    }

    /// While the goal is not reached: asks the application, helps where the profile says so, and may give up.
    async fn has_given_up(&mut self, progress: &Progress) -> Result<bool, Error> {
        let (context, application) = (self.context, &self.run.application);
        self.holding = None;
        self.poll(progress).await;
        let (now, patience, silent) = (Instant::now(), self.patience(), self.since(progress.progressed_at));
        self.blocked_since = progress.obstacles.blocker().map(|_| self.blocked_since.unwrap_or(now));
        if progress.obstacles.waiting.is_some() || context.is_executing(patience) || context.awaits_network() {
            self.operators_turn = now;
        }
        // Giving up takes a reading. If that were the first, it would count as progress and double the wait.
        let part = if matches!(self.goal, Goal::Settled { .. }) { 5 } else { 2 };
        if !progress.wants_reading && silent >= patience / part && self.surveyed != progress.moved {
            self.surveyed = progress.moved;
            application.read().await;
            return Ok(false);
        }
        if silent >= patience / 2 {
            let mut stuck: Vec<_> =
                context.state(|state| stuck_pods(state).iter().map(|pod| pod.now.clone()).collect());
            stuck.retain(|pod| self.deleted_pods.insert(pod.uid.clone()));
            objects::delete_stuck(context, &stuck).await?;
        }
        let timing = self.measure(progress, Duration::ZERO);
        match stall::decide(&timing, &progress.obstacles) {
            decision if self.gives_up_values(silent, &decision) => Ok(true),
            Decision::KeepWaiting => Ok(false),
            Decision::Inconclusive(_) => Ok(context.recorder.record_if(|judge| {
                let decision = stall::decide(&timing, &Obstacles::of(judge.state()));
                matches!(decision, Decision::Inconclusive(_)).then(|| stalled(timing))
            })),
            Decision::Stalled => self.confirm_stall(progress).await,
        }
    }

    /// Looks once more, with fresh readings and synced watches. Then it takes the operator's excuse, or ends the case.
    async fn confirm_stall(&mut self, before: &Progress) -> Result<bool, Error> {
        // The time that this takes is no part of the silence that a slow API server must explain.
        let silence = self.measure(before, Duration::ZERO);
        self.run.application.read().await;
        let now = self.measure(before, self.context.sync_watches().await?);
        let timing = WaitTiming { slowest_answer: now.slowest_answer, last_answer: now.last_answer, ..silence };
        if timing.last_answer > stall::SLOW_ANSWER {
            self.operators_turn = Instant::now();
        }
        Ok(self.context.recorder.record_if(|judge| {
            let now = self.progress(judge).ok()?;
            let unchanged = !now.reached
                && !now.needs.sync
                && (now.progressed_at, now.moved) == (before.progressed_at, before.moved);
            let is_stall = unchanged && stall::decide(&timing, &now.obstacles) == Decision::Stalled;
            is_stall
                .then(|| fields::excuse(judge).or_else(|| declared_refusal(judge.state())).unwrap_or(stalled(timing)))
        }))
    }

    fn patience(&self) -> Duration {
        self.timing.patience().0 + self.lag()
    }

    fn lag(&self) -> Duration {
        self.context.proxy.map(|proxy| proxy.lag()).unwrap_or_default()
    }

    fn measure(&self, progress: &Progress, last_answer: Duration) -> WaitTiming {
        let (load, silent) = (self.context.load, self.since(progress.progressed_at));
        let millis = |span: Duration| span.as_millis() as u64;
        WaitTiming {
            patience: millis(self.patience()),
            deadline: millis(self.timing.deadline().0),
            waited: millis(self.began.elapsed()),
            silent: millis(silent),
            operators_turn: millis(self.operators_turn.elapsed()),
            blocked: self.blocked_since.map(|at| millis(at.elapsed())),
            since_reached: self.last_reached.map(|at| millis(at.elapsed())),
            starved: load.starved_within(self.patience()),
            slowest_answer: millis(load.slowest_answer(silent + self.timing.patience().0)),
            last_answer: millis(last_answer),
        }
    }

    /// Asks the application when it is time to: at once after a change, and ever more rarely after that.
    async fn poll(&mut self, progress: &Progress) {
        let (at, moved, pause) = self.polled;
        if moved != progress.moved {
            // Until the resource calls itself ready, a reading serves only to tell whose fault that is.
            self.polled = (Instant::now(), progress.moved, if progress.ready { Duration::ZERO } else { POLL.1 });
        }
        if progress.wants_reading && (if moved == progress.moved { at.elapsed() >= pause } else { progress.ready }) {
            self.run.application.read().await;
            self.polled = (Instant::now(), progress.moved, (self.polled.2 * 2).clamp(POLL.0, POLL.1));
        }
    }
}

fn stalled(timing: WaitTiming) -> Event {
    Event::Stalled { millis: timing.silent, timing: Some(timing) }
}
