//! Label selectors, in kubectl's syntax.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use kube::core::{Expression, SelectorExt};
use regex::Regex;
use serde::Deserialize;
use serde_with::SerializeDisplay;

use crate::problem::Problem;

/// One requirement and the comma after it.
static REQUIREMENT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^\s*(!)?\s*([\w./-]+)(?:\s*(==?|!=)\s*([\w.-]*)|\s+(in|notin)\s*\(([\w.,\s-]*)\))?\s*(?:,|$)";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Which pods belong to a group.
#[derive(Clone, Debug, Deserialize, SerializeDisplay)]
#[serde(try_from = "String")]
pub struct Selector {
    source: String,
    parsed: kube::core::Selector,
}

impl Selector {
    /// Whether a label can have this value.
    pub fn is_value(value: &str) -> bool {
        const LONGEST: usize = 63;
        let is_mark = |c: char| "-_.".contains(c);
        let is_plain = value.chars().all(|c| c.is_ascii_alphanumeric() || is_mark(c));
        is_plain && value.len() <= LONGEST && value.trim_matches(is_mark) == value
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.parsed.matches(labels)
    }
}

impl TryFrom<String> for Selector {
    type Error = Problem;

    fn try_from(source: String) -> Result<Self, Problem> {
        let invalid = |why: &str| {
            Problem::new(format!("`{source}` is not a label selector{why}"))
                .cure("write it as for `kubectl get -l`, like `app=demo,tier=db`")
        };
        let (mut rest, mut requirements) = (source.as_str(), Vec::new());
        while !rest.is_empty() || requirements.is_empty() {
            let found = REQUIREMENT.captures(rest).ok_or_else(|| invalid(""))?;
            let part = |index| found.get(index).map(|part| part.as_str());
            let mut values = part(4).or(part(6)).unwrap_or_default().split(',').map(str::trim);
            if let Some(value) = values.find(|value| !Self::is_value(value)) {
                return Err(invalid(&format!(": `{value}` is not a valid label value")));
            }
            let key = found[2].to_owned();
            let set = || found[6].split(',').map(|value| value.trim().to_owned()).collect();
            requirements.push(match (part(1), part(3).or(part(5))) {
                (None, None) => Expression::Exists(key),
                (Some(_), None) => Expression::DoesNotExist(key),
                (Some(_), Some(_)) => return Err(invalid("")),
                (None, Some("!=")) => Expression::NotEqual(key, found[4].to_owned()),
                (None, Some("in")) => Expression::In(key, set()),
                (None, Some("notin")) => Expression::NotIn(key, set()),
                (None, Some(_)) => Expression::Equal(key, found[4].to_owned()),
            });
            rest = &rest[found[0].len()..];
        }
        Ok(Self { parsed: requirements.into_iter().collect(), source })
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("app=db", Some(true))]
    #[case("app == db, a.io/role in (x, core)", Some(true))]
    #[case("app,!job,tier!=web", Some(true))]
    #[case("app=db,a.io/role notin (core)", Some(false))]
    #[case("app=d", Some(false))]
    #[case("", None)]
    #[case("app=db-", None)]
    #[case("app in (db, café)", None)]
    #[case(&format!("app={}", "d".repeat(64)), None)]
    #[case("app: db", None)]
    #[case("!app=db", None)]
    fn selects(#[case] selector: &str, #[case] wanted: Option<bool>) {
        let labels = [("app", "db"), ("a.io/role", "core")].map(|(k, v)| (k.to_owned(), v.to_owned())).into();
        assert_eq!(Selector::try_from(selector.to_owned()).ok().map(|selector| selector.matches(&labels)), wanted);
    }
}
