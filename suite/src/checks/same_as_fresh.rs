//! `same-as-fresh`: a resource that reached a spec through a history matches one that was created with that spec.

use super::{Check, Finding, Scope, list};
use crate::case::{Action, Script};
use crate::history::{Entry, Event, Snapshot, State};

pub struct SameAsFresh;

/// The values that only `one` has in this field.
fn own(field: &str, one: &Snapshot, other: &Snapshot) -> String {
    let own = list(one.values(field).filter(|value| other.values(field).all(|theirs| theirs != *value)));
    if own.is_empty() { "nothing".into() } else { format!("`{own}`") }
}

impl Check for SameAsFresh {
    fn scope(&self, script: &Script) -> Result<Scope, &'static str> {
        let compares = script.actions().any(|action| matches!(action, Action::Snapshot));
        Ok(if compares { Scope::Settled } else { Scope::Unused })
    }

    fn observe(&mut self, state: &State, entry: &Entry) -> Option<Finding> {
        let (Event::Step { .. }, Action::Snapshot) = (&entry.event, state.action()?) else { return None };
        let [aged, fresh, twin] = &Snapshot::all(state)[..] else { return None };
        let chance = fresh.differences(twin);
        let object = |field: &str| field.split_once(": ").map_or("", |(object, _)| object).to_owned();
        let is_whole = |field: &&str| field.ends_with(": kind");
        // An object that two fresh resources name differently cannot be paired with one of the first.
        let kind = |field: &str| field.split(' ').next().map(str::to_owned);
        let unpaired: Vec<_> = chance.iter().copied().filter(is_whole).map(kind).collect();
        // Nor can the items of a list in which they name one differently.
        let is_lone = |field: &&str| fresh.values(field).next().is_none() || twin.values(field).next().is_none();
        let list_of = |field: &str| field.rsplit_once('[').map(|(list, _)| list.to_owned());
        let shuffled: Vec<_> = chance.iter().copied().filter(is_lone).filter_map(list_of).collect();
        let is_unpaired = |field: &str| {
            let lone = aged.values(field).next().is_none() || fresh.values(field).next().is_none();
            lone && list_of(field).is_some_and(|list| shuffled.contains(&list))
        };
        let mut fields = aged.differences(fresh);
        let one_sided: Vec<_> = fields.iter().copied().filter(is_whole).map(object).collect();
        fields.retain(|field| match one_sided.contains(&object(field)) {
            true => is_whole(field) && !unpaired.contains(&kind(field)),
            false => !chance.contains(field) && !is_unpaired(field),
        });
        let words = |field: &&str| match (is_whole(field), aged.values(field).next()) {
            (true, Some(_)) => format!("{} is left over", object(field)),
            (true, None) => format!("{} is missing", object(field)),
            _ => format!("{field} has {} where a fresh one has {}", own(field, aged, fresh), own(field, fresh, aged)),
        };
        let message =
            format!("the resource differs from one created with its spec: {}", list(fields.iter().map(words)));
        let items = fields.iter().map(words).collect();
        (!fields.is_empty()).then(|| Finding { items, ..Finding::new(message, [aged.entry, fresh.entry]) })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::story::Story;
    use crate::case::Action;

    /// Takes three snapshots of the resource, each with one ConfigMap, given as its name and its data.
    fn compared(script: &str, maps: [(&str, Value); 3]) -> Story {
        let mut story = Story::settled(1, script);
        for (name, data) in maps {
            let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": story.owner("demo"), "data": data});
            story.edit(name, map).step(Action::Snapshot, &[]).remove(name);
        }
        story
    }

    fn sized(sizes: [&str; 3]) -> [(&'static str, Value); 3] {
        sizes.map(|size| ("settings", json!({"size": size})))
    }

    #[test]
    fn rejects_a_field_on_which_two_fresh_resources_agree() {
        let message = "ConfigMap settings: data.size has `3` where a fresh one has `1`";
        compared("", sized(["3", "1", "1"])).assert_breaks("same-as-fresh", message);
    }

    #[test]
    fn leaves_aside_what_differs_by_chance_or_by_promise_and_the_order_of_lines() {
        compared("", sized(["3", "1", "2"])).assert_passes();
        compared("promises: {remembers: 'settings: data.size'}", sized(["3", "1", "1"])).assert_passes();
        compared("", sized(["a\nb", "b\na", "b\na"])).assert_passes();
    }

    #[test]
    fn rejects_another_object_unless_names_are_random() {
        let named = |names: [&'static str; 3]| compared("", names.map(|name| (name, json!({"a": "b"}))));
        named(["old", "new", "new"])
            .assert_breaks("same-as-fresh", "ConfigMap new is missing, ConfigMap old is left over");
        named(["x1", "x2", "x3"]).assert_passes();
    }

    #[test]
    fn a_workload_may_have_another_name_but_no_other_template() {
        let renamed = |image: &str| {
            let mut story = Story::settled(1, "");
            let spec = |name: &str, image: &str| json!({"spec": {"serviceName": name, "template": {"spec": {"image": image}}}});
            story.edit("db", spec("db", image)).step(Action::Snapshot, &[]);
            story.delete_workload("db").remove("db-0").set("new", 1).edit("new", spec("new", "two")).pod("new-0");
            story.step(Action::Snapshot, &[]).step(Action::Snapshot, &[]);
            story
        };
        renamed("two").assert_passes();
        renamed("one").assert_breaks("same-as-fresh", "StatefulSet of group db: spec.template.spec.image has `one`");
    }

    /// Three lives of a resource whose one bare pod gets these patches.
    fn lives(pods: [(&str, serde_json::Value); 3]) -> Story {
        let mut story = Story::created(1, "");
        for (name, patch) in pods {
            story.run().bare_pod(name).edit(name, patch).restart(name).settle().step(Action::Snapshot, &[]);
            story.run().remove(name).remove(&format!("data-{name}"));
        }
        story
    }

    #[test]
    fn a_bare_pod_may_have_another_serial_and_another_token() {
        let pod = |name: &'static str, token: &str| {
            let env = [serde_json::json!({"name": "SERIAL", "value": &name[3..]})];
            let mounts = [serde_json::json!({"name": format!("kube-api-access-{token}"), "mountPath": "/token"})];
            (
                name,
                serde_json::json!({"spec": {"hostname": name, "containers": [{"env": env, "volumeMounts": mounts}]}}),
            )
        };
        lives([pod("db-4", "a"), pod("db-1", "b"), pod("db-1", "c")]).assert_unbroken();
    }

    #[test]
    fn an_annotation_that_is_left_over_differs_and_a_record_of_the_past_does_not() {
        let with = |aged: &str, key: &str| {
            let pod = |key: &str, value: &str| {
                ("db-1", serde_json::json!({"metadata": {"annotations": {"generation": "1", key: value}}}))
            };
            lives([pod(key, aged), pod("generation", "1"), pod("generation", "1")])
        };
        with("true", "prometheus.io/scrape").assert_breaks("same-as-fresh", "annotations.prometheus.io/scrape");
        with("7", "generation").assert_unbroken();
        with("2026-01-01T10:00:00Z", "restartedAt").assert_unbroken();
    }
}
