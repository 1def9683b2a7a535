//! Whom a probe asks. Its `on` names groups, but the role for which it names them may move to other pods.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use crate::history::{Entry, Event, Object, ShardRole, State};
use crate::profile::{Probe, Role, choose};

type Pods = Vec<Arc<Object>>;

/// What one case has shown of who leads.
#[derive(Default)]
pub struct Roles {
    shares: Vec<ShardRole>,
    /// The groups that had a leader when the untouched resource settled, if a `leaders` probe told that.
    led_at_creation: Option<BTreeSet<usize>>,
    /// The groups outside that probe's `on` which then proved to be of the same application.
    peers: BTreeSet<usize>,
    /// Every shard that a pod of that `on` has named.
    shards: HashSet<String>,
}

fn named_groups(probe: &Probe, state: &State) -> Vec<usize> {
    let groups = state.script.groups.iter().zip(&state.wanted.sizes);
    let groups: Vec<_> = groups.map(|(group, size)| (group.name.as_str(), group.role, *size)).collect();
    choose(&probe.on, &groups)
}

fn other_groups(probe: &Probe, state: &State) -> Vec<usize> {
    let named = named_groups(probe, state);
    state.groups().filter(|group| !named.contains(group)).collect()
}

fn follows(state: &State, group: usize) -> bool {
    state.script.groups[group].role == Some(Role::Follower)
}

fn pods_of(state: &State, groups: impl IntoIterator<Item = usize>) -> Pods {
    groups.into_iter().flat_map(|group| state.pods(group)).map(|pod| pod.now.clone()).collect()
}

fn group_of(state: &State, pod: &Object) -> Option<usize> {
    state.known(&pod.uid)?.group
}

fn runs(state: &State, pod: &Object) -> bool {
    pod.pod().is_some_and(|pod| pod.started && pod.waiting.is_none()) && !state.wanted.lost.contains(&pod.name)
}

/// The ready ones, or else those that only a readiness gate holds back.
fn in_service(state: &State, pods: Pods) -> Pods {
    let pods = pods.into_iter().filter(|pod| !state.is_kept_down(pod));
    let (ready, mut others): (Vec<_>, Vec<_>) = pods.partition(|pod| pod.serves());
    others.retain(|it| !it.terminating && it.pod().is_some_and(|pod| pod.containers_ready));
    if ready.is_empty() { others } else { ready }
}

/// Every member that is in service.
pub fn everyone(state: &State) -> Pods {
    in_service(state, pods_of(state, state.groups()))
}

/// Those that the probe's `on` leaves out.
pub fn outsiders(probe: &Probe, state: &State) -> Pods {
    in_service(state, pods_of(state, other_groups(probe, state)))
}

/// Whether this pod has been ready since its containers last started. Only then can clients be connected to it.
fn has_served(entries: &[Entry], pod: &Object) -> bool {
    let restarts = |pod: &Object| pod.pod().map(|pod| pod.restarts);
    entries.iter().rev().any(|entry| {
        matches!(&entry.event, Event::Changed(it) if it.uid == pod.uid && it.serves() && restarts(it) == restarts(pod))
    })
}

impl Roles {
    fn leads(&self, pod: &Object) -> bool {
        self.shares.iter().any(|share| share.writes && share.pod == pod.name)
    }

    fn shards_of<'a>(&'a self, pod: &'a Object) -> impl Iterator<Item = &'a str> {
        self.shares.iter().filter(move |share| share.pod == pod.name).map(|share| share.shard.as_str())
    }

    /// The pods outside `on` that have become leaders.
    fn successors(&self, probe: &Probe, state: &State) -> Pods {
        let was_led = |group: &usize| {
            follows(state, *group) || self.led_at_creation.as_ref().is_some_and(|it| !it.contains(group))
        };
        let mut pods = pods_of(state, other_groups(probe, state).into_iter().filter(was_led));
        pods.retain(|pod| self.leads(pod));
        pods
    }

    /// Whom to ask for members or keys, leaders first. A pod that took over stands in for the ones it took over from.
    pub fn readers(&self, probe: &Probe, state: &State) -> Pods {
        let (groups, successors) = (named_groups(probe, state), self.successors(probe, state));
        let taken: HashSet<_> = successors.iter().flat_map(|pod| self.shards_of(pod)).collect();
        let mut pods = pods_of(state, groups.iter().copied());
        pods.retain(|pod| self.leads(pod) || !self.shards_of(pod).any(|shard| taken.contains(shard)));
        pods.extend(successors.iter().cloned());
        if !groups.iter().all(|group| follows(state, *group)) {
            pods.sort_by_key(|pod| !self.leads(pod));
        }
        in_service(state, pods)
    }

