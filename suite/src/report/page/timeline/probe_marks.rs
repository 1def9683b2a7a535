//! What a mark says of a probe's answer.

use std::collections::HashSet;

use indexmap::IndexSet;

use super::chart::{BarState, Mark, Shape};
use super::wording::count;
use crate::checks::is_id_of;
use crate::history::{ListedMember, ShardRole, State};

/// The members, beside the pods that should be among them.
pub fn members(state: &State, answer: &Result<Vec<ListedMember>, String>) -> Mark {
    let found = match answer {
        Ok(found) => found,
        Err(error) => return failure(error),
    };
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
pub fn keys(written: &IndexSet<String>, answer: &Result<Vec<String>, String>) -> Mark {
    let read: HashSet<_> = match answer {
        Ok(read) => read.iter().collect(),
        Err(error) => return failure(error),
    };
    let lost: Vec<_> = written.iter().filter(|key| !read.contains(key)).map(|key| format!("not read: {key}")).collect();
    reading(lost.is_empty(), format!("{} of {} read", written.len() - lost.len(), count(written.len(), "key")), lost)
}

/// Who takes writes.
pub fn leaders(answer: &Result<Vec<ShardRole>, String>) -> Mark {
    let shares = match answer {
        Ok(shares) => shares,
        Err(error) => return failure(error),
    };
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

fn failure(error: &str) -> Mark {
    let bar = Some((BarState::Waiting, "no answer".into()));
    Mark { shape: Shape::Warning, says: "the probe failed".into(), bar, notes: vec![error.into()], ..Mark::default() }
}
