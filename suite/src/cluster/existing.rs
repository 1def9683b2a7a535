//! A cluster that the user names by its context.

use std::path::PathBuf;

use kube::config::Kubeconfig;

use super::{Error, connection};
use crate::input;
use crate::process::Scratch;

/// A private copy of one context of the user's kubeconfig.
pub struct Existing(Scratch);

impl Existing {
    pub fn new(context: &str) -> Result<Self, Error> {
        let all = Kubeconfig::read().map_err(|cause| {
            Error::unusable(format!("your kubeconfig cannot be read: {cause}"), "point KUBECONFIG at it")
        })?;
        let existing = Self(Scratch::new().map_err(Error::Scratch)?);
        std::fs::write(existing.kubeconfig(), input::to_yaml(&connection::only(all, context)?))
            .map_err(Error::Scratch)?;
        Ok(existing)
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.0.path().join("kubeconfig")
    }
}
