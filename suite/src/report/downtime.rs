//! When the application took no writes, as the background writer and the `leaders` probe saw it.

use super::case_folder::clock;
use crate::case::Action;
use crate::history::{Event, History};

const MOST_SHOWN: usize = 5;

/// The spans from an event for which `down` is true to the next for which it is false, or to the next settling.
fn spans(history: &History, what: &str, down: fn(&Event) -> Option<bool>) -> Option<String> {
    let (mut spans, mut since) = (Vec::new(), None);
    for entry in &history.entries {
        match down(&entry.event).or(matches!(entry.event, Event::Settled).then_some(false)) {
            Some(true) => since = since.or(Some(entry.at)),
            Some(false) => spans.extend(since.take().map(|since| (since, entry.at))),
            None => {}
        }
    }
    spans.extend(since.zip(history.entries.last().map(|last| last.at)));
    let total: u64 = spans.iter().map(|(from, to)| to.saturating_sub(*from)).sum();
    spans.sort_by_key(|(from, to)| std::cmp::Reverse(to.saturating_sub(*from)));
    let longest = spans.len().min(MOST_SHOWN);
    spans[..longest].sort_unstable();
    let shown = spans.iter().take(MOST_SHOWN).map(|(from, to)| format!("{} to {}", clock(*from), clock(*to)));
    let shown: Vec<_> = shown.chain((spans.len() > MOST_SHOWN).then(|| "and shorter ones".to_owned())).collect();
    (!spans.is_empty()).then(|| format!("{what} for {:.1} s: {}", total as f64 / 1000.0, shown.join(", ")))
}

/// Nothing if the case has no background writer, or if all was available throughout.
pub fn describe(history: &History) -> Option<String> {
    history.script.actions().find(|action| matches!(action, Action::KeepWriting))?;
    let whole = spans(history, "unavailable", |event| match event {
        Event::Unwritten { .. } => Some(true),
        event => matches!(event, Event::Wrote { .. }).then_some(false),
    });
    let is_tested = history.script.actions().any(|action| action.effects().tests_availability);
    let background = |event: &Event| matches!(event, Event::Wrote { key, .. } if key.starts_with('w'));
    let taken = history.entries.iter().filter(|entry| background(&entry.event)).count();
    let whole =
        whole.or((is_tested && taken > 0).then(|| format!("available throughout: {taken} writes in the background")));
    // The writer goes on to the next member, and so does not notice this.
    let part = spans(history, "a shard had no leader", |event| {
        let Event::Leaders { answer: Ok(shares), .. } = event else { return None };
        Some(shares.iter().any(|share| !shares.iter().any(|other| other.writes && other.shard == share.shard)))
    });
    whole.into_iter().chain(part).reduce(|whole, part| format!("{whole}\n{part}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::story::Story;

    #[test]
    fn an_outage_lasts_until_the_next_acknowledged_write() {
        let mut story = Story::settled(1, "");
        story.step(Action::KeepWriting, &[]);
        assert_eq!(describe(&story.history), None);
        let refused = || Event::Unwritten { why: String::new() };
        story.wait(890).add(refused()).add(refused()).wait(1480).add(Event::Wrote { key: "a".into(), unready: None });
        assert!(describe(&story.history).unwrap().starts_with("unavailable for 1.5 s: 1.0"));
    }
}
