//! Fields that choose what becomes of volumes, or how a rollout goes.

use serde_json::{Map, Value, json};

use super::fields::{Field, mentions, words};

const VOLUMES: &str = "volume storage persistence pvc pv claim reclaim retention";

/// The profile's `promises` and `options`.
#[derive(Debug, Default)]
pub struct Policies {
    pub promises: Map<String, Value>,
    pub options: Map<String, Value>,
    /// The fields that the promises were read from.
    pub sources: Vec<String>,
    /// What to look at, where a name is too little to promise anything by.
    pub hints: Vec<String>,
}

pub fn find(spec: &[Field<'_>]) -> Policies {
    let mut policies = Policies::default();
    for field in spec.iter().filter(|field| field.absent_parents <= 2) {
        let (own, context) = (words(field.key()), field.context());
        let of_volumes = (mentions(&own, VOLUMES) || mentions(&context, VOLUMES)) && !mentions(&context, "backup");
        let key = match () {
            () if mentions(&own, "scale scaled") => Some("volumesOnScaleDown"),
            () if mentions(&own, "delete deleted deletion") => Some("volumesOnDelete"),
            () => None,
        };
        let now = field.effective().as_str().map(str::to_lowercase).unwrap_or_default();
        let other = [("delete", "retain"), ("retain", "delete")].into_iter().find(|(word, _)| *word == now);
        let other = other.and_then(|(_, other)| Some((other, field.patch(choice(field, other)?.into())?)));
        match (key, other) {
            (Some(key), Some((other, patch))) if of_volumes && !policies.promises.contains_key(key) => {
                policies.promises.insert(key.into(), now.into());
                policies.options.insert(key.into(), json!({ other: patch }));
                policies.sources.push(field.dotted());
            }
            _ if of_volumes && (choice(field, "retain").is_some() || is_switch(field, &own)) => {
                policies.hints.push(format!("`{}` may set volumesOnScaleDown or volumesOnDelete", field.dotted()));
            }
            // In a Deployment the same word means the opposite: the old pods go first.
            _ if choice(field, "recreate").is_some() => policies.hints.push(format!(
                "if `{}` can bring up new pods beside the old, add `options: {{rollout: {{recreate: PATCH}}}}`",
                field.dotted()
            )),
            _ => {}
        }
    }
    policies
}

/// How the field's `enum` spells `word`.
fn choice<'a>(field: &Field<'a>, word: &str) -> Option<&'a str> {
    field.schema["enum"].as_array()?.iter().filter_map(Value::as_str).find(|it| it.eq_ignore_ascii_case(word))
}

fn is_switch(field: &Field<'_>, own: &[String]) -> bool {
    ["boolean", "string"].iter().any(|kind| field.schema["type"] == *kind)
        && mentions(own, "keep retain reclaim delete deleted scaled")
}

#[cfg(test)]
mod tests {
    use super::super::fields;
    use super::*;

    #[test]
    fn only_a_field_that_says_when_it_applies_makes_a_promise() {
        let policy = json!({"type": "string", "enum": ["Delete", "Retain"], "default": "Retain"});
        let version = fields::with_properties(
            json!({"storage": {"properties": {"whenScaled": policy, "reclaimPolicy": policy}}}),
        );
        let found = find(&fields::of(&version, &json!({"spec": {}})));
        assert_eq!(Value::from(found.promises), json!({"volumesOnScaleDown": "retain"}));
        assert_eq!(
            found.options["volumesOnScaleDown"],
            json!({"delete": {"spec": {"storage": {"whenScaled": "Delete"}}}})
        );
        assert_eq!(found.hints, ["`spec.storage.reclaimPolicy` may set volumesOnScaleDown or volumesOnDelete"]);
    }
}
