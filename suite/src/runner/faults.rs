//! Injecting faults, and making sure that they fired.

use std::sync::Arc;
use std::time::Instant;

use super::Error;
use super::context::Context;
use crate::case::{Edit, OnRequest, OnWatch, PodFault, PodTargets, TemplateEdit};
use crate::cluster::local::Local;
use crate::history::{Event, Object, State};
use crate::node::{HostRequest, Members, PodFaultRule, PodMatcher};
use crate::problem::Problem;
use crate::proxy::Proxy;

#[derive(Clone, Copy)]
pub struct Faults<'a> {
    pub context: &'a Context<'a>,
}

impl Faults<'_> {
    fn node(&self) -> Result<&Local, Problem> {
        self.context.cluster.local().ok_or_else(|| Problem::new("only the local cluster's node takes faults"))
    }

    pub fn arm(&self, fault: &OnRequest, step: usize) -> Result<(), Error> {
        self.context.proxy()?.arm(fault, step);
        Ok(())
    }

    /// An operator that waits for a command in a pod, or for a slow API server, is at work and gets until the deadline.
    pub async fn await_armed(&self) -> Result<(), Error> {
        let (proxy, timing, began) = (self.context.proxy()?, self.context.profile.spec.timing, Instant::now());
        let (patience, mut at_work) = (timing.patience().0 + proxy.lag(), began);
        while began.elapsed() < timing.deadline().0 {
            if tokio::time::timeout(patience / 16, proxy.fired()).await.is_ok() {
                break;
            }
            if self.context.is_executing(patience) || self.context.load.starved_within(patience) {
                at_work = Instant::now();
            }
            // This times the API server.
            self.context.sync_watches().await?;
            let quiet = at_work.elapsed();
            if quiet >= patience.max(self.context.load.explains(quiet + patience)) {
                break;
            }
        }
        self.disarm()
    }

    /// Ends the time in which an armed fault may fire.
    pub fn disarm(&self) -> Result<(), Error> {
        let missed = self.context.proxy.and_then(Proxy::disarm).filter(|fault| !fault.if_sent);
        missed.map_or(Ok(()), |fault| Err(Error::FaultNeverFired(fault.to_string())))
    }

    pub fn on_watch(&self, fault: &OnWatch, step: usize) -> Result<(), Error> {
        if !self.context.proxy()?.inject_watch_fault(
            fault,
            &self.context.plural,
            step,
            &self.context.script.steps[step].title,
        ) {
            self.context.skip(&match fault.of.as_str() {
                _ if fault.is_of_children() => format!("the operator watches none of the {} that it creates", fault.of),
                "resource" => format!("the operator does not watch {}", self.context.plural),
                plural => format!("the operator does not watch {plural}"),
            });
        }
        Ok(())
    }

    /// Tells a local node which pods are members, so that it keeps them running whatever their restart policy.
    pub fn declare_members(&self, namespace: &str, pods: PodMatcher) -> Result<(), Error> {
        let members = Members { namespace: namespace.to_owned(), pods };
        Ok(self.context.cluster.local().map_or(Ok(()), |local| local.send(HostRequest::DeclareMembers(members)))?)
    }

    pub fn inject_pod_fault(&self, namespace: &str, pods: PodMatcher, fault: PodFault) -> Result<(), Error> {
        let rule = PodFaultRule { namespace: namespace.to_owned(), pods, fault };
        Ok(self.node()?.send(HostRequest::InjectPodFault(rule))?)
    }

    /// Returns once the history shows the fault, if it is of a kind that shows at once.
    pub async fn on_pods(
        &self,
        pod_targets: PodTargets,
        fault: PodFault,
        targets: &[Arc<Object>],
        step: usize,
    ) -> Result<(), Error> {
        let pods = match pod_targets {
            PodTargets::New => PodMatcher::NewMembers {
                names: self
                    .context
                    .state(|state| state.objects().filter(|it| it.pod().is_some()).map(|it| it.name.clone()).collect()),
                selectors: self.context.script.groups.iter().map(|group| group.pods.clone()).collect(),
            },
            _ if fault.traits().follows_name => PodMatcher::Names(targets.iter().map(|pod| pod.name.clone()).collect()),
            _ => PodMatcher::Uids(targets.iter().map(|pod| pod.uid.clone()).collect()),
        };
        self.inject_pod_fault(self.context.namespace(), pods, fault)?;
        if fault.traits().shows_at_once {
            let down = |state: &State| targets.iter().all(|pod| state.live(&pod.uid).is_none_or(|pod| !pod.serves()));
            self.context.within_deadline("the fault to show", self.context.when(down)).await?;
        }
        if fault.traits().takes_down && !targets.is_empty() {
            self.context.record(Event::Fault { step, what: self.context.script.steps[step].title.clone() });
        }
        Ok(())
    }

    /// Has the node crash the pods of a broken template. Returns false, and skips the case, if the template is to be
    /// reverted though no pod has met that fault.
    pub fn prepare_template(&self, edit: &Edit) -> Result<bool, Error> {
        if let (TemplateEdit::Broken, Some(mark)) = (edit.template, &edit.revision) {
            self.inject_pod_fault(self.context.namespace(), PodMatcher::Contains(mark.clone()), PodFault::Crash)?;
        }
        let unmet = edit.template == TemplateEdit::Reverted && !self.node_faults_fired()?;
        if unmet {
            self.context
                .skip("the template's `${{ revision }}` never reaches a pod, so the node cannot tell the broken ones");
        }
        Ok(!unmet)
    }

    /// Whether every fault at the node has met a pod.
    fn node_faults_fired(&self) -> Result<bool, Error> {
        Ok(self.node()?.unfired_pod_faults(self.context.namespace())? == 0)
    }

    /// Ends every fault. One that never had an effect leaves the case with nothing to say.
    pub fn heal(&self) -> Result<(), Error> {
        let mut missed = self.context.proxy.map(Proxy::heal).unwrap_or_default();
        if self.context.script.actions().any(|action| action.effects().needs_node) {
            missed.extend((!self.node_faults_fired()?).then(|| "no pod met the fault at the node".to_owned()));
            self.node()?.send(HostRequest::ClearPodFaults(self.context.namespace().to_owned()))?;
        }
        if missed.is_empty() { Ok(()) } else { Err(Error::FaultNeverFired(missed.join("; "))) }
    }
}
