//! The few entries of a history that explain its failure, each as a sentence.

use std::collections::{HashMap, HashSet};

use crate::case::Action;
use crate::checks::Violation;
use crate::cluster::Actor;
use crate::history::{Detail, Entry, Event, History, ListedMember, Object, State};
use crate::report::bundle::HISTORY;
use crate::report::case_folder::clock;
use crate::report::event_text;
use crate::report::text::{clip, prose, row};

const MOST_SHOWN: usize = 24;

pub struct KeyEvent {
    entry: usize,
    pub at: u64,
    text: String,
    /// The object that it is about, as `kind name`.
    pub object: Option<String>,
    /// The check cited it.
    pub is_evidence: bool,
    /// A step began.
    pub step: bool,
}

#[derive(Default)]
pub struct KeyEvents {
    pub shown: Vec<KeyEvent>,
    cut: usize,
}

/// The violation's evidence, and the relevant steps and changes since the resource last settled.
pub fn choose(history: &History, violation: Option<&Violation>) -> KeyEvents {
    let evidence = violation.map_or(&[][..], |violation| &violation.evidence);
    let entries = &history.entries[..evidence.last().map_or(usize::MAX, |last| last + 1).min(history.entries.len())];
    let before_last = &entries[..entries.len().saturating_sub(1)];
    let last_settled = before_last.iter().rposition(|entry| matches!(entry.event, Event::Settled)).unwrap_or(0);
    let involved: HashSet<_> =
        evidence.iter().filter_map(|entry| Some(&object_of(entries.get(*entry)?)?.name)).collect();

    // That a pod had to wait for its volume or its node says nothing once it has run.
    let ran = history.entries.iter().filter_map(object_of).filter(|it| it.pod().is_some_and(|pod| pod.started));
    let ran: HashSet<_> = ran.map(|pod| &pod.uid).collect();

    let mut describer =
        Describer { state: State::new(history.script.clone(), history.cluster.clone()), uids: HashMap::new() };
    let mut events: Vec<KeyEvent> = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        describer.state.apply(entry);
        let (is_evidence, object) = (evidence.contains(&index), object_of(entry));
        if let Some(object) = object {
            describer.uids.entry(object.to_string()).or_default().insert(object.uid.clone());
        }
        // Of the many pods and claims, only those that the check named. With no violation, whatever went wrong.
        let is_relevant = |object: &Object| match &object.detail {
            Detail::Pod(pod) if pod.waiting.is_some() && !pod.started && ran.contains(&object.uid) => false,
            Detail::KubeEvent { about, text, .. } => !(text.starts_with("FailedScheduling") && ran.contains(about)),
            Detail::Pod(pod) => involved.contains(&object.name) || (violation.is_none() && pod.waiting.is_some()),
            Detail::Claim { .. } => involved.contains(&object.name),
            _ => true,
        };
        if !is_evidence && (index < last_settled || object.is_some_and(|object| !is_relevant(object))) {
            continue;
        }
        let text = describer
            .describe(entry, is_evidence)
            .filter(|text| is_evidence || events.iter().all(|it| it.text != *text));
        let step = matches!(entry.event, Event::Step { .. });
        let object = object.map(Object::to_string);
        events.extend(text.map(|text| KeyEvent { entry: index, at: entry.at, text, object, is_evidence, step }));
    }
    let count = events.len();
    events.sort_by_key(|event| (!event.is_evidence, !event.step, std::cmp::Reverse(event.entry)));
    events.truncate(MOST_SHOWN);
    events.sort_by_key(|event| event.entry);
    KeyEvents { cut: count - events.len(), shown: events }
}

