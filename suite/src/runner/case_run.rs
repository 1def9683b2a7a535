//! One case under way: its steps, from the first to the verdict.

use std::path::PathBuf;

use super::act::act;
use super::context::Context;
use super::neighbour::Neighbour;
use super::nudge::Nudger;
use super::readings::Application;
use super::recorder::Recording;
use super::supervisor::{Exits, Supervisor};
use super::wait::{self, Goal};
use super::{Error, Say, faults, objects, targets, writes};
use crate::case::Action;
use crate::history::{Event, Snapshot};

/// The parts that take a case's steps.
pub struct CaseRun<'a> {
    pub context: &'a Context<'a>,
    pub application: Application<'a>,
    pub operator: Supervisor<'a>,
    pub nudger: Nudger<'a>,
    pub neighbour: Neighbour<'a>,
    /// Where the case's own commands run.
    pub case_folder: PathBuf,
    /// Values that do not settle are taken back. Otherwise they end the case.
    pub takes_back: bool,
}

impl CaseRun<'_> {
    /// Takes the steps until the verdict is certain. `say` hears of each as it begins.
    pub async fn run(&self, mut exits: Exits, say: Say<'_>) -> Result<(), Error> {
        let Self { context, operator, .. } = self;
        tokio::select! {
            biased;
            () = context.recorder.until(Recording::is_decided) => return Ok(()),
            result = self.steps(say) => result?,
            how = operator.watch_exits(&mut exits) => return operator.judge_early_exit(&how?, &mut exits).await,
            error = operator.supervise() => return Err(error),
            never = writes::keep_writing(&self.application) => match never {},
        }
        context.cluster.flush_audit_log().await?;
        context.requests.flush().await;
        match exits.try_recv() {
            Ok(how) => operator.record_exit(&how),
            Err(_) => context.record(Event::Finished),
        }
        Ok(())
    }

    async fn steps(&self, say: Say<'_>) -> Result<(), Error> {
        let (context, steps) = (self.context, &self.context.script.steps);
        let mut remaining = steps.iter().enumerate().peekable();
        while let Some((index, step)) = remaining.next() {
            say(format!("step {} of {}: {}", index + 1, steps.len(), step.title));
            // What came before a step must stand before it in the history. These waits end with a sync of their own.
            if index > 0 && !matches!(steps[index - 1].action, Action::Settle { .. } | Action::WaitForRemovedPods) {
                context.sync_watches().await?;
            }
            let targets = match context.state(|state| targets::choose(step.action.effects().targets, state)) {
                Ok(targets) => targets,
                Err(missing) => {
                    context.skip(&missing.to_string());
                    return Ok(());
                }
            };
            context.proxy.inspect(|proxy| proxy.next_step());
            context.record(Event::Step { index, targets: targets.iter().map(|object| object.uid.clone()).collect() });
            act(self, index, &targets).await.map_err(|error| Error::InStep(error.into()))?;
            if context.recorder.recording().is_decided() {
                return Ok(());
            }
            let alike =
                |snapshots: &[Snapshot]| matches!(snapshots, [aged, fresh] if aged.differences(fresh).is_empty());
            if matches!(step.action, Action::Snapshot) && alike(&context.state(Snapshot::all)) {
                break;
            }
            if context.state(|state| state.fields.pending.as_ref().is_some_and(|it| it.takes_back)) {
                if !self.take_back(say).await? {
                    return Ok(());
                }
                while remaining.next_if(|(_, step)| !matches!(step.action, Action::DeleteResource { .. })).is_some() {}
            }
            if context.state(|state| state.wanted.refused) {
                // The later steps build on an edit that was not made. What remains is to see that nothing was harmed.
                faults::heal(context).await.ok();
                return wait::until(self, Goal::Settled { last: true, nudge: true }).await;
            }
        }
        faults::heal(context).await
    }

    /// After values that did not settle, sees that the resource recovers. Returns whether there is a reason to go on
    /// to a resource that is created with them.
    async fn take_back(&self, say: Say<'_>) -> Result<bool, Error> {
        let context = self.context;
        let (undo, is_unexplained) = context.state(|state| {
            let phase = state.fields.phases.last().filter(|phase| !phase.fresh);
            let edit = state.actions_so_far().rev().find_map(|action| match action {
                Action::Edit(edit) => edit.fields.as_ref(),
                _ => None,
            });
            (
                phase.and(edit).map(|edit| edit.undo.clone()),
                phase.is_some_and(|it| matches!(it.unsettled, Some((_, false)))),
            )
        });
        let Some(undo) = undo.filter(|_| self.takes_back) else { return Ok(false) };
        say("the new values do not settle: take them back, and wait until the resource has recovered".into());
        faults::heal(context).await.ok();
        let patched = objects::patch(context, &context.resource(), &undo).await?;
        patched.map_err(crate::cluster::Error::api("take the values back"))?;
        wait::until(self, Goal::Settled { last: true, nudge: true }).await?;
        Ok(is_unexplained && !context.recorder.recording().is_decided())
    }
}
