//! Edits that are likely to change the pod template and nothing else.

use serde_json::{Value, json};

use super::draft::{Annotated, Basis};
use super::fields::{Field, mentions, words};

const REVISION: &str = "${{ revision }}";
/// Parts of a spec that are not about the members' pods.
const ELSEWHERE: &str = "service ingress route monitor monitoring exporter metric backup restore sidecar init job \
    volume storage persistence pvc claim secret account budget pdb tls bootstrap";

/// Merge patches, the likeliest first.
pub fn candidates(spec: &[Field<'_>]) -> Vec<Annotated<Value>> {
    let mut found: Vec<_> = spec.iter().filter_map(|field| Some((field, edit(field)?))).collect();
    found.sort_by_key(|(field, (rank, _))| rank + field.absent_parents);
    let annotated = |(field, (_, value)): (&Field<'_>, (usize, Value))| {
        Some(Annotated::new(field.patch(value)?, Basis::guess("it should replace the pods, and do nothing else")))
    };
    found.into_iter().filter_map(annotated).collect()
}

/// How unlikely the field is to start a rollout, and what to put there.
fn edit(field: &Field<'_>) -> Option<(usize, Value)> {
    let all = [field.context(), words(field.key())].concat();
    if mentions(&all, ELSEWHERE) {
        return None;
    }
    let (own, of_pods) = (words(field.key()), mentions(&all, "pod template"));
    let is_map = field.schema["additionalProperties"]["type"] == "string" || field.effective().is_object();
    let entry = &field.schema["items"]["properties"];
    let is_list =
        (entry.get("name").is_some() && entry.get("value").is_some()) || field.effective()[0].get("value").is_some();
    match () {
        () if mentions(&own, "env environment") && is_list => {
            // A merge patch replaces a list, so the sample's entries must be in it.
            let mut list = field.value.and_then(Value::as_array).cloned().unwrap_or_default();
            list.push(json!({"name": "SHAKEDOWN_REVISION", "value": REVISION}));
            Some((0, list.into()))
        }
        () if !is_map => None,
        () if mentions(&own, "env environment") => Some((0, json!({"SHAKEDOWN_REVISION": REVISION}))),
        () if mentions(&own, "annotation") => {
            Some((if of_pods { 0 } else { 5 }, json!({"shakedown/revision": REVISION})))
        }
        // An operator may put labels into a selector, which cannot change.
        () if mentions(&own, "label") && of_pods && !mentions(&all, "match selector") => {
            Some((6, json!({"shakedown/revision": REVISION})))
        }
        () => None,
    }
}

#[cfg(test)]
mod tests {
    use super::super::fields;
    use super::*;

    #[test]
    fn the_samples_variables_are_kept_and_a_services_annotations_are_no_template() {
        let map = json!({"additionalProperties": {"type": "string"}});
        let version = fields::with_properties(json!({
            "annotations": map,
            "service": {"properties": {"annotations": map}},
            "pod": {"properties": {"annotations": map}},
        }));
        let sample = json!({"spec": {"env": [{"name": "A", "value": "1"}]}});
        let patches: Vec<_> = candidates(&fields::of(&version, &sample)).into_iter().map(|it| it.value).collect();
        let mark = json!({"shakedown/revision": REVISION});
        assert_eq!(
            patches,
            [
                json!({"spec": {"env": [{"name": "A", "value": "1"}, {"name": "SHAKEDOWN_REVISION", "value": REVISION}]}}),
                json!({"spec": {"pod": {"annotations": mark}}}),
                json!({"spec": {"annotations": mark}}),
            ]
        );
    }
}
