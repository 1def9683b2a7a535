//! A deletion in the foreground that lasts until the operator has had its say.
//!
//! The garbage collector ends one as soon as it finds no child, and looks again only when a dependent has gone. Whether
//! an operator that makes its children again is seen to loop would then be luck. So a Lease of ours holds the deletion
//! open, and whenever a child is back, another comes and goes.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::api::PropagationPolicy::Foreground;
use serde_json::json;

use super::context::Context;
use super::{Error, objects};
use crate::cluster::{HOLD, Reference, random_id};
use crate::history::{Object, State, Tracked};

const LOOK: Duration = Duration::from_millis(50);
/// Twice the usual grace period of a pod.
const SLOWEST_CHILD: Duration = Duration::from_secs(60);

/// Takes the step at `index`. Unless a `settle` follows, it returns at once: the next step is meant to meet the deletion.
pub async fn delete(context: &Context<'_>, targets: &[Arc<Object>], index: usize) -> Result<(), Error> {
    let settles = context.script.actions().nth(index + 1).is_some_and(|next| next.effects().settles);
    let Some(resource) = targets.first().filter(|_| settles) else {
        return objects::delete(context, targets, Foreground).await;
    };
    let hold = dependent(context, resource, HOLD, &[HOLD]).await?;
    context.created.lock().push(hold.clone());
    let mut seen = context.state(|state| children(state, resource));
    objects::delete(context, targets, Foreground).await?;
    let timing = context.profile.spec.timing;
    let (began, mut moved, mut before) = (Instant::now(), Instant::now(), seen.clone());
    while began.elapsed() < timing.deadline().0 && !context.recorder.recording().is_decided() {
        let now = context.state(|state| children(state, resource));
        if !now.is_subset(&seen) {
            seen.extend(now.iter().cloned());
            let passing = dependent(context, resource, &format!("shakedown-{}", random_id()), &[]).await?;
            context.cluster.objects.delete(&[passing]).await?;
        }
        if std::mem::replace(&mut before, now) != before {
            moved = Instant::now();
        }
        // A child that does not go is for the next step to judge.
        let span = if before.is_empty() { timing.hold.0 } else { timing.patience().0.min(SLOWEST_CHILD) };
        if moved.elapsed() >= span && !context.load.starved_within(span) {
            context.sync_watches().await?;
            let is_still = context.state(|state| children(state, resource)) == before;
            if is_still && moved.elapsed() >= context.load.explains(moved.elapsed()) {
                break;
            }
        }
        tokio::time::sleep(LOOK).await;
    }
    Ok(context.cluster.objects.delete(&[hold]).await?)
}

/// The UIDs of the objects that the deletion of `resource` waits for.
fn children(state: &State, resource: &Object) -> HashSet<String> {
    let blocks = |child: &&Tracked| {
        let is_blocked =
            |owner: &serde_json::Value| owner["uid"] == *resource.uid && owner["blockOwnerDeletion"] == true;
        child.owner.as_ref().is_some_and(|owner| owner.uid == resource.uid)
            && child.value()["metadata"]["ownerReferences"].as_array().is_some_and(|all| all.iter().any(is_blocked))
    };
    state.objects().filter(blocks).filter(|child| child.kind != "Lease").map(|child| child.uid.clone()).collect()
}

async fn dependent(context: &Context<'_>, of: &Object, name: &str, finalizers: &[&str]) -> Result<Reference, Error> {
    let owner = json!({
        "apiVersion": of.api_version, "kind": of.kind, "name": of.name, "uid": of.uid, "blockOwnerDeletion": true,
    });
    let metadata = json!({"name": name.replace('/', "-"), "ownerReferences": [owner], "finalizers": finalizers});
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata});
    Ok(context.cluster.apply(&lease, context.namespace()).await?)
}
