//! `await` and `expect`: asking again and again, until the answer is right or the time is up.

use std::time::{Duration, Instant};

use serde_json::json;

use super::case_run::CaseRun;
use super::context::Context;
use super::load::STARVED;
use super::{Error, objects};
use crate::case::Target;
use crate::cluster;
use crate::history::Event;
use crate::input::{Expression, Vars};
use crate::probe;
use crate::problem::Problem;
use crate::profile::Probe;

const PAUSE: Duration = Duration::from_millis(250);

/// What one attempt gave.
enum Answer {
    Right,
    Wrong(String),
    /// It proves nothing about the operator.
    None(String),
}

pub async fn await_object(
    context: &Context<'_>,
    target: &Target,
    until: &Expression,
    within: Duration,
) -> Result<(), Error> {
    let (api, Target { kind, name, .. }) = (objects::api(context, target).await?, target);
    let attempt = async || {
        let found = api.get_opt(name).await.map_err(cluster::Error::api(format!("read {kind} {name}")))?;
        let Some(object) = found else { return Ok(Answer::Wrong(format!("there is no {kind} {name}"))) };
        let vars = Vars::default().with("object", &object);
        Ok(match until.holds(&vars)? {
            true => Answer::Right,
            false => {
                let (source, missing, status) = (until.source(), until.missing_field(&vars), &json!(object)["status"]);
                let status = probe::excerpt(&status.to_string());
                Answer::Wrong(format!("`{source}` stays false of {kind} {name}{missing}; its status is {status}"))
            }
        })
    };
    poll(context, within, attempt).await
}

pub async fn expect(run: &CaseRun<'_>, probe: &Probe) -> Result<(), Error> {
    let CaseRun { context, application, case_folder, .. } = run;
    let attempt = async || {
        application.read_roles().await;
        Ok(match application.prober.question(probe, &application.readers(probe), case_folder).await {
            Ok(()) => Answer::Right,
            Err(probe::Error::Refused(why)) => Answer::Wrong(why),
            Err(probe::Error::NoAnswer(why)) => Answer::None(why),
        })
    };
    poll(context, context.profile.spec.timing.patience().0, attempt).await
}

async fn poll(
    context: &Context<'_>,
    within: Duration,
    attempt: impl AsyncFn() -> Result<Answer, Error>,
) -> Result<(), Error> {
    let began = Instant::now();
    let wrong = loop {
        // The last attempt begins after the time is up.
        let is_last = began.elapsed() >= within;
        match attempt().await? {
            Answer::Right => break None,
            _ if !is_last => tokio::time::sleep(PAUSE).await,
            Answer::None(why) => Err(Problem::new(format!("there was no answer: {why}")))?,
            Answer::Wrong(why) if context.load.starved_within(within) => {
                Err(Problem::new(format!("{why}, but {STARVED}")))?
            }
            Answer::Wrong(why) => break Some(why),
        }
    };
    context.record(Event::Expected { wrong });
    Ok(())
}
