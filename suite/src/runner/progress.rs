//! How far a wait has got, by the history so far.

use crate::case::Action;
use crate::checks::stall::Obstacles;
use crate::checks::{Judge, Needs, awaits_leaders, pods_are_right};
use crate::problem::Problem;

/// What ends a wait.
#[derive(Clone, Copy)]
pub enum Goal {
    /// Every check is content, the application agrees, and that lasts.
    Settled { last: bool, nudge: bool },
    /// The step's own condition is met.
    Condition { nudge: bool },
    /// This many resyncs have passed, on a machine that was not starved.
    Time { resyncs: u8, resync: std::time::Duration },
}

pub struct Progress {
    pub reached: bool,
    /// The pods are right, and a reading is missing or may be what is wrong.
    pub wants_reading: bool,
    pub ready: bool,
    pub needs: Needs,
    /// The leaders are to be sampled, if it is time to.
    pub wants_leaders: bool,
    pub members: u32,
    pub can_nudge: bool,
    /// The entry at which the topology last changed.
    pub moved: usize,
    pub progressed_at: u64,
    pub obstacles: Obstacles,
}

impl Progress {
    pub fn of(judge: &Judge, goal: Goal, has_keys: bool) -> Result<Self, Problem> {
        let (state, needs) = (judge.state(), judge.needs());
        if let Err(error) = &state.ready {
            return Err(Problem::new(format!("the profile's `ready` cannot be evaluated: {error}")));
        }
        judge.unevaluable().map_or(Ok(()), Err)?;
        let (settles, right) = (matches!(goal, Goal::Settled { .. }), pods_are_right(state));
        let fails_over = matches!(state.action(), Some(Action::WaitForFailover | Action::WaitForServices));
        let members = !state.script.asks_members || matches!(state.readings.members, Some((_, Ok(_))));
        let keys = !has_keys || matches!(state.readings.keys, Some((_, Ok(_))));
        let leaders = !awaits_leaders(state) || matches!(state.readings.leaders, Some((_, Ok(_))));
        let read = if settles { !state.runs() || (members && keys && leaders) } else { leaders || !fails_over };
        let reached =
            read && !state.observed.operator_stopped && !matches!(goal, Goal::Time { .. }) && needs.unmet.is_empty();
        let wants_reading = settles && !reached && right;
        let shrinks = state.wanted.sizes.iter().zip(&state.pending.max_sizes).any(|(size, high)| size < high);
        let hands_over = shrinks || state.pending.rollouts > 0 || !state.pending.disturbed.is_empty();
        Ok(Self {
            reached,
            wants_reading,
            wants_leaders: state.script.asks_leaders
                && state.runs()
                && !reached
                && (fails_over || (hands_over && !right) || !state.wanted.cut_off.is_empty()),
            members: state.wanted.sizes.iter().sum(),
            can_nudge: state.resource().is_some() && !state.observed.operator_stopped,
            ready: state.ready == Ok(true),
            needs,
            moved: state.progress.topology_entry,
            progressed_at: state.progress.at,
            obstacles: if reached { Obstacles::default() } else { Obstacles::of(state) },
        })
    }
}
