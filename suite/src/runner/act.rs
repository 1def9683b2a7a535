//! What each step does to the cluster.

use std::sync::Arc;

use kube::Api;
use kube::api::DynamicObject;
use kube::api::PropagationPolicy::{Background, Foreground, Orphan};
use serde_json::{Value, json};

use super::trial::Trial;
use super::wait::{self, Goal};
use crate::case::{Action, Assertion, Course, Edit, Target};
use crate::checks::denial;
use crate::cluster::{self, explain};
use crate::history::{Event, Object};
use crate::input;
use crate::probe;
use crate::profile::Nudge;

impl Trial<'_> {
    /// Takes the step at `index`, on the `targets` that were chosen for it.
    pub async fn act(&self, index: usize, targets: &[Arc<Object>]) -> Result<(), String> {
        let last = self.script.concludes(index);
        let action = &self.script.steps[index].action;
        if action.needs_proxy() && !self.proxy()?.has_served(self.plural) {
            let cure = "have it take the API server's address from KUBECONFIG, or in a pod from KUBERNETES_SERVICE_HOST and _PORT";
            return Err(format!("the operator does not go through the API proxy\n  cure: {cure}"));
        }
        match action {
            Action::Create { objects } => self.create(objects, self.prober.namespace).await,
            Action::Settle { nudge } => wait::until(self, Goal::Settled { last, nudge: *nudge }).await,
            Action::Write { keys } => self.write(keys).await,
            Action::Edit(edit) => self.edit(edit).await,
            Action::WaitForRemovedPods | Action::Assert(Assertion::Eventually(_)) => {
                wait::until(self, Goal::Moment { nudge: false }).await
            }
            Action::WaitForNewPods | Action::WaitForFailover | Action::WaitForVolumes => {
                wait::until(self, Goal::Moment { nudge: true }).await
            }
            Action::Hold { resyncs, resync } => {
                wait::until(self, Goal::Time { resyncs: *resyncs, resync: resync.0 }).await?;
                // A status that is still untrue gets the usual patience.
                let content = self.recorder.tape().judge.lacking().is_empty();
                if content { Ok(()) } else { wait::until(self, Goal::Moment { nudge: true }).await }
            }
            Action::Assert(Assertion::Always(_)) | Action::Omitted | Action::Sweep => Ok(()),
            Action::KeepWriting | Action::Portray => Ok(()),
            Action::Run { command } => {
                let deadline = self.profile.spec.timing.deadline();
                let ran = tokio::time::timeout(deadline.0, probe::run(&self.prober, command, &self.case_folder)).await;
                ran.map_err(|_| format!("`{}` did not end within {deadline}", command[0]))?.map(drop)
            }
            Action::Disown { .. } => {
                let workload = &targets[0];
                let body = json!({"metadata": {"uid": workload.uid, "ownerReferences": null}});
                let patched = self.patch(&Target::of(&workload.value()), &body).await?;
                patched.map_err(|error| format!("could not disown {workload}: {}", explain(&error)))
            }
            Action::DeleteWorkload { .. }
            | Action::DeletePod { .. }
            | Action::DeletePods { .. }
            | Action::DeleteChildren
            | Action::DeleteResource { foreground: false } => self.delete(targets, Background).await,
            Action::DeleteResource { foreground: true } => self.delete(targets, Foreground).await,
            Action::Orphan { .. } => self.delete(targets, Orphan).await,
            Action::DeleteVolume(_) => self.lose_volume(targets).await,
            Action::Recreate { objects, .. } => {
                self.delete(targets, Background).await?;
                self.await_gone(targets).await?;
                self.create(objects, self.prober.namespace).await
            }
            Action::Operator(control) => self.control(*control, index).await,
            Action::OnRequest(fault) => self.proxy().map(|proxy| proxy.arm(fault, index)),
            Action::WaitForFault => self.await_fault().await,
            Action::OnWatch(fault) => self.trouble_watch(fault, index),
            Action::OnPods { patients, ailment } => self.trouble_pods(*patients, *ailment, targets, index).await,
            Action::Heal => self.heal(),
            Action::CreateNeighbour { objects, apart } => self.create_neighbour(objects, *apart).await,
            Action::BreakNeighbour => self.break_neighbour(index).await,
            Action::DeleteNeighbour => self.delete_neighbour().await,
        }
    }

    pub(super) async fn api(&self, target: &Target) -> Result<Api<DynamicObject>, String> {
        let object = json!({"apiVersion": target.api_version, "kind": target.kind, "metadata": {"name": target.name}});
        let found =
            self.cluster.objects().locate(&object, self.prober.namespace).await.map_err(|error| error.to_string())?;
        Ok(found.api(&self.cluster.client()))
    }

    pub(super) async fn create(&self, objects: &[Value], namespace: &str) -> Result<(), String> {
        for (index, object) in objects.iter().enumerate() {
            let made = self.cluster.apply(object, namespace).await;
            self.made().push(made.map_err(|error| format!("{}: {error}", self.profile.file_of(index).display()))?);
        }
        Ok(())
    }

    /// The outer error is ours; the inner one is the API server's answer.
    async fn patch(&self, target: &Target, body: &Value) -> Result<kube::Result<()>, String> {
        cluster::patch(&self.api(target).await?, &target.name, body).await
    }

    async fn edit(&self, edit: &Edit) -> Result<(), String> {
        match (edit.course, &edit.revision) {
            (Course::Broken, Some(mark)) => self.break_template(mark)?,
            (Course::Reverted, _) if !self.node_faults_fired()? => {
                self.skip(
                    "the template's `${{ revision }}` never reaches a pod, so the node cannot tell the broken ones",
                );
                return Ok(());
            }
            _ => {}
        }
        for patch in &edit.patches {
            if let Err(error) = self.patch(&patch.target, &patch.body).await? {
                let message = explain(&error);
                if self.recorder.record_if(|judge| denial(judge.state(), edit.change, &message)) {
                    return Ok(());
                }
                if self.is_for_stopped_webhook(&message) {
                    self.skip("while the operator is stopped, its webhook lets no edit through");
                    return Ok(());
                }
                let cure = "correct the profile's field or patch; if the operator refuses this by design, declare it under `refusals`";
                return Err(format!(
                    "the API server did not take the edit of {} {}: {message}\n  cure: {cure}",
                    patch.target.kind, patch.target.name
                ));
            }
        }
        Ok(())
    }

    pub async fn nudge(&self, nudge: &Nudge) -> Result<(), String> {
        let vars = self.prober.vars.with("revision", format!("nudge-{}", self.recorder.next()));
        let body = input::render(&nudge.patch, &vars).map_err(|error| error.to_string())?;
        if !self.nudge_works() && super::nudge::has_webhooks(self.cluster.client()).await {
            self.nudges.ignore_logs();
        }
        self.recorder.record(Event::Nudged);
        self.nudges.nudging(std::time::Instant::now());
        let patched = self.patch(&self.script.resource, &body).await?;
        match patched.map_err(|error| explain(&error)) {
            // A resource that is being deleted may have gone by now, or be closed to edits.
            Err(message) if !self.is_for_stopped_webhook(&message) && self.state(|state| state.deleted.is_none()) => {
                Err(format!("the API server did not take the nudge: {message}\n  cure: correct `changes.nudge`"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn is_for_stopped_webhook(&self, refusal: &str) -> bool {
        refusal.contains("failed calling webhook") && self.state(|state| state.operator_stopped)
    }
}
