//! The passwords in a command line.

use std::ops::Range;

use super::keys;
use super::tree::TextClass;

/// Programs for which `-a`, `-p` and `-u` are known to mean something else.
const UNIX_TOOLS: &str = "cat chmod chown command cp date declare df diff docker du echo exec export find grep id install \
    kubectl local ls lsof mkdir mktemp netstat pgrep ps read rm rmdir rsync scp set ss sudo tar tee test type uname xargs";
/// Another command begins after these.
const SEPARATORS: [&str; 4] = [";", "|", "&", "--"];

/// For each secret: the position of its word, and where it stands in that word.
pub fn secrets(words: &[&str]) -> Vec<(usize, Range<usize>, TextClass)> {
    let (mut found, mut program_from) = (Vec::new(), 0);
    for (index, word) in words.iter().enumerate() {
        if SEPARATORS.contains(word) {
            program_from = index + 1;
        }
        if !word.starts_with('-') || word.contains(' ') || word.starts_with("--no-") {
            continue;
        }
        let before = words.get(program_from..index).unwrap_or_default();
        let programs = || before.iter().filter_map(|word| word.rsplit('/').next());
        let is_client = || !programs().any(|program| UNIX_TOOLS.split_whitespace().any(|tool| tool == program));
        let next = words.get(index + 1).copied().filter(|next| !next.starts_with('-') && !SEPARATORS.contains(next));
        let whole = |class| next.map(|next| (index + 1, 0..next.len(), class));
        let secret = match (*word, word.split_once('=')) {
            ("-a" | "-p", _) => {
                whole(TextClass::Credential).filter(|_| next.is_some_and(may_be_password) && is_client())
            }
            ("-u" | "-U" | "--user", _) => {
                next.and_then(after_user).map(|range| (index + 1, range, TextClass::Password))
            }
            (_, Some(("--user", pair))) => {
                after_user(pair).map(|range| (index, range.start + "--user=".len()..word.len(), TextClass::Password))
            }
            (_, Some(_)) => None,
            _ if is_name(word) && keys::field(word).is_some() => keys::field(word).and_then(whole),
            // Go's flags, such as `-pprof`, have one dash too. MySQL's clients take a password in no other way.
            _ => (word.strip_prefix("-p").filter(|rest| may_be_password(rest) && is_client()))
                .filter(|_| !is_name(word) || programs().any(|it| it.starts_with("mysql") || it.starts_with("mariadb")))
                .map(|_| (index, 2..word.len(), TextClass::Credential)),
        };
        let is_literal = |text: &str| keys::is_literal(text) && !text.contains("${{");
        found.extend(secret.filter(|(index, range, _)| is_literal(&words[*index][range.clone()])));
    }
    found
}

/// Whether a flag is only a name, and not `-p` with its value.
fn is_name(flag: &str) -> bool {
    !flag.starts_with("-p") || flag.chars().all(|c| c.is_ascii_lowercase() || "-_.".contains(c))
}

/// Whether it is no port, address, path, patch or variable, which follow the same flags.
fn may_be_password(word: &str) -> bool {
    let is_port = |text: &str| text.parse::<u16>().is_ok();
    let is_address = word.rsplit(':').next().is_some_and(is_port) || word.parse::<std::net::IpAddr>().is_ok();
    word.len() >= 4 && !is_address && !word.starts_with(['/', '.', '{', '[', '$']) && !word.contains("://")
}

/// Where the password is in `user:password`.
fn after_user(pair: &str) -> Option<Range<usize>> {
    let (user, password) = pair.split_once(':')?;
    (!password.starts_with("//") && password.parse::<u16>().is_err()).then_some(user.len() + 1..pair.len())
}

/// Whether a part of `word` looks generated, as no word of a language or of a program does.
pub fn looks_random(word: &str) -> bool {
    let is_random = |run: &str| {
        let [digit, upper, lower] = [u8::is_ascii_digit, u8::is_ascii_uppercase, u8::is_ascii_lowercase]
            .map(|class| run.as_bytes().iter().any(class));
        digit && ((run.len() >= 8 && upper && lower) || (run.len() >= 12 && (upper || lower)))
    };
    let is_place = word.starts_with(['/', '.']) || word.contains("://") || word.contains("sha256:");
    !is_place && word.split(|c: char| !c.is_ascii_alphanumeric()).any(is_random)
}
