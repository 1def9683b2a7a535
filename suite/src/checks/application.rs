//! Signs that the application, or its stand-in, has broken by itself. An operator that then gets no further is not to blame.

use std::collections::HashMap;

use super::probe_failed;
use crate::case::Action;
use crate::history::{Detail, Entry, Event, Object, Pod, State};
use crate::problem::Problem;

/// A program may exit once or twice while what it needs comes up.
const FALSE_STARTS: u64 = 2;
const REPAIR: &str = "repair the program in that pod; see its log";

#[derive(Default)]
pub struct ApplicationHealth {
    /// For each pod whose stand-ins have been ready, how often they had exited by then.
    have_worked: HashMap<String, u64>,
    /// The members that were healthy when the resource last settled: the UID of each, and its restarts by then.
    settled: Vec<(String, u64)>,
}

impl ApplicationHealth {
    /// Why, from this entry on, nothing can be held against the operator.
    pub fn observe(&mut self, state: &State, entry: &Entry) -> Option<Problem> {
        match &entry.event {
            Event::Changed(object) if object.is_event() => unplanned_node_loss(state, object),
            Event::Changed(object) => self.crash(object, object.pod()?),
            Event::Step { targets, .. }
                if matches!(state.action(), Some(Action::OnPods { .. } | Action::Partition(_))) =>
            {
                // The exit that the fault causes is no crash of the stand-in's own, also where the node does not tell.
                let tells = |uid: &str| state.known(uid).and_then(|it| it.pod()).is_some_and(|it| it.crashes.is_some());
                let struck = self.have_worked.iter_mut().filter(|(uid, _)| targets.contains(uid) && !tells(uid));
                struck.for_each(|(_, exits)| *exits += 1);
                self.settled.retain(|(uid, _)| !targets.contains(uid));
                None
            }
            Event::Settled => {
                let working = state.member_pods().filter(|pod| pod.pod().is_some_and(|pod| pod.containers_ready));
                self.settled = working.map(|pod| (pod.uid.clone(), restarts(pod))).collect();
                None
            }
            Event::Stalled { .. } => {
                new_password(state).or_else(|| unready_stand_in(state)).or_else(|| self.broken_application(state))
            }
            _ => None,
        }
    }

    /// A stand-in that has crashed has lost its state, and what it says afterwards is not what the application would.
    fn crash(&mut self, object: &Object, pod: &Pod) -> Option<Problem> {
        let exits = pod.stand_in_exits?;
        if pod.containers_ready {
            self.have_worked.entry(object.uid.clone()).or_insert(exits);
        }
        let allowed = self.have_worked.get(&object.uid).copied().unwrap_or(FALSE_STARTS);
        (exits > allowed && !object.terminating)
            .then(|| Problem::new(format!("the stand-in in {object} crashed")).cure(REPAIR))
    }

    fn broken_application(&self, state: &State) -> Option<Problem> {
        // A real application may fail because members were taken from it, or because of a new configuration.
        let all_stay = self.settled.iter().all(|(uid, _)| state.live(uid).is_some_and(|pod| !pod.terminating));
        let unchanged = state.pending.rollouts == 0 && !state.pending.opaque;
        let left_alone = all_stay && unchanged && state.pending.disturbed.is_empty() && !state.pending.was_down;
        let stood_in = state.objects().filter_map(|it| it.pod()).any(|pod| pod.stand_in_exits.is_some());
        if let Some(why) = state.readings.members_error().filter(|_| state.baseline_settled && (left_alone || stood_in))
        {
            return Some(probe_failed("members", why));
        }
        // Removing members may make the others unready, but it does not explain a crash.
        let down = self.settled.iter().find_map(|(uid, before)| {
            let pod = state.live(uid).filter(|pod| !pod.terminating)?;
            (!pod.pod()?.containers_ready && (left_alone || (unchanged && restarts(pod) > *before))).then_some(pod)
        });
        Some(Problem::new(format!("{} was healthy and went down, though no step touched it", down?.now)).cure(REPAIR))
    }
}

/// On a busy machine, a node's heartbeats may come too late for our short timers.
fn unplanned_node_loss(state: &State, event: &Object) -> Option<Problem> {
    let Detail::KubeEvent { about, text, .. } = &event.detail else { return None };
    let pod = state.known(about).filter(|pod| text.starts_with("NodeNotReady") && !state.is_on_struck_node(pod))?;
    Some(Problem::new(format!("the node of {} turned NotReady, though no step touched it", pod.now)))
}

