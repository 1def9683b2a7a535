//! The search: runs sequences until its budget is spent.

mod findings;
mod queue;

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::time::{Duration, Instant};

use futures::future::{join, join_all};
use tokio::sync::{Mutex, watch};
use tokio_util::sync::CancellationToken;

use super::generator::{Inputs, Proposal, numbered_case};
use super::outcomes::Outcomes;
use super::planner;
use super::state::{KnownCause, SearchState};
use crate::case::Step;
use crate::checks::Verdict;
use crate::fields::Candidate;
use crate::run::Run;
use crate::runner::Record;
use queue::{ShrinkQueue, Symptom};

/// A round of shrinking takes about this many jobs.
const JOBS_TO_SHRINK: usize = 3;

pub struct SearchOptions {
    pub budget: Duration,
    /// How often a finding is run for its rate.
    pub runs: u32,
    /// The first finding that fails reliably ends the search.
    pub fail_fast: bool,
    pub guided: bool,
}

struct Search<'a> {
    run: &'a Run,
    options: &'a SearchOptions,
    fields: Vec<Candidate>,
    state: RefCell<SearchState>,
    outcomes: RefCell<Outcomes>,
    began: Instant,
    /// The seconds of the searches that this one goes on from.
    earlier: f64,
    /// The failures that those searches did not shrink, which run first.
    inherited: RefCell<Vec<Vec<Step>>>,
    queue: RefCell<ShrinkQueue<Record>>,
    /// Fires whenever that changes, or a searcher ends.
    changed: watch::Sender<()>,
    searchers: Cell<usize>,
    /// Cancels the running sequences.
    cancel: RefCell<CancellationToken>,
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
pub async fn search(run: &Run, mut state: SearchState, options: &SearchOptions) {
    let search = Search {
        run,
        options,
        fields: run.runner.traceable_fields(),
        earlier: state.searched.seconds,
        inherited: std::mem::take(&mut state.unshrunk).into(),
        queue: ShrinkQueue::new(state.known.iter().map(KnownCause::symptom).collect()).into(),
        state: state.into(),
        outcomes: RefCell::default(),
        began: Instant::now(),
        changed: watch::Sender::new(()),
        searchers: run.runner.jobs.into(),
        cancel: RefCell::default(),
        over: false.into(),
        doing: RefCell::default(),
        unconfirmed: RefCell::default(),
        reporting: Mutex::default(),
    };
    search.save(true);
    let folder = run.reports().folder().to_owned();
    run.reports().summary().cases.iter().for_each(|earlier| run.terminal.case(earlier, &folder));
    let shrinkers = if options.fail_fast { 1 } else { (run.runner.jobs / JOBS_TO_SHRINK).max(1) };
    let searchers = join_all((0..run.runner.jobs).map(|job| search.run_sequences(job)));
    let work = join(searchers, join_all((0..shrinkers).map(|_| search.shrink_failures())));
    tokio::select! {
        _ = work => {}
        never = search.show_progress() => match never {}
    }
    let (searched, outcomes) = (search.state.borrow().searched.clone(), search.outcomes.take());
    if search.findings() == 0 {
        search.report(outcomes.record(&searched, run.runner.is_stopped())).await;
    }
    search.save(true);
}

