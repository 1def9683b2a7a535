//! One case under way: its steps, from the first to the verdict.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedReceiver;

use super::lock;
use super::nudge::NudgeMonitor;
use super::pulse::Pulse;
use super::recorder::Recorder;
use super::requests::Requests;
use super::victims::victims;
use super::wait::{self, Goal};
use super::watches::Watches;
use crate::case::{Action, Script};
use crate::cluster::{Cluster, Reference};
use crate::history::{Event, Portrait, State};
use crate::operator::{Plan, Running};
use crate::probe::Prober;
use crate::profile::Loaded;
use crate::proxy::Proxy;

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
    pub plan: &'a Plan,
    pub operator: &'a Running,
    /// Present if a step needs it.
    pub proxy: Option<&'a Proxy>,
    /// That of the resource.
    pub plural: &'a str,
    pub neighbour: OnceLock<Reference>,
    pub written: Mutex<Vec<String>>,
    pub requests: &'a Requests,
    pub nudges: &'a NudgeMonitor,
    /// Set once any case of the run has seen that.
    pub nudge_works: &'a OnceLock<()>,
}

impl Trial<'_> {
    /// The objects that the case has created.
    pub fn made(&self) -> MutexGuard<'_, Vec<Reference>> {
        lock(&self.made)
    }

    pub fn written_mut(&self) -> MutexGuard<'_, Vec<String>> {
        lock(&self.written)
    }

    /// The keys that the application has acknowledged.
    pub fn written(&self) -> Vec<String> {
        self.written_mut().clone()
    }

    pub fn state<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(self.recorder.tape().judge.state())
    }

    /// Resolves when the state passes `test`.
    pub async fn when(&self, test: impl Fn(&State) -> bool) {
        let mut growth = self.recorder.growth();
        while !self.state(&test) {
            growth.changed().await.ok();
        }
    }

    /// A wait for something that is not held against the operator.
    pub async fn within_deadline(&self, what: &str, wait: impl Future<Output = ()>) -> Result<(), String> {
        let deadline = self.profile.spec.timing.deadline();
        tokio::time::timeout(deadline.0, wait)
            .await
            .map_err(|_| format!("the deadline of {deadline} passed in waiting for {what}"))
    }

    /// Whether the operator waits for a command in a pod. Short ones do not count: it may well repeat one for ever.
    pub fn is_executing(&self, patience: Duration) -> bool {
        let by_proxy = self.proxy.map(Proxy::longest_exec).unwrap_or_default();
        self.cluster.longest_exec(self.prober.namespace).max(by_proxy) >= patience / 4
    }

    /// Drains the watches. How long that took is a measure of the API server.
    pub async fn drain(&self) -> Result<Duration, String> {
        let asked = Instant::now();
        self.watches.drain().await?;
        let took = asked.elapsed();
        self.pulse.answered(took);
        Ok(took)
    }

    /// Returns once every kind that the operator has used so far is watched, if the case judges children.
    pub async fn learn_kinds(&self) -> Result<(), String> {
        if self.watches.reads_children {
            self.cluster.drain_deletions().await.map_err(|error| error.to_string())?;
        }
        self.requests.flush().await;
        if self.watches.reads_children && !self.state(|state| state.sees_writes) {
            self.watches.survey().await?;
        }
        Ok(())
    }

    pub fn nudge_works(&self) -> bool {
        if self.nudges.works() {
            self.nudge_works.get_or_init(|| ());
        }
        self.nudge_works.get().is_some()
    }

    /// Ends the case, through nobody's fault.
    pub fn skip(&self, why: &str) {
        self.recorder.record(Event::Skipped { why: why.to_owned() });
    }

    /// Takes the steps until the verdict is certain. `say` hears of each as it begins.
    pub async fn run(&self, mut exits: UnboundedReceiver<String>, say: &(dyn Fn(String) + Sync)) -> Result<(), String> {
        tokio::select! {
            biased;
            () = self.recorder.decided() => return Ok(()),
            result = self.steps(say) => result?,
            how = self.watch_exits(&mut exits) => return self.judge_early_exit(&how?, &mut exits).await,
            why = self.reap() => return Err(why),
            never = self.keep_writing() => match never {},
        }
        self.cluster.drain_deletions().await.map_err(|error| error.to_string())?;
        self.requests.flush().await;
        match exits.try_recv() {
            Ok(how) => self.record_exit(&how),
            Err(_) => self.recorder.record(Event::Finished),
        }
        Ok(())
    }

    async fn steps(&self, say: &(dyn Fn(String) + Sync)) -> Result<(), String> {
        let steps = &self.script.steps;
        for (index, step) in steps.iter().enumerate() {
            say(format!("step {} of {}: {}", index + 1, steps.len(), step.title));
            // What came before a step must stand before it in the history. Settling ends with a drain of its own.
            if index > 0 && !matches!(steps[index - 1].action, Action::Settle { .. }) {
                self.drain().await?;
            }
            let chosen = match self.state(|state| victims(&step.action, state)) {
                Ok(chosen) => chosen,
                Err(why) => {
                    self.skip(&why);
                    return Ok(());
                }
            };
            self.proxy.inspect(|proxy| proxy.next_step());
            self.recorder
                .record(Event::Step { index, targets: chosen.iter().map(|object| object.uid.clone()).collect() });
            let acted = self.act(index, &chosen).await;
            acted.map_err(|why| format!("step {} ({}): {why}", index + 1, step.action.word()))?;
            let (decided, excused) = {
                let tape = self.recorder.tape();
                (tape.ended || tape.judge.decided(), tape.judge.state().excused)
            };
            if decided {
                return Ok(());
            }
            let alike =
                |portraits: &[Portrait]| matches!(portraits, [aged, fresh] if aged.differences(fresh).is_empty());
            if matches!(step.action, Action::Portray) && alike(&self.state(Portrait::all)) {
                break;
            }
            if excused {
                // The later steps build on an edit that was not made. What remains is to see that nothing was harmed.
                self.heal().ok();
                return wait::until(self, Goal::Settled { last: true, nudge: true }).await;
            }
        }
        self.heal()
    }
}
