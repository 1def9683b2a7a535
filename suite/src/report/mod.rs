//! Reports: the terminal, the run's files, and a folder of evidence for each case that needs attention.
//!
//! A record gets here only through the [`SecretFilter`], so no writer has to think about secrets.

pub mod bundle;
mod case_folder;
mod conformance;
mod downtime;
mod event_text;
mod fields;
mod folder;
pub mod github;
mod issue;
mod joint;
mod junit;
mod merge;
mod omit;
mod page;
mod pulled;
mod redact;
mod repro;
mod secret_filter;
mod summary;
mod terminal;
#[cfg(test)]
mod tests;
mod text;

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Instant;

pub use joint::JointReports;
pub use merge::merge;
pub use redact::leaves;
pub use secret_filter::{Evidence, SecretFilter};
pub use summary::{CaseSummary, SearchTotals, Shard, Summary, stored};
pub use terminal::{Terminal, describe_case};
pub use text::{sanitize, sanitize_line};

use crate::cluster::ClusterInfo;
use crate::fields::FieldTable;
use crate::input::Error;
use crate::runner::ReportFolder;
use folder::Folder;
use page::Timeline;
use summary::Operator;

/// The report folder of one run.
pub struct Reports {
    folder: Folder,
    began: Instant,
    /// The cases that have ended.
    summary: Summary,
    unfinished: Vec<CaseSummary>,
    /// Cases may yet come that are not among the `unfinished`.
    open_ended: bool,
}

