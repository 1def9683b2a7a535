//! Turns a container, and what stands in for its image, into a command.

use std::path::{Path, PathBuf};
use std::{fs, io};

use k8s_openapi::api::core::v1::Container;

use super::environment::{self, Variables, expand};
use super::pod::Tenant;
use super::volumes;
use crate::cluster::local::host;
use crate::cluster::local::isolation::{self, Mount, Namespace};
use crate::cluster::local::plan::Image;
use crate::cluster::local::runtime::{Config, Request, Shim};

/// A container's home in an isolated cluster.
const HOME: &str = "/.home";

/// Why a container cannot be started yet. The text goes into its status.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} not found")]
    Missing(String),
    #[error("couldn't find key {key} in {name}")]
    MissingKey { key: String, name: String },
    #[error("the local node does not support {0}")]
    Unsupported(String),
    #[error("neither the container nor its entry in `local.images` has a command")]
    NoCommand,
    #[error(transparent)]
    Api(Box<kube::Error>),
    #[error("cannot prepare the container's files: {0}")]
    Files(#[from] io::Error),
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        Self::Api(error.into())
    }
}

impl Error {
    /// The word that a kubelet has for it.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Missing(_) | Self::MissingKey { .. } | Self::Unsupported(_) => "CreateContainerConfigError",
            Self::NoCommand | Self::Files(_) => "CreateContainerError",
            Self::Api(_) => "ContainerCreating",
        }
    }
}

/// All that it takes to start a process in a container.
pub struct Launch {
    pub argv: Vec<String>,
    variables: Variables,
    /// Those, and the ones that only the profile's texts can refer to.
    our_variables: Variables,
    directory: PathBuf,
    mounts: Vec<Mount>,
    /// What its processes may change, by the paths that they see.
    writable: Vec<PathBuf>,
    /// In an isolated cluster, what its processes join. Otherwise mount paths are rewritten to folders.
    namespaces: Vec<Namespace>,
}

impl Launch {
    pub async fn prepare(
        tenant: &Tenant,
        container: &Container,
        image: &Image,
        is_restart: bool,
    ) -> Result<Self, Error> {
        let own = tenant.folder.join("containers").join(&container.name);
        // As in a real container, only volumes outlast a restart.
        host::remove(&own)?;
        let (home, temporary) = (own.join("home"), own.join("tmp"));
        fs::create_dir_all(&home)?;
        fs::create_dir_all(&temporary)?;
        let api_server = tenant.node.network.api_server_for_pods();
        let mut given = variables([
            ("HOME", if tenant.network.plug.is_some() { HOME.to_owned() } else { home.to_string_lossy().into_owned() }),
            ("HOSTNAME", tenant.hostname.clone()),
            ("KUBERNETES_SERVICE_HOST", api_server.ip().to_string()),
            ("KUBERNETES_SERVICE_PORT", api_server.port().to_string()),
        ]);
        if tenant.network.plug.is_none() {
            given.insert("TMPDIR".to_owned(), temporary.to_string_lossy().into_owned());
        }
        let mut our_variables = variables([
            ("POD_IP", tenant.network.address.to_string()),
            ("POD_NAME", tenant.name.clone()),
            ("POD_NAMESPACE", tenant.namespace.clone()),
        ]);
        let mut variables = environment::declared(tenant, container, given).await?;
        our_variables.extend(variables.clone());
        let added: Variables =
            image.env.iter().map(|(name, text)| (name.clone(), expand(text, &our_variables))).collect();
        variables.extend(added.clone());
        our_variables.extend(added);
        let path = &tenant.node.software.path;
        variables.entry("PATH".to_owned()).and_modify(|own| *own = format!("{path}:{own}")).or_insert(path.clone());

        let mounts = volumes::mounts(tenant, container, &variables, &own, is_restart).await?;
        let volumes = mounts.iter().filter(|mount| mount.writable).map(|mount| mount.source.clone());
        let writable = volumes.chain([home.clone(), temporary]).collect();
        let mut launch = Self {
            argv: Vec::new(),
            variables,
            our_variables,
            directory: home,
            mounts,
            writable,
            namespaces: Vec::new(),
        };
        launch.argv = launch.command_line(container, image);
        if launch.argv.is_empty() {
            return Err(Error::NoCommand);
        }
        let directory = container.working_dir.as_ref().or(image.working_dir.as_ref());
        if let Some(directory) = directory {
            // A directory that only the image has is made in the container's home.
            let mounted = Some(launch.rewrite(directory)).filter(|path| path != directory);
            launch.directory.push(mounted.as_deref().unwrap_or(directory.trim_start_matches('/')));
            fs::create_dir_all(&launch.directory)?;
        }
        if let Some(plug) = &tenant.network.plug {
            let directory = Path::new("/").join(directory.map_or(HOME, String::as_str));
            let mut mounts = view(tenant, &own, &launch.mounts)?;
            if mounts.iter().any(|mount| directory.starts_with(&mount.target)) {
                fs::create_dir_all(rewrite(&directory.to_string_lossy(), &mounts))?;
            } else if !directory.exists() {
                mounts.push(Mount::writable(launch.directory.clone(), directory.to_string_lossy()));
            }
            // The root itself is the container's own. What it shows of the machine are other mounts.
            let targets = mounts.iter().filter(|mount| mount.writable).map(|mount| &*mount.target);
            launch.writable = targets.chain(["/"]).map(PathBuf::from).collect();
            let files = isolation::files(own, mounts).await?;
            (launch.directory, launch.namespaces) = (directory, vec![plug.network.clone(), plug.name.clone(), files]);
        }
        Ok(launch)
    }

