//! The watches, and the pass that they trigger.

mod defects;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Secret, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::{Patch, PatchParams};
use kube::runtime::controller::{self, Action as Next};
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use serde_json::json;
use tracing::Instrument;

use crate::action::Action;
use crate::apply::{self, Kind};
use crate::defect::Defect;
use crate::objects::{self, INSTANCE, MANAGED_BY, OPERATOR};
use crate::observe::Snapshot;
use crate::plan::{Plan, plan};
use crate::resource::{Status, ValkeyCluster};
use crate::status::status;

/// Events come in bursts, and one pass serves a whole burst.
const DEBOUNCE: Duration = Duration::from_millis(40);
/// Between looks at Valkey, while something is awaited from it.
const POLL: Duration = Duration::from_millis(60);
/// Between two statuses that differ only in how far the work has got.
const PROGRESS: Duration = Duration::from_secs(1);
/// After a pass that failed.
const RETRY: Duration = Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("cannot read the cluster's objects: {0}")]
    Read(#[source] kube::Error),
    #[error(transparent)]
    Apply(#[from] apply::Error),
    #[error("cannot write the status: {0}")]
    Status(#[source] kube::Error),
}

struct Context {
    client: Client,
    defect: Defect,
    resync: Duration,
    /// The UIDs of the clusters whose status was written a moment ago, and when.
    reported: Mutex<HashMap<Option<String>, Instant>>,
    /// For a defect: the UIDs of the clusters that it has given up, or has seen.
    marked: Mutex<HashSet<Option<String>>>,
    clusters: Store<ValkeyCluster>,
    services: Store<Service>,
    budgets: Store<PodDisruptionBudget>,
    config_maps: Store<ConfigMap>,
    secrets: Store<Secret>,
    sets: Store<StatefulSet>,
    pods: Store<Pod>,
    claims: Store<PersistentVolumeClaim>,
}

/// Reconciles every `ValkeyCluster` of the namespace, or of all namespaces, until dropped.
pub async fn run(client: Client, namespace: Option<&str>, defect: Defect, resync: Duration) {
    let mut watches = Watches { client: &client, namespace, triggers: Vec::new() };
    let on_event = defects::on_event(client.clone(), defect);
    let clusters =
        watches.add(watcher::Config::default(), |cluster: &ValkeyCluster| Some(cluster.name_any()), on_event);
    let context = Context {
        client: client.clone(),
        defect,
        resync,
        reported: Mutex::default(),
        marked: Mutex::default(),
        clusters: clusters.clone(),
        services: watches.children(),
        budgets: watches.children(),
        config_maps: watches.children(),
        secrets: watches.children(),
        sets: watches.children(),
        pods: watches.children(),
        claims: watches.children(),
    };
    // This is the loop inside `Controller`, which has no stable way to share the caches of the objects that it watches.
    controller::applier(
        |cluster: Arc<ValkeyCluster>, context| {
            let name = format!("{}/{}", cluster.namespace().unwrap_or_default(), cluster.name_any());
            let pass = defects::reconcile(cluster, context).inspect(|outcome| {
                if let Err(error) = outcome {
                    tracing::warn!("{error}");
                }
            });
            pass.instrument(tracing::info_span!(parent: None, "cluster", message = %name)).boxed()
        },
        |_, _, _| Next::requeue(RETRY),
        Arc::new(context),
        clusters,
        stream::select_all(watches.triggers),
        controller::Config::default().debounce(DEBOUNCE).concurrency((defect == Defect::OneWorker).into()),
    )
    .for_each(|outcome| async move {
        if let Err(controller::Error::QueueError(error)) = outcome {
            tracing::warn!("a watch failed and will be retried: {error}");
        }
    })
    .await;
}

async fn reconcile(cluster: Arc<ValkeyCluster>, context: &Context) -> Result<Next, Error> {
    let terminating = |cluster: &ValkeyCluster| {
        cluster.metadata.deletion_timestamp.is_some() && context.defect != Defect::IgnoresDeletion
    };
    if terminating(&cluster) {
        return Ok(Next::await_change());
    }
    tracing::debug!("reconciling");
    let template = |snapshot: &Snapshot| defects::template(&snapshot.cluster, context.defect);
    let mut snapshot = context.cached(cluster);
    let mut world = snapshot.world(template(&snapshot)).await;
    let mut decided = plan(&world, context.defect);

    // Caches lag. They can show that there is nothing to do, but are not trusted to act on, or to give or revoke Ready.
    let before = snapshot.cluster.status.as_ref();
    let was_ready = before.is_some_and(|status| status.conditions.iter().any(|condition| condition.status == "True"));
    let changed = before != Some(&status(&snapshot.cluster, &world, &decided, None))
        && !(context.defect == Defect::RewritesStatus && decided.ready && was_ready);
    let trusting = matches!(context.defect, Defect::TrustsCache | Defect::ExistsIsFatal);
    if !trusting && (!decided.actions.is_empty() || changed && (decided.ready || was_ready)) {
        let live = snapshot.live(&context.client).await.map_err(Error::Read)?;
        let Some(live) = live.filter(|live| !terminating(&live.cluster)) else { return Ok(Next::await_change()) };
        snapshot = live;
        world = snapshot.world(template(&snapshot)).await;
        decided = plan(&world, context.defect);
    }

    let applied = apply::apply(&context.client, &snapshot, &world.template, &decided.actions).await;
    let mut status = status(&snapshot.cluster, &world, &decided, applied.as_ref().err().map(ToString::to_string));
    if context.defect == Defect::RewritesStatus {
        status.conditions[0].message += &format!(" as of {}", world.now);
    }
    let reported = report(context, &snapshot.cluster, status, &decided).await;
    applied?;
    reported?;
    Ok(Next::requeue(match decided {
        Plan { actions, .. } if actions.iter().any(Action::is_for_valkey) => Duration::ZERO,
        Plan { poll: true, .. } => POLL.min(context.resync),
        _ => context.resync,
    }))
}

async fn report(context: &Context, cluster: &ValkeyCluster, status: Status, plan: &Plan) -> Result<(), Error> {
    if cluster.status.as_ref() == Some(&status)
        || !(context.is_due(cluster, &status) || context.defect == Defect::RewritesStatus)
    {
        return Ok(());
    }
    let api = Api::<ValkeyCluster>::namespaced(context.client.clone(), &cluster.namespace().unwrap_or_default());
    let patch = json!({"metadata": {"resourceVersion": cluster.resource_version()}, "status": status});
    match api.patch_status(&cluster.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await {
        Ok(_) => {}
        // There is a newer version, and its event will bring another pass.
        Err(kube::Error::Api(error)) if error.is_conflict() || error.is_not_found() => return Ok(()),
        Err(error) => return Err(Error::Status(error)),
    }
    plan.remarks.iter().for_each(|remark| tracing::info!("{remark}"));
    let Status { observed_generation, ready_leaders, ready_followers, conditions, .. } = status;
    for condition in conditions {
        tracing::info!(
            "generation {observed_generation}: Ready={} with {ready_leaders} leaders and {ready_followers} followers: {}",
            condition.status,
            condition.message,
        );
    }
    Ok(())
}

impl Context {
    /// News is written at once. Mere progress waits for a later pass if the status has just been written.
    fn is_due(&self, cluster: &ValkeyCluster, status: &Status) -> bool {
        let summary =
            |status: &Status| (status.observed_generation, status.conditions.first().map(|it| it.reason.clone()));
        let mut reported = self.reported.lock();
        reported.retain(|_, at| at.elapsed() < PROGRESS);
        let due =
            cluster.status.as_ref().map(summary) != Some(summary(status)) || !reported.contains_key(&cluster.uid());
        reported.extend(due.then(|| (cluster.uid(), Instant::now())));
        due
    }

    fn cached(&self, cluster: Arc<ValkeyCluster>) -> Snapshot {
        let namespace = cluster.namespace().unwrap_or_default();
        Snapshot {
            secret: self.secrets.get(&ObjectRef::new(&objects::secret_name(&cluster)).within(&namespace)),
            sets: children(&self.sets, &cluster),
            pods: children(&self.pods, &cluster),
            claims: children(&self.claims, &cluster),
            lacks_service: lacks(&self.services, &cluster),
            selector: children(&self.services, &cluster)
                .first()
                .map(|it| it.spec.clone().and_then(|it| it.selector).unwrap_or_default()),
            min_available: children(&self.budgets, &cluster).iter().find_map(|it| {
                match it.spec.as_ref()?.min_available {
                    Some(IntOrString::Int(members)) => members.try_into().ok(),
                    _ => None,
                }
            }),
            lacks_config_map: lacks(&self.config_maps, &cluster),
            max_clients: (children(&self.config_maps, &cluster).iter())
                .find_map(|config| config.data.as_ref()?.get(objects::MAX_CLIENTS)?.parse().ok()),
            cluster,
        }
    }
}

fn children<K: Kind>(store: &Store<K>, cluster: &ValkeyCluster) -> Vec<Arc<K>> {
    let mut children = store.state();
    children.retain(|child| {
        child.meta().namespace == cluster.metadata.namespace
            && child.labels().get(INSTANCE) == cluster.metadata.name.as_ref()
    });
    children
}

/// A cache that has not been filled yet cannot tell.
fn lacks<K: Kind>(store: &Store<K>, cluster: &ValkeyCluster) -> bool {
    store.wait_until_ready().now_or_never().is_some() && children(store, cluster).is_empty()
}

/// Watches that each fill a cache and name the cluster that an event concerns.
struct Watches<'a> {
    client: &'a Client,
    namespace: Option<&'a str>,
    triggers: Vec<BoxStream<'static, Result<ObjectRef<ValkeyCluster>, watcher::Error>>>,
}

impl Watches<'_> {
    /// Children are found by label, since pods and claims have no owner reference to us and a set can lose its own.
    fn children<K: Kind + Send + Sync + 'static>(&mut self) -> Store<K> {
        let ours = watcher::Config::default().labels(&format!("{MANAGED_BY}={OPERATOR}"));
        self.add(ours, |child: &K| child.labels().get(INSTANCE).cloned(), |_| {})
    }

    fn add<K: Kind + Send + Sync + 'static>(
        &mut self,
        config: watcher::Config,
        cluster_of: fn(&K) -> Option<String>,
        on_event: impl Fn(&watcher::Event<K>) + Send + 'static,
    ) -> Store<K> {
        let api = match self.namespace {
            Some(namespace) => Api::<K>::namespaced(self.client.clone(), namespace),
            None => Api::all(self.client.clone()),
        };
        let (store, writer) = reflector::store();
        // Any API server's cache may fill ours, since nothing is done without a second look. Such a list has no pages.
        let config = watcher::Config { page_size: None, ..config.any_semantic() };
        let events = watcher(api, config)
            .default_backoff()
            .inspect_ok(on_event)
            .modify(|object| object.meta_mut().managed_fields = None);
        let triggers = events.reflect(writer).touched_objects().try_filter_map(move |object| async move {
            Ok(cluster_of(&object).zip(object.namespace()).map(|(name, ns)| ObjectRef::new(&name).within(&ns)))
        });
        self.triggers.push(triggers.boxed());
        store
    }
}
