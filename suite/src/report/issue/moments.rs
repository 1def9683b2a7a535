//! The few entries of a history that tell its failure, each as a sentence.

use std::collections::{HashMap, HashSet};

use crate::case::Action;
use crate::checks::Violation;
use crate::cluster::Actor;
use crate::history::{Detail, Entry, Event, History, ListedMember, Object, State};
use crate::report::bundle::HISTORY;
use crate::report::case_folder::clock;
use crate::report::text::{clip, prose, row};

const MOST_SHOWN: usize = 24;

pub struct Moment {
    entry: usize,
    pub at: u64,
    text: String,
    /// The object that it is about, as `kind name`.
    pub object: Option<String>,
    /// The check named it.
    pub proof: bool,
    /// A step began.
    pub step: bool,
}

#[derive(Default)]
pub struct Moments {
    pub shown: Vec<Moment>,
    cut: usize,
}

/// What the check named, and since the resource last settled the steps and the changes that bear on it.
pub fn choose(history: &History, violation: Option<&Violation>) -> Moments {
    let proof = violation.map_or(&[][..], |violation| &violation.evidence);
    let entries = &history.entries[..proof.last().map_or(usize::MAX, |last| last + 1).min(history.entries.len())];
    let before_last = &entries[..entries.len().saturating_sub(1)];
    let calm = before_last.iter().rposition(|entry| matches!(entry.event, Event::Settled)).unwrap_or(0);
    let involved: HashSet<_> = proof.iter().filter_map(|entry| Some(&object_of(entries.get(*entry)?)?.name)).collect();

    // That a pod had to wait for its volume or its node says nothing once it has run.
    let ran = history.entries.iter().filter_map(object_of).filter(|it| it.pod().is_some_and(|pod| pod.started));
    let ran: HashSet<_> = ran.map(|pod| &pod.uid).collect();

    let mut teller =
        Teller { state: State::new(history.script.clone(), history.cluster.clone()), uids: HashMap::new() };
    let mut moments: Vec<Moment> = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        teller.state.apply(entry);
        let (proof, object) = (proof.contains(&index), object_of(entry));
        if let Some(object) = object {
            teller.uids.entry(object.to_string()).or_default().insert(object.uid.clone());
        }
        // Of the many pods and claims, only those that the check named. With no violation, whatever went wrong.
        let bears = |object: &Object| match &object.detail {
            Detail::Pod(pod) if pod.waiting.is_some() && !pod.started && ran.contains(&object.uid) => false,
            Detail::KubeEvent { about, text, .. } => !(text.starts_with("FailedScheduling") && ran.contains(about)),
            Detail::Pod(pod) => involved.contains(&object.name) || (violation.is_none() && pod.waiting.is_some()),
            Detail::Claim { .. } => involved.contains(&object.name),
            _ => true,
        };
        if !proof && (index < calm || object.is_some_and(|object| !bears(object))) {
            continue;
        }
        let text = teller.tell(entry, proof).filter(|text| proof || moments.iter().all(|it| it.text != *text));
        let step = matches!(entry.event, Event::Step { .. });
        let object = object.map(Object::to_string);
        moments.extend(text.map(|text| Moment { entry: index, at: entry.at, text, object, proof, step }));
    }
    let count = moments.len();
    moments.sort_by_key(|moment| (!moment.proof, !moment.step, std::cmp::Reverse(moment.entry)));
    moments.truncate(MOST_SHOWN);
    moments.sort_by_key(|moment| moment.entry);
    Moments { cut: count - moments.len(), shown: moments }
}

