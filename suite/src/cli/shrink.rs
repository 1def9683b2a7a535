use std::num::NonZeroU32;
use std::path::Path;

use clap::Args;

use super::replay::{check_unnamed_profile, sanitized, trusted_case};
use super::run::{protect_input, with_run};
use crate::case::{self, Case};
use crate::checks::Verdict;
use crate::explore::Shrinker;
use crate::input::Error;
use crate::report::bundle::Bundle;
use crate::run::Run;
use crate::runner::{Record, Settings};

#[derive(Args)]
#[command(mut_args(super::hide(&["evidence", "keep"])))]
pub struct Arguments {
    /// A built-in case, a case file, a case's folder, or the bundle.tar.gz in it
    #[arg(value_name = "CASE|BUNDLE")]
    case: String,
    /// The most runs to wait for a first failure, and the runs that measure how often the result fails
    #[arg(long, env = "SHAKEDOWN_REPEAT", value_name = "N", default_value = "10")]
    repeat: NonZeroU32,
    /// Runs a bundle's commands, patches and images without asking
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    settings: Settings,
}

pub async fn main(Arguments { case, repeat, yes, settings }: Arguments) -> Result<u8, Error> {
    let (path, mut settings) = (Path::new(&case), Settings { keep: false, ..settings });
    let (case, _profile) = match path.is_dir() || path.extension().is_some_and(|end| end == "gz" || end == "tgz") {
        true => trusted_case(path, Bundle::read(path)?, yes, &mut settings)?,
        false => (case::select(std::slice::from_ref(&case), &[])?.remove(0), None),
    };
    if Bundle::holds(path) {
        check_unnamed_profile(&settings.profile_args, path)?;
    }
    protect_input(path, &mut settings, "shrink");
    let work = async |run: &Run| {
        run.expect_only(&[(0, case.clone())], 1);
        let summary = run.report(shrunk(run, &case, repeat.get()).await, 0, 1).await;
        run.terminal.case(&summary, &settings.report_dir);
    };
    with_run(&settings, std::slice::from_ref(&case), work).await.map_err(sanitized)
}

async fn shrunk(run: &Run, case: &Case, runs: u32) -> Record {
    let (runner, say) = (&run.runner, run.terminal.doing(case.name().to_owned()));
    let mut attempt = 0;
    loop {
        attempt += 1;
        say(format!("waiting for a first failure: run {attempt} of {runs}"));
        let mut record = runner.run(case, &|_| {}).await;
        if !record.judgement.violations.is_empty() {
            return Shrinker::shrink(runner, record, runs, &|case, _| case.clone(), &say).await;
        }
        if record.judgement.verdict != Verdict::Pass || attempt == runs {
            record.judgement.reason.get_or_insert(format!("it passed {runs} times, so there is nothing to shrink"));
            return record;
        }
    }
}
