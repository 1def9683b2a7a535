//! Takes a history entry by entry, and gives the verdict.

use std::sync::Arc;

use super::application::ApplicationHealth;
use super::stall::{self, Decision, Obstacles};
use super::{Check, CheckId, CheckResult, Finding, Judgement, Scope, Status, Verdict, Violation, converges, topology};
use crate::case::{Action, Assertion, Script};
use crate::cluster::ClusterInfo;
use crate::history::{Entry, Event, History, State};
use crate::problem::Problem;
use crate::profile::KnownFailure;

/// The verdict on a recorded history.
pub fn judge(history: &History) -> Judgement {
    Judge::of(history).judgement()
}

/// Why nothing can be said about the operator.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Inconclusive {
    #[error("step {number} ({word}): {problem}")]
    StepFailed { number: usize, word: &'static str, problem: Problem },
    #[error("{0}")]
    NeverSettled(Problem),
    #[error("{0}")]
    Other(Problem),
}

/// What the checks need of the runner.
#[derive(Default)]
pub struct Needs {
    /// What the present step still waits for.
    pub unmet: Vec<String>,
    /// Synced watches, or a reading of the members, might show a violation now.
    pub sync: bool,
    pub members: bool,
    /// When something last changed that might be part of a loop.
    pub last_change_at: Option<u64>,
}

struct CheckRun {
    id: CheckId,
    scope: Result<Scope, &'static str>,
    check: Box<dyn Check>,
    /// It applies to this case, and is not broken yet.
    active: bool,
}

/// Judges a history as it grows.
pub struct Judge {
    state: State,
    checks: Vec<CheckRun>,
    health: ApplicationHealth,
    violations: Vec<Violation>,
    inconclusive: Option<Inconclusive>,
    notes: Notes,
}

/// What the history says of the case itself.
#[derive(Default)]
struct Notes {
    skipped: Option<String>,
    remark: Option<String>,
    gap: Option<String>,
    /// Some versions of a custom kind may be missing.
    has_custom_gap: bool,
    /// A partition has begun, and the resource has not settled since.
    is_partitioned: bool,
    help: Vec<String>,
    nudges: usize,
    finished: bool,
    stalled: bool,
}

impl Judge {
    pub fn new(script: Arc<Script>, cluster: ClusterInfo) -> Self {
        let start = |(id, check): (CheckId, Box<dyn Check>)| {
            let scope = check.scope(&script);
            CheckRun { id, scope, check, active: scope.is_ok_and(|scope| scope != Scope::Unused) }
        };
        let checks = super::all().into_iter().map(start).collect();
        let (health, violations, inconclusive, notes) = Default::default();
        Self { state: State::new(script, cluster), checks, health, violations, inconclusive, notes }
    }

    pub fn of(history: &History) -> Self {
        let mut judge = Self::new(history.script.clone(), history.cluster.clone());
        history.entries.iter().for_each(|entry| judge.observe(entry));
        judge
    }

