//! Following the pods of an operator that runs in the cluster: their logs and their exits.

use std::collections::{HashMap, HashSet};

use futures::StreamExt;
use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod};
use kube::api::LogParams;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::compat::FuturesAsyncReadCompatExt;
use tokio_util::task::AbortOnDropHandle;

use super::log::Log;
use super::supervisor::LOG_TIMEOUT;

/// One run of one container: the pod's UID, the container's name, and its restart count.
type ContainerRun = (String, String, i32);

/// An end of a container that should have gone on.
#[derive(Debug, PartialEq)]
pub struct Exit {
    pub container: String,
    pub run_number: i32,
    /// The container has started again since.
    pub replaced: bool,
    /// Such as "exited with status 1".
    pub cause: String,
}

pub fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    let lists = pod.status.iter().flat_map(|status| [&status.init_container_statuses, &status.container_statuses]);
    lists.flatten().flatten()
}

/// The latest exit of each container. A pod that is being deleted has none: its containers were told to end.
pub fn exits(pod: &Pod) -> Vec<Exit> {
    let inits = pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten());
    let may_finish: Vec<_> = inits.filter(|init| init.restart_policy.is_none()).map(|init| &init.name).collect();
    let exit = |container: &ContainerStatus| {
        let (now, before) =
            (container.state.clone().unwrap_or_default(), container.last_state.clone().unwrap_or_default());
        let (end, replaced) = match (now.terminated, before.terminated) {
            (Some(end), _) => (Some(end), false),
            // While it waits to be restarted, the count has not risen yet.
            (None, Some(end)) => (Some(end), now.running.is_some()),
            (None, None) if container.restart_count > 0 => (None, true),
            (None, None) => return None,
        };
        let finished = may_finish.contains(&&container.name) && end.as_ref().is_none_or(|end| end.exit_code == 0);
        let cause = end.map_or_else(|| "was restarted".to_owned(), |end| cause(&end));
        let run_number = container.restart_count - i32::from(replaced);
        (!finished).then(|| Exit { container: container.name.clone(), run_number, replaced, cause })
    };
    containers(pod).filter(|_| pod.metadata.deletion_timestamp.is_none()).filter_map(exit).collect()
}

fn cause(end: &ContainerStateTerminated) -> String {
    let status = format!("exited with status {}", end.exit_code);
    match (end.reason.as_deref(), &end.message) {
        (None | Some("Error" | "Completed"), _) => status,
        (Some(reason), None) => format!("{status} ({reason})"),
        (Some(reason), Some(message)) => format!("{status} ({reason}: {})", super::log::excerpt(message)),
    }
}

/// Follows the pods that match `selector` until it is dropped. What `earlier` pods had done by then is left out.
pub fn follow(
    api: Api<Pod>,
    selector: &str,
    earlier: &[Pod],
    log: Log,
    report: UnboundedSender<String>,
) -> AbortOnDropHandle<()> {
    let run_of =
        |pod: &Pod, container: &str, run_number| (pod.uid().unwrap_or_default(), container.to_owned(), run_number);
    let mut reported = HashSet::<ContainerRun>::new();
    let mut old = HashSet::<ContainerRun>::new();
    for pod in earlier {
        reported.extend(exits(pod).iter().map(|exit| run_of(pod, &exit.container, exit.run_number)));
        old.extend(containers(pod).map(|container| run_of(pod, &container.name, container.restart_count)));
    }
    let pods = watcher(api.clone(), watcher::Config::default().labels(selector)).default_backoff().applied_objects();
    AbortOnDropHandle::new(tokio::spawn(async move {
        let (mut pods, mut copies) = (std::pin::pin!(pods), HashMap::<ContainerRun, AbortOnDropHandle<()>>::new());
        while let Some(seen) = pods.next().await {
            let Ok(pod) = seen else { continue };
            for container in containers(&pod) {
                let this = run_of(&pod, &container.name, container.restart_count);
                if container.state.as_ref().is_some_and(|state| state.waiting.is_none()) && !copies.contains_key(&this)
                {
                    let tail_lines = old.contains(&this).then_some(0);
                    let wanted =
                        LogParams { container: Some(this.1.clone()), follow: true, tail_lines, ..LogParams::default() };
                    let copy = tokio::spawn(copy(api.clone(), pod.name_any(), wanted, log.clone()));
                    copies.insert(this, AbortOnDropHandle::new(copy));
                }
            }
            for Exit { container, run_number, cause, .. } in exits(&pod) {
                let ended = run_of(&pod, &container, run_number);
                if reported.insert(ended.clone()) {
                    // Whoever hears of the exit looks for its cause in the log.
                    if let Some(copy) = copies.get_mut(&ended) {
                        let _ = tokio::time::timeout(LOG_TIMEOUT, copy).await;
                    }
                    let _ = report.send(format!("{cause} in container {container} of pod {}", pod.name_any()));
                }
            }
        }
    }))
}

async fn copy(api: Api<Pod>, pod: String, wanted: LogParams, log: Log) {
    match api.log_stream(&pod, &wanted).await {
        Ok(stream) => log.copy(Box::pin(stream).compat()).await,
        Err(cause) => {
            let note = format!("shakedown: the log of pod {pod} cannot be read: {}\n", crate::cluster::explain(&cause));
            log.copy(note.as_bytes()).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod(restarts: i32, state: Value, last: Value) -> Pod {
        let status = |name, restarts, state, last| {
            json!([{
                "name": name, "image": "", "imageID": "", "ready": false,
                "restartCount": restarts, "state": state, "lastState": last,
            }])
        };
        let init = status("init", 0, json!({"terminated": {"exitCode": 0}}), json!({}));
        let status = json!({"initContainerStatuses": init, "containerStatuses": status("main", restarts, state, last)});
        serde_json::from_value(
            json!({"spec": {"containers": [], "initContainers": [{"name": "init"}]}, "status": status}),
        )
        .unwrap()
    }

    #[test]
    fn one_crash_is_one_exit_through_all_its_states() {
        let crash = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}});
        assert_eq!(exits(&pod(0, json!({"running": {}}), json!({}))), []);
        let states = [
            pod(0, crash.clone(), json!({})),
            pod(0, json!({"waiting": {}}), crash.clone()),
            pod(1, json!({"running": {}}), crash.clone()),
        ];
        for state in &states {
            let [exit] = exits(state).try_into().unwrap();
            assert_eq!((exit.run_number, exit.cause.as_str()), (0, "exited with status 137 (OOMKilled)"));
        }
        assert_eq!(exits(&pod(1, crash.clone(), crash))[0].run_number, 1);
    }

    #[test]
    fn a_deleted_pod_has_not_crashed() {
        let mut pod = pod(0, json!({"terminated": {"exitCode": 143}}), json!({}));
        pod.metadata.deletion_timestamp = serde_json::from_value(json!("2026-01-01T00:00:00Z")).unwrap();
        assert_eq!(exits(&pod), []);
    }
}
