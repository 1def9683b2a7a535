//! One container: started in its turn, probed, restarted and stopped.

use std::fs::File;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{FusedFuture, FutureExt};
use k8s_openapi::api::core::v1::Container;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::error::Error;
use super::probes::Prober;
use super::process::{ProcessConfig, RunningContainer};
use super::status::{ContainerStatus, Exit, PodProgress, Role, State, now};
use super::worker::{PodWorker, SYNC, containers};
use super::{bundle, environment, launch, volumes};
use crate::node::faults::Effect;
use crate::node::runtime::{self, KILLED, Stream};
use crate::node::state;
use crate::profile::local::{Image, NodePlan};

/// A run of this length is forgiven its earlier crashes.
const BACKOFF_RESET: Duration = Duration::from_secs(60);
/// How long a pod that is slow to stop runs on.
const SLOW_STOP_DELAY: Duration = Duration::from_secs(2);
/// A process has this long after SIGTERM, even if its pod was deleted by force or its hook took all the grace period.
const LEAST_GRACE: Duration = Duration::from_secs(2);

/// The pause before a restart, after this many in a row. Under a fault it is a kubelet's, and otherwise a tenth.
fn back_off(restarts: u32, is_held: bool) -> Duration {
    let seconds = restarts.checked_sub(1).map_or(0, |doublings| 2u64.saturating_pow(doublings).min(30));
    Duration::from_secs(if is_held { seconds * 10 } else { seconds })
}

/// Whether a container that was started from `old` must be restarted to become `new`, whatever the restart policy.
/// Only its image and its resources can be edited.
fn needs_restart(old: &Container, new: &Container) -> bool {
    let amounts = |container: &Container, name: &str| {
        let resources = json!(container.resources);
        ["requests", "limits"].map(|bound| resources[bound][name].clone())
    };
    let mut restarting =
        new.resize_policy.iter().flatten().filter(|policy| policy.restart_policy == "RestartContainer");
    old.image != new.image || restarting.any(|it| amounts(old, &it.resource_name) != amounts(new, &it.resource_name))
}

/// One run of a container.
enum Run {
    Process(Box<ProcessConfig>),
    Simulated,
    /// A fault makes it exit at once.
    Held,
}

/// An exit code, and our reason if we stopped the process for a fault.
type End = (i32, Option<String>);

#[derive(Clone, Copy)]
pub struct ContainerWorker<'a> {
    pub worker: &'a PodWorker,
    pub container: &'a Container,
    /// Its place in the pod's [`PodProgress`].
    pub index: usize,
}

