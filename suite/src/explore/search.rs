//! The search: runs sequences until its budget is spent, and turns each new failure into a finding.

use std::cell::{Cell, RefCell};
use std::collections::{HashSet, VecDeque};
use std::time::{Duration, Instant};

use futures::future::join_all;
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::cause::Cause;
use super::file::{self, Head};
use super::guide::{Means, Proposal};
use super::journal::{Journal, Known};
use super::tally::Tally;
use super::{Shrinker, digest, masked, planner};
use crate::case::{Case, Script};
use crate::checks::Verdict;
use crate::run::Run;
use crate::runner::Record;

/// With this many failures waiting to be shrunk, the search waits too.
const MOST_SUSPECTS: usize = 12;

/// How to search.
pub struct Manner {
    pub budget: Duration,
    /// How often a finding is run for its rate.
    pub runs: u32,
    /// The first finding ends the search.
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
    /// Failed runs and when each failed. The first is being shrunk.
    suspects: RefCell<VecDeque<Suspect>>,
    /// Fires whenever those change, or a searcher ends.
    changed: watch::Sender<()>,
    searchers: Cell<usize>,
    /// Calls the running sequences off.
    over: CancellationToken,
    /// What shrinking is doing.
    doing: RefCell<String>,
    /// The symptoms of the failures that were reported although they did not come again.
    unconfirmed: RefCell<HashSet<String>>,
    /// Another thread holds the reports, and to wait for it would hold up every running sequence.
    reporting: Cell<bool>,
}

struct Suspect {
    steps: Vec<Value>,
    /// Gone while it is being shrunk.
    record: Option<Record>,
    seconds: f64,
}

