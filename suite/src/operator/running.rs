//! One case's operator, from its start to its removal.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{DeleteParams, ListParams};
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_util::task::AbortOnDropHandle;

use super::image::Image;
use super::install::Installer;
use super::log::Log;
use super::object::{account, converts_by_webhook, is_long_running, is_workload};
use super::plan::Plan;
use super::rbac::{self, Denials, Withheld};
use super::run::{Launch, Run};
use super::start_method::StartMethod;
use super::supervisor::Process;
use super::{Error, Sink, identity, placement, pods, via_proxy};
use crate::cluster::wait::{Attempt, until};
use crate::cluster::{self, Cluster, Kind, Objects, Reference};
use crate::input::Vars;
use crate::profile::operator::Scope;
use crate::proxy::Proxy;

/// On the pods that we deploy. Its value is the case's namespace.
pub const POD_LABEL: &str = "shakedown/operator";
/// Long enough for a wrong flag to end a command. One that ends later is reported through [`Running::exits`].
const STARTUP_WAIT: Duration = Duration::from_millis(200);
/// Lets a command give up its Lease in a cluster that outlives the run.
const GRACE: Duration = Duration::from_secs(5);
const EXIT_CAUSE_TIMEOUT: Duration = Duration::from_secs(2);
const CRD_TIMEOUT: Duration = Duration::from_secs(30);

/// A started operator. Dropping it kills a command, and leaves objects to the cluster's own clean-up.
pub struct Running {
    /// The profile's `version`, or else the image or the program's name.
    pub version: String,
    pub(super) log: Log,
    denials: Arc<Denials>,
    pub(super) report: UnboundedSender<String>,
    exits: UnboundedReceiver<String>,
    pub(super) process: tokio::sync::Mutex<Option<Process>>,
    pub(super) proxy: Option<Arc<Proxy>>,
    /// Those that deployed pods got for the proxy.
    tokens: Vec<String>,
    /// The workloads that we deployed, and their sizes.
    pub(super) servers: Vec<(Reference, Value)>,
    pub(super) launch: Option<Launch>,
    pub(super) log_followers: Vec<AbortOnDropHandle<()>>,
    /// The namespaces in which we deployed pods.
    pub(super) pod_namespaces: BTreeSet<String>,
    pub(super) made: Vec<Reference>,
    /// Whether the next operator must wait until this one is gone.
    exclusive: bool,
    pub(super) namespace: String,
    pub(super) objects: Arc<Objects>,
}

impl Plan {
    /// Applies `setup` in a namespace that has no operator of its own.
    pub async fn apply_setup(&self, cluster: &Cluster, vars: &Vars, namespace: &str) -> Result<(), Error> {
        let installer = Installer { cluster, namespace, plan: self, vars: &vars.with("namespace", namespace) };
        for files in &self.setup {
            installer.install(placement::place(files.render(installer.vars)?, namespace), &mut Vec::new()).await?;
        }
        Ok(())
    }

    /// Applies `setup` and starts the operator, behind `proxy` if there is one. Returns once it is ready and its
    /// webhooks answer.
    pub async fn start(
        &self,
        proxy: Option<Arc<Proxy>>,
        cluster: &Cluster,
        vars: &Vars,
        namespace: &str,
        log: Sink,
    ) -> Result<Running, Error> {
        let (report, exits) = unbounded_channel();
        let denials = Arc::new(Denials::new(namespace));
        let reader = denials.clone();
        let log: Sink = Arc::new(move |line| {
            log(line);
            reader.read(line);
        });
        let mut running = Running {
            version: String::new(),
            log: Log::new(log),
            denials,
            report,
            exits,
            process: None.into(),
            proxy,
            tokens: Vec::new(),
            servers: Vec::new(),
            launch: None,
            log_followers: Vec::new(),
            pod_namespaces: BTreeSet::new(),
            made: Vec::new(),
            exclusive: self.is_deployed() && !self.confined(),
            namespace: namespace.to_owned(),
            objects: cluster.objects.clone(),
        };
        let installer = Installer { cluster, namespace, plan: self, vars: &vars.with("namespace", namespace) };
        match running.bring_up(&installer).await {
            Ok(found) => {
                running.version = self.version.clone().unwrap_or(found);
                Ok(running)
            }
            Err(error) => {
                if let Err(cause) = running.stop().await {
                    tracing::warn!("the operator that did not start could not be removed: {cause}");
                }
                Err(error)
            }
        }
    }
}

