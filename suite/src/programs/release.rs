//! Any release of Kubernetes with the etcd that belongs to it, from their makers' downloads and checksums.

use std::collections::BTreeMap;
use std::env::consts::OS;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use indicatif::MultiProgress;
use regex::Regex;
use serde::Deserialize;

use super::cache::{Cache, Filling};
use super::download::{Host, on_a_thread};
use super::{Error, architecture, setting};

/// Older control planes lack flags that we need.
pub const OLDEST_MINOR: u32 = 21;
const SERVERS: [&str; 3] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];

/// Such as `1.35` or `1.35.2`, with no `v`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub minor: u32,
    patch: Option<u32>,
    text: String,
}

impl Version {
    pub fn parse(text: &str) -> Result<Self, Error> {
        static FORM: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^v?(1\.([0-9]+)(?:\.([0-9]+)(?:-(?:alpha|beta|rc)\.[0-9]+)?)?)$").expect("it is valid")
        });
        let parse = || {
            let parts = FORM.captures(text)?;
            let minor = parts[2].parse().ok().filter(|minor| *minor >= OLDEST_MINOR)?;
            let patch = parts.get(3).map(|patch| patch.as_str().parse()).transpose().ok()?;
            Some(Self { minor, patch, text: parts[1].to_owned() })
        };
        parse().ok_or_else(|| Error::Version { wanted: text.to_owned() })
    }
}

#[derive(Clone)]
pub struct Releases {
    pub cache: Cache,
    pub kubernetes: Host,
    pub github: Host,
}

/// Kubernetes' `build/dependencies.yaml`.
#[derive(Deserialize)]
struct Dependencies {
    dependencies: Vec<Dependency>,
}

#[derive(Deserialize)]
struct Dependency {
    name: String,
    version: serde_yaml::Value,
}

/// This machine, as Go names it.
fn platform() -> (&'static str, &'static str) {
    (if OS == "macos" { "darwin" } else { OS }, architecture())
}

fn prefix_name(what: &str, version: &str) -> String {
    let (os, architecture) = platform();
    format!("{what}-{os}-{architecture}-v{version}")
}

impl Releases {
    pub fn from_env() -> Result<Self, Error> {
        let host = |variable, own: &str| Host {
            url: setting(variable).map_or(own.to_owned(), |url| url.to_string_lossy().into_owned()),
            variable,
        };
        Ok(Self {
            cache: Cache::from_env()?,
            kubernetes: host("SHAKEDOWN_KUBERNETES_MIRROR", "https://dl.k8s.io"),
            github: host("SHAKEDOWN_GITHUB_MIRROR", "https://github.com"),
        })
    }

    /// The folder with the programs of a control plane.
    pub async fn control_plane(&self, wanted: &Version, progress: &MultiProgress) -> Result<PathBuf, Error> {
        let (version, releases) = (self.in_full(wanted).await?, self.clone());
        let name = prefix_name("kubernetes", &version);
        let fill = move |filling: &Filling| {
            releases.etcd(&releases.etcd_of(&version)?, filling)?;
            SERVERS.iter().try_for_each(|server| releases.program(server, &version, filling))
        };
        self.cache.filled(&name, &name, progress, fill).await
    }

    pub async fn kubectl(&self, version: &'static str, progress: &MultiProgress) -> Result<PathBuf, Error> {
        let (name, releases) = (prefix_name("kubectl", version), self.clone());
        let fill = move |filling: &Filling| releases.program("kubectl", version, filling);
        Ok(self.cache.filled(&name, &name, progress, fill).await?.join("kubectl"))
    }

    /// A minor version stands for its newest patch, or when offline for the newest in the cache.
    async fn in_full(&self, wanted: &Version) -> Result<String, Error> {
        /// All clusters of a run get the same.
        static ASKED: tokio::sync::Mutex<BTreeMap<(String, u32), String>> =
            tokio::sync::Mutex::const_new(BTreeMap::new());
        let fits = |found: &Version| found.minor == wanted.minor && found.patch.is_some();
        if wanted.patch.is_some() {
            return Ok(wanted.text.clone());
        } else if self.cache.channel.is_none() {
            let (entries, start) = (fs::read_dir(&self.cache.folder), prefix_name("kubernetes", ""));
            let version = |entry: fs::DirEntry| Version::parse(entry.file_name().to_str()?.strip_prefix(&start)?).ok();
            let newest = entries.into_iter().flatten().flatten().filter_map(version).filter(fits).max();
            return Ok(newest.unwrap_or(wanted.clone()).text);
        }
        let (mut asked, key) = (ASKED.lock().await, (self.kubernetes.url.clone(), wanted.minor));
        if let Some(known) = asked.get(&key) {
            return Ok(known.clone());
        }
        let (host, path) = (self.kubernetes.clone(), format!("release/stable-{}.txt", wanted.text));
        let unreadable = host.lacks(&path, "a version");
        let newest = on_a_thread(move |_| host.text(&path)).await?;
        let newest = Version::parse(newest.trim()).ok().filter(fits).ok_or(unreadable)?;
        Ok(asked.entry(key).or_insert(newest.text).clone())
    }

