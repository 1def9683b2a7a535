//! Which workload each pod came from, and which claims it mounted.
//!
//! A pod names its claims, and a name can stand for several claims in turn. So this needs the whole history.

use std::collections::HashMap;

use super::chart::Shape;
use super::scan::{DraftMark, Scan};
use crate::history::{Event, History};

pub fn link_owners_and_claims(scan: &mut Scan, history: &History) {
    let Scan { lanes, drafts, lane_of, .. } = scan;
    let versions = || drafts.iter().filter_map(|DraftMark { mark, new, .. }| Some((mark, new.as_deref()?)));
    let ends: HashMap<_, _> = versions()
        .filter(|(mark, _)| mark.shape == Shape::Gone)
        .map(|(mark, object)| (mark.lane, (mark.entry, object.revision)))
        .collect();
    let mut claims = HashMap::<&str, Vec<usize>>::new();
    for (mark, claim) in versions().filter(|(mark, object)| mark.shape == Shape::Born && object.is_claim()) {
        claims.entry(&claim.name).or_default().push(mark.lane);
    }
    let syncs: Vec<_> = (history.entries.iter().enumerate())
        .filter_map(
            |(index, entry)| if let Event::WatchesSynced { since } = entry.event { Some((since, index)) } else { None },
        )
        .collect();
    for (mark, object) in versions() {
        let owner = object.owner.as_ref().and_then(|owner| lane_of.get(&owner.uid)).copied();
        lanes[mark.lane].owner = lanes[mark.lane].owner.or(owner);
        let Some(pod) = object.pod() else { continue };
        let named = || pod.claims.iter().filter_map(|name| claims.get(name.as_str()));
        for &claim in named().flatten() {
            lanes[claim].group = lanes[claim].group.or(lanes[mark.lane].group);
        }
        if !pod.started || lanes[mark.lane].started.is_some() {
            continue;
        }
        // Without one etcd, a claim's end may only have arrived late, unless the watches were synced in between.
        let synced = syncs.iter().find(|(since, _)| *since > mark.entry).map(|(_, index)| *index);
        let certain = synced.into_iter().chain(ends.get(&mark.lane).map(|(entry, _)| *entry)).min();
        let outlived = |claim: &&usize| match ends.get(*claim) {
            None => true,
            Some((_, revision)) if history.cluster.one_etcd => *revision > object.revision,
            Some((entry, _)) => certain.is_some_and(|certain| *entry > certain),
        };
        let lane = &mut lanes[mark.lane];
        lane.mounts = named().filter_map(|claims| claims.iter().find(outlived).or(claims.last())).copied().collect();
        lane.started = Some(mark.entry);
    }
    // A ReplicaSet is in the group of its Deployment.
    for lane in 0..lanes.len() {
        lanes[lane].group = lanes[lane].group.or(lanes[lane].owner.and_then(|owner| lanes[owner].group));
    }
}
