use std::num::NonZeroU32;

use clap::Args;
use clap::builder::BoolishValueParser;

use crate::explore::{SearchOptions, SearchState, search};
use crate::input::{Duration, Error};
use crate::runner::{ReportFolder, Settings};

#[derive(Args)]
#[command(mut_args(super::hide(&["evidence", "keep"])))]
pub struct Arguments {
    /// The same seed gives the same first sequences [default: random]
    #[arg(long, env = "SHAKEDOWN_SEED", value_name = "N")]
    seed: Option<u32>,
    /// Starts no new sequence after this time; running sequences and shrinking still finish
    #[arg(long, env = "SHAKEDOWN_BUDGET", value_name = "DURATION", default_value = "5m")]
    budget: Duration,
    /// Continues the search in the report folder, with its seed and its findings
    #[arg(long, env = "SHAKEDOWN_RESUME", value_parser = BoolishValueParser::new())]
    resume: bool,
    /// How many times to run each finding again, to measure how often it fails
    #[arg(long, env = "SHAKEDOWN_REPEAT", value_name = "N", default_value = "10")]
    repeat: NonZeroU32,
    /// Stops at the first finding that fails reliably
    #[arg(long, env = "SHAKEDOWN_FAIL_FAST", value_parser = BoolishValueParser::new())]
    fail_fast: bool,
    /// For the benchmark: leaves every choice to chance
    #[arg(long, hide = true)]
    unguided: bool,
    #[command(flatten)]
    settings: Settings,
}

pub async fn main(arguments: Arguments) -> Result<u8, Error> {
    let Arguments { seed, budget, resume, repeat, fail_fast, unguided, settings } = arguments;
    let report_folder = if resume { ReportFolder::Resumed } else { ReportFolder::Anew };
    let settings = Settings { report_folder, keep: false, ..settings };
    let mut state = match resume {
        true => SearchState::read(&settings.report_dir)?,
        false => SearchState::new(seed.unwrap_or_else(|| fastrand::u32(..)).into()),
    };
    let (profile, _folder) = settings
        .profile_args
        .load()
        .map_err(|error| crate::report::SecretFilter::error(&settings.profile_args, &error))?;
    state.bind_profile(&profile, &settings.report_dir)?;
    let options = SearchOptions { budget: budget.0, runs: repeat.get(), fail_fast, guided: !unguided };
    super::run::with_run(&settings, &[], async |run| search(run, state, &options).await).await
}