    /// The version of etcd with which this Kubernetes was tested.
    fn etcd_of(&self, version: &str) -> Result<String, Error> {
        let path = format!("kubernetes/kubernetes/raw/v{version}/build/dependencies.yaml");
        let listed = serde_yaml::from_str::<Dependencies>(&self.github.text(&path)?).ok();
        let etcd = listed.and_then(|listed| listed.dependencies.into_iter().find(|it| it.name == "etcd"));
        let etcd = etcd.and_then(|etcd| Some(etcd.version.as_str()?.trim_start_matches('v').to_owned()));
        etcd.ok_or_else(|| self.github.lacks(&path, "etcd's version"))
    }

    fn program(&self, name: &str, version: &str, filling: &Filling) -> Result<(), Error> {
        let (os, architecture) = platform();
        let path = format!("release/v{version}/bin/{os}/{architecture}/{name}");
        let sums = format!("{path}.sha256");
        let sha256 =
            checksum(&self.kubernetes.text(&sums)?).ok_or_else(|| self.kubernetes.lacks(&sums, "a checksum"))?;
        let file = filling.download(&self.kubernetes, &[path], &sha256)?;
        install(file, &filling.folder.join(name)).map_err(|cause| Error::Unpack { file: name.to_owned(), cause })
    }

    fn etcd(&self, version: &str, filling: &Filling) -> Result<(), Error> {
        let ((os, architecture), folder) = (platform(), format!("etcd-io/etcd/releases/download/v{version}"));
        let (file, sums) = (format!("etcd-v{version}-{os}-{architecture}.tar.gz"), format!("{folder}/SHA256SUMS"));
        let sha256 = self.github.text(&sums)?.lines().find(|line| line.ends_with(&file)).and_then(checksum);
        let sha256 = sha256.ok_or_else(|| self.github.lacks(&sums, &format!("the checksum of {file}")))?;
        let archive = filling.download(&self.github, &[format!("{folder}/{file}")], &sha256)?;
        let unpack = || {
            for entry in tar::Archive::new(flate2::read::GzDecoder::new(archive)).entries()? {
                let entry = entry?;
                if entry.header().entry_type().is_file() && entry.path()?.ends_with("etcd") {
                    return install(entry, &filling.folder.join("etcd"));
                }
            }
            Err(io::Error::other("it has no etcd"))
        };
        unpack().map_err(|cause| Error::Unpack { file, cause })
    }
}

/// The SHA-256 with which `line` starts.
fn checksum(line: &str) -> Option<String> {
    let word = line.split_whitespace().next()?;
    hex::decode(word).is_ok_and(|digest| digest.len() == 32).then(|| word.to_owned())
}

