//! Turns episodes into the steps of a case, with sizes that the profile allows.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use super::episode::{Deed, Episode, Hazard, Sequel, weighted};
use super::file;
use crate::case::{RequestFault, Verb};
use crate::profile::{Group, Profile, Role};

/// From this size on, one member's name is the start of another's.
const CROWD: u32 = 11;
/// Each member costs time in every later step, so a sequence ends once it has this many beyond the fewest.
const ROOMY: u32 = 6;

/// Long enough for several passes of an operator on a busy machine.
const LAG: &str = "3s";

/// A case in the making. Each episode leaves the resource settled, and no fault in force.
#[derive(Clone)]
pub struct Sequence<'a> {
    profile: &'a Profile,
    /// The sizes to create it with, and those that the steps have asked for by now.
    first: Vec<u32>,
    sizes: Vec<u32>,
    /// For each key of `options` that an episode has relied on, its value or else the profile's own.
    promises: BTreeMap<String, Option<String>>,
    /// Those after `create` and `settle`.
    steps: Vec<Value>,
    /// Every member has had its chance of a key.
    written: bool,
    /// Each with the position of its first step.
    pub episodes: Vec<(Episode, usize)>,
}

impl<'a> Sequence<'a> {
    const PREAMBLE: usize = 2;

    pub fn new(profile: &'a Profile) -> Self {
        let sizes: Vec<_> = profile.groups.iter().map(|group| group.min).collect();
        let (promises, steps, episodes) = Default::default();
        Self { profile, first: sizes.clone(), sizes, promises, steps, written: false, episodes }
    }

    pub fn steps(&self) -> Vec<Value> {
        let sizes = self.profile.groups.iter().zip(&self.first).filter(|(group, size)| **size != group.min);
        let with = self.promises.iter().filter_map(|(key, value)| Some((key, value.clone()?)));
        let create = file::create(sizes.map(|(group, size)| (&group.name, *size)).collect(), with.collect());
        [create, json!("settle")].into_iter().chain(self.steps.iter().cloned()).collect()
    }

    /// What the resource may promise in place of the profile's own word on this deed. That is fixed once it is used.
    pub fn promise(&self, deed: Deed, random: &mut Rng) -> Option<String> {
        let key = deed.policy()?;
        let others = json!(self.profile.options)[key].as_object()?.keys().cloned().map(Some).collect::<Vec<_>>();
        self.promises.get(key).cloned().or_else(|| random.choice([vec![None], others].concat()))?
    }

    /// Fixes a promise, and with it each other one that the same field of the resource decides.
    fn rely_on(&mut self, key: &str, value: Option<&str>) {
        let options = json!(self.profile.options);
        let patches = |key: &str| options[key].as_object().into_iter().flatten();
        self.promises.insert(key.to_owned(), value.map(str::to_owned));
        for other in options.as_object().into_iter().flat_map(|options| options.keys()) {
            let mut twins = patches(other).filter(|(_, patch)| patches(key).any(|(_, ours)| ours == *patch)).peekable();
            if twins.peek().is_some() {
                let chosen = twins.find(|(_, patch)| value.is_some_and(|value| options[key][value] == **patch));
                self.promises.entry(other.clone()).or_insert(chosen.map(|(value, _)| value.clone()));
            }
        }
    }

    pub fn push(&mut self, step: Value) {
        self.steps.push(step);
    }

    /// Starts the background writer, unless it runs.
    pub fn keep_writing(&mut self) {
        if self.profile.probes.write.is_some() && !self.steps.is_empty() && !self.steps.contains(&json!("keepWriting"))
        {
            self.steps.insert(self.steps.len() - 1, json!("keepWriting"));
        }
    }

    /// Whether it has so many members that a further episode would cost more than a new sequence.
    pub fn is_crowded(&self) -> bool {
        self.sizes.iter().sum::<u32>() >= ROOMY + self.profile.groups.iter().map(|group| group.min).sum::<u32>()
    }

    /// Adds the episode, or returns `None` if the sizes leave no room for it.
    pub fn with(&self, episode: &Episode, random: &mut Rng) -> Option<Self> {
        let mut next = self.clone();
        episode.deed.policy().into_iter().for_each(|key| next.rely_on(key, episode.promise.as_deref()));
        next.episodes.push((episode.clone(), Self::PREAMBLE + self.steps.len()));
        let group = next.prepare(episode, random)?;
        Play { sequence: &mut next, episode, group, random }.all()?;
        Some(next)
    }

    fn is_follower(&self, group: usize) -> bool {
        self.profile.groups[group].role == Some(Role::Follower)
    }

    fn total(&self, followers: bool) -> u32 {
        (0..self.sizes.len()).filter(|&group| self.is_follower(group) == followers).map(|group| self.sizes[group]).sum()
    }

