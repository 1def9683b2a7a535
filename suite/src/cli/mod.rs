//! The `shakedown` command: one file for each subcommand.

mod carried;
mod doctor;
mod explore;
mod fields;
mod init;
mod lint;
mod list;
mod merge;
mod replay;
mod run;
mod schema;
mod shrink;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use tracing_subscriber::EnvFilter;

use crate::input::Error;

/// Bad usage or input, or a run that tells nothing about the operator.
const UNUSABLE: u8 = 2;

/// Tests whether a stateful Kubernetes operator survives scaling, rollouts, deletions and faults.
#[derive(Parser)]
#[command(
    name = "shakedown",
    version,
    after_help = "Exit codes: 0 pass, 1 the operator failed a check, 2 inconclusive or bad input."
)]
enum Command {
    /// Runs cases against an operator
    Run(run::Arguments),
    /// Sets, changes and removes each field of the spec, and judges whether that takes effect
    Fields(fields::Arguments),
    /// Searches for failures in generated sequences of steps, and shrinks each to a small case
    Explore(explore::Arguments),
    /// Reduces a failing case to the steps that its failure needs
    Shrink(shrink::Arguments),
    /// Checks the history in a failure's bundle again, or with --live runs its steps again
    Replay(replay::Arguments),
    /// Merges the reports of several --shard runs
    Merge(merge::Arguments),
    /// Lists the cases
    List(list::Arguments),
    /// Drafts a profile from a CRD, a sample resource and a trial run of the operator
    Init(Box<init::Arguments>),
    /// Checks this machine, and tests each part of a profile against the running operator
    Doctor(doctor::Arguments),
    /// Checks a profile and cases, with no cluster
    Lint(lint::Arguments),
    /// Prints the JSON Schema of profiles and cases, for editors
    Schema(schema::Arguments),
    /// Prints a shell completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// The whole command. It is no part of the library's interface.
pub fn main() -> ExitCode {
    let command = Command::parse();
    let filter = EnvFilter::try_from_env("SHAKEDOWN_LOG").unwrap_or_else(|_| "off".into());
    tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).init();
    let code = tokio::runtime::Runtime::new().map_err(Error::new).and_then(|runtime| {
        let code = runtime.block_on(dispatch(command));
        // An interrupted download may still hold a thread.
        runtime.shutdown_timeout(std::time::Duration::from_secs(1));
        code
    });
    ExitCode::from(code.unwrap_or_else(|error| {
        writeln!(std::io::stderr(), "error: {error}").ok();
        UNUSABLE
    }))
}

async fn dispatch(command: Command) -> Result<u8, Error> {
    // A shell asks for its completions whenever it starts.
    if !matches!(command, Command::Completions { .. }) {
        crate::runner::check_variables()?;
    }
    match command {
        Command::Run(arguments) => run::main(arguments).await,
        Command::Fields(arguments) => fields::main(arguments).await,
        Command::Explore(arguments) => explore::main(arguments).await,
        Command::Shrink(arguments) => shrink::main(arguments).await,
        Command::Replay(arguments) => replay::main(arguments).await,
        Command::Merge(arguments) => merge::main(&arguments),
        Command::List(arguments) => list::main(&arguments),
        Command::Init(arguments) => init::main(*arguments).await,
        Command::Doctor(arguments) => doctor::main(arguments).await,
        Command::Lint(arguments) => lint::main(arguments).await,
        Command::Schema(arguments) => schema::main(&arguments),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "shakedown", &mut script);
            print(String::from_utf8_lossy(&script).trim_end())
        }
    }
}

/// Every command takes all the settings of `run`, so that one set of variables serves them. This hides the `unused`.
fn hide(unused: &[&str]) -> impl Fn(clap::Arg) -> clap::Arg {
    |argument| if unused.contains(&argument.get_id().as_str()) { argument.hide(true) } else { argument }
}

/// Prints a command's whole result. A reader that has left, such as `head`, is no error.
fn print(text: &str) -> Result<u8, Error> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Error::new(format!("cannot print: {error}")))
        }
        _ => Ok(0),
    }
}
