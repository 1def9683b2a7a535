//! Reads a bundle that a stranger made. It is read into memory, within limits, and nothing of it reaches the disk.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use flate2::read::GzDecoder;
use serde::Deserialize;

use super::{CASE, FORMAT, HISTORY, LARGEST_ARCHIVE, LEFT_OUT, MANIFEST, Manifest, PROFILE_FOLDER};
use crate::case::Script;
use crate::history::{Entry, Event, History};
use crate::input::{Error, Source};
use crate::report::folder::{open_below, stays_inside};
use crate::report::text::{clip, sanitize_line};

/// The files that are read, each with the most that a run can have written.
const WANTED: [(&str, u64); 4] = [(MANIFEST, 32 << 20), (HISTORY, 320 << 20), (CASE, 1 << 20), (LEFT_OUT, 1 << 20)];
const LARGEST_UNPACKED: u64 = 512 << 20;
/// For each file of the profile, and for all of them.
const LARGEST_PROFILE: u64 = 64 << 20;
const LONGEST_NAME: u64 = 4096;
const MOST_FILES: usize = 10_000;
const MOST_ENTRIES: usize = 1_000_000;
const LONGEST_ENTRY: usize = 8 << 20;
const MOST_GROUPS: usize = 1000;
const LARGEST_GROUP: u32 = 1_000_000;

const NAME_A_BUNDLE: &str = "name a case's folder, or the bundle.tar.gz in it";
const ASK_AGAIN: &str = "get a whole copy of the case's bundle.tar.gz, or of its folder";

type Files = HashMap<String, Vec<u8>>;

pub struct Bundle {
    pub manifest: Manifest,
    pub history: Option<History>,
    /// The case's file, not yet parsed.
    pub case: Option<Source>,
    /// The files of the profile that it carries, by their paths in that folder.
    pub profile: BTreeMap<String, String>,
}

impl Bundle {
    /// Whether `file` lies in a case's folder.
    pub fn holds(file: &Path) -> bool {
        file.is_file() && file.with_file_name(MANIFEST).is_file()
    }

    /// Reads an archive or a case's folder.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let files = if path.is_dir() { from_folder(path) } else { from_archive(path) };
        files.and_then(|files| Self::parse(&files)).map_err(|error| error.within(&Source::new(path.display(), "")))
    }

    fn parse(files: &Files) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u64,
        }
        let text = files.get(MANIFEST).ok_or_else(|| Error::new(format!("holds no {MANIFEST}")).cure(NAME_A_BUNDLE))?;
        let damaged = |error: serde_json::Error| malformed(format!("{MANIFEST}: {error}"));
        match serde_json::from_slice::<Versioned>(text).map_err(damaged)?.format {
            format if format > FORMAT.into() => {
                let message = format!("has format {format}, and this Shakedown reads only up to format {FORMAT}");
                return Err(Error::new(message).cure("upgrade Shakedown"));
            }
            0 => return Err(malformed("there is no format 0")),
            _ => {}
        }
        let manifest: Manifest = serde_json::from_slice(text).map_err(damaged)?;
        let history = match (&manifest.history, &manifest.cluster) {
            (None, _) => None,
            (Some(_), None) => return Err(malformed(format!("{MANIFEST} names no cluster"))),
            (Some(header), Some(cluster)) => {
                check_script(&header.script)?;
                let entries = entries(files, header.entries, &header.script)?;
                Some(History { script: header.script.clone(), cluster: cluster.clone(), entries })
            }
        };
        let case = files.get(CASE).map(|text| Source::new("the bundle's case.yaml", &String::from_utf8_lossy(text)));
        let mut profile = BTreeMap::new();
        for (name, content) in files {
            if let Ok(inner) = Path::new(name).strip_prefix(PROFILE_FOLDER) {
                let text = String::from_utf8(content.clone()).ok().filter(|text| !text.contains('\0'));
                profile
                    .insert(inner.display().to_string(), text.ok_or_else(|| malformed(format!("{name} is not text")))?);
            }
        }
        Ok(Self { manifest, history, case, profile })
    }
}

/// The reason may quote the bundle.
fn malformed(why: impl AsRef<str>) -> Error {
    Error::new(format!("is malformed: {}", clip(&sanitize_line(why.as_ref()), 500))).cure(ASK_AGAIN)
}

