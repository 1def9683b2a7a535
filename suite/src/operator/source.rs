//! Where objects come from: files, a kustomization or a Helm chart.

use std::path::{Path, PathBuf};

use futures::future::join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use serde_json::Value;
use tokio::process::Command;

use super::error::profile_error;
use super::hooks::Phase;
use super::object::is_crd;
use crate::cluster::Cluster;
use crate::input::{self, Error, Text, Vars};
use crate::process;
use crate::profile::operator::{Deploy, Helm};
use crate::programs::{self, Tool};

/// What a chart is told before there is a cluster. Helm's own default can be too old for it.
const ASSUMED_KUBERNETES: &str = "v1.34.0";

/// The file or folder that `text` names, which must exist.
pub fn path(text: &Text, base: &Path, vars: &Vars) -> Result<PathBuf, Error> {
    let path = base.join(text.render(vars)?);
    if path.exists() {
        return Ok(path);
    }
    let cure = "correct the path; it is relative to the profile's folder";
    Err(profile_error(format!("{} does not exist", path.display()), text.source(), cure))
}

/// The objects of some files, still with their `${{ }}`.
#[derive(Clone, Debug, Default)]
pub struct Files(Vec<(PathBuf, Value)>);

impl Files {
    pub fn read(paths: &[Text], base: &Path, vars: &Vars) -> Result<Self, Error> {
        let mut objects = Vec::new();
        for text in paths {
            // A value can switch a path off.
            if text.source().contains("${{") && text.render(vars)?.is_empty() {
                continue;
            }
            let (path, before) = (path(text, base, vars)?, objects.len());
            for file in input::yaml_files(&path)?.into_iter().filter(|file| *file == path || !is_for_kustomize(file)) {
                let found = input::manifests(&file)?.into_iter();
                objects.extend(found.map(|object| (file.clone(), object)));
            }
            if objects.len() == before {
                let error = Error::new(format!("{} holds no Kubernetes object", path.display()));
                return Err(error.about(text.source()).cure("correct the path"));
            }
        }
        Ok(Self(objects))
    }

    pub fn render(&self, vars: &Vars) -> Result<Vec<Value>, Error> {
        self.0.iter().map(|(file, object)| render(object, vars).map_err(|error| error.in_file(file))).collect()
    }

    pub fn into_objects(self) -> Vec<Value> {
        self.0.into_iter().map(|(_, object)| object).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn crds(&self) -> impl Iterator<Item = &Value> {
        self.0.iter().map(|(_, object)| object).filter(|object| is_crd(object))
    }
}

/// Kubebuilder keeps such files in the folders of its CRDs, roles and webhooks.
fn is_for_kustomize(file: &Path) -> bool {
    file.file_stem().is_some_and(|stem| stem == "kustomization" || stem == "kustomizeconfig")
}

/// CRDs are taken as they are: their descriptions may hold any text.
fn render(object: &Value, vars: &Vars) -> Result<Value, Error> {
    named(if is_crd(object) { object.clone() } else { input::render(object, vars)? })
}

fn named(object: Value) -> Result<Value, Error> {
    if object["metadata"]["name"].is_string() {
        return Ok(object);
    }
    let kind = object["kind"].as_str().unwrap_or_default();
    Err(Error::new(format!("a {kind} has no name")).about(&format!("kind: {kind}")).cure("give it a `metadata.name`"))
}

/// The objects of `deploy`.
#[derive(Clone, Debug)]
pub enum Source {
    Files(Files),
    Kustomize(PathBuf),
    Helm(Box<Helm>, PathBuf),
}

impl Source {
    pub fn new(deploy: &Deploy, base: &Path, vars: &Vars) -> Result<Self, Error> {
        match (deploy.manifests.as_slice(), &deploy.kustomize, &deploy.helm) {
            (files @ [_, ..], None, None) => Ok(Self::Files(Files::read(files, base, vars)?)),
            ([], Some(folder), None) => Ok(Self::Kustomize(path(folder, base, vars)?)),
            ([], None, Some(helm)) => Ok(Self::Helm(Box::new(helm.clone()), base.to_owned())),
            _ => Err(Error::new("`deploy` takes exactly one of `manifests`, `kustomize` and `helm`")
                .about("deploy:")
                .cure("give one; prerequisites go under `setup`")),
        }
    }