impl KeyEvents {
    pub fn table(&self) -> Option<String> {
        let mut lines = vec![row(["Time (s)", "Event", &format!("Line of `{HISTORY}`")]), row(["---:", "---", "---:"])];
        lines.extend(self.shown.iter().map(|event| {
            let time = if event.is_evidence { format!("**{}**", clock(event.at)) } else { clock(event.at) };
            row([time, prose(&clip(&event.text, 500)), (event.entry + 1).to_string()])
        }));
        let mut notes = "\nTimes count from the start of the case.".to_owned();
        if self.shown.iter().any(|it| it.is_evidence) {
            notes += " Times in bold mark the evidence for the failure.";
        }
        notes.extend((self.cut > 0).then(|| format!(" {} earlier events are left out.", self.cut)));
        lines.push(notes);
        (!self.shown.is_empty()).then(|| lines.join("\n"))
    }
}

fn object_of(entry: &Entry) -> Option<&Object> {
    if let Event::Changed(object) | Event::Gone(object) = &entry.event { Some(object) } else { None }
}

struct Describer {
    state: State,
    /// The UIDs that each name has had.
    uids: HashMap<String, HashSet<String>>,
}

impl Describer {
    /// What the latest entry means. A routine one is described only if it `is_evidence`.
    fn describe(&self, entry: &Entry, is_evidence: bool) -> Option<String> {
        Some(match &entry.event {
            Event::Changed(object) => return self.changed(object, is_evidence),
            Event::Gone(object) if is_evidence || !matches!(object.detail, Detail::KubeEvent { .. }) => {
                format!("{} is gone", self.name(object))
            }
            Event::Step { index, targets } => {
                let step = self.state.script.steps.get(*index);
                let step = step.filter(|step| is_evidence || !matches!(step.action, Action::Settle { .. }))?;
                let targets = targets.iter().filter_map(|uid| Some(format!(" ({})", self.state.known(uid)?.now)));
                format!("step {}: {}{}", index + 1, step.title, targets.collect::<String>())
            }
            Event::Deleted(deletion) if is_evidence || deletion.actor == Actor::Other => {
                format!("`{}` asks to delete {}/{}", deletion.user, deletion.resource, deletion.name)
            }
            Event::Members { answer: Ok(found), .. } if is_evidence => {
                format!("the application lists {}", self.members(found))
            }
            Event::Read { answer: Ok(keys), .. } if is_evidence => {
                format!("the application returns {} of the keys", keys.len())
            }
            Event::Members { answer: Err(why), .. } | Event::Read { answer: Err(why), .. } => {
                format!("a probe fails: {why}")
            }
            Event::Leaders { answer: Ok(shares), .. } if is_evidence => {
                let leaders: Vec<_> =
                    shares.iter().filter(|share| share.writes).map(|share| share.pod.as_str()).collect();
                format!("{} pods take writes: {}", leaders.len(), leaders.join(", "))
            }
            Event::Unwritten { .. } => "no member takes a write".into(),
            Event::Written(it) if is_evidence => {
                format!("the operator {} {} {}", if it.deleted { "deletes" } else { "writes" }, it.kind, it.name)
            }
            Event::Wrote { key, .. } if is_evidence => format!("the application acknowledges the key {key}"),
            Event::WatchesSynced { .. } if !is_evidence => return None,
            Event::Nudged | Event::OperatorStopped | Event::Finished => return None,
            event => return event_text::describe(event),
        })
    }

    /// Pods and claims come back under the same name, so there the start of the UID tells them apart.
    fn name(&self, object: &Object) -> String {
        let reused = object.pod().is_some() || object.is_claim() || self.uids[&object.to_string()].len() > 1;
        if reused { format!("{object} (UID {:.8})", object.uid) } else { object.to_string() }
    }

