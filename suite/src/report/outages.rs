//! When the application took no writes, as the background writer saw it.

use super::case_folder::clock;
use crate::history::{Event, History};

const MOST_SHOWN: usize = 5;

/// Each runs from the first key that no member took to the next that one did, or to the next settling.
fn outages(history: &History) -> Vec<(u64, u64)> {
    let (mut outages, mut since) = (Vec::new(), None);
    for entry in &history.entries {
        match entry.event {
            Event::Unwritten { .. } => since = since.or(Some(entry.at)),
            Event::Wrote { .. } | Event::Settled => outages.extend(since.take().map(|since| (since, entry.at))),
            _ => {}
        }
    }
    outages.extend(since.zip(history.entries.last().map(|last| last.at)));
    outages
}

/// Nothing if the writer was never turned away.
pub fn describe(history: &History) -> Option<String> {
    let outages = outages(history);
    let total: u64 = outages.iter().map(|(from, to)| to.saturating_sub(*from)).sum();
    let spans = outages.iter().take(MOST_SHOWN).map(|(from, to)| format!("{} to {}", clock(*from), clock(*to)));
    let spans: Vec<_> = spans.chain((outages.len() > MOST_SHOWN).then(|| "and later".to_owned())).collect();
    (!outages.is_empty()).then(|| format!("unavailable for {:.1} s: {}", total as f64 / 1000.0, spans.join(", ")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::story::Story;

    #[test]
    fn an_outage_lasts_until_the_next_acknowledged_write() {
        let mut story = Story::settled(1, "");
        assert_eq!(describe(&story.history), None);
        let refused = || Event::Unwritten { why: String::new() };
        story.wait(910).add(refused()).add(refused()).wait(1480).add(Event::Wrote { key: "a".into() });
        assert!(describe(&story.history).unwrap().starts_with("unavailable for 1.5 s: 1.0"));
    }
}
