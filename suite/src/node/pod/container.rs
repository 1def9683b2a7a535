//! One container: started in its turn, probed, restarted and stopped.

use std::fs::File;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{FusedFuture, FutureExt};
use k8s_openapi::api::core::v1::Container;
use nix::sys::signal::Signal;
use tokio::time::{Instant, sleep};

use super::definition::needs_restart;
use super::launch::{self, Launch};
use super::pod::{self, Tenant};
use super::probes::Prober;
use super::status::{Exit, Life, Progress, Role, State, now};
use super::{environment, volumes};
use crate::cluster::NodePlan;
use crate::cluster::local::plan::Image;
use crate::cluster::local::runtime::{KILLED, Process, Spawner, Stream};
use crate::cluster::local::{PodFault, host};

/// A run of this length is forgiven its earlier crashes.
const STEADY: Duration = Duration::from_secs(60);
/// How long a pod that is slow to stop runs on.
const LINGERING: Duration = Duration::from_secs(2);
/// A process has this long after SIGTERM, even if its pod was deleted by force or its hook took all the grace period.
const LEAST_GRACE: Duration = Duration::from_secs(2);
/// The longest pause between two looks for what a container lacks, and the shortest life of a pod under `crash`.
pub const SYNC: Duration = Duration::from_secs(1);

/// The pause before a restart, after this many in a row. Under a fault it is a kubelet's, and otherwise a tenth.
fn back_off(restarts: u32, is_held: bool) -> Duration {
    let seconds = restarts.checked_sub(1).map_or(0, |doublings| 2u64.saturating_pow(doublings).min(30));
    Duration::from_secs(if is_held { seconds * 10 } else { seconds })
}

/// One run of a container.
enum Run<'a> {
    Process(&'a Image, Box<Launch>),
    Simulated,
    /// A fault makes it exit at once.
    Held,
}

/// A container that runs as real processes.
pub struct Instance {
    pub launch: Launch,
    spawner: Spawner,
}

impl Instance {
    /// Starts a process in the container, which ends with the container. The streams are input, output and errors.
    pub async fn spawn(&self, argv: &[String], streams: [Stream; 3]) -> io::Result<Process> {
        let spawned = self.spawner.spawn(&self.launch.request(argv)?, streams).await;
        spawned.map_err(|error| io::Error::other(format!("cannot run {:?}: {error}", argv[0])))
    }
}

#[derive(Clone, Copy)]
pub struct Supervisor<'a> {
    pub tenant: &'a Tenant,
    pub container: &'a Container,
    /// Its place in the pod's [`Progress`].
    pub index: usize,
}

