//! When it is fair to give up a wait, and whether the operator is then to blame.

use super::profile_mistakes::profile_mistake;
use super::waiting::{Waiting, waiting};
use crate::history::{State, WaitTiming};
use crate::input::Duration;
use crate::problem::Problem;

/// For how many milliseconds a sign of a wrong profile, or of a missing image, must last.
pub const CERTAIN_AFTER: u64 = 8000;
/// An API server that takes this many milliseconds to answer may have kept the operator waiting too.
pub const SLOW_ANSWER: u64 = 2000;
/// How many requests an operator may have to make, one after another, before anything shows.
pub const REQUESTS_PER_RECONCILE: u32 = 10;

#[derive(Debug, PartialEq, Eq)]
pub enum Decision {
    KeepWaiting,
    /// The operator has had its time. The checks that are still unmet fail.
    Stalled,
    Inconclusive(Problem),
}

/// What keeps the wanted state from coming about, other than the operator.
#[derive(Clone, Debug, Default)]
pub struct Obstacles {
    pub waiting: Option<Waiting>,
    pub mistake: Option<Problem>,
}

impl Obstacles {
    pub fn of(state: &State) -> Self {
        Self { waiting: waiting(state), mistake: state.runs().then(|| profile_mistake(state)).flatten() }
    }

    /// The one that more waiting will not remove.
    pub fn blocker(&self) -> Option<Problem> {
        self.mistake.clone().or(match &self.waiting {
            Some(Waiting::Image(why)) => Some(Problem::new(why).cure("correct the image's name, or make it available")),
            _ => None,
        })
    }
}

