//! From what exists to what is to be written. Nothing is remembered between passes.

mod bare;
mod child;
mod members;
mod sets;
mod shared;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value;

use crate::ensemble::{Condition, Ensemble, Status};
use crate::object::{Kind, is_terminating};
use crate::settings::{Defect, Habit, Settings};

/// For how long `deletes-idle-pod` leaves a ready Ensemble alone.
const IDLE: Duration = Duration::from_secs(2);

pub type Object = Arc<DynamicObject>;

/// An Ensemble, and the objects that bear its label.
pub struct Observed<'a> {
    pub settings: &'a Settings,
    pub ensemble: Arc<Ensemble>,
    pub objects: HashMap<Kind, Vec<Object>>,
    pub now: SystemTime,
}

pub enum Write {
    Create(Kind, Object),
    /// A strategic merge patch of the object of this name.
    Patch(Kind, String, Value),
    Delete(Kind, Object),
    /// Deletes a StatefulSet and leaves its pods.
    Orphan(Object),
    Evict(Object),
}

#[derive(Default)]
pub struct Plan {
    /// The status, if it is to change.
    pub status: Option<Status>,
    /// Writes of the Service, the Secret, the PodDisruptionBudget and the Role.
    pub shared: Vec<Write>,
    /// Writes of StatefulSets, pods and claims. Each may rely on those before it.
    pub members: Vec<Write>,
    /// The members are just as the spec wants them.
    pub settled: bool,
    /// The spec asks for a scale-down, which is not made.
    pub refuses: bool,
}

pub fn plan(observed: &Observed) -> Plan {
    let Observed { settings, ensemble, now, .. } = observed;
    if ensemble.metadata.deletion_timestamp.is_some() {
        return Plan::default();
    }
    if settings.defect == Defect::Panics {
        ensemble.spec.storage_class_name.as_ref().expect("every Ensemble has a storage class");
    }
    if settings.defect == Defect::NeedsServiceAnnotations {
        ensemble.spec.service_annotations.as_ref().expect("every example has annotations");
    }
    let present = observed.all(Kind::Claim).filter(|claim| !is_terminating(claim)).count();
    let refuses = matches!(settings.habit, Habit::RefusesScaleDown | Habit::RefusesAfterManyEvents)
        && ensemble.spec.members < present;
    let size = if refuses { present } else { ensemble.spec.members };

    let before = ensemble.status.clone().unwrap_or_default();
    let mut status = Status { observed_generation: ensemble.metadata.generation.unwrap_or_default(), ..before.clone() };
    let (mut members, settled) = match settings.mode.is_bare() {
        true => bare::plan(observed, size, &mut status.last_serial),
        false => sets::plan(observed, size),
    };
    let was_ready = before.ready().filter(|_| before.observed_generation == status.observed_generation);
    let ready_for =
        |ready: &Condition| now.duration_since(humantime::parse_rfc3339(&ready.last_transition_time).ok()?).ok();
    if settings.defect == Defect::DeletesIdlePod && settled && was_ready.and_then(ready_for) > Some(IDLE) {
        members.extend(observed.all(Kind::Pod).take(1).filter_map(|pod| Write::delete(Kind::Pod, pod)));
    }
    let (holds, reason) = match () {
        () if settings.defect == Defect::StaysReady && was_ready.is_some() => ("True", "Ready"),
        () if refuses || !settled => ("False", "Progressing"),
        () if ensemble.spec.stopped => ("False", "Stopped"),
        () => ("True", "Ready"),
    };
    let since = before.conditions.first().filter(|old| old.status == holds).map(|old| old.last_transition_time.clone());
    status.conditions = vec![Condition {
        r#type: "Ready".into(),
        status: holds.into(),
        reason: reason.into(),
        last_transition_time: since.unwrap_or_else(|| humantime::format_rfc3339_seconds(*now).to_string()),
    }];
    let status = (status != before).then_some(status);
    Plan { status, shared: shared::plan(observed, size), members, settled, refuses }
}

impl Observed<'_> {
    fn all(&self, kind: Kind) -> impl Iterator<Item = &Object> {
        self.objects.get(&kind).into_iter().flatten()
    }

    fn named(&self, kind: Kind, name: &str) -> Option<&Object> {
        self.all(kind).find(|object| object.metadata.name.as_deref() == Some(name))
    }
}

impl Write {
    fn delete(kind: Kind, object: &Object) -> Option<Self> {
        (!is_terminating(object)).then(|| Self::Delete(kind, object.clone()))
    }
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Create(kind, object) => write!(f, "created {kind:?} {}", object.name_any()),
            Self::Patch(kind, name, _) => write!(f, "patched {kind:?} {name}"),
            Self::Delete(kind, object) => write!(f, "deleted {kind:?} {}", object.name_any()),
            Self::Orphan(set) => write!(f, "deleted StatefulSet {} without its pods", set.name_any()),
            Self::Evict(pod) => write!(f, "evicted Pod {}", pod.name_any()),
        }
    }
}
