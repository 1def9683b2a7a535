//! What a probe's output means.

use std::collections::{BTreeSet, HashSet};

use sha2::{Digest, Sha256};

use crate::history::{ListedMember, Object, ShardRole};
use crate::profile::{Pattern, Probe, Role};

const LONGEST_EXCERPT: usize = 300;

pub fn members(probe: &Probe, pod: &Object, answer: &str) -> Vec<ListedMember> {
    let found = probe.find.iter().flat_map(|find| {
        let id = |found: regex::Captures<'_>| found.get(1).map_or(pod.name.as_str(), |id| id.as_str()).to_owned();
        find.pattern.captures_iter(answer).map(move |found| ListedMember { id: id(found), role: find.role })
    });
    found.collect()
}

pub fn shares(probe: &Probe, pod: &Object, answer: &str) -> Vec<ShardRole> {
    let shares = probe.find.iter().flat_map(|find| {
        find.pattern.captures_iter(answer).map(|found| ShardRole {
            shard: found.get(1).map_or("", |shard| shard.as_str()).to_owned(),
            pod: pod.name.clone(),
            writes: find.role == Some(Role::Leader),
        })
    });
    shares.collect()
}

/// Any of these may be a key.
pub fn words(answer: &str) -> impl Iterator<Item = &str> {
    answer.split(|c: char| !c.is_ascii_alphanumeric())
}

/// The order of the matches does not count, since applications list members in any.
pub fn digest<'a>(pattern: &Pattern, answers: impl Iterator<Item = &'a str>) -> String {
    let mut matches: Vec<_> = answers.flat_map(|answer| pattern.find_iter(answer).map(|it| it.as_str())).collect();
    matches.sort_unstable();
    hex::encode(&Sha256::digest(matches.join("\n"))[..8])
}

pub fn unmatched(pod: &Object, answer: &str) -> String {
    format!("no `find` pattern matches what {pod} printed: {}", excerpt(answer))
}

/// Whole words from the start of an answer, so that a secret is either all there, and can be removed, or not there.
pub fn excerpt(answer: &str) -> String {
    let mut room = LONGEST_EXCERPT;
    let fits = |word: &&str| room.checked_sub(word.len() + 1).inspect(|left| room = *left).is_some();
    let words: Vec<_> = answer.split_whitespace().take_while(fits).collect();
    if words.is_empty() { format!("({} bytes)", answer.len()) } else { format!("\"{}\"", words.join(" ")) }
}

/// What the `write` probe printed for keys that could then be read. Many clients exit 0 on an error, and print that.
#[derive(Default)]
pub struct Acknowledgements(HashSet<BTreeSet<String>>);

/// A word with a digit is a key, a pod's name, a count or a time, and differs from one write to the next.
fn wording(answer: &str) -> BTreeSet<String> {
    let words = answer.split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c));
    let is_plain = |word: &&str| word.contains(char::is_alphabetic) && !word.contains(char::is_numeric);
    words.filter(is_plain).map(str::to_owned).collect()
}

impl Acknowledgements {
    pub fn add(&mut self, answer: &str) {
        self.0.insert(wording(answer));
    }

    /// Whether it has their wording or, if they differ among themselves, the words that they all have.
    pub fn resemble(&self, answer: &str) -> bool {
        let words = wording(answer);
        match self.0.iter().next() {
            None => true,
            Some(only) if self.0.len() == 1 => *only == words,
            Some(first) => first.iter().all(|word| words.contains(word) || self.0.iter().any(|it| !it.contains(word))),
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(&["OK\n"], "OK\n", "READONLY You can't write against a read only replica.")]
    #[case(&[""], "\n", "error: not the leader")]
    #[case(&["Created /s3k1 on demo-0"], "Created /w7x on demo-12", "")]
    #[case(&[r#"{"ok":true,"rev":7}"#], r#"{"ok":true,"rev":8}"#, r#"{"ok":false,"rev":8}"#)]
    #[case(&["stored as qwe", "stored as rty"], "stored as uio", "refused as a follower")]
    fn an_error_is_unlike_the_writes_that_were_read_back(
        #[case] proved: &[&str],
        #[case] ok: &str,
        #[case] error: &str,
    ) {
        let mut acknowledgements = Acknowledgements::default();
        assert!(acknowledgements.resemble(error));
        proved.iter().for_each(|answer| acknowledgements.add(answer));
        assert!(acknowledgements.resemble(ok) && !acknowledgements.resemble(error));
    }
}
