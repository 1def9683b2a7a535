//! The harness's side of a local cluster: starts the host process, listens to it and ends it.

use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::sync::{Arc, Mutex, MutexGuard};

use indicatif::MultiProgress;
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::sync::{mpsc, watch};

use super::host::{self, Answer, Orders, Report, Wish};
use super::isolation::{self, Namespace};
use super::kept::{self, Note};
use super::network::KUBERNETES_SERVICE;
use super::software::Software;
use super::{Error, ExecRequest, Members, NAME, Outcome, PodFaultRule};
use crate::cluster::{Request, audit};
use crate::programs;

/// A running local cluster. Dropping it removes the cluster, unless an earlier run has kept that.
pub struct Local {
    host: Arc<Host>,
    note: Note,
    /// What a process joins to be in the cluster. There are none unless it is isolated.
    namespaces: Vec<Namespace>,
    /// Why the cluster ended, once it has ended by itself.
    loss: watch::Receiver<Option<String>>,
    keep: bool,
}

impl Local {
    /// Fetches what is missing and starts the cluster, or joins the kept one that the request names. Dropping the
    /// future leaves nothing behind.
    pub async fn start(request: &Request, progress: &MultiProgress) -> Result<Self, Error> {
        let software = async {
            let packages = &request.node.packages;
            let prefix = if packages.is_empty() { None } else { Some(programs::fetch(packages, progress).await?) };
            Software::find(&request.node, prefix.as_deref(), &request.base)
        };
        let folder = |name: &str| std::env::temp_dir().canonicalize().map(|all| all.join(name));
        if let Some(name) = &request.context {
            return Self::join(request, folder(name)?, &software.await?);
        }
        let programs = async { Ok(programs::control_plane(request.kubernetes_version.as_deref(), progress).await?) };
        let (programs, software) = tokio::try_join!(programs, software)?;
        let orders = Orders {
            folder: folder(&format!("{NAME}{:08x}", fastrand::u32(..)))?,
            programs,
            audit_policy: audit::POLICY.to_owned(),
            crds: request.crds.clone(),
            software,
        };

        let (host, pid, mut reports) = Host::spawn(&orders)?;
        let cluster = match reports.recv().await {
            Some(Report::Ready(cluster)) => cluster,
            Some(Report::Lost(cause)) => return Err(Error::Start(cause)),
            None => return Err(Error::Start(KILLED.to_owned())),
        };
        let recipe = request.keep.then(|| kept::recipe(&orders.crds, &orders.software));
        let note = Note { pid, cluster, recipe };
        Self::new(request, host, note, move || match reports.blocking_recv() {
            Some(Report::Lost(cause)) => Some(cause),
            _ => None,
        })
    }

    fn join(request: &Request, folder: PathBuf, software: &Software) -> Result<Self, Error> {
        let connect = || kept::socket(&folder, UnixStream::connect);
        let found = Note::read(&folder).and_then(|note| Ok((note, connect()?, connect()?)));
        let (note, input, mut lifeline) = found.map_err(|cause| Error::NotKept { path: folder.clone(), cause })?;
        if note.recipe != Some(kept::recipe(&request.crds, software)) {
            return Err(Error::Unlike(note.pid));
        }
        let host = Host { hold: Mutex::new(Some(Hold { input, process: None })), folder };
        Self::new(request, host, note, move || {
            let _ = io::copy(&mut lifeline, &mut io::sink());
            Some("the kept cluster has ended".to_owned())
        })
    }

    /// `end` blocks until the host has ended, and gives the cause if it knows one.
    fn new(
        request: &Request,
        host: Host,
        note: Note,
        end: impl FnOnce() -> Option<String> + Send + 'static,
    ) -> Result<Self, Error> {
        let namespaces = note.cluster.namespaces.iter().map(|path| Namespace::open(path)).collect::<Result<_, _>>()?;
        let ((lost, loss), host) = (watch::channel(None), Arc::new(host));
        let still_wanted = Arc::downgrade(&host);
        let killed = move || still_wanted.upgrade().is_some_and(|host| host.hold().is_some()).then(|| KILLED.into());
        // A thread, since the cluster may outlive the runtime that started it.
        std::thread::spawn(move || lost.send(end().or_else(killed)).ok());
        Ok(Self { host, note, namespaces, loss, keep: request.keep })
    }

