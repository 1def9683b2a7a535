//! A root folder that shows the machine's files and has room for mounts anywhere.
//!
//! A mount needs a place to go, and we may not, or will not, create `/data` on the machine. So the new root is a
//! tmpfs. Each folder that needs a new entry is rebuilt there, with the machine's entries bound into it one by one.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{chdir, pivot_root};

use super::namespace::Namespace;

const NONE: Option<&str> = None;

/// A file or folder of ours, and where a process expects it.
#[derive(Clone, Debug)]
pub struct Mount {
    pub source: PathBuf,
    pub target: String,
    /// Whether a container may change it.
    pub writable: bool,
}

impl Mount {
    pub fn read_only(source: PathBuf, target: impl Into<String>) -> Self {
        Self { source, target: target.into(), writable: false }
    }

    pub fn writable(source: PathBuf, target: impl Into<String>) -> Self {
        Self { source, target: target.into(), writable: true }
    }
}

/// Moves the calling thread into a new mount namespace that has such a root, and returns that namespace.
pub fn enter(folder: &Path, mounts: &[Mount]) -> io::Result<Namespace> {
    unshare(CloneFlags::CLONE_NEWNS)?;
    let namespace = Namespace::current("mnt")?;
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)?;
    let root = folder.join("root");
    fs::create_dir_all(&root)?;
    mount(Some("tmpfs"), &root, Some("tmpfs"), MsFlags::empty(), Some("mode=755"))?;
    // Keeps the new root out of the copy of the folder that it is in.
    mount(NONE, &root, NONE, MsFlags::MS_UNBINDABLE, NONE)?;

    let mut mounts: Vec<_> = mounts.iter().map(|mount| (resolve(Path::new(&mount.target)), &*mount.source)).collect();
    mounts.sort_by(|one, other| one.0.cmp(&other.0));
    let targets: HashSet<_> = mounts.iter().map(|(target, _)| target.as_path()).collect();
    let lacks_place = |(target, source): &&(PathBuf, &Path)| {
        let is_nested = target.ancestors().skip(1).any(|above| targets.contains(above));
        !is_nested && !target.symlink_metadata().is_ok_and(|it| !it.is_symlink() && it.is_dir() == source.is_dir())
    };
    let rebuilt = mounts.iter().filter(lacks_place).flat_map(|(target, _)| target.ancestors().skip(1));
    // Programs expect to write their PID files and sockets in /run.
    let rebuilt = rebuilt.chain([Path::new("/run")]).collect();
    rebuild(&root, Path::new("/"), &targets, &rebuilt)?;
    for (target, source) in &mounts {
        let bound = bind(source, &within(&root, target));
        bound.map_err(|error| io::Error::other(format!("cannot mount {}: {error}", target.display())))?;
    }

    chdir(&root)?;
    pivot_root(".", ".")?;
    umount2(".", MntFlags::MNT_DETACH)?;
    chdir("/")?;
    mount(NONE, "/", NONE, MsFlags::MS_PRIVATE, NONE)?;
    Ok(namespace)
}

/// Shows the machine's `folder` in `root`. The `rebuilt` folders are those that need a new entry, or lead to one.
fn rebuild(root: &Path, folder: &Path, targets: &HashSet<&Path>, rebuilt: &HashSet<&Path>) -> io::Result<()> {
    fs::create_dir_all(within(root, folder))?;
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let path = entry.path();
        if rebuilt.contains(&*path) {
            rebuild(root, &path, targets, rebuilt)?;
        } else if !targets.contains(&*path) {
            // An entry that has just vanished, or that we may not look at, is left out.
            let _ = match fs::read_link(&path) {
                Ok(destination) => std::os::unix::fs::symlink(destination, within(root, &path)),
                Err(_) => bind(&path, &within(root, &path)),
            };
        }
    }
    Ok(())
}

/// Follows the links to folders in `target`, such as `/var/run`, which would lead out of the root while it is built.
fn resolve(target: &Path) -> PathBuf {
    match (target.canonicalize(), target.parent().zip(target.file_name())) {
        (Ok(real), _) if real.is_dir() => real,
        (_, Some((parent, name))) => resolve(parent).join(name),
        _ => target.to_owned(),
    }
}

fn within(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

fn bind(source: &Path, place: &Path) -> io::Result<()> {
    if source.metadata()?.is_dir() {
        fs::create_dir_all(place)?;
    } else if !place.exists() {
        fs::create_dir_all(place.parent().unwrap_or(place))?;
        File::create_new(place)?;
    }
    Ok(mount(Some(source), place, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)?)
}
