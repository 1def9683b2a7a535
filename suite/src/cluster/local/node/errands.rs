//! Runs the harness's [`Errand`]s. Each has a socket for its answer, and ends when that is closed.

use std::io;
use std::process::Stdio;
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::mpsc::UnboundedReceiver;

use super::Node;
use super::container::exit_code;
use crate::cluster::local::{Errand, Outcome};

pub type Errands = UnboundedReceiver<(Errand, std::os::unix::net::UnixStream)>;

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

async fn run(node: &Node, errand: &Errand) -> io::Result<Outcome> {
    let tenant =
        node.tenant(&errand.namespace, &errand.pod).ok_or_else(|| io::Error::other("the pod is not on the node"))?;
    let mut command = tenant.running(&errand.container)?.command(&errand.command)?;
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (output, errors) =
        tokio::try_join!(read(child.stdout.take(), errand.most), read(child.stderr.take(), errand.most))?;
    Ok(Outcome { code: exit_code(child.wait().await?), output, errors })
}

async fn read(pipe: Option<impl AsyncRead + Unpin>, most: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    pipe.ok_or(io::ErrorKind::BrokenPipe)?.take(most + 1).read_to_end(&mut bytes).await?;
    if bytes.len() as u64 > most {
        return Err(io::Error::other(format!("it printed more than {} MB", most >> 20)));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
