//! The fixed shell of `shell/`, cut down to what one case needs.
//!
//! A line that ends in `# if: A B` is kept when either part is wanted, and one with `# unless: A` when it is not.

use std::collections::BTreeSet;

macro_rules! files {
    ($($name:literal $(for $part:literal)?,)*) => {
        &[$((concat!($($part)?), include_str!(concat!("shell/", $name, ".sh")))),*]
    };
}

/// Each file with the parts that need it, if not every script does. What tells of the bug comes first.
const FILES: &[(&str, &str)] = files![
    "runaway" for "no-runaway",
    "volumes" for "volumes",
    "destroyed" for "no-destroy",
    "undersized" for "undersized",
    "data" for "data",
    "forgive" for "loses-writes",
    "settle",
    "removal" for "removal",
    "rollout" for "rollout",
    "stuck" for "stuck",
    "pick" for "delete disown",
    "delete" for "delete",
    "kill" for "kill",
    "hold" for "hold",
    "disown" for "disown",
    "refusal" for "refusal",
    "notices" for "disown refusal",
    "probe" for "members write",
    "members" for "members",
    "progress" for "progress",
    "write" for "write",
    "http" for "http",
    "within" for "within",
    "edge" for "edge",
    "look",
    "watch" for "watch",
    "marks" for "no-runaway undersized",
    "verdict",
    "operator",
    "main",
];

/// The optional parts that a script needs.
#[derive(Default)]
pub struct Parts(pub BTreeSet<&'static str>);

impl Parts {
    pub fn add(&mut self, part: &'static str) {
        self.0.insert(part);
    }

    pub fn add_if(&mut self, wanted: bool, part: &'static str) {
        self.0.extend(wanted.then_some(part));
    }

    /// Whether any of these parts, which are separated by spaces, is wanted.
    pub fn has(&self, parts: &str) -> bool {
        parts.split(' ').any(|part| self.0.contains(part))
    }

    pub fn text(&self) -> String {
        let wanted = FILES.iter().filter(|(parts, _)| parts.is_empty() || self.has(parts));
        // The first line lets shellcheck read the file alone.
        let cut =
            |text: &'static str| text.lines().skip(1).filter_map(|line| self.line(line)).flat_map(|it| [it, "\n"]);
        wanted.map(|(_, text)| cut(text).collect()).collect::<Vec<String>>().join("\n")
    }

    fn line<'a>(&self, line: &'a str) -> Option<&'a str> {
        match (line.rsplit_once(" # if: "), line.rsplit_once(" # unless: ")) {
            (Some((code, parts)), _) => self.has(parts).then_some(code),
            (_, Some((code, parts))) => (!self.has(parts)).then_some(code),
            _ => Some(line),
        }
    }
}
