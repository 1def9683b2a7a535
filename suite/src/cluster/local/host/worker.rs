//! The process that a local cluster lives in: the current executable again, diverted before `main`.
//!
//! That works in any program that links this library, a test binary included, and it starts with one thread, which
//! new namespaces demand. The host reads [`Orders`] and then [`Wish`]es from its standard input, and writes
//! [`Report`]s, a line each, to its standard output.
//! When its input ends, however that comes about, it removes the cluster.

mod disk;
mod keeper;
mod wishes;

use std::convert::Infallible;
use std::io::{self, Write};
use std::net::TcpListener;
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use futures::future::OptionFuture;
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};

use super::control_plane::{self, ControlPlane, Credentials};
use super::network::{self, Network};
use super::node::{self, Errands, Faults, Node};
use super::runtime::{self, Confinement};
use super::software::Software;
use super::{isolation, kept};
use crate::{pki, programs};

pub use disk::remove;
use wishes::Granter;
pub use wishes::{Answer, Wish};

const DIVERT: &str = "SHAKEDOWN_INTERNAL_HOST";

#[derive(Deserialize, Serialize)]
pub struct Orders {
    /// For all of the cluster's files. The host creates it.
    pub folder: PathBuf,
    pub programs: programs::ControlPlane,
    pub audit_policy: String,
    pub crds: Vec<serde_json::Value>,
    pub software: Software,
}

impl Orders {
    pub fn line(&self) -> io::Result<Vec<u8>> {
        Ok((serde_json::to_string(self)? + "\n").into_bytes())
    }
}

#[derive(Deserialize, Serialize)]
pub enum Report {
    Ready(Ready),
    /// The cluster did not start, or has ended, for this reason.
    Lost(String),
}

#[derive(Deserialize, Serialize)]
pub struct Ready {
    pub kubeconfig: PathBuf,
    pub audit_log: PathBuf,
    pub server: String,
    /// Where to open the namespaces of an isolated cluster.
    pub namespaces: Vec<PathBuf>,
}

