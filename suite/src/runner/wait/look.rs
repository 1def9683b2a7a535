//! What a wait needs to know of the history.

use super::{Goal, Wait};
use crate::case::Action;
use crate::checks::{Judge, Waiting, awaits_leaders, pods_are_right, waiting};
use crate::runner::control;

/// One look at the history.
pub struct Look {
    pub reached: bool,
    /// The pods are right, and a reading is missing or may be what is wrong.
    pub wants_reading: bool,
    pub ready: bool,
    pub suspects: bool,
    /// What to sample, if it is time to.
    pub wants_members: bool,
    pub wants_leaders: bool,
    pub members: u32,
    /// The operator can be nudged.
    pub nudgeable: bool,
    pub moved: usize,
    pub progressed_at: u64,
    pub stirred_at: Option<u64>,
    pub waiting: Option<Waiting>,
    pub misfit: Option<String>,
}

impl Wait<'_> {
    pub(super) fn look(&self, judge: &Judge) -> Result<Look, String> {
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
}
