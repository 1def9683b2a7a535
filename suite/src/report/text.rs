//! Keeps text from logs and objects plain text: on a terminal, in a CI log and in Markdown.

/// Text that can neither move the cursor, reorder what is shown, nor give commands to a CI system.
pub fn sanitize(text: &str) -> String {
    text.lines().map(sanitize_line).collect::<Vec<_>>().join("\n")
}

/// The same, in one line.
pub fn sanitize_line(line: &str) -> String {
    let steers = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let line = if line.contains('\x1b') { console::strip_ansi_codes(line) } else { line.into() };
    let line = line.replace(steers, " ").replace("##[", "## [").replace("##vso[", "## vso[");
    if line.trim_start().starts_with("::") { line.replacen("::", ": :", 1) } else { line }
}

/// At most `most` bytes of `text`, and a mark if there was more.
pub fn clip(text: &str, most: usize) -> String {
    if text.len() <= most { text.to_owned() } else { format!("{} [cut]", &text[..text.floor_char_boundary(most)]) }
}

/// Backticks that outnumber every run of them in `text`.
fn backticks(text: &str, fewest: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).fold(fewest, usize::max))
}

/// A Markdown code span.
pub fn code(text: &str) -> String {
    let text = sanitize_line(text);
    let (ticks, pad) = (backticks(&text, 1), if text.contains('`') || text.is_empty() { " " } else { "" });
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

/// A Markdown code block.
pub fn block(language: &str, text: &str) -> String {
    let text = sanitize(text);
    let fence = backticks(&text, 3);
    format!("{fence}{language}\n{text}\n{fence}")
}

/// A sentence in Markdown, with its own code spans kept. A word that could mean anything else goes into one too, since
/// a backslash does not stop GitHub from seeing a mention or a link.
pub fn prose(text: &str) -> String {
    let text = sanitize_line(text);
    let parts: Vec<_> =
        if text.matches('`').count().is_multiple_of(2) { text.split('`').collect() } else { vec![&text] };
    let word = |word: &str| {
        let plain = word.chars().all(|c| c.is_alphanumeric() || ".,:;/()'\"-=+%?!".contains(c));
        if plain && !word.contains("://") && !word.contains("www.") { word.to_owned() } else { code(word) }
    };
    let mut markdown = String::new();
    for (index, part) in parts.into_iter().enumerate() {
        let part = if index % 2 == 1 { code(part) } else { part.split(' ').map(word).collect::<Vec<_>>().join(" ") };
        // Two spans that touch would read as one longer delimiter.
        if markdown.ends_with('`') && part.starts_with('`') {
            markdown.push(' ');
        }
        markdown += &part;
    }
    markdown
}

/// A row of a Markdown table, from cells that are Markdown already.
pub fn row<S: AsRef<str>>(cells: impl IntoIterator<Item = S>) -> String {
    cells.into_iter().fold("|".to_owned(), |row, cell| format!("{row} {} |", cell.as_ref().replace('|', "\\|")))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use pulldown_cmark::{Event, Options, Parser};

    use super::*;
    use crate::fuzz::{hostile, runs};

    #[rstest]
    #[case("pod db-0 (ready), 3/3", "pod db-0 (ready), 3/3")]
    #[case("set `a.b` to 2", "set `a.b` to 2")]
    #[case("ask @octocat, see #1 or https://x.test", "ask `@octocat,` see `#1` or `https://x.test`")]
    #[case("<b>x</b>\n# ![a](b)", "`<b>x</b>` `#` `![a](b)`")]
    #[case("odd `@one", "odd `` `@one ``")]
    #[case("`a`@b\\`c`", "`a` `@b\\` `c`")]
    fn prose_has_no_markup_but_code(#[case] text: &str, #[case] wanted: &str) {
        assert_eq!(prose(text), wanted);
    }

    #[test]
    fn a_block_outlasts_the_fences_inside_it() {
        assert_eq!(block("text", "````\n ::error::\x1b[31mx\0"), "`````text\n````\n : :error::x \n`````");
    }

    proptest::proptest! {
        #![proptest_config(runs(256))]

        #[test]
        fn any_text_stays_text_in_markdown(text in hostile()) {
            let page = format!("a {}\n\n{}\n\n|a|\n|-|\n{}\n", prose(&text), block("", &text), row([code(&text)]));
            let markup = Parser::new_ext(&page, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH)
                .filter(|event| !matches!(event, Event::Text(_) | Event::Code(_) | Event::End(_)));
            // The paragraph, the block, and the table with its two rows of one cell.
            assert_eq!(markup.count(), 7, "{page}");
        }

        #[test]
        fn no_text_steers_a_terminal_or_a_ci_system(text in hostile()) {
            for line in sanitize(&text).split('\n') {
                assert!(!line.contains(char::is_control) && !line.contains("##[") && !line.trim_start().starts_with("::"));
            }
        }
    }
}
