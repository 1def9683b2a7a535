//! Finding the programs that a profile names.

use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use super::Error;
use crate::problem::Problem;

/// The absolute path of `program`.
///
/// A name with a slash is relative to `base`. A bare name is looked for beside the current executable, then on `PATH`.
pub fn find(program: &str, base: &Path) -> Result<PathBuf, Error> {
    if program.contains('/') {
        let path = base.join(program);
        return executable(std::path::absolute(&path).unwrap_or(path));
    }
    let executable_path = std::env::current_exe().unwrap_or_default();
    let folder = executable_path.parent();

    // Cargo keeps test binaries in `deps`, one level below the package's programs.
    let above = folder.filter(|folder| folder.ends_with("deps")).and_then(Path::parent);
    let beside = folder.into_iter().chain(above).find_map(|folder| executable(folder.join(program)).ok());
    let on_path = || which::which(program).ok().and_then(|path| std::path::absolute(path).ok());
    beside.or_else(on_path).ok_or_else(|| {
        let problem = Problem::new(format!(
            "the program `{program}` is neither beside {} nor on PATH",
            executable_path.display()
        ));
        Error::Find(match base.join(program).is_file() {
            true => problem.cure(format!("write `./{program}` for the file in {}", base.display())),
            false => problem.cure("build or install it, or give its path"),
        })
    })
}

fn executable(path: PathBuf) -> Result<PathBuf, Error> {
    let (problem, cure) = if !path.exists() {
        ("does not exist", "build it, or correct the path")
    } else if path.is_dir() {
        ("is a folder", "give the path of the program itself")
    } else if access(&path, AccessFlags::X_OK).is_err() {
        ("is not executable", "allow it with `chmod +x`")
    } else {
        return Ok(path);
    };
    Err(Error::Find(Problem::new(format!("the program {} {problem}", path.display())).cure(cure)))
}
