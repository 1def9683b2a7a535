//! What a settled resource consists of, in a form that leaves out what any past may rightly change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use super::{Object, State};

/// Keys that tell where an object came from or went to, and not what it is.
const INCIDENTAL: [&str; 6] = ["annotations", "ownerReferences", "nodeName", "volumeName", "clusterIP", "clusterIPs"];

/// The objects of a settled resource.
#[derive(Clone, Debug)]
pub struct Sitting {
    /// Each with the name of its group, if it has one.
    objects: Vec<(Option<String>, Arc<Object>)>,
    /// The name of each workload, and of its group.
    workloads: Vec<(String, String)>,
    entry: usize,
}

impl Sitting {
    pub(super) fn of(state: &State) -> Self {
        let (mut objects, mut names, claims) = (Vec::new(), Vec::new(), state.claims());
        for (index, group) in state.script.groups.iter().enumerate() {
            let (pods, mut workloads) = (state.pods(index), state.workloads(index));
            names.extend(workloads.iter().map(|workload| (workload.name.clone(), group.name.clone())));
            // A rollout may leave an empty workload behind.
            workloads.retain(|workload| workload.replicas() != Some(0));
            let bare = pods.iter().copied().filter(|pod| state.workload_of(pod).is_none());
            let mounted = pods.iter().filter_map(|pod| pod.pod()).flat_map(|pod| &pod.claims);
            let own =
                workloads.into_iter().chain(bare).chain(mounted.filter_map(|it| claims.get(it.as_str()).copied()));
            objects.extend(own.map(|object| (Some(group.name.clone()), object.now.clone())));
        }
        let resource = state.resource().map_or("", |resource| &resource.uid);
        let fixtures = state.objects().filter(|it| it.is_fixture() && !it.is_lock() && state.descends(it, resource));
        objects.extend(fixtures.map(|fixture| (None, fixture.now.clone())));
        Self { objects, workloads: names, entry: state.len - 1 }
    }
}

/// The values of each field. Its name starts with the object's, and the members of a group count as one object.
pub struct Portrait {
    fields: BTreeMap<String, BTreeSet<String>>,
    /// The entry at which it was taken.
    pub entry: usize,
}

impl Portrait {
    /// One for each sitting so far. A rollout may rename a workload, so any name that one has had stands for its group.
    pub fn all(state: &State) -> Vec<Self> {
        let mut aliases: Vec<_> = state.sittings.iter().flat_map(|sitting| &sitting.workloads).collect();
        aliases.sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
        let remembered = |field: &str| state.script.promises.remembers.as_ref().is_some_and(|it| it.is_match(field));
        let paint = |sitting: &Sitting| {
            let mut painter = Painter { fields: BTreeMap::new(), aliases: &aliases };
            for (group, object) in &sitting.objects {
                let title = group.as_ref().map(|group| format!("{} of group {group}", object.kind));
                painter.object(&title.unwrap_or_else(|| painter.aliased(&object.to_string())), object);
            }
            painter.fields.retain(|field, _| !remembered(field));
            Self { fields: painter.fields, entry: sitting.entry }
        };
        state.sittings.iter().map(paint).collect()
    }

    /// The fields that are not the same in both.
    pub fn differences<'a>(&'a self, other: &'a Self) -> BTreeSet<&'a str> {
        let fields = self.fields.keys().chain(other.fields.keys());
        fields.filter(|field| self.fields.get(*field) != other.fields.get(*field)).map(String::as_str).collect()
    }

    pub fn values(&self, field: &str) -> impl Iterator<Item = &String> {
        self.fields.get(field).into_iter().flatten()
    }
}

struct Painter<'a> {
    fields: BTreeMap<String, BTreeSet<String>>,
    /// The longest first.
    aliases: &'a [&'a (String, String)],
}

impl Painter<'_> {
    fn aliased(&self, mut text: &str) -> String {
        let mut aliased = String::new();
        let first =
            |text: &str| self.aliases.iter().filter_map(|it| Some((text.find(&it.0)?, *it))).min_by_key(|it| it.0);
        while let Some((at, (name, group))) = first(text).filter(|(_, (name, _))| !name.is_empty()) {
            aliased += &format!("{}<{group}>", &text[..at]);
            text = &text[at + name.len()..];
        }
        aliased + text
    }

    fn object(&mut self, title: &str, object: &Object) {
        let mut value = object.value();
        // Kubernetes lets nobody change these, so the claims themselves are compared.
        value["spec"].as_object_mut().map(|spec| spec.shift_remove("volumeClaimTemplates"));
        self.field(format!("{title}: kind"), &value["kind"]);
        for part in ["spec", "data", "binaryData"] {
            self.field(format!("{title}: {part}"), &value[part]);
        }
        // A pod's labels often tell its role, and a claim keeps those of its birth.
        if object.pod().is_none() && !object.is_claim() {
            self.field(format!("{title}: metadata.labels"), &value["metadata"]["labels"]);
        }
    }

    fn field(&mut self, name: String, value: &Value) {
        let text = match value {
            Value::Null => return,
            Value::Object(map) => {
                for (key, value) in map.iter().filter(|(key, _)| !INCIDENTAL.contains(&key.as_str())) {
                    self.field(format!("{name}.{}", self.aliased(key)), value);
                }
                return;
            }
            // Order is left out, of items and of lines: two fresh resources may well share a random one.
            Value::Array(items) => {
                for item in items {
                    self.field(format!("{name}[{}]", self.aliased(item["name"].as_str().unwrap_or_default())), item);
                }
                return;
            }
            Value::String(text) => self.aliased(text),
            other => other.to_string(),
        };
        self.fields.entry(name).or_default().extend(text.split('\n').map(str::to_owned));
    }
}
