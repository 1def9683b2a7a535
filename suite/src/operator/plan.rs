//! The `operator:` section with its files read and checked, before any cluster starts.

use std::collections::BTreeSet;
use std::path::Path;

use indexmap::IndexMap;
use kube::Client;
use serde_json::Value;

use super::certificates::Authority;
use super::error::profile_error;
use super::image::needs_linux_build;
use super::object::{converts_by_webhook, images, is_admission, is_crd, kind, name, webhook_clients};
use super::run::Run;
use super::source::{Files, Source};
use super::start_method::{StartMethod, choose, deployment};
use super::{Error, install, placement, rbac};
use crate::cluster::{Cluster, Kind};
use crate::input::{self, Vars};
use crate::profile::NodePlan;
use crate::profile::operator::{Scope, Spec};

/// Stands for a case's namespace and resource while the files are checked.
const EXAMPLE: &str = "shakedown";
/// Kinds that affect nothing outside their namespace.
const NAMESPACED: [&str; 11] = [
    "ConfigMap",
    "Deployment",
    "Job",
    "PersistentVolumeClaim",
    "Pod",
    "Role",
    "RoleBinding",
    "Secret",
    "Service",
    "ServiceAccount",
    "StatefulSet",
];

/// Everything needed to start the operator for any number of cases.
pub struct Plan {
    pub(super) method: StartMethod,
    pub(super) version: Option<String>,
    pub(super) scope: Scope,
    pub(super) setup: Vec<Files>,
    pub(super) authority: Authority,
    /// The CRDs of `crds`, `setup` and `deploy`.
    pub crds: Vec<Value>,
    /// The objects that each case creates, the resource first.
    pub(super) sample: Vec<Value>,
    deploy: Option<Source>,
    /// The images that `setup` and the deployed objects use as they are.
    stock_images: BTreeSet<String>,
    /// The local cluster must be the isolated kind.
    pub needs_isolation: bool,
    /// `deploy` has a DaemonSet.
    daemon: bool,
}

impl Plan {
    /// `vars` holds `values`. The caller adds the profile's file to an error, which then finds its line there.
    pub async fn load(spec: &Spec, base: &Path, vars: &Vars, cluster: Kind) -> Result<Self, input::Error> {
        let base = &std::path::absolute(base.join(".")).map_err(input::Error::new)?;
        let vars = &vars.with("namespace", EXAMPLE).with("name", EXAMPLE);
        let listed = Files::read(&spec.crds, base, vars)?;
        if !listed.is_empty() && listed.crds().next().is_none() {
            return Err(profile_error("`crds` holds no CustomResourceDefinition", "crds:", "correct the paths"));
        }
        let setup = spec.setup.chunks(1).map(|path| Files::read(path, base, vars)).collect::<Result<Vec<_>, _>>()?;
        let mut objects: Vec<_> = listed.crds().cloned().collect();
        for files in &setup {
            objects.extend(files.render(vars)?);
        }
        let isolated_setup = objects.iter().any(is_admission);

        let key = match (choose(spec, cluster)?, &spec.deploy, &spec.run) {
            ("deploy", Some(deploy), Some(run))
                if run.webhooks.is_none() && needs_linux_build(deploy, base, vars).await =>
            {
                "run"
            }
            (key, ..) => key,
        };
        let deploy = spec.deploy.as_ref().map(|deploy| Source::new(deploy, base, vars)).transpose()?;
        // The other methods should not need Helm or kubectl, unless the CRDs are to be had nowhere else.
        let deployed = match &deploy {
            Some(source)
                if key == "deploy" || matches!(source, Source::Files(_)) || (key == "run" && spec.crds.is_empty()) =>
            {
                placement::fit(source.render(vars, EXAMPLE, None).await?, spec.scope, EXAMPLE)
            }
            _ => Vec::new(),
        };
        let method = match (key, &spec.run, &spec.installed) {
            ("run", Some(run), _) => StartMethod::Run(Box::new(Run::load(run, base, vars).await?)),
            ("installed", _, Some(installed)) => StartMethod::Installed {
                namespace: installed.namespace.render(vars)?,
                pods: installed.pods.render(vars)?,
            },
            _ => deployment(spec, &deployed, base, vars, cluster).await?,
        };
        let daemon = deployed.iter().any(|object| object["kind"] == "DaemonSet");
        objects.extend(deployed.into_iter().filter(|object| key == "deploy" || is_crd(object)));
        let stock_images = objects.iter().flat_map(images).map(str::to_owned).collect();
        Ok(Self {
            method,
            version: spec.version.as_ref().map(|version| version.render(vars)).transpose()?,
            scope: spec.scope,
            setup,
            authority: Authority::new().map_err(input::Error::new)?,
            crds: distinct_crds(objects),
            sample: Vec::new(),
            deploy,
            stock_images,
            daemon,
            needs_isolation: cluster == Kind::Local && (key == "deploy" || isolated_setup),
        })
    }

