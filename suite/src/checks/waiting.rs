//! Whose turn it is when nothing moves. The operator is charged with a stall only when it is nobody else's.

use crate::history::{Detail, Pod, State, Tracked};

/// What a case waits for, other than the operator. A later one outranks an earlier one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Waiting {
    /// A pod runs but is not ready, or a Job is at work. It gets until the deadline, and then the operator answers for it.
    Application,
    /// Kubernetes has work to do. If the deadline passes, the case is inconclusive.
    Cluster(String),
    /// An image cannot be had, and waiting longer will not help.
    Image(String),
}

pub fn waiting(state: &State) -> Option<Waiting> {
    let claims = state.claims();
    let in_use =
        |claim: &Tracked| state.objects().filter_map(|it| it.pod()).any(|pod| pod.claims.contains(&claim.name));
    let ours = |finalizer: &String| finalizer.starts_with("kubernetes.io/") || finalizer == "foregroundDeletion";
    let collectable =
        state.deleted.as_ref().filter(|_| state.objects().all(|it| !it.terminating || it.finalizers.iter().all(ours)));
    let waiting = |object: &Tracked| match &object.detail {
        _ if state.ails(object) && object.serves() => {
            Some(Waiting::Cluster(format!("Kubernetes has not missed {}", object.now)))
        }
        _ if state.ails(object) && state.deleted.is_none() => None,
        // No finalizer of the operator's is in the way, so the rest is up to the garbage collector.
        _ if collectable.is_some_and(|deleted| object.uid == deleted.uid || state.descends(object, &deleted.uid)) => {
            Some(Waiting::Cluster(format!("the garbage collector has not deleted {}", object.now)))
        }
        _ if state.ails(object) => None,
        Detail::Pod(pod) if object.group.is_some() => {
            let stranded = !pod.started
                && pod.claims.iter().any(|name| claims.get(name.as_str()).is_none_or(|claim| claim.terminating));
            if stranded { None } else { member(state, object, pod) }
        }
        Detail::Pod(pod) if object.owned_by("Job") && !pod.finished => Some(Waiting::Application),
        Detail::Workload { replicas, seen_by_controller } if object.group.is_some() => {
            workload(state, object, *replicas, *seen_by_controller)
        }
        Detail::Claim { .. }
            if object.terminating
                && !in_use(object)
                && object.finalizers.iter().all(|it| it.starts_with("kubernetes.io/")) =>
        {
            Some(Waiting::Cluster(format!("Kubernetes has not released {}", object.now)))
        }
        _ => None,
    };
    let restart = state.operator_stopped.then(|| Waiting::Cluster("the operator has not started again".into()));
    state.objects().filter_map(waiting).chain(restart).max()
}

fn member(state: &State, object: &Tracked, pod: &Pod) -> Option<Waiting> {
    let (name, why) = (&object.now, pod.waiting.as_deref().unwrap_or("it has not started"));
    let is = |reasons: &[&str]| reasons.iter().any(|reason| why.starts_with(reason));
    match () {
        () if object.terminating => {
            object.finalizers.is_empty().then(|| Waiting::Cluster(format!("the node has not stopped {name}")))
        }
        () if state.workload_of(object).is_some_and(|workload| state.gone(&workload.uid).is_some()) => {
            Some(Waiting::Cluster(format!("the garbage collector has not deleted {name}")))
        }
        () if pod.ready || pod.containers_ready => None,
        () if is(&["ImagePullBackOff", "ErrImageNeverPull"]) => {
            Some(Waiting::Image(format!("{name} cannot get its image: {why}")))
        }
        () if is(&["CreateContainerConfigError", "InvalidImageName"]) => None,
        () if pod.started && !is(&["ErrImagePull"]) => Some(Waiting::Application),
        () => Some(Waiting::Cluster(format!("{name} waits for the cluster: {why}"))),
    }
}

fn workload(state: &State, object: &Tracked, replicas: u32, seen_by_controller: bool) -> Option<Waiting> {
    let pods: Vec<_> = state
        .pods(object.group?)
        .into_iter()
        .filter(|pod| state.workload_of(pod).is_some_and(|it| it.uid == object.uid))
        .collect();
    let complaint = state.objects().filter_map(|notice| match &notice.detail {
        Detail::Notice { about, warning: true, text } if *about == object.uid && notice.entry > state.step_entry => {
            Some(text.as_str())
        }
        _ => None,
    });
    let complaint = complaint.last().unwrap_or("it reports nothing");
    // A controller may rightly wait for an unready pod before it goes on, and cannot create an invalid one.
    let idle =
        pods.len() != replicas as usize && pods.iter().all(|pod| pod.serves()) && !complaint.contains("is invalid");
    (idle || !seen_by_controller)
        .then(|| Waiting::Cluster(format!("Kubernetes has not brought {} to {replicas} pods: {complaint}", object.now)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::story::Story;
    use super::*;

    fn pending(reason: &str) -> Option<Waiting> {
        let status =
            json!({"status": {"conditions": [], "containerStatuses": [{"state": {"waiting": {"reason": reason}}}]}});
        waiting(&Story::settled(1, "").edit("db-0", status).state())
    }

    #[test]
    fn it_is_the_operators_turn_when_kubernetes_has_done_all_that_it_was_asked() {
        assert_eq!(waiting(&Story::settled(2, "").scale(3).state()), None);
        assert_eq!(pending("CreateContainerConfigError"), None);
    }

    #[test]
    fn slow_controllers_nodes_and_images_are_not_the_operators_fault() {
        assert!(matches!(waiting(&Story::settled(2, "").scale(3).set("db", 3).state()), Some(Waiting::Cluster(_))));
        assert!(matches!(waiting(&Story::settled(2, "").delete_workload("db").state()), Some(Waiting::Cluster(_))));
        assert!(matches!(waiting(&Story::settled(2, "").terminate("db-1").state()), Some(Waiting::Cluster(_))));
        assert!(matches!(pending("ContainerCreating"), Some(Waiting::Cluster(_))));
        assert!(matches!(pending("ImagePullBackOff"), Some(Waiting::Image(_))));
        assert_eq!(waiting(&Story::settled(2, "").unready("db-1").state()), Some(Waiting::Application));
    }
}
