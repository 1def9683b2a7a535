//! Which ConfigMaps and Secrets the members read, and whether a change of one has reached them.

use serde_json::Value;

use crate::history::{Object, Phase};

/// The keys of this ConfigMap or Secret that a pod mounts or has in its environment. `None` among them stands for all.
fn keys_used(pod: &Value, config: &Object) -> Vec<Option<String>> {
    let (source, by_key, whole) = match config.kind.as_str() {
        "ConfigMap" => ("configMap", "configMapKeyRef", "configMapRef"),
        "Secret" => ("secret", "secretKeyRef", "secretRef"),
        _ => return vec![],
    };
    let items = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let is_it = |reference: &Value| reference["name"] == config.name || reference["secretName"] == config.name;
    let key = |item: &Value| item["key"].as_str().map(str::to_owned);
    let volumes = items(&pod["spec"]["volumes"]);
    let projected = volumes.iter().flat_map(|volume| items(&volume["projected"]["sources"]));
    let mut keys = Vec::new();
    for volume in projected.chain(volumes.clone()).filter(|volume| is_it(&volume[source])) {
        let chosen = items(&volume[source]["items"]);
        keys.extend(chosen.iter().map(key).chain(chosen.is_empty().then_some(None)));
    }
    for container in [items(&pod["spec"]["initContainers"]), items(&pod["spec"]["containers"])].concat() {
        keys.extend(items(&container["envFrom"]).iter().filter(|from| is_it(&from[whole])).map(|_| None));
        let variables = items(&container["env"]);
        keys.extend(variables.iter().map(|it| &it["valueFrom"][by_key]).filter(|it| is_it(it)).map(key));
    }
    keys
}

/// A ConfigMap or a Secret whose content changed under the members that use it.
pub struct ConfigChange<'a> {
    pub config: &'a Object,
    /// At least one of them has started since.
    pub restarted: bool,
}

pub fn changes<'a>(before: &Phase, after: &'a Phase) -> Vec<ConfigChange<'a>> {
    let pods: Vec<_> = after.objects.iter().filter_map(|it| Some((it, it.pod()?.restarts, it.value()))).collect();
    let change = |config: &'a Object| {
        let old = before.objects.iter().find(|it| it.kind == config.kind && it.name == config.name)?.value();
        let new = config.value();
        let differs = |key: &Option<String>| {
            let part = |value: &Value| key.as_ref().map_or(value.clone(), |key| value[key].clone());
            ["data", "binaryData"].iter().any(|data| part(&old[data]) != part(&new[data]))
        };
        let users: Vec<_> = pods.iter().filter(|(.., pod)| keys_used(pod, config).iter().any(differs)).collect();
        let has_run_on = |(pod, restarts, _): &&(&Object, u64, Value)| {
            before.objects.iter().any(|it| it.uid == pod.uid && it.pod().is_some_and(|it| it.restarts == *restarts))
        };
        (!users.is_empty()).then(|| ConfigChange { config, restarted: !users.iter().all(has_run_on) })
    };
    after.objects.iter().filter(|it| it.kind == "ConfigMap" || it.is_secret()).filter_map(change).collect()
}
