//! The pods that a user must delete, where the profile promises `leavesStuckPods`.

use super::outdated;
use crate::history::{State, Tracked};

/// Unready pods of an earlier template, if a successor would have another. Deleting any other would only start a loop.
pub fn stuck_pods(state: &State) -> Vec<&Tracked> {
    let edit = state.last_edit().unwrap_or(0);
    let reverted = state.wanted.reverted_revision.iter();
    let revisions = reverted.chain(state.wanted.template.iter().map(|template| &template.revision));
    let would_differ = |pod: &Tracked| {
        let Some(workload) = state.workload_of(pod) else { return pod.born < edit };
        let mut shown = revisions.clone().map(|it| (workload.json().contains(it), pod.json().contains(it)));
        if shown.clone().all(|it| it == (false, false)) { pod.born < edit } else { shown.any(|it| it.0 != it.1) }
    };
    let groups = state.groups().filter(|_| state.script.promises.leaves_stuck_pods);
    let mut pods: Vec<_> = groups.flat_map(|group| outdated(state, group)).collect();
    pods.retain(|pod| would_differ(pod));
    if let Some(edit) =
        state.fields.pending.as_ref().filter(|it| it.takes_back && state.script.promises.leaves_stuck_pods)
    {
        pods.extend(state.member_pods().filter(|pod| pod.born < edit.entry));
    }
    pods.retain(|pod| !pod.serves() && !pod.terminating);
    pods
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::case::{Action, Edit, TemplateEdit};
    use crate::checks::story::Story;
    use crate::profile::Change;

    #[test]
    fn a_stuck_pod_is_deleted_only_once_its_template_has_been_taken_back() {
        let stuck = |story: &mut Story| stuck_pods(&story.state()).len();
        let (mut story, broken) =
            (Story::settled(1, "promises: {leavesStuckPods: true}"), json!({"spec": {"env": Story::REVISION}}));
        story.roll().edit("db", broken.clone()).remove("db-0").pod("db-0").edit("db-0", broken).unready("db-0");
        story.step(Action::Edit(Edit { template: TemplateEdit::Reverted, ..Edit::new(Change::Template, vec![]) }), &[]);
        assert_eq!(stuck(&mut story), 0);
        story.clone().stall().assert_breaks("converges", "old template: db-0");
        assert_eq!(stuck(story.edit("db", json!({"spec": {"env": null}}))), 1);
    }
}
