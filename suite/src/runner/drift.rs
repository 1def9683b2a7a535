//! Editing children by hand, and waiting for the operator to put them right.

use std::sync::Arc;

use super::case_run::CaseRun;
use super::wait::{self, Goal};
use super::{Error, objects};
use crate::case::{Action, Target};
use crate::cluster;
use crate::history::{Object, State};
use crate::profile::Drift;

pub async fn drift(run: &CaseRun<'_>, drift: Drift, targets: &[Arc<Object>]) -> Result<(), Error> {
    let context = run.context;
    if context.state(has_nothing_to_edit) {
        context.skip("the resource has no workload and no Service to edit");
        return Ok(());
    }
    for object in targets {
        let patched = objects::patch(context, &Target::of(&object.value()), &drift.edit(object).0).await?;
        patched.map_err(cluster::Error::api(format!("edit {object}")))?;
    }
    context.sync_watches().await?;
    wait::until(run, Goal::Condition { nudge: true }).await?;
    // A StatefulSet that starts its pods in order never replaces one that cannot start. That is left to the user.
    let patience = context.profile.spec.timing.patience().0;
    let is_stuck = tokio::time::timeout(patience / 2, context.when(|state| stuck(state).is_empty())).await.is_err();
    if is_stuck { objects::delete_stuck(context, &context.state(stuck)).await } else { Ok(()) }
}

/// Whether this is the last `drift` step, and none has found an object.
fn has_nothing_to_edit(state: &State) -> bool {
    let drifts = |action: &Action| matches!(action, Action::Drift(_));
    let is_last = !state.script.actions().skip(state.step.unwrap_or_default() + 1).any(drifts);
    is_last && !state.wanted.targets.keys().filter_map(|uid| state.acted_on(uid)).any(drifts)
}

fn stuck(state: &State) -> Vec<Arc<Object>> {
    let pods = state.member_pods().filter(|it| !it.terminating && it.pod().is_some_and(|pod| pod.has_drifted()));
    pods.map(|pod| pod.now.clone()).collect()
}
