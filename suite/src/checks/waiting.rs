//! Who has work to do while nothing changes. A stall is the operator's fault only if nobody else has.

use std::sync::LazyLock;

use regex::Regex;

use crate::case::Action;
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
    let is_free = |it: &Tracked| !it.terminating || it.finalizers.iter().all(ours);
    let collectable = state.wanted.deleted.as_ref().filter(|_| state.objects().all(is_free));
    let waiting = |object: &Tracked| match &object.detail {
        // Behind a partition, only a pod whose node is cut off too is bound to turn unready.
        _ if state.is_kept_down(object)
            && object.serves()
            && (!state.is_cut_off(object) || state.is_on_struck_node(object)) =>
        {
            Some(Waiting::Cluster(format!("{} is not marked NotReady yet", object.now)))
        }
        // No finalizer of the operator's is in the way, so the rest is up to the garbage collector.
        _ if collectable.is_some_and(|deleted| object.uid == deleted.uid || state.descends(object, &deleted.uid)) => {
            Some(Waiting::Cluster(format!("the garbage collector has not deleted {}", object.now)))
        }
        Detail::Pod(pod) if pod.is_retried && matches!(state.action(), Some(Action::WaitForNewPods)) => {
            Some(Waiting::Cluster(format!("{} is not in CrashLoopBackOff yet", object.now)))
        }
        _ if state.is_kept_down(object) => None,
        Detail::Pod(pod) if pod.containers_ready && !pod.ready && state.is_on_struck_node(object) => {
            Some(Waiting::Cluster(format!("the node of {} has not reported since it came back", object.now)))
        }
        Detail::Pod(pod) if object.group.is_some() => {
            let stranded = !pod.started
                && pod.claims.iter().any(|name| claims.get(name.as_str()).is_none_or(|claim| claim.terminating));
            if stranded { None } else { member(state, object, pod) }
        }
        Detail::Pod(pod) if object.owned_by("Job") && pod.lacks_image() => Some(no_image(object, pod)),
        Detail::Pod(pod) if object.owned_by("Job") && !pod.finished => Some(Waiting::Application),
        Detail::Workload { replicas, seen_by_controller } => workload(state, object, *replicas, *seen_by_controller),
        Detail::Claim { .. }
            if object.terminating
                && !in_use(object)
                && object.finalizers.iter().all(|it| it.starts_with("kubernetes.io/")) =>
        {
            Some(Waiting::Cluster(format!("Kubernetes has not finished deleting {}", object.now)))
        }
        _ => None,
    };
    let restart =
        state.observed.operator_stopped.then(|| Waiting::Cluster("the operator has not started again".into()));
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
        () if object.updating.is_some() && !is(&["ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"]) => {
            Some(Waiting::Cluster(format!("the node has not restarted {name} on its new image")))
        }
        () if pod.ready || pod.containers_ready => None,
        () if pod.lacks_image() => Some(no_image(object, pod)),
        () if is(&["CreateContainerConfigError", "InvalidImageName"]) => None,
        () if missing_mount(state, object).is_some() => None,
        () if pod.started && !is(&["ErrImagePull"]) => Some(Waiting::Application),
        () => Some(Waiting::Cluster(format!("{name} waits for the cluster: {why}"))),
    }
}

fn no_image(object: &Tracked, pod: &Pod) -> Waiting {
    Waiting::Image(format!("{} cannot get its image: {}", object.now, pod.waiting.as_deref().unwrap_or_default()))
}

/// The event in which the kubelet says that it waits for a ConfigMap or a Secret, if nobody has created that.
pub(super) fn missing_mount<'a>(state: &'a State, pod: &Tracked) -> Option<&'a str> {
    static NOT_FOUND: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"^FailedMount: .*\b(configmap|secret) "([^"]+)" not found"#).expect("the pattern is valid")
    });
    let exists =
        |kind: &str, name: &str| state.objects().any(|it| it.kind.eq_ignore_ascii_case(kind) && it.name == name);
    let mut texts = state.events_about(pod).map(|(.., text)| text);
    texts.find(|text| NOT_FOUND.captures(text).is_some_and(|found| !exists(&found[1], &found[2])))
}

fn workload(state: &State, object: &Tracked, replicas: u32, seen_by_controller: bool) -> Option<Waiting> {
    let group = object.group?;
    let pods: Vec<_> = state.pods_of(object).filter(|pod| pod.group == Some(group)).collect();
    let warnings = state.events_about(object).filter(|(event, warning, _)| *warning && event.entry > state.step_entry);
    let warning = warnings.last().map_or("it has no Warning event", |(.., text)| text);
    // A controller may rightly wait for an unready pod before it goes on, and cannot create an invalid one.
    let idle =
        pods.len() != replicas as usize && pods.iter().all(|pod| pod.serves()) && !warning.contains("is invalid");
    (idle || !seen_by_controller)
        .then(|| Waiting::Cluster(format!("Kubernetes has not scaled {} to {replicas} pods: {warning}", object.now)))
}

#[cfg(test)]
mod tests {
    use crate::case::Action;
    use crate::history::Event;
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

    /// Whose turn it is, in words.
    fn turn(story: &mut Story) -> String {
        match waiting(&story.state()) {
            None => "operator".into(),
            Some(Waiting::Application) => "application".into(),
            Some(Waiting::Cluster(why) | Waiting::Image(why)) => why,
        }
    }

    fn held_by(finalizer: &str) -> serde_json::Value {
        json!({"metadata": {"deletionTimestamp": "now", "finalizers": [finalizer]}})
    }

