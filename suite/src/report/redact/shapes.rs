//! Credentials that we were never told, and know by their shape alone.

use std::ops::Range;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use regex::bytes::Regex;

use super::keys;
use super::tree::Sort;

fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?-u){source}")).expect("the pattern is valid")
}

/// Every shape has one of these in it, and most text has none.
static HINT: LazyLock<Regex> = LazyLock::new(|| {
    pattern("eyJ|://|LS0tLS1C|gh[pousr]_|github_pat_|(?i:pass|pwd|token|secret|key|auth|bearer|cookie|credential)")
});

/// In each, the one group that takes part is the secret.
static TOKENS: LazyLock<Regex> = LazyLock::new(|| {
    let shapes = [
        r"(eyJ[\w-]{10,}\.[\w.-]{10,})",
        r"(gh[pousr]_\w{30,}|github_pat_\w{30,})",
        r"(?i:bearer +([\w.~+/=-]{16,}))",
        r#"(?i:authorization[\\":=\[ ]+(?:basic|bearer) +([\w.~+/=-]+))"#,
        r#"://[^\s:/@"']*:([^\s/"'\\]+)@"#,
        r#"(?:requirepass|masterauth|--password) +"?([^\s"'\\-][^\s"'\\]*)"#,
    ];
    pattern(&shapes.join("|"))
});

/// A name and what joins it to a value, at any depth of JSON within JSON.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r#"([\w.-]+)\\*["']? *([:=]) *(\\*["'])?"#));

static KEY_EDGE: LazyLock<Regex> = LazyLock::new(|| pattern("-----(BEGIN|END) [A-Z ]*PRIVATE KEY[A-Z ]*-----"));
static ENCODED_PEM: LazyLock<Regex> = LazyLock::new(|| pattern("LS0tLS1CRUdJTi[A-Za-z0-9+/=]{38,}"));

/// Where the credentials in `text` are.
pub fn find(text: &str) -> Vec<Range<usize>> {
    let (bytes, mut found, mut from) = (text.as_bytes(), Vec::new(), 0);
    while let Some(hint) = HINT.find_at(bytes, from) {
        let start = text[..hint.start()].rfind('\n').map_or(0, |newline| newline + 1);
        from = text[hint.end()..].find('\n').map_or(text.len(), |newline| hint.end() + newline);
        found.extend(in_line(&text[start..from]).map(|range| start + range.start..start + range.end));
    }
    if from > 0 {
        found.extend(private_keys(text));
    }
    found
}

fn in_line(line: &str) -> impl Iterator<Item = Range<usize>> {
    let bytes = line.as_bytes();
    let tokens = TOKENS.captures_iter(bytes).filter_map(|groups| Some(groups.iter().skip(1).flatten().next()?.range()));
    let encoded = ENCODED_PEM.find_iter(bytes).filter(|pem| {
        STANDARD.decode(&pem.as_bytes()[..52]).is_ok_and(|head| String::from_utf8_lossy(&head).contains("PRIVATE"))
    });
    let assigned = ASSIGNMENT.captures_iter(bytes).filter_map(move |groups| {
        let sort = keys::field(&line[groups.get(1)?.range()])?;
        let (start, quote) = (groups.get(0)?.end(), groups.get(3).map(|quote| &line[quote.range()]));
        let spaced_colon = &groups[2] == b":" && bytes[start - 1] == b' ';
        Some(start..start + value(&line[start..], quote, spaced_colon, sort)?)
    });
    tokens.chain(encoded.map(|pem| pem.range())).chain(assigned).filter(|range| keys::is_literal(&line[range.clone()]))
}

/// The length of the value at the start of `rest`, unless that looks like prose or code.
fn value(rest: &str, quote: Option<&str>, spaced_colon: bool, sort: Sort) -> Option<usize> {
    if let Some(quote) = quote {
        let mut ends = rest.match_indices(quote).map(|(end, _)| end);
        return Some(ends.find(|end| !rest[..*end].ends_with('\\')).unwrap_or(rest.len()));
    }
    let end = rest.find(|c: char| c.is_whitespace() || "\"'\\,;&}".contains(c)).unwrap_or(rest.len());
    // As in "wrong password: try again" and "token: expired".
    let prose = spaced_colon && end < 16 && (rest[end..].starts_with(' ') || sort != Sort::Password);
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