fn oversized(what: &str, limit: u64) -> Error {
    Error::new(format!("is too large: {what} has more than {} MB", limit / 1_000_000))
        .cure("Shakedown never writes one this large, so ask for the original bundle")
}

fn from_folder(folder: &Path) -> Result<Files, Error> {
    let mut files = Files::new();
    let (mut wanted, mut folders) =
        (WANTED.map(|(name, limit)| (name.to_owned(), limit)).to_vec(), vec![PROFILE_FOLDER.to_owned()]);
    while let Some(inner) = folders.pop().filter(|_| wanted.len() + folders.len() < MOST_FILES) {
        for entry in folder.join(&inner).read_dir().into_iter().flatten().flatten() {
            let name = format!("{inner}/{}", entry.file_name().to_string_lossy());
            if entry.file_type().is_ok_and(|it| it.is_dir()) {
                folders.push(name)
            } else {
                wanted.push((name, LARGEST_PROFILE))
            }
        }
    }
    for (name, limit) in wanted {
        let name = name.as_str();
        let unreadable = |error: io::Error| Error::new(format!("{name} cannot be read: {error}")).cure(ASK_AGAIN);
        let mut file = match open_below(folder, name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            file => file.map_err(unreadable)?,
        };
        if file.metadata().map_err(unreadable)?.len() > limit {
            return Err(oversized(name, limit));
        }
        file.read_to_end(files.entry(name.to_owned()).or_default()).map_err(unreadable)?;
        check_profile_size(&files)?;
    }
    Ok(files)
}

fn check_profile_size(files: &Files) -> Result<(), Error> {
    let sizes =
        files.iter().filter(|(name, _)| Path::new(name).starts_with(PROFILE_FOLDER)).map(|(_, it)| it.len() as u64);
    if sizes.sum::<u64>() > LARGEST_PROFILE { Err(oversized("its profile", LARGEST_PROFILE)) } else { Ok(()) }
}

fn from_archive(path: &Path) -> Result<Files, Error> {
    let mut packed = Vec::new();
    File::open(path)
        .and_then(|file| file.take(LARGEST_ARCHIVE as u64 + 1).read_to_end(&mut packed))
        .map_err(|error| Error::new(format!("cannot be read: {error}")).cure(NAME_A_BUNDLE))?;
    if packed.len() > LARGEST_ARCHIVE {
        return Err(oversized("the archive", LARGEST_ARCHIVE as u64));
    }
    if !packed.starts_with(&[0x1f, 0x8b]) {
        return Err(Error::new("is not a .tar.gz archive").cure(NAME_A_BUNDLE));
    }
    let mut stream = GzDecoder::new(packed.as_slice()).take(LARGEST_UNPACKED);
    // The checksum comes after the last file.
    let files = unpack(&mut stream).and_then(|files| io::copy(&mut stream, &mut io::sink()).map(|_| files));
    if stream.limit() == 0 {
        return Err(oversized("unpacked, it", LARGEST_UNPACKED));
    }
    files.map_err(|error| {
        Error::new(format!("is truncated or damaged: {}", clip(&sanitize_line(&error.to_string()), 200)))
            .cure(ASK_AGAIN)
    })?
}

