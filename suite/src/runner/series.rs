//! Cases that take several runs: those with variants, and sweeps. The run that tells most stands for the case.

use std::collections::VecDeque;
use std::fmt;
use std::time::Instant;

use futures::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::{Record, Runner, Say};
use crate::case::Case;
use crate::checks::{Judgement, Verdict};
use crate::sweep::{Point, Sweep};

/// What a sweep tried.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct SweepSummary {
    /// How many the clean run gave, with equivalent ones dropped.
    pub points: usize,
    /// Those whose fault fired.
    pub tried: usize,
    /// Those whose request did not come again.
    pub unsent: usize,
    /// Besides the clean one.
    pub runs: usize,
    /// The point that broke a check, or the points that did so only together.
    pub broke: Vec<String>,
}

impl fmt::Display for SweepSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "tried {} of {} points in {} runs", self.tried, self.points, self.runs)?;
        if self.unsent > 0 {
            write!(f, " (the request of {} did not come again)", self.unsent)?;
        }
        if self.broke.is_empty() { Ok(()) } else { write!(f, "; it broke at: {}", self.broke.join("; and ")) }
    }
}

impl SweepSummary {
    /// What a pass does not cover, if any point was not tried.
    fn gaps(&self) -> Option<String> {
        let untried = self.points.checked_sub(self.tried).filter(|untried| *untried > 0)?;
        let causes = [
            (untried.saturating_sub(self.unsent), "--sweep-runs left out"),
            (self.unsent, "the operator did not repeat the request of"),
        ];
        let causes = causes.iter().filter(|(count, _)| *count > 0).map(|(count, cause)| format!("{cause} {count}"));
        Some(format!(
            "{untried} of {} points were not tried: {}",
            self.points,
            causes.collect::<Vec<_>>().join(", and ")
        ))
    }
}

/// How much a run tells. A known failure, a refusal or any other skip must not hide behind a pass.
fn weight(record: &Record) -> u8 {
    match record.judgement.verdict {
        Verdict::Pass => 0,
        Verdict::Skipped => 1,
        Verdict::Inconclusive => 2,
        Verdict::Fail => 3,
    }
}

/// Adds to what is said beside the verdict.
fn remark(judgement: &mut Judgement, more: Option<String>) {
    judgement.reason = judgement.reason.take().into_iter().chain(more).reduce(|one, other| format!("{one}; {other}"));
}

/// Adds the help that any run of the case got. Of those that differ only in a number, the first stands for all.
fn add_help(own: &mut Vec<String>, of_all_runs: Vec<String>) {
    const ELSEWHERE: &str = " in another run";
    let gist = |help: &str| help.trim_end_matches(ELSEWHERE).replace(|c: char| c.is_ascii_digit(), "");
    for help in of_all_runs {
        if own.iter().all(|known| gist(known) != gist(&help)) {
            own.push(format!("{}{ELSEWHERE}", help.trim_end_matches(ELSEWHERE)));
        }
    }
}

/// A sweep under way.
struct Progress {
    runs: VecDeque<Vec<Point>>,
    swept: SweepSummary,
    /// That of every run.
    help: Vec<String>,
    /// The run that tells most so far, and its points that fired.
    worst: (Record, Vec<Point>),
}

impl Runner {
    /// The caller holds a slot.
    pub(super) async fn run_variants(&self, case: &Case, say: Say<'_>) -> Record {
        let (mut worst, mut seconds, mut help) = (None::<Record>, 0.0, Vec::new());
        let mut variants = case.variants();
        variants.retain(|variant| !self.check(variant).is_ok_and(|skip| skip.is_some()));
        for variant in if variants.is_empty() { std::slice::from_ref(case) } else { &variants } {
            let record = match Sweep::of(variant) {
                Some(sweep) => self.sweep(variant, &sweep, say).await,
                None => self.run_once(variant, say).await,
            };
            seconds += record.seconds;
            help.extend_from_slice(&record.judgement.help);
            worst = worst.filter(|worst| weight(worst) >= weight(&record)).or(Some(record));
            if worst.as_ref().is_some_and(|worst| worst.judgement.verdict == Verdict::Fail) {
                break;
            }
        }
        let mut record = Record { seconds, ..worst.expect("there is at least one run") };
        if record.judgement.violations.is_empty() {
            add_help(&mut record.judgement.help, help);
        }
        if record.judgement.verdict == Verdict::Pass && variants.len() < case.spec.variants.len() {
            let ran =
                format!("the profile can promise {} of its {} variants", variants.len(), case.spec.variants.len());
            remark(&mut record.judgement, Some(ran));
        }
        record
    }

