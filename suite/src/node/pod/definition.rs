//! What an edit of a pod means for a container that runs. Only its image and its resources can be edited.

use k8s_openapi::api::core::v1::Container;
use serde_json::json;

/// Whether a container that was started from `old` must be restarted to become `new`, whatever the restart policy.
pub fn needs_restart(old: &Container, new: &Container) -> bool {
    let amounts = |container: &Container, name: &str| {
        let resources = json!(container.resources);
        ["requests", "limits"].map(|bound| resources[bound][name].clone())
    };
    let mut restarting =
        new.resize_policy.iter().flatten().filter(|policy| policy.restart_policy == "RestartContainer");
    old.image != new.image || restarting.any(|it| amounts(old, &it.resource_name) != amounts(new, &it.resource_name))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::Value;

    use super::*;
    use crate::node::api::object;

    #[rstest]
    #[case(json!({}), false)]
    #[case(json!({"image": "db:2"}), true)]
    #[case(json!({"resources": {"limits": {"cpu": "2"}}}), false)]
    #[case(json!({"resources": {"limits": {"memory": "2Gi"}}}), true)]
    #[case(json!({"resources": {"requests": {"memory": "1Mi"}}}), true)]
    fn an_image_restarts_and_a_resize_follows_its_policy(#[case] edit: Value, #[case] restarts: bool) {
        let old = json!({
            "name": "db", "image": "db:1", "resources": {"limits": {"cpu": "1", "memory": "1Gi"}},
            "resizePolicy": [
                {"resourceName": "cpu", "restartPolicy": "NotRequired"},
                {"resourceName": "memory", "restartPolicy": "RestartContainer"},
            ],
        });
        let mut new = old.clone();
        json_patch::merge(&mut new, &edit);
        assert_eq!(needs_restart(&object(old), &object(new)), restarts);
    }
}
