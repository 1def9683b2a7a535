//! Deleting what we made, and saying what holds it when it does not go.

use std::time::Duration;

use futures::future::join_all;
use kube::api::{DeleteParams, DynamicObject, ListParams, ObjectMeta, Patch, PatchParams, Preconditions};
use kube::discovery::{self, Scope, verbs};
use kube::{Api, Client};
use serde_json::json;

use super::error::{self, Error};
use super::objects::{Objects, Reference};
use super::wait::{Attempt, until};

/// Spans a pod's default grace period, then the removal of its claim and its namespace.
pub const TIMEOUT: Duration = Duration::from_secs(90);

/// The one finalizer that is ours, on a Lease. It keeps a deletion in the foreground from ending.
pub const HOLD: &str = "shakedown/hold";

fn is_hold(target: &Reference) -> bool {
    target.resource.plural == "leases" && target.name == HOLD.replace('/', "-")
}

impl Objects {
    /// Ends our holds in `namespace`.
    pub async fn end_holds(&self, namespace: &str) -> Result<(), Error> {
        let mut holds = self.made.lock().clone();
        holds.retain(|made| is_hold(made) && made.namespace.as_deref() == Some(namespace));
        self.delete(&holds).await
    }

    /// Asks for the deletion of those `targets` that we made, the last first. A successor of the same name is safe.
    pub async fn delete(&self, targets: &[Reference]) -> Result<(), Error> {
        let mut outcome = Ok(());
        for target in targets.iter().rev().filter(|target| target.uid.is_some()) {
            let only_ours = Preconditions { uid: target.uid.clone(), resource_version: None };
            let parameters = DeleteParams::background().preconditions(only_ours);
            let (api, free) = (target.api(&self.client), Patch::Merge(json!({"metadata": {"finalizers": null}})));
            let deleted = async {
                if is_hold(target) {
                    api.patch(&target.name, &PatchParams::default(), &free).await?;
                }
                api.delete(&target.name, &parameters).await
            };
            if let Err(cause) = deleted.await
                && !matches!(error::code(&cause), Some(404 | 409))
            {
                outcome = outcome.and(Err(Error::api(format!("delete {target}"))(cause)));
            }
        }
        outcome
    }

    /// Deletes those `targets` that we made, and waits until they are gone.
    ///
    /// # Errors
    ///
    /// [`Error::Held`] names each finalizer that still holds something after `time_limit`. None but ours is ever removed.
    pub async fn delete_and_wait(&self, targets: &[Reference], time_limit: Duration) -> Result<(), Error> {
        self.delete(targets).await?;
        let waited = until("deletion", time_limit, || async {
            let gone = self.remaining(targets).await?.is_empty();
            Ok(Attempt::done_if(gone, ""))
        });
        match waited.await {
            Err(Error::Timeout { .. }) => {}
            other => return other,
        }
        let mut blockers = Vec::new();
        for (target, metadata) in self.remaining(targets).await? {
            let inside = if target.is_namespace() { blockers_in(&self.client, &target.name).await } else { Vec::new() };
            blockers.extend(if inside.is_empty() { vec![blocker(target, &metadata)] } else { inside });
        }
        if blockers.is_empty() { Ok(()) } else { Err(Error::Held(blockers)) }
    }

    /// Those of `targets` that are still there. The others are forgotten.
    pub(super) async fn remaining<'a>(
        &self,
        targets: &'a [Reference],
    ) -> Result<Vec<(&'a Reference, ObjectMeta)>, Error> {
        let mut remaining = Vec::new();
        for target in targets {
            if self.made.lock().contains(target) {
                match target.current(&self.client).await?.filter(|found| found.uid == target.uid) {
                    Some(found) => remaining.push((target, found)),
                    None => self.made.lock().retain(|made| made != target),
                }
            }
        }
        Ok(remaining)
    }

    /// Removes what [`Objects::apply`] made. Custom resources go first, while their operator can still finalize them.
    pub async fn remove(&self, targets: &[Reference]) -> Result<(), Error> {
        self.remove_within(targets.to_vec(), TIMEOUT).await
    }

    pub(super) async fn remove_within(&self, targets: Vec<Reference>, time_limit: Duration) -> Result<(), Error> {
        let is_custom = |group: &str| group.contains('.') && !group.ends_with(".k8s.io");
        let (custom, built_in): (Vec<_>, Vec<_>) =
            targets.into_iter().partition(|made| is_custom(&made.resource.group));
        let first = self.delete_and_wait(&custom, time_limit).await;
        // What holds a resource holds its namespace too, so a second long wait would tell nothing new.
        let second = if first.is_ok() {
            self.delete_and_wait(&built_in, time_limit).await
        } else {
            self.delete(&built_in).await
        };
        first.and(second)
    }
}

fn blocker(target: &Reference, metadata: &ObjectMeta) -> String {
    match metadata.finalizers.as_deref().unwrap_or_default() {
        [] => format!("{target} is still terminating"),
        finalizers => format!("{target} is held by the finalizer {}", finalizers.join(" and ")),
    }
}

/// What keeps a namespace from going.
async fn blockers_in(client: &Client, namespace: &str) -> Vec<String> {
    let groups = client.list_api_groups().await.map(|list| list.groups).unwrap_or_default();
    let names = groups.iter().map(|group| group.name.as_str()).chain([""]);
    let groups = join_all(names.map(|name| discovery::group(client, name))).await;
    let mut blockers = Vec::new();
    for (resource, capabilities) in
        groups.iter().flatten().flat_map(|group| group.recommended_resources()).collect::<Vec<_>>()
    {
        if capabilities.scope != Scope::Namespaced || !capabilities.supports_operation(verbs::DELETE) {
            continue;
        }
        let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource);
        for object in api.list_metadata(&ListParams::default()).await.map(|list| list.items).unwrap_or_default() {
            if object.metadata.deletion_timestamp.is_some() {
                let name = object.metadata.name.clone().unwrap_or_default();
                let target =
                    Reference { resource: resource.clone(), namespace: Some(namespace.into()), name, uid: None };
                blockers.push(blocker(&target, &object.metadata));
            }
        }
    }
    blockers
}