    /// Combines the two as Kubernetes combines a container with its image's entrypoint and default arguments.
    fn command_line(&self, container: &Container, image: &Image) -> Vec<String> {
        let own = |words: &Option<Vec<String>>, replaced: bool| {
            words.as_deref().filter(|words| !words.is_empty() && !replaced).map(|words| self.expand(words))
        };
        let (command, args) =
            (own(&container.command, image.replace_command), own(&container.args, image.replace_args));
        let defaults_apply = command.is_none() || image.replace_args;
        let args = args.or_else(|| defaults_apply.then(|| self.expand_ours(&image.args))).unwrap_or_default();
        let mut command = command.unwrap_or_else(|| self.expand_ours(&image.command));
        // `/manager` in the image is the profile's `bin/manager`.
        if let (Some(program), Some(stand_in)) = (command.first_mut(), image.command.first())
            && Path::new(program).file_name() == Path::new(stand_in).file_name()
        {
            program.clone_from(stand_in);
        }
        [command, args].concat()
    }

    pub fn expand(&self, words: &[String]) -> Vec<String> {
        words.iter().map(|word| expand(word, &self.variables)).collect()
    }

    pub fn expand_ours(&self, words: &[String]) -> Vec<String> {
        words.iter().map(|word| expand(word, &self.our_variables)).collect()
    }

    /// Starts the container, as yet with no process. Its `log` can be written as `/dev/stdout`.
    pub fn shim(&self, tenant: &Tenant, log: &Path) -> io::Result<Shim> {
        let isolated = !self.namespaces.is_empty();
        let writable = self.writable.iter().cloned().chain((!isolated).then(|| log.to_owned())).collect();
        Shim::start(&Config { confinement: tenant.node.confinement, isolated, writable }, self.namespaces.clone())
    }

    pub fn request(&self, argv: &[String]) -> io::Result<Request> {
        let (program, args) = argv.split_first().ok_or_else(|| io::Error::other("the command is empty"))?;
        Ok(Request {
            argv: std::iter::once(self.program(program)).chain(args.iter().map(|arg| self.rewrite(arg))).collect(),
            variables: self.variables.iter().map(|(name, value)| (name.clone(), self.rewrite(value))).collect(),
            directory: self.directory.clone(),
        })
    }

    /// A path that only the image has, such as `/usr/local/bin/server`, is looked up by name on the PATH.
    fn program(&self, program: &str) -> String {
        let on_host = rewrite(program, &self.mounts);
        match program.rsplit_once('/') {
            Some((_, name)) if program.starts_with('/') && !Path::new(&on_host).exists() => name.to_owned(),
            _ => self.rewrite(program),
        }
    }

    fn rewrite(&self, text: &str) -> String {
        if self.namespaces.is_empty() { rewrite(text, &self.mounts) } else { text.to_owned() }
    }
}

