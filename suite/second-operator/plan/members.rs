//! What members have in common in every mode: their pod, their claim, and the order of a rollout.

use kube::ResourceExt;
use serde_json::{Value, json};

use super::{Object, Observed, Write};
use crate::object::{Kind, bytes, is_observed, is_serving, is_terminating};
use crate::settings::{Defect, Mode};

pub const CONTAINER: &str = "member";
pub const VOLUME: &str = "data";

/// A member, as a rollout sees it.
pub struct Member {
    /// It is to be given the spec's image.
    pub outdated: bool,
    /// It serves, and is not about to restart.
    pub up: bool,
}

impl Observed<'_> {
    pub(super) fn pod_spec(&self, image: &str) -> Value {
        let password = json!({"secretKeyRef": {"name": self.ensemble.name_any(), "key": "password"}});
        json!({"containers": [{
            "name": CONTAINER,
            "image": image,
            "env": [{"name": "PASSWORD", "valueFrom": password}],
            "volumeMounts": [{"name": VOLUME, "mountPath": "/data"}],
        }]})
    }

    pub(super) fn claim_spec(&self) -> Value {
        let spec = &self.ensemble.spec;
        json!({
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": spec.storage_class_name,
            "resources": {"requests": {"storage": spec.storage}},
        })
    }

    /// Whether this quantity is less than the spec's storage. Volumes never shrink.
    pub(super) fn is_undersized(&self, quantity: &Value) -> bool {
        quantity.as_str().and_then(bytes) < bytes(&self.ensemble.spec.storage)
    }

    pub(super) fn has_grown(&self, claim: &Object) -> bool {
        !is_terminating(claim) && !self.is_undersized(&claim.data["status"]["capacity"]["storage"])
    }

    /// Only a bound claim can grow.
    pub(super) fn grow(&self, claim: &Object) -> Option<Write> {
        let due = self.is_undersized(&claim.data["spec"]["resources"]["requests"]["storage"])
            && claim.data["status"]["phase"] == "Bound"
            && !is_terminating(claim);
        let resources = json!({"requests": {"storage": self.ensemble.spec.storage}});
        let patch = json!({"metadata": {"uid": claim.uid()}, "spec": {"resources": resources}});
        due.then(|| Write::Patch(Kind::Claim, claim.name_any(), patch))
    }

    /// The positions of the members to update now. Those that are down cost nothing. One that is up is taken only
    /// when all are, and when nothing else is `under_way`.
    pub(super) fn next_to_update(&self, members: &[Member], under_way: bool) -> Vec<usize> {
        let mut outdated = (0..members.len()).filter(|&index| members[index].outdated);
        match () {
            () if !under_way && members.iter().all(|member| member.up) => Vec::from_iter(outdated.next_back()),
            () if self.settings.defect == Defect::NeverReverts => vec![],
            () => outdated.filter(|&index| !members[index].up).collect(),
        }
    }

    /// Gives a pod the spec's image, or makes way for one that has it.
    pub(super) fn update(&self, pod: &Object) -> Option<Write> {
        match self.settings.mode {
            Mode::InPlace if !is_terminating(pod) => {
                let spec = json!({"containers": [{"name": CONTAINER, "image": self.ensemble.spec.image}]});
                let patch = json!({"metadata": {"resourceVersion": pod.resource_version()}, "spec": spec});
                Some(Write::Patch(Kind::Pod, pod.name_any(), patch))
            }
            // The budget could keep a pod that is down for ever, so such a one is deleted.
            Mode::Eviction if is_serving(pod) => {
                let allows = |budget: &Object| is_observed(budget) && budget.data["status"]["disruptionsAllowed"] != 0;
                self.all(Kind::Budget).any(allows).then(|| Write::Evict(pod.clone()))
            }
            _ => Write::delete(Kind::Pod, pod),
        }
    }
}
