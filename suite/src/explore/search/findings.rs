//! Turns the failures of a search into findings, one for each cause.

use serde_json::Value;

use super::Search;
use crate::case::{Case, Script};
use crate::explore::cause::Cause;
use crate::explore::file::{self, Head};
use crate::explore::journal::Known;
use crate::explore::{Shrinker, digest, masked};
use crate::runner::Record;

/// A failed sequence that waits to be shrunk.
pub struct Suspect {
    pub steps: Vec<Value>,
    /// Gone while it is being shrunk.
    record: Option<Record>,
    /// Into the search, when it failed.
    seconds: f64,
}

impl Search<'_> {
    pub(super) fn suspect(&self, record: Record) {
        let (steps, seconds) = (file::steps(&record.case), self.seconds());
        if !self.is_known(&record) {
            let check = record.judgement.violations.first().map_or("", |violation| &violation.check);
            self.run.terminal.warn(&format!("explore: {} broke {check} after {seconds} s", record.case.name()));
            self.suspects.borrow_mut().push_back(Suspect { steps, record: Some(record), seconds });
            if self.manner.fail_fast {
                self.unwanted.take().cancel();
            }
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
    pub(super) async fn examine(&self) {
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
        if self.over.get() {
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
        self.over.set(self.manner.fail_fast);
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
}
