//! The `operator:` section of a profile.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::input::Text;

/// How to install and start the operator. Paths are relative to the profile.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "Operator")]
pub struct Spec {
    /// The operator's version, for reports.
    pub version: Option<Text>,
    /// What the operator watches.
    pub scope: Scope,
    /// Files or folders with its CRDs. Those in `setup` and `deploy` need not be listed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub crds: Vec<Text>,
    /// Files or folders to apply first, in order, for each case. The workloads of each must be ready before the next.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub setup: Vec<Text>,
    /// Runs it as a command on this machine. Preferred on a local cluster.
    pub run: Option<Run>,
    /// Deploys it into the cluster. Preferred on kind.
    pub deploy: Option<Deploy>,
    /// Uses the one that the cluster already has. Preferred on an existing cluster.
    pub installed: Option<Installed>,
    /// The previous release, which `operator-upgrade` starts with. It has this one's `scope`, and by default its `setup`.
    pub upgrade_from: Option<Box<Spec>>,
}

impl Spec {
    /// `upgradeFrom`, with what it inherits.
    pub fn previous(&self) -> Option<Self> {
        let own = self.upgrade_from.as_deref()?;
        let setup = if own.setup.is_empty() { &self.setup } else { &own.setup };
        Some(Self { scope: self.scope, setup: setup.clone(), ..own.clone() })
    }
}

/// What the operator watches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// Every namespace, so it needs a cluster to itself.
    #[default]
    Cluster,
    /// Only `${{ namespace }}`, so cases can run side by side in one cluster.
    Namespace,
}

/// A command on this machine. Its text may also use `port`, `kubeconfig`, `webhookPort` and `certDir`.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Run {
    /// The program and its arguments. No shell reads them.
    pub command: Vec<Text>,
    /// Its environment, besides PATH, HOME, TMPDIR and KUBECONFIG.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, Text>,
    /// Files or folders with the roles that it gets. Without them it may do anything.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rbac: Vec<Text>,
    /// Sends webhook calls to the command. Needs a local cluster.
    pub webhooks: Option<Webhooks>,
}

/// The webhooks that a command serves, with `tls.crt` and `tls.key` from `${{ certDir }}`.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Webhooks {
    /// Files or folders with its webhook configurations. Conversion webhooks are taken from the CRDs.
    pub manifests: Vec<Text>,
    /// The port, if the operator cannot be told to use `${{ webhookPort }}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
}

/// Objects that run the operator in the cluster: one of `manifests`, `kustomize` and `helm`.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Deploy {
    /// Files or folders, which may hold `${{ }}`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub manifests: Vec<Text>,
    /// A folder with a kustomization, whose output may hold `${{ }}`.
    pub kustomize: Option<Text>,
    /// A Helm chart, rendered with `helm template`.
    pub helm: Option<Helm>,
    /// Images to build, or to take from the Docker engine, for kind.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

/// A Helm chart and its values.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Helm {
    /// A folder, an archive or a URL, `oci://` included.
    pub chart: Text,
    /// The version of a chart that is given by URL.
    pub version: Option<Text>,
    /// The release's name. The default is `operator`.
    pub release: Option<Text>,
    /// Files of values.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values_files: Vec<Text>,
    /// Values, which may hold `${{ }}`. They win over the files.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub values: Map<String, Value>,
}

/// An image that the manifests use.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "OperatorImage")]
pub struct Image {
    /// The name, exactly as the manifests have it.
    pub name: Text,
    /// Builds it from this file. Without one, the Docker engine's image of that name is used.
    pub dockerfile: Option<Text>,
    /// The folder to build in. The default is the Dockerfile's.
    pub context: Option<Text>,
    /// Builds in a folder that holds just these files. A bare name is looked up like a command.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<Text>,
    /// Build arguments.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub args: BTreeMap<String, Text>,
}

/// An operator that is already running. Shakedown reads its log and never changes it.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Installed {
    /// The namespace of its pods.
    pub namespace: Text,
    /// A label selector for its pods.
    pub pods: Text,
}
