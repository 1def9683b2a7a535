//! A conformance suite and reproducer kit for stateful Kubernetes operators.

mod cluster;
mod input;
mod process;
mod programs;
