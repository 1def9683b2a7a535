//! What an operator may say instead of making a change.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::case::Action;
use crate::history::{Event, Object, State};
use crate::input::Vars;
use crate::profile::{Change, Refusal};

/// Healthy operators warn of many things. Only a word about ownership explains why a workload is left alone:
/// "already exists" is what an operator says that has lost sight of it.
static OWNERSHIP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\b(own(s|ed|er\w*)|(un|not)owned|adopt\w*|(controlled|managed) by)\b")
        .expect("the pattern is valid")
});

/// How the API server says that a validation rule or a webhook is against a value. An unknown field is the case's mistake.
static DENIES: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"denied (the )?request| is invalid: ").expect("the pattern is valid"));

/// client-go's recorder sends this many events about one object, and then only one every five minutes.
const EVENT_BURST: u64 = 25;

/// That a refusal by event may have been dropped before it was sent. Other recorders drop nothing, and set no `count`.
fn dropped_event(state: &State, resource: &Object, edited: usize) -> Option<String> {
    let events = state.events_about(resource).map(|(event, ..)| event);
    // The limit lets one more through now and then.
    if events.clone().filter(|event| event.entry > edited).count() > 1 {
        return None;
    }
    let mut sent = HashMap::<String, u64>::new();
    for event in events.map(|event| event.value()) {
        let count = sent.entry(event["source"].to_string()).or_default();
        *count = count.saturating_add(event["count"].as_u64().unwrap_or_default());
    }
    sent.values().any(|count| *count >= EVENT_BURST).then(|| {
        format!("its Event was probably dropped: client-go sends only the first {EVENT_BURST} about one object")
    })
}

fn declared(state: &State, change: Change) -> impl Iterator<Item = &Refusal> {
    state.script.refusals.iter().filter(move |refusal| refusal.of == change)
}

/// Whether the API server's answer to an edit is a refusal: one that the profile declares, or any of a `set`.
pub fn denial(state: &State, change: Change, message: &str) -> Option<Event> {
    let unreachable = message.contains("failed calling webhook");
    let matches =
        declared(state, change).any(|refusal| refusal.denial.as_ref().is_some_and(|pattern| pattern.is_match(message)));
    let of_fields =
        matches!(state.action(), Some(Action::Edit(edit)) if edit.fields.is_some()) && DENIES.is_match(message);
    ((matches || of_fields) && !unreachable).then(|| Event::Refused { how: message.to_owned() })
}

/// The refusal that explains why the drain or the last edit gets no further, if the operator has given one.
pub fn declared_refusal(state: &State) -> Option<Event> {
    super::drain::declared_block(state).or_else(|| refused_edit(state))
}

fn refused_edit(state: &State) -> Option<Event> {
    let edited = state.last_edit().filter(|_| !state.wanted.refused && state.pending.edited)?;
    let mut actions = state.actions_so_far().rev();
    let change = actions.find_map(|it| if let Action::Edit(edit) = it { Some(edit.change) } else { None })?;
    let resource = state.resource()?;
    let value = resource.value();
    let events = |since: usize, only_warnings: bool| {
        let later = state.events_about(resource).filter(move |(event, ..)| event.entry > since);
        later.filter(move |(_, warning, _)| *warning || !only_warnings).map(|(.., text)| text.to_owned())
    };
    let refused = declared(state, change).find_map(|refusal| match (&refusal.event, &refusal.status) {
        (Some(pattern), _) => events(edited, false).find(|text| pattern.is_match(text)),
        (_, Some(status)) => (status.holds(&Vars::default().with("resource", &value)).ok()?)
            .then(|| format!("`{}` is true", status.source())),
        _ => None,
    });
    let by_event = declared(state, change).any(|refusal| refusal.event.is_some());
    let refused = refused.or_else(|| dropped_event(state, resource, edited).filter(|_| by_event));
    let declined = || {
        let (workload, disowned) = state.disowned()?;
        let stale = conditions(&state.observed.before_disowning.as_ref()?.value());
        let conditions = conditions(&value).into_iter().filter(|condition| !stale.contains(condition));

        events(disowned, true).chain(conditions).find(|text| text.contains(&workload.name) && OWNERSHIP.is_match(text))
    };
    refused.map(|how| Event::Refused { how }).or_else(|| declined().map(|how| Event::Declined { how }))
}

