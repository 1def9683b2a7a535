//! A pod's volumes as folders, and the files that ConfigMaps, Secrets and the downward API put in them.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::core::v1::{
    Container, KeyToPath, PersistentVolumeClaim, ProjectedVolumeSource, ServiceAccount, ServiceAccountTokenProjection,
    Volume,
};
use kube::ResourceExt;
use kube::api::PostParams;
use serde_json::json;

use super::environment::{self, Data, Variables};
use super::launch::Error;
use super::pod::Tenant;
use super::{object, storage};
use crate::cluster::local::isolation::Mount;

/// Contents and modes, by path within a volume.
type Files = BTreeMap<String, (Vec<u8>, Option<i32>)>;

/// Fills the volumes that the container mounts.
pub async fn mounts(tenant: &Tenant, container: &Container, variables: &Variables) -> Result<Vec<Mount>, Error> {
    let mut mounts = Vec::new();
    for mount in container.volume_mounts.iter().flatten() {
        let volume = tenant.spec.volumes.iter().flatten().find(|volume| volume.name == mount.name);
        let mut source =
            fill(tenant, volume.ok_or_else(|| Error::Missing(format!("volume {:?}", mount.name)))?).await?;
        let expanded = mount.sub_path_expr.as_ref().map(|path| environment::expand(path, variables));
        if let Some(path) = expanded.as_ref().or(mount.sub_path.as_ref()) {
            if !Path::new(path).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
                return Err(Error::Unsupported(format!("the subPath {path:?}, which leaves its volume")));
            }
            source.push(path);
            if !source.exists() {
                fs::create_dir_all(&source)?;
            }
        }
        mounts.push(Mount { source, target: format!("/{}", mount.mount_path.trim_matches('/')) });
    }
    Ok(mounts)
}

/// Writes projected files again when their source changes, for ever.
pub async fn refresh(tenant: &Tenant) {
    let (mut changes, mut object) = (tenant.node.config_changes.subscribe(), tenant.object.clone());
    let volumes = tenant.spec.volumes.iter().flatten();
    let projected: Vec<_> = volumes.filter_map(|volume| Some((volume, projection(volume)?.sources?))).collect();
    let mut seen = tenant.pod();
    loop {
        // With no name, because the pod was relabelled or we lagged, anything may have changed.
        let changed = tokio::select! {
            change = changes.recv() => match change {
                Ok((namespace, _)) if namespace != tenant.namespace => continue,
                change => change.ok().map(|(_, name)| name),
            },
            Ok(()) = object.changed() => {
                let before = std::mem::replace(&mut seen, tenant.pod());
                if (before.labels(), before.annotations()) == (seen.labels(), seen.annotations()) {
                    continue;
                }
                None
            }
        };
        for (volume, sources) in &projected {
            let maps = sources.iter().filter_map(|source| Some(&source.config_map.as_ref()?.name));
            let mut names = maps.chain(sources.iter().filter_map(|source| Some(&source.secret.as_ref()?.name)));
            if changed.as_ref().is_none_or(|changed| names.any(|name| name == changed))
                && own_folder(tenant, volume).exists()
                && let Err(error) = fill(tenant, volume).await
            {
                tracing::warn!("refreshing the volume {} of {}: {error}", volume.name, tenant.name);
            }
        }
    }
}

fn own_folder(tenant: &Tenant, volume: &Volume) -> PathBuf {
    tenant.folder.join("volumes").join(&volume.name)
}

/// Any other kind of volume, `hostPath` included, is an empty folder: a pod is given none of the user's files.
async fn fill(tenant: &Tenant, volume: &Volume) -> Result<PathBuf, Error> {
    let generated = volume.ephemeral.as_ref().map(|_| format!("{}-{}", tenant.name, volume.name));
    let folder = match volume.persistent_volume_claim.as_ref().map(|it| &it.claim_name).or(generated.as_ref()) {
        Some(name) => {
            let claim = tenant.api::<PersistentVolumeClaim>().get_opt(name).await?;
            let bound = claim.and_then(|claim| claim.spec?.volume_name);
            storage::folder(&tenant.node, &bound.ok_or_else(|| Error::Missing(format!("bound claim {name:?}")))?)
        }
        None => own_folder(tenant, volume),
    };
    fs::create_dir_all(&folder)?;
    if let Some(projection) = projection(volume) {
        write(&folder, &project(tenant, &projection, &folder).await?, projection.default_mode.unwrap_or(0o644))?;
    }
    Ok(folder)
}

