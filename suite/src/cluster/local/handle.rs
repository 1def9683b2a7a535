//! The run's side of a local cluster: starts the host process, listens to it and ends it.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::{Arc, LazyLock};

use indicatif::MultiProgress;
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::net::TcpSocket;
use tokio::process::Command;
use tokio::sync::{mpsc, watch};

use super::error::Error;
use super::kept::{self, KeptCluster};
use super::protocol::{Answer, HostConfig, HostEvent};
use super::puller;
use crate::cluster::request::{LOCAL_PREFIX, Request};
use crate::node::isolation::{self, KUBERNETES_SERVICE, Namespace};
use crate::node::{ExecError, ExecOutput, ExecRequest, HostRequest, PodPrograms, disk};
use crate::problem::Problem;
use crate::process::Role;
use crate::programs;

/// A running local cluster. Dropping it removes the cluster, unless an earlier run has kept that.
pub struct Local {
    host: Arc<Host>,
    note: KeptCluster,
    /// What a process joins to be in the cluster. There are none unless it is isolated.
    namespaces: Vec<Namespace>,
    /// Why the cluster ended, once it has ended by itself.
    loss: watch::Receiver<Option<String>>,
    keep: bool,
    confined: bool,
    progress: MultiProgress,
}

impl Local {
    /// Fetches what is missing and starts the cluster, or joins the kept one that the request names. Dropping the
    /// future leaves nothing behind.
    pub async fn start(request: &Request, progress: &MultiProgress) -> Result<Self, Error> {
        let local = Self::start_or_join(request, progress).await?;
        if !request.node.pods.are_processes() {
            let node = local
                .host
                .request(&HostRequest::AskForImages)?
                .1
                .ok_or(io::Error::from(io::ErrorKind::NotConnected))?;
            puller::serve(node.into(), request.images.clone(), progress.clone())?;
        }
        Ok(local)
    }

    async fn start_or_join(request: &Request, progress: &MultiProgress) -> Result<Self, Error> {
        let software = async {
            let plan = &request.node;
            let needs_none = plan.packages.is_empty() || plan.images.is_empty();
            let prefix = if needs_none { None } else { Some(programs::fetch(&plan.packages, progress).await?) };
            let runtime =
                if plan.pods.are_processes() { None } else { Some(programs::container_runtime(progress).await?) };
            Ok::<_, Error>(PodPrograms { runtime, ..PodPrograms::find(plan, prefix.as_deref(), &request.base)? })
        };
        let folder = |name: &str| std::env::temp_dir().canonicalize().map(|all| all.join(name));
        if let Some(name) = &request.context {
            return Self::join(request, progress, folder(name)?, &software.await?);
        }
        let programs = async { Ok(programs::control_plane(request.kubernetes_version.as_deref(), progress).await?) };
        let (programs, software) = tokio::try_join!(programs, software)?;
        let config = HostConfig {
            folder: folder(&format!("{LOCAL_PREFIX}{:08x}", fastrand::u32(..)))?,
            programs,
            crds: request.crds.clone(),
            software,
            workers: request.workers,
            hidden: if request.confined { isolation::machine_sockets() } else { vec![] },
        };

        let (host, pid, mut events) = Host::spawn(&config)?;
        let cluster = match events.recv().await {
            Some(HostEvent::Ready(cluster)) => cluster,
            Some(HostEvent::Lost(cause)) => return Err(Error::Start(cause)),
            None => return Err(Error::Start(KILLED.to_owned())),
        };
        let fingerprint = request.keep.then(|| kept::fingerprint(&config.crds, &config.software));
        let note = KeptCluster { pid, cluster, fingerprint };
        Self::new(request, progress, host, note, move || match events.blocking_recv() {
            Some(HostEvent::Lost(cause)) => Some(cause),
            _ => None,
        })
    }

