//! What an unquoted word means.

use serde_json::{Number, Value};

/// The rules for unquoted words.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// Profiles and cases. A word is a number only if the number is spelt that way, so `1.20` and `007` stay text.
    Shakedown,
    /// Manifests, as kubectl reads them (YAML 1.1): `yes` and `on` are true, and `0644` is octal.
    Kubectl,
}

impl Dialect {
    pub fn resolve(self, word: &str) -> Value {
        let kubectl = self == Self::Kubectl;
        match word {
            "" | "~" | "null" | "Null" | "NULL" => Value::Null,
            "true" | "True" | "TRUE" => true.into(),
            "false" | "False" | "FALSE" => false.into(),
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" if kubectl => true.into(),
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" if kubectl => false.into(),
            _ => {
                let exact = || word.parse::<Number>().ok().filter(|number| number.to_string() == word);
                if kubectl { kubectl_number(word) } else { exact() }.map_or_else(|| word.into(), Value::Number)
            }
        }
    }
}

fn kubectl_number(word: &str) -> Option<Number> {
    if !word.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    let word = word.replace('_', "");
    let unsigned = word.strip_prefix(['+', '-']).unwrap_or(&word);
    let prefixes = [("0x", 16), ("0X", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    let integer = prefixes.into_iter().find_map(|(prefix, radix)| {
        let digits = unsigned.strip_prefix(prefix).filter(|digits| !digits.starts_with(['+', '-']))?;
        i64::from_str_radix(digits, radix).ok()
    });
    match integer {
        Some(integer) => Some(if word.starts_with('-') { -integer } else { integer }.into()),
        None => Number::from_f64(word.parse().ok()?),
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[rstest]
    #[case("0644", json!("0644"), json!(420))]
    #[case("on", json!("on"), json!(true))]
    #[case("1.20", json!("1.20"), json!(1.2))]
    #[case("-3", json!(-3), json!(-3))]
    #[case("0", json!(0), json!(0))]
    #[case("0x1f", json!("0x1f"), json!(31))]
    #[case("100Mi", json!("100Mi"), json!("100Mi"))]
    #[case("1.2.3", json!("1.2.3"), json!("1.2.3"))]
    #[case("0-5", json!("0-5"), json!("0-5"))]
    #[case("-inf", json!("-inf"), json!("-inf"))]
    fn words(#[case] word: &str, #[case] ours: Value, #[case] kubectl: Value) {
        assert_eq!(Dialect::Shakedown.resolve(word), ours);
        assert_eq!(Dialect::Kubectl.resolve(word), kubectl);
    }
}
