//! A container's probes and lifecycle hooks.

use std::borrow::Cow;
use std::time::Duration;

use k8s_openapi::api::core::v1::{HTTPGetAction, LifecycleHandler, Probe};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use super::container::ContainerWorker;
use super::process::{RunningContainer, expand};
use super::status::Role;
use super::{grpc, http_get};
use crate::node::api::object;
use crate::node::runtime::Stream;
use crate::profile::local::Readiness;

/// Until its first success a probe is repeated this soon, and less often as the container ages.
const FIRST_PROBE_PERIOD: Duration = Duration::from_millis(15);
const MAX_FIRST_PROBE_PERIOD: Duration = Duration::from_secs(1);

pub struct Prober<'a> {
    owner: ContainerWorker<'a>,
    running: &'a RunningContainer,
    began: Instant,
    startup: Option<&'a Probe>,
    liveness: Option<&'a Probe>,
    readiness: Option<Cow<'a, Probe>>,
}

impl<'a> Prober<'a> {
    /// The probe that the profile has `supplied` for the image replaces the container's own.
    pub fn new(owner: ContainerWorker<'a>, running: &'a RunningContainer, supplied: Option<&Readiness>) -> Self {
        let own = |probe: &'a Option<Probe>| probe.as_ref().filter(|_| supplied.is_none());
        let readiness = supplied.map(|readiness| {
            let (kind, action) = match readiness {
                Readiness::Exec(argv) => ("exec", json!({"command": running.launch.expand_ours(argv)})),
                Readiness::Tcp(port) => ("tcpSocket", json!({"port": port})),
                Readiness::Http { port, path } => ("httpGet", json!({"port": port, "path": path})),
            };
            Cow::Owned(object(json!({kind: action, "periodSeconds": 1, "timeoutSeconds": 5, "failureThreshold": 1})))
        });

        Self {
            owner,
            running,
            began: Instant::now(),
            startup: own(&owner.container.startup_probe),
            liveness: own(&owner.container.liveness_probe),
            readiness: readiness.or(owner.container.readiness_probe.as_ref().map(Cow::Borrowed)),
        }
    }

    /// Sees the container through its start. Resolves, with the reason, if it has to be restarted.
    pub async fn health(&self) -> String {
        let lifecycle = self.owner.container.lifecycle.as_ref();
        if !self.hook(lifecycle.and_then(|it| it.post_start.as_ref())).await {
            self.owner.warn("FailedPostStartHook", "PostStartHook failed");
            return "the postStart hook failed".to_owned();
        }
        if let Some(probe) = self.startup {
            self.initial_delay(probe).await;
            let time_limit = period(probe).saturating_mul(probe.failure_threshold.unwrap_or(3) as u32);
            if timeout(time_limit, self.until_first_success(probe)).await.is_err() {
                self.owner.warn("Unhealthy", "Startup probe failed");
                return "the startup probe failed".to_owned();
            }
        }
        let ready = self.readiness.is_none() && self.owner.status().role != Role::Init;
        self.owner.update(|status| (status.started, status.ready) = (true, ready));

        let Some(probe) = self.liveness else { return std::future::pending().await };
        self.initial_delay(probe).await;
        self.until(false, probe).await;
        self.owner.warn("Unhealthy", "Liveness probe failed");
        "the liveness probe failed".to_owned()
    }

    /// Keeps the container's readiness up to date, for ever.
    pub async fn readiness(&self) {
        let Some(probe) = &self.readiness else { return std::future::pending().await };
        self.owner.worker.reaches(|progress| progress.containers[self.owner.index].started).await;
        self.initial_delay(probe).await;
        self.until_first_success(probe).await;
        for ready in [true, false].into_iter().cycle() {
            self.owner.update(|status| status.ready = ready);
            if !ready {
                self.owner.warn("Unhealthy", "Readiness probe failed");
            }
            self.until(!ready, probe).await;
        }
    }

    pub async fn before_stop(&self) {
        if !self.hook(self.owner.container.lifecycle.as_ref().and_then(|it| it.pre_stop.as_ref())).await {
            self.owner.warn("FailedPreStopHook", "PreStopHook failed");
        }
    }

    /// The delay is kept, since an operator may count on it.
    async fn initial_delay(&self, probe: &Probe) {
        sleep(seconds(probe.initial_delay_seconds, 0).saturating_sub(self.began.elapsed())).await;
    }

