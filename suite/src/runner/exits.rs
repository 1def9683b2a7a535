//! Whose fault it is when the operator exits.
//!
//! Before the untouched resource has settled, a wrong profile is as likely a cause as a bug. So such an exit counts
//! only if the operator was seen at work on the resource, or if it comes and goes with the resource.

use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;

use super::trial::Trial;
use crate::history::Event;

/// An operator that cannot renew its lease exits within about this long, and its successor has the lease by then.
const LEASE: Duration = Duration::from_secs(30);
/// How much longer than twice its first life a restarted operator is watched.
const MARGIN: Duration = Duration::from_secs(3);

type Exits = UnboundedReceiver<String>;

impl Trial<'_> {
    /// Records the exits after the first settle. Returns with one that came before it, and after the resource.
    pub(super) async fn watch_exits(&self, exits: &mut Exits) -> Result<String, String> {
        while let Some(how) = exits.recv().await {
            // An operator may rightly exit when it loses the API server.
            self.drain().await?;
            if self.state(|state| state.controlled) {
                self.charge_exit(&how)?;
            } else if self.state(|state| state.resource().is_none()) {
                return Err(self.operator.early_exit(&how).to_string());
            } else {
                // Every object of the first step must be known, in order to be removed.
                self.when(|state| state.step > Some(0)).await;
                return Ok(how);
            }
        }
        std::future::pending().await
    }

    fn charge_exit(&self, how: &str) -> Result<(), String> {
        let may_hold_lease = !self.proxy.is_some_and(|proxy| proxy.works_without_lease(self.plural));
        if may_hold_lease && self.pulse.starved_within(LEASE) {
            return Err(format!("the operator {how}, while this machine was starved of processor time"));
        }
        self.record_exit(how);
        Ok(())
    }

    pub(super) fn record_exit(&self, how: &str) {
        let cause = self.operator.crash().map(|cause| format!("; it logged: {cause}"));
        self.recorder.record(Event::OperatorExited { how: format!("{how}{}", cause.unwrap_or_default()) });
    }

    /// Records an exit before the first settle if it is the operator's fault, and otherwise says whose it is.
    pub(super) async fn judge_early_exit(&self, how: &str, exits: &mut Exits) -> Result<(), String> {
        if let Some(error) = self.operator.exit_by_set_up(how) {
            return Err(error.to_string());
        }
        // One that was installed has been ready since before the case.
        if self.plan.is_installed() || self.has_reconciled() {
            return self.charge_exit(how);
        }
        let at_start = self.operator.early_exit(how).to_string();
        match self.exit_with_resource_alone(exits).await {
            Ok(Some(how)) => self.record_exit(&format!("{how} each time that the resource was created")),
            Ok(None) => return Err(at_start),
            Err(why) => return Err(format!("{at_start}\n  whether the resource caused that is unknown: {why}")),
        }
        Ok(())
    }

    /// Whether somebody else has written to the resource since we created it, or has made an object for it.
    fn has_reconciled(&self) -> bool {
        let tape = self.recorder.tape();
        let state = tape.judge.state();
        let Some(resource) = state.resource() else { return false };
        let is_version = |event: &Event| matches!(event, Event::Changed(object) if object.uid == resource.uid);
        let events = tape.history.entries.iter().map(|entry| &entry.event);
        let nudges = events.clone().filter(|event| matches!(event, Event::Nudged)).count();
        events.filter(|event| is_version(event)).count() > 1 + nudges
            || state.objects().any(|object| object.owner.as_ref().is_some_and(|owner| owner.uid == resource.uid))
    }

    /// Starts the operator with no resource, and then creates one. Returns its exit, if that comes only then.
    async fn exit_with_resource_alone(&self, exits: &mut Exits) -> Result<Option<String>, String> {
        let election = if self.operator.elects_leader() { LEASE } else { Duration::ZERO };
        let span = Duration::from_millis(self.recorder.now()) * 2 + MARGIN;
        self.operator.halt().await.map_err(|error| error.to_string())?;
        let made = self.made().clone();
        self.cluster.delete_and_wait(&made).await.map_err(|error| error.to_string())?;
        self.made().clear();
        while exits.try_recv().is_ok() {}
        let alone = async {
            self.operator.revive(self.plan, self.cluster).await.map_err(|error| error.to_string())?;
            self.recorder.record(Event::OperatorStarted);
            tokio::time::sleep(span + election).await;
            Ok::<_, String>(())
        };
        tokio::select! {
            biased;
            _ = exits.recv() => return Ok(None),
            alone = alone => alone?,
        }
        if self.pulse.starved_within(span) {
            return Err("this machine was starved of processor time".into());
        }
        self.create(self.script.created(), self.prober.namespace).await?;
        let again = timeout(span, exits.recv()).await.ok().flatten();
        self.drain().await?;
        Ok(again)
    }
}
