//! kind clusters: created for one run, or reused by name.

mod cuts;
mod engine;
mod images;
mod nodes;
mod pod_faults;
mod ready;
#[cfg(test)]
mod tests;

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::sync::OnceCell;

use super::audit::{self, Source};
use super::error::Error;
use super::request::{Request, node_image};
use crate::input;
use crate::process::{self, Child, CleanupGuard, Scratch, output};

use cuts::Cuts;
pub use engine::Engine;
use nodes::NodeShell;
use pod_faults::PodFaults;
pub use ready::{await_pods_can_run, pin_add_ons};

const SETTINGS: &str = include_str!("../../../../manifests/kind/cluster.yaml");
const WORKERS: &str = include_str!("../../../../manifests/kind/workers.yaml");
/// As in [`SETTINGS`].
const AUDIT_LOG: &str = "/var/log/shakedown/audit.log";

/// Docker finishes creating a container whose client has been killed, so there may be a node to delete a moment later.
/// kind recreates the folder of its kubeconfig in order to lock it.
const DELETE: &str = r#"
    for pause in 2 0; do KIND_EXPERIMENTAL_PROVIDER=$4 "$1" delete cluster --name "$2" --kubeconfig "$3/kubeconfig"; sleep $pause; done
    rm -rf -- "$3"
"#;

fn settings(workers: bool) -> String {
    let [mut settings, more]: [serde_json::Value; 2] =
        [SETTINGS, WORKERS].map(|text| serde_yaml::from_str(text).expect("our own settings are YAML"));
    for (key, items) in more.as_object().into_iter().flatten().filter(|_| workers) {
        settings[key] = [&settings[key], items].into_iter().filter_map(|it| it.as_array()).flatten().cloned().collect();
    }
    input::to_yaml(&settings)
}

/// A kind cluster. One that we created is deleted on drop, and when we are killed.
pub struct KindCluster {
    name: String,
    kind: PathBuf,
    engine: Engine,
    shell: NodeShell,
    pub pod_faults: PodFaults,
    pub cuts: Cuts,
    /// Present if we created the cluster.
    removal: Option<CleanupGuard>,
    host_route: OnceCell<(IpAddr, Child)>,
    scratch: Scratch,
}

impl KindCluster {
    pub async fn start(request: &Request, run: &str) -> Result<Self, Error> {
        let engine = Engine::find().await?;
        let kind = process::find("kind", Path::new("/")).map_err(|_| {
            let cure = "install it as https://kind.sigs.k8s.io describes, or use --cluster local";
            Error::unusable("kind is not installed: `kind` is not on PATH", cure)
        })?;
        let mut cluster = Self::new(format!("shakedown-{run}"), kind, engine)?;
        match &request.context {
            Some(context) => cluster.reuse(context).await?,
            None => cluster.create(request).await?,
        }
        Ok(cluster)
    }

    fn new(name: String, kind: PathBuf, engine: Engine) -> Result<Self, Error> {
        let (shell, scratch) = (NodeShell { engine: engine.clone() }, Scratch::new().map_err(Error::Scratch)?);
        let (pod_faults, cuts, host_route) = (PodFaults::new(shell.clone()), Cuts::new(shell.clone()), OnceCell::new());
        Ok(Self { name, kind, engine, shell, pod_faults, cuts, removal: None, host_route, scratch })
    }

    async fn create(&mut self, request: &Request) -> Result<(), Error> {
        let image = node_image(request).map_err(|problem| problem.cure("correct the version"))?;
        for (name, text) in [("cluster.yaml", settings(request.workers).as_str()), ("audit-policy.yaml", audit::POLICY)]
        {
            std::fs::write(self.scratch.path().join(name), text).map_err(Error::Scratch)?;
        }
        let (folder, provider) = (self.scratch.path().as_ref(), self.engine.provider().as_ref());
        let removal = CleanupGuard::new(DELETE, &[self.kind.as_os_str(), self.name.as_ref(), folder, provider]);
        self.removal = Some(removal.map_err(Error::Scratch)?);

        let release = output(self.kind(&["version"]), None).await?;
        let image =
            image.map(|image| if request.kind_image.is_some() { image } else { images::pinned(image, &release) });
        let mut create = self.kind(&["create", "cluster", "--name", &self.name, "--config", "cluster.yaml"]);
        create.args(image.iter().flat_map(|image| ["--image", image]));
        if let Err(cause) = self.engine.start_containers(create).await {
            self.delete().await?;
            let cure = "check that the engine has or can pull the node's image; --kind-image names another";
            return Err(Error::unusable(format!("kind could not create a cluster: {cause}"), cure));
        }
        Ok(())
    }

