//! A run from end to end: cases go through the runner, and their records into the reports.

use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, MutexGuard};
use tokio::signal::unix::{SignalKind, signal};

use crate::case::Case;
use crate::fields::FieldTable;
use crate::input::Error;
use crate::report::{CaseSummary, Reports, SecretFilter, Terminal, github};
use crate::runner::{Leftover, Record, Runner, Settings};

/// What the command and `cargo test` share.
pub struct Run {
    pub runner: Runner,
    pub terminal: Terminal,
    /// What is under test, as the first line of the output.
    pub heading: String,
    secret_filter: Arc<SecretFilter>,
    reports: Arc<Mutex<Reports>>,
    /// The reports, as last written, are not whole.
    unwritten: Mutex<Option<std::io::Error>>,
}

impl Run {
    /// Refuses bad input, the cases that are known so far included, before it touches the report folder.
    pub async fn prepare(settings: &Settings, cases: &[Case]) -> Result<Self, Error> {
        let terminal = Terminal { verbose: settings.verbose, ..Terminal::default() };
        let redacted = |error| SecretFilter::error(&settings.profile_args, &error);
        let runner = Runner::prepare(settings, &terminal.progress).await.map_err(redacted)?;
        cases.iter().try_for_each(|case| runner.check(case).map(drop)).map_err(redacted)?;
        let reports = Reports::open(&settings.report_dir, &runner.profile.spec.name, settings.report_folder)?;
        let reports = Arc::new(Mutex::new(reports));
        let secret_filter = Arc::new(SecretFilter::new(settings, &runner));
        let heading = format!("Testing {}", settings.profile_args.describe(&runner.profile));
        Ok(Self { runner, terminal, heading, secret_filter, reports, unwritten: Mutex::default() })
    }

    /// Refuses a case that was not known to [`prepare`](Self::prepare).
    pub fn check(&self, case: &Case) -> Result<(), Error> {
        let redacted = |error: Error| Error::new(self.secret_filter.for_messages(Some(case))(&error.to_string()));
        self.runner.check(case).map(drop).map_err(redacted)
    }

    pub fn reports(&self) -> MutexGuard<'_, Reports> {
        self.reports.lock()
    }

    /// Lists as unfinished all that the run will do: these cases, each with its position, so many times.
    pub fn expect_only(&self, cases: &[(usize, Case)], repeats: u32) {
        let round = |repeat| cases.iter().map(move |(order, case)| CaseSummary::unfinished(case, *order, repeat));
        self.note_write(self.reports().expect((1..=repeats).flat_map(round), false));
    }

    /// Runs one case and adds it to the reports, at the place that `order` and `repeat` give.
    pub async fn case(&self, case: &Case, order: usize, repeat: u32, say: &(dyn Fn(String) + Sync)) -> CaseSummary {
        let clean = OnceLock::new();
        let say = |doing: String| say(clean.get_or_init(|| self.secret_filter.for_messages(Some(case)))(&doing));
        self.report(self.runner.run(case, &say).await, order, repeat).await
    }

    pub async fn report(&self, record: Record, order: usize, repeat: u32) -> CaseSummary {
        // Other cases share this task, and some of their steps cannot wait. The lock keeps one case in memory at a time.
        let (secret_filter, reports) = (self.secret_filter.clone(), self.reports.clone());
        let added =
            tokio::task::spawn_blocking(move || reports.lock().add(secret_filter.evidence(record, order, repeat)));
        let (summary, written) = added.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        self.note_write(written);
        summary
    }

    /// Removes a record's secrets from texts that are reported without it.
    pub fn redact(&self, record: &Record, texts: Vec<&mut String>) {
        if !texts.is_empty() {
            let (history, secrets) = (record.history.clone(), record.secrets.clone());
            let mut copy = Record { history, secrets, ..Record::unjudged(&record.case, record.judgement.verdict, "") };
            let clean = self.secret_filter.for_record(&mut copy);
            texts.into_iter().for_each(|text| *text = clean(text));
        }
    }

    /// Puts the table of fields into the reports, in place of any earlier one.
    pub fn report_fields(&self, mut table: FieldTable) {
        let clean = self.secret_filter.for_messages(None);
        table.0.iter_mut().for_each(|row| row.detail = clean(&row.detail));
        self.note_write(self.reports().set_fields(table));
    }

    /// Remembers the first failure to write the reports, which [`finish`](Self::finish) tells.
    pub fn note_write(&self, written: std::io::Result<()>) {
        if let Err(error) = written {
            self.unwritten.lock().get_or_insert(error);
        }
    }

    /// Completes the reports, removes the cluster, and says what is left. Returns false if either is incomplete.
    pub async fn finish(&self) -> bool {
        self.note_write(self.reports().close());
        let leftovers = self.runner.finish().await;
        let (mut reports, clean) = (self.reports(), self.secret_filter.for_messages(None));
        reports.moved().iter().for_each(|moved| self.terminal.warn(&format!("warning: {moved}")));
        let mut errors = Vec::new();
        for leftover in leftovers {
            match leftover {
                Leftover::Kept(how) => self.terminal.print(&format!("\nThe cluster is kept.\n{how}")),
                Leftover::NotRemoved(error) => errors.push(error.to_string()),
            }
        }
        let incomplete = |error| format!("the reports in {} are incomplete: {error}", reports.folder().display());
        errors.extend(self.unwritten.lock().take().map(incomplete));
        errors.iter().for_each(|error| self.terminal.warn(&format!("error: {}", clean(error))));
        github::publish(reports.summary(), &self.terminal);
        errors.is_empty()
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
