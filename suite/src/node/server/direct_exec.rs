//! Runs the [`ExecRequest`]s of probes. Each has a socket for its answer, and ends when that is closed.

use std::io;
use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::node::pod::PodWorkers;
use crate::node::requests::{ExecError, ExecOutput, ExecRequest};
use crate::node::runtime::Stream;
use crate::process::read_at_most;

pub type ExecRequests = UnboundedReceiver<(ExecRequest, std::os::unix::net::UnixStream)>;

pub async fn serve(workers: &Arc<PodWorkers>, mut execs: ExecRequests) {
    while let Some((request, socket)) = execs.recv().await {
        let workers = workers.clone();
        tokio::spawn(async move {
            socket.set_nonblocking(true)?;
            let mut socket = UnixStream::from_std(socket)?;
            tokio::select! {
                outcome = run(&workers, &request) => {
                    socket.write_all(&serde_json::to_vec(&outcome.map_err(|error| ExecError(error.to_string())))?).await
                }
                closed = socket.read_u8() => closed.map(drop),
            }
        });
    }
}

async fn run(workers: &PodWorkers, request: &ExecRequest) -> io::Result<ExecOutput> {
    let worker =
        workers.get(&request.namespace, &request.pod).ok_or_else(|| io::Error::other("the pod is not on the node"))?;
    let streams = [Stream::Null, Stream::Piped, Stream::Piped];
    let mut child = worker.running(&request.container)?.spawn(&request.command, streams).await?;
    let (output, errors) = tokio::try_join!(
        read_at_most(child.stdout.take(), request.max_bytes),
        read_at_most(child.stderr.take(), request.max_bytes)
    )?;
    Ok(ExecOutput { code: child.wait().await, output, errors })
}
