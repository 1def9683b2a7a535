//! Applying objects without touching anybody else's.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta, Patch, PatchParams};
use kube::discovery::{Scope, pinned_kind};
use kube::{Api, Client};
use parking_lot::Mutex;
use serde_json::Value;

use super::error::{self, Error};
use super::wait::{Attempt, until};
use crate::problem::Problem;

/// The label on everything that we apply. Its value is the run's id.
pub const RUN_LABEL: &str = "shakedown/run";

/// How long an earlier object of the same name may take to go.
const PREDECESSOR_TIMEOUT: Duration = Duration::from_secs(120);

/// One object in a cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub resource: ApiResource,
    pub namespace: Option<String>,
    pub name: String,
    /// Set if we made the object. Only then do we ever delete it.
    pub uid: Option<String>,
}

impl Reference {
    pub fn api(&self, client: &Client) -> Api<DynamicObject> {
        match &self.namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &self.resource),
            None => Api::all_with(client.clone(), &self.resource),
        }
    }

    /// The metadata of whatever has this name now.
    pub async fn current(&self, client: &Client) -> Result<Option<ObjectMeta>, Error> {
        let found = self.api(client).get_metadata_opt(&self.name).await.map_err(Error::api(format!("read {self}")))?;
        Ok(found.map(|object| object.metadata))
    }

    pub fn is_namespace(&self) -> bool {
        self.resource.group.is_empty() && self.resource.kind == "Namespace"
    }
}

/// Sends a list as a JSON patch, and all else as a merge patch. The outer error is ours; the inner one is the API server's.
pub async fn patch(api: &Api<DynamicObject>, name: &str, body: &Value) -> Result<kube::Result<()>, Problem> {
    patch_part(api, name, None, body).await
}

/// The same, for a subresource if one is named.
pub async fn patch_part(
    api: &Api<DynamicObject>,
    name: &str,
    subresource: Option<&str>,
    body: &Value,
) -> Result<kube::Result<()>, Problem> {
    let patch = match body {
        Value::Array(_) => Patch::Json(serde_json::from_value(body.clone()).map_err(Problem::new)?),
        _ => Patch::Merge(body),
    };
    // Otherwise a misspelt field would be dropped, and the operator blamed for ignoring it.
    let parameters = PatchParams::default().validation_strict();
    Ok(match subresource {
        Some(subresource) => api.patch_subresource(subresource, name, &parameters, &patch).await.map(drop),
        None => api.patch(name, &parameters, &patch).await.map(drop),
    })
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.resource.kind, self.name),
            None => write!(f, "{} {}", self.resource.kind, self.name),
        }
    }
}

/// One run's objects in one cluster.
pub struct Objects {
    pub client: Client,
    /// The run's id, which is the value of [`RUN_LABEL`].
    pub run: String,
    /// The whole cluster is ours, and goes with the run.
    pub throwaway: bool,
    /// What we have made and not yet seen go, oldest first.
    pub(super) made: Mutex<Vec<Reference>>,
    kinds: Mutex<HashMap<GroupVersionKind, (ApiResource, Scope)>>,
}

impl Objects {
    pub(super) fn new(client: Client, run: &str, throwaway: bool) -> Self {
        Self { client, run: run.to_owned(), throwaway, made: Mutex::default(), kinds: Mutex::default() }
    }

    pub fn made_namespace(&self, name: &str) -> bool {
        self.made.lock().iter().any(|made| made.is_namespace() && made.name == name)
    }

