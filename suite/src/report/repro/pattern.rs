//! A profile's regular expressions for `grep -E`, which matches line by line.

use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Class, Hir, HirKind, Look};

#[derive(Default)]
struct Extended {
    text: String,
}

/// None if grep cannot say it: a lazy repetition, a line break, or a class beyond ASCII.
pub fn extended(source: &str) -> Option<String> {
    let parsed = ParserBuilder::new().multi_line(true).crlf(true).unicode(false).utf8(false).build().parse(source);
    let mut extended = Extended::default();
    extended.push(&parsed.ok()?)?;
    Some(extended.text)
}

impl Extended {
    fn push(&mut self, node: &Hir) -> Option<()> {
        match node.kind() {
            HirKind::Empty => self.text += ".{0}",
            HirKind::Literal(literal) => self.literal(std::str::from_utf8(&literal.0).ok()?)?,
            HirKind::Class(class) => self.text += &bracket(class)?,
            HirKind::Look(Look::StartLF | Look::StartCRLF) => self.text.push('^'),
            HirKind::Look(Look::EndLF | Look::EndCRLF) => self.text.push('$'),
            HirKind::Look(Look::WordAscii) => self.text += r"\b",
            HirKind::Look(_) => return None,
            HirKind::Repetition(repetition) if !repetition.greedy => return None,
            HirKind::Repetition(repetition) => {
                let single = match repetition.sub.kind() {
                    HirKind::Literal(literal) => literal.0.len() == 1,
                    kind => matches!(kind, HirKind::Class(_) | HirKind::Capture(_) | HirKind::Alternation(_)),
                };
                if single { self.push(&repetition.sub) } else { self.group(std::slice::from_ref(&repetition.sub)) }?;
                self.text += &match (repetition.min, repetition.max) {
                    (0, None) => "*".into(),
                    (1, None) => "+".into(),
                    (0, Some(1)) => "?".into(),
                    (min, max) => format!("{{{min},{}}}", max.map(|max| max.to_string()).unwrap_or_default()),
                };
            }
            HirKind::Capture(capture) => match capture.sub.kind() {
                HirKind::Alternation(choices) => self.group(choices)?,
                _ => self.group(std::slice::from_ref(&capture.sub))?,
            },
            HirKind::Concat(nodes) => nodes.iter().try_for_each(|node| self.push(node))?,
            HirKind::Alternation(choices) => self.group(choices)?,
        }
        Some(())
    }

    fn group(&mut self, choices: &[Hir]) -> Option<()> {
        for (index, choice) in choices.iter().enumerate() {
            self.text.push(if index == 0 { '(' } else { '|' });
            self.push(choice)?;
        }
        self.text.push(')');
        Some(())
    }

    fn literal(&mut self, text: &str) -> Option<()> {
        for c in text.chars() {
            match c {
                '\n' | '\r' | '\0' => return None,
                c if r"\.[()*+?{|^$".contains(c) => self.text.extend(['\\', c]),
                c => self.text.push(c),
            }
        }
        Some(())
    }
}

fn bracket(class: &Class) -> Option<String> {
    let class = match class {
        Class::Bytes(bytes) => bytes.clone(),
        Class::Unicode(unicode) => unicode.to_byte_class()?,
    };
    let has = |byte: u8| class.iter().any(|range| (range.start()..=range.end()).contains(&byte));
    let negated = has(0x80);
    // A line holds no line break, so whether the class has them makes no difference.
    let mut listed: Vec<u8> = (1..0x80).filter(|byte| has(*byte) != negated && !b"\r\n".contains(byte)).collect();
    let mut take = |bytes: &[u8]| {
        let all = bytes.iter().all(|byte| listed.contains(byte));
        listed.retain(|byte| !(all && bytes.contains(byte)));
        all
    };
    let mut text = String::from(if take(b"]") { "]" } else { "" });
    for (first, last) in [('0', '9'), ('A', 'Z'), ('a', 'z')] {
        text.extend(take(&Vec::from_iter(first as u8..=last as u8)).then(|| format!("{first}-{last}")));
    }
    text.extend(take(b" \t\x0b\x0c").then_some("[:space:]"));
    let (caret, dash) = (take(b"^"), take(b"-"));
    text.extend(listed.into_iter().map(char::from));
    Some(match (negated, text.as_str(), caret, dash) {
        (true, "", false, false) => ".".into(),
        (false, "", false, false) => return None,
        (false, "", true, false) => r"\^".into(),
        (false, "", true, true) => "[-^]".into(),
        _ => {
            let mark = |wanted: bool, mark: &'static str| if wanted { mark } else { "" };
            format!("[{}{text}{}{}]", mark(negated, "^"), mark(caret, "^"), mark(dash, "-"))
        }
    })
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::sample::select;

    use super::*;
    use crate::fuzz::{damage, runs};

    const SOURCES: &[&str] =
        &[r"^slave[0-9]+:ip=([^,]+),.*online$", r"(?i)(?:role|x):([\]^a-z-]+)\b", r#""node":\s*"(\S+)?@([\w.-]*)"|$"#];

    proptest::proptest! {
        #![proptest_config(runs(128))]

        #[test]
        fn fuzz_a_pattern_is_refused_or_grep_takes_it(source in select(SOURCES), damage in damage()) {
            if let Some(text) = extended(&damage.text(source)) {
                assert!(!text.contains(['\n', '\r', '\0']), "{text:?}");
                // The status is 2 for a pattern that is not well formed.
                let mut bash = Command::new("bash");
                bash.args(["-c", r#"grep -qE -e "$PATTERN" <<<a"#]).env("LC_ALL", "C").env("PATTERN", &text);
                assert!(matches!(bash.output().unwrap().status.code(), Some(0 | 1)), "{text:?}");
            }
        }
    }
}