/// Each as `Reason: message`.
fn conditions(resource: &Value) -> Vec<String> {
    let text = |it: &Value| ["reason", "message"].map(|key| it[key].as_str().unwrap_or_default()).join(": ");
    resource["status"]["conditions"].as_array().into_iter().flatten().map(text).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::Verdict;
    use super::super::story::Story;
    use super::*;

    const REFUSALS: &str = "refusals: [{of: scale-down, event: '^TooSmall'}, {of: scale-down, denial: webhook}, {of: scale-up, status: resource.status.full}]";

    /// Gives up the wait as the runner does, and tells the verdict.
    fn verdict(story: &mut Story) -> Verdict {
        match declared_refusal(&story.state()) {
            Some(refusal) => story.add(refusal).settle().finish(),
            None => story.stall(),
        };
        story.judgement().verdict
    }

    #[test]
    fn a_declared_refusal_that_is_seen_skips_the_case() {
        assert_eq!(verdict(Story::settled(3, REFUSALS).scale(2).warn("TooSmall", "no")), Verdict::Skipped);
        assert_eq!(
            verdict(Story::settled(3, REFUSALS).scale(4).edit("demo", json!({"status": {"full": true}}))),
            Verdict::Skipped
        );
    }

    #[test]
    fn an_undeclared_stale_or_harmful_refusal_does_not() {
        assert_eq!(verdict(Story::settled(3, "").scale(2).warn("TooSmall", "no")), Verdict::Fail);
        assert_eq!(verdict(Story::settled(3, REFUSALS).scale(4).warn("TooSmall", "no")), Verdict::Fail);
        assert_eq!(verdict(Story::settled(3, REFUSALS).warn("TooSmall", "no").scale(2)), Verdict::Fail);
        assert_eq!(verdict(Story::settled(3, REFUSALS).scale(1).warn("TooSmall", "no").unready("db-0")), Verdict::Fail);
    }

    #[test]
    fn an_unreachable_webhook_is_no_refusal() {
        let state = Story::settled(3, REFUSALS).scale(2).state();
        assert!(denial(&state, Change::ScaleDown, "admission webhook \"v\" denied the request").is_some());
        assert!(denial(&state, Change::ScaleDown, "Internal error occurred: failed calling webhook \"v\"").is_none());
    }

    #[test]
    fn declining_to_adopt_passes_only_if_it_is_said() {
        let disowned = || Story::settled(1, "").disown("db").scale(2).clone();
        assert_eq!(verdict(disowned().warn("Foreign", "StatefulSet db is not owned by this resource")), Verdict::Pass);
        assert_eq!(verdict(disowned().warn("Waiting", "db is down to an unknown size")), Verdict::Fail);
        assert_eq!(verdict(&mut disowned()), Verdict::Fail);
        let said = json!({"status": {"conditions": [{"reason": "Objects", "message": "db is owned"}]}});
        assert_eq!(verdict(disowned().edit("demo", said.clone())), Verdict::Pass);
        assert_eq!(verdict(Story::settled(1, "").edit("demo", said).disown("db").scale(2)), Verdict::Fail);
    }

    #[test]
    fn groups_that_an_operator_does_not_get_to_after_declining_are_excused_too() {
        let mut story = Story::settled(1, "");
        story.disown("db").scale(2).warn("Foreign", "StatefulSet db is not owned by this resource").settling();
        let script = std::sync::Arc::make_mut(&mut story.history.script);
        script
            .groups
            .push(serde_json::from_value(json!({"name": "later", "pods": "app=later", "rolls": true})).unwrap());
        script.steps.iter_mut().for_each(|step| step.sizes.push(step.sizes[0] - 1));
        assert_eq!(verdict(&mut story), Verdict::Pass);
    }

    #[test]
    fn only_an_event_about_the_resource_excuses_and_only_a_warning_declines() {
        let told = |story: &mut Story| declared_refusal(&story.state()).is_some();
        assert!(told(Story::settled(3, REFUSALS).scale(2).notice("Normal", "demo", "TooSmall", "no")));
        assert!(!told(Story::settled(3, REFUSALS).scale(2).notice("Warning", "db", "TooSmall", "no")));
        assert!(!told(Story::settled(3, "").disown("db").scale(2).notice(
            "Normal",
            "demo",
            "Foreign",
            "db is not owned"
        )));
        assert!(!told(Story::settled(3, "").disown("db").scale(2).warn("Foreign", "the Service is not owned")));
    }

    #[test]
    fn an_edit_is_excused_once_and_only_until_the_resource_settles() {
        let mut story = Story::settled(3, REFUSALS);
        story.scale(2).warn("TooSmall", "no");
        assert!(declared_refusal(&story.clone().settle().state()).is_none());
        assert!(declared_refusal(&story.add(Event::Refused { how: String::new() }).state()).is_none());
    }

    #[test]
    fn a_denial_counts_only_for_its_change_and_its_words() {
        let state = Story::settled(3, REFUSALS).state();
        assert!(denial(&state, Change::ScaleUp, "the webhook denied it").is_none());
        assert!(denial(&state, Change::ScaleDown, "over quota").is_none());
    }

    #[test]
    fn a_declared_event_is_presumed_once_client_go_would_drop_it() {
        let after = |script, count: u32| {
            let mut story = Story::settled(3, script);
            verdict(story.notice("Normal", "demo", "Synced", "").edit("Synced", json!({"count": count})).scale(2))
        };
        assert_eq!(
            [after(REFUSALS, 24), after(REFUSALS, 25), after("", 25)],
            [Verdict::Fail, Verdict::Skipped, Verdict::Fail]
        );
    }

    #[test]
    fn that_a_workload_already_exists_is_the_symptom_and_no_excuse() {
        let mut story = Story::settled(1, "");
        story.disown("db").scale(2).warn("FailedCreate", "statefulsets.apps \"db\" already exists");
        assert_eq!(verdict(&mut story), Verdict::Fail);
    }

    #[test]
    fn no_event_is_presumed_of_a_recorder_that_drops_none() {
        let mut story = Story::settled(3, REFUSALS);
        (0..30).for_each(|line| _ = story.warn(&format!("Logging{line}"), ""));
        assert_eq!(verdict(story.clone().scale(2)), Verdict::Fail);
        story.edit("Logging0", json!({"count": 25})).scale(2).warn("One", "").warn("Two", "");
        assert_eq!(verdict(&mut story), Verdict::Fail);
    }
}
