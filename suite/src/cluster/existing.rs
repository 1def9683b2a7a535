//! A cluster that the user names by its context.

use std::path::PathBuf;

use kube::config::Kubeconfig;

use super::connection;
use super::error::Error;
use super::kind::KindCluster;
use super::request::Request;
use crate::input;
use crate::process::Scratch;

/// A private copy of one context of the user's kubeconfig.
pub struct Existing {
    scratch: Scratch,
    /// Set if the context is that of a kind cluster on this machine. It serves only to load images.
    pub kind: Option<KindCluster>,
}

impl Existing {
    pub async fn new(request: &Request, run: &str) -> Result<Self, Error> {
        let context = request.context.as_deref().unwrap_or_default();
        let all = Kubeconfig::read().map_err(|cause| {
            Error::unusable(format!("your kubeconfig cannot be read: {cause}"), "point KUBECONFIG at it")
        })?;
        let kind = if request.takes_images() { KindCluster::start(request, run).await.ok() } else { None };
        let existing = Self { scratch: Scratch::new().map_err(Error::Scratch)?, kind };
        std::fs::write(existing.kubeconfig(), input::to_yaml(&connection::only(all, context)?))
            .map_err(Error::Scratch)?;
        Ok(existing)
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.scratch.path().join("kubeconfig")
    }
}
