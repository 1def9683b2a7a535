//! The probes `members` and `leaders`: right on the untouched sample, and seen to say no.

use super::baseline::unless_simulated;
use super::{Evidence, Part};
use crate::history::{Event, ProbeName, ShardRole, State};

/// `state` is that in which the sample first settled, or failed to.
pub fn members(evidence: &Evidence<'_>, state: &State) -> Vec<Part> {
    const NAME: &str = "probe members";
    let last = evidence.during(0, 1).filter_map(|event| match event {
        Event::Members { answer, .. } => Some(answer),
        _ => None,
    });
    let cure = "correct `probes.members`";
    vec![match last.last() {
        _ if !state.script.asks_members => Part::noted(NAME, "the profile has none, so `membership` is not checked"),
        Some(Ok(_)) if state.baseline_settled && is_trusted(evidence, ProbeName::Members) => {
            Part::proved(NAME, "it finds every pod, and nothing else")
        }
        Some(Ok(_)) if state.baseline_settled => {
            Part::noted(NAME, "each pod only lists itself, and none was ever missing, so `membership` is not checked")
                .cure("if the application has a list of its members, make `probes.members` print that")
        }
        Some(Ok(_)) if leaders_are_wrong(state) => return vec![],
        Some(Ok(found)) => {
            let found: Vec<_> = found.iter().map(|member| member.id.as_str()).collect();
            let cure = format!("{cure}, or the groups' roles; it found: {}", evidence.cut(&found.join(", ")));
            Part::wrong(NAME, evidence.failure()).cure(cure)
        }
        Some(Err(why)) => {
            Part::wrong(NAME, format!("it gives no answer: {why}")).cure(cure.to_owned() + unless_simulated(state))
        }
        None => return vec![],
    }]
}

pub fn leaders(evidence: &Evidence<'_>, state: &State) -> Vec<Part> {
    const NAME: &str = "probe leaders";
    vec![match (state.script.asks_leaders, state.baseline_settled) {
        (false, _) => Part::noted(NAME, "the profile has none, so `one-leader` is not checked"),
        (_, false) if leaders_are_wrong(state) => Part::wrong(NAME, evidence.failure() + unless_simulated(state)),
        (_, false) => return vec![],
        _ if is_trusted(evidence, ProbeName::Leaders) => {
            Part::proved(NAME, "each shard has one leader, and it can tell a follower from a leader")
        }
        _ => Part::noted(NAME, "it has never shown a follower, so `one-leader` is not checked until it does")
            .cure("unless every pod is a leader, correct `probes.leaders`"),
    }]
}

fn leaders_are_wrong(state: &State) -> bool {
    let leaders_of =
        |roles: &[ShardRole], shard: &str| roles.iter().filter(|it| it.writes && it.shard == shard).count();
    state.readings.leaders.as_ref().is_some_and(|(_, answer)| {
        !answer.as_ref().is_ok_and(|roles| roles.iter().all(|role| leaders_of(roles, &role.shard) == 1))
    })
}

fn is_trusted(evidence: &Evidence<'_>, name: ProbeName) -> bool {
    evidence.events().any(|event| matches!(event, Event::Trust { probe, trusted: true } if *probe == name))
}
