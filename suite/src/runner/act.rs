//! What each step does to the cluster.

#![deny(clippy::wildcard_enum_match_arm)]

use std::sync::Arc;

use kube::api::PropagationPolicy::{Background, Orphan};

use super::case_run::CaseRun;
use super::wait::{self, Goal};
use super::{Error, drain, drift, expectations, faults, foreground, network, objects, writes};
use crate::case::{Action, Assertion, Target};
use crate::history::{Object, State};
use crate::node::PodMatcher;
use crate::probe;
use crate::problem::Problem;

/// Takes the step at `index`, on the `targets` that were chosen for it.
pub async fn act(run: &CaseRun<'_>, index: usize, targets: &[Arc<Object>]) -> Result<(), Error> {
    let CaseRun { context, application, neighbour, .. } = run;
    let action = &context.script.steps[index].action;
    if action.effects().needs_proxy && !context.proxy()?.has_served(&context.plural) {
        let cure =
            "have it take the API server's address from KUBECONFIG, or in a pod from KUBERNETES_SERVICE_HOST and _PORT";
        Err(Problem::new("the operator does not go through the API proxy").cure(cure))?;
    }
    match action {
        Action::Create { objects: manifests } => objects::create(context, manifests, context.namespace()).await,
        Action::Settle { nudge } => {
            wait::until(run, Goal::Settled { last: context.script.concludes(index), nudge: *nudge }).await
        }
        Action::Write { keys } => writes::write(application, keys).await,
        Action::Edit(edit) => objects::edit(context, edit).await,
        Action::WaitForRemovedPods | Action::Assert(Assertion::Eventually(_)) => {
            wait::until(run, Goal::Condition { nudge: false }).await
        }
        Action::WaitForNewPods | Action::WaitForFailover | Action::WaitForVolumes => {
            wait::until(run, Goal::Condition { nudge: true }).await
        }
        Action::Hold { resyncs, resync } => {
            wait::until(run, Goal::Time { resyncs: *resyncs, resync: resync.0 }).await?;
            // A status that is still untrue gets the usual patience.
            let content = context.recorder.recording().judge.needs().unmet.is_empty();
            if content { Ok(()) } else { wait::until(run, Goal::Condition { nudge: true }).await }
        }
        // For these, the entry in the history is all.
        Action::Assert(Assertion::Always(_)) | Action::Omitted | Action::Sweep => Ok(()),
        Action::KeepWriting | Action::Snapshot | Action::TryFields => Ok(()),
        Action::Run { command } => {
            let deadline = context.profile.spec.timing.deadline();
            let ran =
                tokio::time::timeout(deadline.0, probe::run(&application.prober, command, &run.case_folder)).await;
            ran.map_err(|_| Problem::new(format!("`{}` did not end within {deadline}", command[0])))??;
            Ok(())
        }
        Action::Disown { .. } => objects::disown(context, &targets[0]).await,
        Action::DeleteWorkload { .. }
        | Action::DeletePod { .. }
        | Action::DeletePods { .. }
        | Action::DeleteChildren
        | Action::DeleteSecrets
        | Action::DeleteResource { foreground: false } => objects::delete(context, targets, Background).await,
        Action::DeleteResource { foreground: true } => foreground::delete(context, targets, index).await,
        Action::Orphan { .. } => objects::delete(context, targets, Orphan).await,
        Action::DeleteVolume(_) => objects::lose_volume(context, targets).await,
        Action::Recreate { objects: manifests, .. } => {
            objects::delete(context, targets, Background).await?;
            objects::await_gone(context, targets).await?;
            objects::create(context, manifests, context.namespace()).await
        }
        Action::Operator(action) => run.operator.act(*action, index).await,
        Action::OnRequest(fault) => Ok(context.proxy().map(|proxy| proxy.arm(fault, index))?),
        Action::WaitForFault => faults::await_armed(context).await,
        Action::OnWatch(fault) => faults::on_watch(context, fault, index),
        Action::OnPods { pod_targets, fault } => faults::on_pods(context, *pod_targets, *fault, targets, index).await,
        Action::Partition(partition) => network::partition(run, partition, targets).await,
        Action::Drain => drain::drain(run, targets).await,
        Action::Drift(edit) => drift::drift(run, *edit, targets).await,
        Action::WaitForServices if context.state(|state| state.services().next().is_none()) => {
            context.skip("the resource owns no Service with a selector");
            Ok(())
        }
        Action::WaitForServices => wait::until(run, Goal::Condition { nudge: true }).await,
        Action::Apply { object } => objects::apply(context, object).await,
        Action::PatchObject { patch, subresource } => objects::patch_any(context, patch, subresource.as_deref()).await,
        Action::Await { target, until, within } => expectations::await_object(context, target, until, within.0).await,
        Action::Expect(probe) => expectations::expect(run, probe).await,
        Action::Restore { object, pods } => {
            application.prober.observed.lock().name = Some(Target::of(object).name);
            let members = PodMatcher::NewMembers { names: Vec::new(), selectors: pods.clone() };
            faults::declare_members(context, context.namespace(), members)?;
            objects::apply(context, object).await
        }
        Action::Heal => {
            faults::heal(context).await?;
            // A kubelet lets its back-off run out first, and that time is not the operator's.
            let is_released = |state: &State| !state.member_pods().any(|it| it.pod().is_some_and(|pod| pod.is_held()));
            context.within_deadline("the crashed pods to start", context.when(is_released)).await
        }
        Action::CreateNeighbour { objects: manifests, apart } => neighbour.create(manifests, *apart).await,
        Action::BreakNeighbour => {
            neighbour.crash(index).await?;
            // An operator that met the next step before it knew of the crash would have nothing in its way.
            wait::until(run, Goal::Time { resyncs: 1, resync: context.profile.spec.resync().0 }).await
        }
        Action::DeleteNeighbour => neighbour.delete().await,
    }
}
