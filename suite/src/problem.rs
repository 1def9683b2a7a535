//! A message for the user, and the advice that goes with it.

use std::fmt::{self, Display};

/// What went wrong, and what the user can do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}{}", cure.as_ref().map(|cure| Cure(cure).to_string()).unwrap_or_default())]
pub struct Problem {
    pub message: String,
    pub cure: Option<String>,
}

impl Problem {
    pub fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), cure: None }
    }

    pub fn cure(self, cure: impl Display) -> Self {
        Self { cure: Some(cure.to_string()), ..self }
    }
}

/// Displays advice as the line that follows a message.
pub struct Cure<T>(pub T);

impl<T: Display> Display for Cure<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\n  cure: {}", self.0)
    }
}
