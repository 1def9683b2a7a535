//! The image of kind's nodes, and the images that are copied into them.

use std::collections::HashMap;
use std::fs::{File, TryLockError};

use super::KindCluster;
use crate::cluster::{Error, random_id};
use crate::process::output;

const NODE_IMAGES: &str = include_str!("../../../../manifests/kind/node-images.yaml");

/// Adds the digest that a release of kind has published for this image. `release` is what `kind version` prints.
pub fn pinned(image: String, release: &str) -> String {
    let digests: HashMap<&str, HashMap<&str, &str>> = serde_yaml::from_str(NODE_IMAGES).expect("our own list is YAML");
    let images = release.split_whitespace().find_map(|word| digests.get(word));
    match images.and_then(|images| images.get(image.strip_prefix("kindest/node:")?)) {
        Some(digest) => format!("{image}@sha256:{digest}"),
        None => image,
    }
}

impl KindCluster {
    /// Copies an image from the engine to the nodes. One that the engine lacks is left for them to pull.
    pub async fn load_image(&self, name: &str) -> Result<(), Error> {
        // An image named by digest has no such name once it has been saved and imported.
        if name.contains('@') || self.engine.run(&["image", "inspect", "--", name]).await.is_err() {
            return Ok(());
        }
        // containerd refuses an import while another makes the same image, so runs that share a cluster take turns.
        // The lock is on the kind program, which they have in common, and so leaves no file behind.
        let turn = File::open(&self.kind).ok();
        while turn.as_ref().is_some_and(|turn| matches!(turn.try_lock(), Err(TryLockError::WouldBlock))) {
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
        if self.engine.is_podman {
            return self.load_from_podman(name).await;
        }
        match output(self.kind(&["load", "docker-image", "--name", &self.name, "--", name]), None).await {
            Ok(_) => Ok(()),
            Err(error) => self.load_one_platform(name).await.map_err(|_| error.into()),
        }
    }

    /// Podman puts `localhost/` before the name of an image that it has built, where a kubelet puts Docker Hub's host.
    async fn load_from_podman(&self, name: &str) -> Result<(), Error> {
        self.load_archive(&self.save(&[name]).await?).await?;
        let Ok(full) = name.parse::<oci_client::Reference>().map(|it| it.whole()) else { return Ok(()) };
        let names =
            self.engine.run(&["image", "inspect", "--format", "{{range .RepoTags}}{{.}} {{end}}", name]).await?;
        let local = format!("localhost/{name}{}", if full.ends_with(name) { "" } else { ":latest" });
        if names.split_whitespace().any(|it| it == local) {
            for node in output(self.kind(&["get", "nodes", "--name", &self.name]), None).await?.lines() {
                let tag = r#"ctr --namespace k8s.io images tag --force "$1" "$2""#;
                self.shell.run(node, tag, &[&local, &full], "").await?;
            }
        }
        Ok(())
    }

    /// containerd refuses an archive whose index names platforms that the engine never pulled. If the engine cannot
    /// save just one, an image that came from a registry is left for the nodes to pull.
    async fn load_one_platform(&self, name: &str) -> Result<(), Error> {
        let format = "{{.Os}}/{{.Architecture}} {{len .RepoDigests}}";
        let facts = self.engine.run(&["image", "inspect", "--format", format, "--", name]).await?;
        let (platform, digests) = facts.trim().split_once(' ').unwrap_or_default();
        match self.save(&["--platform", platform, "--", name]).await {
            Err(_) if digests != "0" => Ok(()),
            saved => self.load_archive(&saved?).await,
        }
    }

    /// Returns the name of a file in our scratch folder.
    async fn save(&self, saved: &[&str]) -> Result<String, Error> {
        let file = format!("{}.tar", random_id());
        let mut save = self.engine.command(&["image", "save", "--output", &file]);
        save.args(saved).current_dir(self.scratch.path());
        output(save, None).await?;
        Ok(file)
    }

    async fn load_archive(&self, file: &str) -> Result<(), Error> {
        output(self.kind(&["load", "image-archive", "--name", &self.name, file]), None).await?;
        std::fs::remove_file(self.scratch.path().join(file)).map_err(Error::Scratch)
    }
}