impl Running {
    /// Returns what stands for the version if the profile gives none.
    async fn bring_up(&mut self, installer: &Installer<'_>) -> Result<String, Error> {
        let Installer { plan, vars, .. } = *installer;
        for files in &plan.setup {
            let installed =
                installer.install(placement::place(files.render(vars)?, &self.namespace), &mut self.made).await;
            self.leave_shared_objects();
            installed?;
        }
        match &plan.method {
            StartMethod::Run(run) => {
                self.run(run, installer).await?;
                Ok(run.program.file_name().unwrap_or_default().to_string_lossy().into_owned())
            }
            StartMethod::Deploy { images, operator_images } => {
                let deployed = self.deploy(images, installer).await;
                if !self.exclusive {
                    self.leave_shared_objects();
                }
                deployed.map(|()| operator_images[0].clone())
            }
            StartMethod::Installed { namespace, pods } => self.attach(namespace, pods).await,
        }
    }

    /// Another case may be using what is not named for this one. It goes when the cluster is stopped.
    fn leave_shared_objects(&mut self) {
        self.made
            .retain(|made| made.namespace.as_ref() == Some(&self.namespace) || made.name.contains(&self.namespace));
    }

    /// The operator's `objects`, with no more rights than its scope needs.
    async fn keep_to_scope(&self, installer: &Installer<'_>, objects: Vec<Value>) -> Result<Vec<Value>, Error> {
        let Installer { cluster, plan, vars, .. } = *installer;
        if plan.scope == Scope::Cluster {
            return Ok(objects);
        }
        let run = if let StartMethod::Run(run) = &plan.method { Some(run) } else { None };
        if !cluster.throwaway() {
            let setup = plan.setup.iter().map(|files| files.render(vars)).collect::<Result<Vec<_>, _>>()?.concat();
            let deployed = objects.iter().filter(|object| is_workload(object)).map(account);
            let own = rbac::kinds(cluster, &plan.crds, &plan.sample).await?;
            for account in deployed.chain(run.map(|_| identity::ACCOUNT)).collect::<BTreeSet<_>>() {
                rbac::refuse_other_grants(cluster, &self.namespace, account, &setup, &own).await?;
            }
        }
        let (objects, mut withheld) = rbac::restrict(&self.objects.client, objects, !cluster.throwaway()).await?;
        if cluster.facts.kind == Kind::Existing && run.is_some_and(|run| run.rbac.is_empty()) {
            let crds: Vec<_> = plan.crds.iter().filter(|crd| crd["spec"]["scope"] != "Cluster").cloned().collect();
            withheld =
                Withheld::without_roles(rbac::kinds(cluster, &crds, plan.sample.get(..1).unwrap_or_default()).await?);
        }
        self.denials.expect(withheld);
        Ok(objects)
    }

    /// Resolves when the operator is denied a right that its scope has taken from it, and so can no longer be judged.
    pub async fn denied(&self) -> Error {
        self.denials.next().await
    }

    async fn run(&mut self, run: &Run, installer: &Installer<'_>) -> Result<(), Error> {
        let Installer { cluster, namespace, plan, vars } = *installer;
        let rights = placement::confine(identity::objects(run.rbac.render(vars)?, cluster.facts.kind), namespace);
        let rights = self.keep_to_scope(installer, rights).await?;
        installer.install(rights.clone(), &mut self.made).await?;
        identity::await_rbac(cluster, &rights, namespace).await?;

        let launch = self.launch.insert(run.launch(installer, self.proxy.as_deref()).await?);
        let converting = plan.crds.iter().filter(|crd| run.serves_webhooks() && converts_by_webhook(crd));
        let webhooks = run.webhooks(launch, &converting.cloned().collect::<Vec<_>>(), &plan.authority)?;
        *self.process.get_mut() =
            Some(Process::spawn(run.command(cluster, launch)?, self.log.clone(), self.report.clone())?);
        let ready = async {
            tokio::time::sleep(STARTUP_WAIT).await;
            installer.install(placement::fit(webhooks, plan.scope, namespace), &mut self.made).await
        };
        tokio::select! {
            ready = ready => ready.map_err(|error| self.with_log(error)),
            Some(exit) = self.exits.recv() => Err(self.early_exit(&exit)),
        }
    }

