//! The harness's side of a local cluster: starts the host process, listens to it and ends it.

use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::sync::{Arc, Mutex};

use indicatif::MultiProgress;
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::sync::{mpsc, watch};

use super::{Affliction, Errand, Error, Outcome};
use super::host::{self, Answer, Orders, Report, Wish};
use super::isolation::{self, Namespace};
use super::network::KUBERNETES_SERVICE;
use super::software::Software;
use crate::cluster::{Request, audit};
use crate::programs;

/// A running local cluster. Dropping it removes the cluster.
pub struct Local {
    host: Arc<Host>,
    cluster: host::Ready,
    /// What a process joins to be in the cluster. There are none unless it is isolated.
    namespaces: Vec<Namespace>,
    /// Why the cluster ended, once it has ended by itself.
    loss: watch::Receiver<Option<String>>,
    keep: bool,
}

impl Local {
    /// Fetches what is missing and starts the cluster. Dropping the future leaves nothing behind.
    pub async fn start(request: &Request, progress: &MultiProgress) -> Result<Self, Error> {
        let version = request.kubernetes_version.as_deref();
        let packages = async {
            if request.node.packages.is_empty() {
                return Ok(None);
            }
            Ok(Some(programs::fetch(&request.node.packages, progress).await?))
        };
        let (programs, packages) = tokio::try_join!(programs::control_plane(version, progress), packages)?;
        let orders = Orders {
            folder: std::env::temp_dir().canonicalize()?.join(format!("shakedown-cluster-{:08x}", fastrand::u32(..))),
            programs,
            audit_policy: audit::POLICY.to_owned(),
            crds: request.crds.clone(),
            software: Software::find(&request.node, packages.as_deref(), &request.base)?,
        };

        let (host, mut reports) = Host::spawn(&orders)?;
        let cluster = match reports.recv().await {
            Some(Report::Ready(cluster)) => cluster,
            Some(Report::Lost(cause)) => return Err(Error::Start(cause)),
            None => return Err(Error::Start(KILLED.to_owned())),
        };
        let namespaces = cluster.namespaces.iter().map(|path| Namespace::open(path)).collect::<Result<_, _>>()?;
        let (lost, loss) = watch::channel(None);
        let host = Arc::new(host);
        let still_wanted = Arc::downgrade(&host);
        // A thread, since the cluster may outlive the runtime that started it.
        std::thread::spawn(move || match reports.blocking_recv() {
            Some(Report::Lost(cause)) => drop(lost.send(Some(cause))),
            _ if still_wanted.upgrade().is_some_and(|host| host.is_held()) => drop(lost.send(Some(KILLED.to_owned()))),
            _ => {}
        });
        Ok(Self { host, cluster, namespaces, loss, keep: request.keep })
    }

    /// A kubeconfig, with its credentials inline, for the administrator `shakedown`.
    pub fn kubeconfig(&self) -> &Path {
        &self.cluster.kubeconfig
    }

    pub fn audit_log(&self) -> &Path {
        &self.cluster.audit_log
    }

    /// The API server's URL. It is the same for us and for a process of [`Self::command`].
    pub fn server(&self) -> &str {
        &self.cluster.server
    }

    pub fn isolated(&self) -> bool {
        !self.namespaces.is_empty()
    }

    /// A command that runs where the API server and the pods can be reached.
    pub fn command(&self, program: &Path) -> Command {
        self.inside(program, None)
    }

    /// Like [`Self::command`]. If the cluster is isolated, the process also finds the folder `identity` (`token`,
    /// `ca.crt`, `namespace`) where a pod finds its service account.
    pub fn command_with_identity(&self, program: &Path, identity: &Path) -> Command {
        self.inside(program, Some(identity))
    }

    fn inside(&self, program: &Path, identity: Option<&Path>) -> Command {
        let mut command = Command::new(program);
        if self.isolated() {
            isolation::enter(&mut command, self.namespaces.clone(), None, identity.map(Path::to_owned));
            if identity.is_some() {
                command.env("KUBERNETES_SERVICE_HOST", KUBERNETES_SERVICE.to_string());
                command.env("KUBERNETES_SERVICE_PORT", "443");
            }
        }
        command
    }

    /// A socket that the cluster's pods and commands can reach.
    pub fn listen(&self) -> Result<TcpListener, Error> {
        Ok(self.host.wish(&Wish::Listen)?.1.ok_or(io::Error::from(io::ErrorKind::AddrNotAvailable))?.into())
    }

