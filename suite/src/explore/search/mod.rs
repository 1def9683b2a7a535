//! The search: runs sequences until its budget is spent.

mod docket;
mod findings;

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::time::{Duration, Instant};

use futures::future::{join, join_all};
use serde_json::Value;
use tokio::sync::{Mutex, watch};
use tokio_util::sync::CancellationToken;

use super::file::{self, Head};
use super::guide::{Means, Proposal};
use super::journal::{Journal, Known};
use super::planner;
use super::tally::Tally;
use crate::checks::Verdict;
use crate::run::Run;
use crate::runner::Record;
use docket::{Docket, Symptom};

/// A round of shrinking takes about this many seats.
const SEATS_TO_SHRINK: usize = 3;

/// How to search.
pub struct Manner {
    pub budget: Duration,
    /// How often a finding is run for its rate.
    pub runs: u32,
    /// The first finding that fails reliably ends the search.
    pub fail_fast: bool,
    pub guided: bool,
}

struct Search<'a> {
    run: &'a Run,
    manner: &'a Manner,
    journal: RefCell<Journal>,
    tally: RefCell<Tally>,
    began: Instant,
    /// The seconds of the searches that this one goes on from.
    earlier: f64,
    /// The suspects of those searches, which run first.
    inherited: RefCell<Vec<Vec<Value>>>,
    docket: RefCell<Docket<Record>>,
    /// Fires whenever that changes, or a searcher ends.
    changed: watch::Sender<()>,
    searchers: Cell<usize>,
    /// Calls the running sequences off.
    unwanted: RefCell<CancellationToken>,
    /// A finding has ended the search.
    over: Cell<bool>,
    /// What shrinking is doing.
    doing: RefCell<String>,
    /// The symptoms of the failures that were reported although they did not come again.
    unconfirmed: RefCell<HashSet<Symptom>>,
    /// While this is held, another thread may hold the reports, and to wait for it would hold up every running sequence.
    reporting: Mutex<()>,
}

/// Searches, and adds what it finds to the reports. If that is nothing, it adds one case that says so.
pub async fn search(run: &Run, mut journal: Journal, manner: &Manner) {
    let search = Search {
        run,
        manner,
        earlier: journal.searched.seconds,
        inherited: std::mem::take(&mut journal.suspects).into(),
        docket: Docket::new(journal.known.iter().map(Known::symptom).collect()).into(),
        journal: journal.into(),
        tally: RefCell::default(),
        began: Instant::now(),
        changed: watch::Sender::new(()),
        searchers: run.runner.jobs.into(),
        unwanted: RefCell::default(),
        over: false.into(),
        doing: RefCell::default(),
        unconfirmed: RefCell::default(),
        reporting: Mutex::default(),
    };
    search.save(true);
    let folder = run.reports().folder().to_owned();
    run.reports().summary().cases.iter().for_each(|earlier| run.terminal.case(earlier, &folder));
    let shrinkers = if manner.fail_fast { 1 } else { (run.runner.jobs / SEATS_TO_SHRINK).max(1) };
    let searchers = join_all((0..run.runner.jobs).map(|seat| search.look(seat)));
    let work = join(searchers, join_all((0..shrinkers).map(|_| search.examine())));
    tokio::select! {
        _ = work => {}
        never = search.show_progress() => match never {}
    }
    let (journal, tally) = (search.journal.borrow().searched.clone(), search.tally.take());
    if search.findings() == 0 {
        search.report(tally.record(&journal, run.runner.is_stopped())).await;
    }
    search.save(true);
}

