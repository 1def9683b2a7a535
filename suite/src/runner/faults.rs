//! Injecting faults, and making sure that they fired.

use std::sync::Arc;
use std::time::Instant;

use super::trial::Trial;
use crate::case::{Ailment, Control, OnWatch, Patients};
use crate::cluster::local::{Affliction, Local, Members, Pods};
use crate::history::{Event, Object, State};
use crate::proxy::Proxy;

fn unfired(what: &str) -> String {
    format!("the fault never fired: {what}")
}

impl Trial<'_> {
    pub(super) fn proxy(&self) -> Result<&Proxy, String> {
        self.proxy.ok_or_else(|| "the operator is not behind the API proxy".into())
    }

    pub(super) fn node(&self) -> Result<&Local, String> {
        self.cluster.local().ok_or_else(|| "only the local cluster's node takes faults".into())
    }

    pub(super) async fn control(&self, control: Control, step: usize) -> Result<(), String> {
        let proxy = self.proxy()?;
        if control == Control::RestartStale {
            if !proxy.takes_older_view(self.plural) {
                self.skip("the operator fills its cache by a consistent or a streaming list, which gets no older view");
                return Ok(());
            }
            proxy.show_older(self.plural, self.state(|state| state.older_view).ok_or("there is no older view")?, step);
        }
        if control != Control::Start {
            proxy.shut();
            self.recorder.record(Event::OperatorStopped);
            self.operator.halt().await.map_err(|error| error.to_string())?;
        }
        if control == Control::Stop { Ok(()) } else { self.revive().await }
    }

    pub(super) async fn revive(&self) -> Result<(), String> {
        let proxy = self.proxy()?;
        proxy.reopen().await?;
        self.operator.revive(self.plan, self.cluster).await.map_err(|error| error.to_string())?;
        self.within_deadline("the operator to be at work again", proxy.at_work(self.plural)).await?;
        self.recorder.record(Event::OperatorStarted);
        Ok(())
    }

    /// Looks after the operator while the steps are taken. It returns only what went wrong.
    pub(super) async fn reap(&self) -> String {
        tokio::select! {
            denial = self.operator.denied() => denial.to_string(),
            why = self.restart_when_killed() => why,
        }
    }

    /// Kills the operator whenever a fault asks for that, and starts it again.
    async fn restart_when_killed(&self) -> String {
        let Some(proxy) = self.proxy else { return std::future::pending().await };
        loop {
            proxy.killed().await;
            let restart = async {
                self.operator.halt().await.map_err(|error| error.to_string())?;
                self.revive().await
            };
            if let Err(why) = restart.await {
                return why;
            }
        }
    }

    /// An operator that waits for a command in a pod, or for a slow API server, is at work and gets until the deadline.
    pub(super) async fn await_fault(&self) -> Result<(), String> {
        let (proxy, timing, began) = (self.proxy()?, self.profile.spec.timing, Instant::now());
        let (patience, mut at_work) = (timing.patience().0 + proxy.lag(), began);
        while began.elapsed() < timing.deadline().0 {
            if tokio::time::timeout(patience / 16, proxy.fired()).await.is_ok() {
                break;
            }
            if self.is_executing(patience) || self.pulse.starved_within(patience) {
                at_work = Instant::now();
            }
            // This times the API server.
            self.drain().await?;
            let quiet = at_work.elapsed();
            if quiet >= patience.max(self.pulse.explains(quiet + patience)) {
                break;
            }
        }
        self.disarm()
    }

    /// Ends the time in which an armed fault may fire.
    pub(super) fn disarm(&self) -> Result<(), String> {
        let missed = self.proxy.and_then(Proxy::disarm).filter(|fault| !fault.if_sent);
        missed.map_or(Ok(()), |fault| Err(unfired(&fault.to_string())))
    }

    pub(super) fn trouble_watch(&self, fault: &OnWatch, step: usize) -> Result<(), String> {
        if !self.proxy()?.trouble(fault, self.plural, step, &self.script.steps[step].title) {
            self.skip(&match fault.of.as_str() {
                _ if fault.is_of_children() => format!("the operator watches none of the {} that it creates", fault.of),
                "resource" => format!("the operator does not watch {}", self.plural),
                plural => format!("the operator does not watch {plural}"),
            });
        }
        Ok(())
    }

    /// Tells a local node which pods are members, so that it keeps them running whatever their restart policy.
    pub(super) fn declare_members(&self, namespace: &str, pods: Pods) -> Result<(), String> {
        let members = Members { namespace: namespace.to_owned(), pods };
        self.cluster.local().map_or(Ok(()), |local| local.declare(members)).map_err(|error| error.to_string())
    }

    pub(super) fn afflict(&self, namespace: &str, pods: Pods, ailment: Ailment) -> Result<(), String> {
        let affliction = Affliction { namespace: namespace.to_owned(), pods, ailment };
        self.node()?.afflict(affliction).map_err(|error| error.to_string())
    }

    /// Returns once the history shows the fault, if it is of a kind that shows at once.
    pub(super) async fn trouble_pods(
        &self,
        patients: Patients,
        ailment: Ailment,
        targets: &[Arc<Object>],
        step: usize,
    ) -> Result<(), String> {
        let pods = match patients {
            Patients::New => Pods::Others {
                names: self
                    .state(|state| state.objects().filter(|it| it.pod().is_some()).map(|it| it.name.clone()).collect()),
                selectors: self.script.groups.iter().map(|group| group.pods.clone()).collect(),
            },
            _ if ailment == Ailment::Crash => Pods::Named(targets.iter().map(|pod| pod.name.clone()).collect()),
            _ => Pods::These(targets.iter().map(|pod| pod.uid.clone()).collect()),
        };
        self.afflict(self.prober.namespace, pods, ailment)?;
        if matches!(ailment, Ailment::Crash | Ailment::Unready) {
            let down = |state: &State| targets.iter().all(|pod| state.live(&pod.uid).is_none_or(|pod| !pod.serves()));
            self.within_deadline("the fault to show", self.when(down)).await?;
        }
        if ailment != Ailment::StopSlowly && !targets.is_empty() {
            self.recorder.record(Event::Fault { step, what: self.script.steps[step].title.clone() });
        }
        Ok(())
    }

    pub(super) fn break_template(&self, mark: &str) -> Result<(), String> {
        self.afflict(self.prober.namespace, Pods::Marked(mark.to_owned()), Ailment::Crash)
    }

    /// Whether every fault at the node has met a pod.
    pub(super) fn node_faults_fired(&self) -> Result<bool, String> {
        Ok(self.node()?.idle_afflictions(self.prober.namespace).map_err(|error| error.to_string())? == 0)
    }

    /// Ends every fault. One that never had an effect leaves the case with nothing to say.
    pub(super) fn heal(&self) -> Result<(), String> {
        let mut missed = self.proxy.map(Proxy::heal).unwrap_or_default();
        if self.script.actions().any(|action| action.needs_node()) {
            missed.extend((!self.node_faults_fired()?).then(|| "no pod met the fault at the node".to_owned()));
            self.node()?.cure(self.prober.namespace).map_err(|error| error.to_string())?;
        }
        if missed.is_empty() { Ok(()) } else { Err(unfired(&missed.join("; "))) }
    }
}