    /// The valid size nearest to `wanted`.
    fn fit(&self, group: usize, wanted: u32) -> Option<u32> {
        let spec = &self.profile.groups[group];
        let size = u32::try_from(spec.fit(wanted.into(), self.sizes[group])).ok()?;
        (spec.min..=spec.max.unwrap_or(u32::MAX)).contains(&size).then_some(size)
    }

    fn scale(&mut self, group: usize, to: u32) {
        self.written &= to <= self.sizes[group];
        self.sizes[group] = to;
        self.push(json!({"scale": {"group": self.profile.groups[group].name, "to": to}}));
    }

    /// Brings a group to at least this size.
    fn provide(&mut self, group: usize, fewest: u32) -> Option<()> {
        if self.sizes[group] < fewest {
            let size = self.fit(group, fewest)?;
            if self.steps.is_empty() {
                (self.first[group], self.sizes[group]) = (size, size);
            } else {
                self.scale(group, size);
                self.push(json!("settle"));
            }
        }
        Some(())
    }

    /// Chooses the group to act on, and gives the resource the members and the keys that the episode needs.
    fn prepare(&mut self, episode: &Episode, random: &mut Rng) -> Option<usize> {
        let (deed, groups) = (episode.deed, 0..self.sizes.len());
        let needs_stand_in =
            deed == Deed::DeleteVolume || (deed == Deed::Nothing && episode.hazards.iter().any(|it| it.hinders()));
        let weight = |group: usize| match (self.is_follower(group), group) {
            (true, _) if deed == Deed::Outgrow => 12,
            (false, _) if deed == Deed::Shrink && self.sizes[group] > self.profile.groups[group].min => 12,
            (true, _) => usize::from(!needs_stand_in),
            (false, 0) => 3,
            (false, _) => 1,
        };
        let group = weighted(random, groups.clone().map(|group| (group, weight(group))))?;
        let Group { min, step, .. } = self.profile.groups[group];
        match deed {
            _ if episode.has(Hazard::Crowd) => self.provide(group, CROWD + random.u32(..2))?,
            Deed::Shrink | Deed::Reshape if self.sizes[group] == min => {
                self.provide(group, min + step * random.u32(..=2).max(1))?
            }
            Deed::BrokenTemplate => self.provide(group, 2)?,
            Deed::Grow | Deed::Outgrow if episode.hazards.is_empty() => {}
            _ => self.provide(group, 1)?,
        }
        match groups.clone().find(|&group| self.is_follower(group)) {
            _ if !needs_stand_in => {}
            Some(followers) => self.provide(followers, self.total(false))?,
            None => self.provide(group, self.sizes[group] + 3u32.saturating_sub(self.total(false)))?,
        }
        // Keys cost a reading of every member at each `settle`, so there are none until something could lose them.
        let harmless = matches!(deed, Deed::Nothing | Deed::Grow | Deed::Outgrow | Deed::Metadata | Deed::Storage);
        let risky = !harmless || episode.sequel.is_some() || episode.hazards.iter().any(|it| it.is_at_the_node());
        if risky && !self.written && self.profile.probes.write.is_some() {
            self.written = true;
            self.push(json!({"write": self.sizes.iter().sum::<u32>().max(3)}));
        }
        Some(group)
    }
}

/// The steps of one episode, in the making.
struct Play<'a, 'b> {
    sequence: &'a mut Sequence<'b>,
    episode: &'a Episode,
    group: usize,
    random: &'a mut Rng,
}

