//! What a mark says of an object's change.

use super::chart::{BarState, Change};
use crate::cluster::{Actor, Deletion};
use crate::history::{Detail, Object};

/// The state of an object, for its bar. `ready` is what the profile says of the resource, if this is the resource.
pub fn bar(object: &Object, ready: Option<bool>) -> (BarState, String) {
    let (look, label) = match (&object.detail, ready) {
        _ if object.terminating => (BarState::Leaving, "terminating"),
        (_, Some(true)) => (BarState::Up, "ready"),
        (_, Some(false)) => (BarState::Waiting, "not ready"),
        (Detail::Pod(pod), _) if pod.finished => (BarState::Plain, "finished"),
        (Detail::Pod(pod), _) if pod.ready => (BarState::Up, "ready"),
        (Detail::Pod(pod), _) => (BarState::Waiting, if pod.started { "not ready" } else { "pending" }),
        (Detail::Claim { bound: true, .. }, _) => (BarState::Up, "bound"),
        (Detail::Claim { bound: false, .. }, _) => (BarState::Waiting, "pending"),
        (Detail::Workload { replicas, .. }, _) => {
            return (BarState::Plain, format!("×{replicas}{}", if object.owner.is_none() { " no owner" } else { "" }));
        }
        _ => (BarState::Plain, ""),
    };
    (look, label.into())
}

pub fn creation(object: &Object) -> String {
    object
        .replicas()
        .map_or("created".into(), |replicas| format!("created with {}", count(replicas as usize, "replica")))
}

/// The changes that matter to the topology.
pub fn changes(old: &Object, new: &Object) -> Vec<String> {
    let mut changes = vec![];
    let mut tell = |happened: bool, what: &str| changes.extend(happened.then(|| what.to_owned()));
    tell(new.terminating && !old.terminating, "began to terminate");
    if old.owner != new.owner {
        tell(true, if new.owner.is_some() { "got a new owner" } else { "lost its owner" });
    }
    match (&old.detail, &new.detail) {
        (Detail::Pod(old), Detail::Pod(new)) => {
            tell(new.started && !old.started, "started");
            tell(new.restarts > old.restarts, "restarted");
            tell(new.ready != old.ready, if new.ready { "became ready" } else { "stopped being ready" });
            tell(new.finished && !old.finished, "finished");
        }
        (Detail::Workload { replicas: old, .. }, Detail::Workload { replicas: new, .. }) => {
            let verb = if new > old { "grew" } else { "shrank" };
            tell(old != new, &format!("{verb} from {old} to {}", count(*new as usize, "replica")));
        }
        (Detail::Claim { bound: false, .. }, Detail::Claim { bound: true, .. }) => tell(true, "was bound"),
        _ => {}
    }
    changes
}

/// For any other change: its first field.
pub fn first_change(changes: &[Change]) -> String {
    match changes {
        [] => "was written, with no field changed".into(),
        [Change(path, ..)] => format!("changed {path}"),
        [Change(path, ..), more @ ..] => format!("changed {path} and {}", count(more.len(), "more field")),
    }
}

pub fn deleted_by(deletion: &Deletion) -> String {
    match deletion.actor {
        Actor::Shakedown => "deleted by Shakedown".into(),
        Actor::Kubernetes => format!("deleted by Kubernetes ({})", deletion.user),
        Actor::Other => format!("deleted by {}", deletion.user),
    }
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
