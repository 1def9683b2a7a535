//! Injecting faults, and making sure that they fired.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Instant;

use super::Error;
use super::context::Context;
use crate::case::{Edit, OnWatch, PodFault, PodTargets, TemplateEdit};
use crate::history::{Event, Object, State};
use crate::node::{HostRequest, Members, PodFaultRule, PodMatcher};
use crate::problem::Problem;
use crate::proxy::Proxy;

fn never_fired(what: impl Display) -> Error {
    Problem::new(format!("the fault never fired: {what}")).into()
}

/// An operator that waits for a command in a pod, or for a slow API server, is at work and gets until the deadline.
pub async fn await_armed(context: &Context<'_>) -> Result<(), Error> {
    let (proxy, timing, began) = (context.proxy()?, context.profile.spec.timing, Instant::now());
    let (patience, mut at_work) = (timing.patience().0 + proxy.lag(), began);
    while began.elapsed() < timing.deadline().0 {
        if tokio::time::timeout(patience / 16, proxy.fired()).await.is_ok() {
            break;
        }
        if context.is_executing(patience) || context.load.starved_within(patience) {
            at_work = Instant::now();
        }
        // This times the API server.
        context.sync_watches().await?;
        let quiet = at_work.elapsed();
        if quiet >= patience.max(context.load.explains(quiet + patience)) {
            break;
        }
    }
    disarm(context)
}

/// Ends the time in which an armed fault may fire.
pub fn disarm(context: &Context<'_>) -> Result<(), Error> {
    let missed = context.proxy.and_then(Proxy::disarm).filter(|fault| !fault.if_sent);
    missed.map_or(Ok(()), |fault| Err(never_fired(fault)))
}

pub fn on_watch(context: &Context<'_>, fault: &OnWatch, step: usize) -> Result<(), Error> {
    if !context.proxy()?.inject_watch_fault(fault, &context.plural, step, &context.script.steps[step].title) {
        context.skip(&match fault.of.as_str() {
            _ if fault.is_of_children() => format!("the operator watches none of the {} that it creates", fault.of),
            "resource" => format!("the operator does not watch {}", context.plural),
            plural => format!("the operator does not watch {plural}"),
        });
    }
    Ok(())
}

/// Tells a local node which pods are members, so that it keeps them running whatever their restart policy.
pub fn declare_members(context: &Context<'_>, namespace: &str, pods: PodMatcher) -> Result<(), Error> {
    let members = Members { namespace: namespace.to_owned(), pods };
    Ok(context.cluster.local().map_or(Ok(()), |local| local.send(HostRequest::DeclareMembers(members)))?)
}

pub async fn inject_pod_fault(
    context: &Context<'_>,
    namespace: &str,
    pods: PodMatcher,
    fault: PodFault,
) -> Result<(), Error> {
    let rule = PodFaultRule { namespace: namespace.to_owned(), pods, fault };
    Ok(context.cluster.inject_pod_fault(rule).await?)
}

/// Returns once the history shows the fault, if it is of a kind that shows at once.
pub async fn on_pods(
    context: &Context<'_>,
    pod_targets: PodTargets,
    fault: PodFault,
    targets: &[Arc<Object>],
    step: usize,
) -> Result<(), Error> {
    if context.script.steps[step].action.effects().needs_workers {
        return super::network::lose_nodes(context, targets).await;
    }
    let pods = match pod_targets {
        PodTargets::New => PodMatcher::NewMembers {
            names: context
                .state(|state| state.objects().filter(|it| it.pod().is_some()).map(|it| it.name.clone()).collect()),
            selectors: context.script.groups.iter().map(|group| group.pods.clone()).collect(),
        },
        _ if fault.traits().follows_name => PodMatcher::Names(targets.iter().map(|pod| pod.name.clone()).collect()),
        _ => PodMatcher::Uids(targets.iter().map(|pod| pod.uid.clone()).collect()),
    };
    inject_pod_fault(context, context.namespace(), pods, fault).await?;
    if fault.traits().shows_at_once {
        let down = |state: &State| targets.iter().all(|pod| state.live(&pod.uid).is_none_or(|pod| !pod.serves()));
        context.within_deadline("the fault to show", context.when(down)).await?;
    }
    if fault.traits().takes_down && !targets.is_empty() {
        context.record(Event::Fault { step, what: context.script.steps[step].title.clone() });
    }
    Ok(())
}

/// Has the node crash the pods of a broken template. Returns false, and skips the case, if the template is to be
/// reverted though no pod has met that fault.
pub async fn prepare_template(context: &Context<'_>, edit: &Edit) -> Result<bool, Error> {
    if let (TemplateEdit::Broken, Some(mark)) = (edit.template, &edit.revision) {
        inject_pod_fault(context, context.namespace(), PodMatcher::Contains(mark.clone()), PodFault::Crash).await?;
    }
    let unmet =
        edit.template == TemplateEdit::Reverted && !context.cluster.pod_faults_fired(context.namespace()).await?;
    if unmet {
        context.skip("the template's `${{ revision }}` never reaches a pod, so the node cannot tell the broken ones");
    }
    Ok(!unmet)
}

/// Ends every fault. One that never had an effect leaves the case with nothing to say.
pub async fn heal(context: &Context<'_>) -> Result<(), Error> {
    let (cluster, namespace) = (context.cluster, context.namespace());
    let mut missed = context.proxy.map(Proxy::heal).unwrap_or_default();
    if context.script.touches_nodes() {
        missed.extend(
            (!cluster.pod_faults_fired(namespace).await?).then(|| "no pod met the fault at the node".to_owned()),
        );
        cluster.undo_faults(namespace).await?;
        let mut changed = context.network_changed.lock();
        *changed = changed.map(|_| Instant::now());
    }
    if missed.is_empty() { Ok(()) } else { Err(never_fired(missed.join("; "))) }
}
