//! The operator as a command on this machine.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::process::Command;

use super::certificates::Authority;
use super::error::profile_error;
use super::install::Installer;
use super::object::{is_admission, webhook_clients};
use super::source::Files;
use super::{Error, identity, via_proxy};
use crate::cluster::Cluster;
use crate::input::{self, Text, Vars};
use crate::problem::Problem;
use crate::process::{self, Scratch};
use crate::profile::operator as spec;
use crate::proxy::Proxy;

/// Where controller-runtime looks by default, below TMPDIR.
const CERTIFICATES: &str = "tmp/k8s-webhook-server/serving-certs";
/// The rest of our environment may hold credentials, or a proxy, that the operator must not get.
const INHERITED: [&str; 4] = ["PATH", "LANG", "LC_ALL", "TZ"];

/// The program that `text` names.
pub async fn find(text: &Text, base: &Path, vars: &Vars) -> Result<PathBuf, input::Error> {
    let (program, base) = (text.render(vars)?, base.to_owned());
    let found = tokio::task::spawn_blocking(move || process::find(&program, &base)).await.map_err(input::Error::new)?;
    found.map_err(|error| match error {
        process::Error::Find(Problem { message, cure: Some(cure) }) => profile_error(message, text.source(), cure),
        other => input::Error::new(other),
    })
}

/// `operator.run`, with its files read.
pub struct Run {
    pub program: PathBuf,
    pub rbac: Files,
    spec: spec::Run,
    webhooks: Files,
    base: PathBuf,
}

/// One case's command, ready to be started as often as needed.
pub struct Launch {
    pub token: String,
    proxy: Option<SocketAddr>,
    /// Other copies run beside it, which might want the same ports.
    has_company: bool,
    webhook_port: u16,
    vars: Vars,
    scratch: Scratch,
}

impl Run {
    pub async fn load(spec: &spec::Run, base: &Path, vars: &Vars) -> Result<Self, input::Error> {
        let Some(program) = spec.command.first() else {
            return Err(profile_error("`run.command` is empty", "command:", "name the program"));
        };
        let all = variables(vars, base, 1, 1);
        for text in spec.command.iter().chain(spec.env.values()) {
            text.render(&all)?;
        }
        let webhooks = Files::read(spec.webhooks.as_ref().map_or(&[], |webhooks| &webhooks.manifests), base, vars)?;
        let rbac = Files::read(&spec.rbac, base, vars)?;
        webhooks.render(vars)?;
        if !spec.rbac.is_empty()
            && !rbac.render(vars)?.iter().any(|object| super::object::kind(object).contains("Role"))
        {
            return Err(profile_error("`run.rbac` holds no role", "rbac:", "list the files of its roles"));
        }
        Ok(Self {
            program: find(program, base, vars).await?,
            rbac,
            spec: spec.clone(),
            webhooks,
            base: base.to_owned(),
        })
    }

    pub fn serves_webhooks(&self) -> bool {
        self.spec.webhooks.is_some()
    }

    pub fn fixed_port(&self) -> Option<u16> {
        self.spec.webhooks.as_ref()?.port
    }

    /// Its ServiceAccount must exist.
    pub async fn launch(&self, installer: &Installer<'_>, proxy: Option<&Proxy>) -> Result<Launch, Error> {
        let Installer { cluster, namespace, plan, vars } = *installer;
        let scratch = Scratch::new().map_err(Error::Files)?;
        for folder in ["home", "identity", CERTIFICATES] {
            std::fs::create_dir_all(scratch.path().join(folder)).map_err(Error::Files)?;
        }
        for (file, text) in plan.authority.issue(vec!["127.0.0.1".to_owned(), "localhost".to_owned()])? {
            std::fs::write(scratch.path().join(CERTIFICATES).join(file), text).map_err(Error::Files)?;
        }
        let token = identity::write(cluster, proxy, namespace, &scratch.path().join("identity")).await?;
        let webhook_port = self.fixed_port().map_or_else(free_port, Ok).map_err(Error::Files)?;
        let vars = variables(vars, scratch.path(), free_port().map_err(Error::Files)?, webhook_port);
        let has_company = proxy.is_some_and(Proxy::is_narrowed);
        Ok(Launch { token, proxy: proxy.map(|proxy| proxy.address), has_company, webhook_port, vars, scratch })
    }

    /// Its webhook configurations, and `crds`, with every call sent to the command.
    pub fn webhooks(&self, launch: &Launch, crds: &[Value], authority: &Authority) -> Result<Vec<Value>, Error> {
        let mut objects = self.webhooks.render(&launch.vars)?;
        objects.retain(is_admission);
        objects.extend_from_slice(crds);
        for client in objects.iter_mut().flat_map(webhook_clients) {
            let given = client["url"].as_str().and_then(|url| url.parse::<http::Uri>().ok());
            let path = client["service"]["path"].as_str().or(given.as_ref().map(http::Uri::path)).unwrap_or_default();
            let url = format!("https://127.0.0.1:{}{path}", launch.webhook_port);
            *client = json!({"url": url, "caBundle": authority.bundle()});
        }
        Ok(objects)
    }

    pub fn command(&self, cluster: &Cluster, launch: &Launch) -> Result<Command, Error> {
        let folder = |name| launch.scratch.path().join(name);
        let mut command = match cluster.local() {
            Some(local) => local.command(&self.program, Some(&folder("identity"))),
            None => cluster.command(&self.program),
        };
        let needed = command.as_std().get_envs().filter_map(|(name, value)| Some((name.into(), value?.into())));
        let needed: Vec<(OsString, OsString)> = needed.collect();
        command
            .env_clear()
            .envs(INHERITED.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
            .envs(needed);
        command
            .env("HOME", folder("home"))
            .env("TMPDIR", folder("tmp"))
            .env("KUBECONFIG", folder("identity/kubeconfig"));
        if cluster.local().is_some_and(|local| local.isolated()) {
            command.envs(launch.proxy.into_iter().flat_map(via_proxy::variables));
        }
        for (name, value) in &self.spec.env {
            command.env(name, value.render(&launch.vars)?);
        }
        for argument in &self.spec.command[1..] {
            command.arg(argument.render(&launch.vars)?);
        }
        command.current_dir(&self.base);
        if let Some(local) = cluster.local().filter(|_| launch.has_company) {
            local.give_own_network(&mut command).map_err(crate::cluster::Error::from)?;
        }
        Ok(command)
    }
}

fn variables(vars: &Vars, folder: &Path, port: u16, webhook_port: u16) -> Vars {
    let path = |name| folder.join(name).to_string_lossy().into_owned();
    let vars = vars.with("port", port).with("webhookPort", webhook_port);
    vars.with("kubeconfig", path("identity/kubeconfig")).with("certDir", path(CERTIFICATES))
}

/// A port that is free now. It is below the range from which the system serves outgoing connections and `bind(0)`, so
/// none of those can take it before the operator does.
fn free_port() -> io::Result<u16> {
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    const PORTS: std::ops::Range<u16> = 20_000..30_000;
    let mut given = GIVEN.lock();
    if given.len() > PORTS.len() / 2 {
        given.clear();
    }
    let mut candidates = PORTS.map(|_| fastrand::u16(PORTS));
    candidates
        .find(|&port| given.insert(port) && TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
        .ok_or(io::ErrorKind::AddrInUse.into())
}
