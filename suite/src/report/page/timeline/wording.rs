//! What a mark says of an object's change, or of a probe's answer.

use std::collections::HashSet;

use indexmap::IndexSet;

use super::chart::{BarState, Change, Mark, Shape};
use crate::checks::is_id_of;
use crate::cluster::{Actor, Deletion};
use crate::history::{Detail, ListedMember, Object, ShardRole, State};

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

/// The members, beside the pods that should be among them.
pub fn members(state: &State, found: &[ListedMember]) -> Mark {
    let pods: Vec<_> = state.member_pods().collect();
    let absent = pods.iter().filter(|pod| !found.iter().any(|member| is_id_of(&member.id, pod)));
    let mut notes: Vec<_> = absent.map(|pod| format!("not a member: {}", pod.name)).collect();
    let joined = format!("{} of {} joined", pods.len() - notes.len(), count(pods.len(), "pod"));
    let mut named = vec![];
    for member in found {
        let role = member.role.map_or("member".into(), |role| role.to_string());
        match pods.iter().find(|pod| is_id_of(&member.id, pod)) {
            Some(pod) => named.push(format!("{role}: {}", pod.name)),
            None => notes.push(format!("{role} with no pod: {}", member.id)),
        }
    }
    let whole = notes.is_empty();
    notes.extend(named);
    reading(whole, joined, notes)
}

/// The keys that could be read, beside those that were acknowledged.
pub fn keys(written: &IndexSet<String>, read: &[String]) -> Mark {
    let read: HashSet<_> = read.iter().collect();
    let lost: Vec<_> = written.iter().filter(|key| !read.contains(key)).map(|key| format!("not read: {key}")).collect();
    reading(lost.is_empty(), format!("{} of {} read", written.len() - lost.len(), count(written.len(), "key")), lost)
}

/// Who takes writes.
pub fn leaders(shares: &[ShardRole]) -> Mark {
    let shards: HashSet<_> = shares.iter().map(|share| &share.shard).collect();
    let leaders: Vec<_> = shares.iter().filter(|share| share.writes).collect();
    let whole = shards.iter().all(|shard| leaders.iter().filter(|leader| leader.shard == **shard).count() == 1);
    let notes = leaders.iter().map(|leader| format!("{} leads {}", leader.pod, leader.shard).trim_end().to_owned());
    reading(whole, format!("{} in {}", count(leaders.len(), "leader"), count(shards.len(), "shard")), notes.collect())
}

/// No member accepted a write of the background writer.
pub fn failed_write(why: &str) -> Mark {
    Mark {
        says: "no member took the write".into(),
        bar: Some((BarState::Waiting, "unavailable".into())),
        ..failure(why)
    }
}

fn reading(whole: bool, says: String, notes: Vec<String>) -> Mark {
    let bar = Some((if whole { BarState::Up } else { BarState::Waiting }, says.clone()));
    Mark { shape: Shape::Reading, says, bar, notes, ..Mark::default() }
}

pub fn failure(error: &str) -> Mark {
    let bar = Some((BarState::Waiting, "no answer".into()));
    Mark { shape: Shape::Warning, says: "the probe failed".into(), bar, notes: vec![error.into()], ..Mark::default() }
}
