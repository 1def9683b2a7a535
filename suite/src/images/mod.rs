//! Container images for the local cluster: found in an archive, an engine or a registry, and unpacked into the cache.
//!
//! This runs beside the cases and not in the node, since the node has no network.

mod archive;
mod engine;
mod error;
mod image;
mod layer;
mod manifest;
mod mirrors;
mod registry;
mod store;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use indicatif::MultiProgress;
use oci_client::Reference;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::problem::Problem;
use crate::programs::Cache;
use archive::Archive;
use error::Error;
pub use image::ContainerImage;
use store::Store;

type Outcome = Result<ContainerImage, Problem>;

/// By name.
pub type RecordedImages = BTreeMap<String, RecordedImage>;

/// Which image a name stood for.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct RecordedImage {
    /// The digest of its configuration.
    pub id: Option<String>,
    /// The digest by which its registry serves it, if it came from one.
    pub digest: Option<String>,
}

/// The images of one run. Each name is looked up once, so that all cases get the same image.
#[derive(Debug, Default)]
pub struct Images {
    archives: Vec<Archive>,
    /// Those of the run that this one replays.
    pub pinned: RecordedImages,
    known: Mutex<HashMap<String, Arc<OnceLock<Outcome>>>>,
}

impl Images {
    /// Fails if one of the files is no image archive.
    pub fn new(archives: &[PathBuf]) -> Result<Self, Problem> {
        let archives = archives.iter().map(|path| Archive::open(path)).collect::<Result<_, _>>();
        Ok(Self { archives: archives.map_err(|error| Problem::new(&error).cure(error.cure()))?, ..Self::default() })
    }

    /// The image that a pod means by `name`, with all of its layers in the cache. This blocks.
    pub fn get(&self, name: &str, progress: &MultiProgress) -> Outcome {
        let outcome = self.known.lock().entry(name.to_owned()).or_default().clone();
        let find = || {
            let cache = Cache::from_env().map_err(Problem::new)?;
            let image = self.find(name, &Store::new(&cache.folder, progress), cache.channel.is_none())?;
            if self.pinned.get(name).and_then(|it| it.id.as_ref()).is_some_and(|id| *id != image.id) {
                progress.suspend(|| eprintln!("note: your {name} is another build than the recorded one"));
            }
            Ok(image)
        };
        outcome.get_or_init(find).clone()
    }

    /// Those that have been found so far.
    pub fn recorded(&self) -> RecordedImages {
        let record = |(name, outcome): (&String, &Arc<OnceLock<Outcome>>)| {
            let image = outcome.get()?.as_ref().ok()?;
            Some((name.clone(), RecordedImage { id: Some(image.id.clone()), digest: image.digest.clone() }))
        };
        self.known.lock().iter().filter_map(record).collect()
    }

    /// The same, for a task. It takes a plain thread, since a runtime that shuts down would wait for the network.
    pub async fn pull(self: Arc<Self>, name: &str, progress: &MultiProgress) -> Outcome {
        let ((done, outcome), name, progress) = (tokio::sync::oneshot::channel(), name.to_owned(), progress.clone());
        std::thread::spawn(move || drop(done.send(self.get(&name, &progress))));
        outcome.await.map_err(Problem::new)?
    }

    fn find(&self, name: &str, store: &Store, offline: bool) -> Outcome {
        let find = || {
            let reference: Reference = name.parse().map_err(Error::Name)?;
            for archive in &self.archives {
                if let Some(listing) = archive.find(&reference)? {
                    return store.add(name, &listing, |layer, _| archive.read(layer));
                }
            }
            let digest = self.pinned.get(name).and_then(|it| it.digest.clone());
            let reference = digest.map_or(reference.clone(), |digest| reference.clone_with_digest(digest));
            match engine::find(name, store)? {
                Some(image) => Ok(image),
                None if offline => store.recall(&reference.whole()).ok_or(Error::Offline),
                None => registry::pull(&reference, &mirrors::Settings::of_user()?, store),
            }
        };
        find().map_err(|error| {
            let held: Vec<_> = self.archives.iter().flat_map(Archive::names).collect();
            let is_missing = matches!(error, Error::Offline | Error::Registry { .. }) && !self.archives.is_empty();
            let held = if is_missing { format!("; the archives hold [{}]", held.join(", ")) } else { String::new() };
            Problem::new(format!("cannot get the image {name}: {error}{held}")).cure(error.cure())
        })
    }
}
