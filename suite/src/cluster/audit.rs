//! Who deleted what, what the operator writes, and whether the operator waits for an exec, from the API server's audit log.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::DeleteParams;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::error::{self, Error};
use super::wait::{Attempt, until};
use super::write::Write;
use crate::process::Child;

/// The policy that the API server needs for this module to work.
pub const POLICY: &str = include_str!("../../../manifests/kind/audit-policy.yaml");

/// The administrator of a local cluster.
pub const USER: &str = "shakedown";
const KIND_USER: &str = "kubernetes-admin";

const MARK: &str = "shakedown-audit-mark-";
const MARK_TIMEOUT: Duration = Duration::from_secs(30);
/// A mark is repeated, because the reader of a node's log may not have opened it yet.
const MARK_INTERVAL: Duration = Duration::from_millis(200);
const FILE_PAUSE: Duration = Duration::from_millis(25);
/// A request that seems more milliseconds old than this may come from a node whose clock is wrong.
const OLDEST: u64 = 10_000;

/// A request to delete or evict that the API server granted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deletion {
    /// The plural, such as `pods`.
    pub resource: String,
    pub name: String,
    /// Missing for an eviction that did not name one.
    pub uid: Option<String>,
    pub user: String,
    pub actor: Actor,
    /// When the API server received it, in a form that sorts. Its line is logged only after the answer.
    #[serde(default)]
    pub received: String,
    /// For how many milliseconds the API server had had it when it was recorded. 0 if that is not known.
    #[serde(default)]
    pub age: u64,
}

impl Deletion {
    pub fn recorded_at(self, now: Timestamp) -> Self {
        let age = self.received.parse::<Timestamp>().map_or(0, |at| now.as_millisecond() - at.as_millisecond());
        Self { age: u64::try_from(age).ok().filter(|age| *age <= OLDEST).unwrap_or(0), ..self }
    }
}

/// Who sent a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Actor {
    /// Our own client, or kubectl with our kubeconfig.
    Shakedown,
    /// A controller, the scheduler or a node.
    Kubernetes,
    /// On our own clusters, that is the operator.
    Other,
}

impl Actor {
    fn of(user: &str, agent: &str) -> Self {
        let program = agent.split('/').next().unwrap_or_default();
        let core = ["system:kube-controller-manager", "system:kube-scheduler", "system:apiserver"].contains(&user);
        // An operator may live in kube-system too, or be run by hand with kind's administrator.
        let controller = user.starts_with("system:serviceaccount:kube-system:") && program == "kube-controller-manager";
        if core || controller || user.starts_with("system:node:") {
            Self::Kubernetes
        } else if user == USER || (user == KIND_USER && (program == USER || program.starts_with("kubectl"))) {
            Self::Shakedown
        } else {
            Self::Other
        }
    }
}

/// The deletions in one audit event.
fn deletions(event: &Value) -> Vec<Deletion> {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let (target, request, response) = (&event["objectRef"], &event["requestObject"], &event["responseObject"]);
    let evicts = target["subresource"] == "eviction";
    let options = if evicts { &request["deleteOptions"] } else { request };
    // Other requests are logged without their bodies, and so without a UID.
    let deletes = evicts || ["delete", "deletecollection"].iter().any(|verb| event["verb"] == *verb);
    let query = event["requestURI"].as_str().and_then(|uri| uri.split_once('?')).unwrap_or_default().1;
    let dry_run = options["dryRun"][0].is_string() || query.split('&').any(|pair| pair == "dryRun=All");
    if !deletes
        || event["level"] == "Metadata"
        || dry_run
        || !matches!(event["responseStatus"]["code"].as_u64(), Some(200..300))
    {
        return Vec::new();
    }
    let user = text(&event["user"]["username"]).unwrap_or_default();
    let actor = Actor::of(&user, event["userAgent"].as_str().unwrap_or_default());
    let deletion = |name: &Value, uid| {
        let (resource, received) = (text(&target["resource"])?, text(&event["requestReceivedTimestamp"]));
        Some(Deletion {
            resource,
            name: text(name)?,
            uid,
            user: user.clone(),
            actor,
            received: received.unwrap_or_default(),
            age: 0,
        })
    };
    if event["verb"] == "deletecollection" {
        let items = response["items"].as_array().into_iter().flatten().map(|item| &item["metadata"]);
        return items.filter_map(|item| deletion(&item["name"], text(&item["uid"]))).collect();
    }
    // The answer is the object while it lingers, and a Status once it is gone.
    let uids = [&response["metadata"]["uid"], &response["details"]["uid"], &options["preconditions"]["uid"]];
    deletion(&target["name"], uids.into_iter().find_map(text)).into_iter().collect()
}

