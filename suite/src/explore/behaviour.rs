//! What an operator did in a history, as a set of behaviours that two runs can share.

use std::collections::{BTreeSet, HashMap};

use super::{digest, masked};
use crate::case::Verb;
use crate::history::{Detail, Event, History, Object};

/// What happened during one step.
#[derive(Default)]
pub struct StepActivity {
    pub behaviours: BTreeSet<u64>,
    /// The verb and the resource of each write that the proxy saw succeed.
    pub writes: BTreeSet<(Verb, String)>,
}

/// One for each step that began. A behaviour is a request, a change of state, or two of the operator's own in a row.
pub fn activity(history: &History) -> Vec<StepActivity> {
    let (mut steps, mut known, mut previous) =
        (Vec::<StepActivity>::new(), HashMap::<&str, &Object>::new(), String::new());
    for entry in &history.entries {
        let (behaviour, own) = match &entry.event {
            Event::Step { .. } => {
                steps.push(StepActivity::default());
                continue;
            }
            Event::Asked(call) => {
                let wrote = Verb::Write.covers(call.verb);
                let write = (wrote && call.succeeded()).then(|| (call.verb, call.resource.clone()));
                steps.last_mut().into_iter().zip(write).for_each(|(step, write)| _ = step.writes.insert(write));
                (format!("{} {} {}", call.verb, call.resource, call.code), wrote)
            }
            Event::Changed(object) => {
                let before = known.insert(&object.uid, object);
                let resource = object.kind == history.script.resource.kind;
                (state(object, before, resource), resource)
            }
            Event::Gone(object) => (format!("{} went", object.kind), false),
            _ => continue,
        };
        let Some(step) = steps.last_mut() else { continue };
        step.behaviours.insert(digest(&behaviour));
        if own && behaviour != previous {
            step.behaviours.insert(digest(&format!("{previous}, then {behaviour}")));
            previous = behaviour;
        }
    }
    steps
}

fn state(object: &Object, before: Option<&Object>, resource: bool) -> String {
    let detail = match &object.detail {
        Detail::Pod(pod) => format!("{} {} {}", pod.ready, pod.started, pod.restarts > 0),
        Detail::Workload { replicas, .. } => {
            format!("{:?} {}", before.and_then(Object::replicas).map(|old| replicas.cmp(&old)), *replicas == 0)
        }
        Detail::Claim { bound, .. } => bound.to_string(),
        Detail::KubeEvent { text, .. } => masked(text),
        Detail::Other if resource => {
            let status = &object.value()["status"];
            let conditions = status["conditions"].as_array().into_iter().flatten();
            let words = conditions.flat_map(|it| ["type", "status", "reason", "message"].map(|key| &it[key]));
            masked(&words.chain([&status["phase"]]).filter_map(|word| word.as_str()).collect::<Vec<_>>().join(" "))
        }
        Detail::Other => String::new(),
    };
    let facts = (before.is_none(), object.terminating, object.owner.is_some(), object.finalizers.len());
    format!("{} {facts:?} {detail}", object.kind)
}