    /// Whom a `write` step offers its keys.
    pub fn writers(&self, probe: &Probe, state: &State) -> Pods {
        in_service(state, [pods_of(state, named_groups(probe, state)), self.successors(probe, state)].concat())
    }

    /// Whom the background writer offers its keys: also pods that are unready or on their way out, since clients may
    /// still be connected to those. A pod that has just started has none until it is ready, and may rightly drop a key.
    pub fn background_writers(&self, probe: &Probe, state: &State, entries: &[Entry]) -> Pods {
        let serving = self.writers(probe, state);
        let mut pods = [pods_of(state, named_groups(probe, state)), self.successors(probe, state)].concat();
        pods.retain(|pod| serving.iter().any(|it| it.uid == pod.uid) || (runs(state, pod) && has_served(entries, pod)));
        pods
    }

    /// Whom the `leaders` probe asks, ready or not, and whether each owes an answer while all is well.
    pub fn leader_candidates(&self, probe: &Probe, state: &State) -> Vec<(Arc<Object>, bool)> {
        let named = named_groups(probe, state);
        let owes = |group: usize| named.contains(&group) || (state.baseline_settled && self.peers.contains(&group));
        let asked = state.groups().filter(|&group| owes(group) || !state.baseline_settled || follows(state, group));
        let pods = asked.flat_map(|group| pods_of(state, [group]).into_iter().map(move |pod| (pod, group)));
        pods.filter(|(pod, _)| runs(state, pod)).map(|(pod, group)| (pod, owes(group))).collect()
    }

    /// Takes the answers of the `leaders` probe, and returns those that count.
    ///
    /// A group outside `on` may be an application of its own, such as a set of configuration servers. That shows on the
    /// untouched resource: it does not answer, or it has a leader beside the one in `on`.
    pub fn take_answers(
        &mut self,
        probe: &Probe,
        state: &State,
        answers: Vec<(Arc<Object>, Vec<ShardRole>)>,
    ) -> Vec<Vec<ShardRole>> {
        let named = named_groups(probe, state);
        let answers = answers.into_iter().filter_map(|(pod, shares)| Some((group_of(state, &pod)?, shares)));
        let (inside, mut outside): (Vec<_>, Vec<_>) = answers.partition(|(group, _)| named.contains(group));
        let own = inside.iter().flat_map(|(_, shares)| shares);
        self.shards.extend(own.clone().map(|share| share.shard.clone()));
        if !state.baseline_settled {
            let rivals = |share: &ShardRole| share.writes && own.clone().any(|it| it.writes && it.shard == share.shard);
            let apart = |group: usize| outside.iter().any(|(of, shares)| *of == group && shares.iter().any(rivals));
            let answered = outside.iter().map(|(group, _)| *group);
            self.peers = answered.filter(|&group| follows(state, group) || !apart(group)).collect();
            outside.retain(|(group, _)| self.peers.contains(group));
        }
        let is_ours = |share: &ShardRole| self.shards.is_empty() || self.shards.contains(&share.shard);
        outside.retain_mut(|(_, shares)| {
            let named_none = shares.is_empty();
            shares.retain(is_ours);
            named_none || !shares.is_empty()
        });
        let counted = [inside, outside].concat();
        if !state.baseline_settled {
            let leading = counted.iter().filter(|(_, shares)| shares.iter().any(|share| share.writes));
            self.led_at_creation = Some(leading.map(|(group, _)| *group).collect());
        }
        self.shares = counted.iter().flat_map(|(_, shares)| shares.clone()).collect();
        counted.into_iter().map(|(_, shares)| shares).collect()
    }