    async fn sweep(&self, case: &Case, sweep: &Sweep<'_>, say: Say<'_>) -> Record {
        let mut clean = self.run_once(case, &|doing| say(format!("clean run: {doing}"))).await;
        let (began, before) = (Instant::now(), clean.seconds);
        let Some(history) = clean.history.clone().filter(|_| clean.judgement.verdict == Verdict::Pass) else {
            return clean;
        };
        let points = sweep.points(&history);
        let runs = sweep.pack(&points).into_iter().take(self.sweep_runs).collect();
        clean.pod_logs.clear();
        let swept = SweepSummary { points: points.len(), ..SweepSummary::default() };
        let progress = Mutex::new(Progress { runs, swept, help: clean.judgement.help.clone(), worst: (clean, vec![]) });

        // We have one slot, and take more as they come free, for as long as runs are left.
        let none_left = CancellationToken::new();
        let more = (1..self.admission.most.min(points.len())).map(|_| async {
            while let Some(_slot) = self.slot(&none_left).await {
                self.try_points(sweep, &progress, &none_left, say).await;
            }
        });
        let own = async {
            while !none_left.is_cancelled() {
                self.try_points(sweep, &progress, &none_left, say).await;
            }
        };
        tokio::join!(own, join_all(more));

        let Progress { mut swept, help, worst: (mut record, mut fired), .. } = progress.into_inner();
        if !record.judgement.violations.is_empty() {
            // The last to fire is the likeliest cause. The reproducer is the first run in which one is enough.
            for point in fired.clone().into_iter().rev() {
                say(format!("trying alone: {}", point.fault));
                let alone = [Point { fault: crate::case::OnRequest { if_sent: false, ..point.fault }, ..point }];
                let again = self.run_once(&sweep.case(&alone), &|_| {}).await;
                swept.runs += 1;
                if again.judgement.verdict == record.judgement.verdict && !again.judgement.violations.is_empty() {
                    (record, fired) = (again, alone.into());
                    break;
                }
            }
            swept.broke = fired.iter().map(|point| sweep.describe(point, &history)).collect();
        } else if record.judgement.verdict == Verdict::Pass && swept.tried <= swept.unsent {
            let why = format!("too few faults fired: the operator's requests differ from run to run; {swept}");
            record.judgement = Judgement { verdict: Verdict::Inconclusive, reason: Some(why), ..record.judgement };
        } else if record.judgement.verdict == Verdict::Pass {
            remark(&mut record.judgement, swept.gaps());
            add_help(&mut record.judgement.help, help);
        }
        Record { sweep: Some(swept), seconds: before + began.elapsed().as_secs_f64(), ..record }
    }

    /// Takes the next run, if there is one and none has failed.
    async fn try_points(
        &self,
        sweep: &Sweep<'_>,
        progress: &Mutex<Progress>,
        none_left: &CancellationToken,
        say: Say<'_>,
    ) {
        let Some(points) = progress.lock().runs.pop_front() else { return none_left.cancel() };
        let record = self.run_once(&sweep.case(&points), &|_| {}).await;
        let fired = record.history.as_ref().map(|history| sweep.fired(&points, history)).unwrap_or_default();
        let Progress { runs, swept, help, worst } = &mut *progress.lock();
        help.extend_from_slice(&record.judgement.help);
        (swept.runs, swept.tried) = (swept.runs + 1, swept.tried + fired.len());
        swept.unsent += if record.judgement.verdict == Verdict::Pass { points.len() - fired.len() } else { 0 };
        say(swept.to_string());
        if record.judgement.verdict == Verdict::Fail {
            runs.clear();
        }
        if weight(&record) > weight(&worst.0) {
            *worst = (record, fired);
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[test]
    fn help_in_any_run_is_told_once() {
        let mut help = vec!["nudged it 2 times".to_owned()];
        let others = ["nudged it 12 times", "deleted pod a-1 in another run", "deleted pod a-2"];
        add_help(&mut help, others.map(str::to_owned).into());
        assert_eq!(help, ["nudged it 2 times", "deleted pod a-1 in another run"]);
    }

    #[rstest]
    #[case(9, 0, None)]
    #[case(4, 0, Some("5 of 9 points were not tried: --sweep-runs left out 5"))]
    #[case(8, 1, Some("1 of 9 points were not tried: the operator did not repeat the request of 1"))]
    #[case(
        4,
        2,
        Some(
            "5 of 9 points were not tried: --sweep-runs left out 3, and the operator did not repeat the request of 2"
        )
    )]
    fn a_pass_names_the_points_that_it_does_not_cover(
        #[case] tried: usize,
        #[case] unsent: usize,
        #[case] gaps: Option<&str>,
    ) {
        assert_eq!(SweepSummary { points: 9, tried, unsent, ..SweepSummary::default() }.gaps().as_deref(), gaps);
    }
}
