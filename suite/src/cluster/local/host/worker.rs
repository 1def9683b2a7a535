//! The process that runs the control plane and the node.

use std::convert::Infallible;
use std::io;
use std::net::TcpListener;
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::Arc;

use futures::future::OptionFuture;
use tokio::signal::unix::{SignalKind, signal};

use super::server::HostServer;
use crate::cluster::local::control_plane::{self, ControlPlane, Credentials};
use crate::cluster::local::kept;
use crate::cluster::local::protocol::{HostConfig, HostEvent, Ready};
use crate::node::images::ImageService;
use crate::node::network::{self, Network};
use crate::node::runtime::{self, Confinement};
use crate::node::{self, ExecRequests, Faults, Node, disk, isolation};
use crate::pki;
use crate::problem::Cure;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {0}: {1}")]
    Io(&'static str, io::Error),
    #[error(
        "this profile needs an isolated cluster, and its Linux namespaces cannot be set up: {0}{cure}",
        cure = Cure(
            "on Ubuntu, allow them with `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`; elsewhere, check that \
             `user.max_user_namespaces` is not 0; in Docker, add `--security-opt seccomp=unconfined --security-opt \
             apparmor=unconfined`; or use `--cluster kind`"
        )
    )]
    Isolation(io::Error),
    #[error(
        "the disk that holds the cluster's folder, {0}, is full{cure}",
        cure = Cure("make room, or set TMPDIR to a folder that has some")
    )]
    Full(PathBuf),
    #[error("cannot make credentials: {0}")]
    Credentials(#[from] pki::Error),
    #[error(transparent)]
    ControlPlane(#[from] control_plane::Error),
    #[error(transparent)]
    Node(#[from] node::Error),
    #[error(transparent)]
    Runtime(#[from] runtime::Error),
}

/// Runs the cluster until it is lost or no longer wanted. An isolated one is reached through `outer_listener`,
/// on the machine's loopback.
pub fn work(config: HostConfig, outer_listener: Option<TcpListener>) -> Result<(), Error> {
    // The client logs each failed request as an error, and polling a server that is starting makes many.
    tracing_subscriber::fmt().with_env_filter("warn,kube_client=off").with_writer(io::stderr).with_ansi(false).init();
    // A program that links this library may bring a second provider, and then rustls picks none.
    let _ = (*pki::cryptography()).clone().install_default();
    let input = io::stdin().as_fd().try_clone_to_owned().map_err(|cause| Error::Io("read requests", cause))?;
    let later_runs =
        kept::socket(&config.folder, UnixListener::bind).map_err(|cause| Error::Io("make a socket", cause))?;
    let network = outer_listener.as_ref().map_or_else(Network::loopback, Network::behind);
    let network = network.map_err(|cause| Error::Io("reserve addresses", cause))?;
    let namespaces = outer_listener
        .as_ref()
        .map_or(Ok(Vec::new()), |_| isolation::set_up_cluster(&config.folder, network.node, &config.hidden));
    let namespaces = namespaces.map_err(Error::Isolation)?;
    let paths =
        namespaces.iter().map(isolation::Namespace::path).collect::<Result<_, _>>().map_err(Error::Isolation)?;

    let (unwanted, input_ended) = tokio::sync::oneshot::channel();
    let (faults, (sender, execs)) = (Faults::default(), tokio::sync::mpsc::unbounded_channel());
    let images = ImageService::default();
    let server = HostServer { network: network.clone(), faults: faults.clone(), images: images.clone(), execs: sender };
    std::thread::spawn(move || match server.serve(&input.into()) {
        true => server.serve_later_runs(&later_runs),
        false => _ = unwanted.send(()),
    });
    let folder = config.folder.clone();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|cause| Error::Io("start a runtime", cause))?.block_on(async {
        let mut orphaned = signal(SignalKind::terminate()).map_err(|cause| Error::Io("await signals", cause))?;
        tokio::select! {
            Err(error) = serve(config, network, paths, faults, images, execs) => {
                Err(if disk::is_full(&folder) { Error::Full(folder.clone()) } else { error })
            }
            Some(Err(cause)) = OptionFuture::from(outer_listener.map(network::forward_to_api_server)) => Err(Error::Io("accept a client", cause)),
            () = disk::full(&folder) => Err(Error::Full(folder.clone())),
            Ok(()) = input_ended => Ok(()),
            _ = orphaned.recv() => Ok(()),
        }
    })
}

async fn serve(
    config: HostConfig,
    network: Network,
    namespaces: Vec<PathBuf>,
    faults: Faults,
    images: ImageService,
    execs: ExecRequests,
) -> Result<Infallible, Error> {
    let confinement = Confinement::choose(&config.software.plan, &config.folder).await?;
    let credentials = Credentials::issue(&config.folder, &network)?;
    let mut control_plane = ControlPlane::new(&config, &network);
    let administrator = credentials.client(control_plane::ADMINISTRATOR).await?;
    let minor = control_plane.start_api_server(&administrator).await?;

    let ready = Ready {
        kubeconfig: credentials.kubeconfig(control_plane::ADMINISTRATOR),
        audit_log: config.folder.join(control_plane::AUDIT_LOG),
        namespaces,
    };
    let client = credentials.client(control_plane::NODE).await?;
    if config.workers {
        let started = node::heartbeat::start(credentials.config(control_plane::NODE).await?, faults.clone());
        started.map_err(|cause| Error::Io("start a runtime", cause))?;
    }
    let node = Arc::new(Node {
        client,
        software: config.software.clone(),
        confinement,
        folder: config.folder.clone(),
        network: network.clone(),
        has_workers: config.workers,
        faults,
        partitions: Default::default(),
        images,
        services: Default::default(),
        config_changes: tokio::sync::broadcast::Sender::new(256),
        abort,
    });
    let (registered, has_node) = tokio::sync::oneshot::channel();
    let control = async {
        control_plane.start_controllers(&administrator, minor).await?;
        let _ = has_node.await;
        HostEvent::Ready(ready).send();
        Err::<Infallible, _>(control_plane.ended().await)
    };
    tokio::select! {
        Err(error) = control => Err(error.into()),
        Err(error) = node::run(node, credentials.kubelet_tls, execs, registered) => Err(error.into()),
    }
}

/// Reports the cause at once, ahead of the shutdown, which can be slow.
fn abort(error: node::Error) {
    HostEvent::Lost(error.to_string()).send();
    let _ = nix::sys::signal::raise(nix::sys::signal::Signal::SIGTERM);
}
