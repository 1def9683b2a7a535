//! Follows the logs of a case's pods, since those of a deleted pod cannot be had afterwards.

use std::collections::HashSet;
use std::sync::Arc;

use futures::AsyncReadExt;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::LogParams;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::recorder::Recorder;
use crate::history::{Event, Log, Object};

const ROOM_EACH: usize = 64 << 10;
const MOST_LOGS: usize = 512;

/// What one run of one container printed.
#[derive(Clone, Debug)]
pub struct PodLog {
    pub pod: String,
    pub uid: String,
    pub container: String,
    pub restarts: u64,
    pub log: Log,
}

impl PodLog {
    /// Unique among a case's logs, though pods come back under the same name.
    pub fn file_name(&self) -> String {
        let uid: String = self.uid.chars().take(8).collect();
        let restarts = if self.restarts > 0 { format!(".{}", self.restarts) } else { String::new() };
        format!("{:.120}.{uid}.{}{restarts}.log", self.pod, self.container).replace('/', "_")
    }
}

pub struct PodLogs {
    logs: Arc<Mutex<Vec<PodLog>>>,
    _task: AbortOnDropHandle<()>,
}

impl PodLogs {
    pub fn follow(api: Api<Pod>, recorder: Arc<Recorder>) -> Self {
        let logs = Arc::new(Mutex::new(Vec::new()));
        Self { _task: AbortOnDropHandle::new(tokio::spawn(attend(api, recorder, logs.clone()))), logs }
    }

    pub fn finish(self) -> Vec<PodLog> {
        self.logs.lock().clone()
    }
}

async fn attend(api: Api<Pod>, recorder: Arc<Recorder>, logs: Arc<Mutex<Vec<PodLog>>>) {
    let (mut growth, mut read, mut followed, mut tasks) = (recorder.growth(), 0, HashSet::new(), JoinSet::new());
    while followed.len() < MOST_LOGS {
        let pods: Vec<Arc<Object>> = {
            let recording = recorder.recording();
            let fresh = &recording.history.entries[std::mem::replace(&mut read, recording.history.entries.len())..];
            let running = fresh.iter().filter_map(|entry| match &entry.event {
                Event::Changed(pod) if pod.pod()?.started && !pod.terminating => Some(pod.clone()),
                _ => None,
            });
            running.collect()
        };
        for log in pods.iter().flat_map(|pod| containers(pod)) {
            if followed.insert((log.uid.clone(), log.container.clone(), log.restarts)) {
                let mut all = logs.lock();
                tasks.spawn(copy(api.clone(), recorder.clone(), logs.clone(), all.len(), log.clone()));
                all.push(log);
            }
        }
        growth.changed().await.ok();
    }
    tasks.join_all().await;
}

/// An empty log for each container that has run.
fn containers(pod: &Object) -> Vec<PodLog> {
    let value = pod.value();
    let statuses = ["initContainerStatuses", "containerStatuses"]
        .into_iter()
        .filter_map(|key| value["status"][key].as_array())
        .flatten();
    let ran =
        statuses.filter(|status| status["state"]["running"].is_object() || status["state"]["terminated"].is_object());
    ran.map(|status| PodLog {
        pod: pod.name.clone(),
        uid: pod.uid.clone(),
        container: status["name"].as_str().unwrap_or_default().to_owned(),
        restarts: status["restartCount"].as_u64().unwrap_or_default(),
        log: Log::new(ROOM_EACH),
    })
    .collect()
}

async fn copy(api: Api<Pod>, recorder: Arc<Recorder>, logs: Arc<Mutex<Vec<PodLog>>>, index: usize, of: PodLog) {
    let push = |bytes: &[u8]| logs.lock()[index].log.push(recorder.now(), bytes);
    let parameters = LogParams { container: Some(of.container), follow: true, ..LogParams::default() };
    match api.log_stream(&of.pod, &parameters).await {
        Ok(stream) => {
            let (mut stream, mut buffer) = (std::pin::pin!(stream), vec![0; 4096]);
            while let Ok(count @ 1..) = stream.read(&mut buffer).await {
                push(&buffer[..count]);
            }
        }
        Err(error) => push(format!("[this log could not be read: {}]\n", crate::cluster::explain(&error)).as_bytes()),
    }
}
