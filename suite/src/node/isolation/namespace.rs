//! An open Linux namespace.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::sched::{CloneFlags, setns};

/// A namespace, which lasts for as long as somebody holds it or is in it.
#[derive(Clone)]
pub struct Namespace(pub(super) Arc<File>);

impl From<OwnedFd> for Namespace {
    fn from(descriptor: OwnedFd) -> Self {
        Self(Arc::new(descriptor.into()))
    }
}

impl Namespace {
    /// For another process.
    pub fn descriptor(&self) -> io::Result<OwnedFd> {
        self.0.try_clone().map(OwnedFd::from)
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        File::open(path).map(Arc::new).map(Self)
    }

    /// The calling thread's namespace of a kind such as `net`.
    pub(super) fn current(kind: &str) -> io::Result<Self> {
        Self::open(&Path::new("/proc/thread-self/ns").join(kind))
    }

    /// A path by which a process outside the cluster can open it.
    pub fn path(&self) -> io::Result<PathBuf> {
        Ok(fs::canonicalize("/proc/self/fd")?.join(self.0.as_raw_fd().to_string()))
    }

    pub(super) fn join(&self) -> io::Result<()> {
        Ok(setns(&self.0, CloneFlags::empty())?)
    }

    /// Opens a socket in this network namespace. It stays there, whoever uses it.
    pub fn socket<T>(&self, open: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let home = Self::current("net")?;
        self.join()?;
        let socket = open();
        home.join().and(socket)
    }
}
