//! The built-in cases, and choosing among them and the user's own.

use std::path::Path;

use include_dir::{Dir, include_dir};

use super::Case;
use crate::input::{Error, Source, nearest, yaml_files};

static CASES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/cases");

/// The built-in cases, in the order of their files' numbers.
pub fn catalogue() -> Vec<Case> {
    let mut files: Vec<_> = CASES.files().collect();
    files.sort_by_key(|file| file.path());
    let parse = |file: &include_dir::File<'_>| {
        let source =
            Source::new(Path::new("cases").join(file.path()).display(), file.contents_utf8().unwrap_or_default());
        Case::parse(source).expect("a test loads every built-in case")
    };
    files.into_iter().map(parse).collect()
}

/// The cases that `wanted` names (built-in names, files or folders), or else the catalogue, narrowed to `tags`.
///
/// Built-in cases come first and in catalogue order; the others keep the order in which they were named.
pub fn select(wanted: &[String], tags: &[String]) -> Result<Vec<Case>, Error> {
    let catalogue = catalogue();
    let mut cases = if wanted.is_empty() { catalogue.clone() } else { Vec::new() };
    for word in wanted {
        let found = match catalogue.iter().find(|case| case.name() == word) {
            Some(case) => vec![case.clone()],
            None if Path::new(word).exists() => yaml_files(Path::new(word))?
                .iter()
                .map(|file| Case::parse(Source::read(file)?))
                .collect::<Result<_, _>>()?,
            None => {
                let error = Error::new(format!("`{word}` is not a built-in case, a file or a folder"));
                return Err(error.cure(nearest(word, catalogue.iter().map(Case::name))));
            }
        };
        for case in found {
            match cases.iter().find(|other: &&Case| other.name() == case.name()) {
                None => cases.push(case),
                Some(twin) if twin.value == case.value => {}
                Some(twin) => {
                    let error = Error::new(format!("{} has a case of the same name", twin.source.name));
                    return Err(error.at(&case.place("name")).cure("rename one of them"));
                }
            }
        }
    }
    cases
        .sort_by_key(|case| catalogue.iter().position(|built_in| built_in.name() == case.name()).unwrap_or(usize::MAX));
    if let Some(tag) = tags.iter().find(|tag| !cases.iter().any(|case| case.spec.tags.contains(tag))) {
        let known: std::collections::BTreeSet<_> = cases.iter().flat_map(|case| &case.spec.tags).collect();
        return Err(Error::new(format!("--tag {tag}: no selected case has this tag")).cure(nearest(tag, known)));
    }
    cases.retain(|case| tags.is_empty() || case.spec.tags.iter().any(|tag| tags.contains(tag)));
    Ok(cases)
}