    async fn deploy(&mut self, images: &[Image], installer: &Installer<'_>) -> Result<(), Error> {
        let Installer { cluster, namespace, plan, vars } = *installer;
        let objects = plan.deployed(vars, namespace, Some(cluster)).await?;
        let mut objects = self.keep_to_scope(installer, objects).await?;
        for object in &mut objects {
            images.iter().for_each(|image| image.substitute(object));
            if is_long_running(object) {
                json_patch::merge(
                    object,
                    &json!({"spec": {"template": {"metadata": {"labels": {POD_LABEL: self.namespace}}}}}),
                );
                self.pod_namespaces.extend(object["metadata"]["namespace"].as_str().map(str::to_owned));
            }
        }
        if let Some(proxy) = &self.proxy {
            installer.install(via_proxy::accounts(&objects), &mut Vec::new()).await?;
            self.tokens = via_proxy::reroute(&mut objects, cluster, proxy).await?;
        }
        for server in objects.iter().filter(|object| is_long_running(object)) {
            let size = server["spec"].get("replicas").cloned().unwrap_or(1.into());
            self.servers.push((self.objects.locate(server, &self.namespace).await?, size));
        }
        for home in &self.pod_namespaces {
            let pods = Api::namespaced(self.objects.client.clone(), home);
            self.log_followers.push(pods::follow(pods, &self.selector(), &[], self.log.clone(), self.report.clone()));
        }
        let outcome = {
            let mut install = std::pin::pin!(installer.install(objects, &mut self.made));
            tokio::select! {
                installed = &mut install => Ok(installed),
                // The installer tells an exit best, with the log of that very container, if it is still awaiting pods.
                Some(exit) = self.exits.recv() => match tokio::time::timeout(EXIT_CAUSE_TIMEOUT, install).await {
                    Ok(Err(told)) => Ok(Err(told)),
                    _ => Err(exit),
                },
            }
        };
        outcome.map_err(|exit| self.early_exit(&exit))?.map_err(|error| self.with_log(error))
    }

    async fn attach(&mut self, namespace: &str, selector: &str) -> Result<String, Error> {
        let api = Api::<Pod>::namespaced(self.objects.client.clone(), namespace);
        let found = api.list(&ListParams::default().labels(selector)).await;
        let found = found.map_err(cluster::Error::api("list the pods of `operator.installed`"))?.items;
        let Some(ready) = found
            .iter()
            .flat_map(|pod| pod.status.iter().flat_map(|s| s.container_statuses.iter().flatten()))
            .find(|c| c.ready)
        else {
            let problem =
                format!("no ready pod in the namespace {namespace} matches `{selector}` ({} found)", found.len());
            return Err(Error::start(problem, "correct `operator.installed`, or start the operator", ""));
        };
        self.log_followers.push(pods::follow(api, selector, &found, self.log.clone(), self.report.clone()));
        Ok(ready.image.clone())
    }

    pub(super) fn selector(&self) -> String {
        format!("{POD_LABEL}={}", self.namespace)
    }

    /// Waits for an operator that comes with no CRDs to create the one for `resource` itself.
    pub async fn await_kind(&mut self, resource: &Value) -> Result<(), Error> {
        let [api_version, kind] = ["apiVersion", "kind"].map(|key| resource[key].as_str().unwrap_or_default());
        let objects = self.objects.clone();
        let served = until(format!("the kind {kind}"), CRD_TIMEOUT, || async {
            let found = objects.discover(api_version, kind).await?;
            Ok::<_, cluster::Error>(Attempt::done_if(found.is_some(), ""))
        });
        tokio::select! {
            served = served => served.map_err(|error| match error {
                cluster::Error::Timeout { .. } => Error::start(
                    format!("the cluster serves no kind {kind} in {api_version}, and the operator has not created it"),
                    "list its CRD under `operator.crds`, or correct `apiVersion` and `kind`",
                    self.quoted_log(),
                ),
                other => other.into(),
            }),
            denial = self.denials.next() => Err(denial),
            Some(exit) = self.exits.recv() => Err(self.early_exit(&exit)),
        }
    }

