//! Draining the members' nodes through the Eviction API, as the upgrade of a node pool does.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::ListParams;
use kube::core::{Selector, SelectorExt};
use kube::{Api, Client};
use serde_json::{Value, json};

use super::Error;
use super::case_run::CaseRun;
use super::context::Context;
use super::wait::{self, Goal};
use crate::checks::most_evicted;
use crate::cluster;
use crate::history::{Event, Object, State};
use crate::problem::Problem;

const RETRY: Duration = Duration::from_millis(200);
/// How long the scheduler may take to place a pod, once there is room.
const SCHEDULING: Duration = Duration::from_secs(5);

/// Where a budget is to protect the members, the next node follows as soon as one is empty. A quick replacement would
/// hide a budget that is too wide, so there is no room for one until an eviction has been refused. With no budget, the
/// resource gets time to settle, as a careful administrator would give it.
pub async fn drain(run: &CaseRun<'_>, members: &[Arc<Object>]) -> Result<(), Error> {
    let context = run.context;
    let has_budget = has_budget(context, members).await?;
    // Otherwise the client would hide each refusal, and try again only much later.
    let mut config = context.cluster.connection.config.clone();
    config.default_retry = false;
    let client = Client::try_from(config).map_err(cluster::Error::api("make a client"))?;
    let mut members: Vec<_> = members.iter().filter_map(|pod| Some((pod.pod()?.node.as_deref()?, pod))).collect();
    members.sort_by_key(|(node, _)| *node);
    for (node, pod) in members {
        context.cluster.set_cordoned(node, true).await?;
        context.record(Event::Evicting { uid: pod.uid.clone(), refusal: None });
        tokio::select! {
            biased;
            evicted = evict(context, &client, node, pod, has_budget) => evicted?,
            stalled = wait::until(run, Goal::Condition { nudge: true }) => stalled?,
        }
        context.cluster.set_cordoned(node, false).await?;
        if !context.recorder.recording().is_decided() && most_evicted(context.script, has_budget).is_none() {
            wait::until(run, Goal::Settled { last: false, nudge: true }).await?;
        }
        if context.recorder.recording().is_decided() {
            break;
        }
    }
    Ok(context.cluster.set_full(false).await?)
}

async fn has_budget(context: &Context<'_>, members: &[Arc<Object>]) -> Result<bool, Error> {
    let budgets = Api::<PodDisruptionBudget>::namespaced(context.cluster.client(), context.namespace());
    let budgets =
        budgets.list(&ListParams::default()).await.map_err(cluster::Error::api("list the disruption budgets"))?;
    let mut selectors = budgets.into_iter().filter_map(|budget| Selector::try_from(budget.spec?.selector?).ok());
    Ok(selectors.any(|selector| members.iter().any(|pod| selector.matches(&pod.labels))))
}

/// Asks until the eviction is granted, and returns once the pod has gone.
async fn evict(
    context: &Context<'_>,
    client: &Client,
    node: &str,
    pod: &Object,
    has_budget: bool,
) -> Result<(), Error> {
    let version = if context.cluster.facts.kubernetes_version.starts_with("v1.21.") { "v1beta1" } else { "v1" };
    let eviction = json!({
        "apiVersion": format!("policy/{version}"), "kind": "Eviction", "metadata": {"name": pod.name},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    });
    let path = format!("/api/v1/namespaces/{}/pods/{}/eviction", context.namespace(), pod.name);
    let mut last_refusal = None;
    loop {
        let was_serving = context.state(|state| state.live(&pod.uid).is_some_and(|it| it.serves()));
        let request = http::Request::post(&path).header("content-type", "application/json");
        match client.request::<Value>(request.body(eviction.to_string().into_bytes()).map_err(Problem::new)?).await {
            Ok(_) => {
                if most_evicted(context.script, has_budget).is_some() {
                    context.cluster.set_full(true).await?;
                }
                context.sync_watches().await?;
                context
                    .recorder
                    .record_if(|_| was_serving.then(|| Event::Evicted { uid: pod.uid.clone(), has_budget }));
                break;
            }
            // The pod has gone, or has a successor of its name.
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => break,
            // A budget's, a webhook's, or the one for a pod that two budgets select.
            Err(kube::Error::Api(status)) => {
                if last_refusal.is_none() {
                    context.cluster.set_full(false).await?;
                }
                let refusal = Some(status.message);
                if std::mem::replace(&mut last_refusal, refusal.clone()) != refusal {
                    context.record(Event::Evicting { uid: pod.uid.clone(), refusal });
                }
            }
            Err(error) => Err(cluster::Error::api(format!("evict {pod}"))(error))?,
        }
        tokio::time::sleep(RETRY).await;
        // A member whose volume is on this node can come back only there, and the budget rightly waits for it.
        if tokio::time::timeout(SCHEDULING, context.when(|state| !has_unscheduled_member(state))).await.is_err() {
            context.cluster.set_cordoned(node, false).await?;
            context.when(|state| !has_unscheduled_member(state)).await;
            context.cluster.set_cordoned(node, true).await?;
        }
    }
    context.when(|state| state.live(&pod.uid).is_none()).await;
    Ok(())
}

fn has_unscheduled_member(state: &State) -> bool {
    state.member_pods().filter_map(|it| it.pod()?.waiting.as_deref()).any(|why| why.starts_with("Unschedulable"))
}
