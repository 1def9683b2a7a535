//! Running programs.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use nix::sys::signal::Signal;
use nix::unistd::Pid;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use super::Error;
#[cfg(not(target_os = "linux"))]
use super::group::Group as Tree;
#[cfg(target_os = "linux")]
use super::reaper::Reaper as Tree;

/// How many lines of a failed command's output its error shows.
const SHOWN_LINES: usize = 30;

/// A process in a group of its own. It and all its descendants are killed on drop, and when we are killed.
///
/// # Caveats
///
/// On macOS a descendant that leaves the group, as a daemon does with `setsid`, is out of reach.
#[derive(Debug)]
pub struct Child {
    /// For `stdin`, `stdout` and `stderr`.
    pub process: tokio::process::Child,
    tree: Tree,
}

impl Child {
    /// The group is in the background, so give `command` a standard input other than the terminal.
    pub fn spawn(mut command: Command) -> Result<Self, Error> {
        let spawned = Tree::adopt(&mut command).map(|tree| (command.spawn(), tree));
        // The command holds the other end of the tree's socket, which must close before a failed tree is dropped.
        let line = pasteable(command.as_std());
        drop(command);
        let child = spawned.and_then(|(process, tree)| Ok(Self { process: process?, tree }));
        child.map_err(|cause| Error::Spawn { command: line, cause })
    }

    /// Waits for the process to end, then kills what it left behind, which would hold its pipes open. Cancel-safe.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.process.wait().await?;
        self.tree.kill();
        Ok(status)
    }

    /// Signals the process alone. Does nothing once it has been reaped, since its id may then be reused.
    pub fn signal(&self, signal: Signal) {
        if let Some(id) = self.process.id() {
            self.tree.signal(Pid::from_raw(id.cast_signed()), signal);
        }
    }

    /// Sends SIGTERM, and after `grace` kills it and its descendants.
    pub async fn terminate(&mut self, grace: Duration) -> io::Result<ExitStatus> {
        self.signal(Signal::SIGTERM);
        if let Ok(status) = tokio::time::timeout(grace, self.wait()).await {
            return status;
        }
        self.signal(Signal::SIGKILL);
        self.wait().await
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // A group's own drop would miss a process that has left it.
        self.signal(Signal::SIGKILL);
    }
}

/// Runs `command` to its end and returns its standard output.
///
/// # Errors
///
/// If it cannot start or does not succeed. The error holds the command, ready to paste, and the end of its output.
pub async fn output(mut command: Command, stdin: Option<&[u8]>) -> Result<String, Error> {
    let line = pasteable(command.as_std());
    command.stdin(if stdin.is_some() { Stdio::piped() } else { Stdio::null() });
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = Child::spawn(command)?;
    let (input, out, err) = (child.process.stdin.take(), child.process.stdout.take(), child.process.stderr.take());
    let feed = async {
        if let (Some(mut pipe), Some(bytes)) = (input, stdin) {
            // A program may exit without reading; its status tells the rest.
            let _ = pipe.write_all(bytes).await;
        }
    };
    let (status, out, err, ()) = tokio::join!(child.wait(), read(out), read(err), feed);
    match status {
        Ok(status) if status.success() => Ok(out),
        Ok(status) => Err(Error::Failed { command: line, status, output: end_of(&format!("{out}\n{err}")) }),
        Err(cause) => Err(Error::Spawn { command: line, cause }),
    }
}

async fn read(pipe: Option<impl AsyncRead + Unpin>) -> String {
    let mut bytes = Vec::new();
    if let Some(mut pipe) = pipe {
        let _ = pipe.read_to_end(&mut bytes).await;
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// All that comes through `pipe`. More than `most` bytes are an error.
pub async fn read_at_most(pipe: Option<impl AsyncRead + Unpin>, most: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(most + 1).read_to_end(&mut bytes).await?;
    }
    if bytes.len() as u64 > most {
        return Err(io::Error::other(format!("it printed more than {} MB", most >> 20)));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn end_of(output: &str) -> String {
    let lines: Vec<_> = output.lines().filter(|line| !line.trim().is_empty()).collect();
    lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n")
}

/// The program and its arguments, quoted for a shell. The environment is left out, since it may hold secrets.
pub fn pasteable(command: &std::process::Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args()).map(|word| {
        let word = word.to_string_lossy();
        shlex::try_quote(&word).map_or_else(|_| format!("{word:?}"), String::from)
    });
    words.collect::<Vec<_>>().join(" ")
}

/// "exited with status 1", or "was killed by SIGSEGV".
pub fn describe(status: ExitStatus) -> String {
    match (status.code(), status.signal().and_then(|signal| Signal::try_from(signal).ok())) {
        (Some(code), _) => format!("exited with status {code}"),
        (None, Some(signal)) => format!("was killed by {signal}"),
        (None, None) => format!("ended with {status}"),
    }
}
