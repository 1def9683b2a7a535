//! A command on this machine.

use std::path::Path;
use std::process::Stdio;

use super::{Error, Prober, collect, excerpt};
use crate::process::{self, Child};

/// Runs `command` in `folder`, where it can reach the case's cluster, and returns what it printed.
pub async fn run(prober: &Prober<'_>, command: &[String], folder: &Path) -> Result<String, Error> {
    let (name, arguments) = command.split_first().ok_or_else(|| Error::no_answer("there is no command"))?;
    let program = process::find(name, folder).map_err(Error::no_answer)?;
    let mut command = prober.cluster.command(&program);
    command.args(arguments).current_dir(folder).env("KUBECONFIG", prober.kubeconfig);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = Child::spawn(command).map_err(Error::no_answer)?;
    let (out, err) = (collect(child.process.stdout.take()), collect(child.process.stderr.take()));
    let (out, err, status) = tokio::try_join!(out, err, async { child.wait().await.map_err(Error::no_answer) })?;
    if status.success() {
        return Ok(out);
    }
    let why = format!("`{name}` {}: {}", process::describe(status), excerpt(&format!("{err}\n{out}")));
    Err(Error::exited(status.code(), why))
}
