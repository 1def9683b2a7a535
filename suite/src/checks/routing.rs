//! `routing`: each Service selects the members that it should.
//!
//! What it should is learnt from the untouched resource. A Service is about roles if it needs a label that the pods were
//! given after their creation. Otherwise one that selects a whole group must go on doing so.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Assessment, Check, Finding, Scope, list};
use crate::case::{Action, Script};
use crate::history::{Entry, Event, State, Tracked};

type Labels = BTreeMap<String, String>;

#[derive(Default)]
pub struct Routing {
    /// By UID, the labels that each pod was created with.
    first_labels: HashMap<String, Labels>,
    /// By the Service's name.
    purposes: Option<BTreeMap<String, Purpose>>,
}

enum Purpose {
    Leaders,
    Followers,
    /// All the pods of these groups.
    Groups(Vec<usize>),
}

fn selects(selector: &Labels, labels: &Labels) -> bool {
    selector.iter().all(|(key, value)| labels.get(key) == Some(value))
}

/// The pods in service that take writes.
fn leaders(state: &State) -> BTreeSet<&String> {
    let writers = state.readings.shard_roles.iter().filter(|role| role.writes).map(|role| &role.pod);
    writers.filter(|pod| !state.wanted.kept_down.contains(*pod)).collect()
}

impl Routing {
    fn purpose(&self, state: &State, service: &Tracked) -> Option<Purpose> {
        let selector = service.selector()?;
        let chosen: Vec<_> = state.member_pods().filter(|pod| selects(&selector, &pod.labels)).collect();
        let (names, leaders): (BTreeSet<_>, _) = (chosen.iter().map(|pod| &pod.name).collect(), leaders(state));
        let is_late = |pod: &&Tracked| self.first_labels.get(&pod.uid).is_some_and(|first| !selects(&selector, first));
        let by_role = !chosen.is_empty() && chosen.iter().all(is_late);
        let is_whole = |group: &usize| {
            let pods = state.pods(*group);
            // With one pod, the Service may be meant for just that one.
            !pods.is_empty() && chosen.len() > 1 && pods.iter().all(|pod| names.contains(&pod.name))
        };
        Some(match () {
            () if state.script.promises.leader_services.as_ref().is_some_and(|it| it.is_match(&service.name)) => {
                Purpose::Leaders
            }
            () if by_role && names == leaders && names.len() < state.member_pods().count() => Purpose::Leaders,
            () if by_role && !leaders.is_empty() && names.is_disjoint(&leaders) => Purpose::Followers,
            () if by_role => Purpose::Groups(vec![]),
            () => Purpose::Groups(state.groups().filter(is_whole).collect()),
        })
    }

    fn mistake(state: &State, service: &Tracked, purpose: &Purpose) -> Option<Finding> {
        let selector = service.selector()?;
        let chosen = || state.objects().filter(|it| it.serves() && selects(&selector, &it.labels));
        let (names, leaders): (BTreeSet<_>, _) = (chosen().map(|pod| &pod.name).collect(), leaders(state));
        let foreign: Vec<_> = chosen().filter(|pod| state.belongs_to_neighbour(pod)).map(|pod| &pod.name).collect();
        let wrong = match purpose {
            _ if !foreign.is_empty() => format!("selects the neighbour's pods {}", list(foreign)),
            Purpose::Leaders if names != leaders => {
                let selected = if names.is_empty() { "no ready pod".into() } else { list(&names) };
                format!("is for the leader, which is {}, but selects {selected}", list(&leaders))
            }
            Purpose::Followers if !names.is_disjoint(&leaders) => {
                format!("is for followers, but selects the leader {}", list(names.intersection(&leaders)))
            }
            Purpose::Groups(groups) => {
                let pods = groups.iter().flat_map(|group| state.pods(*group));
                let missed: Vec<_> =
                    pods.filter(|pod| pod.serves() && !names.contains(&pod.name)).map(|pod| &pod.name).collect();
                (!missed.is_empty())
                    .then(|| format!("selected the whole group at first, but leaves out {}", list(missed)))?
            }
            Purpose::Leaders | Purpose::Followers => return None,
        };
        Some(Finding::new(
            format!("{} {wrong}", service.now),
            chosen().take(3).map(|pod| pod.entry).chain([service.entry]),
        ))
    }
}

impl Check for Routing {
    fn scope(&self, script: &Script) -> Result<Scope, &'static str> {
        Ok(Scope::Settled.only_with(script, |it| matches!(it, Action::WaitForServices)))
    }

    fn observe(&mut self, state: &State, entry: &Entry) -> Option<Finding> {
        match &entry.event {
            Event::Changed(pod) if pod.pod().is_some() => {
                self.first_labels.entry(pod.uid.clone()).or_insert_with(|| pod.labels.clone());
            }
            Event::Settled if self.purposes.is_none() => {
                let purposes = state.services().filter_map(|it| Some((it.name.clone(), self.purpose(state, it)?)));
                self.purposes = Some(purposes.collect());
            }
            _ => {}
        }
        None
    }

    fn assess(&self, state: &State) -> Assessment {
        let is_awaited = matches!(state.action(), Some(Action::WaitForServices));
        let mistake = |service: &Tracked| Self::mistake(state, service, self.purposes.as_ref()?.get(&service.name)?);
        Assessment { is_awaited, ..Assessment::of(state.services().filter(|_| is_awaited).filter_map(mistake)) }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::{Value, json};

    use super::*;
    use crate::checks::story::Story;
    use crate::history::ShardRole;

    impl Story {
        fn role(&mut self, pod: &str, role: &str) -> &mut Self {
            self.edit(pod, json!({"metadata": {"labels": {"role": role}}}))
        }

        fn led_by(&mut self, leader: &str) -> &mut Self {
            let role = |pod: &str| ShardRole { shard: String::new(), pod: pod.into(), writes: pod == leader };
            self.add(Event::Leaders { since: self.len(), answer: Ok(vec![role("db-0"), role("db-1")]) })
        }

        fn await_services(&mut self) -> &mut Self {
            self.step(Action::WaitForServices, &[]).add(Event::Stalled { millis: 5000, timing: None })
        }
    }

    fn serving(selector: Value) -> Story {
        let mut story = Story::created(2, "");
        let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": story.owner("demo"), "spec": {"selector": selector}});
        story.set("db", 2).pod("db-0").pod("db-1").edit("web", service);
        story.role("db-0", "primary").role("db-1", "replica").settling().led_by("db-0").settle();
        story
    }

    #[rstest]
    #[case("primary", "is for the leader, which is db-1, but selects db-0")]
    #[case("replica", "is for followers, but selects the leader db-1")]
    fn a_service_for_a_role_must_follow_a_failover(#[case] role: &str, #[case] message: &str) {
        let mut story = serving(json!({"role": role}));
        story.led_by("db-1").clone().await_services().assert_breaks("routing", message);
        story.role("db-0", "replica").role("db-1", "primary").await_services().assert_unbroken();
    }

    #[test]
    fn a_service_for_a_group_ignores_a_failover_but_must_keep_every_pod() {
        let mut story = serving(json!({"app": "db"}));
        story.led_by("db-1").clone().await_services().assert_unbroken();
        story
            .edit("web", json!({"spec": {"selector": {"role": "primary"}}}))
            .await_services()
            .assert_breaks("routing", "leaves out db-1");
    }
}