    /// Takes what each pod says of its own role among the members, for a profile with no `leaders` probe.
    pub fn take_self_reports(&mut self, state: &State, reports: &[(Arc<Object>, bool)]) {
        // A follower that has never joined calls itself a leader too, but has taken over from nobody.
        let stepped_down = |(pod, leads): &(Arc<Object>, bool)| {
            !leads && group_of(state, pod).is_some_and(|group| !follows(state, group))
        };
        let share = |(pod, writes): &(Arc<Object>, bool)| ShardRole {
            shard: String::new(),
            pod: pod.name.clone(),
            writes: *writes,
        };
        self.shares = if reports.iter().any(stepped_down) { reports.iter().map(share).collect() } else { vec![] };
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::checks::story::Story;

    /// `db-0` in the group `db`, and `copy-0` in a group with this role. The resource has not settled yet.
    fn two_groups(role: &str) -> Story {
        let groups = format!(
            "groups: [{{name: db, role: leader, pods: app=db, rolls: true}}, {{name: copy, role: {role}, pods: app=copy, rolls: true}}]"
        );
        let mut story = Story::created(1, &groups);
        story
            .set("db", 1)
            .pod("db-0")
            .bare_pod("copy-0")
            .edit("copy-0", json!({"metadata": {"labels": {"app": "copy"}}}));
        story
    }

    fn state(story: &Story) -> State {
        let mut story = story.clone();
        Arc::make_mut(&mut story.history.script).steps.iter_mut().for_each(|step| step.sizes.push(1));
        story.state()
    }

    fn on(groups: &str) -> Probe {
        serde_json::from_value(json!({"exec": ["ask"], "on": groups})).unwrap()
    }

    fn names(pods: Pods) -> Vec<String> {
        pods.iter().map(|pod| pod.name.clone()).collect()
    }

    /// The leaders that count, when every pod that is asked holds one shard and these lead it.
    fn read(roles: &mut Roles, probe: &Probe, state: &State, leaders: &[&str]) -> Vec<String> {
        let answer = |(pod, _): (Arc<Object>, bool)| {
            let share = ShardRole { shard: "a".into(), pod: pod.name.clone(), writes: leaders.contains(&&*pod.name) };
            (pod, vec![share])
        };
        let answers = roles.leader_candidates(probe, state).into_iter().map(answer).collect();
        roles.take_answers(probe, state, answers).concat().into_iter().filter(|it| it.writes).map(|it| it.pod).collect()
    }

    #[test]
    fn every_probe_follows_the_leader_out_of_its_on() {
        for (role, word) in [("follower", "leader"), ("follower", "db"), ("null", "first")] {
            let (mut story, mut roles, probe) = (two_groups(role), Roles::default(), on(word));
            assert_eq!(read(&mut roles, &probe, &state(&story), &["db-0"]), ["db-0"]);
            let state = state(story.settle());
            assert_eq!(names(roles.readers(&probe, &state)), ["db-0"]);
            assert_eq!(names(roles.writers(&probe, &state)), ["db-0"]);

            assert_eq!(read(&mut roles, &probe, &state, &["copy-0"]), ["copy-0"], "{word}");
            assert_eq!(names(roles.readers(&probe, &state)), ["copy-0"]);
            assert_eq!(names(roles.writers(&probe, &state)), ["db-0", "copy-0"]);
            assert_eq!(read(&mut roles, &probe, &state, &["db-0", "copy-0"]), ["db-0", "copy-0"]);
        }
    }

    #[test]
    fn a_group_with_a_leader_of_its_own_stays_apart_unless_it_is_to_follow() {
        let (mut story, mut roles, both) = (two_groups("null"), Roles::default(), ["db-0", "copy-0"]);
        assert_eq!(read(&mut roles, &on("db"), &state(&story), &both), ["db-0"]);
        assert!(read(&mut roles, &on("db"), &state(story.settle()), &["copy-0"]).is_empty());
        assert_eq!(read(&mut Roles::default(), &on("db"), &state(&two_groups("follower")), &both), both);
    }

    #[test]
    fn the_one_pod_that_is_asked_is_a_leader() {
        let (state, mut roles) = (Story::settled(3, "").state(), Roles::default());
        read(&mut roles, &on("leader"), &state, &["db-2"]);
        assert_eq!(names(roles.readers(&on("leader"), &state)), ["db-2", "db-0", "db-1"]);
    }

    #[test]
    fn a_follower_that_calls_itself_a_leader_counts_only_if_another_has_stepped_down() {
        let state = state(two_groups("follower").settle());
        for (first_leads, reader) in [(true, "db-0"), (false, "copy-0")] {
            let (pods, mut roles) = (everyone(&state), Roles::default());
            roles.take_self_reports(&state, &[(pods[0].clone(), first_leads), (pods[1].clone(), true)]);
            assert_eq!(names(roles.readers(&on("leader"), &state)), [reader]);
        }
    }

    #[test]
    fn the_background_writer_asks_every_running_pod_but_a_newcomer() {
        let asked = |story: &mut Story| {
            names(Roles::default().background_writers(&on("all"), &story.state(), &story.history.entries))
        };
        let starting = |story: &mut Story, pod: &str| {
            story.pod(pod).unready(pod);
            let ready = story.len() - 2;
            story.history.entries[ready].event = Event::Nudged;
        };
        let mut story = Story::settled(4, "");
        story.scale(3).remove("db-3").settle().strike("db-0").unready("db-0").terminate("db-1").remove("db-2");
        ["db-2", "db-3", "db-4"].into_iter().for_each(|pod| starting(&mut story, pod));
        assert_eq!(asked(&mut story), ["db-0", "db-1"]);
        assert_eq!(asked(story.clone().restart("db-0")), ["db-1"]);
        let crashed =
            json!({"status": {"containerStatuses": [{"state": {"waiting": {"reason": "CrashLoopBackOff"}}}]}});
        assert_eq!(asked(story.edit("db-0", crashed)), ["db-1"]);
    }
}
