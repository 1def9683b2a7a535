//! Credentials that we were never told, and know by their shape alone.

use std::ops::Range;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use regex::bytes::Regex;

use super::tree::TextClass;
use super::{arguments, keys};

fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?-u){source}")).expect("the pattern is valid")
}

/// Every shape has one of these in it, and most text has none.
static HINT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"eyJ|@|LS0tLS1C|gh[pousr]_|github_pat_|(^|[ "'])(-[apuU]|--user)|user "#,
        "|(?i:pass|pw|token|secret|key|auth|bearer|cookie|credential|identified)"
    ))
});

/// In each, the one group that takes part is the secret.
static TOKENS: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r"(eyJ[\w-]{10,}\.[\w.-]{10,})",
        r"(gh[pousr]_\w{30,}|github_pat_\w{30,})",
        r"(?i:bearer +([\w.~+/=-]{16,}))",
        r#"(?i:authorization[\\":=\[ ]+(?:basic|bearer) +([\w.~+/=-]+))"#,
    ];
    pattern(&patterns.join("|"))
});

/// The same for passwords.
static PASSWORDS: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r#"://[^\s:/@"']*:([^\s/"'\\]+)@"#,
        r#"(?:requirepass|masterauth) +"?([^\s"'\\-][^\s"'\\]*)"#,
        // SQL.
        r"(?i:(?:password|identified(?: \w+){0,2} (?:by|as))[ (]+e?'((?:[^']|'')+)')",
        r#"(?i:identified(?: \w+){0,2} by +\\*"([^"\\]+))"#,
        r"IDENTIFIED BY +([\w#$]+)(?:;|$| [A-Z]{2})",
        // A rule of an access control list.
        r"(?:^user|(?i:setuser)) [^>]* >([^\s\x22']+)",
    ];
    pattern(&patterns.join("|"))
});

/// A user and a password ahead of an address, where the password may hold a slash or there is no scheme.
static LOGINS: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r#"\w://[^\s:/@"'\[]*:([^\s"'\\,;]+)@"#,
        r#"(?:^|[\s"'=])[\w.-]+:([^\s"'\\/][^\s"'\\]*)@(?:\w*\(|(?:[\w.-]+(?::\d+)?)?/\w)"#,
        r#"jdbc:\w+:\w+:\w+/([^\s"'\\@]+)@"#,
    ];
    pattern(&patterns.join("|"))
});

/// In each, a name and then its value: an XML element, a `name` beside a `value`, and a line of two words.
static LABELLED: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    [
        r"<([\w:.-]+)[^<>]*>\s*(?:<!\[CDATA\[(.+?)\]\]>|([^<\s](?:[^<]*[^<\s])?))\s*</",
        r#"(?:name|key)[\\"]*[:=>] *[\\"']*([\w.-]+)(?:[\\"',\s]|</name>)*<?value[\\"]*[:=>] *(?:\\*"([^"\\]+)|'([^']+)|([^\s"'\\<,}]+))"#,
        r#"^\s*([\w.-]+)[ \t]+"?([^\s"=:][^\s"]*)"?\s*$"#,
    ]
    .map(pattern)
});

static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r#"[^\s,\[\]"'\\;|&]+|[;|&]"#));

/// A name and what joins it to a value, at any depth of JSON within JSON.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r#"([\w.-]+)\\*["']? *([:=]) *(\\*["'])?"#));

static KEY_EDGE: LazyLock<Regex> = LazyLock::new(|| pattern("-----(BEGIN|END) [A-Z ]*PRIVATE KEY[A-Z ]*-----"));
static ENCODED_PEM: LazyLock<Regex> = LazyLock::new(|| pattern("LS0tLS1CRUdJTi[A-Za-z0-9+/=]{38,}"));

/// A place in a text, and what stands there.
pub type Found = (Range<usize>, TextClass);

/// Where the credentials in `text` are.
pub fn find(text: &str) -> Vec<Found> {
    let (bytes, mut found, mut from) = (text.as_bytes(), Vec::new(), 0);
    let line_end = |from: usize| text[from..].find('\n').map_or(text.len(), |newline| from + newline);
    while let Some(hint) = HINT.find_at(bytes, from) {
        let start = text[..hint.start()].rfind('\n').map_or(0, |newline| newline + 1);
        from = line_end(hint.end());
        let with_next_two = (0..2).fold(from, |end, _| line_end(text.len().min(end + 1)));
        let (line, lines) = (&text[start..from], &text[start..with_next_two]);
        let all = in_line(line).chain(logins(line)).chain(in_command(line)).chain(labelled(line, lines));
        let placed = all.map(|(range, class)| (start + range.start..start + range.end, class));
        found.extend(placed.filter(|(range, _)| text.get(range.clone()).is_some_and(keys::is_literal)));
    }
    if from > 0 {
        found.extend(private_keys(text).into_iter().map(|range| (range, TextClass::Credential)));
    }
    found
}

/// For each match, the one group that takes part.
fn groups<'a>(patterns: &'a Regex, line: &'a str, class: TextClass) -> impl Iterator<Item = Found> + 'a {
    let matches = patterns.captures_iter(line.as_bytes());
    matches.filter_map(move |groups| Some((groups.iter().skip(1).flatten().next()?.range(), class)))
}

