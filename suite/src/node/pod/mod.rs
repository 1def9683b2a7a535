//! Running one pod. `sync` is its loop, `worker` holds its state, and `container` runs each container.

mod atomic_writer;
mod container;
mod environment;
mod error;
mod grpc;
mod launch;
mod probes;
mod process;
pub mod status;
mod sync;
mod volumes;
mod worker;

pub use sync::sync;
pub use worker::{PodWorker, PodWorkers};
