//! Which names announce a secret.

use super::MARK;
use super::tree::TextClass;

const PASSWORDS: [&str; 5] = ["password", "passwd", "passphrase", "requirepass", "masterauth"];
const KEY_KINDS: [&str; 8] = ["api", "access", "private", "client", "encryption", "license", "signing", "master"];
/// A variable that ends in one of these tells about a secret, and holds none.
const ABOUT: &str = "file path dir name namespace ref url uri endpoint length size enabled required ttl type mode method \
                     policy encryption timeout sock id";

/// The lower-case words of `dbPassword`, `DB_PASSWORD` or `--db-password`.
fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut after_lower) = (String::new(), false);
    for c in name.chars() {
        if c.is_ascii_uppercase() && after_lower {
            spaced.push(' ');
        }
        spaced.push(if c.is_ascii_alphabetic() { c.to_ascii_lowercase() } else { ' ' });
        after_lower = c.is_ascii_lowercase();
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

/// What a name that ends in these words holds.
fn ending(words: &[String]) -> Option<TextClass> {
    let (last, rest) = words.split_last()?;
    let before = rest.last().map_or("", String::as_str);
    let key =
        last.strip_suffix("key").is_some_and(|kind| KEY_KINDS.contains(&if kind.is_empty() { before } else { kind }));
    match last.as_str() {
        word if PASSWORDS.iter().any(|password| word.ends_with(password)) => Some(TextClass::Password),
        "pass" | "pwd" | "pw" if !before.is_empty() && before != "proxy" => Some(TextClass::Password),
        "token" | "cookie" | "authorization" => Some(TextClass::Credential),
        "secret" if before == "client" => Some(TextClass::Credential),
        "data" if before == "key" => Some(TextClass::Credential),
        _ => key.then_some(TextClass::Credential),
    }
}

/// Whether the whole name is short for "password". The shell's `PWD` is not.
fn is_abbreviation(name: &str) -> bool {
    let word = name.trim_start_matches('-');
    name != "PWD" && ["pw", "pwd", "pass"].iter().any(|short| word.eq_ignore_ascii_case(short))
}

/// What an environment variable of this name holds, if that is secret.
pub fn variable(name: &str) -> Option<TextClass> {
    if is_abbreviation(name) {
        return Some(TextClass::Password);
    }
    let words = words(name);
    if words.last().is_none_or(|last| ABOUT.split(' ').any(|word| word == last)) {
        return None;
    }
    let secret = words.iter().any(|word| ["secret", "credential", "credentials", "creds"].contains(&word.as_str()))
        || words.last().is_some_and(|word| word == "auth");
    (1..=words.len()).find_map(|end| ending(&words[..end])).or(secret.then_some(TextClass::Credential))
}

/// The same for a field or a flag. There `secret` and `credentials` name a Secret far more often than they hold one.
pub fn field(name: &str) -> Option<TextClass> {
    if is_abbreviation(name) || !name.bytes().any(|b| b.is_ascii_lowercase()) {
        return variable(name);
    }
    // This is asked of every field of every object, and its last letters rule nearly all of them out.
    let endings = [b"ord", b"swd", b"ase", b"ass", b"uth", b"pwd", b"ken", b"kie", b"ion", b"ret", b"ata", b"key"];
    let last = name.trim_end_matches(|c: char| !c.is_ascii_alphabetic()).as_bytes().last_chunk::<3>()?;
    let last = last.map(|b| b.to_ascii_lowercase());
    (endings.contains(&&last) || last.ends_with(b"pw")).then(|| ending(&words(name))).flatten()
}

/// Whether it stands for text that was left out.
pub fn is_digest(value: &str) -> bool {
    value.strip_prefix(MARK).is_some_and(|rest| rest.starts_with('-'))
}

/// Whether this is a value, and not a switch or a reference to one.
pub fn is_literal(value: &str) -> bool {
    let switch = ["", "true", "false", "yes", "no", "on", "off", "0", "1", "null", "nil", "none", "<nil>"];
    let variable = value.strip_prefix('$').is_some_and(|rest| {
        (rest.starts_with(['(', '{']) && rest.len() > 1) || rest.bytes().all(|b| b.is_ascii_uppercase() || b == b'_')
    });
    let file = [".key", ".pem", ".crt", ".txt"].iter().any(|end| value.ends_with(end));
    !(variable || file || is_digest(value) || switch.iter().any(|word| value.trim().eq_ignore_ascii_case(word)))
}
