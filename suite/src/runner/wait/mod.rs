//! Waiting for the operator: until the wanted state is reached and held, or until it is fair to give up.

mod hold;
mod look;
mod pursue;

use std::collections::HashSet;
use std::time::{Duration, Instant};

use futures::future::OptionFuture;
use tokio::time::sleep;

use super::nudge::PROOF;
use super::trial::Trial;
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
    /// The UIDs of the stuck pods that have been deleted.
    unstuck: HashSet<String>,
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
    let timing = || trial.profile.spec.timing.nudged(nudge.filter(|_| trial.nudge_works()).map(|nudge| nudge.every));
    let now = Instant::now();
    let mut wait = Wait {
        trial,
        goal,
        timing: timing(),
        began: now,
        turn: now,
        holding: None,
        polled: (now, 0, POLL.0),
        surveyed: 0,
        nudged: now,
        reached: None,
        hopeless: None,
        timed: (None, None),
        unstuck: HashSet::new(),
    };
    let (mut growth, mut nudges_in_hold, mut sampled) = (trial.recorder.growth(), 0, None::<Instant>);
    let (mut look, mut looked_at) = (wait.look(&trial.recorder.tape().judge)?, 0);
    loop {
        {
            let tape = trial.recorder.tape();
            if std::mem::replace(&mut looked_at, tape.history.entries.len()) != looked_at {
                look = wait.look(&tape.judge)?;
            }
        }
        if look.suspects {
            trial.drain().await?;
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
        let allowed = if trial.nudge_works() { 1 } else { PROOF * 2 };
        let due = |nudge: &&Nudge| {
            look.nudgeable && wait.nudged.elapsed() >= nudge.every.0 && !(look.reached && nudges_in_hold >= allowed)
        };
        if let Some(nudge) = nudge.filter(due) {
            nudges_in_hold += u8::from(look.reached);
            trial.nudge(nudge).await?;
            wait.nudged = Instant::now();
        }
        wait.timing = timing();
        let done = match goal {
            Goal::Time { resyncs, resync } => wait.linger(&look, resyncs, resync.max(wait.timing.resync.0)).await?,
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