    pub fn into_parts(self) -> (State, Option<Inconclusive>) {
        (self.state, self.inconclusive)
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// Why the step has failed, if this event says so and the operator is not to blame.
    fn step_failure(&self, event: &Event) -> Option<Inconclusive> {
        let problem = match event {
            Event::StepFailed { why } => Problem::new(why),
            Event::Stalled { timing: Some(timing), .. } => match stall::decide(timing, &Obstacles::of(&self.state)) {
                Decision::Stalled => return None,
                Decision::Inconclusive(problem) => problem,
                Decision::KeepWaiting => Problem::new("the wait ended before its timeout"),
            },
            _ => return None,
        };
        Some(match self.state.step.zip(self.state.action()) {
            Some((index, action)) => Inconclusive::StepFailed { number: index + 1, word: action.word(), problem },
            None => Inconclusive::Other(problem),
        })
    }

    pub fn observe(&mut self, entry: &Entry) {
        if let Some(failure) = self.step_failure(&entry.event) {
            self.inconclusive.get_or_insert(failure);
            return self.state.apply(entry);
        }
        // What is unmet must be read before the state takes a settled resource as the new start.
        let stalled = matches!(entry.event, Event::Stalled { .. });
        let unmet = if stalled || matches!(entry.event, Event::Settled) { self.assess().0 } else { vec![] };
        // An operator that crashes on a valid resource has failed, though nothing has settled yet.
        let judged = self.state.baseline_settled || matches!(entry.event, Event::OperatorExited { .. });
        self.state.apply(entry);
        self.notes.take(&entry.event);
        self.notes.is_partitioned |= !self.state.wanted.cut_off.is_empty();
        let state = &self.state;
        let applying = self.checks.iter_mut().filter(|run| run.scope.is_ok_and(|scope| scope != Scope::Unused));
        let found = applying.filter_map(|run| Some((run.id, run.check.observe(state, entry)?)));
        let found: Vec<_> = found.chain(unmet).collect();
        let problem = match &entry.event {
            Event::Trouble { why } => Some(Problem::new(why)),
            // With the pods right, a probe that fails may be all that is wrong, whatever the resource reports.
            Event::Stalled { .. } if converges::pods_are_right(state) => {
                let mut sampled = self.checks.iter().filter(|run| run.scope == Ok(Scope::Sampled));
                sampled.find_map(|run| run.check.assess(state).doubt)
            }
            _ => None,
        };
        // A deleted Secret explains why a probe fails or a member goes down, and is what such a case tests.
        let is_locked_out = stalled && super::credentials::lock_out(state).is_some();
        let problem = problem.or(self.health.observe(state, entry)).filter(|_| !is_locked_out);
        self.inconclusive = self.inconclusive.take().or(problem.map(Inconclusive::Other));
        if judged && self.inconclusive.is_none() {
            self.record(found);
        } else if stalled && !self.state.baseline_settled && !found.is_empty() {
            // Before the first settle, only a stall ends the case: it is too early to know what is normal.
            let messages: Vec<_> = found.into_iter().map(|(_, finding)| finding.message).collect();
            let problem = Problem::new(format!("the untouched resource did not settle: {}", messages.join("; ")));
            let problem = problem.cure("check the profile with `shakedown doctor`");
            self.inconclusive.get_or_insert(Inconclusive::NeverSettled(problem));
        }
    }

    /// Records one violation for each check that has none yet, with all of its findings.
    fn record(&mut self, mut found: Vec<(CheckId, Finding)>) {
        while let Some(&(id, _)) = found.first() {
            let findings: Vec<_> = found.extract_if(.., |(other, _)| *other == id).map(|(_, it)| it).collect();
            if !std::mem::take(&mut self.checks[id as usize].active) {
                continue;
            }
            let state = &self.state;
            let evidence = findings.iter().flat_map(|it| it.evidence.iter().copied()).chain([state.entry()]);
            let known = state.script.known_failures.iter().find(|known| known.check == id.name());
            self.violations.push(Violation {
                check: id.name().to_owned(),
                message: Vec::from_iter(findings.iter().map(|it| it.message.as_str())).join("; "),
                step: state.step.map_or(0, |step| step + 1),
                action: state.action().map_or("", Action::word).to_owned(),
                evidence: std::collections::BTreeSet::from_iter(evidence).into_iter().collect(),
                known: known.map(|known| known.link.clone()),
                symptom: findings.iter().find_map(|it| it.symptom.clone()),
                items: findings.iter().flat_map(|it| it.items.clone()).collect(),
            });
        }
    }

    /// What the present step still waits for, and what else the checks need.
    fn assess(&self) -> (Vec<(CheckId, Finding)>, Needs) {
        let assessments: Vec<_> = self.checks.iter().map(|run| (run, run.check.assess(&self.state))).collect();
        let awaits_all = self.state.wanted.refused || !assessments.iter().any(|(_, it)| it.is_awaited);
        let (mut unmet, mut needs) = (Vec::new(), Needs::default());
        for (run, assessment) in assessments.into_iter().filter(|(run, _)| run.active) {
            needs.sync |= assessment.needs_sync;
            needs.members |= assessment.needs_members;
            needs.last_change_at = needs.last_change_at.max(assessment.last_change_at);
            if awaits_all || assessment.is_awaited {
                unmet.extend(assessment.unmet.into_iter().map(|finding| (run.id, finding)));
            }
        }
        if unmet.is_empty() && awaits_all {
            // An operator that rightly reports another check's symptom in its status does not fail twice.
            unmet.extend(converges::unready(&self.state).map(|finding| (CheckId::Converges, finding)));
        }
        (unmet, needs)
    }

    pub fn needs(&self) -> Needs {
        let (unmet, needs) = self.assess();
        Needs { unmet: unmet.into_iter().map(|(_, finding)| finding.message).collect(), ..needs }
    }

    /// The first thing that one of these checks still waits for.
    pub(super) fn unmet_of(&self, checks: &[CheckId]) -> Option<String> {
        self.assess().0.into_iter().find(|(id, _)| checks.contains(id)).map(|(_, finding)| finding.message)
    }

    /// Why the statement that the present step waits for cannot be evaluated.
    pub fn unevaluable(&self) -> Option<Problem> {
        let Action::Assert(Assertion::Eventually(statement)) = self.state.action()? else { return None };
        super::assertion::holds(&self.state, statement, self.state.step?).err()
    }

    /// Whether going on could not change the verdict. A known failure lets the case go on, to look for new ones.
    pub fn decided(&self) -> bool {
        // So does a split brain, to see which writes it has cost.
        let can_wait = |it: &Violation| self.notes.is_partitioned && it.check == CheckId::OneLeader.name();
        self.inconclusive.is_some()
            || self.notes.stalled
            || self.violations.iter().any(|it| it.known.is_none() && !can_wait(it))
    }

    pub fn judgement(&self) -> Judgement {
        let Notes { skipped, remark, help, nudges, finished, .. } = &self.notes;
        let checks: Vec<_> = self.checks.iter().filter_map(|run| self.result(run)).collect();
        let mut violations = self.violations.clone();
        violations.sort_by_key(|violation| violation.known.is_some());
        let unknown = checks.iter().find(|result| *finished && result.status == Status::Unknown);
        let doubt = unknown.map(|it| format!("{} cannot be judged: {}", it.check, it.why.as_deref().unwrap_or("")));
        let inconclusive = self.inconclusive.as_ref().map(Inconclusive::to_string).or(doubt);
        let (verdict, reason) = match (violations.first(), inconclusive) {
            (Some(Violation { known: None, .. }), _) => (Verdict::Fail, None),
            (_, Some(why)) => (Verdict::Inconclusive, Some(why)),
            (Some(Violation { known: Some(link), check, .. }), _) => {
                (Verdict::Skipped, Some(format!("known failure of {check}: {link}")))
            }
            _ if skipped.is_some() => (Verdict::Skipped, skipped.clone()),
            _ if !finished => (Verdict::Inconclusive, Some("the history ends before the case does".into())),
            _ => (Verdict::Pass, absent_known_failure(&self.state.script).or_else(|| remark.clone())),
        };
        let times = if *nudges == 1 { "once".into() } else { format!("{nudges} times") };
        let help = help.iter().cloned().chain((*nudges > 0).then(|| format!("nudged the operator {times}"))).collect();
        Judgement { verdict, reason, violations, checks, topology: topology::rows(&self.state), help }
    }

    fn result(&self, run: &CheckRun) -> Option<CheckResult> {
        let assessment = run.check.assess(&self.state);
        let gap = self.notes.gap.clone().filter(|_| run.scope == Ok(Scope::EveryChange));
        let doubt = assessment.doubt.map(|doubt| doubt.to_string()).or(gap);
        let reads_every_version = matches!(run.id, CheckId::HonestStatus | CheckId::Quiet | CheckId::Assertion);
        let (status, why) = match (run.scope, assessment.not_checked) {
            (Ok(Scope::Unused), _) => return None,
            (Err(why), _) => (Status::NotChecked, Some(why.into())),
            _ if !run.active => (Status::Broken, None),
            _ if !self.notes.finished => (Status::Unknown, Some("it held until the case ended early".into())),
            _ if doubt.is_some() => (Status::Unknown, doubt),
            (_, Some(why)) => (Status::NotChecked, Some(why.into())),
            _ if self.notes.has_custom_gap && reads_every_version => (Status::Sampled, None),
            (Ok(Scope::Sampled), _) => (Status::Sampled, None),
            (Ok(Scope::EveryChange | Scope::Settled), _) => (Status::Held, None),
        };
        Some(CheckResult { check: run.id.name().to_owned(), status, why })
    }
}

impl Notes {
    fn take(&mut self, event: &Event) {
        match event {
            Event::Gap { custom: true, .. } => self.has_custom_gap = true,
            Event::Settled => self.is_partitioned = false,
            Event::Gap { kind, .. } => {
                self.gap = Some(format!("the watch on {kind} expired, so changes may be missing"))
            }
            Event::Skipped { why } => self.skipped = Some(why.clone()),
            Event::Refused { how } => {
                self.skipped = Some(format!("the operator refused the change, and harmed nothing: {how}"))
            }
            Event::Declined { how } => {
                self.remark = Some(format!("the operator declined to adopt the workload, and said so: {how}"))
            }
            Event::Unsettled { why, .. } => {
                self.skipped.get_or_insert(format!("the resource does not settle with the new values: {why}"));
            }
            Event::Helped { what } => self.help.push(what.clone()),
            Event::Nudged => self.nudges += 1,
            Event::Stalled { .. } => self.stalled = true,
            Event::Finished => self.finished = true,
            _ => {}
        }
    }
}

fn absent_known_failure(script: &Script) -> Option<String> {
    let KnownFailure { check, link, .. } = script.known_failures.iter().find(|it| it.case != KnownFailure::ANY_CASE)?;
    Some(format!("the known failure of {check} did not occur; if {link} is fixed, remove it from `knownFailures`"))
}

#[cfg(test)]
mod tests {
    use super::super::story::Story;
    use super::*;

