//! Provisions claims as folders, expands them and reclaims them. Binding is left to Kubernetes.

use std::collections::HashSet;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::StorageClass;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::ResourceExt;
use kube::api::{Api, DeleteParams, Patch, PatchParams, PostParams};
use kube::runtime::watcher::Event;
use serde_json::json;

use crate::node::api::{events, object, retry};
use crate::node::disk;
use crate::node::state::Node;

const PROVISIONER: &str = "shakedown/folder";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
/// The binder's request for a volume, in the spelling that every version writes.
const WANTED_FROM: &str = "volume.beta.kubernetes.io/storage-provisioner";

/// Waits for the binder's request, as any provisioner does. A volume that came sooner would race with that write.
pub async fn provision(node: &Node) {
    let mut served = HashSet::new();
    let wanted = events::<PersistentVolumeClaim>(&node.client, "").filter_map(|event| {
        std::future::ready(match event {
            Event::Apply(claim) | Event::InitApply(claim) => {
                let ours = claim.annotations().get(WANTED_FROM).is_some_and(|name| name == PROVISIONER);
                let unbound = claim.spec.as_ref().is_some_and(|spec| spec.volume_name.is_none());
                (ours && if unbound { served.insert(claim.uid()) } else { growth(&claim).is_some() }).then_some(claim)
            }
            Event::Delete(claim) => {
                served.remove(&claim.uid());
                None
            }
            Event::Init | Event::InitDone => None,
        })
    });
    let serve = async |claim: PersistentVolumeClaim| {
        let served = match growth(&claim) {
            Some((volume, size)) => expand(node, &claim, volume, size).await,
            None => create_volume(node, &claim).await,
        };
        if let Err(error) = served {
            tracing::warn!("provisioning {}: {error}", claim.name_any());
        }
    };
    wanted.for_each_concurrent(None, serve).await;
}

/// The volume of a bound claim that asks for another size than it has, and that size.
fn growth(claim: &PersistentVolumeClaim) -> Option<(&str, &Quantity)> {
    let spec = claim.spec.as_ref()?;
    let wanted = spec.resources.as_ref()?.requests.as_ref()?.get("storage")?;
    let has = claim.status.as_ref()?.capacity.as_ref()?.get("storage")?;
    (wanted != has).then_some((spec.volume_name.as_deref()?, wanted))
}

/// A folder has no size, so only the objects change.
async fn expand(node: &Node, claim: &PersistentVolumeClaim, volume: &str, size: &Quantity) -> kube::Result<()> {
    let (capacity, params, name) = (json!({"capacity": {"storage": size}}), PatchParams::default(), claim.name_any());
    let (volumes, patch) = (Api::<PersistentVolume>::all(node.client.clone()), Patch::Merge(json!({"spec": capacity})));
    retry(|| volumes.patch(volume, &params, &patch)).await?;
    let claims = Api::<PersistentVolumeClaim>::namespaced(node.client.clone(), &claim.namespace().unwrap_or_default());
    let patch = Patch::Merge(json!({"metadata": {"uid": claim.uid()}, "status": capacity}));
    retry(|| claims.patch_status(&name, &params, &patch)).await.map(drop)
}

async fn create_volume(node: &Node, claim: &PersistentVolumeClaim) -> kube::Result<()> {
    let name = format!("pvc-{}", claim.uid().unwrap_or_default());
    let spec = json!(claim.spec);
    let classes = Api::<StorageClass>::all(node.client.clone());
    let class = retry(|| classes.get(spec["storageClassName"].as_str().unwrap_or_default())).await?;
    let volume: PersistentVolume = object(json!({
        "metadata": {"name": name, "annotations": {PROVISIONED_BY: PROVISIONER}},
        "spec": {
            "hostPath": {"path": node.volume_folder(&name), "type": "DirectoryOrCreate"},
            "capacity": {"storage": spec["resources"]["requests"]["storage"]},
            "accessModes": spec["accessModes"],
            "volumeMode": spec["volumeMode"],
            "storageClassName": spec["storageClassName"],
            "persistentVolumeReclaimPolicy": class.reclaim_policy,
            "claimRef": {
                "apiVersion": "v1", "kind": "PersistentVolumeClaim",
                "namespace": claim.namespace(), "name": claim.name_any(), "uid": claim.uid(),
            },
        },
    }));
    let (volumes, post) = (Api::all(node.client.clone()), PostParams::default());
    retry(|| volumes.create(&post, &volume)).await.map(drop)
}

/// Deletes released volumes whose policy says so, with their data.
pub async fn reclaim(node: &Node) {
    let (volumes, delete) = (Api::<PersistentVolume>::all(node.client.clone()), DeleteParams::default());
    let mut events = events::<PersistentVolume>(&node.client, "");
    while let Some(event) = events.next().await {
        let (Event::Apply(volume) | Event::InitApply(volume)) = event else { continue };
        let ours = volume.annotations().get(PROVISIONED_BY).is_some_and(|name| name == PROVISIONER);
        let phase = volume.status.as_ref().and_then(|status| status.phase.as_deref());
        let policy = volume.spec.as_ref().and_then(|spec| spec.persistent_volume_reclaim_policy.as_deref());
        if ours && (phase, policy) == (Some("Released"), Some("Delete")) {
            let name = volume.name_any();
            if let Err(error) = disk::remove(&node.volume_folder(&name)) {
                tracing::warn!("removing the data of {name}: {error}");
            }
            if volume.metadata.deletion_timestamp.is_none() {
                let _ = retry(|| volumes.delete(&name, &delete)).await;
            }
        }
    }
}

/// kind's default class has this name too, so one sample resource suits both.
pub async fn create_class(node: &Node) -> kube::Result<()> {
    let class: StorageClass = object(json!({
        "metadata": {"name": "standard", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": PROVISIONER,
        "reclaimPolicy": "Delete",
        "allowVolumeExpansion": true,
        "volumeBindingMode": "Immediate",
    }));
    let (classes, post) = (Api::all(node.client.clone()), PostParams::default());
    retry(|| classes.create(&post, &class)).await.map(drop)
}
