//! Compares a profile with the operator's CRDs, so that a mismatch is refused before any cluster starts.

use serde_json::Value;

use super::LoadedProfile;
use crate::input::{Error, nearest};

impl LoadedProfile {
    /// Refuses a sample of a kind or version that `crds` lack, and a size in a field that they would drop.
    pub fn check_against(&self, crds: &[Value]) -> Result<(), Error> {
        let served: Vec<(String, &Value)> = crds.iter().flat_map(versions).collect();
        let objects = self.objects(Self::ANY_NAMESPACE)?;
        let name =
            |object: &Value| ["apiVersion", "kind"].map(|key| object[key].as_str().unwrap_or_default()).join(" ");
        let schema =
            |object: &Value| served.iter().find(|(served, _)| *served == name(object)).map(|(_, schema)| *schema);
        // With no CRDs at all, the operator or the cluster brings its own.
        let built_in = !name(&objects[0]).contains('.');
        if !crds.is_empty() && !built_in && schema(&objects[0]).is_none() {
            let cure = format!(
                "correct the sample or `operator.crds`, which serve: {}",
                served.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ")
            );
            let error = Error::new(format!("no CRD of the profile serves `{}`", name(&objects[0]))).cure(cure);
            return Err(error.about("apiVersion").in_file(self.file_of(0)));
        }
        for (index, group) in self.spec.groups.iter().enumerate() {
            let mut schema = schema(&objects[self.holder(index, &objects)?]).unwrap_or(&Value::Null);
            for key in group.size.pointer().split('/').skip(1) {
                schema = match (schema["properties"].as_object(), schema.get("items")) {
                    (_, Some(items)) => items,
                    (Some(known), _)
                        if !known.contains_key(key) && schema["x-kubernetes-preserve-unknown-fields"] != true =>
                    {
                        let message = format!("the CRD has no `{key}` in `{}`", group.size);
                        return Err(self.refuse(&format!("groups/{index}/size"), message, nearest(key, known.keys())));
                    }
                    _ => &schema["properties"][key],
                };
            }
        }
        Ok(())
    }
}

/// Each `group/version Kind` that a CRD serves, with its schema.
fn versions(crd: &Value) -> Vec<(String, &Value)> {
    let spec = &crd["spec"];
    let listed = spec["versions"].as_array().into_iter().flatten().filter(|version| version["served"] != false);
    let listed = listed.map(|version| (&version["name"], &version["schema"]["openAPIV3Schema"]));
    let all = listed.chain(spec.get("version").map(|name| (name, &Value::Null)));
    all.filter_map(|(name, schema)| {
        Some((format!("{}/{} {}", spec["group"].as_str()?, name.as_str()?, spec["names"]["kind"].as_str()?), schema))
    })
    .collect()
}
