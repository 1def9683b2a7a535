//! The node of a local cluster. It does the work of a kubelet, a container runtime, a volume provisioner, kube-proxy
//! and CoreDNS, with folders for volumes. Start reading in `run.rs`.

mod api;
mod controllers;
pub mod disk;
mod faults;
pub mod images;
pub mod isolation;
pub mod network;
mod partitions;
mod pod;
mod register;
mod requests;
mod run;
pub mod runtime;
mod server;
mod software;
mod state;

pub use {
    controllers::heartbeat,
    faults::Faults,
    requests::{
        CONTROL_PLANE, Cut, ExecError, ExecOutput, ExecRequest, HostRequest, Members, PodFaultRule, PodMatcher,
    },
    run::run,
    server::ExecRequests,
    software::PodPrograms,
    state::{Error, Node},
};
