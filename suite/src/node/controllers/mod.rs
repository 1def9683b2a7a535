//! The work that add-ons do in other clusters.

pub mod autoscaler;
pub mod heartbeat;
pub mod scheduler_retry;
pub mod services;
pub mod storage;
