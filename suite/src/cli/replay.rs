use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use clap::Args;

use crate::case::{Case, catalogue};
use crate::checks::{Judgement, Verdict, judge};
use crate::input::Error;
use crate::process::Scratch;
use crate::report::bundle::{Bundle, PROFILE};
use crate::report::{CaseSummary, Summary, Terminal, describe_case, sanitize, sanitize_line};
use crate::runner::{ProfileArgs, Settings};

#[derive(Args)]
pub struct Arguments {
    /// A case's folder, or the bundle.tar.gz in it
    bundle: PathBuf,
    /// Runs the steps again on a cluster, instead of checking the recorded history
    #[arg(long)]
    live: bool,
    /// With --live: runs the bundle's commands, patches and images without asking
    #[arg(long, requires = "live")]
    yes: bool,
    #[command(flatten, next_help_heading = "With --live")]
    settings: Settings,
}

pub async fn main(Arguments { bundle: path, live, yes, mut settings }: Arguments) -> Result<u8, Error> {
    let bundle = Bundle::read(&path)?;
    if !live {
        return recorded(bundle);
    }
    let (case, _profile) = trusted_case(&path, bundle, yes, &mut settings)?;
    super::run::protect_input(&path, &mut settings, "replay");
    super::run::execute(&settings, &[(0, case)], super::run::RunOptions::ONCE).await.map_err(sanitized)
}

fn recorded(Bundle { manifest, history, .. }: Bundle) -> Result<u8, Error> {
    let (before, version) = (&manifest.case.judgement, &manifest.shakedown);
    let judgement = match &history {
        Some(history) => judge(history),
        None => Judgement::unjudged(
            Verdict::Inconclusive,
            format!("there is no history to judge: {}", before.reason.as_deref().unwrap_or("the case took no step")),
        ),
    };
    let remark = match outcome(before) {
        before if before == outcome(&judgement) => format!("This is the verdict that Shakedown {version} recorded"),
        before => format!("This differs from the verdict `{before}`, which Shakedown {version} recorded"),
    };
    let case = CaseSummary { judgement, seconds: 0.0, reproducer: None, ..manifest.case };
    let summary =
        Summary { operator: manifest.operator, cluster: manifest.cluster, cases: vec![case], ..Summary::new("") };
    let remark = sanitize_line(&format!("{remark} for {}.", summary.subject()));
    super::print(&format!("{}\n\n{remark}", describe_case(&summary.cases[0], None)))?;
    Ok(summary.exit_code())
}

/// Such as `fail on volumes`.
fn outcome(judgement: &Judgement) -> String {
    let check = judgement.violations.first().map(|first| format!(" on {}", first.check));
    format!("{}{}", judgement.verdict, check.unwrap_or_default())
}

/// The bundle's case, once the user has agreed to the programs that it would run. Unless they have a profile of their
/// own, `settings` gets the bundle's values, or its profile, whose folder is then returned too.
pub fn trusted_case(
    path: &Path,
    mut bundle: Bundle,
    yes: bool,
    settings: &mut Settings,
) -> Result<(Case, Option<Scratch>), Error> {
    let lacking = || Error::new(format!("{} holds no case.yaml", path.display())).cure("get the whole bundle");
    let case = Case::parse(bundle.case.take().ok_or_else(lacking)?).map_err(sanitized)?;
    let (mut risks, mut folder) = (risky_steps(&case), None);
    settings.profile_args.prefers_reference = bundle.manifest.reference_values.is_some();
    check_unnamed_profile(&settings.profile_args, path)?;
    match bundle.manifest.reference_values.take() {
        _ if settings.profile_args.file().is_some() => {}
        Some(values) => {
            settings.profile_args.defaults =
                values.into_iter().map(|(key, value)| (key, crate::input::plain(&value))).collect();
            risks.extend(risky_values(&settings.profile_args)?);
        }
        None if bundle.profile.contains_key(PROFILE) => {
            let (unpacked, programs) = super::carried::unpack(&bundle, settings)?;
            folder = Some(unpacked);
            risks.splice(..0, programs.into_iter().chain([format!("the steps of the case {}", case.name())]));
        }
        None => {
            return Err(Error::new(format!(
                "{} was made with a profile of its own, and does not carry it",
                path.display()
            ))
            .cure(
                "pass your profile for this operator with --profile; the bundle's profile.yaml shows what was used",
            ));
        }
    }
    if !risks.is_empty() {
        confirm(&risks, settings.confined, yes)?;
    }
    Ok((case, folder))
}

/// Refuses a profile that the user has not named, if it lies where whoever sent `bundle` could have put it.
/// `bundle` is a case's folder, a file in it, or an archive.
pub fn check_unnamed_profile(profile_args: &ProfileArgs, bundle: &Path) -> Result<(), Error> {
    let unnamed = profile_args.file().filter(|_| profile_args.profile.is_none());
    unnamed.map_or(Ok(()), |profile| refuse_bundled_profile(profile, bundle))
}