impl Moments {
    pub fn table(&self) -> Option<String> {
        let mut lines = vec![row(["Time (s)", "Event", &format!("Line of `{HISTORY}`")]), row(["---:", "---", "---:"])];
        lines.extend(self.shown.iter().map(|moment| {
            let time = if moment.proof { format!("**{}**", clock(moment.at)) } else { clock(moment.at) };
            row([time, prose(&clip(&moment.text, 500)), (moment.entry + 1).to_string()])
        }));
        let mut notes = vec!["\nTimes count from the start of the case.".to_owned()];
        notes.extend(self.shown.iter().any(|it| it.proof).then(|| "Those in bold show the failure.".to_owned()));
        notes.extend((self.cut > 0).then(|| format!("{} earlier events are cut.", self.cut)));
        lines.push(notes.join(" "));
        (!self.shown.is_empty()).then(|| lines.join("\n"))
    }
}

fn object_of(entry: &Entry) -> Option<&Object> {
    if let Event::Changed(object) | Event::Gone(object) = &entry.event { Some(object) } else { None }
}

struct Teller {
    state: State,
    /// The UIDs that each name has had.
    uids: HashMap<String, HashSet<String>>,
}

impl Teller {
    /// What the latest entry means. One that is no news is told only as `proof`.
    fn tell(&self, entry: &Entry, proof: bool) -> Option<String> {
        Some(match &entry.event {
            Event::Changed(object) => return self.changed(object, proof),
            Event::Gone(object) if proof || !matches!(object.detail, Detail::KubeEvent { .. }) => {
                format!("{} is gone", self.name(object))
            }
            Event::Step { index, targets } => {
                let step = self
                    .state
                    .script
                    .steps
                    .get(*index)
                    .filter(|it| proof || !matches!(it.action, Action::Settle { .. }))?;
                let targets = targets.iter().filter_map(|uid| Some(format!(" ({})", self.state.known(uid)?.now)));
                format!("step {}: {}{}", index + 1, step.title, targets.collect::<String>())
            }
            Event::Deleted(deletion) if proof || deletion.actor == Actor::Other => {
                format!("`{}` asks to delete {}/{}", deletion.user, deletion.resource, deletion.name)
            }
            Event::Members { answer: Ok(found), .. } if proof => {
                format!("the application lists {}", self.members(found))
            }
            Event::Read { answer: Ok(keys), .. } if proof => {
                format!("the application returns {} of the keys", keys.len())
            }
            Event::Members { answer: Err(why), .. } | Event::Read { answer: Err(why), .. } => {
                format!("a probe fails: {why}")
            }
            Event::Leaders { answer: Ok(shares), .. } if proof => {
                let leaders: Vec<_> =
                    shares.iter().filter(|share| share.writes).map(|share| share.pod.as_str()).collect();
                format!("{} pods take writes: {}", leaders.len(), leaders.join(", "))
            }
            Event::Unwritten { .. } => "no member takes a write".into(),
            Event::Fault { what, .. } => format!("the fault fires: {what}"),
            Event::Helped { what } => format!("Shakedown {what}"),
            Event::Written(it) if proof => {
                format!("the operator {} {} {}", if it.deleted { "deletes" } else { "writes" }, it.kind, it.name)
            }
            Event::OperatorStarted => "the operator is at work again".into(),
            Event::Wrote { key, .. } if proof => format!("the application acknowledges the key {key}"),
            Event::WatchesSynced { .. } if proof => {
                "all changes up to here have arrived, so the order above is certain".into()
            }
            Event::Settled => "the resource has settled: all is as wanted".into(),
            Event::Stalled { millis, .. } => {
                format!("the wait ends, after {:.1} s with no progress", *millis as f64 / 1000.0)
            }
            Event::OperatorExited { how } => format!("the operator {how}"),
            Event::Refused { how } | Event::Declined { how } => format!("the operator refuses: {how}"),
            Event::Trouble { why } | Event::StepFailed { why } | Event::Skipped { why } => {
                format!("the case ends: {why}")
            }
            Event::Gap { kind } => format!("the watch on {kind} expires"),
            _ => return None,
        })
    }

    /// Pods and claims come back under the same name, so there the start of the UID tells them apart.
    fn name(&self, object: &Object) -> String {
        let reused = object.pod().is_some() || object.is_claim() || self.uids[&object.to_string()].len() > 1;
        if reused {
            format!("{object} (UID {})", object.uid.chars().take(8).collect::<String>())
        } else {
            object.to_string()
        }
    }