impl Play<'_, '_> {
    fn all(mut self) -> Option<()> {
        let (episode, before) = (self.episode, self.sequence.sizes[self.group]);
        let watched = match episode.deed {
            Deed::Storage => "persistentvolumeclaims",
            Deed::Metadata => "resource",
            Deed::DeleteChildren | Deed::Orphan | Deed::Recreate => "children",
            _ => self.pick(&["children", "children", "pods", "resource"]),
        };
        // A deletion takes few requests and few events, so these mostly wait for the creation that follows.
        // A stop and its resume are two edits, and share them evenly.
        let waits = match episode.deed {
            Deed::Recreate => self.random.u8(..4) > 0,
            Deed::Stop => self.random.bool(),
            _ => false,
        };
        let can_wait = |hazard: &Hazard| matches!(hazard, Hazard::Request(_) | Hazard::FailedRead | Hazard::Delay);
        let (late, early): (Vec<Hazard>, _) = episode.hazards.iter().partition(|hazard| waits && can_wait(hazard));
        early.into_iter().for_each(|hazard| self.hazard(hazard, watched));
        self.deed(episode.deed)?;
        if let Some(sequel) = episode.sequel {
            self.await_middle();
            match sequel {
                Sequel::Undo => self.sequence.scale(self.group, before),
                Sequel::Then(deed) => {
                    self.group = if self.random.u8(..4) == 0 {
                        self.random.usize(..self.sequence.sizes.len())
                    } else {
                        self.group
                    };
                    self.deed(deed)?;
                }
            }
        }
        self.wind_up(watched);
        if episode.deed == Deed::Stop {
            late.iter().for_each(|hazard| self.hazard(*hazard, watched));
            self.push([json!({"change": "resume"}), json!("settle")]);
        }
        if episode.deed == Deed::Recreate || episode.sequel == Some(Sequel::Then(Deed::Recreate)) {
            late.into_iter().for_each(|hazard| self.hazard(hazard, watched));
            let keeps = episode.promise.as_deref() != Some("delete") && self.random.u8(..3) == 0;
            self.sequence.written &= keeps;
            self.push([
                if keeps { json!({"recreate": {"keepVolumes": true}}) } else { json!("recreate") },
                json!("settle"),
            ]);
        }
        for hazard in &episode.hazards {
            match hazard {
                Hazard::Stale => self.push([
                    json!({"operator": "restart-stale"}),
                    json!({"hold": 1}),
                    json!("heal"),
                    json!("settle"),
                ]),
                Hazard::BrokenNeighbour => self.push([json!({"neighbour": "delete"}), json!("heal"), json!("settle")]),
                Hazard::Stillborn if episode.sequel != Some(Sequel::Undo) => {}
                Hazard::SlowStop | Hazard::Delay | Hazard::Stillborn => self.push([json!("heal"), json!("settle")]),
                _ => {}
            }
        }
        Some(())
    }

    fn push(&mut self, steps: impl IntoIterator<Item = Value>) {
        self.sequence.steps.extend(steps);
    }

