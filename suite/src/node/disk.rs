//! The cluster's files on disk: noticing that there is no room for them, and removing them.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

const PAUSE: Duration = Duration::from_millis(250);

/// With less room than this, etcd's next write may fail though a small one succeeds.
const LEAST_ROOM: u128 = 8 << 20;

/// Resolves when nothing more can be written. Pods would then fail, and the operator be blamed for it.
pub async fn full(folder: &Path) {
    while !is_full(folder) {
        tokio::time::sleep(PAUSE).await;
    }
}

pub fn is_full(folder: &Path) -> bool {
    // A file system with no limit has no blocks.
    let disk = nix::sys::statvfs::statvfs(folder).ok().filter(|disk| disk.blocks() > 0);
    // The count of free blocks knows neither of quotas nor of what is reserved for root.
    let trial = folder.join("room");
    let written = fs::write(&trial, [1; 16 << 10]).and_then(|()| fs::remove_file(&trial));
    disk.is_some_and(|disk| u128::from(disk.blocks_free()) * u128::from(disk.fragment_size()) < LEAST_ROOM)
        || written.is_err_and(|error| matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded))
}

/// Removes a folder if it exists, even where a pod has taken away our permission to.
pub fn remove(folder: &Path) -> io::Result<()> {
    fn unlock(folder: &Path) {
        let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .for_each(|entry| unlock(&entry.path()));
    }
    let removed = fs::remove_dir_all(folder).or_else(|_| {
        unlock(folder);
        fs::remove_dir_all(folder)
    });
    removed.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
