//! One case under way: its steps, from the first to the verdict.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;

use super::act::target;
use super::pulse::Pulse;
use super::recorder::Recorder;
use super::wait::{self, Goal};
use super::watch::Watches;
use crate::case::{Action, Script};
use crate::cluster::{Cluster, Deletion, Reference};
use crate::history::Event;
use crate::probe::Prober;
use crate::profile::Loaded;

/// An operator that cannot renew its lease exits within about this long.
const LEASE: Duration = Duration::from_secs(30);

pub struct Trial<'a> {
    pub cluster: &'a Cluster,
    pub profile: &'a Loaded,
    pub script: &'a Script,
    /// Where the case's own commands run.
    pub case_folder: PathBuf,
    pub recorder: &'a Arc<Recorder>,
    pub watches: &'a Watches,
    pub prober: Prober<'a>,
    pub pulse: &'a Pulse,
    pub made: Mutex<Vec<Reference>>,
    /// Explains an exit of the operator before the untouched resource has settled.
    pub early_exit: &'a (dyn Fn(&str) -> String + Sync),
    pub written: Mutex<Vec<String>>,
    pub deletions: tokio::sync::Mutex<UnboundedReceiver<Deletion>>,
}

impl Trial<'_> {
    /// The objects that the case has created.
    pub fn made(&self) -> MutexGuard<'_, Vec<Reference>> {
        self.made.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn written_mut(&self) -> MutexGuard<'_, Vec<String>> {
        self.written.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The keys that the application has acknowledged.
    pub fn written(&self) -> Vec<String> {
        self.written_mut().clone()
    }

    /// Takes the steps until the verdict is certain. `say` hears of each as it begins.
    pub async fn run(&self, mut exits: UnboundedReceiver<String>, say: &(dyn Fn(String) + Sync)) -> Result<(), String> {
        let blame = async {
            let mut deletions = self.deletions.lock().await;
            while let Some(deletion) = deletions.recv().await {
                self.recorder.record(Event::Deleted(deletion));
            }
            std::future::pending().await
        };
        let mourn = async {
            while let Some(how) = exits.recv().await {
                // An operator may rightly exit when it loses the API server.
                self.watches.drain().await?;
                if !self.recorder.tape().judge.state().controlled {
                    return Err((self.early_exit)(&how));
                }
                if self.pulse.starved_within(LEASE) {
                    return Err(format!("the operator {how}, while this machine was starved of processor time"));
                }
                self.recorder.record(Event::OperatorExited { how });
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            () = self.recorder.decided() => return Ok(()),
            result = self.steps(say) => result?,
            result = mourn => return result,
            () = blame => {}
        }
        self.cluster.drain_deletions().await.map_err(|error| error.to_string())?;
        let mut deletions = self.deletions.lock().await;
        std::iter::from_fn(|| deletions.try_recv().ok())
            .for_each(|deletion| self.recorder.record(Event::Deleted(deletion)));
        self.recorder.record(exits.try_recv().map_or(Event::Finished, |how| Event::OperatorExited { how }));
        Ok(())
    }

    async fn steps(&self, say: &(dyn Fn(String) + Sync)) -> Result<(), String> {
        let steps = &self.script.steps;
        for (index, step) in steps.iter().enumerate() {
            say(format!("step {} of {}: {}", index + 1, steps.len(), step.title));
            // What came before a step must stand before it in the history. Settling ends with a drain of its own.
            if index > 0 && !matches!(steps[index - 1].action, Action::Settle { .. }) {
                self.watches.drain().await?;
            }
            let chosen = target(&step.action, self.recorder.tape().judge.state());
            let chosen = match chosen {
                Ok(chosen) => chosen,
                Err(why) => {
                    self.recorder.record(Event::Skipped { why });
                    break;
                }
            };
            self.recorder
                .record(Event::Step { index, targets: chosen.iter().map(|object| object.uid.clone()).collect() });
            let acted = self.act(&step.action, chosen.as_deref(), index + 1 == steps.len()).await;
            acted.map_err(|why| format!("step {} ({}): {why}", index + 1, step.action.word()))?;
            let (decided, excused) = {
                let tape = self.recorder.tape();
                (tape.judge.decided(), tape.judge.state().excused)
            };
            if decided {
                break;
            }
            if excused {
                // The later steps build on an edit that was not made. What remains is to see that nothing was harmed.
                return wait::until(self, Goal::Settled { last: true, nudge: true }).await;
            }
        }
        Ok(())
    }
}
