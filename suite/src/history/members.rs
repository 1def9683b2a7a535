//! Who the members are, which volumes are theirs, and who has been removed.
//!
//! Pods name their claims, and a name can stand for several claims in turn. So pods and claims are paired only when
//! the watches are synced, which they are before every step.

use indexmap::IndexMap;

use super::{State, Tracked};

/// A member. It outlasts its pod, since a pod of the same name takes over its volumes.
#[derive(Clone, Debug)]
pub struct Member {
    pub name: String,
    pub group: usize,
    /// The UID of its latest pod.
    pub pod: String,
    pub ordinal: Option<u32>,
    /// The UIDs of its workload and its claims.
    pub workload: Option<String>,
    pub claims: Vec<String>,
}

/// The members since the resource last settled.
#[derive(Clone, Debug, Default)]
pub struct Members {
    members: IndexMap<String, Member>,
    /// Those that a scale-down has removed, each with the entry at which that was certain.
    pub removed: Vec<(Member, usize)>,
}

impl Members {
    pub fn of_group(&self, group: usize) -> impl Iterator<Item = &Member> + Clone {
        self.members.values().filter(move |member| member.group == group)
    }

    pub fn current(&self) -> impl Iterator<Item = &Member> {
        self.members.values()
    }

    /// Whether this claim's member was removed. It stays so when the group grows back.
    pub fn is_retired(&self, claim: &str) -> bool {
        self.removed.iter().any(|(member, _)| member.claims.iter().any(|uid| uid == claim))
    }

    /// Reads the members from the pods. The watches must be synced.
    pub(super) fn refresh(mut self, state: &State) -> Self {
        let claims = state.claims();
        self.members.retain(|_, member| state.known(&member.pod).is_none_or(|pod| !state.superseded(pod)));
        for group in state.groups() {
            for pod in state.pods(group) {
                if pod.pod().is_some_and(|pod| pod.started) && !state.superseded(pod) {
                    let member = Member {
                        name: pod.name.clone(),
                        group,
                        pod: pod.uid.clone(),
                        ordinal: pod.ordinal(),
                        workload: state.workload_of(pod).map(|workload| workload.uid.clone()),
                        claims: pod.claims_among(&claims).map(|claim| claim.uid.clone()).collect(),
                    };
                    self.members.insert(pod.name.clone(), member);
                }
            }
            for name in self.leavers(state, group) {
                let Some(mut member) = self.members.shift_remove(&name) else { continue };
                // A claim that it shared stays with the others.
                let others = state.objects().filter(|pod| pod.group.is_some());
                member.claims.retain(|claim| !mounted(state, claim, others.clone()));
                self.removed.push((member, state.entry()));
            }
        }
        self
    }

    /// The members whose pods a scale-down has taken away. A pod that is merely being replaced is not among them.
    fn leavers(&self, state: &State, group: usize) -> Vec<String> {
        let (wanted, pods) = (state.wanted.sizes[group] as usize, state.pods(group));
        if state.wanted.sizes[group] >= state.pending.max_sizes[group] {
            return vec![];
        }
        let used = |claim: &String| mounted(state, claim, pods.iter().copied());
        let left = |member: &&Member| {
            let renamed = !member.claims.is_empty() && member.claims.iter().all(used);
            let absent = !pods.iter().any(|pod| pod.name == member.name) && !renamed;
            let set = member.workload.as_deref().and_then(|uid| state.live(uid));
            absent
                && match (member.ordinal, set.and_then(|set| set.replicas())) {
                    (Some(ordinal), Some(replicas)) => ordinal >= replicas,
                    _ => pods.len() == wanted && pods.iter().all(|pod| pod.serves()),
                }
        };
        let leavers: Vec<_> = self.of_group(group).filter(left).map(|member| member.name.clone()).collect();
        // With more away than the scale-down accounts for, some will come back, and we cannot tell which.
        if self.of_group(group).count() - leavers.len() < wanted { vec![] } else { leavers }
    }

    /// Forgets members that were replaced under another name.
    pub(super) fn settle(mut self, state: &State) -> Self {
        self.members.retain(|_, member| state.live(&member.pod).is_some());
        self
    }
}

/// Whether one of `pods` names the claim with this UID.
fn mounted<'a>(state: &State, claim: &str, pods: impl Iterator<Item = &'a Tracked>) -> bool {
    state.known(claim).is_some_and(|claim| pods.filter_map(|pod| pod.pod()).any(|pod| pod.claims.contains(&claim.name)))
}
