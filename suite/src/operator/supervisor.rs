//! One run of the operator's command: copies its log, reports its exit, and stops it.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::BufReader;
use tokio::net::unix::pipe;
use tokio::process::Command;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use super::Error;
use super::log::Log;
use crate::process::{self, Child};

/// On macOS, a descendant that has left the process group could hold the log open for ever.
pub const LOG_TIMEOUT: Duration = Duration::from_secs(2);

/// The running command. Dropping it kills it.
pub struct Process {
    stop: oneshot::Sender<Duration>,
    task: AbortOnDropHandle<()>,
}

impl Process {
    /// An exit that we did not ask for goes to `exits`, after the last of the log has gone to `log`.
    pub fn spawn(mut command: Command, log: Log, exits: UnboundedSender<String>) -> Result<Self, Error> {
        // One pipe for both streams keeps their order.
        let (reader, writer) = io::pipe().map_err(Error::Files)?;
        command.stdin(Stdio::null()).stdout(writer.try_clone().map_err(Error::Files)?).stderr(writer);
        let reader = pipe::Receiver::from_owned_fd(reader.into()).map_err(Error::Files)?;
        let mut child = Child::spawn(command).map_err(|cause| {
            Error::start(cause, "check that it is built for this machine, and that a script's interpreter exists", "")
        })?;
        let copy = AbortOnDropHandle::new(tokio::spawn(async move { log.copy(BufReader::new(reader)).await }));
        let (stop, stopped) = oneshot::channel();
        let task = tokio::spawn(async move {
            let exit = tokio::select! {
                biased;
                status = child.wait() => {
                    Some(status.map_or_else(|cause| format!("was lost: {cause}"), process::describe))
                }
                grace = stopped => child.terminate(grace.unwrap_or_default()).await.ok().and(None),
            };
            let _ = tokio::time::timeout(LOG_TIMEOUT, copy).await;
            let _ = exit.map(|exit| exits.send(exit));
        });
        Ok(Self { stop, task: AbortOnDropHandle::new(task) })
    }

    pub async fn stop(self, grace: Duration) {
        let _ = self.stop.send(grace);
        let _ = self.task.await;
    }
}
