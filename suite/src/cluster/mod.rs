//! The cluster that cases run in: local, kind, or one that exists.

mod audit;
mod connection;
mod crd_gaps;
mod crds;
mod error;
mod faults;
mod kind;
pub mod local;
mod namespace;
mod objects;
mod removal;
mod request;
mod shared;
pub mod wait;
mod write;

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish};
use k8s_openapi::api::storage::v1::StorageClass;
use kube::ResourceExt;
use serde_json::Value;
use tokio::process::Command;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::process::Scratch;
pub use audit::{Actor, Deletion};
use audit::{Audit, Source};
use connection::Connection;
pub use error::{Error, explain};
pub use kind::Engine;
use kind::KindCluster;
use local::Local;

pub use namespace::random_id;
pub use objects::{Objects, RUN_LABEL, Reference, patch, patch_part};
pub use removal::HOLD;
pub use request::{ClusterInfo, Kind, Request};
use shared::SharedCluster;
pub use write::Write;

const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";

enum Host {
    Local(Box<Local>),
    Kind(Box<KindCluster>),
    /// The folder of its kubeconfig and, only to load images, the kind cluster on this machine that it may be.
    Existing(Box<Scratch>, Option<Box<KindCluster>>),
}

/// A running cluster. Dropping it removes what we made, as [`Cluster::stop`] does, but tells nobody how that went.
pub struct Cluster {
    pub connection: Connection,
    /// What this run has made in the cluster.
    pub objects: Arc<Objects>,
    pub facts: ClusterInfo,
    pub request: Request,
    audit: Option<Audit>,
    /// Present if the cluster outlives the run. It needs the host's kubeconfig, so it is dropped first.
    shared: Option<SharedCluster>,
    host: Host,
}

