//! A conformance suite and reproducer kit for stateful Kubernetes operators.
//!
//! A profile tells Shakedown how to start an operator and resize its resource. This library then makes each case a
//! test: see [`Suite`] and [`catalogue!`]. All else is done with the `shakedown` command.

mod case;
mod checks;
mod cli;
mod cluster;
mod doctor;
mod explore;
#[cfg(test)]
mod fuzz;
mod history;
mod init;
mod input;
#[cfg(test)]
mod manual;
mod operator;
mod pki;
mod probe;
mod problem;
mod process;
mod profile;
mod programs;
mod proxy;
mod report;
mod run;
mod runner;
mod suite;
mod sweep;

pub use checks::Verdict;
#[doc(hidden)]
pub use cli::main;
pub use suite::{Outcome, Suite};

include!(concat!(env!("OUT_DIR"), "/catalogue.rs"));
