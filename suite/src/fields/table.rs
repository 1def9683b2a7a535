//! What became of each field.

use serde::{Deserialize, Serialize};

use crate::profile::Field;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "lowercase")]
pub enum FieldResult {
    Failed,
    Applied,
    Refused,
    #[strum(to_string = "no effect seen")]
    NoEffectSeen,
    #[strum(to_string = "not tried")]
    NotTried,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct FieldRow {
    pub field: Field,
    pub result: FieldResult,
    /// Where its value showed, or the reason for any other result.
    pub detail: String,
    /// For a failure, the name of the case that shows it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finding: Option<String>,
}

impl FieldRow {
    pub const PENDING: &str = "the run ended before its turn";

    pub fn new(field: &Field, result: FieldResult, detail: impl ToString) -> Self {
        Self { field: field.clone(), result, detail: detail.to_string(), finding: None }
    }

    /// The field of the spec that it is or lies below, such as `spec.pod`.
    pub fn top_level(&self) -> String {
        Vec::from_iter(self.field.keys().take(2)).join(".")
    }
}

/// The rows, in the order of their paths.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(transparent)]
pub struct FieldTable(pub Vec<FieldRow>);

/// Such as `14 fields: 1 failed, 12 applied, 1 not tried`.
impl std::fmt::Display for FieldTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        use FieldResult::*;
        let counts = [Failed, Applied, Refused, NoEffectSeen, NotTried]
            .map(|it| (self.0.iter().filter(|row| row.result == it).count(), it));
        let counts: Vec<_> =
            counts.iter().filter(|(count, _)| *count > 0).map(|(count, it)| format!("{count} {it}")).collect();
        let fields = if self.0.len() == 1 { "field" } else { "fields" };
        write!(f, "{} {fields}{}{}", self.0.len(), if counts.is_empty() { "" } else { ": " }, counts.join(", "))
    }
}
