//! The pods that a failure is about, in Kubernetes' own words, with the ends of their logs.

use indexmap::IndexMap;
use serde_json::Value;

use crate::case::Action;
use crate::checks::Violation;
use crate::history::{Event, History, Object};
use crate::profile::NodePlan;
use crate::report::case_folder::log_line;
use crate::report::secret_filter::Lines;
use crate::report::text::{block, clip, code, prose};

const MOST_PODS: usize = 4;
const LOG_LINES: usize = 12;

/// Those that a fault struck, and those that were unready or had restarted at the end. `logs` go by their files' names.
pub fn section(history: &History, violation: Option<&Violation>, logs: &[(String, Lines)]) -> Option<String> {
    let evidence = violation.map_or(&[][..], |it| &it.evidence);
    let entries = &history.entries[..evidence.last().map_or(usize::MAX, |last| last + 1).min(history.entries.len())];
    // By UID, the version of each pod that tells most.
    let (mut pods, mut struck) = (IndexMap::<&str, &Object>::new(), Vec::new());
    for entry in entries {
        match &entry.event {
            Event::Step { index, targets }
                if matches!(history.script.steps[*index].action, Action::OnPods { .. } | Action::Partition(_)) =>
            {
                struck.extend(targets)
            }
            Event::Changed(pod) if pod.pod().is_some_and(|it| it.is_held()) => {
                struck.push(&pod.uid);
                pods.insert(&pod.uid, pod);
            }
            Event::Changed(pod) if pod.pod().is_some() => {
                let is_lesser = pod.terminating || (struck.contains(&&pod.uid) && pod.serves());
                pods.entry(&pod.uid).and_modify(|known| *known = if is_lesser { known } else { pod }).or_insert(pod);
            }
            Event::Gone(pod) if !struck.contains(&&pod.uid) => _ = pods.shift_remove(pod.uid.as_str()),
            _ => {}
        }
    }
    let is_failing = |pod: &Object| {
        pod.pod().is_some_and(|it| it.restarts > 0 || (!it.ready && (it.started || it.waiting.is_some())))
    };
    let is_done = |pod: &Object| pod.value()["status"]["phase"] == "Succeeded";
    let shown: Vec<_> =
        pods.values().filter(|pod| struck.contains(&&pod.uid) || (is_failing(pod) && !is_done(pod))).collect();
    let describe = |pod: &&Object| {
        let is_struck = struck.contains(&&pod.uid);
        let cause = if is_struck { ", under the fault that the case injected" } else { "" };
        let text = format!("{}{cause}: {}.", code(&pod.name), prose(&clip(&words(&pod.value()), 900)));
        let mut own =
            logs.iter().filter(|(name, lines)| name.contains(&format!(".{:.8}.", pod.uid)) && !lines.is_empty());
        let log = own.next_back().filter(|_| !is_struck).map(|(name, lines)| {
            let end = lines[lines.len().saturating_sub(LOG_LINES)..]
                .iter()
                .map(|(at, line)| log_line(*at, &super::log_excerpt::cut(line)));
            format!(
                " {} ends:\n\n{}",
                code(&format!("pods/{name}")),
                block("text", &end.collect::<Vec<_>>().join("\n"))
            )
        });
        text + &log.unwrap_or_default()
    };
    let mut parts: Vec<_> = shown.iter().copied().take(MOST_PODS).map(describe).collect();
    parts.extend((shown.len() > MOST_PODS).then(|| format!("`objects.yaml` has {} more.", shown.len() - MOST_PODS)));
    (!parts.is_empty()).then(|| parts.join("\n\n"))
}

fn words(pod: &Value) -> String {
    let (status, text) = (&pod["status"], |value: &Value| value.as_str().unwrap_or_default().to_owned());
    let why = |state: &Value| {
        let code = state["exitCode"].as_i64().map(|code| format!("exit code {code}"));
        let message = Some(text(&state["message"])).filter(|it| !it.contains(NodePlan::HELD));
        let parts: Vec<_> =
            [Some(text(&state["reason"])), code, message].into_iter().flatten().filter(|it| !it.is_empty()).collect();
        if parts.is_empty() { String::new() } else { format!(" ({})", parts.join(", ")) }
    };
    let list = |key: &str| status[key].as_array().into_iter().flatten();
    let conditions = list("conditions")
        .filter(|it| it["type"] == "Ready" || (it["type"] == "PodScheduled" && it["status"] != "True"));
    let conditions = conditions.map(|it| format!("`{}={}`{}", text(&it["type"]), text(&it["status"]), why(it)));
    let containers =
        list("initContainerStatuses").filter(|it| it["ready"] != true).chain(list("containerStatuses")).map(|it| {
            let state = it["state"].as_object().and_then(|state| state.iter().next());
            let state = state.map_or("unknown".into(), |(name, details)| format!("{name}{}", why(details)));
            let last = it["lastState"]
                .get("terminated")
                .map(|last| format!(", last terminated{}", why(last)))
                .unwrap_or_default();
            format!("container `{}` is {state}, restart count {}{last}", text(&it["name"]), it["restartCount"])
        });
    [format!("phase `{}`", text(&status["phase"]))]
        .into_iter()
        .chain(conditions)
        .chain(containers)
        .collect::<Vec<_>>()
        .join("; ")
}
