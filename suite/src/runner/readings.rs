//! Asking the application, and recording what it says.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Error;
use super::context::Context;
use crate::checks::{awaits_leaders, is_id_of, pods_are_right};
use crate::history::{Event, ListedMember, Object, ProbeName, ShardRole, State};
use crate::probe::{self, Prober, everyone, outsiders, unmatched};
use crate::problem::Problem;
use crate::profile::{Probe, Role};

/// For a pod outside a probe's `on` that gives a better answer.
fn unknown_leader(difference: String) -> Error {
    let problem = Problem::new(format!("{difference}, and nothing tells which of them leads"));
    problem.cure("add `probes.leaders`, or widen the probe's `on`").into()
}

/// Whether every pod in service is among the members.
fn lists_everyone(state: &State, found: &[ListedMember]) -> bool {
    everyone(state).iter().all(|pod| found.iter().any(|member| is_id_of(&member.id, pod)))
}

/// The application under the operator, as the profile's probes show it.
pub struct Application<'a> {
    pub context: &'a Context<'a>,
    pub prober: Prober<'a>,
    /// The keys that it has acknowledged.
    pub written: Mutex<Vec<String>>,
}

impl Application<'_> {
    /// Takes every reading that the present wait needs.
    pub async fn read(&self) {
        if !self.context.state(|state| state.runs()) {
            return;
        }
        // If the first reading of these pods did not end the wait, it may have asked one that no longer leads.
        let repeated = |state: &State| {
            pods_are_right(state) && (state.readings.members.is_some() || state.readings.keys.is_some())
        };
        if self.context.state(|state| awaits_leaders(state) || repeated(state)) {
            self.read_roles().await;
        }
        tokio::join!(self.read_members(), self.read_keys());
    }

    /// Records whether the probe has now been seen to say no, if that is news.
    pub fn trust(&self, probe: ProbeName, said_no: bool) {
        let before = self.prober.observed.lock().trust.get(&probe).copied();
        let trusted = said_no || before == Some(true);
        if before != Some(trusted) {
            self.prober.observed.lock().trust.insert(probe, trusted);
            self.context.record(Event::Trust { probe, trusted });
        }
    }

    pub fn readers(&self, probe: &Probe) -> Vec<Arc<Object>> {
        self.context.state(|state| self.prober.observed.lock().roles.readers(probe, state))
    }

    /// The `members` probe, if it tells leaders from followers.
    fn members_with_roles(&self) -> Option<&Probe> {
        let probe = self.context.profile.spec.probes.members.as_ref();
        probe.filter(|probe| probe.find.iter().any(|find| find.role == Some(Role::Leader)))
    }

    /// Learns who leads, from whichever probe tells it.
    pub async fn read_roles(&self) {
        if self.context.profile.spec.probes.leaders.is_some() {
            self.read_leaders().await;
        } else if let Some(probe) = self.members_with_roles() {
            let reports = self.prober.self_reports(probe, &self.context.state(everyone)).await;
            self.context.state(|state| self.prober.observed.lock().roles.take_self_reports(state, &reports));
        }
    }

    /// The pods outside the probe's `on` that may have taken over without any probe telling so.
    pub fn possible_successors(&self, probe: &Probe) -> Vec<Arc<Object>> {
        let blind = self.context.profile.spec.probes.leaders.is_none() && self.members_with_roles().is_none();
        let may_have = |state: &State| blind && state.baseline_settled && pods_are_right(state);
        self.context.state(|state| if may_have(state) { outsiders(probe, state) } else { vec![] })
    }

    pub async fn read_members(&self) {
        let Some(probe) = &self.context.profile.spec.probes.members else { return };
        let (since, right) = self.context.state(|state| (state.len, pods_are_right(state)));
        let pods = if probe.lists_only_the_pod_asked() { self.context.state(everyone) } else { self.readers(probe) };
        // That the operator has left nobody to ask is no fault of the application.
        if !pods.is_empty() || right {
            let answer = self.ask_members(probe, &pods).await.map_err(|error| error.to_string());
            self.context.record(Event::Members { since, answer });
        }
    }

    async fn ask_members(&self, probe: &Probe, pods: &[Arc<Object>]) -> Result<Vec<ListedMember>, Error> {
        let members = self.prober.members(probe, pods).await?;
        self.trust(ProbeName::Members, members.discerns);
        if let Some(digest) = members.digest {
            self.context.record(Event::Progress { digest });
        }
        if self.context.state(|state| !pods_are_right(state) || lists_everyone(state, &members.found)) {
            return Ok(members.found);
        }
        // Pods are missing. Before the operator is blamed, the probe must be ruled out.
        let trusted = self.prober.observed.lock().trust[&ProbeName::Members];
        if !trusted && self.prober.echoes(probe, &pods[0]).await {
            let problem = Problem::new(format!("it has only ever listed the pod that it asks, here {}", pods[0]));
            return Err(problem.cure("make `probes.members` print the application's own list of members").into());
        }
        for pod in self.possible_successors(probe) {
            let other = self.prober.members(probe, std::slice::from_ref(&pod)).await;
            if other.is_ok_and(|other| self.context.state(|state| lists_everyone(state, &other.found))) {
                return Err(unknown_leader(format!("{pod} lists members that the pods of `on: {}` do not", probe.on)));
            }
        }
        Ok(members.found)
    }

    /// Does nothing where the profile has no `settings` probe.
    pub async fn read_settings(&self) -> Result<(), Error> {
        let Some(probe) = self.context.profile.spec.probes.settings.as_ref() else { return Ok(()) };
        let lines = self.prober.settings(probe, &self.readers(probe)).await;
        let lines = lines.map_err(|error| {
            Problem::new(format!("the `settings` probe failed: {error}")).cure("correct `probes.settings`")
        })?;
        self.context.record(Event::Settings { lines });
        Ok(())
    }

    async fn read_keys(&self) {
        let Some(probe) = &self.context.profile.spec.probes.read else { return };
        // In this order, every key that was acknowledged before `since` is asked for.
        let (since, keys) = (self.context.state(|state| state.len), self.written.lock().clone());
        if !keys.is_empty() {
            let answer = self.ask_keys(probe, &keys).await.map_err(|error| error.to_string());
            self.context.record(Event::Read { since, answer });
        }
    }

    async fn ask_keys(&self, probe: &Probe, keys: &[String]) -> Result<Vec<String>, Error> {
        let found = self.prober.read(probe, &self.readers(probe), keys).await?;
        for pod in self.possible_successors(probe).into_iter().filter(|_| found.len() < keys.len()) {
            let other = self.prober.read(probe, std::slice::from_ref(&pod), keys).await;
            if other.is_ok_and(|other| other.iter().any(|key| !found.contains(key))) {
                return Err(unknown_leader(format!("{pod} has keys that the pods of `on: {}` lack", probe.on)));
            }
        }
        Ok(found)
    }

    /// A pod that is unready or on its way out is asked too: it may be the second leader.
    pub async fn read_leaders(&self) {
        let Some(probe) = &self.context.profile.spec.probes.leaders else { return };
        let since = self.context.state(|state| state.len);
        self.context
            .record(Event::Leaders { since, answer: self.ask_leaders(probe).await.map_err(|error| error.to_string()) });
    }

    async fn ask_leaders(&self, probe: &Probe) -> Result<Vec<ShardRole>, Error> {
        let (contenders, calm, baseline_settled) = self.context.state(|state| {
            let calm = pods_are_right(state) && state.wanted.kept_down.is_empty();
            (self.prober.observed.lock().roles.leader_candidates(probe, state), calm, state.baseline_settled)
        });
        let (pods, owing): (Vec<_>, Vec<_>) = contenders.into_iter().unzip();
        let answers = self.prober.ask_each(probe, &pods).await;
        // While a member is down, one that does not answer has no part in any shard.
        let nobody_answers = answers.iter().all(|(_, answer)| answer.is_err());
        let counts = |owes: bool| nobody_answers || (calm && owes);
        let mut failures = answers.iter().zip(owing).filter(|(_, owes)| counts(*owes));
        if let Some(error) = failures.find_map(|((_, answer), _)| answer.as_ref().err()) {
            return Err(error.clone().into());
        }
        let answers: Vec<_> = answers.into_iter().filter_map(|(pod, answer)| Some((pod, answer.ok()?))).collect();
        let parts = answers.iter().map(|(pod, answer)| (pod.clone(), probe::shares(probe, pod, answer))).collect();
        let parts = self.context.state(|state| self.prober.observed.lock().roles.take_answers(probe, state, parts));
        let mut shares = parts.concat();
        shares.sort();
        shares.dedup();
        // Patterns for leaders alone have matched on the untouched resource, so now nobody leads.
        let means_nobody = baseline_settled && probe.find.iter().all(|find| find.role == Some(Role::Leader));
        if let Some((pod, answer)) = answers.first().filter(|_| shares.is_empty() && !means_nobody) {
            return Err(Problem::new(unmatched(pod, answer)).into());
        }
        self.trust(ProbeName::Leaders, parts.iter().any(|shares| shares.iter().all(|share| !share.writes)));
        Ok(shares)
    }
}
