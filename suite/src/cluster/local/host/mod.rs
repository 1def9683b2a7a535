//! The process that a local cluster lives in: this executable again, in another role.
//!
//! It starts with one thread, which new Linux namespaces demand. When its standard input closes, however that comes
//! about, it removes the cluster.

mod server;
mod supervisor;
mod worker;

pub use supervisor::main;
