//! The node of a local cluster. It does the work of a kubelet, a container runtime, a volume provisioner, kube-proxy
//! and CoreDNS, with processes for containers and folders for volumes. Start reading in `run.rs`.

#[cfg(target_os = "linux")]
mod api;
#[cfg(target_os = "linux")]
mod controllers;
#[cfg(target_os = "linux")]
pub mod disk;
#[cfg(target_os = "linux")]
mod faults;
#[cfg(target_os = "linux")]
pub mod isolation;
#[cfg(target_os = "linux")]
pub mod network;
#[cfg(target_os = "linux")]
mod pod;
#[cfg(target_os = "linux")]
mod register;
mod requests;
#[cfg(target_os = "linux")]
mod run;
#[cfg(target_os = "linux")]
pub mod runtime;
#[cfg(target_os = "linux")]
mod server;
#[cfg(target_os = "linux")]
mod software;
#[cfg(target_os = "linux")]
mod state;

pub use requests::{ExecOutput, ExecRequest, Members, PodFaultRule, PodMatcher};
#[cfg(target_os = "linux")]
pub use {
    faults::Faults,
    requests::ExecError,
    run::run,
    server::ExecRequests,
    software::PodPrograms,
    state::{Error, Node},
};
