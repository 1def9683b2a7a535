//! The size of a group, as `create` and `scale` take it.

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

use crate::input::Expression;

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Size {
    Number(i32),
    Expression(Expression),
}

impl From<u32> for Size {
    fn from(size: u32) -> Self {
        Self::Number(size.cast_signed())
    }
}

/// A derived one would hide why an expression is invalid.
impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        let number = i32::deserialize(&value).map(Self::Number);
        number.or_else(|_| Expression::deserialize(value).map(Self::Expression)).map_err(de::Error::custom)
    }
}