fn unpack(stream: impl Read) -> io::Result<Result<Files, Error>> {
    let (mut archive, mut files) = (tar::Archive::new(stream), Files::new());
    let mut long_name = None;
    // Raw, because a header that extends another is otherwise read into memory at any size.
    for (count, entry) in archive.entries()?.raw(true).enumerate() {
        let mut entry = entry?;
        let (path, kind) = (long_name.take().unwrap_or(entry.path()?.into_owned()), entry.header().entry_type());
        if !stays_inside(&path) && !kind.is_gnu_longname() || kind.is_symlink() || kind.is_hard_link() {
            return Ok(Err(malformed(format!("`{}` is a link, or leads out of its folder", path.display()))));
        }
        if count >= MOST_FILES {
            return Ok(Err(malformed(format!("it has more than {MOST_FILES} files"))));
        }
        if entry.size() > LARGEST_UNPACKED {
            return Ok(Err(oversized("unpacked, it", LARGEST_UNPACKED)));
        }
        if kind.is_gnu_longname() {
            long_name = Some(io::read_to_string(entry.by_ref().take(LONGEST_NAME))?.trim_end_matches('\0').into());
        }
        let parts: Vec<_> = path.iter().filter(|part| *part != ".").map(|part| part.to_string_lossy()).collect();
        let known = WANTED.into_iter().find(|(name, _)| parts.len() <= 2 && path.ends_with(name));
        let carried = (parts.len() > 2 && parts[1] == PROFILE_FOLDER).then(|| (parts[1..].join("/"), LARGEST_PROFILE));
        let wanted = known.map(|(name, limit)| (name.to_owned(), limit)).or(carried);
        let Some((name, limit)) = wanted.filter(|_| kind.is_file()) else { continue };
        if entry.size() > limit {
            return Ok(Err(oversized(&name, limit)));
        }
        let mut content = Vec::new();
        entry.read_to_end(&mut content)?;
        if files.insert(name.clone(), content).is_some() {
            return Ok(Err(malformed(format!("it has {name} twice"))));
        }
        if let Err(error) = check_profile_size(&files) {
            return Ok(Err(error));
        }
    }
    Ok(Ok(files))
}

/// Checks index by position, and add sizes up.
fn check_script(script: &Script) -> Result<(), Error> {
    let groups = script.groups.len();
    if !(1..=MOST_GROUPS).contains(&groups) {
        return Err(malformed(format!("the script has {groups} groups")));
    }
    for (index, step) in script.steps.iter().enumerate() {
        let group = step.action.effects().group().unwrap_or(0);
        if group >= groups || step.sizes.len() != groups || step.sizes.iter().any(|size| *size > LARGEST_GROUP) {
            return Err(malformed(format!("step {} does not fit the script's {groups} groups", index + 1)));
        }
    }
    Ok(())
}

fn entries(files: &Files, count: usize, script: &Script) -> Result<Vec<Entry>, Error> {
    let text = files.get(HISTORY).ok_or_else(|| match files.get(LEFT_OUT) {
        Some(_) => {
            Error::new("lacks its history, which was too large for the archive").cure("replay the case's folder")
        }
        None => Error::new(format!("is truncated: it holds no {HISTORY}")).cure(ASK_AGAIN),
    })?;
    let lines = || text.split_inclusive(|byte| *byte == b'\n');
    let found = lines().filter(|line| line.ends_with(b"\n")).count();
    if found < count {
        return Err(Error::new(format!("is truncated: {HISTORY} has {found} of {count} lines")).cure(ASK_AGAIN));
    }
    if found > count.min(MOST_ENTRIES) {
        return Err(malformed(format!("{HISTORY} has {found} lines, not {}", count.min(MOST_ENTRIES))));
    }
    let entry = |(index, line): (usize, &[u8])| {
        let wrong = |why: &dyn std::fmt::Display| malformed(format!("{HISTORY}:{}: {why}", index + 1));
        if line.len() > LONGEST_ENTRY {
            return Err(oversized(&format!("line {} of {HISTORY}", index + 1), LONGEST_ENTRY as u64));
        }
        let entry: Entry = serde_json::from_slice(line).map_err(|error| wrong(&error))?;
        match entry.event {
            Event::Step { index: step, .. } if step >= script.steps.len() => Err(wrong(&"the script has no such step")),
            Event::WatchesSynced { since }
            | Event::Leaders { since, .. }
            | Event::Members { since, .. }
            | Event::Read { since, .. }
                if since > index =>
            {
                Err(wrong(&"it refers to a later entry"))
            }
            _ => Ok(entry),
        }
    };
    lines().enumerate().map(entry).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{damage, runs};

    proptest::proptest! {
        #![proptest_config(runs(16))]

        #[test]
        fn fuzz_a_bundle_is_judged_or_has_a_cure(damage in damage(), in_history: bool) {
            let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("suite/tests/bundles/reference/scale-down-up.tar.gz");
            let mut files = from_archive(&stored).unwrap();
            let file = files.get_mut(if in_history { HISTORY } else { MANIFEST }).unwrap();
            *file = damage.bytes(file.clone());
            match Bundle::parse(&files) {
                Ok(bundle) => bundle.history.iter().for_each(|history| drop(crate::checks::judge(history))),
                Err(error) => assert!(error.to_string().contains("cure: ")),
            }
        }
    }
}
