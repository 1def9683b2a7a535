//! Takes secrets out of text and objects.
//!
//! [`Secrets`] learns which values are secret and which are public. The [`Redactor`] that it makes replaces the secret
//! ones in any of their forms, and whatever has the shape of a credential.

mod arguments;
mod encodings;
mod finder;
mod keys;
mod patterns;
mod public_names;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use finder::{Finder, stands_alone};
use public_names::PublicNames;
use tree::TextClass;
pub use tree::leaves;

/// Stands for a secret. It is valid in a label, a URL, YAML and a shell, so manifests that hold it still apply.
pub const MARK: &str = "REDACTED";

#[derive(Clone, Default)]
pub struct Secrets {
    values: BTreeSet<Vec<u8>>,
    /// Secret unless they are part of a name, as the hash in an image's tag is.
    guesses: BTreeSet<String>,
    public: HashSet<String>,
    software: HashSet<String>,
    /// The versions of an object repeat most of its strings.
    searched: HashSet<String>,
}

impl Secrets {
    pub fn add(&mut self, value: impl Into<Vec<u8>>) {
        self.values.insert(value.into());
    }

    /// Learns from an environment variable or a `--set` value.
    pub fn learn_variable(&mut self, name: &str, value: &str) {
        if keys::variable(name).is_some() && keys::is_literal(value) {
            self.add(value);
        }
        self.learn_text(value);
    }

    /// Takes a value that the user gave for a password if it looks like one, whatever it is called.
    pub fn guess(&mut self, value: &str) {
        self.guesses.extend(arguments::looks_random(value).then(|| value.to_owned()));
    }

    /// The same for each word of each text in `value`.
    pub fn guess_words(&mut self, mut value: Value) {
        for text in leaves(&mut value).iter().filter_map(|leaf| leaf.as_str()) {
            text.split(|c: char| c.is_whitespace() || "\"'=,;()".contains(c)).for_each(|word| self.guess(word));
        }
    }

    /// Learns the passwords and the names in an object, a profile or a case.
    pub fn learn(&mut self, mut value: Value) {
        tree::visit(&mut value, &mut |class, text| match class {
            TextClass::Name if !self.public.contains(text) => drop(self.public.insert(text.clone())),
            TextClass::Software if !self.software.contains(text) => drop(self.software.insert(text.clone())),
            TextClass::Name | TextClass::Software => {}
            TextClass::Text | TextClass::Label => self.learn_text(text),
            TextClass::Password | TextClass::Credential => self.add(text.as_str()),
            TextClass::Encoded { .. } => self.add(decoded(text)),
        });
    }

    fn learn_text(&mut self, text: &str) {
        if !self.searched.contains(text) {
            self.searched.insert(text.to_owned());
            self.values.extend(patterns::find(text).into_iter().map(|(range, _)| text[range].into()));
        }
    }

    pub fn redactor(&self) -> Redactor {
        let public = PublicNames::new(&self.public, &self.software);
        let guesses = self.guesses.iter().filter(|guess| !public.has(guess)).map(String::as_bytes);
        let values = self.values.iter().map(Vec::as_slice).chain(guesses);
        let mut pieces: BTreeSet<&[u8]> = values.flat_map(encodings::pieces).collect();
        pieces.retain(|piece| !str::from_utf8(piece).is_ok_and(|text| public.is(text)));
        let (in_names, others): (Vec<_>, Vec<_>) =
            pieces.into_iter().partition(|piece| str::from_utf8(piece).is_ok_and(|text| public.has(text)));
        let finder = |pieces: Vec<&[u8]>| Finder::new(pieces.into_iter().flat_map(encodings::of));
        Redactor { finder: finder(others), in_names: (!in_names.is_empty()).then(|| finder(in_names)), public }
    }
}

fn decoded(text: &str) -> Vec<u8> {
    STANDARD.decode(text.split_whitespace().collect::<String>()).unwrap_or_else(|_| text.into())
}

pub struct Redactor {
    finder: Finder,
    /// For the secrets that are also part of a name, in which they must stay.
    in_names: Option<Finder>,
    public: PublicNames,
}

impl Redactor {
    /// `text` without secrets, in as many lines as before.
    pub fn text(&self, text: &str) -> String {
        let mut found = self.find(text);
        let is_apart = |range: &Range<usize>| match text.get(range.clone()).is_some_and(|it| self.public.has(it)) {
            true => stands_alone(text.as_bytes(), range) && !self.public.surrounds(text, range),
            // It is encoded.
            false => true,
        };
        found.extend(self.in_names.iter().flat_map(|it| it.find(text, &|part| self.public.has(part))).filter(is_apart));
        replace(text, found)
    }

    /// Where the secrets are, but for those that are part of a name.
    fn find(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = self.finder.find(text, &|part| self.public.has(part));
        let is_secret =
            |(range, class): &patterns::Found| *class == TextClass::Password || !self.public.is(&text[range.clone()]);
        found.extend(patterns::find(text).into_iter().filter(is_secret).map(|(range, _)| range));
        found
    }

    /// For a script or a schema, which a guess could break: removes only what is known and too long to be a word of it.
    pub fn code(&self, text: &str) -> String {
        let mut found = self.finder.find(text, &|part| self.public.has(part));
        found.retain(|range| range.len() >= 12 || !text[range.clone()].bytes().all(|b| b.is_ascii_alphabetic()));
        replace(text, found)
    }

    /// Removes the secrets from `value`, and says whether it had any. `seen` spares the search of repeated strings.
    pub fn value(&self, value: &mut Value, seen: &mut HashMap<String, String>) -> bool {
        let mut changed = false;
        tree::visit(value, &mut |class, text| {
            let public = |bytes: &[u8]| str::from_utf8(bytes).is_ok_and(|text| self.public.is(text.trim()));
            let clean = match class {
                TextClass::Name | TextClass::Software => return,
                TextClass::Credential if public(text.as_bytes()) => return,
                TextClass::Encoded { password: false } if public(&decoded(text)) => return,
                TextClass::Encoded { .. } => STANDARD.encode(MARK),
                TextClass::Password | TextClass::Credential => MARK.to_owned(),
                TextClass::Label => {
                    let anywhere = seen.entry(text.clone()).or_insert_with(|| self.text(text));
                    if anywhere == text { return } else { replace(text, self.find(text)) }
                }
                TextClass::Text => seen.entry(text.clone()).or_insert_with(|| self.text(text)).clone(),
            };
            changed |= clean != *text;
            *text = clean;
        });
        changed
    }
}

fn replace(text: &str, mut found: Vec<Range<usize>>) -> String {
    found.sort_by_key(|range| range.start);
    let (mut clean, mut done) = (String::with_capacity(text.len()), 0);
    for range in found {
        let (start, end) = (text.floor_char_boundary(range.start), text.ceil_char_boundary(range.end));
        if start > done || clean.is_empty() {
            clean += &text[done..start];
            clean += MARK;
        }
        for line in text[start.max(done)..end.max(done)].split('\n').skip(1) {
            clean += "\n";
            clean += if line.is_empty() { "" } else { MARK };
        }
        done = done.max(end);
    }
    clean + &text[done..]
}
