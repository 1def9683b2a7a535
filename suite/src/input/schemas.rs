//! The fields that an expression's variables can have, from CRDs and from Kubernetes' own types.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::{ConfigMap, Event, PersistentVolumeClaim, Pod, Service};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

/// Kubernetes' types, and all that they refer to, by names such as `io.k8s.api.core.v1.Pod`.
static BUILT_IN: LazyLock<Map<String, Value>> = LazyLock::new(|| {
    let mut generator = SchemaGenerator::default();
    generator
        .subschema_for::<(Pod, PersistentVolumeClaim, Service, ConfigMap, Event, StatefulSet, Deployment, ReplicaSet)>(
        );
    generator.take_definitions(false)
});

/// For each variable, the schemas of which its value follows one. Any other variable may hold anything.
#[derive(Default)]
pub struct Schemas(BTreeMap<&'static str, Vec<Value>>);

fn reference<T: JsonSchema>() -> Value {
    json!({"$ref": T::schema_name()})
}

fn list_of<T: JsonSchema>() -> Value {
    json!({"items": reference::<T>()})
}

impl Schemas {
    /// `resource`, if it is of a built-in kind or one of `crds` has a schema for it.
    pub fn of_resource(api_version: &str, kind: &str, crds: &[Value]) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("core", api_version));
        let custom = || {
            let crd = crds.iter().find(|crd| crd["spec"]["group"] == group && crd["spec"]["names"]["kind"] == kind)?;
            // By default the older API keeps fields that its schema does not have.
            let prunes = crd["apiVersion"] == "apiextensions.k8s.io/v1" && crd["spec"]["preserveUnknownFields"] != true;
            let served = crd["spec"]["versions"].as_array()?.iter().find(|it| prunes && it["name"] == version)?;
            let mut schema = served["schema"]["openAPIV3Schema"].clone();
            let fields = schema.get_mut("properties")?.as_object_mut()?;
            let implied = [("apiVersion", json!({})), ("kind", json!({})), ("metadata", reference::<ObjectMeta>())];
            fields.extend(implied.map(|(name, schema)| (name.to_owned(), schema)));
            Some(schema)
        };
        let schema = custom().or_else(|| BUILT_IN.get(&format!("io.k8s.api.{group}.{version}.{kind}")).cloned());
        Self(schema.map(|schema| ("resource", vec![schema])).into_iter().collect())
    }

    /// These, and the other variables of an assertion.
    pub fn for_assertions<'a>(mut self, groups: impl Iterator<Item = &'a str>) -> Self {
        let sizes: Map<_, _> = groups.map(|group| (group.to_owned(), json!({}))).collect();
        self.0.extend([
            ("pods", vec![list_of::<Pod>()]),
            ("claims", vec![list_of::<PersistentVolumeClaim>()]),
            ("services", vec![list_of::<Service>()]),
            ("configMaps", vec![list_of::<ConfigMap>()]),
            ("workloads", vec![list_of::<StatefulSet>(), list_of::<Deployment>(), list_of::<ReplicaSet>()]),
            ("events", vec![list_of::<Event>()]),
        ]);
        let mut before: Map<_, _> =
            ["resource", "workloads", "children"].map(|it| (it.to_owned(), json!({}))).into_iter().collect();
        before.extend(
            self.0.iter().filter(|(_, any)| any.len() == 1).map(|(name, any)| (name.to_string(), any[0].clone())),
        );
        self.0.extend([("before", vec![json!({"properties": before})]), ("sizes", vec![json!({"properties": sizes})])]);
        self
    }

    pub(super) fn of(&self, variable: &str) -> Option<&[Value]> {
        self.0.get(variable).map(Vec::as_slice)
    }
}

/// The schema that this one refers to, or else itself.
pub(super) fn resolve(schema: &Value) -> &Value {
    let name = schema["$ref"].as_str().and_then(|reference| reference.rsplit('/').next());
    name.and_then(|name| BUILT_IN.get(name)).unwrap_or(schema)
}
