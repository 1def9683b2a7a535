//! Keeping an operator with `scope: namespace` to that namespace, whatever it has been told to watch.
//!
//! Each ClusterRoleBinding becomes a RoleBinding. Only the rules for cluster-scoped kinds stay cluster-wide.

mod denials;
mod rule;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use futures::future::{join_all, try_join_all};
use indexmap::IndexSet;
use k8s_openapi::api::rbac::v1::ClusterRole;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use kube::{Api, Client};
use serde_json::{Value, json};

use super::object::{is_admission, items, kind, name};
use super::{Error, identity};
use crate::cluster::{self, Cluster};

pub use denials::{Denials, Withheld};
use rule::{Rule, Served};

/// `objects` with no right in another namespace, and what that takes from the operator. They are `shared` if
/// they go to a cluster that others use.
pub async fn restrict(client: &Client, objects: Vec<Value>, shared: bool) -> Result<(Vec<Value>, Withheld), Error> {
    let (bindings, mut others): (Vec<_>, Vec<_>) = objects.into_iter().partition(|it| kind(it) == "ClusterRoleBinding");
    if shared {
        others.iter_mut().filter(|object| is_admission(object)).for_each(spare_cluster_scoped_objects);
    }
    let asked = try_join_all(bindings.iter().map(|binding| rules_of(client, binding, &others))).await?;
    let served = served(client, &asked.concat()).await?;
    let mut withheld = Withheld::default();
    for (binding, asked) in bindings.iter().zip(asked) {
        let granted = rule::cluster_scoped(&asked, &served, shared);
        others.extend(split(binding, &granted));
        withheld.asked.extend(asked);
        withheld.granted.extend(granted);
    }
    Ok((others, withheld))
}

/// A RoleBinding in place of `binding`, and a role and a binding for what is `granted` cluster-wide.
fn split(binding: &Value, granted: &[Rule]) -> Vec<Value> {
    let variant = |kind: &str, suffix: &str| {
        let mut variant = binding.clone();
        // A ClusterRoleBinding may name a namespace, to no effect. A RoleBinding would go there.
        let metadata = json!({"name": format!("{}-{suffix}", name(binding)), "namespace": null});
        json_patch::merge(&mut variant, &json!({"kind": kind, "metadata": metadata}));
        variant
    };
    let (narrow, mut wide) = (variant("RoleBinding", "namespaced"), variant("ClusterRoleBinding", "cluster-scoped"));
    if granted.is_empty() {
        return vec![narrow];
    }
    let metadata = json!({"name": name(&wide)});
    json_patch::merge(&mut wide, &json!({"roleRef": metadata}));
    let role =
        json!({"apiVersion": binding["apiVersion"], "kind": "ClusterRole", "metadata": metadata, "rules": granted});
    vec![narrow, role, wide]
}

/// A webhook's `namespaceSelector` does not keep it from objects that have no namespace.
fn spare_cluster_scoped_objects(configuration: &mut Value) {
    for webhook in items(configuration, "/webhooks") {
        if let Some(Value::Array(rules)) = webhook.get_mut("rules") {
            rules.retain(|rule| rule["scope"] != "Cluster");
        }
        items(webhook, "/rules").for_each(|rule| rule["scope"] = "Namespaced".into());
    }
}

/// The rules of the ClusterRole that `binding` names, which is among `objects` or else in the cluster.
async fn rules_of(client: &Client, binding: &Value, objects: &[Value]) -> Result<Vec<Rule>, cluster::Error> {
    let (api, bound) =
        (Api::<ClusterRole>::all(client.clone()), binding["roleRef"]["name"].as_str().unwrap_or_default());
    let listed = objects.iter().filter(|object| kind(object) == "ClusterRole");
    let role = match listed.clone().find(|role| name(role) == bound) {
        Some(role) => role.clone(),
        None if bound.is_empty() => Value::Null,
        None => json!(api.get_opt(bound).await.map_err(cluster::Error::api(format!("read the ClusterRole {bound}")))?),
    };
    let mut rules = Rule::all(&role);
    let selectors: Vec<LabelSelector> =
        serde_json::from_value(role["aggregationRule"]["clusterRoleSelectors"].clone()).unwrap_or_default();
    for selector in selectors.into_iter().filter_map(|selector| Selector::try_from(selector).ok()) {
        let live = api.list(&kube::api::ListParams::default().labels_from(&selector)).await;
        rules.extend(
            live.map_err(cluster::Error::api("list ClusterRoles"))?.iter().flat_map(|it| Rule::all(&json!(it))),
        );
        let selected = |role: &&Value| {
            selector.matches(&serde_json::from_value(role["metadata"]["labels"].clone()).unwrap_or_default())
        };
        rules.extend(listed.clone().filter(selected).flat_map(Rule::all));
    }
    Ok(rules)
}