    /// Dropping the future kills the command.
    pub async fn run(&self, errand: Errand) -> io::Result<Outcome> {
        let host = self.host.clone();
        let (_, socket) = tokio::task::spawn_blocking(move || host.wish(&Wish::Run(errand))).await??;
        let socket = UnixStream::from(socket.ok_or(io::ErrorKind::NotConnected)?);
        socket.set_nonblocking(true)?;
        let mut answer = Vec::new();
        tokio::net::UnixStream::from_std(socket)?.read_to_end(&mut answer).await?;
        serde_json::from_slice::<Result<_, String>>(&answer)?.map_err(io::Error::other)
    }

    pub fn afflict(&self, affliction: Affliction) -> Result<(), Error> {
        Ok(self.host.wish(&Wish::Afflict(affliction)).map(drop)?)
    }

    /// How many afflictions of this namespace have met no pod.
    pub fn idle_afflictions(&self, namespace: &str) -> Result<u8, Error> {
        Ok(self.host.wish(&Wish::Idle(namespace.to_owned()))?.0)
    }

    pub fn cure(&self, namespace: &str) -> Result<(), Error> {
        Ok(self.host.wish(&Wish::Cure(namespace.to_owned())).map(drop)?)
    }

    /// Resolves only if the cluster is lost, with the program that ended and the end of its log.
    pub async fn died(&self) -> String {
        let cause = self.loss.clone().wait_for(Option::is_some).await.ok().and_then(|cause| cause.clone());
        match cause {
            Some(cause) => cause,
            None => std::future::pending().await,
        }
    }

    /// Returns once every process and the folder are gone. A kept cluster stays, and the text says how to use it.
    pub async fn stop(&self) -> Result<Option<String>, Error> {
        if self.keep
            && self.loss.borrow().is_none()
            && let Some(pid) = self.host.release()
        {
            let kubeconfig = self.kubeconfig().display();
            return Ok(Some(format!("kubeconfig: {kubeconfig}\nremove with: kill {pid}")));
        }
        let host = self.host.clone();
        tokio::task::spawn_blocking(move || host.end()).await.map_err(io::Error::other)?.map(|()| None)
    }
}

const KILLED: &str = "the local cluster's process was killed";

/// The host process, which lives for as long as we hold its standard input.
struct Host {
    process: Mutex<Option<(Child, UnixStream)>>,
    folder: PathBuf,
}

impl Host {
    fn spawn(orders: &Orders) -> io::Result<(Self, mpsc::UnboundedReceiver<Report>)> {
        let (mut input, theirs) = UnixStream::pair()?;
        let mut process = host::command().stdin(OwnedFd::from(theirs)).spawn()?;
        let output = BufReader::new(process.stdout.take().expect("the host's output is piped"));
        let sent = input.write_all(&orders.line()?);
        let host = Self { process: Mutex::new(Some((process, input))), folder: orders.folder.clone() };
        sent?;
        let (sender, reports) = mpsc::unbounded_channel();
        std::thread::spawn(move || {
            let mut reports = output.lines().map_while(Result::ok).filter_map(|line| serde_json::from_str(&line).ok());
            reports.try_for_each(|report| sender.send(report)).ok()
        });
        Ok((host, reports))
    }

    fn wish(&self, wish: &Wish) -> io::Result<Answer> {
        let held = self.process.lock().expect("no holder panics");
        wish.make(&held.as_ref().ok_or(io::ErrorKind::NotConnected)?.1)
    }

    fn take(&self) -> Option<(Child, UnixStream)> {
        self.process.lock().expect("no holder panics").take()
    }

    fn is_held(&self) -> bool {
        self.process.lock().expect("no holder panics").is_some()
    }

    /// Lets the host outlive us, and returns its process id.
    fn release(&self) -> Option<u32> {
        self.wish(&Wish::Keep).ok()?;
        self.take().map(|(process, _)| process.id())
    }

    fn end(&self) -> Result<(), Error> {
        let Some((mut process, input)) = self.take() else { return Ok(()) };
        // The end of its input is the host's cue.
        drop(input);
        process.wait()?;
        // The host has removed the folder unless it was killed.
        host::remove(&self.folder).map_err(|cause| Error::Remove { path: self.folder.clone(), cause })
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if let Err(error) = self.end() {
            tracing::warn!("{error}");
        }
    }
}