pub fn decide(timing: &WaitTiming, obstacles: &Obstacles) -> Decision {
    let WaitTiming { patience, deadline, waited, silent, starved, .. } = *timing;
    let slow_server = silent < timing.slowest_answer.saturating_mul(REQUESTS_PER_RECONCILE.into())
        || timing.last_answer > SLOW_ANSWER;
    let out_of_patience = silent.min(timing.operators_turn) >= patience && !starved && !slow_server;
    let is_certain = timing.blocked.is_some_and(|blocked| blocked.min(silent) >= CERTAIN_AFTER);
    if let Some(blocker) = obstacles.blocker().filter(|_| out_of_patience || is_certain) {
        return Decision::Inconclusive(blocker);
    }
    let late = |how: &str| Problem::new(format!("the deadline of {} passed{how}", Duration::from_millis(deadline)));
    Decision::Inconclusive(match &obstacles.waiting {
        _ if out_of_patience => return Decision::Stalled,
        _ if waited < deadline => return Decision::KeepWaiting,
        Some(Waiting::Cluster(why) | Waiting::Image(why)) => late(&format!(", and {why}")),
        _ if starved => late(" while this machine was starved of processor time"),
        _ if timing.since_reached.is_some_and(|since| since < patience) => {
            late(", and the pods matched the spec but kept changing")
        }
        _ if silent < patience.min(waited - deadline) => {
            late(" while there was progress").cure("raise `timing.deadline`")
        }
        // A silence that began before the deadline may yet prove to be a stall.
        _ if silent < patience => return Decision::KeepWaiting,
        _ if waited - deadline > patience.saturating_mul(2) => late(", and the API server answers slowly"),
        _ if slow_server => return Decision::KeepWaiting,
        // A pod that never turns ready, or a command that never ends, has had until the deadline.
        _ => return Decision::Stalled,
    })
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::super::Verdict;
    use super::super::story::Story;
    use super::*;
    use crate::history::Event;

    /// Five seconds of silence on the operator's turn, on an idle machine: just enough.
    const STALL: WaitTiming = WaitTiming {
        patience: 5000,
        deadline: 60_000,
        waited: 6000,
        silent: 5000,
        operators_turn: 5000,
        blocked: None,
        since_reached: None,
        starved: false,
        slowest_answer: 500,
        last_answer: 2000,
    };
    /// The deadline has just passed, and it was never the operator's turn.
    const LATE: WaitTiming = WaitTiming { waited: 60_000, operators_turn: 0, ..STALL };

    fn outcome(timing: WaitTiming, waiting: Option<Waiting>) -> String {
        match decide(&timing, &Obstacles { waiting, mistake: None }) {
            Decision::KeepWaiting => "wait".into(),
            Decision::Stalled => "stalled".into(),
            Decision::Inconclusive(problem) => problem.message,
        }
    }

    #[rstest]
    #[case::stall(STALL, "stalled")]
    #[case::recent_progress(WaitTiming { silent: 4999, slowest_answer: 0, ..STALL }, "wait")]
    #[case::not_its_turn_for_long(WaitTiming { operators_turn: 4999, ..STALL }, "wait")]
    #[case::starved(WaitTiming { starved: true, ..STALL }, "wait")]
    #[case::slow_answer_before(WaitTiming { slowest_answer: 501, ..STALL }, "wait")]
    #[case::slow_answer_now(WaitTiming { last_answer: 2001, ..STALL }, "wait")]
    #[case::just_before_the_deadline(WaitTiming { waited: 59_999, ..LATE }, "wait")]
    #[case::never_ready(LATE, "stalled")]
    #[case::late_and_starved(WaitTiming { starved: true, ..LATE }, "starved of processor time")]
    #[case::flapping(WaitTiming { since_reached: Some(4999), ..LATE }, "kept changing")]
    #[case::reached_long_ago(WaitTiming { since_reached: Some(5000), ..LATE }, "stalled")]
    #[case::progress_after_the_deadline(WaitTiming { waited: 61_001, silent: 1000, ..LATE }, "there was progress")]
    #[case::progress_at_the_deadline(WaitTiming { waited: 61_000, silent: 1000, ..LATE }, "wait")]
    #[case::late_and_slow(WaitTiming { waited: 70_000, slowest_answer: 501, ..LATE }, "wait")]
    #[case::slow_for_too_long(WaitTiming { waited: 70_001, slowest_answer: 501, ..LATE }, "answers slowly")]
    fn only_a_silence_that_nothing_else_explains_is_a_stall(#[case] timing: WaitTiming, #[case] wanted: &str) {
        let outcome = outcome(timing, Some(Waiting::Application));
        assert!(outcome.ends_with(wanted), "{outcome}");
    }

    #[test]
    fn kubernetes_gets_until_the_deadline_and_the_operator_is_not_blamed() {
        let waiting = || Some(Waiting::Cluster("a pod is unscheduled".into()));
        assert_eq!(outcome(WaitTiming { waited: 59_999, ..LATE }, waiting()), "wait");
        assert_eq!(outcome(LATE, waiting()), "the deadline of 1m passed, and a pod is unscheduled");
    }

    #[rstest]
    #[case(7999, 9000, "wait")]
    #[case(9000, 7999, "wait")]
    #[case(8000, 8000, "no image")]
    fn a_missing_image_ends_the_wait_early(#[case] blocked: u64, #[case] silent: u64, #[case] wanted: &str) {
        let timing = WaitTiming { blocked: Some(blocked), silent, operators_turn: 0, ..STALL };
        assert_eq!(outcome(timing, Some(Waiting::Image("no image".into()))), wanted);
    }

    #[test]
    fn a_mistake_in_the_profile_is_never_a_stall() {
        let mistake = Problem::new("the selector matches no pod");
        let obstacles = Obstacles { waiting: None, mistake: Some(mistake.clone()) };
        assert_eq!(decide(&STALL, &obstacles), Decision::Inconclusive(mistake));
    }

    #[rstest]
    #[case(Some(STALL), Verdict::Fail)]
    #[case(Some(WaitTiming { starved: true, ..LATE }), Verdict::Inconclusive)]
    #[case(Some(WaitTiming { silent: 100, ..STALL }), Verdict::Inconclusive)]
    #[case::of_an_older_bundle(None, Verdict::Fail)]
    fn a_replay_decides_from_the_recorded_timing(#[case] timing: Option<WaitTiming>, #[case] verdict: Verdict) {
        let mut story = Story::settled(1, "");
        story.scale(2).settling().add(Event::Stalled { millis: 5000, timing });
        assert_eq!(story.judgement().verdict, verdict);
    }
}