impl Supervisor<'_> {
    pub async fn run(self) {
        let (mut definition, mut in_a_row, mut has_crashed) = (self.definition(), 0, false);
        let (mut pause, mut is_held) = (Duration::ZERO, false);
        loop {
            let prepared = async {
                self.tenant.mounted.get_or_init(|| volumes::mount_all(self.tenant)).await;
                self.tenant.reaches(|progress| progress.is_turn_of(self.index)).await;
                if !pause.is_zero() {
                    tokio::select! {
                        () = sleep(pause) => {}
                        () = self.outdated(&definition) => in_a_row = 0,
                        () = self.tenant.until_it_has(self.fatal(), !is_held) => in_a_row = 0,
                    }
                }
                self.prepare().await
            };
            let run;
            (definition, run) = tokio::select! {
                biased;
                () = self.unwanted() => {
                    return self.update(|life| life.state = State::Ended(life.previous.take().unwrap_or_else(Exit::unknown)));
                }
                prepared = prepared => prepared,
            };

            let (began, since) = (Instant::now(), now());
            self.update(|life| {
                life.stand_in = self.image(&definition).is_some_and(|image| image.stand_in);
                (life.image, life.resources) =
                    (definition.image.clone().unwrap_or_default(), definition.resources.clone());
                life.restarts += i32::from(life.previous.is_some());
                life.crashes += i32::from(has_crashed);
                life.state = State::Running { since: since.clone() };
            });
            let never_ran = matches!(run, Run::Held);
            let outcome = async {
                match run {
                    Run::Process(image, launch) => self.execute(&definition, image, *launch).await,
                    Run::Simulated => Ok((self.simulate(&definition).await, None)),
                    Run::Held => Ok((KILLED, None)),
                }
            };
            let outcome = tokio::select! {
                outcome = outcome => outcome,
                never = self.follow_resizes(&definition) => never,
            };
            let (code, message) = outcome.unwrap_or_else(|error| (128, Some(error.to_string())));
            let is_edited = self.is_outdated(&definition);
            is_held = never_ran || (code == KILLED && !is_edited && self.tenant.has(self.fatal()));
            has_crashed = !is_held && !is_edited;
            let exit =
                Exit { message: message.or(is_held.then(|| NodePlan::HELD.to_owned())), ..Exit::new(code, since) };

            self.update(|life| (life.started, life.ready) = (false, false));
            if !(self.restarts_after(code) || (is_edited && !self.tenant.is_deleting())) {
                return self.update(|life| life.state = State::Ended(exit));
            }
            if is_edited || began.elapsed() > STEADY {
                in_a_row = 0;
            }
            pause = back_off(in_a_row, is_held);
            in_a_row += u32::from(!is_edited);
            let reason = if pause.is_zero() && !is_held { "ContainerCreating" } else { "CrashLoopBackOff" };
            let message = if is_held { NodePlan::HELD.to_owned() } else { format!("restarting after {pause:?}") };
            self.update(|life| (life.state, life.previous) = (State::Waiting { reason, message }, Some(exit)));
        }
    }

    /// The container as the pod has it now.
    fn definition(&self) -> Container {
        let pod = self.tenant.pod();
        pod.spec.iter().flat_map(pod::containers).nth(self.index).unwrap_or(self.container).clone()
    }

    fn image(&self, definition: &Container) -> Option<&Image> {
        self.tenant.node.software.plan.container(&definition.name, definition.image.as_deref()?)
    }

    /// An init container that has begun its work is left to finish it.
    fn is_outdated(&self, running: &Container) -> bool {
        let life = self.life();
        (life.role != Role::Init || !life.is_running()) && needs_restart(running, &self.definition())
    }

    /// Resolves when an edit of the pod calls for a restart.
    async fn outdated(&self, running: &Container) {
        let mut object = self.tenant.object.clone();
        while !self.is_outdated(running) {
            if object.changed().await.is_err() {
                return std::future::pending().await;
            }
        }
    }

    /// Shows each resize that needs no restart, for ever.
    async fn follow_resizes<T>(&self, running: &Container) -> T {
        let mut object = self.tenant.object.clone();
        while object.changed().await.is_ok() {
            let definition = self.definition();
            if definition.resources != self.life().resources && !needs_restart(running, &definition) {
                self.update(|life| life.resources = definition.resources);
            }
        }
        std::future::pending().await
    }

    /// The ailments under which it does not run. A crash is the application's, so the pod still initializes.
    fn fatal(&self) -> &'static [PodFault] {
        if self.life().role == Role::Main { &[PodFault::Crash, PodFault::Vanish] } else { &[PodFault::Vanish] }
    }

    /// Resolves when a fault kills it. A broken template that comes by an edit in place strikes only the next run.
    async fn struck(&self, running: &Container) {
        self.tenant.until_it_has(self.fatal(), true).await;
        if self.is_outdated(running) {
            self.tenant.until_it_has(&[PodFault::Vanish], true).await;
        }
    }

    pub fn life(&self) -> Life {
        self.tenant.progress.borrow().containers[self.index].clone()
    }

    pub fn update(&self, change: impl FnOnce(&mut Life)) {
        self.tenant.progress.send_modify(|progress| change(&mut progress.containers[self.index]));
    }

    /// Resolves when the container should stop for good. Sidecars go last.
    async fn unwanted(&self) {
        match self.life().role {
            Role::Sidecar => self.tenant.reaches(Progress::is_work_done).await,
            Role::Init | Role::Main => {
                self.tenant.deleting().await;
                self.linger().await;
            }
        }
    }

    /// Resolves when a container that runs should be asked to stop, for good or for a restart.
    async fn must_stop(&self, running: &Container) {
        let is_edited = tokio::select! {
            () = self.unwanted() => false,
            () = self.outdated(running) => true,
        };
        if is_edited {
            self.linger().await;
        }
    }

    async fn linger(&self) {
        if self.life().is_running() && self.tenant.has(&[PodFault::StopSlowly]) {
            let _ = tokio::time::timeout(LINGERING, self.tenant.grace()).await;
        }
    }

    fn restarts_after(&self, code: i32) -> bool {
        match (self.life().role, self.tenant.spec.restart_policy.as_deref()) {
            (Role::Sidecar, _) => !self.tenant.progress.borrow().is_work_done(),
            _ if self.tenant.is_deleting() => false,
            (_, Some("Never")) => false,
            (Role::Init, _) | (_, Some("OnFailure")) => code != 0,
            (Role::Main, _) => true,
        }
    }

    /// Waits until all that the container refers to exists. Returns it as it is then.
    async fn prepare(&self) -> (Container, Run<'_>) {
        let mut pause = Duration::from_millis(20);
        loop {
            self.tenant.until_it_has(&[PodFault::Vanish], false).await;
            // An operator that replaces failed pods would otherwise do so faster than any kubelet starts them.
            if !self.restarts_after(KILLED) && self.tenant.has(self.fatal()) {
                sleep(SYNC).await;
            }
            let definition = self.definition();
            match self.try_to_prepare(&definition).await {
                Ok(run) => return (definition, run),
                Err(error) => {
                    let (reason, message) = (error.reason(), error.to_string());
                    self.update(|life| life.state = State::Waiting { reason, message });
                }
            }
            sleep(pause).await;
            pause = (pause * 2).min(SYNC);
        }
    }

    async fn try_to_prepare(&self, definition: &Container) -> Result<Run<'_>, launch::Error> {
        let is_held = self.tenant.has(self.fatal());
        if let Some(image) = self.image(definition).filter(|_| !is_held) {
            let is_restart = self.life().previous.is_some();
            return Ok(Run::Process(image, Launch::prepare(self.tenant, definition, image, is_restart).await?.into()));
        }
        environment::require_sources(self.tenant, definition).await?;
        Ok(if is_held { Run::Held } else { Run::Simulated })
    }

    /// A container that is meant to finish succeeds after its start time. Any other runs until it is stopped.
    async fn simulate(&self, definition: &Container) -> i32 {
        let pace = self.tenant.node.software.plan.simulated;
        let run = async {
            if !pace.start.0.is_zero() {
                sleep(pace.start.0).await;
            }
            if self.restarts_after(0) || (self.life().role == Role::Main && !self.tenant.is_task()) {
                self.update(|life| (life.started, life.ready) = (true, true));
                std::future::pending().await
            }
        };
        tokio::select! {
            () = run => return 0,
            () = self.struck(definition) => return KILLED,
            () = self.must_stop(definition) => {}
        }
        tokio::select! {
            () = sleep(pace.stop.0) => 0,
            () = self.tenant.grace() => KILLED,
        }
    }

    /// Runs the process to its end. Returns its exit code, and our reason if we stopped it for a fault.
    async fn execute(
        &self,
        definition: &Container,
        image: &Image,
        launch: Launch,
    ) -> io::Result<(i32, Option<String>)> {
        let path = self.tenant.log(&self.container.name, self.life().restarts);
        let log = File::create(&path)?;
        let shim = launch.shim(self.tenant, &path)?;
        let instance = Arc::new(Instance { launch, spawner: shim.spawner()? });
        let outcome = self.attend(definition, image, &instance, log).await;
        if let Err(error) = shim.end().await {
            // A container that the node failed to set up would be held against the operator.
            host::give_up(format!("the node cannot confine the pod {}: {error}", self.tenant.name));
        }
        outcome
    }

    async fn attend(
        &self,
        definition: &Container,
        image: &Image,
        instance: &Arc<Instance>,
        log: File,
    ) -> io::Result<(i32, Option<String>)> {
        let streams = [Stream::Null, Stream::File(log.try_clone()?), Stream::File(log)];
        let main = instance.spawn(&instance.launch.argv, streams).await?;
        let _registration = Registration::new(self, instance.clone());
        let prober = Prober::new(*self, instance, image);

        let mut fault = None;
        let stop = async {
            tokio::select! {
                () = self.must_stop(definition) => {}
                cause = prober.health() => fault = Some(cause),
            }
            let mut grace = pin!(self.tenant.grace().fuse());
            tokio::select! {
                () = prober.before_stop() => {}
                () = &mut grace => {}
            }
            main.signal(Signal::SIGTERM);
            sleep(LEAST_GRACE).await;
            if !grace.is_terminated() {
                grace.await;
            }
        };
        let code = tokio::select! {
            code = main.wait() => code,
            () = stop => KILLED,
            () = prober.readiness() => KILLED,
            () = self.struck(definition) => KILLED,
        };
        Ok((code, fault))
    }
}

/// While this lives, exec can find the container.
struct Registration<'a>(&'a Supervisor<'a>);

impl<'a> Registration<'a> {
    fn new(supervisor: &'a Supervisor<'a>, instance: Arc<Instance>) -> Self {
        let name = supervisor.container.name.clone();
        supervisor.tenant.instances.lock().expect("no holder panics").insert(name, instance);
        Self(supervisor)
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        self.0.tenant.instances.lock().expect("no holder panics").remove(&self.0.container.name);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_restart_is_at_once_and_later_ones_back_off() {
        let pauses = |is_held| [0, 1, 2, 3, 6, 99].map(|restarts| back_off(restarts, is_held).as_secs());
        assert_eq!(pauses(true), [0, 10, 20, 40, 300, 300]);
        assert_eq!(pauses(false), [0, 1, 2, 4, 30, 30]);
    }
}
