//! The active pod faults and the declared members, and what they mean for one pod.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::requests::{Cut, Members, PodFaultRule};
use crate::case::PodFault;

/// What a fault does to a pod. The code that runs pods asks for these with `PodWorker::has`.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    /// Its containers are reported as not ready.
    NotReady,
    /// Its main containers are killed, and exit whenever they are started.
    MainContainersExit,
    /// Its containers run on for a while before they are asked to stop.
    SlowStop,
    /// None of its containers runs.
    NodeLost,
    /// Its status is no longer reported.
    Silent,
}

fn effects(fault: PodFault) -> &'static [Effect] {
    match fault {
        PodFault::Unready => &[Effect::NotReady],
        PodFault::Crash => &[Effect::MainContainersExit],
        PodFault::StopSlowly => &[Effect::SlowStop],
        PodFault::Vanish => &[Effect::MainContainersExit, Effect::NodeLost, Effect::Silent],
    }
}

#[derive(Default)]
pub struct ActiveFaults {
    /// Each with whether it has fired.
    pods: Vec<(PodFaultRule, AtomicBool)>,
    cuts: Vec<Cut>,
}

#[derive(Clone, Default)]
pub struct Faults {
    active: Arc<watch::Sender<ActiveFaults>>,
    members: Arc<Mutex<Vec<Members>>>,
}

impl Faults {
    pub fn declare_members(&self, members: Members) {
        self.members.lock().push(members);
    }

    pub fn add(&self, rule: PodFaultRule) {
        self.active.send_modify(|active| active.pods.push((rule, false.into())));
    }

    pub fn cut(&self, cut: Cut) {
        self.active.send_modify(|active| active.cuts.push(cut));
    }

    pub fn cuts(&self) -> Vec<Cut> {
        self.active.borrow().cuts.clone()
    }

    /// Whether this Node neither hears from the API server nor reports to it.
    pub fn silences(&self, node: &str) -> bool {
        self.active.borrow().cuts.iter().any(|cut| cut.api_server && cut.node == node)
    }

    /// How many of the namespace's faults have had no effect.
    pub fn unfired(&self, namespace: &str) -> usize {
        self.active
            .borrow()
            .pods
            .iter()
            .filter(|(it, fired)| it.namespace == namespace && !fired.load(Ordering::Relaxed))
            .count()
    }

    pub fn clear(&self, namespace: &str) {
        self.active.send_modify(|active| {
            active.pods.retain(|(it, _)| it.namespace != namespace);
            active.cuts.clear();
        });
    }

    pub fn changes(&self) -> watch::Receiver<ActiveFaults> {
        self.active.subscribe()
    }

    /// Whether a fault has this effect on the pod now. The caller acts on the answer, so the fault counts as fired.
    pub fn affects(&self, pod: &Pod, effect: Effect) -> bool {
        let active = self.active.borrow();
        let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref());
        let mut cuts = active.cuts.iter().filter(|cut| cut.api_server && Some(&cut.node) == node);
        if cuts.any(|cut| effect == Effect::Silent || (cut.kills && effects(PodFault::Vanish).contains(&effect))) {
            return true;
        }
        let ours = active.pods.iter().filter(|(rule, _)| {
            pod.metadata.namespace.as_ref() == Some(&rule.namespace)
                && effects(rule.fault).contains(&effect)
                && rule.pods.matches(pod)
        });
        ours.inspect(|(_, fired)| fired.store(true, Ordering::Relaxed)).count() > 0
    }

    pub fn is_task(&self, pod: &Pod) -> bool {
        is_task(pod, &self.members.lock())
    }
}

/// Whether the pod is there to finish a task. Its restart policy cannot tell, since members too may have `Never`.
fn is_task(pod: &Pod, declared: &[Members]) -> bool {
    let mut containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let serves = containers.any(|it| it.ports.is_some() || it.readiness_probe.is_some() || it.liveness_probe.is_some());
    let mut members = declared.iter().filter(|it| pod.metadata.namespace.as_ref() == Some(&it.namespace)).peekable();
    let is_undeclared = members.peek().is_some() && !members.any(|it| it.pods.matches(pod));
    pod.owner_references().iter().any(|owner| owner.kind == "Job") || (is_undeclared && !serves)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::{Value, json};

    use super::*;
    use crate::node::PodMatcher;
    use crate::node::api::object;

    #[rstest]
    #[case::member(json!({"metadata": {"name": "db-1"}}), false)]
    #[case::one_off(json!({}), true)]
    #[case::server(json!({"spec": {"containers": [{"name": "main", "ports": [{"containerPort": 80}]}]}}), false)]
    #[case::nothing_declared(json!({"metadata": {"namespace": "other"}}), false)]
    #[case::job(json!({"metadata": {"name": "db-init", "ownerReferences": [{"kind": "Job"}]}}), true)]
    fn only_jobs_and_undeclared_pods_that_serve_nothing_are_tasks(#[case] more: Value, #[case] expected: bool) {
        let mut pod = json!({"metadata": {"name": "backup", "namespace": "case"}});
        json_patch::merge(&mut pod, &more);
        let declared = [Members { namespace: "case".into(), pods: PodMatcher::NameContains("db-".into()) }];
        assert_eq!(is_task(&object(pod), &declared), expected);
    }
}
