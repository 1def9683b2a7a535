//! Makes one child as it should be, with the Ensemble's owner reference, labels and annotations.

use std::sync::Arc;

use kube::api::DynamicObject;
use kube::{Resource, ResourceExt};
use serde_json::{Map, Value, json};

use super::{Object, Observed, Write};
use crate::object::{ENSEMBLE, Kind, is_terminating, owner};
use crate::settings::Defect;

/// With `labels` or `annotations` after it, the annotation that lists the keys which came from the Ensemble.
const INHERITED: &str = "second.shakedown.test/inherited-";

pub struct Child {
    pub kind: Kind,
    pub name: String,
    /// The fields that are set only at creation.
    pub initial: Value,
    /// The fields that are put right whenever they differ.
    pub kept: Value,
}

impl Observed<'_> {
    /// Whether something else controls the object, such as an earlier Ensemble of this name.
    pub(super) fn is_foreign(&self, object: &DynamicObject) -> bool {
        owner(object).is_some_and(|uid| self.ensemble.metadata.uid.as_deref() != Some(uid))
    }

    pub(super) fn ensure(&self, child: Child, existing: Option<&Object>) -> Option<Write> {
        let Child { kind, name, mut initial, kept } = child;
        let mut wanted = json!({"metadata": self.metadata(kind)});
        json_patch::merge(&mut wanted, &kept);
        let Some(existing) = existing else {
            json_patch::merge(&mut initial, &wanted);
            json_patch::merge(&mut initial, &json!(DynamicObject::new(&name, &kind.resource())));
            return Some(Write::Create(kind, Arc::new(serde_json::from_value(initial).expect("a child is an object"))));
        };
        let insists = self.settings.defect == Defect::WritesNoChange && kind == Kind::Role;
        if is_terminating(existing) || self.is_foreign(existing) || (has(&json!(existing), &wanted) && !insists) {
            return None;
        }
        let keeps_annotations = self.settings.defect == Defect::KeepsAnnotations;
        for field in ["labels", "annotations"].into_iter().filter(|field| *field == "labels" || !keeps_annotations) {
            let inherited = existing.annotations().get(&format!("{INHERITED}{field}"));
            let entries = wanted["metadata"][field].as_object_mut()?;
            for key in inherited.into_iter().flat_map(|keys| keys.split_whitespace()) {
                entries.entry(key).or_insert(Value::Null);
            }
        }
        wanted["metadata"]["resourceVersion"] = json!(existing.resource_version());
        Some(Write::Patch(kind, name, wanted))
    }

    fn metadata(&self, kind: Kind) -> Value {
        let mut metadata = json!({"labels": {ENSEMBLE: self.ensemble.name_any()}});
        let mut annotations = self.ensemble.annotations().clone();
        if kind == Kind::Service && self.settings.defect != Defect::IgnoresServiceAnnotations {
            annotations.extend(self.ensemble.spec.service_annotations.clone().unwrap_or_default());
        }
        for (field, entries) in [("labels", self.ensemble.labels()), ("annotations", &annotations)] {
            let private =
                |key: &str| ["kubectl.kubernetes.io/", "second.shakedown.test/"].iter().any(|it| key.starts_with(it));
            let public = entries.iter().filter(|(key, _)| !private(key));
            let entries: Map<_, _> = public.map(|(key, value)| (key.clone(), json!(value))).collect();
            let keys = Vec::from_iter(entries.keys().map(String::as_str)).join(" ");
            json_patch::merge(&mut metadata, &json!({field: entries}));
            metadata["annotations"][format!("{INHERITED}{field}")] = keys.into();
        }
        let leaks = matches!(
            (self.settings.defect, kind),
            (Defect::LeaksSecret, Kind::Secret) | (Defect::LeaksBudget, Kind::Budget) | (Defect::LeaksRole, Kind::Role)
        );
        if !leaks {
            metadata["ownerReferences"] = json!([self.ensemble.controller_owner_ref(&())]);
            metadata["ownerReferences"][0]["blockOwnerDeletion"] = true.into();
        }
        metadata
    }
}

/// Whether `actual` has all that is `wanted`. It may have more, such as defaults.
fn has(actual: &Value, wanted: &Value) -> bool {
    match (actual, wanted) {
        (_, Value::Object(fields)) => fields.iter().all(|(key, value)| has(&actual[key], value)),
        (Value::Array(actual), Value::Array(items)) => items.iter().all(|item| actual.iter().any(|it| has(it, item))),
        _ => actual == wanted,
    }
}
