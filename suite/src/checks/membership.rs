//! `membership`: the application's members and roles match the wanted pods, with none missing and no ghosts.

use super::{Assessment, Check, Finding, Scope, Symptom, converges, list, probe_failed};
use crate::case::Script;
use crate::history::{Entry, Event, ListedMember, Object, ProbeName, State};
use crate::profile::Role;

#[derive(Default)]
pub struct Membership {
    /// The probe might list whatever pod is asked.
    unproved: bool,
    /// The resource has settled with a reading.
    judged: bool,
}

pub(super) const UNPROVED: &str =
    "each pod only listed itself, so the `members` probe may be unable to show a missing member";

/// Whether `id` is the pod's name, UID or address, perhaps followed by a domain or a port.
pub fn is_id_of(id: &str, pod: &Object) -> bool {
    let starts = |start: &str, marks: &[char]| {
        id.strip_prefix(start).is_some_and(|rest| rest.is_empty() || rest.starts_with(marks))
    };
    id == pod.uid
        || starts(&pod.name, &['.', ':'])
        || pod.pod().and_then(|pod| pod.ip.as_deref()).is_some_and(|ip| starts(ip, &[':']))
}

impl Check for Membership {
    fn scope(&self, script: &Script) -> Result<Scope, &'static str> {
        script.asks_members.then_some(Scope::Sampled).ok_or("the profile has no `members` probe")
    }

    fn observe(&mut self, state: &State, entry: &Entry) -> Option<Finding> {
        match entry.event {
            Event::Trust { probe: ProbeName::Members, trusted } => self.unproved = !trusted,
            Event::Settled => self.judged |= matches!(state.readings.members, Some((_, Ok(_)))),
            _ => {}
        }
        None
    }

    fn assess(&self, state: &State) -> Assessment {
        let (unmet, doubt) = match &state.readings.members {
            Some((entry, Ok(found))) if converges::pods_are_right(state) => (compare(state, found, *entry), None),
            Some((_, Err(error))) => (vec![], Some(probe_failed("members", error))),
            _ => (vec![], None),
        };
        let unread = (!self.judged).then_some("the members were never read");
        Assessment { unmet, doubt, not_checked: unread.or(self.unproved.then_some(UNPROVED)), ..Assessment::default() }
    }
}

/// How the members that were `found` at the entry `reading` differ from the pods.
fn compare(state: &State, found: &[ListedMember], reading: usize) -> Vec<Finding> {
    let (pods, groups): (Vec<_>, _) = (state.member_pods().collect(), &state.script.groups);
    let mut differences = Vec::new();
    let missing: Vec<_> = pods.iter().filter(|pod| !found.iter().any(|member| is_id_of(&member.id, pod))).collect();
    let ghosts: Vec<_> = found.iter().map(|it| &it.id).filter(|id| !pods.iter().any(|pod| is_id_of(id, pod))).collect();
    let symptom = (ghosts.len() != missing.len()).then_some(Symptom::Members { role: None });
    if !missing.is_empty() {
        let message = format!("ready pods never joined: {}", list(missing.iter().map(|pod| &pod.name)));
        let evidence = missing.iter().take(3).map(|pod| pod.entry).chain(state.last_edit()).chain([reading]);
        differences.push(Finding::new(message, evidence).with(symptom.clone()));
    }
    if !ghosts.is_empty() {
        let message = format!("the application lists members that have no pod: {}", list(ghosts));
        differences.push(Finding::new(message, [reading]).with(symptom));
    }
    // Roles are counted, not matched pod by pod: after a failover two pods have rightly swapped theirs.
    let roles_known = found.iter().all(|it| it.role.is_some()) && groups.iter().all(|it| it.role.is_some());
    for role in [Role::Leader, Role::Follower].into_iter().filter(|_| roles_known) {
        let wanted: u32 =
            state.groups().filter(|&it| groups[it].role == Some(role)).map(|it| state.wanted.sizes[it]).sum();
        let has_role = |pod: &Object| found.iter().any(|it| it.role == Some(role) && is_id_of(&it.id, pod));
        let have: Vec<_> = pods.iter().filter(|pod| has_role(pod)).map(|pod| &pod.name).collect();
        if differences.is_empty() && have.len() != wanted as usize {
            let message = format!("the application has {} {role}s, not {wanted}: {}", have.len(), list(&have));
            differences.push(Finding::new(message, [reading]).with(Symptom::Members { role: Some(role) }));
        }
    }
    differences
}