    #[test]
    fn a_pod_that_a_fault_keeps_down_is_waited_for_only_until_it_is_missed() {
        let mut story = Story::settled(1, "");
        assert_eq!(turn(story.strike("db-0")), "pod db-0 is not marked NotReady yet");
        assert_eq!(turn(story.unready("db-0")), "operator");
        story.step(Action::DeleteResource { foreground: false }, &[]);
        assert_eq!(turn(story.clone().edit("demo", held_by("example.org/last"))), "operator");
        assert_eq!(turn(&mut story), "the garbage collector has not deleted pod db-0");
    }

    #[test]
    fn a_deletion_is_up_to_kubernetes_unless_a_finalizer_of_the_operator_s_is_in_the_way() {
        let deleting = |finalizer| {
            let mut story = Story::created(0, "");
            turn(story.step(Action::DeleteResource { foreground: true }, &[]).edit("demo", held_by(finalizer)))
        };
        for finalizer in ["foregroundDeletion", "kubernetes.io/any"] {
            assert_eq!(deleting(finalizer), "the garbage collector has not deleted Database demo");
        }
        assert_eq!(deleting("example.org/last"), "operator");
        assert_eq!(turn(Story::settled(1, "").edit("db-0", held_by("example.org/last"))), "operator");
    }

    #[test]
    fn kubernetes_releases_a_claim_once_no_pod_and_no_other_finalizer_holds_it() {
        let shrunk = || Story::settled(2, "").scale(1).set("db", 1).remove("db-1").clone();
        let protected = held_by("kubernetes.io/pvc-protection");
        assert_eq!(turn(&mut shrunk()), "operator");
        assert_eq!(
            turn(shrunk().edit("data-db-1", protected.clone())),
            "Kubernetes has not finished deleting claim data-db-1"
        );
        assert_eq!(turn(shrunk().edit("data-db-1", held_by("example.org/last"))), "operator");
        assert_eq!(turn(shrunk().edit("data-db-0", protected)), "operator");
    }

    #[test]
    fn a_pod_that_cannot_start_without_its_claim_is_the_operator_s_to_mend() {
        let pending = json!({"status": {"conditions": [], "containerStatuses": []}});
        assert_eq!(turn(Story::settled(1, "").edit("db-0", pending).terminate("data-db-0")), "operator");
        assert_eq!(turn(Story::settled(1, "").unready("db-0").terminate("data-db-0")), "application");
    }

    #[test]
    fn a_member_whose_containers_work_waits_for_nobody_else() {
        let status = |conditions, state| json!({"status": {"conditions": conditions, "containerStatuses": [state]}});
        let gated = status(json!([{"type": "ContainersReady", "status": "True"}]), json!({"state": {"running": {}}}));
        assert_eq!(turn(Story::settled(1, "").edit("db-0", gated)), "operator");
        let pulling = json!({"state": {"waiting": {"reason": "ErrImagePull"}}, "lastState": {"running": {}}});
        let told = turn(Story::settled(1, "").edit("db-0", status(json!([]), pulling)));
        assert_eq!(told, "pod db-0 waits for the cluster: ErrImagePull");
    }

    #[test]
    fn a_job_at_work_and_a_stopped_operator_are_waited_for_and_strangers_are_not() {
        let mut story = Story::settled(1, "");
        assert_eq!(turn(story.job_pod("join")), "application");
        assert_eq!(turn(story.edit("join", json!({"status": {"phase": "Succeeded"}}))), "operator");
        story.edit("stranger", json!({"apiVersion": "v1", "kind": "Pod"}));
        assert_eq!(turn(story.edit("web", json!({"apiVersion": "apps/v1", "kind": "Deployment"}))), "operator");
        assert_eq!(turn(story.add(Event::OperatorStopped)), "the operator has not started again");
    }

    #[test]
    fn a_controller_s_latest_warning_tells_why_it_lags_or_that_it_cannot_go_on() {
        let mut story = Story::settled(1, "");
        story.notice("Warning", "db", "Old", "is invalid").scale(2).set("db", 2);
        story.notice("Normal", "db", "Fine", "is invalid").warn("Other", "is invalid");
        assert_eq!(turn(&mut story), "Kubernetes has not scaled StatefulSet db to 2 pods: it has no Warning event");
        assert_eq!(turn(story.clone().unready("db-0")), "application");
        assert!(
            turn(story.notice("Warning", "db", "FailedCreate", "over quota")).ends_with("FailedCreate: over quota")
        );
        assert_eq!(turn(story.notice("Warning", "db", "FailedCreate", "the pod is invalid")), "operator");
        assert!(
            turn(story.edit("db", json!({"metadata": {"generation": 2}}))).starts_with("Kubernetes has not scaled")
        );
    }

    #[test]
    fn a_pod_that_waits_for_a_missing_secret_waits_for_the_operator() {
        let mut story = Story::settled(1, "");
        let creating =
            json!({"status": {"containerStatuses": [{"state": {"waiting": {"reason": "ContainerCreating"}}}]}});
        story.unready("db-0").edit("db-0", creating);
        story.notice(
            "Warning",
            "db-0",
            "FailedMount",
            "MountVolume.SetUp failed for volume \"v\" : secret \"key\" not found",
        );
        assert_eq!(waiting(&story.state()), None);
        story.edit("key", json!({"apiVersion": "v1", "kind": "Secret"}));
        assert!(matches!(waiting(&story.state()), Some(Waiting::Cluster(_))));
    }
}
