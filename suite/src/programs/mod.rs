//! Programs that the machine lacks: fetched once, checked, and kept in the user's cache.
//!
//! Ours are pinned packages of conda-forge. Any other Kubernetes is a [`release`] of its makers.

mod cache;
pub mod contents;
mod download;
mod pins;
mod release;
#[cfg(test)]
mod tests;
mod unpack;

use std::collections::BTreeMap;
use std::env::consts::{ARCH, OS};
use std::io;
use std::path::PathBuf;

use indicatif::MultiProgress;

use crate::problem::Cure;
pub use cache::Cache;
pub use contents::sha256_of;
pub use download::progress_bar;
use pins::PINS;
use release::{OLDEST_MINOR, Releases, Version};

/// For each conda platform, such as `linux-64`: package file names and their SHA-256.
pub type Packages = BTreeMap<String, BTreeMap<String, String>>;

/// Why a program could not be had.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the local cluster has no Kubernetes `{wanted}`{}", Cure(format!("name 1.{OLDEST_MINOR} or later, such as 1.35 or 1.35.2")))]
    Version { wanted: String },
    #[error("{what} is not pinned for {}{}", platform(), Cure(cure))]
    Platform { what: &'static str, cure: &'static str },
    #[error("the package {0:?} needs a file name that ends in .conda or .tar.bz2, and a SHA-256 of 64 hex digits")]
    Pin(String),
    #[error("there is no home folder to keep programs in{}", Cure("set SHAKEDOWN_CACHE_DIR"))]
    NoHome,
    #[error("cannot write to the cache {path}: {cause}{}", Cure("set SHAKEDOWN_CACHE_DIR to a writable folder"))]
    Cache { path: PathBuf, cause: io::Error },
    #[error("{files} is not in the cache {path}, and SHAKEDOWN_OFFLINE forbids downloads{}", GO_ONLINE)]
    Offline { files: String, path: PathBuf },
    #[error("the cache is damaged at {path}, and SHAKEDOWN_OFFLINE forbids downloads{}", GO_ONLINE)]
    Damaged { path: PathBuf },
    #[error("cannot download {url}: {cause}{}", Cure(format!("check {check}, or set {variable} to a mirror")))]
    Download { url: String, cause: io::Error, check: &'static str, variable: &'static str },
    #[error(
        "the download of {url} is corrupt: its SHA-256 is {seen}, but should be {expected}{}",
        Cure(format!("check the network, or set {variable} to a mirror"))
    )]
    Checksum { url: String, seen: String, expected: String, variable: &'static str },
    #[error("cannot unpack {file}: {cause}")]
    Unpack { file: String, cause: io::Error },
    #[error("KUBEBUILDER_ASSETS is {path}, which is not a folder{}", Cure("correct it or unset it"))]
    Assets { path: PathBuf },
}

const GO_ONLINE: Cure<&str> = Cure("run once without it");

/// This machine's, as Kubernetes and images name it.
pub fn architecture() -> &'static str {
    match ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}

/// A client program that we drive.
#[derive(Clone, Copy, Debug)]
pub enum Tool {
    Kubectl,
    Helm,
}

/// The programs of a control plane.
#[derive(Clone, Debug, serde::Deserialize, serde::Serialize)]
pub struct ControlPlane {
    pub etcd: PathBuf,
    pub api_server: PathBuf,
    pub controller_manager: PathBuf,
    pub scheduler: PathBuf,
    /// The minor version of Kubernetes, unless the user supplies programs.
    pub minor: Option<u32>,
    /// Its etcd is the one that this Kubernetes was released with.
    pub has_own_etcd: bool,
}

/// Unpacks this platform's `packages` into one prefix, unless the cache has it, and returns the prefix.
pub async fn fetch(packages: &Packages, progress: &MultiProgress) -> Result<PathBuf, Error> {
    let missing = Error::Platform { what: "`local.packages`", cure: "add that key to it, or use `--cluster kind`" };
    Cache::from_env()?.prefix(packages.get(&platform()).ok_or(missing)?, progress).await
}

/// The tool on the PATH, or else the pinned one.
pub async fn tool(tool: Tool) -> Result<PathBuf, Error> {
    let (name, packages) = match tool {
        Tool::Kubectl => ("kubectl", &PINS.kubectl),
        Tool::Helm => ("helm", &PINS.helm),
    };
    match which::which(name) {
        Ok(path) => Ok(path),
        Err(_) if matches!(tool, Tool::Kubectl) && !packages.contains_key(&platform()) => {
            Releases::from_env()?.kubectl(pins::default_version(), &MultiProgress::new()).await
        }
        Err(_) => pinned(name, packages, "install it on the PATH", &MultiProgress::new()).await,
    }
}

/// The OCI runtime, which starts containers from images.
pub async fn container_runtime(progress: &MultiProgress) -> Result<PathBuf, Error> {
    pinned("crun", &PINS.crun, "use `--pods processes` or `--cluster kind`", progress).await
}

/// Refuses what is no version of Kubernetes that we can run, before anything starts.
pub fn check_version(version: &str) -> Result<(), Error> {
    Version::parse(version).map(drop)
}

/// The control plane of this `version`. A program in the folder `KUBEBUILDER_ASSETS` is used in place of ours.
pub async fn control_plane(version: Option<&str>, progress: &MultiProgress) -> Result<ControlPlane, Error> {
    let assets = setting("KUBEBUILDER_ASSETS").map(|path| std::path::absolute(&path).unwrap_or(path.into()));
    if let Some(assets) = assets.as_ref().filter(|assets| !assets.is_dir()) {
        return Err(Error::Assets { path: assets.clone() });
    }
    let wanted = version.unwrap_or(pins::default_version());
    let (version, kubernetes) = (Version::parse(wanted)?, pins::kubernetes(wanted, &platform()));
    let program = async |name: &'static str| {
        let cure = "put it in a folder and name that in KUBEBUILDER_ASSETS, or use `--cluster kind`";
        match (assets.as_ref().map(|assets| assets.join(name)).filter(|path| path.is_file()), kubernetes) {
            (Some(path), _) => Ok(path),
            (None, Some(server)) => {
                pinned(name, if name == "etcd" { &PINS.etcd } else { server }, cure, progress).await
            }
            (None, None) => Ok(Releases::from_env()?.control_plane(&version, progress).await?.join(name)),
        }
    };
    let (etcd, api_server) = tokio::try_join!(program("etcd"), program("kube-apiserver"))?;
    let (controller_manager, scheduler) = (program("kube-controller-manager").await?, program("kube-scheduler").await?);
    let (minor, has_own_etcd) = (assets.is_none().then_some(version.minor), assets.is_none() && kubernetes.is_none());
    Ok(ControlPlane { etcd, api_server, controller_manager, scheduler, minor, has_own_etcd })
}

async fn pinned(
    name: &'static str,
    packages: &Packages,
    cure: &'static str,
    progress: &MultiProgress,
) -> Result<PathBuf, Error> {
    let files = packages.get(&platform()).ok_or(Error::Platform { what: name, cure })?;
    Ok(Cache::from_env()?.prefix(files, progress).await?.join("bin").join(name))
}

/// This machine, as conda names it.
fn platform() -> String {
    match (OS, ARCH) {
        ("macos", "aarch64") => "osx-arm64".to_owned(),
        ("macos", _) => "osx-64".to_owned(),
        (os, "x86_64") => format!("{os}-64"),
        (os, arch) => format!("{os}-{arch}"),
    }
}

/// An environment variable; an empty one counts as unset.
fn setting(name: &str) -> Option<std::ffi::OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}
