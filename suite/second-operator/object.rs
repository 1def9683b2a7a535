//! The objects that the operator makes, and what it reads from them.

use k8s_openapi::api::{apps, core, policy, rbac};
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject};

/// The label that names an object's Ensemble.
pub const ENSEMBLE: &str = "second.shakedown.test/ensemble";
/// The label with a member's number, where its name does not end with that.
pub const MEMBER: &str = "second.shakedown.test/member";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Service,
    Secret,
    Budget,
    Role,
    StatefulSet,
    Pod,
    Claim,
}

impl Kind {
    /// An Ensemble has one of each, under its own name.
    pub const SHARED: [Self; 4] = [Self::Service, Self::Secret, Self::Budget, Self::Role];

    pub fn resource(self) -> ApiResource {
        match self {
            Self::Service => ApiResource::erase::<core::v1::Service>(&()),
            Self::Secret => ApiResource::erase::<core::v1::Secret>(&()),
            Self::Budget => ApiResource::erase::<policy::v1::PodDisruptionBudget>(&()),
            Self::Role => ApiResource::erase::<rbac::v1::Role>(&()),
            Self::StatefulSet => ApiResource::erase::<apps::v1::StatefulSet>(&()),
            Self::Pod => ApiResource::erase::<core::v1::Pod>(&()),
            Self::Claim => ApiResource::erase::<core::v1::PersistentVolumeClaim>(&()),
        }
    }
}

pub fn is_terminating(object: &DynamicObject) -> bool {
    object.metadata.deletion_timestamp.is_some()
}

/// The UID of its controlling owner.
pub fn owner(object: &DynamicObject) -> Option<&str> {
    object.owner_references().iter().find(|owner| owner.controller == Some(true)).map(|owner| owner.uid.as_str())
}

/// Whether Kubernetes' controller has seen its latest spec.
pub fn is_observed(object: &DynamicObject) -> bool {
    !is_terminating(object) && object.data["status"]["observedGeneration"].as_i64() == object.metadata.generation
}

/// The serial or ordinal of the member that it is part of.
pub fn number(object: &DynamicObject) -> Option<usize> {
    let suffix = || object.metadata.name.as_deref()?.rsplit('-').next();
    object.labels().get(MEMBER).map(String::as_str).or_else(suffix)?.parse().ok()
}

/// The image of a pod, or of a StatefulSet's template.
pub fn image(object: &DynamicObject) -> &str {
    let spec = &object.data["spec"];
    spec.get("template").map_or(spec, |template| &template["spec"])["containers"][0]["image"]
        .as_str()
        .unwrap_or_default()
}

/// Whether a pod is ready, and runs the image of its spec.
pub fn is_serving(pod: &DynamicObject) -> bool {
    let status = &pod.data["status"];
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    !is_terminating(pod)
        && status["containerStatuses"][0]["image"] == image(pod)
        && conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

/// The size of a quantity such as `64Mi`, with a binary suffix or none.
pub fn bytes(quantity: &str) -> Option<u64> {
    let mut units = ["Ki", "Mi", "Gi", "Ti", "Pi"].into_iter().zip(1..);
    let (digits, power) =
        units.find_map(|(unit, power)| Some((quantity.strip_suffix(unit)?, power))).unwrap_or((quantity, 0));
    digits.parse::<u64>().ok()?.checked_mul(1 << (10 * power))
}
