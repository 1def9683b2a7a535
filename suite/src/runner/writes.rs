//! Storing keys: as a step, and in the background.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::Error;
use super::readings::Application;
use crate::checks::pods_are_right;
use crate::history::{Event, Object, ProbeName, State};
use crate::probe::{self, AT_ONCE, excerpt, no_ready_pod};
use crate::problem::Problem;
use crate::profile::Probe;

const READ_BACK_PAUSE: Duration = Duration::from_millis(100);
const READ_BACK_PATIENCE: Duration = Duration::from_secs(10);
/// Between two keys of the background writer. It grows by a millisecond with each, since every reading lists them all.
const WRITE_PAUSE: Duration = Duration::from_millis(150);
/// After this long the background writer leaves a key to the pod that has it, and goes on with the others.
const SLOW_WRITE: Duration = Duration::from_millis(500);

/// Each of `pods` once, starting with the one whose turn it is.
fn in_turn(pods: &[Arc<Object>], turn: usize) -> impl Iterator<Item = &Arc<Object>> {
    let (before, from) = pods.split_at(turn % pods.len().max(1));
    from.iter().chain(before)
}

fn disrupted(state: &State) -> bool {
    state.runs()
        && (!pods_are_right(state)
            || state.ready != Ok(true)
            || !state.wanted.kept_down.is_empty()
            || !state.wanted.cut_off.is_empty())
}

fn serves(state: &State, pod: &Object) -> bool {
    state.live(&pod.uid).is_some_and(|pod| pod.serves() && !state.is_kept_down(pod))
}

/// Writes the keys, and proves that the `read` probe shows them and no other. Otherwise a wrong probe would look
/// like lost data, or hide it.
pub async fn write(app: &Application<'_>, keys: &[String]) -> Result<(), Error> {
    let probes = &app.context.profile.spec.probes;
    let (Some(write), Some(read), false) = (&probes.write, &probes.read, keys.is_empty()) else { return Ok(()) };
    let mut answers = store(app, write, keys).await;
    if answers.iter().all(Result::is_err) {
        // Another pod may lead by now.
        app.read_roles().await;
        answers = store(app, write, keys).await;
    }
    let (written, printed): (Vec<String>, Vec<String>) = answers.iter().flatten().cloned().unzip();
    if let Some(why) = answers.into_iter().find_map(Result::err).filter(|_| written.is_empty()) {
        Err(Problem::new(format!("the `write` probe stored nothing: {why}")).cure("correct `probes.write`"))?;
    }
    app.written.lock().extend(written.clone());
    read_back(app, read, &written).await?;
    printed.iter().for_each(|answer| app.prober.observed.lock().acknowledgements.add(answer));
    // The next step could otherwise lose every key within the promise, and leave `data` nothing to check.
    if let Some(tail) = app.context.script.promises.loses_last_writes {
        sleep(tail.0 + READ_BACK_PAUSE).await;
    }
    Ok(())
}

/// Offers each key to the pods until one takes it. Returns the key and what the probe printed, or the first refusal.
async fn store(app: &Application<'_>, probe: &Probe, keys: &[String]) -> Vec<Result<(String, String), probe::Error>> {
    let pods = &app.context.state(|state| app.prober.observed.lock().roles.writers(probe, state));
    let others = &app.possible_successors(probe);
    let store_one = |(turn, key): (usize, String)| async move {
        let mut refusal = None;
        for pod in in_turn(pods, turn).chain(others) {
            match offer(app, probe, pod, &key).await {
                Ok(printed) => {
                    app.context.record(Event::Wrote { key: key.clone(), unready: None });
                    return Ok((key, printed));
                }
                Err(error) => _ = refusal.get_or_insert(error),
            }
        }
        Err(refusal.unwrap_or_else(|| probe::Error::NoAnswer(no_ready_pod(probe))))
    };
    let writes: Vec<_> = keys.iter().cloned().enumerate().map(store_one).collect();
    stream::iter(writes).buffer_unordered(AT_ONCE).collect().await
}

