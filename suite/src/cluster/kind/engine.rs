//! The container engine that runs kind's nodes.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::process::Command;

use crate::cluster::Error;
use crate::process::{self, output};

/// kind's own variable for choosing an engine.
pub const PROVIDER: &str = "KIND_EXPERIMENTAL_PROVIDER";

/// The client of an engine that answers.
#[derive(Clone, Debug)]
pub struct Engine {
    pub program: PathBuf,
    pub is_podman: bool,
}

impl Engine {
    /// The one that kind would take: Docker, unless there is only Podman or [`PROVIDER`] asks for that.
    pub async fn find() -> Result<Self, Error> {
        let asked = std::env::var(PROVIDER).unwrap_or_default();
        let names = ["docker", "podman"].into_iter().filter(|name| asked.is_empty() || asked == *name);
        let mut programs = names.filter_map(|name| process::find(name, Path::new("/")).ok());
        let program = programs.next().ok_or_else(|| match asked.as_str() {
            "" => Error::unusable(
                "Docker is not installed: neither `docker` nor `podman` is on PATH",
                "install Docker or Podman, or use --cluster local",
            ),
            _ => Error::unusable(
                format!("{PROVIDER} asks for `{asked}`, which is not a `docker` or `podman` on PATH"),
                "install it, unset the variable, or use --cluster local",
            ),
        })?;
        let mut engine = Self { program, is_podman: false };
        // A program named `docker` may be Podman.
        engine.is_podman = engine.run(&["--version"]).await.is_ok_and(|said| said.starts_with("podman"));
        engine.run(&["ps", "--quiet"]).await.map_err(|cause| {
            let name = if engine.is_podman { "Podman" } else { "Docker" };
            let cure = format!("start {name} and check that this user may use it, or use --cluster local");
            Error::unusable(format!("the {name} engine does not answer: {cause}"), cure)
        })?;
        Ok(engine)
    }

    /// Its name for kind.
    pub fn provider(&self) -> &'static str {
        if self.is_podman { "podman" } else { "docker" }
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(arguments);
        command
    }

    /// Runs a command whose containers are to outlast it. Podman's are its descendants, which we would otherwise end.
    pub async fn start_containers(&self, mut command: Command) -> Result<(), String> {
        if !self.is_podman {
            return output(command, None).await.map(drop).map_err(|error| error.to_string());
        }
        let ran = command.stdin(Stdio::null()).process_group(0).kill_on_drop(true).output().await;
        let ran = ran.map_err(|error| error.to_string())?;
        if ran.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&ran.stderr).trim().to_owned()) }
    }

    pub async fn run(&self, arguments: &[&str]) -> Result<String, Error> {
        Ok(output(self.command(arguments), None).await?)
    }
}
