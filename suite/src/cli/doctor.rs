use std::path::PathBuf;

use clap::Args;

use super::UNUSABLE;
use crate::cluster::Request;
use crate::doctor::{self, Outcome, Part, machine};
use crate::input::Error;
use crate::report::{SecretFilter, Terminal};
use crate::run::interruptions;
use crate::runner::{Leftover, Runner, Settings, Stop};

#[derive(Args)]
#[command(mut_args(super::hide(&["report_dir", "evidence", "jobs"])))]
#[command(mut_arg("profile", |arg| arg.help("The same as PROFILE")))]
pub struct Arguments {
    /// The profile to test [default: shakedown.yaml; with none, only the machine is checked]
    #[arg(value_name = "PROFILE")]
    file: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
}

pub async fn main(Arguments { file, mut settings }: Arguments) -> Result<u8, Error> {
    settings.profile_args.profile = file.or(settings.profile_args.profile);
    let Settings { cluster, context, kubernetes_version, kind_image, .. } = settings.clone();
    Request { kind: cluster, context, kubernetes_version, kind_image, ..Request::default() }
        .check()
        .map_err(Error::new)?;
    let (terminal, mut interruption) = (Terminal::default(), interruptions().map_err(Error::new)?);
    let mut wrong = 0;
    let mut show = |part: Part| {
        wrong += usize::from(part.outcome == Outcome::Wrong);
        terminal.note(&part.to_string());
    };

    // The profile comes first, since it decides what the machine must have.
    let look = async {
        let runner = match settings.profile_args.file() {
            Some(_) => Some(Runner::prepare(&settings, &terminal.progress).await),
            None => None,
        };
        let isolated = runner.iter().flatten().any(|it| it.profile.node.isolated || it.operator.needs_isolation);
        (runner, machine::parts(&settings, isolated, &terminal.progress).await)
    };
    let (runner, machine) = tokio::select! {
        looked = look => looked,
        () = interruption() => return Ok(UNUSABLE),
    };
    if let Some(Ok(runner)) = &runner {
        terminal.note(&format!("Checking {}", settings.profile_args.describe(&runner.profile)));
    }
    let fit = machine.iter().all(|part| part.outcome != Outcome::Wrong);
    machine.into_iter().for_each(&mut show);
    match runner {
        None => show(Part::noted(
            "profile",
            "none was named, and there is no shakedown.yaml, so only the machine was checked",
        )),
        Some(Err(error)) => show(Part::wrong("profile", SecretFilter::error(&settings.profile_args, &error))),
        Some(Ok(_)) if !fit => show(Part::noted("profile", "it is valid, but cannot be tried on this machine")),
        Some(Ok(mut runner)) => {
            show(Part::proved("profile", format!("{} is valid", runner.profile.document.source.name)));
            doctor::shorten_waits(&mut runner);
            let interrupted = async {
                interruption().await;
                runner.stop(Stop::Interrupted);
                interruption().await;
            };
            let work = async {
                let secret_filter = SecretFilter::new(&settings, &runner);
                let proved = doctor::prove(&runner, &secret_filter, &terminal.doing("doctor".into()), &mut show).await;
                for remark in runner.finish().await {
                    show(match remark {
                        Leftover::Kept(how) => Part::noted("kept", how),
                        Leftover::NotRemoved(error) => Part::wrong("clean-up", error.to_string()),
                    });
                }
                proved
            };
            tokio::select! {
                proved = work => proved?,
                () = interrupted => return Ok(UNUSABLE),
            }
        }
    }
    terminal.print(&match wrong {
        0 => "\nNothing is wrong.".to_owned(),
        1 => "\n1 part is wrong.".to_owned(),
        many => format!("\n{many} parts are wrong."),
    });
    Ok(if wrong == 0 { 0 } else { UNUSABLE })
}
