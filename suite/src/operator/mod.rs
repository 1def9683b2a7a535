//! The operator under test: run as a command, deployed into the cluster, or installed there already.

mod certificates;
pub mod crash;
mod error;
mod hooks;
mod identity;
mod image;
mod install;
mod log;
mod object;
mod placement;
mod plan;
mod pods;
mod rbac;
mod restart;
mod rollout;
mod run;
mod running;
mod source;
mod start_method;
mod supervisor;
#[cfg(test)]
mod tests;
mod upgrade;
mod via_proxy;
mod webhooks;

use std::sync::Arc;

pub use error::Error;
pub use plan::Plan;
pub use running::{POD_LABEL, Running};
pub use source::Files;

/// Takes the operator's log, a line at a time. A very long line comes in pieces.
pub type Sink = Arc<dyn Fn(&[u8]) + Send + Sync>;
