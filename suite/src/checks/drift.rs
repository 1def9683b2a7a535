//! What a `drift` step has edited, and the operator has yet to put right. It is part of `converges`.

use super::Finding;
use crate::history::{State, Tracked};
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
        Some(Finding::new(format!("{} has drifted: {}", object.now, remains(object)?), [object.entry]))
    };
    edited.filter_map(|(uid, _)| finding(state.live(uid)?)).collect()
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