impl ContainerWorker<'_> {
    pub async fn run(self) {
        let (mut definition, mut in_a_row, mut has_crashed) = (self.definition(), 0, false);
        let (mut pause, mut is_held) = (Duration::ZERO, false);
        loop {
            let prepared = async {
                self.worker.mounted.get_or_init(|| volumes::mount_all(self.worker)).await;
                self.worker.reaches(|progress| progress.is_turn_of(self.index)).await;
                if !pause.is_zero() {
                    tokio::select! {
                        () = sleep(pause) => {}
                        () = self.outdated(&definition) => in_a_row = 0,
                        () = self.worker.until_it_has(self.fatal_effect(), !is_held) => in_a_row = 0,
                    }
                }
                self.prepare().await
            };
            let run;
            (definition, run) = tokio::select! {
                biased;
                () = self.must_end() => {
                    return self.update(|status| status.state = State::Ended(status.previous.take().unwrap_or_else(Exit::unknown)));
                }
                prepared = prepared => prepared,
            };

            let (began, since) = (Instant::now(), now());
            self.update(|status| {
                status.stand_in = self.image(&definition).is_some_and(|image| image.stand_in);
                (status.image, status.resources) =
                    (definition.image.clone().unwrap_or_default(), definition.resources.clone());
                status.restarts += i32::from(status.previous.is_some());
                status.crashes += i32::from(has_crashed);
                status.state = State::Running { since: since.clone() };
            });
            self.tell("Pulled", &format!("Container image {:?} already present on machine", self.status().image));
            self.tell("Created", &format!("Created container: {}", definition.name));
            if !matches!(run, Run::Process(_)) {
                self.tell_of_start();
            }
            let never_ran = matches!(run, Run::Held);
            let outcome = async {
                match run {
                    Run::Process(launch) => self.execute(&definition, *launch).await,
                    Run::Simulated => Ok((self.simulate(&definition).await, None)),
                    Run::Held => Ok((KILLED, None)),
                }
            };
            let outcome = tokio::select! {
                outcome = outcome => outcome,
                never = self.follow_resizes(&definition) => never,
            };
            let (code, message) = outcome.unwrap_or_else(|error| {
                self.warn("Failed", &format!("Error: {error}"));
                (Exit::NOT_STARTED, Some(error.to_string()))
            });
            let is_edited = self.is_outdated(&definition);
            is_held = never_ran || (code == KILLED && !is_edited && self.worker.has(self.fatal_effect()));
            has_crashed = !is_held && !is_edited;
            let exit =
                Exit { message: message.or(is_held.then(|| NodePlan::HELD.to_owned())), ..Exit::new(code, since) };

            self.update(|status| (status.started, status.ready) = (false, false));
            if !(self.restarts_after(code) || (is_edited && !self.worker.is_ending())) {
                return self.update(|status| status.state = State::Ended(exit));
            }
            if is_edited || began.elapsed() > BACKOFF_RESET {
                in_a_row = 0;
            }
            pause = back_off(in_a_row, is_held);
            in_a_row += u32::from(!is_edited);
            let reason = if pause.is_zero() && !is_held { "ContainerCreating" } else { "CrashLoopBackOff" };
            if reason == "CrashLoopBackOff" {
                self.warn("BackOff", &format!("Back-off restarting failed container {}", definition.name));
            }
            let message = if is_held { NodePlan::HELD.to_owned() } else { format!("restarting after {pause:?}") };
            self.update(|status| (status.state, status.previous) = (State::Waiting { reason, message }, Some(exit)));
        }
    }

    /// The container as the pod has it now.
    fn definition(&self) -> Container {
        let pod = self.worker.pod();
        pod.spec.iter().flat_map(containers).nth(self.index).unwrap_or(self.container).clone()
    }

    fn image(&self, definition: &Container) -> Option<&Image> {
        self.worker.node.software.plan.container(&definition.name, definition.image.as_deref()?)
    }

    /// An init container that has begun its work is left to finish it.
    fn is_outdated(&self, running: &Container) -> bool {
        let status = self.status();
        (status.role != Role::Init || !status.is_running()) && needs_restart(running, &self.definition())
    }

    /// Resolves when an edit of the pod calls for a restart.
    async fn outdated(&self, running: &Container) {
        let mut object = self.worker.object.clone();
        while !self.is_outdated(running) {
            if object.changed().await.is_err() {
                return std::future::pending().await;
            }
        }
    }

    /// Shows each resize that needs no restart, for ever.
    async fn follow_resizes<T>(&self, running: &Container) -> T {
        let mut object = self.worker.object.clone();
        while object.changed().await.is_ok() {
            let definition = self.definition();
            if definition.resources != self.status().resources && !needs_restart(running, &definition) {
                self.update(|status| status.resources = definition.resources);
            }
        }
        std::future::pending().await
    }

    /// The effect under which it does not run. A crash is the application's, so the pod still initializes.
    fn fatal_effect(&self) -> Effect {
        if self.status().role == Role::Main { Effect::MainContainersExit } else { Effect::NodeLost }
    }

    /// Resolves when a fault kills it. A broken template that comes by an edit in place strikes only the next run.
    async fn killed_by_fault(&self, running: &Container) {
        self.worker.until_it_has(self.fatal_effect(), true).await;
        if self.is_outdated(running) {
            self.worker.until_it_has(Effect::NodeLost, true).await;
        }
    }

    fn tell(&self, reason: &'static str, message: &str) {
        self.worker.events.normal(Some(self.field_path()), reason, message);
    }

    fn tell_of_start(&self) {
        self.tell("Started", &format!("Started container {}", self.container.name));
    }

    pub fn warn(&self, reason: &'static str, message: &str) {
        self.worker.events.warning(Some(self.field_path()), reason, message);
    }

    fn field_path(&self) -> String {
        let list = if self.status().role == Role::Main { "containers" } else { "initContainers" };
        format!("spec.{list}{{{}}}", self.container.name)
    }

    pub fn status(&self) -> ContainerStatus {
        self.worker.progress.borrow().containers[self.index].clone()
    }

    pub fn update(&self, change: impl FnOnce(&mut ContainerStatus)) {
        self.worker.progress.send_modify(|progress| change(&mut progress.containers[self.index]));
    }

    /// Resolves when the container should stop for good. Sidecars go last.
    async fn must_end(&self) {
        match self.status().role {
            Role::Sidecar => self.worker.reaches(PodProgress::is_work_done).await,
            Role::Init | Role::Main => {
                self.worker.ending().await;
                self.delay_stop().await;
            }
        }
    }

    /// Resolves when a container that runs should be asked to stop, for good or for a restart.
    async fn must_stop(&self, running: &Container) {
        let is_edited = tokio::select! {
            () = self.must_end() => false,
            () = self.outdated(running) => true,
        };
        if is_edited {
            self.delay_stop().await;
        }
        self.tell("Killing", &format!("Stopping container {}", running.name));
    }

    async fn delay_stop(&self) {
        if self.status().is_running() && self.worker.has(Effect::SlowStop) {
            let _ = tokio::time::timeout(SLOW_STOP_DELAY, self.worker.grace()).await;
        }
    }

    fn restarts_after(&self, code: i32) -> bool {
        match (self.status().role, self.worker.spec.restart_policy.as_deref()) {
            (Role::Sidecar, _) => !self.worker.progress.borrow().is_work_done(),
            _ if self.worker.is_ending() => false,
            (_, Some("Never")) => false,
            (Role::Init, _) | (_, Some("OnFailure")) => code != 0,
            (Role::Main, _) => true,
        }
    }

    /// Waits until all that the container refers to exists. Returns it as it is then.
    async fn prepare(&self) -> (Container, Run) {
        let mut pause = Duration::from_millis(20);
        loop {
            self.worker.until_it_has(Effect::NodeLost, false).await;
            // An operator that replaces failed pods would otherwise do so faster than any kubelet starts them.
            if !self.restarts_after(KILLED) && self.worker.has(self.fatal_effect()) {
                sleep(SYNC).await;
            }
            let definition = self.definition();
            match self.try_to_prepare(&definition).await {
                Ok(run) => return (definition, run),
                Err(error) => {
                    let (reason, message) = (error.reason(), error.to_string());
                    let state = State::Waiting { reason, message };
                    // A kubelet is too slow to miss what is created just after the pod.
                    if pause == SYNC {
                        self.warn("Failed", &format!("Error: {error}"));
                    }
                    self.update(|status| status.state = state);
                }
            }
            sleep(pause).await;
            pause = (pause * 2).min(SYNC);
        }
    }

    async fn try_to_prepare(&self, definition: &Container) -> Result<Run, Error> {
        let is_held = self.worker.has(self.fatal_effect());
        let is_restart = self.status().previous.is_some();
        if definition.image.as_deref() == Some(NodePlan::NO_SUCH_IMAGE) {
            return Err(Error::Image(format!("no registry has {}", NodePlan::NO_SUCH_IMAGE)));
        }
        if let Some(image) = self.image(definition).filter(|_| !is_held) {
            return Ok(Run::Process(launch::prepare(self.worker, definition, image, is_restart).await?.into()));
        }
        if !is_held && !self.worker.node.software.plan.pods.are_processes() {
            let image = self.worker.node.images.get(definition.image.as_deref().unwrap_or_default()).await;
            let image = image.map_err(Error::Image)?;
            return Ok(Run::Process(bundle::prepare(self.worker, definition, &image, is_restart).await?.into()));
        }
        environment::require_sources(self.worker, definition).await?;
        Ok(if is_held { Run::Held } else { Run::Simulated })
    }

    /// A container that is meant to finish succeeds after its start time. Any other runs until it is stopped.
    async fn simulate(&self, definition: &Container) -> i32 {
        let pace = self.worker.node.software.plan.simulated;
        let run = async {
            if !pace.start.0.is_zero() {
                sleep(pace.start.0).await;
            }
            if self.restarts_after(0)
                || (self.status().role == Role::Main && !self.worker.node.faults.is_task(&self.worker.pod()))
            {
                self.update(|status| (status.started, status.ready) = (true, true));
                std::future::pending().await
            }
        };
        tokio::select! {
            () = run => return 0,
            () = self.killed_by_fault(definition) => return KILLED,
            () = self.must_stop(definition) => {}
        }
        tokio::select! {
            () = sleep(pace.stop.0) => 0,
            () = self.worker.grace() => KILLED,
        }
    }

    /// Runs the process to its end.
    async fn execute(&self, definition: &Container, launch: ProcessConfig) -> io::Result<End> {
        let path = self.worker.log(&self.container.name, self.status().restarts);
        let log = File::options().create(true).append(true).open(&path)?;
        let shim = launch::start_shim(&launch, self.worker, &path)?;
        let running = Arc::new(RunningContainer { launch, spawner: shim.spawner()? });
        let outcome = self.supervise(definition, &running, log).await;
        let failure = shim.end().await.err();
        let (outcome, failure) = match (outcome, &running.launch.bundle) {
            (Err(error), Some(bundle)) => {
                let printed = || std::fs::read_to_string(&path).ok().filter(|text| !text.is_empty());
                let complaint = bundle.complaint().or_else(printed).unwrap_or_else(|| error.to_string());
                // Any other failure of the runtime is this machine's, and must not look like a crash of the pod.
                let is_the_pods =
                    regex::regex!("executable|not a regular file|chdir|Not a directory").is_match(&complaint);
                (
                    Err(io::Error::other(complaint.clone())),
                    failure.or((!is_the_pods).then_some(runtime::Error::Shim(complaint))),
                )
            }
            (outcome, _) => (outcome, failure),
        };
        if let Some(cause) = failure {
            (self.worker.node.abort)(state::Error::Container { pod: self.worker.name.clone(), cause });
        }
        outcome
    }

    async fn supervise(&self, definition: &Container, running: &Arc<RunningContainer>, log: File) -> io::Result<End> {
        let streams = [Stream::Null, Stream::File(log.try_clone()?), Stream::File(log)];
        let main = running.spawn(&running.launch.argv, streams).await?;
        self.tell_of_start();
        // Exec finds the container here, for as long as it runs.
        self.worker.running_containers.lock().insert(self.container.name.clone(), running.clone());
        scopeguard::defer! { self.worker.running_containers.lock().remove(&self.container.name); }
        let prober = Prober::new(*self, running, self.image(definition).and_then(|image| image.probe.as_ref()));

        let mut fault = None;
        let stop = async {
            tokio::select! {
                () = self.must_stop(definition) => {}
                cause = prober.health() => {
                    self.tell("Killing", &format!("Container {} is restarted, since {cause}", definition.name));
                    fault = Some(cause);
                }
            }
            let mut grace = pin!(self.worker.grace().fuse());
            tokio::select! {
                () = prober.before_stop() => {}
                () = &mut grace => {}
            }
            main.signal(running.launch.stop_signal);
            sleep(LEAST_GRACE).await;
            if !grace.is_terminated() {
                grace.await;
            }
        };
        let code = tokio::select! {
            code = main.wait() => code,
            () = stop => KILLED,
            () = prober.readiness() => KILLED,
            () = self.killed_by_fault(definition) => KILLED,
        };
        Ok((code, fault))
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::Value;

    use super::*;
    use crate::node::api::object;

    #[rstest]
    #[case(json!({}), false)]
    #[case(json!({"image": "db:2"}), true)]
    #[case(json!({"resources": {"limits": {"cpu": "2"}}}), false)]
    #[case(json!({"resources": {"limits": {"memory": "2Gi"}}}), true)]
    #[case(json!({"resources": {"requests": {"memory": "1Mi"}}}), true)]
    fn an_image_restarts_and_a_resize_follows_its_policy(#[case] edit: Value, #[case] restarts: bool) {
        let old = json!({
            "name": "db", "image": "db:1", "resources": {"limits": {"cpu": "1", "memory": "1Gi"}},
            "resizePolicy": [
                {"resourceName": "cpu", "restartPolicy": "NotRequired"},
                {"resourceName": "memory", "restartPolicy": "RestartContainer"},
            ],
        });
        let mut new = old.clone();
        json_patch::merge(&mut new, &edit);
        assert_eq!(needs_restart(&object(old), &object(new)), restarts);
    }

    #[test]
    fn the_first_restart_is_at_once_and_later_ones_back_off() {
        let pauses = |is_held| [0, 1, 2, 3, 6, 99].map(|restarts| back_off(restarts, is_held).as_secs());
        assert_eq!(pauses(true), [0, 10, 20, 40, 300, 300]);
        assert_eq!(pauses(false), [0, 1, 2, 4, 30, 30]);
    }
}
