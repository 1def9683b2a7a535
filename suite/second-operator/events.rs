//! An event recorder with the spam filter of client-go's.

use std::collections::HashMap;
use std::time::{Duration, Instant, SystemTime};

use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;
use tokio::sync::Mutex;

use crate::ensemble::Ensemble;

/// Each object may have this many events at once, repeats included, and earns one more in each `REFILL`.
const BURST: f64 = 25.0;
const REFILL: Duration = Duration::from_secs(300);
const COMPONENT: &str = "shakedown-second-operator";

pub struct Recorder {
    api: Api<DynamicObject>,
    /// By the object's UID.
    logs: Mutex<HashMap<Option<String>, Log>>,
}

struct Log {
    tokens: f64,
    refilled: Instant,
    /// For each reason and message: the name of its Event, and how often it has occurred.
    series: HashMap<(String, String), (String, u32)>,
}

impl Log {
    fn take_token(&mut self) -> bool {
        let earned = std::mem::replace(&mut self.refilled, Instant::now()).elapsed().div_duration_f64(REFILL);
        self.tokens = BURST.min(self.tokens + earned);
        let allowed = self.tokens >= 1.0;
        self.tokens -= f64::from(u8::from(allowed));
        allowed
    }
}

impl Recorder {
    pub fn new(client: Client, namespace: &str) -> Self {
        let events = ApiResource::erase::<k8s_openapi::api::core::v1::Event>(&());
        Self { api: Api::namespaced_with(client, namespace, &events), logs: Mutex::default() }
    }

    pub async fn record(&self, about: &Ensemble, r#type: &str, reason: &str, message: &str) {
        let mut logs = self.logs.lock().await;
        let fresh = || Log { tokens: BURST, refilled: Instant::now(), series: HashMap::new() };
        let log = logs.entry(about.uid()).or_insert_with(fresh);
        let allowed = log.take_token();
        let first = || (format!("{}.{:x}", about.name_any(), fastrand::u64(..)), 0);
        let (name, count) = log.series.entry((reason.to_owned(), message.to_owned())).or_insert_with(first);
        *count += 1;
        if !allowed {
            return;
        }
        let event = json!({
            "apiVersion": "v1", "kind": "Event", "metadata": {"name": name},
            "involvedObject": about.object_ref(&()), "source": {"component": COMPONENT},
            "type": r#type, "reason": reason, "message": message, "count": count,
            "lastTimestamp": humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        });
        if let Err(error) = self.api.patch(name, &PatchParams::apply(COMPONENT), &Patch::Apply(event)).await {
            eprintln!("cannot record the event {reason}: {error}");
        }
    }
}
