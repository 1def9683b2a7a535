//! Turns the failures of a search into findings, one for each cause.

use super::Search;
use super::queue::Symptom;
use crate::case::{Case, Script};
use crate::checks::Violation;
use crate::explore::cause::Cause;
use crate::explore::shrink::is_reliable;
use crate::explore::state::KnownCause;
use crate::explore::{Shrinker, digest, masked};
use crate::runner::Record;

fn symptom(violation: &Violation) -> Symptom {
    (violation.check.clone(), digest(&masked(&violation.stable_message())))
}

/// What the run did until it broke that check.
fn outline(record: &Record, violation: &Violation) -> Option<Cause> {
    Some(Cause::outline(&record.case, &record.history.as_ref()?.script, violation.step))
}

fn also(check: &str, cause: &Cause) -> String {
    format!("{check} after: {}", cause.words().join(", "))
}

impl Search<'_> {
    pub(super) fn enqueue(&self, mut record: Record) {
        let Some(symptom) = record.judgement.violations.first().map(symptom) else { return };
        if self.is_known(&record) {
            return;
        }
        let seconds = *record.found_after.insert(self.seconds());
        self.run.terminal.warn(&format!("explore: {} broke {} after {seconds} s", record.case.name(), symptom.0));
        self.queue.borrow_mut().add(record.case.spec.steps.clone(), symptom, record);
        if self.options.fail_fast {
            self.cancel.take().cancel();
        }
        self.changed.send_replace(());
    }

    /// Whether the run broke the check of a finding, after doing all that this needs.
    fn is_known(&self, record: &Record) -> bool {
        let known = &self.state.borrow().known;
        record.judgement.violations.iter().any(|violation| {
            let repeats = |done: Cause| known.iter().any(|it| it.check == violation.check && done.includes(&it.cause));
            outline(record, violation).is_some_and(repeats)
        })
    }

    /// Shrinks one failure after another, for as long as more may come.
    pub(super) async fn shrink_failures(&self) {
        loop {
            let is_done = || self.searchers.get() == 0 && self.queue.borrow().is_empty();
            self.until(|| self.queue.borrow().has_work() || is_done()).await;
            let Some((id, record)) = self.queue.borrow_mut().take() else { return };
            let settled = self.is_known(&record) || (!self.goes_on() && self.add_as_duplicate(&record).is_some());
            let left = !settled && (self.over.get() || self.confirm(record).await.is_some());
            let steps = self.queue.borrow_mut().close(id);
            self.inherited.borrow_mut().extend(steps.filter(|_| left));
            self.save(true);
            self.changed.send_replace(());
        }
    }

    /// Lists the failure under the finding that has its symptom, if one has.
    fn add_as_duplicate(&self, record: &Record) -> Option<()> {
        let (violation, state) = (record.judgement.violations.first()?, self.state.borrow());
        let twin = state.known.iter().find(|known| known.symptom() == symptom(violation))?;
        self.add_to(&twin.finding, &violation.check, &outline(record, violation)?);
        Some(())
    }

    fn add_to(&self, finding: &str, check: &str, cause: &Cause) {
        let also = also(check, cause);
        self.run.terminal.note(&format!("{finding} also breaks {also}"));
        self.run.reports().amend(finding, also);
    }

    /// Reports the failure, shrunk. Returns `Some` if that is left for a later search.
    async fn confirm(&self, record: Record) -> Option<()> {
        let (first @ (check, _), found_after) = (&symptom(record.judgement.violations.first()?), record.found_after);
        let name = |case: &Case, script: &Script| named(check, case, script);
        let say = |doing: String| drop(self.doing.replace(doing));
        let shrunk = Shrinker::shrink(&self.run.runner, record, self.options.runs, &name, &say).await;
        let record = Record { found_after, ..shrunk };
        self.doing.take();
        // Two failures with one cause may be shrunk side by side, and the second must find the first.
        let _alone = self.reporting.lock().await;
        if record.rate.is_none_or(|rate| rate.failed == 0) {
            let left = record.rate.is_none().then_some(());
            if self.unconfirmed.borrow_mut().insert(first.clone()) {
                self.report(record.unconfirmed()).await;
            }
            return left;
        }
        let last = symptom(record.judgement.violations.iter().find(|violation| violation.check == *check)?);
        let cause = Cause::outline(&record.case, &record.history.as_ref()?.script, usize::MAX);
        let same = |known: &&KnownCause| {
            known.symptom() == last
                || (known.check == *check && known.cause.mirrors(&cause))
                || known.cause.overlaps(&cause)
        };
        let twin = self.state.borrow().known.iter().find(same).map(|known| known.finding.clone());
        let reliable = record.rate.is_some_and(is_reliable);
        let finding = match twin {
            Some(twin) if reliable && self.is_a_race(&twin) => self.replace(&twin, record).await,
            Some(twin) => {
                self.add_to(&twin, check, &cause);
                twin
            }
            None => self.report(Record { case: self.unique(&record.case), ..record }).await,
        };
        for (check, symptom) in [first.clone(), last] {
            self.queue.borrow_mut().explain((check.clone(), symptom));
            let known = KnownCause { finding: finding.clone(), check, symptom, cause: cause.clone() };
            self.state.borrow_mut().known.push(known);
        }
        self.over.set(self.options.fail_fast && reliable);
        None
    }

    fn is_a_race(&self, finding: &str) -> bool {
        self.run.reports().summary().cases.iter().any(|it| it.name == finding && !it.rate.is_some_and(is_reliable))
    }

    /// Reports a surer way to a finding in place of the old one. Returns its name.
    async fn replace(&self, old: &str, record: Record) -> String {
        let earlier = self.run.reports().summary().cases.iter().find(|case| case.name == old).cloned();
        let (found_after, mut others) = earlier.map(|case| (case.found_after, case.also)).unwrap_or_default();
        let new = self.report(Record { case: self.unique(&record.case), found_after, ..record }).await;
        for known in self.state.borrow_mut().known.iter_mut().filter(|known| known.finding == old) {
            known.finding.clone_from(&new);
            others.extend(Some(also(&known.check, &known.cause)).filter(|also| !others.contains(also)));
        }
        others.into_iter().for_each(|also| self.run.reports().amend(&new, also));
        self.run.note_write(self.run.reports().withdraw(old));
        self.run.terminal.note(&format!("{new} takes the place of {old}, which fails only sometimes"));
        new
    }

    /// The case, with a number after its name if another finding has that.
    fn unique(&self, case: &Case) -> Case {
        let taken = |name: &str| self.run.reports().summary().cases.iter().any(|case| case.name == name);
        let mut others = (2..).map(|number| format!("{}-{number}", case.name())).take_while(|_| taken(case.name()));
        let other = others.find(|name| !taken(name));
        other.map_or_else(|| case.clone(), |name| renamed(case, &name, &case.spec.description))
    }
}

/// The case, under a name that says what it does and has room for a number.
fn named(check: &str, case: &Case, script: &Script) -> Case {
    let cause = Cause::outline(case, script, usize::MAX);
    let name = format!("{check}-after-{}", cause.words().join("-").replace(' ', "-"));
    let name = name[..name.len().min(Case::LONGEST_NAME - 4)].trim_end_matches('-');
    let description = format!("The check {check} must hold after these steps ({}).", cause.words().join(", "));
    renamed(case, name, &description)
}

fn renamed(case: &Case, name: &str, description: &str) -> Case {
    Case::generated(name, description, case.spec.steps.clone()).unwrap_or_else(|_| case.clone())
}
