//! A command for the node to run in a container. Our own probes take this way, because through the API server each
//! would cost two TLS handshakes, which is more than all else that a case asks of it.

use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize)]
pub struct ExecRequest {
    pub namespace: String,
    pub pod: String,
    pub container: String,
    pub command: Vec<String>,
    /// Of each stream, no more bytes than this are read.
    pub most: u64,
}

/// What a command that was started gave.
#[derive(Deserialize, Serialize)]
pub struct Outcome {
    pub code: i32,
    pub output: String,
    pub errors: String,
}
