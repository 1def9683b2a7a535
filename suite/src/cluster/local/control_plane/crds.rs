//! Installs CRDs. The garbage collector learns of new kinds only every 30 s, so this comes before it starts.

use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, PostParams};
use kube::{Client, ResourceExt};
use serde_json::{Value, json};

use super::{Error, get, until};

const GROUP: &str = "apiextensions.k8s.io";

/// Returns when the CRD is established and discovery lists it.
pub async fn install(client: &Client, crd: &Value, minor: u32) -> Result<(), Error> {
    let name = crd["metadata"]["name"].as_str().unwrap_or_default();
    let refused = |cause: String| Error::Crd { name: name.to_owned(), cause };
    let api = |version| {
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, version, "CustomResourceDefinition"));
        Api::<DynamicObject>::all_with(client.clone(), &kind)
    };
    let version = crd["apiVersion"].as_str().and_then(|text| text.rsplit('/').next()).unwrap_or_default();
    if version == "v1beta1" && minor > 21 {
        return Err(refused(format!("{GROUP}/v1beta1 needs `--kubernetes-version 1.21`")));
    }
    let object = serde_json::from_value(crd.clone()).map_err(|error| refused(error.to_string()))?;
    api(version).create(&PostParams::default(), &object).await.map_err(|error| match error {
        kube::Error::Api(status) => refused(status.message),
        other => refused(other.to_string()),
    })?;

    let crds = api("v1");
    let established = until(async || {
        let mut crd = crds.get(name).await.ok()?;
        let conditions = crd.data["status"]["conditions"].as_array_mut()?;
        if let Some(clash) = conditions.iter().find(|it| it["type"] == "NamesAccepted" && it["status"] == "False") {
            return Some(Err(refused(clash["message"].as_str().unwrap_or_default().to_owned())));
        }
        // For the sake of its peers, an API server delays each create by 2 s while the CRD is under 5 s old.
        // This one has no peers.
        let established = conditions.iter_mut().find(|it| it["type"] == "Established" && it["status"] == "True")?;
        established["lastTransitionTime"] = json!("2000-01-01T00:00:00Z");
        crds.replace_status(&crd.name_any(), &PostParams::default(), &crd).await.ok().map(Ok)
    });
    let spec = established.await?.data["spec"].take();

    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (group, plural) = (text(&spec["group"]), text(&spec["names"]["plural"]));
    let served = spec["versions"].as_array().into_iter().flatten().filter(|version| version["served"] == true);
    for version in served.filter_map(|version| version["name"].as_str()) {
        until(async || discovered(client, &group, version, &plural, minor).await.filter(|&it| it)).await;
        // The first request fills the kind's cache. A watch that came before that would be told to retry in a second.
        let _ = get(client, &format!("/apis/{group}/{version}/{plural}?resourceVersion=0")).await;
    }
    Ok(())
}

/// Asks in the way that the controller manager of this version will.
async fn discovered(client: &Client, group: &str, version: &str, plural: &str, minor: u32) -> Option<bool> {
    if minor >= 30 {
        let groups = client.list_api_groups_aggregated().await.ok()?.items;
        let group = groups.iter().find(|it| it.metadata.as_ref().and_then(|it| it.name.as_deref()) == Some(group))?;
        let version = group.versions.iter().find(|it| it.version.as_deref() == Some(version))?;
        return Some(version.resources.iter().any(|it| it.resource.as_deref() == Some(plural)));
    }
    let path = format!("{group}/{version}");
    let groups = client.list_api_groups().await.ok()?.groups;
    groups.iter().flat_map(|it| &it.versions).find(|it| it.group_version == path)?;
    Some(client.list_api_group_resources(&path).await.ok()?.resources.iter().any(|it| it.name == plural))
}
