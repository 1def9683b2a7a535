//! The faults that stand and the members that were declared, and what they mean for one pod.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use tokio::sync::watch;

use super::pod::Tenant;
use crate::cluster::local::{Members, PodFault, PodFaultRule, Pods};

/// Each affliction, and whether it has had an effect.
type Standing = Vec<(PodFaultRule, AtomicBool)>;

#[derive(Clone, Default)]
pub struct Faults {
    standing: Arc<watch::Sender<Standing>>,
    members: Arc<Mutex<Vec<Members>>>,
}

impl Faults {
    pub fn declare(&self, members: Members) {
        self.members.lock().expect("no holder panics").push(members);
    }

    pub fn add(&self, affliction: PodFaultRule) {
        self.standing.send_modify(|standing| standing.push((affliction, false.into())));
    }

    /// How many of the namespace's faults have had no effect.
    pub fn idle(&self, namespace: &str) -> usize {
        self.standing
            .borrow()
            .iter()
            .filter(|(it, struck)| it.namespace == namespace && !struck.load(Ordering::Relaxed))
            .count()
    }

    pub fn cure(&self, namespace: &str) {
        self.standing.send_modify(|standing| standing.retain(|(it, _)| it.namespace != namespace));
    }

    pub fn changes(&self) -> watch::Receiver<Standing> {
        self.standing.subscribe()
    }
}

fn means(pods: &Pods, pod: &Pod) -> bool {
    match pods {
        Pods::Named(names) => names.contains(&pod.name_any()),
        Pods::These(uids) => pod.uid().is_some_and(|uid| uids.contains(&uid)),
        Pods::Others { names, selectors } => {
            let helper = pod.owner_references().iter().any(|owner| owner.kind == "Job");
            !helper
                && !names.contains(&pod.name_any())
                && selectors.iter().any(|selector| selector.matches(pod.labels()))
        }
        Pods::Called(text) => pod.name_any().contains(text),
        Pods::Abandoned => true,
        Pods::Marked(text) => serde_json::to_string(&(&pod.metadata, &pod.spec)).is_ok_and(|json| json.contains(text)),
    }
}

/// Whether the pod is there to finish a task. Its restart policy cannot tell, since members too may have `Never`.
fn is_task(pod: &Pod, declared: &[Members]) -> bool {
    let mut containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let serves = containers.any(|it| it.ports.is_some() || it.readiness_probe.is_some() || it.liveness_probe.is_some());
    let mut members = declared.iter().filter(|it| pod.metadata.namespace.as_ref() == Some(&it.namespace)).peekable();
    let is_stranger = members.peek().is_some() && !members.any(|it| means(&it.pods, pod));
    pod.owner_references().iter().any(|owner| owner.kind == "Job") || (is_stranger && !serves)
}

impl Tenant {
    pub fn is_task(&self) -> bool {
        is_task(&self.pod(), &self.node.faults.members.lock().expect("no holder panics"))
    }

    /// Whether the pod has one of these ailments now. Whoever asks acts on it, so the fault counts as having struck.
    pub fn has(&self, ailments: &[PodFault]) -> bool {
        let standing = self.node.faults.standing.borrow();
        let ours = standing.iter().filter(|(it, _)| it.namespace == self.namespace && ailments.contains(&it.fault));
        ours.filter(|(it, _)| means(&it.pods, &self.pod()))
            .inspect(|(_, struck)| struck.store(true, Ordering::Relaxed))
            .count()
            > 0
    }

    pub fn is_abandoned(&self) -> bool {
        self.node
            .faults
            .standing
            .borrow()
            .iter()
            .any(|(it, _)| it.namespace == self.namespace && matches!(it.pods, Pods::Abandoned))
    }

    /// Resolves when the pod has one of these ailments, or, with `wanted` false, none.
    pub async fn until_it_has(&self, ailments: &[PodFault], wanted: bool) {
        let (mut changes, mut object) = (self.node.faults.changes(), self.object.clone());
        while self.has(ailments) != wanted {
            // An edit in place can bring a broken template, or take it away.
            tokio::select! {
                _ = changes.changed() => {}
                Ok(()) = object.changed() => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::{Value, json};

    use super::super::object;
    use super::*;

    #[rstest]
    #[case::member(json!({"metadata": {"name": "db-1"}}), false)]
    #[case::one_off(json!({}), true)]
    #[case::server(json!({"spec": {"containers": [{"name": "main", "ports": [{"containerPort": 80}]}]}}), false)]
    #[case::nothing_declared(json!({"metadata": {"namespace": "other"}}), false)]
    #[case::job(json!({"metadata": {"name": "db-init", "ownerReferences": [{"kind": "Job"}]}}), true)]
    fn only_jobs_and_silent_strangers_are_tasks(#[case] more: Value, #[case] expected: bool) {
        let mut pod = json!({"metadata": {"name": "backup", "namespace": "case"}});
        json_patch::merge(&mut pod, &more);
        let declared = [Members { namespace: "case".into(), pods: Pods::Called("db-".into()) }];
        assert_eq!(is_task(&object(pod), &declared), expected);
    }
}
