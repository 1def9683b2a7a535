//! Chooses between `run`, `deploy` and `installed` for a kind of cluster.

use std::path::Path;

use serde_json::Value;

use super::error::profile_error;
use super::image::Image;
use super::object::{images, is_long_running};
use super::run::Run;
use crate::cluster::Kind;
use crate::input::{self, Vars};
use crate::profile::operator::{Scope, Spec};

/// How the operator is started on this kind of cluster.
pub enum StartMethod {
    Run(Box<Run>),
    Deploy { images: Vec<Image>, operator_images: Vec<String> },
    Installed { namespace: String, pods: String },
}

/// The profile's key for the method that suits `cluster` best.
pub fn choose(spec: &Spec, cluster: Kind) -> Result<&'static str, input::Error> {
    let run = spec.run.as_ref().map(|run| match cluster {
        Kind::Kind | Kind::Existing if run.webhooks.is_some() => Err(profile_error(
            "only a local cluster can call the webhooks of a command on this machine",
            "webhooks:",
            "use --cluster local, or add `operator.deploy`",
        )),
        Kind::Existing if run.rbac.is_empty() && spec.scope == Scope::Cluster => Err(profile_error(
            "on an existing cluster, the operator gets no cluster-wide permissions unless the profile lists them",
            "run:",
            "list its roles under `run.rbac`, or set `operator.scope: namespace`",
        )),
        _ => Ok("run"),
    });
    let deploy = spec.deploy.as_ref().map(|deploy| match cluster {
        Kind::Existing if deploy.images.iter().any(|image| image.dockerfile.is_some()) => Err(profile_error(
            "an image that is built here cannot be loaded into an existing cluster",
            "dockerfile:",
            "push it and drop `dockerfile`, or reuse a kind cluster with --cluster kind --context NAME",
        )),
        _ => Ok("deploy"),
    });
    let installed = spec.installed.as_ref().map(|_| match cluster {
        Kind::Local if spec.setup.is_empty() => Err(profile_error(
            "a local cluster is new, so it has no installed operator",
            "installed:",
            "use --cluster existing --context NAME, or add `operator.run`",
        )),
        _ => Ok("installed"),
    });
    let preferred = match cluster {
        Kind::Local => [run, deploy, installed],
        Kind::Kind => [deploy, run, installed],
        Kind::Existing => [installed, run, deploy],
    };
    preferred.into_iter().flatten().min_by_key(Result::is_err).unwrap_or_else(|| {
        Err(profile_error("nothing says how to start the operator", "operator:", "add `run`, `deploy` or `installed`"))
    })
}

/// Checks the deployed `objects` against the listed images.
pub async fn deployment(
    spec: &Spec,
    objects: &[Value],
    base: &Path,
    vars: &Vars,
    cluster: Kind,
) -> Result<StartMethod, input::Error> {
    let operator_images: Vec<_> =
        objects.iter().filter(|object| is_long_running(object)).flat_map(images).map(str::to_owned).collect();
    if operator_images.is_empty() {
        let problem = "`deploy` holds no Deployment, StatefulSet or DaemonSet";
        return Err(profile_error(problem, "deploy:", "add the manifest that runs the operator"));
    }
    let mut loaded = Vec::new();
    for listed in spec.deploy.iter().flat_map(|deploy| &deploy.images).filter(|_| cluster == Kind::Kind) {
        let image = Image::load(listed, base, vars).await?;
        // Otherwise a released image would be tested in place of the build, and nobody would know.
        if !objects.iter().any(|object| object.to_string().contains(&format!("\"{}\"", image.name))) {
            let cure = input::nearest(&image.name, &operator_images);
            return Err(profile_error(
                format!("no manifest uses the image {}", image.name),
                listed.name.source(),
                cure,
            ));
        }
        loaded.push(image);
    }
    Ok(StartMethod::Deploy { images: loaded, operator_images })
}
