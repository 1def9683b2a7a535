//! A run from end to end: cases go through the runner, and their records into the reports.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::signal::unix::{SignalKind, signal};

use crate::case::Case;
use crate::input::Error;
use crate::report::{CaseSummary, Reports, Terminal};
use crate::runner::{Session, Settings};

/// What the command and `cargo test` share.
pub struct Run {
    pub session: Session,
    pub terminal: Terminal,
    reports: Mutex<Reports>,
    /// The reports, as last written, are not whole.
    unwritten: Mutex<Option<std::io::Error>>,
}

impl Run {
    /// Refuses bad input, the cases that are known so far included, before it touches the report folder.
    pub async fn prepare(settings: &Settings, cases: &[Case]) -> Result<Self, Error> {
        let terminal = Terminal::default();
        let session = Session::prepare(settings, &terminal.progress).await?;
        cases.iter().try_for_each(|case| session.check(case).map(drop))?;
        let reports = Reports::open(&settings.report_dir, &session)?.into();
        Ok(Self { session, terminal, reports, unwritten: Mutex::default() })
    }

    pub fn reports(&self) -> MutexGuard<'_, Reports> {
        self.reports.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs one case and adds it to the reports, at the place that `order` and `repeat` give.
    pub async fn case(&self, case: &Case, order: usize, repeat: u32, say: &(dyn Fn(String) + Sync)) -> CaseSummary {
        let record = self.session.run(case, say).await;
        let (summary, written) = self.reports().add(order, repeat, record);
        if let Err(error) = written {
            self.unwritten.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
        }
        summary
    }

    /// Removes the cluster, and says what is left. Returns false if the clean-up or the reports are incomplete.
    pub async fn finish(&self) -> bool {
        let mut remarks = self.session.finish().await;
        let unwritten = self.unwritten.lock().unwrap_or_else(PoisonError::into_inner).take();
        remarks.extend(
            unwritten.map(|error| {
                Err(format!("the reports in {} are incomplete: {error}", self.reports().folder().display()))
            }),
        );
        for remark in &remarks {
            match remark {
                Ok(kept) => self.terminal.print(&format!("\nThe cluster is kept.\n{kept}")),
                Err(left) => self.terminal.warn(&format!("error: {left}")),
            }
        }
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
