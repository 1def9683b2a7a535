//! `shakedown lint`: all that `run` checks before it starts a cluster.

use std::path::Path;

use clap::Args;
use indicatif::{MultiProgress, ProgressDrawTarget};

use super::print;
use crate::case;
use crate::input::{Document, Error, Source};
use crate::report::{SecretFilter, sanitize_line};
use crate::runner::{Runner, Settings};

#[derive(Args)]
#[command(mut_args(super::hide(&["report_dir", "evidence", "jobs", "keep"])))]
pub struct Arguments {
    /// A profile, and cases to check against it [default: the profile of `run`, and the catalogue]
    #[arg(value_name = "PROFILE|CASE|FILE|DIR")]
    files: Vec<String>,
    #[command(flatten)]
    settings: Settings,
}

pub async fn main(Arguments { files, mut settings }: Arguments) -> Result<u8, Error> {
    // Only a profile has groups, so one with a misspelt `kind` is not told to become a case.
    let is_profile = |file: &String| {
        let document = Source::read(Path::new(file)).and_then(Document::parse);
        document.is_ok_and(|it| {
            it.value["kind"] == "Profile" || it.value.get("groups").is_some() && it.value["kind"] != "Case"
        })
    };
    let (mut profiles, cases): (Vec<_>, Vec<_>) = files.into_iter().partition(is_profile);
    if profiles.len() > 1 {
        return Err(Error::new(format!("{} are all profiles", profiles.join(", "))).cure("check one at a time"));
    }
    settings.profile_args.profile = profiles.pop().map(Into::into).or(settings.profile_args.profile);
    let cases = case::select(&cases, &[])?;
    let redacted = |error: Error| SecretFilter::error(&settings.profile_args, &error);
    let progress = MultiProgress::with_draw_target(ProgressDrawTarget::hidden());
    let runner = Runner::prepare(&settings, &progress).await.map_err(redacted)?;
    let (source, spec) = (&runner.profile.document.source, &runner.profile.spec);
    let mut lines = vec![sanitize_line(&format!("ok    {}: the operator {}", source.name, spec.name))];
    for case in &cases {
        lines.push(match runner.check(case).map_err(redacted)? {
            None => format!("ok    {}", case.name()),
            Some(why) => format!("skip  {}: {why}", case.name()),
        });
    }
    print(&lines.join("\n"))
}
