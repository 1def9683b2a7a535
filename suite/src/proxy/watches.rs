//! A watch on its way through the proxy. Its bytes may be late or cut short, but are never changed.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::stream;
use http::request::Parts;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::Shared;
use super::faults::{ActiveWatchFault, Faults, Selection};
use super::relay::{Body, Broken};
use super::request::{is_streaming_list, query};
use crate::case::WatchFault;

/// How many chunks a delayed watch may be behind before the API server is made to wait.
const BACKLOG: usize = 4096;

/// A watch that the operator has asked for.
pub struct Watch {
    shared: Arc<Shared>,
    plural: String,
    /// How many breaks there had been when it began.
    breaks: usize,
}

impl Watch {
    /// Returns when the request may go on, or with nothing if it has expired.
    pub async fn open(shared: Arc<Shared>, plural: &str, request: &Parts) -> Option<Self> {
        shared.operator.send_modify(|operator| _ = operator.watched.insert(plural.to_owned()));
        shared.mark_fired(plural, WatchFault::Cut);
        let mut faults = shared.faults.subscribe();
        let open = faults.wait_for(|faults| faults.watch_fault(plural, WatchFault::Cut).is_none()).await;
        let breaks = open.map_or(0, |faults| faults.breaks.len());
        let resumes_at = query(request, "resourceVersion")
            .filter(|version| !["", "0"].contains(&version.as_str()) && !is_streaming_list(request));
        let selectors = ["labelSelector", "fieldSelector"].map(|key| query(request, key));
        let selection =
            Selection { plural: plural.to_owned(), filter: format!("{} {selectors:?}", request.uri.path()) };
        (!shared.expires(&selection, resumes_at)).then_some(Self { shared, plural: selection.plural, breaks })
    }

    pub fn body(self, mut upstream: Incoming) -> Body {
        let (sender, chunks) = mpsc::channel(BACKLOG);
        let reader = AbortOnDropHandle::new(tokio::spawn(async move {
            while let Some(frame) = upstream.frame().await {
                let _ = sender.send((Instant::now(), frame.map_err(|_| Broken))).await;
            }
        }));
        let frames = stream::unfold((self, chunks, reader), async |(watch, mut chunks, reader)| {
            let next = async {
                let (arrived, frame): (_, Result<Frame<Bytes>, Broken>) = chunks.recv().await?;
                watch.due(arrived).await;
                Some(frame)
            };
            let frame = tokio::select! {
                biased;
                () = watch.broken() => Some(Err(Broken)),
                frame = next => frame,
            };
            Some((frame?, (watch, chunks, reader)))
        });
        StreamBody::new(frames).boxed_unsync()
    }

    async fn broken(&self) {
        let broken =
            |faults: &Faults| faults.breaks[self.breaks..].iter().any(|plurals| plurals.contains(&self.plural));
        let _ = self.shared.faults.subscribe().wait_for(broken).await;
        self.shared.mark_fired(&self.plural, WatchFault::Cut);
    }

    /// Resolves when a chunk that `arrived` then may go to the operator.
    async fn due(&self, arrived: Instant) {
        let mut faults = self.shared.faults.subscribe();
        loop {
            let left = {
                let faults = faults.borrow_and_update();
                let lags = faults.older.as_ref().is_some_and(|older| older.shown && older.plural == self.plural);
                let delay = faults.watch_fault(&self.plural, WatchFault::Delay).map(ActiveWatchFault::delay);
                if lags { Duration::MAX } else { delay.unwrap_or_default().saturating_sub(arrived.elapsed()) }
            };
            if left.is_zero() {
                return;
            }
            self.shared.mark_fired(&self.plural, WatchFault::Delay);
            let _ = tokio::time::timeout(left, faults.changed()).await;
        }
    }
}
