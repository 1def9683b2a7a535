use std::cmp::Reverse;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::Path;

use clap::Args;
use clap::builder::BoolishValueParser;
use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::UNUSABLE;
use crate::case::{self, Case};
use crate::checks::Verdict;
use crate::input::Error;
use crate::report::Shard;
use crate::report::bundle::Bundle;
use crate::run::{Run, interruptions};
use crate::runner::{Settings, Stop};

/// Which cases.
#[derive(Args)]
pub struct CaseArgs {
    /// Built-in cases by name, case files, or folders of them [default: the catalogue]
    #[arg(value_name = "CASE|FILE|DIR")]
    cases: Vec<String>,
    /// Only cases with this tag; may be repeated
    #[arg(long, env = "SHAKEDOWN_TAG", value_delimiter = ',')]
    tag: Vec<String>,
    /// Splits the cases into N parts and takes part I, such as 1/3
    #[arg(long, env = "SHAKEDOWN_SHARD", value_name = "I/N", value_parser = shard)]
    shard: Option<(usize, usize)>,
}

impl CaseArgs {
    /// Each case with its position among the cases of all shards.
    pub fn cases(&self) -> Result<Vec<(usize, Case)>, Error> {
        let (part, parts) = self.shard.unwrap_or((1, 1));
        Ok(case::select(&self.cases, &self.tag)?.into_iter().enumerate().skip(part - 1).step_by(parts).collect())
    }

    fn selection(&self, repeats: u32) -> Result<Option<Shard>, Error> {
        let Some((part, parts)) = self.shard else { return Ok(None) };
        let cases = case::select(&self.cases, &self.tag)?.iter().map(|case| case.name().to_owned()).collect();
        Ok(Some(Shard { part, parts, cases, repeats }))
    }
}

pub fn shard(text: &str) -> Result<(usize, usize), &'static str> {
    let number = |text: &str| text.parse::<NonZeroUsize>().ok().map(usize::from);
    let shard = text.split_once('/').and_then(|(part, parts)| number(part).zip(number(parts)));
    shard.filter(|(part, parts)| part <= parts).ok_or("write it like 2/3, counting from 1")
}

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    case_args: CaseArgs,
    #[command(flatten)]
    settings: Settings,
    /// Runs each case this many times
    #[arg(long, env = "SHAKEDOWN_REPEAT", value_name = "N", default_value = "1")]
    repeat: NonZeroU32,
    /// Stops at the first case that fails or is inconclusive
    #[arg(long, env = "SHAKEDOWN_FAIL_FAST", value_parser = BoolishValueParser::new())]
    fail_fast: bool,
}

pub async fn main(arguments: Arguments) -> Result<u8, Error> {
    let Arguments { case_args, mut settings, repeat, fail_fast } = arguments;
    for file in case_args.cases.iter().map(Path::new).filter(|file| Bundle::holds(file)) {
        super::replay::check_unnamed_profile(&settings.profile_args, file)?;
        protect_input(file, &mut settings, "run");
    }
    let options = RunOptions { repeats: repeat.get(), fail_fast, selection: case_args.selection(repeat.get())? };
    execute(&settings, &case_args.cases()?, options).await
}

/// A run clears its folder of earlier reports. If `input` is one of them, the run takes the folder `inner` in there.
pub fn protect_input(input: &Path, settings: &mut Settings, inner: &str) {
    let lies_in = |folder: &Path| Some(input.canonicalize().ok()?.starts_with(folder.canonicalize().ok()?));
    while lies_in(&settings.report_dir) == Some(true) {
        settings.report_dir.push(inner);
    }
}

pub struct RunOptions {
    repeats: u32,
    fail_fast: bool,
    selection: Option<Shard>,
}

impl RunOptions {
    pub const ONCE: Self = Self { repeats: 1, fail_fast: false, selection: None };
}

/// Runs the cases, prints what becomes of each, and returns the exit code.
pub async fn execute(settings: &Settings, cases: &[(usize, Case)], options: RunOptions) -> Result<u8, Error> {
    let RunOptions { repeats, fail_fast, selection } = options;
    let all: Vec<Case> = cases.iter().map(|(_, case)| case.clone()).collect();
    with_run(settings, &all, async |run| {
        run.expect_only(cases, repeats);
        selection.into_iter().for_each(|selection| run.reports().select(selection));
        let one = async |repeat: u32, (order, case): &(usize, Case)| {
            let summary = run.case(case, *order, repeat, &run.terminal.doing(case.name().to_owned())).await;
            if fail_fast && summary.judgement.verdict > Verdict::Pass {
                run.runner.stop(Stop::FailFast);
            }
            run.terminal.case(&summary, &settings.report_dir);
        };
        // A long case that started last would run on alone.
        let mut queue = Vec::from_iter(cases);
        if run.runner.jobs > 1 && !fail_fast {
            queue.sort_by_cached_key(|(_, case)| Reverse(run.runner.length(case)));
        }
        let runs = (1..=repeats).flat_map(|repeat| queue.iter().map(move |case| one(repeat, case)));
        runs.collect::<FuturesUnordered<_>>().count().await;
    })
    .await
}

/// Prepares a run of these cases, lets `work` fill its reports, ends it even if interrupted, and returns the exit code.
pub async fn with_run(settings: &Settings, cases: &[Case], work: impl AsyncFnOnce(&Run)) -> Result<u8, Error> {
    let mut interruption = interruptions().map_err(Error::new)?;
    let run = &tokio::select! {
        run = Run::prepare(settings, cases) => run?,
        () = interruption() => return Ok(UNUSABLE),
    };
    run.terminal.note(&run.heading);
    let work = async {
        work(run).await;
        run.finish().await
    };
    let interrupted = async {
        interruption().await;
        run.terminal.warn("interrupted: writing the reports and cleaning up; interrupt again to exit at once");
        run.runner.stop(Stop::Interrupted);
        interruption().await;
    };
    let whole = tokio::select! {
        whole = work => whole,
        () = interrupted => false,
    };
    let reports = run.reports();
    run.terminal.conclusion(reports.summary(), reports.folder());
    Ok(match reports.summary().exit_code() {
        0 if !whole => UNUSABLE,
        code => code,
    })
}
