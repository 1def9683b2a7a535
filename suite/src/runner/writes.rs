//! Storing keys: as a step, and in the background.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::lock;
use super::trial::Trial;
use crate::checks::pods_are_right;
use crate::history::{Event, Object, ProbeName, State};
use crate::probe::{self, AT_ONCE, excerpt, nobody};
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
    state.runs() && (!pods_are_right(state) || state.ready != Ok(true) || !state.ailing.is_empty())
}

fn serves(state: &State, pod: &Object) -> bool {
    state.live(&pod.uid).is_some_and(|pod| pod.serves() && !state.ails(pod))
}

impl Trial<'_> {
    /// Writes the keys, and proves that the `read` probe shows them and no other. Otherwise a wrong probe would look
    /// like lost data, or hide it.
    pub(super) async fn write(&self, keys: &[String]) -> Result<(), String> {
        let probes = &self.profile.spec.probes;
        let (Some(write), Some(read), false) = (&probes.write, &probes.read, keys.is_empty()) else { return Ok(()) };
        let mut answers = self.store(write, keys).await;
        if answers.iter().all(Result::is_err) {
            // Another pod may lead by now.
            self.read_roles().await;
            answers = self.store(write, keys).await;
        }
        let (written, printed): (Vec<String>, Vec<String>) = answers.iter().flatten().cloned().unzip();
        if written.is_empty() {
            let why = answers.into_iter().find_map(Result::err).unwrap_or_default();
            return Err(format!("the `write` probe stored nothing: {why}\n  cure: correct `probes.write`"));
        }
        self.written_mut().extend(written.clone());
        self.read_back(read, &written).await?;
        printed.iter().for_each(|answer| self.prober.learnt().acknowledgements.add(answer));
        // The next step could otherwise lose every key within the promise, and leave `data` nothing to check.
        if let Some(tail) = self.script.promises.loses_last_writes {
            sleep(tail.0 + READ_BACK_PAUSE).await;
        }
        Ok(())
    }

    /// Offers each key to the pods until one takes it. Returns the key and what the probe printed, or the first refusal.
    async fn store(&self, probe: &Probe, keys: &[String]) -> Vec<Result<(String, String), String>> {
        let pods = &self.state(|state| self.prober.learnt().roles.writers(probe, state));
        let others = &self.possible_successors(probe);
        let store = |(turn, key): (usize, String)| async move {
            let mut refusal = None;
            for pod in in_turn(pods, turn).chain(others) {
                match self.offer(probe, pod, &key).await {
                    Ok(printed) => {
                        self.recorder.record(Event::Wrote { key: key.clone(), unready: None });
                        return Ok((key, printed));
                    }
                    Err(error) => _ = refusal.get_or_insert(error.to_string()),
                }
            }
            Err(refusal.unwrap_or_else(|| nobody(probe)))
        };
        let writes: Vec<_> = keys.iter().cloned().enumerate().map(store).collect();
        stream::iter(writes).buffer_unordered(AT_ONCE).collect().await
    }

    async fn offer(&self, probe: &Probe, pod: &Object, key: &str) -> Result<String, probe::Error> {
        let answer = self.prober.write(probe, pod, key).await;
        // A status of 2xx, or a match of `expect`, is the application's own word.
        let is_explicit = probe.http.is_some() || probe.expect.is_some();
        // A client may fail when nothing listens, and still succeed when the application turns it down.
        let said_no = matches!(answer, Err(probe::Error::Refused(_))) && self.state(|state| serves(state, pod));
        self.trust(ProbeName::Write, is_explicit || said_no);
        answer
    }

    async fn read_back(&self, probe: &Probe, written: &[String]) -> Result<(), String> {
        let began = Instant::now();
        loop {
            let (why, cure) = match self.prober.read(probe, &self.readers(probe), written).await {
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
                return Err(format!("the `read` probe does not work: {why}\n  cure: {cure}"));
            }
            sleep(READ_BACK_PAUSE).await;
            self.read_roles().await;
        }
    }

    /// The background writer. It rests while all looks well, so that the last reading comes after the last write.
    pub(super) async fn keep_writing(&self) -> std::convert::Infallible {
        if let Some(probe) = &self.profile.spec.probes.write {
            let (busy, finished) = (&Mutex::default(), &Notify::new());
            let turns = stream::iter(0..).then(|turn: usize| async move {
                if turn > 0 {
                    timeout(SLOW_WRITE, finished.notified()).await.ok();
                    sleep(WRITE_PAUSE + Duration::from_millis(turn as u64)).await;
                }
                self.when(|state| state.writing && disrupted(state)).await;
                turn
            });
            let write = |turn: usize| async move {
                self.write_in_background(probe, turn, busy).await;
                finished.notify_one();
            };
            turns.for_each_concurrent(None, write).await;
        }
        std::future::pending().await
    }

    /// Offers one key. `busy` has the UIDs of the pods that have yet to answer for an earlier one, and are passed over.
    async fn write_in_background(&self, probe: &Probe, turn: usize, busy: &Mutex<HashSet<String>>) {
        let pods = {
            let tape = self.recorder.tape();
            self.prober.learnt().roles.background_writers(probe, tape.judge.state(), &tape.history.entries)
        };
        let (key, before) = (format!("w{turn}x"), self.written_mut().len());
        let (mut refusal, mut may_be_up) = (None, false);
        for pod in in_turn(&pods, turn) {
            if !lock(busy).insert(pod.uid.clone()) {
                may_be_up |= self.state(|state| serves(state, pod));
                continue;
            }
            let answer = self.acknowledge(probe, pod, &key).await;
            lock(busy).remove(&pod.uid);
            if let Err(why) = answer {
                refusal.get_or_insert(why);
                continue;
            }
            let unready = self.state(|state| !serves(state, pod)).then(|| pod.name.clone());
            self.written_mut().push(key.clone());
            return self.recorder.record(Event::Wrote { key, unready });
        }
        let overtaken = self.written_mut().len() > before;
        if !may_be_up && !overtaken && self.state(disrupted) {
            self.recorder.record(Event::Unwritten { why: refusal.unwrap_or_else(|| nobody(probe)) });
        }
    }

    /// A background write is not read back at once, so what the probe prints must be like those that were.
    async fn acknowledge(&self, probe: &Probe, pod: &Object, key: &str) -> Result<(), String> {
        let printed = self.offer(probe, pod, key).await.map_err(|error| error.to_string())?;
        if probe.expect.is_some() || self.prober.learnt().acknowledgements.resemble(&printed) {
            return Ok(());
        }
        self.trust(ProbeName::Write, true);
        Err(format!("{pod} printed {}, unlike for the keys that were stored", excerpt(&printed)))
    }
}
