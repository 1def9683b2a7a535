//! An operator of other designs than the reference operator's, with which it shares no code.
//!
//! Its members run no application, so a local cluster simulates them. [`plan`] decides what to write, and
//! [`controller`] reads and writes.

mod controller;
mod ensemble;
mod events;
mod object;
mod plan;
mod settings;

use clap::Parser;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), kube::Error> {
    let settings = settings::Settings::parse();
    controller::run(kube::Client::try_default().await?, settings).await;
    Ok(())
}
