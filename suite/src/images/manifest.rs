//! The JSON documents that describe an image: an index of platforms, a manifest, and a configuration.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::error::Error;
use super::image::Defaults;

/// The most that one of these documents may hold, as in registries.
pub const MAX_BYTES: u64 = 4 << 20;

/// An index has `manifests`, and a manifest the rest.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Manifest {
    pub manifests: Vec<Descriptor>,
    config: Option<Descriptor>,
    layers: Vec<Descriptor>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Descriptor {
    pub digest: String,
    platform: Option<Platform>,
    #[serde(default)]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Deserialize)]
struct Platform {
    os: String,
    architecture: String,
}

#[derive(Deserialize)]
pub struct Config {
    #[serde(flatten)]
    platform: Platform,
    pub config: Option<Defaults>,
    pub rootfs: RootFs,
}

#[derive(Deserialize)]
pub struct RootFs {
    /// The digest of each layer's uncompressed archive, the lowest first.
    pub diff_ids: Vec<String>,
}

/// An image's configuration, and what its source calls each layer, the lowest first.
pub struct Listing {
    pub config: Vec<u8>,
    pub layers: Vec<String>,
}

impl Platform {
    fn name(&self) -> String {
        format!("{}/{}", self.os, self.architecture)
    }

    fn ours() -> String {
        format!("linux/{}", crate::programs::architecture())
    }
}

impl Config {
    /// Refuses one for another kind of machine.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let config: Self = parse("its configuration", bytes)?;
        let (found, wanted) = (config.platform.name(), Platform::ours());
        if found == wanted { Ok(config) } else { Err(Error::Platform { found, wanted }) }
    }
}

impl Manifest {
    /// Follows an index to this machine's manifest. `manifest` and `blob` fetch by digest, and are not trusted.
    pub fn listing(
        mut self,
        manifest: impl Fn(&str) -> Result<Vec<u8>, Error>,
        blob: impl Fn(&str) -> Result<Vec<u8>, Error>,
    ) -> Result<Listing, Error> {
        while !self.manifests.is_empty() {
            let fits = |it: &&Descriptor| it.platform.as_ref().is_none_or(|it| it.name() == Platform::ours());
            let chosen = self.manifests.iter().find(fits).ok_or_else(|| {
                // Signatures and the like are listed as unknown.
                let platforms = self.manifests.iter().flat_map(|it| &it.platform).filter(|it| it.os != "unknown");
                let found = platforms.map(Platform::name).collect::<Vec<_>>().join(", ");
                Error::Platform { found, wanted: Platform::ours() }
            })?;
            self = parse("its manifest", &verified(&chosen.digest, manifest(&chosen.digest)?)?)?;
        }
        let config = self.config.ok_or_else(|| Error::malformed("its manifest", "it names no configuration"))?;
        let layers = self.layers.into_iter().map(|layer| layer.digest).collect();
        Ok(Listing { config: verified(&config.digest, blob(&config.digest)?)?, layers })
    }

    /// An index of one entry.
    pub fn of(entry: Descriptor) -> Self {
        Self { manifests: vec![entry], ..Self::default() }
    }
}

pub fn parse<T: DeserializeOwned>(part: &str, bytes: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(bytes).map_err(|cause| Error::malformed(part, cause))
}

pub fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

pub fn verified(digest: &str, bytes: Vec<u8>) -> Result<Vec<u8>, Error> {
    let found = digest_of(&bytes);
    if found == digest { Ok(bytes) } else { Err(Error::Digest { part: format!("the blob {digest}"), found }) }
}

/// The part of a digest that is safe as a file's name.
pub fn hex_of(digest: &str) -> Result<&str, Error> {
    let digits = digest.strip_prefix("sha256:").filter(|digits| hex::decode(digits).is_ok_and(|it| it.len() == 32));
    digits.ok_or_else(|| Error::malformed(format!("the digest {digest:?}"), "it is no SHA-256"))
}