fn refuse_bundled_profile(profile: &Path, bundle: &Path) -> Result<(), Error> {
    let real = |path: &Path| path.canonicalize().map_err(|cause| Error::new(format!("{}: {cause}", path.display())));
    let (working, bundle) = (real(&profile.with_file_name("."))?, real(bundle)?);
    // An archive may lie in any folder of the user's, and brings no files until it is unpacked.
    let folder = if Bundle::holds(&bundle) { bundle.parent().unwrap_or(&bundle) } else { &bundle };
    if working.starts_with(folder) || Bundle::holds(profile) {
        return Err(Error::new(format!("{} may have come with the bundle, so it is not run", profile.display()))
            .cure("pass your own profile for this operator with --profile"));
    }
    Ok(())
}

/// For an error that may quote the bundle.
pub fn sanitized(error: Error) -> Error {
    Error::new(sanitize(&error.to_string()))
}

fn risky_steps(case: &Case) -> Vec<String> {
    if catalogue().iter().any(|built_in| built_in.value == case.value) {
        return vec![];
    }
    let risky = case.spec.steps.iter().enumerate().filter(|(_, step)| step.can_run_any_program());
    risky.map(|(index, _)| format!("step {}: {}", index + 1, case.value["steps"][index])).collect()
}

/// The values that only the bundle asks for, and that the profile leaves open. They name images, which are programs,
/// or lift the confinement of pods.
fn risky_values(profile_args: &ProfileArgs) -> Result<Vec<String>, Error> {
    let (own, _folder) = ProfileArgs { defaults: vec![], ..profile_args.clone() }.load()?;
    let (theirs, _folder) = profile_args.load().map_err(sanitized)?;
    let (own_values, their_values) = (own.values(), theirs.values());
    let open = |key: &str| own.document.value["values"][key]["oneOf"].is_null();
    let values = their_values.as_object().into_iter().flatten();
    let foreign = values.filter(|(key, value)| open(key) && own_values[key.as_str()] != **value);
    Ok(foreign.map(|(key, value)| format!("--set {key}={value}")).collect())
}

fn confirm(risks: &[String], is_confined: bool, yes: bool) -> Result<(), Error> {
    let list: String = risks.iter().map(|risk| format!("\n    {}", sanitize_line(risk))).collect();
    let rights = match is_confined {
        true => "which can read your files, but cannot change them or reach the network",
        false => "with your rights",
    };
    let warning = format!("the bundle would run programs of its own choice, {rights}:{list}");
    if !yes && !std::io::stdin().is_terminal() {
        return Err(Error::new(warning).cure("read them, and pass --yes if you trust them"));
    }
    Terminal::default().warn(&warning);
    if yes {
        return Ok(());
    }
    write!(std::io::stderr(), "Run them? [y/N] ").ok();
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer).map_err(Error::new)?;
    let agreed = ["y", "yes"].contains(&answer.trim().to_lowercase().as_str());
    if agreed { Ok(()) } else { Err(Error::new("nothing was run")) }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("case", "case", true)]
    #[case("case", "case/bundle.tar.gz", true)]
    #[case("case/manifests", "case", true)]
    #[case("case/manifests", "case/bundle.tar.gz", true)]
    #[case::unpacked_here("case", "bundle.tar.gz", true)]
    #[case::in_the_reports(".", "case", false)]
    #[case::downloaded(".", "bundle.tar.gz", false)]
    fn a_profile_that_came_with_the_bundle_is_refused(
        #[case] working: &str,
        #[case] bundle: &str,
        #[case] refused: bool,
    ) {
        let root = tempfile::tempdir().unwrap();
        let (path, profile) = (|name: &str| root.path().join(name), format!("{working}/{}", ProfileArgs::USUAL_FILE));
        std::fs::create_dir_all(path("case/manifests")).unwrap();
        for file in ["case/bundle.json", "case/bundle.tar.gz", "bundle.tar.gz", &profile] {
            std::fs::write(path(file), "").unwrap();
        }
        let outcome = refuse_bundled_profile(&path(&profile), &path(bundle));
        assert_eq!(outcome.err().map(|error| error.to_string().contains("--profile")), refused.then_some(true));
    }

    #[test]
    fn only_the_user_unconfines_the_bundled_profile() {
        let (plain, on) = (
            ProfileArgs { prefers_reference: true, ..ProfileArgs::default() },
            vec![("unconfined".to_owned(), "true".to_owned())],
        );
        let by_user = ProfileArgs { set: on.clone(), ..plain.clone() };
        assert_eq!([&plain, &by_user].map(|it| it.load().unwrap().0.node.unconfined), [false, true]);
        assert_eq!(risky_values(&by_user).unwrap(), [""; 0]);
        assert_eq!(risky_values(&ProfileArgs { defaults: on, ..plain }).unwrap(), ["--set unconfined=true"]);
    }
}
