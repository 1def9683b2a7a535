//! One container: started in its turn, probed, restarted and stopped.

use std::fs::File;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Container;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep};

use super::launch::Launch;
use super::pod::Tenant;
use super::probes::Prober;
use super::status::{Exit, Life, Progress, Role, State, now};
use crate::cluster::NodePlan;
use crate::cluster::local::Ailment;
use crate::cluster::local::plan::Image;

/// Restarts back off as under a kubelet, but from 1 s and not 10 s.
const FIRST_BACK_OFF: Duration = Duration::from_secs(1);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(30);
/// A run of this length is forgiven its earlier crashes.
const STEADY: Duration = Duration::from_secs(60);
/// How long a pod that is slow to stop runs on.
const LINGERING: Duration = Duration::from_secs(2);
/// The ailments under which no process runs.
const FATAL: [Ailment; 2] = [Ailment::Crash, Ailment::Vanish];

/// A container's running process.
pub struct Instance {
    pub launch: Launch,
    /// The process, and the group that it leads.
    pid: Pid,
}

impl Instance {
    /// A command in the container. It joins the container's process group, and so ends with the container.
    pub fn command(&self, argv: &[String]) -> io::Result<Command> {
        let mut command = self.launch.command(argv)?;
        command.process_group(self.pid.as_raw());
        Ok(command)
    }
}

