//! Takes a history entry by entry, and gives the verdict.

use std::sync::Arc;

use super::application::Ailments;
use super::stall::{self, Decision, Obstacles};
use super::{Check, CheckResult, Finding, Judgement, Status, Verdict, View, Violation, topology};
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
#[error("{}{problem}", step.map(|(number, word)| format!("step {number} ({word}): ")).unwrap_or_default())]
pub struct Trouble {
    /// The number and the word of the step that could not be taken.
    pub step: Option<(usize, &'static str)>,
    pub problem: Problem,
}

impl Trouble {
    fn new(why: impl std::fmt::Display) -> Self {
        Self { step: None, problem: Problem::new(why) }
    }
}

/// Judges a history as it grows.
pub struct Judge {
    state: State,
    /// The checks that apply.
    checks: Vec<Box<dyn Check>>,
    ailments: Ailments,
    violations: Vec<Violation>,
    trouble: Option<Trouble>,
    skipped: Option<String>,
    remark: Option<String>,
    gap: Option<String>,
    help: Vec<String>,
    nudges: usize,
    finished: bool,
    /// The case ended in a wait that was given up.
    stalled: bool,
}

impl Judge {
    pub fn new(script: Arc<Script>, cluster: ClusterInfo) -> Self {
        let checks = super::all().into_iter().filter(|check| check.view(&script).is_ok()).collect();
        let state = State::new(script, cluster);
        Self {
            state,
            checks,
            ailments: Ailments::default(),
            violations: vec![],
            trouble: None,
            skipped: None,
            remark: None,
            gap: None,
            help: vec![],
            nudges: 0,
            finished: false,
            stalled: false,
        }
    }

    pub fn of(history: &History) -> Self {
        let mut judge = Self::new(history.script.clone(), history.cluster.clone());
        history.entries.iter().for_each(|entry| judge.observe(entry));
        judge
    }