    /// Tells it the objects of the profile's `resources`, whose kinds the operator must not change elsewhere.
    pub fn with_sample(self, sample: Vec<Value>) -> Self {
        Self { sample, ..self }
    }

    /// Whether several copies of the operator can run in one cluster at once.
    pub fn confined(&self) -> bool {
        // A CRD has one conversion webhook for the whole cluster.
        let converts = self.crds.iter().any(converts_by_webhook);
        self.scope == Scope::Namespace
            && match &self.method {
                StartMethod::Run(run) => !(run.fixed_port().is_some() || run.serves_webhooks() && converts),
                StartMethod::Deploy { .. } => !converts,
                StartMethod::Installed { .. } => false,
            }
    }

    /// Whether copies would keep out of each other's way, if each saw only its own namespace.
    pub fn can_be_narrowed(&self, vars: &Vars) -> bool {
        let is_own_kind = |object: &Value| {
            self.crds
                .iter()
                .any(|crd| crd["spec"]["names"]["kind"] == object["kind"] && crd["spec"]["scope"] == "Namespaced")
        };
        let is_namespaced = |object: &Value| is_own_kind(object) || NAMESPACED.contains(&kind(object));
        let stays_inside = |object: &Value| {
            object["metadata"]["namespace"].as_str().is_none_or(|namespace| namespace == EXAMPLE)
                && (is_namespaced(object) || is_crd(object))
        };
        let vars = &vars.with("namespace", EXAMPLE).with("name", EXAMPLE);
        let is_plain = |files: &Files| files.render(vars).is_ok_and(|objects| objects.iter().all(stays_inside));
        matches!(&self.method, StartMethod::Run(run) if !run.serves_webhooks())
            && self.setup.iter().all(is_plain)
            && self.sample.iter().all(is_namespaced)
    }

    /// Whether it runs in pods that we deploy.
    pub fn is_deployed(&self) -> bool {
        matches!(self.method, StartMethod::Deploy { .. })
    }

    pub fn is_installed(&self) -> bool {
        matches!(self.method, StartMethod::Installed { .. })
    }