    fn join(
        request: &Request,
        progress: &MultiProgress,
        folder: PathBuf,
        software: &PodPrograms,
    ) -> Result<Self, Error> {
        let not_kept = |cause: io::Error| {
            Problem::new(format!("no cluster is kept in {}: {cause}", folder.display()))
                .cure("drop --context, add --keep, and use the name that this prints")
        };
        let note = KeptCluster::read(&folder).map_err(not_kept)?;
        if note.fingerprint != Some(kept::fingerprint(&request.crds, software)) {
            let problem = Problem::new(
                "the kept cluster has other CRDs or another `local` section than the profile, or another version of \
                 Shakedown started it",
            );
            return Err(problem.cure(format!("remove it with `kill {}`, and keep a new one", note.pid)).into());
        }
        let connect = || kept::socket(&folder, UnixStream::connect).map_err(not_kept);
        let (input, mut lifeline) = (connect()?, connect()?);
        let host = Host { connection: Mutex::new(Some(HostConnection { input, process: None })), folder };
        Self::new(request, progress, host, note, move || {
            let _ = io::copy(&mut lifeline, &mut io::sink());
            Some("the kept cluster has ended".to_owned())
        })
    }

    /// `end` blocks until the host has ended, and gives the cause if it knows one.
    fn new(
        request: &Request,
        progress: &MultiProgress,
        host: Host,
        note: KeptCluster,
        end: impl FnOnce() -> Option<String> + Send + 'static,
    ) -> Result<Self, Error> {
        let namespaces = note.cluster.namespaces.iter().map(|path| Namespace::open(path)).collect::<Result<_, _>>()?;
        let ((lost, loss), host) = (watch::channel(None), Arc::new(host));
        let still_wanted = Arc::downgrade(&host);
        let killed =
            move || still_wanted.upgrade().is_some_and(|host| host.connection.lock().is_some()).then(|| KILLED.into());
        // A thread, since the cluster may outlive the runtime that started it.
        std::thread::spawn(move || lost.send(end().or_else(killed)).ok());
        Ok(Self {
            host,
            note,
            namespaces,
            loss,
            keep: request.keep,
            confined: request.confined,
            progress: progress.clone(),
        })
    }

    /// A kubeconfig, with its credentials inline, for the administrator `shakedown`.
    pub fn kubeconfig(&self) -> &Path {
        &self.note.cluster.kubeconfig
    }

    pub fn audit_log(&self) -> &Path {
        &self.note.cluster.audit_log
    }

    /// Whether this machine lets a cluster be isolated.
    pub fn can_be_isolated() -> bool {
        static ALLOWED: LazyLock<bool> = LazyLock::new(isolation::is_allowed);
        *ALLOWED
    }

    pub fn isolated(&self) -> bool {
        !self.namespaces.is_empty()
    }

    /// A command that runs where the API server and the pods can be reached. If the cluster is isolated, the process
    /// also finds the folder `identity` (`token`, `ca.crt`, `namespace`) where a pod finds its service account.
    pub fn command(&self, program: &Path, identity: Option<&Path>) -> Command {
        let mut command = Command::new(program);
        if self.isolated() {
            isolation::enter(&mut command, self.namespaces.clone(), None, identity.map(Path::to_owned));
            if self.confined {
                // The operator has its home and its temporary files beside its identity.
                isolation::confine_command(&mut command, identity.and_then(Path::parent).map(Path::to_owned));
            }
            if identity.is_some() {
                command.env("KUBERNETES_SERVICE_HOST", KUBERNETES_SERVICE.to_string());
                command.env("KUBERNETES_SERVICE_PORT", "443");
            }
        }
        command
    }

    /// Gives such a command an address and ports of its own, as a pod has, if the cluster is isolated.
    pub fn give_own_network(&self, command: &mut Command) -> Result<(), Error> {
        if self.isolated() {
            let network = self.host.request(&HostRequest::NewNetwork)?.1;
            let network = network.ok_or(io::Error::from(io::ErrorKind::AddrNotAvailable))?;
            isolation::enter(command, vec![network.into()], None, None);
        }
        Ok(())
    }

    /// A socket that the cluster's pods and commands can reach.
    pub fn listen(&self) -> Result<TcpListener, Error> {
        Ok(self.host.request(&HostRequest::Listen)?.1.ok_or(io::Error::from(io::ErrorKind::AddrNotAvailable))?.into())
    }

    /// A socket in the network of the pod that has this address.
    pub fn socket_of(&self, pod: Ipv4Addr) -> Result<TcpSocket, Error> {
        let socket = self.host.request(&HostRequest::SocketOf(pod))?.1;
        Ok(TcpSocket::from_std_stream(socket.ok_or(io::Error::from(io::ErrorKind::AddrNotAvailable))?.into()))
    }

