//! Which fields are numbers of pods, going by their names.

use serde_json::Value;

use super::draft::{Annotated, Basis, Group};
use super::fields::{self, Field, is_position, mentions, words};
use crate::profile::{self, Role};

/// Words for that which is counted.
const MEMBERS: &str = "replica instance member node server broker worker pod leader master primary primaries follower \
    slave secondary secondaries standby replicant reader";
/// Words that say only that something is counted.
const AMOUNTS: &str = "size count num number of cluster group pool desired total";
const NOT_A_SIZE: &str = "min max minimum maximum port per factor timeout second id index sync ready history limit";
/// Mappings whose `size` or `count` is not one of pods.
const ELSEWHERE: &str = "storage volume persistence disk cache buffer log backup config configuration resource \
    autoscaler autoscaling hpa probe budget pdb connection";
const LEADERS: &str = "leader master primary primaries writer";
const FOLLOWERS: &str = "follower slave secondary secondaries standby replicant reader read";
/// The CRD's limit on an integer's width is no limit on a group.
const LARGEST_MAX: u32 = 99;

/// The groups that the objects seem to have. Those that the sample does not use are left out of the profile.
pub fn groups(objects: &[Value], versions: &[Option<&Value>]) -> Vec<Group> {
    let mut groups = Vec::new();
    for (index, (object, version)) in objects.iter().zip(versions).enumerate() {
        let Some(version) = version else { continue };
        let scale = version["subresources"]["scale"]["specReplicasPath"].as_str().and_then(|path| path.get(1..));
        let fields = fields::of(version, object);
        let sizes = fields.iter().filter(|field| scale == Some(&field.dotted()) || is_size(field));
        groups.extend(sizes.filter_map(|field| group(field, index, object)));
    }
    if groups.iter().all(|group| group.left_out.is_some()) {
        groups.iter_mut().take(1).for_each(|group| group.left_out = None);
    }
    // Alone, a group that is called `masters` is one of peers.
    if groups.iter().all(|group| group.role != Some(Role::Follower)) {
        groups.iter_mut().for_each(|group| group.role = None);
    }
    for index in 0..groups.len() {
        let (earlier, [group, ..]) = groups.split_at_mut(index) else { continue };
        let own_role = group.role.is_some_and(|role| role.to_string() == group.name);
        if earlier.iter().any(|other| other.name == group.name)
            || (profile::Group::WORDS.contains(&group.name.as_str()) && !own_role)
        {
            group.name = format!("{}-{}", group.name, index + 1);
        }
    }
    groups
}

fn is_size(field: &Field<'_>) -> bool {
    let own = words(field.key());
    let declared = ["integer", "number"].iter().any(|kind| field.schema["type"] == *kind);
    let integer = declared || (field.schema.is_null() && field.effective().is_u64());
    let counts = mentions(&own[own.len().saturating_sub(1)..], MEMBERS)
        || own.iter().all(|word| [MEMBERS, AMOUNTS].iter().any(|list| mentions(std::slice::from_ref(word), list)));
    integer
        && counts
        && field.absent_parents <= 2
        && !mentions(&own, NOT_A_SIZE)
        && (field.key() == "replicas" || !mentions(&field.context(), ELSEWHERE))
}

