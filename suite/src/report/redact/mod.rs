//! Takes secrets out of text and objects.
//!
//! [`Secrets`] learns which values are secret and which are public. The [`Redactor`] that it makes replaces the secret
//! ones in any of their forms, and whatever has the shape of a credential.

mod finder;
mod forms;
mod keys;
mod shapes;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use finder::Finder;
use tree::Sort;

/// Stands for a secret. It is valid in a label, a URL, YAML and a shell, so manifests that hold it still apply.
pub const MARK: &str = "REDACTED";

/// What every cluster says, whatever its Secrets hold.
const COMMONPLACE: &str = "default.svc.cluster.local localhost true false null none https";

#[derive(Clone, Default)]
pub struct Secrets {
    values: BTreeSet<Vec<u8>>,
    public: HashSet<String>,
    /// The versions of an object repeat most of its strings.
    searched: HashSet<String>,
}

impl Secrets {
    /// Those of this process's environment.
    pub fn of_environment() -> Self {
        let mut secrets = Self::default();
        for (name, value) in std::env::vars_os() {
            secrets.learn_variable(&name.to_string_lossy(), &value.to_string_lossy());
        }
        secrets
    }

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

    /// Learns the passwords and the names in an object, a profile or a case.
    pub fn learn(&mut self, mut value: Value) {
        tree::visit(&mut value, &mut |sort, text| match sort {
            Sort::Name if !self.public.contains(text) => drop(self.public.insert(text.clone())),
            Sort::Name => {}
            Sort::Text => self.learn_text(text),
            Sort::Password | Sort::Credential => self.add(text.as_str()),
            Sort::Encoded => self.add(decoded(text)),
        });
    }

    fn learn_text(&mut self, text: &str) {
        if !self.searched.contains(text) {
            self.searched.insert(text.to_owned());
            self.values.extend(shapes::find(text).into_iter().map(|range| text[range].into()));
        }
    }

    pub fn redactor(&self) -> Redactor {
        let public = Public(self.public.iter().fold(COMMONPLACE.to_owned(), |all, name| all + "\n" + name));
        let pieces: BTreeSet<&[u8]> = self.values.iter().flat_map(|value| forms::pieces(value)).collect();
        let secret = pieces.into_iter().filter(|piece| !str::from_utf8(piece).is_ok_and(|text| public.has(text)));
        Redactor { finder: Finder::new(secret.flat_map(forms::of)), public }
    }
}

fn decoded(text: &str) -> Vec<u8> {
    STANDARD.decode(text.split_whitespace().collect::<String>()).unwrap_or_else(|_| text.into())
}

/// The names that any listing of the namespace shows. Checks need them, and a Secret that repeats one hides nothing.
struct Public(String);

impl Public {
    fn has(&self, text: &str) -> bool {
        let known = |part: &str| self.0.contains(part) || (part.len() <= 5 && part.bytes().all(|b| b.is_ascii_digit()));
        let address = text.len() >= 12 && text.contains('.');
        known(text) || (address && text.split(['.', ':', '/', '@', ',']).all(known))
    }
}

pub struct Redactor {
    finder: Finder,
    public: Public,
}

impl Redactor {
    /// `text` without secrets, in as many lines as before.
    pub fn text(&self, text: &str) -> String {
        let mut found = self.finder.find(text, &|part| self.public.has(part));
        found.extend(shapes::find(text).into_iter().filter(|range| !self.public.0.contains(&text[range.clone()])));
        replace(text, found)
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
        tree::visit(value, &mut |sort, text| {
            let public = |bytes: &[u8]| str::from_utf8(bytes).is_ok_and(|text| self.public.has(text.trim()));
            let clean = match sort {
                Sort::Name => return,
                Sort::Credential if public(text.as_bytes()) => return,
                Sort::Encoded if public(&decoded(text)) => return,
                Sort::Encoded => STANDARD.encode(MARK),
                Sort::Password | Sort::Credential => MARK.to_owned(),
                Sort::Text => seen.entry(text.clone()).or_insert_with(|| self.text(text)).clone(),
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
