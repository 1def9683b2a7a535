//! Stopping and starting the operator, and deciding whose fault it is when it exits.
//!
//! Before the untouched resource has settled, a wrong profile is as likely a cause of an exit as a bug. So such an exit
//! counts only if the operator was seen at work on the resource, or if it comes and goes with the resource.

use std::sync::OnceLock;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;

use super::context::Context;
use super::load::STARVED;
use super::{Error, objects};
use crate::case::OperatorAction;
use crate::history::Event;
use crate::operator::{Plan, Running, Sink};
use crate::problem::Problem;

/// An operator that cannot renew its lease exits within about this long, and its successor has the lease by then.
const LEASE: Duration = Duration::from_secs(30);
/// How much longer than twice its first life a restarted operator is watched.
const MARGIN: Duration = Duration::from_secs(3);

/// How the operator ended, each time that it did.
pub type Exits = UnboundedReceiver<String>;

pub struct Supervisor<'a> {
    pub context: &'a Context<'a>,
    /// The release that the case starts with.
    pub first: (&'a Plan, &'a Running),
    /// The release under test, and its operator once a step has upgraded to that.
    pub upgraded: (&'a Plan, &'a OnceLock<Running>),
    pub log: Sink,
}

impl Supervisor<'_> {
    fn operator(&self) -> &Running {
        self.upgraded.1.get().unwrap_or(self.first.1)
    }

    fn plan(&self) -> &Plan {
        self.upgraded.1.get().map_or(self.first.0, |_| self.upgraded.0)
    }

    pub async fn act(&self, action: OperatorAction, step: usize) -> Result<(), Error> {
        let (context, proxy) = (self.context, self.context.proxy()?);
        if action == OperatorAction::RestartStale {
            if !proxy.takes_older_view(&context.plural) {
                context
                    .skip("the operator fills its cache by a consistent or a streaming list, which gets no older view");
                return Ok(());
            }
            let version = context.state(|state| state.observed.stale_version);
            proxy.show_older(&context.plural, version.ok_or_else(|| Problem::new("there is no older view"))?, step);
        }
        if action != OperatorAction::Start {
            proxy.block_requests();
            self.context.record(Event::OperatorStopped);
            self.operator().kill().await?;
        }
        match action {
            OperatorAction::Stop => Ok(()),
            OperatorAction::Upgrade => self.upgrade().await,
            _ => self.revive().await,
        }
    }

    async fn upgrade(&self) -> Result<(), Error> {
        let (Context { cluster, profile, .. }, (plan, upgraded)) = (self.context, self.upgraded);
        if plan.crds != self.first.0.crds {
            cluster.objects.upgrade_crds(&plan.crds).await?;
        }
        self.context.proxy()?.reopen().await?;
        let operator = self.first.1.upgrade(plan, cluster, &profile.vars, self.log.clone()).await?;
        upgraded.get_or_init(|| operator);
        self.await_work().await
    }

    pub async fn revive(&self) -> Result<(), Error> {
        self.context.proxy()?.reopen().await?;
        self.operator().restart(self.plan(), self.context.cluster).await?;
        self.await_work().await
    }

    async fn await_work(&self) -> Result<(), Error> {
        let active = self.context.proxy()?.until_active(&self.context.plural);
        self.context.within_deadline("the operator to be at work again", active).await?;
        self.context.record(Event::OperatorStarted);
        Ok(())
    }

    /// Looks after the operator while the steps are taken. It returns only what went wrong.
    pub async fn supervise(&self) -> Error {
        tokio::select! {
            denial = self.operator().denied() => denial.into(),
            denial = async {
                self.context.when(|_| self.upgraded.1.get().is_some()).await;
                self.operator().denied().await
            } => denial.into(),
            Err(error) = self.restart_when_killed() => error,
        }
    }

    /// Kills the operator whenever a fault asks for that, and starts it again.
    async fn restart_when_killed(&self) -> Result<std::convert::Infallible, Error> {
        let Some(proxy) = self.context.proxy else { return std::future::pending().await };
        loop {
            proxy.killed().await;
            self.operator().kill().await?;
            self.revive().await?;
        }
    }

    /// Records the exits after the first settle. Returns with one that came before it, and after the resource.
    pub async fn watch_exits(&self, exits: &mut Exits) -> Result<String, Error> {
        while let Some(how) = exits.recv().await {
            // An operator may rightly exit when it loses the API server.
            self.context.sync_watches().await?;
            if self.context.state(|state| state.baseline_settled) {
                self.charge_exit(&how)?;
            } else if self.context.state(|state| state.resource().is_none()) {
                return Err(early_exit(self.operator().early_exit(&how)));
            } else {
                // Every object of the first step must be known, in order to be removed.
                self.context.when(|state| state.step > Some(0)).await;
                return Ok(how);
            }
        }
        std::future::pending().await
    }

    fn charge_exit(&self, how: &str) -> Result<(), Error> {
        let may_hold_lease = !self.context.proxy.is_some_and(|proxy| proxy.works_without_lease(&self.context.plural));
        // A lost lease may end in a panic too, but not in a program that has never spoken of an election.
        let has_crashed = self.operator().crash().is_some() && !self.operator().elects_leader();
        if may_hold_lease && !has_crashed && self.context.load.starved_within(LEASE) {
            Err(Problem::new(format!("the operator {how}, while {STARVED}")))?;
        }
        self.record_exit(how);
        Ok(())
    }

    pub fn record_exit(&self, how: &str) {
        let cause = self.operator().crash().map(|cause| format!("; it logged: {cause}"));
        self.context.record(Event::OperatorExited { how: format!("{how}{}", cause.unwrap_or_default()) });
    }

    /// Records an exit before the first settle if it is the operator's fault, and otherwise says whose it is.
    pub async fn judge_early_exit(&self, how: &str, exits: &mut Exits) -> Result<(), Error> {
        if let Some(error) = self.operator().exit_by_set_up(how) {
            return Err(early_exit(error));
        }
        // One that was installed has been ready since before the case.
        if self.plan().is_installed() || self.has_reconciled() {
            return self.charge_exit(how);
        }
        let at_start = self.operator().early_exit(how);
        let unknown = |why| Problem::new(format!("{at_start}\n  whether the resource caused that is unknown: {why}"));
        let again = self.exit_with_resource_alone(exits).await.map_err(unknown).map_err(early_exit)?;
        let how = again.ok_or_else(|| early_exit(at_start))?;
        self.record_exit(&format!("{how} each time that the resource was created"));
        Ok(())
    }

    /// Whether somebody else has written to the resource since we created it, or has made an object for it.
    fn has_reconciled(&self) -> bool {
        let recording = self.context.recorder.recording();
        let state = recording.judge.state();
        let Some(resource) = state.resource() else { return false };
        let is_version = |event: &Event| matches!(event, Event::Changed(object) if object.uid == resource.uid);
        let events = recording.history.entries.iter().map(|entry| &entry.event);
        let nudges = events.clone().filter(|event| matches!(event, Event::Nudged)).count();
        events.filter(|event| is_version(event)).count() > 1 + nudges
            || state.objects().any(|object| object.owner.as_ref().is_some_and(|owner| owner.uid == resource.uid))
    }

    /// Starts the operator with no resource, and then creates one. Returns its exit, if that comes only then.
    async fn exit_with_resource_alone(&self, exits: &mut Exits) -> Result<Option<String>, Error> {
        let election = if self.operator().elects_leader() { LEASE } else { Duration::ZERO };
        let span = Duration::from_millis(self.context.recorder.now()) * 2 + MARGIN;
        self.operator().kill().await?;
        let made = self.context.created.lock().clone();
        self.context.cluster.delete_and_wait(&made).await?;
        self.context.created.lock().clear();
        while exits.try_recv().is_ok() {}
        let alone = async {
            self.operator().restart(self.plan(), self.context.cluster).await?;
            self.context.record(Event::OperatorStarted);
            tokio::time::sleep(span + election).await;
            Ok::<_, Error>(())
        };
        tokio::select! {
            biased;
            _ = exits.recv() => return Ok(None),
            alone = alone => alone?,
        }
        if self.context.load.starved_within(span) {
            Err(Problem::new(STARVED))?;
        }
        objects::create(self.context, self.context.script.created(), self.context.namespace()).await?;
        let again = timeout(span, exits.recv()).await.ok().flatten();
        self.context.sync_watches().await?;
        Ok(again)
    }
}

fn early_exit(error: impl Into<Error>) -> Error {
    Error::EarlyExit(Box::new(error.into()))
}