async fn offer(app: &Application<'_>, probe: &Probe, pod: &Object, key: &str) -> Result<String, probe::Error> {
    let answer = app.prober.write(probe, pod, key).await;
    // A status of 2xx, or a match of `expect`, is the application's own word.
    let is_explicit = probe.http.is_some() || probe.expect.is_some();
    // A client may fail when nothing listens, and still succeed when the application turns it down.
    let said_no = matches!(answer, Err(probe::Error::Refused(_))) && app.context.state(|state| serves(state, pod));
    app.trust(ProbeName::Write, is_explicit || said_no);
    answer
}

async fn read_back(app: &Application<'_>, probe: &Probe, written: &[String]) -> Result<(), Error> {
    let began = Instant::now();
    loop {
        let (why, cure) = match app.prober.read(probe, &app.readers(probe), written).await {
            Ok(found) if found.len() == written.len() => return Ok(()),
            Ok(found) => (
                format!("it shows {} of the {} keys that were just written", found.len(), written.len()),
                "correct `probes.read`, or give `probes.write` an `expect`",
            ),
            Err(error) => (
                error.to_string(),
                "make `probes.read` print only the keys that are stored, and succeed though one of `keys` is not",
            ),
        };
        if began.elapsed() > READ_BACK_PATIENCE {
            Err(Problem::new(format!("the `read` probe does not work: {why}")).cure(cure))?;
        }
        sleep(READ_BACK_PAUSE).await;
        app.read_roles().await;
    }
}

/// The background writer. It rests while all looks well, so that the last reading comes after the last write.
pub async fn keep_writing(app: &Application<'_>) -> std::convert::Infallible {
    if let Some(probe) = &app.context.profile.spec.probes.write {
        let (busy, finished) = (&Mutex::default(), &Notify::new());
        let turns = stream::iter(0..).then(|turn: usize| async move {
            if turn > 0 {
                timeout(SLOW_WRITE, finished.notified()).await.ok();
                sleep(WRITE_PAUSE + Duration::from_millis(turn as u64)).await;
            }
            app.context.when(|state| state.is_writing() && disrupted(state)).await;
            turn
        });
        let write_one = |turn: usize| async move {
            write_in_background(app, probe, turn, busy).await;
            finished.notify_one();
        };
        turns.for_each_concurrent(None, write_one).await;
    }
    std::future::pending().await
}

/// Offers one key. `busy` has the UIDs of the pods that have yet to answer for an earlier one, and are passed over.
async fn write_in_background(app: &Application<'_>, probe: &Probe, turn: usize, busy: &Mutex<HashSet<String>>) {
    let pods = {
        let recording = app.context.recorder.recording();
        app.prober.observed.lock().roles.background_writers(probe, recording.judge.state(), &recording.history.entries)
    };
    let (key, before) = (format!("w{turn}x"), app.written.lock().len());
    let (mut refusal, mut may_be_up) = (None, false);
    let mut pods: Vec<_> = in_turn(&pods, turn).collect();
    // Every other client is on the far side of a partition.
    app.context.state(|state| pods.sort_by_key(|pod| state.is_cut_off(pod) == (turn % 2 == 1)));
    for pod in pods {
        if !busy.lock().insert(pod.uid.clone()) {
            may_be_up |= app.context.state(|state| serves(state, pod));
            continue;
        }
        let answer = acknowledge(app, probe, pod, &key).await;
        busy.lock().remove(&pod.uid);
        if let Err(why) = answer {
            refusal.get_or_insert(why.to_string());
            continue;
        }
        let unready = app.context.state(|state| !serves(state, pod)).then(|| pod.name.clone());
        app.written.lock().push(key.clone());
        return app.context.record(Event::Wrote { key, unready });
    }
    let overtaken = app.written.lock().len() > before;
    if !may_be_up && !overtaken && app.context.state(disrupted) {
        app.context.record(Event::Unwritten { why: refusal.unwrap_or_else(|| no_ready_pod(probe)) });
    }
}

/// A background write is not read back at once, so what the probe prints must be like those that were.
async fn acknowledge(app: &Application<'_>, probe: &Probe, pod: &Object, key: &str) -> Result<(), probe::Error> {
    let printed = offer(app, probe, pod, key).await?;
    if probe.expect.is_some() || app.prober.observed.lock().acknowledgements.resemble(&printed) {
        return Ok(());
    }
    app.trust(ProbeName::Write, true);
    Err(probe::Error::Refused(format!("{pod} printed {}, unlike for the keys that were stored", excerpt(&printed))))
}