    pub async fn render(&self, vars: &Vars, namespace: &str, cluster: Option<&Cluster>) -> Result<Vec<Value>, Error> {
        match self {
            Self::Files(files) => files.render(vars),
            Self::Kustomize(folder) => {
                let mut command = tool(Tool::Kubectl).await?;
                command.arg("kustomize").arg(folder);
                objects_from(command, None, "kustomize:").await?.iter().map(|object| render(object, vars)).collect()
            }
            Self::Helm(helm, base) => {
                let chart = match helm.chart.render(vars)? {
                    url if url.contains("://") => url.into(),
                    _ => path(&helm.chart, base, vars)?,
                };
                let release = helm.release.as_ref().map_or(Ok("operator".to_owned()), |name| name.render(vars))?;
                let mut command = tool(Tool::Helm).await?;
                command.args(["template", "--include-crds", "--namespace", namespace]);
                command.args(["--kube-version", cluster.map_or(ASSUMED_KUBERNETES, |it| &it.facts.kubernetes_version)]);
                if let Some(cluster) = cluster {
                    command.args(["--api-versions", &api_versions(cluster).await?.join(",")]);
                }
                if let Some(version) = &helm.version {
                    command.arg("--version").arg(version.render(vars)?);
                }
                for file in &helm.values_files {
                    command.arg("--values").arg(path(file, base, vars)?);
                }
                command.args(["--values", "-", "--", &release]).arg(chart);
                let values = input::to_yaml(&input::render(&helm.values.clone().into(), vars)?);
                let objects = objects_from(command, Some(values.as_bytes()), "helm:").await?;
                Ok(objects.into_iter().filter(|object| Phase::of(object).is_some()).collect())
            }
        }
    }
}

/// Each version that the cluster serves, such as `policy/v1`, and each of its kinds, such as `policy/v1/Eviction`.
async fn api_versions(cluster: &Cluster) -> Result<Vec<String>, Error> {
    let client = cluster.client();
    let groups = client.list_api_groups().await;
    let groups =
        groups.map_err(|cause| Error::new(format!("cannot list the cluster's APIs for Helm: {cause}")))?.groups;
    let versions = groups.iter().flat_map(|group| &group.versions);
    let lists = join_all(versions.map(|it| client.list_api_group_resources(&it.group_version))).await;
    // As in Helm, an API whose server is down is left out.
    let lists = lists.into_iter().chain([client.list_core_api_resources("v1").await]).flatten();
    let names = |list: APIResourceList| {
        let kinds = list.resources.iter().map(|it| format!("{}/{}", list.group_version, it.kind));
        Vec::from_iter(kinds.chain([list.group_version.clone()]))
    };
    Ok(lists.flat_map(names).collect())
}

async fn tool(tool: Tool) -> Result<Command, Error> {
    let mut command = Command::new(programs::tool(tool).await.map_err(Error::new)?);
    // Rendering needs no cluster, and must not find the user's.
    command.env("KUBECONFIG", "/dev/null");
    Ok(command)
}

async fn objects_from(command: Command, stdin: Option<&[u8]>, key: &str) -> Result<Vec<Value>, Error> {
    let name = format!("the output of `{}`", process::pasteable(command.as_std()));
    let text = process::output(command, stdin).await;
    let text = text.map_err(|cause| profile_error(cause, key, "correct the error that this command reports"))?;
    input::parse_manifests(&name, &text)?.into_iter().map(named).collect()
}
