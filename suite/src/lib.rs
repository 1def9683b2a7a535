//! A conformance suite and reproducer kit for stateful Kubernetes operators.

mod cluster;
mod input;
mod operator;
mod process;
mod programs;
