//! Which cluster is wanted, and what is known about the one that we got.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::images::Images;
use crate::problem::Problem;
use crate::profile::NodePlan;

/// The start of a local cluster's name.
pub const LOCAL_PREFIX: &str = "shakedown-cluster-";

/// Where cases run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// A real control plane in child processes; needs no Docker and no root
    #[cfg_attr(target_os = "linux", default)]
    Local,
    /// A kind cluster, created for this run or reused by name
    #[expect(clippy::enum_variant_names, reason = "that is the program's name")]
    #[cfg_attr(not(target_os = "linux"), default)]
    Kind,
    /// The cluster of a context that you name
    Existing,
}

/// The cluster to start, or to connect to.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub kind: Kind,
    /// The context of an existing cluster. For kind, `NAME` or `kind-NAME` reuses that cluster, and for a local one
    /// the name of one that was kept.
    pub context: Option<String>,
    pub kubernetes_version: Option<String>,
    pub kind_image: Option<String>,
    /// Leave the cluster, or what we made in it, in place.
    pub keep: bool,
    /// Served, and known to the garbage collector, by the time the cluster has started.
    pub crds: Vec<Value>,
    /// It has several nodes, which a case may lose, cut off or drain.
    pub workers: bool,
    /// Its commands and pods are a stranger's. It must be local and isolated.
    pub confined: bool,
    pub node: NodePlan,
    pub images: Arc<Images>,
    /// The profile's folder, for relative commands.
    pub base: PathBuf,
}

impl Request {
    /// Whether images of this machine can be loaded: into a kind cluster, also one that is used as an existing one.
    pub fn takes_images(&self) -> bool {
        self.kind == Kind::Kind || self.context.as_ref().is_some_and(|context| context.starts_with("kind-"))
    }

    /// Refuses settings that contradict each other, before anything starts.
    pub fn check(&self) -> Result<(), Problem> {
        let (version, image) = (self.kubernetes_version.as_deref(), self.kind_image.as_deref());
        let mistake = match (self.kind, self.context.as_deref()) {
            (_, Some("")) => "--context is empty; name a context",
            (Kind::Local, _) if !cfg!(target_os = "linux") => "a local cluster needs Linux; use --cluster kind",
            (Kind::Local, Some(name)) if !name.starts_with(LOCAL_PREFIX) || name.contains('/') => {
                "--context is not the name of a kept local cluster; add --cluster existing or --cluster kind"
            }
            (Kind::Existing, None) => "--cluster existing never uses the current context; name one with --context NAME",
            (Kind::Local | Kind::Existing, _) if image.is_some() => "--kind-image is for kind; add --cluster kind",
            (_, Some(_)) if version.is_some() || image.is_some() => {
                "the cluster of --context has its version already; drop --kubernetes-version and --kind-image"
            }
            _ if version.is_some() && image.is_some() => {
                "--kind-image fixes the version of Kubernetes; drop it or --kubernetes-version"
            }
            (Kind::Local, None) => {
                return version.map_or(Ok(()), crate::programs::check_version).map_err(Problem::new);
            }
            (Kind::Kind, None) => return node_image(self).map(drop),
            _ => return Ok(()),
        };
        Err(Problem::new(mistake))
    }
}

/// What a verdict depends on, for checks and reports.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterInfo {
    pub kind: Kind,
    pub kubernetes_version: String,
    /// What a pod is: "real containers", "real processes", "simulated" and so on.
    pub pods: String,
    /// Resource versions of different kinds of object can be compared.
    pub one_etcd: bool,
    /// The audit log tells who deleted what.
    pub audited: bool,
}

/// The image that `request` asks for, or none for kind's own default.
pub fn node_image(request: &Request) -> Result<Option<String>, Problem> {
    let Some(version) = &request.kubernetes_version else { return Ok(request.kind_image.clone()) };
    let number = version.strip_prefix('v').unwrap_or(version);
    let parts: Vec<_> = number.split('.').collect();
    if parts.len() == 3 && parts.iter().all(|part| part.parse::<u16>().is_ok()) {
        return Ok(Some(format!("kindest/node:v{number}")));
    }
    let example = if parts.len() == 2 { format!("{number}.0") } else { "1.34.0".to_owned() };
    Err(Problem::new(format!("kind has no image for Kubernetes `{version}`; give a full version, such as {example}")))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(Kind::Existing, None, None, None, Some("never uses the current context"))]
    #[case(Kind::Existing, Some(""), None, None, Some("is empty"))]
    #[case(Kind::Existing, Some("c"), None, None, None)]
    #[case(Kind::Existing, Some("c"), None, Some("i"), Some("is for kind"))]
    #[case(Kind::Kind, Some("c"), Some("1.34.0"), None, Some("has its version already"))]
    #[case(Kind::Kind, None, Some("1.34.0"), Some("i"), Some("fixes the version"))]
    #[case(Kind::Kind, None, Some("1.34"), None, Some("such as 1.34.0"))]
    #[case(Kind::Kind, None, Some("v1.34.0"), None, None)]
    fn contradictions_are_refused(
        #[case] kind: Kind,
        #[case] context: Option<&str>,
        #[case] version: Option<&str>,
        #[case] image: Option<&str>,
        #[case] mistake: Option<&str>,
    ) {
        let [context, kubernetes_version, kind_image] = [context, version, image].map(|text| text.map(String::from));
        let checked = Request { kind, context, kubernetes_version, kind_image, ..Request::default() }.check();
        match mistake {
            Some(mistake) => assert!(checked.unwrap_err().message.contains(mistake)),
            None => checked.unwrap(),
        }
    }
}
