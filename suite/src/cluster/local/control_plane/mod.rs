//! etcd, the API server, the controller manager and the scheduler, as children of the host.

mod crds;
mod credentials;
mod flags;

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{select_all, try_join_all};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::{Api, Client};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use tokio::process::{Child, Command};

use super::protocol::HostConfig;
use crate::cluster::audit;
use crate::node::network::Network;
use crate::process::describe;
pub use credentials::{ADMINISTRATOR, Credentials, NODE};
pub use flags::AUDIT_LOG;
use flags::{AUDIT_POLICY, ETCD_SOCKET};

const POLL: Duration = Duration::from_millis(15);
/// How long one step of the start may take on a starved machine.
const STEP_DEADLINE: Duration = Duration::from_secs(120);

/// Why the control plane did not start, or ended.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot start {program}: {cause}")]
    Spawn { program: String, cause: io::Error },
    #[error("{program} {how}; its log ends:\n{log}")]
    Ended { program: &'static str, how: String, log: String },
    #[error("{program} was not ready after {STEP_DEADLINE:?}; its log ends:\n{log}")]
    Slow { program: &'static str, log: String },
    #[error("the API server refused the CRD {name}: {cause}")]
    Crd { name: String, cause: String },
}

pub struct ControlPlane<'a> {
    config: &'a HostConfig,
    network: &'a Network,
    running: Vec<(&'static str, Child)>,
}

impl<'a> ControlPlane<'a> {
    pub fn new(config: &'a HostConfig, network: &'a Network) -> Self {
        Self { config, network, running: Vec::new() }
    }

    /// Starts etcd and the API server. Returns the minor version of Kubernetes as soon as requests are answered.
    pub async fn start_api_server(&mut self, client: &Client) -> Result<u32, Error> {
        let HostConfig { folder, programs, .. } = self.config;
        let written =
            fs::write(folder.join(AUDIT_POLICY), audit::POLICY).and_then(|()| fs::write(folder.join(AUDIT_LOG), ""));
        written.map_err(|cause| Error::Spawn { program: "kube-apiserver".to_owned(), cause })?;

        self.spawn("etcd", &programs.etcd, flags::etcd())?;
        // An API server that finds no socket tries again only after a second.
        self.wait_for("etcd", until(async || folder.join(ETCD_SOCKET).exists().then_some(()))).await?;
        self.spawn(
            "kube-apiserver",
            &programs.api_server,
            flags::api_server(self.network, programs, self.config.workers),
        )?;
        let minor = async || client.apiserver_version().await.ok()?.git_version.split('.').nth(1)?.parse().ok();
        self.wait_for("kube-apiserver", until(minor)).await
    }

    /// Installs the CRDs and starts the rest. Returns when the controllers are at work.
    pub async fn start_controllers(&mut self, client: &Client, minor: u32) -> Result<(), Error> {
        let HostConfig { programs, crds, .. } = self.config;
        self.spawn("kube-scheduler", &programs.scheduler, flags::scheduler(minor))?;
        let installed = async {
            until(async || get(client, "/readyz/poststarthook/crd-informer-synced").await).await;
            try_join_all(crds.iter().map(|crd| crds::install(client, crd, minor))).await
        };
        self.wait_for("kube-apiserver", installed).await??;

        // A controller manager that finds the API server unhealthy also sleeps for a second.
        self.wait_for("kube-apiserver", until(async || get(client, "/readyz").await)).await?;
        let flags = flags::controller_manager(minor, self.network.isolated(), self.config.workers);
        self.spawn("kube-controller-manager", &programs.controller_manager, flags)?;
        let accounts = Api::<ServiceAccount>::namespaced(client.clone(), "default");
        self.wait_for("kube-controller-manager", until(async || accounts.get("default").await.ok().map(drop))).await
    }

    /// Resolves when any of the programs ends.
    pub async fn ended(&mut self) -> Error {
        let (status, index, _) = select_all(self.running.iter_mut().map(|(_, child)| child.wait().boxed())).await;
        let program = self.running[index].0;
        Error::Ended { program, how: status.map_or_else(|error| error.to_string(), describe), log: self.tail(program) }
    }

    /// The program inherits none of our environment, and is killed when it is dropped or the host dies. Call this on
    /// the host's main thread: the kernel kills the program when the spawning thread ends.
    #[allow(unsafe_code)]
    fn spawn(&mut self, name: &'static str, program: &Path, flags: Vec<String>) -> Result<(), Error> {
        let folder = &self.config.folder;
        let spawned = File::create(folder.join(format!("{name}.log"))).and_then(|log| {
            let mut command = Command::new(program);
            command.env_clear().stdin(Stdio::null()).kill_on_drop(true);
            // SAFETY: the closure makes one system call and allocates nothing.
            unsafe { command.pre_exec(|| Ok(prctl::set_pdeathsig(Signal::SIGKILL)?)) };
            // Collecting garbage less often trades memory for speed.
            command.env("GOGC", "400");
            // etcd 3.4 starts on Arm only with this.
            command.envs(cfg!(target_arch = "aarch64").then_some(("ETCD_UNSUPPORTED_ARCH", "arm64")));
            // The others wait for the API server, and with more threads would only spend its cores on waking them.
            command.envs((name != "kube-apiserver").then_some(("GOMAXPROCS", "1")));
            command.args(flags).current_dir(folder).stdout(log.try_clone()?).stderr(log).spawn()
        });
        let child = spawned.map_err(|cause| Error::Spawn { program: program.display().to_string(), cause })?;
        self.running.push((name, child));
        Ok(())
    }

    /// Waits for a sign of life from `program`, unless a program ends first.
    async fn wait_for<T>(&mut self, program: &'static str, sign: impl Future<Output = T>) -> Result<T, Error> {
        let outcome = tokio::select! {
            outcome = tokio::time::timeout(STEP_DEADLINE, sign) => outcome,
            error = self.ended() => return Err(error),
        };

        outcome.map_err(|_| Error::Slow { program, log: self.tail(program) })
    }

    fn tail(&self, program: &str) -> String {
        let mut end = Vec::new();
        if let Ok(mut log) = File::open(self.config.folder.join(format!("{program}.log"))) {
            // A short log cannot be sought in this way, and is read whole.
            let _ = log.seek(SeekFrom::End(-4096));
            let _ = log.read_to_end(&mut end);
        }
        let end = String::from_utf8_lossy(&end);
        let lines: Vec<_> = end.lines().collect();
        lines[lines.len().saturating_sub(10)..].join("\n")
    }
}

async fn get(client: &Client, path: &str) -> Option<String> {
    client.request_text(http::Request::get(path).body(Vec::new()).ok()?).await.ok()
}

/// Polls, since a control plane that is starting cannot be watched yet.
async fn until<T>(mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    loop {
        match attempt().await {
            Some(found) => return found,
            None => tokio::time::sleep(POLL).await,
        }
    }
}
