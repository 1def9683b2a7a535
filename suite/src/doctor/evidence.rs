//! What the record of a case says about why it stopped.

use crate::checks::{Inconclusive, Judge};
use crate::history::{Detail, Event, State};
use crate::operator::crash;
use crate::report::SecretFilter;
use crate::runner::Record;

const LOG_LINES: usize = 8;
const WIDEST: usize = 300;

pub struct Evidence<'a> {
    pub record: &'a Record,
    /// The state at the end. There is none if the operator never started.
    pub state: Option<State>,
    inconclusive: Option<Inconclusive>,
    secret_filter: &'a SecretFilter,
    clean: &'a dyn Fn(&str) -> String,
}

impl<'a> Evidence<'a> {
    pub fn new(record: &'a Record, secret_filter: &'a SecretFilter, clean: &'a dyn Fn(&str) -> String) -> Self {
        let (state, inconclusive) = record.history.as_ref().map(|history| Judge::of(history).into_parts()).unzip();
        Self { record, state, inconclusive: inconclusive.flatten(), secret_filter, clean }
    }

    pub fn events(&self) -> impl Iterator<Item = &'a Event> + Clone + use<'a> {
        self.record.history.iter().flat_map(|history| &history.entries).map(|entry| &entry.event)
    }

    /// The events from the start of one step to the end of another.
    pub fn during(&self, first: usize, last: usize) -> impl Iterator<Item = &'a Event> + Clone + use<'a> {
        let starts = |event: &Event, step: usize| matches!(event, Event::Step { index, .. } if *index == step);
        self.events().skip_while(move |event| !starts(event, first)).take_while(move |event| !starts(event, last + 1))
    }

    /// The first member's pod that is deleted in these events.
    pub fn replaced(&self, mut events: impl Iterator<Item = &'a Event>) -> Option<&'a str> {
        let is_member = |uid: &str| self.state.as_ref().and_then(|state| state.known(uid)?.group).is_some();
        events.find_map(|event| match event {
            Event::Gone(it) if it.pod().is_some() && is_member(&it.uid) => Some(it.name.as_str()),
            Event::Changed(it) if it.pod().is_some() && it.terminating && is_member(&it.uid) => Some(it.name.as_str()),
            _ => None,
        })
    }

    /// The broken checks, or else the reason for the verdict.
    pub fn failure(&self) -> String {
        let judgement = &self.record.judgement;
        let broken: Vec<_> = judgement.violations.iter().map(|it| format!("{} ({})", it.message, it.check)).collect();
        match &self.inconclusive {
            _ if !broken.is_empty() => broken.join("; "),
            // The steps are ours, and their numbers mean nothing to the user.
            Some(Inconclusive::StepFailed { problem, .. } | Inconclusive::Other(problem)) => problem.to_string(),
            // The judge's own advice is to run `doctor`.
            Some(Inconclusive::NeverSettled(problem)) => problem.message.clone(),
            None => judgement.reason.clone().unwrap_or_default(),
        }
    }

    /// The last warning event, and the end of its log.
    pub fn operator_output(&self) -> String {
        let warning = self.state.iter().flat_map(State::objects).filter_map(|object| match &object.detail {
            Detail::KubeEvent { warning: true, text, .. } => Some(format!("\n  the last warning: {}", self.cut(text))),
            _ => None,
        });
        let log = self.secret_filter.operator_log(&self.record.operator_log, self.record.history.as_ref());
        warning.last().unwrap_or_default() + &self.end_of("the operator's log", &log)
    }

    pub fn pod_output(&self, uid: &str) -> String {
        let log = self.record.pod_logs.iter().rfind(|log| log.uid == uid && !log.log.lines().is_empty());
        log.map(|log| self.end_of(&format!("the log of {}", log.pod), &log.log.lines())).unwrap_or_default()
    }

    fn end_of(&self, title: &str, lines: &[(u64, String)]) -> String {
        let lines: Vec<_> = lines.iter().map(|(_, line)| line.as_str()).collect();
        let last = crash::end_with_causes(&lines, LOG_LINES, LOG_LINES);
        let text: String = last.iter().map(|line| format!("\n    {}", self.cut(line))).collect();
        if text.is_empty() { text } else { format!("\n  {title} ends:{text}") }
    }

    /// Secrets go first, since a part of one could not be recognised.
    pub fn cut(&self, text: &str) -> String {
        console::truncate_str(&self.redact(&console::strip_ansi_codes(text)), WIDEST, "...").into_owned()
    }

    pub fn redact(&self, text: &str) -> String {
        (self.clean)(text)
    }
}
