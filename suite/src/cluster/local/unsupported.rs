//! Stands in for the local cluster where there can be none: the control plane is only built for Linux.

use std::convert::Infallible;
use std::path::Path;

use indicatif::MultiProgress;
use tokio::process::Command;

use super::error::Error;
use crate::cluster::request::Request;
use crate::node::{ExecOutput, ExecRequest, Members, PodFaultRule};
use crate::problem::Problem;

/// A cluster that never starts.
pub struct Local(Infallible);

impl Local {
    pub async fn start(_: &Request, _: &MultiProgress) -> Result<Self, Error> {
        Err(Problem::new("the local cluster needs Linux").cure("use `--cluster kind`").into())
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

    pub async fn exec(&self, _request: ExecRequest) -> std::io::Result<ExecOutput> {
        match self.0 {}
    }

    pub fn inject_pod_fault(&self, _rule: PodFaultRule) -> Result<(), Error> {
        match self.0 {}
    }

    pub fn declare_members(&self, _members: Members) -> Result<(), Error> {
        match self.0 {}
    }

    pub fn unfired_pod_faults(&self, _namespace: &str) -> Result<u8, Error> {
        match self.0 {}
    }

    pub fn clear_pod_faults(&self, _namespace: &str) -> Result<(), Error> {
        match self.0 {}
    }

    pub async fn died(&self) -> String {
        match self.0 {}
    }

    pub async fn stop(&self) -> Result<Option<String>, Error> {
        match self.0 {}
    }
}