/// Where the log is read from.
pub enum Source {
    File(PathBuf),
    /// A process that prints it.
    Process(Box<Child>),
}

#[derive(Default)]
struct Routes {
    listeners: Mutex<HashMap<String, Vec<UnboundedSender<Deletion>>>>,
    /// Those who listen to the operator's writes, each with its namespace.
    writers: Mutex<Vec<(String, UnboundedSender<Write>)>>,
    /// By audit ID, the namespace and the start of each command that the operator is running in a pod. While it waits
    /// for one, nothing in Kubernetes shows it at work.
    execs: Mutex<HashMap<String, (String, Instant)>>,
    /// The highest number among our marks that has been read.
    mark: watch::Sender<u64>,
    /// Tells our marks from those of another run.
    prefix: String,
}

impl Routes {
    fn route(&self, line: &[u8]) {
        let Ok(event) = serde_json::from_slice::<Value>(line) else { return };
        let [namespace, name] = ["namespace", "name"].map(|key| event["objectRef"][key].as_str().unwrap_or_default());
        if let Some(number) = name.strip_prefix(&self.prefix).and_then(|number| number.parse().ok()) {
            return self.mark.send_modify(|mark| *mark = u64::max(*mark, number));
        }
        let [user, agent, verb, uri] =
            [&event["user"]["username"], &event["userAgent"], &event["verb"], &event["requestURI"]]
                .map(|it| it.as_str().unwrap_or_default());
        let by_operator = Actor::of(user, agent) == Actor::Other;
        if by_operator && event["objectRef"]["subresource"] == "exec" {
            let id = event["auditID"].as_str().unwrap_or_default();
            if event["stage"] == "ResponseStarted" {
                self.execs.lock().insert(id.to_owned(), (namespace.to_owned(), Instant::now()));
            } else {
                self.execs.lock().remove(id);
            }
        }
        if let Some(listeners) = self.listeners.lock().get_mut(namespace) {
            for deletion in deletions(&event) {
                listeners.retain(|listener| listener.send(deletion.clone()).is_ok());
            }
        }
        let code = event["responseStatus"]["code"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or(u16::MAX);
        if let Some(write) = Write::new(verb, uri, name, code).filter(|_| by_operator) {
            // An object of the whole cluster is a case's if its name, or that of whoever wrote it, says so.
            let concerns = |case: &str| match &write.namespace {
                Some(namespace) => namespace == case,
                None => name.contains(case) || user.contains(case),
            };
            self.writers.lock().retain(|(case, listener)| !concerns(case) || listener.send(write.clone()).is_ok());
        }
    }

    async fn follow(&self, source: Source) -> std::io::Result<()> {
        let mut line = Vec::new();
        let path = match source {
            Source::File(path) => path,
            Source::Process(mut child) => {
                let mut reader = BufReader::new(child.process.stdout.take().ok_or(std::io::ErrorKind::BrokenPipe)?);
                while reader.read_until(b'\n', &mut line).await? > 0 {
                    self.route(&std::mem::take(&mut line));
                }
                return Ok(());
            }
        };
        loop {
            let file = tokio::fs::File::open(&path).await?;
            let inode = file.metadata().await?.ino();
            let (mut reader, mut rotated) = (BufReader::new(file), false);
            loop {
                reader.read_until(b'\n', &mut line).await?;
                if line.ends_with(b"\n") {
                    self.route(&std::mem::take(&mut line));
                } else if rotated {
                    break;
                } else {
                    tokio::time::sleep(FILE_PAUSE).await;
                    rotated = std::fs::metadata(&path).is_ok_and(|now| now.ino() != inode);
                }
            }
        }
    }
}

/// Follows the log, and hands each deletion to those who listen to its namespace.
pub struct Audit {
    routes: Arc<Routes>,
    marks: std::sync::atomic::AtomicU64,
    reader: AbortOnDropHandle<()>,
}

impl Audit {
    pub fn follow(source: Source, run: &str) -> Self {
        let routes = Arc::new(Routes { prefix: format!("{MARK}{run}-"), ..Routes::default() });
        let shared = routes.clone();
        let reader = tokio::spawn(async move {
            let end = shared.follow(source).await;
            tracing::debug!(?end, "the audit log ended");
            shared.listeners.lock().clear();
        });
        Self { routes, marks: 1.into(), reader: AbortOnDropHandle::new(reader) }
    }

