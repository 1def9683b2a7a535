//! Pulls an image from a registry or one of its mirrors, with the credentials of `docker login` or `podman login`.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::time::Duration;

use docker_credential::DockerCredential;
use futures::StreamExt;
use indicatif::ProgressBar;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation, manifest as types};
use sha2::{Digest, Sha256};
use tokio::runtime::Runtime;

use super::error::{Error, Failure, in_full};
use super::image::ContainerImage;
use super::manifest::{self, MAX_BYTES, Manifest};
use super::mirrors::{Location, Settings};
use super::store::Store;

/// How long a registry may say nothing.
const TIMEOUT: Duration = Duration::from_secs(30);
const MANIFEST_TYPES: [&str; 4] = [
    types::OCI_IMAGE_INDEX_MEDIA_TYPE,
    types::OCI_IMAGE_MEDIA_TYPE,
    types::IMAGE_MANIFEST_LIST_MEDIA_TYPE,
    types::IMAGE_MANIFEST_MEDIA_TYPE,
];

/// A tag is looked up in every run, since it may have moved. Only missing layers are fetched.
pub fn pull(image: &Reference, settings: &Settings, store: &Store) -> Result<ContainerImage, Error> {
    if let Some(known) = image.digest().and_then(|_| store.recall(&image.whole())) {
        return Ok(ContainerImage { digest: image.digest().map(str::to_owned), ..known });
    }
    // The client takes the process's default, and panics if there is none.
    let _ = (*crate::pki::cryptography()).clone().install_default();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|cause| store.unwritable(cause))?;
    let from = |location: &Location| {
        let over = |protocol| Registry::connect(&runtime, location, protocol)?.pull(image, store);
        match over(ClientProtocol::Https) {
            Err(Error::Registry { failure: Failure::Unreachable, .. }) if location.insecure => {
                over(ClientProtocol::Http)
            }
            outcome => outcome,
        }
    };
    let mut outcome = Err(Error::malformed("its name", "`registries.conf` makes it invalid"));
    for location in settings.locations(image) {
        if let Err(error @ Error::Registry { .. }) = &outcome {
            tracing::warn!("a mirror did not serve {image}: {error}");
        }
        outcome = from(&location);
        if matches!(outcome, Ok(_) | Err(Error::Cache { .. })) {
            break;
        }
    }
    outcome
}

struct Registry<'a> {
    runtime: &'a Runtime,
    client: Client,
    reference: &'a Reference,
    credentials: RegistryAuth,
}

impl<'a> Registry<'a> {
    fn connect(runtime: &'a Runtime, location: &'a Location, protocol: ClientProtocol) -> Result<Self, Error> {
        let reference = &location.reference;
        let config = ClientConfig {
            protocol,
            accept_invalid_certificates: location.insecure,
            read_timeout: Some(TIMEOUT),
            connect_timeout: Some(TIMEOUT),
            ..ClientConfig::default()
        };
        let client = Client::try_from(config).map_err(|error| failed(reference, &error))?;
        let credentials = credentials(reference.resolve_registry());
        let authorized = runtime.block_on(client.auth(reference, &credentials, RegistryOperation::Pull));
        authorized.map_err(|error| failed(reference, &error))?;
        Ok(Self { runtime, client, reference, credentials })
    }

    fn pull(&self, image: &Reference, store: &Store) -> Result<ContainerImage, Error> {
        let bytes = self.manifest(self.reference)?;
        let (top, digest): (Manifest, _) = (manifest::parse("its manifest", &bytes)?, Sha256::digest(&bytes));
        let small_blob = |digest: &str| {
            let (mut bytes, (file, _)) = (Vec::new(), self.blob(digest, store, &ProgressBar::hidden())?);
            file.take(MAX_BYTES).read_to_end(&mut bytes).map(|_| bytes).map_err(|cause| store.unwritable(cause))
        };
        let listing =
            top.listing(|digest| self.manifest(&self.reference.clone_with_digest(digest.into())), small_blob)?;
        let pulled = store.add(&image.whole(), &listing, |digest, bar| self.blob(digest, store, bar))?;
        store
            .remember(&image.whole(), &listing)
            .map(|()| ContainerImage { digest: Some(format!("sha256:{}", hex::encode(digest))), ..pulled })
    }

    fn manifest(&self, reference: &Reference) -> Result<Vec<u8>, Error> {
        let pulled =
            self.runtime.block_on(self.client.pull_manifest_raw(reference, &self.credentials, &MANIFEST_TYPES));
        let bytes = pulled.map_err(|error| failed(reference, &error))?.0.to_vec();
        match reference.digest() {
            Some(digest) => manifest::verified(digest, bytes),
            None => Ok(bytes),
        }
    }

    /// Downloads it whole, so that a broken connection or a wrong digest is not taken for a damaged archive.
    fn blob(&self, digest: &str, store: &Store, bar: &ProgressBar) -> Result<(File, u64), Error> {
        let (mut file, unwritable) = (store.scratch_file()?, |cause| store.unwritable(cause));
        self.runtime.block_on(async {
            let stream = self.client.pull_blob_stream(self.reference, digest).await;
            let mut stream = stream.map_err(|error| failed(self.reference, &error))?;
            bar.set_length(stream.content_length.unwrap_or_default());
            while let Some(chunk) = stream.stream.next().await {
                let chunk = chunk.map_err(|error| failed(self.reference, &error.into()))?;
                file.write_all(&chunk).map_err(unwritable)?;
                bar.inc(chunk.len() as u64);
            }
            Ok(())
        })?;
        let size = file.stream_position().and_then(|size| file.rewind().map(|()| size)).map_err(unwritable)?;
        Ok((file, size))
    }
}

/// Without any that can be used, a public image can still be had, and a private one is denied.
fn credentials(registry: &str) -> RegistryAuth {
    let legacy = ["https://index.docker.io/v1/", "docker.io"].into_iter().filter(|_| registry == "index.docker.io");
    let look = |server| {
        docker_credential::get_credential(server).or_else(|_| docker_credential::get_podman_credential(server))
    };
    match legacy.chain([registry]).find_map(|server| look(server).ok()) {
        Some(DockerCredential::UsernamePassword(user, password)) => RegistryAuth::Basic(user, password),
        Some(DockerCredential::IdentityToken(_)) | None => RegistryAuth::Anonymous,
    }
}

fn failed(reference: &Reference, error: &OciDistributionError) -> Error {
    use {OciDistributionError as Cause, OciErrorCode as Code};
    let failure = match error {
        Cause::AuthenticationFailure(_) | Cause::UnauthorizedError { .. } => Failure::Denied,
        Cause::ServerError { code: 403, .. } => Failure::Denied,
        Cause::ImageManifestNotFoundError(_) | Cause::ServerError { code: 404, .. } => Failure::Missing,
        Cause::RegistryError { envelope, .. } => match envelope.errors.first().map(|it| &it.code) {
            Some(Code::Denied | Code::Unauthorized | Code::Toomanyrequests) => Failure::Denied,
            Some(Code::ManifestUnknown | Code::NameUnknown | Code::NotFound) => Failure::Missing,
            _ => Failure::Broken,
        },
        Cause::RequestError(error) if error.is_connect() || error.is_request() => Failure::Unreachable,
        _ => Failure::Broken,
    };
    // The address of a blob may be signed, and errors end up in reports.
    let cause = regex::regex!(r"\?\S+").replace_all(&in_full(error), "").into_owned();
    Error::Registry { registry: reference.registry().to_owned(), failure, cause }
}
