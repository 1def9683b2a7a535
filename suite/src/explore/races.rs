//! Adds steps that take a race out of a case. Without them a failure may come every time on one machine and rarely on
//! another, which no number of runs while shrinking would show.

use crate::case::{Delete, OnPods, OnWatch, OperatorAction, PodFault, Propagation, Step, WatchFault};

/// Whether it is a fault that the operator sees only if it reconciles before `heal`.
fn can_be_missed(step: &Step) -> bool {
    matches!(step, Step::OnPods(pods) if pods.of != "new" && !slows(step))
        || matches!(step, Step::Operator(OperatorAction::RestartStale) | Step::Partition(_))
        || matches!(step, Step::OnWatch(OnWatch { fault: WatchFault::Cut, .. }))
}

fn slows(step: &Step) -> bool {
    matches!(step, Step::OnPods(OnPods { fault: PodFault::StopSlowly, .. }))
}

/// The steps, with a `hold` before such a fault ends, and with slow pods to make a deletion in the foreground last.
pub fn without_races(steps: &[Step]) -> Vec<Step> {
    let mut result: Vec<Step> = Vec::new();
    // A case that has run out of steps heals too.
    for step in steps.iter().map(Some).chain([None]) {
        let unhealed = || result.iter().rev().take_while(|step| !matches!(step, Step::Heal(_)));
        let waited = matches!(result.last(), Some(Step::Hold(_) | Step::WaitFor(_) | Step::Settle(_)));
        let in_foreground = matches!(step, Some(Step::Delete(Delete::Resource(Propagation::Foreground))));
        if matches!(step, None | Some(Step::Heal(_))) && !waited && unhealed().any(can_be_missed) {
            result.push(Step::HOLD);
        } else if in_foreground && !unhealed().any(slows) {
            result.push(Step::OnPods(OnPods::new("all", PodFault::StopSlowly)));
        }
        result.extend(step.cloned());
    }
    result
}
