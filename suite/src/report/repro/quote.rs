//! Text as shell words and comments, in which it stays text.

/// Characters of the private use area that stand for a shell variable inside a text.
const OPEN: char = '\u{f8f0}';
const CLOSE: char = '\u{f8f1}';
/// The variables that a text may name. With any other, the marks are text like the rest.
const VARIABLES: [&str; 9] = ["namespace", "pod", "pod_ip", "pod_uid", "key", "SECONDS", "port", "KUBECONFIG", "work"];
const COMMENT_WIDTH: usize = 110;

/// Text that [`Quoter::word`] turns into the value of a variable.
pub fn hole(variable: &str) -> String {
    format!("{OPEN}{variable}{CLOSE}")
}

/// Quotes the texts of one case, whose namespace is not the script's.
pub struct Quoter<'a> {
    pub namespace: &'a str,
}

impl Quoter<'_> {
    /// One word, with its holes and the recorded namespace as variables.
    pub fn word(&self, text: &str) -> String {
        let text =
            if self.namespace.is_empty() { text.into() } else { text.replace(self.namespace, &hole("namespace")) };
        let (mut word, mut rest) = (String::new(), text.as_str());
        let next = |rest: &str| VARIABLES.iter().filter_map(|name| Some((rest.find(&hole(name))?, *name))).min();
        while let Some((at, name)) = next(rest) {
            word.extend((at > 0).then(|| quoted(&rest[..at])));
            word += &match name {
                "pod_ip" => r#""$(field "pod/$pod" '{.status.podIP}')""#.into(),
                "pod_uid" => r#""$(field "pod/$pod" '{.metadata.uid}')""#.into(),
                _ => format!("\"${name}\""),
            };
            rest = &rest[at + hole(name).len()..];
        }
        match word.is_empty() {
            true => literal(rest),
            false if rest.is_empty() => word,
            false => word + &quoted(rest),
        }
    }

    pub fn words(&self, texts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
        texts.into_iter().map(|text| self.word(text.as_ref())).collect::<Vec<_>>().join(" ")
    }
}

/// One word that is exactly this text.
pub fn literal(text: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-./:=@+".contains(c);
    // Bash would take these for text too, but a reader and shellcheck might not.
    let keyword = ["do", "done", "then", "fi", "esac"].contains(&text) || text.starts_with('=');
    if !text.is_empty() && text.chars().all(plain) && !keyword { text.to_owned() } else { quoted(text) }
}

fn visible(c: char) -> bool {
    c == ' ' || c.is_ascii_graphic() || c.is_alphanumeric()
}

fn quoted(text: &str) -> String {
    if text.chars().all(|c| visible(c) && c != '\'') && !text.ends_with('\\') && !text.starts_with('~') {
        return format!("'{text}'");
    }
    let mut word = String::from("$'");
    // No argument can hold a NUL.
    for c in text.replace('\0', "\u{fffd}").chars() {
        match c {
            '\'' | '\\' => word.extend(['\\', c]),
            '\n' => word += "\\n",
            c if visible(c) && c != '~' => word.push(c),
            c => word.extend(c.to_string().bytes().map(|byte| format!("\\{byte:03o}"))),
        }
    }
    word + "'"
}

/// The text on one line, with whatever a terminal would act on spelt out.
pub fn one_line(text: &str) -> String {
    let spell = |c: char| if visible(c) { c.to_string() } else { c.escape_unicode().to_string() };
    text.split_whitespace().collect::<Vec<_>>().join(" ").chars().map(spell).collect()
}

/// Comment lines. `lead` starts each, and must keep shellcheck from taking the text for a directive.
pub fn comment(lead: &str, text: &str) -> String {
    let mut lines: Vec<String> = vec![];
    for word in one_line(text).split(' ') {
        match lines.last_mut().filter(|line| line.len() + word.len() < COMMENT_WIDTH) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(format!("{lead}{word}")),
        }
    }
    lines.iter().flat_map(|line| [line, "\n"]).collect()
}

/// A name that awk, sed and the shell can all take as it is.
pub fn plain(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c), "_")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{hostile, runs};

    proptest::proptest! {
        #![proptest_config(runs(64))]

        #[test]
        fn any_text_stays_one_word_or_a_comment_in_bash(text in hostile()) {
            let script = format!("{}printf '<%s>' {}", comment("# ", &text), Quoter { namespace: "" }.word(&text));
            let ran = std::process::Command::new("bash").args(["-c", &script]).output().unwrap();
            assert_eq!(String::from_utf8_lossy(&ran.stdout), format!("<{}>", text.replace('\0', "\u{fffd}")));
            assert!(ran.stderr.is_empty());
        }
    }
}
