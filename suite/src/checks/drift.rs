//! What a `drift` step has edited, and the operator has yet to put right. It is part of `converges`.

use serde_json::{Value, json};

use super::{Finding, Symptom, path_key};
use crate::history::{Object, State, Tracked};
use crate::profile::{Drift, NodePlan};

pub(super) fn unrepaired(state: &State, drift: Drift) -> Vec<Finding> {
    let edited = state.wanted.targets.iter().filter(|(_, (step, _))| Some(*step) == state.step);
    let remains = |object: &Tracked| match drift {
        Drift::Replicas => {
            let replicas: u32 = state.workloads(object.group?).iter().filter_map(|it| it.replicas()).sum();
            (replicas < state.wanted.sizes[object.group?])
                .then_some("the replica that was taken from it by hand is still missing")
        }
        Drift::Image => {
            let template = object.value()["spec"]["template"].to_string();
            template.contains(NodePlan::NO_SUCH_IMAGE).then_some("it still has the image that was set by hand")
        }
        Drift::Selector => {
            let selector = object.selector()?;
            selector
                .values()
                .any(|value| value == Drift::LABEL_VALUE)
                .then_some("it still has the selector that was set by hand")
        }
    };
    let finding = |object: &Tracked| {
        let (_, path, value) = drift.edit(object);
        // That is the value after one more edit.
        let value = object.replicas().filter(|_| drift == Drift::Replicas).map_or(value, |it| it.to_string());
        let message = format!("{} has drifted: {}", object.now, remains(object)?);
        Some(Finding::new(message, [object.entry]).with(Symptom::Stays { uid: object.uid.clone(), path, value }))
    };
    edited.filter_map(|(uid, _)| finding(state.live(uid)?)).collect()
}

impl Drift {
    /// The patch for this object, and the JSONPath and the new value of the field that it changes.
    pub fn edit(self, object: &Object) -> (Value, String, String) {
        match self {
            Self::Replicas => {
                let fewer = object.replicas().unwrap_or(1).saturating_sub(1);
                (json!({"spec": {"replicas": fewer}}), ".spec.replicas".into(), fewer.to_string())
            }
            Self::Image => {
                let (path, image) = ("/spec/template/spec/containers/0/image", NodePlan::NO_SUCH_IMAGE);
                let patch = json!([{"op": "replace", "path": path, "value": image}]);
                (patch, ".spec.template.spec.containers[0].image".into(), image.into())
            }
            // A key that is added would rightly outlast an operator's server-side apply.
            Self::Selector => {
                let key = object.selector().and_then(|it| it.into_keys().next()).unwrap_or_default();
                let path = format!(".spec.selector.{}", path_key(&key));
                (json!({"spec": {"selector": {key: Self::LABEL_VALUE}}}), path, Self::LABEL_VALUE.into())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::case::Action;
    use crate::checks::story::Story;

    #[test]
    fn an_edit_is_awaited_until_it_is_put_right() {
        let image = |name: &str| json!({"spec": {"template": {"spec": {"containers": [{"image": name}]}}}});
        let mut story = Story::settled(2, "");
        story.step(Action::Drift(Drift::Image), &["db"]).edit("db", image(NodePlan::NO_SUCH_IMAGE));
        assert_eq!(
            story.judge().needs().unmet,
            ["StatefulSet db has drifted: it still has the image that was set by hand"]
        );
        assert!(story.edit("db", image("db:1")).judge().needs().unmet.is_empty());
        story.step(Action::Drift(Drift::Replicas), &["db"]).set("db", 1);
        assert_eq!(story.judge().needs().unmet.len(), 1);
        assert!(story.set("db", 2).judge().needs().unmet.is_empty());
    }
}