impl Search<'_> {
    fn seconds(&self) -> f64 {
        (self.earlier + self.began.elapsed().as_secs_f64()).floor()
    }

    fn findings(&self) -> usize {
        self.state.borrow().known.iter().map(|known| &known.finding).collect::<HashSet<_>>().len()
    }

    async fn until(&self, holds: impl Fn() -> bool) {
        self.changed.subscribe().wait_for(|()| holds()).await.ok();
    }

    fn goes_on(&self) -> bool {
        let ended = self.over.get() || self.run.runner.is_stopped() || self.outcomes.borrow().nothing_settles();
        !ended && self.began.elapsed() < self.options.budget
    }

    /// Runs one sequence after another. While there is a new symptom to shrink, every second job is left to that.
    async fn run_sequences(&self, job: usize) {
        let room = if self.options.fail_fast || job % 2 == 1 { 1 } else { queue::CAPACITY };
        loop {
            self.until(|| self.queue.borrow().new_symptoms() < room).await;
            let Some(Proposal { case, scenarios }) = self.goes_on().then(|| self.propose()).flatten() else { break };
            let cancel = self.cancel.borrow().clone();
            let record = self.run.runner.attempt(&case, &cancel).await;
            tracing::info!("{}:\n{}", record.judgement.verdict, case.source.text);
            let mut state = self.state.borrow_mut();
            state.generator.learn(&scenarios, record.history.as_ref());
            state.searched.behaviours = state.generator.behaviours.len();
            if record.judgement.verdict != Verdict::Fail && (cancel.is_cancelled() || self.run.runner.is_stopped()) {
                self.inherited.borrow_mut().extend(scenarios.is_empty().then(|| case.spec.steps.clone()));
                continue;
            }
            state.searched.count(record.judgement.verdict);
            drop(state);
            match record.judgement.verdict {
                Verdict::Fail => self.enqueue(record),
                _ => self.outcomes.borrow_mut().add(record),
            }
            self.save(false);
        }
        self.searchers.set(self.searchers.get() - 1);
        self.changed.send_replace(());
    }

    fn propose(&self) -> Option<Proposal> {
        let state = &mut *self.state.borrow_mut();
        let inherited = self.inherited.borrow_mut().pop();
        if let Some(case) = inherited.and_then(|steps| numbered_case(state.next, steps)) {
            state.next += 1;
            return Some(Proposal { case, scenarios: vec![] });
        }
        let (runner, seed, guided) = (&self.run.runner, state.searched.seed, self.options.guided);
        let inputs =
            Inputs { profile: &runner.profile.spec, fields: &self.fields, plan: &planner(runner), seed, guided };
        let known: Vec<_> = state.known.iter().map(|known| known.cause.clone()).collect();
        state.next += 1;
        state.generator.propose(&inputs, state.next - 1, &known)
    }

    /// Returns its name.
    async fn report(&self, record: Record) -> String {
        let order = self.run.reports().summary().cases.iter().map(|case| case.details.order + 1).max().unwrap_or(0);
        let summary = self.run.report(record, order, 1).await;
        let folder = self.run.reports().folder().to_owned();
        self.run.terminal.case(&summary, &folder);
        summary.name
    }

    /// Writes `search.json`; and with `whole`, or now and then, all other reports.
    fn save(&self, whole: bool) {
        let state = &mut *self.state.borrow_mut();
        // Each write adds a line to the folder's list of written files.
        if whole || (self.seconds() >= state.searched.seconds + 10.0 && self.reporting.try_lock().is_ok()) {
            state.searched.seconds = self.seconds();
            state.unshrunk = self.queue.borrow().steps().chain(&*self.inherited.borrow()).cloned().collect();
            let text = serde_json::to_vec(state).expect("the state is JSON data");
            self.run.note_write(self.run.reports().checkpoint(state.searched.clone(), SearchState::FILE, &text));
        }
    }

    async fn show_progress(&self) -> std::convert::Infallible {
        let (say, pause) = (self.run.terminal.doing("explore".into()), self.run.terminal.pace());
        loop {
            let searched = self.state.borrow().searched.clone();
            let doing = Some(self.doing.borrow().clone()).filter(|doing| !doing.is_empty());
            let doing = doing.map(|doing| format!("; {doing}")).unwrap_or_default();
            let (sequences, behaviours) = (searched.sequences, searched.behaviours);
            say(format!("sequences: {sequences}, behaviours: {behaviours}, findings: {}{doing}", self.findings()));
            tokio::time::sleep(pause).await;
        }
    }
}
