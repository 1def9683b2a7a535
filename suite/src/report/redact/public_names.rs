//! The names that any listing of the namespace shows. Checks need them, and a Secret that repeats one hides nothing.

use std::collections::HashSet;
use std::ops::Range;

/// What every cluster says, whatever its Secrets hold.
const COMMONPLACE: &str = "default.svc.cluster.local localhost true false null none https";

pub struct PublicNames {
    names: HashSet<String>,
    /// The same, as one text.
    listing: String,
    /// The names of images and kinds, of which every part is public, as the user `postgres` is of the image.
    software: String,
    /// Each two words that follow each other in a name, with what joins them.
    joints: HashSet<String>,
}

fn is_joint(c: char) -> bool {
    !c.is_ascii_alphanumeric()
}

fn is_port(text: &str) -> bool {
    text.len() <= 5 && text.bytes().all(|b| b.is_ascii_digit())
}

/// The two words on either side of the one byte at `at`, with that byte.
fn joint(text: &str, at: usize) -> Option<&str> {
    let (before, after) = (text.get(..at)?, text.get(at + 1..)?);
    let start = before.trim_end_matches(|c| !is_joint(c)).len();
    let end = text.len() - after.trim_start_matches(|c| !is_joint(c)).len();
    (start < at && at + 1 < end).then(|| &text[start..end])
}

impl PublicNames {
    pub fn new(names: &HashSet<String>, software: &HashSet<String>) -> Self {
        let listed = |names: &HashSet<String>| names.iter().fold(String::new(), |all, name| all + "\n" + name);
        let joints = names.iter().flat_map(|name| name.match_indices(is_joint).filter_map(|(at, _)| joint(name, at)));
        let software = COMMONPLACE.to_owned() + &listed(software);
        Self {
            names: names.clone(),
            listing: listed(names) + &software,
            software,
            joints: joints.map(Into::into).collect(),
        }
    }

    /// Whether `text` is a name, a port, or an address that is made of those.
    pub fn is(&self, text: &str) -> bool {
        let address = text.len() >= 12 && text.contains('.');
        self.names.contains(text)
            || is_port(text)
            || self.software.contains(text)
            || (address
                && text.split(['.', ':', '/', '@', ',']).all(|part| is_port(part) || self.listing.contains(part)))
    }

    /// The same, or a part of a name.
    pub fn has(&self, text: &str) -> bool {
        self.listing.contains(text) || self.is(text)
    }

    /// Whether the text around `range` goes on as a name does.
    pub fn surrounds(&self, text: &str, range: &Range<usize>) -> bool {
        let mut edges = range.start.checked_sub(1).into_iter().chain([range.end]);
        edges.any(|at| joint(text, at).is_some_and(|joint| self.joints.contains(joint)))
    }
}