    pub fn listen(&self, namespace: &str) -> UnboundedReceiver<Deletion> {
        let (sender, receiver) = unbounded_channel();
        if !self.reader.is_finished() {
            self.routes.listeners.lock().entry(namespace.to_owned()).or_default().push(sender);
        }
        receiver
    }

    pub fn writes(&self, namespace: &str) -> UnboundedReceiver<Write> {
        let (sender, receiver) = unbounded_channel();
        let mut writers = self.routes.writers.lock();
        writers.retain(|(_, listener)| !listener.is_closed());
        writers.push((namespace.to_owned(), sender));
        receiver
    }

    pub fn longest_exec(&self, namespace: &str) -> Duration {
        let execs = self.routes.execs.lock();
        execs.values().filter(|(home, _)| home == namespace).map(|(_, since)| since.elapsed()).max().unwrap_or_default()
    }

    /// Returns once everything logged so far has been handed out. The mark is a dry run on a pod that does not exist.
    pub async fn drain(&self, client: &kube::Client) -> Result<(), Error> {
        let number = self.marks.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        let (pods, name) =
            (Api::<Pod>::namespaced(client.clone(), "default"), format!("{}{number}", self.routes.prefix));
        until("the audit log", MARK_TIMEOUT, || async {
            if self.reader.is_finished() {
                return Err(Error::unusable(
                    "the audit log can no longer be read",
                    "check that the cluster is running",
                ));
            }
            if let Err(cause) = pods.delete_opt(&name, &DeleteParams::default().dry_run()).await {
                return Ok(Attempt::Waiting(error::explain(&cause)));
            }
            let mut mark = self.routes.mark.subscribe();
            let seen = tokio::time::timeout(MARK_INTERVAL, mark.wait_for(|&mark| mark >= number)).await.is_ok();
            Ok(Attempt::done_if(seen, "our request does not appear in it"))
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use rstest::rstest;
    use serde_json::json;

    use super::*;
    use crate::fuzz::{damage, runs};

    fn event(changes: Value) -> Value {
        let mut event = json!({
            "verb": "delete", "requestURI": "/api/v1/namespaces/n/pods/p", "user": {"username": "u"},
            "objectRef": {"resource": "pods", "namespace": "n", "name": "p"}, "responseStatus": {"code": 200},
        });
        json_patch::merge(&mut event, &changes);
        event
    }

    #[rstest]
    #[case::lingering(json!({"responseObject": {"metadata": {"uid": "1"}}}), "p=1")]
    #[case::gone(json!({"responseObject": {"kind": "Status", "metadata": {}, "details": {"uid": "2"}}}), "p=2")]
    #[case::evicted(json!({"verb": "create", "objectRef": {"subresource": "eviction"},
        "responseStatus": {"code": 201}}), "p=")]
    #[case::collection(json!({"verb": "deletecollection", "objectRef": {"name": null}, "responseObject":
        {"items": [{"metadata": {"name": "a", "uid": "3"}}, {"metadata": {"name": "b", "uid": "4"}}]}}), "a=3 b=4")]
    #[case::update(json!({"verb": "update"}), "")]
    #[case::refused(json!({"responseStatus": {"code": 409}}), "")]
    #[case::dry_body(json!({"requestObject": {"dryRun": ["All"]}}), "")]
    #[case::dry_query(json!({"requestURI": "/api/v1/namespaces/n/pods/p?a=b&dryRun=All"}), "")]
    fn only_real_deletions_count(#[case] changes: Value, #[case] wanted: &str) {
        let found = deletions(&event(changes)).into_iter().map(|d| format!("{}={}", d.name, d.uid.unwrap_or_default()));
        assert_eq!(found.collect::<Vec<_>>().join(" "), wanted);
    }

    #[rstest]
    #[case("system:serviceaccount:kube-system:statefulset-controller", "kube-controller-manager/v1", Actor::Kubernetes)]
    #[case("system:node:n", "kubelet/v1", Actor::Kubernetes)]
    #[case("system:serviceaccount:kube-system:manager", "manager/v1", Actor::Other)]
    #[case("system:serviceaccount:case:operator", "kubectl/v1", Actor::Other)]
    #[case("kubernetes-admin", "shakedown/0.1.0", Actor::Shakedown)]
    #[case("kubernetes-admin", "manager/v1", Actor::Other)]
    fn blame(#[case] user: &str, #[case] agent: &str, #[case] actor: Actor) {
        assert_eq!(Actor::of(user, agent), actor);
    }

    #[test]
    fn a_case_hears_the_operator_s_writes_in_its_namespace_and_in_its_name() {
        let (routes, (sender, mut receiver)) =
            (Routes { prefix: MARK.into(), ..Routes::default() }, unbounded_channel());
        routes.writers.lock().push(("case-1".into(), sender));
        for (user, place, name) in [
            ("operator", "namespaces/case-1/roles", "own"),
            ("operator", "namespaces/case-2/roles", "another's"),
            (USER, "namespaces/case-1/roles", "ours"),
            ("operator", "clusterroles", "case-1-demo"),
            ("system:serviceaccount:case-1:operator", "clusterroles", "demo"),
            ("system:serviceaccount:case-2:operator", "clusterroles", "other"),
        ] {
            let write = json!({"verb": "create", "requestURI": format!("/apis/rbac/v1/{place}"), "user": {"username": user}, "objectRef": {"name": name}});
            routes.route(event(write).to_string().as_bytes());
        }
        let heard: Vec<_> = std::iter::from_fn(|| Some(receiver.try_recv().ok()?.name)).collect();
        assert_eq!(heard, ["own", "case-1-demo", "demo"]);
    }

    #[tokio::test]
    async fn a_file_is_followed_across_a_rotation() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("audit.log");
        let line =
            |namespace, name| format!("{}\n", event(json!({"objectRef": {"namespace": namespace, "name": name}})));
        let (second, mut file) = (line("n", "second"), std::fs::File::create(&path).unwrap());
        write!(file, "{}{}{}", line("other", "elsewhere"), line("n", "first"), &second[..20]).unwrap();
        let audit = Audit::follow(Source::File(path.clone()), "run");
        let mut seen = audit.listen("n");
        assert_eq!(seen.recv().await.unwrap().name, "first");

        write!(file, "{}", &second[20..]).unwrap();
        std::fs::rename(&path, folder.path().join("old.log")).unwrap();
        std::fs::write(&path, line("n", "third")).unwrap();
        assert_eq!(seen.recv().await.unwrap().name, "second");
        assert_eq!(seen.recv().await.unwrap().name, "third");
    }

    proptest::proptest! {
        #![proptest_config(runs(256))]

        #[test]
        fn fuzz_a_damaged_line_does_not_cost_the_next(damage in damage()) {
            let routes = Routes { prefix: MARK.to_owned(), ..Routes::default() };
            let (sender, mut receiver) = unbounded_channel();
            routes.listeners.lock().insert("n".to_owned(), vec![sender]);
            let line = event(json!({"responseObject": {"metadata": {"uid": "1"}}})).to_string();
            routes.route(&damage.bytes(line));
            routes.route(event(json!({"objectRef": {"name": "next"}})).to_string().as_bytes());
            let seen: Vec<Deletion> = std::iter::from_fn(|| receiver.try_recv().ok()).collect();
            assert!(matches!(&seen[..], [last] | [_, last] if last.name == "next"), "{seen:?}");
        }
    }

    #[test]
    fn a_wrong_clock_gives_no_age() {
        let age = |received: &str| {
            let deletion = serde_json::json!({"resource": "pods", "name": "a", "user": "b", "actor": "other", "received": received});
            let deletion: Deletion = serde_json::from_value(deletion).unwrap();
            deletion.recorded_at("2026-01-01T00:01:00Z".parse().unwrap()).age
        };
        let times = ["2026-01-01T00:00:58.400000Z", "2026-01-01T00:00:01Z", "2026-01-01T00:01:01Z", ""];
        assert_eq!(times.map(age), [1600, 0, 0, 0]);
    }
}
