//! HTML in which text stays text: whatever is not [`Html`] already is escaped on its way in.

/// Markup that we wrote.
#[derive(Default)]
pub struct Html(pub String);

/// Like `format!`, with every argument escaped. `concat!` rules out `{name}`, which would go round the escaping.
macro_rules! markup {
    ($format:literal $(, $part:expr)* $(,)?) => {{
        #[allow(unused_imports, reason = "some markup has no parts")]
        use $crate::report::page::markup::{Html, Part};
        Html(format!(concat!($format) $(, ($part).markup())*))
    }};
}
pub(super) use markup;

/// What can go into an element, or between the double quotes of an attribute.
pub trait Part {
    fn markup(&self) -> String;
}

impl Part for Html {
    fn markup(&self) -> String {
        self.0.clone()
    }
}

impl<T: std::fmt::Display + ?Sized> Part for T {
    fn markup(&self) -> String {
        let escape = |c: char| if "&<>\"'".contains(c) { format!("&#{};", u32::from(c)) } else { c.to_string() };
        visible(&self.to_string()).chars().map(escape).collect()
    }
}

impl FromIterator<Html> for Html {
    fn from_iter<I: IntoIterator<Item = Html>>(parts: I) -> Self {
        Self(parts.into_iter().map(|part| part.0).collect())
    }
}

/// Spells out the characters that a browser would drop, or that would reorder the text around them.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let steers = matches!(character, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if steers || (character.is_control() && !matches!(character, '\n' | '\t')) {
            shown.extend(character.escape_unicode());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Text in which `backticks` mark code.
pub fn prose(text: &str) -> Html {
    if text.matches('`').count() % 2 == 1 {
        return markup!("{}", text);
    }
    let piece = |(index, piece): (usize, &str)| {
        if index % 2 == 1 { markup!("<code>{}</code>", piece) } else { markup!("{}", piece) }
    };
    text.split('`').enumerate().map(piece).collect()
}

/// A link to a file of the report folder. Whatever `path` holds, it names no scheme and no host.
pub fn file_link(path: &str, label: &str) -> Html {
    let part = |part: &str| form_urlencoded::byte_serialize(part.as_bytes()).collect::<String>().replace('+', "%20");
    let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | "..")).map(part).collect();
    markup!(r#"<a class="file" href="./{}">{}</a>"#, parts.join("/"), label)
}

/// A link if this is a web address, and otherwise text.
pub fn web_link(address: &str) -> Html {
    if address.starts_with("https://") || address.starts_with("http://") {
        markup!(r#"<a href="{}" rel="noreferrer">{}</a>"#, address, address)
    } else {
        markup!("{}", address)
    }
}

/// JSON that cannot end its `<script>` or open a comment in it. JSON has `<` only inside strings.
pub fn inert_json(json: &str) -> Html {
    Html(json.replace('<', "\\u003c"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{hostile, runs};

    #[test]
    fn text_cannot_leave_its_element_or_attribute() {
        let text = "\"'</p>&\0\u{1b}\u{2028}\u{202e}é";
        assert_eq!(markup!("<p>{}</p>", text).0, r"<p>&#34;&#39;&#60;/p&#62;&#38;\u{0}\u{1b}\u{2028}\u{202e}é</p>");
        assert_eq!(prose("a `<b>` c").0, "a <code>&#60;b&#62;</code> c");
        assert_eq!(prose("a ` b").0, "a ` b");
    }

    #[test]
    fn links_lead_to_the_web_or_into_the_folder() {
        for address in ["javascript:alert(1)", " https://example.org", "data:text/html,x", "//example.org"] {
            assert_eq!(web_link(address).0, address);
        }
        assert!(web_link("https://example.org/1").0.starts_with(r#"<a href="https://example.org/1""#));
        for (path, href) in [
            ("a#2/issue.md", "./a%232/issue.md"),
            ("javascript:alert(1)", "./javascript%3Aalert%281%29"),
            ("//host/../a b", "./host/a%20b"),
        ] {
            assert_eq!(file_link(path, "x").0, format!(r#"<a class="file" href="{href}">x</a>"#));
        }
    }

    proptest::proptest! {
        #![proptest_config(runs(64))]

        #[test]
        fn any_text_stays_text_in_html(text in hostile()) {
            let html = markup!("{}", text).0;
            let entity = |found: &regex::Captures<'_>| char::from(found[1].parse::<u8>().unwrap()).to_string();
            assert_eq!(regex::Regex::new("&#([0-9]+);").unwrap().replace_all(&html, entity), visible(&text));
            assert!(!html.contains(['<', '>', '"', '\'']) && html.matches('&').count() == html.matches("&#").count());
        }
    }
}
