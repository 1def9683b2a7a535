//! `credentials`: a restart of the operator changes no Secret, and a deleted Secret locks nobody out.

use std::collections::HashMap;

use serde_json::Value;

use super::{Assessment, Check, Finding, Scope, Symptom, converges, list};
use crate::case::{Action, Script};
use crate::history::{Entry, Event, State};

#[derive(Default)]
pub struct Credentials {
    /// By name, the hashed values of the Secrets when the operator was last stopped, until a step asks for more.
    before: HashMap<String, Value>,
    judged: bool,
}

/// Why the resource may not settle, since a step deleted its Secrets.
pub(super) fn lock_out(state: &State) -> Option<Finding> {
    state.actions_so_far().find(|action| matches!(action, Action::DeleteSecrets))?;
    let lost = &state.observed.lost_secrets;
    let (members, keys) =
        (state.readings.members_error(), state.readings.keys.as_ref().and_then(|it| it.1.as_ref().err()));
    let symptom = match members.or(keys) {
        Some(error) => format!("the application refuses a probe: {error}"),
        None if !converges::pods_are_right(state) => "the members are not all ready".to_owned(),
        None if state.ready != Ok(true) => "the resource is not ready".to_owned(),
        None => return None,
    };
    let fate = |regenerated| if regenerated { "came back with other values" } else { "never came back" };
    let fates = list(lost.iter().map(|it| format!("{} {}", it.name, fate(it.regenerated))));
    (!lost.is_empty()).then(|| Finding::new(format!("of the deleted Secrets, {fates}; and {symptom}"), []))
}

impl Check for Credentials {
    fn scope(&self, script: &Script) -> Result<Scope, &'static str> {
        Ok(Scope::EveryChange.only_with(script, |it| matches!(it, Action::DeleteSecrets)))
    }

    fn observe(&mut self, state: &State, entry: &Entry) -> Option<Finding> {
        match &entry.event {
            Event::OperatorStopped if !state.pending.edited && !state.may_restart() => {
                let secrets = state.objects().filter(|it| it.is_secret() && state.is_child(it));
                self.before = secrets.map(|it| (it.name.clone(), it.value()["data"].take())).collect();
                self.judged |= !self.before.is_empty();
            }
            Event::Step { targets, .. } => match state.action()? {
                Action::Operator(_) => {}
                action if action.effects().only_observes => {}
                action => {
                    self.judged |= matches!(action, Action::DeleteSecrets) && !targets.is_empty();
                    self.before.clear();
                }
            },
            Event::Changed(secret) if secret.is_secret() => {
                let (before, now) = (self.before.get(&secret.name)?.as_object()?, secret.value());
                let changed: Vec<_> =
                    before.iter().filter(|(key, value)| now["data"][key] != **value).map(|it| it.0).collect();
                let message =
                    format!("after a restart of the operator, {secret} has other values for {}", list(&changed));
                return (!changed.is_empty())
                    .then(|| Finding::new(message, []).with(Symptom::Rewritten(secret.uid.clone())));
            }
            _ => {}
        }
        None
    }

    fn assess(&self, state: &State) -> Assessment {
        Assessment {
            not_checked: (!self.judged).then_some("the operator has made no Secret"),
            ..Assessment::of(lock_out(state))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::checks::story::Story;

    impl Story {
        fn password(&mut self, hash: &str) -> &mut Self {
            let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": self.owner("demo"), "data": {"password": hash}});
            self.edit("auth", secret)
        }
    }

    #[test]
    fn a_restart_must_keep_the_password() {
        let mut story = Story::settled(1, "");
        story.password("a").add(Event::OperatorStopped).add(Event::OperatorStarted).password("a");
        story.clone().step(Action::DeleteSecrets, &[]).settle().assert_passes();
        story
            .password("b")
            .step(Action::DeleteSecrets, &[])
            .assert_breaks("credentials", "has other values for password");
    }

    #[test]
    fn a_new_password_is_a_failure_only_if_it_locks_somebody_out() {
        let mut story = Story::settled(1, "asksMembers: true");
        story.password("a").step(Action::DeleteSecrets, &["auth"]).remove("auth").password("b");
        story.clone().members(&["db-0"], crate::profile::Role::Leader).settle().assert_passes();
        let since = story.settling().len();
        story.add(Event::Members { since, answer: Err("wrong password".into()) }).stall();
        story.assert_breaks("credentials", "auth came back with other values; and the application refuses a probe");
    }
}
