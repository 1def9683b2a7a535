//! The faults that stand, and what they mean for one pod.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use tokio::sync::watch;

use super::pod::Tenant;
use crate::cluster::local::Ailment;
use crate::cluster::local::{Affliction, Pods};

/// Each affliction, and whether it has had an effect.
type Standing = Vec<(Affliction, AtomicBool)>;

#[derive(Clone, Default)]
pub struct Faults(Arc<watch::Sender<Standing>>);

impl Faults {
    pub fn add(&self, affliction: Affliction) {
        self.0.send_modify(|standing| standing.push((affliction, false.into())));
    }

    /// How many of the namespace's faults have had no effect.
    pub fn idle(&self, namespace: &str) -> usize {
        self.0
            .borrow()
            .iter()
            .filter(|(it, struck)| it.namespace == namespace && !struck.load(Ordering::Relaxed))
            .count()
    }

    pub fn cure(&self, namespace: &str) {
        self.0.send_modify(|standing| standing.retain(|(it, _)| it.namespace != namespace));
    }

    pub fn changes(&self) -> watch::Receiver<Standing> {
        self.0.subscribe()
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
        Pods::Marked(text) => serde_json::to_string(pod).is_ok_and(|json| json.contains(text)),
    }
}

impl Tenant {
    /// Whether the pod has one of these ailments now. Whoever asks acts on it, so the fault counts as having struck.
    pub fn has(&self, ailments: &[Ailment]) -> bool {
        let standing = self.node.faults.0.borrow();
        let ours = standing.iter().filter(|(it, _)| it.namespace == self.namespace && ailments.contains(&it.ailment));
        ours.filter(|(it, _)| means(&it.pods, &self.pod()))
            .inspect(|(_, struck)| struck.store(true, Ordering::Relaxed))
            .count()
            > 0
    }

    pub fn is_abandoned(&self) -> bool {
        self.node
            .faults
            .0
            .borrow()
            .iter()
            .any(|(it, _)| it.namespace == self.namespace && matches!(it.pods, Pods::Abandoned))
    }

    /// Resolves when the pod has one of these ailments, or, with `wanted` false, none.
    pub async fn until_it_has(&self, ailments: &[Ailment], wanted: bool) {
        let mut changes = self.node.faults.changes();
        while self.has(ailments) != wanted {
            let _ = changes.changed().await;
        }
    }
}