#[cfg(test)]
mod tests {
    use super::super::Verdict;
    use super::super::story::Story;
    use super::*;

    fn grown() -> Story {
        let mut story = Story::settled(1, "asksMembers: true");
        story.scale(2).set("db", 2).pod("db-1");
        story
    }

    #[test]
    fn accepts_members_by_name_dns_name_or_address() {
        grown().members(&["db-0.db.svc", "db-1"], Role::Leader).settle().assert_passes();
        grown().members(&["db-0:5000", "ip-of-db-1:5000"], Role::Leader).settle().assert_passes();
    }

    #[test]
    fn rejects_missing_members_ghosts_and_wrong_roles() {
        grown().members(&["db-0"], Role::Leader).stall().assert_breaks("membership", "never joined: db-1");
        grown().members(&["db-0", "db-10"], Role::Leader).stall().assert_breaks("membership", "never joined: db-1");
        grown()
            .members(&["db-0", "db-1", "db-2"], Role::Leader)
            .stall()
            .assert_breaks("membership", "have no pod: db-2");
        grown().members(&["db-0", "db-1"], Role::Follower).stall().assert_breaks("membership", "0 leaders, not 2");
    }

    #[test]
    fn a_failed_probe_or_a_stale_reading_accuses_nobody() {
        let mut story = grown();
        let since = story.settling().len();
        let failed = story.add(Event::Members { since, answer: Err("refused".into()) }).stall().judgement();
        assert_eq!(
            (failed.verdict, failed.reason.unwrap().as_str()),
            (Verdict::Inconclusive, "the `members` probe failed: refused")
        );
        let stale = grown().add(Event::Members { since: 1, answer: Ok(vec![]) }).stall().judgement();
        assert_eq!(stale.verdict, Verdict::Inconclusive);
    }

    #[test]
    fn a_failed_probe_leaves_a_doubt_though_the_application_was_touched() {
        let mut story = grown();
        let since = story.run().settling().len();
        story
            .add(Event::Members { since, answer: Err("refused".into()) })
            .stall()
            .assert_inconclusive("failed: refused");
    }

    #[test]
    fn roles_are_counted_only_where_both_sides_know_them() {
        let answer = Ok(["db-0", "db-1"].map(|id| ListedMember { id: id.into(), role: None }).to_vec());
        let mut story = grown();
        let since = story.settling().len();
        story.add(Event::Members { since, answer }).settle().assert_passes();
        let mut story = Story::settled(1, "{asksMembers: true, groups: [{name: db, pods: app=db, rolls: true}]}");
        story.members(&["db-0"], Role::Follower).settle().assert_passes();
    }

    #[test]
    fn nothing_is_asked_of_the_application_while_the_pods_are_wrong() {
        grown().scale(3).members(&["db-0"], Role::Leader).stall().assert_breaks("converges", "2 of 3 pods");
    }

    #[test]
    fn without_a_reading_or_with_a_probe_that_never_said_no_it_is_not_checked() {
        grown().settle().finish().assert_not_checked("membership", "never read");
        let trust = |trusted| Event::Trust { probe: ProbeName::Members, trusted };
        let mut story = grown();
        story.add(trust(false)).members(&["db-0", "db-1"], Role::Leader).settle();
        story.clone().finish().assert_not_checked("membership", "only listed itself");
        let checks = story.add(trust(true)).finish().judgement().checks;
        assert_eq!(checks.iter().find(|it| it.check == "membership").unwrap().status, super::super::Status::Sampled);
    }
}