    /// Resolves at the first success, or run of successes if the probe wants several.
    async fn until_first_success(&self, probe: &Probe) {
        if probe.success_threshold.unwrap_or(1) > 1 {
            return self.until(true, probe).await;
        }
        let first = Instant::now();
        loop {
            sleep((first.elapsed() / 4).clamp(FIRST_PROBE_PERIOD, MAX_FIRST_PROBE_PERIOD)).await;
            if self.passes(probe).await {
                return;
            }
        }
    }

    /// Probes once a period until it has had `outcome` as many times in a row as the probe demands.
    async fn until(&self, outcome: bool, probe: &Probe) {
        let needed = if outcome { probe.success_threshold.unwrap_or(1) } else { probe.failure_threshold.unwrap_or(3) };
        let mut streak = 0;
        while streak < needed {
            sleep(period(probe)).await;
            streak = if self.passes(probe).await == outcome { streak + 1 } else { 0 };
        }
    }

    async fn passes(&self, probe: &Probe) -> bool {
        let attempt = async {
            if let Some(exec) = &probe.exec {
                // A kubelet expands only the variables whose values stand in the pod's spec.
                let declared = self.owner.container.env.iter().flatten();
                let variables = declared.map(|it| (it.name.clone(), it.value.clone().unwrap_or_default())).collect();
                self.exec(&Vec::from_iter(exec.command.as_ref()?.iter().map(|word| expand(word, &variables)))).await
            } else if let Some(get) = &probe.http_get {
                self.get(get).await.filter(|status| (200..400).contains(status)).map(drop)
            } else if let Some(call) = &probe.grpc {
                let connection = self.owner.worker.network.dial(call.port.try_into().ok()?).await.ok()?;
                let service = call.service.as_deref().unwrap_or_default();
                grpc::is_serving(connection, service).await.ok()?.then_some(())
            } else {
                let port = self.port(&probe.tcp_socket.as_ref()?.port)?;
                self.owner.worker.network.dial(port).await.ok().map(drop)
            }
        };
        timeout(seconds(probe.timeout_seconds, 1), attempt).await.is_ok_and(|outcome| outcome.is_some())
    }

    async fn hook(&self, handler: Option<&LifecycleHandler>) -> bool {
        match handler {
            Some(LifecycleHandler { exec: Some(exec), .. }) => {
                self.exec(exec.command.as_deref().unwrap_or_default()).await.is_some()
            }
            Some(LifecycleHandler { http_get: Some(get), .. }) => self.get(get).await.is_some(),
            Some(LifecycleHandler { sleep: Some(pause), .. }) => {
                sleep(Duration::from_secs(pause.seconds.max(0) as u64)).await;
                true
            }
            _ => true,
        }
    }

    async fn exec(&self, argv: &[String]) -> Option<()> {
        let process = self.running.spawn(argv, [Stream::Null, Stream::Null, Stream::Null]).await.ok()?;
        (process.wait().await == 0).then_some(())
    }

    /// The status of the last answer. It always asks the pod itself, whatever host the probe names.
    async fn get(&self, get: &HTTPGetAction) -> Option<u16> {
        let scheme = get.scheme.as_deref().unwrap_or("http").to_lowercase();
        let (address, port) = (self.owner.worker.network.address, self.port(&get.port)?);
        let path = get.path.as_deref().unwrap_or_default().trim_start_matches('/');
        let url = format!("{scheme}://{address}:{port}/{path}").parse().ok()?;
        let headers = get.http_headers.clone().unwrap_or_default();
        let (detour, ask) = (self.owner.worker.network.detour(), move || http_get::status(url, &headers));
        let ask = move || match detour {
            Some(inside) => inside.socket(|| Ok(ask())).ok()?,
            None => ask(),
        };
        tokio::task::spawn_blocking(ask).await.ok()?
    }

    fn port(&self, port: &IntOrString) -> Option<u16> {
        let mut declared = self.owner.container.ports.iter().flatten();
        let number = match port {
            IntOrString::Int(number) => *number,
            IntOrString::String(name) => declared.find(|port| port.name.as_ref() == Some(name))?.container_port,
        };
        number.try_into().ok()
    }
}

fn period(probe: &Probe) -> Duration {
    seconds(probe.period_seconds, 10)
}

fn seconds(count: Option<i32>, default: i32) -> Duration {
    Duration::from_secs(count.unwrap_or(default).max(0) as u64)
}
