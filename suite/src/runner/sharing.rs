//! Whether copies of an operator that watches every namespace share a local cluster, each seeing only its own.
//!
//! The first case tries that alone. A run in which sharing would have made a difference has no verdict: it and all
//! later ones get a cluster each.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::{Mutex, OwnedMutexGuard};

use super::Record;
use crate::case::{Action, Script};
use crate::checks::Verdict;
use crate::proxy::Proxy;

/// An operator that has not read its resources through the proxy by then may have another way to the API server.
const FIRST_READ: Duration = Duration::from_secs(15);
/// How every language reports a port that another copy has taken.
const PORT_TAKEN: &str = "address already in use";

/// Held by the case that goes first.
pub type Trial = OwnedMutexGuard<()>;

#[derive(Default)]
pub struct Sharing {
    works: OnceLock<()>,
    /// Why it has ended, or was never possible.
    ended: OnceLock<String>,
    trial: Arc<Mutex<()>>,
}

impl Sharing {
    pub fn is_possible(&self) -> bool {
        self.ended.get().is_none()
    }

    pub fn works(&self) -> bool {
        self.works.get().is_some() && self.is_possible()
    }

    pub fn end(&self, why: &str) {
        if self.ended.set(why.to_owned()).is_ok() {
            tracing::info!("the cases do not share a cluster through the proxy: {why}");
        }
    }

    /// Nothing if the case needs a cluster of its own. Otherwise, whether it is the one to try sharing.
    pub async fn join(&self, script: &Script) -> Option<Option<Trial>> {
        let reaches_out =
            |action: &Action| action.effects().opaque || matches!(action, Action::CreateNeighbour { apart: true, .. });
        if script.needs_workers() || script.upgrades() || script.actions().any(reaches_out) {
            return None;
        }
        let trial = self.trial.clone().lock_owned().await;
        self.is_possible().then(|| (!self.works()).then_some(trial))
    }

    /// Lets the other cases go on, once the operator behind `proxy` has shown whether they can share.
    pub async fn conclude(&self, _trial: Trial, proxy: &Proxy, plural: &str) {
        tokio::select! {
            biased;
            request = proxy.left_view() => self.end(&format!("the operator sent {request}")),
            () = proxy.until_active(plural) => { self.works.get_or_init(|| ()); }
            () = tokio::time::sleep(FIRST_READ) => self.end("the operator did not come through it"),
        }
    }

    /// Whether this run in the shared cluster must be replaced. Its verdict is never a reason.
    pub fn voids(&self, record: &Record, left_view_by: Option<String>) -> bool {
        let never_began = record.judgement.verdict == Verdict::Inconclusive && record.history.is_none();
        let lost_a_port = || record.operator_log.lines().iter().any(|it| it.1.to_lowercase().contains(PORT_TAKEN));
        let why = match left_view_by {
            Some(request) => format!("the operator sent {request}"),
            None if never_began || record.exited_early => "the operator did not start there".to_owned(),
            None if lost_a_port() => "the operator listens on a fixed port".to_owned(),
            None if self.works.get().is_none() && record.history.is_some() => "it has not been seen to work".to_owned(),
            None => return false,
        };
        self.end(&why);
        true
    }
}
