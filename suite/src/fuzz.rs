//! Random input for tests. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` override the number of runs and the fixed seed.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

/// Text that means something in YAML, CEL, Markdown, XML, HTML, the shell or a terminal.
const PIECES: &[&str] = &[
    "",
    " ",
    "\n",
    "\r",
    "\t",
    "\0",
    "\n\n",
    "    ",
    "a",
    "é",
    "on",
    "0",
    "1",
    "9",
    "-1",
    "0644",
    "1e9",
    "4294967295",
    "99999999999999999999",
    "null",
    "~",
    "'",
    "\"",
    "\\",
    "`",
    "```",
    "*",
    "_",
    "#",
    "|",
    "!",
    "?",
    "-",
    "- ",
    ": ",
    ",",
    ".",
    "=",
    "%",
    "[",
    "]",
    "{",
    "}",
    "(",
    ")",
    "<",
    ">",
    "&",
    "&a ",
    "*a",
    "<<: ",
    "---",
    "${{",
    "}}",
    "$(a)",
    "$a",
    "]]>",
    "<!--",
    "</script>",
    "&lt;",
    "@a",
    "https://a.test",
    "::a::",
    "##[",
    "\x1b[2J",
    "\u{85}",
    "\u{2028}",
    "\u{202e}",
    "\u{feff}",
    "\u{ffff}",
    "\u{e000}",
    "%\u{e000}",
];

pub fn runs(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

pub fn hostile() -> impl Strategy<Value = String> {
    let piece = prop_oneof![9 => select(PIECES).prop_map(String::from), 1 => any::<char>().prop_map(String::from)];
    vec(piece, 0..10).prop_map(|pieces| pieces.concat())
}

/// At a few places: how many bytes go, and which come.
#[derive(Clone, Debug)]
pub struct Damage(Vec<(Index, usize, Vec<u8>)>);

pub fn damage() -> impl Strategy<Value = Damage> {
    let bytes = prop_oneof![4 => select(PIECES).prop_map(Vec::from), 1 => vec(any::<u8>(), 1..5)];
    vec((any::<Index>(), prop_oneof![3 => 0..2_usize, 1 => 0..30_usize], bytes), 1..4).prop_map(Damage)
}

impl Damage {
    pub fn bytes(&self, whole: impl Into<Vec<u8>>) -> Vec<u8> {
        let mut bytes = whole.into();
        for (place, gone, new) in &self.0 {
            let start = place.index(bytes.len() + 1);
            bytes.splice(start..bytes.len().min(start + gone), new.iter().copied());
        }
        bytes
    }

    pub fn text(&self, whole: &str) -> String {
        String::from_utf8_lossy(&self.bytes(whole)).into_owned()
    }
}
