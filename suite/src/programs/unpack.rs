//! Unpacks conda packages, in both formats, and moves the paths built into them to their new prefix.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use regex::bytes::{Captures, NoExpand, Regex};
use serde::Deserialize;

use crate::problem::Problem;

/// A package's `info/paths.json`.
#[derive(Deserialize)]
struct Listing {
    paths: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    #[serde(rename = "_path")]
    path: String,
    /// The prefix in which the package was built, if this file mentions it.
    prefix_placeholder: Option<String>,
    file_mode: Option<String>,
}

/// Unpacks `archive`, whose name is `file`, into `folder`, which will be renamed to `prefix`.
pub fn package(file: &str, archive: File, folder: &Path, prefix: &Path) -> io::Result<()> {
    let archive = BufReader::with_capacity(1 << 16, archive);
    if file.ends_with(".conda") {
        let mut zip = zip::ZipArchive::new(archive)?;
        for index in 0..zip.len() {
            let member = zip.by_index(index)?;
            if member.name_raw().ends_with(b".tar.zst") {
                tar::Archive::new(zstd::Decoder::new(member)?).unpack(folder)?;
            }
        }
    } else {
        tar::Archive::new(bzip2::bufread::MultiBzDecoder::new(archive)).unpack(folder)?;
    }

    let info = folder.join("info");
    let Ok(listing) = fs::read(info.join("paths.json")) else { return Ok(()) };
    for listed in serde_json::from_slice::<Listing>(&listing)?.paths {
        let Some(placeholder) = &listed.prefix_placeholder else { continue };
        let path = folder.join(&listed.path).canonicalize()?;
        if !path.starts_with(folder.canonicalize()?) {
            return Err(io::Error::other(format!("{} lies outside the package", listed.path)));
        }
        let binary = listed.file_mode.as_deref() == Some("binary");
        let content = relocate(&fs::read(&path)?, placeholder, prefix.as_os_str().as_bytes(), binary)?;
        // The file may be read-only, so it is replaced and not rewritten.
        let permissions = fs::metadata(&path)?.permissions();
        fs::remove_file(&path)?;
        fs::write(&path, content)?;
        fs::set_permissions(&path, permissions)?;
    }
    fs::remove_dir_all(info)
}

/// Replaces `placeholder`. In a binary, each C string keeps its length so that no offset moves.
pub fn relocate(content: &[u8], placeholder: &str, prefix: &[u8], binary: bool) -> io::Result<Vec<u8>> {
    let old = Regex::new(&regex::escape(placeholder)).map_err(io::Error::other)?;
    if !binary {
        return Ok(old.replace_all(content, NoExpand(prefix)).into_owned());
    }
    if prefix.len() > placeholder.len() {
        let problem = Problem::new("the cache's path is too long").cure("set SHAKEDOWN_CACHE_DIR to a shorter one");
        return Err(io::Error::other(problem));
    }
    let c_string = Regex::new(&format!(r"{old}(?-u:[^\x00])*")).map_err(io::Error::other)?;
    let padded = |found: &Captures| {
        let mut text = old.replace_all(&found[0], NoExpand(prefix)).into_owned();
        text.resize(found[0].len(), 0);
        text
    };
    Ok(c_string.replace_all(content, padded).into_owned())
}