    fn changed(&self, object: &Object, proof: bool) -> Option<String> {
        let (before, mut news) = (self.state.observed.previous.as_deref(), Vec::new());
        match (&object.detail, before.map(|before| &before.detail)) {
            (Detail::KubeEvent { warning, text, about }, _) => {
                let about = self.state.known(about).map(|it| format!(" about {}", it.now)).unwrap_or_default();
                return (*warning || proof).then(|| format!("warning event{about}: {text}"));
            }
            _ if self.state.is_resource(object) => return self.resource(object, before, proof),
            (Detail::Workload { replicas, .. }, None) => news.push(format!("is created with `replicas: {replicas}`")),
            (Detail::Workload { replicas, .. }, Some(Detail::Workload { replicas: old, .. })) if replicas != old => {
                news.push(format!("goes from {old} to {replicas} replicas"));
            }
            (Detail::Pod(_) | Detail::Claim { .. }, None) => news.push("is created".into()),
            (Detail::Pod(pod), Some(Detail::Pod(old))) => {
                if pod.started && !old.started {
                    let claims = self.state.claims();
                    let claims: Vec<_> =
                        pod.claims.iter().filter_map(|name| Some(self.name(claims.get(name.as_str())?))).collect();
                    news.push(if claims.is_empty() {
                        "starts".into()
                    } else {
                        format!("starts on {}", claims.join(", "))
                    });
                }
                news.extend((pod.restarts > old.restarts).then(|| "restarts".into()));
                news.extend((pod.ready && !old.ready).then(|| "turns ready".into()));
                news.extend((old.ready && !pod.ready && !object.terminating).then(|| "turns unready".into()));
                news.extend(
                    pod.waiting
                        .iter()
                        .filter(|_| !proof && pod.waiting != old.waiting && !pod.started)
                        .filter(|why| !why.starts_with("ContainerCreating"))
                        .map(|why| format!("waits ({why})")),
                );
            }
            _ => {}
        }
        if let Some(before) = before {
            news.extend((before.owner.is_some() && object.owner.is_none()).then(|| "loses its owner reference".into()));
            news.extend((before.owner.is_none() && object.owner.is_some()).then(|| "is adopted".into()));
            news.extend((object.terminating && !before.terminating).then(|| "is being deleted".into()));
        }
        if news.is_empty() && proof {
            news.push(match (object.replicas(), object.pod()) {
                (Some(replicas), _) => format!("has `replicas: {replicas}`, and does not change again"),
                (_, Some(_)) => if object.serves() { "is ready" } else { "is not ready" }.into(),
                _ if !matches!(object.detail, Detail::Other) => "exists".into(),
                _ => if before.is_some() { "is changed" } else { "is created" }.into(),
            });
        }
        (!news.is_empty()).then(|| format!("{} {}", self.name(object), news.join(" and ")))
    }

    /// What the operator reports in the resource's conditions and phase, where that has changed.
    fn resource(&self, object: &Object, before: Option<&Object>, proof: bool) -> Option<String> {
        let reports = |object: &Object| {
            let status = &object.value()["status"];
            let conditions = status["conditions"].as_array().into_iter().flatten().map(|condition| {
                let [kind, holds, reason] =
                    ["type", "status", "reason"].map(|key| condition[key].as_str().unwrap_or_default());
                format!("`{kind}={holds}`{}", if reason.is_empty() { String::new() } else { format!(" ({reason})") })
            });
            conditions.chain(status["phase"].as_str().map(|phase| format!("the phase `{phase}`"))).collect::<Vec<_>>()
        };
        let (mut now, old) = (reports(object), before.filter(|_| !proof).map(reports).unwrap_or_default());
        now.retain(|report| !old.contains(report));
        if now.is_empty() {
            proof.then(|| format!("{object} reports no condition"))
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
