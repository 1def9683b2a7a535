//! RBAC rules: what one covers, and which part of it concerns no namespace.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

const READS: [&str; 3] = ["get", "list", "watch"];
/// To create an object of these groups asks a question, and stores nothing.
const REVIEWS: [&str; 2] = ["authentication.k8s.io", "authorization.k8s.io"];

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule {
    verbs: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    api_groups: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    resources: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    resource_names: Vec<String>,
    #[serde(rename = "nonResourceURLs", skip_serializing_if = "Vec::is_empty")]
    urls: Vec<String>,
}

/// A resource or subresource that the cluster serves.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Served {
    pub group: String,
    pub resource: String,
    pub namespaced: bool,
}

fn has(list: &[String], word: &str) -> bool {
    list.iter().any(|entry| entry == word || entry == "*")
}

impl Rule {
    /// Those of a role. One that cannot be read gives no right.
    pub fn all(role: &Value) -> Vec<Self> {
        let read = |rule: &Value| {
            // A merge drops the keys that are null.
            let mut present = Value::Null;
            json_patch::merge(&mut present, rule);
            serde_json::from_value(present).ok()
        };
        role["rules"].as_array().into_iter().flatten().filter_map(read).collect()
    }

    /// Every verb on one resource.
    pub fn whole(resource: String, group: String) -> Self {
        Self { verbs: vec!["*".to_owned()], api_groups: vec![group], resources: vec![resource], ..Self::default() }
    }

    pub fn names_group(&self, group: &str) -> bool {
        has(&self.api_groups, group)
    }

    fn names(&self, group: &str, resource: &str) -> bool {
        let of_any = resource.split_once('/').map(|(_, subresource)| format!("*/{subresource}"));
        self.names_group(group)
            && (has(&self.resources, resource) || of_any.is_some_and(|it| self.resources.contains(&it)))
    }

    pub fn allows(&self, verb: &str, group: &str, resource: &str) -> bool {
        has(&self.verbs, verb) && self.names(group, resource)
    }

    /// Its verbs that are among `limit`, if there is one.
    fn verbs_within(&self, limit: Option<&[&str]>) -> Vec<String> {
        match limit {
            Some(limit) => limit.iter().filter(|verb| has(&self.verbs, verb)).map(|verb| (*verb).to_owned()).collect(),
            None => self.verbs.clone(),
        }
    }
}

/// The part of `rules` that concerns no namespace. In a cluster that is `shared` with others, that part only reads:
/// whoever may change a volume, a node or a binding can change any namespace.
pub fn cluster_scoped(rules: &[Rule], served: &[Served], shared: bool) -> Vec<Rule> {
    let mut granted = Vec::new();
    for rule in rules {
        if !rule.urls.is_empty() {
            granted.push(Rule {
                verbs: rule.verbs_within(shared.then_some(&["get"][..])),
                urls: rule.urls.clone(),
                ..Rule::default()
            });
        }
        let written =
            rule.api_groups.iter().flat_map(|group| rule.resources.iter().map(move |resource| (group, resource)));
        let written = written.filter(|(group, resource)| *group != "*" && !resource.contains('*'));
        let matched =
            served.iter().filter(|it| rule.names(&it.group, &it.resource)).map(|it| (&it.group, &it.resource));
        for (group, resource) in written.chain(matched).collect::<BTreeSet<_>>() {
            let (plural, subresource) = resource.split_once('/').unwrap_or((resource, ""));
            let limit: Option<&[&str]> = match served.iter().find(|it| it.group == *group && it.resource == plural) {
                Some(found) if found.namespaced => Some(&[]),
                Some(_) if !shared => None,
                // A `get` of a node's proxy is enough to run a command in any pod.
                _ if !subresource.is_empty() => Some(&[]),
                Some(_) if REVIEWS.contains(&group.as_str()) => Some(&["create"]),
                Some(_) => Some(&READS),
                // An operator that looks for an optional kind must be told that there is none.
                None => Some(&["get"]),
            };
            let (api_groups, resources) = (vec![group.clone()], vec![resource.clone()]);
            granted.push(Rule { verbs: rule.verbs_within(limit), api_groups, resources, urls: vec![], ..rule.clone() });
        }
    }
    granted.retain(|rule| !rule.verbs.is_empty());
    granted
}
