//! The text of an input file, in whatever encoding it was saved.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use super::{Error, Place};

const LARGEST_FILE: u64 = 32 << 20;

/// A named text with `\n` line ends.
#[derive(Clone, Debug, Default)]
pub struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    pub fn new(name: impl fmt::Display, text: &str) -> Self {
        Self {
            name: name.to_string(),
            text: text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"),
        }
    }

    pub fn read(path: &Path) -> Result<Self, Error> {
        let refuse =
            |message: String, cure: &str| Error::new(message).cure(cure).within(&Self::new(path.display(), ""));
        let mut bytes = Vec::new();
        fs::File::open(path)
            .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes))
            .map_err(|error| refuse(format!("cannot be read: {error}"), "check the path and its permissions"))?;
        if bytes.len() as u64 > LARGEST_FILE {
            return Err(refuse(format!("is larger than {} MB", LARGEST_FILE >> 20), "split it into several files"));
        }
        let text = decode(&bytes)
            .ok_or_else(|| refuse("is not UTF-8 text, or UTF-16 with a byte-order mark".into(), "save it as UTF-8"))?;
        Ok(Self::new(path.display(), &text))
    }

    pub fn place(&self, line: usize, column: usize) -> Place {
        let excerpt = self.text.lines().nth(line.saturating_sub(1)).unwrap_or_default().to_owned();
        Place { file: self.name.clone(), line, column, excerpt }
    }

    /// Where `needle` first stands outside a comment line. As a whole expression it is likelier meant than as a word.
    pub fn find(&self, needle: &str) -> Option<Place> {
        let needle = needle.lines().next()?.trim();
        let first = |needle: &str| {
            let mut lines = self.text.lines().enumerate().filter(|(_, line)| !line.trim_start().starts_with('#'));
            lines.find_map(|(index, line)| Some(self.place(index + 1, line[..line.find(needle)?].chars().count() + 1)))
        };
        [format!("${{{{ {needle} }}}}"), format!("${{{{{needle}}}}}"), needle.into()].iter().find_map(|it| first(it))
    }
}

/// UTF-16 needs its byte-order mark. Read as UTF-8, it would be text with a NUL beside each letter.
fn decode(bytes: &[u8]) -> Option<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    (!malformed && !text.contains('\0')).then(|| text.into_owned())
}

/// The file itself, or the YAML and JSON files directly inside a folder, by name.
pub fn yaml_files(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries.map_err(|error| {
        Error::new(format!("cannot list {}: {error}", path.display())).cure("check the folder's permissions")
    })?;
    files.retain(|file| {
        let hidden = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        !hidden
            && file.is_file()
            && file.extension().is_some_and(|end| ["yaml", "yml", "json"].iter().any(|e| end.eq_ignore_ascii_case(e)))
    });
    if files.is_empty() {
        let message = format!("{} holds no .yaml, .yml or .json file", path.display());
        return Err(Error::new(message).cure("name the folder that holds the files themselves"));
    }
    files.sort();
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_gives_the_same_text() {
        let text = "\u{feff}name: café\r\n";
        let little: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [text.as_bytes(), &text.as_bytes()[3..], &little, &big] {
            assert_eq!(Source::new("f", &decode(bytes).unwrap()).text, "name: café\n");
        }
        assert_eq!(decode(b"name: caf\xe9\n"), None);
        assert_eq!(decode(&little[..little.len() - 1]), None);
    }

    #[test]
    fn utf_16_without_a_byte_order_mark_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for bytes in [b"a\0:\0 \0b\0", b"\0a\0:\0 \0b"] {
            fs::write(&file, bytes).unwrap();
            let error = Source::read(file.path()).unwrap_err().to_string();
            assert!(error.contains("byte-order mark") && error.contains("save it as UTF-8"), "{error}");
        }
    }
}