    /// A kubeconfig, with its credentials inline, for the administrator `shakedown`.
    pub fn kubeconfig(&self) -> &Path {
        &self.note.cluster.kubeconfig
    }

    pub fn audit_log(&self) -> &Path {
        &self.note.cluster.audit_log
    }

    /// The API server's URL. It is the same for us and for a process of [`Self::command`].
    pub fn server(&self) -> &str {
        &self.note.cluster.server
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
    pub async fn run(&self, errand: ExecRequest) -> io::Result<Outcome> {
        let host = self.host.clone();
        let (_, socket) = tokio::task::spawn_blocking(move || host.wish(&Wish::Run(errand))).await??;
        let socket = UnixStream::from(socket.ok_or(io::ErrorKind::NotConnected)?);
        socket.set_nonblocking(true)?;
        let mut answer = Vec::new();
        tokio::net::UnixStream::from_std(socket)?.read_to_end(&mut answer).await?;
        serde_json::from_slice::<Result<_, String>>(&answer)?.map_err(io::Error::other)
    }

    pub fn inject_pod_fault(&self, affliction: PodFaultRule) -> Result<(), Error> {
        Ok(self.host.wish(&Wish::Afflict(affliction)).map(drop)?)
    }

    /// Lets the node tell a simulated member from a one-off pod, which it completes.
    pub fn declare(&self, members: Members) -> Result<(), Error> {
        Ok(self.host.wish(&Wish::Declare(members)).map(drop)?)
    }

    /// How many afflictions of this namespace have met no pod.
    pub fn unfired_pod_faults(&self, namespace: &str) -> Result<u8, Error> {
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
        if self.keep && self.loss.borrow().is_none() {
            self.note.write(&self.host.folder)?;
            if self.host.release() {
                return Ok(Some(self.note.advice(&self.host.folder)));
            }
        }
        let host = self.host.clone();
        tokio::task::spawn_blocking(move || host.end()).await.map_err(io::Error::other)?.map(|()| None)
    }
}

const KILLED: &str = "the local cluster's process was killed";

/// The host process.
struct Host {
    hold: Mutex<Option<Hold>>,
    folder: PathBuf,
}

struct Hold {
    input: UnixStream,
    /// Present if we started it. It then lives for as long as we hold its input.
    process: Option<Child>,
}

impl Host {
    /// Also returns its process id and its reports.
    fn spawn(orders: &Orders) -> io::Result<(Self, u32, mpsc::UnboundedReceiver<Report>)> {
        let (mut input, theirs) = UnixStream::pair()?;
        let mut process = host::command().stdin(OwnedFd::from(theirs)).spawn()?;
        let output = BufReader::new(process.stdout.take().expect("the host's output is piped"));
        let sent = input.write_all(&orders.line()?);
        let (pid, hold) = (process.id(), Mutex::new(Some(Hold { input, process: Some(process) })));
        let host = Self { hold, folder: orders.folder.clone() };
        sent?;
        let (sender, reports) = mpsc::unbounded_channel();
        std::thread::spawn(move || {
            let mut reports = output.lines().map_while(Result::ok).filter_map(|line| serde_json::from_str(&line).ok());
            reports.try_for_each(|report| sender.send(report)).ok()
        });
        Ok((host, pid, reports))
    }

    fn hold(&self) -> MutexGuard<'_, Option<Hold>> {
        self.hold.lock().expect("no holder panics")
    }

    fn wish(&self, wish: &Wish) -> io::Result<Answer> {
        wish.make(&self.hold().as_ref().ok_or(io::ErrorKind::NotConnected)?.input)
    }

    /// Lets the host outlive us. Returns false if it is gone.
    fn release(&self) -> bool {
        self.wish(&Wish::Keep).is_ok() && self.hold().take().is_some()
    }

    fn end(&self) -> Result<(), Error> {
        let Some(Hold { input, process: Some(mut process) }) = self.hold().take() else { return Ok(()) };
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
