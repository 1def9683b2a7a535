//! Stands in for the local cluster where there can be none: the control plane is only built for Linux.

use std::convert::Infallible;
use std::path::Path;

use indicatif::MultiProgress;
use tokio::process::Command;

use super::error::Error;
use crate::cluster::request::Request;
use crate::node::{ExecOutput, ExecRequest, HostRequest};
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

    pub fn can_be_isolated() -> bool {
        false
    }

    pub fn socket_of(&self, _pod: std::net::Ipv4Addr) -> Result<tokio::net::TcpSocket, Error> {
        match self.0 {}
    }

    pub fn isolated(&self) -> bool {
        match self.0 {}
    }

    pub fn command(&self, _program: &Path, _identity: Option<&Path>) -> Command {
        match self.0 {}
    }

    pub fn give_own_network(&self, _command: &mut Command) -> Result<(), Error> {
        match self.0 {}
    }

    pub fn listen(&self) -> Result<std::net::TcpListener, Error> {
        match self.0 {}
    }

    pub async fn exec(&self, _request: ExecRequest) -> std::io::Result<ExecOutput> {
        match self.0 {}
    }

    pub async fn prefetch(&self, _image: &str, _request: &Request) {
        match self.0 {}
    }

    pub fn send(&self, _request: HostRequest) -> Result<(), Error> {
        match self.0 {}
    }

    pub fn unfired_pod_faults(&self, _namespace: &str) -> Result<u8, Error> {
        match self.0 {}
    }

    pub async fn died(&self) -> String {
        match self.0 {}
    }

    pub async fn stop(&self) -> Result<Option<String>, Error> {
        match self.0 {}
    }
}