    #[test]
    fn a_history_that_stops_short_is_no_pass() {
        let mut story = Story::settled(2, "");
        assert_eq!(story.judgement().verdict, Verdict::Inconclusive);
        assert_eq!(story.finish().judgement().verdict, Verdict::Pass);
    }

    #[test]
    fn a_resource_that_never_settles_untouched_is_inconclusive() {
        let judgement = Story::created(2, "").stall().judgement();
        assert_eq!((judgement.verdict, judgement.violations.len()), (Verdict::Inconclusive, 0));
        assert!(judgement.reason.unwrap().contains("untouched resource did not settle: group db has 0 of 2 pods"));
    }

    #[test]
    fn a_gap_in_a_watch_spoils_a_pass_but_not_a_failure() {
        let gap = || Event::Gap { kind: "Pod".into(), custom: false };
        assert_eq!(Story::settled(2, "").add(gap()).finish().judgement().verdict, Verdict::Inconclusive);
        Story::settled(2, "").add(gap()).pod("db-2").assert_breaks("no-runaway", "3 pods");
    }

    #[test]
    fn nothing_is_charged_after_trouble() {
        let mut story = Story::settled(2, "");
        story.add(Event::Trouble { why: "etcd died".into() }).add(Event::OperatorExited { how: "exited".into() });
        assert_eq!(story.judgement().reason.as_deref(), Some("etcd died"));
    }