    /// Dropping the future kills the command.
    pub async fn exec(&self, request: ExecRequest) -> io::Result<ExecOutput> {
        let host = self.host.clone();
        let (_, socket) = tokio::task::spawn_blocking(move || host.request(&HostRequest::Exec(request))).await??;
        let socket = UnixStream::from(socket.ok_or(io::ErrorKind::NotConnected)?);
        socket.set_nonblocking(true)?;
        let mut answer = Vec::new();
        tokio::net::UnixStream::from_std(socket)?.read_to_end(&mut answer).await?;
        serde_json::from_slice::<Result<_, ExecError>>(&answer)?.map_err(io::Error::other)
    }

    /// Pulls an image while no case's deadline runs. The pod that needs it shows any failure. A name with no tag is
    /// left alone, since an operator may add one.
    pub async fn prefetch(&self, image: &str, request: &Request) {
        let has_tag = image.rsplit('/').next().is_some_and(|name| name.contains(':'));
        if has_tag && !request.node.pods.are_processes() && request.node.image(image).is_none() {
            let _ = request.images.clone().pull(image, &self.progress).await;
        }
    }

    /// Returns once the host has done it.
    pub fn send(&self, request: HostRequest) -> Result<(), Error> {
        Ok(self.host.request(&request).map(drop)?)
    }

    /// How many faults of this namespace have matched no pod.
    pub fn unfired_pod_faults(&self, namespace: &str) -> Result<u8, Error> {
        Ok(self.host.request(&HostRequest::CountUnfired(namespace.to_owned()))?.0)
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
    connection: Mutex<Option<HostConnection>>,
    folder: PathBuf,
}

struct HostConnection {
    input: UnixStream,
    /// Present if we started it. It then lives for as long as we hold its input.
    process: Option<Child>,
}

impl Host {
    /// Also returns its process id and its reports.
    fn spawn(config: &HostConfig) -> io::Result<(Self, u32, mpsc::UnboundedReceiver<HostEvent>)> {
        let (mut input, theirs) = UnixStream::pair()?;
        let mut command = std::process::Command::new("/proc/self/exe");
        command.arg0("shakedown").arg(Role::ClusterHost.flag()).envs(Role::ClusterHost.variable()).current_dir("/");
        // In a process group of its own, it gets no Ctrl-C, and so ends only when the run tells it to.
        command.process_group(0).stdin(OwnedFd::from(theirs)).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = command.spawn()?;
        // The command holds the host's end of the socket, and would hide the host's death.
        drop(command);
        let output = BufReader::new(process.stdout.take().expect("the host's output is piped"));
        let sent = input.write_all((serde_json::to_string(config)? + "\n").as_bytes());
        let (pid, connection) = (process.id(), Mutex::new(Some(HostConnection { input, process: Some(process) })));
        let host = Self { connection, folder: config.folder.clone() };
        sent?;
        let (sender, events) = mpsc::unbounded_channel();
        std::thread::spawn(move || {
            let mut events = output.lines().map_while(Result::ok).filter_map(|line| serde_json::from_str(&line).ok());
            events.try_for_each(|event| sender.send(event)).ok()
        });
        Ok((host, pid, events))
    }

    fn request(&self, request: &HostRequest) -> io::Result<Answer> {
        request.send(&self.connection.lock().as_ref().ok_or(io::ErrorKind::NotConnected)?.input)
    }

    /// Lets the host outlive us. Returns false if it is gone.
    fn release(&self) -> bool {
        self.request(&HostRequest::Keep).is_ok() && self.connection.lock().take().is_some()
    }

    fn end(&self) -> Result<(), Error> {
        let Some(HostConnection { input, process: Some(mut process) }) = self.connection.lock().take() else {
            return Ok(());
        };
        // The end of its input is the host's cue.
        drop(input);
        process.wait()?;
        // The host has removed the folder unless it was killed.
        disk::remove(&self.folder).map_err(|cause| Error::Remove { path: self.folder.clone(), cause })
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if let Err(error) = self.end() {
            tracing::warn!("{error}");
        }
    }
}