impl Report {
    fn send(&self) {
        // Nobody listens to a kept cluster.
        let _ = serde_json::to_string(self).map(|line| writeln!(io::stdout(), "{line}"));
    }
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("cannot {0}: {1}")]
    Io(&'static str, io::Error),
    #[error(
        "this profile needs an isolated cluster, and its Linux namespaces cannot be set up: {0}\n\
         On Ubuntu, allow them with `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`; elsewhere, see that \
         `user.max_user_namespaces` is not 0; in Docker, add `--security-opt seccomp=unconfined --security-opt \
         apparmor=unconfined`. Or use `--cluster kind`."
    )]
    Isolation(io::Error),
    #[error(
        "the disk that holds the cluster's folder, {0}, is full\n  cure: make room, or set TMPDIR to a folder that has some"
    )]
    Full(PathBuf),
    #[error(transparent)]
    ControlPlane(#[from] control_plane::Error),
    #[error(transparent)]
    Node(#[from] node::Error),
    #[error(transparent)]
    Runtime(#[from] runtime::Error),
}

/// The command that becomes a host. It has a process group of its own, so Ctrl-C reaches only the harness.
pub fn command() -> Command {
    let mut command = Command::new("/proc/self/exe");
    // Were the diversion ever missed, `main` would refuse this flag and not start cluster after cluster.
    command.arg0("shakedown").arg("--local-cluster-host").env(DIVERT, "1").process_group(0);
    command.current_dir("/").stdout(Stdio::piped()).stderr(Stdio::null());
    command
}

// SAFETY: the C library is ready when constructors run, and the host needs nothing that `main` would have set up.
#[allow(unsafe_code)]
#[ctor::ctor(unsafe)]
fn divert() {
    if std::env::var_os(DIVERT).is_some() {
        keeper::run();
    }
}

/// Runs the cluster until it is lost or no longer wanted. An isolated one has a `door`, on the machine's loopback.
fn work(orders: Orders, door: Option<TcpListener>) -> Result<(), Error> {
    // The client logs each failed request as an error, and polling a server that is starting makes many.
    tracing_subscriber::fmt().with_env_filter("warn,kube_client=off").with_writer(io::stderr).with_ansi(false).init();
    // A program that links this library may bring a second provider, and then rustls picks none.
    let _ = (*pki::cryptography()).clone().install_default();
    let input = io::stdin().as_fd().try_clone_to_owned().map_err(|cause| Error::Io("read wishes", cause))?;
    let guests = kept::socket(&orders.folder, UnixListener::bind).map_err(|cause| Error::Io("make a socket", cause))?;
    let network = door.as_ref().map_or_else(Network::loopback, Network::behind);
    let network = network.map_err(|cause| Error::Io("reserve addresses", cause))?;
    let namespaces = door.as_ref().map_or(Ok(Vec::new()), |_| isolation::furnish(&orders.folder, network.node()));
    let namespaces = namespaces.map_err(Error::Isolation)?;
    let paths =
        namespaces.iter().map(isolation::Namespace::path).collect::<Result<_, _>>().map_err(Error::Isolation)?;

    let (unwanted, input_ended) = tokio::sync::oneshot::channel();
    let (faults, (sender, errands)) = (Faults::default(), tokio::sync::mpsc::unbounded_channel());
    let granter = Granter { node: network.node(), faults: faults.clone(), errands: sender };
    std::thread::spawn(move || match granter.attend(&input.into()) {
        true => granter.welcome(&guests),
        false => _ = unwanted.send(()),
    });
    let folder = orders.folder.clone();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|cause| Error::Io("start a runtime", cause))?.block_on(async {
        let mut orphaned = signal(SignalKind::terminate()).map_err(|cause| Error::Io("await signals", cause))?;
        tokio::select! {
            Err(error) = serve(orders, network, paths, faults, errands) => Err(error),
            Some(Err(cause)) = OptionFuture::from(door.map(network::admit)) => Err(Error::Io("accept a client", cause)),
            () = disk::full(&folder) => Err(Error::Full(folder.clone())),
            Ok(()) = input_ended => Ok(()),
            _ = orphaned.recv() => Ok(()),
        }
    })
}

async fn serve(
    orders: Orders,
    network: Network,
    namespaces: Vec<PathBuf>,
    faults: Faults,
    errands: Errands,
) -> Result<Infallible, Error> {
    let confinement = Confinement::choose(&orders.software.plan, &orders.folder).await?;
    let credentials = Credentials::issue(&orders.folder, &network)?;
    let mut control_plane = ControlPlane::new(&orders, &network);
    let administrator = credentials.client(control_plane::ADMINISTRATOR).await?;
    let minor = control_plane.start_api_server(&administrator).await?;

    let ready = Ready {
        kubeconfig: credentials.kubeconfig(control_plane::ADMINISTRATOR),
        audit_log: orders.folder.join(control_plane::AUDIT_LOG),
        server: format!("https://{}", network.api_server()),
        namespaces,
    };
    let client = credentials.client(control_plane::NODE).await?;
    let node = Node::new(client, orders.software.clone(), confinement, orders.folder.clone(), network.clone(), faults);
    let (registered, has_node) = tokio::sync::oneshot::channel();
    let control = async {
        control_plane.start_controllers(&administrator, minor).await?;
        let _ = has_node.await;
        Report::Ready(ready).send();
        Err::<Infallible, _>(control_plane.ended().await)
    };
    tokio::select! {
        Err(error) = control => Err(error.into()),
        Err(error) = node.run(credentials.kubelet_tls(), errands, registered) => Err(error.into()),
    }
}

/// Ends the cluster from anywhere in the worker, because the node can no longer be trusted.
pub fn give_up(cause: String) {
    Report::Lost(cause).send();
    let _ = nix::sys::signal::raise(nix::sys::signal::Signal::SIGTERM);
}
