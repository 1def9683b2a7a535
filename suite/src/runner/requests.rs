//! Records who deleted what and what the operator writes, from the audit log or else from the proxy.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::nudge::NudgeMonitor;
use super::recorder::Recorder;
use super::watches::Watches;
use crate::cluster::{Cluster, Deletion, Write};
use crate::history::{Event, Written};

/// How long a line of the audit log waits for that of an earlier request which is still being answered.
const OVERTAKING: Duration = Duration::from_millis(50);

pub struct Requests {
    flushes: mpsc::UnboundedSender<oneshot::Sender<()>>,
    _task: AbortOnDropHandle<()>,
}

/// What [`Requests`] works with.
pub struct Follower {
    pub cluster: Arc<Cluster>,
    pub watches: Arc<Watches>,
    pub recorder: Arc<Recorder>,
    pub nudges: Arc<NudgeMonitor>,
    pub deletions: mpsc::UnboundedReceiver<Deletion>,
    pub writes: mpsc::UnboundedReceiver<Write>,
}

impl Requests {
    pub fn follow(follower: Follower) -> Self {
        let (flushes, asked) = mpsc::unbounded_channel();
        Self { flushes, _task: AbortOnDropHandle::new(tokio::spawn(follower.run(asked))) }
    }

    /// Returns once all that has been read so far is in the history, and its kinds are watched.
    pub async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        self.flushes.send(done).ok();
        flushed.await.ok();
    }
}

impl Follower {
    async fn run(mut self, mut flushes: mpsc::UnboundedReceiver<oneshot::Sender<()>>) {
        loop {
            tokio::select! {
                biased;
                Some(done) = flushes.recv() => {
                    self.record_pending(None).await;
                    done.send(()).ok();
                }
                Some(deletion) = self.deletions.recv() => self.record_pending(Some(deletion)).await,
                Some(write) = self.writes.recv() => self.record_write(write).await,
                else => return,
            }
        }
    }

    /// A line is logged only after its answer, so the node's last deletion of a pod may overtake the first.
    async fn record_pending(&mut self, first: Option<Deletion>) {
        if first.is_some() || !self.deletions.is_empty() {
            tokio::time::sleep(OVERTAKING).await;
            // A log that cannot be read is reported when the case ends.
            self.cluster.flush_audit_log().await.ok();
            let deletions = first.into_iter().chain(std::iter::from_fn(|| self.deletions.try_recv().ok()));
            for deletion in in_order(deletions.collect()) {
                self.recorder.record(Event::Deleted(deletion.recorded_at(Timestamp::now())));
            }
        }
        let writes: Vec<_> = std::iter::from_fn(|| self.writes.try_recv().ok()).collect();
        for write in writes {
            self.record_write(write).await;
        }
    }

    async fn record_write(&self, write: Write) {
        if let Some(command) = &write.command {
            let exec = Event::Exec { pod: write.name, digest: self.recorder.digest(command) };
            self.recorder.record_if(|judge| judge.state().script.sets_fields().then_some(exec));
            return;
        }
        self.nudges.saw_activity(std::time::Instant::now());
        match self.watches.learn(&write).await {
            Ok(Some(kind)) => {
                self.recorder.record(Event::Written(Written { kind, name: write.name, deleted: write.deleted }))
            }
            Err(why) if self.watches.reads_children => self.recorder.record(Event::Trouble { why: why.to_string() }),
            Ok(None) | Err(_) => {}
        }
    }
}

fn in_order(mut deletions: Vec<Deletion>) -> Vec<Deletion> {
    deletions.sort_by(|one, other| one.received.cmp(&other.received));
    deletions
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::Actor;

    #[test]
    fn the_request_that_was_received_first_is_recorded_first() {
        let deletion = |actor, time: &str| Deletion {
            age: 0,
            resource: "pods".into(),
            name: "db-0".into(),
            uid: None,
            user: String::new(),
            actor,
            received: format!("2026-01-01T10:00:{time}Z"),
        };
        let logged = vec![deletion(Actor::Kubernetes, "10.000200"), deletion(Actor::Other, "09.999000")];
        assert_eq!(Vec::from_iter(in_order(logged).iter().map(|it| it.actor)), [Actor::Other, Actor::Kubernetes]);
    }
}
