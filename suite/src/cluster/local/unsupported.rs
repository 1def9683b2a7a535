//! Stands in for the local cluster where there can be none: the control plane is only built for Linux.

use std::convert::Infallible;
use std::path::Path;

use indicatif::MultiProgress;
use tokio::process::Command;

use super::{Error, ExecRequest, Members, Outcome, PodFaultRule};
use crate::cluster::Request;

/// A cluster that never starts.
pub struct Local(Infallible);

impl Local {
    pub async fn start(_: &Request, _: &MultiProgress) -> Result<Self, Error> {
        Err(Error::Unsupported)
    }

    pub fn kubeconfig(&self) -> &Path {
        match self.0 {}
    }

    pub fn audit_log(&self) -> &Path {
        match self.0 {}
    }

    pub fn server(&self) -> &str {
        match self.0 {}
    }

    pub fn isolated(&self) -> bool {
        match self.0 {}
    }

    pub fn command(&self, _program: &Path) -> Command {
        match self.0 {}
    }

    pub fn command_with_identity(&self, _program: &Path, _identity: &Path) -> Command {
        match self.0 {}
    }

    pub fn listen(&self) -> Result<std::net::TcpListener, Error> {
        match self.0 {}
    }

    pub async fn run(&self, _errand: ExecRequest) -> std::io::Result<Outcome> {
        match self.0 {}
    }

    pub fn inject_pod_fault(&self, _affliction: PodFaultRule) -> Result<(), Error> {
        match self.0 {}
    }

    pub fn declare(&self, _members: Members) -> Result<(), Error> {
        match self.0 {}
    }

    pub fn unfired_pod_faults(&self, _namespace: &str) -> Result<u8, Error> {
        match self.0 {}
    }

    pub fn cure(&self, _namespace: &str) -> Result<(), Error> {
        match self.0 {}
    }

    pub async fn died(&self) -> String {
        match self.0 {}
    }

    pub async fn stop(&self) -> Result<Option<String>, Error> {
        match self.0 {}
    }
}
