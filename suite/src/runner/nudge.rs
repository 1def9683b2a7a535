//! Nudging the operator, and seeing whether that makes it reconcile. Until that has been seen, a wait spans a whole resync.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use kube::api::ListParams;
use kube::{Api, Client};
use parking_lot::Mutex;

use super::context::Context;
use super::{Error, objects};
use crate::cluster::explain;
use crate::history::Event;
use crate::input;
use crate::problem::Problem;
use crate::profile::Nudge;

/// So many nudges in a row must each break a silence. One might by chance.
pub const PROOF: u8 = 3;
/// The operator's answer must come within this long, and within a third of the silence before the nudge.
const PROMPT: Duration = Duration::from_secs(2);
/// After a shorter silence, a nudge tells nothing either way.
const SHORTEST_SILENCE: Duration = Duration::from_millis(300);

pub struct Nudger<'a> {
    pub context: &'a Context<'a>,
    pub monitor: &'a NudgeMonitor,
    /// Set once any case of the run has seen the nudge work.
    pub proven: &'a OnceLock<()>,
}

impl Nudger<'_> {
    pub fn works(&self) -> bool {
        if self.monitor.works() {
            self.proven.get_or_init(|| ());
        }
        self.proven.get().is_some()
    }

    pub async fn nudge(&self, nudge: &Nudge) -> Result<(), Error> {
        let context = self.context;
        let vars =
            context.profile.vars_in(context.namespace()).with("revision", format!("nudge-{}", context.recorder.next()));
        let body = input::render(&nudge.patch, &vars)?;
        if !self.works() && has_webhooks(context.cluster.client()).await {
            self.monitor.ignore_logs();
        }
        context.record(Event::Nudged);
        self.monitor.nudging(Instant::now());
        let Err(error) = objects::patch(context, &context.resource(), &body).await? else { return Ok(()) };
        // A resource that is being deleted may have gone by now, or be closed to edits.
        if objects::is_for_stopped_webhook(context, &error) || context.state(|state| state.wanted.deleted.is_some()) {
            return Ok(());
        }
        let problem = Problem::new(format!("the API server did not take the nudge: {}", explain(&error)));
        Err(problem.cure("correct `changes.nudge`").into())
    }
}

/// Compares the times of one operator's writes and log lines with those of its nudges.
#[derive(Default)]
pub struct NudgeMonitor(Mutex<Seen>);

#[derive(Default)]
struct Seen {
    active: Option<Instant>,
    /// By when the last nudge must be answered, until it is.
    due: Option<Instant>,
    answered: u8,
    /// A webhook may log each nudge, though no reconcile follows.
    webhooks: bool,
}

/// Whether an edit may pass through an admission webhook.
async fn has_webhooks(client: Client) -> bool {
    let (mutating, one) = (Api::<MutatingWebhookConfiguration>::all(client.clone()), ListParams::default().limit(1));
    let validating = Api::<ValidatingWebhookConfiguration>::all(client);
    let lists = tokio::try_join!(mutating.list_metadata(&one), validating.list_metadata(&one));
    !lists.is_ok_and(|(mutating, validating)| mutating.items.is_empty() && validating.items.is_empty())
}

impl NudgeMonitor {
    pub fn saw_log(&self, now: Instant) {
        if !self.0.lock().webhooks {
            self.saw_activity(now);
        }
    }

    pub fn ignore_logs(&self) {
        self.0.lock().webhooks = true;
    }

    pub fn saw_activity(&self, now: Instant) {
        let mut seen = self.0.lock();
        seen.active = Some(now);
        if let Some(due) = seen.due.take().filter(|_| seen.answered < PROOF) {
            seen.answered = if now <= due { seen.answered + 1 } else { 0 };
        }
    }

    pub fn nudging(&self, now: Instant) {
        let mut seen = self.0.lock();
        if seen.due.is_some() && seen.answered < PROOF {
            seen.answered = 0;
        }
        let silence = seen.active.map_or(Duration::MAX, |active| now - active);
        seen.due = (silence >= SHORTEST_SILENCE).then(|| now + PROMPT.min(silence / 3));
    }

    pub fn works(&self) -> bool {
        self.0.lock().answered >= PROOF
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Nudges every 5 s for two minutes, beside an operator that is active at these milliseconds.
    fn works(activity: impl Iterator<Item = u64>) -> bool {
        let (monitor, start) = (NudgeMonitor::default(), Instant::now());
        let mut events: Vec<_> =
            (1..24).map(|turn| (turn * 5000, true)).chain(activity.map(|at| (at, false))).collect();
        events.sort_unstable();
        for (at, is_nudge) in events {
            let now = start + Duration::from_millis(at);
            if is_nudge { monitor.nudging(now) } else { monitor.saw_activity(now) }
        }
        monitor.works()
    }

    #[test]
    fn only_an_operator_that_answers_nudge_after_nudge_is_trusted() {
        assert!(works((1..4).flat_map(|turn| [turn * 5000 + 40, turn * 5000 + 900])));
        assert!(!works((1..3).map(|turn| turn * 5000 + 40)));
        assert!(!works(std::iter::empty()));
        for period in [100, 700, 2000, 7000, 10_000, 30_000] {
            assert!(!works((40..120_000).step_by(period)), "an operator that logs every {period} ms");
        }
    }

    #[test]
    fn a_log_line_proves_nothing_behind_a_webhook() {
        for webhooks in [false, true] {
            let (monitor, start) = (NudgeMonitor::default(), Instant::now());
            if webhooks {
                monitor.ignore_logs();
            }
            for now in (1..5).map(|turn| start + Duration::from_secs(turn * 5)) {
                monitor.nudging(now);
                monitor.saw_log(now + Duration::from_millis(10));
            }
            assert_eq!(monitor.works(), !webhooks);
        }
    }
}
