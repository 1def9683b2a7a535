//! CRDs in a cluster that is already running, and that other runs may share.
//!
//! Each run that needs one of our CRDs marks it with a label, and the last to leave deletes it. Every change names the
//! version that it saw, so a run that arrives and a run that leaves cannot both win.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Api;
use kube::api::{DeleteParams, DynamicObject, ListParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::crd_gaps;
use super::error::{self, Error};
use super::objects::{Objects, RUN_LABEL, Reference, rejection, run_of};
use super::wait::{Attempt, until};

const USER_LABEL: &str = "shakedown/used-by-";
const DIGEST_ANNOTATION: &str = "shakedown/digest";
const TIMEOUT: Duration = Duration::from_secs(120);
/// How long the garbage collector gets for one canary. Its own retries back off, so a fresh one answers sooner.
const CANARY_LIFE: Duration = Duration::from_millis(400);

/// The namespace that exists for as long as a run does.
pub fn run_namespace(run: &str) -> String {
    format!("shakedown-{run}")
}

/// The `apiVersion` and `kind` under which `crd` stores its objects.
fn stored_kind(crd: &Value) -> (String, &str) {
    let spec = &crd["spec"];
    let versions = || spec["versions"].as_array().into_iter().flatten().filter(|version| version["served"] == true);
    let stored = versions().find(|version| version["storage"] == true).or_else(|| versions().next());
    let version = stored.map_or(&spec["version"], |version| &version["name"]);
    let [group, version, kind] =
        [&spec["group"], version, &spec["names"]["kind"]].map(|v| v.as_str().unwrap_or_default());
    (format!("{group}/{version}"), kind)
}

impl Objects {
    /// Makes the cluster serve `crds`. One that somebody else installed is never changed, and must lack nothing.
    pub(super) async fn install_crds(&self, crds: &[Value]) -> Result<(), Error> {
        futures::future::try_join_all(crds.iter().map(|crd| self.install_crd(crd))).await.map(drop)
    }

    /// Replaces the CRDs of a cluster that is all ours, as an upgrade of the operator does.
    pub async fn upgrade_crds(&self, crds: &[Value]) -> Result<(), Error> {
        for crd in crds.iter().filter(|_| self.throwaway) {
            let target = self.locate(crd, "").await?;
            if target.current(&self.client).await?.is_some() {
                let replace = json!([{"op": "replace", "path": "/spec", "value": crd["spec"]}]);
                let patched = super::patch(&target.api(&self.client), &target.name, &replace).await?;
                patched.map_err(|cause| rejection(&target, cause))?;
            } else {
                self.install_crd(crd).await?;
            }
        }
        Ok(())
    }

    async fn install_crd(&self, crd: &Value) -> Result<(), Error> {
        let target = self.locate(crd, "").await?;
        until(format!("{target} to be installed"), TIMEOUT, || self.join(crd, &target)).await?;
        until(format!("{target} to be served"), TIMEOUT, || async {
            let live = self.live(&target.name).await?.unwrap_or_default();
            let mut conditions = live["status"]["conditions"].as_array().into_iter().flatten();
            if let Some(refused) = conditions.find(|c| c["type"] == "NamesAccepted" && c["status"] == "False") {
                let reason = refused["message"].as_str().unwrap_or_default();
                return Err(Error::rejected(&target, reason, "correct its names"));
            }
            let (api_version, kind) = stored_kind(&live);
            let served = !kind.is_empty() && self.discover(&api_version, kind).await?.is_some();
            Ok(Attempt::done_if(served, "discovery does not list it"))
        })
        .await
    }

    async fn join(&self, crd: &Value, target: &Reference) -> Result<Attempt<()>, Error> {
        let digest = hex::encode(Sha256::digest(crd["spec"].to_string()));
        let user = format!("{USER_LABEL}{}", self.run);
        let mut marks = json!({"labels": {user: "true"}, "annotations": {DIGEST_ANNOTATION: digest}});
        let api = target.api(&self.client);
        let outcome = match target.current(&self.client).await? {
            Some(found) if found.deletion_timestamp.is_some() => {
                return Ok(Attempt::Waiting("an earlier one is still being deleted".to_owned()));
            }
            Some(found) if run_of(&found).is_none() => {
                let Some(live) = self.live(&target.name).await? else {
                    return Ok(Attempt::Waiting("it has just been deleted".to_owned()));
                };
                return match crd_gaps::first(crd, &live) {
                    None => Ok(Attempt::Done(())),
                    Some(gap) => Err(Error::unusable(
                        format!("the cluster already has {target}, but without {gap}, which the profile's has"),
                        "upgrade the cluster's CRD, or test the version of the operator that it belongs to, or use another cluster",
                    )),
                };
            }
            Some(found) => {
                let same = found.annotations.as_ref().and_then(|all| all.get(DIGEST_ANNOTATION)) == Some(&digest);
                if !same && let Some(run) = self.other_run(&found).await? {
                    return Err(Error::unusable(
                        format!("another run of Shakedown uses a different version of {target}"),
                        format!("wait for that run; if it is over, delete the namespace {}", run_namespace(&run)),
                    ));
                }
                marks["resourceVersion"] = json!(found.resource_version);
                let patch =
                    if same { json!({"metadata": marks}) } else { json!({"metadata": marks, "spec": crd["spec"]}) };
                api.patch(&target.name, &PatchParams::default(), &Patch::Merge(patch)).await
            }
            None => {
                let mut body = crd.clone();
                marks["labels"][RUN_LABEL] = json!(self.run);
                json_patch::merge(&mut body, &json!({"metadata": marks, "status": null}));
                let body: DynamicObject = serde_json::from_value(body).map_err(|cause| {
                    Error::unusable(format!("{target} is malformed: {cause}"), "correct its metadata")
                })?;
                api.create(&PostParams::default(), &body).await
            }
        };
        match outcome {
            Ok(_) => Ok(Attempt::Done(())),
            Err(cause) if matches!(error::code(&cause), Some(404 | 409)) => {
                Ok(Attempt::Waiting(error::explain(&cause)))
            }
            Err(cause) => Err(rejection(target, cause)),
        }
    }

    /// Returns once the garbage collector knows the kinds of `crds`. It looks for new kinds only every 30 s, and until
    /// then an operator would be blamed for children that stay. The proof is a canary whose owners do not exist.
    pub(super) async fn await_collector(&self, crds: &[Value]) -> Result<(), Error> {
        let mut owners = Vec::new();
        for (index, crd) in crds.iter().enumerate() {
            let live = self.live(crd["metadata"]["name"].as_str().unwrap_or_default()).await?.unwrap_or_default();
            let (api_version, kind) = stored_kind(&live);
            let (name, uid) = (run_namespace(&self.run), format!("{}-{index}", self.run));
            owners.push(json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": uid}));
        }
        if owners.is_empty() {
            return Ok(());
        }
        let metadata = json!({"generateName": "canary-", "labels": {RUN_LABEL: self.run}, "ownerReferences": owners});
        let canary: ConfigMap = serde_json::from_value(json!({"metadata": metadata})).expect("this is a ConfigMap");
        let api = Api::<ConfigMap>::namespaced(self.client.clone(), &run_namespace(&self.run));
        until("the garbage collector to learn of the CRDs", TIMEOUT, || async {
            let created =
                api.create(&PostParams::default(), &canary).await.map_err(Error::api("create a ConfigMap"))?;
            let name = created.metadata.name.unwrap_or_default();
            tokio::time::sleep(CANARY_LIFE).await;
            let alive =
                api.delete_opt(&name, &DeleteParams::default()).await.map_err(Error::api("delete a ConfigMap"))?;
            Ok(Attempt::done_if(alive.is_none(), "it leaves an object whose owners are gone"))
        })
        .await
    }

    /// Deletes those `crds` that are ours, unless another run needs them or somebody has made objects of their kind.
    pub(super) async fn leave_crds(&self, crds: &[Value]) -> Result<(), Error> {
        let mut outcome = Ok(());
        for name in crds.iter().filter_map(|crd| crd["metadata"]["name"].as_str()) {
            outcome = outcome.and(until(format!("the CRD {name} to be released"), TIMEOUT, || self.leave(name)).await);
        }
        outcome
    }

    async fn leave(&self, name: &str) -> Result<Attempt<()>, Error> {
        let Some(live) = self.live(name).await? else { return Ok(Attempt::Done(())) };
        let metadata: ObjectMeta = serde_json::from_value(live["metadata"].clone()).unwrap_or_default();
        let label = format!("{USER_LABEL}{}", self.run);
        if live["metadata"]["labels"][&label].is_null() {
            return Ok(Attempt::Done(()));
        }
        let api = Api::<CustomResourceDefinition>::all(self.client.clone());
        let outcome = if self.other_run(&metadata).await?.is_some() || self.foreign_instance(name).await?.is_some() {
            let patch = json!({"metadata": {"resourceVersion": metadata.resource_version, "labels": {label: null}}});
            api.patch_metadata(name, &PatchParams::default(), &Patch::Merge(patch)).await.map(drop)
        } else {
            let seen = Preconditions { uid: metadata.uid, resource_version: metadata.resource_version };
            api.delete(name, &DeleteParams::default().preconditions(seen)).await.map(drop)
        };
        match outcome {
            Err(cause) if matches!(error::code(&cause), Some(404 | 409)) => {
                Ok(Attempt::Waiting(error::explain(&cause)))
            }
            other => other.map(Attempt::Done).map_err(Error::api(format!("release the CRD {name}"))),
        }
    }

    /// An object that this run did not cause, of the kind that the CRD `name` defines.
    pub async fn foreign_instance(&self, name: &str) -> Result<Option<Reference>, Error> {
        let Some(crd) = self.live(name).await? else { return Ok(None) };
        let (api_version, kind) = stored_kind(&crd);
        let Some((resource, _)) = self.discover(&api_version, kind).await? else { return Ok(None) };
        let api = Api::<DynamicObject>::all_with(self.client.clone(), &resource);
        let not_ours = ListParams::default().labels(&format!("{RUN_LABEL}!={}", self.run));
        let found = api.list_metadata(&not_ours).await.map_err(Error::api(format!("list every {kind}")))?;
        let mut all = found.into_iter().map(|object| object.metadata);
        let foreign = all.find(|found| found.namespace.as_ref().is_none_or(|name| !self.made_namespace(name)));
        Ok(foreign.map(|found| Reference {
            resource,
            namespace: found.namespace,
            name: found.name.unwrap_or_default(),
            uid: None,
        }))
    }

    /// Another run that has marked the CRD and whose home still stands.
    async fn other_run(&self, crd: &ObjectMeta) -> Result<Option<String>, Error> {
        let labels = crd.labels.clone().unwrap_or_default();
        for run in labels.keys().filter_map(|label| label.strip_prefix(USER_LABEL)) {
            let run_namespace = Api::<Namespace>::all(self.client.clone()).get_metadata_opt(&run_namespace(run)).await;
            if run != self.run && run_namespace.map_err(Error::api("read a namespace"))?.is_some() {
                return Ok(Some(run.to_owned()));
            }
        }
        Ok(None)
    }

    /// The CRD as the cluster has it.
    async fn live(&self, name: &str) -> Result<Option<Value>, Error> {
        let resource = kube::api::ApiResource::erase::<CustomResourceDefinition>(&());
        let found = Api::<DynamicObject>::all_with(self.client.clone(), &resource).get_opt(name).await;
        Ok(found.map_err(Error::api(format!("read the CRD {name}")))?.map(|crd| json!(crd)))
    }
}