    #[test]
    fn a_known_failure_is_skipped_a_new_one_counts_and_a_cured_one_is_pointed_out() {
        let mut story = Story::settled(2, KNOWN);
        let skipped = story.pod("db-2").judgement();
        assert_eq!((skipped.verdict, skipped.violations.len()), (Verdict::Skipped, 1));
        let failed = story.add(Event::OperatorExited { how: "exited".into() }).judgement();
        assert_eq!((failed.verdict, failed.violations[0].check.as_str()), (Verdict::Fail, "operator-alive"));
        assert!(Story::settled(2, KNOWN).finish().judgement().reason.unwrap().contains("did not occur"));
    }

    #[test]
    fn a_check_without_its_probe_is_not_checked() {
        let checks = Story::settled(1, "").finish().judgement().checks;
        let status = |name: &str| checks.iter().find(|standing| standing.check == name).unwrap().status;
        assert_eq!(
            [status("converges"), status("membership"), status("data")],
            [Status::Held, Status::NotChecked, Status::NotChecked]
        );
    }

    const KNOWN: &str = "knownFailures: [{case: story, check: no-runaway, link: 'https://example.org/1'}]";

    #[test]
    fn a_case_goes_on_until_its_verdict_is_certain() {
        let decided = |story: &mut Story| story.judge().decided();
        assert!(!decided(&mut Story::settled(1, "")));
        assert!(!decided(Story::settled(1, KNOWN).pod("db-1")));
        assert!(decided(Story::settled(1, "").pod("db-1")));
        assert!(decided(Story::settled(1, "").stall()));
        assert!(decided(Story::settled(1, "").add(Event::Trouble { why: "etcd died".into() })));
    }