fn restarts(pod: &Object) -> u64 {
    pod.pod().map_or(0, |pod| pod.crashes.unwrap_or(pod.restarts))
}

/// We deleted the only copy of a Secret, and the operator did what it could.
fn new_password(state: &State) -> Option<Problem> {
    let name = &state.observed.lost_secrets.iter().find(|it| it.regenerated)?.name;
    let message = format!("the deleted Secret {name} came back with other values, which the application may not know");
    let cure = format!("if it cannot be replaced, declare `promises.unmanaged: ^Secret/{name}$`");
    super::converges::missing_children(state).is_none().then(|| Problem::new(message).cure(cure))
}

fn unready_stand_in(state: &State) -> Option<Problem> {
    let unready = |pod: &Pod| pod.stand_in_exits.is_some() && !pod.containers_ready && !pod.finished;
    let pod = state.objects().find(|it| !it.terminating && !state.is_kept_down(it) && it.pod().is_some_and(unready))?;
    Some(Problem::new(format!("the stand-in in {} is not ready", pod.now)).cure(REPAIR))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::Verdict;
    use super::super::story::Story;
    use super::*;

    const REAL: &str = "db:1";
    const STAND_IN: &str = "stand-in://db:1";

    fn status(image: &str, ready: bool, restarts: u64) -> Value {
        let ready = if ready { "True" } else { "False" };
        json!({"status": {
            "conditions": [{"type": "Ready", "status": ready}, {"type": "ContainersReady", "status": ready}],
            "containerStatuses": [{"imageID": image, "restartCount": restarts, "state": {"running": {}}}],
        }})
    }

    fn healthy(image: &str) -> Story {
        let mut story = Story::created(2, "asksMembers: true");
        story.set("db", 2).pod("db-0").pod("db-1");
        story.edit("db-0", status(image, true, 0)).edit("db-1", status(image, true, 0)).settle();
        story
    }

    fn mute(story: &mut Story) -> &mut Story {
        let since = story.step(crate::case::Action::Settle { nudge: true }, &[]).len();
        story.add(Event::Members { since, answer: Err("500".into()) })
    }

    #[test]
    fn a_stand_in_that_crashes_ends_the_case_but_an_application_may_restart() {
        let crashed = |image| healthy(image).edit("db-1", status(image, true, 1)).settle().finish().clone();
        crashed(STAND_IN).assert_inconclusive("the stand-in in pod db-1 crashed");
        assert_eq!(crashed(REAL).judgement().verdict, Verdict::Pass);
    }

    #[test]
    fn a_stand_in_may_have_a_false_start_and_may_be_stopped() {
        let mut story = healthy(STAND_IN);
        story
            .terminate("db-1")
            .edit("db-1", status(STAND_IN, false, 1))
            .blame("db-1", crate::cluster::Actor::Kubernetes);
        story.remove("db-1").pod("db-1").edit("db-1", status(STAND_IN, false, 2)).assert_unbroken();
        story.clone().edit("db-1", status(STAND_IN, true, 2)).edit("db-1", status(STAND_IN, true, 2)).assert_unbroken();
        story.edit("db-1", status(STAND_IN, false, 3)).assert_inconclusive("crashed");
    }

    #[test]
    fn a_stall_counts_only_while_the_application_works() {
        for image in [REAL, STAND_IN] {
            healthy(image).scale(3).stall().assert_breaks("converges", "2 of 3 pods");
            mute(healthy(image).scale(3)).stall().assert_inconclusive("the `members` probe failed: 500");
            healthy(image).scale(3).edit("db-0", status(image, false, 0)).stall().assert_inconclusive("pod db-0");
        }
    }

    #[test]
    fn the_operator_answers_for_an_application_that_fails_after_losing_members_or_on_a_new_template() {
        let mut shrunk = healthy(REAL);
        shrunk.scale(1).set("db", 1).remove("db-1").edit("db-0", status(REAL, false, 0));
        shrunk
            .clone()
            .edit("db-0", status(REAL, false, 3))
            .stall()
            .assert_inconclusive("db-0 was healthy and went down");
        mute(&mut shrunk).stall().assert_breaks("converges", "not ready: db-0");
        healthy(REAL).roll().edit("db-0", status(REAL, false, 4)).stall().assert_breaks("converges", "old template");
    }

    #[test]
    fn the_operator_answers_for_a_new_member_that_never_works_unless_it_is_a_stand_in() {
        let grown = |image| {
            healthy(image).scale(3).set("db", 3).pod("db-2").edit("db-2", status(image, false, 0)).stall().clone()
        };
        grown(REAL).assert_breaks("converges", "not ready: db-2");
        grown(STAND_IN).assert_inconclusive("the stand-in in pod db-2 is not ready");
    }

    #[test]
    fn what_the_operator_broke_earlier_still_counts() {
        healthy(STAND_IN)
            .destroy("data-db-0")
            .edit("db-0", status(STAND_IN, false, 1))
            .assert_breaks("no-destroy", "data-db-0");
    }

    #[test]
    fn the_exit_that_a_fault_causes_is_no_crash() {
        let exit = |story: &mut Story, pod, exits| story.edit(pod, status(STAND_IN, false, exits)).clone();
        exit(healthy(STAND_IN).strike("db-1"), "db-1", 1).assert_unbroken();
        exit(healthy(STAND_IN).strike("db-1"), "db-1", 2).assert_inconclusive("db-1 crashed");
        exit(healthy(STAND_IN).strike("db-1"), "db-0", 1).assert_inconclusive("db-0 crashed");
        exit(healthy(STAND_IN).doom("db-1"), "db-1", 1).assert_inconclusive("db-1 crashed");
    }

    #[test]
    fn restarts_that_the_node_puts_down_to_a_fault_or_an_edit_are_no_crashes() {
        let told = |ready, restarts, crashes: u64| {
            let mut status = status(STAND_IN, ready, restarts);
            status["status"]["containerStatuses"][0]["containerID"] = format!("process://db-crashes-{crashes}").into();
            status
        };
        let mut story = healthy(STAND_IN);
        story.edit("db-1", told(true, 1, 0)).strike("db-1").edit("db-1", told(false, 5, 0)).assert_unbroken();
        story.edit("db-1", told(false, 6, 1)).assert_inconclusive("db-1 crashed");
    }

    #[test]
    fn a_member_that_a_fault_struck_did_not_go_down_by_itself() {
        let down = |pod| healthy(REAL).strike("db-1").edit(pod, status(REAL, false, 1)).stall().clone();
        down("db-1").assert_breaks("converges", "not ready: db-1");
        down("db-0").assert_inconclusive("db-0 was healthy and went down");
    }

    #[test]
    fn a_restart_from_before_the_resource_settled_is_no_crash() {
        let mut story = healthy(REAL);
        story.edit("db-0", status(REAL, true, 2)).settle().scale(1).set("db", 1).remove("db-1");
        story.edit("db-0", status(REAL, false, 2)).stall().assert_breaks("converges", "not ready: db-0");
    }

    #[test]
    fn a_mute_application_excuses_the_operator_only_if_it_was_left_alone_or_is_a_stand_in() {
        let touches: [fn(&mut Story) -> &mut Story; 5] =
            [Story::roll, Story::run, Story::lapse, |story| story.doom("db-0"), |story| story.roll().terminate("db-0")];
        for touch in touches {
            mute(touch(&mut healthy(REAL)).scale(3)).stall().assert_breaks("converges", "2 of 3 pods");
            mute(touch(&mut healthy(STAND_IN)).scale(3)).stall().assert_inconclusive("probe failed");
        }
    }

    #[test]
    fn a_stand_in_may_be_unready_once_it_is_struck_stopping_or_done() {
        let unready = |story: &mut Story| story.scale(3).edit("db-1", status(STAND_IN, false, 0)).stall().clone();
        let done = json!({"status": {"phase": "Succeeded"}});
        unready(healthy(STAND_IN).strike("db-1")).assert_breaks("converges", "2 of 3 pods");
        unready(healthy(STAND_IN).roll().terminate("db-1")).assert_breaks("converges", "2 of 3 pods");
        unready(healthy(STAND_IN).roll().edit("db-1", done)).assert_breaks("converges", "1 of 3 pods");
    }
}
