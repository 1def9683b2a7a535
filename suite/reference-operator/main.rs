//! A small operator for Valkey, and the subject of Shakedown's own tests.
//!
//! Each pass has three steps: [`observe`] turns Kubernetes and Valkey into a plain [`world::World`], [`plan`] decides
//! what to do about it, and [`apply`] does that. Nothing is remembered between passes, so the operator can be killed
//! at any point.

mod action;
mod apply;
mod controller;
mod defect;
mod objects;
mod observe;
mod plan;
mod resource;
mod status;
mod valkey;
mod world;

use std::error::Error;
use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use crate::defect::Defect;

/// Runs Valkey for each ValkeyCluster. Connects through KUBECONFIG, or as its pod's service account.
#[derive(Parser)]
#[command(name = "shakedown-reference-operator", version)]
struct Args {
    /// The namespace to watch; empty for all
    #[arg(long, env = "WATCH_NAMESPACE", default_value = "")]
    namespace: String,
    /// A bug to switch on
    #[arg(long, env = "DEFECT", default_value = "none")]
    defect: Defect,
    /// How often to look at a cluster when no event arrives
    #[arg(long, env = "RESYNC", default_value = "1s", value_parser = period)]
    resync: Duration,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Print the CustomResourceDefinition
    Crd,
}

fn period(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(period) if (Duration::from_millis(1)..=Duration::from_secs(24 * 3600)).contains(&period) => Ok(period),
        _ => Err("expected a time between 1ms and 24h, such as 30s".into()),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let args = Args::parse();
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(|_| "info".into()))
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        .init();
    match run(args).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            ExitCode::FAILURE
        }
    }
}

async fn run(args: Args) -> Result<(), Box<dyn Error>> {
    if let Some(Command::Crd) = args.command {
        return Ok(std::io::stdout().write_all(resource::crd()?.as_bytes())?);
    }
    let mut terminate = signal(SignalKind::terminate())?;
    let client = kube::Client::try_default().await?;
    let namespace = Some(args.namespace.as_str()).filter(|namespace| !namespace.is_empty());
    tracing::info!(version = %env!("CARGO_PKG_VERSION"), namespace = %namespace.unwrap_or("(all)"), "starting");
    tokio::select! {
        () = controller::run(client, namespace, args.defect, args.resync) => {}
        _ = terminate.recv() => {}
        _ = tokio::signal::ctrl_c() => {}
    }
    tracing::info!("stopping");
    Ok(())
}
