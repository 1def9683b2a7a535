//! A run from end to end: cases go through the runner, and their records into the reports.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use tokio::signal::unix::{SignalKind, signal};

use crate::case::Case;
use crate::input::Error;
use crate::report::{CaseSummary, Censor, Reports, Searched, Terminal, github};
use crate::runner::{Opening, Record, Session, Settings, lock};

/// What the command and `cargo test` share.
pub struct Run {
    pub session: Session,
    pub terminal: Terminal,
    /// What is under test, as the first line of the output.
    pub heading: String,
    censor: Arc<Censor>,
    reports: Arc<Mutex<Reports>>,
    /// The reports, as last written, are not whole.
    unwritten: Mutex<Option<std::io::Error>>,
}

impl Run {
    /// Refuses bad input, the cases that are known so far included, before it touches the report folder.
    pub async fn prepare(settings: &Settings, cases: &[Case]) -> Result<Self, Error> {
        let terminal = Terminal::default();
        let censored = |error| Censor::error(&settings.subject, &error);
        let session = Session::prepare(settings, &terminal.progress).await.map_err(censored)?;
        cases.iter().try_for_each(|case| session.check(case).map(drop)).map_err(censored)?;
        let (folder, operator) = (&settings.report_dir, &session.profile.spec.name);
        let reports = Arc::new(Mutex::new(match settings.opening {
            Opening::Anew => Reports::open(folder, operator)?,
            Opening::BesideOthers => Reports::open_beside_others(folder, operator)?,
            Opening::Resumed => Reports::resume(folder)?,
        }));
        let censor = Arc::new(Censor::new(settings, &session));
        let heading = format!("Testing {}", settings.subject.describe(&session.profile));
        Ok(Self { session, terminal, heading, censor, reports, unwritten: Mutex::default() })
    }

    /// Refuses a case that was not known to [`prepare`](Self::prepare).
    pub fn check(&self, case: &Case) -> Result<(), Error> {
        self.session
            .check(case)
            .map(drop)
            .map_err(|error| Error::new(self.censor.remarks(Some(case))(&error.to_string())))
    }

    pub fn reports(&self) -> MutexGuard<'_, Reports> {
        lock(&self.reports)
    }

    /// See [`Reports::expect`].
    pub fn expect(&self, case: &Case, order: usize, repeat: u32) {
        self.note(self.reports().expect([CaseSummary::unfinished(case, order, repeat)], true));
    }

    /// The same for all that the run will do: these cases, each with its position, so many times.
    pub fn expect_only(&self, cases: &[(usize, Case)], repeats: u32) {
        let round = |repeat| cases.iter().map(move |(order, case)| CaseSummary::unfinished(case, *order, repeat));
        self.note(self.reports().expect((1..=repeats).flat_map(round), false));
    }

    /// Runs one case and adds it to the reports, at the place that `order` and `repeat` give.
    pub async fn case(&self, case: &Case, order: usize, repeat: u32, say: &(dyn Fn(String) + Sync)) -> CaseSummary {
        let clean = OnceLock::new();
        let say = |doing: String| say(clean.get_or_init(|| self.censor.remarks(Some(case)))(&doing));
        self.report(self.session.run(case, &say).await, order, repeat).await
    }

    pub async fn report(&self, record: Record, order: usize, repeat: u32) -> CaseSummary {
        // Other cases share this task, and some of their steps cannot wait. The lock keeps one case in memory at a time.
        let (censor, reports) = (self.censor.clone(), self.reports.clone());
        let added = tokio::task::spawn_blocking(move || lock(&reports).add(censor.evidence(record, order, repeat)));
        let (summary, written) = added.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        self.note(written);
        summary
    }

    /// See [`Reports::checkpoint`].
    pub fn checkpoint(&self, searched: Searched, journal: &str, content: &[u8]) {
        self.note(self.reports().checkpoint(searched, journal, content));
    }

    /// See [`Reports::withdraw`].
    pub fn withdraw(&self, finding: &str) {
        self.note(self.reports().withdraw(finding));
    }

    fn note(&self, written: std::io::Result<()>) {
        if let Err(error) = written {
            lock(&self.unwritten).get_or_insert(error);
        }
    }

    /// Completes the reports, removes the cluster, and says what is left. Returns false if either is incomplete.
    pub async fn finish(&self) -> bool {
        self.note(self.reports().close());
        let mut remarks = self.session.finish().await;
        let (mut reports, clean) = (self.reports(), self.censor.remarks(None));
        let incomplete = |error| Err(format!("the reports in {} are incomplete: {error}", reports.folder().display()));
        remarks.extend(lock(&self.unwritten).take().map(incomplete));
        reports.moved().iter().for_each(|moved| self.terminal.warn(&format!("warning: {moved}")));
        for remark in &remarks {
            match remark {
                Ok(kept) => self.terminal.print(&format!("\nThe cluster is kept.\n{kept}")),
                Err(left) => self.terminal.warn(&format!("error: {}", clean(left))),
            }
        }
        github::publish(reports.summary(), &self.terminal);
        remarks.iter().all(Result::is_ok)
    }
}

/// Takes over Ctrl-C, SIGTERM and SIGHUP. Each call of the result waits for the next.
pub fn interruptions() -> std::io::Result<impl AsyncFnMut()> {
    let (mut interrupt, mut terminate, mut hangup) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    Ok(async move || {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}
