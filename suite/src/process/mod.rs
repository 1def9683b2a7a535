//! Child processes and temporary folders that do not outlive us, even when we are killed.

mod cargo;
mod child;
#[cfg(target_os = "linux")]
pub mod descendants;
mod find;
mod janitor;
#[cfg(target_os = "linux")]
mod reaper;
mod scratch;
#[cfg(test)]
mod tests;

use std::io;
use std::process::ExitStatus;

pub use child::{Child, describe, output, pasteable, read_at_most};
pub use find::find;
pub use janitor::CleanupGuard;
pub use scratch::Scratch;

/// Why a program could not be found or run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{problem}\n{cure}")]
    Find { problem: String, cure: String },
    #[error("could not run `{command}`: {cause}")]
    Spawn { command: String, cause: io::Error },
    #[error("`{command}` {}\n{output}", describe(*status))]
    Failed { command: String, status: ExitStatus, output: String },
}
