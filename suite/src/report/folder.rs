//! The report folder. A ledger lists the files that we wrote; no other file is ever deleted or overwritten.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use crate::programs::sha256_of;

/// One line for each file that we wrote: its SHA-256, a space and its path. A file that was edited since is not ours.
const LEDGER: &str = ".shakedown-files";
/// The start of the name of a report folder that lies inside another.
const SUITE: &str = "suite-";

pub struct Folder {
    pub path: PathBuf,
    /// Locked for as long as the run lasts.
    ledger: File,
    written: HashSet<String>,
    /// What was in our way, and has another name now.
    pub moved: Vec<(PathBuf, PathBuf)>,
}

/// `path`, and then without end the folders inside it that further suites may take.
pub fn for_suites(path: &Path) -> impl Iterator<Item = PathBuf> {
    std::iter::once(path.to_owned()).chain((2..).map(|number| path.join(format!("{SUITE}{number}"))))
}

/// Whether `name` stays inside the folder that it is joined to.
pub fn stays_inside(name: &Path) -> bool {
    name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

/// Opens a regular file below `root`, if no link leads there.
pub fn open_below(root: &Path, name: &str) -> io::Result<File> {
    let linked = Path::new(name).ancestors().any(|part| part != "" && root.join(part).is_symlink());
    if linked || !stays_inside(name.as_ref()) || !fs::metadata(root.join(name))?.is_file() {
        return Err(io::Error::other("it is not a regular file inside this folder"));
    }
    File::open(root.join(name))
}

impl Folder {
    /// Takes the folder for this run, and removes what earlier runs wrote. `WouldBlock` means that another run has it.
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut folder = Self::take(path)?;
        folder.listed()?.into_iter().try_for_each(|(name, intact)| folder.discard(&name, intact))?;
        for entry in fs::read_dir(path)?.flatten() {
            let (inner, suite) = (entry.path(), entry.file_name().to_string_lossy().starts_with(SUITE));
            // One that cannot be opened belongs to a run that is under way.
            if suite && !inner.is_symlink() && inner.join(LEDGER).is_file() {
                folder.moved.extend(Self::open(&inner).into_iter().flat_map(|inner| inner.moved));
            }
        }
        folder.ledger.set_len(0)?;
        Ok(folder)
    }

    /// Takes the folder as it is. What earlier runs wrote may be written again.
    pub fn reopen(path: &Path) -> io::Result<Self> {
        let mut folder = Self::take(path)?;
        folder.written = folder.listed()?.into_iter().filter_map(|(name, intact)| intact.then_some(name)).collect();
        Ok(folder)
    }

    fn take(path: &Path) -> io::Result<Self> {
        fs::create_dir_all(path)?;
        let mut options = File::options();
        options.read(true).append(true).create(true).custom_flags(nix::libc::O_NOFOLLOW);
        let ledger = options.open(path.join(LEDGER))?;
        // Some network file systems cannot lock at all, which is no reason to refuse them.
        if let Err(TryLockError::WouldBlock) = ledger.try_lock() {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        Ok(Self { path: path.into(), ledger, written: HashSet::new(), moved: vec![] })
    }

    /// Each file of the ledger that exists, and whether it is as we wrote it.
    fn listed(&mut self) -> io::Result<Vec<(String, bool)>> {
        let mut ledger = Vec::new();
        self.ledger.rewind()?;
        self.ledger.read_to_end(&mut ledger)?;
        let ledger = String::from_utf8_lossy(&ledger);
        let listed: HashSet<_> = ledger.lines().filter_map(|line| line.split_once(' ')).collect();
        let check = |name: &str| {
            let found = open_below(&self.path, name).and_then(sha256_of).ok()?;
            Some((name.to_owned(), listed.contains(&(&found, name))))
        };
        Ok(listed.iter().map(|(_, name)| *name).collect::<BTreeSet<_>>().into_iter().filter_map(check).collect())
    }

    /// Removes these files of ours, but for those that have been edited.
    pub fn remove(&mut self, names: &[String]) -> io::Result<()> {
        self.written.retain(|name| !names.contains(name));
        let mut listed = self.listed()?.into_iter().filter(|(name, _)| names.contains(name));
        listed.try_for_each(|(name, intact)| self.discard(&name, intact))
    }

    fn discard(&mut self, name: &str, intact: bool) -> io::Result<()> {
        if !intact {
            return self.move_aside(name);
        }
        fs::remove_file(self.path.join(name))?;
        // This fails for a folder with anything else in it, as it should.
        for parent in Path::new(name).ancestors().skip(1).filter(|parent| *parent != "") {
            fs::remove_dir(self.path.join(parent)).ok();
        }
        Ok(())
    }

    fn move_aside(&mut self, name: impl AsRef<Path>) -> io::Result<()> {
        let from = self.path.join(name);
        let names = (1..).map(|number| from.with_added_extension(format!("kept-{number}")));
        let to = names.into_iter().find(|name| name.symlink_metadata().is_err()).expect("the names never end");
        fs::rename(&from, &to)?;
        self.moved.push((from, to));
        Ok(())
    }

    /// Writes the file at `name`. A reader sees the old file or the new one, never a part.
    pub fn write(&mut self, name: &str, content: &[u8]) -> io::Result<()> {
        let parents: Vec<_> = Path::new(name).ancestors().skip(1).filter(|parent| *parent != "").collect();
        for parent in parents.into_iter().rev() {
            if self.path.join(parent).symlink_metadata().is_ok_and(|found| !found.is_dir()) {
                self.move_aside(parent)?;
            }
        }
        let path = self.path.join(name);
        if !self.written.contains(name) && path.symlink_metadata().is_ok() {
            self.move_aside(name)?;
        }
        let parent = path.parent().unwrap_or(&self.path);
        fs::create_dir_all(parent)?;
        let mut file =
            tempfile::Builder::new().permissions(fs::Permissions::from_mode(mode(name))).tempfile_in(parent)?;
        file.write_all(content)?;
        // The ledger comes first, so that a killed run leaves no file that the next would not know.
        self.ledger.write_all(format!("{} {name}\n", sha256_of(content)?).as_bytes())?;
        self.written.insert(name.to_owned());
        file.persist(path).map(drop).map_err(|error| error.error)
    }
}

/// The permissions of a file, before the umask.
pub fn mode(name: &str) -> u32 {
    if name.ends_with(".sh") { 0o777 } else { 0o666 }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Another test may fork while the lock is held, and its child would hold it for a moment longer.
    fn close(folder: Folder) {
        folder.ledger.unlock().unwrap();
    }

    #[test]
    fn a_run_removes_what_the_last_one_wrote_and_nothing_else() {
        let root = tempfile::tempdir().unwrap();
        let (at, mut first) = (|name: &str| root.path().join(name), Folder::open(root.path()).unwrap());
        for name in ["gone/logs/a.log", "shared/issue.md", "edited/issue.md"] {
            first.write(name, b"ours").unwrap();
        }
        assert_eq!(Folder::open(root.path()).err().unwrap().kind(), io::ErrorKind::WouldBlock);
        close(first);
        for name in ["shared/notes", "edited/issue.md", "index.html"] {
            fs::write(at(name), "theirs").unwrap();
        }
        let mut second = Folder::open(root.path()).unwrap();
        second.write("index.html", b"old").and_then(|()| second.write("index.html", b"new")).unwrap();
        assert!(["gone", "shared/issue.md", "edited/issue.md"].iter().all(|name| !at(name).exists()));
        for name in ["shared/notes", "edited/issue.md.kept-1", "index.html.kept-1"] {
            assert_eq!(fs::read_to_string(at(name)).unwrap(), "theirs");
        }
        assert_eq!((fs::read_to_string(at("index.html")).unwrap().as_str(), second.moved.len()), ("new", 2));
    }

    #[test]
    fn neither_a_ledger_nor_a_link_leads_out_of_the_folder() {
        let root = tempfile::tempdir().unwrap();
        let (inside, outside) = (root.path().join("in"), root.path().join("out"));
        fs::create_dir(&inside).and_then(|()| fs::create_dir(&outside)).unwrap();
        fs::write(outside.join("file"), "theirs").unwrap();
        std::os::unix::fs::symlink(&outside, inside.join("case")).unwrap();
        let sum = sha256_of(&b"theirs"[..]).unwrap();
        fs::write(inside.join(LEDGER), format!("{sum} ../out/file\n{sum} case/file\n")).unwrap();
        Folder::open(&inside).unwrap().write("case/file", b"ours").unwrap();
        assert_eq!(fs::read_to_string(outside.join("file")).unwrap(), "theirs");
    }
}