    #[test]
    fn a_violation_tells_its_step_and_joins_only_what_showed_at_once() {
        let violations = Story::settled(1, "").roll().pod("db-1").pod("db-2").judgement().violations;
        let told = Vec::from_iter(violations.iter().map(|it| (it.step, &*it.action, it.message.contains("3 pods"))));
        assert_eq!(told, [(3, "change", false)]);
        let mut story = Story::settled(1, "asksMembers: true");
        story.members(&["ghost"], crate::profile::Role::Leader).stall();
        story.assert_breaks("membership", "never joined: db-0; the application lists members that have no pod: ghost");
        story.assert_cites(&["db-0", "Members", "Stalled"]);
    }

    #[test]
    fn a_skip_and_a_remark_reach_the_verdict() {
        let skipped = Story::settled(1, "").add(Event::Skipped { why: "no node".into() }).judgement();
        assert_eq!((skipped.verdict, skipped.reason.as_deref()), (Verdict::Skipped, Some("no node")));
        let declined = Story::settled(1, "").add(Event::Declined { how: "not mine".into() }).finish().judgement();
        assert!(declined.verdict == Verdict::Pass && declined.reason.unwrap().ends_with("not mine"));
    }

    #[test]
    fn each_check_tells_how_far_it_got() {
        let statuses = |story: &mut Story| {
            let checks = story.judgement().checks;
            let status = |name| checks.iter().find(|it| it.check == name).map(|it| it.status.to_string());
            ["converges", "membership", "no-runaway", "data", "assertion"]
                .map(status)
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
        };
        let story =
            || Story::settled(1, "asksMembers: true").members(&["db-0"], crate::profile::Role::Leader).settle().clone();
        assert_eq!(statuses(story().finish()), ["held", "sampled", "held", "not checked"]);
        assert_eq!(statuses(story().pod("db-1")), ["unknown", "unknown", "broken", "not checked"]);
        let gap = Event::Gap { kind: "pods".into(), custom: false };
        assert_eq!(statuses(story().add(gap).finish()), ["held", "sampled", "unknown", "not checked"]);
    }

    #[test]
    fn a_wait_asks_only_its_own_check_unless_the_edit_was_excused() {
        let lacking = |action| Story::settled(1, "").scale(2).unready("db-0").step(action, &[]).clone();
        let statement = crate::input::Expression::parse("true").unwrap();
        for action in
            [Action::Assert(Assertion::Eventually(statement)), Action::WaitForFailover, Action::WaitForVolumes]
        {
            let mut story = lacking(action);
            assert!(story.judge().needs().unmet.is_empty());
            let lacking = story.add(Event::Refused { how: String::new() }).judge().needs().unmet;
            assert_eq!(lacking, ["group db has pods not ready: db-0"]);
        }
        let mut story = Story::settled(1, "ready: resource.status.up");
        story.edit("demo", serde_json::json!({"status": {"up": false}})).step(Action::WaitForRemovedPods, &[]);
        assert!(story.judge().needs().unmet.is_empty());
    }

    #[test]
    fn help_is_stated_beside_the_verdict() {
        let mut story = Story::settled(1, "");
        story.add(Event::Nudged).add(Event::Helped { what: "deleted a pod".into() }).add(Event::Nudged);
        assert_eq!(story.finish().judgement().help, ["deleted a pod", "nudged the operator 2 times"]);
    }

    #[test]
    fn an_answer_that_was_given_in_an_earlier_step_is_no_progress() {
        let mut story = Story::settled(1, "asksMembers: true");
        let role = crate::profile::Role::Leader;
        let began = story.members(&["db-0"], role).settle().run().settling().state().progress.at;
        assert_eq!(story.wait(9000).members(&["db-0"], role).state().progress.at, began);
        assert!(story.members(&[], role).state().progress.at > began + 9000);
    }
}
