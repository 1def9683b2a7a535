//! Writes a volume's files in a kubelet's layout, which programs that watch their configuration rely on.
//!
//! Each version is a hidden folder. The link `..data` names the current one, and each visible name links through that.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use k8s_openapi::jiff::Timestamp;

use crate::node::disk;

const DATA: &str = "..data";

/// Contents and modes, by path within a volume.
pub type Files = BTreeMap<String, (Vec<u8>, Option<i32>)>;

pub fn is_written(folder: &Path) -> bool {
    folder.join(DATA).exists()
}

/// Makes the folder's files those given, all at one moment. If they are so already, nothing is touched.
pub fn write(folder: &Path, files: &Files, default_mode: i32) -> io::Result<()> {
    let data = folder.join(DATA);
    let is_same =
        |(path, (content, _)): (&String, &(Vec<u8>, _))| fs::read(data.join(path)).is_ok_and(|it| it == *content);
    if is_written(folder) && files.iter().all(is_same) && count_files(&data) == files.len() {
        return Ok(());
    }
    let version = format!("..{}", Timestamp::now().strftime("%Y_%m_%d_%H_%M_%S.%9f"));
    fs::create_dir_all(folder.join(&version))?;
    for (path, (content, mode)) in files {
        let path = folder.join(&version).join(path);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(&path, content)?;
        // The pod runs as the file's owner, whichever user the mode was meant for.
        fs::set_permissions(&path, Permissions::from_mode(mode.unwrap_or(default_mode) as u32 | 0o400))?;
    }
    let (old, next) = (fs::read_link(&data).ok(), folder.join("..data_tmp"));
    symlink(&version, &next)?;
    fs::rename(next, &data)?;

    let names: BTreeSet<_> = files.keys().filter_map(|path| Path::new(path).iter().find(|part| *part != ".")).collect();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let is_ours = fs::read_link(entry.path()).is_ok_and(|destination| destination.starts_with(DATA));
        if is_ours && !names.contains(&*entry.file_name()) {
            fs::remove_file(entry.path())?;
        }
    }
    for name in names.into_iter().filter(|name| folder.join(name).symlink_metadata().is_err()) {
        symlink(Path::new(DATA).join(name), folder.join(name))?;
    }
    old.as_deref().and_then(Path::file_name).map_or(Ok(()), |old| disk::remove(&folder.join(old)))
}

fn count_files(folder: &Path) -> usize {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|it| if it.file_type().is_ok_and(|kind| kind.is_dir()) { count_files(&it.path()) } else { 1 }).sum()
}

/// Copies a file or a folder of the current version, which later versions then leave alone.
pub fn snapshot(from: &Path, to: &Path) -> io::Result<()> {
    if from.is_file() {
        fs::create_dir_all(to.parent().unwrap_or(to))?;
        return fs::copy(from, to).map(drop);
    }
    fs::create_dir_all(to)?;
    fs::read_dir(from).into_iter().flatten().flatten().try_for_each(|it| snapshot(&it.path(), &to.join(it.file_name())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(pairs: &[(&str, &str)]) -> Files {
        pairs.iter().map(|(path, text)| (path.to_string(), (text.as_bytes().to_vec(), None))).collect()
    }

    #[test]
    fn a_new_version_replaces_the_link_and_an_equal_one_does_not() {
        let folder = tempfile::tempdir().unwrap();
        let (folder, first) = (folder.path(), files(&[("size", "small"), ("tls/key", "secret")]));
        let version = || fs::read_link(folder.join(DATA)).unwrap();
        write(folder, &first, 0o644).unwrap();
        let old = version();
        assert_eq!(fs::read_link(folder.join("size")).unwrap(), Path::new("..data/size"));
        assert_eq!(fs::read_to_string(folder.join("tls/key")).unwrap(), "secret");
        write(folder, &first, 0o644).unwrap();
        assert_eq!(version(), old);

        write(folder, &files(&[("size", "small")]), 0o644).unwrap();
        assert!(version() != old && !folder.join(old).exists() && folder.join("tls").symlink_metadata().is_err());
        assert_eq!(fs::read_to_string(folder.join("size")).unwrap(), "small");
    }
}