/// Searches, and adds what it finds to the reports. If that is nothing, it adds one case that says so.
pub async fn search(run: &Run, mut journal: Journal, manner: &Manner) {
    let search = Search {
        run,
        manner,
        earlier: journal.searched.seconds,
        inherited: std::mem::take(&mut journal.suspects).into(),
        journal: journal.into(),
        tally: RefCell::default(),
        began: Instant::now(),
        suspects: RefCell::default(),
        changed: watch::Sender::new(()),
        searchers: run.session.jobs.into(),
        over: CancellationToken::new(),
        doing: RefCell::default(),
        unconfirmed: RefCell::default(),
        reporting: false.into(),
    };
    search.save(true);
    let folder = run.reports().folder().to_owned();
    run.reports().summary().cases.iter().for_each(|earlier| run.terminal.case(earlier, &folder));
    let work = async { tokio::join!(join_all((0..run.session.jobs).map(|_| search.look())), search.examine()) };
    tokio::select! {
        _ = work => {}
        never = search.show_progress() => match never {}
    }
    let (journal, tally) = (search.journal.borrow().searched.clone(), search.tally.take());
    if search.findings() == 0 {
        search.report(tally.record(&journal, run.session.is_stopped())).await;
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

    /// Runs one sequence after another.
    async fn look(&self) {
        let room = if self.manner.fail_fast { 1 } else { MOST_SUSPECTS };
        let goes_on = || {
            let ended = self.over.is_cancelled() || self.run.session.is_stopped() || self.tally.borrow().is_hopeless();
            !ended && self.began.elapsed() < self.manner.budget
        };
        loop {
            self.until(|| self.suspects.borrow().len() < room).await;
            let Some(Proposal { case, episodes }) = goes_on().then(|| self.propose()).flatten() else { break };
            let record = self.run.session.attempt(&case, &self.over).await;
            tracing::info!("{}:\n{}", record.judgement.verdict, case.document.source.text);
            if record.judgement.verdict != Verdict::Fail && (self.over.is_cancelled() || self.run.session.is_stopped())
            {
                self.inherited.borrow_mut().extend(episodes.is_empty().then(|| file::steps(&case)));
                break;
            }
            let mut journal = self.journal.borrow_mut();
            journal.guide.learn(&episodes, record.history.as_ref());
            journal.searched.behaviours = journal.guide.behaviours.len();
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
        let (session, seed, guided) = (&self.run.session, journal.searched.seed, self.manner.guided);
        let means = Means { profile: &session.profile.spec, plan: &planner(session), seed, guided };
        let known: Vec<_> = journal.known.iter().map(|known| known.cause.clone()).collect();
        journal.next += 1;
        journal.guide.propose(&means, journal.next - 1, &known)
    }

    fn suspect(&self, record: Record) {
        let (steps, seconds) = (file::steps(&record.case), self.seconds());
        if !self.is_known(&record) {
            let check = record.judgement.violations.first().map_or("", |violation| &violation.check);
            self.run.terminal.warn(&format!("explore: {} broke {check} after {seconds} s", record.case.name()));
            self.suspects.borrow_mut().push_back(Suspect { steps, record: Some(record), seconds });
            self.changed.send_replace(());
        }
    }

    /// Whether the run broke the check of a finding, after doing all that this needs.
    fn is_known(&self, record: &Record) -> bool {
        let (Some(history), violations) = (&record.history, &record.judgement.violations) else { return false };
        let known = &self.journal.borrow().known;
        violations.iter().any(|violation| {
            let done = Cause::outline(&record.case, &history.script, violation.step);
            known.iter().any(|known| known.check == violation.check && done.includes(&known.cause))
        })
    }

    /// Shrinks one suspect after another, for as long as more may come.
    async fn examine(&self) {
        loop {
            self.until(|| !self.suspects.borrow().is_empty() || self.searchers.get() == 0).await;
            let next = self.suspects.borrow_mut().front_mut().and_then(|it| Some((it.record.take()?, it.seconds)));
            let Some((record, seconds)) = next else { return };
            let mut left = None;
            if !self.is_known(&record) {
                left = self.confirm(record, seconds).await;
            }
            let suspect = self.suspects.borrow_mut().pop_front();
            self.inherited.borrow_mut().extend(left.and(suspect).map(|suspect| suspect.steps));
            self.save(true);
            self.changed.send_replace(());
        }
    }

    /// Reports the failure, shrunk. Returns `Some` if that is left for a later search.
    async fn confirm(&self, record: Record, seconds: f64) -> Option<()> {
        if self.over.is_cancelled() {
            return Some(());
        }
        let check = record.judgement.violations.first()?.check.clone();
        let name = |case: &Case, script: &Script| self.named(&check, case, script);
        let say = |doing: String| drop(self.doing.replace(doing));
        let mut record = Shrinker::shrink(&self.run.session, record, self.manner.runs, &name, &say).await;
        self.doing.take();
        record.found_after = Some(seconds);
        if record.rate.is_none_or(|rate| rate.failed == 0) {
            let left = record.rate.is_none().then_some(());
            if self.unconfirmed.borrow_mut().insert(masked(&record.judgement.violations.first()?.message)) {
                self.report(record.unconfirmed()).await;
            }
            return left;
        }
        let violation = record.judgement.violations.iter().find(|violation| violation.check == check)?;
        let cause = Cause::outline(&record.case, &record.history.as_ref()?.script, usize::MAX);
        let symptom = digest(&masked(&violation.message));
        let same = |known: &&Known| {
            (known.check == check && (known.symptom == symptom || known.cause.mirrors(&cause)))
                || cause.includes(&known.cause)
                || known.cause.includes(&cause)
        };
        let twin = self.journal.borrow().known.iter().find(same).map(|known| known.finding.clone());
        let finding = twin.clone().unwrap_or_else(|| record.case.name().to_owned());
        let also = format!("{check} after: {}", cause.words().join(", "));
        self.journal.borrow_mut().known.push(Known { finding, check, symptom, cause });
        match twin {
            Some(twin) => {
                self.run.terminal.note(&format!("{twin} also breaks {also}"));
                self.run.reports().amend(&twin, also);
            }
            None => self.report(record).await,
        }
        if self.manner.fail_fast {
            self.over.cancel();
        }
        None
    }

    /// The case, under a name that says what it does and that no other finding has.
    fn named(&self, check: &str, case: &Case, script: &Script) -> Case {
        let cause = Cause::outline(case, script, usize::MAX);
        let stem = format!("{check}-after-{}", cause.words().join("-").replace(' ', "-"));
        let stem = stem[..stem.len().min(Case::LONGEST_NAME - 4)].trim_end_matches('-');
        let taken = |name: &String| self.run.reports().summary().cases.iter().any(|case| case.name == *name);
        let mut names = (1..).map(|number| if number == 1 { stem.to_owned() } else { format!("{stem}-{number}") });
        let name = names.find(|name| !taken(name)).unwrap_or_default();
        let description = format!("The check {check} must hold after these steps ({}).", cause.words().join(", "));
        Head::new(&name, &description).case(&file::steps(case)).unwrap_or_else(|| case.clone())
    }

    async fn report(&self, record: Record) {
        let order = self.run.reports().summary().cases.iter().map(|case| case.details.order + 1).max().unwrap_or(0);
        self.reporting.set(true);
        let summary = self.run.report(record, order, 1).await;
        self.reporting.set(false);
        let folder = self.run.reports().folder().to_owned();
        self.run.terminal.case(&summary, &folder);
    }

    /// Writes the journal; and with `whole`, or now and then, all other reports.
    fn save(&self, whole: bool) {
        let journal = &mut *self.journal.borrow_mut();
        // Each write adds a line to the folder's ledger.
        if whole || (self.seconds() >= journal.searched.seconds + 10.0 && !self.reporting.get()) {
            journal.searched.seconds = self.seconds();
            let suspects = self.suspects.borrow();
            journal.suspects = suspects.iter().map(|it| &it.steps).chain(&*self.inherited.borrow()).cloned().collect();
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