    fn with_log(&self, error: Error) -> Error {
        let mut error = self.denials.first().unwrap_or(error);
        if let Error::Start { log, .. } = &mut error
            && log.is_empty()
        {
            *log = self.log.end(&self.secrets());
        }
        error
    }

    /// The message, with the cure and the end of the log, for an `exit` before the operator had done anything.
    pub fn early_exit(&self, exit: &str) -> Error {
        if let Some(denial) = self.denials.first() {
            return self.with_log(denial);
        }
        let cure = match self.launch {
            Some(_) => "correct `operator.run`: its arguments, `env` or `rbac`",
            None => "correct its arguments, environment or RBAC in the manifests",
        };
        Error::start(format!("at its start, the operator {exit}"), cure, self.quoted_log())
    }

    /// The same for an `exit` that its log blames on its rights, its CRDs, its lease or its ports.
    pub fn exit_by_set_up(&self, exit: &str) -> Option<Error> {
        let cure = self.log.set_up_error()?;
        Some(Error::start(format!("before the resource had settled, the operator {exit}"), cure, self.quoted_log()))
    }

    /// The log of one that is installed is about other people's resources too.
    fn quoted_log(&self) -> String {
        let ours = self.launch.is_some() || !self.pod_namespaces.is_empty();
        if ours { self.log.end(&self.secrets()) } else { self.crash().unwrap_or_default() }
    }

    /// The cause of the crash with which its log ends.
    pub fn crash(&self) -> Option<String> {
        self.log.crash(&self.secrets())
    }

    /// Whether it may wait for the Lease of its previous process when it starts again.
    pub fn elects_leader(&self) -> bool {
        self.log.mentions_leader_election()
    }

    /// Each end of the operator that we did not cause, such as "exited with status 1". Only the first call gets them.
    pub fn exits(&mut self) -> UnboundedReceiver<String> {
        std::mem::replace(&mut self.exits, unbounded_channel().1)
    }

    /// The tokens that we gave it.
    pub fn secrets(&self) -> Vec<String> {
        self.launch.iter().map(|launch| &launch.token).chain(&self.tokens).cloned().collect()
    }

    /// Ends the operator and removes what [`Plan::start`] made for this case alone. Delete its resources first, so that
    /// it can finalize them.
    pub async fn stop(mut self) -> Result<(), Error> {
        self.log_followers.clear();
        if let Some(process) = self.process.get_mut().take() {
            process.stop(if self.objects.throwaway { Duration::ZERO } else { GRACE }).await;
        }
        // A namespace takes seconds to go, and the next case would only make it again.
        self.made.retain(|made| !made.is_namespace());
        if self.objects.throwaway && !self.exclusive {
            return Ok(self.objects.delete(&self.made).await?);
        }
        self.objects.remove(&self.made).await?;
        // Those in the case's own namespace go with that.
        for home in self.pod_namespaces.iter().filter(|home| self.exclusive || **home != self.namespace) {
            self.remove_pods_and_leases(home).await?;
        }
        Ok(())
    }

    /// Waits until our pods in `home` are gone, and spares the next operator the wait for their Lease.
    async fn remove_pods_and_leases(&self, home: &str) -> Result<(), cluster::Error> {
        self.evict(home).await?;
        if self.objects.made_namespace(home) {
            let leases = Api::<Lease>::namespaced(self.objects.client.clone(), home);
            let deleted = leases.delete_collection(&DeleteParams::default(), &ListParams::default()).await;
            deleted.map_err(cluster::Error::api("delete the operator's Leases"))?;
        }
        Ok(())
    }
}
