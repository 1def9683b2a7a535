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
use super::download::Download;
use super::{Error, setting, unpack};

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
        let prefix = self.folder.join(name(files)?);
        // A plain thread, since a runtime that shuts down would wait for a blocking task and so for the network.
        let cancel = CancellationToken::new();
        let _cancel_on_drop = cancel.clone().drop_guard();
        let (done, outcome) = tokio::sync::oneshot::channel();
        let (cache, files, progress) = (self.clone(), files.clone(), progress.clone());
        thread::spawn(move || done.send(cache.fill(&prefix, &files, &progress, &cancel).map(|()| prefix)));
        outcome.await.expect("the thread that fills the cache answers")
    }

    fn fill(
        &self,
        prefix: &Path,
        files: &Files,
        progress: &MultiProgress,
        cancel: &CancellationToken,
    ) -> Result<(), Error> {
        let channel = match (contents::condition(prefix), &self.channel) {
            (Condition::Intact, _) => return Ok(()),
            (_, Some(channel)) => channel.as_str(),
            (Condition::Damaged(file), None) => return Err(Error::Damaged { path: prefix.join(file) }),
            (Condition::Missing, None) => {
                let files = files.keys().map(String::as_str).collect::<Vec<_>>().join(" with ");
                return Err(Error::Offline { files, path: self.folder.clone() });
            }
        };
        let unwritable = |cause: io::Error| Error::Cache { path: self.folder.clone(), cause };
        fs::create_dir_all(&self.folder).map_err(unwritable)?;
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

        let archives: Vec<File> = thread::scope(|scope| {
            let downloads = files.iter().map(|(file, sha256)| Download { channel, file, sha256, progress, cancel });
            let threads: Vec<_> = downloads.map(|it| scope.spawn(move || it.into_file(&self.folder))).collect();
            threads.into_iter().map(|thread| thread.join().expect("downloads do not panic")).collect::<Result<_, _>>()
        })?;

        // The name is fixed so that what a killed run left is found and removed here.
        let partial = prefix.with_added_extension("partial");
        let _ = fs::remove_dir_all(&partial);
        fs::create_dir(&partial).map_err(unwritable)?;
        let unpacked = files.keys().zip(archives).try_for_each(|(file, archive)| {
            unpack::package(file, archive, &partial, prefix)
                .map_err(|cause| Error::Unpack { file: file.clone(), cause })
        });
        let installed = unpacked.and_then(|()| contents::install(&partial, prefix).map_err(unwritable));
        let _ = fs::remove_dir_all(&partial);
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
