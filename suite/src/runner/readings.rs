//! Asking the application, and recording what it says.

use futures::future::OptionFuture;

use super::trial::Trial;
use crate::checks::{awaits_leaders, pods_are_right};
use crate::history::Event;
use crate::probe::{candidates, subjects};

impl Trial<'_> {
    /// Takes every reading that the present wait needs.
    pub(super) async fn read(&self) {
        if self.state(|state| state.runs()) {
            let leaders = OptionFuture::from(self.state(awaits_leaders).then(|| self.read_leaders()));
            tokio::join!(self.read_members(), self.read_keys(), leaders);
        }
    }

    pub(super) async fn read_members(&self) {
        let Some(probe) = &self.profile.spec.probes.members else { return };
        let (since, pods, right) = self.state(|state| (state.len, candidates(probe, state), pods_are_right(state)));
        // That the operator has left nobody to ask is no fault of the application.
        if !pods.is_empty() || right {
            let answer = self.prober.members(probe, &pods).await;
            if let Ok((_, Some(digest))) = &answer {
                self.recorder.record(Event::Progress { digest: digest.clone() });
            }
            self.recorder.record(Event::Members { since, answer: answer.map(|(found, _)| found) });
        }
    }

    async fn read_keys(&self) {
        let Some(probe) = &self.profile.spec.probes.read else { return };
        // In this order, every key that was acknowledged before `since` is asked for.
        let ((since, pods), keys) = (self.state(|state| (state.len, candidates(probe, state))), self.written());
        if !keys.is_empty() {
            self.recorder.record(Event::Read { since, answer: self.prober.read(probe, &pods, &keys).await });
        }
    }

    /// A pod that is unready or on its way out is asked too: it may be the second leader.
    pub(super) async fn read_leaders(&self) {
        let Some(probe) = &self.profile.spec.probes.leaders else {
            return;
        };
        let (since, mut pods, calm) =
            self.state(|state| (state.len, subjects(probe, state), pods_are_right(state) && state.ailing.is_empty()));
        pods.retain(|pod| pod.pod().is_some_and(|pod| pod.started && pod.waiting.is_none()));
        self.recorder.record(Event::Leaders { since, answer: self.prober.leaders(probe, &pods, calm).await });
    }
}
