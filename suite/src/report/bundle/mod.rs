//! The bundle: a case's folder or its archive, as `replay` reads it.

mod profile;
mod read;
#[cfg(test)]
mod tests;

use std::io;
use std::sync::Arc;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use profile::PROFILE;
pub(super) use profile::{CarriedProfile, FOLDER as PROFILE_FOLDER, FromRun};
pub use read::Bundle;

use super::summary::{CaseSummary, Operator};
use super::{Evidence, folder};
use crate::case::Script;
use crate::cluster::ClusterInfo;
use crate::images::RecordedImages;

/// The version of the bundle's format: of [`MANIFEST`] and [`HISTORY`]. Earlier versions are subsets of it, with
/// fewer kinds of step and event.
const FORMAT: u32 = 3;

const MANIFEST: &str = "bundle.json";
pub(super) const HISTORY: &str = "history.jsonl";
pub(super) const CASE: &str = "case.yaml";
pub(super) const ARCHIVE: &str = "bundle.tar.gz";
const LEFT_OUT: &str = "left-out.txt";

/// GitHub takes no larger attachment.
pub(super) const LARGEST_ARCHIVE: usize = 25_000_000;

/// `bundle.json`.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    format: u32,
    /// The version that recorded it.
    pub shakedown: String,
    pub operator: Operator,
    pub cluster: Option<ClusterInfo>,
    /// The values of the bundled reference profile, if that is what ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reference_values: Option<Map<String, Value>>,
    #[serde(default, skip_serializing_if = "RecordedImages::is_empty")]
    pub images: RecordedImages,
    /// The verdict as it was recorded.
    pub case: CaseSummary,
    /// Missing if the case ended before its first step.
    history: Option<HistoryHeader>,
}

/// What a history has besides its entries.
#[derive(Deserialize, Serialize)]
struct HistoryHeader {
    /// How many lines `history.jsonl` has, so that a cut one is not judged as if it were whole.
    entries: usize,
    script: Arc<Script>,
}

/// The files that `replay` judges.
pub(super) fn files(evidence: &Evidence) -> io::Result<Vec<(String, Vec<u8>)>> {
    let history = evidence.history.as_ref();
    let manifest = Manifest {
        format: FORMAT,
        shakedown: env!("CARGO_PKG_VERSION").into(),
        operator: evidence.operator.clone(),
        cluster: history.map(|history| history.cluster.clone()).or_else(|| evidence.cluster.clone()),
        reference_values: evidence.resolved_profile["values"].as_object().filter(|_| evidence.reference).cloned(),
        images: evidence.images.clone(),
        case: evidence.case.clone(),
        history: history
            .map(|history| HistoryHeader { entries: history.entries.len(), script: history.script.clone() }),
    };
    let mut files = vec![(MANIFEST.to_owned(), serde_json::to_vec_pretty(&manifest)?)];
    if let Some(history) = history {
        let mut lines = Vec::new();
        for entry in &history.entries {
            serde_json::to_writer(&mut lines, entry)?;
            lines.push(b'\n');
        }
        files.push((HISTORY.to_owned(), lines));
    }
    Ok(files)
}

/// One archive of `files`, below `root`. To stay under `limit` it leaves out the largest, the history last of all.
pub(super) fn pack(root: &str, files: &[(String, Vec<u8>)], limit: usize) -> io::Result<Vec<u8>> {
    let whole = compress(root, files.iter())?;
    if whole.len() < limit {
        return Ok(whole);
    }
    let mut sized = Vec::new();
    for file in files {
        sized.push((file, compress(root, [file].into_iter())?.len()));
    }
    sized.sort_by_key(|((name, _), size)| (name != MANIFEST, name != HISTORY, !name.starts_with("profile/"), *size));
    // Files take a little less room together than apart, and the rest is for the note.
    let (mut room, mut packed) = (limit - limit / 20, Vec::new());
    let mut note = String::from("These files of the case's folder did not fit into this archive:\n");
    for (file, size) in sized {
        if size <= room {
            room -= size;
            packed.push(file);
        } else {
            note += &format!("{}\n", file.0);
        }
    }
    compress(root, packed.into_iter().chain([&(LEFT_OUT.to_owned(), note.into_bytes())]))
}

fn compress<'a>(root: &str, files: impl Iterator<Item = &'a (String, Vec<u8>)>) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(folder::mode(name) & 0o755);
        header.set_mtime(now);
        archive.append_data(&mut header, format!("{root}/{name}"), content.as_slice())?;
    }
    archive.into_inner()?.finish()
}