    pub fn into_state(self) -> State {
        self.state
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn trouble(&self) -> Option<&Trouble> {
        self.trouble.as_ref()
    }

    /// Why the step has failed, if this event says so and the operator is not to blame.
    fn step_failure(&self, event: &Event) -> Option<Problem> {
        match event {
            Event::StepFailed { why } => Some(Problem::new(why)),
            Event::Stalled { timing: Some(timing), .. } => match stall::decide(timing, &Obstacles::of(&self.state)) {
                Decision::Stalled => None,
                Decision::Inconclusive(problem) => Some(problem),
                Decision::KeepWaiting => Some(Problem::new("the wait was given up too early")),
            },
            _ => None,
        }
    }

    pub fn observe(&mut self, entry: &Entry) {
        if let Some(problem) = self.step_failure(&entry.event) {
            let step = self.state.step.zip(self.state.action()).map(|(index, action)| (index + 1, action.word()));
            self.trouble.get_or_insert(Trouble { step, problem });
            return self.state.apply(entry);
        }
        // What is lacking must be read before the state takes a settled resource as the new start.
        let lacking =
            if matches!(entry.event, Event::Settled | Event::Stalled { .. }) { self.findings() } else { vec![] };
        // An operator that dies of a valid resource has failed, though nothing has settled yet.
        let judged = self.state.baseline_settled || matches!(entry.event, Event::OperatorExited { .. });
        self.state.apply(entry);
        let state = &self.state;
        let mut found: Vec<_> =
            self.checks.iter_mut().filter_map(|check| Some((check.name(), check.observe(state, entry)?))).collect();
        match &entry.event {
            Event::Settled | Event::Stalled { .. } => found.extend(lacking),
            Event::Gap { kind } => self.gap = Some(format!("the watch on {kind} expired, so changes may be missing")),
            Event::Trouble { why } => drop(self.trouble.get_or_insert_with(|| Trouble::new(why))),
            Event::Skipped { why } => self.skipped = Some(why.clone()),
            Event::Refused { how } => {
                self.skipped = Some(format!("the operator refused the change, and harmed nothing: {how}"))
            }
            Event::Declined { how } => {
                self.remark = Some(format!("the operator declined to adopt the workload, and said so: {how}"))
            }
            Event::Helped { what } => self.help.push(what.clone()),
            Event::Nudged => self.nudges += 1,
            Event::Finished => self.finished = true,
            _ => {}
        }
        if let Event::Stalled { .. } = entry.event {
            self.stalled = true;
            // With the pods right, a probe that fails may be all that is wrong, whatever the resource reports.
            let sampled = self.checks.iter().filter(|check| check.view(&self.state.script) == Ok(View::Sampled));
            let doubt = sampled
                .filter_map(|check| check.doubt(&self.state))
                .next()
                .filter(|_| super::pods_are_right(&self.state));
            self.trouble = self.trouble.take().or(doubt.map(Trouble::new));
        }
        self.trouble = self.trouble.take().or(self.ailments.observe(&self.state, entry).map(Trouble::new));
        if judged && self.trouble.is_none() {
            self.charge(found);
        } else if !self.state.baseline_settled {
            // Before that, only a stall ends the case: it is too early to know what is normal.
            found.retain(|_| matches!(entry.event, Event::Stalled { .. }));
            let symptoms: Vec<_> = found.into_iter().map(|(_, finding)| finding.message).collect();
            let problem = Problem::new(format!("the untouched resource did not settle: {}", symptoms.join("; ")));
            let why = Trouble { step: None, problem: problem.cure("check the profile with `shakedown doctor`") };
            self.trouble = self.trouble.take().or((!symptoms.is_empty()).then_some(why));
        }
    }

    /// Records one violation for each check that has none yet.
    fn charge(&mut self, found: Vec<(&'static str, Finding)>) {
        let earlier = self.violations.len();
        for (check, finding) in found {
            match self.violations.iter().position(|violation| violation.check == check) {
                Some(same) if same >= earlier => {
                    let violation = &mut self.violations[same];
                    violation.message = format!("{}; {}", violation.message, finding.message);
                    violation.evidence =
                        Finding::new("", finding.evidence.into_iter().chain(violation.evidence.clone())).evidence;
                }
                Some(_) => {}
                None => self.violations.push(Violation {
                    check: check.to_owned(),
                    message: finding.message,
                    step: self.state.step.map_or(0, |step| step + 1),
                    action: self.state.current_step().map_or("", |step| step.action.word()).to_owned(),
                    evidence: Finding::new("", finding.evidence.into_iter().chain([self.state.entry()])).evidence,
                    known: self
                        .state
                        .script
                        .known_failures
                        .iter()
                        .find(|known| known.check == check)
                        .map(|known| known.link.clone()),
                }),
            }
        }
    }

    /// What the present step still waits for, by check.
    fn findings(&self) -> Vec<(&'static str, Finding)> {
        let waits_for = |check: &str| match self.state.action() {
            _ if self.state.wanted.refused => true,
            Some(Action::Assert(_)) => check == "assertion",
            Some(Action::WaitForRemovedPods | Action::WaitForNewPods | Action::WaitForVolumes) => check == "converges",
            Some(Action::Hold { .. }) => check == "honest-status",
            Some(Action::WaitForFailover) => check == "one-leader",
            _ => true,
        };
        let checks = self.checks.iter().filter(|check| waits_for(check.name()) && !self.broken(check.name()));
        let mut found: Vec<_> = checks
            .flat_map(|check| check.lacks(&self.state).into_iter().map(|finding| (check.name(), finding)))
            .collect();
        if found.is_empty() && waits_for("membership") {
            // An operator that rightly reports another check's symptom is not accused twice.
            found.extend(super::converges::unready(&self.state).map(|finding| ("converges", finding)));
        }
        found
    }

    fn broken(&self, check: &str) -> bool {
        self.violations.iter().any(|violation| violation.check == check)
    }

    /// What the present step still waits for.
    pub fn lacking(&self) -> Vec<String> {
        self.findings().into_iter().map(|(_, finding)| finding.message).collect()
    }

    /// Why the statement that the present step waits for cannot be evaluated.
    pub fn unevaluable(&self) -> Option<String> {
        let Action::Assert(Assertion::Eventually(statement)) = &self.state.current_step()?.action else { return None };
        super::assertion::holds(&self.state, statement).err()
    }

    pub fn suspects(&self) -> bool {
        self.checks.iter().any(|check| !self.broken(check.name()) && check.suspects(&self.state))
    }

    pub fn last_change_at(&self) -> Option<u64> {
        self.checks.iter().filter(|check| !self.broken(check.name())).find_map(|check| check.last_change_at())
    }

    pub fn wants_members(&self) -> bool {
        self.checks.iter().any(|check| !self.broken(check.name()) && check.wants_members())
    }

    /// Whether going on could not change the verdict. A known failure lets the case go on, to look for new ones.
    pub fn decided(&self) -> bool {
        self.trouble.is_some() || self.stalled || self.violations.iter().any(|violation| violation.known.is_none())
    }

    pub fn judgement(&self) -> Judgement {
        let checks: Vec<_> = super::all().iter().filter_map(|check| self.standing(check.as_ref())).collect();
        let mut violations = self.violations.clone();
        violations.sort_by_key(|violation| violation.known.is_some());
        let unknown = checks.iter().find(|standing| standing.status == Status::Unknown);
        let doubt = unknown
            .filter(|_| self.finished)
            .map(|it| format!("{} cannot be judged: {}", it.check, it.why.as_deref().unwrap_or_default()));
        let (verdict, reason) =
            match (violations.first(), self.trouble().map(Trouble::to_string).or(doubt), &self.skipped) {
                (Some(Violation { known: None, .. }), ..) => (Verdict::Fail, None),
                (_, Some(why), _) => (Verdict::Inconclusive, Some(why)),
                (Some(Violation { known: Some(link), check, .. }), ..) => {
                    (Verdict::Skipped, Some(format!("known failure of {check}: {link}")))
                }
                (None, _, Some(why)) => (Verdict::Skipped, Some(why.clone())),
                _ if !self.finished => (Verdict::Inconclusive, Some("the history ends before the case does".into())),
                _ => {
                    let cured =
                        self.state.script.known_failures.iter().find(|known| known.case != KnownFailure::ANY_CASE);
                    let cured = cured.map(|known| {
                        format!(
                            "the known failure of {} did not occur; if {} is fixed, drop it from the profile",
                            known.check, known.link
                        )
                    });
                    (Verdict::Pass, cured.or_else(|| self.remark.clone()))
                }
            };
        let nudged = match self.nudges {
            0 => None,
            1 => Some("nudged the operator once".to_owned()),
            count => Some(format!("nudged the operator {count} times")),
        };
        let help = self.help.iter().cloned().chain(nudged).collect();
        Judgement { verdict, reason, violations, checks, topology: topology::rows(&self.state), help }
    }

    fn standing(&self, blank: &dyn Check) -> Option<CheckResult> {
        let name = blank.name();
        let check = self.checks.iter().find(|check| check.name() == name);
        let (status, why) = match blank.view(&self.state.script) {
            // Most cases ask for neither, and need not hear of that.
            Err(_) if ["assertion", "same-as-fresh"].contains(&name) => return None,
            Err(why) => (Status::NotChecked, Some(why.to_owned())),
            Ok(_) if self.broken(name) => (Status::Broken, None),
            Ok(_) if !self.finished => (Status::Unknown, Some("it held as far as the case ran".to_owned())),
            Ok(view) => match check
                .and_then(|check| check.doubt(&self.state))
                .or(self.gap.clone().filter(|_| view == View::Always))
            {
                Some(doubt) => (Status::Unknown, Some(doubt)),
                None => match check.and_then(|check| check.unchecked(&self.state)) {
                    Some(why) => (Status::NotChecked, Some(why)),
                    None if view == View::Sampled => (Status::Sampled, None),
                    None => (Status::Held, None),
                },
            },
        };
        Some(CheckResult { check: name.to_owned(), status, why })
    }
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
        let gap = || Event::Gap { kind: "Pod".into() };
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
        let gap = Event::Gap { kind: "pods".into() };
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
            assert!(story.judge().lacking().is_empty());
            let lacking = story.add(Event::Refused { how: String::new() }).judge().lacking();
            assert_eq!(lacking, ["group db has pods not ready: db-0"]);
        }
        let mut story = Story::settled(1, "ready: resource.status.up");
        story.edit("demo", serde_json::json!({"status": {"up": false}})).step(Action::WaitForRemovedPods, &[]);
        assert!(story.judge().lacking().is_empty());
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
