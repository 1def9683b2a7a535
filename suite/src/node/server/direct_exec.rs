//! Runs the harness's [`ExecRequest`]s. Each has a socket for its answer, and ends when that is closed.

use std::io;
use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::mpsc::UnboundedReceiver;

use super::Node;
use crate::cluster::local::runtime::Stream;
use crate::cluster::local::{ExecRequest, Outcome};
use crate::process::read_at_most;

pub type Errands = UnboundedReceiver<(ExecRequest, std::os::unix::net::UnixStream)>;

pub async fn serve(node: &Arc<Node>, mut errands: Errands) {
    while let Some((errand, socket)) = errands.recv().await {
        let node = node.clone();
        tokio::spawn(async move {
            socket.set_nonblocking(true)?;
            let mut socket = UnixStream::from_std(socket)?;
            tokio::select! {
                outcome = run(&node, &errand) => {
                    socket.write_all(&serde_json::to_vec(&outcome.map_err(|error| error.to_string()))?).await
                }
                closed = socket.read_u8() => closed.map(drop),
            }
        });
    }
}

async fn run(node: &Node, errand: &ExecRequest) -> io::Result<Outcome> {
    let tenant =
        node.tenant(&errand.namespace, &errand.pod).ok_or_else(|| io::Error::other("the pod is not on the node"))?;
    let streams = [Stream::Null, Stream::Piped, Stream::Piped];
    let mut child = tenant.running(&errand.container)?.spawn(&errand.command, streams).await?;
    let (output, errors) = tokio::try_join!(
        read_at_most(child.stdout.take(), errand.most),
        read_at_most(child.stderr.take(), errand.most)
    )?;
    Ok(Outcome { code: child.wait().await, output, errors })
}
