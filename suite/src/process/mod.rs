//! Child processes and temporary folders that do not outlive us, even when we are killed.

mod child;
#[cfg(target_os = "linux")]
pub mod descendants;
mod find;
#[cfg(not(target_os = "linux"))]
mod group;

#[cfg(target_os = "linux")]
mod reaper;
#[cfg(target_os = "linux")]
mod role;
mod scratch;
#[cfg(test)]
mod tests;
mod watchdog;

use std::io;
use std::process::ExitStatus;

pub use child::{Child, describe, output, pasteable, read_at_most};
pub use find::find;
pub use scratch::Scratch;
pub use watchdog::CleanupGuard;
#[cfg(target_os = "linux")]
pub use {reaper::main as reaper_main, role::Role};

/// Why a program could not be found or run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Find(crate::problem::Problem),
    #[error("could not run `{command}`: {cause}")]
    Spawn { command: String, cause: io::Error },
    #[error("`{command}` {}\n{output}", describe(*status))]
    Failed { command: String, status: ExitStatus, output: String },
}