    fn pick(&mut self, words: &[&'static str]) -> &'static str {
        words[self.random.usize(..words.len())]
    }

    fn name(&self) -> String {
        self.sequence.profile.groups[self.group].name.clone()
    }

    fn hazard(&mut self, hazard: Hazard, watched: &str) {
        let (name, deed) = (self.name(), self.episode.deed);
        // The member that matters to a scale-down is the one that leaves.
        let last = deed != Deed::Nothing && self.random.u8(..4) < if deed == Deed::Shrink { 3 } else { 1 };
        let one = |fault: &str| match last {
            true => json!({"onPods": {"of": name, "which": "last", "do": fault}}),
            false => json!({"onPods": {"of": name, "do": fault}}),
        };
        let steps = match hazard {
            Hazard::Crowd | Hazard::Stale => vec![],
            Hazard::Crash => vec![one("crash")],
            Hazard::Unready => vec![one("unready")],
            Hazard::Vanish => vec![one("vanish")],
            Hazard::SlowStop => vec![json!({"onPods": {"of": "all", "do": "stop-slowly"}})],
            Hazard::Stillborn => vec![json!({"onPods": {"of": "new", "do": "crash"}})],
            Hazard::Disowned => vec![json!({"disown": name})],
            Hazard::BrokenNeighbour => vec![json!({"neighbour": "create"}), json!({"neighbour": "break"})],
            Hazard::Away => vec![json!({"operator": "stop"})],
            Hazard::Request(fault) => vec![self.request(fault, Verb::Write)],
            Hazard::FailedRead => vec![self.request(RequestFault::Error, Verb::Read)],
            Hazard::Delay => {
                vec![json!({"onWatch": {"of": watched, "do": "delay", "by": LAG}})]
            }
            Hazard::Cut => vec![json!({"onWatch": {"of": watched, "do": "cut"}})],
        };
        self.push(steps);
    }

    fn request(&mut self, fault: RequestFault, verb: Verb) -> Value {
        let (verb, resource, nth) = match &self.episode.aim {
            Some((verb, resource)) => (*verb, Some(resource), 1),
            None if fault == RequestFault::Stall => (verb, None, 1),
            None => (verb, None, self.random.u32(1..=4)),
        };
        let (verb, nth) = ((verb != Verb::Write).then_some(verb), (nth > 1).then_some(nth));
        let mut fault = json!({"do": fault});
        json_patch::merge(&mut fault, &json!({"verb": verb, "resource": resource, "nth": nth, "ifSent": true}));
        json!({"onRequest": fault})
    }

    fn deed(&mut self, deed: Deed) -> Option<()> {
        let name = self.name();
        let step = match deed {
            Deed::Nothing => return Some(()),
            Deed::Grow | Deed::Outgrow | Deed::Shrink | Deed::Reshape => return self.resize(deed),
            Deed::Template => json!({"change": "template"}),
            Deed::BrokenTemplate => json!({"change": "broken-template"}),
            Deed::Metadata => json!({"change": "metadata"}),
            Deed::Storage => json!({"change": "storage"}),
            Deed::Stop => json!({"change": "stop"}),
            Deed::DeleteWorkload | Deed::Orphan | Deed::DeletePod if self.sequence.sizes[self.group] == 0 => {
                return None;
            }
            Deed::DeleteWorkload => json!({"delete": {"workload": name}}),
            Deed::Orphan => json!({"delete": {"orphan": name}}),
            Deed::DeletePod => json!({"delete": {"pod": name}}),
            Deed::DeletePods => json!({"delete": {"pods": self.pick(&["most", "all", "all"])}}),
            Deed::DeleteVolume => json!({"delete": {"volume": name}}),
            Deed::DeleteChildren => json!({"delete": "children"}),
            // Only a resource that waits for its pods can notice how long they take.
            Deed::Recreate if self.episode.has(Hazard::SlowStop) => json!({"delete": {"resource": "foreground"}}),
            // In the foreground it might still be there when the operator returns.
            Deed::Recreate if self.episode.has(Hazard::Away) => json!({"delete": {"resource": "background"}}),
            Deed::Recreate => json!({"delete": {"resource": self.pick(&["background", "foreground"])}}),
        };
        self.push([step]);
        Some(())
    }

    fn resize(&mut self, deed: Deed) -> Option<()> {
        let (sequence, group) = (&mut *self.sequence, self.group);
        let (Group { min, step, .. }, size) = (&sequence.profile.groups[group], sequence.sizes[group]);
        let others = sequence.sizes.iter().enumerate().filter(|(other, _)| *other != group).map(|(_, size)| *size);
        let wanted = match deed {
            Deed::Outgrow if sequence.sizes.len() == 1 => CROWD,
            Deed::Outgrow => others.sum::<u32>() + 1,
            Deed::Grow => size + step * self.random.u32(..=2).max(1),
            Deed::Reshape if self.random.bool() => size + step,
            _ if size < CROWD && self.random.bool() => *min,
            _ => size.checked_sub(step * self.random.u32(1..=1 + size / CROWD))?,
        };
        let to = sequence.fit(group, wanted).filter(|to| *to != size)?;
        sequence.scale(group, to);
        if deed == Deed::Reshape {
            sequence.steps.last_mut()?["scale"]["template"] = true.into();
        }
        Some(())
    }

    /// Waits for the event at which the sequel begins.
    fn await_middle(&mut self) {
        let (episode, wait) = (self.episode, |moment: &str| Some(json!({"waitFor": moment})));
        self.push(match episode.deed {
            _ if episode.has(Hazard::Away) => None,
            _ if episode.has(Hazard::Request(RequestFault::Stall)) => wait("fault"),
            _ if episode.hazards.iter().any(|hazard| hazard.hinders()) => Some(json!({"hold": 1})),
            Deed::Grow | Deed::Outgrow | Deed::Template => wait("new-pod"),
            Deed::Shrink => wait("removed-pods-gone"),
            Deed::Storage => wait("volumes-grown"),
            _ => None,
        });
    }

    /// Gives the operator its time under the faults, ends those under which nothing can settle, and settles.
    fn wind_up(&mut self, watched: &str) {
        let (episode, hold) = (self.episode, |resyncs: u8| json!({"hold": resyncs}));
        self.push(episode.has(Hazard::Away).then(|| json!({"operator": "start"})));
        self.push((episode.has(Hazard::Stillborn) && episode.sequel.is_none()).then(|| json!({"waitFor": "new-pod"})));
        let stays_stillborn = episode.has(Hazard::Stillborn) && episode.sequel != Some(Sequel::Undo);
        let hindered = stays_stillborn || episode.hazards.iter().any(|hazard| hazard.hinders());
        let down = matches!(episode.hazards[..], [Hazard::Crash | Hazard::Vanish]) && episode.sequel.is_none();
        self.push(match episode.deed {
            Deed::Nothing if episode.hazards.is_empty() => vec![hold(2)],
            Deed::Nothing if down => vec![json!({"waitFor": "failover"})],
            Deed::Storage if down && episode.has(Hazard::Crash) => vec![json!({"waitFor": "volumes-grown"})],
            Deed::BrokenTemplate => vec![json!({"waitFor": "new-pod"}), hold(2), json!({"change": "revert"})],
            Deed::Metadata if !hindered => vec![hold(1), json!({"change": "no-metadata"})],
            Deed::Nothing => vec![hold(1)],
            _ => Vec::from_iter(hindered.then(|| hold(1))),
        });
        if episode.has(Hazard::Cut) && self.random.bool() {
            self.push([json!({"onWatch": {"of": watched, "do": "expire"}}), hold(2)]);
        }
        self.push((hindered || episode.has(Hazard::Request(RequestFault::Stall))).then(|| json!("heal")));
        self.push([json!("settle")]);
    }
}
