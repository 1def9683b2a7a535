//! Watching, reading and writing.

use std::collections::HashMap;
use std::future::ready;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::future::try_join_all;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, DynamicObject, EvictParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::runtime::controller::{Action, Config, applier};
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use crate::ensemble::Ensemble;
use crate::events::Recorder;
use crate::object::{ENSEMBLE, Kind};
use crate::plan::{Observed, Plan, Write, plan};
use crate::settings::{Defect, Habit, Settings};

const DEBOUNCE: Duration = Duration::from_millis(80);
/// Before a pass that no event will bring.
const SOON: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_millis(400);

struct Operator {
    client: Client,
    settings: Settings,
    recorder: Recorder,
    ensembles: Api<Ensemble>,
    caches: HashMap<Kind, Store<DynamicObject>>,
}

pub async fn run(client: Client, settings: Settings) {
    let ensembles = Api::<Ensemble>::namespaced(client.clone(), &settings.namespace);
    let recorder = Recorder::new(client.clone(), &settings.namespace);
    let mut operator = Operator { client, settings, recorder, ensembles, caches: HashMap::new() };
    // As in client-go, the first list may come from an API server's cache.
    let mut config = watcher::Config::default().any_semantic();
    config.page_size = None;
    let sees_all_events = operator.settings.habit != Habit::WakesOnGeneration;

    let (writer, mut generations) = (Writer::<Ensemble>::default(), HashMap::new());
    let store = writer.as_reader();
    let edits = watcher(operator.ensembles.clone(), config.clone()).default_backoff().reflect(writer).applied_objects();
    let edits = edits.try_filter(move |ensemble| {
        let generation = ensemble.metadata.generation;
        ready(sees_all_events || generations.insert(ensemble.uid(), generation) != Some(generation))
    });
    let mut triggers = vec![edits.map_ok(|ensemble| ObjectRef::from_obj(&ensemble)).boxed()];
    for &kind in Kind::SHARED.iter().chain(operator.settings.mode.kinds()) {
        let (writer, namespace) = (Writer::new(kind.resource()), operator.settings.namespace.clone());
        operator.caches.insert(kind, writer.as_reader());
        let changes = watcher(operator.api(kind), config.clone().labels(ENSEMBLE)).default_backoff().reflect(writer);
        let parents = changes.touched_objects().try_filter_map(move |child| {
            let parent = child.labels().get(ENSEMBLE).filter(|_| sees_all_events);
            ready(Ok(parent.map(|name| ObjectRef::<Ensemble>::new(name).within(&namespace))))
        });
        triggers.push(parents.boxed());
    }
    eprintln!("watching {}", operator.settings.namespace);
    applier(
        |ensemble, operator: Arc<Operator>| async move { operator.reconcile(ensemble).await }.boxed(),
        |ensemble, error, _| {
            eprintln!("{}: {error}", ensemble.name_any());
            Action::requeue(RETRY)
        },
        Arc::new(operator),
        store,
        stream::select_all(triggers).inspect_err(|error| eprintln!("a watch failed: {error}")),
        Config::default().debounce(DEBOUNCE),
    )
    .for_each(|_| ready(()))
    .await;
}