/// The volume as a projected one, of which the three older kinds are special cases.
fn projection(volume: &Volume) -> Option<ProjectedVolumeSource> {
    let (kind, source) = match volume {
        Volume { config_map: Some(source), .. } => ("configMap", json!(source)),
        Volume { downward_api: Some(source), .. } => ("downwardAPI", json!(source)),
        Volume { secret: Some(source), .. } => {
            let mut renamed = json!(source);
            renamed["name"] = json!(source.secret_name.as_deref().unwrap_or_default());
            ("secret", renamed)
        }
        _ => return volume.projected.clone(),
    };
    Some(object(json!({"defaultMode": source["defaultMode"], "sources": [{kind: source}]})))
}

async fn project(tenant: &Tenant, projection: &ProjectedVolumeSource, folder: &Path) -> Result<Files, Error> {
    let mut files = Files::new();
    for source in projection.sources.iter().flatten() {
        if let Some(it) = &source.config_map {
            let data = environment::config_map(tenant, &it.name, it.optional).await?;
            files.extend(select(data, &it.name, it.items.as_deref(), it.optional)?);
        }
        if let Some(it) = &source.secret {
            let data = environment::secret(tenant, &it.name, it.optional).await?;
            files.extend(select(data, &it.name, it.items.as_deref(), it.optional)?);
        }
        for item in source.downward_api.iter().flat_map(|it| it.items.iter().flatten()) {
            let text = match (&item.field_ref, &item.resource_field_ref) {
                (Some(selector), _) => environment::field(tenant, &selector.field_path)?,
                (_, Some(selector)) => environment::resource(tenant, None, selector)?,
                _ => continue,
            };
            files.insert(item.path.clone(), (text.into_bytes(), item.mode));
        }
        if let Some(it) = &source.service_account_token {
            let token = match fs::read(folder.join(&it.path)) {
                Ok(issued) => issued,
                Err(_) => token(tenant, it).await?.into_bytes(),
            };
            files.insert(it.path.clone(), (token, None));
        }
    }
    Ok(files)
}

fn select(data: Data, name: &str, items: Option<&[KeyToPath]>, optional: Option<bool>) -> Result<Files, Error> {
    let Some(items) = items else { return Ok(data.into_iter().map(|(key, value)| (key, (value, None))).collect()) };
    let mut files = Files::new();
    for item in items {
        let value = environment::entry(&data, name, &item.key, optional)?;
        files.extend(value.map(|value| (item.path.clone(), (value.to_vec(), item.mode))));
    }
    Ok(files)
}

/// A token that dies with the pod. It is never renewed, so it is asked for a year.
async fn token(tenant: &Tenant, wanted: &ServiceAccountTokenProjection) -> Result<String, Error> {
    let request: TokenRequest = object(json!({"metadata": {}, "spec": {
        "audiences": Vec::from_iter(&wanted.audience),
        "expirationSeconds": 365 * 24 * 3600,
        "boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": tenant.name, "uid": tenant.pod().uid()},
    }}));
    let account = tenant.spec.service_account_name.as_deref().unwrap_or("default");
    let accounts = tenant.api::<ServiceAccount>();
    let issued: serde_json::Value =
        accounts.create_subresource("token", account, &PostParams::default(), &request).await?;
    Ok(issued["status"]["token"].as_str().unwrap_or_default().to_owned())
}

/// Makes the folder's files those given. A reader sees each file whole, old or new.
fn write(folder: &Path, files: &Files, default_mode: i32) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let is_wanted = files.keys().any(|path| folder.join(path) == entry.path());
        // An empty file may be where another volume is mounted.
        if !is_wanted && entry.metadata().is_ok_and(|file| file.is_file() && file.len() > 0) {
            fs::remove_file(entry.path())?;
        }
    }
    for (path, (content, mode)) in files {
        let path = folder.join(path);
        if fs::read(&path).is_ok_and(|present| present == *content) {
            continue;
        }
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        let mut file = tempfile::NamedTempFile::new_in(folder.parent().unwrap_or(folder))?;
        file.write_all(content)?;
        // The pod runs as the file's owner, whichever user the mode was meant for.
        file.as_file().set_permissions(Permissions::from_mode(mode.unwrap_or(default_mode) as u32 | 0o400))?;
        file.persist(path)?;
    }
    Ok(())
}
