//! The images' part of the cache. A layer is kept once, by the digest of its uncompressed archive, whatever its source.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::thread;

use indicatif::{MultiProgress, ProgressBar};

use super::error::{Error, in_full, is_full};
use super::image::ContainerImage;
use super::layer;
use super::manifest::{Config, Listing, digest_of, hex_of};
use crate::programs::contents::{self, Condition};
use crate::programs::progress_bar;

/// In a layer's folder, beside the list by which damage is noticed.
const FILES: &str = "files";
/// Layers that are fetched at once, as by Docker.
const AT_ONCE: usize = 3;

pub struct Store {
    folder: PathBuf,
    progress: MultiProgress,
}

impl Store {
    pub fn new(cache: &Path, progress: &MultiProgress) -> Self {
        Self { folder: cache.join("images"), progress: progress.clone() }
    }

    /// Unpacks the layers that are missing or damaged. `read` gives one by its name in `listing`, and its size.
    pub fn add<R: Read>(
        &self,
        name: &str,
        listing: &Listing,
        read: impl Fn(&str, &ProgressBar) -> Result<(R, u64), Error> + Sync,
    ) -> Result<ContainerImage, Error> {
        let digests = Config::parse(&listing.config)?.rootfs.diff_ids;
        if digests.len() != listing.layers.len() {
            return Err(Error::malformed("its manifest", "it lists other layers than the configuration"));
        }
        let add = |index: usize| {
            let label = format!("{name}, layer {} of {}", index + 1, digests.len());
            self.add_layer(&digests[index], &label, |bar| read(&listing.layers[index], bar))
        };
        let (add, count) = (&add, digests.len());
        thread::scope(|scope| {
            let lane = |first| scope.spawn(move || (first..count).step_by(AT_ONCE).try_for_each(add));
            let lanes: Vec<_> = (0..AT_ONCE).map(lane).collect();
            lanes.into_iter().try_for_each(|lane| lane.join().expect("unpacking does not panic"))
        })?;
        self.image(&listing.config)
    }

    /// Notes that `key`, a name or an engine's ID, stands for this image.
    pub fn remember(&self, key: &str, listing: &Listing) -> Result<(), Error> {
        let written = fs::create_dir_all(self.folder.join("names")).and_then(|()| {
            let mut file = tempfile::NamedTempFile::new_in(self.folder.join("names"))?;
            file.write_all(&listing.config)?;
            Ok(file.persist(self.note(key)).map(drop)?)
        });
        written.map_err(|cause| self.unwritable(cause))
    }

    /// The image that `key` last stood for, if all of it is intact.
    pub fn recall(&self, key: &str) -> Option<ContainerImage> {
        let image = self.image(&fs::read(self.note(key)).ok()?).ok()?;
        image.layers.iter().filter_map(|files| files.parent()).all(is_intact).then_some(image)
    }

    /// A file with no name, so that no way of dying leaves it behind.
    pub fn scratch_file(&self) -> Result<File, Error> {
        let file = fs::create_dir_all(&self.folder).and_then(|()| tempfile::tempfile_in(&self.folder));
        file.map_err(|cause| self.unwritable(cause))
    }

    pub fn unwritable(&self, cause: io::Error) -> Error {
        Error::Cache { path: self.folder.clone(), cause }
    }

    fn note(&self, key: &str) -> PathBuf {
        self.folder.join("names").join(digest_of(key.as_bytes()).replace(':', "-"))
    }

    fn layer(&self, digest: &str) -> Result<PathBuf, Error> {
        Ok(self.folder.join("layers").join(hex_of(digest)?))
    }

    fn image(&self, config: &[u8]) -> Result<ContainerImage, Error> {
        let Config { config: defaults, rootfs, .. } = Config::parse(config)?;
        let mut layers = Vec::new();
        for digest in rootfs.diff_ids.iter().rev() {
            let files = self.layer(digest)?.join(FILES);
            // An overlay mount refuses a folder twice, and the upper one hides all of the lower.
            if !layers.contains(&files) {
                layers.push(files);
            }
        }
        Ok(ContainerImage { id: digest_of(config), digest: None, layers, defaults: defaults.unwrap_or_default() })
    }

    fn add_layer<R: Read>(
        &self,
        digest: &str,
        label: &str,
        read: impl FnOnce(&ProgressBar) -> Result<(R, u64), Error>,
    ) -> Result<(), Error> {
        let (folder, unwritable) = (self.layer(digest)?, |cause| self.unwritable(cause));
        if is_intact(&folder) {
            return Ok(());
        }
        fs::create_dir_all(self.folder.join("layers")).map_err(unwritable)?;
        let lock = File::create(folder.with_extension("lock")).map_err(unwritable)?;
        lock.lock().map_err(unwritable)?;
        // Another run may have added it while this one waited for the lock.
        if is_intact(&folder) {
            return Ok(());
        }
        // The name is fixed so that what a killed run left is found and removed here.
        let partial = scopeguard::guard(folder.with_extension("partial"), |partial| drop(fs::remove_dir_all(partial)));
        let _ = fs::remove_dir_all(&*partial);
        fs::create_dir_all(partial.join(FILES)).map_err(unwritable)?;

        let bar = progress_bar(&self.progress, label, None);
        let (content, size) = read(&bar)?;
        bar.set_length(size);
        bar.set_position(0);
        let part = format!("the layer {digest}");
        match layer::unpack(bar.wrap_read(content), &partial.join(FILES)) {
            Ok(found) if found == digest => {}
            Ok(found) => return Err(Error::Digest { part, found }),
            Err(cause) if is_full(&cause) || cause.kind() == io::ErrorKind::Unsupported => {
                return Err(unwritable(cause));
            }
            Err(cause) => return Err(Error::malformed(part, in_full(&cause))),
        }
        let _ = fs::remove_dir_all(&folder);
        contents::list(&partial).and_then(|()| fs::rename(&*partial, &folder)).map_err(unwritable)
    }
}

fn is_intact(layer: &Path) -> bool {
    contents::condition(layer) == Condition::Intact
}
