//! Finds known secrets in one pass over a text, also where only a part of one is left.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use super::encodings::Encoding;

/// Forms are looked up by runs of this many bytes.
const ANCHOR: usize = 8;
/// This much of a secret counts wherever it stands. Where a line ends, the first [`ANCHOR`] bytes do.
const FRAGMENT: usize = 12;
const MOST_ANCHORS: usize = 2048;
const FILTER_BITS: u32 = 18;

pub struct Finder {
    encodings: Vec<Encoding>,
    /// For each anchor, the forms that hold it and where.
    anchors: HashMap<u64, Vec<(usize, usize)>>,
    /// Rules most positions out faster than the map can.
    filter: Vec<bool>,
    short: Vec<(String, bool)>,
}

fn slot(anchor: u64) -> usize {
    (anchor.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - FILTER_BITS)) as usize
}

impl Finder {
    pub fn new(encodings: impl Iterator<Item = Encoding>) -> Self {
        let mut finder =
            Self { encodings: vec![], anchors: HashMap::new(), filter: vec![false; 1 << FILTER_BITS], short: vec![] };
        for (text, dense) in encodings.map(|form| (form.text, form.dense)).collect::<BTreeMap<_, _>>() {
            let Some(last) = text.len().checked_sub(ANCHOR) else {
                let text = String::from_utf8_lossy(&text).into_owned();
                // Plain words are found only whole. What has capitals inside is encoded, or no word anyway.
                let word = !text.chars().skip(1).any(char::is_uppercase) || text.len() < 6;
                finder.short.push((text, word));
                continue;
            };
            let stride = (FRAGMENT - ANCHOR).max(text.len() / MOST_ANCHORS);
            for offset in (0..=if dense { last } else { 0 }).step_by(stride) {
                let anchor = text[offset..offset + ANCHOR].iter().fold(0, |run, byte| run << 8 | u64::from(*byte));
                let places = finder.anchors.entry(anchor).or_default();
                if offset == 0 || places.len() < 8 {
                    places.push((finder.encodings.len(), offset));
                }
                finder.filter[slot(anchor)] = true;
            }
            finder.encodings.push(Encoding { text, dense });
        }
        finder
    }

    /// Where secrets are. A part of one is passed over if `public` knows it.
    pub fn find(&self, text: &str, public: &dyn Fn(&str) -> bool) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        for (form, word) in &self.short {
            let ranges = text.match_indices(form.as_str()).map(|(start, form)| start..start + form.len());
            found.extend(ranges.filter(|range| !word || stands_alone(text.as_bytes(), range)));
        }
        let (mut anchor, mut done) = (0, 0);
        for (index, byte) in text.bytes().enumerate() {
            anchor = anchor << 8 | u64::from(byte);
            if !self.filter[slot(anchor)] || index < done || index + 1 < ANCHOR {
                continue;
            }
            for (form, offset) in self.anchors.get(&anchor).into_iter().flatten() {
                if let Some(range) = extend(&self.encodings[*form], *offset, text, index + 1 - ANCHOR, public) {
                    done = done.max(range.end);
                    found.push(range);
                }
            }
        }
        found
    }
}

/// How far `text` around `at` agrees with `form` around `offset`, if that is far enough to count.
fn extend(
    form: &Encoding,
    offset: usize,
    text: &str,
    at: usize,
    public: &dyn Fn(&str) -> bool,
) -> Option<Range<usize>> {
    let bytes = text.as_bytes();
    let before = bytes[..at].iter().rev().zip(form.text[..offset].iter().rev()).take_while(|(a, b)| a == b).count();
    let after = bytes[at..].iter().zip(&form.text[offset..]).take_while(|(a, b)| a == b).count();
    let range = at - before..at + after;
    if range.len() == form.text.len() {
        return Some(range);
    }
    let rest = &bytes[range.end..];
    let cut =
        before == offset && (rest.is_empty() || ["\n", "...", "…"].iter().any(|it| rest.starts_with(it.as_bytes())));
    let counts = cut || (form.dense && range.len() >= FRAGMENT);
    (counts && !text.get(range.clone()).is_some_and(public)).then_some(range)
}

pub fn stands_alone(text: &[u8], range: &Range<usize>) -> bool {
    let starts = match text[..range.start] {
        [.., b'\\', _] | [.., b'%', _, _] | [] => true,
        // The end of a colour code.
        [.., b'0'..=b'9', b'm'] => true,
        [.., last] => !last.is_ascii_alphanumeric(),
    };
    starts && !text.get(range.end).is_some_and(u8::is_ascii_alphanumeric)
}
