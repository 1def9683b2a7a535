//! Members with no workload. A member is a claim, and has a pod of the same name.

use kube::ResourceExt;
use serde_json::json;

use super::child::Child;
use super::members::{Member, VOLUME};
use super::{Object, Observed, Write};
use crate::object::{Kind, image, is_serving, is_terminating, number};

/// The writes, and whether the members are settled. New members raise `last_serial`.
pub fn plan(observed: &Observed, size: usize, last_serial: &mut usize) -> (Vec<Write>, bool) {
    let spec = &observed.ensemble.spec;
    let ours = |kind: Kind| observed.all(kind).filter(|object| !observed.is_foreign(object));
    let mut claims: Vec<&Object> = ours(Kind::Claim).filter(|claim| !is_terminating(claim)).collect();
    claims.sort_by_key(|claim| number(claim));

    // The claim goes first, and Kubernetes keeps it while the pod lasts. So a removal that was begun is always finished.
    let surplus = claims.split_off(size.min(claims.len()));
    let mut writes: Vec<_> = surplus.iter().filter_map(|claim| Write::delete(Kind::Claim, claim)).collect();
    let mut names: Vec<String> = claims.iter().map(|claim| claim.name_any()).collect();
    let has_ended = |pod: &Object| ["Failed", "Succeeded"].iter().any(|phase| pod.data["status"]["phase"] == *phase);
    let leavers: Vec<_> =
        ours(Kind::Pod).filter(|pod| spec.stopped || has_ended(pod) || !names.contains(&pod.name_any())).collect();
    writes.extend(leavers.iter().filter_map(|pod| Write::delete(Kind::Pod, pod)));

    while names.len() < size && !spec.stopped {
        let taken = observed.all(Kind::Claim).chain(observed.all(Kind::Pod)).filter_map(|object| number(object));
        *last_serial = taken.fold(*last_serial, usize::max) + 1;
        names.push(format!("{}-{last_serial}", observed.ensemble.name_any()));
    }
    let ensure = |kind: Kind, name: &String, spec| {
        let child = Child { kind, name: name.clone(), initial: json!({"spec": spec}), kept: json!({}) };
        observed.ensure(child, observed.named(kind, name))
    };
    for name in &names {
        writes.extend(ensure(Kind::Claim, name, observed.claim_spec()));
        if !spec.stopped {
            let mut pod = observed.pod_spec(&spec.image);
            pod["volumes"] = json!([{"name": VOLUME, "persistentVolumeClaim": {"claimName": name}}]);
            writes.extend(ensure(Kind::Pod, name, pod));
        }
    }
    writes.extend(claims.iter().filter_map(|claim| observed.grow(claim)));
    if spec.stopped {
        return (writes, leavers.is_empty());
    }

    let pods: Vec<_> = names.iter().map(|name| ours(Kind::Pod).find(|pod| pod.name_any() == *name)).collect();
    let member = |pod: &Option<&Object>| Member {
        outdated: pod.is_some_and(|pod| image(pod) != spec.image),
        up: pod.is_some_and(|pod| is_serving(pod)),
    };
    let members: Vec<_> = pods.iter().map(member).collect();
    let next = observed.next_to_update(&members, !leavers.is_empty());
    writes.extend(next.into_iter().filter_map(|index| observed.update(pods[index]?)));
    let settled = leavers.is_empty()
        && members.iter().all(|member| member.up && !member.outdated)
        && claims.iter().all(|claim| observed.has_grown(claim));
    (writes, settled)
}