/// The resources of the groups that `rules` name. A group that does not answer has none, and so gives no right.
async fn served(client: &Client, rules: &[Rule]) -> Result<Vec<Served>, cluster::Error> {
    if rules.is_empty() {
        return Ok(Vec::new());
    }
    let failed = || cluster::Error::api("list the kinds that the cluster serves");
    let (core, groups) =
        tokio::try_join!(client.list_core_api_resources("v1"), client.list_api_groups()).map_err(failed())?;
    let named = groups.groups.iter().filter(|group| rules.iter().any(|rule| rule.names_group(&group.name)));
    let versions = named.flat_map(|group| &group.versions);
    let lists = join_all(versions.map(|version| client.list_api_group_resources(&version.group_version))).await;
    let mut served = BTreeSet::new();
    for list in lists.into_iter().flatten().chain([core]) {
        let group = list.group_version.split_once('/').unwrap_or_default().0;
        let resources = list.resources.into_iter();
        served.extend(resources.map(|it| Served {
            group: group.to_owned(),
            resource: it.name,
            namespaced: it.namespaced,
        }));
    }
    Ok(served.into_iter().collect())
}

/// The plural and the group of each kind that `crds` define, and of those of `objects` that the cluster serves.
pub async fn kinds(cluster: &Cluster, crds: &[Value], objects: &[Value]) -> Result<Vec<(String, String)>, Error> {
    let defined = crds.iter().filter_map(|crd| name(crd).split_once('.'));
    let mut kinds: Vec<_> = defined.map(|(plural, group)| (plural.to_owned(), group.to_owned())).collect();
    for object in objects {
        let found = cluster.objects.discover(object["apiVersion"].as_str().unwrap_or_default(), kind(object)).await?;
        kinds.extend(found.map(|(resource, _)| (resource.plural, resource.group)));
    }
    Ok(kinds)
}

/// The operator's `own` kinds, and then those that most operators write.
fn guarded(own: &[(String, String)]) -> IndexSet<(&str, &str)> {
    let core = ["pods", "secrets", "configmaps", "services", "persistentvolumeclaims"].map(|plural| (plural, ""));
    let own = own.iter().map(|(plural, group)| (plural.as_str(), group.as_str()));
    own.chain(core).chain([("statefulsets", "apps"), ("deployments", "apps")]).collect()
}

/// Refuses a service account of `namespace` that the cluster itself, or `setup`, lets change objects elsewhere.
pub async fn refuse_other_grants(
    cluster: &Cluster,
    namespace: &str,
    account: &str,
    setup: &[Value],
    own: &[(String, String)],
) -> Result<(), Error> {
    let bound_in = setup.iter().filter(|object| kind(object) == "RoleBinding");
    let bound_in = bound_in.filter_map(|binding| binding["metadata"]["namespace"].as_str());
    let places: BTreeSet<_> = bound_in.filter(|place| !cluster.objects.made_namespace(place)).chain([""]).collect();
    for (resource, group) in guarded(own) {
        for place in &places {
            let may = ["create", "update", "patch", "delete"].map(|verb| async move {
                let request = json!({"namespace": place, "verb": verb, "group": group, "resource": resource});
                identity::may(cluster, namespace, account, request).await.map(|allowed| allowed.then_some(verb))
            });
            if let Some(verb) = try_join_all(may).await?.into_iter().flatten().next() {
                let place =
                    if place.is_empty() { "every namespace".to_owned() } else { format!("the namespace {place}") };
                return Err(Error::start(
                    format!(
                        "the profile says `operator.scope: namespace`, but a binding in the cluster or in `setup` lets \
                         the operator's ServiceAccount {verb} {resource} in {place}"
                    ),
                    "move the operator's bindings to `run.rbac` or `deploy`, or use a cluster that gives it no such right",
                    "",
                ));
            }
        }
    }
    Ok(())
}