    /// Why it cannot be sent through the API proxy on this kind of cluster, if it cannot.
    pub fn why_no_proxy(&self, cluster: Kind) -> Option<&'static str> {
        match self.method {
            StartMethod::Installed { .. } => {
                Some("Shakedown does not reconfigure an operator that is already installed")
            }
            StartMethod::Deploy { .. } if self.daemon => Some("a DaemonSet cannot be stopped"),
            StartMethod::Deploy { .. } if cluster == Kind::Existing => {
                Some("the pods of an existing cluster cannot reach it")
            }
            _ => None,
        }
    }

    /// Refuses a local node that would only pretend to run the operator.
    pub fn check_node(&self, node: &NodePlan) -> Result<(), input::Error> {
        match &self.method {
            StartMethod::Deploy { operator_images: all, .. }
                if self.needs_isolation
                    && node.pods.are_processes()
                    && !all.iter().any(|image| node.image(image).is_some()) =>
            {
                let problem = format!("pods are processes, so the operator's {} would be simulated", all[0]);
                let entry = format!("{{match: \"{}\", command: [PROGRAM]}}", all[0]);
                let cure = format!("use --pods containers, or add `{entry}` to `local.images`, or add `operator.run`");
                Err(profile_error(problem, "deploy:", cure))
            }
            _ => Ok(()),
        }
    }

    /// Why starting the operator in this cluster would touch what is not ours, if it would. That is a reason to skip.
    pub async fn foreign_resources(&self, cluster: &Cluster) -> Option<String> {
        if cluster.throwaway() || self.scope == Scope::Namespace || self.is_installed() {
            return None;
        }
        let mut risk = self
            .crds
            .is_empty()
            .then(|| "the profile lists no CRD, so Shakedown cannot check for resources of other users".to_owned());
        for crd in &self.crds {
            match cluster.objects.foreign_instance(name(crd)).await {
                Ok(None) => {}
                Ok(Some(foreign)) => {
                    risk = Some(format!("it would reconcile {foreign}, which this run did not create"))
                }
                Err(cause) => risk = Some(format!("the check for resources of other users failed: {cause}")),
            }
        }
        let cure = "use `operator.scope: namespace` or `operator.installed`";
        risk.map(|risk| format!("the operator watches the whole cluster, and {risk}; {cure}"))
    }

    /// Once for each cluster: builds the images and loads them.
    pub async fn prepare(&self, cluster: &Cluster) -> Result<(), Error> {
        self.check_node(&cluster.request.node)?;
        let listed = if let StartMethod::Deploy { images, .. } = &self.method { images.as_slice() } else { &[] };
        for image in listed {
            image.build().await?;
            cluster.load_image(&image.tag).await?;
        }
        for name in self.stock_images.iter().filter(|name| listed.iter().all(|image| image.name != **name)) {
            cluster.load_image(name).await?;
        }
        Ok(())
    }

    /// The objects of `setup` and `deploy` that can be had without running Helm or Kustomize.
    pub fn listed(&self, vars: &Vars) -> Vec<Value> {
        let deployed = if let Some(Source::Files(files)) = &self.deploy { Some(files) } else { None };
        let objects = self.setup.iter().chain(deployed).flat_map(|files| files.render(vars).unwrap_or_default());
        objects.filter(|object| !is_crd(object)).collect()
    }

    /// What installs the operator with plain kubectl, in order: `setup`, then `deploy` if there is one. No CRDs.
    /// Others may use the cluster that these go to, so `scope: namespace` limits the rights as it does in a shared one.
    pub async fn manifests(&self, client: &Client, vars: &Vars, namespace: &str) -> Result<Vec<Value>, Error> {
        let (vars, mut all) = (&vars.with("namespace", namespace), Vec::new());
        for files in &self.setup {
            all.extend(install::ordered(placement::place(files.render(vars)?, namespace)));
        }
        let mut deployed = self.deployed(vars, namespace, None).await?;
        if self.scope == Scope::Namespace {
            deployed = placement::place(rbac::restrict(client, deployed, true).await?.0, namespace);
        }
        all.extend(install::ordered(deployed));
        all.retain(|object| !is_crd(object));
        Ok(all)
    }

    pub(super) async fn deployed(
        &self,
        vars: &Vars,
        namespace: &str,
        cluster: Option<&Cluster>,
    ) -> Result<Vec<Value>, Error> {
        let Some(source) = &self.deploy else { return Ok(Vec::new()) };
        let mut objects = source.render(vars, namespace, cluster).await?;
        let listed = self.crds.iter().filter(|crd| converts_by_webhook(crd));
        let listed = listed.filter(|crd| !objects.iter().any(|own| is_crd(own) && name(own) == name(crd)));
        objects.extend(listed.cloned().collect::<Vec<_>>());
        objects.iter_mut().for_each(drop_placeholder_bundle);
        Ok(placement::fit(objects, self.scope, namespace))
    }
}

/// Of two CRDs with one name the later counts, since `deploy` may have patched what `crds` lists.
fn distinct_crds(objects: Vec<Value>) -> Vec<Value> {
    let crds = objects.into_iter().filter(is_crd).map(|crd| (name(&crd).to_owned(), crd));
    let mut crds: Vec<_> = crds.collect::<IndexMap<_, _>>().into_values().collect();
    crds.iter_mut().for_each(drop_placeholder_bundle);
    crds
}

/// Kubebuilder used to write a bare newline there, which the API server now refuses.
fn drop_placeholder_bundle(object: &mut Value) {
    for client in webhook_clients(object).into_iter().filter(|client| client["caBundle"] == "Cg==") {
        json_patch::merge(client, &serde_json::json!({"caBundle": null}));
    }
}