fn group(field: &Field<'_>, holder: usize, object: &Value) -> Option<Group> {
    let number = |value: &Value| value.as_f64().map(|number| number as u32);
    let name = name(field, holder, object);
    let named = [field.context(), words(field.key()), words(&name)].concat();
    let role = [(FOLLOWERS, Role::Follower), (LEADERS, Role::Leader)];
    let role = role.into_iter().find_map(|(list, role)| mentions(&named, list).then_some(role));
    let allowed: Vec<_> = field.schema["enum"].as_array().into_iter().flatten().filter_map(number).collect();
    let rules = format!("{} {}", field.schema["description"], field.schema["x-kubernetes-validations"]);
    let odd = mentions(&words(&rules), "odd")
        || rules.replace(' ', "").contains("%2")
        || (allowed.len() > 1 && allowed.iter().all(|size| size % 2 == 1));
    // The sample's size is the only one that is known to work.
    let min = number(field.effective()).or(number(&field.schema["minimum"]).map(|min| min.max(1))).unwrap_or(1);
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    Some(Group {
        size: field.dotted().try_into().ok()?,
        resource: (holder > 0).then(|| format!("{}/{}", text(&object["kind"]), text(&object["metadata"]["name"]))),
        max: allowed.iter().copied().max().or(number(&field.schema["maximum"])).filter(|max| *max <= LARGEST_MAX),
        step: if odd { 2 } else { 1 },
        pods: Annotated::new("app=${{ name }}".into(), Basis::todo("`pods` must select this group's pods")),
        left_out: field.value.is_none().then(|| "the sample does not set it".to_owned()),
        holder,
        name,
        role,
        min,
    })
}

/// The list item's own name, or else the key that says most.
fn name(field: &Field<'_>, holder: usize, object: &Value) -> String {
    let parents = &field.path[1..field.path.len() - 1];
    let given = match parents.iter().rposition(|key| is_position(key)) {
        Some(at) => object.pointer(&format!("/spec/{}/name", parents[..=at].join("/"))),
        None => object.pointer("/metadata/name").filter(|_| holder > 0 && parents.is_empty()),
    };
    let mut all = given.and_then(Value::as_str).map_or_else(|| field.context(), words);
    all.retain(|word| !["spec", "template"].contains(&word.as_str()));
    if all.is_empty() {
        all = words(field.key());
        all.retain(|word| !mentions(std::slice::from_ref(word), AMOUNTS) && word != "replicas");
    }
    if all.is_empty() { "members".into() } else { all.join("-") }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn found(properties: Value, spec: Value) -> Vec<String> {
        let version = fields::with_properties(properties);
        let groups = groups(&[json!({"spec": spec})], &[Some(&version)]);
        let show = |it: &Group| {
            let role = it.role.map(|role| format!(" {role}")).unwrap_or_default();
            let out = if it.left_out.is_some() { " out" } else { "" };
            format!("{} {} {}+{}{role}{out}", it.name, it.size, it.min, it.step)
        };
        groups.iter().map(show).collect()
    }

    #[test]
    fn sizes_are_found_in_lists_and_other_numbers_are_not() {
        let spec = json!({
            "zones": [{"name": "east", "numInstances": 2}, {"numInstances": 1}],
            "replicationFactor": 3, "maxReplicas": 9, "nodePort": 30000, "storage": {"size": 10}, "batchSize": 5,
        });
        assert_eq!(
            found(json!({}), spec),
            ["east spec.zones[0].numInstances 2+1", "zones-1 spec.zones[1].numInstances 1+1"]
        );
    }

    #[test]
    fn roles_need_a_follower_and_odd_sizes_a_hint() {
        assert_eq!(found(json!({}), json!({"masters": 3})), ["masters spec.masters 3+1"]);
        assert_eq!(
            found(json!({}), json!({"leader": {"replicas": 3}, "readReplicas": 0})),
            ["leader spec.leader.replicas 3+1 leader", "read spec.readReplicas 0+1 follower"]
        );
        let odd = json!({"size": {"type": "integer", "description": "Must be odd."}});
        assert_eq!(found(odd, json!({"size": 3})), ["members spec.size 3+2"]);
    }

    #[test]
    fn a_size_that_the_sample_lacks_is_used_only_if_there_is_no_other() {
        let schema = json!({
            "replicas": {"type": "integer", "default": 3},
            "proxy": {"properties": {"replicas": {"type": "number"}}},
        });
        assert_eq!(found(schema, json!({})), ["members spec.replicas 3+1", "proxy spec.proxy.replicas 1+1 out"]);
    }
}
