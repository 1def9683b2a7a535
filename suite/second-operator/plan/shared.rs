//! The children that all members share: a Service, a password, a disruption budget, and a Role for clients.

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::ResourceExt;
use serde_json::json;

use super::child::Child;
use super::{Observed, Write};
use crate::object::{ENSEMBLE, Kind};
use crate::settings::Defect;

pub fn plan(observed: &Observed, size: usize) -> Vec<Write> {
    let name = observed.ensemble.name_any();
    let random = || std::iter::repeat_with(fastrand::alphanumeric).take(24).collect::<String>();
    let write = |kind: Kind| {
        let existing = observed.named(kind, &name);
        let (initial, mut kept) = match kind {
            Kind::Service => (json!({"spec": {"clusterIP": "None"}}), json!({"spec": {"selector": {ENSEMBLE: name}}})),
            Kind::Secret => (json!({"data": {"password": BASE64_STANDARD.encode(random())}}), json!({})),
            Kind::Budget => {
                let selector = json!({"matchLabels": {ENSEMBLE: name}});
                (json!({}), json!({"spec": {"selector": selector, "minAvailable": size.saturating_sub(1)}}))
            }
            _ => {
                let rule =
                    json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": [name], "verbs": ["get"]});
                (json!({}), json!({"rules": [rule]}))
            }
        };
        match (observed.settings.defect, kind) {
            (Defect::RewritesSecret, Kind::Secret) => kept = initial.clone(),
            (Defect::RewritesBudget, Kind::Budget) | (Defect::RewritesRole, Kind::Role) => {
                kept["metadata"] = json!({"annotations": {"second.shakedown.test/pass": random()}});
            }
            (Defect::NeverRestoresSecret, Kind::Secret)
            | (Defect::NeverRestoresBudget, Kind::Budget)
            | (Defect::NeverRestoresRole, Kind::Role)
                if existing.is_none() && observed.ensemble.status.is_some() =>
            {
                return None;
            }
            _ => {}
        }
        observed.ensure(Child { kind, name: name.clone(), initial, kept }, existing)
    };
    Kind::SHARED.into_iter().filter_map(write).collect()
}
