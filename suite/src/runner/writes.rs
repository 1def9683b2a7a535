//! Storing keys: as a step, and in the background.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};

use super::trial::Trial;
use crate::checks::pods_are_right;
use crate::history::{Event, State};
use crate::probe::{AT_ONCE, candidates};

const READ_BACK_PAUSE: Duration = Duration::from_millis(100);
const READ_BACK_PATIENCE: Duration = Duration::from_secs(10);
/// Between two keys of the background writer. It grows by a millisecond with each, since every reading lists them all.
const WRITE_PAUSE: Duration = Duration::from_millis(150);

impl Trial<'_> {
    /// Writes the keys, and proves that the `read` probe can see them. Otherwise a wrong probe would look like lost data.
    pub(super) async fn write(&self, keys: &[String]) -> Result<(), String> {
        let probes = &self.profile.spec.probes;
        let (Some(write), Some(read), false) = (&probes.write, &probes.read, keys.is_empty()) else { return Ok(()) };
        let pods = &candidates(write, self.recorder.tape().judge.state());
        let writes: Vec<_> = keys
            .iter()
            .enumerate()
            .map(|(turn, key)| async move {
                self.prober.write(write, pods, turn, key).await?;
                self.recorder.record(Event::Wrote { key: key.clone(), unready: None });
                Ok::<_, String>(key.clone())
            })
            .collect();
        let answers: Vec<_> = stream::iter(writes).buffer_unordered(AT_ONCE).collect().await;
        let written: Vec<String> = answers.iter().flatten().cloned().collect();
        if written.is_empty() {
            let why = answers.into_iter().find_map(Result::err).unwrap_or_default();
            return Err(format!("the `write` probe stored nothing: {why}\n  cure: correct `probes.write`"));
        }
        self.written_mut().extend(written.clone());
        let began = Instant::now();
        loop {
            let pods = candidates(read, self.recorder.tape().judge.state());
            let why = match self.prober.read(read, &pods, &written).await {
                Ok(found) if found.len() == written.len() => break,
                Ok(found) => format!("it shows {} of the {} keys that were just written", found.len(), written.len()),
                Err(why) => why,
            };
            if began.elapsed() > READ_BACK_PATIENCE {
                return Err(format!(
                    "the `read` probe does not work: {why}\n  cure: correct `probes.read`, or give `probes.write` an `expect`"
                ));
            }
            tokio::time::sleep(READ_BACK_PAUSE).await;
        }
        // The next step could otherwise lose every key within the promise, and leave `data` nothing to check.
        if let Some(tail) = self.script.promises.loses_last_writes {
            tokio::time::sleep(tail.0 + READ_BACK_PAUSE).await;
        }
        Ok(())
    }

    /// The background writer. It rests while all looks well, so that the last reading comes after the last write.
    pub(super) async fn keep_writing(&self) -> std::convert::Infallible {
        let disrupted = |state: &State| !pods_are_right(state) || state.ready != Ok(true) || !state.ailing.is_empty();
        for turn in 0.. {
            self.when(|state| state.writing && state.runs() && disrupted(state)).await;
            let (Some(probe), key) = (&self.profile.spec.probes.write, format!("w{turn}x")) else { break };
            match self.prober.write(probe, &self.state(|state| candidates(probe, state)), turn, &key).await {
                Ok(()) => {
                    self.written_mut().push(key.clone());
                    self.recorder.record(Event::Wrote { key, unready: None });
                }
                Err(why) => self.recorder.record(Event::Unwritten { why }),
            }
            tokio::time::sleep(WRITE_PAUSE + Duration::from_millis(turn as u64)).await;
        }
        std::future::pending().await
    }
}
