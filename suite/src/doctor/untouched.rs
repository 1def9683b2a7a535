//! The parts that the untouched sample proves: the operator, the sample, the selectors, `ready`, `members` and `leaders`.

use super::{Evidence, Outcome, Part, probes};
use crate::checks::{label_list, strays};
use crate::history::{Event, State, Tracked};
use crate::input::Vars;

/// Each part in the order in which they build on each other, up to the first that is wrong.
pub fn parts(evidence: &Evidence<'_>) -> Vec<Part> {
    let (record, symptoms) = (evidence.record, evidence.symptoms());
    let Some(cluster) = &record.cluster else { return vec![Part::wrong("cluster", symptoms)] };
    let about = format!("Kubernetes {} ({}); pods: {}", cluster.kubernetes_version, cluster.kind, cluster.pods);
    let mut parts = vec![Part::proved("cluster", about)];
    let crashed = evidence.events().any(|event| matches!(event, Event::OperatorExited { .. }));
    let by_set_up = ["at its start", "before the resource had settled"].iter().any(|start| symptoms.starts_with(start));
    let exited = |state: &&State| !state.baseline_settled && (crashed || by_set_up);
    let Some(state) = evidence.state.as_ref().filter(|state| !exited(state)) else {
        parts.push(Part::wrong("operator", symptoms));
        return parts;
    };
    parts.push(Part::proved(
        "operator",
        format!("it starts ({})", record.operator_version.as_deref().unwrap_or("no version")),
    ));
    if state.step < Some(1) {
        parts.push(Part::wrong("sample", symptoms.trim_start_matches("step 1 (create): ")));
        return parts;
    }
    let resource = &state.script.resource;
    parts.push(Part::proved("sample", format!("the API server accepts {} {}", resource.kind, resource.name)));

    // The case may have gone on, and these parts are about the state in which the sample first settled.
    let mut first = State::new(state.script.clone(), state.cluster.clone());
    for entry in record.history.iter().flat_map(|history| &history.entries) {
        if !first.baseline_settled {
            first.apply(entry);
        }
    }
    let right = |parts: &[Part]| parts.iter().all(|part| part.outcome != Outcome::Wrong);
    let stages = [nudge, selectors, ready, probes::members, probes::leaders];
    for stage in stages {
        if right(&parts) {
            parts.extend(stage(evidence, &first));
        }
    }
    if right(&parts) && !first.baseline_settled {
        parts.push(Part::wrong("sample", symptoms + &evidence.operators_word()));
    }
    parts
}

/// A nudge that replaces pods would make every later part look wrong.
fn nudge(evidence: &Evidence<'_>, state: &State) -> Vec<Part> {
    let nudged = evidence.events().skip_while(|event| !matches!(event, Event::Nudged));
    let replaced = evidence.replaced(nudged).filter(|_| !state.baseline_settled);
    replaced.map(super::nudge::harmful).into_iter().collect()
}

fn selectors(evidence: &Evidence<'_>, state: &State) -> Vec<Part> {
    if !state.objects().any(|object| object.pod().is_some() && (object.group.is_some() || strays(state).count() > 0)) {
        let cure = "see that it watches the case's namespace, has the rights, and finds what the sample refers to";
        let text = format!("the operator made no pod for it\n  cure: {cure}{}", evidence.operators_word());
        return (!state.baseline_settled).then(|| Part::wrong("sample", text)).into_iter().collect();
    }
    let peopled = state.groups().filter(|&group| state.wanted.sizes[group] > 0 || !state.pods(group).is_empty());
    let mut parts: Vec<_> = peopled.map(|group| selector(evidence, state, group)).collect();
    if parts.iter().all(|part| part.outcome == Outcome::Proved) && strays(state).count() > 0 {
        let text = format!("in no group, so no check looks at them: {}", names(strays(state)));
        parts.push(Part::noted("pods", text));
    }
    parts
}

fn selector(evidence: &Evidence<'_>, state: &State, index: usize) -> Part {
    let (group, wanted, pods) = (&state.script.groups[index], state.wanted.sizes[index] as usize, state.pods(index));
    let (name, selector) = (format!("selector {}", group.name), &group.pods);
    let wrong =
        |problem: String, cure: &str, more: String| Part::wrong(&name, format!("{problem}\n  cure: {cure}{more}"));
    let elsewhere = |pod: &&Tracked| pod.pod().is_some() && pod.group.is_some_and(|other| other != index);
    if let Some(pod) = state.objects().filter(elsewhere).find(|pod| selector.matches(&pod.labels)) {
        let problem = format!("`{selector}` also matches {}, which is in another group", pod.now);
        return wrong(problem, "make `pods` narrower", format!("; that pod has the labels {}", label_list(pod)));
    }
    if pods.len() > wanted {
        let problem =
            format!("`{selector}` matches {} pods, not {wanted}: {}", pods.len(), names(pods.iter().copied()));
        return wrong(problem, "make `pods` narrower, or correct `size`", String::new());
    }
    if let Some(pod) = pods.iter().find(|pod| !pod.serves()) {
        let why = pod.pod().and_then(|pod| pod.waiting.as_deref()).unwrap_or("it runs");
        let cure = "correct the sample, or on a local cluster the pod's entry in `local.images`";
        let more = evidence.pods_word(&pod.uid) + &evidence.operators_word();
        return wrong(format!("{} matches, but does not turn ready: {why}", pod.now), cure, more);
    }
    let problem = match pods.len() {
        all if all == wanted => return Part::proved(name, format!("`{selector}` matches {}", names(pods.into_iter()))),
        0 => format!("`{selector}` matches no pod"),
        some => format!("`{selector}` matches {some} of {wanted} pods"),
    };
    match strays(state).next() {
        Some(pod) => {
            let more = format!("; {} is in no group, and has the labels {}", pod.now, label_list(pod));
            wrong(problem, "correct `pods`", more)
        }
        None => {
            wrong(problem, &format!("correct `size` or `min`{}", unless_simulated(state)), evidence.operators_word())
        }
    }
}

fn ready(evidence: &Evidence<'_>, state: &State) -> Vec<Part> {
    let resource = state.resource().map(|resource| resource.value()).unwrap_or_default();
    let status = resource["status"].to_string();
    let missing = state.script.ready.as_ref().map(|it| it.missing_field(&Vars::default().with("resource", &resource)));
    vec![match (&state.script.ready, &state.ready) {
        (None, _) => Part::noted("ready", "the profile has none, so only the pods count"),
        (_, Ok(true)) => Part::proved("ready", "it turns true"),
        (_, Ok(false)) => Part::wrong(
            "ready",
            format!(
                "it stays false, though the pods are ready{}\n  cure: correct `ready`{}\n  the status: {:.1500}{}",
                missing.unwrap_or_default(),
                unless_simulated(state),
                evidence.redact(&status),
                evidence.operators_word()
            ),
        ),
        (_, Err(why)) => Part::wrong("ready", format!("{why}\n  cure: correct `ready`")),
    }]
}

/// Nothing listens in a simulated pod, and many operators wait for their application.
pub fn unless_simulated(state: &State) -> &'static str {
    if state.cluster.pods.contains("simulated") {
        "; or, if it needs the application to answer, map the simulated image in `local.images` or use --cluster kind"
    } else {
        ""
    }
}

fn names<'a>(pods: impl Iterator<Item = &'a Tracked>) -> String {
    pods.map(|pod| pod.name.as_str()).collect::<Vec<_>>().join(", ")
}