    /// How the cluster serves a kind, if it does.
    pub async fn discover(&self, api_version: &str, kind: &str) -> Result<Option<(ApiResource, Scope)>, Error> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let key = GroupVersionKind::gvk(group, version, kind);
        let kinds = || self.kinds.lock();
        if let Some(known) = kinds().get(&key) {
            return Ok(Some(known.clone()));
        }
        match pinned_kind(&self.client, &key).await {
            Ok((resource, capabilities)) => {
                Ok(Some(kinds().entry(key).or_insert((resource, capabilities.scope)).clone()))
            }
            Err(kube::Error::Discovery(_)) => Ok(None),
            Err(cause) if error::code(&cause) == Some(404) => Ok(None),
            Err(cause) => Err(Error::api(format!("look up the kind {kind} of {api_version}"))(cause)),
        }
    }

    /// Where `object` goes: to `namespace`, unless it names its own or is cluster-scoped.
    pub async fn locate(&self, object: &Value, namespace: &str) -> Result<Reference, Error> {
        let [api_version, kind] = ["apiVersion", "kind"].map(|key| object[key].as_str().unwrap_or_default());
        let Some(name) = object["metadata"]["name"].as_str() else {
            return Err(Error::unusable(format!("a {kind} has no name"), "give it a `metadata.name`"));
        };
        let Some((resource, scope)) = self.discover(api_version, kind).await? else {
            return Err(Error::unusable(
                format!("the cluster serves no kind {kind} in {api_version}, which `{name}` needs"),
                "list its CRD under `operator.crds`, or correct `apiVersion` and `kind`",
            ));
        };
        let namespace = object["metadata"]["namespace"].as_str().filter(|own| !own.is_empty()).unwrap_or(namespace);
        let namespace = (scope == Scope::Namespaced).then(|| namespace.to_owned());
        Ok(Reference { resource, namespace, name: name.to_owned(), uid: None })
    }

    /// Applies `object` on the server, labelled as ours.
    ///
    /// # Errors
    ///
    /// If the API server rejects it, or if in a shared cluster something that is not ours has its name.
    pub async fn apply(&self, object: &Value, namespace: &str) -> Result<Reference, Error> {
        let mut target = self.locate(object, namespace).await?;
        let before = until(format!("the earlier {target} to go"), PREDECESSOR_TIMEOUT, || async {
            Ok::<_, Error>(match target.current(&self.client).await? {
                Some(found) if found.deletion_timestamp.is_some() && self.may_change(&target, &found) => {
                    Attempt::Waiting(format!("its finalizers are {:?}", found.finalizers.unwrap_or_default()))
                }
                found => Attempt::Done(found),
            })
        })
        .await?;
        if let Some(found) = before.as_ref().filter(|found| !self.may_change(&target, found)) {
            return Err(clash(&target, found));
        }

        let ours = before.as_ref().is_none_or(|found| run_of(found) == Some(&self.run));
        let mut body = object.clone();
        let labels = if ours { serde_json::json!({RUN_LABEL: self.run}) } else { serde_json::json!({}) };
        let metadata = serde_json::json!({"labels": labels, "namespace": target.namespace, "managedFields": null});
        json_patch::merge(&mut body, &serde_json::json!({"metadata": metadata}));
        // Unforced, the label makes the slower of two runs that create one object fail.
        let mut parameters = PatchParams::apply(&format!("shakedown-{}", self.run)).validation_strict();
        parameters.force = before.is_some();
        let applied = target.api(&self.client).patch(&target.name, &parameters, &Patch::Apply(&body)).await;
        let applied = applied.map_err(|cause| rejection(&target, cause))?;
        if ours {
            target.uid = applied.metadata.uid;
            let mut made = self.made.lock();
            if !made.contains(&target) {
                made.push(target.clone());
            }
        }
        Ok(target)
    }

    fn may_change(&self, target: &Reference, found: &ObjectMeta) -> bool {
        self.throwaway
            || run_of(found) == Some(&self.run)
            || target.namespace.as_ref().is_some_and(|namespace| self.made_namespace(namespace))
    }
}

pub(super) fn run_of(metadata: &ObjectMeta) -> Option<&String> {
    metadata.labels.as_ref()?.get(RUN_LABEL)
}

fn clash(target: &Reference, found: &ObjectMeta) -> Error {
    match run_of(found) {
        Some(run) => Error::unusable(
            format!("{target} belongs to another run of Shakedown, {run}"),
            format!("wait for that run; if it is over, delete what has the label {RUN_LABEL}={run}"),
        ),
        None => Error::unusable(
            format!("{target} already exists, and Shakedown did not create it"),
            "use `operator.installed` for an operator that is already there, or rename ours, or use another cluster",
        ),
    }
}

pub(super) fn rejection(target: &Reference, cause: kube::Error) -> Error {
    let reason = error::explain(&cause);
    let cure = match error::code(&cause) {
        Some(403) if reason.contains(" cannot ") => "use a context that is allowed to create it",
        Some(404) if target.namespace.is_some() => "add its Namespace to the manifests, or drop `metadata.namespace`",
        Some(400 | 403 | 413 | 422) => "correct the manifest",
        // That is how server-side apply reports an unknown field or a wrong type.
        Some(500) if reason.contains("typed patch object") => "correct the manifest",
        _ => return Error::api(format!("apply {target}"))(cause),
    };
    Error::rejected(target, &reason, cure)
}
