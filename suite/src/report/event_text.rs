//! The events of a case itself in words, the same in `issue.md` and on the timeline.

use crate::history::Event;

/// `None` for an event about an object, a step or a probe, whose wording depends on the state.
pub fn describe(event: &Event) -> Option<String> {
    Some(match event {
        Event::WatchesSynced { .. } => "Shakedown has received all events up to here, so their order is certain".into(),
        Event::Gap { kind, .. } => format!("the watch on {kind} expires, so changes may be missing"),
        Event::Helped { what } => format!("Shakedown {what}"),
        Event::Evicting { refusal: None, .. } => "Shakedown cordons a member's node, and asks for the eviction".into(),
        Event::Evicting { refusal: Some(why), .. } => format!("the eviction is refused: {why}"),
        Event::Evicted { .. } => "the eviction is granted".into(),
        Event::Expected { wrong } => wrong.clone().unwrap_or("the answer is as expected".into()),
        Event::Nudged => "Shakedown edits the resource to trigger a reconcile".into(),
        Event::Fault { what, .. } => format!("the fault fires: {what}"),
        Event::OperatorStopped => "Shakedown stops the operator".into(),
        Event::OperatorStarted => "the operator is running again".into(),
        Event::OperatorExited { how } => format!("the operator {how}"),
        Event::Refused { how } | Event::Declined { how } => format!("the operator refuses: {how}"),
        Event::Unsettled { why, .. } => {
            format!("the resource does not settle with the new values, so they are given up: {why}")
        }
        Event::Exec { pod, .. } => format!("the operator runs a command in pod {pod}"),
        Event::Settled => "the resource has settled: it reached the wanted state and stayed there".into(),
        Event::Stalled { millis, .. } => {
            format!("the wait times out, after {:.1} s with no progress", *millis as f64 / 1000.0)
        }
        Event::Skipped { why } => format!("the case is skipped: {why}"),
        Event::Trouble { why } | Event::StepFailed { why } => format!("the case cannot go on: {why}"),
        Event::Finished => "all steps are done".into(),
        _ => return None,
    })
}