impl Cluster {
    /// Returns once pods can run and the CRDs are served. Dropping the future leaves nothing behind.
    pub async fn start(request: &Request, progress: &MultiProgress) -> Result<Self, Error> {
        request.check().map_err(|problem| problem.cure("correct the settings"))?;
        let run = random_id();
        let spinner = (request.kind != Kind::Local).then(|| {
            let spinner = progress.add(ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear));
            spinner.enable_steady_tick(Duration::from_millis(100));
            spinner
        });
        let say = |doing: &'static str| {
            if let Some(spinner) = &spinner {
                tracing::info!("{doing}");
                spinner.set_message(doing);
            }
        };

        say(if request.context.is_some() { "Connecting to the cluster" } else { "Creating a kind cluster" });
        let host = match request.kind {
            Kind::Local => Host::Local(Box::new(Local::start(request, progress).await?)),
            Kind::Kind => Host::Kind(Box::new(KindCluster::start(request, &run).await?)),
            Kind::Existing => {
                let folder = connection::private_copy(request.context.as_deref().unwrap_or_default())?;
                let kind = if request.takes_images() { KindCluster::start(request, &run).await.ok() } else { None };
                Host::Existing(Box::new(folder), kind.map(Box::new))
            }
        };
        let cluster = Self::connect(host, request, &run).await?;
        if request.kind != Kind::Local {
            say("Installing CRDs");
            cluster.objects.create_namespace(&crds::run_namespace(&run)).await?;
            cluster.objects.install_crds(&request.crds).await?;
            if let Host::Kind(kind) = &cluster.host {
                if kind.created() && !request.crds.is_empty() {
                    kind.restart_controller_manager().await?;
                }
                if request.workers {
                    kind::pin_add_ons(&cluster.connection.client).await?;
                }
                say("Waiting until pods can run");
                kind::await_pods_can_run(&cluster.connection.client, request.workers).await?;
            }
            say("Waiting for the garbage collector to learn of the CRDs");
            cluster.objects.await_collector(&request.crds).await?;
            cluster.flush_audit_log().await?;
        }
        Ok(cluster)
    }

    async fn connect(host: Host, request: &Request, run: &str) -> Result<Self, Error> {
        let (kubeconfig, log, throwaway) = match &host {
            Host::Local(local) => (local.kubeconfig().into(), Some(Source::File(local.audit_log().into())), true),
            Host::Kind(kind) => (kind.kubeconfig(), kind.audit_log().await?, kind.created()),
            Host::Existing(folder, _) => (folder.path().join("kubeconfig"), None, false),
        };
        let connection = Connection::open(&kubeconfig, request.kind == Kind::Existing).await?;
        let objects = Arc::new(Objects::new(connection.client.clone(), run, throwaway));
        let facts = ClusterInfo {
            kind: request.kind,
            kubernetes_version: connection.version.clone(),
            pods: if request.kind == Kind::Local { request.node.pods() } else { "real containers" }.to_owned(),
            one_etcd: request.kind != Kind::Existing,
            audited: log.is_some(),
        };
        let audit = log.map(|log| Audit::follow(log, run));
        let shared =
            (!throwaway).then(|| SharedCluster::new(objects.clone(), connection.config.clone(), &request.crds));
        Ok(Self { connection, objects, facts, request: request.clone(), audit, shared, host })
    }

    pub fn client(&self) -> kube::Client {
        self.connection.client.clone()
    }

    /// A file with one context, the current one, for programs that we start.
    pub fn kubeconfig(&self) -> &Path {
        &self.connection.kubeconfig
    }

    /// A socket that a process of [`Cluster::command`] can reach, or, with `for_pods`, a pod.
    pub async fn listen(&self, for_pods: bool) -> Result<TcpListener, Error> {
        let address = match &self.host {
            Host::Local(local) => return Ok(local.listen()?),
            Host::Kind(kind) if for_pods => kind.gateway().await?,
            _ => Ipv4Addr::LOCALHOST.into(),
        };
        TcpListener::bind((address, 0)).map_err(|cause| {
            Error::unusable(
                format!("cannot listen on {address}: {cause}"),
                "use a Docker engine that runs on this machine",
            )
        })
    }

    /// Whether claims of the default storage class can grow.
    pub async fn expands_volumes(&self) -> Result<bool, Error> {
        let classes = kube::Api::<StorageClass>::all(self.client()).list(&Default::default()).await;
        let classes = classes.map_err(Error::api("list the storage classes"))?;
        let default = |class: &&StorageClass| class.annotations().get(DEFAULT_CLASS).is_some_and(|flag| flag == "true");
        Ok(classes.iter().find(default).is_some_and(|class| class.allow_volume_expansion == Some(true)))
    }

    /// Returns once the nodes have recovered from an earlier case.
    pub async fn await_nodes(&self) -> Result<(), Error> {
        kind::await_pods_can_run(&self.connection.client, self.request.workers).await
    }

    /// Whether the whole cluster goes with the run. If not, it may hold other people's objects.
    pub fn throwaway(&self) -> bool {
        self.shared.is_none()
    }

    /// The local cluster, if this is one.
    pub fn local(&self) -> Option<&Local> {
        if let Host::Local(local) = &self.host { Some(local) } else { None }
    }

    /// Runs `program` where the cluster's API can be reached, and on a local cluster its pods too.
    pub fn command(&self, program: &Path) -> Command {
        self.local().map_or_else(|| Command::new(program), |local| local.command(program, None))
    }

    /// Gets an image ready before a pod waits for it: kind copies it from the Docker engine, if that has it.
    pub async fn load_image(&self, name: &str) -> Result<(), Error> {
        match &self.host {
            Host::Kind(kind) | Host::Existing(_, Some(kind)) => kind.load_image(name).await,
            Host::Local(local) => {
                local.prefetch(name, &self.request).await;
                Ok(())
            }
            Host::Existing(_, None) => Ok(()),
        }
    }

    /// A fresh namespace, labelled as ours, that has its default ServiceAccount.
    pub async fn namespace(&self, hint: &str) -> Result<String, Error> {
        let name = namespace::name(hint);
        self.objects.create_namespace(&name).await?;
        Ok(name)
    }

    /// Applies `object`, labelled as ours, in `namespace` unless it names its own. It never changes a foreign object.
    pub async fn apply(&self, object: &Value, namespace: &str) -> Result<Reference, Error> {
        self.objects.apply(object, namespace).await
    }

    /// Deletes what [`Cluster::apply`] made. If it does not go, the error says which finalizer holds what.
    pub async fn delete_and_wait(&self, objects: &[Reference]) -> Result<(), Error> {
        self.objects.delete_and_wait(objects, removal::TIMEOUT).await
    }

    /// The deletions in `namespace` from now on. Closed at once if there is no audit log, and later if it is lost.
    pub fn deletions(&self, namespace: &str) -> UnboundedReceiver<Deletion> {
        self.audit.as_ref().map_or_else(|| unbounded_channel().1, |audit| audit.listen(namespace))
    }

    /// The operator's writes for `namespace` from now on. Closed at once if there is no audit log.
    pub fn writes(&self, namespace: &str) -> UnboundedReceiver<Write> {
        self.audit.as_ref().map_or_else(|| unbounded_channel().1, |audit| audit.writes(namespace))
    }

    /// For how long the operator has been running a command in a pod of `namespace`. Zero if there is no audit log.
    pub fn longest_exec(&self, namespace: &str) -> std::time::Duration {
        self.audit.as_ref().map(|audit| audit.longest_exec(namespace)).unwrap_or_default()
    }

    /// Returns once every deletion that has been logged so far is in its receiver.
    pub async fn flush_audit_log(&self) -> Result<(), Error> {
        match &self.audit {
            Some(audit) => audit.drain(&self.connection.client).await,
            None => Ok(()),
        }
    }

    /// Resolves, with the cause, only if the control plane is lost.
    pub async fn died(&self) -> String {
        match self.local() {
            Some(local) => local.died().await,
            None => self.connection.lost().await,
        }
    }

    /// Removes what we made. With `keep` it leaves it, and returns how to reach and how to remove it.
    pub async fn stop(&self) -> Result<Option<String>, Error> {
        match (&self.host, &self.shared) {
            (host, Some(shared)) if self.request.keep => {
                let context = match host {
                    Host::Kind(kind) => kind.context(),
                    _ => self.request.context.clone().unwrap_or_default(),
                };
                Ok(Some(format!("context: {context}\nremove with: {}", shared.keep(&context))))
            }
            (_, Some(shared)) => shared.end().await.map(|()| None),
            (Host::Kind(kind), None) if self.request.keep => {
                Ok(Some(format!("kubeconfig: {}\nremove with: {}", self.kubeconfig().display(), kind.keep())))
            }
            (Host::Kind(kind), None) => kind.delete().await.map(|()| None),
            (Host::Local(local), None) => Ok(local.stop().await?),
            (Host::Existing(..), None) => Ok(None),
        }
    }
}
