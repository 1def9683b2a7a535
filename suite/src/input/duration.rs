//! Durations such as `90s`, `1m30s` and `1h`.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;
use serde_with::SerializeDisplay;

use crate::problem::Problem;

/// Keeps sums of durations far from overflow.
const LONGEST: std::time::Duration = std::time::Duration::from_secs(30 * 24 * 3600);

/// A span of time, always written with its unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, JsonSchema, SerializeDisplay)]
#[schemars(with = "String", extend("pattern" = "^([0-9.]+ ?[a-z]+ ?)+$", "examples" = ["500ms", "90s", "1m30s"]))]
pub struct Duration(pub std::time::Duration);

impl Duration {
    pub const fn from_millis(millis: u64) -> Self {
        Self(std::time::Duration::from_millis(millis))
    }

    pub fn millis(self) -> u64 {
        self.0.as_millis() as u64
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&humantime::format_duration(self.0).to_string().replace(' ', ""))
    }
}

impl std::str::FromStr for Duration {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        match humantime::parse_duration(text) {
            _ if text.parse::<serde_json::Number>().is_ok() => {
                Err(Problem::new(format!("{text} has no unit")).cure(format!("write `{text}s` for seconds")))
            }
            Ok(duration) if duration <= LONGEST => Ok(Self(duration)),
            Ok(_) => Err(Problem::new(format!("`{text}` is too long")).cure("write at most 30 days")),
            Err(_) => Err(Problem::new(format!("`{text}` is not a duration"))
                .cure("write it like `500ms`, `90s`, `1m30s` or `1h`")),
        }
    }
}

impl<'de> Deserialize<'de> for Duration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            // humantime takes "0" with no unit, which a file may hold in quotes.
            value if value == "0" => Ok(Self::default()),
            value => super::plain(&value).parse().map_err(de::Error::custom),
        }
    }
}
