//! What each step does to the cluster.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use kube::Api;
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, Preconditions};
use serde_json::{Value, json};

use super::trial::Trial;
use super::wait::{self, Goal};
use crate::case::{Action, Assertion, Edit, Target};
use crate::checks::denial;
use crate::cluster::explain;
use crate::history::{Event, Object, State};
use crate::input;
use crate::probe::{self, AT_ONCE, candidates};
use crate::profile::Nudge;

const READ_BACK_PAUSE: Duration = Duration::from_millis(100);
const READ_BACK_PATIENCE: Duration = Duration::from_secs(10);
const NOT_FOUND: u16 = 404;
const CONFLICT: u16 = 409;

/// The object that a step will act on, or why there is none.
pub fn target(action: &Action, state: &State) -> Result<Option<Arc<Object>>, String> {
    let (group, found, what) = match *action {
        Action::DeleteWorkload { group } | Action::Disown { group } => {
            let mut workloads = state.workloads(group);
            workloads.retain(|workload| workload.replicas() != Some(0));
            (group, workloads, "StatefulSet, Deployment or ReplicaSet")
        }
        Action::DeletePod { group } => (group, state.pods(group), "pod"),
        _ => return Ok(None),
    };
    match found.into_iter().find(|object| !object.terminating) {
        Some(found) if found.owner.is_none() && matches!(action, Action::Disown { .. }) => {
            Err(format!("{} has no owner to lose", found.now))
        }
        Some(found) => Ok(Some(found.now.clone())),
        None => Err(format!("group {} has no {what} to act on", state.script.groups[group].name)),
    }
}

impl Trial<'_> {
    pub async fn act(&self, action: &Action, target: Option<&Object>, last: bool) -> Result<(), String> {
        match (action, target) {
            (Action::Create { objects }, _) => self.create(objects).await,
            (Action::Settle { nudge }, _) => wait::until(self, Goal::Settled { last, nudge: *nudge }).await,
            (Action::Write { keys }, _) => self.write(keys).await,
            (Action::Edit(edit), _) => self.edit(edit).await,
            (Action::WaitForRemovedPods | Action::Assert(Assertion::Eventually(_)), _) => {
                wait::until(self, Goal::Moment).await
            }
            (Action::Assert(Assertion::Always(_)), _) => Ok(()),
            (Action::Run { command }, _) => {
                let deadline = self.profile.spec.timing.deadline();
                let ran = tokio::time::timeout(deadline.0, probe::run(&self.prober, command, &self.case_folder)).await;
                ran.map_err(|_| format!("`{}` did not end within {deadline}", command[0]))?.map(drop)
            }
            (Action::Disown { .. }, Some(workload)) => {
                let body = json!({"metadata": {"uid": workload.uid, "ownerReferences": null}});
                let patched = self.patch(&Target::of(&workload.value()), &body).await?;
                patched.map_err(|error| format!("could not disown {workload}: {}", explain(&error)))
            }
            (_, Some(object)) => self.delete(object).await,
            (_, None) => Err("the step has nothing to act on".into()),
        }
    }

    async fn api(&self, target: &Target) -> Result<Api<DynamicObject>, String> {
        let object = json!({"apiVersion": target.api_version, "kind": target.kind, "metadata": {"name": target.name}});
        let found =
            self.cluster.objects().locate(&object, self.prober.namespace).await.map_err(|error| error.to_string())?;
        Ok(found.api(&self.cluster.client()))
    }

    async fn create(&self, objects: &[Value]) -> Result<(), String> {
        for (index, object) in objects.iter().enumerate() {
            let made = self.cluster.apply(object, self.prober.namespace).await;
            self.made().push(made.map_err(|error| format!("{}: {error}", self.profile.file_of(index).display()))?);
        }
        Ok(())
    }

    /// The outer error is ours; the inner one is the API server's answer.
    async fn patch(&self, target: &Target, body: &Value) -> Result<kube::Result<()>, String> {
        let patch = match body {
            Value::Array(_) => Patch::Json(serde_json::from_value(body.clone()).map_err(|error| error.to_string())?),
            _ => Patch::Merge(body),
        };
        // Otherwise a misspelt field would be dropped, and the operator blamed for ignoring it.
        let parameters = PatchParams::default().validation_strict();
        Ok(self.api(target).await?.patch(&target.name, &parameters, &patch).await.map(drop))
    }

    async fn edit(&self, edit: &Edit) -> Result<(), String> {
        for patch in &edit.patches {
            if let Err(error) = self.patch(&patch.target, &patch.body).await? {
                let message = explain(&error);
                if self.recorder.record_if(|judge| denial(judge.state(), edit.change, &message)) {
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
        self.recorder.record(Event::Nudged);
        let patched = self.patch(&self.script.resource, &body).await?;
        patched.map_err(|error| {
            format!("the API server did not take the nudge: {}\n  cure: correct `changes.nudge`", explain(&error))
        })
    }

    pub async fn delete(&self, object: &Object) -> Result<(), String> {
        let parameters = DeleteParams::background()
            .preconditions(Preconditions { uid: Some(object.uid.clone()), resource_version: None });
        match self.api(&Target::of(&object.value())).await?.delete(&object.name, &parameters).await {
            Err(kube::Error::Api(status)) if [NOT_FOUND, CONFLICT].contains(&status.code) && object.pod().is_some() => {
                Ok(())
            }
            deleted => deleted.map(drop).map_err(|error| format!("could not delete {object}: {}", explain(&error))),
        }
    }

    /// Writes the keys, and proves that the `read` probe can see them. Otherwise a wrong probe would look like lost data.
    async fn write(&self, keys: &[String]) -> Result<(), String> {
        let probes = &self.profile.spec.probes;
        let (Some(write), Some(read), false) = (&probes.write, &probes.read, keys.is_empty()) else { return Ok(()) };
        let pods = candidates(write, self.recorder.tape().judge.state());
        let writes: Vec<_> = keys
            .iter()
            .zip(pods.iter().cycle())
            .map(|(key, pod)| async move {
                self.prober.write(write, pod, key).await?;
                self.recorder.record(Event::Wrote { key: key.clone() });
                Ok::<_, String>(key.clone())
            })
            .collect();
        let answers: Vec<_> = stream::iter(writes).buffer_unordered(AT_ONCE).collect().await;
        let written: Vec<String> = answers.iter().flatten().cloned().collect();
        if written.is_empty() {
            let why = answers
                .into_iter()
                .find_map(Result::err)
                .unwrap_or_else(|| format!("`on: {}` has no ready pod to ask", write.on));
            return Err(format!("the `write` probe stored nothing: {why}\n  cure: correct `probes.write`"));
        }
        self.written_mut().extend(written.clone());
        let began = Instant::now();
        loop {
            let pods = candidates(read, self.recorder.tape().judge.state());
            let why = match self.prober.read(read, &pods, &written).await {
                Ok(found) if found.len() == written.len() => break,
                Ok(found) => format!("it shows {} of the {} keys that were just written", found.len(), written.len()),
                Err(why) => why,
            };
            if began.elapsed() > READ_BACK_PATIENCE {
                return Err(format!(
                    "the `read` probe does not work: {why}\n  cure: correct `probes.read`, or give `probes.write` an `expect`"
                ));
            }
            tokio::time::sleep(READ_BACK_PAUSE).await;
        }
        // The next step could otherwise lose every key within the promise, and leave `data` nothing to check.
        if let Some(tail) = self.script.promises.loses_last_writes {
            tokio::time::sleep(tail.0 + READ_BACK_PAUSE).await;
        }
        Ok(())
    }
}
