//! `cleanup`: the deletion of the resource finishes, and what remains matches the policy.

use std::collections::HashMap;

use super::{Assessment, Check, Finding, Scope, Symptom, list};
use crate::case::{Action, Script};
use crate::history::{Deleted, Entry, Event, Object, State, Tracked};
use crate::profile::VolumesOnDelete;

/// An operator whose cache lags may make an object again once or twice before it learns of the deletion.
const MAX_CREATIONS: usize = 3;
/// One that has learnt of it may need an object once more, to finalize.
const MAX_KNOWING_CREATIONS: usize = 1;

#[derive(Default)]
pub struct Cleanup {
    /// By kind and name, the entries at which objects were made for a resource that was being deleted.
    creations: HashMap<String, Vec<usize>>,
}

/// Whether the object was made for the deleted resource. Claims aside, since they have a policy.
fn belongs(state: &State, deleted: &Deleted, object: &Tracked) -> bool {
    let name = &state.script.resource.name;
    // What tells nothing of the resource may be shared by all in the namespace, such as a ServiceAccount for their pods.
    let bears_name = object.name.contains(name)
        || object.json().contains(&format!(":\"{name}\""))
        || object.json().contains(&deleted.uid);
    let unowned = object.owner.is_none() && object.born > deleted.born && bears_name && state.is_managed(object);
    let is_exempt = object.is_claim() || object.is_event() || state.is_resource(object);
    !is_exempt && (object.group.is_some() || state.descends(object, &deleted.uid) || unowned)
}

/// Whether the operator had reported the deletion's own generation before it made `object`.
fn knew_of_deletion(state: &State, deleted: &Deleted, object: &Object) -> bool {
    let resource = state.live(&deleted.uid).filter(|it| it.terminating && it.revision < object.revision);
    resource.filter(|_| state.cluster.one_etcd).map(|it| it.value()).is_some_and(|it| {
        it["status"]["observedGeneration"].as_u64().is_some_and(|seen| it["metadata"]["generation"] == seen)
    })
}

/// What the deletion of the resource has yet to remove.
fn leftovers(state: &State) -> Option<Finding> {
    let deleted = state.wanted.deleted.as_ref()?;
    if let Some(resource) = state.live(&deleted.uid) {
        let message = format!("{} is still there, with the finalizers {}", resource.now, list(&resource.finalizers));
        return Some(
            Finding::new(message, [deleted.entry, resource.entry]).with(Symptom::Remains(resource.uid.clone())),
        );
    }
    let deletes = state.script.promises.volumes_on_delete == Some(VolumesOnDelete::Delete);
    let must_go = |claim: &Tracked| {
        deleted.claims.contains(&claim.uid) && (deletes || claim.terminating || state.descends(claim, &deleted.uid))
    };
    let left: Vec<_> = state.objects().filter(|object| must_go(object) || belongs(state, deleted, object)).collect();
    let message = format!("the resource is gone, but these remain: {}", list(left.iter().map(|it| &it.now)));
    let symptom = Symptom::Remains(left.first()?.uid.clone());
    Some(Finding::new(message, left.iter().take(3).map(|it| it.entry).chain([deleted.entry])).with(symptom))
}

