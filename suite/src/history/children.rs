//! The resource's children of any kind, other than its pods, claims and workloads.

use serde_json::Value;

use super::{Detail, Object, State, Tracked};
use crate::case::Action;

/// A Secret that a step deleted, and that has not come back with the same values.
#[derive(Clone, Debug)]
pub struct LostSecret {
    pub name: String,
    pub(super) uid: String,
    pub(super) data: Value,
    /// It has come back with other values.
    pub regenerated: bool,
}

impl State {
    /// The objects that the resource owns and that the operator must keep as they are wanted.
    pub fn children(&self) -> impl Iterator<Item = &Tracked> {
        let resource = self.resource();
        self.objects().filter(move |object| {
            matches!(object.detail, Detail::Other)
                && resource.is_some_and(|resource| self.descends(object, &resource.uid))
                && !object.is_record()
                && self.is_managed(object)
        })
    }

    /// Those of them that are Services with a selector.
    pub fn services(&self) -> impl Iterator<Item = &Tracked> {
        self.children().filter(|it| it.selector().is_some())
    }

    /// Whether an object that was made for the resource is the operator's to keep up, as far as can be known.
    pub fn is_managed(&self, object: &Tracked) -> bool {
        !self.is_unmanaged(&object.now) && self.is_child(object)
    }

    /// Whether the profile says that the operator does not look after the object once it has made it.
    pub(super) fn is_unmanaged(&self, object: &super::Object) -> bool {
        let pattern = self.script.promises.unmanaged.as_ref();
        pattern.is_some_and(|it| it.is_match(&format!("{}/{}", object.kind, object.name)))
    }

    /// Whether the object came with the resource, and is no one else's.
    pub fn is_child(&self, object: &Tracked) -> bool {
        let applied =
            self.script.actions().filter_map(|it| if let Action::Apply { object } = it { Some(object) } else { None });
        let listed = self
            .script
            .created()
            .iter()
            .chain(applied)
            .any(|it| it["kind"] == object.kind && it["metadata"]["name"] == object.name);
        let is_foreign = self.is_another_controllers(object) || self.belongs_to_neighbour(object);
        object.born > self.created_entry && !is_foreign && !listed && !object.is_lock()
    }

    /// Kubernetes keeps the Endpoints of a Service, and a network plugin may keep an object for each pod.
    fn is_another_controllers(&self, object: &Object) -> bool {
        let is_its_service = |it: &Tracked| it.kind == "Service" && it.name == object.name;
        let mirrors = object.kind == "Endpoints" && object.owner.is_none() && self.objects().any(is_its_service);
        mirrors || (object.owned_by("Pod") && !object.is_claim())
    }

    /// Whether the object is named after a neighbour that shares the namespace.
    pub fn belongs_to_neighbour(&self, object: &Object) -> bool {
        let is_namesake = |it: &Value| it["metadata"]["name"].as_str().is_some_and(|name| object.name.contains(name));
        self.script.actions().any(|action| match action {
            Action::CreateNeighbour { objects, apart: false } => objects.first().is_some_and(is_namesake),
            _ => false,
        })
    }

    /// Whether pods, claims or workloads would go with this object.
    pub fn owns_members(&self, object: &Object) -> bool {
        self.objects().any(|it| (it.group.is_some() || it.is_claim()) && self.descends(it, &object.uid))
    }

    /// Whether it is a member's ServiceAccount. To delete that revokes the pod's token, which no operator can renew.
    pub fn is_members_account(&self, object: &Object) -> bool {
        let uses = |pod: &Tracked| pod.value()["spec"]["serviceAccountName"] == object.name;
        object.kind == "ServiceAccount" && self.member_pods().any(uses)
    }

    /// Takes note of the Secrets among the objects that a step is about to delete.
    pub(super) fn lose_secrets(&mut self, uids: &[String]) {
        let secrets = uids.iter().filter_map(|uid| self.known(uid)).filter(|it| it.is_secret());
        let lost = |it: &Tracked| LostSecret {
            name: it.name.clone(),
            uid: it.uid.clone(),
            data: it.value()["data"].take(),
            regenerated: false,
        };
        let lost: Vec<_> = secrets.map(lost).collect();
        self.observed.lost_secrets.extend(lost);
    }

    pub(super) fn observe_secret(&mut self, secret: &Object) {
        self.observed.lost_secrets.retain_mut(|lost| {
            let succeeds = lost.name == secret.name && lost.uid != secret.uid;
            lost.regenerated |= succeeds;
            !succeeds || lost.data != secret.value()["data"]
        });
    }
}
