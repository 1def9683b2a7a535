//! The user's cache: one folder, a prefix, for each set of packages. A damaged one is fetched again.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::thread;

use etcetera::BaseStrategy;
use indicatif::MultiProgress;
use rattler_conda_types::{Channel, ChannelConfig};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use super::contents::{self, Condition};
use super::download::{Host, on_a_thread};
use super::{Error, platform, setting, unpack};

/// File names and their SHA-256.
type Files = BTreeMap<String, String>;

#[derive(Clone)]
pub struct Cache {
    pub folder: PathBuf,
    /// Where missing packages come from. There is none when offline.
    pub channel: Option<String>,
}

impl Cache {
    pub fn from_env() -> Result<Self, Error> {
        let folder = match setting("SHAKEDOWN_CACHE_DIR") {
            Some(folder) => std::path::absolute(&folder).unwrap_or(folder.into()),
            None => etcetera::choose_base_strategy().map_err(|_| Error::NoHome)?.cache_dir().join("shakedown"),
        };
        let offline = setting("SHAKEDOWN_OFFLINE").is_some_and(|value| value != "0" && value != "false");
        let channel = setting("SHAKEDOWN_CHANNEL").map(|url| url.to_string_lossy().into_owned()).unwrap_or_else(|| {
            let config = ChannelConfig::default_with_root_dir(folder.clone());
            Channel::from_name("conda-forge", &config).base_url.as_str().to_owned()
        });
        Ok(Self { folder, channel: (!offline).then_some(channel) })
    }

    /// The prefix that holds `files`, which is filled or mended first if need be.
    pub async fn prefix(&self, files: &Files, progress: &MultiProgress) -> Result<PathBuf, Error> {
        let host = Host { url: self.channel.clone().unwrap_or_default(), variable: "SHAKEDOWN_CHANNEL" };
        let (name, files) = (name(files)?, files.clone());
        let what = files.keys().map(String::as_str).collect::<Vec<_>>().join(" with ");
        let fill = move |filling: &Filling| {
            // Packages that suit every platform live in a folder of their own.
            let download = |(file, sha256): (&String, &String)| {
                filling.download(&host, &[format!("{}/{file}", platform()), format!("noarch/{file}")], sha256)
            };
            let archives: Vec<File> = thread::scope(|scope| {
                let threads: Vec<_> = files.iter().map(|it| scope.spawn(move || download(it))).collect();
                threads.into_iter().map(|it| it.join().expect("downloads do not panic")).collect::<Result<_, _>>()
            })?;
            files.keys().zip(archives).try_for_each(|(file, archive)| {
                unpack::package(file, archive, &filling.folder, filling.prefix)
                    .map_err(|cause| Error::Unpack { file: file.clone(), cause })
            })
        };
        self.filled(&name, &what, progress, fill).await
    }

    /// The prefix of this name. If it is missing or damaged, `fill` fetches `what` it holds.
    pub async fn filled(
        &self,
        name: &str,
        what: &str,
        progress: &MultiProgress,
        fill: impl FnOnce(&Filling) -> Result<(), Error> + Send + 'static,
    ) -> Result<PathBuf, Error> {
        let (cache, prefix, what, progress) = (self.clone(), self.folder.join(name), what.to_owned(), progress.clone());
        on_a_thread(move |cancel| {
            // The name is fixed so that what a killed run left is found and removed.
            let folder = prefix.with_added_extension("partial");
            Filling { cache: &cache, prefix: &prefix, folder, progress: &progress, cancel }
                .run(what, fill)
                .map(|()| prefix)
        })
        .await
    }
}

/// A prefix that is being filled.
pub struct Filling<'a> {
    pub cache: &'a Cache,
    pub prefix: &'a Path,
    /// Where its files go until all are there.
    pub folder: PathBuf,
    pub progress: &'a MultiProgress,
    pub cancel: CancellationToken,
}

impl Filling<'_> {
    fn run(&self, what: String, fill: impl FnOnce(&Self) -> Result<(), Error>) -> Result<(), Error> {
        let Self { cache, prefix, folder, progress, .. } = self;
        match (contents::condition(prefix), &cache.channel) {
            (Condition::Intact, _) => return Ok(()),
            (_, Some(_)) => {}
            (Condition::Damaged(file), None) => return Err(Error::Damaged { path: prefix.join(file) }),
            (Condition::Missing, None) => return Err(Error::Offline { files: what, path: cache.folder.clone() }),
        }
        let unwritable = |cause: io::Error| Error::Cache { path: cache.folder.clone(), cause };
        fs::create_dir_all(&cache.folder).map_err(unwritable)?;
        let lock = File::create(prefix.with_added_extension("lock")).map_err(unwritable)?;
        lock.lock().map_err(unwritable)?;
        // Another run may have filled it while this one waited for the lock.
        match contents::condition(prefix) {
            Condition::Intact => return Ok(()),
            Condition::Damaged(file) => progress.suspend(|| {
                let path = prefix.join(file);
                let _ = writeln!(io::stderr(), "the cache is damaged at {}, so that is fetched again", path.display());
            }),
            Condition::Missing => {}
        }

        let _ = fs::remove_dir_all(folder);
        fs::create_dir(folder).map_err(unwritable)?;
        let installed = fill(self).and_then(|()| contents::install(folder, prefix).map_err(unwritable));
        let _ = fs::remove_dir_all(folder);
        installed
    }
}

/// Names a prefix after its last package, for people, and after all checksums, for identity.
fn name(files: &Files) -> Result<String, Error> {
    let mut identity = Sha256::new();
    let mut label = "empty";
    for (file, sha256) in files {
        let plain = file.chars().all(|c| c.is_ascii_alphanumeric() || "._-+!".contains(c));
        let stem = file.strip_suffix(".conda").or(file.strip_suffix(".tar.bz2"));
        let digest = hex::decode(sha256).ok().filter(|digest| digest.len() == 32);
        let (true, Some(stem), Some(digest)) = (plain, stem, digest) else { return Err(Error::Pin(file.clone())) };
        identity.update(digest);
        label = stem.rsplit_once('-').map_or(stem, |(name_and_version, _build)| name_and_version);
    }
    Ok(format!("{label}-{}", hex::encode(&identity.finalize()[..8])))
}
