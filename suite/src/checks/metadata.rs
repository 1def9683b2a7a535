//! A part of `converges`: a label or an annotation that was passed on to a child follows that of the resource.

use std::collections::BTreeSet;

use super::{Finding, Symptom, list, path_key};
use crate::case::{Action, Edit};
use crate::history::{State, Tracked};
use crate::profile::Change;

const PARTS: [&str; 2] = ["labels", "annotations"];

/// The children that have a key which a step set, with a value that the resource no longer has.
pub fn stale(state: &State, first_edit: Option<usize>) -> Option<Finding> {
    let (since, resource) = (first_edit?, state.resource()?.value());
    let mut found = Vec::new();
    for key in keys(state) {
        let wanted = PARTS.map(|part| &resource["metadata"][part][key]);
        for child in state.objects().filter(|it| it.json().contains(key) && is_kept_up(state, it, since)) {
            let value = child.value();
            for (path, metadata) in
                [("metadata", &value["metadata"]), ("spec.template.metadata", &value["spec"]["template"]["metadata"])]
            {
                for part in PARTS {
                    let (have, field) = (&metadata[part][key], format!("{}: {path}.{part}.{key}", child.now));
                    // The annotations of a Secret are kept as hashes.
                    let hashed = child.is_secret() && wanted.iter().any(|it| !it.is_null());
                    let declared = state.script.promises.remembers.as_ref().is_some_and(|it| it.is_match(&field));
                    if !have.is_null() && !wanted.contains(&have) && !hashed && !declared {
                        let (path, value) = (format!(".{path}.{part}.{}", path_key(key)), crate::input::plain(have));
                        found.push((field, child.entry, Symptom::Stays { uid: child.uid.clone(), path, value }));
                    }
                }
            }
        }
    }
    let fields = list(found.iter().map(|(field, ..)| field));
    let message = format!("children keep labels or annotations that the resource no longer has: {fields}");
    let evidence = found.iter().take(3).map(|(_, entry, _)| *entry).chain(state.last_edit());
    Some(Finding::new(message, evidence).with(found.first()?.2.clone()))
}

fn keys(state: &State) -> BTreeSet<&str> {
    let patches = state.script.actions().flat_map(|action| match action {
        Action::Edit(Edit { change: Change::Metadata, patches, .. }) => patches.as_slice(),
        _ => &[],
    });
    let maps = patches.flat_map(|patch| PARTS.map(|part| patch.body["metadata"][part].as_object())).flatten();
    maps.flat_map(|map| map.keys()).map(String::as_str).collect()
}

/// A pod or a claim may rightly keep what it was born with, and an old workload or a Job what it had in its day.
fn is_kept_up(state: &State, child: &Tracked, first_edit: usize) -> bool {
    let inherits = (child.pod().is_some() || child.is_claim()) && child.born > first_edit;
    let past = child.is_record() || child.terminating || child.replicas() == Some(0) || child.owned_by("Deployment");
    !inherits && !past && !state.is_resource(child) && state.is_managed(child)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::case::{Patch, Target};
    use crate::checks::story::Story;

    fn note(value: Value) -> Value {
        json!({"metadata": {"annotations": {"note": value}}})
    }

    fn set(story: &mut Story, value: Value) -> &mut Story {
        let patch = Patch { target: Target::of(&Value::Null), body: note(value.clone()) };
        story.step(Action::Edit(Edit::new(Change::Metadata, vec![patch])), &[]).edit("demo", note(value))
    }

    #[test]
    fn a_child_that_took_an_annotation_must_follow_it() {
        for child in ["db", "db-0", "data-db-0"] {
            let mut story = Story::settled(1, "");
            set(&mut story, "one".into()).edit(child, note("one".into())).settle();
            for next in ["two".into(), Value::Null] {
                let mut story = set(&mut story.clone(), next.clone()).clone();
                story.clone().stall().assert_breaks("converges", &format!("{child}: metadata.annotations.note"));
                story.edit(child, note(next)).settle().assert_passes();
            }
        }
    }

    #[test]
    fn what_is_declared_or_inherited_at_birth_may_stay() {
        let mut story = Story::settled(1, "promises: {remembers: '^StatefulSet db: metadata'}");
        set(&mut story, "one".into()).edit("db", note("one".into())).scale(2).set("db", 2).pod("db-1");
        story.edit("db-1", note("one".into())).edit("data-db-1", note("one".into())).settle();
        set(&mut story, Value::Null).settle().assert_passes();
    }
}
