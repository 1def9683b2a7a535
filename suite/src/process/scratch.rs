//! Private temporary folders.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use super::CleanupGuard;

/// A process that is being killed may still add a file, and a program may have made its folders read-only.
const REMOVE: &str =
    r#"for _ in 1 2 3; do rm -rf -- "$1" && exit; chmod -R u+rwX "$1"; rm -rf -- "$1" && exit; sleep 1; done"#;

/// A folder that only this user can read, removed on drop and when we are killed.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    kept: AtomicBool,
    removal: CleanupGuard,
}

impl Scratch {
    pub fn new() -> io::Result<Self> {
        let folder =
            tempfile::Builder::new().prefix("shakedown-").permissions(Permissions::from_mode(0o700)).tempdir()?;
        let path = folder.path().canonicalize()?;
        let removal = CleanupGuard::new(REMOVE, &[path.as_os_str()])?;
        let _ = folder.keep();
        Ok(Self { path, kept: AtomicBool::new(false), removal })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Leaves the folder in place for good.
    pub fn keep(&self) {
        self.kept.store(true, Ordering::Relaxed);
        self.removal.cancel();
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if !*self.kept.get_mut() && fs::remove_dir_all(&self.path).is_ok() {
            self.removal.cancel();
        }
    }
}
