//! The ways in which programs print a secret.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};

use super::patterns;

/// Anything shorter is in every log by chance.
const SHORTEST: usize = 4;
const SHORTEST_LINE: usize = 8;
/// Of a larger value, the start stands for the whole in the forms that multiply its size.
const LONGEST_SPELLED: usize = 256;

pub struct Encoding {
    pub text: Vec<u8>,
    /// It is one run of characters, so a part of it is no phrase that other text shares.
    pub dense: bool,
}

/// The value, and those of its parts that a program may print alone: its lines, and the credentials inside it.
pub fn pieces(value: &[u8]) -> Vec<&[u8]> {
    let mut pieces = vec![value, value.trim_ascii()];
    if let Ok(text) = str::from_utf8(value) {
        let lines =
            text.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_LINE && !line.starts_with("-----"));
        let random = |word: &&str| {
            word.len() >= 16 && word.contains(|c: char| c.is_ascii_digit()) && word.contains(char::is_alphabetic)
        };
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"+/_-".contains(c)).filter(random);
        pieces.extend(lines.chain(words).map(str::as_bytes));
        pieces.extend(patterns::find(text).into_iter().map(|(range, _)| &value[range]));
    }
    pieces.retain(|piece| piece.trim_ascii().len() >= SHORTEST);
    pieces
}

pub fn of(piece: &[u8]) -> Vec<Encoding> {
    let text = String::from_utf8_lossy(piece);
    let dense = !text.contains(char::is_whitespace) && !text.contains("://") && !text.starts_with('{');
    let mut written = escaped(&text);
    let url: String = form_urlencoded::byte_serialize(piece).collect();
    written.extend([url.replace('+', "%20"), url, text.split_whitespace().collect::<Vec<_>>().join(" ")]);
    // The space around a value is no secret, and to take a newline along would join two lines.
    written.retain(|_| piece.trim_ascii() == piece);
    let mut encodings: Vec<_> = written.into_iter().map(|text| Encoding { text: text.into(), dense }).collect();

    let start = &piece[..piece.len().min(LONGEST_SPELLED)];
    let numbers: Vec<_> = start.iter().map(u8::to_string).collect();
    // Go and Rust print a Secret's data as lists of numbers.
    let spelled = [numbers.join(" "), numbers.join(", "), numbers.join(","), hex::encode(start)];
    encodings.extend(spelled.map(|text| Encoding { text: text.into(), dense: false }));
    encodings.extend(base64(piece).into_iter().map(|text| Encoding { text: text.into(), dense: true }));
    encodings
}

/// As it is, and within JSON, JSON within JSON, YAML and shell quotes.
fn escaped(text: &str) -> Vec<String> {
    let json = |text: &str| {
        let quoted = serde_json::Value::from(text).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    };
    let units = |text: &str, wanted: fn(char) -> bool| {
        let unit = |c: char| c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
        text.chars().map(|c| if wanted(c) { unit(c) } else { c.to_string() }).collect::<String>()
    };
    let once = json(text);
    let (go, python) = (units(&once, |c| "<>&".contains(c)), units(&once, |c| !c.is_ascii()));
    vec![text.into(), text.replace('\'', "''"), text.replace('\'', r"'\''"), json(&once), json(&go), once, go, python]
}

/// Alone, and at each of the three places that it can have within a longer encoded text.
fn base64(piece: &[u8]) -> Vec<String> {
    let mut encodings = Vec::new();
    for engine in [STANDARD, URL_SAFE] {
        encodings.push(engine.encode(piece));
        for shift in 0..3 {
            let encoded = engine.encode([&[0; 2][..shift], piece].concat());
            // The characters at both ends depend on the neighbouring bytes.
            let certain = &encoded[(shift * 8).div_ceil(6)..(shift + piece.len()) * 8 / 6];
            encodings.extend((certain.len() >= 6).then(|| certain.to_owned()));
        }
    }
    encodings
}
