//! A profile's regular expressions for `grep -E`, which matches line by line.

/// None if grep cannot say it: a flag, a lazy repetition, a line break, or an escape that it lacks.
pub fn extended(source: &str) -> Option<String> {
    regex::Regex::new(source).ok().filter(|_| source.chars().all(|c| c == ' ' || c.is_ascii_graphic()))?;
    let (mut text, mut in_class, mut chars) = (String::new(), false, source.chars().peekable());
    while let Some(c) = chars.next() {
        let escaped = if c == '\\' { chars.next() } else { None };
        let class = [('d', "0-9"), ('w', "[:alnum:]_"), ('s', "[:space:]")];
        let class = class.into_iter().find(|(letter, _)| escaped.is_some_and(|it| it.eq_ignore_ascii_case(letter)));
        match (escaped, class, in_class) {
            (Some('d' | 'w' | 's'), Some((_, class)), true) => text += class,
            (Some(letter), Some((_, class)), false) => {
                text += &format!("[{}{class}]", if letter.is_lowercase() { "" } else { "^" })
            }
            (Some(c), _, false) if r"b\.[()*+?{|^$".contains(c) => text.extend(['\\', c]),
            (Some(c), _, _) if r#".\"'/:"#.contains(c) || (!in_class && "]}-".contains(c)) => text.push(c),
            (Some(']'), _, true) if text.ends_with('[') || text.ends_with("[^") => text.push(']'),
            (Some(_), ..) => return None,
            (None, _, true) if "[&~".contains(c) || (c == '-' && !is_plain_dash(&text, chars.peek())) => return None,
            (None, _, false) if c == '(' && chars.next_if_eq(&'?').is_some() => {
                text.push(chars.next_if_eq(&':').map(|_| c)?)
            }
            (None, _, false) if "*+?}".contains(c) && chars.peek() == Some(&'?') => return None,
            (None, _, false) if c == '{' && chars.peek().is_none_or(|it| !it.is_ascii_digit()) => return None,
            (None, ..) => {
                in_class = if in_class { c != ']' || text.ends_with('[') || text.ends_with("[^") } else { c == '[' };
                text.push(c);
            }
        }
    }
    Some(text)
}

/// Whether a dash in a class is its last member, or makes a range. After another range or a named class it is neither.
fn is_plain_dash(before: &str, next: Option<&char>) -> bool {
    next == Some(&']')
        || !(next == Some(&'-') || before.ends_with([']', '_']) || before.chars().nth_back(1) == Some('-'))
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