fn install(mut program: impl io::Read, path: &Path) -> io::Result<()> {
    io::copy(&mut program, &mut File::options().write(true).create_new(true).mode(0o755).open(path)?).map(drop)
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};

    use indicatif::ProgressDrawTarget;
    use rstest::rstest;

    use super::*;
    use crate::programs::sha256_of;

    type Files = BTreeMap<String, Vec<u8>>;

    /// What both makers have for Kubernetes 1.37.2.
    fn layout() -> Files {
        let ((os, architecture), mut files) = (platform(), Files::new());
        files.insert("/k/release/stable-1.37.txt".into(), "v1.37.2\n".into());
        for server in SERVERS {
            let path = format!("/k/release/v1.37.2/bin/{os}/{architecture}/{server}");
            files.insert(format!("{path}.sha256"), sha256_of(server.as_bytes()).unwrap().into());
            files.insert(path, server.into());
        }
        let listed =
            "dependencies: [{name: etcd-image, version: 3.7.9}, {name: etcd, version: 3.7.1}, {name: a, version: 3.9}]";
        files.insert("/g/kubernetes/kubernetes/raw/v1.37.2/build/dependencies.yaml".into(), listed.into());
        let name = format!("etcd-v3.7.1-{os}-{architecture}");
        let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
        for program in ["etcdctl", "etcd"] {
            let mut header = tar::Header::new_gnu();
            header.set_size(program.len() as u64);
            tar.append_data(&mut header, format!("{name}/{program}"), program.as_bytes()).unwrap();
        }
        let archive = tar.into_inner().unwrap().finish().unwrap();
        let sums = format!("{}  other.zip\n{}  {name}.tar.gz\n", "0".repeat(64), sha256_of(&archive[..]).unwrap());
        files.insert("/g/etcd-io/etcd/releases/download/v3.7.1/SHA256SUMS".into(), sums.into());
        files.insert(format!("/g/etcd-io/etcd/releases/download/v3.7.1/{name}.tar.gz"), archive);
        files
    }

    fn serve(files: Files, cache: &Path) -> Releases {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let head: Vec<_> =
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
                let (status, body) =
                    files.get(head[0].split(' ').nth(1).unwrap()).map_or((404, &[][..]), |it| (200, it));
                write!(stream, "HTTP/1.1 {status} X\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
                stream.write_all(body).unwrap();
            }
        });
        let host = |path, variable| Host { url: format!("{url}/{path}/"), variable };
        let cache = Cache { folder: cache.to_owned(), channel: Some(String::new()) };
        Releases { cache, kubernetes: host("k", "K_MIRROR"), github: host("g", "G_MIRROR") }
    }

    async fn fetch(releases: &Releases, version: &str) -> Result<PathBuf, Error> {
        let progress = MultiProgress::with_draw_target(ProgressDrawTarget::hidden());
        releases.control_plane(&Version::parse(version)?, &progress).await
    }

    #[tokio::test]
    async fn a_minor_version_is_its_newest_patch_with_its_own_etcd_and_works_offline_later() {
        let cache = tempfile::tempdir().unwrap();
        let mut releases = serve(layout(), cache.path());
        let folder = fetch(&releases, "1.37").await.unwrap();
        for program in SERVERS.into_iter().chain(["etcd"]) {
            assert_eq!(fs::read_to_string(which::which(folder.join(program)).unwrap()).unwrap(), program);
        }
        releases.cache.channel = None;
        for version in ["1.37", "v1.37.2"] {
            assert_eq!(fetch(&releases, version).await.unwrap(), folder);
        }
        assert!(matches!(fetch(&releases, "1.36").await, Err(Error::Offline { .. })));
    }

    #[rstest]
    #[case("kube-scheduler", &["kube-scheduler is corrupt", "K_MIRROR"])]
    #[case(".tar.gz", &[".tar.gz is corrupt", "G_MIRROR"])]
    #[case("kube-scheduler.sha256", &["does not have a checksum"])]
    #[case("SHA256SUMS", &["does not have the checksum of etcd-v3.7.1"])]
    #[case("dependencies.yaml", &["does not have etcd's version"])]
    #[case("stable-1.37.txt", &["does not have a version"])]
    #[tokio::test]
    async fn a_wrong_file_is_named_and_nothing_is_kept(#[case] file: &str, #[case] phrases: &[&str]) {
        let (mut files, cache) = (layout(), tempfile::tempdir().unwrap());
        *files.iter_mut().find(|(path, _)| path.ends_with(file)).unwrap().1 = "<html>Log in</html>".into();
        let error = fetch(&serve(files, cache.path()), "1.37").await.unwrap_err().to_string();
        assert!(phrases.iter().all(|phrase| error.contains(phrase)), "{error}");
        assert!(fs::read_dir(&cache).unwrap().all(|entry| entry.unwrap().path().is_file()));
    }

    #[rstest]
    #[tokio::test]
    async fn a_release_that_does_not_exist_is_called_so(#[values("1.99", "1.37.9")] version: &str) {
        let cache = tempfile::tempdir().unwrap();
        let error = fetch(&serve(layout(), cache.path()), version).await.unwrap_err().to_string();
        assert!(error.contains("404") && error.contains("check that this version exists"), "{error}");
    }

    #[test]
    fn only_a_version_is_taken() {
        assert_eq!(Version::parse("v1.36.0-rc.1").unwrap().minor, 36);
        for wrong in ["1.2", "1", "2.35", "", "latest", "1.35.0/..", "1.35.x", "1.35.99999999999"] {
            assert!(Version::parse(wrong).unwrap_err().to_string().contains("1.21 or later"), "{wrong}");
        }
    }
}
