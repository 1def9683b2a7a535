//! Reports: the terminal, `junit.xml` and `summary.json`.

mod junit;
mod summary;
mod terminal;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

pub use summary::{CaseSummary, Summary};
pub use terminal::{Terminal, account};

use crate::input::Error;
use crate::runner::{Record, Session};

/// How much of the operator's log each case has in `junit.xml`.
const LOG_LINES: usize = 200;

/// The report folder of one run.
pub struct Reports {
    folder: PathBuf,
    began: Instant,
    summary: Summary,
    /// The place in the run of each of the summary's cases.
    places: Vec<(usize, u32)>,
}

impl Reports {
    /// Refuses a folder that cannot be written, before any case runs.
    pub fn open(folder: &Path, session: &Session) -> Result<Self, Error> {
        let reports = Self {
            folder: folder.into(),
            began: Instant::now(),
            summary: Summary::new(&session.profile.spec.name),
            places: vec![],
        };
        std::fs::create_dir_all(folder).and_then(|()| reports.write()).map_err(|error| {
            Error::new(format!("cannot write reports to {}: {error}", folder.display()))
                .cure("name another folder with --report-dir")
        })?;
        Ok(reports)
    }

    /// Adds a case, which is `order` among the cases and the `repeat`th of its kind, and rewrites the run's files.
    pub fn add(&mut self, order: usize, repeat: u32, record: Record) -> (CaseSummary, io::Result<()>) {
        let lines = record.operator_log.lines();
        let log: Vec<_> =
            lines[lines.len().saturating_sub(LOG_LINES)..].iter().map(|(_, line)| line.as_str()).collect();
        let case = CaseSummary {
            name: record.case.name().to_owned(),
            repeat,
            tags: record.case.spec.tags.clone(),
            seconds: (record.seconds * 1000.0).round() / 1000.0,
            judgement: record.judgement,
            reproducer: None,
            operator_log: log.join("\n"),
        };
        let summary = &mut self.summary;
        summary.cluster = summary.cluster.take().or(record.cluster);
        summary.operator.version = summary.operator.version.take().or(record.operator_version);
        summary.seconds = self.began.elapsed().as_millis() as f64 / 1000.0;
        let index = self.places.partition_point(|place| *place <= (order, repeat));
        self.places.insert(index, (order, repeat));
        summary.cases.insert(index, case.clone());
        (case, self.write())
    }

    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn write(&self) -> io::Result<()> {
        replace(&self.folder.join("summary.json"), &serde_json::to_vec_pretty(&self.summary)?)?;
        replace(&self.folder.join("junit.xml"), &junit::xml(&self.summary)?)
    }
}

/// A reader sees the old file or the new one, never a part.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let mut builder = tempfile::Builder::new();
    let mut file =
        builder.permissions(std::fs::Permissions::from_mode(0o666)).tempfile_in(path.parent().unwrap_or(path))?;
    file.write_all(bytes)?;
    file.persist(path).map(drop).map_err(|error| error.error)
}