/// The exit code as a container runtime gives it.
pub fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default())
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
        let mut pause = Duration::ZERO;
        loop {
            let prepared = async {
                self.tenant.reaches(|progress| progress.is_turn_of(self.index)).await;
                sleep(pause).await;
                if self.tenant.has(&FATAL) {
                    let held = State::Waiting { reason: "CrashLoopBackOff", message: NodePlan::HELD.to_owned() };
                    self.update(|life| life.state = held);
                    self.tenant.until_it_has(&FATAL, false).await;
                }
                self.prepare().await
            };
            let launch = tokio::select! {
                biased;
                () = self.unwanted() => {
                    return self.update(|life| life.state = State::Ended(life.previous.take().unwrap_or_else(Exit::unknown)));
                }
                launch = prepared => launch,
            };

            let (began, since) = (Instant::now(), now());
            self.update(|life| {
                life.stand_in = launch.as_ref().is_some_and(|(image, _)| image.stand_in);
                life.restarts += i32::from(life.previous.is_some());
                life.state = State::Running { since: since.clone() };
            });
            let outcome = match launch {
                Some((image, launch)) => self.execute(image, launch).await,
                None => Ok((self.simulate().await, None)),
            };
            let (code, message) = outcome.unwrap_or_else(|error| (128, Some(error.to_string())));
            let exit = Exit { message, ..Exit::new(code, since) };

            self.update(|life| (life.started, life.ready) = (false, false));
            if !self.restarts_after(code) {
                return self.update(|life| life.state = State::Ended(exit));
            }
            let is_first = self.life().previous.is_none() || began.elapsed() > STEADY;
            pause = if is_first { Duration::ZERO } else { (pause * 2).clamp(FIRST_BACK_OFF, LONGEST_BACK_OFF) };
            let reason = if is_first { "ContainerCreating" } else { "CrashLoopBackOff" };
            let state = State::Waiting { reason, message: format!("restarting after {pause:?}") };
            self.update(|life| (life.state, life.previous) = (state, Some(exit)));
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
                if self.life().is_running() && self.tenant.has(&[Ailment::StopSlowly]) {
                    let _ = tokio::time::timeout(LINGERING, self.tenant.grace()).await;
                }
            }
        }
    }

    fn restarts_after(&self, code: i32) -> bool {
        match (self.life().role, self.tenant.spec.restart_policy.as_deref()) {
            (Role::Sidecar, _) => !self.tenant.progress.borrow().is_work_done(),
            _ if self.tenant.pod().metadata.deletion_timestamp.is_some() => false,
            (_, Some("Never")) => false,
            (Role::Init, _) | (_, Some("OnFailure")) => code != 0,
            (Role::Main, _) => true,
        }
    }

    /// Waits until all that the container refers to exists. There is nothing to launch if it is simulated.
    async fn prepare(&self) -> Option<(&Image, Launch)> {
        let image = self.tenant.node.software.plan.container(&self.container.name, self.container.image.as_deref()?)?;
        let mut pause = Duration::from_millis(20);
        loop {
            match Launch::prepare(self.tenant, self.container, image).await {
                Ok(launch) => return Some((image, launch)),
                Err(error) => {
                    let (reason, message) = (error.reason(), error.to_string());
                    self.update(|life| life.state = State::Waiting { reason, message });
                }
            }
            sleep(pause).await;
            pause = (pause * 2).min(FIRST_BACK_OFF);
        }
    }

    /// A container that is meant to finish succeeds after its start time. Any other runs until it is stopped.
    async fn simulate(&self) -> i32 {
        let pace = self.tenant.node.software.plan.simulated;
        let run = async {
            if !pace.start.0.is_zero() {
                sleep(pace.start.0).await;
            }
            if self.restarts_after(0) {
                self.update(|life| (life.started, life.ready) = (true, true));
                std::future::pending().await
            }
        };
        tokio::select! {
            () = run => return 0,
            () = self.tenant.until_it_has(&FATAL, true) => return 137,
            () = self.unwanted() => {}
        }
        tokio::select! {
            () = sleep(pace.stop.0) => 0,
            () = self.tenant.grace() => 137,
        }
    }

    /// Runs the process to its end. Returns its exit code, and our reason if we stopped it for a fault.
    async fn execute(&self, image: &Image, launch: Launch) -> io::Result<(i32, Option<String>)> {
        let log = File::create(self.tenant.log(&self.container.name, self.life().restarts))?;
        let spawned = launch.main()?.process_group(0).stdout(log.try_clone()?).stderr(log).spawn();
        let child = spawned.map_err(|error| io::Error::other(format!("cannot start {:?}: {error}", launch.argv[0])))?;
        let mut process = Process::enrol(self, child, launch);
        let instance = process.instance.clone();
        let prober = Prober::new(*self, &instance, image);

        let mut fault = None;
        let stop = async {
            tokio::select! {
                () = self.unwanted() => {}
                cause = prober.health() => fault = Some(cause),
            }
            let ask = async {
                prober.before_stop().await;
                let _ = kill(instance.pid, Signal::SIGTERM);
                std::future::pending().await
            };
            tokio::select! {
                () = ask => {}
                () = self.tenant.grace() => {}
            }
        };
        tokio::select! {
            _ = process.child.wait() => {}
            () = stop => {}
            () = prober.readiness() => {}
            () = self.tenant.until_it_has(&FATAL, true) => {}
        }
        let _ = killpg(instance.pid, Signal::SIGKILL);
        Ok((exit_code(process.child.wait().await?), fault))
    }
}

/// While this lives, exec can find the container. When it is dropped, all of the container's processes are killed.
struct Process<'a> {
    supervisor: &'a Supervisor<'a>,
    child: Child,
    instance: Arc<Instance>,
}

impl<'a> Process<'a> {
    fn enrol(supervisor: &'a Supervisor<'a>, child: Child, launch: Launch) -> Self {
        let pid = Pid::from_raw(child.id().expect("nobody has waited for it") as i32);
        let instance = Arc::new(Instance { launch, pid });
        let name = supervisor.container.name.clone();
        supervisor.tenant.instances.lock().expect("no holder panics").insert(name, instance.clone());
        Self { supervisor, child, instance }
    }
}

impl Drop for Process<'_> {
    fn drop(&mut self) {
        self.supervisor.tenant.instances.lock().expect("no holder panics").remove(&self.supervisor.container.name);
        let _ = killpg(self.instance.pid, Signal::SIGKILL);
    }
}