impl Operator {
    fn api(&self, kind: Kind) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), &self.settings.namespace, &kind.resource())
    }

    async fn reconcile(&self, ensemble: Arc<Ensemble>) -> kube::Result<Action> {
        if self.caches.values().any(|cache| cache.wait_until_ready().now_or_never().is_none()) {
            return Ok(Action::requeue(SOON));
        }
        let name = ensemble.name_any();
        let cached = |cache: &Store<DynamicObject>| cache.state_filter(|it| it.labels().get(ENSEMBLE) == Some(&name));
        let objects = self.caches.iter().map(|(kind, cache)| (*kind, cached(cache))).collect();
        let mut observed = Observed { settings: &self.settings, ensemble, objects, now: SystemTime::now() };
        let mut next = plan(&observed);
        // The caches only say that there may be work. What is done to members is decided on a live read.
        if next.status.is_some() || !next.members.is_empty() || !next.shared.is_empty() {
            let kinds = self.settings.mode.kinds();
            let selector = ListParams::default().labels(&format!("{ENSEMBLE}={name}"));
            let list = async |kind: Kind| self.api(kind).list(&selector).await;
            let lists = try_join_all(kinds.iter().copied().map(list)).await?;
            let lists = lists.into_iter().map(|list| list.items.into_iter().map(Arc::new).collect());
            observed.objects.extend(kinds.iter().copied().zip(lists));
            // It is read last, so that no member is newer than the spec that judges it.
            let Some(live) = self.ensembles.get_opt(&name).await? else { return Ok(Action::await_change()) };
            observed.ensemble = Arc::new(live);
            next = plan(&observed);
        }
        let polls = matches!(self.settings.defect, Defect::WritesNoChange | Defect::DeletesIdlePod)
            || (self.settings.habit == Habit::WakesOnGeneration && !next.settled);
        let outcome = self.apply(&observed.ensemble, next).await;
        if let Err(kube::Error::Api(status)) = &outcome
            && !status.is_conflict()
            && !status.is_not_found()
        {
            self.recorder.record(&observed.ensemble, "Warning", "ReconcileFailed", &status.message).await;
        }
        outcome.map(|()| Action::requeue(if polls { SOON } else { self.settings.resync }))
    }

    async fn apply(&self, ensemble: &Ensemble, plan: Plan) -> kube::Result<()> {
        // The status goes first: it reserves the serials of new members, and takes Ready back before a member goes down.
        if let Some(status) = &plan.status {
            let patch = json!({"metadata": {"resourceVersion": ensemble.resource_version()}, "status": status});
            self.ensembles.patch_status(&ensemble.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await?;
            let reason = &status.conditions[0].reason;
            eprintln!("{}: generation {} is {reason}", ensemble.name_any(), status.observed_generation);
        }
        for write in &plan.shared {
            match self.write(write).await {
                // The cache of these lags, and the event that mends it brings another pass.
                Err(kube::Error::Api(status)) if status.is_already_exists() || status.is_conflict() => {}
                written => written?,
            }
        }
        if self.settings.habit == Habit::RefusesAfterManyEvents {
            for kind in Kind::SHARED {
                self.recorder.record(ensemble, "Normal", "Reconciled", &format!("checked the {kind:?}")).await;
            }
        }
        if plan.refuses {
            self.recorder.record(ensemble, "Warning", "ScaleDownRefused", "members cannot be removed").await;
        }
        for write in &plan.members {
            self.write(write).await?;
        }
        Ok(())
    }

    async fn write(&self, write: &Write) -> kube::Result<()> {
        let this = |object: &DynamicObject| Preconditions { uid: object.uid(), resource_version: None };
        match write {
            Write::Create(kind, object) => self.api(*kind).create(&PostParams::default(), object).await.map(drop),
            Write::Patch(kind, name, patch) => {
                self.api(*kind).patch(name, &PatchParams::default(), &Patch::Strategic(patch)).await.map(drop)
            }
            Write::Delete(kind, object) => {
                // A pod is chosen by its state, so that must not have changed.
                let resource_version = object.resource_version().filter(|_| *kind == Kind::Pod);
                let options =
                    DeleteParams::background().preconditions(Preconditions { resource_version, ..this(object) });
                self.api(*kind).delete(&object.name_any(), &options).await.map(drop)
            }
            Write::Orphan(set) => {
                let options = DeleteParams::orphan().preconditions(this(set));
                self.api(Kind::StatefulSet).delete(&set.name_any(), &options).await.map(drop)
            }
            Write::Evict(pod) => {
                let delete_options = Some(DeleteParams::default().preconditions(this(pod)));
                let pods = Api::<Pod>::namespaced(self.client.clone(), &self.settings.namespace);
                pods.evict(&pod.name_any(), &EvictParams { delete_options, ..EvictParams::default() }).await.map(drop)
            }
        }?;
        eprintln!("{write}");
        Ok(())
    }
}