impl Check for Cleanup {
    fn scope(&self, script: &Script) -> Result<Scope, &'static str> {
        let deletes = script.actions().any(|action| matches!(action, Action::DeleteResource { .. }));
        deletes.then_some(Scope::EveryChange).ok_or("the case never deletes the resource")
    }

    fn observe(&mut self, state: &State, entry: &Entry) -> Option<Finding> {
        let Some(deleted) = &state.wanted.deleted else {
            self.creations.clear();
            return None;
        };
        if let Some(claim) = state.leaving(&entry.event).filter(|claim| deleted.claims.contains(&claim.uid)) {
            let message = format!("{} was deleted with the resource, though volumes are to be retained", claim.now);
            return (state.script.promises.volumes_on_delete == Some(VolumesOnDelete::Retain))
                .then(|| Finding::new(message, [deleted.entry]).with(Symptom::Deleted(claim.uid.clone())));
        }
        let Event::Changed(object) = &entry.event else { return None };
        let owned = object.owner.as_ref().is_some_and(|owner| owner.uid == deleted.uid);
        let creations = self.creations.entry(object.to_string()).or_default();
        creations.push((owned && state.observed.previous.is_none()).then_some(state.entry())?);
        let count = creations.len();
        let allowed = if knew_of_deletion(state, deleted, object) { MAX_KNOWING_CREATIONS } else { MAX_CREATIONS };
        let message = format!("the operator made {object} {count} times over, while the resource was being deleted");
        (count > allowed).then(|| Finding::new(message, creations.iter().copied().chain([deleted.entry])))
    }

    fn assess(&self, state: &State) -> Assessment {
        Assessment::of(leftovers(state))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use crate::history::Object;
    use serde_json::json;

    use crate::case::Action;
    use crate::checks::story::Story;

    fn deleting(policy: &str) -> Story {
        let mut story = Story::settled(1, &format!("promises: {{volumesOnDelete: {policy}}}"));
        story.step(Action::DeleteResource { foreground: false }, &["demo"]);
        story
    }

    fn deleted(policy: &str) -> Story {
        let mut story = deleting(policy);
        story.remove("demo").remove("db").remove("db-0");
        story
    }

    #[test]
    fn claims_follow_the_policy() {
        deleted("retain").settle().assert_passes();
        deleted("retain").remove("data-db-0").assert_breaks("cleanup", "though volumes are to be retained");
        deleted("delete").remove("data-db-0").settle().assert_passes();
        deleted("delete").stall().assert_breaks("cleanup", "these remain: claim data-db-0");
    }

    #[test]
    fn a_finalizer_must_let_go() {
        let held = json!({"metadata": {"finalizers": ["example.org/last"]}});
        deleting("retain").edit("demo", held).terminate("demo").stall().assert_breaks("cleanup", "example.org/last");
    }

    #[test]
    fn a_service_of_its_name_must_go_and_another_may_stay() {
        let service = json!({"apiVersion": "v1", "kind": "Service"});
        deleted("retain").edit("metrics", service.clone()).settle().assert_passes();
        deleted("retain").edit("demo-client", service).stall().assert_breaks("cleanup", "Service demo-client");
    }

    #[test]
    fn making_objects_again_and_again_is_a_loop() {
        let mut story = deleting("retain");
        story.terminate("demo");
        (0..3).for_each(|_| _ = story.remove("db").set("db", 1));
        story.assert_unbroken();
        story
            .remove("db")
            .set("db", 1)
            .assert_breaks("cleanup", "4 times over")
            .assert_cites(&["delete", "db", "db", "db", "db"]);
    }

    #[test]
    fn twice_is_enough_once_the_operator_has_reported_the_deletion() {
        let mut story = deleting("retain");
        story
            .terminate("demo")
            .edit("demo", json!({"metadata": {"generation": 2}, "status": {"observedGeneration": 2}}));
        story.remove("db").set("db", 1).assert_unbroken();
        story.remove("db").set("db", 1).assert_breaks("cleanup", "2 times over");
    }

    #[test]
    fn what_it_owned_and_what_has_its_labels_must_go() {
        let mut story = deleting("retain");
        story.edit("key", json!({"apiVersion": "v1", "kind": "Secret", "metadata": story.owner("demo")}));
        story.edit("db-0", json!({"metadata": {"ownerReferences": null}})).remove("demo").remove("db").stall();
        story.assert_breaks("cleanup", "these remain: pod db-0, Secret key");
    }

    #[test]
    fn a_lock_and_what_is_older_or_another_s_or_the_case_s_may_stay() {
        let service = json!({"apiVersion": "v1", "kind": "Service"});
        let lock = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {Object::LEADER_RECORD: "me"}});
        deleted("retain").edit("demo-lock", lock).settle().assert_passes();
        let mut foreign = service.clone();
        foreign["metadata"] = json!({"ownerReferences": [{"kind": "Mesh", "uid": "mesh"}]});
        deleted("retain").edit("demo-mesh", foreign).settle().assert_passes();
        let mut older = deleted("retain");
        let last = older.edit("demo-old", service.clone()).len() - 1;
        older.history.entries.swap(0, last);
        older.settle().assert_passes();
        let listing = |kind, name| {
            let mut story = deleted("retain");
            let objects = vec![json!({"kind": kind, "metadata": {"name": name}})];
            Arc::make_mut(&mut story.history.script).steps[0].action = Action::Create { objects };
            story.edit("demo-client", service.clone()).clone()
        };
        listing("Service", "demo-client").settle().assert_passes();
        listing("ConfigMap", "demo-client").stall().assert_breaks("cleanup", "Service demo-client");
        listing("Service", "other").stall().assert_breaks("cleanup", "Service demo-client");
    }

    #[test]
    fn a_claim_that_is_on_its_way_out_is_waited_for_if_it_was_a_member_s() {
        let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim"});
        deleted("delete").remove("data-db-0").edit("other", claim).settle().assert_passes();
        deleted("null").terminate("data-db-0").stall().assert_breaks("cleanup", "claim data-db-0");
        let mut owned = deleting("null");
        owned.edit("data-db-0", json!({"metadata": owned.owner("demo")})).remove("demo").remove("db").remove("db-0");
        owned.stall().assert_breaks("cleanup", "claim data-db-0");
    }

    #[test]
    fn changing_an_object_again_and_again_is_no_rebirth() {
        let mut story = deleting("retain");
        (0..5).for_each(|_| _ = story.set("db", 1).remove("db-0").pod("db-0"));
        story.assert_unbroken();
    }

    #[test]
    fn an_unowned_object_of_any_kind_must_go_unless_it_is_left_to_the_user() {
        for kind in ["Secret", "PodDisruptionBudget", "Role", "ClusterRoleBinding"] {
            let object = json!({"apiVersion": "v1", "kind": kind});
            deleted("retain")
                .edit("demo-x", object.clone())
                .stall()
                .assert_breaks("cleanup", &format!("{kind} demo-x"));
            deleted(&format!("retain, unmanaged: ^{kind}/demo-x")).edit("demo-x", object).settle().assert_passes();
        }
        let labelled = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"labels": {"instance": "demo"}}});
        deleted("retain").edit("password", labelled).stall().assert_breaks("cleanup", "Secret password");
    }

    #[test]
    fn what_was_there_before_the_resource_may_stay_though_its_kind_was_learnt_later() {
        let mut story = deleted("retain");
        let role = json!({"kind": "Role", "metadata": {"name": "demo-operator", "uid": "r", "resourceVersion": "1"}});
        story.add(crate::history::Event::Changed(Arc::new(Object::new(role)))).settle().assert_passes();
    }

    #[test]
    fn the_endpoints_of_a_service_that_may_stay_may_stay() {
        let mut story = deleted("retain, unmanaged: ^Service/");
        story.edit("door", json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": "demo-client"}}));
        story.clone().stall().assert_breaks("cleanup", "Endpoints demo-client");
        story.edit("demo-client", json!({"apiVersion": "v1", "kind": "Service"})).settle().assert_passes();
    }
}