    fn changed(&self, object: &Object, is_evidence: bool) -> Option<String> {
        let (before, mut changes) = (self.state.observed.previous.as_deref(), Vec::new());
        match (&object.detail, before.map(|before| &before.detail)) {
            (Detail::KubeEvent { warning, text, about }, _) => {
                let about = self.state.known(about).map(|it| format!(" about {}", it.now)).unwrap_or_default();
                return (*warning || is_evidence).then(|| format!("warning event{about}: {text}"));
            }
            _ if self.state.is_resource(object) => return self.resource(object, before, is_evidence),
            (Detail::Workload { replicas, .. }, None) => {
                changes.push(format!("is created with `replicas: {replicas}`"))
            }
            (Detail::Workload { replicas, .. }, Some(Detail::Workload { replicas: old, .. })) if replicas != old => {
                changes.push(format!("goes from {old} to {replicas} replicas"));
            }
            (Detail::Pod(_) | Detail::Claim { .. }, None) => changes.push("is created".into()),
            (Detail::Pod(pod), Some(Detail::Pod(old))) => {
                if pod.started && !old.started {
                    let claims = self.state.claims();
                    let claims: Vec<_> =
                        pod.claims.iter().filter_map(|name| Some(self.name(claims.get(name.as_str())?))).collect();
                    let on = if claims.is_empty() { "" } else { " on " };
                    changes.push(format!("starts{on}{}", claims.join(", ")));
                }
                changes.extend((pod.restarts > old.restarts).then(|| "restarts".into()));
                changes.extend((pod.ready && !old.ready).then(|| "becomes ready".into()));
                changes.extend((old.ready && !pod.ready && !object.terminating).then(|| "stops being ready".into()));
                let is_new = !is_evidence && pod.waiting != old.waiting && !pod.started;
                let waiting = pod.waiting.iter().filter(|why| is_new && !why.starts_with("ContainerCreating"));
                changes.extend(waiting.map(|why| format!("is pending ({why})")));
            }
            _ => {}
        }
        if let Some(before) = before {
            changes
                .extend((before.owner.is_some() && object.owner.is_none()).then(|| "loses its owner reference".into()));
            changes.extend((before.owner.is_none() && object.owner.is_some()).then(|| "is adopted".into()));
            changes.extend((object.terminating && !before.terminating).then(|| "is being deleted".into()));
        }
        if changes.is_empty() && is_evidence {
            changes.push(match (object.replicas(), object.pod()) {
                (Some(replicas), _) => format!("has `replicas: {replicas}`, and does not change again"),
                (_, Some(_)) => if object.serves() { "is ready" } else { "is not ready" }.into(),
                _ if !matches!(object.detail, Detail::Other) => "exists".into(),
                _ => if before.is_some() { "is changed" } else { "is created" }.into(),
            });
        }
        (!changes.is_empty()).then(|| format!("{} {}", self.name(object), changes.join(" and ")))
    }

    /// What the operator reports in the resource's conditions and phase, where that has changed.
    fn resource(&self, object: &Object, before: Option<&Object>, is_evidence: bool) -> Option<String> {
        let reports = |object: &Object| {
            let status = &object.value()["status"];
            let conditions = status["conditions"].as_array().into_iter().flatten().map(|condition| {
                let [kind, holds, reason] =
                    ["type", "status", "reason"].map(|key| condition[key].as_str().unwrap_or_default());
                format!("`{kind}={holds}`{}", if reason.is_empty() { String::new() } else { format!(" ({reason})") })
            });
            conditions.chain(status["phase"].as_str().map(|phase| format!("the phase `{phase}`"))).collect::<Vec<_>>()
        };
        let (mut now, old) = (reports(object), before.filter(|_| !is_evidence).map(reports).unwrap_or_default());
        now.retain(|report| !old.contains(report));
        if now.is_empty() {
            is_evidence.then(|| format!("{object} reports no condition"))
        } else {
            Some(format!("{object} reports {}", now.join(", ")))
        }
    }

    /// Members by the names of their pods, since an application often knows only addresses.
    fn members(&self, found: &[ListedMember]) -> String {
        let name = |member: &ListedMember| {
            let pod = self.state.objects().find(|it| it.pod().is_some() && crate::checks::is_id_of(&member.id, it));
            pod.map_or(member.id.clone(), |pod| pod.name.clone())
        };
        let mut names: Vec<_> = found.iter().map(name).collect();
        names.sort();
        format!("{} members: {}", names.len(), names.join(", "))
    }
}
