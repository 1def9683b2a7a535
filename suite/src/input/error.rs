//! What is wrong with the input, where, and how to cure it.

use std::fmt;
use std::path::Path;

use super::Source;
use crate::problem::{Cure, Problem};

/// A position in a file. Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub file: String,
    pub line: usize,
    pub column: usize,
    /// The text of that line.
    pub excerpt: String,
}

/// Input that Shakedown refuses.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, Default)]
struct Details {
    message: String,
    cure: Option<String>,
    file: Option<String>,
    place: Option<Place>,
    offending_text: Option<String>,
}

impl From<Problem> for Error {
    fn from(Problem { message, cure }: Problem) -> Self {
        Self(Box::new(Details { message, cure, ..Details::default() }))
    }
}

impl Error {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Problem::new(message).into()
    }

    pub(crate) fn cure(mut self, cure: impl fmt::Display) -> Self {
        self.0.cure = Some(cure.to_string());
        self
    }

    /// Sets the place, unless a more exact one is already known.
    pub(crate) fn at(mut self, place: &Place) -> Self {
        self.0.place.get_or_insert_with(|| place.clone());
        self
    }

    /// Remembers the offending text, for a caller that knows the file to find it there.
    pub(crate) fn about(mut self, offending_text: &str) -> Self {
        self.0.offending_text = Some(offending_text.to_owned());
        self
    }

    /// Names the source, and the line where the offending text stands in it. A file named earlier wins.
    pub(crate) fn within(mut self, source: &Source) -> Self {
        if self.0.place.is_none() && self.0.file.is_none() {
            self.0.place = self.0.offending_text.as_deref().and_then(|offending_text| source.find(offending_text));
            self.0.file = Some(source.name.clone());
        }
        self
    }

    /// As [`Error::within`], for a file that is no longer in memory.
    pub(crate) fn in_file(self, path: &Path) -> Self {
        self.within(&Source::read(path).unwrap_or_else(|_| Source::new(path.display(), "")))
    }

    pub(crate) fn message(&self) -> &str {
        &self.0.message
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const WIDEST_EXCERPT: usize = 160;
        let Details { message, cure, file, place, .. } = &*self.0;
        match (place, file) {
            (Some(Place { file, line, column, excerpt }), _) => {
                write!(f, "{file}:{line}:{column}: {message}")?;
                if !excerpt.trim().is_empty() && excerpt.len() <= WIDEST_EXCERPT {
                    let excerpt = excerpt.replace(char::is_control, " ");
                    write!(f, "\n  {line:>4} | {excerpt}\n       | {:>column$}", "^")?;
                }
            }
            (None, Some(file)) => write!(f, "{file}: {message}")?,
            (None, None) => f.write_str(message)?,
        }
        cure.as_ref().map_or(Ok(()), |cure| write!(f, "{}", Cure(cure)))
    }
}

impl std::error::Error for Error {}

/// The cure for a misspelt name: the closest known one, or else all of them.
pub fn nearest<S: AsRef<str>>(wrong: &str, known: impl IntoIterator<Item = S>) -> String {
    const CLOSE: f64 = 0.8;
    let known: Vec<String> = known.into_iter().map(|name| name.as_ref().to_owned()).collect();
    let likeness = |name: &String| strsim::jaro_winkler(&wrong.to_lowercase(), &name.to_lowercase());
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(best) if likeness(best) >= CLOSE => format!("did you mean `{best}`?"),
        Some(_) => format!("use one of: {}", known.join(", ")),
        None => "remove it".to_owned(),
    }
}
