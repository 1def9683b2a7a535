//! Waiting during set-up and clean-up, where nothing is judged.

use std::fmt;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::error::Error;

/// Attempts get rarer as a wait gets longer, which spares a busy cluster.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// What one attempt found.
pub enum Attempt<T> {
    Done(T),
    /// Why not yet.
    Waiting(String),
}

impl Attempt<()> {
    pub fn done_if(is_done: bool, why_not: impl Into<String>) -> Self {
        if is_done { Self::Done(()) } else { Self::Waiting(why_not.into()) }
    }
}

/// Polls until `attempt` is done or fails. After `time_limit`, the error says what the last attempt saw.
pub async fn until<T, E, F>(
    what: impl fmt::Display,
    time_limit: Duration,
    mut attempt: impl FnMut() -> F,
) -> Result<T, E>
where
    E: From<Error>,
    F: Future<Output = Result<Attempt<T>, E>>,
{
    let deadline = Instant::now() + time_limit;
    let (mut pause, mut last) = (FIRST_PAUSE, "the API server did not answer".to_owned());
    while let Ok(seen) = timeout_at(deadline, attempt()).await {
        match seen? {
            Attempt::Done(found) => return Ok(found),
            Attempt::Waiting(why) if why == last => {}
            Attempt::Waiting(why) => {
                tracing::debug!("waiting for {what}: {why}");
                last = why;
            }
        }
        if Instant::now() + pause >= deadline {
            break;
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 3 / 2);
    }
    Err(Error::Timeout { what: what.to_string(), seconds: time_limit.as_secs(), last }.into())
}
