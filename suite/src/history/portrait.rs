//! What a settled resource consists of, in a form that leaves out what any past may rightly change.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{State, Tracked};

/// Keys that tell where an object came from or went to, and not what it is.
const INCIDENTAL: [&str; 6] = ["annotations", "ownerReferences", "nodeName", "volumeName", "clusterIP", "clusterIPs"];

/// The values of each field. Its name starts with the object's, and the members of a group count as one object.
#[derive(Clone, Debug)]
pub struct Portrait {
    fields: BTreeMap<String, BTreeSet<String>>,
    /// The entry at which it was taken.
    pub entry: usize,
}

impl Portrait {
    pub(super) fn of(state: &State) -> Self {
        let mut painter = Painter { fields: BTreeMap::new(), aliases: Vec::new() };
        let groups = || state.script.groups.iter().map(|group| &group.name).enumerate();
        // A rollout may leave a workload under another name, and an empty one behind.
        for (group, name) in groups() {
            let workloads = state.workloads(group).into_iter();
            painter.aliases.extend(workloads.map(|workload| (workload.name.clone(), format!("<{name}>"))));
        }
        painter.aliases.sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
        let claims = state.claims();
        for (group, name) in groups() {
            let pods = state.pods(group);
            let workloads = state.workloads(group).into_iter().filter(|workload| workload.replicas() != Some(0));
            let bare = pods.iter().copied().filter(|pod| state.workload_of(pod).is_none());
            let mounted = pods.iter().filter_map(|pod| pod.pod()).flat_map(|pod| &pod.claims);
            for object in workloads.chain(bare).chain(mounted.filter_map(|name| claims.get(name.as_str()).copied())) {
                painter.object(&format!("{} of group {name}", object.kind), object);
            }
        }
        let resource = state.resource().map_or("", |resource| &resource.uid);
        for fixture in state.objects().filter(|it| it.is_fixture() && !it.is_lock() && state.descends(it, resource)) {
            painter.object(&painter.aliased(&fixture.now.to_string()), fixture);
        }
        let remembered = |field: &str| state.script.promises.remembers.as_ref().is_some_and(|it| it.is_match(field));
        painter.fields.retain(|field, _| !remembered(field));
        Self { fields: painter.fields, entry: state.len - 1 }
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

struct Painter {
    fields: BTreeMap<String, BTreeSet<String>>,
    /// What stands for each workload's name, the longest first.
    aliases: Vec<(String, String)>,
}

impl Painter {
    fn aliased(&self, text: &str) -> String {
        self.aliases.iter().fold(text.to_owned(), |text, (name, alias)| text.replace(name, alias))
    }

    fn object(&mut self, title: &str, object: &Tracked) {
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
