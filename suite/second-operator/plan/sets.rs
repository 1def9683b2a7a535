//! Members of StatefulSets: of one for all, or of one each. They are numbered from 0.

use kube::ResourceExt;
use serde_json::json;

use super::child::Child;
use super::members::{Member, VOLUME};
use super::{Object, Observed, Write};
use crate::object::{ENSEMBLE, Kind, MEMBER, image, is_observed, is_serving, is_terminating, number, owner};
use crate::settings::{Defect, Mode};

/// The annotation in which `recreates-on-restart` notes the run that made a StatefulSet.
const BOOT_ID: &str = "second.shakedown.test/boot-id";

/// The writes, and whether the members are settled.
pub fn plan(observed: &Observed, size: usize) -> (Vec<Write>, bool) {
    let spec = &observed.ensemble.spec;
    let one_each = observed.settings.mode == Mode::SetPerMember;
    let part = |kind: Kind, member: usize| observed.all(kind).find(|object| number(object) == Some(member));
    let surplus = |kind: Kind| observed.all(kind).filter(move |object| number(object) >= Some(size));
    let loses_claim = |member: usize| part(Kind::Claim, member).is_some_and(|claim| is_terminating(claim));
    let set_of = |member: usize| observed.set(one_each.then_some(member));

    // The claim goes first, and Kubernetes keeps it while the pod lasts. So a member that returns never gets it back.
    let mut writes: Vec<_> = surplus(Kind::Claim).filter_map(|claim| Write::delete(Kind::Claim, claim)).collect();
    if one_each {
        let sets = surplus(Kind::StatefulSet).filter(|set| !observed.is_foreign(set));
        writes.extend(sets.filter_map(|set| Write::delete(Kind::StatefulSet, set)));
        let orphans = surplus(Kind::Pod).filter(|pod| owner(pod).is_none());
        writes.extend(orphans.filter_map(|pod| Write::delete(Kind::Pod, pod)));
    }
    let holding = (0..size).filter(|&member| loses_claim(member)).filter_map(|member| part(Kind::Pod, member));
    let holding = holding.filter(|pod| pod.data["spec"]["nodeName"].is_string());
    writes.extend(holding.filter_map(|pod| Write::delete(Kind::Pod, pod)));
    writes.extend((0..size).filter_map(|member| observed.grow(part(Kind::Claim, member)?)));

    let member = |member: usize| {
        let (pod, set) = (part(Kind::Pod, member), set_of(member));
        let restarts = |pod: &Object| one_each && set.is_some_and(|set| image(set) != image(pod));
        Member {
            outdated: (if one_each { set } else { pod }).is_some_and(|object| image(object) != spec.image),
            up: pod.is_some_and(|pod| is_serving(pod) && !restarts(pod)) && !loses_claim(member),
        }
    };
    let members: Vec<_> = (0..size).map(member).collect();
    let is_current = |member: usize| {
        set_of(member).is_some_and(|set| is_observed(set) && !observed.is_foreign(set) && !observed.must_recreate(set))
    };
    let is_held = |member: usize| {
        part(Kind::Pod, member).zip(set_of(member)).is_some_and(|(pod, set)| owner(pod) == set.metadata.uid.as_deref())
    };
    let under_way = surplus(Kind::Pod).next().is_some() || !(0..size).all(|it| is_current(it) && is_held(it));
    let next = observed.next_to_update(&members, under_way);

    if one_each {
        for member in (0..size).filter(|&member| set_of(member).is_some() || !loses_claim(member)) {
            // A StatefulSet that comes back takes its pod as it is, and then waits for its turn.
            let present = set_of(member).or(part(Kind::Pod, member)).filter(|_| !next.contains(&member));
            let wanted = present.map_or(spec.image.as_str(), |object| image(object));
            writes.extend(observed.ensure_set(Some(member), usize::from(!spec.stopped), wanted));
        }
    } else {
        let present = observed.set(None).and_then(|set| set.data["spec"]["replicas"].as_u64()).unwrap_or(0) as usize;
        let waits = (present..size).find(|&member| loses_claim(member) && part(Kind::Pod, member).is_none());
        let replicas = if spec.stopped { 0 } else { waits.filter(|_| present > 0).unwrap_or(size) };
        writes.extend(observed.ensure_set(None, replicas, &spec.image));
        // Until its controller has seen the new template, a pod would come back on the old one.
        if !spec.stopped && is_current(0) && observed.set(None).is_some_and(|set| image(set) == spec.image) {
            writes.extend(next.into_iter().filter_map(|member| observed.update(part(Kind::Pod, member)?)));
        }
    }
    let settled = match spec.stopped {
        true => observed.all(Kind::Pod).next().is_none(),
        false => {
            !under_way
                && members.iter().all(|member| member.up && !member.outdated)
                && (0..size).all(|member| part(Kind::Claim, member).is_some_and(|claim| observed.has_grown(claim)))
        }
    };
    (writes, settled)
}

impl Observed<'_> {
    fn set_name(&self, member: Option<usize>) -> String {
        let name = self.ensemble.name_any();
        member.map_or_else(|| name.clone(), |member| format!("{name}-{member}"))
    }

    /// The StatefulSet of this member, or that of all.
    fn set(&self, member: Option<usize>) -> Option<&Object> {
        let set = self.named(Kind::StatefulSet, &self.set_name(member));
        set.filter(|set| self.settings.defect != Defect::IgnoresUnowned || owner(set).is_some())
    }

    /// The template of claims cannot be edited.
    fn must_recreate(&self, set: &Object) -> bool {
        let inherited = set.annotations().get(BOOT_ID).is_some_and(|id| *id != self.settings.boot_id);
        self.is_undersized(&set.data["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"])
            || (self.settings.defect == Defect::RecreatesOnRestart && inherited)
    }

    fn ensure_set(&self, member: Option<usize>, replicas: usize, image: &str) -> Option<Write> {
        let existing = self.set(member);
        if let Some(set) = existing.filter(|set| self.must_recreate(set) && !self.is_foreign(set)) {
            return (!is_terminating(set)).then(|| Write::Orphan(set.clone()));
        }
        let mut labels = json!({ENSEMBLE: self.ensemble.name_any()});
        let mut initial = json!({"spec": {
            "serviceName": self.ensemble.name_any(),
            "volumeClaimTemplates": [{"metadata": {"name": VOLUME}, "spec": self.claim_spec()}],
        }});
        match member {
            Some(member) => labels[MEMBER] = member.to_string().into(),
            None => {
                initial["spec"]["updateStrategy"] = json!({"type": "OnDelete"});
                initial["spec"]["podManagementPolicy"] = "Parallel".into();
            }
        }
        initial["spec"]["selector"] = json!({"matchLabels": labels});
        match self.settings.defect {
            Defect::RecreatesOnRestart => {
                initial["metadata"] = json!({"annotations": {BOOT_ID: self.settings.boot_id}})
            }
            Defect::StopDeletesClaims => {
                initial["spec"]["persistentVolumeClaimRetentionPolicy"] = json!({"whenScaled": "Delete"});
            }
            _ => {}
        }
        let template = json!({"metadata": {"labels": labels}, "spec": self.pod_spec(image)});
        let kept = json!({"spec": {"replicas": replicas, "template": template}});
        self.ensure(Child { kind: Kind::StatefulSet, name: self.set_name(member), initial, kept }, existing)
    }
}
