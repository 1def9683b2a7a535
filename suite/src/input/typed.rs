//! Our own versioned files, read into their types with every key's place remembered.

use std::collections::HashMap;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use super::{Error, Place, Source, nearest, yaml};
use crate::problem::Cure;

/// The version of the profile and case formats.
pub const API_VERSION: &str = "shakedown/v1";

/// A profile or case file.
#[derive(Clone, Debug)]
pub struct Document {
    pub source: Source,
    pub value: Value,
    places: HashMap<String, (usize, usize)>,
}

impl Document {
    pub fn parse(source: Source) -> Result<Self, Error> {
        let mut documents = yaml::parse(&source, yaml::Dialect::Shakedown)?.into_iter();
        match (documents.next(), documents.next()) {
            (Some(yaml::Parsed { value, places, .. }), None) => Ok(Self { source, value, places }),
            (None, _) => {
                Err(Error::new("is empty").cure(format!("start it with `apiVersion: {API_VERSION}`")).within(&source))
            }
            (_, Some(second)) => Err(Error::new("a second document starts here")
                .at(&source.place(second.line, 1))
                .cure("give each profile and each case a file of its own")),
        }
    }

    /// The whole file, which must be of this `kind` and of a version that we know.
    pub fn typed<T: DeserializeOwned>(&self, kind: &str) -> Result<T, Error> {
        for (key, wanted) in [("kind", kind), ("apiVersion", API_VERSION)] {
            let error = match self.value[key].as_str() {
                Some(found) if found == wanted => continue,
                Some(found) if found.starts_with("shakedown/") => {
                    Error::new(format!("the format `{found}` is unknown"))
                        .cure(format!("upgrade Shakedown; this version reads `{API_VERSION}`"))
                }
                Some(found) => {
                    Error::new(format!("`{key}` is `{found}`, so this is not a Shakedown {}", kind.to_lowercase()))
                        .cure(format!("name another file, or write `{key}: {wanted}`"))
                }
                None => Error::new(format!("`{key}` is missing")).cure(format!("add `{key}: {wanted}`")),
            };
            return Err(error.at(&self.place(key)));
        }
        self.section("", &self.value)
    }

    /// Reads `value`, which stands (or was rendered from what stands) at `path`.
    pub fn section<T: DeserializeOwned>(&self, path: &str, value: &Value) -> Result<T, Error> {
        serde_path_to_error::deserialize(value).map_err(|error| {
            let segments = error.path().iter().filter_map(|segment| match segment {
                Segment::Seq { index } => Some(index.to_string()),
                Segment::Map { key } | Segment::Enum { variant: key } => Some(key.clone()),
                Segment::Unknown => None,
            });
            let path: Vec<String> = (!path.is_empty()).then(|| path.to_owned()).into_iter().chain(segments).collect();
            explain(&error.inner().to_string()).at(&self.place(&path.join("/")))
        })
    }

    /// The place of a path such as `groups/0/size`, or of its closest parent that the file has.
    pub fn place(&self, mut path: &str) -> Place {
        loop {
            match (self.places.get(path), path.rsplit_once('/')) {
                (Some(&(line, column)), _) => return self.source.place(line, column),
                (None, Some((parent, _))) => path = parent,
                (None, None) => return self.source.place(1, 1),
            }
        }
    }
}

/// Recovers the mistake and its cure. Text is all that serde lets through, even of a `Problem`.
fn explain(message: &str) -> Error {
    let quoted: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
    match (message.split(' ').take(2).collect::<Vec<_>>().as_slice(), quoted.as_slice()) {
        (["unknown", "field"], [key, known @ ..]) => {
            Error::new(format!("unknown key `{key}`")).cure(nearest(key, known))
        }
        (["unknown", "variant"], [word, known @ ..]) => {
            Error::new(format!("unknown word `{word}`")).cure(nearest(word, known))
        }
        (["missing", "field"], [key]) => {
            Error::new(format!("the key `{key}` is missing")).cure(format!("add `{key}:` here"))
        }
        _ => match (
            message.rsplit_once(&Cure("").to_string()).or(message.rsplit_once("; ")),
            message.rsplit_once(", expected "),
        ) {
            (Some((mistake, cure)), _) => Error::new(mistake).cure(cure),
            (_, Some((mistake, expected))) => {
                let expected = match expected {
                    "u32" | "u64" | "usize" => "a whole number, 0 or more",
                    "u16" => "a whole number from 0 to 65535",
                    "a sequence" => "a list, such as `[a, b]`",
                    "a string" => "text, in quotes",
                    other if other.starts_with("struct ") || other == "a map" => {
                        "keys and values, such as `{key: value}`"
                    }
                    other => other,
                };
                Error::new(mistake).cure(format!("write {expected}"))
            }
            _ => Error::new(message).cure("`shakedown schema` describes every key"),
        },
    }
}