impl Search<'_> {
    fn seconds(&self) -> f64 {
        (self.earlier + self.began.elapsed().as_secs_f64()).floor()
    }

    fn findings(&self) -> usize {
        self.journal.borrow().known.iter().map(|known| &known.finding).collect::<HashSet<_>>().len()
    }

    async fn until(&self, holds: impl Fn() -> bool) {
        self.changed.subscribe().wait_for(|()| holds()).await.ok();
    }

    fn goes_on(&self) -> bool {
        let ended = self.over.get() || self.run.runner.is_stopped() || self.tally.borrow().is_hopeless();
        !ended && self.began.elapsed() < self.manner.budget
    }

    /// Runs one sequence after another. While there is a new symptom to shrink, every second seat is left to that.
    async fn look(&self, seat: usize) {
        let room = if self.manner.fail_fast || seat % 2 == 1 { 1 } else { docket::ROOM };
        loop {
            self.until(|| self.docket.borrow().news() < room).await;
            let Some(Proposal { case, episodes }) = self.goes_on().then(|| self.propose()).flatten() else { break };
            let unwanted = self.unwanted.borrow().clone();
            let record = self.run.runner.attempt(&case, &unwanted).await;
            tracing::info!("{}:\n{}", record.judgement.verdict, case.document.source.text);
            let mut journal = self.journal.borrow_mut();
            journal.guide.learn(&episodes, record.history.as_ref());
            journal.searched.behaviours = journal.guide.behaviours.len();
            if record.judgement.verdict != Verdict::Fail && (unwanted.is_cancelled() || self.run.runner.is_stopped()) {
                self.inherited.borrow_mut().extend(episodes.is_empty().then(|| file::steps(&case)));
                continue;
            }
            journal.searched.count(record.judgement.verdict);
            drop(journal);
            match record.judgement.verdict {
                Verdict::Fail => self.suspect(record),
                _ => self.tally.borrow_mut().add(record),
            }
            self.save(false);
        }
        self.searchers.set(self.searchers.get() - 1);
        self.changed.send_replace(());
    }

    fn propose(&self) -> Option<Proposal> {
        let journal = &mut *self.journal.borrow_mut();
        let inherited = self.inherited.borrow_mut().pop();
        if let Some(case) = inherited.and_then(|steps| Head::generated(journal.next).case(&steps)) {
            journal.next += 1;
            return Some(Proposal { case, episodes: vec![] });
        }
        let (runner, seed, guided) = (&self.run.runner, journal.searched.seed, self.manner.guided);
        let means = Means { profile: &runner.profile.spec, plan: &planner(runner), seed, guided };
        let known: Vec<_> = journal.known.iter().map(|known| known.cause.clone()).collect();
        journal.next += 1;
        journal.guide.propose(&means, journal.next - 1, &known)
    }

    /// Returns its name.
    async fn report(&self, record: Record) -> String {
        let order = self.run.reports().summary().cases.iter().map(|case| case.details.order + 1).max().unwrap_or(0);
        let summary = self.run.report(record, order, 1).await;
        let folder = self.run.reports().folder().to_owned();
        self.run.terminal.case(&summary, &folder);
        summary.name
    }

    /// Writes the journal; and with `whole`, or now and then, all other reports.
    fn save(&self, whole: bool) {
        let journal = &mut *self.journal.borrow_mut();
        // Each write adds a line to the folder's ledger.
        if whole || (self.seconds() >= journal.searched.seconds + 10.0 && self.reporting.try_lock().is_ok()) {
            journal.searched.seconds = self.seconds();
            journal.suspects = self.docket.borrow().steps().chain(&*self.inherited.borrow()).cloned().collect();
            let text = serde_json::to_vec(journal).expect("a journal can be written");
            self.run.checkpoint(journal.searched.clone(), Journal::FILE, &text);
        }
    }

    async fn show_progress(&self) -> std::convert::Infallible {
        let (say, pause) = (self.run.terminal.doing("explore".into()), self.run.terminal.pace());
        loop {
            let searched = self.journal.borrow().searched.clone();
            let doing = Some(self.doing.borrow().clone()).filter(|doing| !doing.is_empty());
            let doing = doing.map(|doing| format!("; {doing}")).unwrap_or_default();
            let (sequences, behaviours) = (searched.sequences, searched.behaviours);
            say(format!("sequences: {sequences}, behaviours: {behaviours}, findings: {}{doing}", self.findings()));
            tokio::time::sleep(pause).await;
        }
    }
}
