//! One report folder for a run whose cases are in processes of their own, as under nextest.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::{CaseSummary, Reports, Summary, folder};
use crate::case::Case;
use crate::input::Error;
use crate::runner::ReportFolder;

/// Names the run and the operator that the folder's reports are of. It is locked while they change.
const CLAIM: &str = ".shakedown-run";

pub struct JointReports {
    pub path: PathBuf,
    operator: String,
}

impl JointReports {
    /// The first process of a `run` clears `path`. Each further operator gets a folder inside it.
    pub fn join(path: &Path, run: &str, operator: &str) -> Result<Self, Error> {
        let mut candidates = folder::for_suites(path);
        loop {
            let joint = Self { path: candidates.next().unwrap_or_default(), operator: operator.to_owned() };
            let (mut claim, mut said) = (joint.lock()?, String::new());
            claim.read_to_string(&mut said).map_err(|error| joint.unwritable(error))?;
            match said.split_once('\n').filter(|(theirs, _)| *theirs == run) {
                Some((_, theirs)) if theirs == operator => return Ok(joint),
                Some(_) => {}
                None => {
                    let mut reports = Reports::open(&joint.path, operator, ReportFolder::Anew)?;
                    let claimed =
                        reports.close().and(claim.set_len(0)).and_then(|()| write!(claim, "{run}\n{operator}"));
                    return claimed.map_err(|error| joint.unwritable(error)).map(|()| joint);
                }
            }
        }
    }

    /// Lists the case as unfinished. Returns how often one of its name has been started, this time included.
    pub fn begin(&self, case: &Case, order: usize) -> Result<u32, Error> {
        self.change(|reports| {
            let all = reports.summary.cases.iter().chain(&reports.unfinished);
            let repeat = all.filter(|other| other.name == case.name()).count() as u32 + 1;
            reports.unfinished.push(CaseSummary::unfinished(case, order, repeat));
            Ok(repeat)
        })
    }

    /// Adds a case that has ended, with its evidence from the process's `own` reports.
    pub fn end(&self, own: &Reports, case: &CaseSummary) -> Result<(), Error> {
        self.change(|reports| {
            reports.unfinished.retain(|other| other.title() != case.title());
            reports.import(own.folder(), Summary { cases: vec![case.clone()], ..own.summary.clone() })
        })
    }

    fn change<T>(&self, change: impl FnOnce(&mut Reports) -> io::Result<T>) -> Result<T, Error> {
        let _claim = self.lock()?;
        let mut summary = Summary::read(&self.path)?;
        let unfinished = summary.cases.extract_if(.., |case| case.unfinished).collect();
        let changed = || {
            let (folder, began) = (folder::Folder::reopen(&self.path)?, std::time::Instant::now());
            let mut reports = Reports { folder, began, summary, unfinished, open_ended: false };
            let result = change(&mut reports)?;
            reports.close().map(|()| result)
        };
        changed().map_err(|error| self.unwritable(error))
    }

    fn lock(&self) -> Result<File, Error> {
        let lock = || {
            fs::create_dir_all(&self.path)?;
            let mut options = File::options();
            options.read(true).append(true).create(true).custom_flags(nix::libc::O_NOFOLLOW);
            let claim = options.open(self.path.join(CLAIM))?;
            claim.lock().map(|()| claim)
        };
        lock().map_err(|error| self.unwritable(error))
    }

    fn unwritable(&self, error: io::Error) -> Error {
        Error::new(format!("cannot write the reports of `{}` to {}: {error}", self.operator, self.path.display()))
            .cure("name another folder in SHAKEDOWN_REPORT_DIR")
    }
}