/// All that is mounted in an isolated container: its volumes, its names, and scratch folders from its `own` folder.
fn view(tenant: &Tenant, own: &Path, volumes: &[Mount]) -> io::Result<Vec<Mount>> {
    let (address, hostname) = (tenant.network.address, &tenant.hostname);
    let domain = format!("{}.svc.cluster.local", tenant.namespace);
    let full_name = tenant.spec.subdomain.as_ref().map(|subdomain| format!("{hostname}.{subdomain}.{domain}"));
    let host = format!("{address} {} {hostname}", full_name.unwrap_or_default());
    let mut mounts = isolation::name_files(&own.join("etc"), &host, &domain)?;
    for (name, target) in [("home", HOME), ("tmp", "/tmp"), ("var-tmp", "/var/tmp"), ("shm", "/dev/shm")] {
        fs::create_dir_all(own.join(name))?;
        mounts.push(Mount::writable(own.join(name), target));
    }
    mounts.extend_from_slice(volumes);

    let mut shown = Vec::<Mount>::new();
    for folder in &tenant.node.software.folders {
        let is_below = |mount: &Mount| folder.starts_with(&mount.target);
        let is_hidden = mounts.iter().any(|mount| is_below(mount) && *folder != Path::new(&mount.target));
        if is_hidden && !shown.iter().any(is_below) {
            shown.push(Mount::read_only(folder.clone(), folder.to_string_lossy()));
        }
    }
    Ok([mounts, shown].concat())
}

fn variables<const N: usize>(pairs: [(&str, String); N]) -> Variables {
    pairs.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

/// Replaces each mount path in `text` with its folder, wherever it starts a path.
fn rewrite(text: &str, mounts: &[Mount]) -> String {
    let in_name = |c: char| c.is_alphanumeric() || "._-".contains(c);
    let (mut rewritten, mut rest) = (String::new(), text);
    while let Some(slash) = rest.find('/') {
        rewritten.push_str(&rest[..slash]);
        rest = &rest[slash..];
        let starts_path = !rewritten.ends_with(|c| in_name(c) || "/})".contains(c));
        let fits = |mount: &&Mount| rest.strip_prefix(&mount.target).is_some_and(|after| !after.starts_with(in_name));
        match mounts.iter().filter(fits).max_by_key(|mount| mount.target.len()).filter(|_| starts_path) {
            Some(mount) => {
                rewritten.push_str(&mount.source.to_string_lossy());
                rest = &rest[mount.target.len()..];
            }
            None => {
                rewritten.push('/');
                rest = &rest[1..];
            }
        }
    }
    rewritten + rest
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::{Value, json};

    use super::super::object;
    use super::*;
    use crate::fuzz::{damage, runs};

    #[rstest]
    #[case("/data", "/v/1")]
    #[case("--dir=/data/db", "--dir=/v/1/db")]
    #[case("cp /data/conf/a '/data'; ls /data", "cp /v/2/a '/v/1'; ls /v/1")]
    #[case("/database /var/data http://data/ ${HOME}/data", "/database /var/data http://data/ ${HOME}/data")]
    fn mount_paths_become_folders(#[case] text: &str, #[case] expected: &str) {
        let mount = |target: &str, source: &str| Mount::writable(source.into(), target);
        assert_eq!(rewrite(text, &[mount("/data", "/v/1"), mount("/data/conf", "/v/2")]), expected);
    }

    #[rstest]
    #[case(json!({}), json!({}), "/opt/server default")]
    #[case(json!({"args": ["own"]}), json!({}), "/opt/server own")]
    #[case(json!({"command": ["sh"]}), json!({}), "sh")]
    #[case(json!({"command": ["/server", "-v"], "args": ["own"]}), json!({}), "/opt/server -v own")]
    #[case(json!({"command": ["sh"], "args": ["own"]}), json!({"replaceCommand": true}), "/opt/server own")]
    #[case(json!({"command": ["sh"], "args": ["own"]}), json!({"replaceArgs": true}), "sh default")]
    fn the_image_fills_in_for_the_container(#[case] container: Value, #[case] mut image: Value, #[case] line: &str) {
        json_patch::merge(&mut image, &json!({"match": "*", "command": ["/opt/server"], "args": ["default"]}));
        let (variables, our_variables, directory) = Default::default();
        let launch = Launch {
            argv: Vec::new(),
            variables,
            our_variables,
            directory,
            mounts: Vec::new(),
            writable: Vec::new(),
            namespaces: Vec::new(),
        };
        assert_eq!(launch.command_line(&object(container), &object(image)).join(" "), line);
    }

    proptest::proptest! {
        #![proptest_config(runs(256))]

        #[test]
        fn fuzz_only_mount_paths_are_rewritten(damage in damage()) {
            let text = damage.text("cp /data/a '/data'; ls /database http://data/");
            let mount = Mount::writable("/elsewhere".into(), "/data");
            assert_eq!(rewrite(&text, &[mount]).replace("/elsewhere", "/data"), text);
        }
    }
}
