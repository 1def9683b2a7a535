//! What an installed CRD lacks of the profile's. The API server would drop or refuse what the operator writes there.

use serde_json::{Value, json};

const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
/// An object has these whatever its schema says.
const IMPLIED: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// The first served version, subresource or field of `wanted` that `installed` does not have.
pub fn first(wanted: &Value, installed: &Value) -> Option<String> {
    let (spec, theirs) = (&wanted["spec"], served(&installed["spec"]));
    served(spec).iter().find_map(|ours| {
        let name = ours["name"].as_str().unwrap_or_default();
        let Some(theirs) = theirs.iter().find(|version| version["name"] == name) else {
            return Some(format!("the served version {name}"));
        };
        // A CRD of apiextensions.k8s.io/v1beta1 may state these once for all versions.
        let subresources = ours.get("subresources").unwrap_or(&spec["subresources"]);
        let schema = &ours.get("schema").unwrap_or(&spec["validation"])["openAPIV3Schema"];
        let lacks = |key: &&str| subresources[*key].is_object() && !theirs["subresources"][*key].is_object();
        if let Some(subresource) = ["status", "scale"].into_iter().find(lacks) {
            return Some(format!("the subresource {subresource} of {name}"));
        }
        let prunes = installed["spec"]["preserveUnknownFields"] != true;
        let path = pruned(schema, &theirs["schema"]["openAPIV3Schema"], true).filter(|_| prunes)?;
        Some(format!("the field {} of {name}", path.trim_start_matches('.')))
    })
}

fn served(spec: &Value) -> Vec<Value> {
    match spec["versions"].as_array() {
        Some(versions) => versions.iter().filter(|version| version["served"] == true).cloned().collect(),
        None => vec![json!({"name": spec["version"]})],
    }
}

/// The path of a field that the schema `ours` keeps and `theirs` drops.
fn pruned(ours: &Value, theirs: &Value, is_root: bool) -> Option<String> {
    let (any_key, keeps_unknown) =
        (&theirs["additionalProperties"], theirs[KEEPS_UNKNOWN] == true || theirs["additionalProperties"] == true);
    let below = |step: &str, ours: &Value, theirs: &Value| match theirs.is_object() {
        true => pruned(ours, theirs, false).map(|rest| format!("{step}{rest}")),
        false => (!keeps_unknown).then(|| step.to_owned()),
    };
    let is_resource = is_root || theirs["x-kubernetes-embedded-resource"] == true;
    let fields = ours["properties"].as_object().into_iter().flatten();
    let mut fields = fields.filter(|(key, _)| !(is_resource && IMPLIED.contains(&key.as_str())));
    let named = fields
        .find_map(|(key, ours)| below(&format!(".{key}"), ours, theirs["properties"].get(key).unwrap_or(any_key)));
    let is_open = ours[KEEPS_UNKNOWN] == true || ours["additionalProperties"].is_object();
    named
        .or_else(|| ours.get("items").and_then(|items| below("[]", items, &theirs["items"])))
        .or_else(|| below(".*", &ours["additionalProperties"], any_key).filter(|_| is_open))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn crd(change: Value) -> Value {
        let spec = json!({"properties": {
            "size": {"type": "integer"},
            "pools": {"items": {"properties": {"name": {}}}},
            "labels": {"additionalProperties": {"type": "string"}},
            "config": {KEEPS_UNKNOWN: true},
        }});
        let schema = json!({"openAPIV3Schema": {"properties": {"metadata": {}, "spec": spec}}});
        let mut version = json!({"name": "v1", "served": true, "subresources": {"status": {}}, "schema": schema});
        json_patch::merge(&mut version, &change);
        json!({"spec": {"versions": [version, {"name": "v0", "served": false}]}})
    }

    fn in_spec(change: Value) -> Value {
        json!({"schema": {"openAPIV3Schema": {"properties": {"metadata": null, "spec": change}}}})
    }

    #[rstest]
    #[case::same(json!({}), None)]
    #[case::newer(in_spec(json!({"description": "a", "properties": {"more": {}}})), None)]
    #[case::keeps_all(in_spec(json!({"properties": null, KEEPS_UNKNOWN: true})), None)]
    #[case(json!({"served": false}), Some("the served version v1"))]
    #[case(json!({"subresources": null}), Some("the subresource status of v1"))]
    #[case(in_spec(json!({"properties": {"size": null}})), Some("the field spec.size of v1"))]
    #[case(in_spec(json!({"properties": {"pools": {"items": {"properties": null}}}})), Some("the field spec.pools[].name of v1"))]
    #[case(in_spec(json!({"properties": {"labels": {"additionalProperties": null}}})), Some("the field spec.labels.* of v1"))]
    #[case(in_spec(json!({"properties": {"config": {KEEPS_UNKNOWN: null}}})), Some("the field spec.config.* of v1"))]
    fn only_what_would_be_dropped_or_refused_is_a_gap(#[case] change: Value, #[case] gap: Option<&str>) {
        assert_eq!(first(&crd(json!({})), &crd(change)).as_deref(), gap);
    }
}