fn logins(line: &str) -> impl Iterator<Item = Found> {
    groups(&LOGINS, if line.contains('@') { line } else { "" }, TextClass::Password).filter(move |(range, _)| {
        let (before, password, after) = (&line[..range.start], &line[range.clone()], &line[range.end..]);
        // As in `https://host:8443/a@b`, and in the name of an image.
        let is_web =
            before.rsplit_once("://").is_some_and(|(scheme, _)| scheme.ends_with("http") || scheme.ends_with("https"));
        let has_port = password.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok());
        !(is_web && has_port || after.starts_with("@sha256:") || password.contains("://"))
    })
}

fn in_command(line: &str) -> Vec<Found> {
    let has_flag = [" -", "\"-", "'-"].iter().any(|flag| line.contains(flag)) || line.starts_with('-');
    let words = WORD.find_iter(if has_flag { line } else { "" }.as_bytes());
    let mut places: Vec<_> = words.map(|word| word.range()).collect();
    for index in 1..places.len() {
        // The quoted value of a flag goes on to its closing quote.
        let (start, follows_flag) = (places[index].start, line[places[index - 1].clone()].starts_with('-'));
        let quote = line[..start].chars().next_back().filter(|c| follows_flag && "\"'".contains(*c));
        if let Some((value, _)) = quote.and_then(|quote| line[start..].split_once(quote)) {
            places[index].end = start + value.trim_end_matches('\\').len();
        }
    }
    let words: Vec<_> = places.iter().map(|place| &line[place.clone()]).collect();
    let place = |(index, range, class): (usize, Range<usize>, TextClass)| {
        (places[index].start + range.start..places[index].start + range.end, class)
    };
    arguments::secrets(&words).into_iter().map(place).collect()
}

/// `lines` begins with `line`.
fn labelled(line: &str, lines: &str) -> Vec<Found> {
    let [element, pair, two_words] = &*LABELLED;
    let searches = [
        (element, lines, line.contains('<'), keys::variable as fn(&str) -> Option<TextClass>),
        (pair, lines, lines.contains("value"), keys::variable),
        (two_words, line, line.len() < 200, |name| keys::field(name).filter(|class| *class == TextClass::Password)),
    ];
    let mut found = Vec::new();
    for (shape, text, _, announces) in searches.into_iter().filter(|(_, _, may_match, _)| *may_match) {
        found.extend(shape.captures_iter(text.as_bytes()).filter_map(|groups| {
            let class = announces(&text[groups.get(1)?.range()])?;
            Some((groups.iter().skip(2).flatten().next()?.range(), class))
        }));
    }
    found
}

fn in_line(line: &str) -> impl Iterator<Item = Found> {
    let bytes = line.as_bytes();
    let tokens = groups(&TOKENS, line, TextClass::Credential).chain(groups(&PASSWORDS, line, TextClass::Password));
    let encoded = ENCODED_PEM.find_iter(bytes).filter(|pem| {
        STANDARD.decode(&pem.as_bytes()[..52]).is_ok_and(|head| String::from_utf8_lossy(&head).contains("PRIVATE"))
    });
    let assigned = ASSIGNMENT.captures_iter(bytes).filter_map(move |groups| {
        let class = keys::field(&line[groups.get(1)?.range()])?;
        let (start, quote) = (groups.get(0)?.end(), groups.get(3).map(|quote| &line[quote.range()]));
        let spaced_colon = &groups[2] == b":" && bytes[start - 1] == b' ';
        Some((start..start + value(&line[start..], quote, spaced_colon, class)?, class))
    });
    tokens.chain(encoded.map(|pem| (pem.range(), TextClass::Credential))).chain(assigned)
}

/// The length of the value at the start of `rest`, unless that looks like prose or code.
fn value(rest: &str, quote: Option<&str>, spaced_colon: bool, class: TextClass) -> Option<usize> {
    if let Some(quote) = quote {
        let mut ends = rest.match_indices(quote).map(|(end, _)| end);
        return Some(ends.find(|end| !rest[..*end].ends_with('\\')).unwrap_or(rest.len()));
    }
    let end = rest.find(|c: char| c.is_whitespace() || "\"'\\,;&}".contains(c)).unwrap_or(rest.len());
    // As in "wrong password: try again" and "token: expired".
    let prose = spaced_colon && end < 16 && (rest[end..].starts_with(' ') || class != TextClass::Password);
    (!prose && !rest.starts_with(['=', '{', '[', '|', '>'])).then_some(end)
}

/// The bodies of PEM private keys, even where a cut took the first or the last line.
fn private_keys(text: &str) -> Vec<Range<usize>> {
    const LONGEST_KEY: usize = 16 << 10;
    let body = |c: char| c.is_ascii_alphanumeric() || "+/=\\\r\n\t ".contains(c);
    let edges: Vec<_> = KEY_EDGE.find_iter(text.as_bytes()).map(|edge| edge.range()).collect();
    let begins = |edge: &Range<usize>| text[edge.clone()].contains("BEGIN");
    let pair = |first: &Range<usize>, last: &Range<usize>| {
        begins(first) && !begins(last) && last.start - first.end <= LONGEST_KEY
    };
    let around = edges.iter().enumerate().map(|(index, edge)| match (index.checked_sub(1), edges.get(index + 1)) {
        (_, Some(next)) if pair(edge, next) => edge.end..next.start,
        (Some(previous), _) if pair(&edges[previous], edge) => 0..0,
        _ if begins(edge) => edge.end..text.len() - text[edge.end..].trim_start_matches(body).len(),
        _ => text[..edge.start].trim_end_matches(body).len()..edge.start,
    });
    let trimmed = |range: Range<usize>| {
        let start = range.end - text[range.clone()].trim_start().len();
        start..start + text[range].trim().len()
    };
    around.map(trimmed).filter(|range| !range.is_empty()).collect()
}