    async fn reuse(&mut self, context: &str) -> Result<(), Error> {
        let listed = output(self.kind(&["get", "clusters"]), None).await?;
        let names = [Some(context), context.strip_prefix("kind-")];
        let Some(name) = names.into_iter().flatten().find(|name| listed.lines().any(|line| line == *name)) else {
            let cure = match listed.trim() {
                "" => "drop --context, and one is created".to_owned(),
                listed => input::nearest(context, listed.lines()),
            };
            return Err(Error::unusable(format!("kind has no cluster `{context}`"), cure));
        };
        self.name = name.to_owned();
        let kubeconfig = output(self.kind(&["get", "kubeconfig", "--name", name]), None).await?;
        std::fs::write(self.kubeconfig(), kubeconfig).map_err(Error::Scratch)
    }

    /// kind, kept away from the user's kubeconfig and with its temporary files in our folder.
    fn kind(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.kind);
        command.args(arguments).current_dir(self.scratch.path()).env(engine::PROVIDER, self.engine.provider());
        command.env("KUBECONFIG", self.kubeconfig()).env("TMPDIR", self.scratch.path());
        command
    }

    fn in_node(&self, script: &str) -> Command {
        self.shell.command(&self.control_plane(), script, &[])
    }

    fn control_plane(&self) -> String {
        format!("{}-control-plane", self.name)
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.scratch.path().join("kubeconfig")
    }

    pub fn context(&self) -> String {
        format!("kind-{}", self.name)
    }

    pub fn created(&self) -> bool {
        self.removal.is_some()
    }

    /// The address at which the node, and so a pod, reaches the machine of the engine.
    pub async fn gateway(&self) -> Result<IpAddr, Error> {
        Ok(self.host_route.get_or_try_init(|| self.open_host_route()).await?.0)
    }

    /// Not every pod network hides its addresses, and this machine has no route to them. So the node stands in for its
    /// pods, for as long as the returned process has its input.
    async fn open_host_route(&self) -> Result<(IpAddr, Child), Error> {
        let (format, node) = ("{{range .NetworkSettings.Networks}}{{.Gateway}} {{end}}", self.control_plane());
        let gateways = self.engine.run(&["inspect", "--format", format, "--", &node]).await?;
        let gateway = gateways.split_whitespace().find_map(|word| word.parse().ok());
        let lack = || Error::unusable(format!("{node} has no gateway"), "give kind's network an IPv4 range");
        let gateway: IpAddr = gateway.ok_or_else(lack)?;
        let rule = format!("POSTROUTING --wait --table nat --destination {gateway} --protocol tcp --jump MASQUERADE");
        let mut hold = self.in_node(&format!("iptables --insert {rule}; echo; read -r _; iptables --delete {rule}"));
        hold.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut hold = Child::spawn(hold)?;
        if let Some(inserted) = &mut hold.process.stdout {
            let _ = inserted.read_u8().await;
        }
        Ok((gateway, hold))
    }

    /// The audit log, if the cluster was made with our settings.
    pub async fn audit_log(&self) -> Result<Option<Source>, Error> {
        let configured =
            format!("grep -q -e --audit-log-path={AUDIT_LOG} /etc/kubernetes/manifests/kube-apiserver.yaml");
        if !self.created() && output(self.in_node(&configured), None).await.is_err() {
            return Ok(None);
        }
        // Killing the Docker client would leave `tail` in the node; the end of its input does not.
        let mut follow = self.in_node(&format!("tail -n 0 -s 0.05 -F {AUDIT_LOG} & read -r _; kill $!"));
        follow.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        Ok(Some(Source::Process(Box::new(Child::spawn(follow)?))))
    }

    /// A new controller manager learns of CRDs at once. The kubelet restarts an ended container without delay, whereas
    /// it can take 15 s over a changed manifest. If none is running, the next to start is new anyway.
    pub async fn restart_controller_manager(&self) -> Result<(), Error> {
        let filter = r#"labels."io.kubernetes.container.name"==kube-controller-manager"#;
        self.shell.signal(&self.control_plane(), filter, "TERM").await
    }

    /// Deletes the cluster if we created it.
    pub async fn delete(&self) -> Result<(), Error> {
        if let Some(removal) = &self.removal {
            output(self.kind(&["delete", "cluster", "--name", &self.name]), None).await?;
            removal.cancel();
        }
        Ok(())
    }

    /// Leaves the cluster and its kubeconfig, and returns the command that removes both.
    pub fn keep(&self) -> String {
        self.removal.iter().for_each(CleanupGuard::cancel);
        self.scratch.keep();
        let quoted = |path: &Path| process::pasteable(&std::process::Command::new(path));
        let (kubeconfig, folder) = (quoted(&self.kubeconfig()), quoted(self.scratch.path()));
        format!("kind delete cluster --name {} --kubeconfig {kubeconfig} && rm -r {folder}", self.name)
    }
}