impl Reports {
    /// Refuses a folder that cannot be written, before any case runs.
    pub fn open(path: &Path, operator: &str, how: ReportFolder) -> Result<Self, Error> {
        let resumed = matches!(how, ReportFolder::Resumed);
        let mut summary = if resumed { Summary::read(path)? } else { Summary::new(operator) };
        // A search that is resumed keeps the failures whose rate it has measured.
        summary.cases.retain(|case| case.rate.is_some());
        let take = if resumed { Folder::reopen } else { Folder::open };
        let start = |folder| {
            let summary = summary.clone();
            let mut reports = Self { folder, began: Instant::now(), summary, unfinished: vec![], open_ended: true };
            reports.write_verdicts().map(|()| reports)
        };
        // For the suites of `cargo test`: if another has the folder, this one takes the first free `suite-N` inside it.
        let choices = if matches!(how, ReportFolder::BesideOthers) { usize::MAX } else { 1 };
        for path in folder::for_suites(path).take(choices) {
            let unwritable = |error| Error::new(format!("cannot write reports to {}: {error}", path.display()));
            match take(&path).and_then(start) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                done => return done.map_err(|error| unwritable(error).cure("name another folder with --report-dir")),
            }
        }
        Err(Error::new(format!("another run is writing its reports to {}", path.display()))
            .cure("wait for it, or name another folder with --report-dir"))
    }

    /// Lists these cases as unfinished, each until it is added. With `open_ended`, others may follow.
    pub fn expect(&mut self, cases: impl IntoIterator<Item = CaseSummary>, open_ended: bool) -> io::Result<()> {
        self.unfinished.extend(cases);
        self.open_ended = open_ended;
        self.write_verdicts()
    }

    /// Adds a case, with its folder if its evidence is kept, and rewrites the verdicts.
    pub fn add(&mut self, mut evidence: Evidence) -> (CaseSummary, io::Result<()>) {
        let mut case = evidence.case.clone();
        let check =
            |case: &CaseSummary| (case.judgement.verdict, case.judgement.violations.first().map(|it| it.check.clone()));
        let earlier = self.summary.cases.iter().filter(|other| other.name == case.name);
        evidence.earlier_runs = earlier.map(|other| check(other) == check(&case)).collect();
        // However often cases are repeated, we hold no more timelines of passes than the page can show.
        let held = self.summary.cases.iter().flat_map(|case| &case.details.timeline).map(Timeline::size).sum::<usize>();
        let drawn = evidence.history.as_ref().filter(|_| held < page::ROOM || case.needs_attention());
        case.details.timeline = drawn.map(|history| Timeline::new(history, &case.judgement));

        let kept = if evidence.kept { self.keep(&evidence, &mut case) } else { Ok(()) };
        self.summary.seconds = self.began.elapsed().as_millis() as f64 / 1000.0;
        self.unfinished.retain(|other| other.sort_key() != case.sort_key());
        self.insert(evidence.operator, evidence.cluster, vec![case.clone()]);
        (case, self.write_verdicts().and(kept))
    }

    fn keep(&mut self, evidence: &Evidence, case: &mut CaseSummary) -> io::Result<()> {
        for (name, content) in case_folder::files(evidence)? {
            let path = format!("{}/{name}", case.folder());
            self.folder.write(&path, content.as_slice())?;
            if name == case_folder::ISSUE {
                case.reproducer = Some(path.clone());
            }
            case.details.files.push(path);
        }
        Ok(())
    }

    /// Adds the cases of the run whose reports are in `from`, with their folders.
    fn import(&mut self, from: &Path, run: Summary) -> io::Result<()> {
        for name in run.cases.iter().flat_map(|case| &case.details.files) {
            let mut content = Vec::new();
            folder::open_below(from, name)
                .and_then(|mut file| file.read_to_end(&mut content))
                .map_err(|error| io::Error::other(format!("cannot read {}: {error}", from.join(name).display())))?;
            self.folder.write(name, &content)?;
        }
        self.summary.seconds = self.summary.seconds.max(run.seconds);
        if let Some(FieldTable(rows)) = run.fields {
            let all = &mut self.summary.fields.get_or_insert_default().0;
            all.extend(rows);
            all.sort_by_key(|row| row.field.to_string());
        }
        self.insert(run.operator, run.cluster, run.cases);
        self.write_verdicts()
    }

    fn insert(&mut self, operator: Operator, cluster: Option<ClusterInfo>, cases: Vec<CaseSummary>) {
        let summary = &mut self.summary;
        summary.cluster = summary.cluster.take().or(cluster);
        summary.operator.version = summary.operator.version.take().or(operator.version);
        summary.cases.extend(cases);
        summary.cases.sort_by_key(CaseSummary::sort_key);
    }

    /// Says which cases the run was given, so that `merge` can tell whether its shards are complete.
    pub fn select(&mut self, shard: Shard) {
        self.summary.shard = Some(shard);
    }

    pub fn set_fields(&mut self, table: FieldTable) -> io::Result<()> {
        self.summary.fields = Some(table);
        self.write_verdicts()
    }

    /// Notes another failure that has the cause of this finding.
    pub fn amend(&mut self, finding: &str, also: String) {
        if let Some(case) = self.summary.cases.iter_mut().find(|case| case.name == finding) {
            case.also.push(also);
        }
    }

    /// Takes a finding and its files out again.
    pub fn withdraw(&mut self, finding: &str) -> io::Result<()> {
        let gone = self.summary.cases.extract_if(.., |case| case.name == finding);
        let files: Vec<_> = gone.flat_map(|case| case.details.files).collect();
        self.write_verdicts().and_then(|()| self.folder.remove(&files))
    }

    /// Writes every file of a search as it stands, so that even one that is killed can be resumed.
    pub fn checkpoint(&mut self, searched: SearchTotals, journal: &str, content: &[u8]) -> io::Result<()> {
        (self.summary.seconds, self.summary.search) = (searched.seconds, Some(searched));
        self.write_whole().and_then(|()| self.folder.write(journal, content))
    }

    /// Writes every file, for a run that takes no more cases.
    pub fn close(&mut self) -> io::Result<()> {
        self.open_ended = false;
        self.write_whole()
    }

    /// Writes the verdicts, and the files that cover the whole run.
    fn write_whole(&mut self) -> io::Result<()> {
        self.write_verdicts()?;
        self.folder.write("conformance.yaml", conformance::yaml(&self.summary).as_bytes())?;
        self.folder.write("index.html", page::html(&self.summary, page::ROOM).as_bytes())?;
        self.folder.write(summary::DETAILS, &self.summary.details()?)
    }

    /// A line for each file of somebody else's that was renamed since the last call.
    pub fn moved(&mut self) -> Vec<String> {
        let line = |(from, to): (PathBuf, PathBuf)| {
            format!("{} was not written by Shakedown or was edited, so it is kept as {}", from.display(), to.display())
        };
        self.folder.moved.drain(..).map(line).collect()
    }

    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    pub fn folder(&self) -> &Path {
        &self.folder.path
    }

    fn write_verdicts(&mut self) -> io::Result<()> {
        // They are among the others only while the files are made, which spares a copy of every timeline.
        self.summary.cases.extend(self.unfinished.iter().cloned());
        self.summary.cases.extend((self.open_ended && self.unfinished.is_empty()).then(CaseSummary::unfinished_run));
        self.summary.cases.sort_by_key(CaseSummary::sort_key);
        let (json, xml) = (serde_json::to_vec_pretty(&self.summary), junit::xml(&self.summary));
        self.summary.cases.retain(|case| !case.unfinished);
        self.folder.write(summary::SUMMARY, &json?)?;
        self.folder.write("junit.xml", &xml?)
    }
}
